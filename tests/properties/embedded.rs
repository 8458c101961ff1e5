//! A string that is written into an embedded document round-trips, and all other bytes are kept.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::strategies::arbitrary_string;
use crate::support::{
    build_splice_stream, check_property, parse_documents, render_stream, to_yaml_safe_json,
};

/// An embedded document that has a key `out`.
#[derive(Clone, Copy, Debug)]
struct Fixture {
    file_name: &'static str,
    /// The text up to and including the separator after `out`.
    prefix: &'static str,
    old_value: &'static str,
    suffix: &'static str,
}

const FIXTURES: &[Fixture] = &[
    Fixture {
        file_name: "app.yaml",
        prefix: "# about\nfirst:   1\nout:",
        old_value: " \"old\"",
        suffix: "\nnext: [2]\n",
    },
    Fixture {
        file_name: "app.json",
        prefix: "{\n\t\"first\": 1.0,\n\t\"out\":",
        old_value: " \"old\"",
        suffix: ",\n\t\"next\": [2]\n}",
    },
    Fixture {
        file_name: "app.toml",
        prefix: "# about\nfirst = 0x1\nout =",
        old_value: " \"old\"",
        suffix: " # note\n\n[next]\nkey = 2\n",
    },
    Fixture {
        file_name: "app.jsonc",
        prefix: "// about\n{\"first\": 1.0, /* note */ \"out\":",
        old_value: " \"old\"",
        suffix: ", \"next\": [2,],}",
    },
    Fixture {
        file_name: "app.ini",
        prefix: "; about\nfirst: 1\nout =",
        old_value: " \"old\"",
        suffix: " ; note\n\n[next]\nkey = 2\n",
    },
    Fixture {
        file_name: ".env",
        prefix: "# about\nexport first=$HOME\nout=",
        old_value: "\"old\"",
        suffix: "\nnext='2'\n",
    },
    Fixture {
        file_name: "app.properties",
        prefix: "! about\nfirst : 1\nout =",
        old_value: " \"old\"",
        suffix: "\nnext = a\\\n  b\n",
    },
];

#[test]
fn embedded_write_round_trips_and_preserves_other_bytes() {
    check_property((select(FIXTURES), arbitrary_string()), |(fixture, text)| {
        let stream = build_write_and_read_stream(fixture, &text);
        // These formats have no portable escapes, so they reject some strings.
        if matches!(fixture.file_name, ".env" | "app.ini")
            && let Err(error) = krm_splice::render(&stream)
        {
            prop_assert!(
                error.to_string().contains("would not all read"),
                "{}",
                error
            );
            prop_assert!(text.contains(['\'', '"', '\\', '$', '\n', '\r', '\0']));
            return Ok(());
        }
        let output = render_stream(&stream);

        let expected = json!(text);
        let target = &parse_documents(&output)[1];
        prop_assert_eq!(&target["reread"], &expected);

        let edited_file = target["files"][fixture.file_name].as_str().unwrap();
        prop_assert!(edited_file.starts_with(fixture.prefix), "{}", edited_file);
        prop_assert!(edited_file.ends_with(fixture.suffix), "{}", edited_file);
        if let Some(document) = parse_with_third_party_parser(fixture.file_name, edited_file) {
            prop_assert_eq!(&document["out"], &expected);
        }
        prop_assert_eq!(render_stream(&output), output);
        Ok(())
    });
}

/// Builds a stream that writes `text` to `out` in `fixture`, and copies it from there to `reread`.
fn build_write_and_read_stream(fixture: Fixture, text: &str) -> String {
    let file_name = fixture.file_name;
    let content = [fixture.prefix, fixture.old_value, fixture.suffix].concat();
    let quoted_content = to_yaml_safe_json(&json!(content));
    let file_path = format!("$.files['{file_name}']");
    let write_rule = json!({"value": text, "targetPath": file_path, "targetInnerPath": "$.out"});
    let read_rule = json!({
        "sourceRef": {"kind": "Widget", "name": "target"},
        "sourcePath": file_path,
        "sourceInnerPath": "$.out",
        "targetPath": "$.reread",
    });
    let target_body = format!("files:\n  {file_name}: {quoted_content}\nreread: tbd\n");
    build_splice_stream(&target_body, [write_rule, read_rule])
}

/// Returns `None` for the formats for which the tests have no independent parser.
fn parse_with_third_party_parser(file_name: &str, content: &str) -> Option<Value> {
    match file_name {
        "app.yaml" => Some(parse_documents(content).remove(0)),
        "app.json" => Some(content.parse().unwrap()),
        _ => None,
    }
}
