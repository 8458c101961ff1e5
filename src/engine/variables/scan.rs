//! Finds the references to variables in a string.

use crate::config::VariableSyntax;
use crate::rules::measure_variable_name;

/// The deepest nesting of defaults, as in `${A:-${B:-text}}`.
const MAX_DEFAULT_DEPTH: usize = 16;

/// A substring of the scanned text. The parts of a text follow each other without gaps.
#[derive(Debug, PartialEq)]
pub enum Part<'t> {
    Literal(&'t str),
    /// Doubled `$`s, which stand for `value`.
    Escape {
        text: &'t str,
        value: &'t str,
    },
    Reference(Reference<'t>),
    /// A `${` that starts no valid reference, up to the next `}` or whitespace.
    Malformed(&'t str),
}

/// `$(NAME)`, or `${NAME}` with an optional default.
#[derive(Debug, PartialEq)]
pub struct Reference<'t> {
    /// The whole reference, with its `$` and brackets.
    pub text: &'t str,
    pub syntax: VariableSyntax,
    pub name: &'t str,
    /// The text after `:-` or `:=`.
    pub default: Option<Vec<Part<'t>>>,
}

/// Tells references from text that only looks like one.
pub trait ReferenceFilter {
    /// Whether `${` has a meaning in the text.
    fn has_shell_syntax(&self) -> bool;

    /// Whether `$(name)` is a reference.
    fn has_kustomize_variable(&self, name: &str) -> bool;

    /// Whether `text` starts with the token of another rule, which takes precedence.
    fn starts_with_token(&self, text: &str) -> bool;
}

/// Whether `text` contains `${` or `$(`.
pub fn may_contain_reference(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'$', bytes)
        .any(|offset| matches!(bytes.get(offset + 1), Some(b'{' | b'(')))
}

/// Splits `text` into parts, in linear time.
pub fn scan_text<'t>(text: &'t str, filter: &impl ReferenceFilter) -> Vec<Part<'t>> {
    let mut scanner = Scanner {
        text,
        offset: 0,
        filter,
    };
    scanner.scan_parts(0)
}

