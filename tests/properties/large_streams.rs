//! A large stream renders like a small one, although its CRD schemas are parsed only when read, and
//! its JSON items are read by another scanner.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::{check_property, parse_documents};

/// The size above which a stream is parsed as a large one.
const LARGE_STREAM_BYTES: usize = 128 << 10;

/// Each is a valid continuation of a block map at any indentation. `INDEX` keeps the keys unique.
const SCHEMA_FRAGMENTS: &[&str] = &[
    "keyINDEX: TOKEN\n",
    "keyINDEX:\n",
    "keyINDEX: 1 # comment\n",
    "# comment\n",
    "\n",
    "keyINDEX: |\n  é\n  # text\n",
    "keyINDEX: |+\n  text\n",
    "keyINDEX: 'a\n  b'\n",
    "keyINDEX:\n- [a, b]\n",
];

/// A rule writes one of these fields, which are in, next to and around a schema.
const TARGET_PATHS: &[&str] = &[
    "$.metadata.labels.created",
    "$.spec.created",
    "$.spec.versions[0].schema",
    "$.spec.versions[1].schema",
    "$.spec.versions[*].created",
    "$.spec.versions[*].schema.created",
    "$.spec.versions[*].schema.openAPIV3Schema.created",
];

#[derive(Clone, Copy, Debug)]
enum StreamForm {
    Documents,
    WindowsDocuments,
    YamlList,
    JsonList,
}

#[derive(Debug)]
struct Case {
    /// The entries of the first schema after its `type`. The second has them in reverse order.
    fragments: Vec<&'static str>,
    /// Whether the second schema refers to an anchor in the first.
    has_alias: bool,
    /// `None` for a rule that replaces a token in all fields.
    target_path: Option<&'static str>,
    form: StreamForm,
}

#[test]
fn large_stream_renders_like_small_stream() {
    let forms = [
        StreamForm::Documents,
        StreamForm::WindowsDocuments,
        StreamForm::YamlList,
        StreamForm::JsonList,
    ];
    let cases = (
        vec(select(SCHEMA_FRAGMENTS), 0..4),
        prop::bool::weighted(0.2),
        prop::option::weighted(0.9, select(TARGET_PATHS)),
        select(forms.to_vec()),
    );
    let cases = cases.prop_map(|(fragments, has_alias, target_path, form)| Case {
        fragments,
        has_alias,
        target_path,
        form,
    });
    let padding = " ".repeat(LARGE_STREAM_BYTES);
    check_property(cases, |case| {
        let stream = build_stream(&case);
        let expected = krm_splice::render(&stream).unwrap();
        let padded_stream = stream.replace("PADDING", &format!("PADDING{padding}"));
        let actual = krm_splice::render(&padded_stream).unwrap();
        prop_assert_eq!(
            actual.replacen(&format!("PADDING{padding}"), "PADDING", 1),
            expected
        );
        Ok(())
    });
}

/// Builds a stream in which the word `PADDING` can be extended without any effect.
fn build_stream(case: &Case) -> String {
    let mut rule = match case.target_path {
        Some(path) => json!({"value": {"a": "b\n"}, "targetPath": path, "create": true}),
        None => json!({"value": "b", "token": "TOKEN"}),
    };
    rule["targetSelector"] = json!({"kind": "CustomResourceDefinition"});
    let splice = json!({
        "apiVersion": "krm-splice.dev/v1alpha1",
        "kind": "Splice",
        "metadata": {"name": "config"},
        "spec": {"substitutions": [rule]},
    });
    let definition = build_definition(case);
    let documents = format!("{splice}\n# PADDING\n---\n{definition}");
    match case.form {
        StreamForm::Documents => documents,
        StreamForm::WindowsDocuments => format!("\u{feff}{}", documents.replace('\n', "\r\n")),
        StreamForm::YamlList => {
            let item = indent_lines(&definition, 2);
            format!("kind: List\n# PADDING\nitems:\n- {splice}\n-\n{item}last: true\n")
        }
        StreamForm::JsonList => {
            let mut items: Vec<Value> = parse_documents(&documents);
            items.push(json!({"kind": "Last"}));
            format!(
                "{:#}",
                json!({"kind": "List", "items": items, "note": "PADDING"})
            )
        }
    }
}

fn build_definition(case: &Case) -> String {
    let mut text = String::from(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
         metadata:\n  name: target\nspec:\n  group: TOKEN\n  versions:\n",
    );
    let types = if case.has_alias {
        ["&type object", "*type"]
    } else {
        ["object", "object"]
    };
    let mut fragments = case.fragments.clone();
    for type_value in types {
        let mut schema = format!("type: {type_value}\n");
        for (index, fragment) in fragments.iter().enumerate() {
            schema.push_str(&fragment.replace("INDEX", &index.to_string()));
        }
        text.push_str("  - schema:\n      openAPIV3Schema:\n");
        text.push_str(&indent_lines(&schema, 8));
        fragments.reverse();
    }
    text
}

fn indent_lines(text: &str, indent: usize) -> String {
    let mut output = String::new();
    for line in text.split_inclusive('\n') {
        if line != "\n" {
            output.push_str(&" ".repeat(indent));
        }
        output.push_str(line);
    }
    output
}
