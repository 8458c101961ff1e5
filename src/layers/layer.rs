//! [`Layer`], one visit to a layer's directory, and the [`LayerId`] that nodes store for it.

use std::path::{Path, PathBuf};

use crate::yaml::{Node, Text};

/// Identifies one visit to a layer. IDs start at 1, and are stored in [`Node::layer_id`].
pub(super) type LayerId = u32;

/// The ID of a node as it was parsed. The node belongs to the layer that declared its resource.
const UNASSIGNED_LAYER_ID: LayerId = 0;

/// The ID of a node for which the replay cannot determine the writing layer.
pub(super) const UNKNOWN_LAYER_ID: LayerId = LayerId::MAX;

/// One visit to a layer. A base that is included twice is visited twice, with different IDs.
#[derive(Clone)]
pub(super) struct Layer {
    pub id: LayerId,
    pub directory: PathBuf,
    /// The IDs of the visits from the root down to this one, each followed by `/`, as in `1/3/`.
    pub ancestry: Text,
    pub level: LayerLevel,
}

/// Whether the current run of krm-splice can be one of a layer's functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerLevel {
    /// The layer in which the host started krm-splice. The replay records the whole input of each
    /// krm-splice function there.
    Root,
    /// Any other layer. The replay records only the configs in such a function's input.
    Nested,
}

/// Returns the ID of the layer that last wrote `node`, which is `declaring_layer_id` unless a patch
/// or an override wrote it.
pub(super) fn get_writing_layer_id(node: &Node, declaring_layer_id: LayerId) -> LayerId {
    if node.layer_id == UNASSIGNED_LAYER_ID {
        declaring_layer_id
    } else {
        node.layer_id
    }
}

/// Returns the directory of `layer_id`, or `None` for an unassigned or unknown ID.
///
/// `layer_directories` lists the directory of each visit in ID order.
pub(super) fn get_layer_directory(
    layer_directories: &[PathBuf],
    layer_id: LayerId,
) -> Option<&Path> {
    let index = layer_id.checked_sub(1)? as usize;
    layer_directories.get(index).map(PathBuf::as_path)
}
