//! Binds a `sourceRef` or `targetRef` in the lowest layer that contains both of its ends.
//!
//! Where the layers of a resource are unknown, the name histories decide instead.

use super::disambiguation::check_same_instance;
use super::identity::{ObjectRef, ResourceId};
use super::layer_history::LayerHistory;
use super::layer_rank::LayerRank;
use super::lookup::{LookupResult, ResourceLookup};
use super::resource::Resource;
use super::resource_index::ResourceIndex;
use crate::diagnostic::{Diagnostic, DiagnosticKind};

/// The resource whose layers and namespace a reference is relative to.
#[derive(Clone, Copy)]
pub struct Referrer<'a> {
    pub id: &'a ResourceId,
    pub history: Option<&'a LayerHistory>,
    /// The layer of the rule that contains the reference.
    pub rule_rank: LayerRank,
}

/// What a reference means.
pub enum Binding<'a> {
    /// The outcome among the resources of the stream.
    Stream(LookupResult),
    /// A higher layer has deleted the resource, and has not replaced it.
    Deleted(DeletedReferent<'a>),
}

/// A resource that a reference meant in a lower layer.
pub struct DeletedReferent<'a> {
    resource: &'a Resource,
    /// A resource that the reference matches, but that belongs to another instance of the base.
    pub other_instance: Option<&'a Resource>,
}

impl<'a> Referrer<'a> {
    /// Describes `resource` as the referrer in a rule of the layer `rule_rank`.
    pub fn new(resource: &'a Resource, rule_rank: LayerRank) -> Self {
        Self {
            id: &resource.id,
            history: resource.layer_history.as_deref(),
            rule_rank,
        }
    }
}

impl DeletedReferent<'_> {
    /// Builds the error for `reference`, a `sourceRef` that means the deleted resource.
    pub fn to_error(&self, reference: &ObjectRef) -> Diagnostic {
        let mut error = Diagnostic::error(format!("a higher layer deletes the source {reference}"))
            .with_kind(DiagnosticKind::NotFound);
        if let Some(history) = &self.resource.layer_history {
            let layer = &history.get_declaring_snapshot().layer;
            error = error.with_note(format!("the layer `{layer}` declares it"));
        }
        if let Some(Resource { id, .. }) = self.other_instance {
            error = error.with_note(format!("{id} belongs to another instance of the base"));
        }
        error.with_help(
            "in the layer that deletes it, add a replacement, set the target field with a patch, \
             or patch the rule to name another source",
        )
    }
}

/// Resolves `reference` among the resources that `is_eligible` accepts.
///
/// Fails if the only match belongs to another instance of the referrer's base. `has_same_rule`
/// recognizes the referrer's counterparts in other instances, if their layers are unknown.
pub fn bind_reference<'a>(
    lookup: &ResourceLookup<'a>,
    reference: &ObjectRef,
    referrer: Referrer,
    is_eligible: impl Fn(&Resource) -> bool,
    has_same_rule: impl Fn(&Resource) -> bool,
) -> Result<Binding<'a>, Diagnostic> {
    let LayerSearch { result, deleted } = search_layers(lookup, reference, referrer, &is_eligible);
    let result = result.unwrap_or_else(|| lookup.find_among(reference, referrer.id, is_eligible));
    if let Some(resource) = deleted {
        let candidates = match &result {
            LookupResult::Found(index) => std::slice::from_ref(index),
            LookupResult::Missing => &[],
            LookupResult::Ambiguous(candidates) => candidates,
        };
        let is_foreign = |index: &ResourceIndex| {
            let candidate = lookup.get_resource(*index);
            is_copy(candidate, resource.layer_history.as_deref())
                || find_closer_copies(lookup, referrer, candidate)
                    .next()
                    .is_some()
        };
        if candidates.iter().all(is_foreign) {
            return Ok(Binding::Deleted(DeletedReferent {
                resource,
                other_instance: candidates.first().map(|index| lookup.get_resource(*index)),
            }));
        }
    }
    if let LookupResult::Found(index) = result {
        let matched = lookup.get_resource(index);
        check_instance(lookup, reference, referrer, matched, has_same_rule)?;
    }
    Ok(Binding::Stream(result))
}

