//! [`JsonPath`], a parsed and analyzed path, and the per-thread cache of parsed paths.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::create::create_missing_nodes;
use super::error::PathError;
use super::parse::parse_path;
use super::pattern::{PathPattern, QueryPatterns, patterns_overlap};
use super::select::{self, Match, PartialMatch};
use super::syntax::{Query, Segment};
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// The maximum number of paths in one thread's cache.
const MAX_CACHED_PATH_COUNT: usize = 4096;
/// The maximum total length in bytes of the paths in one thread's cache.
const MAX_CACHED_PATH_BYTES: usize = 1 << 20;

thread_local! {
    static PATH_CACHE: RefCell<PathCache> = RefCell::default();
}

/// A parsed JSONPath. Clones share their data.
#[derive(Clone, Debug)]
pub struct JsonPath(Arc<CompiledPath>);

#[derive(Debug)]
struct CompiledPath {
    text: Text,
    query: Query,
    patterns: QueryPatterns,
    is_kpt_compatible: bool,
    filter_overlaps_result: bool,
}

impl JsonPath {
    /// Parses `text`.
    ///
    /// A stream repeats a few paths thousands of times, so each thread caches the results.
    pub fn parse(text: &str) -> Result<Self, PathError> {
        if let Some(cached_path) = PATH_CACHE.with_borrow(|cache| cache.get(text)) {
            return Ok(cached_path);
        }
        let path = Self::compile(text)?;
        PATH_CACHE.with_borrow_mut(|cache| cache.insert(path.clone()));
        Ok(path)
    }

    fn compile(text: &str) -> Result<Self, PathError> {
        let parsed = parse_path(text)?;
        let patterns = QueryPatterns::from_query(&parsed.query);
        let filter_overlaps_result = patterns
            .filter_dependencies
            .iter()
            .any(|dependency| patterns_overlap(dependency, &patterns.result));
        Ok(Self(Arc::new(CompiledPath {
            text: text.into(),
            query: parsed.query,
            patterns,
            is_kpt_compatible: parsed.is_kpt_compatible,
            filter_overlaps_result,
        })))
    }

    /// Returns the text that the path was parsed from.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// Returns all nodes under `root` that the path matches.
    pub fn select(&self, root: &Node) -> Vec<Match> {
        select::find_matches(self.segments(), root, root)
    }

    /// Returns whether the path selects the node at `path` under `root`, or one of its ancestors.
    pub fn selects_prefix_of(&self, root: &Node, path: &[PathSegment]) -> bool {
        select::selects_prefix(self.segments(), root, root, path)
    }

    /// Inserts the map keys and list elements that the path needs in order to match.
    ///
    /// New fields are null. An equality filter creates the list element that it describes.
    pub fn create_missing(&self, root: &mut Node) {
        // Filters can read the unmodified tree through `$`. A second reference to the tree makes
        // the edit copy it, so the snapshot is taken only for a path with a further `$`.
        let original_root = if self.as_str().trim_prefix('$').contains('$') {
            root.clone()
        } else {
            Node::default()
        };
        create_missing_nodes(self.segments(), &original_root, root);
    }

    /// Finds the first segment that matches nothing under `root`, for use in an error message.
    pub fn find_partial_match(&self, root: &Node) -> PartialMatch {
        select::find_partial_match(self.segments(), root)
    }

    /// Returns whether kpt's JSONPath implementation accepts the path as it is written.
    pub fn is_kpt_compatible(&self) -> bool {
        self.0.is_kpt_compatible
    }

    /// Returns a pattern that covers every node that the path can select.
    pub fn pattern(&self) -> &PathPattern {
        &self.0.patterns.result
    }

    /// Returns patterns that cover every node that the path's filters can read.
    pub fn filter_dependencies(&self) -> &[PathPattern] {
        &self.0.patterns.filter_dependencies
    }

    /// Returns whether writing to the selected nodes can change which nodes the path selects.
    pub fn filter_overlaps_result(&self) -> bool {
        self.0.filter_overlaps_result
    }

    /// Converts a path that has only keys and non-negative indexes. Returns `None` for any other.
    pub fn to_node_path(&self) -> Option<NodePath> {
        let path_segments = self
            .segments()
            .iter()
            .map(Segment::to_path_segment)
            .collect::<Option<Vec<_>>>()?;
        Some(path_segments.as_slice().into())
    }

    /// Returns the path's text with the segment at the bytes `segment_range` replaced by `key`.
    pub fn replace_segment(&self, segment_range: Range<usize>, key: &str) -> String {
        let text = self.as_str();
        // The new segment starts with `.` or `[`, so a path that omits `$` gains one.
        let prefix = if segment_range.start == 0 {
            "$"
        } else {
            &text[..segment_range.start]
        };
        let suffix = &text[segment_range.end..];
        format!("{prefix}{}{suffix}", PathSegment::Key(key.into()))
    }

