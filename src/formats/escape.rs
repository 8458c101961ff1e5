//! Escapes the values that replace tokens in an embedded document, and verifies the result.
//!
//! Each value is first replaced by a marker, a number that is a valid scalar in every format. The
//! lexemes of that text give the quoting around each value. The text with the escaped values must
//! then have the same lexemes, with each value in place of its marker. The work is linear.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::IgnoredAny;

use super::document::EmbeddedDocument;
use super::format::Format;
use super::lexeme::{Lexeme, LexemeKind, split_lexemes};
use super::{dotenv, ini, properties};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::limits;
use crate::yaml::{self, Node};

/// A text in which values replace tokens.
#[derive(Default)]
pub struct TokenText<'a> {
    /// The text before the first token.
    pub prefix: String,
    pub insertions: Vec<Insertion<'a>>,
}

/// One occurrence of a token, and the text that follows it.
pub struct Insertion<'a> {
    pub token: &'a str,
    pub value: &'a str,
    /// Whether `value` may be JSON by intent: a serialized collection, or a transform's result.
    pub may_be_json: bool,
    /// The text up to the next token.
    pub suffix: String,
}

impl TokenText<'_> {
    /// Appends `text`, which is never escaped.
    pub fn push_literal(&mut self, text: &str) {
        match self.insertions.last_mut() {
            Some(insertion) => insertion.suffix.push_str(text),
            None => self.prefix.push_str(text),
        }
    }

    /// Returns the text with one element of `replacements` in place of each token.
    fn join<'r>(&self, replacements: impl IntoIterator<Item = &'r str>) -> String {
        let mut text = self.prefix.clone();
        for (replacement, insertion) in replacements.into_iter().zip(&self.insertions) {
            text.extend([replacement, &insertion.suffix]);
        }
        text
    }

    /// Fails if the text after a token would continue the name of a `$NAME` before it.
    pub fn check_variable_boundary(&self, index: usize) -> Result<(), Diagnostic> {
        let preceding_text = match index.checked_sub(1) {
            Some(previous) => &self.insertions[previous].suffix,
            None => &self.prefix,
        };
        let insertions = self.insertions[index..].iter();
        let mut following_text =
            insertions.flat_map(|next| next.value.chars().chain(next.suffix.chars()));
        if dotenv::ends_with_variable(preceding_text)
            && following_text.next().is_some_and(dotenv::is_name_character)
        {
            let token = self.insertions[index].token;
            return Err(Diagnostic::error(format!(
                "the value for the token `{token}` would become part of the name of the variable \
                 before it"
            ))
            .with_help("put the name in braces: write `${NAME}` instead of `$NAME`"));
        }
        Ok(())
    }
}

/// Returns the text to write for each insertion of `text`, which is a document in `format`.
///
/// Fails if a value would change the structure of the document, or would be parsed differently.
pub fn escape_values(format: Format, text: &TokenText) -> Result<Vec<String>, Diagnostic> {
    let probe = Probe::new(format, text);
    let values = text.insertions.iter().map(|insertion| insertion.value);
    let mut escaped_values: Vec<String> = values.map(String::from).collect();
    // A text without any syntax, such as a lone token, gets all of its structure from the values.
    let mut lexemes = probe.lexemes.iter();
    if lexemes.all(|lexeme| lexeme.kind == LexemeKind::Bare) || has_no_literal_text(text) {
        return Ok(escaped_values);
    }

    // The values that are syntax by intent keep their marker in the verified text.
    let mut is_syntax = vec![false; escaped_values.len()];
    let mut indentation_length = 0;
    for (index, insertion) in text.insertions.iter().enumerate() {
        let Some(lexeme) = probe.get_lexeme(index) else {
            is_syntax[index] = !probe.is_valid;
            if probe.is_valid && probe.may_add_key_without_value(index) {
                return Err(probe.build_error(index));
            }
            continue;
        };
        if lexeme.kind == LexemeKind::Bare {
            let is_whole_value = lexeme.text == probe.marker;
            is_syntax[index] =
                !probe.is_valid || (is_whole_value && is_serialized_value(format, insertion));
        }
        if matches!(lexeme.kind, LexemeKind::EnvValue(quoting) if quoting.expands_variables()) {
            text.check_variable_boundary(index)?;
        }
        if let LexemeKind::YamlBlock { indent, .. } = lexeme.kind {
            indentation_length += indent * insertion.value.matches('\n').count();
            check_indentation_length(indentation_length)?;
        }
        if !is_syntax[index] {
            escaped_values[index] = probe
                .escape_value(index, lexeme)
                .ok_or_else(|| probe.build_error(index))?;
        }
    }
    probe.verify_lexemes(&escaped_values, &is_syntax)?;
    probe.verify_grammar(&escaped_values)?;
    Ok(escaped_values)
}

