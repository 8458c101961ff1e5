//! Edits a TOML text by the spans of its items, so that every other line keeps its bytes.
//!
//! The serializer of `toml_edit` is not used, because it moves dotted keys.

use std::ops::Range;

use toml_edit::{ArrayOfTables, Datetime, Document, Item, Key, Table};

use super::text_edit::{TextEdit, apply_edits, find_line_start, find_next_line_start};
use crate::diagnostic::Diagnostic;
use crate::yaml::{self, Node, PathSegment, Spelling, Text, Value};

/// Edits `text`, which parses to `old_root`, so that it parses to `new_root`.
pub(super) fn rewrite_document(
    text: &str,
    old_root: &Node,
    new_root: &Node,
) -> Result<String, Diagnostic> {
    let document = Document::parse(text).expect("`text` was parsed to `old_root`");
    let mut editor = Editor {
        text,
        line_ending: yaml::detect_line_ending(text),
        edits: Vec::new(),
    };
    let root_name = TableName::default();
    editor.update_table(document.as_table(), &root_name, old_root, new_root)?;
    Ok(apply_edits(text, editor.edits))
}

/// How the text refers to a table.
#[derive(Default)]
struct TableName {
    /// The serialized keys from the root to the table.
    keys: Vec<String>,
    /// How many of `keys` the enclosing `[header]` has. The others are dotted keys.
    header_length: usize,
}

impl TableName {
    fn join(&self, key: &str, item: &Item) -> Self {
        let keys = [&self.keys[..], &[Key::new(key).to_string()]].concat();
        let is_dotted = item.as_table().is_some_and(Table::is_dotted);
        let header_length = if is_dotted {
            self.header_length
        } else {
            keys.len()
        };
        Self {
            keys,
            header_length,
        }
    }

    /// Returns the line that sets `key` of the table to `value`.
    fn serialize_line(&self, key: &str, value: &Node) -> Result<String, Diagnostic> {
        let dotted_keys = &self.keys[self.header_length..];
        let prefix: String = dotted_keys.iter().flat_map(|key| [key, "."]).collect();
        Ok(prefix + &serialize_child(&PathSegment::Key(key.into()), value, None)?)
    }
}

struct Editor<'a> {
    text: &'a str,
    line_ending: &'static str,
    edits: Vec<TextEdit>,
}

