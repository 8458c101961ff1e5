//! Finds the one resource that a `sourceSelector` matches.

use crate::diagnostic::{Diagnostic, DiagnosticKind, format_name_list};
use crate::engine::context::PassContext;
use crate::engine::model::{AssignedRule, SourceBinding};
use crate::krm::{ResourceIndex, Selector};
use crate::record::{RenderRecord, SourceEntry};
use crate::rules::{DeclaringResource, is_excluded};

/// Binds `selector`, the source of `assigned`. Like a `targetSelector`, it is confined to the layer
/// that declares its `Splice` and the layers below.
pub(super) fn bind_source_selector(
    context: &PassContext,
    assigned: AssignedRule,
    selector: &Selector,
    record: &RenderRecord,
) -> SourceBinding {
    let declaring = assigned.list.declaring_resource.as_deref();
    let scope = declaring.map_or("", |declaring| &declaring.scope);
    let history = declaring.and_then(|declaring| declaring.layers.history.as_ref());
    let rank = history.map(|history| history.declaring_rank);
    let cache_key = format!("{scope}\n{rank:?}\n{selector}");
    let result = context.selected_sources.get(&cache_key).unwrap_or_else(|| {
        let result = select_single_resource(context, selector, declaring);
        context.selected_sources.insert(cache_key, result)
    });
    match result {
        Ok(index) => SourceBinding::Stream(index),
        Err(diagnostic)
            if diagnostic.kind == DiagnosticKind::NotFound
                && context.options().may_lack_local_sources()
                && record
                    .find_source(&SourceEntry::compute_selector_key(selector))
                    .is_some() =>
        {
            SourceBinding::LocalUnavailable
        }
        Err(diagnostic) => SourceBinding::Ambiguous(diagnostic.into()),
    }
}

fn select_single_resource(
    context: &PassContext,
    selector: &Selector,
    declaring: Option<&DeclaringResource>,
) -> Result<ResourceIndex, Diagnostic> {
    let mut matches = context.lookup.select(selector);
    matches.retain(|index| {
        let resource = &context.resources[*index];
        !is_excluded(resource, selector, &[])
            && declaring.is_none_or(|declaring| declaring.can_select(resource) != Some(false))
    });
    let spec = &selector.spec;
    match matches[..] {
        [index] => Ok(index),
        [] => Err(
            Diagnostic::error(format!("sourceSelector {selector} matches no object"))
                .with_kind(DiagnosticKind::NotFound)
                .with_optional_help(context.lookup.suggest_similar_name(&spec.kind, &spec.name))
                .with_help("add the source to the stream; a selector does not search a cluster"),
        ),
        _ => {
            let ids = matches.iter().map(|index| &context.resources[*index].id);
            Err(Diagnostic::error(format!(
                "sourceSelector {selector} matches {} objects, expected one",
                matches.len()
            ))
            .with_kind(DiagnosticKind::Ambiguous)
            .with_note(format!("it matches: {}", format_name_list(ids)))
            .with_help("narrow the selector, or use `sourceRef`"))
        }
    }
}
