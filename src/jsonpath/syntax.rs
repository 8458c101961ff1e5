//! The syntax tree of a JSONPath, in the terms of RFC 9535.
//!
//! A [`Query`] is a sequence of [`Segment`]s, each with one or more [`Selector`]s. A filter
//! selector contains a [`Condition`], whose [`Operand`]s can contain further queries.

use std::ops::Range;

use regex::Regex;

use super::iregexp::RegexScope;
use crate::yaml::{Node, PathSegment, Text};

/// A whole path, or a path inside a filter.
#[derive(Debug)]
pub(super) struct Query {
    /// Whether the query starts at the root (`$`) instead of a filter's current node (`@`).
    pub is_absolute: bool,
    pub segments: Vec<Segment>,
}

/// One step of a query, such as `.name`, `[0,1]` or `..image`.
#[derive(Debug)]
pub(super) struct Segment {
    /// Whether the segment starts with `..`, which applies the selectors at every depth.
    pub is_descendant: bool,
    /// One selector, or several for a union.
    pub selectors: Vec<Selector>,
    /// The byte range of the segment in the path's text.
    pub source_range: Range<usize>,
}

/// Selects children of a map or list.
#[derive(Debug)]
pub(super) enum Selector {
    /// A map key. As in kpt, `.1` and `['1']` also select a list element.
    Child {
        name: Text,
        /// The list index that `name` denotes, if any.
        index: Option<i64>,
        is_quoted: bool,
    },
    /// `[1]`, which selects nothing in a map. A negative index counts from the end.
    Index(i64),
    /// `*`.
    Wildcard,
    /// `start:end:step`.
    Slice(Slice),
    /// `?condition`.
    Filter(Condition),
}

/// A range of list indexes. A negative bound counts from the end, and `end` is exclusive.
#[derive(Debug)]
pub(super) struct Slice {
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// A negative step iterates backwards, and a step of zero selects nothing.
    pub step: i64,
}

/// The boolean expression of a filter.
#[derive(Debug)]
pub(super) enum Condition {
    /// `a || b`.
    Or(Vec<Condition>),
    /// `a && b`.
    And(Vec<Condition>),
    /// `!a`.
    Not(Box<Condition>),
    /// A singular query with no operator, such as `@.enabled`.
    Truthy(Query),
    /// Any other query with no operator, such as `@.ports[*]`.
    Exists(Query),
    /// `left == right`, or another comparison.
    Compare(Operand, Comparison, Operand),
    /// `=~`, `match()` or `search()` with a literal pattern.
    RegexMatch(Operand, Regex),
    /// `match()` or `search()` with a pattern that is read from the document.
    DynamicRegexMatch {
        subject: Operand,
        pattern: Operand,
        scope: RegexScope,
    },
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// An expression in a filter that evaluates to a value.
#[derive(Debug)]
pub(super) enum Operand {
    Literal(Node),
    /// A singular query.
    Query(Query),
    /// `length(operand)`: the number of characters of a string, or of children of a collection.
    Length(Box<Operand>),
    /// `count(query)`: the number of matches.
    Count(Query),
    /// `value(query)`: the match, if there is exactly one.
    Value(Query),
}

/// A condition of the form `@.a.b == 'x'`.
pub(super) struct FieldEquality<'a> {
    /// The keys that lead from the filter's current node to the field.
    pub keys: Vec<&'a Text>,
    /// The literal that the field is compared with.
    pub value: &'a Node,
}

impl Query {
    /// Returns whether the query can match at most one node.
    pub fn is_singular(&self) -> bool {
        self.segments.iter().all(|segment| {
            matches!(
                segment.as_single_selector(),
                Some(Selector::Child { .. } | Selector::Index(_))
            )
        })
    }
}

impl Segment {
    /// Returns the selector, unless the segment is a union or a descendant segment.
    pub fn as_single_selector(&self) -> Option<&Selector> {
        match self.selectors.as_slice() {
            [selector] if !self.is_descendant => Some(selector),
            _ => None,
        }
    }

    /// Returns the index, if the segment selects exactly one element of a list.
    pub fn as_index(&self) -> Option<i64> {
        match self.as_single_selector()? {
            Selector::Child { index, .. } => *index,
            Selector::Index(index) => Some(*index),
            _ => None,
        }
    }

    /// Returns the child's name, if the segment selects exactly one key.
    pub fn as_child_name(&self) -> Option<&Text> {
        match self.as_single_selector()? {
            Selector::Child { name, .. } => Some(name),
            _ => None,
        }
    }

    /// Converts a segment that selects exactly one key or non-negative index.
    pub fn to_path_segment(&self) -> Option<PathSegment> {
        match self.as_single_selector()? {
            Selector::Child { name, .. } => Some(PathSegment::Key(name.clone())),
            Selector::Index(index) => usize::try_from(*index).ok().map(PathSegment::Index),
            _ => None,
        }
    }
}

impl Selector {
    /// Creates a [`Selector::Child`], which also selects a list element if `name` is an integer.
    pub fn from_unquoted_name(name: &str) -> Self {
        Self::Child {
            name: name.into(),
            index: name.parse().ok(),
            is_quoted: false,
        }
    }

    /// Creates a [`Selector::Child`], which also selects a list element if `name` is a
    /// non-negative index.
    pub fn from_quoted_name(name: &str) -> Self {
        Self::Child {
            name: name.into(),
            index: parse_canonical_integer(name).filter(|index| *index >= 0),
            is_quoted: true,
        }
    }
}

impl Condition {
    /// Returns the parts of a condition that tests a field of `@` for equality with a literal.
    pub fn as_field_equality(&self) -> Option<FieldEquality<'_>> {
        let Self::Compare(left, Comparison::Equal, right) = self else {
            return None;
        };
        let (query, value) = match (left, right) {
            (Operand::Query(query), Operand::Literal(value))
            | (Operand::Literal(value), Operand::Query(query)) => (query, value),
            _ => return None,
        };
        if query.is_absolute {
            return None;
        }
        let keys = query
            .segments
            .iter()
            .map(Segment::as_child_name)
            .collect::<Option<_>>()?;
        Some(FieldEquality { keys, value })
    }

    /// Returns the queries in the operands, without those in the filters of these queries.
    pub fn collect_queries(&self) -> Vec<&Query> {
        match self {
            Self::Or(conditions) | Self::And(conditions) => {
                conditions.iter().flat_map(Self::collect_queries).collect()
            }
            Self::Not(condition) => condition.collect_queries(),
            Self::Truthy(query) | Self::Exists(query) => vec![query],
            Self::RegexMatch(operand, _) => Vec::from_iter(operand.as_query()),
            Self::Compare(left, _, right)
            | Self::DynamicRegexMatch {
                subject: left,
                pattern: right,
                ..
            } => [left, right]
                .into_iter()
                .filter_map(Operand::as_query)
                .collect(),
        }
    }
}

impl Operand {
    /// Returns the query that the operand evaluates, also inside a function call.
    fn as_query(&self) -> Option<&Query> {
        match self {
            Self::Literal(_) => None,
            Self::Length(argument) => argument.as_query(),
            Self::Query(query) | Self::Count(query) | Self::Value(query) => Some(query),
        }
    }
}

/// Parses an integer that has no `+`, no leading zero and no negative zero.
pub(super) fn parse_canonical_integer(text: &str) -> Option<i64> {
    let integer: i64 = text.parse().ok()?;
    if integer.to_string() == text {
        Some(integer)
    } else {
        None
    }
}
