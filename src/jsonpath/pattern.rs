//! Static analysis of the nodes that a path can select or read, without a document.
//!
//! A [`PathPattern`] over-approximates a set of nodes. The engine orders rules by whether their
//! patterns overlap, so a pattern may cover too many nodes, but never too few.

use super::syntax::{Query, Segment, Selector};
use crate::yaml::{PathSegment, Text, to_go_json};

/// Covers the nodes that its segments lead to, and all of their descendants.
pub type PathPattern = Vec<PatternSegment>;

/// Covers some of the children of a node.
///
/// The scheduler relies on the derived order, in which `Child` sorts before the other variants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PatternSegment {
    /// The child with this key, or with this index in decimal digits.
    Child(Text),
    /// The children whose field `key` equals `value`, which is serialized as JSON.
    FieldEquals { key: Text, value: Text },
    /// All children.
    Any,
}

impl PatternSegment {
    /// Returns `false` only if no child can be covered by both `self` and `other`.
    pub fn may_overlap(&self, other: &PatternSegment) -> bool {
        match (self, other) {
            (Self::Child(name), Self::Child(other_name)) => name == other_name,
            (Self::FieldEquals { key, .. }, Self::FieldEquals { key: other_key, .. })
                if key == other_key =>
            {
                self == other
            }
            _ => true,
        }
    }

    fn from_query_segment(segment: &Segment) -> Self {
        match segment.as_single_selector() {
            // Indexes such as `-1` and `01` select an element that has another name too.
            Some(Selector::Child { name, index, .. })
                if index.is_none_or(|index| index >= 0 && index.to_string() == *name) =>
            {
                Self::Child(name.clone())
            }
            Some(Selector::Index(index @ 0..)) => Self::Child(index.to_string().into()),
            Some(Selector::Filter(condition))
                if let Some(equality) = condition.as_field_equality()
                    && let [key] = equality.keys[..] =>
            {
                Self::FieldEquals {
                    key: key.clone(),
                    value: to_go_json(equality.value).into(),
                }
            }
            _ => Self::Any,
        }
    }
}

impl From<&PathSegment> for PatternSegment {
    fn from(segment: &PathSegment) -> Self {
        match segment {
            PathSegment::Key(key) => Self::Child(key.clone()),
            PathSegment::Index(index) => Self::Child(index.to_string().into()),
        }
    }
}

/// Returns `false` only if no node can be covered by both patterns.
pub fn patterns_overlap(left: &[PatternSegment], right: &[PatternSegment]) -> bool {
    left.iter()
        .zip(right)
        .all(|(left_segment, right_segment)| left_segment.may_overlap(right_segment))
}

/// The patterns of one query.
#[derive(Debug)]
pub(super) struct QueryPatterns {
    /// Covers the nodes that the query can select.
    pub result: PathPattern,
    /// One pattern for each query inside a filter, at any depth.
    pub filter_dependencies: Vec<PathPattern>,
}

impl QueryPatterns {
    /// Analyzes a `query` that starts at the root.
    pub fn from_query(query: &Query) -> Self {
        let mut filter_dependencies = Vec::new();
        let result = build_pattern(
            PatternPrefix::default(),
            &query.segments,
            &mut filter_dependencies,
        );
        Self {
            result,
            filter_dependencies,
        }
    }
}

/// A pattern under construction.
#[derive(Clone, Default)]
struct PatternPrefix {
    pattern: PathPattern,
    /// Set at the first `..`. The pattern covers all descendants, so later segments add nothing.
    is_complete: bool,
}

impl PatternPrefix {
    fn push(&mut self, segment: PatternSegment) {
        if !self.is_complete {
            self.pattern.push(segment);
        }
    }
}

/// Extends `prefix` by `segments`, and appends the patterns of their filters to `dependencies`.
fn build_pattern(
    mut prefix: PatternPrefix,
    segments: &[Segment],
    dependencies: &mut Vec<PathPattern>,
) -> PathPattern {
    for segment in segments {
        if segment.is_descendant {
            prefix.is_complete = true;
        }
        for selector in &segment.selectors {
            if let Selector::Filter(condition) = selector {
                for query in condition.collect_queries() {
                    add_filter_dependency(query, &prefix, dependencies);
                }
            }
        }
        prefix.push(PatternSegment::from_query_segment(segment));
    }
    prefix.pattern
}

