//! Decides which matches of a selector are left out.

use super::kluctl::is_local_object_template;
use super::kpt::is_mutation_object;
use crate::config;
use crate::krm::{Resource, Selector};

/// Whether `resource`, which `selector` matches, is left out by `exclude` or as a config.
pub fn is_excluded(resource: &Resource, selector: &Selector, exclude: &[Selector]) -> bool {
    (selector.spec.kind.is_empty() && is_excluded_from_selectors(resource))
        || exclude
            .iter()
            .any(|excluded| excluded.matches(&resource.id, &resource.node))
}

/// Whether a selector without a `kind` ignores `resource`. The configs of all functions are
/// ignored, not only ours, because they contain the very tokens that rules replace.
fn is_excluded_from_selectors(resource: &Resource) -> bool {
    resource.id.group() == config::GROUP
        || resource.id.is_kind("kpt.dev", "Kptfile")
        || resource.function_annotation().is_some()
        || is_mutation_object(&resource.id)
        || is_local_object_template(resource)
}
