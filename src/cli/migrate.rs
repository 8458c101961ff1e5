//! `krm-splice migrate`: replaces `vars` and `replacements` with rules that build the same objects.

use super::args::MigrateArgs;
use super::output::{self, print_to_stderr};
use crate::compose::BuildOptions;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::fs::to_display_path;
use crate::migrate::{Migration, Outcome, Verifier};
use crate::pipeline::RunOptions;

/// Runs the command.
pub(super) fn run(args: &MigrateArgs) -> Result<(), Diagnostics> {
    let options = BuildOptions {
        run_options: RunOptions {
            cleanup: true,
            ..args.flags.to_run_options()
        },
        permissions: args.exec.to_permissions(),
        connect: &|live| args.flags.connect(live),
    };
    let migration = Migration::plan(
        &args.directories,
        &args.ignored_overlays,
        &options.permissions,
    )?;
    for note in &migration.notes {
        print_to_stderr(format_args!("note: {note}"));
    }
    if migration.changes.is_empty() {
        print_to_stderr("found no vars or replacements to migrate");
        return Ok(());
    }
    if args.dry_run {
        output::print(migration.changes.to_unified_diff())?;
    }

    let outcomes = verify_roots(&migration, &options)?;
    check_no_failure(&outcomes)?;
    if !args.accept_changes {
        check_no_change(&outcomes)?;
    }
    let declarations = format!(
        "{} and {}",
        format_count(migration.var_count, "var"),
        format_count(migration.replacement_count, "replacement")
    );
    if args.dry_run {
        print_to_stderr(format_args!(
            "would migrate {declarations}; no file was changed"
        ));
        return Ok(());
    }
    migration.changes.apply()?;
    for line in migration.changes.describe_files() {
        print_to_stderr(line);
    }
    print_to_stderr(format_args!(
        "migrated {declarations}; from now on, build with `krm-splice build`"
    ));
    Ok(())
}

/// Verifies each root of `migration`, and prints each outcome as soon as it is known.
fn verify_roots(
    migration: &Migration,
    options: &BuildOptions,
) -> Result<Vec<Outcome>, Diagnostics> {
    let verifier = Verifier::new(migration, options)?;
    let mut outcomes = Vec::new();
    for (index, root) in migration.roots.iter().enumerate() {
        let outcome = verifier.compare_builds(root)?;
        let description = match &outcome {
            Outcome::Equal { object_count } => {
                format!("{}, unchanged", format_count(*object_count, "object"))
            }
            Outcome::Changed(lines) => format!("the output changes\n  {}", lines.join("\n  ")),
            Outcome::Failed(errors) => format!("the migrated build fails\n{errors}"),
        };
        print_to_stderr(format_args!(
            "[{}/{}] {}: {description}",
            index + 1,
            migration.roots.len(),
            to_display_path(root).display()
        ));
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

fn check_no_failure(outcomes: &[Outcome]) -> Result<(), Diagnostic> {
    let failures = outcomes
        .iter()
        .filter(|outcome| matches!(outcome, Outcome::Failed(_)));
    let failure_count = failures.count();
    if failure_count == 0 {
        return Ok(());
    }
    Err(Diagnostic::error(format!(
        "no file was changed, because {} would no longer build",
        format_count(failure_count, "kustomization")
    ))
    .with_help("to correct the rules yourself, pipe the output of `--dry-run` to `patch -p0`"))
}

fn check_no_change(outcomes: &[Outcome]) -> Result<(), Diagnostic> {
    let changes = outcomes
        .iter()
        .filter(|outcome| matches!(outcome, Outcome::Changed(_)));
    let change_count = changes.count();
    if change_count == 0 {
        return Ok(());
    }
    Err(Diagnostic::error(format!(
        "no file was changed, because the output of {} would change",
        format_count(change_count, "kustomization")
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_note("a rule reads a source's final value, and a replacement its value in that layer")
    .with_note("kustomize sees only a target's placeholder when it updates name references")
    .with_help("if the values marked `+` are correct, pass `--accept-changes`"))
}

fn format_count(count: usize, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}
