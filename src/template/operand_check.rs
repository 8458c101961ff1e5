//! Rejects operands for which MiniJinja gives a wrong result without an error.
//!
//! `"4" * 2` is `44`, every string is greater than every number, and bytes become text with
//! replacement characters. MiniJinja has no hook for operators. So source that has such an operator
//! runs a second time, with a call of [`check_operands`] before each of these instructions.

use std::collections::BTreeMap;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::value::{Value, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind};

use crate::limits::MAX_NESTING_DEPTH;

/// Not an identifier, so that no template can call the filter.
const CHECK_FILTER: &str = "<operands>";

/// The filters that process bytes without converting them to text.
const BYTE_FILTERS: [&str; 6] = ["b64encode", "b64decode", "sha256", "length", "default", "d"];

/// The filters that serialize nested values.
const SERIALIZING_FILTERS: [&str; 3] = ["to_json", "tojson", "to_yaml"];

/// The source of this module's errors.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum OperandError {
    #[error("one operand is a string and the other is a number")]
    StringAndNumber,
    #[error("bytes that are not UTF-8 cannot be used as text")]
    BytesAsText,
}

impl OperandError {
    /// Classifies `error`, including MiniJinja's own error for `"4" + 1`.
    pub fn from_error(error: &Error) -> Option<Self> {
        let own_error = std::error::Error::source(error).and_then(|source| source.downcast_ref());
        let detail = error.detail().unwrap_or_default();
        if detail.ends_with("string and number") || detail.ends_with("number and string") {
            return Some(Self::StringAndNumber);
        }
        own_error.copied()
    }

    /// Returns the fix for the error.
    pub fn get_help(self) -> &'static str {
        match self {
            Self::StringAndNumber => {
                "convert the string with `| int` or `| float`, as in `value | int * 2`; to \
                 concatenate, use `~`"
            }
            Self::BytesAsText => "write the bytes to a base64 field, or apply `| b64encode`",
        }
    }
}

impl From<OperandError> for Error {
    fn from(error: OperandError) -> Self {
        Self::new(ErrorKind::InvalidOperation, error.to_string()).with_source(error)
    }
}

/// Whether Jinja source has `{{ }}` delimiters.
#[derive(Clone, Copy)]
pub(super) enum SourceKind {
    Template,
    Expression {
        /// Whether some variable is or contains bytes.
        has_bytes: bool,
    },
}

/// Installs the filter that instrumented code calls, and strict versions of the ordering tests.
pub(super) fn register_operand_checks(environment: &mut Environment) {
    environment.add_filter(CHECK_FILTER, check_operands);
    let mut add_tests = |names: &[&'static str], test: fn(&Value, &Value) -> bool| {
        for name in names {
            environment.add_test(*name, move |left: &Value, right: &Value| {
                check_same_type(left, right).map(|()| test(left, right))
            });
        }
    };
    add_tests(&["lt", "lessthan", "<"], |left, right| left < right);
    add_tests(&["le", "<="], |left, right| left <= right);
    add_tests(&["gt", "greaterthan", ">"], |left, right| left > right);
    add_tests(&["ge", ">="], |left, right| left >= right);
}

/// Fails if `source`, which has run successfully with `variables`, has a rejected operand.
pub(super) fn check_source<'s>(
    environment: &'s Environment<'s>,
    source: &'s str,
    kind: SourceKind,
    variables: &Value,
) -> Result<(), Error> {
    // Only a `transform` has variables that contain bytes.
    let may_have_bytes =
        source.contains("b64decode") || matches!(kind, SourceKind::Expression { has_bytes: true });
    if !may_have_bytes && !source.contains(['*', '<', '>']) {
        return Ok(());
    }
    let name = "<string>";
    let mut generator = CodeGenerator::new(name, source);
    match kind {
        SourceKind::Expression { .. } => generator.compile_expr(&machinery::parse_expr(source)?),
        SourceKind::Template => {
            let syntax = environment.syntax().clone();
            generator.compile_stmt(&machinery::parse(source, name, syntax)?);
        }
    }
    let (mut instructions, mut blocks): (_, BTreeMap<_, _>) = generator.finish();
    let mut check_count = insert_checks(&mut instructions, may_have_bytes);
    for block in blocks.values_mut() {
        check_count += insert_checks(block, may_have_bytes);
    }
    if check_count > 0 {
        let mut discarded_output = String::new();
        machinery::eval(
            environment,
            &instructions,
            variables.clone(),
            &blocks,
            &mut machinery::make_string_output(&mut discarded_output),
            AutoEscape::None,
        )?;
    }
    Ok(())
}

