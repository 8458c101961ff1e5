//! Computes the value that a task writes from the values of its sources.

use crate::diagnostic::Diagnostic;
use crate::engine::coerce;
use crate::engine::model::{ReadError, SourceValue, Task, taint};
use crate::engine::source::{SourceReader, read_source};
use crate::engine::templates::{RenderedField, build_template_error, render_field};
use crate::engine::value_cache::{Computation, ComputedValue};
use crate::rules::{Operation, RuleSyntax};
use crate::template;
use crate::yaml::{Node, Text};

/// Returns the value of `task`, from the cache if another task has computed it.
pub(super) fn compute_value<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
) -> Result<ComputedValue, ReadError> {
    let context = reader.context;
    let target = &context.resources[task.target];
    let computation = Computation::from_task(task, target, &context.input);
    context
        .computed_values
        .get_or_compute(computation, || apply_operation(reader, task))
}

/// Reads the sources of `task`, and applies the operation of its rule.
fn apply_operation<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
) -> Result<ComputedValue, ReadError> {
    let source = match (&task.rule().operation, &task.template) {
        (Operation::Render(matrix), Some(template)) => {
            let RenderedField { source, segments } = render_field(reader, task, template, matrix)?;
            return Ok(ComputedValue {
                source,
                template_output: Some(segments),
            });
        }
        (Operation::Render(_) | Operation::Generate(_), _) => {
            return Err(Diagnostic::error("the rule has no template to render").into());
        }
        (Operation::Copy { transform }, _) => {
            let mut source = read_source(reader, task, 0)?;
            if let Some(expression) = transform {
                source.value = apply_transform(task, expression, &source, None)?;
            }
            source
        }
        (Operation::Update { .. }, _) => read_source(reader, task, 0)?,
        (Operation::Join(literals), _) => join_sources(reader, task, literals)?,
    };
    if task.syntax() == RuleSyntax::KptComment && source.value.is_collection() {
        return Err(Diagnostic::error(format!(
            "a comment can only fill a scalar, and its source is {}",
            source.value.type_name()
        ))
        .with_help("use the annotation for maps and lists")
        .into());
    }
    Ok(ComputedValue {
        source,
        template_output: None,
    })
}

/// Concatenates `literals`, with the value of one source between each two.
fn join_sources<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    literals: &[Text],
) -> Result<SourceValue, ReadError> {
    let mut joined = SourceValue::default();
    let mut text = literals[0].to_string();
    for (source_index, literal) in literals[1..].iter().enumerate() {
        let source = read_source(reader, task, source_index)?;
        text.push_str(&coerce::convert_to_text(&source.value, task.syntax())?);
        text.push_str(literal);
        taint::add_taints(&mut joined.taints, &source.taints);
        joined.read_fields.extend(source.read_fields);
    }
    joined.value = text.into();
    Ok(joined)
}

/// Evaluates `expression` with `source` as the variable `value`, and with the variable `current`.
pub(super) fn apply_transform(
    task: &Task,
    expression: &Text,
    source: &SourceValue,
    current: Option<Node>,
) -> Result<Node, Diagnostic> {
    let value = coerce::decode_utf8_bytes(source.value.clone());
    let mut variables = Node::from_iter([("value", value)]);
    if let Some(current) = current {
        *variables.entry("current") = current;
    }
    template::evaluate(expression, &variables).map_err(|error| {
        let as_template = format!("{{{{ {expression} }}}}");
        let variable_paths = template::find_variable_paths(&as_template).unwrap_or_default();
        build_template_error(error, &variable_paths, &variables)
            .with_context("transform")
            .with_span(task.find_span("transform"))
    })
}
