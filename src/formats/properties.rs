//! The Java `.properties` format, as `java.util.Properties` parses it.

use super::flat::{Entry, FlatCodec, Token, find_line_end, get_suffix_offset};
use crate::yaml::{BYTE_ORDER_MARK, SyntaxError};

/// The `.properties` parser and serializers.
pub(super) const CODEC: FlatCodec = FlatCodec {
    parse_entries,
    serialize_key,
    serialize_value: |value, _| Ok(escape_value_start(value)),
};

const FORM_FEED: char = '\u{c}';
const INLINE_WHITESPACE: [char; 3] = [' ', '\t', FORM_FEED];
const SEPARATORS: [char; 2] = ['=', ':'];
/// The number of hexadecimal digits after `\u`.
const UNICODE_ESCAPE_DIGIT_COUNT: usize = 4;

fn parse_entries(text: &str) -> Result<Vec<Entry>, SyntaxError> {
    let mut entries = Vec::new();
    let mut remaining = text.trim_start_matches(BYTE_ORDER_MARK);
    loop {
        remaining = remaining.trim_start_matches(|character| {
            INLINE_WHITESPACE.contains(&character) || is_line_break(character)
        });
        if remaining.is_empty() {
            return Ok(entries);
        }
        if remaining.starts_with(['#', '!']) {
            remaining = &remaining[find_line_end(remaining)..];
            continue;
        }
        let entry = parse_entry(text, remaining)?;
        remaining = &text[entry.raw_range.end..];
        entries.push(entry);
    }
}

/// Parses the entry at the start of `key_start`, which is a suffix of `text`.
fn parse_entry(text: &str, key_start: &str) -> Result<Entry, SyntaxError> {
    let key = parse_token(key_start, is_key_terminator)
        .ok_or_else(|| build_unicode_escape_error(text, key_start))?;
    // The separator is whitespace, `=` or `:`, with optional whitespace on both sides.
    let value_start = key
        .remaining
        .trim_start_matches(INLINE_WHITESPACE)
        .trim_prefix(SEPARATORS)
        .trim_start_matches(INLINE_WHITESPACE);
    let value = parse_token(value_start, is_line_break)
        .ok_or_else(|| build_unicode_escape_error(text, value_start))?;
    Ok(Entry {
        key: key.value,
        value: value.value,
        raw_range: get_suffix_offset(text, value_start)..get_suffix_offset(text, value.remaining),
        has_separator: value_start.len() < key.remaining.len(),
    })
}

fn is_key_terminator(character: char) -> bool {
    INLINE_WHITESPACE.contains(&character)
        || SEPARATORS.contains(&character)
        || is_line_break(character)
}

fn is_line_break(character: char) -> bool {
    matches!(character, '\r' | '\n')
}

/// Unescapes `input` up to the first unescaped character that satisfies `is_terminator`.
///
/// Returns `None` for a malformed `\u` escape or an unpaired surrogate.
fn parse_token(input: &str, is_terminator: impl Fn(char) -> bool) -> Option<Token<'_>> {
    // `\u` escapes are UTF-16 code units, and two of them can form one character.
    let mut code_units = Vec::new();
    let mut remaining = input;
    while let Some(character) = remaining.chars().next()
        && !is_terminator(character)
    {
        remaining = &remaining[character.len_utf8()..];
        if character == '\\' {
            remaining = decode_escape(remaining, &mut code_units)?;
        } else {
            code_units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
        }
    }
    let value = String::from_utf16(&code_units).ok()?;
    Some(Token { value, remaining })
}

/// Appends the escape at the start of `after_backslash` to `code_units`, and returns the input that
/// follows it. Returns `None` for a malformed `\u` escape.
fn decode_escape<'a>(after_backslash: &'a str, code_units: &mut Vec<u16>) -> Option<&'a str> {
    let Some(escaped) = after_backslash.chars().next() else {
        // A backslash at the end of the text is ignored.
        return Some(after_backslash);
    };
    let remaining = &after_backslash[escaped.len_utf8()..];
    let decoded = match escaped {
        // A line continuation removes the line break and the indentation of the next line.
        '\r' | '\n' => {
            let next_line = after_backslash.strip_prefix("\r\n").unwrap_or(remaining);
            return Some(next_line.trim_start_matches(INLINE_WHITESPACE));
        }
        'u' => {
            let (digits, after_digits) = remaining.split_at_checked(UNICODE_ESCAPE_DIGIT_COUNT)?;
            let mut bytes = [0; 2];
            hex::decode_to_slice(digits, &mut bytes).ok()?;
            code_units.push(u16::from_be_bytes(bytes));
            return Some(after_digits);
        }
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'f' => FORM_FEED,
        _ => escaped,
    };
    code_units.extend_from_slice(decoded.encode_utf16(&mut [0; 2]));
    Some(remaining)
}

