//! Selects the [`ScalarStyle`] in which go-yaml v2, and therefore kustomize, writes a string.
//!
//! Unlike `quoting`, which is safe for every parser, this quotes only what go-yaml itself would
//! read as another type.

use std::sync::LazyLock;

use regex::Regex;

/// The plain scalars that are null, a boolean, an infinity or NaN.
const KEYWORDS: &str = "~ null Null NULL y Y yes Yes YES n N no No NO true True TRUE false False \
    FALSE on On ON off Off OFF .nan .NaN .NAN .inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF";

static SEXAGESIMAL: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?$"));

/// Captures the year, month, day, and the optional hour, minute and second.
static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    let field = "([0-9][0-9]?)";
    let time = format!("{field}:{field}:{field}(?:[.,][0-9]+)?");
    let zone = "(?:Z|[-+](?:[01][0-9]|2[0-4]):(?:[0-5][0-9]|60))";
    compile(&format!(
        "^([0-9]{{4}})-{field}-{field}(?:[Tt]{time}{zone}| +{time})?$"
    ))
});

#[derive(Debug, PartialEq)]
pub(super) enum ScalarStyle {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

/// Returns the style of `text` in a block collection.
pub(super) fn select_style(text: &str) -> ScalarStyle {
    // go-yaml leaves U+2028 and U+2029 unescaped, which only a YAML 1.1 parser reads correctly.
    let needs_escape =
        |character| !is_printable(character) || (is_line_break(character) && character != '\n');
    if text.contains(needs_escape) {
        return ScalarStyle::DoubleQuoted;
    }
    if text.contains('\n') {
        if text.ends_with(' ') || text.contains(" \n") {
            return ScalarStyle::DoubleQuoted;
        }
        return ScalarStyle::Literal;
    }
    if resolves_to_non_string(text) {
        ScalarStyle::DoubleQuoted
    } else if has_indicator(text) {
        ScalarStyle::SingleQuoted
    } else {
        ScalarStyle::Plain
    }
}

/// Whether go-yaml writes `character` without an escape. That excludes tabs and emoji.
pub(super) fn is_printable(character: char) -> bool {
    character != '\u{feff}' && matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
}

/// Whether `character` ends a line in YAML 1.1.
pub(super) fn is_line_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether a part of `text` would be syntax in a plain scalar.
fn has_indicator(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["---", "...", "- ", "? "]
            .iter()
            .any(|prefix| text.starts_with(prefix))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn resolves_to_non_string(text: &str) -> bool {
    const MAX_KEYWORD_BYTES: usize = 5;
    if text.len() <= MAX_KEYWORD_BYTES && KEYWORDS.split(' ').any(|keyword| keyword == text) {
        return true;
    }
    match text.as_bytes() {
        [] => true,
        [b'.', b'0'..=b'9', ..] | [b'0'..=b'9' | b'+' | b'-', ..] => {
            is_number(&text.replace('_', ""))
                || (text.contains(':') && SEXAGESIMAL.is_match(text))
                || is_timestamp(text)
        }
        _ => false,
    }
}

/// Whether `text` is a 64-bit integer or a finite float.
fn is_number(text: &str) -> bool {
    let unsigned = text.trim_prefix(['+', '-']);
    let radix = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return text.parse::<f64>().is_ok_and(f64::is_finite),
    };
    let digits = &unsigned[2..];
    if digits.starts_with(['+', '-']) {
        return text.starts_with("0b") && i64::from_str_radix(digits, radix).is_ok();
    }
    u64::from_str_radix(digits, radix).is_ok()
}

/// Whether `text` is a valid date, with or without a time.
fn is_timestamp(text: &str) -> bool {
    if text.as_bytes().get(4) != Some(&b'-') {
        return false;
    }
    let Some(captures) = TIMESTAMP.captures(text) else {
        return false;
    };
    let groups = captures.iter().skip(1).flatten();
    let fields: Vec<u32> = groups
        .filter_map(|group| group.as_str().parse().ok())
        .collect();
    let [year, month, day, time @ ..] = fields.as_slice() else {
        return false;
    };
    let day_count = match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    let mut time_fields = time.iter().zip([24, 60, 60]);
    (1..=day_count).contains(day) && time_fields.all(|(field, limit)| *field < limit)
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("constant patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected styles come from `kustomize build`.
    #[test]
    fn select_style_matches_kustomize() {
        let cases: [(ScalarStyle, &[&str]); 3] = [
            (
                ScalarStyle::Plain,
                &[
                    "<<",
                    "=",
                    "0x",
                    ".",
                    "._5",
                    "_1",
                    "+inf",
                    "1e999",
                    "2020-13-01",
                    "a:b",
                    "-a",
                ],
            ),
            (
                ScalarStyle::SingleQuoted,
                &["-", "a: b", "a:", "*", " a", "a #b", "---"],
            ),
            (
                ScalarStyle::DoubleQuoted,
                &[
                    "",
                    "y",
                    "0o14",
                    "0b-1",
                    "089",
                    "1__",
                    ".5_0",
                    "12:30",
                    "2020-1-1 1:2:3",
                ],
            ),
        ];
        for (expected, texts) in cases {
            for text in texts {
                assert_eq!(select_style(text), expected, "{text}");
            }
        }
    }
}
