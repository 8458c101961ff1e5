//! [`ListAlignment`]: finds the live counterpart of each element of a rendered list.
//!
//! Another writer may have inserted, removed or reordered elements, so an index is not enough.

use crate::yaml::{Node, PathSegment};

/// The paths that rules wrote below one node. An empty path means that the node was written whole.
pub(super) type WrittenPaths<'a> = Vec<&'a [PathSegment]>;

/// One element of a rendered list.
pub(super) struct RenderedElement<'a> {
    pub node: &'a Node,
    pub written: WrittenPaths<'a>,
}

/// The live counterpart of a rendered element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Counterpart {
    Index(usize),
    /// The element has a name that no live element has.
    Absent,
    Unknown,
}

/// The counterparts of the elements of one list.
pub(super) struct ListAlignment<'a> {
    rendered: &'a [RenderedElement<'a>],
    live: &'a [Node],
    /// For each rendered element, the counterpart that its content alone identifies.
    anchors: Vec<Counterpart>,
}

impl<'a> ListAlignment<'a> {
    /// Aligns the two lists. If they agree at every index, no element is searched for.
    pub fn new(rendered: &'a [RenderedElement<'a>], live: &'a [Node]) -> Self {
        let mut alignment = Self {
            rendered,
            live,
            anchors: (0..rendered.len()).map(Counterpart::Index).collect(),
        };
        if !are_compatible(rendered, live) {
            let indexes = 0..rendered.len();
            alignment.anchors = indexes.map(|index| alignment.find_anchor(index)).collect();
        }
        alignment
    }

    /// Returns the counterpart of the rendered element `index`.
    ///
    /// An element that has no identity of its own is found by its position: after its flag, or
    /// between the same neighbors.
    pub fn find_counterpart(&self, index: usize) -> Counterpart {
        if self.anchors[index] != Counterpart::Unknown {
            return self.anchors[index];
        }
        let get_anchor = |rendered_index: usize| match self.anchors[rendered_index] {
            Counterpart::Index(live_index) => Some((rendered_index, live_index)),
            Counterpart::Absent | Counterpart::Unknown => None,
        };
        let previous = (0..index).rev().find_map(get_anchor);
        let (start, live_start) = previous.map_or((0, 0), |(left, right)| (left + 1, right + 1));
        let next = (index + 1..self.rendered.len()).find_map(get_anchor);
        let (end, live_end) = next.unwrap_or((self.rendered.len(), self.live.len()));

        let live_gap = self.live.get(live_start..live_end).unwrap_or_default();
        let is_flag_value = previous.is_some()
            && start == index
            && is_bare_flag(self.rendered[index - 1].node)
            && !is_flag(self.rendered[index].node)
            && live_gap.first().is_some_and(|node| !is_flag(node));
        if is_flag_value || are_compatible(&self.rendered[start..end], live_gap) {
            return Counterpart::Index(live_start + index - start);
        }
        Counterpart::Unknown
    }

    /// Identifies the element `index` by its name, or else by the rest of its unwritten content.
    fn find_anchor(&self, index: usize) -> Counterpart {
        let element = &self.rendered[index];
        if let Some(name) = element.get_name() {
            let counterpart = self.find_unique(|node| node.get("name") == Some(name));
            if counterpart != Counterpart::Unknown {
                return counterpart;
            }
        }
        let counterpart = match get_flag_name(element.node) {
            Some(flag) => self.find_unique(|node| get_flag_name(node) == Some(flag)),
            None if element.has_identity() => self.find_unique(|node| element.matches(node)),
            None => Counterpart::Unknown,
        };
        match counterpart {
            Counterpart::Absent => Counterpart::Unknown,
            counterpart => counterpart,
        }
    }

    /// Finds the live element that `is_match` accepts, if it accepts at most one in each list.
    fn find_unique(&self, is_match: impl Fn(&Node) -> bool) -> Counterpart {
        let rendered = self.rendered.iter();
        let is_unique = rendered.filter(|element| is_match(element.node)).count() == 1;
        let mut live_indexes = (0..self.live.len()).filter(|index| is_match(&self.live[*index]));
        match (live_indexes.next(), live_indexes.next()) {
            (Some(index), None) if is_unique => Counterpart::Index(index),
            (None, _) if is_unique => Counterpart::Absent,
            _ => Counterpart::Unknown,
        }
    }
}

impl RenderedElement<'_> {
    /// Returns the element's `name`, unless a rule wrote it.
    pub fn get_name(&self) -> Option<&Node> {
        let mut fields = self.list_unwritten_scalars();
        fields.find_map(|(key, value)| if key == "name" { Some(value) } else { None })
    }

    fn is_written_whole(&self) -> bool {
        self.written.iter().any(|path| path.is_empty())
    }

    fn has_identity(&self) -> bool {
        let is_unwritten_scalar = self.written.is_empty() && !self.node.is_collection();
        is_unwritten_scalar || self.list_unwritten_scalars().next().is_some()
    }

    /// Whether `live` can be this element: it differs only in written fields and in collections.
    fn matches(&self, live: &Node) -> bool {
        if !self.node.is_collection() {
            return self.is_written_whole() || self.node == live;
        }
        let mut fields = self.list_unwritten_scalars();
        fields.all(|(key, value)| match live.get(key) {
            Some(live_value) => live_value == value,
            None => is_zero_value(value),
        })
    }

    fn list_unwritten_scalars(&self) -> impl Iterator<Item = (&str, &Node)> {
        let entries = self.node.entries();
        entries
            .map(|(key, value)| (key.as_str(), value))
            .filter(|(key, value)| {
                let is_written = |path: &&[PathSegment]| {
                    path.first().is_none_or(|first| first.as_key() == Some(key))
                };
                !value.is_collection() && !self.written.iter().any(is_written)
            })
    }
}

/// Whether the server may omit `node` from an object, as Go does with the zero value of a type.
pub(super) fn is_zero_value(node: &Node) -> bool {
    if node.is_collection() {
        return node.child_count() == 0;
    }
    node.is_null() || [false.into(), 0_i64.into(), "".into()].contains(node)
}

fn are_compatible(rendered: &[RenderedElement], live: &[Node]) -> bool {
    let is_compatible = |(element, node): (&RenderedElement, &Node)| element.matches(node);
    rendered.len() == live.len() && rendered.iter().zip(live).all(is_compatible)
}

fn is_flag(node: &Node) -> bool {
    node.as_str().is_some_and(|text| text.starts_with('-'))
}

fn is_bare_flag(node: &Node) -> bool {
    is_flag(node) && get_flag_name(node).is_none()
}

/// Returns `--zone` for the argument `--zone=north`.
fn get_flag_name(node: &Node) -> Option<&str> {
    let (name, _) = node.as_str()?.split_once('=')?;
    if is_flag(node) { Some(name) } else { None }
}
