//! `krm-splice explain`: prints each target field with its sources, value and layer, as a table,
//! as JSON or as a Mermaid flowchart.

use std::collections::HashMap;

use serde_json::json;

use super::args::{ExplainArgs, ExplainFormat};
use super::{build_input, input, output};
use crate::diagnostic::Diagnostics;
use crate::engine::{EngineOutput, TraceEntry, TraceSource};
use crate::yaml;

const TABLE_HEADER: [&str; 5] = ["TARGET", "FIELD", "SOURCE", "VALUE", "LAYER"];
/// The number of characters after which the table truncates a value.
const MAX_VALUE_LENGTH: usize = 48;

/// Runs the command.
pub(super) fn run(args: &ExplainArgs) -> Result<(), Diagnostics> {
    let engine_output = match build_input::build_with_trace(&args.input)? {
        Some(build) => EngineOutput {
            diagnostics: build.warnings,
            found_rules: build.found_rules,
            trace: build.trace,
            ..EngineOutput::default()
        },
        None => {
            let snapshot_files = args.input.flags.to_run_options().observed;
            let loaded = input::load_input(&args.input, &snapshot_files)?;
            input::evaluate_with_trace(&args.input, loaded)?
        }
    };
    let mut warnings = engine_output.diagnostics.into_result()?;
    if !engine_output.found_rules {
        warnings.push(input::build_no_rules_error().into_warning());
    }
    output::print_diagnostics(&warnings);

    let trace = &engine_output.trace;
    match args.format {
        ExplainFormat::Text => output::print_table(TABLE_HEADER, trace.iter().map(to_table_row)),
        ExplainFormat::Json => output::print_json(&trace.iter().map(to_json).collect::<Vec<_>>()),
        ExplainFormat::Mermaid => output::print(format_flowchart(trace)),
    }
}

fn to_table_row(entry: &TraceEntry) -> [String; 5] {
    let sources: Vec<_> = entry
        .sources
        .iter()
        .map(|TraceSource { name, path }| format!("{name} {path}").trim_end().to_owned())
        .collect();
    let value = match &entry.value {
        Some(value) => yaml::to_json(value),
        None => format!("({})", entry.state.as_str()),
    };
    [
        entry.target.to_string(),
        format_field(entry),
        sources.join(", "),
        truncate_value(value),
        format_layer(entry),
    ]
}

/// Formats the layer of the rule, followed by the layer that overrides it if there is one.
fn format_layer(entry: &TraceEntry) -> String {
    let layer = entry.layer.as_deref().unwrap_or("-");
    match &entry.overriding_layer {
        Some(overriding_layer) => format!("{layer}, overridden by {overriding_layer}"),
        None => layer.into(),
    }
}

fn truncate_value(mut value: String) -> String {
    if let Some((offset, _)) = value.char_indices().nth(MAX_VALUE_LENGTH) {
        value.replace_range(offset.., "...");
    }
    value
}

/// Formats the target field of `entry`, followed by its token if it has one.
fn format_field(entry: &TraceEntry) -> String {
    match &entry.token {
        Some(token) => format!("{} {token}", entry.field),
        None => entry.field.clone(),
    }
}

fn to_json(entry: &TraceEntry) -> serde_json::Value {
    let sources: Vec<_> = entry
        .sources
        .iter()
        .map(|TraceSource { name, path }| json!({"source": name, "path": path}))
        .collect();
    // A value that serde_json cannot represent is written as a string.
    let value = serde_json::to_value(&entry.value)
        .unwrap_or_else(|_| entry.value.as_ref().map(yaml::to_json).into());
    json!({
        "target": {
            "apiVersion": entry.target.api_version,
            "kind": entry.target.kind,
            "namespace": entry.target.namespace,
            "name": entry.target.name,
        },
        "field": entry.field,
        "token": entry.token,
        "sources": sources,
        "state": entry.state.as_str(),
        "value": value,
        "layer": entry.layer,
        "overriddenBy": entry.overriding_layer,
    })
}

/// Formats a flowchart with an edge from each source to each of its targets.
fn format_flowchart(trace: &[TraceEntry]) -> String {
    let mut flowchart = Flowchart::new();
    for entry in trace {
        for TraceSource { name, path } in &entry.sources {
            let label = format!("{path} to {}", format_field(entry));
            flowchart.add_edge(name, &entry.target.to_string(), label.trim_start());
        }
    }
    flowchart.text
}

/// A Mermaid flowchart that declares each node before its first edge.
struct Flowchart {
    text: String,
    node_ids: HashMap<String, usize>,
}

impl Flowchart {
    fn new() -> Self {
        Self {
            text: "flowchart LR\n".into(),
            node_ids: HashMap::new(),
        }
    }

    fn add_edge(&mut self, source: &str, target: &str, label: &str) {
        let source_id = self.ensure_node(source);
        let target_id = self.ensure_node(target);
        let label = escape_label(label);
        self.text += &format!("  n{source_id} -->|\"{label}\"| n{target_id}\n");
    }

    /// Returns the ID of the node `name`, and declares the node if it is new.
    fn ensure_node(&mut self, name: &str) -> usize {
        if let Some(&node_id) = self.node_ids.get(name) {
            return node_id;
        }
        let node_id = self.node_ids.len();
        self.node_ids.insert(name.into(), node_id);
        self.text += &format!("  n{node_id}[\"{}\"]\n", escape_label(name));
        node_id
    }
}

/// Replaces each character that Mermaid, Markdown or HTML could interpret with an entity code.
fn escape_label(label: &str) -> String {
    let mut escaped = String::with_capacity(label.len());
    let mut characters = label.chars().peekable();
    while let Some(character) = characters.next() {
        // In Mermaid, `$$` starts a formula.
        let is_single_dollar = character == '$' && characters.peek() != Some(&'$');
        if character.is_alphanumeric() || " ./-[]".contains(character) || is_single_dollar {
            escaped.push(character);
        } else {
            escaped += &format!("#{};", u32::from(character));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_label_encodes_markup() {
        for (label, expected) in [
            ("$.spec.ports[0] a/b-é", "$.spec.ports[0] a/b-é"),
            ("\"<b>\"", "#34;#60;b#62;#34;"),
            ("$$x$$", "#36;$x#36;$"),
            ("a\n#", "a#10;#35;"),
        ] {
            assert_eq!(escape_label(label), expected);
        }
    }

    #[test]
    fn truncate_value_counts_characters() {
        let longest_value = "é".repeat(MAX_VALUE_LENGTH);
        assert_eq!(truncate_value(longest_value.clone()), longest_value);
        let truncated = truncate_value(format!("{longest_value}x"));
        assert_eq!(truncated, format!("{longest_value}..."));
    }

    #[test]
    fn add_edge_declares_each_node_once() {
        let mut flowchart = Flowchart::new();
        flowchart.add_edge("a", "b", "first");
        flowchart.add_edge("b", "a", "second");
        let expected = r#"flowchart LR
  n0["a"]
  n1["b"]
  n0 -->|"first"| n1
  n1 -->|"second"| n0
"#;
        assert_eq!(flowchart.text, expected);
    }
}
