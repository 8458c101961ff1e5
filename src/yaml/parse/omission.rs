//! [`OmittedRanges`]: parses a text without some of its byte ranges, and corrects the spans.

use std::ops::Range;

use super::document::ParsedStream;
use crate::diagnostic::Span;
use crate::yaml::tree::Node;

/// A text from which byte ranges were removed, so that the parser does not have to read them.
pub(super) struct OmittedRanges {
    pub remaining_text: String,
    /// In ascending order.
    omissions: Vec<Omission>,
}

struct Omission {
    /// The offset in the remaining text at which the range was removed.
    offset: usize,
    /// The total length of this range and all earlier ones.
    total_length: usize,
}

impl OmittedRanges {
    /// Removes `ranges`, which must be in ascending order and must not overlap, from `text`.
    pub fn new(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut remaining_text = String::new();
        let mut omissions = Vec::new();
        let mut start = 0;
        for range in ranges {
            remaining_text.push_str(&text[start..range.start]);
            omissions.push(Omission {
                offset: remaining_text.len(),
                total_length: range.end - remaining_text.len(),
            });
            start = range.end;
        }
        remaining_text.push_str(&text[start..]);
        Self {
            remaining_text,
            omissions,
        }
    }

    /// Converts the spans of `stream`, which was parsed from the remaining text, to those of the
    /// original text. An offset at which a range was removed becomes the end of that range.
    pub fn restore_spans(&self, stream: &mut ParsedStream) {
        for document in &mut stream.documents {
            document.start = self.restore_offset(document.start);
            document.body = self.restore_span(document.body);
            self.restore_node_spans(&mut document.root);
        }
    }

    fn restore_node_spans(&self, node: &mut Node) {
        node.span = self.restore_span(node.span);
        if let Some(items) = node.as_list_mut() {
            for item in items {
                self.restore_node_spans(item);
            }
        } else if let Some(map) = node.as_map_mut() {
            for entry in map.entries_mut() {
                entry.key_span = self.restore_span(entry.key_span);
                self.restore_node_spans(&mut entry.value);
            }
        }
    }

    fn restore_span(&self, span: Span) -> Span {
        Span::new(
            self.restore_offset(span.start()),
            self.restore_offset(span.end()),
        )
    }

    fn restore_offset(&self, offset: usize) -> usize {
        let count = self
            .omissions
            .partition_point(|omission| omission.offset <= offset);
        match self.omissions[..count].last() {
            Some(omission) => offset + omission.total_length,
            None => offset,
        }
    }
}
