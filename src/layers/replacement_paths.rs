//! Reads and writes a field by the `fieldPath` and the `options` of a replacement.

use regex::Regex;

use crate::krm::is_flag_set;
use crate::yaml::{Node, to_plain_string};

/// The field of a source, a target or a var that names none.
pub(super) const DEFAULT_FIELD_PATH: &str = "metadata.name";

/// Returns the value that `source`, of the form `{fieldPath?, options?}`, selects in `object`.
pub(super) fn read_source_value(object: &Node, source: &Node) -> Option<Node> {
    let field_path = match source.get_str("fieldPath") {
        "" => DEFAULT_FIELD_PATH,
        field_path => field_path,
    };
    let node = find_field(object, field_path)?;
    let Some(segment) = Segment::from_options(source) else {
        return Some(node.clone());
    };
    let text = to_plain_string(node);
    let index = usize::try_from(segment.index).ok()?;
    Some(text.split(segment.delimiter).nth(index)?.into())
}

/// Returns the first field of `object` that `field_path` selects.
pub fn find_field<'a>(object: &'a Node, field_path: &str) -> Option<&'a Node> {
    let mut node = object;
    for part in split_field_path(field_path) {
        node = match node.as_list() {
            Some(items) => &items[*select_indexes(&part, items, str::eq).first()?],
            None => node.get(get_key(&part))?,
        };
    }
    Some(node)
}

/// Writes `value` to `field_path` in `object`, with the `options` of `target`.
pub(super) fn write_target_value(object: &mut Node, field_path: &str, target: &Node, value: &Node) {
    write_parts(object, &split_field_path(field_path), target, value);
}

/// Returns a patch that writes `value` to `field_path`.
///
/// Only a JSON patch can have a list index, and only a strategic merge patch a filter.
pub(super) fn convert_to_patch(field_path: &str, value: &Node) -> Node {
    let parts = split_field_path(field_path);
    if parts.iter().any(|part| parse_filter(part).is_some()) {
        let options = Node::from_iter([("create", true.into())]);
        let mut patch = Node::default();
        write_parts(
            &mut patch,
            &parts,
            &Node::from_iter([("options", options)]),
            value,
        );
        return patch;
    }
    let mut pointer = String::new();
    for part in &parts {
        pointer.push('/');
        pointer += &get_key(part).replace('~', "~0").replace('/', "~1");
    }
    vec![Node::from_iter([
        ("op", "replace".into()),
        ("path", pointer.into()),
    ])]
    .into()
}

/// The part of a string that `delimiter` and `index` select.
struct Segment<'a> {
    delimiter: &'a str,
    index: isize,
}

impl<'a> Segment<'a> {
    fn from_options(owner: &'a Node) -> Option<Self> {
        let options = owner.get("options")?;
        let index = options.get("index").map(to_plain_string);
        Some(Self {
            delimiter: Some(options.get_str("delimiter")).filter(|text| !text.is_empty())?,
            index: index.and_then(|index| index.parse().ok()).unwrap_or(0),
        })
    }

    /// An index outside of the segments of `text` adds a prefix or a suffix.
    fn replace(&self, text: &str, replacement: &str) -> String {
        let mut segments: Vec<&str> = text.split(self.delimiter).collect();
        match usize::try_from(self.index) {
            Ok(index) if index < segments.len() => segments[index] = replacement,
            Ok(_) => segments.push(replacement),
            Err(_) => segments.insert(0, replacement),
        }
        segments.join(self.delimiter)
    }
}

