//! The `.env` format: `KEY=value` lines with optional `export`, quotes and comments.
//!
//! The parser never expands `$NAME`. The serializer writes only what a POSIX shell, Node.js and
//! python-dotenv all read as the same text. They have no escape sequence in common, so it chooses
//! quotes that need none.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::flat::{Entry, FlatCodec, Token, find_comment_start, find_line_end, get_suffix_offset};
use crate::diagnostic::Diagnostic;
use crate::yaml::{BYTE_ORDER_MARK, SyntaxError};

/// The `.env` parser and serializers.
pub(super) const CODEC: FlatCodec = FlatCodec {
    parse_entries,
    // Keys have no escape syntax.
    serialize_key: str::to_owned,
    serialize_value: |value, old_raw_value| {
        serialize_value(value, old_raw_value).ok_or_else(|| {
            Diagnostic::error(
                "shells and dotenv libraries would not all read the written value back",
            )
            .with_help(QUOTING_HELP)
        })
    },
};

/// The fix for a value that no [`Quoting`] can contain.
pub(super) const QUOTING_HELP: &str = "`.env` has no portable escapes. Single quotes can contain \
    anything but `'`, `${...}`, a carriage return and `\\\\`; double quotes anything but `\"`, \
    `$`, a backtick and backslash escapes. Choose the quotes that fit, or encode the value";

const INLINE_WHITESPACE: [char; 2] = [' ', '\t'];

/// Matches `$NAME`, `${...}` and `$(...)`. It matches backslash escapes too, in order to skip `\$`.
static ESCAPE_OR_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\\.|\$(\w+|\{[^}"\\\n]*\}|\([^)"\\\n]*\))"#).expect("the regex is valid")
});

fn parse_entries(text: &str) -> Result<Vec<Entry>, SyntaxError> {
    let mut entries = Vec::new();
    let mut remaining = text.trim_start_matches(BYTE_ORDER_MARK).trim_start();
    while !remaining.is_empty() {
        let assignment = strip_export_keyword(remaining);
        let key_end = assignment
            .find(['=', '#', '\r', '\n'])
            .unwrap_or(assignment.len());
        let key = assignment[..key_end].trim();
        let after_key = &assignment[key_end..];
        if key.contains(char::is_whitespace) || (key.is_empty() && after_key.starts_with('=')) {
            return Err(build_syntax_error(text, remaining, "expected `KEY=value`"));
        }
        remaining = after_key;
        // A key without `=` inherits its value from the environment, so it counts as absent.
        if let Some(after_equals) = after_key.strip_prefix('=') {
            let entry = parse_entry(text, key, after_equals)?;
            remaining = &text[entry.raw_range.end..];
            entries.push(entry);
        }
        remaining = remaining[find_line_end(remaining)..].trim_start();
    }
    Ok(entries)
}

fn strip_export_keyword(line: &str) -> &str {
    match line.strip_prefix("export") {
        Some(assignment) if assignment.starts_with(INLINE_WHITESPACE) => assignment,
        _ => line,
    }
}

/// Parses the value of `key` from `after_equals`, which is a suffix of `text`.
fn parse_entry(text: &str, key: &str, after_equals: &str) -> Result<Entry, SyntaxError> {
    let mut value_start = after_equals.trim_start_matches(INLINE_WHITESPACE);
    // In `KEY= # comment`, the empty value precedes the whitespace that starts the comment.
    if value_start.starts_with('#') {
        value_start = after_equals;
    }
    let Some(token) = parse_value(value_start) else {
        return Err(build_syntax_error(
            text,
            value_start,
            "unterminated quoted value",
        ));
    };
    let trailing_text = token.remaining.trim_start_matches(INLINE_WHITESPACE);
    if !trailing_text.is_empty() && !trailing_text.starts_with(['#', '\r', '\n']) {
        return Err(build_syntax_error(
            text,
            token.remaining,
            "unexpected text after the closing quote",
        ));
    }
    Ok(Entry {
        key: key.into(),
        value: token.value,
        raw_range: get_suffix_offset(text, value_start)..get_suffix_offset(text, token.remaining),
        has_separator: true,
    })
}

