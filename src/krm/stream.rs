//! [`Stream`], a parsed input: a ResourceList, a `List`, or plain YAML documents.
//!
//! [`Stream::resources`] extracts the objects, and [`Stream::rewrite`] writes them back into the
//! input text. The output therefore has the same form as the input.

use std::slice;
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::annotations;
use super::identity::ResourceId;
use super::resource::{ParsedFile, Resource};
use super::shape::{is_reshaped, remove_host_ids};
use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile, Span};
use crate::parallel;
use crate::yaml::{self, Node, RewrittenText};

/// The key of a CRD's schemas. They are most of the text of a real stream, and are rarely read.
const CRD_SCHEMA_KEY: &str = "openAPIV3Schema";

/// A parsed input text.
pub struct Stream {
    file: Arc<ParsedFile>,
    /// For each document, whether it is a list kind whose `items` are the objects.
    is_wrapper: Vec<bool>,
    /// Caches whether the text contains [`annotations::INTERNAL`].
    contains_internal_prefix: OnceLock<bool>,
}

impl Stream {
    /// Parses `source`. Fails on invalid YAML, and on a ResourceList whose `items` is not a list.
    pub fn parse(source: Arc<SourceFile>) -> Result<Self, Diagnostic> {
        let result = yaml::parse(&source.text);
        Self::from_file(ParsedFile::new(source, result)?)
    }

    /// Calls `process` with the stream of `source`, whose CRD schemas are parsed only when read.
    ///
    /// If it reads a schema that cannot be parsed on its own, [`Self::rewrite`] fails, and
    /// `process` is called again with a completely parsed stream.
    pub fn process_lazily<T>(
        source: Arc<SourceFile>,
        process: impl Fn(&Self) -> Result<T, Diagnostics>,
    ) -> Result<T, Diagnostics> {
        let parse_result = yaml::parse_deferring(&source, CRD_SCHEMA_KEY);
        let stream = Self::from_file(ParsedFile::new(source.clone(), parse_result)?)?;
        let result = process(&stream);
        if stream.file.parsed.needs_complete_parse() {
            return process(&Self::parse(source)?);
        }
        result
    }

    fn from_file(file: Arc<ParsedFile>) -> Result<Self, Diagnostic> {
        let is_wrapper = parallel::map(file.parsed.documents.iter().collect(), |document| {
            get_wrapped_items(&document.root).is_some()
        });
        let stream = Self {
            file,
            is_wrapper,
            contains_internal_prefix: OnceLock::new(),
        };
        stream.record_secret_spans();
        if let Some(items) = stream.get_resource_list_field("items")
            && !items.is_null()
            && items.as_list().is_none()
        {
            return Err(Diagnostic::error(format!(
                "`items` of the ResourceList must be a list, but is {}",
                items.type_name()
            )));
        }
        Ok(stream)
    }

    /// Tells the source file where its Secrets are, so that no diagnostic quotes them.
    fn record_secret_spans(&self) {
        let source = &self.file.source;
        let mut spans = Vec::new();
        if memmem::find(source.text.as_bytes(), b"Secret").is_some() {
            for root in self.roots() {
                collect_secret_spans(root, &mut spans);
            }
        }
        source.secret_spans.get_or_init(|| spans);
    }

    /// Returns the objects of the stream, in order.
    pub fn resources(&self) -> Vec<Resource> {
        parallel::map(self.objects().collect(), |object| {
            Resource::from_file(&self.file, object)
        })
    }

