//! Decides what the record can say about a field of a Secret, whose authored text it must not
//! store.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::engine::coerce::decode_base64;
use crate::engine::model::{FieldRef, InterpolatedString, ListId, SubstitutionOrigin};
use crate::engine::target::{Derivation, FieldWrite, WriteContent};
use crate::record::ValueEntry;
use crate::rules::RuleList;
use crate::yaml::Node;

/// Whether `field` is in a Secret, outside its metadata.
pub(super) fn is_secret_content(field: &FieldRef) -> bool {
    field.is_secret && field.path.get_key(0) != Some("metadata")
}

/// Whether `string` had a reference to a variable with literal text in its default, as in
/// `${PASSWORD:-text}`. `shared_lists` are the lists that [`ListId::Shared`] refers to.
pub(super) fn has_literal_default(string: &InterpolatedString, shared_lists: &[&RuleList]) -> bool {
    static REFERENCE_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{[0-9A-Za-z_]+(:[-=])?|\}").expect("the pattern is valid")
    });
    string.substitutions().any(|(token, origin)| {
        let SubstitutionOrigin::RuleList(ListId::Shared(list_index)) = origin else {
            return false;
        };
        shared_lists[*list_index].variables.is_some()
            && token.starts_with("${")
            && token.contains(':')
            && !REFERENCE_SYNTAX.replace_all(token, "").is_empty()
    })
}

/// Describes `rendered`, which `write` computed from `authored`, by offsets alone. Both are in
/// their stored form. Returns `None` if no part of `rendered` can take the place of `authored`.
pub(super) fn describe_derived_secret(
    write: &FieldWrite,
    authored: &Node,
    rendered: &Node,
) -> Option<ValueEntry> {
    let decode = |node: &Node| {
        if write.field.is_base64 && write.field.embedded_path.is_none() {
            return decode_base64(node.as_str()?);
        }
        Some(node.clone())
    };
    let rendered = decode(rendered)?;
    let authored = decode(authored)?;
    let mut entry = ValueEntry::new(&rendered, write.field.is_secret);
    if !has_same_segments(&write.content, authored.as_str()?, rendered.as_str()?) {
        entry.original_range = Some(find_prefix_or_suffix(
            authored.as_str()?,
            rendered.as_str()?,
        )?);
    }
    Some(entry)
}

/// Whether the rules only replaced segments of `authored`, and would replace the same ones in
/// `rendered`. The field then needs no restoring.
fn has_same_segments(content: &WriteContent, authored: &str, rendered: &str) -> bool {
    let WriteContent::Whole(Derivation::Segments(delimiter)) = content else {
        return false;
    };
    let count_delimiters = |text: &str| text.matches(delimiter.as_str()).count();
    // A longer delimiter could overlap the end of a value.
    delimiter.chars().count() == 1 && count_delimiters(authored) == count_delimiters(rendered)
}

/// Returns the range of `authored` at the start or the end of `rendered`. A match in the middle may
/// be by chance, and its offset would then reveal a part of the value.
fn find_prefix_or_suffix(authored: &str, rendered: &str) -> Option<Range<usize>> {
    if rendered.starts_with(authored) {
        return Some(0..authored.len());
    }
    let start = rendered.strip_suffix(authored)?.len();
    Some(start..rendered.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_same_segments_requires_same_count_of_one_character() {
        let cases = [
            ("user:x", "user:pw", ":", true),
            ("user:x", "user:p:w", ":", false),
            ("user", "user:pw", ":", false),
            ("user::x", "user::pw", "::", false),
        ];
        for (authored, rendered, delimiter, expected) in cases {
            let content = WriteContent::Whole(Derivation::Segments(delimiter.into()));
            assert_eq!(
                has_same_segments(&content, authored, rendered),
                expected,
                "{rendered}"
            );
        }
    }

    #[test]
    fn find_prefix_or_suffix_ignores_match_in_middle() {
        let cases = [
            ("user:pw", Some(0..4)),
            ("my-user", Some(3..7)),
            ("a-user-b", None),
        ];
        for (rendered, expected) in cases {
            assert_eq!(
                find_prefix_or_suffix("user", rendered),
                expected,
                "{rendered}"
            );
        }
    }
}