fn check_indentation_length(byte_count: usize) -> Result<(), Diagnostic> {
    if byte_count <= limits::MAX_VALUE_BYTES {
        return Ok(());
    }
    let limit = limits::format_byte_count(limits::MAX_VALUE_BYTES);
    let message = format!("the indentation of the inserted lines exceeds the limit of {limit}");
    Err(Diagnostic::error(message).with_kind(DiagnosticKind::LimitExceeded))
}

fn has_no_literal_text(text: &TokenText) -> bool {
    text.join(text.insertions.iter().map(|_| ""))
        .trim()
        .is_empty()
}

/// Returns whether the value of `insertion` is one complete value in the syntax of `format`.
fn is_serialized_value(format: Format, insertion: &Insertion) -> bool {
    let value = insertion.value.trim();
    let is_json = || serde_json::from_str::<IgnoredAny>(value).is_ok();
    match format {
        Format::Toml => value.parse::<toml_edit::Value>().is_ok(),
        // In YAML, an unquoted token can also stand for a string that only resembles JSON.
        Format::Yaml => insertion.may_be_json && is_json(),
        _ => is_json(),
    }
}

/// The document with a marker in place of each value.
struct Probe<'a> {
    format: Format,
    source: &'a TokenText<'a>,
    marker: String,
    text: String,
    line_ending: &'static str,
    lexemes: Vec<Lexeme>,
    /// One element for each insertion.
    positions: Vec<MarkerPosition>,
    /// If false, the document is incomplete without the values of its unquoted tokens.
    is_valid: bool,
}

struct MarkerPosition {
    offset: usize,
    /// `None` outside any scalar, as in a comment.
    lexeme_index: Option<usize>,
}

impl<'a> Probe<'a> {
    fn new(format: Format, source: &'a TokenText) -> Self {
        let marker = generate_marker(source);
        let text = source.join(source.insertions.iter().map(|_| marker.as_str()));
        let lexemes = split_lexemes(format, &text);

        let mut positions = Vec::with_capacity(source.insertions.len());
        let mut offset = source.prefix.len();
        let mut candidates = lexemes.iter().enumerate().peekable();
        for insertion in &source.insertions {
            while candidates
                .next_if(|(_, lexeme)| lexeme.range.end <= offset)
                .is_some()
            {}
            let lexeme_index = candidates
                .peek()
                .filter(|(_, lexeme)| lexeme.range.contains(&offset))
                .map(|(index, _)| *index);
            positions.push(MarkerPosition {
                offset,
                lexeme_index,
            });
            offset += marker.len() + insertion.suffix.len();
        }

        let is_valid = match format {
            // Their lexers do not check the grammar.
            Format::Json | Format::Jsonc => EmbeddedDocument::is_valid(Format::Jsonc, &text),
            Format::Toml => EmbeddedDocument::is_valid(format, &text),
            _ => lexemes
                .iter()
                .all(|lexeme| lexeme.kind != LexemeKind::Invalid),
        };
        Self {
            format,
            source,
            marker,
            line_ending: yaml::detect_line_ending(&text),
            text,
            lexemes,
            positions,
            is_valid,
        }
    }

