//! Fuzzes rendering again: with the text of each version of the render record, and with the text of
//! a field that the record must describe.

#![no_main]

use krm_splice_fuzz::{FuzzInput, assert_idempotent, build_splice_stream, select_value};
use serde_json::json;

const FIELDS: &str = "a: é-old\nb: [T, old]\nc: 'd: T'\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(FuzzInput { selector, text }) = FuzzInput::from_bytes(data) else {
        return;
    };
    let annotate =
        |key: &str, value: &str| format!("  annotations:\n    {key}: {}\n{FIELDS}", json!(value));
    let target_body = match selector >> 6 {
        0 => annotate("krm-splice.dev/rendered", &format!("version: 1\n{text}")),
        1 => annotate("rendered.krm-splice.dev/0", text),
        2 => format!("{FIELDS}lines: {}\n", json!(text)),
        _ => format!(
            "{FIELDS}items: {}\n",
            json!(text.split(',').collect::<Vec<_>>())
        ),
    };
    let value = select_value(selector >> 2);
    let rule = match selector % 4 {
        0 => json!({"value": value, "token": "T"}),
        1 => json!({"value": value, "token": "T", "targetPath": "$.c", "targetInnerPath": "$.d"}),
        2 => json!({"value": value, "targetPath": "$.a"}),
        _ => json!({"value": value, "targetPath": "$.b[?(@.name=='n')].v", "create": true}),
    };
    assert_idempotent(&build_splice_stream(&target_body, rule));
});
