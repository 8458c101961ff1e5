//! Looks up the kinds and types of Kubernetes itself, in two tables of static text.
//!
//! `scripts/generate-schema.py` generates both tables. Each has one row per line, with columns that
//! are separated by spaces. The rows are sorted, so a lookup is a binary search over the text, and
//! nothing is parsed at start-up.
//!
//! | Table       | Row                                     |
//! |-------------|-----------------------------------------|
//! | `kinds.txt` | `KIND API_VERSION SCOPE TYPE`           |
//! | `types.txt` | `TYPE_NAME KEY=TYPE KEY=TYPE ...`       |
//!
//! A `TYPE` is a `TYPE_NAME`, which contains dots; `[]TYPE` for a list; `{}TYPE` for a map; the
//! name of a scalar [`FieldType`]; or `any`.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::field_type::FieldType;
use crate::yaml::PathSegment;

const KINDS: &str = include_str!("kinds.txt");
const TYPES: &str = include_str!("types.txt");

const LIST_PREFIX: &str = "[]";
const MAP_PREFIX: &str = "{}";

type FieldTypes = FxHashMap<&'static str, BuiltinType>;

thread_local! {
    /// The rows of [`TYPES`] that this thread has read, by type name.
    static FIELD_TYPES: RefCell<FxHashMap<&'static str, FieldTypes>> = RefCell::default();
}

/// Whether the objects of a kind belong to a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

impl Scope {
    /// Parses the `spec.scope` of a CRD, or the scope column of the table.
    pub(super) fn from_name(name: &str) -> Self {
        if name == "Cluster" {
            Self::Cluster
        } else {
            Self::Namespaced
        }
    }
}

