//! Parses and evaluates Kubernetes label selectors, such as `tier in (web, edge), !canary`.
//!
//! A [`LabelSelector`] works on any string map, so it also implements `annotationSelector`.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::yaml::{Node, to_plain_string};

/// Requirements that must all be met. An empty selector matches everything.
#[derive(Debug)]
pub(super) struct LabelSelector {
    requirements: Vec<Requirement>,
}

/// One comma-separated part of a selector.
#[derive(Debug)]
struct Requirement {
    key: String,
    condition: Condition,
}

/// The condition on the value of one label.
#[derive(Debug)]
enum Condition {
    /// `key`
    Exists,
    /// `!key`
    DoesNotExist,
    /// `key=value`, `key==value` or `key in (a, b)`
    In(Vec<String>),
    /// `key!=value` or `key notin (a, b)`. An absent label meets this condition.
    NotIn(Vec<String>),
    /// `key>1`
    GreaterThan(i64),
    /// `key<1`
    LessThan(i64),
}

impl LabelSelector {
    /// Parses `text`. A blank text gives the empty selector.
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let mut requirements = Vec::new();
        if text.trim().is_empty() {
            return Ok(Self { requirements });
        }
        for requirement_text in split_requirements(text) {
            let Some(requirement) = parse_requirement(requirement_text.trim()) else {
                return Err(build_syntax_error(text));
            };
            requirements.push(requirement);
        }
        Ok(Self { requirements })
    }

    /// Returns whether the map `labels` meets all requirements. `None` counts as an empty map.
    pub fn matches(&self, labels: Option<&Node>) -> bool {
        self.requirements.iter().all(|requirement| {
            let value = labels
                .and_then(|labels| labels.get(&requirement.key))
                .map(to_plain_string);
            requirement.condition.matches(value.as_deref())
        })
    }

    /// The key of each requirement.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.requirements
            .iter()
            .map(|requirement| requirement.key.as_str())
    }

    /// The key and value of each requirement that allows exactly one value.
    pub fn required_values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.requirements
            .iter()
            .filter_map(|Requirement { key, condition }| match condition {
                Condition::In(values) if values.len() == 1 => {
                    Some((key.as_str(), values[0].as_str()))
                }
                _ => None,
            })
    }
}

impl Condition {
    /// Tests a label's `value`, which is `None` if the label is absent.
    fn matches(&self, value: Option<&str>) -> bool {
        let Some(value) = value else {
            return matches!(self, Self::DoesNotExist | Self::NotIn(_));
        };
        match self {
            Self::Exists => true,
            Self::DoesNotExist => false,
            Self::In(allowed) => allowed.iter().any(|candidate| candidate == value),
            Self::NotIn(excluded) => excluded.iter().all(|candidate| candidate != value),
            Self::GreaterThan(bound) => value.parse().is_ok_and(|number: i64| number > *bound),
            Self::LessThan(bound) => value.parse().is_ok_and(|number: i64| number < *bound),
        }
    }
}

