//! `krm-splice build`: builds a kustomization or a Composition, or prints the latter's steps.

use std::path::Path;

use super::args::BuildArgs;
use super::build_input::BuildKind;
use super::{build_output, output};
use crate::compose::BuildOptions;
use crate::config;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fs::to_display_path;
use crate::krm::{Resource, annotations};
use crate::layers::{self, BuildReplay, Composition, TrackedResource, catalog, path_fields};
use crate::yaml::{self, Node};

/// Runs the command.
pub(super) fn run(args: &BuildArgs) -> Result<(), Diagnostics> {
    if args.show_steps {
        let mut replay = BuildReplay::default();
        let composition = layers::load_composition(&mut replay, &args.path, "")?;
        return print_steps(&composition, &replay);
    }

    let options = BuildOptions {
        run_options: args.flags.to_run_options(),
        permissions: args.exec.to_permissions(),
        connect: &|live| args.flags.connect(live),
    };
    // For anything else, the build reports what is missing.
    let kind = match BuildKind::detect(&args.path) {
        Some(kind) => kind,
        None if args.path.is_file() => BuildKind::Composition,
        None => BuildKind::Kustomization,
    };
    let serialize = match kind {
        BuildKind::Kustomization => |resource: &Resource| Ok(yaml::to_go_yaml(&resource.node)),
        BuildKind::Composition => Resource::to_yaml,
    };
    let rendered = kind.run(&args.path, &options)?;
    output::print_diagnostics(&rendered.warnings);
    output::print_diagnostics(&collect_printed_splice_warnings(&rendered.resources));
    build_output::write_resources(&rendered.resources, serialize, args.output_path.as_deref())?;

    // The process is about to exit, so freeing the trees would only take time.
    std::mem::forget(rendered);
    Ok(())
}

/// Warns about each `Splice` among the output `resources`, since a cluster would reject it.
fn collect_printed_splice_warnings(resources: &[Resource]) -> Diagnostics {
    let mut warnings = Diagnostics::default();
    for Resource { id, .. } in resources {
        if id.is_kind(config::GROUP, config::SPLICE) {
            let message = format!("the output contains {id}, which a cluster does not accept");
            let help = format!(
                "give it the annotation `{}: \"true\"`",
                annotations::LOCAL_CONFIG
            );
            warnings.push(Diagnostic::error(message).with_help(help).into_warning());
        }
    }
    warnings
}

fn print_steps(composition: &Composition, replay: &BuildReplay) -> Result<(), Diagnostics> {
    let mut descriptions = Vec::new();
    for step in &composition.steps {
        descriptions.push(describe_step(step, composition, replay)?);
    }
    output::print(yaml::to_document(&descriptions.into()))
}

/// Returns the item of `--show-steps` for `step`: its layer, its paths with their layers, and its
/// merged config.
fn describe_step(
    step: &TrackedResource,
    composition: &Composition,
    replay: &BuildReplay,
) -> Result<Node, Diagnostic> {
    let provenance = replay.get_provenance(step);
    let catalog_entry = catalog::find_function(&composition.functions, step.id());
    let mut paths = Vec::new();
    for field in path_fields::find_config_paths(step.node(), catalog_entry)? {
        let layer = provenance.find_writing_layer(step.node(), &field.location, &field.path)?;
        paths.push(Node::from_iter([
            ("field", field.location.to_string().into()),
            ("path", field.path.into()),
            ("layer", to_path_node(layer)),
        ]));
    }
    let declaring_layer = provenance.declaring_layer().map_or_default(to_path_node);
    Ok(Node::from_iter([
        ("layer", declaring_layer),
        ("paths", paths.into()),
        ("step", step.node().clone()),
    ]))
}

fn to_path_node(path: &Path) -> Node {
    Node::from(to_display_path(path).display().to_string())
}
