//! Fuzzes JSONPath parsing, selection and creation with the text of a source or target path.

#![no_main]

use krm_splice_fuzz::{FuzzInput, assert_idempotent, build_splice_stream};
use serde_json::json;

const TARGET_BODY: &str = "a:
  b: [1, x, {c: 2}]
  d.e: {name: x, f: [{name: y, g: true}, {name: z}]}
";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(FuzzInput { selector, text }) = FuzzInput::from_bytes(data) else {
        return;
    };
    let rule = match selector % 3 {
        0 => json!({
            "sourceRef": {"kind": "Widget", "name": "target"},
            "sourcePath": text,
            "targetPath": "$.a.b[0]",
        }),
        1 => json!({"value": "new", "targetPath": format!("$.a{text}"), "create": true}),
        _ => json!({"value": "new", "targetPath": format!("$.a{text}"), "create": false}),
    };
    assert_idempotent(&build_splice_stream(TARGET_BODY, rule));
});