/// Parses the value at the start of `input`. Returns `None` if its quote is not terminated.
fn parse_value(input: &str) -> Option<Token<'_>> {
    if let Some(after_quote) = input.strip_prefix('\'') {
        let (content, remaining) = after_quote.split_once('\'')?;
        let value = content.replace("\r\n", "\n");
        return Some(Token { value, remaining });
    }
    if let Some(after_quote) = input.strip_prefix('"') {
        return parse_double_quoted_value(after_quote);
    }
    Some(parse_unquoted_value(input))
}

fn parse_double_quoted_value(after_quote: &str) -> Option<Token<'_>> {
    let mut value = String::new();
    let mut characters = after_quote.chars();
    loop {
        match characters.next()? {
            '"' => {
                let remaining = characters.as_str();
                return Some(Token { value, remaining });
            }
            // CRLF is normalized to LF.
            '\r' if characters.as_str().starts_with('\n') => {}
            '\\' => match characters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                escaped @ ('"' | '\\' | '$' | '`') => value.push(escaped),
                unknown_escape => value.extend(['\\', unknown_escape]),
            },
            character => value.push(character),
        }
    }
}

/// Parses up to the end of the line, or up to a `#` that follows whitespace.
fn parse_unquoted_value(input: &str) -> Token<'_> {
    let line = &input[..find_line_end(input)];
    let comment_offset = find_comment_start(line, &['#']);
    let value = line[..comment_offset].trim_end_matches(INLINE_WHITESPACE);
    Token {
        value: value.into(),
        remaining: &input[value.len()..],
    }
}

/// Builds an error that points at the start of `remaining`, which is a suffix of `text`.
fn build_syntax_error(text: &str, remaining: &str, message: &str) -> SyntaxError {
    SyntaxError::new(
        format!("invalid .env: {message}"),
        get_suffix_offset(text, remaining),
    )
}

/// The quotes around a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Unquoted,
    Single,
    Double,
}

impl Quoting {
    /// Returns the quoting of `raw_value`, the source text of a value.
    pub fn from_raw_value(raw_value: &str) -> Self {
        match raw_value.chars().next() {
            Some('\'') => Self::Single,
            Some('"') => Self::Double,
            _ => Self::Unquoted,
        }
    }

    /// Returns whether a shell expands `$NAME` in this quoting.
    pub fn expands_variables(self) -> bool {
        self != Self::Single
    }

    /// Returns whether every consumer reads `text`, unescaped and in this quoting, as `text`.
    pub fn can_contain(self, text: &str) -> bool {
        let has_escape = |escaped_characters: &str| {
            let mut after_backslashes = text.split('\\').skip(1);
            after_backslashes.any(|after| {
                after.is_empty() || after.starts_with(|next| escaped_characters.contains(next))
            })
        };
        match self {
            Self::Unquoted => text.chars().all(is_shell_safe),
            // python-dotenv expands `${NAME}` and decodes `\\` even between single quotes.
            Self::Single => {
                let has_variable = text
                    .split_once("${")
                    .is_some_and(|(_, after)| after.contains('}'));
                !text.contains(['\'', '\r', '\0']) && !has_variable && !has_escape("")
            }
            Self::Double => {
                !text.contains(['"', '$', '`', '\r', '\0']) && !has_escape("'abfnrtv\n")
            }
        }
    }

    fn get_delimiter(self) -> &'static str {
        match self {
            Self::Unquoted => "",
            Self::Single => "'",
            Self::Double => "\"",
        }
    }
}

/// Quotes `value` so that every consumer reads it as literal text. `None` if no quoting can.
///
/// Only the variable references that `old_raw_value` already expanded stay active. The quoting of
/// `old_raw_value` is kept if it can contain `value`.
pub(super) fn serialize_value(value: &str, old_raw_value: &str) -> Option<String> {
    let literals = split_at_preserved_variables(value, old_raw_value);
    let has_variables = literals.len() > 1;
    let candidates = [
        Quoting::from_raw_value(old_raw_value),
        Quoting::Single,
        Quoting::Double,
    ];
    let quoting = candidates.into_iter().find(|quoting| {
        (quoting.expands_variables() || !has_variables)
            && literals.iter().all(|literal| quoting.can_contain(literal))
    });
    let Some(quoting) = quoting else {
        return serialize_with_old_escapes(value, &literals, old_raw_value);
    };
    let delimiter = quoting.get_delimiter();
    Some(format!("{delimiter}{value}{delimiter}"))
}