    fn get_lexeme(&self, index: usize) -> Option<&Lexeme> {
        Some(&self.lexemes[self.positions[index].lexeme_index?])
    }

    /// Returns whether the value `index`, which is outside any lexeme, starts a line that has text.
    ///
    /// In `.env` and INI, such a line can be a command or a flag, which is not a lexeme either.
    fn may_add_key_without_value(&self, index: usize) -> bool {
        let mut value = self.source.insertions[index].value;
        if self.is_at_line_end(index) {
            value = value.trim_end();
        }
        matches!(self.format, Format::Env | Format::Ini) && value.contains(['\r', '\n'])
    }

    /// Returns whether the token `index` is the last text on its line.
    fn is_at_line_end(&self, index: usize) -> bool {
        let suffix = &self.source.insertions[index].suffix;
        suffix.starts_with(['\r', '\n'])
            || self.positions[index].offset + self.marker.len() == self.text.len()
    }

    /// Escapes the value `index` for `lexeme`. Returns `None` if its quoting cannot contain it.
    fn escape_value(&self, index: usize, lexeme: &Lexeme) -> Option<String> {
        let value = self.source.insertions[index].value;
        let offset = self.positions[index].offset;
        let is_verbatim_safe = || {
            let is_special = |character: char| {
                character.is_control() || matches!(character, '\u{2028}' | '\u{2029}')
            };
            let mut characters = value.chars();
            characters.all(|character| matches!(character, '\n' | '\t') || !is_special(character))
        };
        match lexeme.kind {
            LexemeKind::DoubleQuoted => Some(escape_double_quoted(value)),
            // A parser removes a line break directly after the opening quotes.
            LexemeKind::TomlMultiline if value.starts_with('\n') => {
                Some(escape_double_quoted(value))
            }
            LexemeKind::TomlMultiline => {
                let lines = Vec::from_iter(value.split('\n').map(escape_double_quoted));
                Some(lines.join("\n"))
            }
            LexemeKind::PropertiesValue if offset == lexeme.range.start => {
                Some(properties::escape_value_start(value))
            }
            LexemeKind::PropertiesValue => Some(properties::escape_text(value)),
            LexemeKind::EnvValue(dotenv::Quoting::Unquoted) if lexeme.text == self.marker => {
                dotenv::serialize_value(value, "")
            }
            LexemeKind::EnvValue(quoting) if quoting.can_contain(value) => Some(value.into()),
            LexemeKind::IniValue { quote } if ini::can_represent(value, quote) => {
                Some(value.into())
            }
            LexemeKind::EnvValue(_) | LexemeKind::IniValue { .. } => None,
            _ if !is_verbatim_safe() => None,
            LexemeKind::YamlSingleQuoted => Some(value.replace('\'', "''")),
            LexemeKind::YamlBlock { indent, is_folded } => {
                Some(self.indent_value(index, indent, is_folded))
            }
            _ => Some(value.into()),
        }
    }

    /// Indents the lines of the value `index` for a YAML block scalar.
    fn indent_value(&self, index: usize, indent: usize, is_folded: bool) -> String {
        let insertion = &self.source.insertions[index];
        let is_at_line_end = self.is_at_line_end(index);
        let is_foldable = |line: &str| !line.starts_with([' ', '\t']);
        let mut lines = insertion.value.split('\n').peekable();
        let mut previous_line = lines.next().unwrap_or_default();
        let mut output = String::from(previous_line);
        while let Some(line) = lines.next() {
            output.push_str(self.line_ending);
            if line.is_empty() && (lines.peek().is_some() || is_at_line_end) {
                continue;
            }
            // Folding removes one line break between two lines that start without whitespace.
            if is_folded && is_foldable(previous_line) && is_foldable(line) {
                output.push_str(self.line_ending);
            }
            output.push_str(&" ".repeat(indent));
            output.push_str(line);
            previous_line = line;
        }
        output
    }

