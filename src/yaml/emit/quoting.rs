//! Decides whether a string needs quotes in a given [`Syntax`], and writes quoted strings.
//!
//! The output must be correct for the parser with the most implicit types. That is YAML 1.1, which
//! kubectl uses.

use std::fmt::Write;

use crate::yaml::tree::layout;

/// The syntax of the text that surrounds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// YAML, outside any brackets.
    Block,
    /// YAML, inside `{}` or `[]`.
    Flow,
    Json,
}

/// Whether every parser reads `text`, unquoted and surrounded by `syntax`, as the same string.
pub fn can_be_plain(text: &str, syntax: Syntax) -> bool {
    syntax != Syntax::Json
        && has_plain_start(text)
        && has_plain_characters(text, syntax)
        && !text.ends_with(' ')
        && !may_resolve_to_non_string(text)
}

/// Whether a `|` or `|-` block scalar without an indentation indicator can represent `text`.
pub fn can_be_literal(text: &str) -> bool {
    let body = text.trim_suffix('\n');
    let last_line = &body[layout::find_line_start(body, body.len())..];
    if body.starts_with([' ', '\t', '\n']) || last_line.trim().is_empty() {
        return false;
    }
    // Fast path: `fold` with `&` has no branches, so the compiler can vectorize it.
    let is_printable_ascii = body.bytes().fold(true, |result, byte| {
        result & matches!(byte, b' '..=b'~' | b'\n' | b'\t')
    });
    is_printable_ascii
        || body
            .chars()
            .all(|character| is_printable(character) || matches!(character, '\n' | '\t'))
}

/// Whether `character` can occur unescaped within one line.
///
/// This excludes U+0085, U+2028 and U+2029, which are line breaks in YAML 1.1.
pub(super) fn is_printable(character: char) -> bool {
    match character {
        ' '..='~' => true,
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => false,
        _ => character >= '\u{a0}',
    }
}

/// Appends `text` in double quotes, using only escapes that both JSON and YAML define.
///
/// A character without a short escape is written as `\uXXXX` unless `can_be_unescaped` accepts it.
pub(super) fn write_double_quoted(
    output: &mut String,
    text: &str,
    can_be_unescaped: impl Fn(char) -> bool,
) {
    output.reserve(text.len() + 2);
    output.push('"');
    let mut remaining_text = text;
    loop {
        // Fast path: a run of printable ASCII is copied at once.
        let run_length = remaining_text.bytes().position(|byte| {
            !matches!(byte, b' '..=b'~')
                || matches!(byte, b'"' | b'\\')
                || !can_be_unescaped(byte.into())
        });
        let (run, rest) = remaining_text.split_at(run_length.unwrap_or(remaining_text.len()));
        output.push_str(run);
        let Some(character) = rest.chars().next() else {
            break;
        };
        remaining_text = &rest[character.len_utf8()..];
        match character {
            '"' | '\\' => output.extend(['\\', character]),
            '\n' => output.push_str("\\n"),
            '\r' => output.push_str("\\r"),
            '\t' => output.push_str("\\t"),
            '\u{8}' => output.push_str("\\b"),
            '\u{c}' => output.push_str("\\f"),
            _ if can_be_unescaped(character) => output.push(character),
            _ => write!(output, "\\u{:04x}", u32::from(character))
                .expect("writing to a `String` cannot fail"),
        }
    }
    output.push('"');
}

/// Whether `text` is not empty and starts with no space, indicator or document marker.
fn has_plain_start(text: &str) -> bool {
    match text.as_bytes() {
        [] | [b'-'] | [b'-', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => false,
        [first, ..] => first.is_ascii_alphanumeric() || !b" ?:,[]{}#&*!|>'\"%@`".contains(first),
    }
}

/// Whether `text` is printable and contains nothing that ends a plain scalar in `syntax`.
///
/// `text` must satisfy [`has_plain_start`], so that a `#` always has a preceding byte.
fn has_plain_characters(text: &str, syntax: Syntax) -> bool {
    let bytes = text.as_bytes();
    let is_flow = syntax == Syntax::Flow;
    if !is_flow && is_ascii_without_indicators(bytes) {
        return true;
    }
    let has_terminator = bytes.iter().enumerate().any(|(index, byte)| match byte {
        b':' => is_flow || matches!(bytes.get(index + 1), None | Some(b' ')),
        b'#' => bytes[index - 1] == b' ',
        b',' | b'[' | b']' | b'{' | b'}' | b'?' => is_flow,
        _ => false,
    });
    !has_terminator && text.chars().all(is_printable)
}

/// Whether all `bytes` are printable ASCII other than `:` and `#`.
///
/// This is the fast path for most strings. It has no branches, so the compiler can vectorize it.
fn is_ascii_without_indicators(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |result, &byte| {
        result & (matches!(byte, b' '..=b'~') & (byte != b':') & (byte != b'#'))
    })
}

