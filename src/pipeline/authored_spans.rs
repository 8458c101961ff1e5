//! Moves the spans of diagnostics from the stream that a host passed to the files that the user
//! wrote. Nobody can open a line of that stream.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::host::Host;
use super::layer_resolver::LayerResolver;
use crate::diagnostic::{Diagnostic, Diagnostics, SourceSpan, Span};
use crate::fs::read_source_file;
use crate::krm::{Resource, Stream, annotations, find_counterpart_path};
use crate::layers::AuthoredNode;
use crate::yaml::{Node, NodePath};

/// The number of diagnostics whose spans are moved. Each takes a search of the stream.
const MAX_RELOCATED_COUNT: usize = 1000;

/// Relocates the spans of `diagnostics` that are in one of `resources`, or in a function config.
///
/// A span whose file cannot be found is replaced by a note that names the field.
pub(super) fn relocate_spans(
    diagnostics: Diagnostics,
    resources: &[Resource],
    resolver: &LayerResolver,
) -> Diagnostics {
    if matches!(resolver.host, Host::Other(_)) && !resolver.in_place {
        return diagnostics;
    }
    let mut relocator = SpanRelocator {
        resources,
        resolver,
        package_files: HashMap::new(),
    };
    let relocate = |(index, diagnostic): (usize, Diagnostic)| {
        if index < MAX_RELOCATED_COUNT {
            relocator.relocate_diagnostic(diagnostic)
        } else {
            diagnostic.filter_map_spans(|_| None)
        }
    };
    diagnostics.into_iter().enumerate().map(relocate).collect()
}

struct SpanRelocator<'a> {
    resources: &'a [Resource],
    resolver: &'a LayerResolver<'a>,
    /// The resources in the files of kpt packages that have been read.
    package_files: HashMap<PathBuf, Vec<Resource>>,
}

/// The node of a resource that contains a span.
struct EnclosingNode<'a> {
    resource: &'a Resource,
    /// The resource as it was parsed.
    root: &'a Node,
    path: NodePath,
    part: NodePart,
}

#[derive(PartialEq)]
enum NodePart {
    Key,
    Value,
    /// Some of the text of a scalar.
    Substring,
}

impl<'a> SpanRelocator<'a> {
    fn relocate_diagnostic(&mut self, diagnostic: Diagnostic) -> Diagnostic {
        let mut unlocated_field = None;
        let diagnostic = diagnostic.filter_map_spans(|span| {
            let configs = self.resolver.list_configs();
            let mut resources = configs.chain(self.resources);
            let Some(enclosing) =
                resources.find_map(|resource| find_enclosing_node(resource, span))
            else {
                return Some(span.clone());
            };
            let relocated = self.relocate_span(span, &enclosing);
            if relocated.is_none()
                && span
                    .file_name()
                    .is_some_and(|name| Path::new(name).is_file())
            {
                return Some(span.clone());
            }
            if relocated.is_none() && unlocated_field.is_none() {
                let EnclosingNode { resource, path, .. } = &enclosing;
                unlocated_field = Some(format!("at `{path}` of {}", resource.to_locator()));
            }
            relocated
        });
        match unlocated_field {
            Some(note) => diagnostic.with_note(note),
            None => diagnostic,
        }
    }

    /// If the user did not write the node, the result is its nearest ancestor that they did write.
    fn relocate_span(&mut self, span: &SourceSpan, node: &EnclosingNode) -> Option<SourceSpan> {
        for length in (0..=node.path.len()).rev() {
            let path = NodePath::from(&node.path[..length]);
            let authored = match self.resolver.host {
                Host::Kustomize(_) | Host::Step(..) => {
                    self.resolver
                        .find_authored_node(node.resource, node.root, &path)
                }
                Host::Kpt | Host::Other(_) => self.find_in_package(node, &path),
            };
            let Some(authored) = authored else {
                continue;
            };
            let value_span = authored.get_value_span();
            return Some(match node.part {
                _ if length < node.path.len() => span.move_to(value_span),
                NodePart::Key => span.move_to(authored.get_key_span()),
                NodePart::Value => span.move_to(value_span),
                NodePart::Substring => span.move_into(value_span),
            });
        }
        None
    }

    fn find_in_package(&mut self, node: &EnclosingNode, path: &NodePath) -> Option<AuthoredNode> {
        let file = self.find_package_file(node.resource)?;
        let candidates = self.package_files.entry(file).or_insert_with_key(|file| {
            let stream = read_source_file(file).and_then(Stream::parse);
            stream.map_or_default(|stream| stream.resources())
        });
        // An earlier function of the pipeline may have renamed the resource.
        let id = &node.resource.id;
        let file_index = node.resource.to_locator().index_in_file.unwrap_or(0);
        let authored = candidates
            .iter()
            .find(|candidate| candidate.id.to_object_ref() == id.to_object_ref())
            .or_else(|| candidates.get(usize::try_from(file_index).ok()?))
            .filter(|authored| authored.id.kind == id.kind)?;
        Some(AuthoredNode {
            text: authored.span(),
            root: authored.node.clone(),
            path: find_counterpart_path(node.root, path, &authored.node)?,
        })
    }

    /// The path annotation is relative to the package whose pipeline runs, which is the resource's
    /// own package or one above it.
    fn find_package_file(&self, resource: &Resource) -> Option<PathBuf> {
        let path = resource.to_locator().file?;
        let Some(package) = resource.annotation_text(annotations::PACKAGE_PATH) else {
            let root_directory = self.resolver.root_directory().unwrap_or(Path::new(""));
            return Some(root_directory.join(path));
        };
        let mut files = Path::new(package)
            .ancestors()
            .map(|directory| directory.join(&path));
        files.find(|file| file.starts_with(package) && file.is_file())
    }
}

/// Returns the innermost node of `resource` that contains `span`.
fn find_enclosing_node<'a>(resource: &'a Resource, span: &SourceSpan) -> Option<EnclosingNode<'a>> {
    let range = span.get_range_in_file_of(&resource.span())?;
    let (_, root) = resource.source_text()?;
    if !root.span().contains(range) {
        return None;
    }
    let mut path = NodePath::default();
    let mut node = root;
    let part = loop {
        if node.span() == range {
            break if span.is_embedded() {
                NodePart::Substring
            } else {
                NodePart::Value
            };
        }
        let Some((segment, child)) = node.children().find(|(segment, child)| {
            child.span().contains(range)
                || segment
                    .as_key()
                    .is_some_and(|key| has_key_span(node, key, range))
        }) else {
            break if node.is_collection() {
                NodePart::Value
            } else {
                NodePart::Substring
            };
        };
        path.push(segment);
        if !child.span().contains(range) {
            break NodePart::Key;
        }
        node = child;
    };
    Some(EnclosingNode {
        resource,
        root,
        path,
        part,
    })
}

fn has_key_span(node: &Node, key: &str, range: Span) -> bool {
    node.as_map()
        .is_some_and(|map| map.key_span(key).contains(range))
}