impl Editor<'_> {
    fn update_table(
        &mut self,
        table: &Table,
        name: &TableName,
        old: &Node,
        new: &Node,
    ) -> Result<(), Diagnostic> {
        let mut new_lines = Vec::new();
        for (key, new_child) in new.entries() {
            if let (Some(item), Some(old_child)) = (table.get(key), old.get(key)) {
                if old_child == new_child {
                    continue;
                }
                if can_update(item, new_child) {
                    self.update_item(item, &name.join(key, item), old_child, new_child)?;
                    continue;
                }
                self.remove_lines(self.find_entry_lines(table, key));
            }
            new_lines.push(name.serialize_line(key, new_child)?);
        }
        for (key, _) in old.entries().filter(|(key, _)| new.get(key).is_none()) {
            self.remove_lines(self.find_entry_lines(table, key));
        }
        if !new_lines.is_empty() {
            self.append_lines(table, name, new_lines);
        } else if self.has_redundant_header(table, new) {
            self.remove_header(table);
        }
        Ok(())
    }

    fn update_item(
        &mut self,
        item: &Item,
        name: &TableName,
        old: &Node,
        new: &Node,
    ) -> Result<(), Diagnostic> {
        match item {
            Item::Table(table) => self.update_table(table, name, old, new),
            Item::ArrayOfTables(tables) => self.update_tables(tables, name, old, new),
            _ => self.update_value(item, old, new),
        }
    }

    fn update_tables(
        &mut self,
        tables: &ArrayOfTables,
        name: &TableName,
        old: &Node,
        new: &Node,
    ) -> Result<(), Diagnostic> {
        for (index, (table, old_item)) in tables.iter().zip(old.items()).enumerate() {
            match new.items().get(index) {
                Some(new_item) => self.update_table(table, name, old_item, new_item)?,
                None => {
                    self.remove_lines(self.find_table_lines(table));
                    self.remove_header(table);
                }
            }
        }
        let mut new_lines = Vec::new();
        for new_item in new.items().iter().skip(tables.len()) {
            new_lines.extend([String::new(), format!("[[{}]]", name.keys.join("."))]);
            for (key, value) in new_item.entries() {
                new_lines.push(name.serialize_line(key, value)?);
            }
        }
        if let Some(last_table) = tables.iter().last()
            && !new_lines.is_empty()
        {
            self.insert_lines(self.find_table_end(last_table), &new_lines);
        }
        Ok(())
    }

    /// Changes a scalar, an array or an inline table.
    fn update_value(&mut self, item: &Item, old: &Node, new: &Node) -> Result<(), Diagnostic> {
        if old == new {
            return Ok(());
        }
        let Some(children) = get_editable_children(item, old, new) else {
            self.edits.push(TextEdit {
                range: item.span().unwrap_or_default(),
                replacement: serialize_value(new, Some(item))?,
            });
            return Ok(());
        };
        let mut new_children = new.children();
        let mut end_offset = 0;
        for ((child, (_, old_child)), (_, new_child)) in
            children.iter().zip(old.children()).zip(&mut new_children)
        {
            self.update_value(child, old_child, new_child)?;
            end_offset = child.span().unwrap_or_default().end;
        }
        for (segment, new_child) in new_children {
            let insertion = format!(", {}", serialize_child(&segment, new_child, None)?);
            self.edits.push(TextEdit::insert(end_offset, insertion));
        }
        if let Some(last_span) = children.last().and_then(|child| child.span()) {
            self.edits.push(TextEdit::remove(end_offset..last_span.end));
        }
        Ok(())
    }

    /// Adds `lines` after the last value of `table`, or else after its header.
    fn append_lines(&mut self, table: &Table, name: &TableName, mut lines: Vec<String>) {
        let values = table.get_values().into_iter();
        let last_value_end = values
            .filter_map(|(_, value)| Some(value.span()?.end))
            .max();
        let offset = if let Some(last_value_end) = last_value_end {
            find_next_line_start(self.text, last_value_end)
        } else if name.keys.is_empty() && table.is_empty() {
            self.text.len()
        } else if name.keys.is_empty() {
            find_line_start(self.text, 0)
        } else if let Some(header_line) = self.find_header_line(table) {
            header_line.end
        } else {
            // Only the headers of its subtables define `table` so far.
            lines.splice(..0, [String::new(), format!("[{}]", name.keys.join("."))]);
            self.find_table_end(table)
        };
        self.insert_lines(offset, &lines);
    }

    fn insert_lines(&mut self, offset: usize, lines: &[String]) {
        let edit = TextEdit::insert_lines(self.text, offset, lines, self.line_ending);
        self.edits.push(edit);
    }

    fn remove_lines(&mut self, ranges: Vec<Range<usize>>) {
        self.edits.extend(ranges.into_iter().map(TextEdit::remove));
    }

    /// Removes the header of `table`, and the empty line that is inserted before a new header.
    fn remove_header(&mut self, table: &Table) {
        if let Some(mut lines) = self.find_header_line(table) {
            let preceding = self.text[..lines.start].trim_suffix('\n').trim_suffix('\r');
            if preceding.ends_with('\n') {
                lines.start = preceding.len();
            }
            self.edits.push(TextEdit::remove(lines));
        }
    }

    /// Returns whether `table` loses its last value in `new`, and an earlier header of a subtable
    /// defines it. That undoes the header that [`Self::append_lines`] adds.
    fn has_redundant_header(&self, table: &Table, new: &Node) -> bool {
        let Some(header_line) = self.find_header_line(table) else {
            return false;
        };
        let precedes_header = |key: &str| {
            let lines = self.find_entry_lines(table, key);
            lines.iter().all(|line| line.start < header_line.start)
        };
        (1..table.len()).contains(&new.child_count())
            && new.entries().all(|(key, _)| precedes_header(key))
    }

    /// Returns the lines that define `key` of `table` and its descendants.
    fn find_entry_lines(&self, table: &Table, key: &str) -> Vec<Range<usize>> {
        match table.get(key) {
            Some(Item::Table(child)) => self.find_table_lines(child),
            Some(Item::ArrayOfTables(children)) => children
                .iter()
                .flat_map(|child| self.find_table_lines(child))
                .collect(),
            // A value starts on the line of its key.
            item => Vec::from_iter(item.and_then(Item::span).map(|span| self.to_lines(span))),
        }
    }

    fn find_table_lines(&self, table: &Table) -> Vec<Range<usize>> {
        let entry_lines = table
            .iter()
            .flat_map(|(key, _)| self.find_entry_lines(table, key));
        entry_lines.chain(self.find_header_line(table)).collect()
    }

    /// Returns the offset after the last line of `table` or of a descendant.
    fn find_table_end(&self, table: &Table) -> usize {
        let lines = self.find_table_lines(table).into_iter();
        lines.map(|line| line.end).max().unwrap_or(self.text.len())
    }

    fn find_header_line(&self, table: &Table) -> Option<Range<usize>> {
        if !has_header(table) {
            return None;
        }
        let offset = table.span()?.start;
        Some(self.to_lines(offset..offset))
    }

    fn to_lines(&self, span: Range<usize>) -> Range<usize> {
        find_line_start(self.text, span.start)..find_next_line_start(self.text, span.end)
    }
}

