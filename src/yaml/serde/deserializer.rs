//! A serde `Deserializer` that reads from a [`Node`], so that each error has the span of its cause.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Unexpected, Visitor};

use super::error::DeserializeError;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::yaml::emit::to_plain_string;
use crate::yaml::tree::{Node, Spelling, Value};

/// Deserializes a `T` from `node`. `source` identifies the text that `node` was parsed from.
pub fn deserialize_node<T: DeserializeOwned>(
    node: &Node,
    source: &SourceSpan,
) -> Result<T, Diagnostic> {
    T::deserialize(NodeDeserializer::new(node)).map_err(|error| {
        Diagnostic::error(error.message)
            .with_span(source.with_span(error.span.unwrap_or(node.span)))
            .with_optional_help(error.help)
    })
}

/// Fails as `deny_unknown_fields` does, if the map `node` has a key that is not in `valid_keys`.
pub fn check_known_keys(
    node: &Node,
    valid_keys: &[&str],
    source: &SourceSpan,
) -> Result<(), Diagnostic> {
    let Some(map) = node.as_map() else {
        return Ok(());
    };
    let Some(key) = map.keys().find(|key| !valid_keys.contains(key)) else {
        return Ok(());
    };
    let error = DeserializeError::from_unknown_name("field", key, valid_keys);
    Err(Diagnostic::error(error.message)
        .with_span(source.with_span(map.key_span(key)))
        .with_optional_help(error.help))
}

#[derive(Clone, Copy)]
struct NodeDeserializer<'de> {
    node: &'de Node,
}

impl<'de> NodeDeserializer<'de> {
    fn new(node: &'de Node) -> Self {
        Self { node }
    }

    /// Passes the items of a list to `visitor`. Any other node has no items.
    fn visit_items<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeserializeError> {
        let items = self.node.items().iter().map(Self::new);
        visitor.visit_seq(SeqDeserializer::new(items))
    }

    /// Passes the entries of a map to `visitor`. Any other node has no entries.
    fn visit_entries<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeserializeError> {
        let entries = self
            .node
            .entries()
            .map(|(key, value)| (key.as_str(), Self::new(value)));
        visitor.visit_map(MapDeserializer::new(entries))
    }
}

impl<'de> IntoDeserializer<'de, DeserializeError> for NodeDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for NodeDeserializer<'de> {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        let result: Result<_, DeserializeError> = match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(boolean) => visitor.visit_bool(*boolean),
            Value::Int(integer) => visitor.visit_i64(*integer),
            Value::BigInt(digits) => match digits.parse::<i128>() {
                Ok(integer) => visitor.visit_i128(integer),
                Err(error) => Err(de::Error::custom(error)),
            },
            Value::Float(float) => visitor.visit_f64(*float),
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::List(_) => self.visit_items(visitor),
            Value::Map(_) => self.visit_entries(visitor),
        };
        result.map_err(|error| error.with_default_span(self.node))
    }

    /// Accepts null, as in `key:`, as an empty map.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        let result = match self.node.value {
            Value::Null | Value::Map(_) => self.visit_entries(visitor),
            // A derived visitor would accept a list as the fields of a struct in order.
            Value::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        };
        result.map_err(|error| error.with_default_span(self.node))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        _fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.deserialize_map(visitor)
    }

    /// Accepts null, as in `key:`, as an empty list.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.node.is_null() {
            self.visit_items(visitor)
        } else {
            self.deserialize_any(visitor)
        }
    }

    /// Accepts integers and booleans as they are spelled, because users leave names such as `8080`
    /// and `007` unquoted.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if !matches!(
            self.node.value,
            Value::Int(_) | Value::BigInt(_) | Value::Bool(_)
        ) {
            return self.deserialize_any(visitor);
        }
        match self.node.get_spelling() {
            Spelling::Canonical => visitor.visit_str(&to_plain_string(self.node)),
            Spelling::Custom(spelling) => visitor.visit_str(&spelling),
            // The visitor reports that it expects a string.
            Spelling::Unknown => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.node.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    /// Supports only unit variants.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        let variant = to_plain_string(self.node);
        visitor
            .visit_enum(variant.as_str().into_deserializer())
            .map_err(|error: DeserializeError| error.with_default_span(self.node))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::yaml::parse::parse_single_document;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, deny_unknown_fields)]
    struct Config {
        name: String,
        children: Vec<Config>,
    }

    fn deserialize_config(text: &str) -> Result<Config, DeserializeError> {
        let root = parse_single_document(text).unwrap();
        Config::deserialize(NodeDeserializer::new(&root))
    }

    #[test]
    fn deserialize_accepts_unquoted_names_and_omitted_collections() {
        let expected = Config {
            name: "8080".into(),
            children: Vec::new(),
        };
        let config = deserialize_config("name: 8080\nchildren:\n").unwrap();
        assert_eq!(config, expected);
        assert_eq!(deserialize_config("").unwrap(), Config::default());
    }

    #[test]
    fn unquoted_name_keeps_its_spelling() {
        for name in ["000", "0755", "1_000", "+1", "True"] {
            let config = deserialize_config(&format!("name: {name}")).unwrap();
            assert_eq!(config.name, name);
        }
    }

    #[test]
    fn error_has_span_of_innermost_cause() {
        let cases = [
            ("children: [{nmae: a}]", "nmae"),
            ("children: [{name: 1.5}]", "1.5"),
            ("children: [[a]]", "[a]"),
        ];
        for (text, expected) in cases {
            let error = deserialize_config(text).unwrap_err();
            assert_eq!(&text[error.span.unwrap().range()], expected);
        }
    }

    #[test]
    fn type_error_omits_value() {
        let error = deserialize_config("children: password").unwrap_err();
        assert_eq!(error.message, "expected a list, found a string");
    }
}
