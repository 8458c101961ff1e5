//! Parses TOML into a tree. `toml_rewrite` writes changes back.

use toml_edit::{Document, Item, Table, Value as TomlValue};

use crate::yaml::{Node, SyntaxError, with_spelling};

/// Parses `text` into a tree. A date or a time becomes a string with its original spelling.
pub(super) fn parse_document(text: &str) -> Result<Node, SyntaxError> {
    let document = Document::parse(text).map_err(|error| {
        let message = format!("invalid TOML: {}", error.message());
        SyntaxError::new(message, error.span().unwrap_or_default().start)
    })?;
    Ok(convert_table(text, document.as_table()))
}

fn convert_table(text: &str, table: &Table) -> Node {
    table
        .iter()
        .map(|(key, item)| (key, convert_item(text, item)))
        .collect()
}

fn convert_item(text: &str, item: &Item) -> Node {
    match item {
        Item::None => Node::default(),
        Item::Value(value) => convert_value(text, value),
        Item::Table(table) => convert_table(text, table),
        Item::ArrayOfTables(tables) => {
            Vec::from_iter(tables.iter().map(|table| convert_table(text, table))).into()
        }
    }
}

fn convert_value(text: &str, value: &TomlValue) -> Node {
    let spelling = &text[value.span().unwrap_or_default()];
    match value {
        TomlValue::String(string) => string.value().as_str().into(),
        TomlValue::Integer(integer) => with_spelling((*integer.value()).into(), spelling),
        TomlValue::Float(float) => with_spelling((*float.value()).into(), spelling),
        TomlValue::Boolean(boolean) => (*boolean.value()).into(),
        TomlValue::Datetime(_) => spelling.into(),
        TomlValue::Array(array) => {
            Vec::from_iter(array.iter().map(|element| convert_value(text, element))).into()
        }
        TomlValue::InlineTable(table) => table
            .iter()
            .map(|(key, child)| (key, convert_value(text, child)))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn parse_converts_all_value_types() {
        let cases = [
            ("a = 0x10\nb = 1.5\nc = true", "{a: 16, b: 1.5, c: true}"),
            (
                "a = 2001-02-03 04:05:06.70Z",
                "{a: '2001-02-03 04:05:06.70Z'}",
            ),
            ("a.b = ['x', {c = 1}]", "{a: {b: [x, {c: 1}]}}"),
            ("[[a]]\nb = 1\n[[a]]\n[c]", "{a: [{b: 1}, {}], c: {}}"),
        ];
        for (text, expected_yaml) in cases {
            let expected = parse_single_document(expected_yaml).unwrap();
            assert_eq!(parse_document(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn parse_reports_offset_of_duplicate_key() {
        assert_eq!(parse_document("a = 1\na = 2\n").unwrap_err().offset, 6);
    }
}
