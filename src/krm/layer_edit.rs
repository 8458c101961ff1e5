//! [`LayerEdit`], an edit of a local layer that may have changed an object which the replay lacks,
//! such as the output of a chart.
//!
//! The earlier content of such an object is unknown, and its layer may be too. An edit therefore
//! counts only for the fields that have the value which it writes.

use std::sync::Arc;

use super::counterpart::{find_counterpart, is_final_form};
use super::field_spec::FieldSpec;
use super::fields::overlaps_identity;
use super::identity::ResourceId;
use super::image_edit::ImageEdit;
use super::json_pointer::{END_OF_LIST, split_pointer};
use super::layer_rank::LayerRank;
use super::selector::Selector;
use crate::yaml::{Node, NodePath, PathSegment, Text, to_plain_string};

/// An edit that the layer in the directory `layer` applies to its resources.
#[derive(Clone, Debug)]
pub struct LayerEdit {
    pub layer: Text,
    /// The identifier of that layer in a `LayerAncestry`.
    pub ancestry: Text,
    /// The rank of the first snapshots that follow the edit.
    pub rank: LayerRank,
    /// Whether a chart or a function of that layer itself precedes the edit.
    pub follows_own_generator: bool,
    /// Whether that layer contains every object that the replay lacks.
    pub contains_object: bool,
    pub kind: EditKind,
}

/// What a [`LayerEdit`] does.
#[derive(Clone, Debug)]
pub enum EditKind {
    Image(Arc<ImageEdit>),
    /// `patch` is a strategic merge patch, or a list of JSON patch operations.
    Patch {
        target: Arc<Selector>,
        patch: Node,
    },
    /// Merges `value` into each of `fields`, as labels, annotations and `replicas` do.
    Fields {
        /// A current or previous name of the objects to edit. `None` for all objects.
        name: Option<Text>,
        fields: Arc<[FieldSpec]>,
        value: Node,
    },
}

impl LayerEdit {
    /// Returns what the edit makes of `image`, which replaces `present_image` in a container.
    ///
    /// Returns `None` if the edit changes `image`, and it is unknown whether it applies to the
    /// object.
    pub fn apply_to_image(&self, image: &str, present_image: &str) -> Option<String> {
        let EditKind::Image(edit) = &self.kind else {
            return Some(image.into());
        };
        let updated = edit.apply(image).unwrap_or_else(|| image.into());
        if updated == image || self.contains_object || edit.may_have_produced(present_image) {
            return Some(updated);
        }
        // The edit would have changed the present image, so the object is from another layer.
        if edit.apply(present_image).is_some() {
            return Some(image.into());
        }
        None
    }

    /// Whether the edit sets the field at `path` in `object`, whose identity is `id`, as far as
    /// the present value shows.
    pub fn sets_field(&self, id: &ResourceId, object: &Node, path: &NodePath) -> bool {
        let Some(present) = object.get_by_path(path) else {
            return false;
        };
        // The identity in a patch only selects its target.
        if overlaps_identity(path) {
            return false;
        }
        match &self.kind {
            EditKind::Image(edit) => {
                ImageEdit::is_container_image(path)
                    && edit.sets_version()
                    && edit.may_have_produced(&to_plain_string(present))
            }
            EditKind::Patch { target, .. } if !target.matches(id, object) => false,
            EditKind::Patch { patch, .. } => match patch.as_list() {
                Some(operations) => self.is_set_by_operations(operations, present, path),
                None => self.has_value(present, find_counterpart(object, path, patch)),
            },
            EditKind::Fields {
                name: Some(name), ..
            } if !id.names().any(|other| other == name) => false,
            EditKind::Fields { fields, value, .. } => {
                let field_paths = fields.iter().flat_map(|field| field.find_paths(id, object));
                let mut field_paths = field_paths.filter(|field_path| field_path.overlaps(path));
                field_paths.any(|field_path| match path.get(field_path.len()..) {
                    Some(subpath) => self.has_value(present, value.get_by_path(subpath)),
                    None => object
                        .get_by_path(&field_path)
                        .is_some_and(|field| self.has_value(field, Some(value))),
                })
            }
        }
    }