fn has_header(table: &Table) -> bool {
    !table.is_implicit() && !table.is_dotted()
}

/// Returns whether the syntax of `item` can represent `new`.
fn can_update(item: &Item, new: &Node) -> bool {
    match item {
        Item::Table(table) => new
            .as_map()
            .is_some_and(|map| has_header(table) || !map.is_empty()),
        Item::ArrayOfTables(_) => {
            !new.items().is_empty() && new.items().iter().all(|item| item.as_map().is_some())
        }
        _ => true,
    }
}

/// Returns the children of `item`, if `old` and `new` differ in their keys or indexes only at the
/// end, and each child can be edited by its own span.
fn get_editable_children<'a>(item: &'a Item, old: &Node, new: &Node) -> Option<Vec<&'a Item>> {
    if old.child_count() == 0 || new.child_count() == 0 {
        return None;
    }
    let mut children = Vec::new();
    let mut new_segments = new.children().map(|(segment, _)| segment);
    for (segment, _) in old.children() {
        let child = get_child(item, &segment)?;
        let is_dotted = child.as_table_like().is_some_and(|table| table.is_dotted());
        if new_segments
            .next()
            .is_some_and(|new_segment| new_segment != segment)
            || is_dotted
        {
            return None;
        }
        children.push(child);
    }
    Some(children)
}

fn get_child<'a>(item: &'a Item, segment: &PathSegment) -> Option<&'a Item> {
    match segment {
        PathSegment::Key(key) => item.get(key.as_str()),
        PathSegment::Index(index) => item.get(*index),
    }
}

/// Serializes an element of an array, or a `key = value` pair. `old_parent` is the replaced
/// collection, if any.
fn serialize_child(
    segment: &PathSegment,
    node: &Node,
    old_parent: Option<&Item>,
) -> Result<String, Diagnostic> {
    // The elements of an array usually have one type.
    let old_item = old_parent.and_then(|parent| get_child(parent, segment).or(parent.get(0)));
    let value = serialize_value(node, old_item)?;
    Ok(match segment.as_key() {
        Some(key) => format!("{} = {value}", Key::new(key)),
        None => value,
    })
}

/// Returns the source text of the number `node`, if TOML reads it as the same number.
fn find_toml_spelling(node: &Node) -> Option<Text> {
    let Spelling::Custom(spelling) = node.get_spelling() else {
        return None;
    };
    let number = match spelling.parse().ok()? {
        toml_edit::Value::Integer(integer) => Node::from(*integer.value()),
        toml_edit::Value::Float(float) => Node::from(*float.value()),
        _ => return None,
    };
    if number != *node {
        return None;
    }
    Some(spelling)
}

/// Serializes `node`, which replaces `old_item`, on one line.
///
/// TOML distinguishes `1` from `1.0` and a datetime from a string, so a float or a datetime keeps
/// its type if that type can represent `node` exactly.
fn serialize_value(node: &Node, old_item: Option<&Item>) -> Result<String, Diagnostic> {
    let serialize_children = || {
        let children = node.children();
        let children = children.map(|(segment, child)| serialize_child(&segment, child, old_item));
        Ok::<_, Diagnostic>(children.collect::<Result<Vec<_>, _>>()?.join(", "))
    };
    let serialize_float = |float: f64| toml_edit::Value::from(float).to_string();
    Ok(match &node.value {
        Value::Bool(boolean) => boolean.to_string(),
        Value::Int(integer)
            if old_item.is_some_and(Item::is_float) && Node::from(*integer as f64) == *node =>
        {
            serialize_float(*integer as f64)
        }
        _ if let Some(spelling) = find_toml_spelling(node) => spelling.to_string(),
        Value::Int(integer) => integer.to_string(),
        Value::Float(float) => serialize_float(*float),
        Value::String(text) if old_item.is_some_and(Item::is_datetime) && is_datetime(text) => {
            text.to_string()
        }
        // JSON escapes are valid in TOML, and keep the string on one line.
        Value::String(_) => yaml::to_json(node),
        Value::List(_) => format!("[{}]", serialize_children()?),
        Value::Map(map) if map.is_empty() => "{}".into(),
        Value::Map(_) => format!("{{ {} }}", serialize_children()?),
        _ => {
            return Err(Diagnostic::error(
                "TOML cannot represent null, binary data or an integer outside the signed 64-bit \
                 range",
            ));
        }
    })
}

/// Returns whether `text` is a TOML 1.0 datetime, in which a time must include seconds.
fn is_datetime(text: &str) -> bool {
    text.parse::<Datetime>()
        .is_ok_and(|datetime| datetime.time.is_none_or(|time| time.second.is_some()))
}

