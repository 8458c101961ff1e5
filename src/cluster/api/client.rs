//! [`Client`]: reads and writes objects of any kind, with discovery and impersonation.

use std::sync::Arc;

use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::{Method, Request, StatusCode};
use kube::Config;

use super::discovery::Discovery;
use super::errors::{Redaction, RequestContext, build_request_error};
use super::object_key::{Collection, ObjectKey};
use super::transport::Transport;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::ObjectRequest;
use crate::krm::{ObjectRef, ResourceId};
use crate::yaml::Node;

/// The owner of the written fields in `metadata.managedFields`.
pub const FIELD_MANAGER: &str = "krm-splice";

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, \
                             application/json";

/// A client for one cluster.
pub struct Client {
    transport: Arc<Transport>,
    /// Sends requests as the kubeconfig's own user.
    pub kube_client: kube::Client,
    discovery: Discovery,
}

/// The ways to write an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// A JSON merge patch, which takes ownership only of the fields that it changes.
    Merge,
    /// Like `Merge`, without storing the result.
    MergeDryRun,
    /// A forced server-side apply, which takes ownership of all its fields.
    Apply,
    /// The creation of an object that does not exist.
    Create,
}

impl Client {
    /// Creates a client without sending a request. It needs a tokio runtime.
    pub(super) fn new(config: Config) -> Self {
        let transport = Transport::new(config);
        Self {
            kube_client: transport.create_client(None),
            transport,
            discovery: Discovery::default(),
        }
    }

    /// Resolves the source object of `request`. Returns `None` if its kind is not served.
    pub async fn resolve_source(
        &self,
        request: &ObjectRequest,
    ) -> Result<Option<ObjectKey>, Diagnostic> {
        let mut reference = request.reference.clone();
        if reference.namespace.is_empty() {
            reference.namespace = request.fallback_namespace.clone();
        }
        self.resolve_reference(reference, &request.version).await
    }

    /// Resolves the target `id`, whose kind must be served in exactly its API version.
    pub async fn resolve_target(&self, id: &ResourceId) -> Result<ObjectKey, Diagnostic> {
        let key = self.resolve_reference(id.to_object_ref(), id.version());
        key.await?
            .ok_or_else(|| Self::build_unknown_kind_error(&id.to_object_ref()))
    }

    /// Builds the error for a `reference` whose kind is not served.
    pub fn build_unknown_kind_error(reference: &ObjectRef) -> Diagnostic {
        let message = format!(
            "the cluster does not serve kind {} of the API group `{}`",
            reference.kind, reference.group
        );
        Diagnostic::error(message)
            .with_kind(DiagnosticKind::NotFound)
            .with_help("install the CustomResourceDefinition of this kind first")
    }

    /// Returns `namespace`, or the namespace of the kubeconfig's context if it is empty.
    pub fn select_namespace<'a>(&'a self, namespace: &'a str) -> &'a str {
        match namespace {
            "" => &self.transport.config.default_namespace,
            _ => namespace,
        }
    }

    /// Returns the user name of the service account of `request`, if it has one.
    pub fn get_impersonated_user(&self, request: &ObjectRequest) -> Option<String> {
        let account = request.service_account.as_ref()?;
        let namespace = self.select_namespace(&request.fallback_namespace);
        Some(format!("system:serviceaccount:{namespace}:{account}"))
    }

    /// Makes later requests repeat discovery, so that they find newly installed kinds.
    pub async fn clear_discovery_cache(&self) {
        self.discovery.clear().await;
    }

    /// Reads the object at `key`, impersonating `user` if given. Returns `None` if it is absent.
    pub async fn get_object(
        &self,
        key: &ObjectKey,
        user: Option<&str>,
    ) -> Result<Option<Node>, Diagnostic> {
        let path = format!("{}/{}", key.collection.to_url_path(), key.name);
        let Some(user) = user else {
            return self
                .get(&self.kube_client, &path, format!("read {key}"))
                .await;
        };
        let client = self.transport.create_client(Some(user.into()));
        self.get(&client, &path, format!("read {key} as {user}"))
            .await
    }

    /// Lists the objects of `collection`, reduced to their metadata.
    pub async fn list_metadata(&self, collection: &Collection) -> Result<Vec<Node>, Diagnostic> {
        let request = Request::get(collection.to_url_path()).header(ACCEPT, METADATA_LIST);
        match send(&self.kube_client, request, Vec::new()).await {
            Ok(list) => Ok(list.get_items("items").into()),
            Err(error) => {
                Err(self.build_error(error, format!("list {collection}"), Redaction::ShowValues))
            }
        }
    }