fn write_parts(node: &mut Node, parts: &[String], target: &Node, value: &Node) {
    let Some((part, remaining_parts)) = parts.split_first() else {
        // The field keeps its span, because `value` has one in another file.
        match Segment::from_options(target) {
            Some(segment) => {
                node.set(segment.replace(&to_plain_string(node), &to_plain_string(value)))
            }
            None => node.set(value.clone()),
        }
        node.layer_id = value.layer_id;
        return;
    };
    let may_create = is_flag_set(target.get_by_keys(&["options", "create"]));
    if node.is_null() && may_create && parse_filter(part).is_some() {
        node.set(Vec::<Node>::new());
    }
    if let Some(items) = node.as_list_mut() {
        let mut indexes = select_indexes(part, items, matches_pattern);
        if may_create
            && indexes.is_empty()
            && let Some((key, expected)) = parse_filter(part)
        {
            indexes.push(items.len());
            items.push(Node::from_iter([(key, expected.into())]));
        }
        for index in indexes {
            write_parts(&mut items[index], remaining_parts, target, value);
        }
    } else if node.get(get_key(part)).is_some()
        || (may_create && (node.is_null() || node.as_map().is_some()))
    {
        write_parts(node.entry(get_key(part)), remaining_parts, target, value);
    }
}

/// Returns the indexes of the `items` that `part` selects. For `[KEY=VALUE]`, `is_match` compares
/// an element's value with `VALUE`.
fn select_indexes(part: &str, items: &[Node], is_match: fn(&str, &str) -> bool) -> Vec<usize> {
    let is_selected = |index: &usize| {
        let Some((key, expected)) = parse_filter(part) else {
            return part == "*" || part.parse() == Ok(*index);
        };
        let value = match key {
            "" => Some(&items[*index]),
            _ => items[*index].get(key),
        };
        value.is_some_and(|value| is_match(&to_plain_string(value), expected))
    };
    (0..items.len()).filter(is_selected).collect()
}

/// In the path of a target, kustomize reads a filter's value as an unanchored regular expression.
fn matches_pattern(value: &str, pattern: &str) -> bool {
    if pattern
        .chars()
        .all(|character| character.is_alphanumeric() || "-_".contains(character))
    {
        return value.contains(pattern);
    }
    Regex::new(pattern).is_ok_and(|regex| regex.is_match(value))
}

/// Parses `[KEY=VALUE]`.
fn parse_filter(part: &str) -> Option<(&str, &str)> {
    part.strip_prefix('[')?.strip_suffix(']')?.split_once('=')
}

/// A key with dots is written in brackets.
fn get_key(part: &str) -> &str {
    part.trim_start_matches('[').trim_end_matches(']')
}

/// Splits `field_path` at the dots that are neither in brackets nor escaped with a backslash.
fn split_field_path(field_path: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in field_path.trim_start_matches('.').split('.') {
        match parts.last_mut() {
            Some(part)
                if part.ends_with('\\') || (part.starts_with('[') && !part.ends_with(']')) =>
            {
                *part = format!("{}.{piece}", part.trim_end_matches('\\'));
            }
            _ => parts.push(piece.into()),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn write_target_value_follows_path_and_options() {
        let cases = [
            ("{a: {b.c: 1}}", "a.[b.c]", "{}", "{a: {b.c: x}}"),
            ("{a: {b.c: 1}}", r"a.b\.c", "{}", "{a: {b.c: x}}"),
            ("{a: [1, 2]}", "a.1", "{}", "{a: [1, x]}"),
            ("{a: [1, 2]}", "a.*", "{}", "{a: [x, x]}"),
            (
                "{a: [{k: i, v: 1}]}",
                "a.[k=i].v",
                "{}",
                "{a: [{k: i, v: x}]}",
            ),
            ("{}", "a.[k=i].v", "{create: true}", "{a: [{k: i, v: x}]}"),
            ("{}", "a", "{}", "{}"),
            ("{a: [b, bc, c]}", "a.[=b]", "{}", "{a: [x, x, c]}"),
            ("{a: [b, bc, c]}", "a.[=^.$]", "{}", "{a: [x, bc, x]}"),
            ("{a: b/c}", "a", "{delimiter: /, index: 1}", "{a: b/x}"),
            ("{a: b/c}", "a", "{delimiter: /, index: -1}", "{a: x/b/c}"),
        ];
        for (object, field_path, options, expected) in cases {
            let mut object = parse_single_document(object).unwrap();
            let target = parse_single_document(&format!("options: {options}")).unwrap();
            write_target_value(&mut object, field_path, &target, &"x".into());
            assert_eq!(
                object,
                parse_single_document(expected).unwrap(),
                "{field_path}"
            );
        }
    }
}
