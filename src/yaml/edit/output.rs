//! [`RewrittenText`], which applies edits to a text while it is written.

use std::fmt;
use std::ops::Range;

use super::patch::TextPatch;
use super::text_edit::TextEdit;

/// A text with pending edits. Its `Display` output is the edited text.
pub struct RewrittenText<'a> {
    text: &'a str,
    /// The part of `text` to write.
    range: Range<usize>,
    edits: Vec<TextEdit>,
    patches: Vec<&'a TextPatch>,
}

impl<'a> RewrittenText<'a> {
    /// Represents `text[range]` with `edits`, whose ranges are relative to the whole `text`.
    pub(super) fn new(text: &'a str, range: Range<usize>, edits: Vec<TextEdit>) -> Self {
        Self {
            text,
            range,
            edits,
            patches: Vec::new(),
        }
    }

    /// Represents `text` without any edit.
    pub fn unchanged(text: &'a str) -> Self {
        Self::new(text, 0..text.len(), Vec::new())
    }

    /// Sets the `patches` to apply in addition. No other edit may affect the maps that they modify.
    pub fn with_patches(self, patches: impl Iterator<Item = &'a TextPatch>) -> Self {
        Self {
            patches: patches.collect(),
            ..self
        }
    }

    /// Returns the edited text as alternating slices of original text and replacements.
    pub(super) fn to_segments(&self) -> Vec<&str> {
        let patch_edits = self.patches.iter().flat_map(|patch| &patch.edits);
        let mut edits: Vec<_> = patch_edits.chain(&self.edits).collect();
        edits.sort_by_key(|edit| edit.sort_key());

        let mut segments = Vec::with_capacity(2 * edits.len() + 1);
        let mut offset = self.range.start;
        for edit in edits {
            segments.push(self.get_original_text(offset..edit.range.start));
            segments.push(edit.replacement.as_str());
            offset = edit.range.end;
        }
        segments.push(self.get_original_text(offset..self.range.end));
        segments
    }

    /// Overlapping edits produce an invalid `range`. It yields an empty slice, so that the result
    /// fails verification instead of causing a panic.
    fn get_original_text(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }
}

impl fmt::Display for RewrittenText<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for segment in self.to_segments() {
            formatter.write_str(segment)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_applies_edits_by_offset_with_insertions_first() {
        let cases = [
            ([(4..5, "X"), (1..3, "")], "adXf"),
            ([(2..3, "X"), (2..2, "Y")], "abYXdef"),
            ([(2..2, "X"), (2..2, "Y")], "abXYcdef"),
            ([(1..4, "X"), (2..5, "Y")], "aXYf"),
        ];
        for (edits, expected) in cases {
            let edits = edits.map(|(range, replacement)| TextEdit {
                range,
                replacement: replacement.into(),
            });
            let rewritten = RewrittenText::new("abcdef", 0..6, edits.into());
            assert_eq!(rewritten.to_string(), expected);
        }
    }
}
