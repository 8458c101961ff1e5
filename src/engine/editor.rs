//! [`ObjectEditor`] reads and writes the fields of one resource, through base64 and inside embedded
//! documents.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::coerce;
use super::model::{FieldRef, remove_descendants, taint};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::encoding;
use crate::formats::{EmbeddedDocument, Format};
use crate::krm::{Resource, ResourceId, annotations, fields};
use crate::yaml::{Node, NodePath, PathSegment, Text, Value};

/// A working copy of one resource.
pub struct ObjectEditor<'a> {
    /// The resource before any edit.
    pub resource: &'a Resource,
    /// The edited tree. Edits of embedded documents appear here after [`Self::flush`].
    pub node: Node,
    /// The tree before the first write of a rule.
    authored_node: Node,
    open_documents: BTreeMap<NodePath, OpenDocument>,
    /// The `targetFormat` of the strings for which a rule sets one.
    declared_formats: BTreeMap<NodePath, Format>,
}

/// What a write does with the YAML tag of a node in an embedded document.
#[derive(Clone, Copy)]
pub enum TagPolicy {
    /// The tag stays, since only part of the value changes.
    Keep,
    Remove,
}

/// An embedded document that is parsed once, however many rules edit it.
struct OpenDocument {
    document: EmbeddedDocument,
    /// The content of `document` when it was opened.
    authored_documents: Node,
    is_base64: bool,
    is_modified: bool,
}

impl<'a> ObjectEditor<'a> {
    /// Starts editing a copy of `resource`.
    pub fn new(resource: &'a Resource) -> Self {
        Self {
            resource,
            node: resource.node.clone(),
            authored_node: resource.node.clone(),
            open_documents: BTreeMap::new(),
            declared_formats: BTreeMap::new(),
        }
    }

    /// Returns a reference to the plain field at `path`.
    pub fn create_field_ref(&self, path: NodePath) -> FieldRef {
        FieldRef {
            path,
            is_base64: false,
            embedded_path: None,
            is_secret: self.resource.id.is_secret(),
        }
    }

    /// Sets the format in which the string at `path` is opened. It overrides the extension.
    pub fn declare_format(&mut self, path: &NodePath, format: Format) -> Result<(), Diagnostic> {
        if let Some(open) = self.open_documents.get(path)
            && open.document.format != format
        {
            return Err(Diagnostic::error(format!(
                "one rule edits `{path}` as {} and another as {format}",
                open.document.format
            ))
            .with_kind(DiagnosticKind::Conflict)
            .with_help("set the same `targetFormat` in every rule for that field"));
        }
        self.declared_formats.insert(path.clone(), format);
        Ok(())
    }

    /// Returns the value of `field`. Base64 content that is not UTF-8 is returned as bytes.
    pub fn get_value(&mut self, field: &FieldRef) -> Result<Node, Diagnostic> {
        let Some(embedded_path) = &field.embedded_path else {
            return read_outer_value(&self.node, field);
        };
        let documents = &self.open_document(field)?.documents;
        let value = documents.get_by_path(embedded_path).cloned();
        value.ok_or_else(|| build_removed_field_error(field))
    }

    /// Replaces the value of `field`.
    pub fn set_value(
        &mut self,
        field: &FieldRef,
        value: Node,
        tag_policy: TagPolicy,
    ) -> Result<(), Diagnostic> {
        let Some(embedded_path) = &field.embedded_path else {
            remove_descendants(&mut self.open_documents, &field.path);
            if let Some(node) = self.node.get_by_path_mut(&field.path) {
                store_value(node, value, field.is_base64);
            }
            return Ok(());
        };
        let document = self.open_document_mut(field)?;
        document.check_unambiguous(embedded_path)?;
        if let Some(node) = document.documents.get_by_path_mut(embedded_path) {
            match tag_policy {
                TagPolicy::Keep => node.set_keeping_tag(value),
                TagPolicy::Remove => node.set(value),
            }
        }
        Ok(())
    }

