//! [`TokenIndex`], which searches a target once for the tokens of all its rules.

use std::sync::Arc;

use aho_corasick::AhoCorasick;
use rustc_hash::FxHashMap;

use crate::engine::coerce::decode_base64_field;
use crate::engine::model::TokenOffsets;
use crate::krm::ResourceId;
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// For fewer tokens, one search each is faster than building the index.
const MIN_INDEXED_TOKEN_COUNT: usize = 32;
/// In a shorter string, searching for a token is as fast as looking up its offsets.
const MIN_INDEXED_STRING_BYTES: usize = 256;

/// Where the tokens of a target's rules are, before any write.
pub struct TokenIndex<'a> {
    /// The nodes whose string or key contains each token, in document order.
    paths_by_token: FxHashMap<&'a str, Vec<NodePath>>,
    /// The tokens of each long string, after decoding if it is in a base64 field.
    offsets_by_path: FxHashMap<NodePath, Arc<TokenOffsets>>,
}

impl<'a> TokenIndex<'a> {
    /// Searches `root`, the content of the resource `id`. Returns `None` for few `tokens`.
    pub fn build(mut tokens: Vec<&'a str>, id: &ResourceId, root: &Node) -> Option<Self> {
        if tokens.len() < MIN_INDEXED_TOKEN_COUNT {
            return None;
        }
        tokens.sort_unstable();
        tokens.dedup();
        let searcher = AhoCorasick::new(&tokens).ok()?;
        let mut paths_by_token = vec![Vec::new(); tokens.len()];
        let mut offsets_by_path = FxHashMap::default();
        root.walk(&mut NodePath::default(), &mut |path, node| {
            let decoded = decode_base64_field(id, path, node);
            let value = decoded.as_ref().unwrap_or(node);
            let key = path.last().and_then(PathSegment::as_key);
            let texts = value.as_str().into_iter().chain(key);
            for occurrence in texts.flat_map(|text| searcher.find_overlapping_iter(text)) {
                let paths = &mut paths_by_token[occurrence.pattern().as_usize()];
                if paths.last() != Some(path) {
                    paths.push(path.clone());
                }
            }
            if let Some(text) = value.as_text()
                && text.len() >= MIN_INDEXED_STRING_BYTES
                && let Some(offsets) = find_token_offsets(&searcher, text)
            {
                offsets_by_path.insert(path.clone(), Arc::new(offsets));
            }
        });
        Some(Self {
            paths_by_token: tokens.into_iter().zip(paths_by_token).collect(),
            offsets_by_path,
        })
    }

    /// Returns the nodes that contain `token`, or `None` if it was not searched for.
    pub fn get_paths(&self, token: &str) -> Option<&[NodePath]> {
        self.paths_by_token.get(token).map(Vec::as_slice)
    }

    /// Returns the offsets of the tokens in the string at `path`, if it is a long one.
    pub fn get_offsets(&self, path: &NodePath) -> Option<&Arc<TokenOffsets>> {
        self.offsets_by_path.get(path)
    }
}

/// Returns `None` if the tokens overlap so often that they outnumber the bytes of `text`.
fn find_token_offsets(searcher: &AhoCorasick, text: &Text) -> Option<TokenOffsets> {
    let mut offsets = TokenOffsets::new(text.clone());
    for (index, occurrence) in searcher.find_overlapping_iter(text.as_str()).enumerate() {
        if index == text.len() {
            return None;
        }
        offsets.push(&text[occurrence.range()], occurrence.start());
    }
    Some(offsets)
}
