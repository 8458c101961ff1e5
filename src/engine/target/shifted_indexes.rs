//! Keeps a list index in a rule's path on its element, after a higher layer has moved that element.
//!
//! A strategic merge patch puts new elements first. So `containers[0]` in a base's rule would
//! otherwise select the sidecar that an overlay adds.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::model::{AssignedRule, ShiftedPaths, SourceBinding};
use crate::jsonpath::{JsonPath, Match};
use crate::krm::{LayerRank, Resource, find_counterpart, find_counterpart_path};
use crate::yaml::{Node, PathSegment};

/// Returns the paths of `assigned` with the present indexes, or `None` if no index has changed.
///
/// `sources` are the bindings of the rule's sources, and refer to `resources`.
pub fn find_shifted_paths(
    assigned: AssignedRule,
    target: &Resource,
    sources: &[SourceBinding],
    resources: &[Resource],
) -> Result<Option<Box<ShiftedPaths>>, Diagnostic> {
    let Some(target_history) = &target.layer_history else {
        return Ok(None);
    };
    let rank = assigned.get_rank(target);
    // kpt evaluates its own forms on the applied objects.
    if rank == LayerRank::TOP || !assigned.list.syntax.is_native() {
        return Ok(None);
    }

    let mut shifted = ShiftedPaths::default();
    if let Some(path) = assigned.rule.target_path() {
        shifted.target = shift_path(path, target, rank)
            .map_err(|error| error.with_span(assigned.find_span("targetPath")))?;
    }
    for (source, binding) in assigned.rule.sources.iter().zip(sources) {
        let mut shifted_source = None;
        if let Some(path) = &source.path
            && let Some(index) = binding.resource_index()
            && let Some(history) = &resources[index].layer_history
        {
            let common_rank = history.find_common_rank(target_history, rank);
            shifted_source = shift_path(path, &resources[index], common_rank)
                .map_err(|error| error.with_span(assigned.find_span("sourcePath")))?;
        }
        shifted.sources.push(shifted_source);
    }
    if shifted.target.is_none() && shifted.sources.iter().all(Option::is_none) {
        return Ok(None);
    }
    Ok(Some(Box::new(shifted)))
}

/// Converts the indexes in `path`, which refer to `resource` at the end of the layer `rank`.
fn shift_path(
    path: &JsonPath,
    resource: &Resource,
    rank: LayerRank,
) -> Result<Option<JsonPath>, Diagnostic> {
    let history = resource.layer_history.as_ref();
    let Some(snapshot) = history.and_then(|history| history.get_snapshot(rank)) else {
        return Ok(None);
    };
    path.replace_indexes(&resource.node, |lists, index| {
        let mut indexes = lists
            .iter()
            .map(|list| find_present_index(&resource.node, &snapshot.node, list, index));
        let first_index = indexes.next().unwrap_or(Some(index));
        match first_index {
            Some(present_index) if indexes.all(|other| other == first_index) => Ok(present_index),
            _ => Err(Diagnostic::error(format!(
                "a layer above `{}` has moved or removed the element that `[{index}]` in `{path}` \
                 selects in {}",
                snapshot.layer, resource.id
            ))
            .with_kind(DiagnosticKind::Ambiguous)
            .with_help("select the element by its name, as in `[?(@.name==\"web\")]`")),
        }
    })
}

/// Returns the index in `list`, which is in `root`, of the element that had `index` in
/// `earlier_root`.
///
/// If that element is gone, `index` stands for its replacement. Returns `None` if `index` now
/// selects another element of the earlier list instead.
fn find_present_index(root: &Node, earlier_root: &Node, list: &Match, index: i64) -> Option<i64> {
    let Some(earlier_list) = find_counterpart(root, &list.path, earlier_root) else {
        return Some(index);
    };
    let literal_element = to_element_path(&list.node, index);
    if let Some(element) = to_element_path(earlier_list, index)
        && let Some(present_element) = find_counterpart_path(earlier_list, &element, &list.node)
        && let [PathSegment::Index(present_index)] = present_element[..]
    {
        if literal_element == Some([PathSegment::Index(present_index)]) {
            return Some(index);
        }
        return i64::try_from(present_index).ok();
    }
    match literal_element {
        Some(element) if find_counterpart(&list.node, &element, earlier_list).is_some() => None,
        _ => Some(index),
    }
}

/// Returns the path of the element `index` of `list`. A negative `index` counts from the end.
fn to_element_path(list: &Node, index: i64) -> Option<[PathSegment; 1]> {
    let length = list.items().len();
    let absolute_index = match usize::try_from(index) {
        Ok(absolute_index) => absolute_index,
        Err(_) => length.checked_sub(usize::try_from(index.unsigned_abs()).ok()?)?,
    };
    if absolute_index >= length {
        return None;
    }
    Some([PathSegment::Index(absolute_index)])
}