/// Whether some parser may resolve the plain scalar `text` to a type other than string.
fn may_resolve_to_non_string(text: &str) -> bool {
    const KEYWORDS: [&str; 12] = [
        "y", "n", "yes", "no", "on", "off", "true", "false", "null", "~", "=", "<<",
    ];
    const MAX_KEYWORD_LENGTH: usize = 5;
    if text.len() <= MAX_KEYWORD_LENGTH
        && KEYWORDS
            .iter()
            .any(|keyword| keyword.eq_ignore_ascii_case(text))
    {
        return true;
    }
    text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.'))
        && (may_be_date(text) || may_be_number(text))
}

/// Whether `text` starts with a four-digit year, a dash and a digit.
fn may_be_date(text: &str) -> bool {
    match text.as_bytes().get(..6) {
        Some([year @ .., b'-', b'0'..=b'9']) => year.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

fn may_be_number(text: &str) -> bool {
    let digits = text
        .trim_start_matches(['+', '-'])
        .replace('_', "")
        .to_ascii_lowercase();
    let has_radix_prefix = matches!(digits.as_bytes(), [b'0', b'x' | b'o' | b'b', ..]);
    let is_base_60 = digits.contains(':')
        && digits
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let is_decimal =
        digits.parse::<f64>().is_ok() || matches!(digits.as_str(), "" | "." | ".inf" | ".nan");
    has_radix_prefix || is_base_60 || is_decimal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn can_be_plain_accepts_ordinary_strings_except_in_json() {
        for text in ["web", "a b", "--flag", "a#b", "1.2.3", "100Mi", "é", "yess"] {
            assert!(can_be_plain(text, Syntax::Block), "{text:?}");
            assert!(can_be_plain(text, Syntax::Flow), "{text:?}");
            assert!(!can_be_plain(text, Syntax::Json), "{text:?}");
        }
    }

    #[test]
    fn can_be_plain_rejects_flow_indicators_only_in_flow_syntax() {
        for text in ["nginx:1.27", "a,b", "a[0]", "${a}", "a?"] {
            assert!(can_be_plain(text, Syntax::Block), "{text:?}");
            assert!(!can_be_plain(text, Syntax::Flow), "{text:?}");
        }
    }

    #[test]
    fn can_be_plain_rejects_yaml_1_1_implicit_types() {
        let keywords = ["y", "No", "ON", "false", "null", "~", "=", "<<"];
        let numbers = ["1", "-1.5", "1e3", "1_000", "0xZ", "12:30", ".INF", "+"];
        for text in keywords.into_iter().chain(numbers).chain(["2024-01-02"]) {
            assert!(!can_be_plain(text, Syntax::Block), "{text:?}");
        }
    }

    #[test]
    fn can_be_plain_rejects_yaml_syntax() {
        let invalid_starts = ["", " a", "-", "- a", "---", "...", "#a", "*a", "{a"];
        let invalid_contents = ["a ", "a:", "a: b", "a #b", "a\nb", "a\tb", "a\u{2028}b"];
        for text in invalid_starts.into_iter().chain(invalid_contents) {
            assert!(!can_be_plain(text, Syntax::Block), "{text:?}");
        }
    }

    #[test]
    fn can_be_literal_rejects_text_that_needs_indicators_or_escapes() {
        let cases = [
            ("a\nb", true),
            ("a\n\n\té\n", true),
            (" a\nb", false),
            ("\na", false),
            ("a\n\n", false),
            ("a\n ", false),
            ("a\r\nb", false),
            ("a\u{85}\nb", false),
        ];
        for (text, expected) in cases {
            assert_eq!(can_be_literal(text), expected, "{text:?}");
        }
    }

    #[test]
    fn write_double_quoted_escapes_non_printable_characters() {
        let cases = [
            ("é<", r#""é<""#),
            ("\"\\", r#""\"\\""#),
            ("\n\r\t\u{8}\u{c}", r#""\n\r\t\b\f""#),
            ("\0\u{7f}\u{feff}", r#""\u0000\u007f\ufeff""#),
        ];
        for (text, expected) in cases {
            let mut output = String::new();
            write_double_quoted(&mut output, text, is_printable);
            assert_eq!(output, expected);
        }
    }
}
