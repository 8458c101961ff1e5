//! `krm-splice localize`: creates a self-contained copy that builds to the same output.

use std::path::PathBuf;

use super::args::LocalizeArgs;
use super::{files, output};
use crate::diagnostic::Diagnostics;
use crate::localize::{Inventory, copy_inventory};

/// Runs the command.
pub(super) fn run(args: &LocalizeArgs) -> Result<(), Diagnostics> {
    let directory = &args.directory;
    let scope = args.scope.as_ref().unwrap_or(directory);
    let inventory = Inventory::from_directory(directory)?;
    let copy_directory = copy_inventory(&inventory, directory, scope, &args.output_directory)?;
    files::print_external_reference_warnings(&inventory, "copied");

    // Collecting the components removes a trailing separator.
    let copy_directory: PathBuf = copy_directory.components().collect();
    output::print_to_stderr(format_args!(
        "copied {} to {}",
        directory.display(),
        copy_directory.display()
    ));
    Ok(())
}
