//! Converts diagnostics to the `results` of a ResourceList, which kpt prints and stores.

use crate::diagnostic::{Diagnostic, ResourceLocator, Severity, select_reported_diagnostics};
use crate::yaml::Node;

/// Converts the diagnostics that the terminal output would show, in the same order.
pub fn to_results(diagnostics: &[Diagnostic]) -> Vec<Node> {
    select_reported_diagnostics(diagnostics)
        .map(to_result)
        .collect()
}

fn to_result(diagnostic: &Diagnostic) -> Node {
    // A result has no field for a help text.
    let message = match &diagnostic.help {
        Some(help) => format!("{}; {help}", diagnostic.message),
        None => diagnostic.message.clone(),
    };
    let severity = match diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    };
    let mut result = Node::from_iter([("message", message.into()), ("severity", severity.into())]);
    let Some(resource) = &diagnostic.resource else {
        return result;
    };

    set_resource_ref(&mut result, resource);
    if let Some(field) = &diagnostic.field {
        let path = field.trim_start_matches("$.");
        result.entry("field").entry("path").set(path);
    }
    if let Some(path) = &resource.file {
        let file = result.entry("file");
        file.entry("path").set(path.as_str());
        file.entry("index")
            .set(resource.index_in_file.unwrap_or_default());
    }
    result
}

/// Sets `resourceRef` of `result` to the non-empty identity fields of `resource`.
fn set_resource_ref(result: &mut Node, resource: &ResourceLocator) {
    let fields = [
        ("apiVersion", &resource.api_version),
        ("kind", &resource.kind),
        ("name", &resource.name),
        ("namespace", &resource.namespace),
    ];
    for (key, value) in fields {
        if !value.is_empty() {
            result.entry("resourceRef").entry(key).set(value.as_str());
        }
    }
}
