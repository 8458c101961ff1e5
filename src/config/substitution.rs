//! The fields of one substitution, in two groups that also occur on their own.
//!
//! serde's `flatten` would lose the spans of errors. So each group is deserialized from the same
//! map, and `rules` checks for unknown keys with the `KEYS` of the groups.

use schemars::JsonSchema;
use serde::Deserialize;

use super::any_value::AnyValue;
use super::object_ref::ObjectRefSpec;
use crate::formats::Format;
use crate::krm::SelectorSpec;

/// The key of [`Substitution::targets`].
pub const TARGETS_KEY: &str = "targets";

/// Copies one value to one or more fields.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Substitution {
    #[schemars(flatten)]
    source: SourceFields,
    #[schemars(flatten)]
    target: TargetFields,
    /// Several targets for the same source, in place of the target fields of the substitution.
    targets: Option<Vec<Target>>,
}

/// One of several targets of a substitution.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct Target {
    #[schemars(flatten)]
    fields: TargetFields,
}

// The fields that say what a substitution or a variable reads.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceFields {
    /// The object to read.
    pub source_ref: Option<ObjectRefSpec>,
    /// Selects the object to read. It must match exactly one.
    pub source_selector: Option<SelectorSpec>,
    /// The name of a `localFilePaths` entry to read.
    pub source_file: Option<String>,
    /// The environment variable to read. Only the function's own config may use it.
    pub source_env: Option<String>,
    /// A literal value of any type, in place of another source.
    #[serde(default, rename = "value")]
    _value: AnyValue,
    /// A JSONPath to one field of the source, or of each target if there is no source.
    /// A file is parsed in the format of its extension.
    pub source_path: Option<String>,
    /// A JSONPath into the document that is embedded in the source string.
    pub source_inner_path: Option<String>,
    /// The format of the source file or string. Defaults to the format of its extension.
    pub source_format: Option<Format>,
    /// The value to use if the source field does not exist.
    #[serde(default, rename = "default")]
    _default: AnyValue,
    /// A Jinja expression that computes the result from `value`, which is the source,
    /// and `current`, which is the target field.
    pub transform: Option<String>,
}

// The fields that say what a substitution writes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetFields {
    /// The object to write.
    pub target_ref: Option<ObjectRefSpec>,
    /// The objects to write.
    pub target_selector: Option<SelectorSpec>,
    /// Selectors for objects to leave out of `targetSelector`.
    #[serde(default)]
    pub exclude: Vec<SelectorSpec>,
    /// A JSONPath to the fields to write, or a list of them.
    /// Defaults to every string that contains `token`.
    #[serde(default, rename = "targetPath")]
    #[schemars(with = "Option<OneOrMorePaths>")]
    _target_path: AnyValue,
    /// A JSONPath into the document that is embedded in the target string.
    pub target_inner_path: Option<String>,
    /// The format of the target string, for `targetInnerPath` and for escaping the value of a
    /// `token`. Defaults to the format of its extension.
    pub target_format: Option<Format>,
    /// The substring to replace. If omitted, the whole field is replaced.
    pub token: Option<String>,
    /// Splits the target string into segments, of which only the one at `index` is replaced.
    pub delimiter: Option<String>,
    /// The segment to replace, from 0. A negative index prepends, and one past the end appends.
    pub index: Option<i64>,
    /// Add missing keys, and the list element that an equality filter describes.
    #[serde(default)]
    pub create: bool,
    /// Skip targets that lack the field or token, and allow a selector to match nothing.
    #[serde(default)]
    pub optional: bool,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum OneOrMorePaths {
    One(String),
    Several(Vec<String>),
}

impl SourceFields {
    /// The keys of the fields.
    pub const KEYS: &[&str] = &[
        "sourceRef",
        "sourceSelector",
        "sourceFile",
        "sourceEnv",
        "value",
        "sourcePath",
        "sourceInnerPath",
        "sourceFormat",
        "default",
        "transform",
    ];
}

impl TargetFields {
    /// The keys of the fields.
    pub const KEYS: &[&str] = &[
        "targetRef",
        "targetSelector",
        "exclude",
        "targetPath",
        "targetInnerPath",
        "targetFormat",
        "token",
        "delimiter",
        "index",
        "create",
        "optional",
    ];
}

#[cfg(test)]
mod tests {
    use schemars::schema_for;

    use super::*;

    #[test]
    fn keys_list_the_fields_of_their_group() {
        let cases = [
            (schema_for!(SourceFields), SourceFields::KEYS),
            (schema_for!(TargetFields), TargetFields::KEYS),
        ];
        for (schema, keys) in cases {
            let properties = schema.get("properties").unwrap().as_object().unwrap();
            assert_eq!(Vec::from_iter(properties.keys()), keys);
        }
    }
}
