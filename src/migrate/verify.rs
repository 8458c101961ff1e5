//! [`Verifier`] compares the build of a kustomization with that of its migrated copy.

use std::path::Path;

use regex::{Captures, Regex};

use super::changes::{read_permissions, replace_file};
use super::difference::{Redaction, describe_differences};
use super::plan::Migration;
use crate::compose::{self, BuildOptions, TreeCopy};
use crate::config;
use crate::diagnostic::Diagnostics;
use crate::fs::to_display_path;
use crate::krm::Resource;
use crate::localize::Inventory;

/// A temporary copy of the roots of a migration, with its changes applied.
pub struct Verifier<'a> {
    copy: TreeCopy,
    options: &'a BuildOptions<'a>,
}

/// The result of verifying one root.
pub enum Outcome {
    /// Both builds have the same objects.
    Equal { object_count: usize },
    /// The lines that describe the changed objects.
    Changed(Vec<String>),
    /// The rendered errors of the migrated build.
    Failed(String),
}

impl<'a> Verifier<'a> {
    /// Copies the files of the roots of `migration`, and applies its changes to the copy.
    pub fn new(migration: &Migration, options: &'a BuildOptions) -> Result<Self, Diagnostics> {
        let first_root = migration.roots.first().cloned().unwrap_or_default();
        let copy = TreeCopy::create_empty(&first_root)?;
        for root in &migration.roots {
            let inventory = Inventory::from_directory(root)?;
            let mut paths = inventory.replay.used_files;
            paths.extend(inventory.entries.into_iter().map(|entry| entry.path));
            copy.copy_paths(&paths, &options.permissions)?;
        }
        for (path, change) in migration.changes.iter() {
            let _guard = compose::delay_cleanup().map_err(anyhow::Error::from)?;
            let permissions = read_permissions(path);
            replace_file(
                &copy.map_path(path)?,
                change.new_text.as_deref(),
                permissions,
            )?;
        }
        copy.link_remaining_files(&options.permissions)?;
        Ok(Self { copy, options })
    }

    /// Builds the canonical directory `root` before and after the migration.
    pub fn compare_builds(&self, root: &Path) -> Result<Outcome, Diagnostics> {
        let before = self.build_original(root)?;
        let copied_root = self.copy.map_path(root)?;
        let after = match self.build_with_rules(&copied_root) {
            Ok(resources) => resources,
            Err(errors) => return Ok(Outcome::Failed(self.restore_paths(&errors.to_string()))),
        };
        let differences = describe_differences(&before, &after, select_redaction(&copied_root)?);
        if differences.is_empty() {
            let object_count = before.len();
            return Ok(Outcome::Equal { object_count });
        }
        Ok(Outcome::Changed(differences))
    }

    /// Builds `root` with kustomize alone, unless it already runs krm-splice in some layer.
    fn build_original(&self, root: &Path) -> Result<Vec<Resource>, Diagnostics> {
        let replay = compose::replay_kustomization(root)?;
        let mut configs = replay
            .invocations
            .iter()
            .map(|invocation| invocation.config.id());
        if configs.any(|id| id.group() == config::GROUP) {
            return self.build_with_rules(root);
        }
        Ok(compose::build_unmodified(root, &self.options.permissions)?)
    }

    fn build_with_rules(&self, directory: &Path) -> Result<Vec<Resource>, Diagnostics> {
        Ok(compose::build_kustomization(directory, self.options)?.resources)
    }

    /// Replaces each path into the copy in `message` with the display path of its original.
    fn restore_paths(&self, message: &str) -> String {
        // A display path can be relative, but it has the unique name of the temporary directory.
        let root = self.copy.root();
        let temp_parent = root.ancestors().nth(2).unwrap_or(root);
        let root_suffix = root.strip_prefix(temp_parent).unwrap_or(root);
        let root_pattern = regex::escape(&root_suffix.to_string_lossy());
        let copied_path = Regex::new(&format!(r#"[^\s`'"]*{root_pattern}(/[^\s`'":]*)"#))
            .expect("the variable part of the pattern is escaped");
        let restored = copied_path.replace_all(message, |captures: &Captures| {
            let original = to_display_path(Path::new(&captures[1]));
            original.display().to_string()
        });
        restored.into_owned()
    }
}

/// Returns what to hide in the differences of the migrated kustomization in `directory`.
fn select_redaction(directory: &Path) -> Result<Redaction, Diagnostics> {
    let config = compose::find_function_config(&compose::replay_kustomization(directory)?);
    let spec = config.and_then(|config| config.node.get("spec").cloned());
    if spec.is_some_and(|spec| !spec.get_items("allowSecretCopy").is_empty()) {
        return Ok(Redaction::AllValues);
    }
    Ok(Redaction::SecretData)
}
