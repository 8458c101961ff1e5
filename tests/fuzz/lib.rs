//! The invariant and the input builders that all fuzz targets share.
//!
//! The function may reject any input with an error, but it must not panic.

use serde_json::{Value, json};

/// The decoded input of a fuzz target.
pub struct FuzzInput<'a> {
    /// The first byte, which selects among the variants that the target tests.
    pub selector: u8,
    /// The remaining bytes.
    pub text: &'a str,
}

impl<'a> FuzzInput<'a> {
    /// Returns `None` if `data` is empty, or if the bytes after the first are not UTF-8.
    pub fn from_bytes(data: &'a [u8]) -> Option<Self> {
        let (selector, text_bytes) = data.split_first()?;
        Some(Self {
            selector: *selector,
            text: str::from_utf8(text_bytes).ok()?,
        })
    }
}

/// Asserts that, if `stream` renders, rendering the output succeeds and changes nothing.
pub fn assert_idempotent(stream: &str) {
    // The error is formatted so that the diagnostic renderer is fuzzed too.
    let Ok(first_output) = krm_splice::render(stream).map_err(|error| error.to_string()) else {
        return;
    };
    let second_output = krm_splice::render(&first_output).unwrap_or_else(|error| {
        panic!("the second render failed\ninput:\n{stream}\noutput:\n{first_output}\n{error}")
    });
    assert!(
        second_output == first_output,
        "the second render changed the output\ninput:\n{stream}\n\
         first output:\n{first_output}\nsecond output:\n{second_output}"
    );
}

/// Builds a stream of two documents: a `Splice` with `rule`, and the `Widget` that it targets.
///
/// `target_body` is the YAML that follows the `metadata.name` line of the `Widget`.
pub fn build_splice_stream(target_body: &str, mut rule: Value) -> String {
    rule["targetRef"] = json!({"kind": "Widget", "name": "target"});
    let splice = json!({
        "apiVersion": "krm-splice.dev/v1alpha1",
        "kind": "Splice",
        "metadata": {"name": "config"},
        "spec": {"substitutions": [rule]},
    });
    format!("{splice}\n---\nkind: Widget\nmetadata:\n  name: target\n{target_body}")
}

/// Uses the low three bits of `selector` to choose among values that are serialized differently.
pub fn select_value(selector: u8) -> Value {
    let values = [
        json!("word"),
        json!("yes"),
        json!("a: b # c"),
        json!("two\nlines\n"),
        json!(""),
        json!(7),
        json!(null),
        json!([{"k": "v\n"}]),
    ];
    values[usize::from(selector) % values.len()].clone()
}
