//! Corrects a string that contains a document, of which rules write only some fields.

use super::locate::{LocatedField, locate_fields};
use super::patch::set_fields;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::encoding;
use crate::formats::{EmbeddedDocument, Format};
use crate::yaml::{Node, NodePath};

/// The fields that rules write inside one string.
#[derive(Clone, PartialEq)]
pub struct WrittenDocument {
    pub format: Format,
    pub is_base64: bool,
    /// Each starts with the index of a YAML document.
    pub paths: Vec<NodePath>,
}

impl WrittenDocument {
    /// Makes `field` expect its text in the `live` object, with only the written fields replaced.
    ///
    /// If the live object has no text there, the rendered text is expected.
    pub fn narrow_field(&self, field: &mut LocatedField, live: &Node) -> Result<(), Diagnostic> {
        let live_value = live.get_by_path(&field.live_path);
        let Some(live_value) = live_value.filter(|value| value.as_str().is_some()) else {
            return Ok(());
        };
        // The cause is omitted, because even the keys of the document can be secret.
        field.expected = self
            .merge_texts(&field.expected, live_value)
            .ok_or_else(|| {
                let path = &field.rendered_path;
                Diagnostic::error(format!(
                    "cannot edit the {} text of `{path}` in the cluster",
                    self.format
                ))
                .with_kind(DiagnosticKind::Conflict)
                .with_note("it does not parse, or the written fields cannot be found in it")
                .with_help("apply the rendered input first")
            })?;
        Ok(())
    }

    fn merge_texts(&self, rendered: &Node, live: &Node) -> Option<Node> {
        let rendered_roots = self.parse_text(rendered)?.documents;
        let mut document = self.parse_text(live)?;
        let fields = self.locate_in_documents(&rendered_roots, &document.documents)?;
        let updated = set_fields(&document.documents, &fields);
        if updated == document.documents {
            return Some(live.clone());
        }
        document.documents = updated;
        let text = document.serialize().ok()?;
        if self.is_base64 {
            return Some(encoding::to_base64(text.as_bytes()).into());
        }
        Some(text.into())
    }

    /// Locates the written fields in the list `live_roots`. Documents correspond by their index.
    fn locate_in_documents(
        &self,
        rendered_roots: &Node,
        live_roots: &Node,
    ) -> Option<Vec<LocatedField>> {
        if rendered_roots.child_count() != live_roots.child_count() {
            return None;
        }
        let mut fields = Vec::new();
        for ((index, rendered), live) in rendered_roots.children().zip(live_roots.items()) {
            let prefix = std::slice::from_ref(&index);
            let suffixes = self
                .paths
                .iter()
                .filter_map(|path| path.strip_prefix(prefix));
            let paths: Vec<NodePath> = suffixes.map(NodePath::from).collect();
            if paths.is_empty() {
                continue;
            }
            for mut field in locate_fields(rendered, live, &paths).ok()? {
                field.live_path.insert(0, index.clone());
                fields.push(field);
            }
        }
        Some(fields)
    }

    fn parse_text(&self, value: &Node) -> Option<EmbeddedDocument> {
        let mut text = value.as_text()?.clone();
        if self.is_base64 {
            text = String::from_utf8(encoding::from_base64(text.as_bytes())?)
                .ok()?
                .into();
        }
        EmbeddedDocument::parse("text", self.format, text).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::PathSegment;

    #[test]
    fn narrow_field_keeps_rest_of_live_text() {
        let path = [PathSegment::Index(0), PathSegment::Key("host".into())];
        let document = WrittenDocument {
            format: Format::Yaml,
            is_base64: false,
            paths: vec![path[..].into()],
        };
        for (live, expected) in [
            (
                "key: rotated # a\nhost: old\n",
                Some("key: rotated # a\nhost: new\n"),
            ),
            (
                "{host: 'new', key: rotated}",
                Some("{host: 'new', key: rotated}"),
            ),
            ("key: rotated\n", Some("key: rotated\nhost: new\n")),
            ("{", None),
        ] {
            let mut field = LocatedField {
                rendered_path: NodePath::default(),
                live_path: NodePath::default(),
                expected: "host: new\nkey: placeholder\n".into(),
            };
            let result = document.narrow_field(&mut field, &live.into());
            assert_eq!(result.ok().and(field.expected.as_str()), expected, "{live}");
        }
    }
}
