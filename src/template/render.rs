//! Runs templates and expressions, and maps a template's output back to its source.

use std::ops::Range;

use minijinja::{OutputSpan, OutputSpanKind};

use super::environment::{check_operand_types, compile_expression, compile_template};
use super::error::TemplateError;
use super::operand_check::SourceKind;
use super::spelling::evaluate_keeping_spellings;
use super::values::{convert_from_jinja, convert_to_jinja};
use crate::yaml::{Node, Value};

/// A range of a template's output, and the part of the template that produced it.
pub struct OutputSegment<'t> {
    /// The template source that produced the range, or `None` if the range is literal text that was
    /// copied from the template.
    pub tags: Option<&'t str>,
    /// The byte range in the output.
    pub output_range: Range<usize>,
}

/// Renders `template` with the map `variables`, and returns the output and its segments.
///
/// The segments cover the whole output in order. Replacing each segment that has `tags` by those
/// tags reconstructs the template.
pub fn render<'t>(
    template: &'t str,
    variables: &Node,
) -> Result<(String, Vec<OutputSegment<'t>>), TemplateError> {
    let variables = convert_to_jinja(variables);
    let convert_error = |error| TemplateError::new(&error, template);
    let (output, spans) = compile_template(template)
        .and_then(|compiled| compiled.render_with_spans(variables.clone()))
        .map_err(convert_error)?;
    check_operand_types(template, SourceKind::Template, &variables).map_err(convert_error)?;
    let segments = split_into_segments(template, &output, &spans);
    Ok((output, segments))
}

/// Renders `template`, and returns the source and the output range of each printed expression.
///
/// Unlike the segments of [`render`], the result has one element for each iteration of a loop.
/// Returns `None` if rendering fails.
pub fn find_expression_spans<'t>(
    template: &'t str,
    variables: &Node,
) -> Option<Vec<(&'t str, Range<usize>)>> {
    let compiled = compile_template(template).ok()?;
    let (_, spans) = compiled
        .render_with_spans(convert_to_jinja(variables))
        .ok()?;
    let mut expression_spans = Vec::new();
    for span in &spans {
        if span.kind() != OutputSpanKind::Raw {
            expression_spans.push((template.get(span.source_range())?, span.output_range()));
        }
    }
    Some(expression_spans)
}

/// Evaluates `expression`, which has no `{{ }}` delimiters, with the map `variables`.
pub fn evaluate(expression: &str, variables: &Node) -> Result<Node, TemplateError> {
    let convert_error = |error| TemplateError::new(&error, expression);
    let compiled = compile_expression(expression).map_err(convert_error)?;
    let result = evaluate_keeping_spellings(variables, |context| {
        convert_from_jinja(&compiled.eval(context)?)
    })
    .map_err(convert_error)?;
    let has_bytes = contains_bytes(variables);
    check_operand_types(
        expression,
        SourceKind::Expression { has_bytes },
        &convert_to_jinja(variables),
    )
    .map_err(convert_error)?;
    Ok(result)
}

fn contains_bytes(node: &Node) -> bool {
    matches!(node.value, Value::Bytes(_)) || node.children().any(|(_, child)| contains_bytes(child))
}

/// Text that is identical in the template and in the output.
struct LiteralSpan {
    template_range: Range<usize>,
    output_range: Range<usize>,
}

