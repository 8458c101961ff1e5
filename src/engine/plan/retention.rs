//! [`TargetRetention`] decides which recorded values of a target stay as they are, because this run
//! lacks their rule or their local-only source.

use rustc_hash::FxHashMap;

use crate::engine::context::PassContext;
use crate::engine::model::AssignedRule;
use crate::engine::restore::Retention;
use crate::engine::variables::scan_text;
use crate::jsonpath::{PatternSegment, patterns_overlap};
use crate::krm::Resource;
use crate::record::{EntryContent, FieldEntry, RenderRecord};
use crate::rules::{FieldSelector, Operation, Rule};
use crate::yaml::NodePath;

/// The rules of one target, by what they write.
pub(super) struct TargetRetention<'r> {
    context: &'r PassContext<'r>,
    /// For each token, whether some rule for it lacks its source.
    lacks_source_by_token: FxHashMap<&'r str, bool>,
    template_lacks_source: bool,
    /// The rules that write whole fields and have their sources.
    available_rules: Vec<&'r Rule>,
    /// The rules that write whole fields and lack a source.
    unavailable_rules: Vec<&'r Rule>,
}

impl<'r> TargetRetention<'r> {
    /// `lacks_source` tells whether a local-only source of a rule is missing in this run.
    pub fn new(
        context: &'r PassContext<'r>,
        rules: impl Iterator<Item = AssignedRule<'r>>,
        lacks_source: impl Fn(AssignedRule) -> bool,
    ) -> Self {
        let mut retention = Self {
            context,
            lacks_source_by_token: FxHashMap::default(),
            template_lacks_source: false,
            available_rules: Vec::new(),
            unavailable_rules: Vec::new(),
        };
        for assigned in rules {
            let rule = assigned.rule;
            let lacks_source = lacks_source(assigned);
            if let Some(token) = &rule.token {
                *retention.lacks_source_by_token.entry(token).or_default() |= lacks_source;
            } else if let Operation::Render(_) = rule.operation {
                retention.template_lacks_source = lacks_source;
            } else if lacks_source {
                retention.unavailable_rules.push(rule);
            } else {
                retention.available_rules.push(rule);
            }
        }
        retention
    }

    /// Adds each token in `record`, that of `target`, which refers to a variable whose definition
    /// `lacks_source` accepts.
    pub fn add_variables(
        &mut self,
        target: &Resource,
        record: &'r RenderRecord,
        lacks_source: impl Fn(AssignedRule) -> bool,
    ) {
        let scope = self.context.variables.create_scope(target, &[]);
        let field_texts = record.fields.iter().flat_map(FieldEntry::texts);
        let key_texts = record.keys.iter().map(|entry| &entry.key);
        for span in field_texts.chain(key_texts).flat_map(|text| &text.tokens) {
            if self.lacks_source_by_token.contains_key(span.token.as_str()) {
                continue;
            }
            let mut is_unavailable = false;
            for part in scan_text(&span.token, &scope) {
                part.visit_references(&mut |reference| {
                    if let Ok(Some(definition)) =
                        scope.resolve_variable(reference.syntax, reference.name)
                    {
                        is_unavailable |= lacks_source(definition);
                    }
                });
            }
            self.lacks_source_by_token
                .insert(&span.token, is_unavailable);
        }
    }

    /// Whether the rule for `token` of `entry` may belong to another run of the function.
    fn may_belong_to_other_run(&self, entry: &FieldEntry, token: &str) -> bool {
        let declarer = entry.declared_in.get(token);
        declarer.is_some_and(|name| {
            self.context
                .get_rule_visibility()
                .may_have_other_rules(name)
        })
    }
}

impl Retention for TargetRetention<'_> {
    fn retains_token(&self, entry: &FieldEntry, token: &str) -> bool {
        if let EntryContent::Template { .. } = entry.content {
            return self.template_lacks_source;
        }
        // A rule of this run can still replace a retained value, so it loses nothing.
        self.lacks_source_by_token.get(token) == Some(&true)
            || self.may_belong_to_other_run(entry, token)
    }

    fn retains_value(&self, entry: &FieldEntry, path: &NodePath) -> bool {
        // Without the authored text, it is unknown whether this run has a value for a token in it.
        let replaces_tokens =
            !self.lacks_source_by_token.is_empty() || !self.context.variables.is_empty();
        if replaces_tokens && matches!(entry.content, EntryContent::Unrecorded(_)) {
            return false;
        }
        let pattern: Vec<PatternSegment> = path.iter().map(PatternSegment::from).collect();
        let may_write = |rule: &&Rule| match &rule.fields {
            FieldSelector::Fixed(fixed_path) => fixed_path == path,
            FieldSelector::Path { path, .. } => patterns_overlap(path.pattern(), &pattern),
            _ => false,
        };
        self.unavailable_rules.iter().any(may_write)
            || (self.may_belong_to_other_run(entry, FieldEntry::WHOLE_VALUE)
                && !self.available_rules.iter().any(may_write))
    }
}