/// Builds an error that points at the start of `remaining`, which is a suffix of `text`.
fn build_unicode_escape_error(text: &str, remaining: &str) -> SyntaxError {
    SyntaxError::new(
        "invalid .properties: malformed `\\uXXXX` escape or unpaired surrogate",
        get_suffix_offset(text, remaining),
    )
}

/// Escapes `key`, including the characters that would end it or start a comment.
fn serialize_key(key: &str) -> String {
    let mut raw_key = String::new();
    for character in key.chars() {
        if " =:#!".contains(character) {
            raw_key.push('\\');
        }
        push_escaped(&mut raw_key, character);
    }
    raw_key
}

/// Escapes `value`, including a first character that would be parsed as part of the separator.
pub(super) fn escape_value_start(value: &str) -> String {
    let mut raw_value = escape_text(value);
    if value.starts_with([' ', '=', ':']) {
        raw_value.insert(0, '\\');
    }
    raw_value
}

/// Escapes `text` for use inside a value.
pub(super) fn escape_text(text: &str) -> String {
    let mut raw_text = String::new();
    for character in text.chars() {
        push_escaped(&mut raw_text, character);
    }
    raw_text
}

/// Returns whether `text` has the line that separates two documents in Spring Boot.
pub(super) fn has_document_separator(text: &str) -> bool {
    text.lines()
        .any(|line| matches!(line.trim_end(), "#---" | "!---"))
}

/// Appends `character` to `output`. Everything except printable ASCII is escaped, because consumers
/// disagree on the encoding of the file.
fn push_escaped(output: &mut String, character: char) {
    match character {
        '\n' => output.push_str("\\n"),
        '\r' => output.push_str("\\r"),
        '\t' => output.push_str("\\t"),
        '\\' => output.push_str("\\\\"),
        ' '..='~' => output.push(character),
        _ => {
            for code_unit in character.encode_utf16(&mut [0; 2]) {
                output.push_str(&format!("\\u{code_unit:04x}"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::flat::rewrite_document;
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn parse_decodes_key_and_value() {
        let cases = [
            ("a=b", "a", "b"),
            ("\u{feff}  a : b \n", "a", "b "),
            ("a b=c", "a", "b=c"),
            ("a==b", "a", "=b"),
            ("a\n", "a", ""),
            ("# note\\\n! note\na=b # c", "a", "b # c"),
            (r"a\ b\:c=\t\q\\", "a b:c", "\tq\\"),
            ("a=b\\\n   c\\\r\n\td", "a", "bcd"),
            ("a=b\\", "a", "b"),
            (r"a=\u00e9\ud83d\ude42é", "a", "é🙂é"),
        ];
        for (text, expected_key, expected_value) in cases {
            let entries = parse_entries(text).unwrap();
            assert_eq!(entries.len(), 1, "{text}");
            assert_eq!(entries[0].key, expected_key, "{text}");
            assert_eq!(entries[0].value, expected_value, "{text}");
        }
    }

    #[test]
    fn parse_rejects_invalid_unicode_escape() {
        let cases = [
            (r"a=\u12", 2),
            (r"a=\u+123", 2),
            (r"a = b\uzzzz", 4),
            (r"a=\ud83d", 2),
            ("a=b\n\\u=c", 4),
        ];
        for (text, expected_offset) in cases {
            let error = parse_entries(text).unwrap_err();
            assert_eq!(error.offset, expected_offset, "{text}");
        }
    }

    #[test]
    fn serialize_escapes_separators_and_non_ascii() {
        let cases = [
            ("a.b", "a.b", "a.b"),
            ("a b=c", r"a\ b\=c", "a b=c"),
            (" :", r"\ \:", r"\ :"),
            ("#!", r"\#\!", "#!"),
            ("\\\n\t", r"\\\n\t", r"\\\n\t"),
            ("é🙂", r"\u00e9\ud83d\ude42", r"\u00e9\ud83d\ude42"),
        ];
        for (text, expected_key, expected_value) in cases {
            assert_eq!(serialize_key(text), expected_key);
            assert_eq!(escape_value_start(text), expected_value);
        }
    }

    #[test]
    fn rewrite_preserves_separators_and_unchanged_entries() {
        let cases = [
            (
                "a : old\nb=\\u0078\n",
                "{a: new, b: x}",
                "a : new\nb=\\u0078\n",
            ),
            ("a\n", "{a: new}", "a=new\n"),
            ("a=b\\\n  c\n! note\n", "{a: new}", "a=new\n! note\n"),
            ("a=b", "{a: b, c d: e}", "a=b\nc\\ d=e"),
        ];
        for (text, new_yaml, expected) in cases {
            let new_root = parse_single_document(new_yaml).unwrap();
            assert_eq!(rewrite_document(&CODEC, text, &new_root).unwrap(), expected);
        }
    }
}
