//! Proptest strategies for the strings and values that rules write.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

/// Strings that have a special meaning in YAML, in a shell, in Jinja or as substitution tokens.
const SPECIAL_FRAGMENTS: &[&str] = &[
    "yes",
    "No",
    "on",
    "y",
    "~",
    "null",
    "true",
    "1_000",
    "0755",
    "0x1F",
    "1e3",
    "1:30",
    "2001-01-01",
    ".inf",
    "=",
    "<<",
    "-",
    "- ",
    "? ",
    ": ",
    ":",
    " #",
    "#",
    "'",
    "\"",
    "\\",
    "|",
    ">",
    "&a",
    "*a",
    "!t",
    "%",
    "@",
    "`",
    "{",
    "}",
    "[",
    "]",
    ",",
    "---",
    "...",
    " ",
    "  ",
    "\t",
    "\n",
    "\n\n",
    "\r\n",
    "\u{0}",
    "\u{7f}",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
    "é",
    "🙂",
    "$HOME",
    "${a}",
    "${b}",
    "{{ x }}",
    "word",
];

/// Generates a concatenation of up to four [`SPECIAL_FRAGMENTS`].
pub fn arbitrary_string() -> impl Strategy<Value = String> {
    prop::collection::vec(select(SPECIAL_FRAGMENTS), 0..5).prop_map(|fragments| fragments.concat())
}

/// Generates a scalar, or a small tree of lists and maps.
pub fn arbitrary_value() -> impl Strategy<Value = Value> {
    arbitrary_scalar().prop_recursive(3, 12, 3, |child| {
        prop_oneof![
            prop::collection::vec(child.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((arbitrary_key(), child), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn arbitrary_scalar() -> impl Strategy<Value = Value> {
    let edge_cases = vec![
        Value::Null,
        true.into(),
        false.into(),
        u64::MAX.into(),
        1e-9.into(),
        1e300.into(),
    ];
    prop_oneof![
        6 => arbitrary_string().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<i32>().prop_map(|integer| Value::from(f64::from(integer) + 0.25)),
        1 => select(edge_cases),
    ]
}

/// Excludes `<<`, which the verifying parser treats as a merge key even if it is quoted.
fn arbitrary_key() -> impl Strategy<Value = String> {
    arbitrary_string().prop_filter("the key is a merge key", |key| key != "<<")
}
