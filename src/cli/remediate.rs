//! `krm-splice remediate`: corrects the fields that rules write, either once or continuously.

use super::args::RemediateArgs;
use super::{cluster_input, output};
use crate::cluster::{self, Reloader};
use crate::compose;
use crate::diagnostic::Diagnostics;

/// Runs the command. With `--watch`, it returns only after SIGINT, SIGTERM or a fatal error.
pub(super) fn run(args: &RemediateArgs) -> Result<(), Diagnostics> {
    let load_input = || cluster_input::load(&args.input, None);
    let list_paths = || cluster_input::list_input_paths(&args.input);
    let mut reloader = None;
    if args.watch && !cluster_input::reads_stdin(&args.input) {
        reloader = Some(Reloader::new(&list_paths, &load_input));
    }
    let input = load_input()?;
    let connection = cluster_input::connect(&args.input, &input)?;
    let mut options = args.access.to_watch_options();
    if args.watch {
        compose::disable_exit_on_signal();
        options.listen_address = args.listen.clone();
        return Ok(cluster::run_until_shutdown(
            &connection,
            input,
            reloader,
            options,
        )?);
    }
    let diagnostics =
        cluster::remediate_once(&connection, &input, options.missing_targets, |report| {
            output::print_to_stderr(report.describe_write());
        });
    output::print_diagnostics(&diagnostics.into_result()?);
    Ok(())
}
