//! A recursive-descent parser from JSONPath text to a [`Query`].
//!
//! The parser also enforces the limits on paths, and records whether kpt's JSONPath implementation
//! accepts the same text.

use regex::Regex;
use serde::de::IgnoredAny;

use super::error::PathError;
use super::iregexp::{RegexScope, compile_iregexp};
use super::syntax::{
    Comparison, Condition, Operand, Query, Segment, Selector, Slice, parse_canonical_integer,
};
use crate::diagnostic::DiagnosticKind;
use crate::limits::{MAX_DESCENDANT_SEGMENTS, MAX_NESTING_DEPTH, MAX_UNION_COMBINATIONS};
use crate::yaml::{Node, resolve_plain};

/// The maximum nesting of filters, parentheses, negations and `length()` calls.
const MAX_FILTER_DEPTH: usize = 32;

/// `<=` and `>=` precede their prefixes `<` and `>`, because the first match is used.
const COMPARISON_OPERATORS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

const REGEX_FUNCTIONS: [(&str, RegexScope); 2] = [
    ("match(", RegexScope::WholeString),
    ("search(", RegexScope::Substring),
];

/// The byte lengths of the JSON escapes `\n`, `\u00e9` and `\ud83d\ude42` (a surrogate pair).
const JSON_ESCAPE_LENGTHS: [usize; 3] = [2, 6, 12];

/// The whitespace of RFC 9535. Other Unicode spaces are characters of a key.
const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

type ParseResult<T> = Result<T, PathError>;

/// The result of [`parse_path`].
#[derive(Debug)]
pub(super) struct ParsedPath {
    pub query: Query,
    /// Whether kpt's JSONPath implementation accepts the same text.
    pub is_kpt_compatible: bool,
}

/// Parses `text` as a whole JSONPath.
pub(super) fn parse_path(text: &str) -> Result<ParsedPath, PathError> {
    let mut parser = Parser::new(text);
    let query = parser.parse_root_query()?;
    Ok(ParsedPath {
        query,
        is_kpt_compatible: parser.is_kpt_compatible,
    })
}