    /// Returns the input text, edited so that it contains exactly `resources`.
    ///
    /// Resources that were not parsed from this stream are appended. If the input is a
    /// ResourceList, `results` are added to its `results`.
    pub fn rewrite<'a>(
        &'a self,
        resources: &'a [Resource],
        results: Vec<Node>,
    ) -> Result<RewrittenText<'a>, Diagnostic> {
        let rewritten = if results.is_empty() && self.has_identical_objects(resources) {
            RewrittenText::unchanged(&self.file.source.text)
        } else {
            self.rewrite_documents(resources, &results)?
        };
        if self.file.parsed.needs_complete_parse() {
            return Err(Diagnostic::error("a schema was read before it was parsed"));
        }
        let patches = resources
            .iter()
            .filter_map(|resource| resource.patch.as_ref());
        Ok(rewritten.with_patches(patches))
    }

    /// The root node of each document.
    pub fn roots(&self) -> impl Iterator<Item = &Node> {
        self.file
            .parsed
            .documents
            .iter()
            .map(|document| &document.root)
    }

    /// The text that the stream was parsed from.
    pub fn source(&self) -> &Arc<SourceFile> {
        &self.file.source
    }

    /// Returns whether the only non-empty document is a ResourceList.
    pub fn is_resource_list(&self) -> bool {
        self.get_resource_list().is_some()
    }

    /// The `functionConfig` of a ResourceList, unless it is absent or empty.
    pub fn function_config(&self) -> Option<Resource> {
        let config = self.get_resource_list_field("functionConfig")?;
        if config.as_map()?.is_empty() {
            return None;
        }
        Some(Resource::from_file(&self.file, config))
    }

    /// The `results` that a ResourceList already contains.
    pub fn results(&self) -> &[Node] {
        self.get_resource_list_field("results")
            .map_or_default(Node::items)
    }

    /// Returns whether the input is a ResourceList whose only item is its own `functionConfig`.
    ///
    /// kustomize calls a generator with such an input.
    pub fn contains_only_function_config(&self) -> bool {
        let Some([item]) = self.get_resource_list().and_then(get_wrapped_items) else {
            return false;
        };
        self.function_config()
            .is_some_and(|config| config.id == ResourceId::from_node(item))
    }

    /// Returns whether a host has set the annotation `key` on an item or on the `functionConfig`.
    ///
    /// Only a host sends a ResourceList, so this is false for any other input. In a plain stream, a
    /// Helm chart could have written the annotation.
    pub fn has_host_annotation(&self, key: &str) -> bool {
        let Some(resource_list) = self.get_resource_list() else {
            return false;
        };
        // Every host adds an internal annotation, and one text search is faster than visiting each
        // object.
        let contains_internal_prefix = *self.contains_internal_prefix.get_or_init(|| {
            let text = self.file.source.text.as_bytes();
            memmem::find(text, annotations::INTERNAL.as_bytes()).is_some()
        });
        if !contains_internal_prefix {
            return false;
        }
        let has_annotation = |object: &Node| annotations::get(object, key).is_some();
        resource_list
            .get("functionConfig")
            .is_some_and(has_annotation)
            || self.objects().any(has_annotation)
    }

    /// Returns whether `resources` are the objects of this stream, unmodified and in order.
    fn has_identical_objects(&self, resources: &[Resource]) -> bool {
        resources.len() == self.objects().count()
            && resources
                .iter()
                .zip(self.objects())
                .all(|(resource, object)| resource.node.is_identical(object))
    }

    /// Builds the new root of each document, and edits the text to match.
    fn rewrite_documents(
        &self,
        resources: &[Resource],
        results: &[Node],
    ) -> Result<RewrittenText<'_>, Diagnostic> {
        let mut changes = ObjectChanges::new(self, resources);
        let is_single_document = self.roots().filter(|root| !root.is_null()).count() == 1;

        let mut new_roots = Vec::with_capacity(self.file.parsed.documents.len());
        for root in self.roots() {
            let Some(items) = get_wrapped_items(root) else {
                new_roots.push(changes.get_updated_node(root));
                continue;
            };
            let mut new_items: Vec<Node> = items
                .iter()
                .filter_map(|item| changes.get_updated_node(item))
                .collect();
            // If this list is the whole input, added objects become items instead of documents.
            if is_single_document {
                new_items.append(&mut changes.added);
            }
            let mut new_root = replace_items(root, new_items);
            if self.is_resource_list() {
                append_results(&mut new_root, self.results(), results);
            }
            new_roots.push(Some(new_root));
        }

        yaml::rewrite_stream(
            &self.file.source.text,
            &self.file.parsed,
            &new_roots,
            &changes.added,
            None,
        )
    }

    /// The documents, with each wrapper replaced by its items. Nodes that are not maps are skipped.
    fn objects(&self) -> impl Iterator<Item = &Node> {
        self.roots()
            .zip(&self.is_wrapper)
            .flat_map(|(root, &is_wrapper)| {
                if is_wrapper {
                    root.get_items("items")
                } else {
                    slice::from_ref(root)
                }
            })
            .filter(|node| node.as_map().is_some())
    }

    /// Returns the root of the only non-empty document, if that is a ResourceList.
    fn get_resource_list(&self) -> Option<&Node> {
        let mut roots = self.roots().filter(|root| !root.is_null());
        let root = roots.next()?;
        if root.get_str("kind") != "ResourceList" || roots.next().is_some() {
            return None;
        }
        Some(root)
    }

    fn get_resource_list_field(&self, key: &str) -> Option<&Node> {
        self.get_resource_list()?.get(key)
    }
}

/// The output objects of a run, matched to the objects of the input stream.
struct ObjectChanges<'a> {
    /// The current content of each input object that was not removed, by its original span.
    retained: FxHashMap<Span, &'a Node>,
    /// The objects that were not parsed from the stream.
    added: Vec<Node>,
    /// Whether the host matches output objects to input objects by an ID annotation.
    has_host_ids: bool,
}

impl<'a> ObjectChanges<'a> {
    fn new(stream: &Stream, resources: &'a [Resource]) -> Self {
        let mut retained = FxHashMap::with_capacity_and_hasher(resources.len(), FxBuildHasher);
        let mut added = Vec::new();
        for resource in resources {
            if let Some(origin) = &resource.origin
                && origin.file.id == stream.file.id
            {
                retained.insert(origin.node.span(), &resource.node);
            } else {
                added.push(resource.node.clone());
            }
        }
        Self {
            retained,
            added,
            has_host_ids: stream.has_host_annotation(annotations::LEGACY_ID),
        }
    }

