//! Evaluates a parsed JSONPath, including its filters, against a tree.
//!
//! [`find_matches`] returns the selected nodes. [`find_partial_match`] locates the segment at which
//! a path stops matching.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use super::iregexp::compile_iregexp;
use super::syntax::{Comparison, Condition, Operand, Query, Segment, Selector, Slice};
use crate::yaml::{Node, NodePath, PathSegment, Text, Value};

/// A node that a path selected.
#[derive(Clone, Debug)]
pub struct Match {
    /// The location of the node. For the `.length` of a list, no node exists at this location.
    pub path: NodePath,
    pub node: Node,
}

/// How far a path that has no matches got.
pub struct PartialMatch {
    /// The first match of the longest prefix of the path that has matches.
    pub deepest_match: Match,
    /// The byte range, in the path's text, of the segment after that prefix.
    pub segment_range: Range<usize>,
    /// The key that this segment selects, if it selects exactly one key.
    pub missing_key: Option<Text>,
}

/// Applies `segments` to `start_node`. In filters, `$` refers to `root`.
pub(super) fn find_matches(segments: &[Segment], root: &Node, start_node: &Node) -> Vec<Match> {
    let mut matches = Vec::new();
    let mut current_path = NodePath::default();
    current_path.reserve(segments.len());
    let mut traversal = Traversal {
        root,
        current_path: Some(current_path),
        on_match: &mut |path, node| {
            matches.push(Match {
                path: path.cloned().unwrap_or_default(),
                node: node.clone(),
            });
        },
    };
    traversal.visit(segments, start_node);
    matches
}

/// Returns whether `segments` select a prefix of `path` below `node`. Unlike [`find_matches`], this
/// visits only the nodes on `path`.
pub(super) fn selects_prefix(
    segments: &[Segment],
    root: &Node,
    node: &Node,
    path: &[PathSegment],
) -> bool {
    let Some((segment, remaining_segments)) = segments.split_first() else {
        return true;
    };
    let Some(child) = path.get(..1).and_then(|step| node.get_by_path(step)) else {
        return false;
    };
    let mut is_selected = false;
    for selector in &segment.selectors {
        match selector {
            Selector::Wildcard => is_selected = true,
            Selector::Filter(condition) => {
                is_selected |= evaluate_condition(condition, root, child)
            }
            _ => select_children(selector, root, node, |step, _| {
                is_selected |= step == path[0]
            }),
        }
    }
    (is_selected && selects_prefix(remaining_segments, root, child, &path[1..]))
        || (segment.is_descendant && selects_prefix(segments, root, child, &path[1..]))
}

/// Finds the first of `segments` that matches nothing. If all of them match, `segment_range` is
/// empty.
pub(super) fn find_partial_match(segments: &[Segment], root: &Node) -> PartialMatch {
    let mut deepest_match = Match {
        path: NodePath::default(),
        node: root.clone(),
    };
    for (index, segment) in segments.iter().enumerate() {
        let prefix_matches = find_matches(&segments[..=index], root, root);
        let Some(first_match) = prefix_matches.into_iter().next() else {
            let missing_key = match segment.to_path_segment() {
                Some(PathSegment::Key(key)) => Some(key),
                // `[8080]` was probably meant as `['8080']`.
                Some(PathSegment::Index(index)) if deepest_match.node.as_map().is_some() => {
                    Some(index.to_string().into())
                }
                _ => None,
            };
            return PartialMatch {
                deepest_match,
                segment_range: segment.source_range.clone(),
                missing_key,
            };
        };
        deepest_match = first_match;
    }
    PartialMatch {
        deepest_match,
        segment_range: 0..0,
        missing_key: None,
    }
}

/// The state of a depth-first evaluation of one query.
struct Traversal<'a> {
    root: &'a Node,
    /// The location of the visited node, or `None` in filters, which do not need locations.
    current_path: Option<NodePath>,
    /// Receives `current_path` and the node for each match.
    on_match: &'a mut dyn FnMut(Option<&NodePath>, &Node),
}

