//! Builds the record entries for rendered fields.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::ambiguity::{FieldLocation, mark_ambiguous_texts};
use crate::engine::editor::ObjectEditor;
use crate::engine::model::FieldRef;
use crate::jsonpath::format_stable_path;
use crate::record::{
    ChecksumLength, EntryContent, FieldEntry, RenderedText, TokenSpan, count_lines,
};
use crate::template;
use crate::yaml::NodePath;

/// A field with its entry, which lacks the path and the context until [`finish_entries`].
pub struct RenderedField {
    pub field: FieldRef,
    pub entry: FieldEntry,
    /// For each text of the entry, the index of its first line in the field.
    pub first_lines: Vec<usize>,
}

impl RenderedField {
    /// Pairs `field` with an `entry` that describes its whole value.
    pub fn from_value(field: FieldRef, entry: FieldEntry) -> Self {
        let first_lines = vec![0];
        Self {
            field,
            entry,
            first_lines,
        }
    }
}

/// Describes the lines of `text` that contain `spans`. `is_template` tells tags from tokens.
pub fn describe_string(
    field: FieldRef,
    mut entry: FieldEntry,
    text: &str,
    spans: Vec<TokenSpan>,
    is_template: bool,
) -> RenderedField {
    if is_template && field.is_secret && spans.iter().any(|span| has_literal_text(&span.token)) {
        entry.content = EntryContent::Unrecorded(RenderedText::from_secret(text));
        return RenderedField::from_value(field, entry);
    }
    let mut lines = Vec::new();
    let mut first_lines = Vec::new();
    let mut line_index = 0;
    let mut counted_offset = 0;
    let mut spans = spans.into_iter().peekable();
    while let Some(first_span) = spans.peek() {
        let line_feed = text[counted_offset..first_span.range.start].rfind('\n');
        let start = counted_offset + line_feed.map_or(0, |offset| offset + 1);
        // A value with line feeds joins its lines into one recorded line.
        let mut end = first_span.range.start;
        let mut tokens = Vec::new();
        while let Some(TokenSpan { range, token }) = spans.next_if(|span| span.range.start <= end) {
            if range.end >= end {
                end = text[range.end..]
                    .find('\n')
                    .map_or(text.len(), |offset| range.end + offset);
            }
            let range = range.start - start..range.end - start;
            tokens.push(TokenSpan { range, token });
        }
        line_index += count_lines(&text[counted_offset..start]) - 1;
        counted_offset = start;
        first_lines.push(line_index);
        lines.push(RenderedText::new(
            &text[start..end],
            tokens,
            entry.is_secret,
        ));
    }
    entry.content = if is_template {
        let has_inserted_tags = template::has_tags(text);
        EntryContent::Template {
            lines,
            has_inserted_tags,
        }
    } else {
        EntryContent::Tokens(lines)
    };
    RenderedField {
        field,
        entry,
        first_lines,
    }
}

/// Whether template `tags` contain a string literal other than a subscript, a comment, or text
/// between two tags. In a Secret, any of those can be a password.
fn has_literal_text(tags: &str) -> bool {
    static SUBSCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\w\])])\[\s*('[^']*'|"[^"]*")\s*\]"#).expect("the pattern is valid")
    });
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\{\{[^'"]*?\}\}|\{%[^'"]*?%\}"#).expect("the pattern is valid")
    });
    let mut code = tags.to_owned();
    while SUBSCRIPT.is_match(&code) {
        code = SUBSCRIPT.replace_all(&code, "$1").into_owned();
    }
    !TAG.replace_all(&code, "").trim().is_empty()
}

/// Completes the entries of `rendered_fields`, which are all rendered fields of the resource in
/// `editor`: their paths, their contexts, and whether other text could be mistaken for them.
///
/// `has_secret_data` shortens the context checksums, which could otherwise confirm a guess of a
/// neighboring secret value.
pub fn finish_entries(
    editor: &mut ObjectEditor,
    rendered_fields: Vec<RenderedField>,
    has_secret_data: bool,
) -> Vec<FieldEntry> {
    let mut entries = Vec::with_capacity(rendered_fields.len());
    let mut locations = Vec::with_capacity(rendered_fields.len());
    let secret_documents: FxHashSet<NodePath> = rendered_fields
        .iter()
        .filter(|rendered| rendered.entry.is_secret && rendered.field.embedded_path.is_some())
        .map(|rendered| rendered.field.path.clone())
        .collect();
    for (index, rendered) in rendered_fields.into_iter().enumerate() {
        let RenderedField {
            field,
            mut entry,
            first_lines,
        } = rendered;
        let hides_inner_path = secret_documents.contains(&field.path);
        for text in entry.texts_mut() {
            text.is_ambiguous = false;
            text.occurrence = None;
        }
        set_address(&mut entry, editor, &field, hides_inner_path, index);
        entries.push(entry);
        locations.push(FieldLocation {
            full_path: field.to_full_path(),
            first_lines,
        });
    }
    mark_ambiguous_texts(
        editor,
        &mut entries,
        &locations,
        ChecksumLength::from_secrecy(has_secret_data),
    );
    entries
}

/// `ordinal` distinguishes the entries of a document whose inner paths are hidden.
fn set_address(
    entry: &mut FieldEntry,
    editor: &mut ObjectEditor,
    field: &FieldRef,
    hides_inner_path: bool,
    ordinal: usize,
) {
    let mut address = format_stable_path(&editor.node, &field.path);
    entry.path = address.as_str().into();
    entry.is_base64 = field.is_base64;
    if let Some(embedded_path) = &field.embedded_path {
        entry.format = editor.get_declared_format(&field.path);
        if !hides_inner_path && let Ok(document) = editor.open_document(field) {
            let inner_path = format_stable_path(&document.documents, embedded_path);
            address = format!("{address} > {inner_path}");
            entry.inner_path = Some(inner_path.into());
        } else {
            address = format!("{address} > {ordinal}");
            entry.inner_path = Some("$".into());
        }
    }
    entry.annotation_key = FieldEntry::compute_annotation_key(&address);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_literal_text_ignores_only_subscripts() {
        let cases = [
            ("{{ matrix.db.data.host | b64decode }}", false),
            ("{{ matrix.db.data['tls.crt'][\"a\"] }}", false),
            ("{% if matrix.db %}{{ matrix.db }}{% endif %}", false),
            ("{{ 'hunter2' ~ matrix.db }}", true),
            ("{{ ['hunter2'] | join }}", true),
            ("{% filter b64encode %}hunter2{% endfilter %}", true),
            ("{# hunter2 #}", true),
        ];
        for (tags, expected) in cases {
            assert_eq!(has_literal_text(tags), expected, "{tags}");
        }
    }
}
