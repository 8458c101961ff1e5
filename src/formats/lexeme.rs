//! Splits a text into [`Lexeme`]s: its scalars with their quoting, and the syntax between them.
//!
//! Two texts with equal lexemes have the same structure and values. Comments and insignificant
//! whitespace are not lexemes. The lexers accept more than the parsers, because a text that still
//! contains placeholders need not be valid.

use std::ops::Range;
use std::sync::LazyLock;

use granit_parser::{Event, Parser, ScalarStyle};
use regex::Regex;

use super::flat::{Entry, FlatCodec};
use super::format::Format;
use super::{dotenv, ini, properties};
use crate::yaml::BYTE_ORDER_MARK;

static JSON_LEXEME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"//[^\r\n]*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|[^\s{}\[\],:"/]+|\S"#;
    Regex::new(pattern).expect("the regex is valid")
});

static TOML_LEXEME: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        "#.*",
        r#""""(?s:[^\\]|\\.)*?"{3,5}"#,
        "'''(?s:.)*?'{3,5}",
        r#""(?:[^"\\\n]|\\.)*""#,
        r"'[^'\n]*'",
        r#"[^\s{}\[\],=#"']+"#,
        r"\S",
    ];
    Regex::new(&alternatives.join("|")).expect("the regex is valid")
});

/// A scalar, a key or a piece of syntax.
#[derive(Debug)]
pub(super) struct Lexeme {
    pub kind: LexemeKind,
    /// The byte range in the text, including quotes.
    pub range: Range<usize>,
    /// The content, without quotes and escapes.
    pub text: String,
}

/// What a [`Lexeme`] is, which determines how text inside it must be escaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LexemeKind {
    /// A delimiter, or a key of a line-based format.
    Syntax,
    /// The lexer failed here. No lexeme follows.
    Invalid,
    /// An unquoted scalar in YAML, JSON or TOML.
    Bare,
    /// A string with JSON's escapes.
    DoubleQuoted,
    YamlSingleQuoted,
    YamlBlock {
        indent: usize,
        is_folded: bool,
    },
    /// A TOML string in `"""`.
    TomlMultiline,
    /// A TOML string in `'` or `'''`, which has no escapes.
    TomlLiteral,
    EnvValue(dotenv::Quoting),
    PropertiesValue,
    IniValue {
        quote: &'static str,
    },
}

impl Lexeme {
    fn new(kind: LexemeKind, range: Range<usize>, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { kind, range, text }
    }

    /// Creates a lexeme that has no range, so no token is ever inside it.
    fn without_range(kind: LexemeKind, text: impl Into<String>) -> Self {
        Self::new(kind, 0..0, text)
    }
}

/// Returns the lexemes of `text` in source order.
pub(super) fn split_lexemes(format: Format, text: &str) -> Vec<Lexeme> {
    match format {
        Format::Yaml => split_yaml(text),
        Format::Json | Format::Jsonc => split_by_regex(text, &JSON_LEXEME, classify_json),
        Format::Toml => split_by_regex(text, &TOML_LEXEME, classify_toml),
        Format::Env => split_flat(text, &dotenv::CODEC, |raw_value| {
            LexemeKind::EnvValue(dotenv::Quoting::from_raw_value(raw_value))
        }),
        Format::Properties => split_flat(text, &properties::CODEC, |_| LexemeKind::PropertiesValue),
        Format::Ini => split_ini(text),
        Format::Text => Vec::new(),
    }
}

fn split_yaml(text: &str) -> Vec<Lexeme> {
    let mut lexemes = Vec::new();
    let mut parser = Parser::new_from_str(text);
    while let Some(result) = parser.next_event() {
        let Ok((event, span)) = result else {
            lexemes.push(Lexeme::without_range(LexemeKind::Invalid, ""));
            break;
        };
        let delimiter = match event {
            Event::Scalar { value, style, .. } => {
                let range = span.byte_range().unwrap_or_default();
                let kind = classify_yaml(&style);
                let is_omitted = kind == LexemeKind::Bare && range.is_empty();
                let content = if is_omitted { "" } else { value.as_ref() };
                lexemes.push(Lexeme::new(kind, range, content));
                continue;
            }
            Event::MappingStart { .. } => "{",
            Event::MappingEnd { .. } => "}",
            Event::SequenceStart { .. } => "[",
            Event::SequenceEnd { .. } => "]",
            Event::Alias { .. } => "*",
            _ => continue,
        };
        lexemes.push(Lexeme::without_range(LexemeKind::Syntax, delimiter));
    }
    lexemes
}

