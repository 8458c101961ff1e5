//! `krm-splice snapshot`: prints an `observed` file, or checks that one is up to date.

use std::process::ExitCode;

use super::args::SnapshotArgs;
use super::directory::SNAPSHOT_HEADER;
use super::{cluster_input, output};
use crate::cluster;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::fs::read_source_file;
use crate::krm::{Stream, to_plain_stream};

/// Runs the command. The exit code is 1 for a stale file and 2 for an error.
pub(super) fn run(args: &SnapshotArgs) -> ExitCode {
    output::finish_comparison(print_or_check(args))
}

/// Returns the error that describes a stale file, if it is stale.
fn print_or_check(args: &SnapshotArgs) -> Result<Option<Diagnostic>, Diagnostics> {
    let input = cluster_input::load(&args.input, args.check.as_deref())?;
    let connection = cluster_input::connect(&args.input, &input)?;
    let snapshot = cluster::take_snapshot(&connection, input)?;
    output::print_diagnostics(&snapshot.warnings);
    let Some(file) = &args.check else {
        let documents = to_plain_stream(&snapshot.objects)?;
        output::print(format_args!("{SNAPSHOT_HEADER}\n{documents}"))?;
        return Ok(None);
    };

    let saved = Stream::parse(read_source_file(file)?)?.resources();
    let stale_objects = cluster::list_stale_objects(&saved, &snapshot.objects);
    if stale_objects.is_empty() {
        return Ok(None);
    }
    let error = Diagnostic::error(format!("the snapshot {} is stale", file.display()))
        .with_kind(DiagnosticKind::Conflict)
        .with_note(stale_objects.join("\n"))
        .with_help("replace it with the output of `krm-splice snapshot`, and render again");
    Ok(Some(error))
}
