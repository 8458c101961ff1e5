//! The filters and functions that kluctl adds to Jinja, except those that need a clock or files.
//!
//! Each Rust function has the name that templates use. An optional parameter can be passed by
//! position or by keyword; its keyword is always read, so that `assert_all_used` accepts it.

use std::fmt::Display;
use std::slice;

use minijinja::value::{Kwargs, Value};
use minijinja::{Environment, Error, ErrorKind, State};

use super::operator_limit::check_template_operators;
use super::python;
use super::slugify::{SlugOptions, slugify_text};
use super::values::{convert_from_jinja, convert_to_jinja};
use crate::encoding;
use crate::jsonpath::JsonPath;
use crate::yaml::Node;

/// The functions that read variables whose names are known only at render time.
pub(super) const DYNAMIC_LOOKUP_FUNCTIONS: [&str; 3] = ["debug", "get_var", "render"];

/// The number of bytes that cost one unit of fuel to produce or to scan.
pub(super) const BYTES_PER_FUEL_UNIT: usize = 64;

/// The maximum nesting of `render` calls.
const MAX_RENDER_DEPTH: usize = 8;
/// The fuel that one `render` call costs in addition to the instructions of its template.
const RENDER_CALL_FUEL: u64 = 100;
/// MiniJinja's name for a template that is compiled from a string.
const ROOT_TEMPLATE_NAME: &str = "<string>";

/// Adds kluctl's filters and functions to `environment`.
pub(super) fn register_functions(environment: &mut Environment) {
    environment.add_filter("b64encode", b64encode);
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("to_json", to_json);
    environment.add_filter("tojson", tojson);
    environment.add_filter("to_yaml", to_yaml);
    environment.add_filter("from_yaml", from_yaml);
    environment.add_filter("sha256", sha256);
    environment.add_filter("slugify", slugify);
    environment.add_filter("render", render);
    environment.add_function("render", render);
    environment.add_function("get_var", get_var);
    environment.add_function("merge_dict", merge_dict);
    environment.add_function("update_dict", update_dict);
    environment.add_function("raise", raise);
    environment.add_function("debug_print", debug_print);
    // MiniJinja's `debug()` prints all variables, which may contain Secret data.
    environment.remove_global("debug");
}

fn b64encode(value: &Value) -> Result<String, Error> {
    Ok(encoding::to_base64(require_bytes(value)?))
}

/// Returns a string, or bytes if the result is not UTF-8.
fn b64decode(value: &Value) -> Result<Value, Error> {
    let Some(decoded) = encoding::from_base64(require_bytes(value)?) else {
        return Err(build_error("the input of `b64decode` is not valid base64"));
    };
    Ok(match String::from_utf8(decoded) {
        Ok(text) => text.into(),
        Err(error) => Value::from_bytes(error.into_bytes()),
    })
}

fn to_json(value: &Value) -> Result<String, Error> {
    python::serialize_json(&convert_from_jinja(value)?, None).map_err(build_error)
}

fn tojson(value: &Value, indent: Option<u8>, kwargs: Kwargs) -> Result<String, Error> {
    let indent = indent.or(kwargs.get("indent")?);
    kwargs.assert_all_used()?;
    python::serialize_html_safe_json(convert_from_jinja(value)?, indent).map_err(build_error)
}

fn to_yaml(value: &Value) -> Result<String, Error> {
    Ok(python::serialize_yaml(&convert_from_jinja(value)?))
}

fn from_yaml(text: &str) -> Result<Value, Error> {
    let node = python::parse_yaml(text).map_err(build_error)?;
    Ok(convert_to_jinja(&node))
}

fn sha256(value: &Value, digest_length: Option<usize>, kwargs: Kwargs) -> Result<String, Error> {
    let mut digest = encoding::sha256_hex(require_bytes(value)?);
    if let Some(digest_length) = digest_length.or(kwargs.get("digest_len")?) {
        digest.truncate(digest_length);
    }
    kwargs.assert_all_used()?;
    Ok(digest)
}

fn slugify(text: &str, kwargs: Kwargs) -> Result<String, Error> {
    let separator: Option<&str> = kwargs.get("separator")?;
    let max_length: Option<usize> = kwargs.get("max_length")?;
    let lowercase: Option<bool> = kwargs.get("lowercase")?;
    let word_boundary: Option<bool> = kwargs.get("word_boundary")?;
    kwargs.assert_all_used()?;
    let options = SlugOptions {
        separator: separator.unwrap_or("-"),
        // Zero means that the length is unlimited.
        max_length: max_length.filter(|length| *length > 0),
        lowercase: lowercase.unwrap_or(true),
        word_boundary: word_boundary.unwrap_or(false),
    };
    Ok(slugify_text(text, &options))
}

