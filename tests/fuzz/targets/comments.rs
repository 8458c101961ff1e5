//! Fuzzes the text of kpt's `# apply-time-mutation:` comment.

#![no_main]

use krm_splice_fuzz::{FuzzInput, assert_idempotent};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(FuzzInput { text, .. }) = FuzzInput::from_bytes(data) else {
        return;
    };
    let source = json!({
        "kind": "S",
        "metadata": {"name": "s", "namespace": "n"},
        "a": "x # ${y}",
        "b": [1, null],
    });
    let target =
        format!("kind: Widget\nmetadata: {{name: w}}\na: tbd # apply-time-mutation: {text}\n");
    assert_idempotent(&format!("{source}\n---\n{target}"));
});