/// Double-quotes `value` and escapes its `literals`, if `old_raw_value` already has each escape
/// sequence that this takes. The consumer of such a file is known to decode them.
fn serialize_with_old_escapes(
    value: &str,
    literals: &[&str],
    old_raw_value: &str,
) -> Option<String> {
    if Quoting::from_raw_value(old_raw_value) != Quoting::Double || value.contains(['\r', '\0']) {
        return None;
    }
    let old_escapes = collect_escapes_and_variables(old_raw_value);
    let mut raw_value = String::from('"');
    let mut copied_offset = 0;
    for literal in literals {
        let range = value.substr_range(literal)?;
        raw_value.push_str(&value[copied_offset..range.start]);
        copied_offset = range.end;
        for character in literal.chars() {
            if "\"\\$`".contains(character) {
                old_escapes.get(format!("\\{character}").as_str())?;
                raw_value.push('\\');
            }
            raw_value.push(character);
        }
    }
    Some(raw_value + "\"")
}

/// Returns whether a consumer expands variables in the value of `key` in `text`.
pub(super) fn expands_variables(text: &str, key: &str) -> bool {
    let entries = parse_entries(text).unwrap_or_default();
    entries.into_iter().any(|entry| {
        entry.key == key && Quoting::from_raw_value(&text[entry.raw_range]).expands_variables()
    })
}

/// Returns whether `text` ends with `$NAME`.
pub(super) fn ends_with_variable(text: &str) -> bool {
    let before_name = text.trim_end_matches(is_name_character);
    before_name.len() < text.len() && before_name.ends_with('$') && !before_name.ends_with("\\$")
}

/// Returns whether `character` can be part of the name of a variable.
pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Returns the text of `value` around the variable references that `old_raw_value` also expands.
fn split_at_preserved_variables<'a>(value: &'a str, old_raw_value: &str) -> Vec<&'a str> {
    let mut literals = Vec::new();
    let mut literal_offset = 0;
    // A shell expands nothing between single quotes.
    if old_raw_value.contains('$') && !old_raw_value.starts_with('\'') {
        let old_variables = collect_escapes_and_variables(old_raw_value);
        for candidate in ESCAPE_OR_VARIABLE.find_iter(value) {
            let is_preserved = old_variables
                .iter()
                .any(|old_variable| is_same_variable(old_variable, candidate.as_str()));
            if is_preserved {
                literals.push(&value[literal_offset..candidate.start()]);
                literal_offset = candidate.end();
            }
        }
    }
    literals.push(&value[literal_offset..]);
    literals
}

fn collect_escapes_and_variables(raw_value: &str) -> HashSet<&str> {
    let matches = ESCAPE_OR_VARIABLE.find_iter(raw_value);
    matches.map(|regex_match| regex_match.as_str()).collect()
}

/// Returns whether two matches of [`ESCAPE_OR_VARIABLE`] are the same variable reference.
///
/// A token may have been substituted inside the brackets, as in `${URL:-http://TOKEN}`. The
/// reference then counts as the same only if the new text has no special meaning to a shell.
fn is_same_variable(old_variable: &str, new_variable: &str) -> bool {
    if old_variable == new_variable {
        return new_variable.starts_with('$');
    }
    let Some(old_prefix) = find_bracketed_name_prefix(old_variable) else {
        return false;
    };
    if find_bracketed_name_prefix(new_variable) != Some(old_prefix) {
        return false;
    }
    new_variable["${".len()..].chars().all(|character| {
        is_shell_safe(character) || (!"$`".contains(character) && old_variable.contains(character))
    })
}

/// Returns the opening bracket and the name of a reference, such as `${URL` for `${URL:-x}`.
/// Returns `None` unless `variable` starts with `${` or `$(`.
fn find_bracketed_name_prefix(variable: &str) -> Option<&str> {
    let after_bracket = variable.strip_prefix('$')?.strip_prefix(['{', '('])?;
    let after_name = after_bracket.trim_start_matches(is_name_character);
    Some(&variable[..get_suffix_offset(variable, after_name)])
}

/// Returns whether `character` needs no quoting in a shell assignment.
fn is_shell_safe(character: char) -> bool {
    character.is_alphanumeric() || "_-./:@,+=%?[]".contains(character)
}

