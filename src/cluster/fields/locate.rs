//! Finds, in a live object, the fields that rules wrote in its rendered version.

use std::collections::BTreeMap;

use super::align::{Counterpart, ListAlignment, RenderedElement, WrittenPaths};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::jsonpath::format_stable_path;
use crate::yaml::{Map, Node, NodePath, PathSegment};

/// A written field, or its outermost ancestor that the live object lacks.
pub struct LocatedField {
    pub rendered_path: NodePath,
    /// For an element to append, the last index is the length of the live list.
    pub live_path: NodePath,
    /// Contains nothing but written fields, and the names of the list elements that lead to them.
    pub expected: Node,
}

struct FieldLocator<'a> {
    rendered_root: &'a Node,
    rendered_path: NodePath,
    live_path: NodePath,
    fields: Vec<LocatedField>,
}

/// Locates in `live` the fields at `written_paths` of `rendered`.
///
/// Fails if a list element that contains such a field is missing or cannot be identified.
pub fn locate_fields(
    rendered: &Node,
    live: &Node,
    written_paths: &[NodePath],
) -> Result<Vec<LocatedField>, Diagnostic> {
    let mut locator = FieldLocator {
        rendered_root: rendered,
        rendered_path: NodePath::default(),
        live_path: NodePath::default(),
        fields: Vec::new(),
    };
    let written = written_paths.iter().map(|path| path.as_slice()).collect();
    locator.visit(rendered, Some(live), &written)?;
    Ok(locator.fields)
}

impl FieldLocator<'_> {
    fn visit(
        &mut self,
        rendered: &Node,
        live: Option<&Node>,
        written: &WrittenPaths,
    ) -> Result<(), Diagnostic> {
        let is_written_whole = written.iter().any(|path| path.is_empty());
        let Some(live) = live.filter(|live| live.is_collection() && !is_written_whole) else {
            let expected = extract_written_fields(rendered, written);
            self.fields.push(LocatedField {
                rendered_path: self.rendered_path.clone(),
                live_path: self.live_path.clone(),
                expected: expected.ok_or_else(|| self.build_error("does not exist"))?,
            });
            return Ok(());
        };
        if rendered.as_list().is_some() {
            return self.visit_elements(&list_elements(rendered, written), live.items());
        }
        let groups = group_by_first_segment(written);
        for (segment, child) in rendered.children() {
            if let Some(written) = groups.get(&segment) {
                let live_child = live.get_by_path(std::slice::from_ref(&segment));
                self.rendered_path.push(segment.clone());
                self.live_path.push(segment);
                self.visit(child, live_child, written)?;
                self.live_path.pop();
                self.rendered_path.pop();
            }
        }
        Ok(())
    }

    fn visit_elements(
        &mut self,
        elements: &[RenderedElement],
        live: &[Node],
    ) -> Result<(), Diagnostic> {
        let alignment = ListAlignment::new(elements, live);
        for (index, element) in elements.iter().enumerate() {
            if element.written.is_empty() {
                continue;
            }
            self.rendered_path.push(PathSegment::Index(index));
            match alignment.find_counterpart(index) {
                Counterpart::Index(live_index) => {
                    self.live_path.push(PathSegment::Index(live_index));
                    self.visit(element.node, Some(&live[live_index]), &element.written)?;
                }
                Counterpart::Absent if has_only_written_fields(element) => {
                    self.live_path.push(PathSegment::Index(live.len()));
                    self.visit(element.node, None, &vec![&[]])?;
                }
                Counterpart::Absent => return Err(self.build_error("does not exist")),
                Counterpart::Unknown => return Err(self.build_error("cannot be identified")),
            }
            self.live_path.pop();
            self.rendered_path.pop();
        }
        Ok(())
    }

    fn build_error(&self, problem: &str) -> Diagnostic {
        let field = format_stable_path(self.rendered_root, &self.rendered_path);
        Diagnostic::error(format!("`{field}` {problem} in the cluster"))
            .with_kind(DiagnosticKind::Conflict)
            .with_field(field)
            .with_note("the live list differs from the input in fields that no rule writes")
            .with_help("apply the rendered input first, or update the input")
    }
}

/// Returns the part of `rendered` at the `written` paths, or `None` if that would leave a list
/// incomplete.
fn extract_written_fields(rendered: &Node, written: &WrittenPaths) -> Option<Node> {
    if written.iter().any(|path| path.is_empty()) {
        return Some(rendered.clone());
    }
    if rendered.as_list().is_some() {
        let mut elements = list_elements(rendered, written);
        elements.retain(|element| !element.written.is_empty() || element.get_name().is_none());
        if !elements.iter().all(has_only_written_fields) {
            return None;
        }
        return Some(Vec::from_iter(elements.iter().map(|element| element.node.clone())).into());
    }
    let groups = group_by_first_segment(written);
    let mut extracted = Map::default();
    for (key, child) in rendered.entries() {
        if let Some(written) = groups.get(&PathSegment::Key(key.clone())) {
            extracted.insert(key.clone(), extract_written_fields(child, written)?);
        }
    }
    Some(extracted.into())
}

