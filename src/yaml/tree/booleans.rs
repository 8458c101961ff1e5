//! The additional boolean literals of YAML 1.1 parsers, as one [`BooleanLiterals`] set per parser.

/// The literals other than `true` and `false` that a parser resolves to booleans.
pub struct BooleanLiterals {
    true_literals: &'static [&'static str],
    false_literals: &'static [&'static str],
}

/// The literals of PyYAML.
pub const PYTHON_BOOLEANS: BooleanLiterals = BooleanLiterals {
    true_literals: &["yes", "on"],
    false_literals: &["no", "off"],
};

/// The literals of kubectl.
pub const KUBECTL_BOOLEANS: BooleanLiterals = BooleanLiterals {
    true_literals: &["yes", "on", "y"],
    false_literals: &["no", "off", "n"],
};

impl BooleanLiterals {
    /// Returns the boolean that the plain scalar `text` denotes, if it is one of the literals.
    pub fn parse_boolean(&self, text: &str) -> Option<bool> {
        if matches_any_literal(text, self.true_literals) {
            Some(true)
        } else if matches_any_literal(text, self.false_literals) {
            Some(false)
        } else {
            None
        }
    }
}

/// Whether `text` is one of the lowercase `literals`: as is, capitalized, or in uppercase.
fn matches_any_literal(text: &str, literals: &[&str]) -> bool {
    literals.iter().any(|literal| {
        text.eq_ignore_ascii_case(literal)
            && (text[1..] == literal[1..] || text == literal.to_uppercase())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_boolean_accepts_lowercase_capitalized_and_uppercase() {
        let cases = [
            ("yes", Some(true)),
            ("Yes", Some(true)),
            ("YES", Some(true)),
            ("Off", Some(false)),
            ("yEs", None),
            ("oN", None),
            ("", None),
        ];
        for (text, expected) in cases {
            assert_eq!(PYTHON_BOOLEANS.parse_boolean(text), expected, "{text:?}");
        }
    }

    #[test]
    fn only_kubectl_accepts_single_letters() {
        assert_eq!(KUBECTL_BOOLEANS.parse_boolean("y"), Some(true));
        assert_eq!(KUBECTL_BOOLEANS.parse_boolean("N"), Some(false));
        assert_eq!(PYTHON_BOOLEANS.parse_boolean("y"), None);
    }
}