#[cfg(test)]
mod tests {
    use super::super::flat::rewrite_document;
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn parse_decodes_value_and_records_raw_range() {
        let cases = [
            ("A=b", "b", "b"),
            ("\u{feff}export A = b c \r\n", "b c", "b c"),
            ("# note\nINHERITED\n\nA=$HOME", "$HOME", "$HOME"),
            ("A=b#c # note", "b#c", "b#c"),
            ("A=#b", "#b", "#b"),
            ("A= # note", "", ""),
            (r"A='b\n' # note", r"b\n", r"'b\n'"),
            ("A='b\r\nc'", "b\nc", "'b\r\nc'"),
            ("A=\"b\r\nc\"", "b\nc", "\"b\r\nc\""),
            (r#"A="\t\"\$\d""#, "\t\"$\\d", r#""\t\"\$\d""#),
        ];
        for (text, expected_value, expected_raw_value) in cases {
            let entries = parse_entries(text).unwrap();
            assert_eq!(entries.len(), 1, "{text}");
            assert_eq!(entries[0].key, "A", "{text}");
            assert_eq!(entries[0].value, expected_value, "{text}");
            assert_eq!(&text[entries[0].raw_range.clone()], expected_raw_value);
        }
    }

    #[test]
    fn parse_keeps_export_prefix_of_key() {
        assert_eq!(parse_entries("exported=1").unwrap()[0].key, "exported");
    }

    #[test]
    fn parse_reports_offset_of_syntax_error() {
        let cases = [
            ("A=1\ntwo words=2", 4),
            ("=1", 0),
            ("A= 'open", 3),
            (r#"A="open\""#, 2),
            ("A='b' c", 5),
        ];
        for (text, expected_offset) in cases {
            let error = parse_entries(text).unwrap_err();
            assert_eq!(error.offset, expected_offset, "{text}");
        }
    }

    #[test]
    fn serialize_value_quotes_for_shell() {
        let cases = [
            ("http://db:5432", "old", "http://db:5432"),
            ("new", "'old'", "'new'"),
            ("new", "\"old\"", "\"new\""),
            ("two words", "old", "'two words'"),
            ("it's\n", "'old'", "\"it's\n\""),
            ("$HOME `id`", "\"old\"", "'$HOME `id`'"),
            (r"C:\new", "\"old\"", r"'C:\new'"),
        ];
        for (value, old_raw_value, expected) in cases {
            assert_eq!(serialize_value(value, old_raw_value).unwrap(), expected);
        }
    }

    #[test]
    fn serialize_value_rejects_text_that_consumers_disagree_on() {
        let cases = [
            ("it's $5", ""),
            ("'\"", ""),
            ("a\rb", ""),
            (r"a\\b", ""),
            (r"a\", ""),
            ("$HOME/$USER", "$HOME/old"),
            ("${URL:-$(id)}", "${URL:-TOKEN}"),
            ("${OTHER:-x}", "${URL:-x}"),
        ];
        for (value, old_raw_value) in cases {
            assert_eq!(serialize_value(value, old_raw_value), None, "{value}");
        }
    }

    #[test]
    fn serialize_value_preserves_only_existing_variables() {
        let cases = [
            ("$HOME/new", "$HOME/old", "$HOME/new"),
            ("$HOME/a b", "$HOME/old", r#""$HOME/a b""#),
            ("$A $5 new", r#""$A \$5 old""#, r#""$A \$5 new""#),
            ("$HOME/new", "'$HOME/old'", "'$HOME/new'"),
            ("$HOME", r#""\$HOME""#, "'$HOME'"),
            ("${URL:-http://db}", "${URL:-TOKEN}", "${URL:-http://db}"),
        ];
        for (value, old_raw_value, expected) in cases {
            assert_eq!(serialize_value(value, old_raw_value).unwrap(), expected);
        }
    }

    #[test]
    fn rewrite_replaces_values_and_appends_new_keys() {
        let cases = [
            ("A=1\nA=2\nB=3", "{A: '2', B: new}", "A=1\nA=2\nB=new"),
            ("A= # note\n", "{A: new}", "A=new # note\n"),
            ("A=b\r\nC=d", "{A: b, C: d, E: f}", "A=b\r\nC=d\r\nE=f"),
            ("", "{A: b c}", "A='b c'\n"),
        ];
        for (text, new_yaml, expected) in cases {
            let new_root = parse_single_document(new_yaml).unwrap();
            assert_eq!(rewrite_document(&CODEC, text, &new_root).unwrap(), expected);
        }
    }
}