/// Splits `output` into literal text, and the generated text between two literals.
fn split_into_segments<'t>(
    template: &'t str,
    output: &str,
    spans: &[OutputSpan],
) -> Vec<OutputSegment<'t>> {
    let literals = spans
        .iter()
        .filter(|span| span.kind() == OutputSpanKind::Raw)
        .map(|span| LiteralSpan {
            template_range: span.source_range(),
            output_range: span.output_range(),
        });
    // An empty literal at the end terminates the tags that follow the last real literal.
    let sentinel = LiteralSpan {
        template_range: template.len()..template.len(),
        output_range: output.len()..output.len(),
    };

    let mut segments = Vec::new();
    let mut template_offset = 0;
    let mut output_offset = 0;
    for literal in literals.chain([sentinel]) {
        // Text that a loop repeats counts as a literal only in the first iteration.
        let is_repeated = literal.template_range.start < template_offset;
        if is_repeated
            || template.get(literal.template_range.clone())
                != output.get(literal.output_range.clone())
        {
            continue;
        }
        let tag_range = template_offset..literal.template_range.start;
        let generated_range = output_offset..literal.output_range.start;
        if !tag_range.is_empty() || !generated_range.is_empty() {
            segments.push(OutputSegment {
                tags: Some(&template[tag_range]),
                output_range: generated_range,
            });
        }
        template_offset = literal.template_range.end;
        output_offset = literal.output_range.end;
        segments.push(OutputSegment {
            tags: None,
            output_range: literal.output_range,
        });
    }
    segments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::DiagnosticKind;
    use crate::limits::MAX_OPERATOR_COUNT;
    use crate::yaml::parse_single_document;

    fn build_variables() -> Node {
        parse_single_document("{name: db, ports: [80, 443], map: {b: 1, a: {c: 2}}}").unwrap()
    }

    #[test]
    fn render_splits_output_into_literal_and_generated_segments() {
        // Each generated segment is written as `<tags => output>`.
        let cases = [
            ("plain\n", "plain\n"),
            ("a {{ name }} b", "a <{{ name }} => db> b"),
            ("{{ name }}{{ 1 }}", "<{{ name }}{{ 1 }} => db1>"),
            ("a{# note #}b", "a<{# note #} => >b"),
            ("a {{- name }}", "a< {{- name }} => db>"),
            (
                "{% for p in ports %}:{{ p }}{% endfor %}.",
                "<{% for p in ports %} => >:<{{ p }}{% endfor %} => 80:443>.",
            ),
        ];
        for (template, expected) in cases {
            let (output, segments) = render(template, &build_variables()).unwrap();
            let mut annotated_output = String::new();
            let mut reconstructed_template = String::new();
            for segment in segments {
                let text = &output[segment.output_range];
                match segment.tags {
                    Some(tags) => annotated_output.push_str(&format!("<{tags} => {text}>")),
                    None => annotated_output.push_str(text),
                }
                reconstructed_template.push_str(segment.tags.unwrap_or(text));
            }
            assert_eq!(annotated_output, expected);
            assert_eq!(reconstructed_template, template);
        }
    }

    #[test]
    fn find_expression_spans_reports_each_loop_iteration() {
        let template = "{% for p in ports %}:{{ p }}{% endfor %}";
        let spans = find_expression_spans(template, &build_variables()).unwrap();
        assert_eq!(spans, [("p", 1..3), ("p", 4..7)]);
    }

    #[test]
    fn evaluate_applies_filters_and_functions() {
        let cases = [
            ("ports[0] + 1", "81"),
            ("name | b64encode", "ZGI="),
            ("'ZGI=' | b64decode", "db"),
            ("'/w==' | b64decode | b64encode", "/w=="),
            ("('ZGI=' | b64decode | replace('d', 'a')) ~ name", "abdb"),
            ("'-' * ports | length ~ ports | length * '='", "--=="),
            ("1 < ports[0] * 2 < ports[1] and name > 'a'", "true"),
            ("'' | sha256(digest_len=8)", "e3b0c442"),
            ("'My App!' | slugify(separator='_')", "my_app"),
            ("'a: yes' | from_yaml", "{a: true}"),
            ("'{{ name }}' | render", "db"),
            ("get_var(['map.x', 'map.a.c'])", "2"),
            ("get_var('map.x', 7)", "7"),
            (
                "merge_dict(map, {'a': {'d': 3}})",
                "{b: 1, a: {c: 2, d: 3}}",
            ),
            ("missing | default(1)", "1"),
            ("'' | default('x', true)", "x"),
            ("' 12 ' | int", "12"),
            (r"'a\nb\n' | indent(2)", r#""a\n  b\n""#),
            ("'a.b.c'.rsplit('.', 1)", "[a.b, c]"),
            ("[1, missing] | select('defined')", "[1]"),
        ];
        for (expression, expected_yaml) in cases {
            let actual = evaluate(expression, &build_variables()).unwrap();
            let expected = parse_single_document(expected_yaml).unwrap();
            assert_eq!(actual, expected, "{expression}");
        }
    }

    #[test]
    fn evaluate_classifies_errors() {
        let long_expression = format!("1{}", "+1".repeat(MAX_OPERATOR_COUNT + 1));
        let cases = [
            ("1 +", DiagnosticKind::Syntax),
            ("map.missing", DiagnosticKind::NotFound),
            ("get_var('x', fallback=1)", DiagnosticKind::InvalidInput),
            ("[1, missing] | join", DiagnosticKind::NotFound),
            ("ports | b64encode", DiagnosticKind::InvalidInput),
            ("'/w==' | b64decode | trim", DiagnosticKind::InvalidInput),
            (&long_expression, DiagnosticKind::LimitExceeded),
        ];
        for (expression, expected_kind) in cases {
            let error = evaluate(expression, &build_variables()).unwrap_err();
            assert_eq!(
                error.is_undefined,
                expected_kind == DiagnosticKind::NotFound
            );
            assert_eq!(error.into_diagnostic().kind, expected_kind);
        }
    }

    #[test]
    fn operands_of_the_wrong_type_are_rejected() {
        let cases = [
            ("name * 2", "| int"),
            ("2 * name | default('x')", "| int"),
            ("name + 1", "| int"),
            ("'a' ~ name * 2 ~ 'b'", "| int"),
            ("1 if name > 3 else 0", "| int"),
            ("1 < name < 'z'", "| int"),
            ("[name] | select('gt', 3) | list", "| int"),
            ("'a' ~ ('/w==' | b64decode)", "b64encode"),
            ("'/w==' | b64decode | trim", "b64encode"),
            ("['/w==' | b64decode] | join", "b64encode"),
            ("{'a': '/w==' | b64decode} | to_json", "b64encode"),
        ];
        for (expression, expected_help) in cases {
            let template =
                format!("{{% macro m() %}}{{{{ {expression} }}}}{{% endmacro %}}{{{{ m() }}}}");
            let errors = [
                evaluate(expression, &build_variables()).err(),
                render(&template, &build_variables()).err(),
            ];
            for error in errors {
                let help = error
                    .expect(expression)
                    .into_diagnostic()
                    .redact()
                    .help
                    .clone();
                assert!(help.unwrap().contains(expected_help), "{expression}");
            }
        }
        assert!(render("{{ '/w==' | b64decode }}", &build_variables()).is_err());
    }

    #[test]
    fn error_omits_values_if_secret_is_involved() {
        let variables = parse_single_document("{password: hunter2}").unwrap();
        for is_redacted in [false, true] {
            let error = evaluate("raise(password)", &variables).unwrap_err();
            let mut diagnostic = error.into_diagnostic();
            if is_redacted {
                diagnostic = diagnostic.redact();
            }
            assert_eq!(diagnostic.message.contains("hunter2"), !is_redacted);
        }
    }
}
