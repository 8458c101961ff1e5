//! Fuzzes the YAML editor with the text of the target resource.

#![no_main]

use krm_splice_fuzz::{FuzzInput, assert_idempotent, build_splice_stream, select_value};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(FuzzInput { selector, text }) = FuzzInput::from_bytes(data) else {
        return;
    };
    // The high two bits select the path.
    let mut rule = match selector >> 6 {
        0 => json!({"targetPath": "$.a", "create": false}),
        1 => json!({"targetPath": "$.a.*", "create": false}),
        2 => json!({"targetPath": "$.a[0].b", "create": true}),
        _ => json!({"targetPath": "$.a.new", "create": true}),
    };
    rule["value"] = select_value(selector);
    assert_idempotent(&build_splice_stream(text, rule));
});
