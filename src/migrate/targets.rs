//! Converts the `targets` of one replacement to target descriptions.

use std::collections::HashSet;
use std::ptr;

use super::field_path::{DEFAULT_FIELD_PATH, PathRole, TranslatedPath, translate_path};
use super::selection::{IDENTITY_KEYS, LayerObjects, METADATA_KEYS, copy_fields};
use super::transform::{FieldOptions, WrittenField};
use super::yaml_file::get_field;
use crate::compose::get_list;
use crate::diagnostic::Diagnostic;
use crate::formats::Format;
use crate::jsonpath::JsonPath;
use crate::krm::Resource;
use crate::yaml::{self, Node, PathSegment};

/// Everything that a target description has besides its `targetPath`.
#[derive(Clone, PartialEq)]
pub(super) struct TargetSettings {
    pub selector: Node,
    exclusions: Vec<Node>,
    inner_path: Option<String>,
    /// The `targetFormat`, if the key of the field does not imply it.
    format: Option<&'static str>,
    pub options: FieldOptions,
    /// Whether the selector matches nothing in some build.
    pub is_optional: bool,
}

/// One field path of one target.
pub(super) struct TargetField<'a> {
    pub settings: TargetSettings,
    pub path: String,
    /// The fields that kustomize writes, in all builds.
    pub written_fields: Vec<WrittenField<'a>>,
}

/// Returns a [`TargetField`] for each field path of `target`. `builds` has the objects of each
/// layer that the replacement is applied to.
pub(super) fn convert_target<'a>(
    target: &Node,
    builds: &[LayerObjects<'a>],
) -> Result<Vec<TargetField<'a>>, Diagnostic> {
    let select = get_field(target, "select").cloned().unwrap_or_default();
    let selector = copy_fields(&select, &[&IDENTITY_KEYS[..], &METADATA_KEYS].concat());
    let selector = remove_redundant_version(selector, builds)?;
    let exclusions = convert_rejections(get_list(target, "reject"));

    let mut objects = Vec::new();
    let mut is_optional = false;
    for build in builds {
        let selected_objects = select_objects(build, &selector, &exclusions)?;
        is_optional |= selected_objects.is_empty();
        objects.extend(selected_objects);
    }

    let listed_paths = get_list(target, "fieldPaths").iter();
    let mut field_paths: Vec<&str> = listed_paths.filter_map(Node::as_str).collect();
    if field_paths.is_empty() {
        field_paths.push(DEFAULT_FIELD_PATH);
    }
    let options = FieldOptions::read(target);
    let mut target_fields = Vec::new();
    for field_path in field_paths {
        let nodes = objects.iter().map(|object| object.node.clone()).collect();
        let translated = translate_path(field_path, PathRole::Target, nodes)?;
        let written_fields = find_written_fields(&objects, &translated, &options);
        let settings = TargetSettings {
            selector: selector.clone(),
            exclusions: exclusions.clone(),
            inner_path: translated.inner_path.map(|path| path.as_str().into()),
            format: written_fields.first().and_then(find_required_format),
            options: options.clone(),
            is_optional,
        };
        target_fields.push(TargetField {
            settings,
            path: translated.path.as_str().into(),
            written_fields,
        });
    }
    Ok(target_fields)
}

/// Returns the description of `fields`, which must be non-empty and have equal settings.
pub(super) fn build_description(fields: &[TargetField]) -> Node {
    let settings = &fields[0].settings;
    let mut description = Node::from_iter([("targetSelector", settings.selector.clone())]);
    let mut set_field = |key: &str, value: Node| description.entry(key).set(value);
    if !settings.exclusions.is_empty() {
        set_field("exclude", settings.exclusions.clone().into());
    }
    let paths = fields.iter().map(|field| Node::from(field.path.as_str()));
    match fields {
        [field] => set_field("targetPath", field.path.as_str().into()),
        _ => set_field("targetPath", Vec::from_iter(paths).into()),
    }
    if let Some(inner_path) = &settings.inner_path {
        set_field("targetInnerPath", inner_path.as_str().into());
    }
    if let Some(format) = settings.format {
        set_field("targetFormat", format.into());
    }
    if !settings.options.delimiter.is_empty() {
        set_field("delimiter", settings.options.delimiter.as_str().into());
        set_field("index", settings.options.index.into());
    }
    if settings.options.create {
        set_field("create", true.into());
    }
    if settings.is_optional {
        set_field("optional", true.into());
    }
    description
}

/// Removes the `version` of `selector` if it selects the same objects without it.
fn remove_redundant_version(selector: Node, builds: &[LayerObjects]) -> Result<Node, Diagnostic> {
    let mut any_version = selector.clone();
    if any_version.remove("version").is_none() {
        return Ok(selector);
    }
    for build in builds {
        if build.select(&any_version)?.len() != build.select(&selector)?.len() {
            return Ok(selector);
        }
    }
    Ok(any_version)
}

/// Returns the `exclude` selectors for `rejections`. kustomize tests the identity fields of a
/// rejection separately from its label and annotation selectors.
fn convert_rejections(rejections: &[Node]) -> Vec<Node> {
    let mut exclusions = Vec::new();
    for rejection in rejections {
        exclusions.push(copy_fields(rejection, &IDENTITY_KEYS));
        exclusions.push(copy_fields(rejection, &METADATA_KEYS));
    }
    exclusions.retain(|exclusion| exclusion.child_count() > 0);
    exclusions
}

fn select_objects<'a>(
    build: &LayerObjects<'a>,
    selector: &Node,
    exclusions: &[Node],
) -> Result<Vec<&'a Resource>, Diagnostic> {
    let mut excluded_objects = HashSet::new();
    for exclusion in exclusions {
        excluded_objects.extend(build.select(exclusion)?.into_iter().map(ptr::from_ref));
    }
    let mut objects = build.select(selector)?;
    objects.retain(|object| !excluded_objects.contains(&ptr::from_ref(*object)));
    Ok(objects)
}

fn find_written_fields<'a>(
    objects: &[&'a Resource],
    translated: &TranslatedPath,
    options: &FieldOptions,
) -> Vec<WrittenField<'a>> {
    let mut written_fields = Vec::new();
    for object in objects {
        for field in translated.path.select(&object.node) {
            let inner_path = translated.inner_path.as_ref();
            let embedded_value = inner_path.and_then(|path| read_embedded_value(&field.node, path));
            written_fields.push(WrittenField {
                object_id: &object.id,
                field,
                options: options.clone(),
                embedded_value,
            });
        }
    }
    written_fields
}

/// Returns a value at `inner_path` in the YAML or JSON text of `field`.
fn read_embedded_value(field: &Node, inner_path: &JsonPath) -> Option<Node> {
    let document = yaml::parse_single_document(field.as_str()?).ok()?;
    Some(inner_path.select(&document).pop()?.node)
}

/// Returns `yaml` if `written` is an embedded document whose key suggests another format than the
/// YAML or JSON that kustomize has parsed.
fn find_required_format(written: &WrittenField) -> Option<&'static str> {
    let key = written.field.path.last().and_then(PathSegment::as_key)?;
    let is_implied = matches!(
        Format::get_default_for(key),
        Some(Format::Yaml | Format::Json)
    );
    if written.embedded_value.is_none() || is_implied {
        return None;
    }
    Some("yaml")
}