    /// Sends `body` to the object at `key`. A `metadata.resourceVersion` in it is a precondition.
    ///
    /// Returns the resulting object, or `None` if the object was changed, created or deleted since
    /// it was read.
    pub async fn write_object(
        &self,
        key: &ObjectKey,
        body: &Node,
        mode: WriteMode,
        redaction: Redaction,
    ) -> Result<Option<Node>, Diagnostic> {
        let mut method = Method::POST;
        let mut verb = "create";
        let mut path = key.collection.to_url_path();
        if mode != WriteMode::Create {
            method = Method::PATCH;
            verb = "patch";
            path = format!("{path}/{}", key.name);
        }
        let (content_type, parameters) = match mode {
            WriteMode::Merge => ("application/merge-patch+json", ""),
            WriteMode::MergeDryRun => ("application/merge-patch+json", "&dryRun=All"),
            WriteMode::Apply => ("application/apply-patch+yaml", "&force=true"),
            WriteMode::Create => ("application/json", ""),
        };
        // Without strict validation, the server would silently drop an unknown field.
        let url = format!("{path}?fieldManager={FIELD_MANAGER}&fieldValidation=Strict{parameters}");
        let request = Request::builder().method(method).uri(url);
        let result = match serde_json::to_vec(body) {
            Ok(json) => {
                send(
                    &self.kube_client,
                    request.header(CONTENT_TYPE, content_type),
                    json,
                )
                .await
            }
            Err(error) => Err(kube::Error::SerdeError(error)),
        };
        let is_merge = matches!(mode, WriteMode::Merge | WriteMode::MergeDryRun);
        match result {
            Ok(object) => Ok(Some(object)),
            Err(kube::Error::Api(status))
                if status.code == StatusCode::CONFLICT
                    || (status.code == StatusCode::NOT_FOUND && is_merge) =>
            {
                Ok(None)
            }
            Err(error) => Err(self.build_error(error, format!("{verb} {key}"), redaction)),
        }
    }

    async fn resolve_reference(
        &self,
        mut reference: ObjectRef,
        version: &str,
    ) -> Result<Option<ObjectKey>, Diagnostic> {
        validate_reference(&reference)?;
        reference.namespace = self.select_namespace(&reference.namespace).into();
        let send_get = async |path: &str| {
            let action = format!("look up the kind {}", reference.kind);
            self.get(&self.kube_client, path, action).await
        };
        let collection = self
            .discovery
            .find_collection(&reference, version, send_get);
        Ok(collection.await?.map(|collection| ObjectKey {
            collection,
            name: reference.name.clone(),
        }))
    }

    /// Requests the URL `path`. Returns `None` if it does not exist.
    async fn get(
        &self,
        client: &kube::Client,
        path: &str,
        action: String,
    ) -> Result<Option<Node>, Diagnostic> {
        match send(client, Request::get(path), Vec::new()).await {
            Ok(object) => Ok(Some(object)),
            Err(kube::Error::Api(status)) if status.code == StatusCode::NOT_FOUND => Ok(None),
            Err(error) => Err(self.build_error(error, action, Redaction::ShowValues)),
        }
    }

    fn build_error(&self, error: kube::Error, action: String, redaction: Redaction) -> Diagnostic {
        let context = RequestContext {
            action,
            cluster_url: &self.transport.config.cluster_url,
            redaction,
        };
        build_request_error(error, &context)
    }
}

async fn send(
    client: &kube::Client,
    request: hyper::http::request::Builder,
    body: Vec<u8>,
) -> kube::Result<Node> {
    let request = request.body(body).map_err(kube::Error::HttpError)?;
    client.request(request).await
}

/// Rejects an empty name, and a part of `reference` that would change the request's URL path.
fn validate_reference(reference: &ObjectRef) -> Result<(), Diagnostic> {
    let segments = [&reference.group, &reference.name, &reference.namespace];
    let is_unsafe =
        |segment: &str| segment.contains(['/', '%', '?', '#', ' ']) || segment.starts_with('.');
    if reference.name.is_empty() || segments.into_iter().any(|segment| is_unsafe(segment)) {
        let message = format!("{reference} has an invalid group, name or namespace");
        return Err(Diagnostic::error(message).with_note(
            "a name must not be empty, and no part may start with `.` or contain `/`, `%`, `?`, \
             `#` or a space",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validate_reference_rejects_unsafe_url_segments() {
        for (group, name, namespace, expected_valid) in [
            ("", "db.example", "shop", true),
            ("apps", "system:node", "", true),
            ("", "", "shop", false),
            ("", "..", "shop", false),
            ("", "db/status", "shop", false),
            ("", "db?watch=true", "shop", false),
            ("", "db", "shop%2F", false),
            ("apps/v1", "db", "", false),
        ] {
            let reference = ObjectRef {
                group: group.into(),
                name: name.into(),
                namespace: namespace.into(),
                ..ObjectRef::default()
            };
            assert_eq!(
                validate_reference(&reference).is_ok(),
                expected_valid,
                "{reference}"
            );
        }
    }
}
