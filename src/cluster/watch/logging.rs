//! The log of the watcher: one JSON object on each line of stderr.

use std::collections::HashSet;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::cluster::report::{Outcome, TargetReport};
use crate::diagnostic::Diagnostic;

/// Logs each diagnostic once, for as long as it persists.
#[derive(Default)]
pub(super) struct DiagnosticLog {
    previous: HashSet<DiagnosticKey>,
}

/// Identifies a diagnostic across evaluations.
#[derive(PartialEq, Eq, Hash)]
struct DiagnosticKey {
    message: String,
    resource: Option<String>,
}

/// Starts the log. The lines of other crates are dropped, because they can quote Secret data.
pub(super) fn initialize_log() {
    let subscriber = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(std::io::stderr)
        .finish()
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO));
    // This fails only if a program that embeds the command has its own subscriber.
    tracing::subscriber::set_global_default(subscriber).ok();
}

/// Logs the creation of an object, or each of its corrected fields. Values are never logged.
pub(super) fn log_write(report: &TargetReport) {
    let object = report.key.to_string();
    if report.outcome == Outcome::Created {
        tracing::info!(object, field = "$", "created");
    }
    for change in &report.changes {
        tracing::info!(object, field = change.path, "corrected");
    }
}

/// Logs `diagnostic` without its source snippet.
pub(super) fn log_diagnostic(diagnostic: &Diagnostic) {
    let object = diagnostic.resource.as_ref().map(ToString::to_string);
    let field = &diagnostic.field;
    let help = &diagnostic.help;
    let note = diagnostic
        .notes
        .first()
        .map(|_| diagnostic.notes.join("; "));
    let position = diagnostic
        .spans
        .first()
        .and_then(|first| first.span.line_and_column());
    let location = position.map(|position| format!("{}:{}", position.file, position.line));
    let message = &diagnostic.message;
    if diagnostic.is_error() {
        tracing::error!(object, field, location, note, help, "{message}");
    } else {
        tracing::warn!(object, field, location, note, help, "{message}");
    }
}

impl DiagnosticLog {
    /// Logs those of `diagnostics` that the previous call did not have.
    pub fn log_new(&mut self, diagnostics: &[Diagnostic]) {
        let mut current = HashSet::new();
        for diagnostic in diagnostics {
            if !self.contains(diagnostic) {
                log_diagnostic(diagnostic);
            }
            current.insert(DiagnosticKey::new(diagnostic));
        }
        self.previous = current;
    }

    /// Whether the last call of [`Self::log_new`] had `diagnostic`.
    pub fn contains(&self, diagnostic: &Diagnostic) -> bool {
        self.previous.contains(&DiagnosticKey::new(diagnostic))
    }
}

impl DiagnosticKey {
    fn new(diagnostic: &Diagnostic) -> Self {
        Self {
            message: diagnostic.message.clone(),
            resource: diagnostic.resource.as_ref().map(ToString::to_string),
        }
    }
}
