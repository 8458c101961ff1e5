//! Writing any value into a field of any YAML style changes that field and nothing else.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::strategies::{arbitrary_string, arbitrary_value};
use crate::support::{build_splice_stream, check_property, parse_documents, render_stream};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Enough resources for the parser to split the stream into chunks.
const LARGE_STREAM_RESOURCE_COUNT: usize = 1500;

/// The YAML text under `spec:`, and the JSON pointer, relative to `spec`, of the field to write.
const SPEC_LAYOUTS: &[(&str, &str)] = &[
    ("  out: plain # note\n  next: 1\n", "/out"),
    ("  out: 'single'\n\n  next: 1\n", "/out"),
    (
        "  out: \"double\"\n    # an indented comment\n  next: 1\n",
        "/out",
    ),
    ("  out: a plain text\n    of two lines\n  next: 1\n", "/out"),
    ("  out:\n  next: 1\n", "/out"),
    ("  out: # note\n  next: 1\n", "/out"),
    ("  out: !!str tagged\n", "/out"),
    ("  out: last", "/out"),
    ("  out: | # note\n    literal\n  next: 1\n", "/out"),
    ("  out: |+\n      kept\n\n\n  next: 1\n", "/out"),
    ("  out: |2-\n      indented\n  next: 1\n", "/out"),
    ("  out: >\n    folded\n    text\n", "/out"),
    (
        "  out:\n    a: 1 # note\n    b: [2]\n  # about next\n  next: 1\n",
        "/out",
    ),
    ("  out:\n  - a\n  - b\n  next: 1\n", "/out"),
    ("  out: {}\n", "/out"),
    ("  out: [a,\n    b]\n  next: 1\n", "/out"),
    ("  flow: {first: 1, out: plain, next: 2}\n", "/flow/out"),
    ("  flow: {\"out\":\"tight\"}\n", "/flow/out"),
    ("  flow: [a, 'b', c]\n", "/flow/1"),
    ("  list:\n  - a\n  -   b\n  - c\n", "/list/1"),
    ("  list:\n    - - a\n      - b\n", "/list/0/0"),
    ("  list:\n  - out: a\n    next: b\n", "/list/0/out"),
    ("  list:\n  -\n  - b\n", "/list/0"),
    ("  out: &shared text\n  user: *shared\n", "/out"),
    (
        "  first: &shared text\n  out: *shared\n  user: *shared\n",
        "/out",
    ),
    (
        "  first: &shared\n    out: a\n    next: b\n  user: *shared\n",
        "/first/out",
    ),
    ("  first: &shared {out: a}\n  user: *shared\n", "/user/out"),
    (
        "  first: &shared {out: a, next: b}\n  user:\n    <<: *shared\n    own: c\n",
        "/user/out",
    ),
    (
        "  first: &shared {out: a, next: b}\n  user:\n    <<: *shared\n",
        "/first/out",
    ),
];

#[test]
fn overwriting_field_changes_only_that_field() {
    let cases = (select(SPEC_LAYOUTS), arbitrary_value(), any::<bool>());
    check_property(cases, |((layout, pointer), value, is_windows_file)| {
        let target_path = format!("$.spec{}", pointer.replace('/', "."));
        let rule = json!({"value": value, "targetPath": target_path});
        let mut input = build_splice_stream(&format!("spec:\n{layout}"), [rule]);
        if is_windows_file {
            input = format!("{BYTE_ORDER_MARK}{}", input.replace('\n', "\r\n"));
        }
        let output = render_stream(&input);

        let mut expected_spec = parse_target_spec(&input);
        *expected_spec.pointer_mut(pointer).unwrap() = value;
        prop_assert_eq!(parse_target_spec(&output), expected_spec, "{}", output);

        let spec_offset = input.find("spec:\r\n").or(input.find("spec:\n")).unwrap();
        prop_assert!(output.starts_with(&input[..spec_offset]));
        if is_windows_file {
            let has_bare_line_feed = output.replace("\r\n", "").contains('\n');
            prop_assert!(!has_bare_line_feed);
        }
        prop_assert_eq!(render_stream(&output), output);
        Ok(())
    });
}

#[test]
fn creating_key_changes_no_other_field() {
    let cases = (select(SPEC_LAYOUTS), arbitrary_string(), arbitrary_value());
    check_property(cases, |((layout, _), key_suffix, value)| {
        let key = format!("new{key_suffix}");
        let target_path = format!("$.spec[{}]", json!(key));
        let rule = json!({"value": value, "targetPath": target_path, "create": true});
        let input = build_splice_stream(&format!("spec:\n{layout}"), [rule]);
        let output = render_stream(&input);

        let mut expected_spec = parse_target_spec(&input);
        expected_spec[key] = value;
        prop_assert_eq!(parse_target_spec(&output), expected_spec, "{}", output);
        prop_assert_eq!(render_stream(&output), output);
        Ok(())
    });
}

#[test]
fn strings_are_quoted_for_yaml_1_1() {
    let ambiguous_strings = [
        "yes",
        "No",
        "on",
        "OFF",
        "y",
        "n",
        "1_000",
        "0755",
        "0o7",
        "1:30",
        "1e3",
        "2001-01-01",
        "=",
        "~",
        "",
    ];
    for text in ambiguous_strings {
        let rule = json!({"value": text, "targetPath": "$.spec.out"});
        let output = render_stream(&build_splice_stream("spec:\n  out: plain\n", [rule]));
        let expected_line = format!("  out: \"{text}\"\n");
        assert!(output.ends_with(&expected_line), "{output}");
    }
}

/// A large stream is split into chunks that are parsed in parallel, and a single resource is not.
#[test]
fn large_stream_renders_like_its_individual_resources() {
    let inputs: Vec<_> = (0..LARGE_STREAM_RESOURCE_COUNT)
        .map(build_annotated_resource)
        .collect();
    let expected: Vec<_> = inputs.iter().map(|input| render_stream(input)).collect();

    assert_eq!(render_stream(&inputs.join("---\n")), expected.join("---\n"));
    for build_list in [build_yaml_list, build_json_list] {
        assert_eq!(
            parse_documents(&render_stream(&build_list(&inputs))),
            parse_documents(&build_list(&expected))
        );
    }
}

/// Returns the `spec` of the target in a stream from [`build_splice_stream`].
fn parse_target_spec(stream: &str) -> Value {
    parse_documents(stream.trim_start_matches(BYTE_ORDER_MARK))[1]["spec"].take()
}

/// Builds a resource with a rule in its annotation. `index` selects the layout, and makes the
/// resource's name and anchors unique.
fn build_annotated_resource(index: usize) -> String {
    let rules = json!([{"value": "a: b\nc", "targetPath": "$.spec.new", "create": true}]);
    let (layout, _) = SPEC_LAYOUTS[index % SPEC_LAYOUTS.len()];
    let spec = layout
        .trim_end_matches('\n')
        .replace("shared", &format!("shared{index}"));
    format!(
        "kind: Widget
metadata:
  name: w{index}
  annotations:
    krm-splice.dev/substitutions: '{rules}'
spec:
{spec}
"
    )
}

fn build_yaml_list(resources: &[String]) -> String {
    let mut list = String::from("items:\n");
    for resource in resources {
        let indented_resource = resource.trim_end().replace('\n', "\n  ");
        list.push_str(&format!("- {indented_resource}\n"));
    }
    list + "kind: List\n"
}

fn build_json_list(resources: &[String]) -> String {
    let documents = parse_documents(&build_yaml_list(resources));
    serde_json::to_string_pretty(&documents[0]).unwrap()
}