/// Splits `text` at the commas that are not inside parentheses.
fn split_requirements(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut part_start = 0;
    let mut is_in_parentheses = false;
    for (offset, character) in text.char_indices() {
        match character {
            '(' => is_in_parentheses = true,
            ')' => is_in_parentheses = false,
            ',' if !is_in_parentheses => {
                parts.push(&text[part_start..offset]);
                part_start = offset + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[part_start..]);
    parts
}

/// Parses `!key`, `key`, or a key followed by an operator and its operand.
fn parse_requirement(text: &str) -> Option<Requirement> {
    let requirement = if let Some(key) = text.strip_prefix('!') {
        Requirement {
            key: parse_word(key)?,
            condition: Condition::DoesNotExist,
        }
    } else {
        let condition_text = text.trim_start_matches(is_word_character);
        let key = &text[..text.len() - condition_text.len()];
        Requirement {
            key: key.to_owned(),
            condition: parse_condition(condition_text.trim_start())?,
        }
    };
    if requirement.key.is_empty() {
        return None;
    }
    Some(requirement)
}

/// Parses the text after a key.
fn parse_condition(text: &str) -> Option<Condition> {
    let condition = if text.is_empty() {
        Condition::Exists
    } else if let Some(operand) = text.strip_prefix("==").or_else(|| text.strip_prefix('=')) {
        Condition::In(vec![parse_word(operand)?])
    } else if let Some(operand) = text.strip_prefix("!=") {
        Condition::NotIn(vec![parse_word(operand)?])
    } else if let Some(operand) = text.strip_prefix('>') {
        Condition::GreaterThan(operand.trim().parse().ok()?)
    } else if let Some(operand) = text.strip_prefix('<') {
        Condition::LessThan(operand.trim().parse().ok()?)
    } else if let Some(operand) = text.strip_prefix("notin") {
        Condition::NotIn(parse_value_set(operand)?)
    } else {
        Condition::In(parse_value_set(text.strip_prefix("in")?)?)
    };
    Some(condition)
}

/// Parses `(a, b)`.
fn parse_value_set(text: &str) -> Option<Vec<String>> {
    let values = text.trim().strip_circumfix('(', ')')?;
    values.split(',').map(parse_word).collect()
}

/// Parses a key or a value, which may be empty, and removes the whitespace around it.
fn parse_word(text: &str) -> Option<String> {
    let word = text.trim();
    if !word.chars().all(is_word_character) {
        return None;
    }
    Some(word.to_owned())
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_' | '.' | '/')
}

fn build_syntax_error(text: &str) -> Diagnostic {
    Diagnostic::error(format!("`{text}` is not a valid label selector"))
        .with_kind(DiagnosticKind::Syntax)
        .with_help(
            "write comma-separated requirements such as `key=value`, `key!=value`, \
             `key in (a, b)`, `key` or `!key`",
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn matches_evaluates_each_operator() {
        let labels = parse_single_document("{tier: web, example.com/rank: 2, note: ''}").unwrap();
        let cases = [
            (" ", true),
            ("tier", true),
            ("zone", false),
            ("!zone", true),
            ("! tier", false),
            ("tier=web", true),
            ("tier == web", true),
            ("tier=db", false),
            ("note=", true),
            ("tier!=web", false),
            ("zone!=a", true),
            ("tier in (db, web)", true),
            ("zone in (a)", false),
            ("tier notin (db,web)", false),
            ("zone notin (a)", true),
            ("example.com/rank=2", true),
            ("example.com/rank>1", true),
            ("example.com/rank>2", false),
            ("example.com/rank < 3", true),
            ("tier<3", false),
            ("zone<3", false),
            ("tier in (db, web), !zone", true),
            ("tier in (db, web), zone", false),
        ];
        for (text, expected) in cases {
            let selector = LabelSelector::parse(text).unwrap();
            assert_eq!(selector.matches(Some(&labels)), expected, "{text}");
        }
    }

    #[test]
    fn matches_treats_missing_map_as_empty() {
        for (text, expected) in [("tier", false), ("!tier", true), ("tier!=web", true)] {
            let selector = LabelSelector::parse(text).unwrap();
            assert_eq!(selector.matches(None), expected, "{text}");
        }
    }

    #[test]
    fn parse_rejects_invalid_requirements() {
        let texts = [
            "!", "=web", "a,", "a b", "!a=b", "a=b c", "a===b", "a>b", "a in b", "a in (b",
        ];
        for text in texts {
            let error = LabelSelector::parse(text).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::Syntax, "{text}");
        }
    }

    #[test]
    fn required_values_lists_only_single_value_requirements() {
        let selector = LabelSelector::parse("a=1, b in (2), c in (3, 4), d!=5, e").unwrap();
        let required_values: Vec<_> = selector.required_values().collect();
        assert_eq!(required_values, [("a", "1"), ("b", "2")]);
        assert_eq!(Vec::from_iter(selector.keys()), ["a", "b", "c", "d", "e"]);
    }
}
