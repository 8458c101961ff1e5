//! Formats floats for YAML, for Go's `encoding/json`, and for Go's `%v` verb.
//!
//! The three formats switch to scientific notation at different magnitudes.

use std::fmt::Write;

/// Formats `float` so that YAML 1.1, YAML 1.2 and, if it is finite, JSON parse it as a number.
///
/// As in kpt, a float without a fractional part is formatted as an integer.
pub(super) fn format_yaml_float(float: f64) -> String {
    if float.is_nan() {
        return ".nan".into();
    }
    if float.is_infinite() {
        return if float < 0.0 { "-.inf" } else { ".inf" }.into();
    }
    // `-0` would be parsed as the integer 0.
    if float == 0.0 && float.is_sign_negative() {
        return "-0.0".into();
    }
    if float == 0.0 || (1e-6..9e15).contains(&float.abs()) {
        return float.to_string();
    }
    // YAML 1.1 requires a decimal point and a signed exponent.
    let ScientificNotation { mantissa, exponent } = ScientificNotation::new(float);
    let fraction = if mantissa.contains('.') { "" } else { ".0" };
    format!("{mantissa}{fraction}e{exponent:+}")
}

/// Appends `float` as Go's `encoding/json` formats it. NaN and the infinities use YAML syntax.
pub(super) fn write_go_json_float(output: &mut String, float: f64) {
    if !float.is_finite() {
        output.push_str(&format_yaml_float(float));
        return;
    }
    let ScientificNotation { mantissa, exponent } = ScientificNotation::new(float);
    let result = if (-6..21).contains(&exponent) {
        write!(output, "{float}")
    } else {
        write!(output, "{mantissa}e{exponent:+}")
    };
    result.expect("writing to a `String` cannot fail");
}

/// Formats the finite `float` as Go's `%v` does, after kpt's conversion of integral floats that
/// fit in 64 bits to integers.
pub(super) fn format_go_float(float: f64) -> String {
    let ScientificNotation { mantissa, exponent } = ScientificNotation::new(float);
    let is_integer = float.fract() == 0.0 && (i64::MIN as f64..u64::MAX as f64).contains(&float);
    if is_integer || (-4..6).contains(&exponent) {
        float.to_string()
    } else {
        format!("{mantissa}e{exponent:+03}")
    }
}

struct ScientificNotation {
    /// The shortest digits that round-trip to the same float.
    mantissa: String,
    /// The power of ten.
    exponent: i32,
}

impl ScientificNotation {
    fn new(float: f64) -> Self {
        let text = format!("{float:e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        Self {
            mantissa: mantissa.into(),
            exponent: exponent.parse().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_switch_to_scientific_notation_at_their_thresholds() {
        // Float, YAML, Go's JSON, Go's `%v`.
        let cases = [
            (0.0, "0", "0", "0"),
            (-3.0, "-3", "-3", "-3"),
            (0.0001, "0.0001", "0.0001", "0.0001"),
            (0.00001, "0.00001", "0.00001", "1e-05"),
            (1.5e-7, "1.5e-7", "1.5e-7", "1.5e-07"),
            (1234567.5, "1234567.5", "1234567.5", "1.2345675e+06"),
            (1e16, "1.0e+16", "10000000000000000", "10000000000000000"),
            (1e20, "1.0e+20", "100000000000000000000", "1e+20"),
            (1e21, "1.0e+21", "1e+21", "1e+21"),
        ];
        for (float, expected_yaml, expected_json, expected_go) in cases {
            let mut json = String::new();
            write_go_json_float(&mut json, float);
            assert_eq!(format_yaml_float(float), expected_yaml);
            assert_eq!(json, expected_json);
            assert_eq!(format_go_float(float), expected_go);
        }
    }

    #[test]
    fn format_yaml_float_supports_non_finite_values() {
        assert_eq!(format_yaml_float(f64::NAN), ".nan");
        assert_eq!(format_yaml_float(f64::INFINITY), ".inf");
        assert_eq!(format_yaml_float(f64::NEG_INFINITY), "-.inf");
    }
}
