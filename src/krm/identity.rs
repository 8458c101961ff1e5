//! Object identity.
//!
//! [`ResourceId`] is an object's current identity, with the [`NameHistory`] that kustomize records
//! in annotations. [`ObjectRef`] is a user's reference to an object.

use std::{fmt, iter};

use super::annotations;
use super::scalars::read_string;
use crate::schema::{self, ResourceSchema, SchemaCatalog, Scope};
use crate::yaml::{Node, Text};

/// The identity of an object. A field that the object lacks is the empty string.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceId {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub namespace: Text,
    /// `None` unless kustomize has renamed or moved the object, or will hash its name.
    pub history: Option<Box<NameHistory>>,
    /// The directory of the object's kpt package. Empty under other hosts.
    pub package: Text,
}

/// The changes that kustomize has made to an object's name, and the one that is still pending.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameHistory {
    /// Oldest first.
    pub previous_ids: Vec<PreviousId>,
    /// The applied `namePrefix` values, innermost layer first.
    pub prefixes: Vec<Text>,
    /// The applied `nameSuffix` values, innermost layer first.
    pub suffixes: Vec<Text>,
    /// Whether kustomize will append a content hash to the name after all functions have run.
    pub needs_hash: bool,
}

/// The identity that an object had before kustomize renamed or moved it.
#[derive(Clone, Debug, PartialEq)]
pub struct PreviousId {
    pub kind: Text,
    pub name: Text,
    /// kustomize records `default` for an object without a namespace.
    pub namespace: Text,
}

/// A `sourceRef` or `targetRef`. It matches objects by group and kind, in any API version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    /// Empty for the core group.
    pub group: Text,
    pub kind: Text,
    pub name: Text,
    /// Empty if the reference omits it.
    pub namespace: Text,
}

impl ResourceId {
    /// Reads the identity from the top-level fields and the metadata of `object`.
    pub fn from_node(object: &Node) -> Self {
        let metadata = object.get("metadata");
        let annotation_map = metadata.and_then(|metadata| metadata.get("annotations"));
        Self {
            api_version: read_string(object.get("apiVersion")),
            kind: read_string(object.get("kind")),
            name: read_entry(metadata, "name"),
            namespace: read_entry(metadata, "namespace"),
            history: annotation_map
                .and_then(NameHistory::from_annotations)
                .map(Box::new),
            package: read_entry(annotation_map, annotations::PACKAGE_PATH),
        }
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        get_api_group(&self.api_version)
    }

    /// The API version without the group, such as `v1`.
    pub fn version(&self) -> &str {
        get_api_version(&self.api_version)
    }

    /// Returns whether the object has this `group` and `kind`, in any API version.
    pub fn is_kind(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// Returns whether the object is a Secret of the core group.
    pub fn is_secret(&self) -> bool {
        self.is_kind("", "Secret")
    }

    /// Returns whether kustomize will append a content hash to the name.
    pub fn needs_hash(&self) -> bool {
        self.history
            .as_ref()
            .is_some_and(|history| history.needs_hash)
    }

    /// The object's previous identities, oldest first.
    pub fn previous_ids(&self) -> &[PreviousId] {
        match &self.history {
            Some(history) => &history.previous_ids,
            None => &[],
        }
    }

    /// The current name, followed by the previous names from newest to oldest.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        let previous_ids = self.previous_ids().iter().rev();
        iter::once(&self.name).chain(previous_ids.map(|previous| &previous.name))
    }

    /// The current namespace, followed by the previous namespaces from newest to oldest.
    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        let previous_ids = self.previous_ids().iter().rev();
        iter::once(&self.namespace).chain(previous_ids.map(|previous| &previous.namespace))
    }

    /// The name prefixes and the name suffixes that kustomize added, innermost first.
    pub(super) fn affixes(&self) -> [&[Text]; 2] {
        match &self.history {
            Some(history) => [&history.prefixes, &history.suffixes],
            None => [&[], &[]],
        }
    }

    /// Returns a reference to the object by its current name and namespace.
    pub fn to_object_ref(&self) -> ObjectRef {
        ObjectRef {
            group: self.group().into(),
            kind: self.kind.clone(),
            name: self.name.clone(),
            namespace: self.namespace.clone(),
        }
    }

    /// Returns whether the object has a built-in kind without namespaces.
    ///
    /// The scope of a custom kind is unknown, so the result for one is `false`.
    pub fn is_known_cluster_scoped(&self) -> bool {
        schema::find_builtin_scope(self.group(), &self.kind) == Some(Scope::Cluster)
    }

    /// Returns whether the object's API group is part of Kubernetes itself.
    pub fn is_built_in(&self) -> bool {
        schema::is_builtin_group(self.group())
    }

    /// Returns whether the object has a kind without namespaces, built in or defined in `schemas`.
    pub fn is_cluster_scoped(&self, schemas: &SchemaCatalog) -> bool {
        schemas.find_scope(self.group(), &self.kind) == Some(Scope::Cluster)
    }

    /// Returns the schema of the object's kind and version.
    pub fn find_schema<'s>(&self, schemas: &'s SchemaCatalog) -> ResourceSchema<'s> {
        schemas.find_schema(self.group(), self.version(), &self.kind)
    }
}