impl Traversal<'_> {
    fn visit(&mut self, segments: &[Segment], node: &Node) {
        let Some((segment, remaining_segments)) = segments.split_first() else {
            (self.on_match)(self.current_path.as_ref(), node);
            return;
        };
        for selector in &segment.selectors {
            select_children(selector, self.root, node, |path_segment, child| {
                self.visit_child(remaining_segments, path_segment, child);
            });
            // As in kpt, a list has a virtual key `length`.
            if let Selector::Child {
                name,
                is_quoted: false,
                ..
            } = selector
                && let Some(elements) = node.as_list()
                && name == "length"
                && !segment.is_descendant
            {
                let length = Node::from(elements.len());
                self.visit_child(remaining_segments, PathSegment::Key(name.clone()), &length);
            }
        }
        if segment.is_descendant {
            for (path_segment, child) in node.children() {
                self.visit_child(segments, path_segment, child);
            }
        }
    }

    fn visit_child(&mut self, segments: &[Segment], path_segment: PathSegment, child: &Node) {
        if let Some(path) = &mut self.current_path {
            path.push(path_segment);
        }
        self.visit(segments, child);
        if let Some(path) = &mut self.current_path {
            path.pop();
        }
    }
}

/// Calls `on_child` for each child of `parent` that `selector` selects, in selection order.
pub(super) fn select_children(
    selector: &Selector,
    root: &Node,
    parent: &Node,
    mut on_child: impl FnMut(PathSegment, &Node),
) {
    match selector {
        Selector::Child { name, .. } if let Some(child) = parent.get(name) => {
            on_child(PathSegment::Key(name.clone()), child);
        }
        Selector::Child { index: None, .. } => {}
        Selector::Child {
            index: Some(index), ..
        }
        | Selector::Index(index) => {
            let elements = parent.items();
            let absolute_index = to_absolute_index(*index, elements.len() as i64);
            select_element(elements, absolute_index, &mut on_child);
        }
        Selector::Wildcard => {
            for (path_segment, child) in parent.children() {
                on_child(path_segment, child);
            }
        }
        Selector::Filter(condition) if let Some(indexes) = find_candidates(condition, parent) => {
            for index in indexes {
                let element = &parent.items()[index];
                if evaluate_condition(condition, root, element) {
                    on_child(PathSegment::Index(index), element);
                }
            }
        }
        Selector::Filter(condition) => {
            for (path_segment, child) in parent.children() {
                if evaluate_condition(condition, root, child) {
                    on_child(path_segment, child);
                }
            }
        }
        Selector::Slice(slice) => select_slice(slice, parent.items(), &mut on_child),
    }
}

/// Returns the indexes of the elements of `parent` that can satisfy `condition`, if `parent` is a
/// long list and `condition` requires a field to equal a string or a number.
fn find_candidates(condition: &Condition, parent: &Node) -> Option<Vec<usize>> {
    let Value::List(list) = &parent.value else {
        return None;
    };
    if let Condition::And(terms) = condition {
        let candidates = terms
            .iter()
            .filter_map(|term| find_candidates(term, parent));
        return candidates.min_by_key(Vec::len);
    }
    let equality = condition.as_field_equality()?;
    // `0` and `length` also apply to a list, which the index does not cover.
    let is_list_key = |key: &&Text| *key == "length" || key.parse::<i64>().is_ok();
    if equality.keys.iter().any(is_list_key) {
        return None;
    }
    list.find_candidates(&equality.keys, equality.value)
}

/// Calls `on_child` for each element in `slice`, as RFC 9535 section 2.3.4 defines it.
fn select_slice(slice: &Slice, elements: &[Node], on_child: &mut impl FnMut(PathSegment, &Node)) {
    let length = elements.len() as i64;
    let start = slice.start.map(|index| to_absolute_index(index, length));
    let end = slice.end.map(|index| to_absolute_index(index, length));
    let stride = slice.step.unsigned_abs() as usize;
    if slice.step > 0 {
        let start = start.unwrap_or(0).clamp(0, length);
        let end = end.unwrap_or(length).clamp(0, length);
        for index in (start..end).step_by(stride) {
            select_element(elements, index, on_child);
        }
    } else if slice.step < 0 {
        let start = start.unwrap_or(length - 1).clamp(-1, length - 1);
        let end = end.unwrap_or(-1).clamp(-1, length - 1);
        for index in (end + 1..=start).rev().step_by(stride) {
            select_element(elements, index, on_child);
        }
    }
}

/// Calls `on_child` for the element at `index`, unless `index` is out of bounds.
fn select_element(elements: &[Node], index: i64, on_child: &mut impl FnMut(PathSegment, &Node)) {
    if let Ok(index) = usize::try_from(index)
        && let Some(element) = elements.get(index)
    {
        on_child(PathSegment::Index(index), element);
    }
}

/// Converts a negative `index`, which counts from the end. The result can be out of bounds.
fn to_absolute_index(index: i64, length: i64) -> i64 {
    if index < 0 {
        index.saturating_add(length)
    } else {
        index
    }
}

