//! Translates the field paths of replacements and vars to JSONPath.
//!
//! The syntax alone does not decide the translation: a filter is a regular expression that is
//! nearly always meant as a literal, and a path can continue inside a string. The path is therefore
//! followed through the objects that it applies to.

use std::sync::LazyLock;

use regex::Regex;

use crate::diagnostic::Diagnostic;
use crate::jsonpath::JsonPath;
use crate::yaml::{self, Node, quote_key};

/// The path that kustomize uses if none is given.
pub(super) const DEFAULT_FIELD_PATH: &str = "metadata.name";

/// The use of a field path, which determines its syntax.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathRole {
    /// A filter selects the first equal element.
    Source,
    /// Like `Source`, and `items[0]` is an index.
    Var,
    /// A filter selects every element that matches a regular expression, and the path can enter a
    /// string.
    Target,
}

/// The JSONPaths that correspond to one field path.
pub(super) struct TranslatedPath {
    pub path: JsonPath,
    /// The remainder of the path, inside the string that `path` selects.
    pub inner_path: Option<JsonPath>,
}

/// Translates `field_path`, which kustomize applies to `objects`.
pub(super) fn translate_path(
    field_path: &str,
    role: PathRole,
    objects: Vec<Node>,
) -> Result<TranslatedPath, Diagnostic> {
    let mut outer_path = None;
    let mut path = String::from("$");
    let mut nodes = objects;
    for segment in split_segments(field_path, role) {
        let are_strings = !nodes.is_empty() && nodes.iter().all(|node| node.as_str().is_some());
        if role == PathRole::Target && are_strings && outer_path.is_none() {
            outer_path = Some(parse_path(&path)?);
            path.truncate(1);
            let texts = nodes.iter().filter_map(Node::as_str);
            nodes = texts.flat_map(yaml::parse_single_document).collect();
        }
        let selector = translate_segment(&segment, role, &nodes);
        let step = parse_path(&format!("${selector}"))?;
        let matches = nodes.iter().flat_map(|node| step.select(node));
        nodes = matches.map(|selected| selected.node).collect();
        path.push_str(&selector);
    }
    let path = parse_path(&path)?;
    Ok(match outer_path {
        Some(outer_path) => TranslatedPath {
            path: outer_path,
            inner_path: Some(path),
        },
        None => TranslatedPath {
            path,
            inner_path: None,
        },
    })
}

fn parse_path(path: &str) -> Result<JsonPath, Diagnostic> {
    JsonPath::parse(path).map_err(|error| {
        Diagnostic::error(format!(
            "the field path has no JSONPath equivalent: `{path}`: {}",
            error.message
        ))
    })
}

/// Splits `field_path` at the dots that are neither escaped nor inside a bracketed segment.
fn split_segments(field_path: &str, role: PathRole) -> Vec<String> {
    let field_path = match field_path.strip_prefix('.').unwrap_or(field_path) {
        "" => DEFAULT_FIELD_PATH,
        field_path => field_path,
    };
    let mut segments: Vec<String> = Vec::new();
    for part in field_path.split('.') {
        match segments.last_mut() {
            Some(last) if last.ends_with('\\') => {
                last.pop();
                last.extend([".", part]);
            }
            Some(last) if last.starts_with('[') && !last.ends_with(']') => last.extend([".", part]),
            _ => segments.push(part.into()),
        }
    }
    if role == PathRole::Var {
        return segments.into_iter().flat_map(split_subscript).collect();
    }
    segments
}

/// Splits a var's segment `items[0]` into `items` and `0`.
fn split_subscript(segment: String) -> Vec<String> {
    match segment
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
    {
        Some(("", index)) if is_index(index) => vec![index.into()],
        Some((key, index)) if is_index(index) => vec![key.into(), index.into()],
        _ => vec![segment],
    }
}

fn is_index(segment: &str) -> bool {
    !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the JSONPath selector for `segment`, which applies to each of `parents`.
fn translate_segment(segment: &str, role: PathRole, parents: &[Node]) -> String {
    let bracketed = segment
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    if let Some(content) = bracketed {
        return match content.split_once('=') {
            Some((key, value)) => Filter { key, value }.translate(role, parents),
            None => format_key(content.trim_matches(['"', '\''])),
        };
    }
    match segment.parse::<usize>() {
        Ok(index) if is_index(segment) => format!("[{index}]"),
        _ if segment == "*" => "[*]".into(),
        _ if segment == "-" => "[-1]".into(),
        _ => format_key(segment),
    }
}

fn format_key(key: &str) -> String {
    static IDENTIFIER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^[A-Za-z_][A-Za-z0-9_-]*$").expect("the pattern is valid"));
    if IDENTIFIER.is_match(key) {
        format!(".{key}")
    } else {
        format!("[{}]", quote_key(key))
    }
}

/// A segment `[key=value]`. An empty `key` tests the element itself.
struct Filter<'a> {
    key: &'a str,
    value: &'a str,
}