/// Appends the pattern of `query`, which is in a filter on the children of `parent`.
fn add_filter_dependency(
    query: &Query,
    parent: &PatternPrefix,
    dependencies: &mut Vec<PathPattern>,
) {
    let mut prefix = PatternPrefix::default();
    if !query.is_absolute {
        // The filter binds `@` to each child in turn.
        prefix = parent.clone();
        prefix.push(PatternSegment::Any);
    }
    let pattern = build_pattern(prefix, &query.segments, dependencies);
    dependencies.push(pattern);
}

#[cfg(test)]
mod tests {
    use super::super::parse::parse_path;
    use super::*;

    fn analyze_path(path: &str) -> QueryPatterns {
        QueryPatterns::from_query(&parse_path(path).unwrap().query)
    }

    fn format_pattern(pattern: &PathPattern) -> String {
        let segments: Vec<_> = pattern
            .iter()
            .map(|segment| match segment {
                PatternSegment::Child(name) => name.to_string(),
                PatternSegment::FieldEquals { key, value } => format!("{key}={value}"),
                PatternSegment::Any => "*".to_owned(),
            })
            .collect();
        segments.join("/")
    }

    #[test]
    fn result_pattern_covers_selected_nodes() {
        let cases = [
            ("$", ""),
            ("$.a[0].b", "a/0/b"),
            ("$.a[-1]", "a/*"),
            ("$.a.01", "a/*"),
            ("$.a[0,1].b", "a/*/b"),
            ("$.a[1:].*", "a/*/*"),
            ("$.a..b.c", "a"),
            ("$.a[?(@.name=='x')].b", "a/name=\"x\"/b"),
            ("$.a[?(80==@.port)]", "a/port=80"),
            ("$.a[?(@.b.c==1)]", "a/*"),
            ("$.a[?(@.b!=1)]", "a/*"),
            ("$.a[?($.b==1)]", "a/*"),
        ];
        for (path, expected) in cases {
            let patterns = analyze_path(path);
            assert_eq!(format_pattern(&patterns.result), expected, "{path}");
        }
    }

    #[test]
    fn filter_dependencies_cover_operands() {
        let cases: &[(&str, &[&str])] = &[
            ("$.a[0]", &[]),
            ("$.a[?(@.b==$.c)]", &["a/*/b", "c"]),
            ("$.a[?(!@.b || length(@.c)>1)]", &["a/*/b", "a/*/c"]),
            ("$.a[?(@.b[?(@.c)])]", &["a/*/b/*/c", "a/*/b/*"]),
            ("$.a..[?(@.b==$.c.d)]", &["a", "c/d"]),
        ];
        for (path, expected) in cases {
            let dependencies = analyze_path(path).filter_dependencies;
            let actual: Vec<_> = dependencies.iter().map(format_pattern).collect();
            assert_eq!(actual, *expected, "{path}");
        }
    }

    #[test]
    fn patterns_overlap_unless_provably_disjoint() {
        let cases = [
            ("$.a.b", "$.a.b", true),
            ("$.a", "$.a.b", true),
            ("$.a.b", "$.a.c", false),
            ("$.*.b", "$.a.b", true),
            ("$.*.b", "$.a.c", false),
            ("$..b", "$.a.c", true),
            ("$[0]", "$[-1]", true),
            ("$[0]", "$[?(@.a==1)]", true),
            ("$[?(@.a==1)]", "$[?(@.a==1.0)]", true),
            ("$[?(@.a==1)]", "$[?(@.a==2)]", false),
            ("$[?(@.a==1)]", "$[?(@.b==2)]", true),
        ];
        for (left_path, right_path, expected) in cases {
            let left = analyze_path(left_path).result;
            let right = analyze_path(right_path).result;
            let context = format!("{left_path} and {right_path}");
            assert_eq!(patterns_overlap(&left, &right), expected, "{context}");
            assert_eq!(patterns_overlap(&right, &left), expected, "{context}");
        }
    }
}