impl ObjectRef {
    /// Calls `find` for each namespace that the reference can mean in `referrer`, in order of
    /// precedence, and returns its first result. The argument `None` stands for all namespaces.
    pub(super) fn search_namespaces<T>(
        &self,
        referrer: &ResourceId,
        find: impl Fn(Option<&str>) -> Option<T>,
    ) -> Option<T> {
        match self.namespace.as_str() {
            "" => {
                let namespaces = referrer.namespaces().map(Text::as_str).chain([""]);
                let result = namespaces.map(Some).find_map(&find);
                if result.is_none() && referrer.namespace.is_empty() {
                    return find(None);
                }
                result
            }
            "default" => find(Some("default")).or_else(|| find(Some(""))),
            namespace => find(Some(namespace)),
        }
    }
}

impl NameHistory {
    /// Reads kustomize's annotations. Returns `None` if they record no rename and no pending hash.
    fn from_annotations(annotation_map: &Node) -> Option<Self> {
        let needs_hash = annotation_map.get_str(annotations::NEEDS_HASH) == "enabled";
        if !needs_hash && annotation_map.get(annotations::PREVIOUS_NAMES).is_none() {
            return None;
        }
        let names = read_comma_list(annotation_map, annotations::PREVIOUS_NAMES);
        let namespaces = read_comma_list(annotation_map, annotations::PREVIOUS_NAMESPACES);
        let kinds = read_comma_list(annotation_map, annotations::PREVIOUS_KINDS);
        let previous_ids = names
            .zip(namespaces)
            .zip(kinds)
            .map(|((name, namespace), kind)| PreviousId {
                kind,
                name,
                namespace,
            })
            .collect();
        Some(Self {
            previous_ids,
            prefixes: read_comma_list(annotation_map, annotations::PREFIXES).collect(),
            suffixes: read_comma_list(annotation_map, annotations::SUFFIXES).collect(),
            needs_hash,
        })
    }
}

/// Prints the same text as [`ObjectRef`].
impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_object_ref().fmt(f)
    }
}

/// Prints `Kind namespace/name`, or `Kind name` without a namespace.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}

/// Returns the group of `api_version`: `apps` for `apps/v1`, and the empty string for `v1`.
pub fn get_api_group(api_version: &str) -> &str {
    let slash_offset = api_version.bytes().position(|byte| byte == b'/');
    &api_version[..slash_offset.unwrap_or(0)]
}

/// Returns `api_version` without its group: `v1` for both `apps/v1` and `v1`.
pub fn get_api_version(api_version: &str) -> &str {
    api_version.rsplit('/').next().unwrap_or_default()
}

/// Returns `namespace`, or `default` if it is empty.
pub fn get_effective_namespace(namespace: &str) -> &str {
    if namespace.is_empty() {
        "default"
    } else {
        namespace
    }
}

/// Converts the value of `key` in `map` to a string, which is empty if the value is null or absent.
fn read_entry(map: Option<&Node>, key: &str) -> Text {
    read_string(map.and_then(|map| map.get(key)))
}

/// Splits the string at `key` in `map` at commas, and omits empty elements.
fn read_comma_list(map: &Node, key: &str) -> impl Iterator<Item = Text> {
    map.get_str(key)
        .split(',')
        .filter(|element| !element.is_empty())
        .map(Text::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn api_version_determines_group_and_built_in_status() {
        let cases = [
            ("v1", "", true),
            ("apps/v1", "apps", true),
            ("storage.k8s.io/v1", "storage.k8s.io", true),
            (
                "gateway.networking.k8s.io/v1",
                "gateway.networking.k8s.io",
                false,
            ),
            ("example.com/v1", "example.com", false),
        ];
        for (api_version, group, is_built_in) in cases {
            let id = ResourceId {
                api_version: api_version.into(),
                ..ResourceId::default()
            };
            assert_eq!(id.group(), group);
            assert_eq!(id.version(), "v1");
            assert_eq!(id.is_built_in(), is_built_in, "{api_version}");
        }
    }

    #[test]
    fn from_node_lists_names_from_newest_to_oldest() {
        let mut object =
            parse_single_document("{kind: Job, metadata: {name: b-a-db, namespace: null}}")
                .unwrap();
        assert_eq!(ResourceId::from_node(&object).history, None);

        annotations::set(&mut object, annotations::PREVIOUS_NAMES, "db,a-db");
        annotations::set(&mut object, annotations::PREVIOUS_NAMESPACES, "one,two");
        annotations::set(&mut object, annotations::PREVIOUS_KINDS, "Job,Job");
        let id = ResourceId::from_node(&object);
        let names: Vec<&str> = id.names().map(Text::as_str).collect();
        let namespaces: Vec<&str> = id.namespaces().map(Text::as_str).collect();
        assert_eq!(names, ["b-a-db", "a-db", "db"]);
        assert_eq!(namespaces, ["", "two", "one"]);
    }
}
