//! [`Text`], the string type of keys and scalars.

/// An immutable string that is cheap to clone: short ones are inline, and long ones are shared.
pub type Text = lean_string::LeanStr;
