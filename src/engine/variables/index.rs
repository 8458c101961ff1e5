//! [`VariableIndex`] finds the definition of a variable that applies to an object.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashMap;

use super::expand::ExpandedVariables;
use super::scan::ReferenceFilter;
use crate::config::VariableSyntax;
use crate::diagnostic::{Diagnostic, DiagnosticKind, MAX_COMPARED_NAMES, format_suggestion};
use crate::engine::model::{AssignedRule, ListId};
use crate::krm::Resource;
use crate::rules::{self, FieldSelector, RuleList};
use crate::yaml::Text;

/// The label or annotation with which Flux's users opt an object out of substitution.
const FLUX_OPT_OUT_KEY: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// All variables of a run.
#[derive(Default)]
pub struct VariableIndex<'a> {
    /// For each list, the rule that writes the fields without a defined variable.
    list_rules: Vec<AssignedRule<'a>>,
    /// In the order of the lists and their rules.
    definitions: Vec<Definition<'a>>,
    /// Indexes into `definitions`, with at most one from each list.
    definitions_by_name: FxHashMap<&'a str, Vec<usize>>,
    /// Whether some source could not be read, so that an undefined name may be one of its keys.
    pub is_incomplete: bool,
}

/// The rule that defines one variable.
struct Definition<'a> {
    assigned: AssignedRule<'a>,
    name: &'a str,
    is_used: AtomicBool,
}

/// The variables as one object sees them.
pub struct VariableScope<'s, 'a> {
    index: &'s VariableIndex<'a>,
    resource: &'s Resource,
    /// The tokens of the object's other rules that start with `$`.
    tokens: &'s [Text],
    has_shell_syntax: bool,
}

impl<'a> VariableIndex<'a> {
    /// Indexes `variables`. `first_list_index` is the first [`ListId::Shared`] that is not in use.
    pub fn new(variables: &'a ExpandedVariables, first_list_index: usize) -> Self {
        let mut index = Self {
            is_incomplete: variables.is_incomplete,
            ..Self::default()
        };
        for (offset, list) in variables.lists.iter().enumerate() {
            let list_id = ListId::Shared(first_list_index + offset);
            for assigned in AssignedRule::enumerate(list, list_id) {
                match &assigned.rule.fields {
                    FieldSelector::Variable(name) => index.add_definition(name, assigned),
                    _ => index.list_rules.push(assigned),
                }
            }
        }
        index
    }

    /// Whether the run has no `variables`.
    pub fn is_empty(&self) -> bool {
        self.list_rules.is_empty()
    }

    /// Returns the view of `resource`, whose other rules have `tokens`.
    pub fn create_scope<'s>(
        &'s self,
        resource: &'s Resource,
        tokens: &'s [Text],
    ) -> VariableScope<'s, 'a> {
        let mut lists = self.list_rules.iter().map(|assigned| assigned.list);
        VariableScope {
            index: self,
            resource,
            tokens,
            has_shell_syntax: lists.any(|list| applies_to(list, VariableSyntax::Shell, resource)),
        }
    }

    /// Returns a warning for each entry of `values` that no field refers to.
    pub fn find_unused_values(&self) -> impl Iterator<Item = Diagnostic> {
        self.definitions.iter().filter_map(|definition| {
            let Definition { assigned, name, .. } = definition;
            let declaring = assigned.list.declaring_resource.as_ref()?;
            let is_listed = assigned
                .list
                .variables
                .as_ref()?
                .value_names
                .contains(*name);
            if !is_listed || definition.is_used.load(Ordering::Relaxed) {
                return None;
            }
            let warning = Diagnostic::error(format!("the variable `{name}` is not used"))
                .into_warning()
                .with_span(assigned.find_span("").without_snippet())
                .with_resource(declaring.locator.clone())
                .with_help("check the spelling of its references, or remove it from `values`");
            Some(warning)
        })
    }

    fn add_definition(&mut self, name: &'a str, assigned: AssignedRule<'a>) {
        let same_name = self.definitions_by_name.entry(name).or_default();
        match same_name.last() {
            Some(&last) if self.definitions[last].assigned.list_id == assigned.list_id => {
                self.definitions[last].assigned = assigned;
            }
            _ => {
                same_name.push(self.definitions.len());
                self.definitions.push(Definition {
                    assigned,
                    name,
                    is_used: AtomicBool::new(false),
                });
            }
        }
    }
}

