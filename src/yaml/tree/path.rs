//! [`NodePath`], the address of exactly one node in a tree, and its [`PathSegment`]s.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{Deref, DerefMut};

use super::text::Text;

/// The segments from the root of a tree to one node.
///
/// A path sorts directly before the paths of its descendants, and displays as a JSONPath.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodePath(Vec<PathSegment>);

impl NodePath {
    /// Creates a path that consists only of map keys.
    pub fn from_keys(keys: &[&str]) -> Self {
        let segments = keys.iter().map(|&key| PathSegment::Key(key.into()));
        Self(segments.collect())
    }

    /// Returns a copy of this path with `segments` appended.
    pub fn join_segments(&self, segments: &[PathSegment]) -> Self {
        Self([self.as_slice(), segments].concat())
    }

    /// Returns the segment at index `depth` if it exists and is a key.
    pub fn get_key(&self, depth: usize) -> Option<&str> {
        self.get(depth)?.as_key()
    }

    /// Whether this path equals `other`, or one of the two is a prefix of the other.
    pub fn overlaps(&self, other: &[PathSegment]) -> bool {
        self.iter().zip(other).all(|(left, right)| left == right)
    }

    /// Like [`Self::overlaps`], for a path that is given as map `keys`.
    pub fn overlaps_keys(&self, keys: &[&str]) -> bool {
        self.iter()
            .zip(keys)
            .all(|(segment, key)| segment.as_key() == Some(key))
    }
}

impl Deref for NodePath {
    type Target = Vec<PathSegment>;

    fn deref(&self) -> &Vec<PathSegment> {
        &self.0
    }
}

impl DerefMut for NodePath {
    fn deref_mut(&mut self) -> &mut Vec<PathSegment> {
        &mut self.0
    }
}

impl Borrow<[PathSegment]> for NodePath {
    fn borrow(&self) -> &[PathSegment] {
        &self.0
    }
}

impl From<&[PathSegment]> for NodePath {
    fn from(segments: &[PathSegment]) -> Self {
        Self(segments.to_vec())
    }
}

impl fmt::Display for NodePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("$")?;
        for segment in self.iter() {
            segment.fmt(formatter)?;
        }
        Ok(())
    }
}

/// Selects one child of a collection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathSegment {
    /// A key of a map.
    Key(Text),
    /// An index into a list.
    Index(usize),
}

impl PathSegment {
    /// Returns the key, or `None` for an index.
    pub fn as_key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Index(_) => None,
        }
    }
}

/// Uses only syntax that kpt's JSONPath dialect also accepts.
impl fmt::Display for PathSegment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(formatter, "[{index}]"),
            Self::Key(key) if is_identifier(key) => write!(formatter, ".{key}"),
            Self::Key(key) => write!(formatter, "[{}]", quote_key(key)),
        }
    }
}

/// Formats `key` as a single-quoted JSONPath string literal.
pub fn quote_key(key: &str) -> String {
    let mut quoted = String::with_capacity(key.len() + 2);
    quoted.push('\'');
    for character in key.chars() {
        match character {
            '\'' | '\\' => quoted.extend(['\\', character]),
            _ if character.is_control() => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => quoted.push(character),
        }
    }
    quoted.push('\'');
    quoted
}

/// Whether `key` can be written in dot notation.
fn is_identifier(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_quotes_keys_that_are_not_identifiers() {
        let cases = [
            ("a_1", "$.a_1[2]"),
            ("a-b", "$['a-b'][2]"),
            ("1a", "$['1a'][2]"),
            ("", "$[''][2]"),
            ("a'b\\", r"$['a\'b\\'][2]"),
            ("\n", r"$['\u000a'][2]"),
        ];
        for (key, expected) in cases {
            let path = NodePath::from_keys(&[key]).join_segments(&[PathSegment::Index(2)]);
            assert_eq!(path.to_string(), expected);
        }
    }

    #[test]
    fn overlaps_accepts_ancestors_and_descendants() {
        let path = NodePath::from_keys(&["a", "b"]);
        let cases: [(&[&str], bool); 4] = [
            (&["a"], true),
            (&["a", "b"], true),
            (&["a", "b", "c"], true),
            (&["a", "c"], false),
        ];
        for (keys, expected) in cases {
            assert_eq!(path.overlaps_keys(keys), expected, "{keys:?}");
            assert_eq!(path.overlaps(&NodePath::from_keys(keys)), expected);
        }
    }
}