    /// Checks that the text with `escaped_values` has the lexemes of the probe, with the values in
    /// place of the markers.
    fn verify_lexemes(
        &self,
        escaped_values: &[String],
        is_syntax: &[bool],
    ) -> Result<(), Diagnostic> {
        let mut values_by_lexeme = vec![Vec::new(); self.lexemes.len()];
        let mut replacements = Vec::new();
        for (index, position) in self.positions.iter().enumerate() {
            let mut value = self.source.insertions[index].value;
            let mut replacement = escaped_values[index].as_str();
            if is_syntax[index] {
                value = &self.marker;
                replacement = &self.marker;
            }
            replacements.push(replacement);
            if let Some(lexeme_index) = position.lexeme_index {
                values_by_lexeme[lexeme_index].push(value);
            }
        }

        let actual_text = self.source.join(replacements);
        let mut actual_lexemes = split_lexemes(self.format, &actual_text).into_iter();
        let mut verified_offset = 0;
        for (lexeme, values) in self.lexemes.iter().zip(&values_by_lexeme) {
            let is_expected = actual_lexemes
                .next()
                .is_some_and(|actual| self.is_expected_lexeme(lexeme, values, &actual));
            if !is_expected {
                return Err(self.build_error(self.find_unsafe_insertion(verified_offset)));
            }
            verified_offset = verified_offset.max(lexeme.range.end);
        }
        match actual_lexemes.next() {
            Some(_) => Err(self.build_error(self.find_unsafe_insertion(verified_offset))),
            None => Ok(()),
        }
    }

    /// Checks that the text parses with `escaped_values`, if it does with its markers or its tokens.
    fn verify_grammar(&self, escaped_values: &[String]) -> Result<(), Diagnostic> {
        let is_valid = |text: &str| EmbeddedDocument::is_valid(self.format, text);
        if is_valid(&self.source.join(escaped_values.iter().map(String::as_str))) {
            return Ok(());
        }
        let tokens = self
            .source
            .insertions
            .iter()
            .map(|insertion| insertion.token);
        if is_valid(&self.text) || is_valid(&self.source.join(tokens)) {
            return Err(self.build_error(self.find_unsafe_insertion(0)));
        }
        Ok(())
    }

    /// Returns whether `actual` is `lexeme` with `values` in place of its markers.
    fn is_expected_lexeme(&self, lexeme: &Lexeme, values: &[&str], actual: &Lexeme) -> bool {
        let is_structural = |kind| matches!(kind, LexemeKind::Syntax | LexemeKind::Invalid);
        if is_structural(lexeme.kind) || is_structural(actual.kind) {
            // A token in a key or a section name has no range, and may become any one name.
            return lexeme.kind == actual.kind
                && (lexeme.text == actual.text || lexeme.text.contains(&self.marker));
        }
        let mut expected = Cow::from(&lexeme.text);
        if !values.is_empty() {
            let mut literals = lexeme.text.split(&self.marker);
            let mut joined = String::from(literals.next().unwrap_or_default());
            for value in values {
                let Some(literal) = literals.next() else {
                    return false;
                };
                joined.extend([value, literal]);
            }
            expected = joined.into();
        }
        match lexeme.kind {
            // The header of the block decides about final line breaks.
            LexemeKind::YamlBlock { .. } => {
                expected.trim_end_matches('\n') == actual.text.trim_end_matches('\n')
            }
            // An empty value can leave outer whitespace, and a file ends with a line break.
            LexemeKind::Bare | LexemeKind::IniValue { quote: "" } => {
                let has_outer_space = |value: &&str| value.trim() != value.trim_end_matches('\n');
                expected == actual.text
                    || (expected.trim() == actual.text && !values.iter().any(has_outer_space))
            }
            _ => expected == actual.text,
        }
    }