struct Parser<'a> {
    text: &'a str,
    /// The byte offset in `text` of the next character to parse.
    offset: usize,
    /// The current nesting, as limited by [`MAX_FILTER_DEPTH`]. Zero outside of filters.
    filter_depth: usize,
    is_kpt_compatible: bool,
    /// The number of `..` segments so far, including those in filters.
    descendant_segment_count: usize,
    /// The product of the sizes of all unions so far, including those in filters.
    union_combination_count: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text: text.trim_end_matches(WHITESPACE),
            offset: 0,
            filter_depth: 0,
            is_kpt_compatible: true,
            descendant_segment_count: 0,
            union_combination_count: 1,
        }
    }

    // Segments and selectors

    /// Parses the whole text. The leading `$` or `$.` is optional.
    fn parse_root_query(&mut self) -> ParseResult<Query> {
        self.skip_whitespace();
        self.strip_kubectl_braces();
        let mut segments = Vec::new();
        let has_root_identifier = self.consume("$") || self.consume("@");
        if !has_root_identifier {
            self.is_kpt_compatible = false;
            if !self.remaining().starts_with(['.', '[']) {
                let start_offset = self.offset;
                let selector = self.parse_dot_selector()?;
                segments.push(Segment {
                    is_descendant: false,
                    selectors: vec![selector],
                    source_range: start_offset..self.offset,
                });
            }
        }
        segments.append(&mut self.parse_segments()?);
        if !self.remaining().is_empty() {
            return Err(self.build_syntax_error("expected `.` or `[`"));
        }
        Ok(Query {
            is_absolute: true,
            segments,
        })
    }

    /// Removes the braces of kubectl's `{.spec.port}` notation, if they are present.
    fn strip_kubectl_braces(&mut self) {
        if self.remaining().starts_with('{')
            && let Some(text) = self.text.strip_suffix('}')
        {
            self.text = text;
            self.offset += 1;
            self.is_kpt_compatible = false;
        }
    }

    fn parse_segments(&mut self) -> ParseResult<Vec<Segment>> {
        let mut segments = Vec::new();
        while self
            .remaining()
            .trim_start_matches(WHITESPACE)
            .starts_with(['.', '['])
        {
            if segments.len() >= MAX_NESTING_DEPTH {
                let message =
                    format!("the number of segments exceeds the limit of {MAX_NESTING_DEPTH}");
                return Err(self.build_limit_error(message));
            }
            self.skip_whitespace();
            let start_offset = self.offset;
            let is_descendant = self.consume("..");
            // A single `.` at the end of the path is ignored.
            if !is_descendant && self.consume(".") && self.remaining().is_empty() {
                break;
            }
            let selectors = if self.consume("[") {
                self.parse_bracketed_selectors()?
            } else {
                vec![self.parse_dot_selector()?]
            };
            let segment = Segment {
                is_descendant,
                selectors,
                source_range: start_offset..self.offset,
            };
            self.count_segment_against_limits(&segment)?;
            segments.push(segment);
        }
        Ok(segments)
    }

    /// Counts the constructs that multiply the number of matches, and fails if there are too many.
    fn count_segment_against_limits(&mut self, segment: &Segment) -> ParseResult<()> {
        if segment.is_descendant {
            self.descendant_segment_count += 1;
        }
        if self.descendant_segment_count > MAX_DESCENDANT_SEGMENTS {
            let message = format!(
                "the number of `..` segments exceeds the limit of {MAX_DESCENDANT_SEGMENTS}"
            );
            return Err(self.build_limit_error(message));
        }
        self.union_combination_count *= segment.selectors.len();
        if self.union_combination_count > MAX_UNION_COMBINATIONS {
            let message = format!(
                "the product of the union sizes exceeds the limit of {MAX_UNION_COMBINATIONS}"
            );
            return Err(self.build_limit_error(message));
        }
        Ok(())
    }

    /// Parses the wildcard or unquoted key after a `.`.
    fn parse_dot_selector(&mut self) -> ParseResult<Selector> {
        if self.consume("*") {
            return Ok(Selector::Wildcard);
        }
        let key = self.parse_unquoted_key();
        if key.is_empty() || key.starts_with(WHITESPACE) {
            return Err(self.build_syntax_error("expected a key"));
        }
        if self.remaining().starts_with('(') {
            return Err(self.build_syntax_error(
                "method calls are not supported; use `.length` for the length of a list",
            ));
        }
        if self.is_in_filter() && ends_with_arithmetic(&key) {
            return Err(self.build_syntax_error(
                "arithmetic is not supported in filters; if this is a key, write it as `['key']`",
            ));
        }
        // kpt parses `-` and `/` in a filter as operators, and `1e` anywhere as a number.
        let contains_kpt_operator = self.is_in_filter() && key.contains(['-', '/']);
        if contains_kpt_operator || key.split('-').any(starts_with_exponent_notation) {
            self.is_kpt_compatible = false;
        }
        Ok(Selector::from_unquoted_name(&key))
    }

    /// Parses a possibly empty key in which, as in kubectl, `\.` is a literal dot.
    fn parse_unquoted_key(&mut self) -> String {
        let is_key_character = if self.is_in_filter() {
            is_filter_key_character
        } else {
            is_path_key_character
        };
        let mut key = self.consume_while(is_key_character).to_owned();
        while self.consume("\\.") {
            self.is_kpt_compatible = false;
            key.push('.');
            key.push_str(self.consume_while(is_key_character));
        }
        // Whitespace may separate segments, but kpt would take it as part of the key.
        let trimmed_length = key.trim_end_matches(WHITESPACE).len();
        if trimmed_length < key.len() {
            self.is_kpt_compatible = false;
            key.truncate(trimmed_length);
        }
        key
    }

    /// Parses the comma-separated selectors after a `[`, and the closing `]`.
    fn parse_bracketed_selectors(&mut self) -> ParseResult<Vec<Selector>> {
        let mut selectors = vec![self.parse_bracketed_selector()?];
        while self.consume_symbol(",") {
            selectors.push(self.parse_bracketed_selector()?);
        }
        self.expect_symbol("]")?;
        Ok(selectors)
    }

    fn parse_bracketed_selector(&mut self) -> ParseResult<Selector> {
        self.skip_whitespace();
        if self.remaining().starts_with(['\'', '"']) {
            return Ok(Selector::from_quoted_name(&self.parse_string()?));
        }
        if self.consume("?") {
            // kpt requires the parentheses in `[?(...)]`.
            if !self.remaining().starts_with('(') {
                self.is_kpt_compatible = false;
            }
            return Ok(Selector::Filter(self.parse_condition()?));
        }
        if self.consume("(") {
            return self.parse_index_from_end();
        }
        self.parse_unquoted_selector()
    }

    /// Parses a wildcard, slice, index or unquoted key between brackets.
    fn parse_unquoted_selector(&mut self) -> ParseResult<Selector> {
        let start_offset = self.offset;
        let token = self
            .consume_while(|character| !",[]'\"".contains(character))
            .trim_end_matches(WHITESPACE);
        if token.is_empty() {
            return Err(build_syntax_error_at(
                start_offset,
                "expected a key, an index or a filter",
            ));
        }
        if token == "*" {
            return Ok(Selector::Wildcard);
        }
        if token.contains('=') {
            return Err(build_syntax_error_at(
                start_offset,
                "unexpected `=`; select a list element with a filter such as `[?(@.name=='web')]`",
            ));
        }
        if let Some(index) = parse_canonical_integer(token) {
            return Ok(Selector::Index(index));
        }
        if token
            .chars()
            .all(|character| character.is_ascii_digit() || "+- ".contains(character))
        {
            return Err(build_syntax_error_at(
                start_offset,
                "invalid index; write an integer without leading zeros, or quote a key",
            ));
        }
        if !token.contains(':') {
            return Ok(Selector::from_unquoted_name(token));
        }
        match parse_slice(token) {
            Some(slice) => Ok(Selector::Slice(slice)),
            None => Err(build_syntax_error_at(
                start_offset,
                "expected a slice `start:end:step` or a quoted key",
            )),
        }
    }

    /// Parses kpt's `(@.length - N)`, after the `(`, as the index `-N`.
    fn parse_index_from_end(&mut self) -> ParseResult<Selector> {
        let has_length_prefix = self.consume_symbol("@.length") && self.consume_symbol("-");
        self.skip_whitespace();
        let digits = self.consume_while(|character| character.is_ascii_digit());
        let distance = digits.parse::<i64>().unwrap_or(0);
        if !has_length_prefix || distance < 1 {
            return Err(self.build_syntax_error(
                "a computed index must have the form `(@.length - N)`, where N is at least 1",
            ));
        }
        self.expect_symbol(")")?;
        Ok(Selector::Index(-distance))
    }

    // Filters, from the lowest operator precedence to the highest

    fn parse_condition(&mut self) -> ParseResult<Condition> {
        self.parse_nested(Self::parse_disjunction)
    }

    fn parse_disjunction(&mut self) -> ParseResult<Condition> {
        self.parse_operator_chain("||", Self::parse_conjunction, Condition::Or)
    }

    fn parse_conjunction(&mut self) -> ParseResult<Condition> {
        self.parse_operator_chain("&&", Self::parse_basic_condition, Condition::And)
    }

    /// Parses terms that are separated by `operator`, and applies `combine` if there are several.
    fn parse_operator_chain(
        &mut self,
        operator: &str,
        parse_term: fn(&mut Self) -> ParseResult<Condition>,
        combine: fn(Vec<Condition>) -> Condition,
    ) -> ParseResult<Condition> {
        let mut terms = vec![parse_term(self)?];
        while self.consume_symbol(operator) {
            terms.push(parse_term(self)?);
        }
        if terms.len() == 1 {
            return Ok(terms.remove(0));
        }
        Ok(combine(terms))
    }

    /// Parses a negation, a condition in parentheses, a regex function or a comparison.
    fn parse_basic_condition(&mut self) -> ParseResult<Condition> {
        if self.consume_symbol("!") {
            self.is_kpt_compatible = false;
            let condition = self.parse_nested(Self::parse_basic_condition)?;
            return Ok(Condition::Not(Box::new(condition)));
        }
        if self.consume("(") {
            let condition = self.parse_condition()?;
            self.expect_symbol(")")?;
            return Ok(condition);
        }
        for (function_prefix, scope) in REGEX_FUNCTIONS {
            if self.consume(function_prefix) {
                return self.parse_regex_function(scope);
            }
        }
        self.parse_comparison()
    }

    /// Parses the arguments and the closing `)` of `match` or `search`.
    fn parse_regex_function(&mut self, scope: RegexScope) -> ParseResult<Condition> {
        self.is_kpt_compatible = false;
        let subject = self.parse_value_operand()?;
        self.expect_symbol(",")?;
        let condition = match self.parse_value_operand()? {
            // The RFC lets an invalid pattern match nothing, which would hide a typo.
            Operand::Literal(ref literal) if let Some(pattern) = literal.as_str() => {
                let Some(regex) = compile_iregexp(pattern, scope) else {
                    return Err(self.build_syntax_error(
                        "invalid I-Regexp (RFC 9485); for `\\d`, `\\w`, `(?i)` and other \
                         extensions, use the operator `=~`",
                    ));
                };
                Condition::RegexMatch(subject, regex)
            }
            pattern => Condition::DynamicRegexMatch {
                subject,
                pattern,
                scope,
            },
        };
        self.expect_symbol(")")?;
        Ok(condition)
    }

    /// Parses an operand, optionally followed by an operator and a second operand.
    fn parse_comparison(&mut self) -> ParseResult<Condition> {
        let left = self.parse_operand()?;
        self.reject_unsupported_operator()?;
        if self.consume_symbol("=~") {
            self.check_is_singular(&left)?;
            return Ok(Condition::RegexMatch(left, self.parse_regex()?));
        }
        let Some(comparison) = self.consume_comparison_operator() else {
            return match left {
                Operand::Query(query) if query.is_singular() => Ok(Condition::Truthy(query)),
                Operand::Query(query) => Ok(Condition::Exists(query)),
                _ => Err(self.build_syntax_error("expected a comparison operator such as `==`")),
            };
        };
        self.check_is_singular(&left)?;
        let right = self.parse_value_operand()?;
        self.reject_unsupported_operator()?;
        // Both fields can be missing in an element. In kpt, they are then unequal.
        let is_relative =
            |operand: &Operand| matches!(operand, Operand::Query(query) if !query.is_absolute);
        if is_relative(&left) && is_relative(&right) {
            self.is_kpt_compatible = false;
        }
        Ok(Condition::Compare(left, comparison, right))
    }

    fn reject_unsupported_operator(&mut self) -> ParseResult<()> {
        self.skip_whitespace();
        match self.remaining().as_bytes() {
            [b'=', b'=' | b'~', ..] => Ok(()),
            [b'=', ..] => {
                Err(self.build_syntax_error("unexpected `=`; the equality operator is `==`"))
            }
            [b'+' | b'-' | b'*' | b'/' | b'%', ..] => {
                Err(self.build_syntax_error("arithmetic is not supported in filters"))
            }
            _ => Ok(()),
        }
    }

    fn consume_comparison_operator(&mut self) -> Option<Comparison> {
        for (symbol, comparison) in COMPARISON_OPERATORS {
            if self.consume_symbol(symbol) {
                return Some(comparison);
            }
        }
        None
    }

    /// Parses the pattern after `=~`, which has the syntax of the `regex` crate.
    fn parse_regex(&mut self) -> ParseResult<Regex> {
        // kpt's regex match fails on an element that lacks the key, so no regex is safe to pass on.
        self.is_kpt_compatible = false;
        self.skip_whitespace();
        let pattern = self.parse_string()?;
        Regex::new(&pattern).map_err(|_| self.build_syntax_error("invalid regular expression"))
    }

    /// Parses an operand that has at most one value.
    fn parse_value_operand(&mut self) -> ParseResult<Operand> {
        let operand = self.parse_operand()?;
        self.check_is_singular(&operand)?;
        Ok(operand)
    }

    fn check_is_singular(&self, operand: &Operand) -> ParseResult<()> {
        match operand {
            Operand::Query(query) if !query.is_singular() => Err(self.build_syntax_error(
                "a path that can match several nodes has no single value; nest the comparison, as \
                 in `@.ports[?(@.port==80)]`, or pass the path to `value()` or `count()`",
            )),
            _ => Ok(()),
        }
    }

    fn parse_operand(&mut self) -> ParseResult<Operand> {
        self.skip_whitespace();
        if self.remaining().starts_with(['@', '$']) {
            return Ok(Operand::Query(self.parse_filter_query()?));
        }
        if self.remaining().starts_with(['\'', '"']) {
            return Ok(Operand::Literal(self.parse_string()?.into()));
        }
        let start_offset = self.offset;
        let token = self
            .consume_while(|character| character.is_alphanumeric() || "+-._".contains(character));
        if self.consume("(") {
            return self.parse_function_call(token);
        }
        match parse_unquoted_literal(token) {
            Some(literal) => Ok(Operand::Literal(literal)),
            None => Err(build_syntax_error_at(
                start_offset,
                "expected `@`, `$`, a number, `true`, `false`, `null` or a quoted string",
            )),
        }
    }

    /// Parses the argument and the closing `)` of a call to `function_name`.
    fn parse_function_call(&mut self, function_name: &str) -> ParseResult<Operand> {
        self.is_kpt_compatible = false;
        let operand = match function_name {
            "length" => Operand::Length(Box::new(self.parse_nested(Self::parse_value_operand)?)),
            "count" => Operand::Count(self.parse_filter_query()?),
            "value" => Operand::Value(self.parse_filter_query()?),
            _ => {
                let message = format!(
                    "unsupported function `{function_name}`; an operand can call `length`, `count` \
                     or `value`, and a condition can call `match` or `search`"
                );
                return Err(self.build_syntax_error(&message));
            }
        };
        self.expect_symbol(")")?;
        Ok(operand)
    }

    /// Parses a query inside a filter, which must start with `$` or `@`.
    fn parse_filter_query(&mut self) -> ParseResult<Query> {
        let is_absolute = self.consume_symbol("$");
        if !is_absolute {
            self.expect_symbol("@")?;
        }
        Ok(Query {
            is_absolute,
            segments: self.parse_segments()?,
        })
    }

    /// Runs `parse_inner` one nesting level deeper. The depth limit prevents a stack overflow.
    fn parse_nested<T>(&mut self, parse_inner: fn(&mut Self) -> ParseResult<T>) -> ParseResult<T> {
        if self.filter_depth >= MAX_FILTER_DEPTH {
            let message =
                format!("the filter nesting depth exceeds the limit of {MAX_FILTER_DEPTH}");
            return Err(self.build_limit_error(message));
        }
        self.filter_depth += 1;
        let result = parse_inner(self);
        self.filter_depth -= 1;
        result
    }

    fn is_in_filter(&self) -> bool {
        self.filter_depth > 0
    }

    // String literals

    /// Parses a single-quoted or double-quoted string.
    fn parse_string(&mut self) -> ParseResult<String> {
        let quote = if self.consume("'") {
            '\''
        } else if self.consume("\"") {
            '"'
        } else {
            return Err(self.build_syntax_error("expected a quoted string"));
        };
        let mut value = String::new();
        loop {
            value.push_str(self.consume_while(|character| character != quote && character != '\\'));
            if self.remaining().starts_with(quote) {
                self.offset += 1;
                return Ok(value);
            }
            // The text has either ended, or continues with a backslash.
            match self.remaining().chars().nth(1) {
                None => return Err(self.build_syntax_error("unterminated quoted string")),
                Some(escaped @ ('\'' | '"' | '\\' | '/')) => {
                    value.push(escaped);
                    self.offset += 2;
                }
                Some('b' | 'f' | 'n' | 'r' | 't' | 'u') => {
                    value.push_str(&self.parse_json_escape()?);
                }
                // Unknown escapes keep their backslash, because regular expressions need it.
                Some(_) => {
                    value.push('\\');
                    self.offset += 1;
                }
            }
        }
    }

    /// Decodes the shortest valid JSON escape at the current offset.
    fn parse_json_escape(&mut self) -> ParseResult<String> {
        for length in JSON_ESCAPE_LENGTHS {
            if let Some(escape) = self.remaining().get(..length)
                && let Ok(decoded) = serde_json::from_str(&format!("\"{escape}\""))
            {
                self.offset += length;
                return Ok(decoded);
            }
        }
        Err(self.build_syntax_error("invalid `\\u` escape"))
    }

    // Cursor and errors

    fn remaining(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Advances past `expected` if the remaining text starts with it, and returns whether it did.
    fn consume(&mut self, expected: &str) -> bool {
        let is_match = self.remaining().starts_with(expected);
        if is_match {
            self.offset += expected.len();
        }
        is_match
    }

    /// Skips whitespace, and then calls [`Self::consume`].
    fn consume_symbol(&mut self, symbol: &str) -> bool {
        self.skip_whitespace();
        self.consume(symbol)
    }

    fn expect_symbol(&mut self, symbol: &str) -> ParseResult<()> {
        if self.consume_symbol(symbol) {
            return Ok(());
        }
        Err(self.build_syntax_error(&format!("expected `{symbol}`")))
    }

    fn skip_whitespace(&mut self) {
        self.consume_while(|character| WHITESPACE.contains(&character));
    }

    /// Advances past the longest prefix whose characters satisfy `predicate`, and returns it.
    fn consume_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let remaining = self.remaining();
        let length = remaining
            .find(|character| !predicate(character))
            .unwrap_or(remaining.len());
        self.offset += length;
        &remaining[..length]
    }

    fn build_syntax_error(&self, message: &str) -> PathError {
        build_syntax_error_at(self.offset, message)
    }

    fn build_limit_error(&self, message: String) -> PathError {
        PathError {
            message,
            offset: self.offset,
            kind: DiagnosticKind::LimitExceeded,
        }
    }
}

