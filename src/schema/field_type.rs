//! [`FieldType`], what a field of a resource accepts.

/// The type of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    String,
    /// A field without a schema, whose path implies that a scalar in it is a string. It may also
    /// be a collection.
    StringIfScalar,
    /// A string with `format: byte`, which is base64.
    Byte,
    Integer,
    Number,
    Boolean,
    /// An integer, or a string such as a port name or a percentage.
    IntOrString,
    /// A number, or a string such as `100m`.
    Quantity,
    Map,
    List,
}

impl FieldType {
    /// Parses an OpenAPI `type`, or one of the names that the generated tables add to those.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "string" => Self::String,
            "byte" => Self::Byte,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "boolean" => Self::Boolean,
            "int-or-string" => Self::IntOrString,
            "quantity" => Self::Quantity,
            "object" => Self::Map,
            "array" => Self::List,
            _ => return None,
        })
    }

    /// Whether every scalar in the field is a string.
    pub fn is_string(self) -> bool {
        matches!(self, Self::String | Self::StringIfScalar | Self::Byte)
    }

    /// Whether the field cannot be a map or a list.
    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::StringIfScalar | Self::Map | Self::List)
    }

    /// Returns the type as a phrase for messages, such as `an integer`.
    pub fn describe(self) -> &'static str {
        match self {
            Self::String | Self::StringIfScalar => "a string",
            Self::Byte => "a base64 string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::IntOrString => "an integer or a string",
            Self::Quantity => "a quantity",
            Self::Map => "a map",
            Self::List => "a list",
        }
    }
}