    /// Returns the document that the string at `field.path` contains.
    pub fn open_document(&mut self, field: &FieldRef) -> Result<&EmbeddedDocument, Diagnostic> {
        Ok(&self.get_open_document(field)?.document)
    }

    /// Like [`Self::open_document`], for a caller that changes the document.
    pub fn open_document_mut(
        &mut self,
        field: &FieldRef,
    ) -> Result<&mut EmbeddedDocument, Diagnostic> {
        let open = self.get_open_document(field)?;
        open.is_modified = true;
        Ok(&mut open.document)
    }

    /// Serializes the modified embedded documents into the tree.
    pub fn flush(&mut self) -> Result<(), Diagnostic> {
        for (path, open) in &mut self.open_documents {
            if !open.is_modified {
                continue;
            }
            open.is_modified = false;
            let text = open.document.serialize().map_err(|diagnostic| {
                let locator = self.resource.to_locator();
                diagnostic.with_field(path).with_resource(locator)
            })?;
            if let Some(node) = self.node.get_by_path_mut(path) {
                store_value(node, text.into(), open.is_base64);
            }
        }
        Ok(())
    }

    /// Serializes the embedded documents, and forgets their parsed form.
    pub fn close_documents(&mut self) -> Result<(), Diagnostic> {
        self.flush()?;
        self.open_documents.clear();
        self.declared_formats.clear();
        Ok(())
    }

    /// Returns the `targetFormat` that some rule gave the document at `path`.
    pub fn get_declared_format(&self, path: &NodePath) -> Option<Format> {
        self.declared_formats.get(path).copied()
    }

    /// Declares the current tree to be the authored one. No document may be open.
    pub fn mark_as_authored(&mut self) {
        self.authored_node = self.node.clone();
    }

    /// Returns the resource before any rule wrote to it.
    pub fn get_authored_node(&self) -> &Node {
        &self.authored_node
    }

    /// Returns the tree that the innermost path of `field` starts at, before any rule wrote to it.
    pub fn get_authored_root(&self, field: &FieldRef) -> &Node {
        match (&field.embedded_path, self.open_documents.get(&field.path)) {
            (Some(_), Some(open)) => &open.authored_documents,
            _ => &self.authored_node,
        }
    }

    /// Like [`Self::get_authored_root`], with the writes so far.
    pub fn get_current_root(&self, field: &FieldRef) -> &Node {
        match (&field.embedded_path, self.open_documents.get(&field.path)) {
            (Some(_), Some(open)) => &open.document.documents,
            _ => &self.node,
        }
    }

    fn get_open_document(&mut self, field: &FieldRef) -> Result<&mut OpenDocument, Diagnostic> {
        match self.open_documents.entry(field.path.clone()) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                let value = read_outer_value(&self.node, field)?;
                let name = get_document_name(&field.path);
                let declared_format = self.declared_formats.get(&field.path).copied();
                let format = resolve_format(name, declared_format, "targetFormat")?;
                let document = parse_embedded_document(&value, name, format)?;
                Ok(entry.insert(OpenDocument {
                    authored_documents: document.documents.clone(),
                    document,
                    is_base64: field.is_base64,
                    is_modified: false,
                }))
            }
        }
    }
}

/// Returns the name that decides the format of the document at `path`: its last key.
pub fn get_document_name(path: &NodePath) -> &str {
    path.last().and_then(PathSegment::as_key).unwrap_or("text")
}

/// Returns the format in which a path reads the document `name`. `declared_format` is the value of
/// the rule's field `format_key`.
pub fn resolve_format(
    name: &str,
    declared_format: Option<Format>,
    format_key: &str,
) -> Result<Format, Diagnostic> {
    declared_format
        .or_else(|| Format::get_default_for(name))
        .ok_or_else(|| {
            Diagnostic::error(format!(
                "the extension of `{name}` is not that of a known format"
            ))
            .with_help(format!(
                "set `{format_key}` to `yaml`, `json`, `jsonc`, `toml`, `env`, `properties` \
                 or `ini`"
            ))
        })
}

