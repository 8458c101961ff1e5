//! Compares rendered values with live ones, allowing for what the server does to an object.
//!
//! The server adds defaults, omits zero values, and rewrites quantities and base64.

use super::align::is_zero_value;
use super::locate::LocatedField;
use super::ownership::{find_applied_fields, has_merge_key, list_owned_elements};
use super::quantity::is_same_quantity;
use crate::encoding;
use crate::krm::{ResourceId, fields};
use crate::yaml::{Node, NodePath, PathSegment};

/// The maps whose keys the user chooses. The server neither adds nor omits their entries.
const FREE_FORM_MAPS: [&str; 6] = [
    "data",
    "binaryData",
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
];

/// Whether a difference is drift. A later variant is stronger evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The live object has an additional field or lacks a zero value, as the server may cause.
    Possible,
    Certain,
}

/// One field whose live value is not the rendered one.
pub struct Difference {
    /// The path in the rendered object.
    pub path: NodePath,
    pub live: Option<Node>,
    pub expected: Option<Node>,
    certainty: Certainty,
}

/// Which of the live fields that the rendered object lacks are differences.
#[derive(Clone, Copy)]
enum Extent<'a> {
    All,
    /// Those among these `fieldsV1`, which an earlier apply set.
    Owned(Option<&'a Node>),
}

struct Comparer<'a> {
    id: &'a ResourceId,
    path: NodePath,
    differences: Vec<Difference>,
}

/// Compares `field` of the object `id` with its value in `live`. Returns `None` if they agree.
pub fn compare_written_field(
    id: &ResourceId,
    field: &LocatedField,
    live: &Node,
) -> Option<Certainty> {
    let mut comparer = Comparer {
        id,
        path: field.rendered_path.clone(),
        differences: Vec::new(),
    };
    comparer.compare(
        &field.expected,
        live.get_by_path(&field.live_path),
        Extent::All,
    );
    let differences = comparer.differences.iter();
    differences.map(|difference| difference.certainty).max()
}

/// Returns the fields of `live` that a server-side apply of `manifest` would change or remove.
pub fn compare_applied_object(id: &ResourceId, manifest: &Node, live: &Node) -> Vec<Difference> {
    let mut comparer = Comparer {
        id,
        path: NodePath::default(),
        differences: Vec::new(),
    };
    comparer.compare(
        manifest,
        Some(live),
        Extent::Owned(find_applied_fields(live)),
    );
    let mut differences = comparer.differences;
    differences.retain(|difference| difference.certainty == Certainty::Certain);
    differences
}

impl Comparer<'_> {
    fn compare(&mut self, expected: &Node, live: Option<&Node>, extent: Extent) {
        let Some(live) = live.filter(|live| !live.is_null()) else {
            if !expected.is_null() {
                let mut certainty = Certainty::Certain;
                if contains_only_zero_values(expected) && !self.is_free_form_entry(expected) {
                    certainty = Certainty::Possible;
                }
                self.report(Some(expected), None, certainty);
            }
            return;
        };
        if expected.as_map().is_some() && live.as_map().is_some() {
            self.compare_maps(expected, live, extent);
        } else if let Some(pairs) = pair_elements(expected, live, extent) {
            for (index, (expected_item, pair)) in expected.items().iter().zip(pairs).enumerate() {
                self.path.push(PathSegment::Index(index));
                self.compare(expected_item, Some(pair.live), pair.extent);
                self.path.pop();
            }
        } else if expected.is_null() && !self.is_free_form_entry(live) {
            self.report(None, Some(live), Certainty::Possible);
        } else if !self.is_same_scalar(expected, live) {
            self.report(Some(expected), Some(live), Certainty::Certain);
        }
    }

    fn compare_maps(&mut self, expected: &Node, live: &Node, extent: Extent) {
        for (key, expected_child) in expected.entries() {
            self.path.push(PathSegment::Key(key.clone()));
            self.compare(expected_child, live.get(key), extent.enter_field(key));
            self.path.pop();
        }
        for (key, live_child) in live.entries() {
            if expected.get(key).is_some() {
                continue;
            }
            self.path.push(PathSegment::Key(key.clone()));
            match extent.enter_field(key) {
                Extent::Owned(None) => {}
                // Another manager may own the entries that remain in the map.
                Extent::Owned(Some(owned))
                    if owned.child_count() > 0 && live_child.as_map().is_some() =>
                {
                    self.compare_maps(&Node::default(), live_child, Extent::Owned(Some(owned)));
                }
                Extent::All if !self.is_free_form_entry(live_child) => {
                    self.report(None, Some(live_child), Certainty::Possible);
                }
                _ => self.report(None, Some(live_child), Certainty::Certain),
            }
            self.path.pop();
        }
    }

    fn is_same_scalar(&self, expected: &Node, live: &Node) -> bool {
        if expected == live {
            return true;
        }
        if self.path.get_key(0) == fields::get_base64_map_key(self.id) {
            let decode = |node: &Node| encoding::from_base64(node.as_str()?.as_bytes());
            return decode(live).is_some_and(|bytes| Some(bytes) == decode(expected));
        }
        self.id.is_built_in()
            && !self.is_free_form_entry(expected)
            && is_same_quantity(&self.path, expected, live)
    }

    /// Whether `node`, at the current path, is a string in one of the [`FREE_FORM_MAPS`].
    fn is_free_form_entry(&self, node: &Node) -> bool {
        let parent_key = self.path.iter().nth_back(1).and_then(PathSegment::as_key);
        node.as_str().is_some() && parent_key.is_some_and(|key| FREE_FORM_MAPS.contains(&key))
    }

    fn report(&mut self, expected: Option<&Node>, live: Option<&Node>, certainty: Certainty) {
        self.differences.push(Difference {
            path: self.path.clone(),
            live: live.cloned(),
            expected: expected.cloned(),
            certainty,
        });
    }
}