/// What [`check_operands`] verifies.
#[derive(Clone, Copy)]
enum Check {
    SameType,
    NoBytes,
    NoNestedBytes,
}

/// Replaces each instruction that needs a check by a jump to appended code, so that no jump target
/// moves. That code checks the operands, runs the instruction and jumps back. Returns their number.
fn insert_checks(instructions: &mut Instructions, may_have_bytes: bool) -> usize {
    let length = (0..).take_while(|index| instructions.get(*index).is_some());
    let length = length.count() as u32;
    // The original code must not run on into the appended code.
    instructions.add(Instruction::Jump(u32::MAX));
    let mut check_count = 0;
    for index in 0..length {
        let Some((check, operand_count)) = select_check(instructions, index) else {
            continue;
        };
        if !may_have_bytes && !matches!(check, Check::SameType) {
            continue;
        }
        let span = instructions.get_span(index).unwrap_or_default();
        let start = instructions.add(Instruction::BuildList(Some(operand_count)));
        let instruction = instructions.get_mut(index).expect("`index` is in range");
        let original = std::mem::replace(instruction, Instruction::Jump(start));
        for instruction in [
            Instruction::LoadConst(Value::from(check as u8)),
            // The last argument disables the cache of filter lookups.
            Instruction::ApplyFilter(CHECK_FILTER, Some(2), !0),
            Instruction::UnpackList(operand_count),
            original,
            Instruction::Jump(index + 1),
        ] {
            instructions.add_with_span(instruction, span);
        }
        check_count += 1;
    }
    check_count
}

/// Returns the check that the instruction at `index` needs, and the number of its operands.
fn select_check(instructions: &Instructions, index: u32) -> Option<(Check, usize)> {
    match instructions.get(index)? {
        Instruction::Mul if repeats_string_literal(instructions, index) => None,
        Instruction::Mul
        | Instruction::Lt
        | Instruction::Lte
        | Instruction::Gt
        | Instruction::Gte => Some((Check::SameType, 2)),
        // MiniJinja does not export the type of the operator.
        Instruction::CompareAndPreserve(operator) => match format!("{operator:?}").as_str() {
            "Lt" | "Lte" | "Gt" | "Gte" => Some((Check::SameType, 2)),
            _ => None,
        },
        Instruction::StringConcat => Some((Check::NoBytes, 2)),
        Instruction::ApplyFilter(name, ..) if BYTE_FILTERS.contains(name) => None,
        Instruction::ApplyFilter(name, Some(count), _) if SERIALIZING_FILTERS.contains(name) => {
            Some((Check::NoNestedBytes, usize::from(*count)))
        }
        Instruction::ApplyFilter(_, Some(count), _) => Some((Check::NoBytes, usize::from(*count))),
        _ => None,
    }
}

/// Returns whether the multiplication at `index` has a string literal, as in `'-' * width`.
fn repeats_string_literal(instructions: &Instructions, index: u32) -> bool {
    let Some(span) = instructions.get_span(index) else {
        return false;
    };
    let range = span.start_offset as usize..span.end_offset as usize;
    let expression = instructions.source().get(range).unwrap_or_default();
    expression.starts_with(['"', '\'']) || expression.ends_with(['"', '\''])
}

/// Applies the [`Check`] with the number `check` to `operands`. Returns them in reverse order,
/// because unpacking a list reverses it.
fn check_operands(mut operands: Vec<Value>, check: u8) -> Result<Vec<Value>, Error> {
    if check == Check::SameType as u8 {
        check_same_type(&operands[0], &operands[1])?;
    } else {
        let is_nested = check == Check::NoNestedBytes as u8;
        let depth = if is_nested { MAX_NESTING_DEPTH } else { 0 };
        if operands.iter().any(|operand| has_bytes(operand, depth)) {
            return Err(OperandError::BytesAsText.into());
        }
    }
    operands.reverse();
    Ok(operands)
}

fn check_same_type(left: &Value, right: &Value) -> Result<(), Error> {
    match (left.kind(), right.kind()) {
        (ValueKind::String, ValueKind::Number) | (ValueKind::Number, ValueKind::String) => {
            Err(OperandError::StringAndNumber.into())
        }
        _ => Ok(()),
    }
}

/// Returns whether `value`, or a descendant at most `depth` levels below it, is bytes.
fn has_bytes(value: &Value, depth: usize) -> bool {
    let mut children = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Bytes => true,
        ValueKind::Seq if depth > 0 => children.any(|child| has_bytes(&child, depth - 1)),
        ValueKind::Map if depth > 0 => {
            children.any(|key| has_bytes(&value.get_item(&key).unwrap_or_default(), depth - 1))
        }
        _ => false,
    }
}
