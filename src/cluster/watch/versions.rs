//! The latest `resourceVersion` of each watched object.
//!
//! The main loop merges the watches' updates in a [`VersionCache`], to find the cached objects that
//! are stale.

use std::collections::HashMap;

use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::watcher;

use crate::cluster::api::{Collection, ObjectKey};
use crate::yaml::Text;

/// An object of any kind, reduced to its metadata.
pub(super) type ObjectMetadata = PartialObjectMeta<DynamicObject>;

/// The objects that one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchScope {
    pub collection: Collection,
    /// `None` for the whole collection.
    pub name: Option<Text>,
}

/// New versions of the objects in one scope.
#[derive(Debug, Default, PartialEq)]
pub(super) struct VersionUpdate {
    /// The `resourceVersion` by object name. An empty version means that the object was deleted.
    versions: HashMap<Text, Text>,
    /// Whether `versions` lists the whole scope, as it does when a watch starts or restarts.
    is_complete: bool,
}

/// The result of merging a batch of [`VersionUpdate`]s.
///
/// Updates are merged before they are compared, because an early update can predate this process's
/// own write to the object.
#[derive(Default)]
pub(super) struct VersionCache {
    scopes: HashMap<WatchScope, VersionUpdate>,
}

impl WatchScope {
    /// Returns the scope that covers `key`.
    ///
    /// Each Secret has its own watch, because permission to list Secrets would reveal all of them.
    pub fn from_key(key: &ObjectKey) -> Self {
        let mut name = None;
        if key.collection.is_kind("", "Secret") {
            name = Some(key.name.clone());
        }
        Self {
            collection: key.collection.clone(),
            name,
        }
    }
}

impl VersionCache {
    /// Merges `update`, which is newer than all previous updates of `scope`.
    pub fn insert(&mut self, scope: WatchScope, update: VersionUpdate) {
        let merged = self.scopes.entry(scope).or_default();
        if update.is_complete {
            *merged = update;
        } else {
            merged.versions.extend(update.versions);
        }
    }

    /// Whether the updates show that the object at `key` no longer has `known_version`.
    ///
    /// An empty `known_version` means that the object was known to be absent.
    pub fn is_stale(&self, key: &ObjectKey, known_version: &str) -> bool {
        let Some(update) = self.scopes.get(&WatchScope::from_key(key)) else {
            return false;
        };
        match update.versions.get(&key.name) {
            Some(latest_version) => latest_version != known_version,
            None => update.is_complete && !known_version.is_empty(),
        }
    }
}

/// Converts `event` to an update.
///
/// The events of an initial listing are buffered in `listed_versions`, and become one complete
/// update when the listing ends.
pub(super) fn convert_event(
    event: watcher::Event<ObjectMetadata>,
    listed_versions: &mut HashMap<Text, Text>,
) -> Option<VersionUpdate> {
    match event {
        watcher::Event::Apply(object) => Some(VersionUpdate {
            versions: [(get_name(&object), get_version(&object))].into(),
            is_complete: false,
        }),
        watcher::Event::Delete(object) => Some(VersionUpdate {
            versions: [(get_name(&object), Text::default())].into(),
            is_complete: false,
        }),
        watcher::Event::Init => {
            listed_versions.clear();
            None
        }
        watcher::Event::InitApply(object) => {
            listed_versions.insert(get_name(&object), get_version(&object));
            None
        }
        watcher::Event::InitDone => Some(VersionUpdate {
            versions: std::mem::take(listed_versions),
            is_complete: true,
        }),
    }
}

fn get_name(object: &ObjectMetadata) -> Text {
    object.metadata.name.as_deref().unwrap_or_default().into()
}

fn get_version(object: &ObjectMetadata) -> Text {
    let version = object.metadata.resource_version.as_deref();
    version.unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use kube::runtime::watcher::Event::{Apply, Delete, Init, InitApply, InitDone};

    use super::*;

    fn build_object(name: &str, version: &str) -> ObjectMetadata {
        let object = serde_json::json!({"metadata": {"name": name, "resourceVersion": version}});
        serde_json::from_value(object).unwrap()
    }

    /// Whether `events` make `known_version` of the object `app` stale.
    fn is_stale_after(events: Vec<watcher::Event<ObjectMetadata>>, known_version: &str) -> bool {
        let key = ObjectKey {
            collection: Collection::default(),
            name: "app".into(),
        };
        let mut cache = VersionCache::default();
        let mut listed_versions = HashMap::new();
        for event in events {
            if let Some(update) = convert_event(event, &mut listed_versions) {
                cache.insert(WatchScope::from_key(&key), update);
            }
        }
        cache.is_stale(&key, known_version)
    }

    #[test]
    fn is_stale_compares_with_latest_event() {
        let app_v1 = build_object("app", "1");
        let app_v2 = build_object("app", "2");
        for (events, known_version, expected) in [
            (vec![], "1", false),
            (vec![Apply(app_v1.clone())], "1", false),
            (vec![Apply(app_v2.clone())], "1", true),
            (vec![Apply(app_v1.clone())], "", true),
            (vec![Apply(app_v1.clone()), Apply(app_v2)], "2", false),
            (vec![Apply(build_object("other", "2"))], "1", false),
            (vec![Delete(app_v1.clone())], "1", true),
            (vec![Delete(app_v1)], "", false),
        ] {
            let description = format!("{known_version:?} after {events:?}");
            let actual = is_stale_after(events, known_version);
            assert_eq!(actual, expected, "{description}");
        }
    }

    #[test]
    fn is_stale_treats_object_missing_from_listing_as_deleted() {
        let app = build_object("app", "1");
        for (events, known_version, expected) in [
            (vec![Init], "1", false),
            (vec![Init, InitDone], "1", true),
            (vec![Init, InitDone], "", false),
            (vec![Init, InitApply(app.clone()), InitDone], "1", false),
            (
                vec![Init, InitApply(app.clone()), Init, InitDone],
                "1",
                true,
            ),
            (vec![Apply(app), Init, InitDone], "1", true),
        ] {
            let description = format!("{known_version:?} after {events:?}");
            let actual = is_stale_after(events, known_version);
            assert_eq!(actual, expected, "{description}");
        }
    }
}