impl Extent<'_> {
    fn enter_field(self, key: &str) -> Self {
        match self {
            Self::All => Self::All,
            Self::Owned(fields) => Self::Owned(fields.and_then(|map| map.get(&format!("f:{key}")))),
        }
    }
}

/// The live counterpart of one element of a rendered list.
struct ElementPair<'a> {
    live: &'a Node,
    extent: Extent<'a>,
}

/// Returns the counterpart of each element of `expected`, or `None` if the lists do not correspond.
fn pair_elements<'a>(
    expected: &Node,
    live: &'a Node,
    extent: Extent<'a>,
) -> Option<Vec<ElementPair<'a>>> {
    let expected_items = expected.as_list()?;
    let live_items = live.as_list()?;
    let (owned_elements, extent) = match extent {
        // We own the list as one value, and so all that it contains.
        Extent::Owned(Some(owned)) if owned.child_count() == 0 => (Vec::new(), Extent::All),
        Extent::Owned(Some(owned)) => (list_owned_elements(owned), Extent::Owned(None)),
        extent => (Vec::new(), extent),
    };
    if owned_elements.is_empty() {
        if expected_items.len() != live_items.len() {
            return None;
        }
        return Some(
            live_items
                .iter()
                .map(|live| ElementPair { live, extent })
                .collect(),
        );
    }
    if owned_elements.len() != expected_items.len() {
        return None;
    }
    let mut pairs = Vec::new();
    for item in expected_items {
        let mut candidates = owned_elements.iter();
        let (merge_key, owned) = candidates.find(|(key, _)| has_merge_key(item, key))?;
        pairs.push(ElementPair {
            live: live_items
                .iter()
                .find(|live| has_merge_key(live, merge_key))?,
            extent: Extent::Owned(Some(owned)),
        });
    }
    Some(pairs)
}

fn contains_only_zero_values(node: &Node) -> bool {
    match node.as_map() {
        Some(map) => map
            .iter()
            .all(|(_, child)| contains_only_zero_values(child)),
        None => is_zero_value(node),
    }
}

#[cfg(test)]
mod tests {
    use super::Certainty::{Certain, Possible};
    use super::*;
    use crate::yaml::parse_single_document;

    fn build_secret_id() -> ResourceId {
        ResourceId::from_node(&parse_single_document("{apiVersion: v1, kind: Secret}").unwrap())
    }

    #[test]
    fn compare_written_field_allows_for_normalization() {
        for (key, expected, live, expected_certainty) in [
            ("a", "1", "1", None),
            ("a", "'1.0'", "'1'", Some(Certain)),
            ("a", "[1]", "[1, 2]", Some(Certain)),
            (
                "a",
                "[{port: 1}]",
                "[{port: 1, protocol: TCP}]",
                Some(Possible),
            ),
            ("a", "{hostNetwork: false}", "{}", Some(Possible)),
            ("a", "{b: 1}", "{}", Some(Certain)),
            ("labels", "{a: x}", "{a: x, b: z}", Some(Certain)),
            ("labels", "{a: ''}", "{}", Some(Certain)),
            (
                "limits",
                "{cpu: 0.1, memory: 1024Mi}",
                "{cpu: 100m, memory: 1Gi}",
                None,
            ),
            ("limits", "{memory: 1G}", "{memory: 1Gi}", Some(Certain)),
            ("data", "{a: \"YWJj\\n\"}", "{a: YWJj}", None),
        ] {
            let field = LocatedField {
                rendered_path: NodePath::from_keys(&[key]),
                live_path: NodePath::from_keys(&[key]),
                expected: parse_single_document(expected).unwrap(),
            };
            let object = parse_single_document(&format!("{key}: {live}")).unwrap();
            let actual = compare_written_field(&build_secret_id(), &field, &object);
            assert_eq!(actual, expected_certainty, "{expected} {live}");
        }
    }

    #[test]
    fn compare_applied_object_reports_only_extra_fields_that_we_own() {
        let live = parse_single_document(
            r#"{spec: {ours: 1, theirs: 1, items: [{name: added}, {name: a, value: 1}]},
                metadata: {managedFields: [{manager: krm-splice, operation: Apply, fieldsV1:
                  {"f:spec": {"f:ours": {}, "f:items": {'k:{"name":"a"}': {"f:value": {}}}}}}]}}"#,
        );
        let live = live.unwrap();
        for (spec, expected) in [
            ("{ours: 1, items: [{name: a, value: 1}]}", ""),
            ("{items: [{name: a, value: 1}]}", "$.spec.ours"),
            ("{ours: 1, items: [{name: a}]}", "$.spec.items[0].value"),
            ("{ours: 1, items: []}", "$.spec.items"),
        ] {
            let manifest = parse_single_document(&format!("spec: {spec}")).unwrap();
            let differences = compare_applied_object(&build_secret_id(), &manifest, &live);
            let paths: String = differences
                .iter()
                .map(|difference| difference.path.to_string())
                .collect();
            assert_eq!(paths, expected, "{spec}");
        }
    }
}
