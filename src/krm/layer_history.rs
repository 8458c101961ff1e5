//! [`LayerHistory`]: what a resource looked like at the end of each layer that contains it.
//!
//! The replay of the build computes these snapshots. They only tell which layer changed a field,
//! and each answer is checked against the resource that the real build produced, called `actual`.

use std::slice;
use std::sync::Arc;

use super::counterpart::{
    find_counterpart, find_element_by_key, is_final_form, is_same_value, map_path, map_segment,
};
use super::identity::ResourceId;
use super::image_edit::ImageEdit;
use super::layer_rank::LayerRank;
use super::shape::has_same_shape;
use crate::yaml::{Node, PathSegment, Text};

/// A resource at the end of one layer.
#[derive(Clone, Debug)]
pub struct LayerSnapshot {
    pub rank: LayerRank,
    /// The directory of the layer, for reports.
    pub layer: Text,
    pub id: ResourceId,
    pub node: Node,
    /// The `images` entries that were applied since the preceding snapshot.
    pub image_edits: Vec<Arc<ImageEdit>>,
}

/// What the runs of krm-splice in lower layers have left in a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RenderState {
    /// No run has processed the resource.
    #[default]
    Authored,
    /// A run may have filled tokens, and has recorded those.
    Recorded,
    /// Tokens may be gone without a record, because of `cleanup`, another function or a remote
    /// patch.
    Unrecorded,
}

/// The snapshots of one resource.
#[derive(Clone, Debug, Default)]
pub struct LayerHistory {
    /// In rank order, and never empty. Unless the resource was deleted, the last one has
    /// [`LayerRank::TOP`] and shows the input of the current run.
    pub snapshots: Vec<LayerSnapshot>,
    /// The resource as it is declared, before the patches and Components of that layer.
    pub declared_node: Node,
    /// The rank of the layer that declares the resource.
    pub declaring_rank: LayerRank,
    pub render_state: RenderState,
    /// The resource after the steps that follow the current run, if no other run follows.
    pub final_snapshot: Option<LayerSnapshot>,
}

/// A change that a higher layer has made to a field.
pub struct FieldChange<'a> {
    /// The directory of the last layer that changed the field.
    pub layer: &'a Text,
    /// The value in the lower layer, or the index of the first path segment that it lacked.
    pub earlier: Result<&'a Node, usize>,
    current: &'a Node,
    actual: &'a Node,
}

impl LayerHistory {
    /// The latest snapshot.
    pub fn current(&self) -> &LayerSnapshot {
        self.snapshots.last().expect("a history has a snapshot")
    }