impl Filter<'_> {
    fn translate(&self, role: PathRole, lists: &[Node]) -> String {
        let operand = match self.key {
            "" => "@".into(),
            key => format!("@{}", format_key(key)),
        };
        let elements = lists.iter().flat_map(Node::items);
        let fields: Vec<&Node> = elements.filter_map(|item| self.get_operand(item)).collect();

        let mut literal = self.value;
        if role == PathRole::Target {
            literal = literal.trim_start_matches('^').trim_end_matches('$');
            if !self.is_equivalent_to_equality(literal, &fields) {
                return format!("[?({operand} =~ {})]", quote_key(self.value));
            }
        } else if let Some(index) = lists
            .iter()
            .find_map(|list| self.find_ambiguous_match(list))
        {
            return format!("[{index}]");
        }
        // kustomize compares text, so the literal takes the type of the field that it matches.
        let equal_field = fields.into_iter().find(|field| has_text(field, literal));
        let literal = equal_field.cloned().unwrap_or_else(|| literal.into());
        format!("[?({operand}=={})]", yaml::to_json(&literal))
    }

    fn get_operand<'n>(&self, element: &'n Node) -> Option<&'n Node> {
        match self.key {
            "" => Some(element),
            key => element.get(key),
        }
    }

    /// Whether `literal` is an ordinary name that selects the same `fields` as the pattern.
    fn is_equivalent_to_equality(&self, literal: &str, fields: &[&Node]) -> bool {
        let Ok(pattern) = Regex::new(self.value) else {
            return true;
        };
        let has_operators = literal.contains(['*', '+', '?', '|', '(', '[', '{', '\\']);
        !has_operators
            && fields.iter().all(|field| {
                pattern.is_match(&yaml::to_plain_string(field)) == has_text(field, literal)
            })
    }

    /// Returns the index of the first equal element of `list`, if several are equal.
    fn find_ambiguous_match(&self, list: &Node) -> Option<usize> {
        let is_equal = |element: &Node| {
            let field = self.get_operand(element);
            field.is_some_and(|field| has_text(field, self.value))
        };
        let index = list.items().iter().position(is_equal)?;
        let has_second_match = list.items()[index + 1..].iter().any(is_equal);
        if has_second_match { Some(index) } else { None }
    }
}

fn has_text(field: &Node, text: &str) -> bool {
    yaml::to_plain_string(field) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: &str = r#"
data: {app.json: '{"db": {"port": 0}}'}
list: [{name: web, port: 80}, {name: web2, port: 80}, {name: a.b, port: 1}]
args: [run]
"#;

    fn translate(field_path: &str, role: PathRole) -> String {
        let object = yaml::parse_single_document(OBJECT).unwrap();
        let translated = translate_path(field_path, role, vec![object]).unwrap();
        match translated.inner_path {
            Some(inner_path) => format!("{} {}", translated.path.as_str(), inner_path.as_str()),
            None => translated.path.as_str().into(),
        }
    }

    #[test]
    fn target_paths_select_the_same_fields() {
        let cases = [
            ("", "$.metadata.name"),
            (".list.0.my-key", "$.list[0].my-key"),
            ("list.*.name", "$.list[*].name"),
            ("labels.[a.b/c]", "$.labels['a.b/c']"),
            (r"labels.a\.b", "$.labels['a.b']"),
            ("list[0]", "$['list[0]']"),
            ("list.[name=a.b].port", r#"$.list[?(@.name=="a.b")].port"#),
            ("list.[name=^web$]", r#"$.list[?(@.name=="web")]"#),
            ("list.[name=web]", "$.list[?(@.name =~ 'web')]"),
            ("list.[name=x.*]", "$.list[?(@.name =~ 'x.*')]"),
            ("list.[port=80]", "$.list[?(@.port==80)]"),
            ("args.[=run]", r#"$.args[?(@=="run")]"#),
            (r"data.app\.json.db.port", "$.data['app.json'] $.db.port"),
        ];
        for (field_path, expected) in cases {
            assert_eq!(translate(field_path, PathRole::Target), expected);
        }
    }

    #[test]
    fn source_paths_select_one_field() {
        let cases = [
            ("list.[name=web]", r#"$.list[?(@.name=="web")]"#),
            ("list.[port=80].name", "$.list[0].name"),
            ("list.-.name", "$.list[-1].name"),
            ("list[1].name", "$.list[1].name"),
            (r#"data.["app.json"]"#, "$.data['app.json']"),
        ];
        for (field_path, expected) in cases {
            assert_eq!(translate(field_path, PathRole::Var), expected);
        }
    }
}