    /// Returns the output for the input node `original`, or `None` if the object was removed.
    ///
    /// A node that is not a map is not an object, and is returned unchanged.
    fn get_updated_node(&self, original: &Node) -> Option<Node> {
        if original.as_map().is_none() {
            return Some(original.clone());
        }
        let mut updated = Node::clone(self.retained.get(&original.span())?);
        if self.has_host_ids && is_reshaped(original, &updated) {
            remove_host_ids(&mut updated);
        }
        Some(updated)
    }
}

/// Returns the `items` of `root` if it is a list kind that wraps objects, and otherwise `None`.
fn get_wrapped_items(root: &Node) -> Option<&[Node]> {
    let kind = root.get_str("kind");
    if kind == "List" || kind == "ResourceList" {
        return match root.get("items") {
            Some(items) if !items.is_null() => items.as_list(),
            _ => Some(&[]),
        };
    }
    // Typed lists such as `PodList` have no name, unlike a custom kind that ends in `List`.
    if kind.ends_with("List") && root.get_by_keys(&["metadata", "name"]).is_none() {
        return root.get("items")?.as_list();
    }
    None
}

/// Returns `wrapper` with these `items`. An absent or null `items` stays so if there are none.
fn replace_items(wrapper: &Node, items: Vec<Node>) -> Node {
    let mut new_wrapper = wrapper.clone();
    let has_item_list = wrapper.get("items").is_some_and(|list| !list.is_null());
    if has_item_list || !items.is_empty() {
        // Unlike `Node::set`, this keeps the list's style, so its items are edited one by one.
        new_wrapper.entry("items").value = Node::from(items).value;
    }
    new_wrapper
}

/// Appends those of `results` to `resource_list` that are not among its `existing_results`.
fn append_results(resource_list: &mut Node, existing_results: &[Node], results: &[Node]) {
    let mut new_results = results
        .iter()
        .filter(|result| !existing_results.contains(result))
        .peekable();
    if new_results.peek().is_some() {
        let all_results: Vec<Node> = existing_results
            .iter()
            .chain(new_results)
            .cloned()
            .collect();
        resource_list.entry("results").set(all_results);
    }
}

/// Adds the span of each Secret with data in `node`, including those nested in other objects.
fn collect_secret_spans(node: &Node, spans: &mut Vec<Span>) {
    if node.get_str("kind") == "Secret" && node.get("data").or(node.get("stringData")).is_some() {
        spans.push(node.span());
        return;
    }
    for (key, child) in node.entries() {
        if child.is_collection() && key != CRD_SCHEMA_KEY {
            collect_secret_spans(child, spans);
        }
    }
    for item in node.items() {
        collect_secret_spans(item, spans);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_stream(text: &str) -> Stream {
        Stream::parse(SourceFile::new("input.yaml", text)).unwrap()
    }

    #[test]
    fn resources_unwraps_only_list_kinds() {
        let cases: [(&str, &[&str]); 5] = [
            ("kind: A\n---\n- text\n---\nkind: B\n", &["A", "B"]),
            ("{kind: List, items: [{kind: A}, 1]}", &["A"]),
            ("{kind: ResourceList, items: null}", &[]),
            ("{kind: PodList, items: [{kind: Pod}]}", &["Pod"]),
            (
                "{kind: AllowList, metadata: {name: a}, items: []}",
                &["AllowList"],
            ),
        ];
        for (text, expected) in cases {
            let resources = parse_stream(text).resources();
            let kinds: Vec<&str> = resources
                .iter()
                .map(|resource| &*resource.id.kind)
                .collect();
            assert_eq!(kinds, expected, "{text}");
        }
    }

    #[test]
    fn rewrite_appends_resource_of_other_stream_with_same_span() {
        let stream = parse_stream("kind: A # first\n");
        let mut resources = parse_stream("kind: B\n").resources();
        resources.extend(stream.resources());
        let output = stream.rewrite(&resources, Vec::new()).unwrap().to_string();
        assert_eq!(output, "kind: A # first\n---\nkind: B\n");
    }

    #[test]
    fn has_host_annotation_requires_resource_list() {
        let object = format!(
            "{{metadata: {{annotations: {{{}: a}}}}}}",
            annotations::PATH
        );
        let cases = [
            (format!("{{kind: ResourceList, items: [{object}]}}"), true),
            (
                format!("{{kind: ResourceList, functionConfig: {object}}}"),
                true,
            ),
            (format!("{{kind: List, items: [{object}]}}"), false),
            (object, false),
        ];
        for (text, expected) in cases {
            let actual = parse_stream(&text).has_host_annotation(annotations::PATH);
            assert_eq!(actual, expected, "{text}");
        }
    }
}
