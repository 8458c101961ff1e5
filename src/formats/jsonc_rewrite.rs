//! Edits a JSONC text by the spans of its nodes.
//!
//! Adding a child only inserts text, and removing that child deletes exactly that text. The syntax
//! tree of `jsonc_parser` is not used, because it reformats the collection that it adds a child to.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::text_edit::{TextEdit, apply_edits, find_line_start};
use crate::yaml::{self, Node, Value};

/// Matches the whitespace and the comments at the start of a text, up to a line break between them.
static LINE_TRIVIA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\A(?:[\s--[\r\n]]|/\*(?s:.*?)\*/|//[^\r\n]*)*").expect("the pattern is valid")
});

/// Edits `text`, from which `old_root` was parsed, so that it parses to `new_root`.
pub(super) fn rewrite_document(text: &str, old_root: &Node, new_root: &Node) -> String {
    let mut editor = Editor {
        text,
        edits: Vec::new(),
    };
    editor.update_value(old_root, new_root);
    apply_edits(text, editor.edits)
}

struct Editor<'a> {
    text: &'a str,
    edits: Vec<TextEdit>,
}

/// A property or an element in the text.
struct Child<'a> {
    /// Includes the key of a property.
    range: Range<usize>,
    old: &'a Node,
    /// `None` if the child is removed.
    new: Option<&'a Node>,
}

impl Editor<'_> {
    fn update_value(&mut self, old: &Node, new: &Node) {
        match (&old.value, &new.value) {
            _ if old == new => {}
            (Value::Map(old_map), Value::Map(new_map)) => {
                let children = old_map.iter().map(|(key, value)| Child {
                    range: old_map.key_span(key).start()..value.span().end(),
                    old: value,
                    new: new_map.get(key),
                });
                let added = new_map.iter().filter(|(key, _)| old_map.get(key).is_none());
                let added = added.map(|(key, value)| {
                    let key = yaml::to_json(&key.clone().into());
                    format!("{key}: {}", yaml::to_json(value))
                });
                self.update_children(old, &Vec::from_iter(children), &Vec::from_iter(added));
            }
            (Value::List(old_items), Value::List(new_items)) => {
                let children = old_items.iter().enumerate().map(|(index, item)| Child {
                    range: item.span().range(),
                    old: item,
                    new: new_items.get(index),
                });
                let added = new_items.iter().skip(old_items.len()).map(yaml::to_json);
                self.update_children(old, &Vec::from_iter(children), &Vec::from_iter(added));
            }
            _ => self.edits.push(TextEdit {
                range: old.span().range(),
                replacement: yaml::to_json(new),
            }),
        }
    }

    /// Updates or removes the `children` of `collection`, and appends the serialized `added` ones.
    fn update_children(&mut self, collection: &Node, children: &[Child], added: &[String]) {
        for child in children {
            match child.new {
                Some(new) => self.update_value(child.old, new),
                None => self.remove_child(child),
            }
        }
        let has_trailing_comma = children
            .last()
            .is_some_and(|last| self.find_comma(last).is_some());
        let last_kept = children.iter().rfind(|child| child.new.is_some());
        let mut offset = collection.span().start() + 1;
        if let Some(sibling) = last_kept {
            let comma = self.find_comma(sibling);
            offset = comma.as_ref().unwrap_or(&sibling.range).end;
            match comma {
                None if !added.is_empty() => self.edits.push(TextEdit::insert(offset, ",".into())),
                Some(comma) if added.is_empty() && !has_trailing_comma => {
                    self.edits.push(TextEdit::remove(comma));
                }
                _ => {}
            }
        }
        if added.is_empty() {
            return;
        }

        // Where the line ends, each child gets a line of its own, after any comments.
        let mut separator = " ".to_owned();
        let mut insertion = String::new();
        let trivia_end = self.skip_line_trivia(offset);
        if self.text[trivia_end..].starts_with(['\r', '\n']) {
            offset = trivia_end;
            let bracket_offset = collection.span().start();
            let indentation = match children.last() {
                Some(last) if find_line_start(self.text, last.range.start) > bracket_offset => {
                    self.get_line_indentation(last.range.start).into()
                }
                _ => format!("{}  ", self.get_line_indentation(bracket_offset)),
            };
            separator = format!(
                "{}{indentation}",
                yaml::detect_line_ending(&self.text[offset..])
            );
            insertion.push_str(&separator);
        } else if last_kept.is_some() {
            insertion.push_str(&separator);
        }
        insertion.push_str(&added.join(&format!(",{separator}")));
        if has_trailing_comma {
            insertion.push(',');
        }
        self.edits.push(TextEdit::insert(offset, insertion));
    }

    /// Removes `child` with the comma after it, and with its line if nothing else is on that.
    fn remove_child(&mut self, child: &Child) {
        let mut preceding = self.text[..child.range.start].trim_end_matches([' ', '\t']);
        let following = self.text[child.range.end..].trim_start_matches([' ', '\t', ',']);
        if following.starts_with(['\r', '\n']) {
            preceding = preceding.trim_suffix('\n').trim_suffix('\r');
        }
        self.edits
            .push(TextEdit::remove(preceding.len()..child.range.end));
        self.edits
            .extend(self.find_comma(child).map(TextEdit::remove));
    }

    /// Returns the range of the comma that follows `child`, if there is one.
    fn find_comma(&self, child: &Child) -> Option<Range<usize>> {
        let mut offset = self.skip_line_trivia(child.range.end);
        while self.text[offset..].starts_with(['\r', '\n']) {
            offset = self.skip_line_trivia(offset + 1);
        }
        if self.text[offset..].starts_with(',') {
            Some(offset..offset + 1)
        } else {
            None
        }
    }

    /// Returns the offset of the first token or line break at or after `offset`.
    fn skip_line_trivia(&self, offset: usize) -> usize {
        offset
            + LINE_TRIVIA
                .find(&self.text[offset..])
                .map_or(0, |trivia| trivia.end())
    }

    fn get_line_indentation(&self, offset: usize) -> &str {
        let line = &self.text[find_line_start(self.text, offset)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }
}

#[cfg(test)]
mod tests {
    use super::super::jsonc::convert_to_json;
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn rewrite_keeps_comments_and_trailing_commas() {
        let cases = [
            ("{/* c */ \"a\": 1,}", "{a: x}", "{/* c */ \"a\": \"x\",}"),
            ("\u{feff}[1, 2] // c", "[3]", "\u{feff}[3] // c"),
            (
                "{\r\n\t\"a\": 1, // c\r\n}",
                "{a: 1, b: true}",
                "{\r\n\t\"a\": 1, // c\r\n\t\"b\": true,\r\n}",
            ),
            ("[\n 1 // c\n]", "[1, 2, 3]", "[\n 1, // c\n 2,\n 3\n]"),
            ("[1, // c\n 2]", "[1]", "[1 // c\n]"),
            (
                "{\"a\": 1, \"b\": 2}",
                "{a: 1, c: 3}",
                "{\"a\": 1, \"c\": 3}",
            ),
            ("{}", "{a: [1], b: 2}", "{\"a\": [1], \"b\": 2}"),
        ];
        for (text, new_yaml, expected) in cases {
            let old_root = parse_single_document(&convert_to_json(text).unwrap()).unwrap();
            let new_root = parse_single_document(new_yaml).unwrap();
            assert_eq!(rewrite_document(text, &old_root, &new_root), expected);
        }
    }
}
