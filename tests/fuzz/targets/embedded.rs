//! Fuzzes the parser, the editor and the token escaping of each embedded format with the text of
//! the document.

#![no_main]

use krm_splice_fuzz::{FuzzInput, assert_idempotent, build_splice_stream, select_value};
use serde_json::json;

const FILE_NAMES: [&str; 7] = [
    "a.yaml",
    "a.json",
    "a.toml",
    "a.env",
    "a.properties",
    "a.jsonc",
    "a.ini",
];
const TOKEN: &str = "${T}";
const INNER_PATHS: [&str; 2] = ["$.a", "$.a.b"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(FuzzInput { selector, text }) = FuzzInput::from_bytes(data) else {
        return;
    };
    // The high five bits select the format, and the highest bit also selects the inner path.
    let file_name = FILE_NAMES[usize::from(selector >> 3) % FILE_NAMES.len()];
    let inner_path = INNER_PATHS[usize::from(selector >> 7)];
    let rule = json!({
        "value": select_value(selector),
        "targetPath": format!("$['{file_name}']"),
        "targetInnerPath": inner_path,
        "create": true,
    });
    let target_body = format!("{file_name}: {}\n", json!(text));
    assert_idempotent(&build_splice_stream(&target_body, rule));
    if text.contains(TOKEN) {
        let rule = json!({"value": select_value(selector), "token": TOKEN});
        assert_idempotent(&build_splice_stream(&target_body, rule));
    }
});
