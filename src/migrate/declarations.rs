//! Reads the `vars` and `replacements` that one kustomization declares, wherever they are stored.

use std::path::PathBuf;
use std::slice;

use super::comments::{ListComments, collect_comments};
use super::kustomization::Kustomization;
use super::yaml_file::{YamlFile, get_string};
use crate::compose::{find_key, get_list};
use crate::diagnostic::{Diagnostic, SourceFile, SourceSpan};
use crate::yaml::Node;

/// One var or replacement.
pub(super) struct Declaration {
    pub node: Node,
    pub span: SourceSpan,
    /// The comments that move with the declaration.
    pub comments: Vec<String>,
}

/// The declarations of one kustomization.
#[derive(Default)]
pub(super) struct Declarations {
    pub vars: Vec<Declaration>,
    /// In the order in which kustomize applies them.
    pub replacements: Vec<Declaration>,
    /// The elements of `transformers` that consist of `ReplacementTransformer`s.
    pub transformer_references: Vec<Node>,
    /// The files that contain nothing but replacements.
    pub files: Vec<YamlFile>,
}

impl Declarations {
    /// Reads the declarations of `kustomization`.
    pub fn read(kustomization: &Kustomization) -> Result<Self, Diagnostic> {
        let file = &kustomization.file;
        let mut declarations = Self {
            vars: read_list(file, &kustomization.root, "vars"),
            ..Self::default()
        };
        for entry in read_list(file, &kustomization.root, "replacements") {
            declarations.add_replacement_entry(kustomization, entry)?;
        }
        for reference in get_list(&kustomization.root, "transformers") {
            declarations.add_transformer(kustomization, reference)?;
        }
        Ok(declarations)
    }

    /// Whether there is nothing to migrate.
    pub fn is_empty(&self) -> bool {
        self.vars.is_empty() && self.replacements.is_empty()
    }

    /// Adds `entry`, which is a replacement or has the `path` of a file of replacements.
    fn add_replacement_entry(
        &mut self,
        kustomization: &Kustomization,
        entry: Declaration,
    ) -> Result<(), Diagnostic> {
        let path = get_string(&entry.node, "path");
        if path.is_empty() {
            self.replacements.push(entry);
            return Ok(());
        }
        let file = YamlFile::read(&kustomization.directory.join(path))
            .map_err(|error| error.with_default_span(entry.span))?;
        let root = file.root();
        let nodes = root.as_list().unwrap_or(slice::from_ref(&root));
        self.add_whole_file(&file, nodes, entry.comments, |declarations, replacement| {
            declarations.replacements.push(replacement);
            Ok(())
        })?;
        self.files.push(file);
        Ok(())
    }

    /// Adds the replacements of the `transformers` element `reference`, if it is a file or inline
    /// YAML whose documents are all `ReplacementTransformer`s.
    fn add_transformer(
        &mut self,
        kustomization: &Kustomization,
        reference: &Node,
    ) -> Result<(), Diagnostic> {
        let path = kustomization.resolve_reference(reference);
        let parsed_file = match &path {
            Some(path) => YamlFile::read(path),
            None => {
                let source = SourceFile::new("inline YAML", reference.as_str().unwrap_or_default());
                YamlFile::parse(PathBuf::new(), source)
            }
        };
        // A directory or a URL is not parsable, and kustomize reports any other failure.
        let Ok(file) = parsed_file else {
            return Ok(());
        };
        if file.roots().next().is_none() || !file.roots().all(is_replacement_transformer) {
            return Ok(());
        }

        let entries = file.roots().flat_map(|root| get_list(root, "replacements"));
        let entries: Vec<Node> = entries.cloned().collect();
        self.add_whole_file(&file, &entries, Vec::new(), |declarations, entry| {
            declarations.add_replacement_entry(kustomization, entry)
        })?;
        self.transformer_references.push(reference.clone());
        if path.is_some() {
            self.files.push(file);
        }
        Ok(())
    }

    /// Calls `add_entry` for each of the `nodes` of `file`. The file will be deleted, so its
    /// detached comments go to the first entry, after `leading_comments`.
    fn add_whole_file(
        &mut self,
        file: &YamlFile,
        nodes: &[Node],
        mut leading_comments: Vec<String>,
        add_entry: impl Fn(&mut Self, Declaration) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let text = &file.source.text;
        let mut comments = collect_comments(text, 0..text.len(), nodes);
        leading_comments.extend(comments.detached);
        if let Some(first_comments) = comments.by_entry.first_mut() {
            first_comments.splice(..0, leading_comments);
        }
        for declaration in build_declarations(file, nodes, comments.by_entry) {
            add_entry(self, declaration)?;
        }
        Ok(())
    }
}

/// Returns the offset of `key` in `root`, and the comments between it and the end of its list.
pub(super) fn find_list_comments(
    file: &YamlFile,
    root: &Node,
    key: &str,
) -> Option<(usize, ListComments)> {
    let entries = get_list(root, key);
    let end = entries.last()?.span().end();
    let key_span = root.as_map()?.key_span(&find_key(root, key));
    // A key that comes from a merge has no span, and its list has no comments of its own.
    let text = &file.source.text;
    text.get(key_span.start()..end)?;
    let comments = collect_comments(text, key_span.start()..end, entries);
    Some((key_span.start(), comments))
}

fn read_list(file: &YamlFile, root: &Node, key: &str) -> Vec<Declaration> {
    let comments =
        find_list_comments(file, root, key).map_or_default(|(_, comments)| comments.by_entry);
    build_declarations(file, get_list(root, key), comments)
}

fn build_declarations(
    file: &YamlFile,
    nodes: &[Node],
    comments_by_node: Vec<Vec<String>>,
) -> Vec<Declaration> {
    let mut comments = comments_by_node.into_iter();
    let declarations = nodes.iter().map(|node| Declaration {
        node: node.clone(),
        span: file.get_span(node),
        comments: comments.next().unwrap_or_default(),
    });
    declarations.collect()
}

fn is_replacement_transformer(config: &Node) -> bool {
    config.get_str("apiVersion") == "builtin" && config.get_str("kind") == "ReplacementTransformer"
}
