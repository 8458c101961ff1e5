//! [`SourceBinder`] decides which resource each source of a rule is read from.

use super::source_selector::bind_source_selector;
use crate::diagnostic::Diagnostic;
use crate::engine::context::PassContext;
use crate::engine::errors::build_ambiguous_reference_error;
use crate::engine::model::{AssignedRule, SourceBinding};
use crate::krm::{self, Binding, LookupResult, ObjectRef, Referrer, Resource, ResourceIndex};
use crate::record::{RenderRecord, SourceEntry};
use crate::rules::{RuleSyntax, SourceKind, SourceSpec};

/// Binds the sources of the rules for one target.
pub(super) struct SourceBinder<'a> {
    pub context: &'a PassContext<'a>,
    pub target: ResourceIndex,
    /// The render record of the target.
    pub record: &'a RenderRecord,
}

impl SourceBinder<'_> {
    /// Whether a source of `assigned` is local-only, and is not in this run.
    pub fn lacks_local_source(&self, assigned: AssignedRule) -> bool {
        if self.record.sources.is_empty() {
            return false;
        }
        assigned
            .rule
            .sources
            .iter()
            .any(|source| match &source.kind {
                SourceKind::File(name) => {
                    assigned.list.syntax == RuleSyntax::Annotation
                        && self.context.is_file_unavailable(self.record, name)
                }
                _ => matches!(
                    self.bind_source(source, assigned),
                    SourceBinding::LocalUnavailable
                ),
            })
    }

    /// Returns where `source`, a source of `assigned`, is read from.
    pub fn bind_source(&self, source: &SourceSpec, assigned: AssignedRule) -> SourceBinding {
        match &source.kind {
            SourceKind::Object(reference) => self.bind_source_ref(reference, source, assigned),
            SourceKind::Selector(selector) => {
                bind_source_selector(self.context, assigned, selector, self.record)
            }
            SourceKind::Target => SourceBinding::Stream(self.target),
            SourceKind::File(_) | SourceKind::Literal(_) | SourceKind::Environment { .. } => {
                SourceBinding::Inline
            }
        }
    }

    /// Resolves `reference`. A finished build has lost the previous names of its resources, so the
    /// name that the render record has for the source is tried first.
    fn bind_source_ref(
        &self,
        reference: &ObjectRef,
        source: &SourceSpec,
        assigned: AssignedRule,
    ) -> SourceBinding {
        let target = &self.context.resources[self.target];
        let referrer = match &assigned.list.declaring_resource {
            // A variable has one value for all its targets.
            Some(declaring) if assigned.list.variables.is_some() => {
                declaring.to_referrer(assigned.rule)
            }
            _ => Referrer::new(target, assigned.get_rank(target)),
        };
        let has_same_rule = |other: &Resource| {
            let annotation_key = assigned.list.syntax.annotation();
            annotation_key.is_some_and(|key| other.annotation(key) == target.annotation(key))
        };
        let bind = |reference, is_eligible: &dyn Fn(&Resource) -> bool| {
            krm::bind_reference(
                &self.context.lookup,
                reference,
                referrer,
                is_eligible,
                has_same_rule,
            )
        };
        let entry = self.record.find_object_source(reference);
        let recorded_reference = entry.map(|entry| entry.apply_to(reference));

        let mut binding = Ok(Binding::Stream(LookupResult::Missing));
        if let Some(recorded_reference) = &recorded_reference {
            binding = bind(recorded_reference, &|_| true);
        }
        if let Ok(Binding::Stream(LookupResult::Missing)) = binding {
            binding = bind(reference, &|candidate| {
                may_be_recorded_source(candidate, entry)
            });
        }
        self.convert_binding(binding, reference, source, entry)
    }

    /// Decides where `source` is read, given the `binding` of its `reference` in the stream and its
    /// `entry` in the render record.
    fn convert_binding(
        &self,
        binding: Result<Binding, Diagnostic>,
        reference: &ObjectRef,
        source: &SourceSpec,
        entry: Option<&SourceEntry>,
    ) -> SourceBinding {
        let has_external_sources = !self.context.input.external_sources.is_empty();
        let error = match binding {
            Ok(Binding::Stream(LookupResult::Found(index))) => return SourceBinding::Stream(index),
            Ok(Binding::Stream(LookupResult::Missing))
                if self.context.options().may_lack_local_sources()
                    && entry.is_some_and(|entry| entry.is_local) =>
            {
                return SourceBinding::LocalUnavailable;
            }
            Ok(Binding::Stream(LookupResult::Missing)) => {
                let reference =
                    entry.map_or_else(|| reference.clone(), |entry| entry.apply_to(reference));
                return SourceBinding::External(reference.into());
            }
            Ok(Binding::Stream(LookupResult::Ambiguous(candidates))) => {
                let resources = self.context.resources;
                build_ambiguous_reference_error("source", reference, &candidates, resources)
            }
            // A cluster can supply the deleted source, unless it has another instance's instead.
            Ok(Binding::Deleted(deleted))
                if (has_external_sources && deleted.other_instance.is_none())
                    || (!has_external_sources && source.optional) =>
            {
                return SourceBinding::External(reference.clone().into());
            }
            Ok(Binding::Deleted(deleted)) => deleted.to_error(reference),
            Err(error) => error,
        };
        SourceBinding::Ambiguous(error.into())
    }
}

/// If the recorded source was renamed, an unrelated resource may have its original name.
fn may_be_recorded_source(candidate: &Resource, entry: Option<&SourceEntry>) -> bool {
    match entry {
        Some(entry) if entry.name.is_some() => {
            candidate.id.history.is_some() && candidate.is_local_config() == entry.is_local
        }
        _ => true,
    }
}
