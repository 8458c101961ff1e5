//! Reduces a live object to the fields that rules read, for a snapshot.

use crate::engine::ExternalRead;
use crate::jsonpath::{PathPattern, PatternSegment};
use crate::krm::{annotations, readiness};
use crate::yaml::{self, Map, Node, PathSegment};

/// The fields to keep below one node. An empty pattern keeps the whole node.
type Patterns<'a> = Vec<&'a [PatternSegment]>;

/// Returns the identity of the `live` object, and the fields that `reads` depend on.
pub(super) fn reduce_object(live: &Node, reads: &[&ExternalRead]) -> Node {
    let mut live = live.clone();
    if readiness::find_not_ready_reason(&live).is_some() {
        live.remove("status");
    }
    annotations::remove(&mut live, annotations::is_control_annotation);
    let mut patterns: Vec<PathPattern> = Vec::new();
    for read in reads {
        for pattern in &read.patterns {
            patterns.push(pattern.clone());
            if read.is_in_stream {
                patterns.extend(widen_indexes(pattern));
            }
        }
    }
    // These change with every write, so they are kept only for a rule that names them.
    for key in ["managedFields", "resourceVersion"] {
        let segment = PatternSegment::Child(key.into());
        if !patterns
            .iter()
            .any(|pattern| pattern.get(1) == Some(&segment))
        {
            live.entry("metadata").remove(key);
        }
    }
    let identity: [&[&str]; 4] = [
        &["apiVersion"],
        &["kind"],
        &["metadata", "name"],
        &["metadata", "namespace"],
    ];
    for keys in identity {
        patterns.push(
            keys.iter()
                .map(|key| PatternSegment::Child((*key).into()))
                .collect(),
        );
    }

    let mut reduced = retain_patterns(&live, &patterns.iter().map(Vec::as_slice).collect());
    if live.get("status").is_some() && readiness::find_not_ready_reason(&reduced).is_some() {
        annotations::set(&mut reduced, readiness::ASSUME_READY, "true");
    }
    reduced
}

/// Returns the patterns that `pattern` needs if the stream's list order decides what an index
/// selects: the same field of every element, and the names by which the elements are reordered.
fn widen_indexes(pattern: &PathPattern) -> Vec<PathPattern> {
    let mut widened = Vec::new();
    let mut prefix = PathPattern::new();
    for segment in pattern {
        match segment {
            PatternSegment::Child(key) if key.parse::<usize>().is_err() => {
                prefix.push(segment.clone())
            }
            _ => {
                prefix.push(match segment {
                    PatternSegment::Child(_) => PatternSegment::Any,
                    other => other.clone(),
                });
                widened.push([&prefix[..], &[PatternSegment::Child("name".into())]].concat());
            }
        }
    }
    widened.push(prefix);
    widened
}

/// Returns the part of `node` that `patterns` cover.
fn retain_patterns(node: &Node, patterns: &Patterns) -> Node {
    if !node.is_collection() || patterns.iter().any(|pattern| pattern.is_empty()) {
        return node.clone();
    }
    let is_indexed = patterns
        .iter()
        .any(|pattern| matches!(pattern[0], PatternSegment::Child(_)));
    let mut entries = Map::default();
    let mut items = Vec::new();
    for (segment, child) in node.children() {
        let suffixes: Patterns = patterns
            .iter()
            .filter(|pattern| covers_child(&pattern[0], &segment, child))
            .map(|pattern| &pattern[1..])
            .collect();
        if suffixes.is_empty() {
            continue;
        }
        let mut retained = retain_patterns(child, &suffixes);
        for pattern in patterns {
            if let PatternSegment::FieldEquals { key, .. } = &pattern[0]
                && let Some(value) = child.get(key)
            {
                retained.entry(key).set(value.clone());
            }
        }
        match segment {
            PathSegment::Key(key) => entries.insert(key, retained),
            PathSegment::Index(index) => {
                if is_indexed {
                    // The unread elements before this one become null, so that it keeps its index.
                    items.resize(index, Node::default());
                }
                items.push(retained);
            }
        }
    }
    if node.as_list().is_some() {
        items.into()
    } else {
        entries.into()
    }
}

fn covers_child(pattern: &PatternSegment, segment: &PathSegment, child: &Node) -> bool {
    match pattern {
        PatternSegment::FieldEquals { key, value } => child
            .get(key)
            .is_some_and(|field| value.as_str() == yaml::to_go_json(field)),
        _ => pattern.may_overlap(&segment.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonpath::JsonPath;
    use crate::yaml::parse_single_document;

    #[test]
    fn retain_patterns_keeps_what_a_path_selects() {
        let object = "{a: {b: 1, c: 2}, items: [{type: A, v: 1, x: 0}, {type: B, v: 2, x: 0}]}";
        let object = parse_single_document(object).unwrap();
        for (path, expected) in [
            ("$.a", "{a: {b: 1, c: 2}}"),
            ("$.a.b", "{a: {b: 1}}"),
            ("$.a.absent", "{a: {}}"),
            ("$.items[0].v", "{items: [{v: 1}]}"),
            ("$.items[1].v", "{items: [null, {v: 2}]}"),
            ("$.items[-1].v", "{items: [{v: 1}, {v: 2}]}"),
            ("$.items[?(@.type=='B')].v", "{items: [{type: B, v: 2}]}"),
        ] {
            let path = JsonPath::parse(path).unwrap();
            let retained = retain_patterns(&object, &vec![path.pattern()]);
            assert_eq!(retained, parse_single_document(expected).unwrap(), "{path}");
        }
    }
}