impl<'s, 'a> VariableScope<'s, 'a> {
    /// Returns a rule without a value, of a list that applies to the object.
    pub fn find_list_rule(&self) -> Option<AssignedRule<'a>> {
        let mut list_rules = self.index.list_rules.iter().copied();
        list_rules.find(|assigned| {
            [VariableSyntax::Shell, VariableSyntax::Kustomize]
                .into_iter()
                .any(|syntax| applies_to(assigned.list, syntax, self.resource))
        })
    }

    /// Returns the definition of `name` that is nearest to the object's layer, and marks it as
    /// used.
    pub fn resolve_variable(
        &self,
        syntax: VariableSyntax,
        name: &str,
    ) -> Result<Option<AssignedRule<'a>>, Diagnostic> {
        let mut candidates: Vec<_> = self.list_definitions(syntax, name).collect();
        if let [first, second, ..] = candidates[..] {
            let distances: Option<Vec<_>> = candidates
                .iter()
                .map(|candidate| self.measure_distance(candidate))
                .collect();
            let Some(distances) = distances else {
                return Err(self.build_ambiguity_error(first, second));
            };
            let shortest = distances.iter().min();
            let mut distances = distances.iter();
            candidates.retain(|_| distances.next() == shortest);
        }
        for candidate in &candidates {
            candidate.is_used.store(true, Ordering::Relaxed);
        }
        match candidates[..] {
            [] => Ok(None),
            [definition] => Ok(Some(definition.assigned)),
            [first, second, ..] => Err(self.build_ambiguity_error(first, second)),
        }
    }

    /// Suggests a defined name that is similar to the undefined `name`.
    pub fn suggest_name(&self, name: &str) -> Option<String> {
        let definitions = self.index.definitions.iter().take(MAX_COMPARED_NAMES);
        let names = definitions.map(|definition| definition.name);
        format_suggestion(name, names.filter(|candidate| *candidate != name))
    }

    fn list_definitions(
        &self,
        syntax: VariableSyntax,
        name: &str,
    ) -> impl Iterator<Item = &'s Definition<'a>> {
        let same_name = self.index.definitions_by_name.get(name);
        let definitions = same_name.into_iter().flatten();
        definitions
            .map(|index| &self.index.definitions[*index])
            .filter(move |definition| applies_to(definition.assigned.list, syntax, self.resource))
    }

    /// Returns `None` if the layer of the object is not known exactly enough.
    fn measure_distance(&self, definition: &Definition) -> Option<LayerDistance> {
        let declaring = definition.assigned.list.declaring_resource.as_ref()?;
        let layers = list_enclosing_scopes(&declaring.scope);
        let mut shared_depth = 0;
        for layer in &layers {
            shared_depth += usize::from(self.resource.ancestry.is_descendant_of(layer)?);
        }
        Some(LayerDistance {
            shared_depth: Reverse(shared_depth),
            definition_depth: layers.len(),
        })
    }

    fn build_ambiguity_error(&self, first: &Definition, second: &Definition) -> Diagnostic {
        let get_span =
            |definition: &Definition| definition.assigned.find_span("").without_snippet();
        Diagnostic::error(format!(
            "the variable `{}` has two definitions, and neither is nearer to the layer of {}",
            first.name, self.resource.id
        ))
        .with_kind(DiagnosticKind::Ambiguous)
        .with_span(get_span(first))
        .with_label(get_span(second), "the other definition")
        .with_help(
            "remove one, narrow one with `targetSelector`, or define it in the object's layer",
        )
    }
}

impl ReferenceFilter for VariableScope<'_, '_> {
    fn has_shell_syntax(&self) -> bool {
        self.has_shell_syntax
    }

    fn has_kustomize_variable(&self, name: &str) -> bool {
        let mut definitions = self.list_definitions(VariableSyntax::Kustomize, name);
        definitions.next().is_some()
    }

    fn starts_with_token(&self, text: &str) -> bool {
        self.tokens.iter().any(|token| text.starts_with(&**token))
    }
}

/// How far a definition is from an object in the tree of layers. Less is nearer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LayerDistance {
    /// The number of layers that contain both.
    shared_depth: Reverse<usize>,
    /// The number of layers that contain the definition.
    definition_depth: usize,
}

/// Whether `list` has variables in `syntax` that reach `resource`.
fn applies_to(list: &RuleList, syntax: VariableSyntax, resource: &Resource) -> bool {
    list.variables.as_ref().is_some_and(|settings| {
        settings.syntax == syntax
            && settings.selector.matches(&resource.id, &resource.node)
            && !rules::is_excluded(resource, &settings.selector, &settings.exclude)
            && !(syntax == VariableSyntax::Shell && has_flux_opt_out(resource))
    })
}

fn has_flux_opt_out(resource: &Resource) -> bool {
    ["labels", "annotations"].iter().any(|map_key| {
        let map = resource.node.get_by_keys(&["metadata", map_key]);
        map.is_some_and(|map| map.get_str(FLUX_OPT_OUT_KEY) == "disabled")
    })
}

/// Returns the scope of each layer from the root's child down to `scope`.
fn list_enclosing_scopes(scope: &str) -> Vec<&str> {
    let separators = scope.match_indices('/');
    separators.map(|(offset, _)| &scope[..=offset]).collect()
}
