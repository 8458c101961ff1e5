//! Static analysis of Jinja source: tags, syntax errors, and the variables that it can read.

use std::collections::HashSet;

use minijinja::machinery::{self, Instruction, Instructions};

use super::environment::{compile_expression, compile_template};
use super::error::TemplateError;
use super::functions::DYNAMIC_LOOKUP_FUNCTIONS;
use crate::yaml::NodePath;

/// The variables that a template receives. A local variable can shadow one in part of a template.
pub const GLOBAL_VARIABLES: [&str; 2] = ["matrix", "objectTemplate"];

/// The end tags of the blocks that capture their output as a value.
const CAPTURING_END_TAGS: [&str; 4] = ["endset", "endmacro", "endcall", "endfilter"];

/// Returns whether `text` contains `{{`, `{%` or `{#`.
pub fn has_tags(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'{', bytes)
        .any(|offset| matches!(bytes.get(offset + 1), Some(b'{' | b'%' | b'#')))
}

/// Returns whether `expression` names the variable `name`. Fails if it does not compile.
pub fn reads_variable(expression: &str, name: &str) -> Result<bool, TemplateError> {
    compile_expression(expression).map_err(|error| TemplateError::new(&error, expression))?;
    let as_template = format!("{{{{ {expression} }}}}");
    let compiled =
        compile_template(&as_template).map_err(|error| TemplateError::new(&error, &as_template))?;
    let instructions = &machinery::get_compiled_template(&compiled).instructions;
    let mut paths = Vec::new();
    collect_reads(instructions, &mut paths, &mut HashSet::new());
    Ok(paths.iter().any(|path| path.get_key(0) == Some(name)))
}

/// Returns the sorted paths of the variables that `template` can read, such as `matrix.db.spec`.
///
/// Each path includes its descendants. If the template can look up variables by a computed name,
/// the only result is the empty path, which stands for all variables.
pub fn find_variable_paths(template: &str) -> Result<Vec<NodePath>, TemplateError> {
    let compiled =
        compile_template(template).map_err(|error| TemplateError::new(&error, template))?;
    let has_dynamic_lookup = DYNAMIC_LOOKUP_FUNCTIONS
        .iter()
        .any(|function_name| may_call(template, function_name));
    if has_dynamic_lookup {
        return Ok(vec![NodePath::default()]);
    }

    // `undeclared_variables` misses reads, such as the operand of a slice, which would hide a copy
    // of Secret data. So the reads come from the instructions, and it only identifies locals.
    let code = machinery::get_compiled_template(&compiled);
    let mut paths = Vec::new();
    let mut local_names = HashSet::from(["loop"]);
    for instructions in code.blocks.values().chain([&code.instructions]) {
        collect_reads(instructions, &mut paths, &mut local_names);
    }
    let undeclared_names = compiled.undeclared_variables(false);
    local_names
        .retain(|name| !undeclared_names.contains(*name) && !GLOBAL_VARIABLES.contains(name));
    paths.retain(|path| {
        !path
            .get_key(0)
            .is_some_and(|name| local_names.contains(name))
    });
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Adds each variable that `instructions` read to `paths`, with the attributes that follow it, and
/// each variable that they assign to `local_names`.
fn collect_reads<'s>(
    instructions: &Instructions<'s>,
    paths: &mut Vec<NodePath>,
    local_names: &mut HashSet<&'s str>,
) {
    let mut remaining = (0..).map_while(|index| instructions.get(index)).peekable();
    while let Some(instruction) = remaining.next() {
        match instruction {
            Instruction::Lookup(name) => {
                let mut keys = vec![*name];
                while let Some(Instruction::GetAttr(key)) = remaining.peek() {
                    keys.push(key);
                    remaining.next();
                }
                paths.push(NodePath::from_keys(&keys));
            }
            Instruction::CallFunction(name, _) => paths.push(NodePath::from_keys(&[name])),
            Instruction::StoreLocal(name) => {
                local_names.insert(name);
            }
            _ => {}
        }
    }
}

/// Returns a template that consists of only the `{% %}` tags of `template`.
///
/// Returns `None` if a tag is not terminated, or if a block captures its output. The expressions in
/// such a block affect the statements, so they cannot be left out.
pub fn extract_statements(template: &str) -> Option<String> {
    let mut statements = String::new();
    for after_opening in template.split("{%").skip(1) {
        let (statement, _) = after_opening.split_once("%}")?;
        statements.extend(["{%", statement, "%}"]);
    }
    let captures_output = CAPTURING_END_TAGS
        .iter()
        .any(|end_tag| statements.contains(end_tag));
    if captures_output {
        return None;
    }
    Some(statements)
}

/// Returns whether `name` occurs in `template` before a `(` or after a `|`.
///
/// This is a text search, so it also finds occurrences in strings and literal text.
fn may_call(template: &str, name: &str) -> bool {
    template.match_indices(name).any(|(offset, _)| {
        let before = template[..offset].trim_end();
        let after = template[offset + name.len()..].trim_start();
        after.starts_with('(') || before.ends_with('|')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_tags_detects_all_delimiters() {
        let cases = [
            ("a {{ b }}", true),
            ("{% if a %}", true),
            ("{a} {# b", true),
            ("${a} { {", false),
            ("", false),
        ];
        for (text, expected) in cases {
            assert_eq!(has_tags(text), expected, "{text}");
        }
    }

    #[test]
    fn find_variable_paths_returns_undeclared_variables() {
        let cases: &[(&str, &[&str])] = &[
            ("plain", &[]),
            ("{{ z }}{{ matrix.db.spec }}", &["$.matrix.db.spec", "$.z"]),
            ("{% set a = b.c %}{{ a.d }}", &["$.b.c"]),
            ("{% for a in b %}{{ a.c }}{% endfor %}", &["$.b"]),
            ("{{ a.b.items() }}", &["$.a.b"]),
            ("{{ a.b[:2] }}", &["$.a.b"]),
            ("{{ (a if b else c).d }}", &["$.a", "$.b", "$.c.d"]),
            ("{% filter replace('x', a.b) %}x{% endfilter %}", &["$.a.b"]),
            ("{% set matrix = matrix.a %}", &["$.matrix.a"]),
            ("{% block a %}{{ b[1:] }}{% endblock %}", &["$.b"]),
            ("{{ debug() }}", &["$"]),
            ("{{ a.items }}", &["$.a.items"]),
            ("{{ a.render }}", &["$.a.render"]),
            ("{{ get_var('a.b') }}", &["$"]),
            ("{{ a | render }}", &["$"]),
        ];
        for (template, expected) in cases {
            let paths = find_variable_paths(template).unwrap();
            let actual: Vec<_> = paths.iter().map(NodePath::to_string).collect();
            assert_eq!(actual, *expected, "{template}");
        }
    }

    #[test]
    fn reads_variable_finds_operand_of_slice() {
        for (expression, expected) in [("current[:2]", true), ("value.current", false)] {
            assert_eq!(reads_variable(expression, "current").unwrap(), expected);
        }
    }

    #[test]
    fn extract_statements_rejects_capturing_blocks() {
        let cases = [
            ("a {{ b }}", Some("")),
            (
                "{% if a %}{{ b }}{% endif %}c",
                Some("{% if a %}{% endif %}"),
            ),
            ("{% set a %}{{ b }}{% endset %}", None),
            ("{% macro a() %}{% endmacro %}", None),
            ("{% if a", None),
        ];
        for (template, expected) in cases {
            let statements = extract_statements(template);
            assert_eq!(statements.as_deref(), expected, "{template}");
        }
    }
}
