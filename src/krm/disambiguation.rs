//! Distinguishes the instances of a kustomize base or kpt package that a stream contains several
//! times, so that each instance binds to its own resources.

use std::path::Path;

use super::annotations;
use super::identity::{ObjectRef, ResourceId};
use super::resource::Resource;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::yaml::Text;

/// How closely a candidate is related to a referrer. The fields compare in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CandidateRank {
    has_same_namespace: bool,
    has_same_package: bool,
    shared_affix_count: usize,
    has_same_affixes: bool,
    is_not_helm_hook: bool,
}

/// Ranks `candidate`. The resources of one instance went through the same outer layers, so they
/// share a namespace, a package, and name prefixes and suffixes.
pub(super) fn rank_candidate(candidate: &Resource, referrer: &ResourceId) -> CandidateRank {
    let id = &candidate.id;
    let namespace = if id.is_kind("", "Namespace") {
        &id.name
    } else {
        &id.namespace
    };
    CandidateRank {
        has_same_namespace: referrer.namespace == *namespace,
        has_same_package: id.package == referrer.package,
        shared_affix_count: count_shared_affixes(id, referrer),
        has_same_affixes: id.affixes() == referrer.affixes(),
        is_not_helm_hook: candidate.annotation(annotations::HELM_HOOK).is_none(),
    }
}

/// Describes the copies of a referrer that a doubtful match can belong with. Many referrers of one
/// shared source have the same query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OwnerQuery {
    /// The original name of the referrer.
    pub name: Text,
    matched: ObjectRef,
    matched_package: Text,
    was_moved: bool,
    /// If the match was renamed, the number of affixes that it shares with the referrer.
    shared_affix_count: Option<usize>,
    is_in_sibling_package: bool,
}

impl OwnerQuery {
    /// Whether `copy` was moved or renamed together with `matched`.
    fn was_changed_together(&self, matched: &ResourceId, copy: &ResourceId) -> bool {
        let has_more_affixes = |count| count_shared_affixes(matched, copy) > count;
        (self.was_moved && copy.namespace == matched.namespace)
            || self.shared_affix_count.is_some_and(has_more_affixes)
    }

    /// Returns `false` only if `matched` cannot belong with `copy`.
    pub(super) fn may_be_owner(&self, matched: &ResourceId, copy: &ResourceId) -> bool {
        self.was_changed_together(matched, copy)
            || (self.is_in_sibling_package && package_contains(copy, matched))
    }
}

/// Fails if `matched`, the only match of `reference`, belongs to another instance of the base
/// that `referrer` comes from. That happens when an overlay deletes a resource of its instance.
///
/// `find_referrer_copies` returns the resources that have the name in the query and declare the
/// same rule as `referrer`. It is only called if the match is doubtful.
pub(super) fn check_same_instance<'a, Copies: Iterator<Item = &'a Resource>>(
    reference: &ObjectRef,
    matched: &ResourceId,
    referrer: &'a ResourceId,
    find_referrer_copies: impl FnOnce(&OwnerQuery) -> Copies,
) -> Result<(), Diagnostic> {
    // A name or a namespace that an overlay assigned identifies the instance explicitly.
    let uses_base_name = matched.previous_ids().first().is_some_and(|original| {
        original.name == reference.name
            && (reference.namespace.is_empty() || reference.namespace == original.namespace)
    });
    let was_moved = uses_base_name
        && !matched.namespace.is_empty()
        && matched.namespace != referrer.namespace
        && matched.namespace != reference.namespace;
    let was_renamed = uses_base_name
        && count_shared_affixes(matched, referrer) < count_shared_affixes(matched, matched);
    let is_in_sibling_package = matched.namespace.is_empty()
        && !package_contains(matched, referrer)
        && !package_contains(referrer, matched);
    if !(was_moved || was_renamed || is_in_sibling_package) {
        return Ok(());
    }

    let original_name = referrer.names().last().unwrap_or(&referrer.name);
    let mut query = OwnerQuery {
        name: original_name.clone(),
        matched: matched.to_object_ref(),
        matched_package: matched.package.clone(),
        was_moved,
        shared_affix_count: None,
        is_in_sibling_package,
    };
    if was_renamed {
        query.shared_affix_count = Some(count_shared_affixes(matched, referrer));
    }
    for Resource { id: copy, .. } in find_referrer_copies(&query) {
        let is_packaged_together = is_in_sibling_package
            && package_contains(copy, matched)
            && !package_contains(copy, referrer);
        let is_owner = query.was_changed_together(matched, copy) || is_packaged_together;
        if copy.kind != referrer.kind || !is_owner {
            continue;
        }
        let how_to_share = if is_in_sibling_package {
            "move it to a package above both"
        } else {
            "refer to it by the name or namespace that its overlay gives it"
        };
        return Err(Diagnostic::error(format!(
            "the reference {reference} in {referrer} matches only {matched}, which \
             belongs with {copy} to another instance of the same base"
        ))
        .with_kind(DiagnosticKind::NotFound)
        .with_help(format!(
            "add the missing resource to this instance; or, to share {matched} between \
             both, {how_to_share}"
        )));
    }
    Ok(())
}

/// Whether the kpt package of `inner` is that of `outer`, or one of its subpackages.
fn package_contains(outer: &ResourceId, inner: &ResourceId) -> bool {
    Path::new(inner.package.as_str()).starts_with(outer.package.as_str())
}

/// Counts the prefixes and suffixes that both names have, from the outermost layer inwards.
fn count_shared_affixes(left: &ResourceId, right: &ResourceId) -> usize {
    let mut shared_count = 0;
    for (left, right) in left.affixes().into_iter().zip(right.affixes()) {
        let pairs = left.iter().rev().zip(right.iter().rev());
        shared_count += pairs.take_while(|(left, right)| left == right).count();
    }
    shared_count
}
