//! kustomize's field specs, which name a field in all resources of a kind.
//!
//! They configure the builtin transformers, and the updates of name references and `vars`.

use super::identity::ResourceId;
use super::scalars::is_flag_set;
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// A group, version and kind. An empty field matches every value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindFilter {
    pub group: Text,
    pub version: Text,
    pub kind: Text,
}

/// A field of the resources that `kinds` matches.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldSpec {
    pub kinds: KindFilter,
    /// The keys that lead to the field. Lists on the way are traversed. A key that ends in `[]`
    /// names a list, which is never created.
    keys: Vec<Text>,
    /// Whether a transformer adds the field if it is missing.
    pub create: bool,
}

impl KindFilter {
    /// Parses `KIND`, `VERSION/KIND` or `GROUP/VERSION/KIND`.
    pub fn parse(text: &str) -> Self {
        let mut parts = text.rsplit('/').map(Text::from);
        let kind = parts.next().unwrap_or_default();
        let version = parts.next().unwrap_or_default();
        let group = parts.next().unwrap_or_default();
        Self {
            group,
            version,
            kind,
        }
    }

    /// Reads the keys `group`, `version` and `kind` of `node`.
    pub fn from_node(node: &Node) -> Self {
        Self {
            group: node.get_str("group").into(),
            version: node.get_str("version").into(),
            kind: node.get_str("kind").into(),
        }
    }

    /// Whether the filter matches the current kind of `id`.
    pub fn matches(&self, id: &ResourceId) -> bool {
        self.matches_kind(id, &id.kind)
    }

    /// Whether the filter matches `kind` in the group and version of `id`.
    pub fn matches_kind(&self, id: &ResourceId, kind: &str) -> bool {
        (self.kind.is_empty() || self.kind == kind)
            && (self.group.is_empty() || self.group == id.group())
            && (self.version.is_empty() || self.version == id.version())
    }
}

impl FieldSpec {
    /// Creates a spec without `create`. `/` separates the keys of `path`, and `\/` is part of one.
    pub fn new(kinds: KindFilter, path: &str) -> Self {
        let mut keys: Vec<String> = Vec::new();
        for part in path.trim_start_matches('/').split('/') {
            match keys.last_mut() {
                Some(key) if key.ends_with('\\') => {
                    key.pop();
                    key.push('/');
                    key.push_str(part);
                }
                _ => keys.push(part.into()),
            }
        }
        Self {
            kinds,
            keys: keys.into_iter().map(Text::from).collect(),
            create: false,
        }
    }

    /// Creates one spec for each of `paths` in each of `kinds`, for [`KindFilter::parse`].
    pub fn from_product(kinds: &[&str], paths: &[impl AsRef<str>]) -> Vec<Self> {
        let mut specs = Vec::new();
        for kind in kinds {
            for path in paths {
                specs.push(Self::new(KindFilter::parse(kind), path.as_ref()));
            }
        }
        specs
    }

    /// Reads a list of `{group, version, kind, path, create}`.
    pub fn from_nodes(nodes: &[Node]) -> Vec<Self> {
        let to_spec = |node: &Node| Self {
            create: is_flag_set(node.get("create")),
            ..Self::new(KindFilter::from_node(node), node.get_str("path"))
        };
        nodes.iter().map(to_spec).collect()
    }

    /// Whether the last keys of the path are `suffix`.
    pub fn ends_with(&self, suffix: &[&str]) -> bool {
        let start = self.keys.len().saturating_sub(suffix.len());
        self.keys[start..].iter().eq(suffix)
    }

    /// Returns the paths of the field in `object`, whose identity is `id`. With `create`, that
    /// includes the paths that lack only map keys.
    pub fn find_paths(&self, id: &ResourceId, object: &Node) -> Vec<NodePath> {
        let mut paths = Vec::new();
        if self.kinds.matches(id) {
            self.collect_paths(object, &self.keys, &mut NodePath::default(), &mut paths);
        }
        paths
    }

    /// Returns the key of the field in its map.
    pub fn get_last_key(&self) -> Option<&str> {
        let key = self.keys.last()?;
        Some(key.strip_suffix("[]").unwrap_or(key))
    }

    fn collect_paths(
        &self,
        node: &Node,
        keys: &[Text],
        path: &mut NodePath,
        paths: &mut Vec<NodePath>,
    ) {
        let Some((key, remaining_keys)) = keys.split_first() else {
            paths.push(path.clone());
            return;
        };
        if let Some(items) = node.as_list() {
            for (index, item) in items.iter().enumerate() {
                path.push(PathSegment::Index(index));
                self.collect_paths(item, keys, path, paths);
                path.pop();
            }
            return;
        }
        let name = key.strip_suffix("[]").unwrap_or(key);
        let null = Node::default();
        let child = match node.get(name) {
            Some(child) if !child.is_null() => child,
            _ if self.create && name == key.as_str() => &null,
            _ => return,
        };
        path.push(PathSegment::Key(name.into()));
        self.collect_paths(child, remaining_keys, path, paths);
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn find_paths_traverses_lists_and_creates_only_keys() {
        let object = "{apiVersion: apps/v1, kind: Job, a: [{b: 1}, {c: 2}], d/e: 3}";
        let object = parse_single_document(object).unwrap();
        let cases: [(&str, &[&str]); 7] = [
            ("{path: a/b}", &["$.a[0].b"]),
            ("{path: a/b, create: true}", &["$.a[0].b", "$.a[1].b"]),
            ("{path: x/y, create: true}", &["$.x.y"]),
            ("{path: 'x[]/y', create: true}", &[]),
            (r"{path: d\/e, kind: Job, group: apps}", &["$['d/e']"]),
            ("{path: a, kind: Pod}", &[]),
            ("{path: a, version: v2}", &[]),
        ];
        for (spec, expected) in cases {
            let specs = FieldSpec::from_nodes(&[parse_single_document(spec).unwrap()]);
            let paths = specs[0].find_paths(&ResourceId::from_node(&object), &object);
            let actual: Vec<_> = paths.iter().map(NodePath::to_string).collect();
            assert_eq!(actual, expected, "{spec}");
        }
    }
}