#[derive(Default)]
struct LayerSearch<'a> {
    /// `None` if no lower layer decides.
    result: Option<LookupResult>,
    /// The deleted resource that the reference matched in a layer below that of `result`.
    deleted: Option<&'a Resource>,
}

/// Tries the layers of `referrer` below the current run, lowest first.
fn search_layers<'a>(
    lookup: &ResourceLookup<'a>,
    reference: &ObjectRef,
    referrer: Referrer,
    is_eligible: &impl Fn(&Resource) -> bool,
) -> LayerSearch<'a> {
    let mut search = LayerSearch::default();
    let Some(history) = referrer.history else {
        return search;
    };
    let index = lookup.get_layer_index();
    if index.has_untracked_match(reference) {
        // A resource from a chart or a remote base may be in any of the layers.
        let is_untracked =
            |index: &ResourceIndex| lookup.get_resource(*index).layer_history.is_none();
        let result = lookup.find_among(reference, referrer.id, is_eligible);
        let prefers_untracked = match &result {
            LookupResult::Found(index) => is_untracked(index),
            LookupResult::Missing => false,
            LookupResult::Ambiguous(candidates) => candidates.iter().any(is_untracked),
        };
        if prefers_untracked {
            search.result = Some(result);
            return search;
        }
    }

    // A Component that the declaring layer lists sees only a part of that layer.
    let snapshots = history.snapshots.iter();
    for snapshot in
        snapshots.filter(|snapshot| snapshot.rank >= history.declaring_rank.min(referrer.rule_rank))
    {
        let Some(members) = index.find(reference, snapshot) else {
            continue;
        };
        let candidates = members.retained.iter().copied();
        let candidates = candidates.filter(|index| is_eligible(lookup.get_resource(*index)));
        search.result = lookup.choose_candidate(candidates, reference, referrer.id);
        if search.result.is_some() {
            break;
        }
        if search.deleted.is_none() {
            search.deleted = members
                .deleted
                .map(|index| &lookup.deleted_resources()[index]);
        }
    }
    search
}

/// Fails if an overlay added `matched` for another instance of the base that declares the rule.
fn check_instance(
    lookup: &ResourceLookup,
    reference: &ObjectRef,
    referrer: Referrer,
    matched: &Resource,
    has_same_rule: impl Fn(&Resource) -> bool,
) -> Result<(), Diagnostic> {
    let (Some(history), Some(matched_history)) = (referrer.history, &matched.layer_history) else {
        return check_same_instance(reference, &matched.id, referrer.id, |query| {
            let owners = lookup.find_possible_owners(query, &matched.id).into_iter();
            let resources = owners.map(|index| lookup.get_resource(index));
            resources.filter(|resource| has_same_rule(resource))
        });
    };
    if referrer.rule_rank >= history.find_common_rank(matched_history, LayerRank(0)) {
        return Ok(());
    }
    check_same_instance(reference, &matched.id, referrer.id, |_| {
        find_closer_copies(lookup, referrer, matched)
    })
}

/// Returns the copies of `referrer` that share a lower layer with `matched` than it does.
fn find_closer_copies<'a>(
    lookup: &ResourceLookup<'a>,
    referrer: Referrer,
    matched: &Resource,
) -> impl Iterator<Item = &'a Resource> {
    let find_common_rank = |history: Option<&LayerHistory>| {
        let histories = history.zip(matched.layer_history.as_deref());
        histories.map_or_default(|(own, other)| own.find_common_rank(other, LayerRank(0)))
    };
    let own_rank = find_common_rank(referrer.history);
    let original_name = referrer.id.names().last().unwrap_or(&referrer.id.name);
    let resources = lookup.find_same_name_resources(original_name);
    resources.filter(move |resource| {
        is_copy(resource, referrer.history)
            && find_common_rank(resource.layer_history.as_deref()) < own_rank
    })
}

fn is_copy(resource: &Resource, original: Option<&LayerHistory>) -> bool {
    let histories = resource.layer_history.as_deref().zip(original);
    histories.is_some_and(|(history, original)| history.is_copy_of(original))
}