/// Renders `template` with the variables that are visible to the caller.
fn render(state: &mut State, template: &str) -> Result<String, Error> {
    // A nested render has a new `State`, so the depth is passed down in the template's name, as one
    // apostrophe per level.
    let depth = state.name().len().saturating_sub(ROOT_TEMPLATE_NAME.len()) + 1;
    if depth > MAX_RENDER_DEPTH {
        // `TemplateError` recognizes this error by the words "recursion limit".
        return Err(build_error(format!(
            "`render` exceeds the recursion limit of {MAX_RENDER_DEPTH} nested calls"
        )));
    }
    let template_name = format!("{ROOT_TEMPLATE_NAME}{}", "'".repeat(depth));

    let template = template.trim_suffix('\n');
    check_template_operators(template)?;
    let rendered = state
        .env()
        .template_from_named_str(&template_name, template)?
        .render_captured(collect_visible_variables(state))?;

    // A nested render starts with a full fuel budget, so its consumption is charged to the caller.
    let fuel_levels = rendered.state().fuel_levels();
    let consumed_fuel = fuel_levels.map_or_default(|(consumed, _remaining)| consumed);
    state.consume_fuel(consumed_fuel + RENDER_CALL_FUEL)?;
    Ok(rendered.output().into())
}

fn collect_visible_variables(state: &State) -> Value {
    let names = state.known_variables();
    let variables = names
        .iter()
        .filter_map(|name| Some((name.as_ref(), state.lookup(name)?)));
    Value::from_pairs(variables)
}

/// Returns the value at the first of `paths` that matches, or else `default`.
///
/// `paths` is one JSONPath or a list of JSONPaths into the visible variables.
fn get_var(
    state: &mut State,
    paths: &Value,
    default: Option<Value>,
    kwargs: Kwargs,
) -> Result<Value, Error> {
    let default = default.or(kwargs.get("default")?);
    kwargs.assert_all_used()?;
    let variables = collect_data_variables(state);
    let byte_count = variables.measure_within_limits(0).unwrap_or_default();
    state.consume_fuel((byte_count / BYTES_PER_FUEL_UNIT) as u64)?;

    let paths = convert_from_jinja(paths)?;
    for path_node in paths.as_list().unwrap_or(slice::from_ref(&paths)) {
        let Some(path_text) = path_node.as_str() else {
            return Err(build_error(
                "the path argument of `get_var` must be a string or a list of strings",
            ));
        };
        let path = JsonPath::parse(path_text).map_err(build_error)?;
        match path.select(&variables).as_slice() {
            [] => {}
            [single_match] => return Ok(convert_to_jinja(&single_match.node)),
            _ => {
                return Err(build_error(format!(
                    "the `get_var` path `{path}` matches more than one value"
                )));
            }
        }
    }
    Ok(default.unwrap_or(Value::from(())))
}

/// Returns a map of the visible variables, without those that cannot be converted to a node.
fn collect_data_variables(state: &State) -> Node {
    state
        .known_variables()
        .iter()
        .filter_map(|name| {
            let node = convert_from_jinja(&state.lookup(name)?).ok()?;
            Some((name.as_ref(), node))
        })
        .collect()
}

/// Merges `overrides` into a copy of `base`, recursively.
fn merge_dict(
    base: &Value,
    overrides: &Value,
    clone: Option<bool>,
    kwargs: Kwargs,
) -> Result<Value, Error> {
    if clone.or(kwargs.get("clone")?) == Some(false) {
        return Err(build_error(
            "`clone=False` is not supported, because values are immutable; omit `clone`",
        ));
    }
    kwargs.assert_all_used()?;
    let merged = convert_from_jinja(base)?.merge(&convert_from_jinja(overrides)?);
    Ok(convert_to_jinja(&merged))
}

/// Always fails, because MiniJinja values are immutable.
fn update_dict(_arguments: &[Value]) -> Result<Value, Error> {
    Err(build_error(
        "`update_dict` is not supported, because values are immutable; \
         use `{% set a = merge_dict(a, b) %}`",
    ))
}

fn raise(message: String) -> Result<Value, Error> {
    Err(build_error(message))
}

/// Prints nothing, because an argument may be Secret data, which must not reach stderr.
fn debug_print(_arguments: &[Value]) -> &'static str {
    ""
}

/// Returns the content of a string or bytes `value`, and fails for any other type.
fn require_bytes(value: &Value) -> Result<&[u8], Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    value.as_bytes().ok_or_else(|| {
        build_error(format!(
            "expected a string, found {}; try `| string` or `| to_json` first",
            value.kind()
        ))
    })
}

fn build_error(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}
