//! Identifiers of rule lists, rules and tasks.

use crate::diagnostic::SourceSpan;
use crate::krm::{LayerRank, LayerSnapshot, Resource};
use crate::rules::{Rule, RuleList};
use crate::yaml::{NodePath, Text};

/// Identifies a rule list among those that write one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListId {
    /// An index into the lists that the target itself declares.
    Own(usize),
    /// An index into the lists of all `ApplyTimeMutation` and `Splice` resources.
    Shared(usize),
    /// The rules that update the references to renamed resources.
    NameReferences,
}

/// A rule that applies to a target, with the list that contains it.
#[derive(Clone, Copy)]
pub struct AssignedRule<'a> {
    pub list: &'a RuleList,
    pub list_id: ListId,
    pub rule: &'a Rule,
    /// The index of `rule` in `list`.
    pub rule_index: usize,
}

/// The index of a task in the plan of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(pub usize);

impl<'a> AssignedRule<'a> {
    /// Returns the rules of `list`, in order.
    pub fn enumerate(list: &'a RuleList, list_id: ListId) -> impl Iterator<Item = Self> {
        let rules = list.rules.iter().enumerate();
        rules.map(move |(rule_index, rule)| Self {
            list,
            list_id,
            rule,
            rule_index,
        })
    }

    /// Returns the layer in which the rule applies to `target`: the lowest one that contains both.
    pub fn get_rank(&self, target: &Resource) -> LayerRank {
        let Some(snapshot) = self.find_writing_snapshot(target) else {
            return LayerRank::TOP;
        };
        let Some(declaring) = &self.list.declaring_resource else {
            return snapshot.rank;
        };
        match (&declaring.layers.history, &target.layer_history) {
            (Some(own), Some(other)) => other.find_common_rank(own, snapshot.rank),
            // The run of an earlier config has seen whatever that config targets.
            _ if declaring.layers.is_earlier_config => snapshot.rank,
            _ => LayerRank::TOP,
        }
    }

    /// Returns the directory of the layer that wrote the rule, if it is known.
    pub fn get_layer_name(&self, target: &Resource) -> Option<Text> {
        let snapshot = self.find_writing_snapshot(target);
        let declaring = self.list.declaring_resource.as_ref();
        let history = declaring.and_then(|declaring| declaring.layers.history.as_ref());
        let is_patched = snapshot
            .zip(history)
            .is_some_and(|(snapshot, history)| snapshot.rank > history.declaring_rank);
        match declaring.and_then(|declaring| declaring.layer_directory.as_deref()) {
            Some(directory) if !is_patched => Some(directory.into()),
            _ => Some(snapshot?.layer.clone()),
        }
    }

    /// Returns the snapshot of the highest layer that wrote any part of the rule.
    fn find_writing_snapshot<'t>(&self, target: &'t Resource) -> Option<&'t LayerSnapshot>
    where
        'a: 't,
    {
        if let Some(declaring) = &self.list.declaring_resource {
            return declaring.layers.find_writing_snapshot(&self.rule.entry);
        }
        let history = target.layer_history.as_ref()?;
        match self.list.syntax.annotation() {
            Some(key) if history.snapshots.len() > 1 => {
                let path = NodePath::from_keys(&["metadata", "annotations", key]);
                Some(history.find_writing_snapshot(&history.current().node, &path))
            }
            _ => Some(history.get_declaring_snapshot()),
        }
    }

    /// Returns the span of the rule's `key`, or of the whole rule if it lacks that key.
    pub fn find_span(&self, key: &str) -> SourceSpan {
        self.list.span.with_span(self.rule.find_key_span(key))
    }
}
