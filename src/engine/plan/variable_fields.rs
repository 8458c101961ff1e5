//! Finds the fields that refer to variables, and the rule that defines each of those variables.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::diagnostic::Diagnostic;
use crate::engine::context::PassContext;
use crate::engine::model::{AssignedRule, FieldRef, VariableField};
use crate::engine::target::TargetState;
use crate::engine::target::search::{self, SearchedString};
use crate::engine::variables::{Part, may_contain_reference, scan_text};
use crate::krm::{Resource, ResourceIndex};
use crate::parallel;
use crate::yaml::Text;

/// A field with references or escapes, and one rule for each task that it needs.
pub(super) struct PlannedField<'a> {
    pub field: FieldRef,
    pub is_key: bool,
    pub rules: Vec<AssignedRule<'a>>,
    pub shared: Arc<VariableField>,
}

/// Makes each resource a target that has a reference or an escape.
pub fn add_variable_targets(context: &mut PassContext) {
    if context.variables.is_empty() {
        return;
    }
    let indexes = ResourceIndex::list_all(context.resources);
    let chunks = parallel::map_chunks(&indexes, |chunk| {
        let mut targets = chunk.to_vec();
        targets.retain(|index| has_reference(context, &context.resources[*index]));
        targets
    });
    for index in chunks.into_iter().flatten() {
        context.assignments.entry(index).or_default();
    }
}

/// Plans each field of `target` that has a reference or an escape. `tokens` are those of its other
/// rules.
pub(super) fn plan_variable_fields<'a>(
    context: &PassContext<'a>,
    target: &TargetState,
    tokens: Arc<[Text]>,
) -> Vec<Result<PlannedField<'a>, Diagnostic>> {
    let scope = context.variables.create_scope(target.resource(), &tokens);
    let Some(list_rule) = scope.find_list_rule() else {
        return Vec::new();
    };
    let mut planned_fields = Vec::new();
    for searched in search::find_strings(target, may_contain_reference) {
        let SearchedString {
            field,
            is_key,
            string,
        } = searched;
        let retained_tokens = string.substitutions().map(|(token, _)| token.as_str());
        let texts = string.literals().chain(retained_tokens);
        let parts: Vec<_> = texts.flat_map(|text| scan_text(text, &scope)).collect();
        if parts.iter().all(is_literal) {
            continue;
        }
        let mut seen_variables = FxHashSet::default();
        let mut definitions = Vec::new();
        for part in &parts {
            part.visit_references(&mut |reference| {
                if seen_variables.insert((reference.syntax, reference.name)) {
                    let definition = scope.resolve_variable(reference.syntax, reference.name);
                    definitions.extend(definition.transpose());
                }
            });
        }
        if definitions.is_empty() {
            definitions.push(Ok(list_rule));
        }
        planned_fields.push(
            match definitions.into_iter().collect::<Result<Vec<_>, _>>() {
                Ok(rules) => Ok(PlannedField {
                    field,
                    is_key,
                    shared: Arc::new(VariableField {
                        task_count: rules.len(),
                        tokens: tokens.clone(),
                    }),
                    rules,
                }),
                Err(diagnostic) => Err(diagnostic.with_field(&field)),
            },
        );
    }
    planned_fields
}

fn has_reference(context: &PassContext, resource: &Resource) -> bool {
    let texts = search::find_texts(resource, may_contain_reference);
    if texts.is_empty() {
        return false;
    }
    let scope = context.variables.create_scope(resource, &[]);
    texts
        .iter()
        .any(|text| !scan_text(text, &scope).iter().all(is_literal))
}

fn is_literal(part: &Part) -> bool {
    matches!(part, Part::Literal(_))
}
