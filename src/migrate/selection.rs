//! Translates the object selectors of replacements and vars, and evaluates them on a layer.

use std::ptr;

use super::field_path::{PathRole, translate_path};
use super::yaml_file::get_string;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile, SourceSpan};
use crate::jsonpath::Match;
use crate::krm::{LookupResult, ObjectRef, Resource, ResourceId, ResourceLookup, Selector};
use crate::yaml::{self, Node};

/// The keys of a selector that test an object's identity.
pub(super) const IDENTITY_KEYS: [&str; 5] = ["group", "version", "kind", "name", "namespace"];
/// The other keys of a selector.
pub(super) const METADATA_KEYS: [&str; 2] = ["labelSelector", "annotationSelector"];

/// The objects that a layer has built, with their name histories and local-config objects.
pub(super) struct LayerObjects<'a> {
    resources: &'a [Resource],
    lookup: ResourceLookup<'a>,
}

impl<'a> LayerObjects<'a> {
    /// Indexes `resources`.
    pub fn new(resources: &'a [Resource]) -> Self {
        Self {
            resources,
            lookup: ResourceLookup::new(resources),
        }
    }

    /// Returns the objects that the map `selector` matches.
    pub fn select(&self, selector: &Node) -> Result<Vec<&'a Resource>, Diagnostic> {
        let source = SourceSpan::new(&SourceFile::new("selector", ""));
        let selector = Selector::new(yaml::deserialize_node(selector, &source)?)?;
        let indexes = self.lookup.select(&selector).into_iter();
        Ok(indexes.map(|index| &self.resources[index]).collect())
    }

    /// Whether `id` is the identity of one of these objects, and not of a copy in another build.
    pub fn contains(&self, id: &ResourceId) -> bool {
        let mut same_name = self.lookup.find_same_name_resources(&id.name);
        same_name.any(|resource| ptr::eq(&resource.id, id))
    }

    /// Whether `reference`, in a rule that writes `referrer`, finds `expected`.
    fn resolves_to(
        &self,
        reference: &ObjectRef,
        referrer: &ResourceId,
        expected: &Resource,
    ) -> bool {
        match self.lookup.find(reference, referrer) {
            LookupResult::Found(index) => self.resources[index].id == expected.id,
            LookupResult::Missing | LookupResult::Ambiguous(_) => false,
        }
    }
}

/// The source of a replacement or var, resolved in one layer.
pub(super) struct Source<'a> {
    pub object: &'a Resource,
    /// The literal identity fields, as the user wrote them.
    identity: Node,
    /// The JSONPath of the field.
    pub path: String,
    /// The field, if the object has it.
    pub field: Option<Match>,
}

impl<'a> Source<'a> {
    /// Finds the object that `reference` describes in `objects`, and its field `field_path`.
    pub fn resolve(
        reference: &Node,
        field_path: &str,
        role: PathRole,
        objects: &LayerObjects<'a>,
    ) -> Result<Self, Diagnostic> {
        let identity = copy_fields(reference, &IDENTITY_KEYS);
        let selector = escape_patterns(&identity);
        let Some(&object) = objects.select(&selector)?.first() else {
            let message = format!("the source {} matches no object", format_flow(&identity));
            return Err(Diagnostic::error(message).with_kind(DiagnosticKind::NotFound));
        };
        let path = translate_path(field_path, role, vec![object.node.clone()])?.path;
        Ok(Self {
            object,
            identity,
            path: path.as_str().into(),
            field: path.select(&object.node).pop(),
        })
    }

    /// The name that the user refers to the object by, or its kind if there is none.
    pub fn get_label(&self) -> &str {
        match self.identity.get_str("name") {
            "" => &self.object.id.kind,
            name => name,
        }
    }

    /// Returns the rule fields that read this source for each of `referrers`.
    ///
    /// The reference has a namespace only if it needs one, so that it follows overlays.
    pub fn to_rule_fields(&self, objects: &LayerObjects, referrers: &[&ResourceId]) -> Node {
        let id = &self.object.id;
        let mut reference = ObjectRef {
            group: id.group().into(),
            kind: id.kind.clone(),
            name: self.identity.get_str("name").into(),
            namespace: self.identity.get_str("namespace").into(),
        };
        let mut fields = Node::default();
        if reference.name.is_empty() {
            let selector = escape_patterns(&self.identity);
            fields.entry("sourceSelector").set(selector);
        } else {
            let is_resolved = |referrer| objects.resolves_to(&reference, referrer, self.object);
            if !referrers.iter().copied().all(is_resolved) {
                reference.namespace = id.namespace.clone();
            }
            fields.entry("sourceRef").set(to_node(&reference));
        }
        fields.entry("sourcePath").set(self.path.as_str());
        fields
    }
}

/// Returns a map of the `keys` that are non-empty strings in `selector`, in the order of `keys`.
pub(super) fn copy_fields(selector: &Node, keys: &[&str]) -> Node {
    let fields = keys.iter().map(|&key| (key, get_string(selector, key)));
    fields
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key, value.into()))
        .collect()
}

/// Formats `node` as YAML on one line.
pub(super) fn format_flow(node: &Node) -> String {
    yaml::to_inline(node, yaml::Syntax::Block)
}

/// Converts a map of literals to a selector that matches exactly those values.
pub(super) fn escape_patterns(literals: &Node) -> Node {
    let patterns = literals.entries().map(|(key, literal)| {
        // A hyphen is special only inside a character class.
        let pattern = regex::escape(&yaml::to_plain_string(literal)).replace(r"\-", "-");
        (key.clone(), pattern.into())
    });
    patterns.collect()
}

fn to_node(reference: &ObjectRef) -> Node {
    let fields = Node::from_iter([
        ("group", reference.group.clone().into()),
        ("kind", reference.kind.clone().into()),
        ("name", reference.name.clone().into()),
        ("namespace", reference.namespace.clone().into()),
    ]);
    copy_fields(&fields, &IDENTITY_KEYS)
}
