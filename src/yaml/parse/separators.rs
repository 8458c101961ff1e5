//! Interprets the line separators U+2028 and U+2029 as kustomize, kpt and kubectl do.
//!
//! These programs follow YAML 1.1, where each separator ends a line, so they write indentation
//! after it. The parser reports that indentation as content, and this file removes it.

use granit_parser::ScalarStyle;

const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

/// Whether `text` contains U+2028 or U+2029.
pub(super) fn contains_separator(text: &str) -> bool {
    !text.is_ascii() && text.contains(SEPARATORS)
}

/// Returns the value that a YAML 1.1 parser reads for a scalar with the given `value` and `style`.
///
/// Returns `None` for a block scalar that such a parser would end at a separator.
pub(super) fn normalize_separators(value: &str, style: &ScalarStyle) -> Option<String> {
    match style {
        // The host programs always escape a separator between double quotes, and in JSON it is an
        // ordinary character.
        ScalarStyle::DoubleQuoted { .. } => Some(value.into()),
        ScalarStyle::Literal { syntax, .. } | ScalarStyle::Folded { syntax, .. } => {
            let indent = syntax.map_or_default(|syntax| syntax.content_indent as usize);
            strip_indentation(value, indent)
        }
        _ => Some(trim_around_separators(value)),
    }
}

/// Removes spaces and tabs next to each separator, as in a plain or single-quoted scalar.
fn trim_around_separators(text: &str) -> String {
    const WHITESPACE: [char; 2] = [' ', '\t'];
    let mut output = String::with_capacity(text.len());
    for (index, mut line) in text.split_inclusive(SEPARATORS).enumerate() {
        if index > 0 {
            line = line.trim_start_matches(WHITESPACE);
        }
        match line.strip_suffix(SEPARATORS) {
            Some(content) => {
                output.push_str(content.trim_end_matches(WHITESPACE));
                output.push_str(&line[content.len()..]);
            }
            None => output.push_str(line),
        }
    }
    output
}

/// Removes `indent` spaces after each separator, as in a block scalar.
///
/// Returns `None` if a non-empty line has less indentation, which would end the scalar.
fn strip_indentation(text: &str, indent: usize) -> Option<String> {
    let indentation = " ".repeat(indent);
    let mut lines = text.split_inclusive(SEPARATORS);
    let mut output = String::from(lines.next()?);
    for line in lines {
        let is_empty = line.starts_with('\n') || line.starts_with(SEPARATORS);
        match line.strip_prefix(&indentation) {
            Some(content) => output.push_str(content),
            None if is_empty => output.push_str(line),
            None => return None,
        }
    }
    Some(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trim_around_separators_keeps_other_whitespace() {
        let trimmed = trim_around_separators(" a \u{2028}\t b c\u{2029}  d ");
        assert_eq!(trimmed, " a\u{2028}b c\u{2029}d ");
    }

    #[test]
    fn strip_indentation_requires_indent_on_non_empty_lines() {
        let cases = [
            ("a\u{2028}   b", Some("a\u{2028} b")),
            ("a\u{2028}\u{2029}  b", Some("a\u{2028}\u{2029}b")),
            ("a\u{2028}\nb", Some("a\u{2028}\nb")),
            ("a\u{2028} b", None),
        ];
        for (text, expected) in cases {
            assert_eq!(strip_indentation(text, 2).as_deref(), expected, "{text:?}");
        }
    }
}