/// A `TYPE` of the tables.
#[derive(Clone, Copy)]
pub(super) struct BuiltinType(&'static str);

impl BuiltinType {
    /// The type of the top-level `metadata` of every kind.
    pub const OBJECT_META: Self = Self("meta.v1.ObjectMeta");

    /// Returns the type of the child `segment`, or `None` if this type has no such child.
    pub fn get_child(self, segment: &PathSegment) -> Option<Self> {
        let Some(key) = segment.as_key() else {
            return self.0.strip_prefix(LIST_PREFIX).map(Self);
        };
        if let Some(value_type) = self.0.strip_prefix(MAP_PREFIX) {
            return Some(Self(value_type));
        }
        FIELD_TYPES.with_borrow_mut(|field_types| {
            let fields = field_types
                .entry(self.0)
                .or_insert_with(|| self.parse_fields());
            fields.get(key).copied()
        })
    }

    /// Returns the type of each field in the row of this type.
    fn parse_fields(self) -> FieldTypes {
        let row = find_rows(TYPES, self.0).next().unwrap_or_default();
        let fields = row.split(' ').filter_map(|field| field.split_once('='));
        fields
            .map(|(key, field_type)| (key, Self(field_type)))
            .collect()
    }

    /// Whether this is a list, or a map with arbitrary keys.
    pub fn has_elements(self) -> bool {
        self.0.starts_with(LIST_PREFIX) || self.0.starts_with(MAP_PREFIX)
    }

    /// Returns `None` for `any`.
    pub fn to_field_type(self) -> Option<FieldType> {
        if self.0.starts_with(LIST_PREFIX) {
            Some(FieldType::List)
        } else if self.0.starts_with(MAP_PREFIX) || self.0.contains('.') {
            Some(FieldType::Map)
        } else {
            FieldType::from_name(self.0)
        }
    }
}

/// One version of a built-in kind.
pub(super) struct BuiltinKind {
    group: &'static str,
    version: &'static str,
    scope: Scope,
    pub root_type: BuiltinType,
}

impl BuiltinKind {
    /// Parses a row of `kinds.txt` without its first column.
    fn parse(row: &'static str) -> Option<Self> {
        let mut columns = row.split(' ');
        let api_version = columns.next()?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Some(Self {
            group,
            version,
            scope: Scope::from_name(columns.next()?),
            root_type: BuiltinType(columns.next()?),
        })
    }
}

/// Returns `version` of a built-in kind. If Kubernetes does not serve that version, another one
/// stands in for it, since a field keeps its type between versions.
pub(super) fn find_builtin_kind(group: &str, version: &str, kind: &str) -> Option<BuiltinKind> {
    find_versions(group, kind).min_by_key(|candidate| candidate.version != version)
}

/// Returns the scope of `kind` in `group`, or `None` if Kubernetes has no such kind.
pub fn find_builtin_scope(group: &str, kind: &str) -> Option<Scope> {
    Some(find_versions(group, kind).next()?.scope)
}

/// Returns whether the API group `group` is part of Kubernetes itself.
pub fn is_builtin_group(group: &str) -> bool {
    // The group of a CRD must contain a dot.
    !group.contains('.')
        || KINDS
            .lines()
            .filter_map(|row| BuiltinKind::parse(row.split_once(' ')?.1))
            .any(|kind| kind.group == group)
}

fn find_versions(group: &str, kind: &str) -> impl Iterator<Item = BuiltinKind> {
    find_rows(KINDS, kind)
        .filter_map(BuiltinKind::parse)
        .filter(move |candidate| candidate.group == group)
}

/// Returns the remaining columns of each row of the sorted `table` whose first column is `key`.
fn find_rows(table: &'static str, key: &str) -> impl Iterator<Item = &'static str> {
    let bytes = table.as_bytes();
    // Both bounds are always at the start of a row.
    let mut low = 0;
    let mut high = bytes.len();
    while low < high {
        let middle = low.midpoint(high);
        let row_start = memchr::memrchr(b'\n', &bytes[..middle]).map_or(0, |index| index + 1);
        // A space sorts before every character of a key, so whole rows compare like their keys.
        if &bytes[row_start..] < key.as_bytes() {
            let distance = memchr::memchr(b'\n', &bytes[middle..]);
            low = distance.map_or(high, |distance| middle + distance + 1);
        } else {
            high = row_start;
        }
    }
    table[low..]
        .lines()
        .map_while(move |row| row.strip_prefix(key)?.strip_prefix(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_rows_finds_every_row_of_both_tables() {
        for table in [KINDS, TYPES] {
            for row in table.lines() {
                let (key, columns) = row.split_once(' ').unwrap();
                assert!(find_rows(table, key).any(|found| found == columns), "{key}");
            }
            for absent_key in ["", "Deploy", "core.v1.Po", "~"] {
                assert_eq!(find_rows(table, absent_key).next(), None);
            }
        }
    }

    #[test]
    fn every_type_in_the_tables_is_defined() {
        let root_types = KINDS.lines().filter_map(|row| row.rsplit(' ').next());
        let fields = TYPES.split_whitespace();
        let field_types = fields.filter_map(|field| Some(field.split_once('=')?.1));
        for expression in root_types.chain(field_types) {
            let name = expression.trim_start_matches(['[', ']', '{', '}']);
            let is_defined = name == "any"
                || FieldType::from_name(name).is_some()
                || find_rows(TYPES, name).next().is_some();
            assert!(is_defined, "{expression}");
        }
    }

    #[test]
    fn find_builtin_scope_matches_group_and_kind() {
        let cases = [
            ("", "Namespace", Some(Scope::Cluster)),
            ("", "Pod", Some(Scope::Namespaced)),
            ("networking.k8s.io", "ServiceCIDR", Some(Scope::Cluster)),
            ("policy", "PodSecurityPolicy", Some(Scope::Cluster)),
            ("longhorn.io", "Node", None),
        ];
        for (group, kind, expected) in cases {
            assert_eq!(find_builtin_scope(group, kind), expected, "{kind}");
        }
    }
}
