//! [`ChangeSet`], the files that a migration creates, edits and deletes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indexmap::IndexMap;
use similar::TextDiff;
use tempfile::NamedTempFile;

use crate::compose::delay_cleanup;
use crate::fs::to_display_path;

/// The content of one file before and after the migration. `None` if the file does not exist.
pub(super) struct FileChange {
    pub old_text: Option<String>,
    pub new_text: Option<String>,
}

/// Changes by canonical path.
#[derive(Default)]
pub struct ChangeSet(IndexMap<PathBuf, FileChange>);

impl ChangeSet {
    /// Whether no file changes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records that `path` changes, and replaces any earlier change of it.
    pub(super) fn insert(&mut self, path: PathBuf, change: FileChange) {
        if change.old_text != change.new_text {
            self.0.insert(path, change);
        }
    }

    /// Whether `path` changes.
    pub(super) fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Iterates over the changes in the order in which they are applied: new files, edits in the
    /// order of insertion, and deletions. No kustomization then ever lists a missing file.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&PathBuf, &FileChange)> {
        let mut changes = Vec::from_iter(&self.0);
        changes.sort_by_key(|(_, change)| (change.old_text.is_some(), change.new_text.is_none()));
        changes.into_iter()
    }

    /// Returns a line for each file, such as `created base/splice.yaml`.
    pub fn describe_files(&self) -> Vec<String> {
        let lines = self.iter().map(|(path, change)| {
            let action = match (&change.old_text, &change.new_text) {
                (None, _) => "created",
                (_, None) => "deleted",
                _ => "edited",
            };
            format!("{action} {}", to_display_path(path).display())
        });
        lines.collect()
    }

    /// Formats the changes as a unified diff, which `patch -p0` applies in the working directory.
    pub fn to_unified_diff(&self) -> String {
        let mut output = String::new();
        for (path, change) in self.iter() {
            let get_label = |text: &Option<String>| match text {
                Some(_) => to_display_path(path).display().to_string(),
                None => "/dev/null".into(),
            };
            let old_text = change.old_text.as_deref().unwrap_or_default();
            let new_text = change.new_text.as_deref().unwrap_or_default();
            output += &TextDiff::from_lines(old_text, new_text)
                .unified_diff()
                .header(&get_label(&change.old_text), &get_label(&change.new_text))
                .to_string();
        }
        output
    }

    /// Writes all changes, or none if one fails. A termination signal takes effect afterwards.
    pub fn apply(&self) -> anyhow::Result<()> {
        let _guard = delay_cleanup()?;
        for (path, change) in self.iter() {
            check_unmodified(path, change)?;
        }
        let mut applied_changes = Vec::new();
        for (path, change) in self.iter() {
            let permissions = read_permissions(path);
            if let Err(error) = replace_file(path, change.new_text.as_deref(), permissions.clone())
            {
                return Err(roll_back(applied_changes, error));
            }
            applied_changes.push(AppliedChange {
                path,
                old_text: change.old_text.as_deref(),
                permissions,
            });
        }
        Ok(())
    }
}

/// The state to which [`roll_back`] restores one file.
struct AppliedChange<'a> {
    path: &'a Path,
    old_text: Option<&'a str>,
    permissions: Option<fs::Permissions>,
}

/// Reverts `changes` after the failure `error`, and returns that error with the outcome.
fn roll_back(changes: Vec<AppliedChange>, error: anyhow::Error) -> anyhow::Error {
    for change in changes.into_iter().rev() {
        if let Err(cause) = replace_file(change.path, change.old_text, change.permissions) {
            return error.context(format!("the migration is incomplete: {cause:#}"));
        }
    }
    error.context("no file was changed")
}

/// Fails if `path` no longer has the content from which `change` was computed.
fn check_unmodified(path: &Path, change: &FileChange) -> anyhow::Result<()> {
    if fs::read_to_string(path).ok() != change.old_text {
        let path = to_display_path(path);
        bail!(
            "no file was changed: {} was modified during the migration",
            path.display()
        );
    }
    Ok(())
}

/// Returns the permissions of `path`, or `None` if it does not exist.
pub(super) fn read_permissions(path: &Path) -> Option<fs::Permissions> {
    Some(fs::metadata(path).ok()?.permissions())
}

/// Atomically replaces the content of `path` with `text`, or deletes it if `text` is `None`.
pub(super) fn replace_file(
    path: &Path,
    text: Option<&str>,
    permissions: Option<fs::Permissions>,
) -> anyhow::Result<()> {
    let result = match text {
        Some(text) => write_atomically(path, text, permissions),
        None => fs::remove_file(path),
    };
    result.with_context(|| format!("cannot write {}", to_display_path(path).display()))
}

fn write_atomically(
    path: &Path,
    text: &str,
    permissions: Option<fs::Permissions>,
) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    // Unlike the default of `tempfile`, this gives a new file the permissions of the umask.
    let mut file: NamedTempFile =
        tempfile::Builder::new().make_in(directory, |path| fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// A file name, its old text and its new text.
    type Row = (&'static str, Option<&'static str>, Option<&'static str>);

    /// Applies `rows` to a directory with the files `a` and `b`, and returns the resulting files.
    fn apply_rows(rows: &[Row]) -> (bool, Vec<String>) {
        let directory = TempDir::new().unwrap();
        for name in ["a", "b"] {
            fs::write(directory.path().join(name), "old").unwrap();
        }
        let mut changes = ChangeSet::default();
        for (name, old_text, new_text) in rows {
            let change = FileChange {
                old_text: old_text.map(String::from),
                new_text: new_text.map(String::from),
            };
            changes.insert(directory.path().join(name), change);
        }
        let is_applied = changes.apply().is_ok();
        let entries = fs::read_dir(directory.path()).unwrap().flatten();
        let mut files = Vec::from_iter(entries.map(|entry| {
            let text = fs::read_to_string(entry.path()).unwrap();
            format!("{}={text}", entry.file_name().display())
        }));
        files.sort();
        (is_applied, files)
    }

    #[test]
    fn apply_writes_all_changes_or_none() {
        let valid_rows: [Row; 3] = [
            ("a", Some("old"), Some("new")),
            ("b", Some("old"), None),
            ("c", None, Some("new")),
        ];
        assert_eq!(
            apply_rows(&valid_rows),
            (true, vec!["a=new".into(), "c=new".into()])
        );

        let failing_rows: [Row; 2] = [
            ("missing/d", None, Some("new")),
            ("a", Some("stale"), Some("new")),
        ];
        for failing_row in failing_rows {
            let actual = apply_rows(&[valid_rows.as_slice(), &[failing_row]].concat());
            assert_eq!(actual, (false, vec!["a=old".into(), "b=old".into()]));
        }
    }
}