/// Parses the string or bytes in `node`. `name` identifies the document in diagnostics.
pub fn parse_embedded_document(
    node: &Node,
    name: &str,
    format: Format,
) -> Result<EmbeddedDocument, Diagnostic> {
    let text: Text = match &node.value {
        Value::Null => Text::default(),
        Value::String(text) => text.clone(),
        Value::Bytes(bytes) => coerce::decode_file_text(bytes)?,
        _ => {
            return Err(Diagnostic::error(format!(
                "an inner path requires a string, but `{name}` is {}",
                node.type_name()
            ))
            .with_help(
                "to address a field of a map or list, extend `sourcePath` or `targetPath` \
                 instead",
            ));
        }
    };
    EmbeddedDocument::parse(name, format, text)
}

/// Decodes the base64 string in `node`, which is at `path`, to a string, or to bytes if it is not
/// UTF-8. A node of another type is returned unchanged.
pub fn decode_base64_node(node: &Node, path: &NodePath) -> Result<Node, Diagnostic> {
    let Some(text) = node.as_str() else {
        return Ok(node.clone());
    };
    coerce::decode_base64(text).ok_or_else(|| {
        Diagnostic::error(format!("`{path}` is not base64"))
            .with_help("plain text belongs in `stringData`, or in a ConfigMap's `data`")
    })
}

/// Decodes the base64 fields in `node`, which is at `path` of the resource `id`.
pub fn decode_base64_fields(
    id: &ResourceId,
    path: &NodePath,
    node: &mut Node,
) -> Result<(), Diagnostic> {
    if !fields::get_base64_map_key(id).is_some_and(|map_key| path.overlaps_keys(&[map_key])) {
        return Ok(());
    }
    taint::check_not_encrypted(node)?;
    node.try_walk_mut(&mut path.clone(), &mut |path, node| {
        if fields::is_base64(id, path) {
            *node =
                decode_base64_node(node, path).map_err(|diagnostic| diagnostic.with_context(id))?;
        }
        Ok(())
    })
}

/// Whether `path` is `metadata.annotations`.
pub fn is_annotation_map(path: &NodePath) -> bool {
    path.len() == 2 && path.overlaps_keys(&["metadata", "annotations"])
}

/// Returns `value`, the node at `path`, without the annotations that configure rendering. They
/// differ between runs, so they are not part of the value of `metadata.annotations`.
pub fn remove_control_annotations(path: &NodePath, value: Node) -> Node {
    if !is_annotation_map(path) || value.as_map().is_none() {
        return value;
    }
    value
        .entries()
        .filter(|(key, _)| !annotations::is_control_annotation(key))
        .map(|(key, child)| (key.clone(), child.clone()))
        .collect()
}

/// Returns the value at `field.path`, without entering an embedded document.
fn read_outer_value(root: &Node, field: &FieldRef) -> Result<Node, Diagnostic> {
    match root.get_by_path(&field.path) {
        None => Err(build_removed_field_error(field)),
        Some(node) if field.is_base64 => decode_base64_node(node, &field.path),
        Some(node) => Ok(node.clone()),
    }
}

fn store_value(node: &mut Node, value: Node, is_base64: bool) {
    let bytes = match &value.value {
        Value::String(text) if is_base64 => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => return node.set(value),
    };
    // An existing encoding of the same bytes stays, so that its line wrapping is preserved.
    let old_text = node.as_str();
    let old_bytes = old_text.and_then(|text| encoding::from_base64(text.as_bytes()));
    if old_bytes.as_deref() != Some(bytes) {
        node.set(encoding::to_base64(bytes));
    }
}

fn build_removed_field_error(field: &FieldRef) -> Diagnostic {
    Diagnostic::error(format!("`{field}` was removed by an earlier write"))
        .with_kind(DiagnosticKind::NotFound)
}