impl<'t> Part<'t> {
    /// Calls `visit` for this part, if it is a reference, and for the references in its default.
    pub fn visit_references(&self, visit: &mut impl FnMut(&Reference<'t>)) {
        if let Self::Reference(reference) = self {
            visit(reference);
            for part in reference.default.iter().flatten() {
                part.visit_references(visit);
            }
        }
    }
}

struct Scanner<'t, 'f, Filter> {
    text: &'t str,
    offset: usize,
    filter: &'f Filter,
}

impl<'t, Filter: ReferenceFilter> Scanner<'t, '_, Filter> {
    /// Scans to the end of the text or, inside `depth` defaults, to the next `}`.
    fn scan_parts(&mut self, depth: usize) -> Vec<Part<'t>> {
        let text = self.text;
        let mut parts = Vec::new();
        let mut literal_start = self.offset;
        loop {
            let rest = &text[self.offset..];
            let distance =
                rest.find(|character| character == '$' || (character == '}' && depth > 0));
            self.offset += distance.unwrap_or(rest.len());
            let start = self.offset;
            let dollar_count = text[start..]
                .bytes()
                .take_while(|byte| *byte == b'$')
                .count();
            self.offset += dollar_count;
            if dollar_count > 0 && !self.is_at_reference(dollar_count) {
                continue;
            }
            if literal_start < start {
                parts.push(Part::Literal(&text[literal_start..start]));
            }
            if dollar_count == 0 {
                return parts;
            }
            let pair_count = dollar_count / 2;
            let is_escaped = dollar_count.is_multiple_of(2);
            if is_escaped {
                // With its bracket and name, an escape is distinct enough to be found again.
                self.offset +=
                    1 + measure_variable_name(&text[self.offset + 1..], VariableSyntax::Shell);
            }
            if pair_count > 0 {
                let end = if is_escaped {
                    self.offset
                } else {
                    self.offset - 1
                };
                parts.push(Part::Escape {
                    text: &text[start..end],
                    value: &text[start + pair_count..end],
                });
            }
            if !is_escaped {
                parts.push(self.scan_reference(depth));
            }
            literal_start = self.offset;
        }
    }

    /// Whether the `dollar_count` `$`s before the offset start a reference or an escaped one.
    fn is_at_reference(&self, dollar_count: usize) -> bool {
        let rest = &self.text[self.offset..];
        let is_reference = match rest.strip_prefix('(') {
            Some(rest) => {
                let (name, rest) =
                    rest.split_at(measure_variable_name(rest, VariableSyntax::Kustomize));
                rest.starts_with(')') && self.filter.has_kustomize_variable(name)
            }
            None => rest.starts_with('{') && self.filter.has_shell_syntax(),
        };
        is_reference
            && ![1, dollar_count].iter().any(|count| {
                self.filter
                    .starts_with_token(&self.text[self.offset - count..])
            })
    }

    /// Scans the reference whose opening bracket is at the offset.
    fn scan_reference(&mut self, depth: usize) -> Part<'t> {
        let text = self.text;
        let start = self.offset - 1;
        let (syntax, closing_bracket) = match text.as_bytes()[self.offset] {
            b'(' => (VariableSyntax::Kustomize, ')'),
            _ => (VariableSyntax::Shell, '}'),
        };
        let rest = &text[start + 2..];
        let (name, rest) = rest.split_at(measure_variable_name(rest, syntax));
        self.offset = start + 2 + name.len();

        let mut default = None;
        if depth < MAX_DEFAULT_DEPTH && (rest.starts_with(":-") || rest.starts_with(":=")) {
            self.offset += 2;
            default = Some(self.scan_parts(depth + 1));
        }
        let rest = &text[self.offset..];
        if name.is_empty() || !rest.starts_with(closing_bracket) {
            let distance =
                rest.find(|character: char| character == '}' || character.is_whitespace());
            self.offset += distance.unwrap_or(rest.len());
            self.offset += usize::from(text[self.offset..].starts_with('}'));
            return Part::Malformed(&text[start..self.offset]);
        }
        self.offset += 1;
        Part::Reference(Reference {
            text: &text[start..self.offset],
            syntax,
            name,
            default,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct BothSyntaxes;

    impl ReferenceFilter for BothSyntaxes {
        fn has_shell_syntax(&self) -> bool {
            true
        }

        fn has_kustomize_variable(&self, name: &str) -> bool {
            name == "DB"
        }

        fn starts_with_token(&self, text: &str) -> bool {
            text.starts_with("${my.token}")
        }
    }

    fn describe_parts(parts: &[Part]) -> String {
        let descriptions = parts.iter().map(|part| match part {
            Part::Literal(text) => text.to_string(),
            Part::Escape { value, .. } => format!("<escape {value}>"),
            Part::Malformed(text) => format!("<malformed {text}>"),
            Part::Reference(Reference { name, default, .. }) => match default {
                Some(default) => format!("<{name} or {}>", describe_parts(default)),
                None => format!("<{name}>"),
            },
        });
        descriptions.collect()
    }

    #[test]
    fn scan_text_finds_references_and_escapes() {
        let cases = [
            ("é${A}-$(DB)é", "é<A>-<DB>é"),
            (
                "$A $$ $ $(POD_IP) $$(POD_IP) $(DB",
                "$A $$ $ $(POD_IP) $$(POD_IP) $(DB",
            ),
            ("$(echo $(DB))", "$(echo <DB>)"),
            ("$${A} $$(DB)", "<escape ${A>} <escape $(DB>)"),
            ("$$${A}", "<escape $><A>"),
            ("$$$${A}", "<escape $${A>}"),
            ("$${#A[@]}", "<escape ${>#A[@]}"),
            ("${A:-a b}${B:=}", "<A or a b><B or >"),
            ("${A:-x${B:-y}z}}", "<A or x<B or y>z>}"),
            ("${my.token} ${a.b}", "${my.token} <malformed ${a.b}>"),
            (
                "${A,,} ${1} ${}",
                "<malformed ${A,,}> <malformed ${1}> <malformed ${}>",
            ),
            ("${A:-x", "<malformed ${A:-x>"),
            ("${", "<malformed ${>"),
        ];
        for (text, expected) in cases {
            assert_eq!(describe_parts(&scan_text(text, &BothSyntaxes)), expected);
        }
    }

    #[test]
    fn scan_text_limits_the_nesting_of_defaults() {
        let text = "${A:-".repeat(100_000) + &"}".repeat(100_000);
        assert!(describe_parts(&scan_text(&text, &BothSyntaxes)).contains("<malformed"));
    }
}
