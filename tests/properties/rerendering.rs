//! Rendering is idempotent, and rendering again after a source changed equals a first render.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::strategies::arbitrary_string;
use crate::support::{check_property, parse_documents, render_stream, to_yaml_safe_json};

/// A target whose field `stringData.out` renders to `<a|ba>`, for the source fields `a` and `b`.
#[derive(Clone, Copy, Debug)]
struct TargetFixture {
    /// The lines of `metadata` after `name`.
    metadata: &'static str,
    unrendered_field: &'static str,
}

/// One target for each rule syntax that can substitute inside a string.
const TARGETS: &[TargetFixture] = &[
    TargetFixture {
        metadata: r#"  annotations:
    config.kubernetes.io/apply-time-mutation: |
      - sourceRef: {kind: Source, name: s}
        sourcePath: $.a
        targetPath: $.stringData.out
        token: "${a}"
      - sourceRef: {kind: Source, name: s}
        sourcePath: $.b
        targetPath: $.stringData.out
        token: "${b}""#,
        unrendered_field: "<${a}|${b}${a}>",
    },
    TargetFixture {
        metadata: r#"  annotations:
    krm-splice.dev/substitutions: |
      - {sourceRef: {kind: Source, name: s}, sourcePath: $.a, token: "${a}"}
      - {sourceRef: {kind: Source, name: s}, sourcePath: $.b, token: "${b}"}"#,
        unrendered_field: "<${a}|${b}${a}>",
    },
    TargetFixture {
        metadata: r#"  labels: {kluctl.io/template: "true"}
  annotations:
    object.matrix.kluctl.io/s: "ref: {kind: Source, name: s}""#,
        unrendered_field: "<{{ matrix.s.a }}|{{ matrix.s.b }}\
                           {% if true %}{{ matrix.s.a }}{% endif %}>",
    },
    TargetFixture {
        metadata: "  labels: {}",
        unrendered_field: "tbd # apply-time-mutation: \
                           <${/Source/s:$.a}|${/Source/s:$.b}${/Source/s:$.a}>",
    },
];

#[derive(Clone, Debug)]
struct SourceFields {
    a: String,
    b: String,
}

#[test]
fn rerender_after_source_change_equals_first_render() {
    let cases = (
        select(TARGETS),
        select(&["Secret", "Widget"][..]),
        arbitrary_source_fields(),
        arbitrary_source_fields(),
    );
    check_property(cases, |(fixture, kind, old_fields, new_fields)| {
        let target = build_target(fixture, kind);
        let old_source = build_source(&old_fields);
        let new_source = build_source(&new_fields);

        let first_output = render_stream(&format!("{target}{old_source}"));
        prop_assert_eq!(&render_stream(&first_output), &first_output);

        let second_output = render_stream(&first_output.replace(&old_source, &new_source));
        let documents = parse_documents(&second_output);
        let SourceFields { a, b } = &new_fields;
        let expected_field = json!(format!("<{a}|{b}{a}>"));
        prop_assert_eq!(&documents[0]["stringData"]["out"], &expected_field);

        let fresh_output = render_stream(&format!("{target}{new_source}"));
        prop_assert_eq!(documents, parse_documents(&fresh_output));
        Ok(())
    });
}

fn arbitrary_source_fields() -> impl Strategy<Value = SourceFields> {
    (arbitrary_string(), arbitrary_string()).prop_map(|(a, b)| SourceFields { a, b })
}

fn build_target(fixture: TargetFixture, kind: &str) -> String {
    let TargetFixture {
        metadata,
        unrendered_field,
    } = fixture;
    format!(
        "apiVersion: v1
kind: {kind}
metadata:
  name: t
{metadata}
stringData:
  out: {unrendered_field}
"
    )
}

/// Builds the source document, including its leading `---`.
fn build_source(fields: &SourceFields) -> String {
    let source = json!({"kind": "Source", "metadata": {"name": "s"}, "a": fields.a, "b": fields.b});
    format!("---\n{}\n", to_yaml_safe_json(&source))
}
