//! Assigns rules to targets, restores the targets, and turns them into tasks with bound sources.

mod assign;
mod binding;
mod name_references;
mod retention;
mod source_selector;
mod tasks;
mod variable_fields;

pub use assign::{assign_rules_to_targets, find_unstable_selectors};
pub use name_references::add_referring_targets;
pub use tasks::{Plan, TargetRules, plan_group};
pub use variable_fields::add_variable_targets;
