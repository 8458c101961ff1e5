//! [`LayerEditor`] computes the changes to the files of one layer.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::changes::{ChangeSet, FileChange};
use super::declarations::{Declarations, find_list_comments};
use super::kustomization::{Kustomization, MIGRATED_KEYS};
use super::repository::OtherKustomizations;
use super::splice::{SpliceRole, find_unique_name};
use super::yaml_file::YamlFile;
use crate::compose::{find_key, get_list};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::yaml::{self, Node};

/// The key of a `configurations` file that lists the fields in which vars are expanded.
const VAR_REFERENCE_KEY: &str = "varReference";

/// One element of a list in the kustomization.
struct ListElement {
    key: &'static str,
    reference: Node,
}

/// Collects the edits of one kustomization, and records the changes of its other files.
pub(super) struct LayerEditor<'a> {
    layer: &'a Kustomization,
    others: &'a OtherKustomizations,
    changes: &'a mut ChangeSet,
    added_elements: Vec<ListElement>,
    removed_elements: Vec<ListElement>,
}

impl<'a> LayerEditor<'a> {
    /// Starts editing `layer`. Files that `others` list are left unchanged.
    pub fn new(
        layer: &'a Kustomization,
        others: &'a OtherKustomizations,
        changes: &'a mut ChangeSet,
    ) -> Self {
        Self {
            layer,
            others,
            changes,
            added_elements: Vec::new(),
            removed_elements: Vec::new(),
        }
    }

    /// Writes `text` to a new file named after `file_stem`, and lists it according to `role`.
    pub fn add_splice(&mut self, file_stem: &str, text: &str, role: &SpliceRole) {
        let get_path = |stem: &str| self.layer.directory.join(format!("{stem}.yaml"));
        let stem = find_unique_name(file_stem, |stem| {
            let path = get_path(stem);
            path.symlink_metadata().is_err() && !self.changes.contains(&path)
        });
        let line_ending = yaml::detect_line_ending(&self.layer.file.source.text);
        let change = FileChange {
            old_text: None,
            new_text: Some(text.replace('\n', line_ending)),
        };
        self.changes.insert(get_path(&stem), change);
        self.added_elements.push(ListElement {
            key: match role {
                SpliceRole::Resource => "resources",
                SpliceRole::FunctionConfig(_) => "transformers",
            },
            reference: format!("{stem}.yaml").into(),
        });
    }

    /// Deletes the files and the `transformers` elements that contain `declarations`.
    pub fn remove_declaration_files(&mut self, declarations: &Declarations) {
        for file in &declarations.files {
            if !self.others.is_listed(&file.path) {
                self.change_file(file, None);
            }
        }
        for reference in &declarations.transformer_references {
            self.removed_elements.push(ListElement {
                key: "transformers",
                reference: reference.clone(),
            });
        }
    }

    /// Removes `varReference` from the layer's `configurations`, and deletes the files that have
    /// nothing else. `retained_files`, which other layers still list, are left unchanged.
    pub fn remove_var_references(
        &mut self,
        retained_files: &BTreeSet<PathBuf>,
    ) -> Result<(), Diagnostic> {
        for reference in get_list(&self.layer.root, "configurations") {
            let Some(path) = self.layer.resolve_reference(reference) else {
                continue;
            };
            if retained_files.contains(&path) || self.others.is_listed(&path) {
                continue;
            }
            let file = YamlFile::read(&path)?;
            let root = file.root();
            let key = find_key(&root, VAR_REFERENCE_KEY);
            if root.get(&key).is_none() {
                continue;
            }
            if root.child_count() > 1 {
                let text = file.rewrite_root(|root| drop(root.remove(&key)))?;
                self.change_file(&file, Some(text));
            } else {
                self.change_file(&file, None);
                self.removed_elements.push(ListElement {
                    key: "configurations",
                    reference: reference.clone(),
                });
            }
        }
        Ok(())
    }

    /// Records the new kustomization file, which has no `vars` or `replacements`.
    pub fn finish(mut self) -> Result<(), Diagnostic> {
        let file = self.move_detached_comments()?;
        let text = file.rewrite_root(|root| {
            for key in MIGRATED_KEYS {
                root.remove(&find_key(root, key));
            }
            for element in &self.added_elements {
                edit_list(root, element.key, |list| {
                    list.push(element.reference.clone())
                });
            }
            for element in &self.removed_elements {
                edit_list(root, element.key, |list| {
                    list.retain(|reference| *reference != element.reference);
                });
            }
        })?;
        self.change_file(&self.layer.file, Some(text));
        Ok(())
    }

    /// Returns the kustomization file with the comments that belong to no declaration repeated
    /// above their list, so that they remain when the list is removed.
    fn move_detached_comments(&self) -> Result<YamlFile, Diagnostic> {
        let file = &self.layer.file;
        let mut lists = Vec::from_iter(
            MIGRATED_KEYS
                .iter()
                .filter_map(|key| find_list_comments(file, &self.layer.root, key)),
        );
        lists.sort_by_key(|(key_offset, _)| *key_offset);

        let mut text = file.source.text.clone();
        let line_ending = yaml::detect_line_ending(&text);
        for (key_offset, comments) in lists.into_iter().rev() {
            let line_start = yaml::find_line_start(&text, key_offset);
            let lines = comments.detached.into_iter().map(|line| line + line_ending);
            text.insert_str(line_start, &String::from_iter(lines));
        }
        YamlFile::parse(PathBuf::new(), SourceFile::new(&file.source.name, text))
    }

    fn change_file(&mut self, file: &YamlFile, new_text: Option<String>) {
        let old_text = Some(file.source.text.clone());
        self.changes
            .insert(file.path.clone(), FileChange { old_text, new_text });
    }
}

/// Calls `edit` with the list `key` of `root`, and removes the key if the list ends up empty.
fn edit_list(root: &mut Node, key: &str, edit: impl FnOnce(&mut Vec<Node>)) {
    let key = find_key(root, key);
    let list_node = root.entry(&key);
    if list_node.as_list().is_none() {
        list_node.set(Vec::new());
    }
    if let Some(list) = list_node.as_list_mut() {
        edit(list);
    }
    if list_node.child_count() == 0 {
        root.remove(&key);
    }
}
