//! Replacements for MiniJinja's built-in filters, formatter and string methods.
//!
//! They have two purposes: to match the arguments and results of Jinja2, and to reject undefined
//! values where MiniJinja would treat them as empty even in strict mode.

use minijinja::value::{Kwargs, Rest, Value, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, Output, State, filters};
use minijinja_contrib::pycompat;

use super::functions::BYTES_PER_FUEL_UNIT;
use super::operand_check::OperandError;
use crate::limits::MAX_NESTING_DEPTH;

/// The default of the `width` parameter of `indent`.
const DEFAULT_INDENT_WIDTH: usize = 4;

/// Wraps each named built-in filter so that it rejects undefined values in its arguments, starting
/// at the index `first_checked_argument`. The filter's input is argument 0.
///
/// This is a macro because every filter function has a different type.
macro_rules! add_strict_filters {
    ($environment:ident, first_checked_argument = $first_index:literal, [$($name:ident),*]) => {$(
        $environment.add_filter(
            stringify!($name),
            |state: &mut State, arguments: Rest<ValueOrKwargs>| {
                let arguments = arguments.into_values();
                for argument in arguments.iter().skip($first_index) {
                    check_fully_defined(state, argument, 0)?;
                }
                Value::from_function(filters::$name).call(state, &arguments)
            },
        );
    )*};
}

/// Installs the overrides in `environment`.
pub(super) fn register_overrides(environment: &mut Environment) {
    add_strict_filters!(
        environment,
        first_checked_argument = 0,
        [join, urlencode, format, string, sum, min, max, sort, unique]
    );
    // The input of these filters may contain undefined elements, as in `select('defined')`.
    add_strict_filters!(
        environment,
        first_checked_argument = 1,
        [select, reject, selectattr, rejectattr]
    );
    environment.set_formatter(format_value);
    environment.set_unknown_method_callback(call_python_method);
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment.add_filter("indent", indent);
    environment.add_filter("int", int);
    environment.add_filter("truncate", truncate);
}

/// Prints `value`, unless it is a collection that contains an undefined value.
fn format_value(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    // Strict mode already handles a `value` that is itself undefined.
    if !value.is_undefined() {
        check_fully_defined(state, value, 0)?;
    }
    minijinja::escape_formatter(output, state, value)
}

/// Fails if `value`, which is at nesting level `depth`, is or contains an undefined value, or
/// bytes, which have no text.
///
/// Each child costs one unit of fuel, because shared children can make a value exponentially large.
fn check_fully_defined(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    let kind = value.kind();
    if kind == ValueKind::Undefined {
        return Err(ErrorKind::UndefinedError.into());
    }
    if kind == ValueKind::Bytes {
        return Err(OperandError::BytesAsText.into());
    }
    if depth > MAX_NESTING_DEPTH {
        return Err(ErrorKind::OutOfFuel.into());
    }
    if !matches!(kind, ValueKind::Seq | ValueKind::Map) {
        return Ok(());
    }
    for element_or_key in value.try_iter()? {
        let child = if kind == ValueKind::Map {
            value.get_item(&element_or_key)?
        } else {
            element_or_key
        };
        state.consume_fuel(1)?;
        check_fully_defined(state, &child, depth + 1)?;
    }
    Ok(())
}

/// Calls a Python method of a string, list or map, such as `startswith` or `items`.
fn call_python_method(
    state: &mut State,
    receiver: &Value,
    method_name: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    for argument in arguments {
        check_fully_defined(state, argument, 0)?;
    }
    if method_name == "rsplit"
        && let Some(text) = receiver.as_str()
    {
        return rsplit(text, arguments);
    }
    pycompat::unknown_method_callback(state, receiver, method_name, arguments)
}

/// Python's `str.rsplit(sep, maxsplit)`.
fn rsplit(text: &str, arguments: &[Value]) -> Result<Value, Error> {
    let (separator, max_split_count): (&str, Option<usize>) = from_args(arguments)?;
    let max_part_count = max_split_count.map_or(usize::MAX, |count| count.saturating_add(1));
    let reversed_parts: Vec<_> = text.rsplitn(max_part_count, separator).collect();
    Ok(reversed_parts.into_iter().rev().collect())
}

/// Jinja2's `default(default_value='', boolean=False)`.
fn default(value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let kwargs = convert_to_kwargs(&["default_value", "boolean"], arguments)?;
    let default_value = if kwargs.has("default_value") {
        kwargs.get("default_value")?
    } else {
        Value::from("")
    };
    let replaces_falsy_value = kwargs.get::<Option<bool>>("boolean")?.unwrap_or(false);
    kwargs.assert_all_used()?;
    if value.is_undefined() || (replaces_falsy_value && !value.is_true()) {
        return Ok(default_value);
    }
    Ok(value.clone())
}

/// Jinja2's `indent(width, first, blank)`, which keeps a trailing newline.
fn indent(
    state: &mut State,
    text: String,
    arguments: Rest<ValueOrKwargs>,
) -> Result<String, Error> {
    let kwargs = convert_to_kwargs(&["width", "first", "blank"], arguments)?;
    let width: Option<usize> = kwargs.get("width")?;
    // The fuel is charged before allocating, for the worst case of one line per byte.
    let fuel_per_line = width.unwrap_or(DEFAULT_INDENT_WIDTH) / BYTES_PER_FUEL_UNIT;
    state.consume_fuel(fuel_per_line.saturating_mul(text.len()) as u64)?;

    let mut indented = Value::from_function(filters::indent)
        .call(state, &[text.as_str().into(), kwargs.into()])?
        .to_string();
    if text.ends_with('\n') {
        indented.push('\n');
    }
    Ok(indented)
}

/// Jinja2's `int(default, base)`, which ignores whitespace around a string.
fn int(state: &mut State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let trimmed_value = match value.as_str() {
        Some(text) => text.trim().into(),
        None => value.clone(),
    };
    let kwargs = convert_to_kwargs(&["default", "base"], arguments)?;
    filters::int(state, &trimmed_value, None, None, kwargs)
}

/// Jinja2's `truncate(length, killwords, end, leeway)`, which accepts positional arguments.
fn truncate(
    state: &mut State,
    text: String,
    arguments: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let kwargs = convert_to_kwargs(&["length", "killwords", "end", "leeway"], arguments)?;
    minijinja_contrib::filters::truncate(state, &text.into(), kwargs)
}

/// Binds the positional `arguments` to `parameter_names`, and merges them with the keyword ones.
fn convert_to_kwargs(
    parameter_names: &[&str],
    arguments: Rest<ValueOrKwargs>,
) -> Result<Kwargs, Error> {
    let arguments = arguments.into_values();
    let (positional_arguments, kwargs): (&[Value], Kwargs) = from_args(&arguments)?;
    if positional_arguments.len() > parameter_names.len() {
        return Err(ErrorKind::TooManyArguments.into());
    }
    let positional_entries = parameter_names
        .iter()
        .zip(positional_arguments)
        .map(|(name, value)| Ok((*name, value.clone())));
    let keyword_entries = kwargs.args().map(|name| Ok((name, kwargs.peek(name)?)));
    positional_entries.chain(keyword_entries).collect()
}
