//! Golden tests: runs the cases in `testdata/` and the examples in the docs with the built binary.
//!
//! Each golden file contains both its input and its expected output. A test regenerates the file
//! with the actual output, and compares the two byte for byte. With `REFRESH=1`, it overwrites the
//! file instead.
//!
//! Tests that need kustomize, kpt, Helm or a cluster run with `cargo test -- --ignored`.

mod case;
mod doc_examples;
mod prerequisite;
mod shell;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use libtest_mimic::{Arguments, Failed, Trial};
use similar::TextDiff;
use walkdir::WalkDir;

use prerequisite::Prerequisite;
use shell::PROJECT_ROOT;

const CASE_DIRECTORIES: [(&str, Prerequisite); 3] = [
    ("testdata/cases", Prerequisite::None),
    ("testdata/hosts", Prerequisite::Hosts),
    ("testdata/cluster", Prerequisite::Cluster),
];

/// The Markdown files, and the directories of Markdown files, whose examples are tested.
const DOC_PATHS: [&str; 3] = ["README.md", "docs", "functions"];

/// Runs the content of a golden file, and returns that content with the actual output in it.
type Runner = fn(content: &str, prerequisite: Prerequisite) -> Result<String>;

fn main() -> Result<ExitCode> {
    let trials = collect_trials()?;
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn collect_trials() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for (directory, prerequisite) in CASE_DIRECTORIES {
        for path in find_files(directory, "txtar")? {
            trials.push(build_trial(path, prerequisite, case::run_case));
        }
    }
    for doc_path in DOC_PATHS {
        for path in find_files(doc_path, "md")? {
            for prerequisite in doc_examples::find_prerequisites(&read_file(&path)?) {
                trials.push(build_trial(
                    path.clone(),
                    prerequisite,
                    doc_examples::run_page,
                ));
            }
        }
    }
    Ok(trials)
}

/// Returns the sorted files with `extension` at or under `relative_path` in the project.
fn find_files(relative_path: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let search_root = Path::new(PROJECT_ROOT).join(relative_path);
    let mut paths = Vec::new();
    for entry in WalkDir::new(&search_root).sort_by_file_name() {
        let entry = entry.with_context(|| format!("cannot list {}", search_root.display()))?;
        if entry.path().extension() == Some(extension.as_ref()) {
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

fn build_trial(path: PathBuf, prerequisite: Prerequisite, runner: Runner) -> Trial {
    let relative_path = path.strip_prefix(PROJECT_ROOT).unwrap_or(&path);
    let test_name = relative_path.display().to_string();
    let run_test = move || {
        // The alternate format includes the causes of the error.
        check_golden_file(&path, prerequisite, runner)
            .map_err(|error| Failed::from(format!("{error:#}")))
    };
    Trial::test(test_name, run_test)
        .with_kind(prerequisite.label())
        .with_ignored_flag(prerequisite != Prerequisite::None)
}

/// Runs the file at `path`. If its output has changed, fails with a diff or refreshes the file.
fn check_golden_file(path: &Path, prerequisite: Prerequisite, runner: Runner) -> Result<()> {
    prerequisite.check_tools_installed()?;
    let expected = read_file(path)?;
    let actual = runner(&expected, prerequisite)?;
    if actual == expected {
        return Ok(());
    }
    if env::var_os("REFRESH").is_none() {
        bail!(
            "{}",
            TextDiff::from_lines(&expected, &actual).unified_diff()
        );
    }
    fs::write(path, actual).with_context(|| format!("cannot write {}", path.display()))
}

fn read_file(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
