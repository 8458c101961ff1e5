//! [`TextEdit`], a change to a byte range, and the line offsets that edits are placed at.

use std::ops::Range;

use crate::yaml::BYTE_ORDER_MARK;

/// Replaces a byte range of a text. An empty range is an insertion.
pub(super) struct TextEdit {
    pub range: Range<usize>,
    pub replacement: String,
}

impl TextEdit {
    /// Inserts `lines` into `text` at `offset`, which is the start of a line or the end of `text`.
    pub fn insert_lines(text: &str, offset: usize, lines: &[String], line_ending: &str) -> Self {
        let joined = lines.join(line_ending);
        let replacement = if has_unterminated_line(&text[..offset]) {
            format!("{line_ending}{joined}")
        } else {
            joined + line_ending
        };
        Self::insert(offset, replacement)
    }

    /// Inserts `insertion` at `offset`.
    pub fn insert(offset: usize, insertion: String) -> Self {
        Self {
            range: offset..offset,
            replacement: insertion,
        }
    }

    /// Removes the bytes in `range`.
    pub fn remove(range: Range<usize>) -> Self {
        Self {
            range,
            replacement: String::new(),
        }
    }

    /// Removes the lines of `text` that `range` touches.
    pub fn remove_lines(text: &str, range: &Range<usize>) -> Self {
        Self::remove(find_line_start(text, range.start)..find_next_line_start(text, range.end))
    }
}

/// Applies `edits` to `text`. Only removals may overlap. Insertions at one offset keep their order.
pub(super) fn apply_edits(text: &str, mut edits: Vec<TextEdit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut output = String::new();
    let mut copied_offset = 0;
    for edit in edits {
        output.push_str(&text[copied_offset..edit.range.start.max(copied_offset)]);
        output.push_str(&edit.replacement);
        copied_offset = edit.range.end.max(copied_offset);
    }
    output.push_str(&text[copied_offset..]);
    output
}

/// Returns whether `text` has a last line without a line break.
pub(super) fn has_unterminated_line(text: &str) -> bool {
    find_line_start(text, text.len()) < text.len()
}

/// Returns the offset of the line that contains `offset`. A byte order mark is not part of a line.
pub(super) fn find_line_start(text: &str, offset: usize) -> usize {
    match text[..offset].rfind(['\r', '\n']) {
        Some(line_break) => line_break + 1,
        None => text.len() - text.trim_prefix(BYTE_ORDER_MARK).len(),
    }
}

/// Returns the offset of the line after the one that contains `offset`, or the length of `text`.
pub(super) fn find_next_line_start(text: &str, offset: usize) -> usize {
    let remaining =
        text[offset..].trim_start_matches(|character| !matches!(character, '\r' | '\n'));
    text.len() - remaining.trim_prefix('\r').trim_prefix('\n').len()
}