    /// Returns the snapshot of the layer `rank`, if that layer contains the resource.
    pub fn get_snapshot(&self, rank: LayerRank) -> Option<&LayerSnapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.rank == rank)
    }

    /// Returns the lowest layer, from `minimum` up, that contains this resource and `other`.
    pub fn find_common_rank(&self, other: &Self, minimum: LayerRank) -> LayerRank {
        let mut ranks = self.snapshots.iter().map(|snapshot| snapshot.rank);
        ranks
            .find(|rank| *rank >= minimum && other.get_snapshot(*rank).is_some())
            .unwrap_or(LayerRank::TOP)
    }

    /// Whether `other` comes from the same declaration, through any visit to the declaring layer.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let own = self.get_declaring_snapshot();
        let other = other.get_declaring_snapshot();
        own.layer == other.layer && own.id == other.id
    }

    /// Returns the highest layer that changed the field at `path` in `actual`, or else the layer
    /// that declares the resource.
    pub fn find_writing_snapshot(&self, actual: &Node, path: &[PathSegment]) -> &LayerSnapshot {
        let current = &self.current().node;
        let Ok(current_path) = map_path(actual, path, current) else {
            return self.get_declaring_snapshot();
        };
        let value = current.get_by_path(&current_path);
        let has_current_value = |snapshot: &&LayerSnapshot| {
            let earlier = find_counterpart(current, &current_path, &snapshot.node);
            snapshot.rank >= self.declaring_rank
                && earlier
                    .zip(value)
                    .is_some_and(|(earlier, value)| is_same_value(earlier, value))
        };
        let unchanged_snapshots = self.snapshots.iter().rev().take_while(has_current_value);
        unchanged_snapshots.last().unwrap_or(self.current())
    }

    /// Returns how the layers above `rank` changed the field at `path` in `actual`.
    ///
    /// Returns `None` if they did not, or if the real build disagrees with the replay.
    pub fn find_change<'a>(
        &'a self,
        rank: LayerRank,
        actual: &'a Node,
        path: &[PathSegment],
    ) -> Option<FieldChange<'a>> {
        let earlier_root = &self.get_snapshot(rank)?.node;
        let current_root = &self.current().node;
        if earlier_root.is_identical(current_root) {
            return None;
        }
        let current_path = map_path(actual, path, current_root).ok()?;
        let current = current_root.get_by_path(&current_path)?;
        let earlier = match map_path(current_root, &current_path, earlier_root) {
            Ok(earlier_path) => Ok(earlier_root.get_by_path(&earlier_path)?),
            Err(depth) => Err(depth),
        };
        if earlier.is_ok_and(|earlier| is_same_value(earlier, current)) {
            return None;
        }
        let change = FieldChange {
            layer: &self.find_writing_snapshot(actual, path).layer,
            earlier,
            current,
            actual: actual.get_by_path(path)?,
        };
        if !change.is_partial() && !is_final_form(change.actual, current) {
            return None;
        }
        Some(change)
    }

    /// Returns what the `images` entries of the layers above `rank` make of `image`.
    pub fn apply_image_edits(&self, rank: LayerRank, image: &str) -> String {
        let edits = self.list_image_edits(rank);
        edits.fold(image.into(), |image, edit| {
            edit.apply(&image).unwrap_or(image)
        })
    }

    /// Whether `change`, to a container's image, comes only from `images` entries of the layers
    /// above `rank` that set neither a tag nor a digest.
    pub fn is_image_rename(&self, rank: LayerRank, change: &FieldChange) -> bool {
        let Some(mut image) = change.earlier.ok().and_then(Node::as_str).map(String::from) else {
            return false;
        };
        for edit in self.list_image_edits(rank) {
            if let Some(updated) = edit.apply(&image) {
                if edit.sets_version() {
                    return false;
                }
                image = updated;
            }
        }
        change.current.as_str() == Some(&image)
    }

    /// Whether a patch or a transformer wrote the value at `path` in `actual`.
    pub fn is_patched_value(&self, actual: &Node, path: &[PathSegment]) -> bool {
        let replayed = find_counterpart(actual, path, &self.current().node);
        replayed
            .zip(actual.get_by_path(path))
            .is_some_and(|(replayed, value)| {
                replayed.layer_id != 0 && is_same_value(replayed, value)
            })
    }

    /// Whether a step after the current run changes the field at `path` in `actual`.
    pub fn is_changed_later(&self, actual: &Node, path: &[PathSegment]) -> bool {
        let Some(final_snapshot) = &self.final_snapshot else {
            return false;
        };
        let current = &self.current().node;
        let Ok(current_path) = map_path(actual, path, current) else {
            return false;
        };
        let final_value = find_counterpart(current, &current_path, &final_snapshot.node);
        !final_value
            .zip(current.get_by_path(&current_path))
            .is_some_and(|(final_value, value)| is_same_value(final_value, value))
    }

    /// The snapshot of the layer that declares the resource.
    pub fn get_declaring_snapshot(&self) -> &LayerSnapshot {
        self.get_snapshot(self.declaring_rank)
            .unwrap_or(self.current())
    }

    /// Returns the `images` entries of the layers above `rank`, in the order of the build.
    fn list_image_edits(&self, rank: LayerRank) -> impl Iterator<Item = &Arc<ImageEdit>> {
        let snapshots = self.snapshots.iter();
        let higher_snapshots = snapshots.filter(move |snapshot| snapshot.rank > rank);
        higher_snapshots.flat_map(|snapshot| &snapshot.image_edits)
    }
}

impl FieldChange<'_> {
    /// Whether the higher layers edited some children of a map or list, and did not replace it.
    pub fn is_partial(&self) -> bool {
        is_edited_in_place(self.earlier.ok(), self.current)
    }

    /// Repeats the change in `value`, which a rule of the lower layer writes to the field.
    pub fn apply_to(&self, value: &mut Node) {
        apply_change(value, self.earlier.ok(), self.current, self.actual);
    }
}

