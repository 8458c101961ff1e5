//! Builds the JSON Schema that editors use to complete and check the config kinds.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::kinds::{
    API_VERSION, ConfigObject, PATH_RESOLVER, PathResolverSpec, SPLICE, SpliceSpec,
};
use super::substitution::Substitution;
use crate::krm::annotations;

/// The schema of a step of a Composition: a path or a config, which is checked if it is a `Splice`.
pub struct StepSchema;

impl JsonSchema for StepSchema {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "object"],
            "required": ["kind"],
            "if": {"properties": {"kind": {"const": SPLICE}}},
            "then": {"properties": {"spec": generator.subschema_for::<SpliceSpec>()}},
        })
    }
}

/// Builds one draft-07 JSON Schema that accepts each of the config kinds, a `Composition`, and the
/// list in the annotation `krm-splice.dev/substitutions`.
pub fn build_json_schema<Composition: JsonSchema>() -> Schema {
    let mut generator = SchemaSettings::draft07().into_generator();
    let splice = build_kind_schema::<SpliceSpec>(SPLICE, &mut generator);
    let path_resolver = build_kind_schema::<PathResolverSpec>(PATH_RESOLVER, &mut generator);
    let mut composition = Composition::json_schema(&mut generator);
    composition.insert("title".into(), "Composition".into());
    let annotation = build_annotation_schema(&mut generator);
    json_schema!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": API_VERSION,
        "oneOf": [splice, path_resolver, composition, annotation],
        "definitions": generator.take_definitions(true),
    })
}

/// Builds the schema of one kind, with constant values for `apiVersion` and `kind`.
fn build_kind_schema<Spec: Default + JsonSchema>(
    kind: &str,
    generator: &mut SchemaGenerator,
) -> Schema {
    let mut schema = ConfigObject::<Spec>::json_schema(generator);
    schema.insert("title".into(), kind.into());
    for (key, value) in [("apiVersion", API_VERSION), ("kind", kind)] {
        if let Some(property) = schema.pointer_mut(&format!("/properties/{key}")) {
            property["const"] = value.into();
        }
    }
    schema
}

fn build_annotation_schema(generator: &mut SchemaGenerator) -> Schema {
    let splice_only_keys = ["sourceEnv", "targetRef", "targetSelector", "exclude"];
    json_schema!({
        "title": annotations::SUBSTITUTIONS,
        "description": "The substitutions in the annotation of their target.",
        "type": "array",
        "items": {
            "allOf": [generator.subschema_for::<Substitution>()],
            "propertyNames": {"not": {"enum": splice_only_keys}},
        },
    })
}
