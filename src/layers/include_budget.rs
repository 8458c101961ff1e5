//! [`IncludeBudget`], which ends the replay of a build that is exponential in its number of files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::tracked::TrackedResource;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::fs::to_display_path;
use crate::limits::MAX_REPEATED_INCLUDE_COST;

/// The cost of an include without its resources.
const BASE_INCLUDE_COST: usize = 10;

/// The cost so far of including layers again. The first include of a layer is free.
#[derive(Default)]
pub(super) struct IncludeBudget {
    included_files: HashSet<PathBuf>,
    total_cost: usize,
}

impl IncludeBudget {
    /// Adds the cost of an include of the layer `file` that yielded `stream`.
    pub fn charge(&mut self, file: &Path, stream: &[TrackedResource]) -> Result<(), Diagnostic> {
        if self.included_files.insert(file.into()) {
            return Ok(());
        }
        // Each copy of a resource has its own name history.
        let name_count: usize = stream
            .iter()
            .map(|resource| resource.id().names().count())
            .sum();
        self.total_cost += BASE_INCLUDE_COST + name_count;
        if self.total_cost <= MAX_REPEATED_INCLUDE_COST {
            return Ok(());
        }
        Err(Diagnostic::error(format!(
            "the cost of including layers repeatedly exceeds the limit of \
             {MAX_REPEATED_INCLUDE_COST}, at {}",
            to_display_path(file).display()
        ))
        .with_kind(DiagnosticKind::LimitExceeded)
        .with_help(
            "the copies of a base multiply at each level that includes it more than once; include \
             shared layers from one level only, or split the build",
        ))
    }
}