fn classify_yaml(style: &ScalarStyle) -> LexemeKind {
    match style {
        ScalarStyle::DoubleQuoted { .. } => LexemeKind::DoubleQuoted,
        ScalarStyle::SingleQuoted { .. } => LexemeKind::YamlSingleQuoted,
        ScalarStyle::Literal { syntax, .. } | ScalarStyle::Folded { syntax, .. } => {
            LexemeKind::YamlBlock {
                indent: syntax.map_or_default(|syntax| syntax.content_indent as usize),
                is_folded: matches!(style, ScalarStyle::Folded { .. }),
            }
        }
        _ => LexemeKind::Bare,
    }
}

/// Converts each match of `regex` with `classify`, which returns `None` for a comment.
fn split_by_regex(
    text: &str,
    regex: &Regex,
    classify: fn(&str, Range<usize>) -> Option<Lexeme>,
) -> Vec<Lexeme> {
    regex
        .find_iter(text)
        .filter(|regex_match| !regex_match.as_str().trim_prefix(BYTE_ORDER_MARK).is_empty())
        .filter_map(|regex_match| classify(regex_match.as_str(), regex_match.range()))
        .collect()
}

fn classify_json(raw: &str, range: Range<usize>) -> Option<Lexeme> {
    if raw.starts_with("//") || raw.starts_with("/*") {
        return None;
    }
    if raw.starts_with('"')
        && let Ok(content) = serde_json::from_str::<String>(raw)
    {
        return Some(Lexeme::new(LexemeKind::DoubleQuoted, range, content));
    }
    Some(classify_unquoted(raw, range))
}

fn classify_toml(raw: &str, range: Range<usize>) -> Option<Lexeme> {
    if raw.starts_with('#') {
        return None;
    }
    if raw.starts_with(['"', '\''])
        && let Ok(toml_edit::Value::String(content)) = raw.parse()
    {
        let kind = if raw.starts_with('\'') {
            LexemeKind::TomlLiteral
        } else if raw.starts_with("\"\"\"") {
            LexemeKind::TomlMultiline
        } else {
            LexemeKind::DoubleQuoted
        };
        return Some(Lexeme::new(kind, range, content.into_value()));
    }
    Some(classify_unquoted(raw, range))
}

fn classify_unquoted(raw: &str, range: Range<usize>) -> Lexeme {
    let kind = match raw {
        "{" | "}" | "[" | "]" | "," | ":" | "=" => LexemeKind::Syntax,
        _ => LexemeKind::Bare,
    };
    Lexeme::new(kind, range, raw)
}

fn split_flat(text: &str, codec: &FlatCodec, classify: fn(&str) -> LexemeKind) -> Vec<Lexeme> {
    match (codec.parse_entries)(text) {
        Ok(entries) => split_entries(text, entries, classify),
        Err(_) => vec![Lexeme::without_range(LexemeKind::Invalid, "")],
    }
}

fn split_ini(text: &str) -> Vec<Lexeme> {
    let Ok(sections) = ini::parse_sections(text) else {
        return vec![Lexeme::without_range(LexemeKind::Invalid, "")];
    };
    let mut lexemes = Vec::new();
    for section in sections {
        if let Some(name) = section.name {
            lexemes.push(Lexeme::without_range(LexemeKind::Syntax, name));
        }
        lexemes.extend(split_entries(text, section.entries, |raw_value| {
            let quote = ini::get_quote(raw_value);
            LexemeKind::IniValue { quote }
        }));
    }
    lexemes
}

fn split_entries(text: &str, entries: Vec<Entry>, classify: fn(&str) -> LexemeKind) -> Vec<Lexeme> {
    let mut lexemes = Vec::new();
    for entry in entries {
        let kind = classify(&text[entry.raw_range.clone()]);
        lexemes.push(Lexeme::without_range(LexemeKind::Syntax, entry.key));
        lexemes.push(Lexeme::new(kind, entry.raw_range, entry.value));
    }
    lexemes
}
