//! Rejects Jinja source with too many operators in one expression, before it is compiled.
//!
//! MiniJinja compiles a chain of operators recursively, so a long chain would overflow the stack.

use std::sync::LazyLock;

use minijinja::{Error, ErrorKind};
use regex::Regex;

use crate::limits::MAX_OPERATOR_COUNT;

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").expect("the regex is valid"));

/// Matches string literals too, in order to skip the operator characters inside them.
static STRING_OR_OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""[^"]*"|'[^']*'|[-+*/%~|.(\[]|(?-u:\b)(and|or|not|if|is)(?-u:\b)"#)
        .expect("the regex is valid")
});

/// The source of this module's errors, which distinguishes them from other syntax errors.
#[derive(Debug, thiserror::Error)]
#[error("the number of operators in one expression exceeds the limit of {MAX_OPERATOR_COUNT}")]
pub(super) struct OperatorLimitError;

/// Applies [`check_expression_operators`] to each `{{ }}` and `{% %}` tag of `template`.
pub(super) fn check_template_operators(template: &str) -> Result<(), Error> {
    if is_too_short_to_exceed_limit(template) {
        return Ok(());
    }
    for tag in TAG.find_iter(template) {
        check_expression_operators(tag.as_str())?;
    }
    Ok(())
}

/// Fails if `expression` contains more than [`MAX_OPERATOR_COUNT`] operators.
pub(super) fn check_expression_operators(expression: &str) -> Result<(), Error> {
    if is_too_short_to_exceed_limit(expression) {
        return Ok(());
    }
    let operator_count = STRING_OR_OPERATOR
        .find_iter(expression)
        .filter(|token| !token.as_str().starts_with(['"', '\'']))
        .count();
    if operator_count > MAX_OPERATOR_COUNT {
        let error = Error::new(ErrorKind::SyntaxError, OperatorLimitError.to_string());
        return Err(error.with_source(OperatorLimitError));
    }
    Ok(())
}

/// Each operator takes at least one byte, so most sources need no regex search.
fn is_too_short_to_exceed_limit(source: &str) -> bool {
    source.len() <= MAX_OPERATOR_COUNT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn check_counts_operators_per_tag() {
        let at_limit = format!("1{}", "+1".repeat(MAX_OPERATOR_COUNT));
        let cases = [
            (format!("{{{{ {at_limit} }}}}"), true),
            (format!("{{{{ {at_limit} }}}}{{{{ {at_limit} }}}}"), true),
            (format!("{{{{ '{at_limit}+1' }}}}"), true),
            (format!("{at_limit}+1"), true),
            (format!("{{{{ {at_limit}+1 }}}}"), false),
            (format!("{{% if not {at_limit} %}}"), false),
        ];
        for (template, is_accepted) in cases {
            let result = check_template_operators(&template);
            assert_eq!(result.is_ok(), is_accepted, "{template}");
        }
    }
}
