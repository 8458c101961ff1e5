//! `krm-splice files`: lists the local files that a build passes to functions, with their layers.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde::Serialize;

use super::args::{FilesArgs, FilesFormat};
use super::output;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fs::to_display_path;
use crate::layers::LayerReference;
use crate::localize::Inventory;

/// One row of the output. `layer` and `function` are `None` for a file that only the host reads.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct FileRow {
    path: String,
    layer: Option<String>,
    /// The config that names the file.
    function: Option<String>,
}

/// Runs the command.
pub(super) fn run(args: &FilesArgs) -> Result<(), Diagnostics> {
    let inventory = Inventory::from_directory(&args.directory)?;
    print_external_reference_warnings(&inventory, "listed");

    let mut rows = collect_function_files(&inventory);
    if args.include_host_files {
        add_host_files(&inventory, &mut rows);
    }
    match args.format {
        FilesFormat::Text => {
            let table_rows = rows.into_iter().map(FileRow::into_cells);
            output::print_table(["PATH", "LAYER", "FUNCTION"], table_rows)
        }
        FilesFormat::Json => output::print_json(&rows),
    }
}

/// Prints a warning for each remote reference and absolute path in `inventory`.
///
/// `skipped_action` is what the command did not do with them, such as `listed` or `copied`.
pub(super) fn print_external_reference_warnings(inventory: &Inventory, skipped_action: &str) {
    let replay = &inventory.replay;
    let mut warnings = Diagnostics::default();
    for LayerReference {
        reference,
        layer_directory: layer,
    } in replay
        .remote_references
        .iter()
        .chain(&replay.absolute_paths)
    {
        let message = format!(
            "`{reference}` in {} was not {skipped_action}, because it is a remote reference or an \
             absolute path",
            to_display_path(layer).display()
        );
        warnings.push(Diagnostic::error(message).into_warning());
    }
    output::print_diagnostics(&warnings);
}

fn collect_function_files(inventory: &Inventory) -> BTreeSet<FileRow> {
    inventory
        .entries
        .iter()
        .map(|entry| FileRow {
            path: format_path(&entry.path),
            layer: Some(format_path(&entry.layer)),
            function: Some(entry.function.clone()),
        })
        .collect()
}

/// Adds the files that the host reads, except those that `rows` already lists.
fn add_host_files(inventory: &Inventory, rows: &mut BTreeSet<FileRow>) {
    let listed_paths: HashSet<_> = rows.iter().map(|row| row.path.clone()).collect();
    for file in &inventory.replay.used_files {
        let path = format_path(file);
        if !listed_paths.contains(&path) {
            rows.insert(FileRow {
                path,
                layer: None,
                function: None,
            });
        }
    }
}

/// Formats `path` relative to the working directory, with symlinks resolved if it exists.
fn format_path(path: &Path) -> String {
    let canonical_path = path.canonicalize().unwrap_or_else(|_| path.into());
    to_display_path(&canonical_path).display().to_string()
}

impl FileRow {
    fn into_cells(self) -> [String; 3] {
        [
            self.path,
            self.layer.unwrap_or_default(),
            self.function.unwrap_or_default(),
        ]
    }
}
