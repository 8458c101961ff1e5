//! [`SpliceDraft`], the content of a new `Splice`, and its serialization.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use super::selection::format_flow;
use crate::config;
use crate::krm::{Resource, annotations};
use crate::yaml::{Node, Text};

/// A map or list is written on one line if that line has at most this many bytes.
const MAX_LINE_BYTES: usize = 100;
const INDENT_WIDTH: usize = 2;

/// A rule or a variable.
pub(super) struct Entry {
    pub name: String,
    pub comments: Vec<String>,
    /// A map of rule fields.
    pub fields: Node,
}

/// The rules and variables of one layer.
#[derive(Default)]
pub(super) struct SpliceDraft {
    pub rules: Vec<Entry>,
    /// Whether the result depends on the order of `rules`. They are then written as a list, and
    /// otherwise as a map by name.
    pub is_ordered: bool,
    pub variables: Vec<Entry>,
    /// The selectors of the objects that `variables` do not apply to.
    pub variable_exclusions: Vec<Node>,
    /// The names of the Secrets that need `allowSecretCopy`.
    pub copied_secrets: BTreeSet<String>,
    /// What the rules have in addition to the declarations, and why.
    pub notes: Vec<String>,
}

/// How a kustomization lists a `Splice`.
pub(super) enum SpliceRole {
    /// Under `resources`.
    Resource,
    /// Under `transformers`, with these entries of `allowSecretCopy`.
    FunctionConfig(Vec<String>),
}

impl SpliceDraft {
    /// Records `note` unless it is a duplicate.
    pub fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Returns the `allowSecretCopy` entries that the draft needs in the build `resources`.
    pub fn list_allowed_secrets(&self, resources: &[Resource]) -> Vec<String> {
        let mut entries = Vec::new();
        for Resource { id, .. } in resources.iter().filter(|resource| resource.id.is_secret()) {
            let mut names = id.names().map(Text::as_str);
            if let Some(name) = names.find(|name| self.copied_secrets.contains(*name)) {
                entries.push(match id.namespace.as_str() {
                    "" => format!("default/{name}"),
                    namespace => format!("{namespace}/{name}"),
                });
            }
        }
        entries
    }

    /// Serializes the draft as a `Splice` called `name`.
    pub fn to_yaml(&self, name: &str, role: &SpliceRole) -> String {
        let mut writer = Writer::default();
        writer.write_field(0, "apiVersion", &config::API_VERSION.into());
        writer.write_field(0, "kind", &config::SPLICE.into());
        writer.write_line(0, "metadata:");
        writer.write_field(1, "name", &name.into());
        writer.write_line(1, "annotations:");
        let mut allowed_secrets: &[String] = &[];
        match role {
            SpliceRole::Resource => {
                writer.write_field(2, annotations::LOCAL_CONFIG, &"true".into())
            }
            SpliceRole::FunctionConfig(secrets) => {
                allowed_secrets = secrets;
                writer.write_field(2, annotations::FUNCTION, &"exec: {path: krm-splice}".into());
            }
        }
        if allowed_secrets.is_empty() && self.rules.is_empty() && self.variables.is_empty() {
            return writer.text;
        }

        writer.write_line(0, "spec:");
        if !allowed_secrets.is_empty() {
            let secrets = allowed_secrets.iter().map(|secret| secret.as_str().into());
            writer.write_field(1, "allowSecretCopy", &Vec::from_iter(secrets).into());
        }
        self.write_rules(&mut writer);
        self.write_variables(&mut writer);
        writer.text
    }

    fn write_rules(&self, writer: &mut Writer) {
        if self.rules.is_empty() {
            return;
        }
        writer.write_line(1, "substitutions:");
        let mut used_names = HashSet::new();
        for rule in &self.rules {
            if self.is_ordered {
                writer.write_comments(1, &rule.comments);
                writer.write_block_item(1, &rule.fields);
            } else {
                let name = find_unique_name(&rule.name, |name| used_names.insert(name.to_owned()));
                writer.write_comments(2, &rule.comments);
                writer.write_block_field(2, &name, &rule.fields);
            }
        }
    }

    fn write_variables(&self, writer: &mut Writer) {
        if self.variables.is_empty() {
            return;
        }
        writer.write_line(1, "variables:");
        writer.write_line(2, "syntax: kustomize");
        if !self.variable_exclusions.is_empty() {
            writer.write_field(2, "exclude", &self.variable_exclusions.clone().into());
        }
        writer.write_line(2, "values:");
        for variable in &self.variables {
            writer.write_comments(3, &variable.comments);
            writer.write_block_field(3, &variable.name, &variable.fields);
        }
    }
}

/// Returns the first of `stem`, `stem-2`, `stem-3`, ... that `is_available` accepts.
pub(super) fn find_unique_name(stem: &str, mut is_available: impl FnMut(&str) -> bool) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while !is_available(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

/// Writes block YAML in which short collections of scalars have flow style. Each `depth` is a
/// number of indentation levels.
#[derive(Default)]
struct Writer {
    text: String,
}

impl Writer {
    fn write_line(&mut self, depth: usize, line: &str) {
        let indent = if line.is_empty() {
            0
        } else {
            depth * INDENT_WIDTH
        };
        writeln!(self.text, "{:indent$}{line}", "").expect("writing to a string cannot fail");
    }

    fn write_comments(&mut self, depth: usize, comments: &[String]) {
        for comment in comments {
            self.write_line(depth, comment);
        }
    }

    fn write_field(&mut self, depth: usize, key: &str, value: &Node) {
        let line = format!("{}: {}", format_flow(&key.into()), format_flow(value));
        if fits_on_line(value, depth, &line) {
            self.write_line(depth, &line);
        } else {
            self.write_block_field(depth, key, value);
        }
    }

    fn write_block_field(&mut self, depth: usize, key: &str, collection: &Node) {
        self.write_line(depth, &format!("{}:", format_flow(&key.into())));
        for (key, value) in collection.entries() {
            self.write_field(depth + 1, key, value);
        }
        for item in collection.items() {
            let line = format!("- {}", format_flow(item));
            if fits_on_line(item, depth, &line) {
                self.write_line(depth, &line);
            } else {
                self.write_block_item(depth, item);
            }
        }
    }

    /// Writes the non-empty `map` as a list element.
    fn write_block_item(&mut self, depth: usize, map: &Node) {
        let dash_offset = self.text.len() + depth * INDENT_WIDTH;
        for (key, value) in map.entries() {
            self.write_field(depth + 1, key, value);
        }
        self.text.replace_range(dash_offset..=dash_offset, "-");
    }
}

/// Whether `value` is written as `line` rather than as a block.
fn fits_on_line(value: &Node, depth: usize, line: &str) -> bool {
    let is_flat = value.children().all(|(_, child)| !child.is_collection());
    // Escaped quotes are hard to read, and block style needs none for a path.
    let is_legible = depth * INDENT_WIDTH + line.len() <= MAX_LINE_BYTES && !line.contains("\\\"");
    value.child_count() == 0 || (is_flat && is_legible)
}