    /// Returns the insertion that most likely changed the text after `verified_offset`.
    fn find_unsafe_insertion(&self, verified_offset: usize) -> usize {
        let mut unsafe_index = 0;
        for (index, insertion) in self.source.insertions.iter().enumerate() {
            let is_word = insertion.value.chars().all(char::is_alphanumeric);
            let is_safe = match self.get_lexeme(index).map(|lexeme| lexeme.kind) {
                Some(LexemeKind::DoubleQuoted) => true,
                Some(LexemeKind::Bare) if self.format != Format::Yaml => {
                    is_serialized_value(self.format, insertion)
                }
                _ => is_word && !insertion.value.is_empty(),
            };
            if !is_safe {
                unsafe_index = index;
                if self.positions[index].offset >= verified_offset {
                    break;
                }
            }
        }
        unsafe_index
    }

    /// Reports that the value `index` cannot be inserted. The error never contains the value.
    fn build_error(&self, index: usize) -> Diagnostic {
        let format = self.format;
        let token = self.source.insertions[index].token;
        let quoting_help = match format {
            Format::Env => dotenv::QUOTING_HELP,
            Format::Ini => ini::QUOTING_HELP,
            Format::Properties => "put the token in the value of a key",
            _ => "put the scalar that contains the token in double quotes",
        };
        Diagnostic::error(format!(
            "the value for the token `{token}` would change the syntax of the {format} text around \
             it, or would be parsed as another value"
        ))
        .with_kind(DiagnosticKind::InvalidInput)
        .with_help(format!(
            "{quoting_help}; or write the value with `targetInnerPath`; or set \
             `targetFormat: text` to insert it unchanged"
        ))
    }
}

/// Returns a number that depends on all literals of `text`, so that none of them contains it.
fn generate_marker(text: &TokenText) -> String {
    let mut hasher = DefaultHasher::new();
    text.prefix.hash(&mut hasher);
    for insertion in &text.insertions {
        insertion.suffix.hash(&mut hasher);
    }
    // Only the first digit is a 9, so no occurrence overlaps the digits next to it.
    format!("9{:012o}", hasher.finish() >> 28)
}

