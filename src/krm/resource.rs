//! [`Resource`], one Kubernetes object together with the text that it was parsed from.
//!
//! The original text provides the spans of diagnostics, and lets the output keep comments and
//! formatting. Edits change only [`Resource::node`], which shares unchanged subtrees with the
//! original node.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ancestry::LayerAncestry;
use super::annotations;
use super::identity::ResourceId;
use super::layer_history::LayerHistory;
use super::shape::is_reshaped;
use crate::diagnostic::{Diagnostic, ResourceLocator, SourceFile, SourceSpan};
use crate::schema::SchemaCatalog;
use crate::yaml::{self, Node, ParsedStream, PathSegment, SyntaxError, TextPatch};

/// One object of a stream. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Resource {
    /// The object's current content.
    pub node: Node,
    /// The identity. It is not updated when `node` is assigned directly.
    pub id: ResourceId,
    /// The layer that the object comes from.
    pub ancestry: LayerAncestry,
    /// What each layer of a kustomize build did to the object. `None` if that is unknown.
    pub layer_history: Option<Arc<LayerHistory>>,
    /// `None` for an object that was not parsed from a file.
    pub(super) origin: Option<Origin>,
    /// A change that is not applied to `node`. Only `Stream::rewrite` writes it.
    pub(super) patch: Option<TextPatch>,
}

/// The file that a [`Resource`] was parsed from.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub file: Arc<ParsedFile>,
    /// The object as it was parsed, before any edit.
    pub node: Node,
}

/// A text and its parsed documents, shared by the resources that it contains.
#[derive(Debug)]
pub(super) struct ParsedFile {
    /// Unique in this process. Names are not: a file can be parsed twice, and stdin has no path.
    pub id: u64,
    pub source: Arc<SourceFile>,
    pub parsed: ParsedStream,
}

/// A pending change to a [`Resource`].
pub enum ResourceUpdate {
    /// The new content.
    Tree(Node),
    /// Edits to the original text, which take less memory than a tree.
    Text(TextPatch),
}

impl Resource {
    /// Creates a resource that has no source text.
    pub fn new(node: Node) -> Self {
        Self {
            id: ResourceId::from_node(&node),
            node,
            ancestry: LayerAncestry::default(),
            layer_history: None,
            origin: None,
            patch: None,
        }
    }

    /// Creates a resource for `node`, which is part of `file`.
    pub(super) fn from_file(file: &Arc<ParsedFile>, node: &Node) -> Self {
        let mut resource = Self::new(node.clone());
        resource.origin = Some(Origin {
            file: file.clone(),
            node: node.clone(),
        });
        resource
    }

    /// Returns the config that is nested at `path` as a separate resource.
    ///
    /// The result keeps the source text only if the nested config is unchanged since parsing.
    pub fn extract_nested(&self, path: &[PathSegment]) -> Self {
        let node = self.node.get_by_path(path).cloned().unwrap_or_default();
        match &self.origin {
            Some(origin) if origin.node.get_by_path(path) == Some(&node) => {
                Self::from_file(&origin.file, &node)
            }
            _ => Self::new(node),
        }
    }

    /// Converts a tree `update` of this resource to a text patch, if the change is simple enough.
    ///
    /// A patch is not visible in `node`, so use this only if the resource will not be read again.
    pub fn convert_to_text_patch(&self, update: &mut ResourceUpdate) {
        let ResourceUpdate::Tree(updated) = &*update else {
            return;
        };
        let Some(Origin {
            file,
            node: original,
        }) = &self.origin
        else {
            return;
        };
        if !original.is_identical(&self.node) {
            return;
        }
        // `Stream::rewrite` needs the tree to remove the host's IDs from a reshaped object.
        if self.annotation(annotations::LEGACY_ID).is_some() && is_reshaped(original, updated) {
            return;
        }
        if let Some(patch) =
            TextPatch::from_diff(&file.source.text, &file.parsed, original, updated)
        {
            *update = ResourceUpdate::Text(patch);
        }
    }

    /// Applies `update`, which must not change the identity.
    pub fn apply_update(&mut self, update: ResourceUpdate) {
        match update {
            ResourceUpdate::Tree(node) => self.node = node,
            ResourceUpdate::Text(patch) => self.patch = Some(patch),
        }
    }

    /// Replaces the content and the identity. The comments and the position in the file are kept.
    pub fn replace_with(&mut self, node: Node) {
        self.id = ResourceId::from_node(&node);
        self.node.set(node);
    }

    /// Like [`replace_with`](Self::replace_with), for a newer version of the same object.
    ///
    /// Keeps what the host has set: the name, the namespace and the transient annotations.
    pub fn replace_keeping_host_metadata(&mut self, mut node: Node) {
        for key in ["name", "namespace"] {
            if let Some(value) = self.node.get_by_keys(&["metadata", key]) {
                node.entry("metadata").entry(key).set(value.clone());
            }
        }
        for (key, value) in annotations::iter(&self.node) {
            if annotations::is_transient(key) {
                annotations::set(&mut node, key, value.clone());
            }
        }
        self.replace_with(node);
    }

    /// The value of the annotation `key`.
    pub fn annotation(&self, key: &str) -> Option<&Node> {
        annotations::get(&self.node, key)
    }

    /// The value of the annotation `key`, if it is a string.
    pub fn annotation_text(&self, key: &str) -> Option<&str> {
        self.annotation(key)?.as_str()
    }

