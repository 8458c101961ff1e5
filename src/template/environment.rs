//! The shared MiniJinja environment, and the functions that compile source text in it.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, Expression, Template, UndefinedBehavior, Value};

use super::operand_check::{self, SourceKind};
use super::operator_limit::{check_expression_operators, check_template_operators};
use super::{builtin_overrides, functions};
use crate::limits::MAX_TEMPLATE_FUEL;

/// MiniJinja's limit on the depth of macro calls and recursive loops.
const RECURSION_LIMIT: usize = 100;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(build_environment);

/// Compiles `template`, unless one of its tags exceeds the operator limit.
pub(super) fn compile_template(template: &str) -> Result<Template<'_, '_>, Error> {
    check_template_operators(template)?;
    ENVIRONMENT.template_from_str(template)
}

/// Compiles `expression`, unless it exceeds the operator limit.
pub(super) fn compile_expression(expression: &str) -> Result<Expression<'_, '_>, Error> {
    check_expression_operators(expression)?;
    ENVIRONMENT.compile_expression(expression)
}

/// Applies [`operand_check::check_source`] in the shared environment.
pub(super) fn check_operand_types(
    source: &str,
    kind: SourceKind,
    variables: &Value,
) -> Result<(), Error> {
    operand_check::check_source(&ENVIRONMENT, source, kind, variables)
}

fn build_environment() -> Environment<'static> {
    let syntax = SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .build()
        .expect("the default delimiters are valid");
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_TEMPLATE_FUEL));
    environment.set_recursion_limit(RECURSION_LIMIT);
    // Debug mode attaches variable values, which may be Secret data, to errors.
    environment.set_debug(false);
    environment.set_syntax(syntax);
    builtin_overrides::register_overrides(&mut environment);
    functions::register_functions(&mut environment);
    operand_check::register_operand_checks(&mut environment);
    environment
}