    /// Returns the path with other list indexes, or `None` if all stay the same.
    ///
    /// `replace` is called for each segment that is one index, with the lists under `root` that the
    /// segment applies to.
    pub fn replace_indexes<E>(
        &self,
        root: &Node,
        replace: impl Fn(&[Match], i64) -> Result<i64, E>,
    ) -> Result<Option<Self>, E> {
        let mut replaced = None;
        for segment_index in 0..self.segments().len() {
            let path = replaced.as_ref().unwrap_or(self);
            let segment = &path.segments()[segment_index];
            let Some(index) = segment.as_index() else {
                continue;
            };
            let mut lists = select::find_matches(&path.segments()[..segment_index], root, root);
            lists.retain(|list| list.node.as_list().is_some());
            let new_index = replace(&lists, index)?;
            if new_index != index {
                let mut text = path.as_str().to_owned();
                text.replace_range(segment.source_range.clone(), &format!("[{new_index}]"));
                replaced = Some(Self::parse(&text).expect("only an index has changed"));
            }
        }
        Ok(replaced)
    }

    fn segments(&self) -> &[Segment] {
        &self.0.query.segments
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// Parsed paths by their text.
///
/// The cache is bounded because a long-running process can see any number of distinct paths. It is
/// cleared when it is full: the frequent paths are few and cheap to parse again, and lookups need
/// no recency bookkeeping.
#[derive(Default)]
struct PathCache {
    paths: FxHashMap<Text, JsonPath>,
    /// The total length of the keys of `paths`.
    byte_count: usize,
}

impl PathCache {
    fn get(&self, text: &str) -> Option<JsonPath> {
        self.paths.get(text).cloned()
    }

    /// Adds a `path` that is not in the cache, unless it alone exceeds the byte limit.
    fn insert(&mut self, path: JsonPath) {
        let path_length = path.as_str().len();
        if path_length > MAX_CACHED_PATH_BYTES {
            return;
        }
        if self.paths.len() >= MAX_CACHED_PATH_COUNT
            || self.byte_count + path_length > MAX_CACHED_PATH_BYTES
        {
            self.paths.clear();
            self.byte_count = 0;
        }
        self.byte_count += path_length;
        self.paths.insert(path.0.text.clone(), path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(text: &str) -> JsonPath {
        JsonPath::compile(text).unwrap()
    }

    #[test]
    fn cache_is_cleared_at_path_count_limit() {
        let mut cache = PathCache::default();
        for index in 0..MAX_CACHED_PATH_COUNT {
            cache.insert(compile(&format!("$[{index}]")));
        }
        assert_eq!(cache.paths.len(), MAX_CACHED_PATH_COUNT);
        assert_eq!(cache.get("$[0]").unwrap().as_str(), "$[0]");

        cache.insert(compile("$.last"));
        assert_eq!(Vec::from_iter(cache.paths.keys()), ["$.last"]);
        assert_eq!(cache.byte_count, "$.last".len());
    }

    #[test]
    fn cache_respects_byte_limit() {
        let first_path = "a".repeat(MAX_CACHED_PATH_BYTES / 2 + 1);
        let second_path = "b".repeat(MAX_CACHED_PATH_BYTES / 2 + 1);
        let oversized_path = "c".repeat(MAX_CACHED_PATH_BYTES + 1);
        let mut cache = PathCache::default();
        for text in [&first_path, &second_path, &oversized_path] {
            cache.insert(compile(text));
        }
        assert!(cache.get(&first_path).is_none());
        assert!(cache.get(&second_path).is_some());
        assert!(cache.get(&oversized_path).is_none());
        assert_eq!(cache.byte_count, second_path.len());
    }

    #[test]
    fn to_node_path_accepts_only_keys_and_indexes() {
        let cases = [
            ("a['b.c'][1]", Some("$.a['b.c'][1]")),
            ("$.a.0", Some("$.a['0']")),
            ("$.a[-1]", None),
            ("$.a[*]", None),
            ("$.a[0,1]", None),
            ("$..a", None),
        ];
        for (text, expected) in cases {
            let actual = compile(text).to_node_path().map(|path| path.to_string());
            assert_eq!(actual.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn filter_overlaps_result_detects_filter_on_selected_field() {
        let cases = [
            ("$.items[?(@.name=='a')].name", true),
            ("$.items[?(@.name=='a')]", true),
            ("$.items[?(@.name=='a')].value", false),
            ("$.items[0].name", false),
        ];
        for (text, expected) in cases {
            assert_eq!(compile(text).filter_overlaps_result(), expected, "{text}");
        }
    }

    #[test]
    fn replace_segment_keeps_other_segments() {
        let cases = [
            ("$.spce.port", 1..6, "spec", "$.spec.port"),
            ("spce.port", 0..4, "spec", "$.spec.port"),
            ("$.data.ab", 6..9, "a.b", "$.data['a.b']"),
        ];
        for (text, segment_range, key, expected) in cases {
            assert_eq!(compile(text).replace_segment(segment_range, key), expected);
        }
    }
}
