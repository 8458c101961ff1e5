//! The field entries of record versions 1 and 2, which were a list in `krm-splice.dev/rendered`.
//! They are only read, and the engine converts them to version 3.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::rendered_text::TokenSpan;
use crate::yaml::Text;

/// One element of `fields`. It has a checksum of the whole field, and none of its text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct LegacyEntry {
    pub path: Text,
    /// Starts with the index of a document, unless `match_index` is set.
    pub inner_path: Option<Text>,
    /// In a Secret, `inner_path` is the path of the rule, and this selects one of its matches.
    #[serde(rename = "nth")]
    pub match_index: Option<usize>,
    #[serde(rename = "decoded")]
    pub is_base64: bool,
    #[serde(rename = "holds")]
    pub content: LegacyContent,
    pub selected_by: Option<Text>,
    #[serde(rename = "check")]
    pub checksum: Text,
    /// A checksum of the neighbors of each list element that `path` addresses by index.
    #[serde(rename = "beside")]
    pub neighbor_checksum: Option<Text>,
    /// Whether the text alone does not identify the field.
    #[serde(rename = "common")]
    pub is_ambiguous: bool,
    /// The length of the text in bytes, for a Secret in version 2.
    pub length: Option<usize>,
    #[serde(rename = "slots")]
    pub tokens: Vec<TokenSpan>,
    #[serde(rename = "insertedTags")]
    pub has_inserted_tags: bool,
    #[serde(rename = "among")]
    _list_length: IgnoredAny,
    #[serde(rename = "within")]
    _element_checksum: IgnoredAny,
}

/// What a [`LegacyEntry`] describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LegacyContent {
    #[default]
    Tokens,
    Template,
    /// A value that was written whole, and must not be searched for tokens.
    Value,
    /// A string placeholder that was replaced with a value of another type.
    Text,
    /// Like [`Self::Text`], for a number.
    Number,
    /// Like [`Self::Text`], for a boolean.
    Boolean,
}