/// Whether rules wrote all of `element`, apart from its name.
fn has_only_written_fields(element: &RenderedElement) -> bool {
    let name_path = [PathSegment::Key("name".into())];
    let mut written = element.written.clone();
    written.push(&name_path);
    extract_written_fields(element.node, &written).as_ref() == Some(element.node)
}

fn list_elements<'a>(list: &'a Node, written: &WrittenPaths<'a>) -> Vec<RenderedElement<'a>> {
    let mut groups = group_by_first_segment(written);
    let children = list.children();
    children
        .map(|(segment, node)| RenderedElement {
            node,
            written: groups.remove(&segment).unwrap_or_default(),
        })
        .collect()
}

fn group_by_first_segment<'a>(paths: &WrittenPaths<'a>) -> BTreeMap<PathSegment, WrittenPaths<'a>> {
    let mut groups = BTreeMap::<_, WrittenPaths>::new();
    for (first, rest) in paths.iter().filter_map(|path| path.split_first()) {
        groups.entry(first.clone()).or_default().push(rest);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::{parse_single_document, to_json};

    /// Locates the scalars of `rendered` that end in `NEW`, and describes the result.
    fn describe_located_fields(rendered: &str, live: &str) -> String {
        let rendered = parse_single_document(&format!("a: {rendered}")).unwrap();
        let live = parse_single_document(&format!("a: {live}")).unwrap();
        let mut written = Vec::new();
        rendered.walk(&mut NodePath::default(), &mut |path, node| {
            if node.as_str().is_some_and(|text| text.ends_with("NEW")) {
                written.push(path.clone());
            }
        });
        match locate_fields(&rendered, &live, &written) {
            Ok(fields) => {
                let describe = |field: &LocatedField| {
                    let value = to_json(&field.expected).replace(['"', ' '], "");
                    format!("{}={value}", field.live_path)
                };
                Vec::from_iter(fields.iter().map(describe)).join(" ")
            }
            Err(error) => error.message.clone(),
        }
    }

    #[test]
    fn locate_fields_follows_elements_that_moved() {
        for (rendered, live, expected) in [
            ("[x, NEW]", "[x, old]", "$.a[1]=NEW"),
            ("[x, NEW, z]", "[added, x, old, z]", "$.a[2]=NEW"),
            ("[-z, NEW]", "[-z, old, -v]", "$.a[1]=NEW"),
            ("[-z=NEW]", "[-v, -z=old]", "$.a[1]=-z=NEW"),
            (
                "[{name: app, image: a, v: NEW}]",
                "[{name: proxy}, {name: app, image: b, v: old}]",
                "$.a[1].v=NEW",
            ),
            (
                "[{port: 1, v: NEW}, {port: 2}]",
                "[{port: 2}, {port: 1, protocol: TCP}]",
                "$.a[1].v=NEW",
            ),
        ] {
            assert_eq!(describe_located_fields(rendered, live), expected);
        }
    }

    #[test]
    fn locate_fields_adds_only_written_fields() {
        for (rendered, live, expected) in [
            ("{b: {c: NEW, d: 1}}", "{}", "$.a.b={c:NEW}"),
            (
                "[{name: x, v: NEW}]",
                "[{name: z}]",
                "$.a[1]={name:x,v:NEW}",
            ),
            (
                "[{name: z}, {name: x, v: NEW}]",
                "null",
                "$.a=[{name:x,v:NEW}]",
            ),
        ] {
            assert_eq!(describe_located_fields(rendered, live), expected);
        }
    }

    #[test]
    fn locate_fields_rejects_missing_and_ambiguous_elements() {
        for (rendered, live, expected) in [
            ("[NEW]", "[old, added]", "cannot be identified"),
            ("[-z, NEW]", "[-z, -v, x]", "cannot be identified"),
            ("[NEW, x]", "[added, old]", "cannot be identified"),
            (
                "[{p: NEW, t: TCP}, {p: 2, t: TCP}]",
                "[{p: 2, t: TCP}]",
                "cannot be identified",
            ),
            (
                "[{name: x, image: a, v: NEW}]",
                "[{name: z}]",
                "does not exist",
            ),
            ("[x, NEW]", "null", "does not exist"),
        ] {
            let actual = describe_located_fields(rendered, live);
            assert!(actual.contains(expected), "{rendered} {live}: {actual}");
        }
    }
}
