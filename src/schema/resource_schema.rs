//! [`ResourceSchema`] gives the type of each field of one kind.

use super::builtin::BuiltinType;
use super::field_type::FieldType;
use super::inference::infer_field_type;
use crate::yaml::{Node, PathSegment, Value};

/// The schema of one version of a kind. The default is that of an unknown kind.
#[derive(Clone, Copy, Default)]
pub struct ResourceSchema<'a> {
    pub(super) root: Option<SchemaNode<'a>>,
}

/// The schema of one field.
#[derive(Clone, Copy)]
pub(super) enum SchemaNode<'a> {
    Builtin(BuiltinType),
    /// A part of the `openAPIV3Schema` of a CRD.
    Custom(&'a Node),
}

impl<'a> ResourceSchema<'a> {
    /// Returns the type of the field at `path`, or `None` if it accepts any value or is unknown.
    pub fn get_field_type(self, path: &[PathSegment]) -> Option<FieldType> {
        self.find_node(path)
            .and_then(SchemaNode::to_field_type)
            .or_else(|| infer_field_type(path))
    }

    /// Returns whether Kubernetes reads a null at `path` as the empty string.
    ///
    /// That holds for a string in a list or in a map with arbitrary keys, and for `env[].value`. A
    /// null in any other field means that the field is not set.
    pub fn reads_null_as_empty(self, path: &[PathSegment]) -> bool {
        let Some((_, parent_path)) = path.split_last() else {
            return false;
        };
        let parent = self.find_node(parent_path);
        self.get_field_type(path).is_some_and(FieldType::is_string)
            && (parent.is_some_and(SchemaNode::has_elements) || infer_field_type(path).is_some())
    }

    /// Returns whether the field at `path` is a list, or a map with arbitrary keys.
    pub fn has_elements(self, path: &[PathSegment]) -> bool {
        self.find_node(path).is_none_or(SchemaNode::has_elements)
    }

    fn find_node(self, path: &[PathSegment]) -> Option<SchemaNode<'a>> {
        // Every kind has the same `metadata`, whatever its CRD says.
        let (root, remaining_path) = match path {
            [PathSegment::Key(key), remaining_path @ ..] if key == "metadata" => (
                SchemaNode::Builtin(BuiltinType::OBJECT_META),
                remaining_path,
            ),
            _ => (self.root?, path),
        };
        remaining_path.iter().try_fold(root, SchemaNode::get_child)
    }
}

impl SchemaNode<'_> {
    fn get_child(self, segment: &PathSegment) -> Option<Self> {
        match (self, segment) {
            (Self::Builtin(builtin), _) => builtin.get_child(segment).map(Self::Builtin),
            (Self::Custom(schema), PathSegment::Index(_)) => schema.get("items").map(Self::Custom),
            (Self::Custom(schema), PathSegment::Key(key)) => schema
                .get_by_keys(&["properties", key])
                .or_else(|| schema.get("additionalProperties"))
                .map(Self::Custom),
        }
    }

    fn has_elements(self) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.has_elements(),
            Self::Custom(schema) => schema.get("properties").is_none(),
        }
    }

    fn to_field_type(self) -> Option<FieldType> {
        let schema = match self {
            Self::Builtin(builtin) => return builtin.to_field_type(),
            Self::Custom(schema) => schema,
        };
        let int_or_string = schema.get("x-kubernetes-int-or-string");
        if int_or_string.is_some_and(|flag| matches!(flag.value, Value::Bool(true))) {
            return Some(FieldType::IntOrString);
        }
        match FieldType::from_name(schema.get_str("type"))? {
            FieldType::String if schema.get_str("format") == "byte" => Some(FieldType::Byte),
            field_type => Some(field_type),
        }
    }
}
