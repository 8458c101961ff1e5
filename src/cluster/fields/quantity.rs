//! Compares resource quantities, which the server stores in a canonical form: `0.5` as `500m`.

use crate::yaml::{self, Node, NodePath};

/// The keys of built-in kinds below which numbers are quantities.
const QUANTITY_KEYS: [&str; 7] = [
    "resources",
    "limits",
    "hard",
    "overhead",
    "capacity",
    "sizeLimit",
    "metrics",
];

/// Whether `left` and `right`, the values at `path` of a built-in kind, are the same quantity.
pub(super) fn is_same_quantity(path: &NodePath, left: &Node, right: &Node) -> bool {
    let mut keys = path.iter().filter_map(|segment| segment.as_key());
    if !keys.any(|key| QUANTITY_KEYS.contains(&key)) {
        return false;
    }
    match (parse_quantity(left), parse_quantity(right)) {
        (Some(left), Some(right)) => (left - right).abs() <= left.abs() * 4.0 * f64::EPSILON,
        _ => false,
    }
}

fn parse_quantity(node: &Node) -> Option<f64> {
    const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let text = yaml::to_plain_string(node);
    let number = text.trim_end_matches(char::is_alphabetic);
    let decimal_scales = DECIMAL_SUFFIXES
        .iter()
        .zip((-3..).map(|power| 1000_f64.powi(power)));
    let binary_scales = BINARY_SUFFIXES
        .iter()
        .zip((1..).map(|power| 1024_f64.powi(power)));
    let mut scales = decimal_scales.chain(binary_scales);
    let (_, scale) = scales.find(|(suffix, _)| **suffix == &text[number.len()..])?;
    Some(number.parse::<f64>().ok()? * scale)
}
