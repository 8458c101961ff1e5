//! [`AnyValue`], the type of a config field that is read from the YAML tree instead of by serde.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Accepts and discards any value.
///
/// Code that needs the value reads it from the YAML tree, which distinguishes null from absent.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct AnyValue(IgnoredAny);

impl JsonSchema for AnyValue {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "AnyValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}
