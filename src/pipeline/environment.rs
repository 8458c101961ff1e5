//! Reads the environment variables that the `sourceEnv` fields of the function config name.

use std::env::{self, VarError};

use crate::config::FUNCTION_CONFIG_PHRASE;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::rules::{RuleList, SourceKind};
use crate::yaml::Text;

/// The environment variables that a function config may read.
#[derive(Clone)]
pub enum EnvironmentAccess {
    /// The caller chose to run this config, and gave it the environment.
    All,
    /// The names that the caller listed.
    Listed(Vec<String>),
}

impl Default for EnvironmentAccess {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

/// Stores the value of each `sourceEnv` of `list` in its rule. `access` is `None` for a `Splice` in
/// the stream, which may not read the environment.
pub(super) fn load_environment_sources(
    list: &mut RuleList,
    access: Option<&EnvironmentAccess>,
    diagnostics: &mut Diagnostics,
) {
    for rule in &mut list.rules {
        let span = rule.find_key_span("sourceEnv");
        for source in &mut rule.sources {
            let SourceKind::Environment { name, value } = &mut source.kind else {
                continue;
            };
            match read_variable(name, access) {
                Ok(text) => *value = text,
                Err(mut diagnostic) => {
                    if let Some(declaring) = &list.declaring_resource {
                        diagnostic = diagnostic.with_resource(declaring.locator.clone());
                    }
                    diagnostics.push(diagnostic.with_span(list.span.with_span(span)));
                }
            }
        }
    }
}

fn read_variable(
    name: &str,
    access: Option<&EnvironmentAccess>,
) -> Result<Option<Text>, Diagnostic> {
    match access {
        None => {
            return Err(
                Diagnostic::error("`sourceEnv` cannot be used by a Splice in the stream")
                    .with_kind(DiagnosticKind::PermissionDenied)
                    .with_help(format!("move the rule to {FUNCTION_CONFIG_PHRASE}")),
            );
        }
        Some(EnvironmentAccess::Listed(names)) if !names.iter().any(|listed| listed == name) => {
            return Err(Diagnostic::error(format!(
                "reading the environment variable `{name}` is not allowed"
            ))
            .with_kind(DiagnosticKind::PermissionDenied)
            .with_help(format!("to allow it, pass `--allow-env {name}`")));
        }
        Some(_) => {}
    }
    match env::var(name) {
        Ok(value) => Ok(Some(value.into())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Diagnostic::error(format!(
            "the environment variable `{name}` is not UTF-8 text"
        ))),
    }
}
