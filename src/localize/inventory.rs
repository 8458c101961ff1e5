//! [`Inventory`], every local file that a kustomization, kpt package or Composition needs.

use std::collections::BTreeSet;
use std::mem;
use std::path::Path;

use super::collector::{FileCollector, InventoryEntry};
use super::kpt_package::collect_package_files;
use super::package_files::is_kpt_package;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::layers::{self, BuildReplay, LayerCache};

/// The local files of one build.
pub struct Inventory {
    /// The files that function configs refer to.
    pub entries: BTreeSet<InventoryEntry>,
    /// The replayed build, with the files that the host reads and the references that a copy cannot
    /// include.
    pub replay: BuildReplay,
}

impl Inventory {
    /// Lists the files of the Composition, kustomization or kpt package in `directory`, in that
    /// order of precedence. No function is run.
    pub fn from_directory(directory: &Path) -> Result<Self, Diagnostics> {
        let mut collector = FileCollector::default();
        collector.replay.layer_cache = Some(LayerCache::default());
        if layers::find_composition_file(directory).is_some() {
            let composition = layers::load_composition(&mut collector.replay, directory, "")?;
            let output = layers::replay_composition(&mut collector.replay, &composition)?;
            collector.add_input_splices(&output);
        } else if layers::find_kustomization_file(directory).is_some() {
            // `build` evaluates the Splices in the output, even if no layer lists the function.
            let output = layers::replay_kustomization(&mut collector.replay, directory)?;
            collector.add_input_splices(&output);
        } else if is_kpt_package(directory) {
            collect_package_files(&mut collector, directory)?;
        } else {
            let error = Diagnostic::error(format!(
                "cannot find kustomization.yaml, composition.yaml or Kptfile in `{}`",
                directory.display()
            ));
            return Err(error.with_kind(DiagnosticKind::NotFound).into());
        }

        for invocation in mem::take(&mut collector.replay.invocations) {
            collector.add_invocation(&invocation);
        }
        collector.diagnostics.into_result()?;
        Ok(Self {
            entries: collector.entries,
            replay: collector.replay,
        })
    }
}
