//! [`TokenOffsets`], the result of searching one text for many tokens at once.

use rustc_hash::FxHashMap;

use crate::yaml::Text;

/// The byte offsets of tokens in a text, including occurrences that overlap.
#[derive(Debug)]
pub struct TokenOffsets {
    text: Text,
    offsets_by_token: FxHashMap<Text, Vec<usize>>,
}

impl TokenOffsets {
    /// Starts without any token.
    pub fn new(text: Text) -> Self {
        Self {
            text,
            offsets_by_token: FxHashMap::default(),
        }
    }

    /// Adds an occurrence of `token`. `offset` must be greater than its previous one.
    pub fn push(&mut self, token: &str, offset: usize) {
        let offsets = self.offsets_by_token.entry(token.into()).or_default();
        offsets.push(offset);
    }

    /// Returns the text that was searched.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the offsets of `token` in ascending order, or `None` if it is not listed.
    pub fn get(&self, token: &str) -> Option<&[usize]> {
        self.offsets_by_token.get(token).map(Vec::as_slice)
    }
}
