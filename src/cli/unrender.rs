//! `krm-splice unrender`: turns a rendered stream back into its authored form.

use super::{input, output};
use crate::diagnostic::Diagnostics;
use crate::engine::unrender_stream;

/// Writes the restored stream to stdout in the form in which it was read.
pub(super) fn run() -> Result<(), Diagnostics> {
    let stream = input::read_stream()?;
    let resources = unrender_stream(stream.resources())
        .map_err(|errors| output::print_failure_results(&stream, errors))?;
    output::print(stream.rewrite(&resources, Vec::new())?)?;
    Ok(())
}
