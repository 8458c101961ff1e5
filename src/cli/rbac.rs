//! `krm-splice rbac`: prints the Roles and bindings that `remediate --watch` needs.

use super::args::RbacArgs;
use super::{cluster_input, output};
use crate::cluster;
use crate::diagnostic::Diagnostics;
use crate::krm::to_plain_stream;

/// Runs the command. It reads the cluster, and changes nothing there.
pub(super) fn run(args: &RbacArgs) -> Result<(), Diagnostics> {
    let input = cluster_input::load_without_values(&args.input)?;
    let connection = cluster_input::connect(&args.input, &input)?;
    let options = args.access.to_watch_options();
    let rbac = cluster::build_rbac_objects(&connection, &input, &args.service_account, &options)?;
    output::print_diagnostics(&rbac.warnings);
    output::print(to_plain_stream(&rbac.objects)?)
}