/// A collection that a layer replaces gets that layer's ID, and one that it merges keeps its own.
fn is_edited_in_place(earlier: Option<&Node>, current: &Node) -> bool {
    match earlier.filter(|earlier| !earlier.is_null()) {
        Some(earlier) => {
            current.is_collection()
                && has_same_shape(earlier, current)
                && earlier.layer_id == current.layer_id
        }
        None => current.as_map().is_some() && current.layer_id == 0,
    }
}

/// Applies to `value` the difference between `earlier` and `current`, as far as `actual` has it.
fn apply_change(value: &mut Node, earlier: Option<&Node>, current: &Node, actual: &Node) {
    if !is_edited_in_place(earlier, current) || !has_same_shape(value, current) {
        if is_final_form(actual, current) {
            *value = actual.clone();
        }
        return;
    }
    let null = Node::default();
    let earlier = earlier.unwrap_or(&null);
    let mut prepended_count = 0;
    let mut follows_retained_child = false;
    for (segment, child) in current.children() {
        let path = slice::from_ref(&segment);
        let earlier_child = find_counterpart(current, path, earlier);
        follows_retained_child |= earlier_child.is_some();
        let Some(actual_child) = find_counterpart(current, path, actual) else {
            continue;
        };
        if earlier_child.is_some_and(|earlier_child| is_same_value(earlier_child, child)) {
            continue;
        }
        let value_segment = match (&segment, earlier_child) {
            (PathSegment::Index(_), None) => {
                find_element_by_key(child, value.items()).map(PathSegment::Index)
            }
            _ => map_segment(current, &segment, value),
        };
        if let Some(value_child) =
            value_segment.and_then(|segment| value.get_by_path_mut(&[segment]))
        {
            apply_change(value_child, earlier_child, child, actual_child);
        } else if let PathSegment::Key(key) = &segment {
            *value.entry(key) = actual_child.clone();
        } else if let Some(items) = value.as_list_mut() {
            // A strategic merge patch puts its named elements first.
            if child.get("name").is_some() && !follows_retained_child {
                items.insert(prepended_count, actual_child.clone());
                prepended_count += 1;
            } else {
                items.push(actual_child.clone());
            }
        }
    }
    remove_deleted_children(value, earlier, current);
}

fn remove_deleted_children(value: &mut Node, earlier: &Node, current: &Node) {
    for (segment, child) in earlier.children() {
        if map_segment(earlier, &segment, current).is_some() {
            continue;
        }
        if let PathSegment::Key(key) = &segment {
            value.remove(key);
        } else if let Some(items) = value.as_list_mut()
            && let Some(index) = find_element_by_key(child, items)
                .or_else(|| items.iter().position(|item| item == child))
        {
            items.remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn apply_change_repeats_edits_in_written_value() {
        let cases = [
            ("{}", "{b: 2}", "{a: 1}", "{a: 1, b: 2}"),
            (
                "{a: 0, b: 0}",
                "{a: 0, b: 2}",
                "{a: 1, b: 1}",
                "{a: 1, b: 2}",
            ),
            ("{a: 0, b: 0}", "{a: 0}", "{a: 1, b: 1}", "{a: 1}"),
            ("{}", "{a: {c: 2}}", "{a: {b: 1}}", "{a: {b: 1, c: 2}}"),
            ("[]", "[{name: b}]", "[{name: a}]", "[{name: b}, {name: a}]"),
            (
                "[]",
                "[{name: a, v: 2}]",
                "[{name: a}]",
                "[{name: a, v: 2}]",
            ),
            ("[tbd]", "[tbd, -v]", "[a, b]", "[a, b, -v]"),
            ("{}", "{b: 2}", "text", "{b: 2}"),
        ];
        for (earlier, current, written, expected) in cases {
            let parse = |text| parse_single_document(text).unwrap();
            let mut value = parse(written);
            let current = parse(current);
            apply_change(&mut value, Some(&parse(earlier)), &current, &current);
            assert_eq!(value, parse(expected), "{written}");
        }
    }
}