/// Evaluates a filter's `condition`, with `$` bound to `root` and `@` bound to `current`.
fn evaluate_condition(condition: &Condition, root: &Node, current: &Node) -> bool {
    match condition {
        Condition::Or(terms) => terms
            .iter()
            .any(|term| evaluate_condition(term, root, current)),
        Condition::And(terms) => terms
            .iter()
            .all(|term| evaluate_condition(term, root, current)),
        Condition::Not(term) => !evaluate_condition(term, root, current),
        Condition::Truthy(query) => {
            evaluate_singular_query(query, root, current).is_some_and(|node| is_truthy(&node))
        }
        Condition::Exists(query) => !evaluate_query(query, root, current).is_empty(),
        Condition::DynamicRegexMatch {
            subject,
            pattern,
            scope,
        } => {
            let subject = evaluate_operand(subject, root, current);
            let pattern = evaluate_operand(pattern, root, current);
            let regex = pattern.and_then(|node| compile_iregexp(node.as_str()?, *scope));
            match (regex, subject.as_deref().and_then(Node::as_str)) {
                (Some(regex), Some(text)) => regex.is_match(text),
                _ => false,
            }
        }
        Condition::RegexMatch(operand, regex) => evaluate_operand(operand, root, current)
            .is_some_and(|node| node.as_str().is_some_and(|text| regex.is_match(text))),
        Condition::Compare(left, comparison, right) => {
            let left_value = evaluate_operand(left, root, current);
            let right_value = evaluate_operand(right, root, current);
            match (left_value, right_value) {
                (Some(left), Some(right)) => evaluate_comparison(&left, *comparison, &right),
                // Two operands without a value are equal.
                (None, None) => matches!(
                    comparison,
                    Comparison::Equal | Comparison::LessOrEqual | Comparison::GreaterOrEqual
                ),
                _ => *comparison == Comparison::NotEqual,
            }
        }
    }
}

fn evaluate_comparison(left: &Node, comparison: Comparison, right: &Node) -> bool {
    match comparison {
        Comparison::Equal => left == right,
        Comparison::NotEqual => left != right,
        Comparison::Less => is_less_than(left, right),
        Comparison::Greater => is_less_than(right, left),
        Comparison::LessOrEqual => left == right || is_less_than(left, right),
        Comparison::GreaterOrEqual => left == right || is_less_than(right, left),
    }
}

/// Compares two strings or two numbers. Returns `false` for all other types, which have no order.
fn is_less_than(left: &Node, right: &Node) -> bool {
    match (left.as_str(), right.as_str()) {
        (Some(left_text), Some(right_text)) => left_text < right_text,
        _ => left.compare_numbers(right) == Some(Ordering::Less),
    }
}

/// Evaluates `[?(@.key)]` as kpt does, by truthiness. RFC 9535 tests only that the key exists.
fn is_truthy(node: &Node) -> bool {
    match &node.value {
        Value::Null => false,
        Value::Bool(boolean) => *boolean,
        Value::String(text) => !text.is_empty(),
        Value::List(_) | Value::Map(_) => node.child_count() > 0,
        _ => *node != Node::from(0_i64),
    }
}

/// Returns the value of `operand`, or `None` if it has no value, such as a missing key.
fn evaluate_operand<'a>(
    operand: &'a Operand,
    root: &'a Node,
    current: &'a Node,
) -> Option<Cow<'a, Node>> {
    match operand {
        Operand::Literal(literal) => Some(Cow::Borrowed(literal)),
        Operand::Query(query) => evaluate_singular_query(query, root, current),
        Operand::Value(query) => {
            let mut nodes = evaluate_query(query, root, current);
            if nodes.len() > 1 {
                return None;
            }
            nodes.pop().map(Cow::Owned)
        }
        Operand::Count(query) => {
            let match_count = evaluate_query(query, root, current).len();
            Some(Cow::Owned(match_count.into()))
        }
        Operand::Length(argument) => {
            let node = evaluate_operand(argument, root, current)?;
            let length = match &node.value {
                Value::String(text) => text.chars().count(),
                Value::List(_) | Value::Map(_) => node.child_count(),
                _ => return None,
            };
            Some(Cow::Owned(length.into()))
        }
    }
}

fn evaluate_singular_query<'a>(
    query: &Query,
    root: &'a Node,
    current: &'a Node,
) -> Option<Cow<'a, Node>> {
    match find_field_by_keys(query, root, current) {
        Some(field) => Some(Cow::Borrowed(field)),
        None => evaluate_query(query, root, current).pop().map(Cow::Owned),
    }
}

