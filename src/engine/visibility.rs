//! [`RuleVisibility`] tells a rule or a local source that was removed from one that another run of
//! the function has.
//!
//! A finished build has dropped its configs, a base may run the function with a config of its own,
//! and a kpt pipeline may run it twice. The values that those runs wrote must stay.

use rustc_hash::FxHashSet;

use super::model::EngineInput;
use crate::config;
use crate::krm::{Resource, ResourceId};
use crate::record::UNKNOWN_DECLARER;
use crate::rules;
use crate::yaml::{Node, Text};

/// What one run can know about the `Splice`s and `ApplyTimeMutation`s of all runs.
#[derive(Default)]
pub struct RuleVisibility {
    /// The names of the resources whose complete rules this run evaluates.
    evaluated_names: FxHashSet<Text>,
    /// The names of the `Splice`s in the stream that are the config of another run.
    other_config_names: FxHashSet<Text>,
    /// The `localFilePaths` entries of those `Splice`s.
    other_config_files: FxHashSet<Text>,
    /// Whether the stream is a whole kpt package, so that what it lacks does not exist.
    is_complete_package: bool,
    in_place: bool,
}

impl RuleVisibility {
    /// Compares the configs among `resources` with those that `input` evaluates.
    pub fn new(resources: &[Resource], input: EngineInput) -> Self {
        let mut visibility = Self {
            is_complete_package: input.options.in_place && is_complete_package(resources),
            in_place: input.options.in_place,
            ..Self::default()
        };
        let mut evaluated_ids: Vec<&ResourceId> = input
            .rule_lists
            .iter()
            .filter_map(|list| Some(&list.declaring_resource.as_ref()?.id))
            .collect();
        evaluated_ids.dedup();
        // Under kustomize, the config of a lower layer can have the name of this run's config.
        if !input.options.is_under_kustomize {
            let names = evaluated_ids.iter().flat_map(|id| id.names());
            visibility.evaluated_names.extend(names.cloned());
        }
        let evaluated: FxHashSet<_> = evaluated_ids
            .iter()
            .map(|id| (id.to_object_ref(), id.package.as_str()))
            .collect();
        for resource in resources {
            let id = &resource.id;
            let is_splice = id.is_kind(config::GROUP, config::SPLICE);
            let is_evaluated = |package| evaluated.contains(&(id.to_object_ref(), package));
            if rules::is_mutation_object(id)
                || (is_splice && (is_evaluated(&id.package) || is_evaluated("")))
            {
                visibility.evaluated_names.extend(id.names().cloned());
            } else if is_splice {
                visibility.add_other_config(resource);
            }
        }
        visibility
    }

    /// Whether the resource `declarer` may still have rules that this run does not evaluate.
    pub fn may_have_other_rules(&self, declarer: &str) -> bool {
        if declarer == UNKNOWN_DECLARER {
            return !self.is_complete_package || !self.other_config_names.is_empty();
        }
        self.other_config_names.contains(declarer)
            || !(self.evaluated_names.contains(declarer) || self.is_complete_package)
    }

    /// Whether another run may still have the `localFilePaths` entry `name`.
    pub fn may_have_other_file(&self, name: &str) -> bool {
        !self.in_place || self.other_config_files.contains(name)
    }

    fn add_other_config(&mut self, splice: &Resource) {
        let Some(spec) = splice.node.get("spec") else {
            return;
        };
        self.other_config_names.extend(splice.id.names().cloned());
        for (segment, path) in spec
            .get("localFilePaths")
            .into_iter()
            .flat_map(Node::children)
        {
            if let Some(name) = segment.as_key().or(path.as_str()) {
                self.other_config_files.insert(name.into());
            }
        }
    }
}

/// Whether `resources` include a Kptfile, and no function of it is limited to some resources.
pub fn is_complete_package(resources: &[Resource]) -> bool {
    let mut has_kptfile = false;
    for kptfile in resources {
        if !kptfile.id.is_kind("kpt.dev", "Kptfile") {
            continue;
        }
        has_kptfile = true;
        let stages = kptfile
            .node
            .get("pipeline")
            .into_iter()
            .flat_map(Node::entries);
        let mut functions = stages.flat_map(|(_, functions)| functions.items());
        if functions.any(|function| {
            function
                .get("selectors")
                .or(function.get("exclude"))
                .is_some()
        }) {
            return false;
        }
    }
    has_kptfile
}