#[cfg(test)]
mod tests {
    use super::super::toml::parse_document;
    use super::*;
    use crate::yaml::parse_single_document;

    fn rewrite_to_yaml_value(text: &str, new_yaml: &str) -> Result<String, Diagnostic> {
        let old_root = parse_document(text).unwrap();
        rewrite_document(text, &old_root, &parse_single_document(new_yaml).unwrap())
    }

    fn assert_rewrites(cases: &[(&str, &str, &str)]) {
        for (text, new_yaml, expected) in cases {
            let actual = rewrite_to_yaml_value(text, new_yaml).unwrap();
            assert_eq!(actual, *expected, "{text}");
        }
    }

    #[test]
    fn rewrite_replaces_only_changed_values() {
        assert_rewrites(&[
            (
                "a=0x1 # c\nb=2 # d\n",
                "{a: 1, b: 3}",
                "a=0x1 # c\nb=3 # d\n",
            ),
            ("a = [ 1,  2 ]", "{a: [1, 3]}", "a = [ 1,  3 ]"),
            ("a = 'x'", r#"{a: "b\nc"}"#, r#"a = "b\nc""#),
            ("[[a]]\nb = 1\n", "{a: [{b: 2}]}", "[[a]]\nb = 2\n"),
        ]);
    }

    #[test]
    fn rewrite_keeps_float_and_datetime_types() {
        assert_rewrites(&[
            ("a = 1.5", "{a: 2}", "a = 2.0"),
            ("a = 1.5", "{a: 9007199254740993}", "a = 9007199254740993"),
            ("a = 2001-02-03", "{a: '2004-05-06'}", "a = 2004-05-06"),
            (
                "a = 2001-02-03",
                "{a: '2004-05-06 07:08:09.10+00:00'}",
                "a = 2004-05-06 07:08:09.10+00:00",
            ),
            (
                "a = [2001-02-03, 2001-02-04]",
                "{a: ['2001-02-04']}",
                "a = [2001-02-04]",
            ),
            ("a = 01:02:03", "{a: '04:05'}", "a = \"04:05\""),
            ("a = 'x'", "{a: '2004-05-06'}", "a = \"2004-05-06\""),
        ]);
    }

    #[test]
    fn rewrite_appends_after_last_value() {
        assert_rewrites(&[
            ("a = 1 # c\r\n", "{a: 1, b: 2}", "a = 1 # c\r\nb = 2\r\n"),
            ("a = [1]", "{a: [1, 2, 3]}", "a = [1, 2, 3]"),
            (
                "a = { b = 1 }",
                "{a: {b: 1, c.d: 2}}",
                "a = { b = 1, \"c.d\" = 2 }",
            ),
        ]);
    }

    #[test]
    fn rewrite_applies_structural_changes() {
        assert_rewrites(&[
            ("\u{feff}a = 1\r\nb = 2\r\n", "{a: 1}", "\u{feff}a = 1\r\n"),
            (
                "[s]\nh.a = 1\np = 2\nh.b = 3\n",
                "{s: {h: {a: 1, b: 3}, p: 2}, t: {u: 4}}",
                "t = { u = 4 }\n[s]\nh.a = 1\np = 2\nh.b = 3\n",
            ),
            (
                "[a.b]\nc = 1\n[d]\n",
                "{a: {b: {c: 1}, e: 2}, d: {}}",
                "[a.b]\nc = 1\n\n[a]\ne = 2\n[d]\n",
            ),
            (
                "a = 1\n[b]\nc = 2\n[b.d]\n[e]\n",
                "{a: 1, b: 3, e: {}}",
                "a = 1\nb = 3\n[e]\n",
            ),
            (
                "[[a]]\nb = 1\n[[a]]\nb = 2\n",
                "{a: [{b: 1}]}",
                "[[a]]\nb = 1\n",
            ),
            (
                "a = {b.c = 1}",
                "{a: {b: {c: 1, d: 2}}}",
                "a = { b = { c = 1, d = 2 } }",
            ),
            ("# c\n", "{a: 1}", "# c\na = 1\n"),
            ("[a]\n", "{a: {b: 1}}", "[a]\nb = 1\n"),
            ("a.b = 1\n", "{a: {b: 1, c: 2}}", "a.b = 1\na.c = 2\n"),
            (
                "[[a]]\nb = 1\n",
                "{a: [{b: 1}, {b: 2}]}",
                "[[a]]\nb = 1\n\n[[a]]\nb = 2\n",
            ),
        ]);
    }

    #[test]
    fn rewrite_rejects_unrepresentable_values() {
        for new_yaml in ["{a: null}", "{a: [null]}", "{a: 18446744073709551615}"] {
            let error = rewrite_to_yaml_value("a = 1", new_yaml).unwrap_err();
            assert!(error.message.contains("TOML"), "{new_yaml}");
        }
    }
}
