//! Tells which files of a package kpt reads.

use std::path::Path;

use anyhow::Context;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::diagnostic::Diagnostic;
use crate::fs::read_source_file;
use crate::layers::has_manifest_extension;

/// The file that makes a directory a package.
pub const KPTFILE: &str = "Kptfile";
/// The file that lists, in the syntax of `.gitignore`, what kpt does not read in its package.
pub const IGNORE_FILE: &str = ".krmignore";

/// Whether `directory` contains a `Kptfile`.
pub fn is_kpt_package(directory: &Path) -> bool {
    directory.join(KPTFILE).is_file()
}

/// Whether kpt takes `file` for resources, unless it is ignored.
pub fn is_manifest_file(file: &Path) -> bool {
    file.ends_with(KPTFILE) || has_manifest_extension(file)
}

/// Reads the ignore file of `package`, which does not apply to its subpackages.
pub fn read_ignore_file(package: &Path) -> Result<Gitignore, Diagnostic> {
    let file = package.join(IGNORE_FILE);
    let describe_failure = || format!("cannot parse {}", file.display());
    let mut builder = GitignoreBuilder::new(package);
    if file.is_file() {
        let source = read_source_file(&file)?;
        for line in source.text.trim_start_matches('\u{feff}').lines() {
            builder
                .add_line(None, line)
                .with_context(describe_failure)?;
        }
    }
    Ok(builder.build().with_context(describe_failure)?)
}