    /// Whether one of the JSON patch `operations` wrote `present`, which is at `path`, or a part of
    /// it.
    fn is_set_by_operations(&self, operations: &[Node], present: &Node, path: &NodePath) -> bool {
        let shifts_indexes = operations.iter().any(is_list_resize);
        operations.iter().any(|operation| {
            let action = operation.get_str("op");
            let Some(tokens) = split_pointer(operation.get_str("path")) else {
                return false;
            };
            // The value identifies an element whose index is negative or has changed.
            let value = operation.get("value");
            let is_overlapping =
                tokens
                    .iter()
                    .zip(path.iter())
                    .all(|(token, segment)| match segment {
                        PathSegment::Key(key) => key == token,
                        PathSegment::Index(index) => {
                            token.parse() == Ok(*index)
                                || (value.is_some() && (shifts_indexes || token.starts_with('-')))
                        }
                    });
            if !is_overlapping || action == "test" {
                return false;
            }
            match path.get(tokens.len()..) {
                None => true,
                // An inserted element is a new field, which overrides nothing.
                Some(_) if action == "remove" || is_list_resize(operation) => false,
                Some(subpath) => {
                    value.is_none_or(|value| self.has_value(present, value.get_by_path(subpath)))
                }
            }
        })
    }

    /// Whether `present` is what the end of the build made of the value `written`.
    fn has_value(&self, present: &Node, written: Option<&Node>) -> bool {
        let Some(written) = written else {
            return false;
        };
        if self.contains_object || written.is_collection() {
            return is_final_form(present, written);
        }
        // The object may come from another layer, so not every substring is evidence. A dash
        // separates a referenced name from its affixes and its hash.
        let delimit = |node| format!("-{}-", to_plain_string(node));
        delimit(present).contains(&delimit(written))
    }
}

/// Whether the JSON patch `operation` inserts or removes an element of a list.
fn is_list_resize(operation: &Node) -> bool {
    let last_token = operation
        .get_str("path")
        .rsplit('/')
        .next()
        .unwrap_or_default();
    matches!(operation.get_str("op"), "add" | "remove")
        && (last_token == END_OF_LIST || last_token.parse::<isize>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    fn create_uncertain_edit(kind: EditKind) -> LayerEdit {
        LayerEdit {
            layer: "prod".into(),
            ancestry: "1/2/".into(),
            rank: LayerRank(0),
            follows_own_generator: false,
            contains_object: false,
            kind,
        }
    }

    #[test]
    fn sets_field_requires_written_value() {
        let object = parse_single_document("{args: [tbd, db]}").unwrap();
        let cases = [
            ("[{op: replace, path: /args/1, value: db}]", true),
            ("[{op: replace, path: /args/1, value: d}]", false),
            ("[{op: replace, path: /args/0, value: db}]", false),
            ("[{op: replace, path: /args/-1, value: db}]", true),
            ("[{op: replace, path: /args, value: [tbd, db]}]", true),
            ("[{op: add, path: /args/1, value: db}]", false),
            ("[{op: remove, path: /args/1}]", false),
            ("[{op: copy, from: /a, path: /args/1}]", true),
            ("[{op: test, path: /args/1, value: db}]", false),
            (
                "[{op: replace, path: /args/2, value: db}, {op: remove, path: /args/0}]",
                true,
            ),
            ("{args: [tbd, db]}", true),
            ("{args: [tbd, d]}", false),
        ];
        let path = NodePath::from_keys(&["args"]).join_segments(&[PathSegment::Index(1)]);
        for (patch, expected) in cases {
            let edit = create_uncertain_edit(EditKind::Patch {
                target: Arc::new(Selector::new(Default::default()).unwrap()),
                patch: parse_single_document(patch).unwrap(),
            });
            let actual = edit.sets_field(&ResourceId::default(), &object, &path);
            assert_eq!(actual, expected, "{patch}");
        }
    }

    #[test]
    fn apply_to_image_depends_on_present_image() {
        let entry = parse_single_document("{name: app, newName: team/app}").unwrap();
        let edit = create_uncertain_edit(EditKind::Image(Arc::new(ImageEdit::new(&entry))));
        let cases = [
            ("app:2", "team/app:tbd", Some("team/app:2")),
            ("app:2", "app:tbd", Some("app:2")),
            ("app:2", "tbd", None),
            ("proxy:2", "tbd", Some("proxy:2")),
        ];
        for (image, present_image, expected) in cases {
            let actual = edit.apply_to_image(image, present_image);
            assert_eq!(actual.as_deref(), expected, "{image} for {present_image}");
        }
    }
}
