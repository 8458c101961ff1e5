//! [`Discovery`]: finds the resource that serves a kind.
//!
//! It requests one version of a group at a time, so a version that is unavailable does not hide the
//! others.

use std::collections::HashMap;

use tokio::sync::Mutex;

use super::object_key::Collection;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::krm::ObjectRef;
use crate::yaml::Node;

/// A cache of discovery documents.
#[derive(Default)]
pub(super) struct Discovery {
    /// The response for each URL path, which is `Ok(None)` if the path is not served.
    ///
    /// The lock is held during a request, so concurrent lookups request a document only once.
    documents: Mutex<HashMap<String, Result<Option<Node>, Diagnostic>>>,
}

impl Discovery {
    /// Makes later lookups request the documents again.
    pub async fn clear(&self) {
        self.documents.lock().await.clear();
    }

    /// Returns the collection that contains `reference`, or `None` if no version serves its kind.
    ///
    /// An empty `version` selects the preferred one. `send_get` requests a URL path.
    pub async fn find_collection(
        &self,
        reference: &ObjectRef,
        version: &str,
        send_get: impl AsyncFn(&str) -> Result<Option<Node>, Diagnostic>,
    ) -> Result<Option<Collection>, Diagnostic> {
        let mut documents = self.documents.lock().await;
        let mut get_document = async |path: String| {
            if !documents.contains_key(&path) {
                documents.insert(path.clone(), send_get(&path).await);
            }
            documents[&path].clone()
        };
        let mut group_path = String::from("/api");
        let mut versions = vec![String::from("v1")];
        if !reference.group.is_empty() {
            group_path = format!("/apis/{}", reference.group);
            versions = list_versions(&get_document(group_path.clone()).await?.unwrap_or_default());
        }
        versions.sort_by_key(|candidate| candidate != version);

        let mut first_error = None;
        for candidate in &versions {
            let resources = match get_document(format!("{group_path}/{candidate}")).await {
                Ok(resources) => resources.unwrap_or_default(),
                Err(error) if candidate == version => return Err(error),
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            let Some(collection) = find_kind(&resources, reference, candidate) else {
                continue;
            };
            if !version.is_empty() && candidate != version {
                return Err(build_version_error(&collection, version));
            }
            return Ok(Some(collection));
        }
        first_error.map_or(Ok(None), Err)
    }
}

/// Lists the versions of the `APIGroup` document `group`, with the preferred one first.
fn list_versions(group: &Node) -> Vec<String> {
    let preferred = group.get("preferredVersion");
    let mut entries: Vec<&Node> = group.get_items("versions").iter().collect();
    entries.sort_by_key(|entry| Some(*entry) != preferred);
    entries
        .iter()
        .map(|entry| entry.get_str("version").into())
        .collect()
}

/// Searches the `APIResourceList` document `resources` of `version` for the kind of `reference`.
fn find_kind(resources: &Node, reference: &ObjectRef, version: &str) -> Option<Collection> {
    let resource = resources.get_items("resources").iter().find(|resource| {
        let is_subresource = resource.get_str("name").contains('/');
        reference.kind == resource.get_str("kind") && !is_subresource
    })?;
    let mut namespace = None;
    if resource.get("namespaced") == Some(&true.into()) {
        namespace = Some(reference.namespace.clone());
    }
    Some(Collection {
        group: reference.group.clone(),
        version: version.into(),
        kind: reference.kind.clone(),
        plural: resource.get_str("name").into(),
        namespace,
    })
}

fn build_version_error(served: &Collection, version: &str) -> Diagnostic {
    let message = format!(
        "the cluster does not serve kind {} in version {version}",
        served.kind
    );
    let api_version = served.to_api_resource().api_version;
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::NotFound)
        .with_help(format!("use `apiVersion: {api_version}`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    async fn send_get(path: &str) -> Result<Option<Node>, Diagnostic> {
        let text = match path {
            "/apis/a.example" => {
                "{preferredVersion: {version: v3}, \
                 versions: [{version: v2}, {version: v3}, {version: v1}]}"
            }
            "/apis/a.example/v3" => return Err(Diagnostic::error("unavailable")),
            "/apis/a.example/v2" | "/apis/a.example/v1" => {
                "resources: [{name: dials/status, kind: Dial}, {name: dials, kind: Dial}]"
            }
            _ => return Ok(None),
        };
        Ok(Some(parse_single_document(text).unwrap()))
    }

    #[tokio::test]
    async fn find_collection_honors_version_and_skips_unavailable_versions() {
        for (group, kind, version, expected) in [
            (
                "a.example",
                "Dial",
                "",
                Ok(Some("/apis/a.example/v2/dials")),
            ),
            (
                "a.example",
                "Dial",
                "v1",
                Ok(Some("/apis/a.example/v1/dials")),
            ),
            ("a.example", "Dial", "v3", Err(())),
            ("a.example", "Dial", "v4", Err(())),
            ("a.example", "Knob", "", Err(())),
            ("b.example", "Dial", "", Ok(None)),
        ] {
            let reference = ObjectRef {
                group: group.into(),
                kind: kind.into(),
                ..ObjectRef::default()
            };
            let discovery = Discovery::default();
            let result = discovery
                .find_collection(&reference, version, send_get)
                .await;
            let path = result.map(|collection| collection.as_ref().map(Collection::to_url_path));
            let actual = path.as_ref().map(Option::as_deref).map_err(|_| ());
            assert_eq!(actual, expected, "{group} {kind} {version}");
        }
    }
}
