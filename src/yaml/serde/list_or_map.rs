//! [`ListOrMap`], a config collection that accepts two syntaxes.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::yaml::tree::Text;

/// A collection that users can write as a list, or as a map by name so that patches can extend it.
///
/// Each item is paired with its map key, which is `None` in a list.
#[derive(Debug)]
pub struct ListOrMap<T>(pub Vec<(Option<Text>, T)>);

impl<T> Default for ListOrMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ListOrMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListOrMapVisitor(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for ListOrMap<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("ListOrMapOf{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item_schema = generator.subschema_for::<T>();
        json_schema!({
            "anyOf": [
                {"type": "array", "items": item_schema},
                {"type": "object", "additionalProperties": item_schema},
            ]
        })
    }
}

struct ListOrMapVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListOrMapVisitor<T> {
    type Value = ListOrMap<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list or a map")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(ListOrMap::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push((None, item));
        }
        Ok(ListOrMap(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some((name, item)) = access.next_entry()? {
            items.push((Some(name), item));
        }
        Ok(ListOrMap(items))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deserialize_accepts_list_map_and_null() {
        let cases = [
            ("[1, 2]", vec![(None, 1), (None, 2)]),
            (r#"{"a": 1}"#, vec![(Some(Text::from("a")), 1)]),
            ("null", vec![]),
        ];
        for (json, expected) in cases {
            let actual: ListOrMap<u8> = serde_json::from_str(json).unwrap();
            assert_eq!(actual.0, expected);
        }
    }
}