fn build_syntax_error_at(offset: usize, message: &str) -> PathError {
    PathError {
        message: message.into(),
        offset,
        kind: DiagnosticKind::Syntax,
    }
}

/// Returns whether `character` can be part of an unquoted key outside of filters.
fn is_path_key_character(character: char) -> bool {
    !".[]()\\".contains(character)
}

/// Returns whether `character` can be part of an unquoted key inside a filter, where whitespace and
/// operators also end the key.
fn is_filter_key_character(character: char) -> bool {
    is_path_key_character(character)
        && !WHITESPACE.contains(&character)
        && !"=!<>&|,+*%".contains(character)
}

/// Returns whether `key` ends with `-` or `/` and a number, as in `port-1`.
fn ends_with_arithmetic(key: &str) -> bool {
    key.rsplit_once(['-', '/'])
        .is_some_and(|(_, suffix)| suffix.parse::<f64>().is_ok())
}

/// Returns whether `text` starts with digits that are followed by `e` or `E`.
fn starts_with_exponent_notation(text: &str) -> bool {
    let after_digits = text.trim_start_matches(|character: char| character.is_ascii_digit());
    after_digits.len() < text.len() && after_digits.starts_with(['e', 'E'])
}

/// Parses `start:end` or `start:end:step`, where each integer is optional.
fn parse_slice(text: &str) -> Option<Slice> {
    let mut parameters = Vec::new();
    for parameter in text.split(':').map(str::trim) {
        if parameter.is_empty() {
            parameters.push(None);
        } else {
            parameters.push(Some(parameter.parse().ok()?));
        }
    }
    match parameters[..] {
        [start, end] | [start, end, None] => Some(Slice {
            start,
            end,
            step: 1,
        }),
        [start, end, Some(step)] => Some(Slice { start, end, step }),
        _ => None,
    }
}

