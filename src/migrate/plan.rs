//! [`Migration`]: the changes that migrate a set of kustomizations.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use heck::ToKebabCase;

use super::changes::ChangeSet;
use super::declarations::Declarations;
use super::graph::LayerGraph;
use super::kustomization::Kustomization;
use super::layer_editor::LayerEditor;
use super::replacements::convert_replacements;
use super::repository::{OtherKustomizations, find_repository};
use super::selection::LayerObjects;
use super::splice::{SpliceDraft, SpliceRole, find_unique_name};
use super::unexpanded::{
    ObjectPair, build_without_vars, exclude_unexpanded_objects, has_references,
};
use super::vars::convert_var;
use crate::compose::{self, PLUGIN_FIELDS, Permissions};
use crate::config;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::fs::{canonicalize, to_display_path};
use crate::krm::Resource;

/// The file stem of a `Splice` with rules.
const RULES_FILE_STEM: &str = "splice";
/// The file stem and the name of a function config without rules.
const FUNCTION_NAME: &str = "krm-splice";
/// The number of trailing path components in the name of a `Splice`.
const NAME_COMPONENT_COUNT: usize = 2;

/// A planned migration.
#[derive(Default)]
pub struct Migration {
    /// The canonical directories of the named kustomizations whose builds are affected.
    pub roots: Vec<PathBuf>,
    pub changes: ChangeSet,
    pub var_count: usize,
    pub replacement_count: usize,
    /// What the rules have in addition to the declarations, and what was not migrated.
    pub notes: Vec<String>,
}

impl Migration {
    /// Plans the migration of the kustomizations in `directories` and of their local layers.
    ///
    /// Fails if an overlay in the same Git repository includes a migrated layer, unless it is in
    /// `directories` or below one of `ignored_directories`.
    pub fn plan(
        directories: &[PathBuf],
        ignored_directories: &[PathBuf],
        permissions: &Permissions,
    ) -> Result<Self, Diagnostics> {
        let roots = canonicalize_all(directories)?;
        let graph = LayerGraph::load(&roots)?;
        let others = OtherKustomizations::scan(&graph, &canonicalize_all(ignored_directories)?);
        let mut planner = Planner {
            graph: &graph,
            others: &others,
            roots: &roots,
            declarations: BTreeMap::new(),
            builds: BTreeMap::new(),
            migration: Self::default(),
        };
        planner.read_declarations()?;
        planner.check_overlays_are_named()?;
        planner.build_layers(permissions)?;
        let mut drafts = planner.convert_layers()?;
        planner.restrict_variables(&mut drafts, permissions)?;
        planner.edit_layers(&drafts)?;
        Ok(planner.migration)
    }
}

struct Planner<'a> {
    graph: &'a LayerGraph,
    others: &'a OtherKustomizations,
    /// All named directories.
    roots: &'a [PathBuf],
    /// By layer directory. Layers without declarations are absent.
    declarations: BTreeMap<&'a Path, Declarations>,
    /// The objects of each root, and of each layer that declarations are applied to.
    builds: BTreeMap<PathBuf, Vec<Resource>>,
    migration: Migration,
}

impl<'a> Planner<'a> {
    fn read_declarations(&mut self) -> Result<(), Diagnostic> {
        if let Some(root) = self.roots.iter().find(|root| self.graph.is_component(root)) {
            let message = format!("`{}` is a Component", to_display_path(root).display());
            return Err(Diagnostic::error(message)
                .with_help("name the kustomizations that list it under `components`"));
        }
        let mut affected_layers = BTreeSet::new();
        for layer in self.graph.iter() {
            self.note_plugin_declarations(layer)?;
            let declarations = Declarations::read(layer)?;
            if !declarations.is_empty() {
                self.migration.var_count += declarations.vars.len();
                self.migration.replacement_count += declarations.replacements.len();
                self.declarations.insert(&layer.directory, declarations);
                affected_layers.extend(self.graph.find_ancestors(&layer.directory));
            }
        }
        let roots = self.roots.iter().cloned();
        self.migration.roots = roots
            .filter(|root| affected_layers.contains(root))
            .collect();
        Ok(())
    }

    /// Reports the declarations that modify the plugin configs of `layer`. kustomize needs their
    /// results before any rule runs.
    fn note_plugin_declarations(&mut self, layer: &Kustomization) -> Result<(), Diagnostic> {
        for plugin_layer in LayerGraph::load(&layer.list_layers(&PLUGIN_FIELDS))?.iter() {
            if !Declarations::read(plugin_layer)?.is_empty() {
                self.migration.notes.push(format!(
                    "{}: not migrated, because it builds plugin configs for kustomize",
                    plugin_layer.file.source.name
                ));
            }
        }
        Ok(())
    }

