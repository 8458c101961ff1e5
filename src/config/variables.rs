//! The fields of `spec.variables` in a `Splice`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::any_value::AnyValue;
use super::object_ref::ObjectRefSpec;
use super::substitution::SourceFields;
use crate::formats::Format;
use crate::krm::SelectorSpec;

/// Named values that replace references in every object.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VariablesSpec {
    /// How references are written.
    pub syntax: VariableSyntax,
    /// Objects and files of which each key is a variable. Later entries take precedence.
    #[serde(default)]
    pub from: Vec<VariableSource>,
    /// Single variables by name. They take precedence over `from`.
    #[serde(default, rename = "values")]
    #[schemars(with = "IndexMap<String, Option<Variable>>")]
    _values: IndexMap<String, AnyValue>,
    /// The objects to search for references. Defaults to all.
    pub target_selector: Option<SelectorSpec>,
    /// Selectors for objects to leave out.
    #[serde(default)]
    pub exclude: Vec<SelectorSpec>,
    /// The format that values are escaped for. Defaults to the format of each key's extension.
    pub target_format: Option<Format>,
}

/// How a reference to a variable is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum VariableSyntax {
    /// `${NAME}`, `${NAME:-text}` or `${NAME:=text}`. An undefined name is an error
    Shell,
    /// `$(NAME)`. An undefined name stays
    Kustomize,
}

/// An object or a file of which each key is a variable.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VariableSource {
    /// A ConfigMap or a Secret.
    pub source_ref: Option<ObjectRefSpec>,
    /// The name of a `localFilePaths` entry: a file that contains a map, or a directory.
    pub source_file: Option<String>,
    /// The format of the file. Defaults to the format of its extension.
    pub source_format: Option<Format>,
}

/// The source of one variable.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct Variable {
    #[schemars(flatten)]
    source: SourceFields,
}
