//! [`TextEdit`], the replacement of one byte range.

use std::ops::Range;

use crate::yaml::tree::Text;

/// Replaces `range` of the original text. An empty `range` is an insertion.
#[derive(Clone, Debug)]
pub(super) struct TextEdit {
    pub range: Range<usize>,
    pub replacement: Text,
}

impl TextEdit {
    /// Orders edits by offset, with insertions before a replacement that starts at the same offset.
    pub(super) fn sort_key(&self) -> impl Ord + use<> {
        (self.range.start, !self.range.is_empty())
    }
}