/// Parses a number, a boolean or `null`.
///
/// `token` must be valid JSON too. That rejects `010`, which YAML would parse as an octal number.
fn parse_unquoted_literal(token: &str) -> Option<Node> {
    let literal = Node::from(resolve_plain(token));
    if literal.as_str().is_some() || serde_json::from_str::<IgnoredAny>(token).is_err() {
        return None;
    }
    Some(literal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_segments(text: &str) -> Vec<Segment> {
        parse_path(text).unwrap().query.segments
    }

    #[test]
    fn parse_accepts_all_key_notations() {
        let cases: &[(&str, &[&str])] = &[
            ("$", &[]),
            ("$.a.b", &["a", "b"]),
            ("@.a.b", &["a", "b"]),
            (".a.b", &["a", "b"]),
            ("a.b", &["a", "b"]),
            (" {.a.b} ", &["a", "b"]),
            ("$.a.", &["a"]),
            ("$['a'][\"b\"][ c ]", &["a", "b", "c"]),
            ("$.a.['0']", &["a", "0"]),
            ("$.a b \n.c ['d']", &["a b", "c", "d"]),
            ("$.a\u{a0}", &["a\u{a0}"]),
            (r"$.example\.com/key", &["example.com/key"]),
            (r"$['it\'s']['\\']['\d']", &["it's", "\\", r"\d"]),
            (r"$['\n\u00e9\ud83d\ude42']", &["\né🙂"]),
        ];
        for (text, expected) in cases {
            let segments = parse_segments(text);
            let names: Vec<_> = segments
                .iter()
                .map(|segment| segment.as_child_name().unwrap().as_str())
                .collect();
            assert_eq!(names, *expected, "{text}");
        }
    }

    #[test]
    fn parse_records_segment_ranges() {
        let text = "a.b[0, 1]..c[?(@.d)]";
        let segment_texts: Vec<_> = parse_segments(text)
            .into_iter()
            .map(|segment| &text[segment.source_range])
            .collect();
        assert_eq!(segment_texts, ["a", ".b", "[0, 1]", "..c", "[?(@.d)]"]);
    }

    #[test]
    fn parse_detects_kpt_compatibility() {
        let cases = [
            ("$.a.b-c[0]", true),
            ("$.a[?(@.name=='x' && @.port>1)]", true),
            ("$.a['1e3']", true),
            (".a", false),
            ("{$.a}", false),
            (r"$.a\.b", false),
            ("$.a-1e3", false),
            ("$.a[?@.b]", false),
            ("$.a[?(!@.b)]", false),
            ("$.a[?(@.b-c=='x')]", false),
            ("$.a[?(@.b=~'x')]", false),
            ("$.a[?(length(@)==1)]", false),
            ("$.a[?(@.b==@.c)]", false),
            ("$.a .b", false),
        ];
        for (text, expected) in cases {
            let parsed = parse_path(text).unwrap();
            assert_eq!(parsed.is_kpt_compatible, expected, "{text}");
        }
    }

    #[test]
    fn parse_reports_offset_of_syntax_error() {
        let cases = [
            ("", 0),
            ("$a", 1),
            ("$..", 3),
            ("$.a[0", 5),
            ("$.a[]", 4),
            ("$.a.length()", 10),
            ("$.a[name=web]", 4),
            ("$.a[1:x]", 4),
            ("$.a[1:2:3:4]", 4),
            ("$.a[(@.length - 0)]", 17),
            ("$['a", 4),
            (r"$['a\", 4),
            (r"$['\ud83d']", 3),
            ("$[?(@.a='x')]", 7),
            ("$[?(@.a==x)]", 9),
            ("$[?(@.a==010)]", 9),
            ("$[?(@.a+1==2)]", 7),
            ("$[?(@.a-1==2)]", 9),
            ("$[?(@.a=~'(')]", 12),
            ("$[?(size(@)==1)]", 9),
            ("$. a", 4),
            ("$[01]", 2),
            ("$[0 2]", 2),
            ("$[?true]", 7),
            ("$[?length(@)]", 12),
            ("$[?@.*==1]", 8),
            ("$[?1==@..a]", 10),
            ("$[?length(@[0,1])==1]", 16),
            ("$[?match(@,'(?i)a')]", 18),
        ];
        for (text, expected_offset) in cases {
            let error = parse_path(text).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::Syntax, "{text}");
            assert_eq!(error.offset, expected_offset, "{text}");
        }
    }

    #[test]
    fn parse_enforces_limits() {
        // Each path consists of the prefix, the maximum number of repetitions, and the suffix.
        let cases = [
            ("$", ".a", MAX_NESTING_DEPTH, ""),
            ("$", "..a", MAX_DESCENDANT_SEGMENTS, ""),
            ("$", "[0,1]", MAX_UNION_COMBINATIONS.ilog2() as usize, ""),
            ("$[?", "!", MAX_FILTER_DEPTH - 1, "@]"),
        ];
        for (prefix, repeated, max_count, suffix) in cases {
            let at_limit = format!("{prefix}{}{suffix}", repeated.repeat(max_count));
            assert!(parse_path(&at_limit).is_ok(), "{at_limit}");

            let over_limit = format!("{prefix}{}{suffix}", repeated.repeat(max_count + 1));
            let error = parse_path(&over_limit).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::LimitExceeded, "{over_limit}");
        }
    }
}