    fn check_overlays_are_named(&self) -> Result<(), Diagnostic> {
        let mut lines = BTreeMap::new();
        for layer in self.declarations.keys() {
            for overlay in self.others.find_overlays(layer) {
                let line = format!(
                    "{} includes {}",
                    to_display_path(&overlay).display(),
                    to_display_path(layer).display()
                );
                lines.entry(overlay).or_insert(line);
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        let message = "the migration would change the bases of overlays that were not named";
        let error = Diagnostic::error(message)
            .with_kind(DiagnosticKind::Conflict)
            .with_help(
                "name those overlays too; `--ignore-overlay DIR` skips one that is not in use",
            );
        Err(lines.into_values().fold(error, Diagnostic::with_note))
    }

    fn build_layers(&mut self, permissions: &Permissions) -> Result<(), Diagnostic> {
        let mut directories = BTreeSet::from_iter(self.migration.roots.clone());
        for layer in self.declarations.keys() {
            directories.extend(self.graph.find_hosts(layer));
        }
        let mut layers_with_vars = Vec::from_iter(self.declarations.keys().copied());
        layers_with_vars.retain(|layer| !self.declarations[layer].vars.is_empty());
        for directory in directories {
            // kustomize reads vars only in the top layer, so a lower one may lack their fields.
            let result = if self.migration.roots.contains(&directory) || layers_with_vars.is_empty()
            {
                compose::build_with_history(&directory, permissions)
            } else {
                build_without_vars(&directory, &layers_with_vars, permissions)
            };
            let resources = result.map_err(|error| {
                error.with_context(format!(
                    "cannot build `{}`",
                    to_display_path(&directory).display()
                ))
            })?;
            self.builds.insert(directory, resources);
        }
        Ok(())
    }

    fn convert_layers(&self) -> Result<BTreeMap<&'a Path, SpliceDraft>, Diagnostics> {
        let mut drafts = BTreeMap::new();
        let mut diagnostics = Diagnostics::default();
        for (&layer, declarations) in &self.declarations {
            let hosts = self.graph.find_hosts(layer);
            let builds = hosts
                .iter()
                .map(|host| LayerObjects::new(&self.builds[host]));
            let builds = Vec::from_iter(builds);
            let mut draft = SpliceDraft::default();
            let result = convert_replacements(&declarations.replacements, &builds, &mut draft);
            diagnostics.collect_result(result);
            for var in &declarations.vars {
                if let Err(error) = convert_var(var, &builds[0], &mut draft) {
                    diagnostics.push(error.with_span(var.span.clone()));
                }
            }
            drafts.insert(layer, draft);
        }
        diagnostics.into_result()?;
        Ok(drafts)
    }

    /// Keeps the variables of `drafts` out of the objects in which kustomize does not expand vars.
    fn restrict_variables(
        &self,
        drafts: &mut BTreeMap<&Path, SpliceDraft>,
        permissions: &Permissions,
    ) -> Result<(), Diagnostic> {
        let layers = Vec::from_iter(drafts.keys().copied());
        let variables = drafts.values().flat_map(|draft| &draft.variables);
        let var_names = Vec::from_iter(variables.map(|variable| variable.name.as_str()));
        let mut unexpanded_builds = BTreeMap::new();
        for root in &self.migration.roots {
            if has_references(&self.builds[root], &var_names) {
                unexpanded_builds.insert(root, build_without_vars(root, &layers, permissions)?);
            }
        }
        for (layer, draft) in drafts {
            let mut objects = Vec::new();
            for root in self.find_roots(layer) {
                let unexpanded_build = unexpanded_builds.get(&root).into_iter().flatten();
                for (expanded, unexpanded) in self.builds[&root].iter().zip(unexpanded_build) {
                    objects.push(ObjectPair {
                        expanded,
                        unexpanded,
                    });
                }
            }
            exclude_unexpanded_objects(&objects, draft);
        }
        Ok(())
    }

    fn edit_layers(&mut self, drafts: &BTreeMap<&Path, SpliceDraft>) -> Result<(), Diagnostic> {
        let resources = self.builds.values().flatten();
        let splices =
            resources.filter(|resource| resource.id.is_kind(config::GROUP, config::SPLICE));
        let names = splices.flat_map(|splice| splice.id.names());
        let mut used_names: BTreeSet<String> = names.map(ToString::to_string).collect();
        let layers_without_vars = self.find_layers_without_vars(drafts);
        let mut retained_files = BTreeSet::new();
        for layer in self.graph.iter() {
            if !layers_without_vars.contains(&layer.directory) {
                retained_files.extend(layer.list_paths(&["configurations"]));
            }
        }

        // Roots are written first. If the process is killed, `kustomize build` then fails instead
        // of printing the placeholders of a migrated base.
        let mut layers = Vec::from_iter(self.graph.iter());
        layers.sort_by_key(|layer| !self.roots.contains(&layer.directory));
        let mut changes = ChangeSet::default();
        for layer in layers {
            let directory = layer.directory.as_path();
            let roots = self.find_roots(directory);
            if roots.is_empty() {
                continue;
            }
            let mut editor = LayerEditor::new(layer, self.others, &mut changes);
            let mut needs_function = roots.contains(directory) && !runs_function(directory)?;
            if let Some(draft) = drafts.get(directory) {
                // The rules of an outermost layer need no file besides the function config. And
                // kustomize would reject two copies of a resource in one build.
                let mut role = SpliceRole::Resource;
                if (needs_function && !self.graph.has_parent(directory))
                    || self.graph.is_included_repeatedly(directory)
                {
                    role = self.plan_function(layer, drafts);
                    needs_function = false;
                }
                let name = choose_splice_name(directory, &mut used_names);
                editor.add_splice(RULES_FILE_STEM, &draft.to_yaml(&name, &role), &role);
                editor.remove_declaration_files(&self.declarations[directory]);
                self.add_notes(layer, &draft.notes);
            }
            if needs_function {
                let role = self.plan_function(layer, drafts);
                let text = SpliceDraft::default().to_yaml(FUNCTION_NAME, &role);
                editor.add_splice(FUNCTION_NAME, &text, &role);
            }
            if layers_without_vars.contains(directory) {
                editor.remove_var_references(&retained_files)?;
            }
            editor.finish()?;
        }
        self.migration.changes = changes;
        Ok(())
    }

    /// Returns the layers that no longer need `varReference`, because the migration removes the
    /// vars of their builds and no other overlay includes them.
    fn find_layers_without_vars(&self, drafts: &BTreeMap<&Path, SpliceDraft>) -> BTreeSet<PathBuf> {
        let mut roots_with_vars = BTreeSet::new();
        for (layer, draft) in drafts {
            if !draft.variables.is_empty() {
                roots_with_vars.extend(self.find_roots(layer));
            }
        }
        let mut layers = BTreeSet::new();
        for Kustomization { directory, .. } in self.graph.iter() {
            if !self.find_roots(directory).is_disjoint(&roots_with_vars)
                && self.others.find_overlays(directory).is_empty()
            {
                layers.insert(directory.clone());
            }
        }
        layers
    }

    /// Returns the role of a function config in `layer`, with the permissions that the rules of
    /// that layer and of the layers below it need.
    fn plan_function(
        &mut self,
        layer: &Kustomization,
        drafts: &BTreeMap<&Path, SpliceDraft>,
    ) -> SpliceRole {
        let mut allowed_secrets = BTreeSet::new();
        for (draft_layer, draft) in drafts {
            if self
                .graph
                .find_ancestors(draft_layer)
                .contains(&layer.directory)
            {
                for host in self.graph.find_hosts(&layer.directory) {
                    allowed_secrets.extend(draft.list_allowed_secrets(&self.builds[&host]));
                }
            }
        }
        let notes = allowed_secrets.iter().map(|secret| {
            format!("added `{secret}` to `allowSecretCopy`, because its data leaves the Secret")
        });
        self.add_notes(layer, &Vec::from_iter(notes));
        SpliceRole::FunctionConfig(Vec::from_iter(allowed_secrets))
    }

    fn add_notes(&mut self, layer: &Kustomization, notes: &[String]) {
        let directory = to_display_path(&layer.directory);
        for note in notes {
            let line = format!("{}: {note}", directory.display());
            self.migration.notes.push(line);
        }
    }

    /// Returns the affected roots whose builds contain the layer in `directory`.
    fn find_roots(&self, directory: &Path) -> BTreeSet<PathBuf> {
        let mut ancestors = self.graph.find_ancestors(directory);
        ancestors.retain(|ancestor| self.migration.roots.contains(ancestor));
        ancestors
    }
}

/// Returns the distinct canonical forms of `paths`, in their order.
fn canonicalize_all(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Diagnostic> {
    let canonical_paths: Result<indexmap::IndexSet<_>, _> =
        paths.iter().map(|path| canonicalize(path)).collect();
    Ok(Vec::from_iter(canonical_paths?))
}

/// Whether the kustomization in `directory` itself lists a `Splice` as a function.
fn runs_function(directory: &Path) -> Result<bool, Diagnostic> {
    let replay = compose::replay_kustomization(directory)?;
    Ok(compose::find_function_config(&replay).is_some())
}

/// Names a `Splice` after the end of its `directory`. Objects of one build need distinct names,
/// also where an overlay later combines bases that were migrated separately.
fn choose_splice_name(directory: &Path, used_names: &mut BTreeSet<String>) -> String {
    let working_directory = std::env::current_dir().ok();
    let top_directory = find_repository(directory).or(working_directory.as_deref());
    let mut components = Vec::new();
    for path in directory.ancestors().take(NAME_COMPONENT_COUNT) {
        // The name of the top directory differs between copies of a project.
        if Some(path) == top_directory {
            break;
        }
        components.insert(0, path.file_name().unwrap_or_default().to_string_lossy());
    }
    let stem = deunicode::deunicode(&components.join(" ")).to_kebab_case();
    let stem = if stem.is_empty() {
        RULES_FILE_STEM
    } else {
        &stem
    };
    find_unique_name(stem, |name| used_names.insert(name.into()))
}