/// Applies the escapes that JSON, YAML and TOML all define between double quotes.
fn escape_double_quoted(value: &str) -> String {
    let quoted = yaml::to_json(&Node::from(value));
    quoted[1..quoted.len() - 1].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replaces each `@T@` in `authored` with `value`.
    fn substitute(format: Format, authored: &str, value: &str) -> Result<String, Diagnostic> {
        let mut literals = authored.split("@T@");
        let mut text = TokenText::default();
        text.push_literal(literals.next().unwrap());
        for literal in literals {
            text.insertions.push(Insertion {
                token: "@T@",
                value,
                may_be_json: value.starts_with('{'),
                suffix: literal.into(),
            });
        }
        Ok(text.join(escape_values(format, &text)?.iter().map(String::as_str)))
    }

    #[test]
    fn value_is_escaped_for_its_quoting() {
        use Format::*;
        let cases = [
            (Json, r#"{"a": "x@T@"}"#, "\"\\\n", r#"{"a": "x\"\\\n"}"#),
            (Json, r#"[@T@, "@T@"]"#, r#"["a"]"#, r#"[["a"], "[\"a\"]"]"#),
            (Json, r#"[$OTHER, "@T@"]"#, "\"", r#"[$OTHER, "\""]"#),
            (Json, r#"{"a": 1@T@}"#, "0", r#"{"a": 10}"#),
            (
                Json,
                r#"{"a": 1 @T@}"#,
                r#", "b": 2"#,
                r#"{"a": 1 , "b": 2}"#,
            ),
            (Jsonc, "// \"\n[\"@T@\"]", "\"", "// \"\n[\"\\\"\"]"),
            (Yaml, "a: \"@T@\"", "x\n\"", r#"a: "x\n\"""#),
            (Yaml, "\u{feff}é: '@T@'", "it's", "\u{feff}é: 'it''s'"),
            (Yaml, "a: @T@ # @T@", "1.10", "a: 1.10 # 1.10"),
            (Yaml, "a: x @T@\nb: @T@\n", "", "a: x \nb: \n"),
            (Yaml, "a: @T@", r#"{"b":1}"#, r#"a: {"b":1}"#),
            (Yaml, "@T@: 1", "key", "key: 1"),
            (Yaml, "a: |\n  @T@\n", "x\n\n y\n", "a: |\n  x\n\n   y\n\n"),
            (
                Yaml,
                "a: |\r\n   <@T@>\r\n",
                "x\n",
                "a: |\r\n   <x\r\n   >\r\n",
            ),
            (Yaml, "a: >\n  @T@\n", "x\ny", "a: >\n  x\n\n  y\n"),
            (Yaml, "a: 1\n@T@\n", "b: 2\nc: 3", "a: 1\nb: 2\nc: 3\n"),
            (Yaml, "@T@\n", "a: 1", "a: 1\n"),
            (Toml, "a = \"@T@\" # '", "\\", "a = \"\\\\\" # '"),
            (Toml, "a = '@T@'", "C:\\x", "a = 'C:\\x'"),
            (
                Toml,
                "a = \"\"\"@T@\"\"\"",
                "x\n\"",
                "a = \"\"\"x\n\\\"\"\"\"",
            ),
            (Toml, "[@T@]\na = @T@", "1", "[1]\na = 1"),
            (Env, "A=@T@\n", "p$ w", "A='p$ w'\n"),
            (Env, "A=\"$B/@T@\"", "it's", "A=\"$B/it's\""),
            (Env, "A='$B@T@'", "c", "A='$Bc'"),
            (Env, "@T@_HOST=$B@T@", "", "_HOST=$B"),
            (Properties, "a=@T@@T@", ":\\\n", r"a=\:\\\n:\\\n"),
            (Properties, "@T@.a=1", "db", "db.a=1"),
            (Ini, "[s]\na = \"@T@\"", "x;y", "[s]\na = \"x;y\""),
            (Ini, "[s]\n; @T@\n", "x\n", "[s]\n; x\n\n"),
            (Text, "\"@T@\"", "\"", "\"\"\""),
        ];
        for (format, authored, value, expected) in cases {
            let actual = substitute(format, authored, value).map_err(|error| error.to_string());
            assert_eq!(actual.as_deref(), Ok(expected), "{authored}");
        }
    }

    #[test]
    fn value_that_changes_the_syntax_is_rejected() {
        use Format::*;
        let cases = [
            (Json, r#"{"a": @T@}"#, "word"),
            (Json, r#"{"a": @T@}"#, r#"1, "admin": true"#),
            (Json, r#"{"a": 1, "@T@": 2}"#, "a"),
            (Jsonc, "[1 /* @T@ */]", "*/, 2 /*"),
            (Yaml, "a: @T@", "x #y"),
            (Yaml, "a: @T@", "&x y"),
            (Yaml, "a: @T@", "[x]"),
            (Yaml, "a: @T@", "\"x\""),
            (Yaml, "a: @T@", " x"),
            (Yaml, "a: @T@", "x\nb: 1"),
            (Yaml, "a: [@T@]", "x, y"),
            (Yaml, "a: '@T@'", "x\ny"),
            (Yaml, "a: 1 # @T@", "\nb: 2"),
            (Yaml, "a: |\n  @T@\n", " x"),
            (Toml, "a = '@T@'", "it's"),
            (Toml, "a = @T@", "1\nb = 2"),
            (Env, "A=x@T@", "a b"),
            (Env, "A=\"@T@\"", "$HOME"),
            (Env, "A=$PREFIX@T@", "cache"),
            (Env, "A=1\n@T@\n", "B=2"),
            (Properties, r"a=\@T@", "new"),
            (Ini, "a = @T@", "x\n[s]"),
            (Ini, "[s]\n; @T@\n", "x\nskip-networking"),
            (Env, "A=1 # @T@ word", "x\n"),
            (Jsonc, "[1 // @T@\n]", "\r, 2"),
        ];
        for (format, authored, value) in cases {
            let error = substitute(format, authored, value).expect_err(authored);
            assert!(error.message.contains("`@T@`"), "{error}");
        }
    }
}