    /// Parses the annotation `key` as a YAML document. Returns `None` if it is absent or null.
    ///
    /// The result is the root node, and the `SourceSpan` that the node's spans are relative to.
    pub fn parse_yaml_annotation(
        &self,
        key: &str,
    ) -> Result<Option<(Node, SourceSpan)>, Diagnostic> {
        let Some(value) = self.annotation(key).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let value_span = self.find_span_by_keys(&["metadata", "annotations", key]);
        let Some(text) = value.as_text() else {
            let message = format!(
                "the annotation `{key}` must be a string, but is {}",
                value.type_name()
            );
            return Err(Diagnostic::error(message)
                .with_span(value_span)
                .with_help("add `|` after the annotation's key to make its value a block string"));
        };
        let text_span = value_span.enter_string(text);
        let root = yaml::parse_single_document(text).map_err(|error| {
            error
                .into_diagnostic(&text_span)
                .with_context(format!("annotation `{key}`"))
        })?;
        Ok(Some((root, text_span)))
    }

    /// Whether a layer wrote the field at `path` after the function last rendered this resource.
    /// Such text is authored, even if it equals what was rendered.
    pub fn is_authored_after_render(&self, path: &[PathSegment]) -> bool {
        let history = self.layer_history.as_ref();
        history.is_some_and(|history| history.is_patched_value(&self.node, path))
    }

    /// Returns whether the object is marked as local config, which is not applied to a cluster.
    ///
    /// As in kustomize, every value of the annotation except `false` counts.
    pub fn is_local_config(&self) -> bool {
        self.annotation(annotations::LOCAL_CONFIG)
            .is_some_and(|value| yaml::to_plain_string(value) != "false")
    }

    /// The key of the annotation that makes this object a function config, if it has one.
    pub fn function_annotation(&self) -> Option<&'static str> {
        [annotations::FUNCTION, annotations::LEGACY_FUNCTION]
            .into_iter()
            .find(|key| self.annotation(key).is_some())
    }

    /// The text of the whole file that the object was parsed from, and the object's original node.
    pub fn source_text(&self) -> Option<(&str, &Node)> {
        let origin = self.origin.as_ref()?;
        Some((&origin.file.source.text, &origin.node))
    }

    /// The span of the whole object.
    pub fn span(&self) -> SourceSpan {
        self.find_span_by_keys(&[])
    }

    /// Returns the span of the value at `keys`. See [`find_span`](Self::find_span).
    pub fn find_span_by_keys(&self, keys: &[&str]) -> SourceSpan {
        self.find_span(|object| object.get_by_keys(keys))
    }

    /// Returns the span of the node that `select_node` finds in the object as it was parsed.
    ///
    /// The span has no location if there is no such node. The text of a Secret is never quoted.
    pub fn find_span(&self, select_node: impl FnOnce(&Node) -> Option<&Node>) -> SourceSpan {
        let Some(origin) = &self.origin else {
            return SourceSpan::default();
        };
        let span = match select_node(&origin.node) {
            Some(node) => SourceSpan::new(&origin.file.source).with_span(node.span()),
            None => SourceSpan::default(),
        };
        if self.id.is_secret() {
            span.without_snippet()
        } else {
            span
        }
    }

    /// Returns the identity and the file of the object, for a diagnostic.
    pub fn to_locator(&self) -> ResourceLocator {
        let file = self
            .annotation_text(annotations::PATH)
            .or_else(|| self.annotation_text(annotations::LEGACY_PATH));
        ResourceLocator {
            api_version: self.id.api_version.to_string(),
            kind: self.id.kind.to_string(),
            name: self.id.name.to_string(),
            namespace: self.id.namespace.to_string(),
            file: file.map(String::from),
            index_in_file: self
                .annotation_text(annotations::INDEX)
                .and_then(|index| index.parse().ok()),
        }
    }

    /// Checks that no map in the object has a duplicate key. Parsers disagree on its value.
    pub fn check_no_duplicate_key(&self) -> Result<(), Diagnostic> {
        yaml::check_no_duplicate_key(&self.node).map_err(|error| {
            error
                .into_diagnostic(&self.span())
                .with_context(&self.id)
                .with_help("remove or rename one of the duplicate keys")
        })
    }

    /// Serializes the object as one YAML document, with its original comments and formatting.
    ///
    /// Fails if that would drop a custom tag.
    pub fn to_yaml(&self) -> Result<String, Diagnostic> {
        match &self.origin {
            Some(Origin { file, node }) => {
                yaml::extract_document(&file.source.text, &file.parsed, node, &self.node)
                    .map_err(|error| error.with_context(&self.id))
            }
            None => Ok(yaml::to_document(&self.node)),
        }
    }
}

impl ParsedFile {
    /// Combines `source` with the `result` of parsing it.
    pub fn new(
        source: Arc<SourceFile>,
        result: Result<ParsedStream, SyntaxError>,
    ) -> Result<Arc<Self>, Diagnostic> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let parsed = result.map_err(|error| error.into_file_diagnostic(&source))?;
        Ok(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            source,
            parsed,
        }))
    }
}

/// Returns the built-in schemas together with those of the CRDs in `resources`.
pub fn collect_schemas(resources: &[Resource]) -> SchemaCatalog {
    let definitions = resources.iter().filter(|resource| {
        resource
            .id
            .is_kind("apiextensions.k8s.io", "CustomResourceDefinition")
    });
    SchemaCatalog::new(definitions.map(|resource| &resource.node))
}
