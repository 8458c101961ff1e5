//! Resolves the type of a plain (unquoted) scalar.
//!
//! The rules are those of go-yaml v3, which kustomize and kpt use: `yes` is a string and `0755` is
//! an octal integer.

use crate::yaml::emit::to_go_json;
use crate::yaml::tree::{Node, Notation, Value};

/// Returns the null, boolean, number or string that the plain scalar `text` denotes.
pub fn resolve_plain(text: &str) -> Value {
    // The first byte excludes most strings without a comparison of the whole text.
    let non_string = match text.as_bytes().first() {
        None => Some(Value::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => parse_number(text),
        Some(b'~' | b'n' | b'N' | b't' | b'T' | b'f' | b'F') => parse_keyword(text),
        Some(_) => None,
    };
    non_string.unwrap_or_else(|| Value::String(text.into()))
}

/// Records that the number or boolean `node` has the source text `spelling`.
pub fn with_spelling(mut node: Node, spelling: &str) -> Node {
    let is_canonical = match node.value {
        Value::Bool(_) => matches!(spelling, "true" | "false"),
        // Most numbers are positive decimal integers, which need not be formatted.
        Value::Int(_) if !spelling.starts_with('0') && is_decimal(spelling) => true,
        _ => !node.is_number() || to_go_json(&node) == spelling,
    };
    if !is_canonical {
        node.notation = Notation::from_spelling(spelling);
    }
    node
}

fn is_decimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_keyword(text: &str) -> Option<Value> {
    match text {
        "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "false" | "False" | "FALSE" => Some(Value::Bool(false)),
        _ => None,
    }
}

fn parse_number(text: &str) -> Option<Value> {
    if text.contains('_') && !text.starts_with('.') {
        return parse_number(&text.replace('_', ""));
    }
    let is_negative = text.starts_with('-');
    let unsigned = text.trim_prefix(['+', '-']);
    match unsigned {
        ".inf" | ".Inf" | ".INF" if is_negative => return Some(Value::Float(f64::NEG_INFINITY)),
        ".inf" | ".Inf" | ".INF" => return Some(Value::Float(f64::INFINITY)),
        ".nan" | ".NaN" | ".NAN" if unsigned == text => return Some(Value::Float(f64::NAN)),
        _ => {}
    }

    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let is_integer = !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
    if !is_integer {
        return parse_finite_float(text);
    }
    match i128::from_str_radix(digits, radix) {
        Ok(magnitude) if is_negative => Some(Node::from(-magnitude).value),
        Ok(magnitude) => Some(Node::from(magnitude).value),
        // The integer overflows `i128`. `BigInt` can store it only if its digits are decimal.
        Err(_) if radix == 10 => {
            let decimal = text.trim_start_matches('+').to_owned();
            Some(Value::BigInt(decimal.into()))
        }
        Err(_) => None,
    }
}

fn parse_finite_float(text: &str) -> Option<Value> {
    match text.parse::<f64>() {
        Ok(float) if float.is_finite() => Some(Value::Float(float)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares the type as well as the value.
    fn assert_resolves_to(text: &str, expected: Value) {
        let actual = Node::from(resolve_plain(text));
        assert!(actual.is_identical(&expected.into()), "{text}: {actual:?}");
    }

    #[test]
    fn resolve_plain_parses_keywords() {
        for text in ["", "~", "null", "Null", "NULL"] {
            assert_resolves_to(text, Value::Null);
        }
        for (text, expected) in [("true", true), ("TRUE", true), ("False", false)] {
            assert_resolves_to(text, Value::Bool(expected));
        }
    }

    #[test]
    fn resolve_plain_parses_integers_in_each_radix() {
        let cases = [
            ("0", 0),
            ("+12", 12),
            ("1_000", 1000),
            ("-0x1F", -31),
            ("0755", 493),
            ("0o17", 15),
            ("0b101", 5),
            ("-9223372036854775808", i64::MIN),
        ];
        for (text, expected) in cases {
            assert_resolves_to(text, Value::Int(expected));
        }
    }

    #[test]
    fn resolve_plain_keeps_all_digits_of_large_integers() {
        for digits in ["9223372036854775808".to_owned(), "9".repeat(50)] {
            assert_resolves_to(&format!("+{digits}"), Value::BigInt(digits.into()));
        }
    }

    #[test]
    fn resolve_plain_parses_floats() {
        let cases = [
            ("1.10", 1.1),
            (".5", 0.5),
            ("1e3", 1000.0),
            ("089", 89.0),
            (".inf", f64::INFINITY),
            ("-.Inf", f64::NEG_INFINITY),
            (".nan", f64::NAN),
        ];
        for (text, expected) in cases {
            assert_resolves_to(text, Value::Float(expected));
        }
    }

    #[test]
    fn resolve_plain_keeps_other_text_as_string() {
        let words = ["yes", "off", "tRue", "nil", "-"];
        let malformed_numbers = ["1.2.3", "12:30", "0x", "1e999", "-.nan", "+inf", "._5"];
        for text in words.into_iter().chain(malformed_numbers) {
            assert_resolves_to(text, Value::String(text.into()));
        }
    }
}
