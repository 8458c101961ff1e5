//! Expands kustomize's `vars` in a source value, as kustomize will after the function has run.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::context::PassContext;
use crate::engine::model::ReadError;
use crate::jsonpath::JsonPath;
use crate::krm::{LookupResult, ResourceId, ResourceIndex, Variable};
use crate::rules;
use crate::yaml::{Node, NodePath, Text, to_plain_string};

/// Expands the variables in those fields of `object` whose paths `is_read` accepts. `id` is the
/// identity of `object`.
pub(super) fn expand_variables(
    context: &PassContext,
    id: &ResourceId,
    object: &mut Node,
    is_read: impl Fn(&NodePath) -> bool,
    mut get_final_name: impl FnMut(ResourceIndex) -> Result<Text, ReadError>,
) -> Result<(), ReadError> {
    let config = context.options().build.get_reference_config();
    if config.variables.is_empty() {
        return Ok(());
    }
    let mut paths = Vec::new();
    for field in &config.variable_fields {
        for path in field.find_paths(id, object) {
            let children = object
                .get_by_path(&path)
                .into_iter()
                .flat_map(Node::children);
            paths.extend(children.map(|(segment, _)| path.join_segments(&[segment])));
            paths.push(path);
        }
    }
    paths.sort();
    paths.dedup();
    for path in paths.into_iter().filter(is_read) {
        let Some(node) = object.get_by_path_mut(&path) else {
            continue;
        };
        if let Some(text) = node.as_text().cloned() {
            node.set(expand_text(&text, |name| {
                let variable = config.variables.get(name);
                let value = variable
                    .map(|variable| read_variable(context, name, variable, &mut get_final_name));
                value.transpose()
            })?);
        }
    }
    Ok(())
}

/// Replaces each `$(NAME)` that `get_value` knows, and each `$$` with `$`. A text that is one
/// reference becomes that value, with its type.
fn expand_text<Error>(
    text: &str,
    mut get_value: impl FnMut(&str) -> Result<Option<Node>, Error>,
) -> Result<Node, Error> {
    let mut expanded = String::new();
    let mut remainder = text;
    while let Some((literal, after_dollar)) = remainder.split_once('$') {
        expanded += literal;
        let reference = after_dollar
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(')'));
        let Some((name, after_reference)) = reference else {
            expanded.push('$');
            remainder = after_dollar.strip_prefix('$').unwrap_or(after_dollar);
            continue;
        };
        match get_value(name)? {
            Some(value) if text.len() == "$()".len() + name.len() => return Ok(value),
            Some(value) => expanded += &to_plain_string(&value),
            None => expanded += &format!("$({name})"),
        }
        remainder = after_reference;
    }
    Ok((expanded + remainder).into())
}

/// Returns the value of `variable`. Fails unless it is certain to be the one that kustomize uses.
fn read_variable(
    context: &PassContext,
    name: &str,
    variable: &Variable,
    get_final_name: &mut impl FnMut(ResourceIndex) -> Result<Text, ReadError>,
) -> Result<Node, ReadError> {
    let build_error = |reason: &str| {
        Diagnostic::error(format!(
            "cannot expand the kustomize variable `$({name})` in the source"
        ))
        .with_kind(DiagnosticKind::NotFound)
        .with_note(reason)
        .with_help("read the field that the variable refers to, or run `krm-splice build`")
    };
    let result = variable
        .object
        .as_ref()
        .map(|reference| context.lookup.find(reference, &ResourceId::default()));
    let Some(LookupResult::Found(index)) = result else {
        return Err(build_error("its `objref` is not in the local files of the build").into());
    };
    let resource = &context.resources[index];
    match variable.field_path.as_str() {
        "metadata.name" => return Ok(get_final_name(index)?.into()),
        "metadata.namespace" => return Ok(resource.id.namespace.clone().into()),
        _ => {}
    }
    let config = context.options().build.get_reference_config();
    let path = JsonPath::parse(&variable.field_path);
    let matches = path.map_or_default(|path| path.select(&resource.node));
    let [matched] = &matches[..] else {
        return Err(build_error("its `fieldPath` does not select one field").into());
    };
    let is_final = !resource.id.is_secret()
        && !context.assignments.contains_key(&index)
        && !rules::has_rules(resource)
        && !config.is_name_reference(resource, &matched.path);
    if !is_final || matched.node.is_collection() {
        let id = &resource.id;
        return Err(
            build_error(&format!("its value in {id} is secret, or may still change")).into(),
        );
    }
    Ok(matched.node.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expand_text_replaces_known_variables_and_escapes() {
        let cases: [(&str, Node); 5] = [
            ("$(PORT)", 80_usize.into()),
            ("db:$(PORT)/$(OTHER)", "db:80/$(OTHER)".into()),
            ("$$(PORT)", "$(PORT)".into()),
            ("$(PORT", "$(PORT".into()),
            ("$x $", "$x $".into()),
        ];
        for (text, expected) in cases {
            let get_value = |name: &str| Ok::<_, !>((name == "PORT").then(|| 80_usize.into()));
            assert_eq!(expand_text(text, get_value), Ok(expected), "{text}");
        }
    }
}