/// The fast path for a query that has only map keys, such as `@.name`, which nearly every filter
/// uses. Returns `None` for any other query, and if a key is missing.
fn find_field_by_keys<'a>(query: &Query, root: &'a Node, current: &'a Node) -> Option<&'a Node> {
    let mut node = if query.is_absolute { root } else { current };
    for segment in &query.segments {
        node = node.get(segment.as_child_name()?)?;
    }
    Some(node)
}

/// Returns the nodes that a query inside a filter matches.
fn evaluate_query(query: &Query, root: &Node, current: &Node) -> Vec<Node> {
    let start_node = if query.is_absolute { root } else { current };
    let mut nodes = Vec::new();
    let mut traversal = Traversal {
        root,
        current_path: None,
        on_match: &mut |_, node| nodes.push(node.clone()),
    };
    traversal.visit(&query.segments, start_node);
    nodes
}

#[cfg(test)]
mod tests {
    use super::super::parse::parse_path;
    use super::*;
    use crate::yaml::parse_single_document;

    const DOCUMENT: &str = "
digits: [0, 1, 2, 3, 4]
map: {'1': one, length: long}
threshold: 80
pattern: 'ht+p'
ports:
  - {name: http, port: 80, public: true, tags: [a, b]}
  - {name: https, port: 443, public: false, tags: [c]}
  - {name: admin, tags: []}
";

    fn select(path: &str) -> Vec<Match> {
        let root = parse_single_document(DOCUMENT).unwrap();
        find_matches(&parse_path(path).unwrap().query.segments, &root, &root)
    }

    fn assert_selects(path: &str, expected_yaml: &str) {
        let nodes: Vec<_> = select(path).into_iter().map(|entry| entry.node).collect();
        let expected = parse_single_document(expected_yaml).unwrap();
        assert_eq!(nodes, expected.items(), "{path}");
    }

    #[test]
    fn find_matches_applies_selectors() {
        let cases = [
            ("$.digits[1]", "[1]"),
            ("$.digits.1", "[1]"),
            ("$.digits['1']", "[1]"),
            ("$.digits['-1']", "[]"),
            ("$.digits['length']", "[]"),
            ("$.digits[(@.length - 2)]", "[3]"),
            ("$.digits[?@ == -0]", "[0]"),
            ("$.digits[?@ == 0.3E+1]", "[3]"),
            ("$[?@[?@ == 0]][4]", "[4]"),
            ("$[?@[1] == 'one']", "[]"),
            ("$.map[1]", "[]"),
            ("$.map.1", "[one]"),
            ("$.map['1']", "[one]"),
            ("$.digits[-1]", "[4]"),
            ("$.digits[5]", "[]"),
            ("$.digits[-6]", "[]"),
            ("$.digits[3,0]", "[3, 0]"),
            ("$.map.*", "[one, long]"),
            ("$..port", "[80, 443]"),
            ("$.digits.length", "[5]"),
            ("$..length", "[long]"),
            ("$.digits[1:3]", "[1, 2]"),
            ("$.digits[-2:99]", "[3, 4]"),
            ("$.digits[::2]", "[0, 2, 4]"),
            ("$.digits[::-2]", "[4, 2, 0]"),
            ("$.digits[3:1:-1]", "[3, 2]"),
            ("$.digits[::0]", "[]"),
            ("$.map[::-1]", "[]"),
        ];
        for (path, expected) in cases {
            assert_selects(path, expected);
        }
    }

    #[test]
    fn find_matches_evaluates_filters() {
        let cases = [
            ("@.port == 80.0", "[http]"),
            ("@.port == '80'", "[]"),
            ("@.port != 80", "[https, admin]"),
            ("@.port > $.threshold", "[https]"),
            ("@.port >= 80", "[http, https]"),
            ("@.name < 'http'", "[admin]"),
            ("@.name <= 'http'", "[http, admin]"),
            ("@.port == @.absent", "[admin]"),
            ("@.port != @.absent", "[http, https]"),
            ("@.port <= @.absent", "[admin]"),
            ("@.port < @.absent", "[]"),
            ("length(@.port) == @.absent", "[http, https, admin]"),
            ("@['public', 'absent']", "[http, https]"),
            ("match(@.name, $.pattern)", "[http]"),
            ("search(@.name, $.pattern)", "[http, https]"),
            ("search(@.name, $.threshold)", "[]"),
            ("@.public", "[http]"),
            ("!@.tags", "[admin]"),
            ("@.name == 'admin' || @.port && @.public", "[http, admin]"),
            ("(@.name == 'admin' || @.port) && @.public", "[http]"),
            ("@.name =~ 'ttp'", "[http, https]"),
            ("search(@.name, 'ttp')", "[http, https]"),
            ("match(@.name, 'http|dmin')", "[http]"),
            ("length(@.name) == 5", "[https, admin]"),
            ("@.tags.length == 2", "[http]"),
            ("count(@.tags[*]) == 1", "[https]"),
            ("value(@.tags[*]) == 'c'", "[https]"),
        ];
        for (condition, expected) in cases {
            assert_selects(&format!("$.ports[?({condition})].name"), expected);
        }
    }

    #[test]
    fn equality_filter_on_long_list_follows_modifications() {
        let create_element = |name: &str| Node::from_iter([("name", Node::from(name))]);
        let mut list = Node::from(Vec::from_iter(
            (0..100).map(|index| create_element(&format!("e{index}"))),
        ));
        let segments = parse_path("$[?@.name == 'e7']").unwrap().query.segments;
        let find_paths = |list: &Node| {
            let matches = find_matches(&segments, list, list).into_iter();
            Vec::from_iter(matches.map(|matched| matched.path.to_string()))
        };
        assert_eq!(find_paths(&list), ["$[7]"]);

        for (index, name) in [(3, "e7"), (7, "other")] {
            let element = list.get_by_path_mut(&[PathSegment::Index(index)]).unwrap();
            element.entry("name").set(name);
        }
        list.as_indexed_list_mut()
            .unwrap()
            .push(create_element("e7"));
        assert_eq!(find_paths(&list), ["$[3]", "$[100]"]);

        list.as_list_mut().unwrap().remove(0);
        assert_eq!(find_paths(&list), ["$[2]", "$[99]"]);
    }

    #[test]
    fn equality_filter_on_long_list_agrees_with_scan() {
        let values = "[80, 80.0, '80', -80, 0, -0.0, null, true, [80], {length: 1}]";
        let values = parse_single_document(values).unwrap();
        let elements = values.items().iter().cycle().take(100);
        let elements = elements.map(|value| Node::from_iter([("a", value.clone())]));
        let list = Node::from(Vec::from_iter(elements));
        let find_paths = |path: String| {
            let matches = find_matches(&parse_path(&path).unwrap().query.segments, &list, &list);
            Vec::from_iter(matches.into_iter().map(|matched| matched.path))
        };
        for equality in [
            "@.a == 80",
            "@.a == '80'",
            "@.a == 0",
            "@.a == null",
            "@.a.0 == 80",
            "@.a.length == 1",
            "@.a > 0 && 80 == @.a",
        ] {
            // A disjunction does not use the index.
            let expected = find_paths(format!("$[?{equality} || @.absent]"));
            assert!(!expected.is_empty(), "{equality}");
            assert_eq!(
                find_paths(format!("$[?{equality}]")),
                expected,
                "{equality}"
            );
        }
    }

    #[test]
    fn selects_prefix_agrees_with_find_matches() {
        let root = parse_single_document(DOCUMENT).unwrap();
        for text in [
            "$.map.*",
            "$..tags[-1]",
            "$.ports[?@.public]",
            "$.digits[1:3,4]",
        ] {
            let segments = parse_path(text).unwrap().query.segments;
            let matches = select(text);
            root.walk(&mut NodePath::default(), &mut |path, _| {
                let expected = matches.iter().any(|found| path.starts_with(&found.path));
                assert_eq!(
                    selects_prefix(&segments, &root, &root, path),
                    expected,
                    "{text} {path}"
                );
            });
        }
    }

    #[test]
    fn find_matches_returns_normalized_paths() {
        let paths: Vec<_> = select("$.ports[?(@.port)].tags[-1]")
            .iter()
            .map(|entry| entry.path.to_string())
            .collect();
        assert_eq!(paths, ["$.ports[0].tags[1]", "$.ports[1].tags[0]"]);
    }

    #[test]
    fn find_partial_match_locates_first_unmatched_segment() {
        let root = parse_single_document(DOCUMENT).unwrap();
        let cases = [
            ("$.prots[0]", "$", ".prots", Some("prots")),
            ("$.ports[*].host", "$.ports[0]", ".host", Some("host")),
            ("$.map[1]", "$.map", "[1]", Some("1")),
            ("$.ports[7].name", "$.ports", "[7]", None),
        ];
        for (path, expected_path, expected_segment, expected_key) in cases {
            let segments = parse_path(path).unwrap().query.segments;
            let partial_match = find_partial_match(&segments, &root);
            assert_eq!(partial_match.deepest_match.path.to_string(), expected_path);
            assert_eq!(&path[partial_match.segment_range], expected_segment);
            assert_eq!(partial_match.missing_key.as_deref(), expected_key);
        }
    }
}
