//! History does not matter: after the same edits to an authored stream and to its rendering, both
//! render to the same resources, or the rendered one fails. Harmless edits never make it fail.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

use crate::support::{check_property, parse_documents, render_stream};

/// The values of the source fields. Some equal literal text of the target, and each other.
const HOSTS: &[&str] = &["db", "db.example.org", "x", "9000", "${port}", "é \"q\" #"];
const PORTS: &[u16] = &[80, 5432, 9000];

/// One way to write fields of the target. Each has fields of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    TokensEverywhere,
    KptAnnotation,
    KptMutationObject,
    SpliceToken,
    Template,
    EmbeddedToken,
    EmbeddedValue,
    CreatedElement,
    TypedPlaceholder,
    FilterOnPlaceholder,
    SecretToken,
    SecretDocument,
    Segments,
    AppendToList,
    OptionalSource,
    TokenInKey,
    TokenInName,
    Variables,
}

const FEATURES: &[Feature] = &[
    Feature::TokensEverywhere,
    Feature::KptAnnotation,
    Feature::KptMutationObject,
    Feature::SpliceToken,
    Feature::Template,
    Feature::EmbeddedToken,
    Feature::EmbeddedValue,
    Feature::CreatedElement,
    Feature::TypedPlaceholder,
    Feature::FilterOnPlaceholder,
    Feature::SecretToken,
    Feature::SecretDocument,
    Feature::Segments,
    Feature::AppendToList,
    Feature::OptionalSource,
    Feature::TokenInKey,
    Feature::TokenInName,
    Feature::Variables,
];

#[derive(Clone, Debug)]
enum Edit {
    InsertFlag,
    ReverseVariables,
    RenameContainer,
    ChangeOtherLine,
    AddLineWithToken,
    AddSecretLine,
    AddEmbeddedKey,
    AddRule,
    ChangeLiteralText,
    AppendToValue,
    DeleteVariable(Index),
    RotateArguments,
    RemoveRule(Index),
    ChangeCreatedName,
}

impl Edit {
    /// Whether the second render must succeed after this edit.
    fn is_harmless(&self) -> bool {
        !matches!(
            self,
            Self::ChangeLiteralText
                | Self::AppendToValue
                | Self::DeleteVariable(_)
                | Self::RotateArguments
                | Self::RemoveRule(_)
        )
    }
}

const SOURCE: usize = 0;
const WIDGET: usize = 1;
const SECRET: usize = 2;
const RULES: &str = "krm-splice.dev/substitutions";

#[test]
fn rerender_after_edits_equals_first_render_or_fails() {
    let source_values = || (select(HOSTS), select(PORTS));
    let cases = (
        subsequence(FEATURES, 1..=FEATURES.len()),
        source_values(),
        source_values(),
        prop::collection::vec(arbitrary_edit(), 0..4),
    );
    check_property(cases, |(features, old_values, (host, port), edits)| {
        let mut authored = build_resources(&features, old_values.0, old_values.1);
        let first_output = render_stream(&to_stream(&authored));
        prop_assert_eq!(&render_stream(&first_output), &first_output);
        let mut rendered = parse_documents(&first_output);

        for resources in [&mut authored, &mut rendered] {
            for edit in &edits {
                apply_edit(edit, resources);
            }
            resources[SOURCE]["spec"] = json!({"host": host, "port": port});
        }
        let Ok(expected) = krm_splice::render(&to_stream(&authored)) else {
            return Ok(());
        };
        match krm_splice::render(&to_stream(&rendered)) {
            Ok(actual) => prop_assert_eq!(parse_values(&actual), parse_values(&expected)),
            // A value that is also literal text can make a move ambiguous.
            Err(_) if old_values.0 == "9000" || old_values.1 == 9000 => {}
            Err(error) => prop_assert!(!edits.iter().all(Edit::is_harmless), "{error}"),
        }
        Ok(())
    });
}

/// Parses `stream` and its embedded YAML, in which a scalar keeps the quotes that an earlier value
/// needed. The record is left out, since it has the last value of a field that needed no entry.
fn parse_values(stream: &str) -> Vec<Value> {
    let mut resources = parse_documents(stream);
    let embedded = &mut resources[WIDGET]["spec"]["app.yaml"];
    *embedded = parse_documents(&get_text(embedded)).remove(0);
    for resource in &mut resources {
        if let Some(Value::Object(annotations)) = resource.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| !key.contains("rendered"));
        }
    }
    resources
}

fn arbitrary_edit() -> impl Strategy<Value = Edit> {
    let fixed_edits = vec![
        Edit::InsertFlag,
        Edit::ReverseVariables,
        Edit::RenameContainer,
        Edit::ChangeOtherLine,
        Edit::AddLineWithToken,
        Edit::AddSecretLine,
        Edit::AddEmbeddedKey,
        Edit::AddRule,
        Edit::ChangeLiteralText,
        Edit::AppendToValue,
        Edit::RotateArguments,
        Edit::ChangeCreatedName,
    ];
    prop_oneof![
        6 => select(fixed_edits),
        1 => any::<Index>().prop_map(Edit::DeleteVariable),
        1 => any::<Index>().prop_map(Edit::RemoveRule),
    ]
}

fn to_stream(resources: &[Value]) -> String {
    let documents: Vec<String> = resources.iter().map(Value::to_string).collect();
    documents.join("\n---\n") + "\n"
}

/// Returns a rule that reads the source field `key`, with the other keys of `fields`.
fn build_rule(key: &str, mut fields: Value) -> Value {
    fields["sourceRef"] = json!({"kind": "Source", "name": "s"});
    fields["sourcePath"] = json!(format!("$.spec.{key}"));
    fields
}

fn append_rule(resource: &mut Value, annotation: &str, rule: Value) {
    let annotations = &mut resource["metadata"]["annotations"];
    let rules = annotations[annotation].as_str().unwrap_or_default();
    annotations[annotation] = json!(format!("{rules}- {rule}\n"));
}

fn build_resources(features: &[Feature], host: &str, port: u16) -> Vec<Value> {
    let mut resources = vec![
        json!({"kind": "Source", "metadata": {"name": "s"}, "spec": {"host": host, "port": port}}),
        json!({"kind": "Widget", "metadata": {"name": "w"}, "spec": {
            "containers": [{
                "name": "web",
                "args": ["--cache", "9000"],
                "env": [{"name": "MODE", "value": "fast"}],
            }],
            "conf": "listen 9000\n",
            "url": "none",
            "app.yaml": "size: 1\n",
        }}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "k"}, "stringData": {
            "dsn": "user admin\n",
        }}),
    ];
    for feature in features {
        add_feature(*feature, &mut resources);
    }
    resources
}

fn add_feature(feature: Feature, resources: &mut Vec<Value>) {
    let widget_ref = json!({"kind": "Widget", "name": "w"});
    let widget = &mut resources[WIDGET];
    match feature {
        Feature::TokensEverywhere => {
            append_rule(
                widget,
                RULES,
                build_rule("host", json!({"token": "${host}"})),
            );
            append_rule(
                widget,
                RULES,
                build_rule("port", json!({"token": "${port}"})),
            );
            widget["spec"]["url"] = json!("pg://${host}:${port}/shop");
            append_text(&mut widget["spec"]["conf"], "upstream ${host}\nretries 3\n");
            let container = &mut widget["spec"]["containers"][0];
            for argument in ["--port", "${port}", "--db=${host}:${port}/main"] {
                push(&mut container["args"], json!(argument));
            }
            push(
                &mut container["env"],
                json!({"name": "PORT", "value": "${port}"}),
            );
        }
        Feature::KptAnnotation => {
            let rule = build_rule("host", json!({"targetPath": "$.spec.kpt", "token": "KPT"}));
            append_rule(widget, "config.kubernetes.io/apply-time-mutation", rule);
            widget["spec"]["kpt"] = json!("<KPT>");
        }
        Feature::KptMutationObject => {
            widget["spec"]["object"] = json!("(OBJECT)");
            let rule = build_rule(
                "port",
                json!({"targetPath": "$.spec.object", "token": "OBJECT"}),
            );
            resources.push(json!({
                "apiVersion": "fn.kpt.dev/v1alpha1", "kind": "ApplyTimeMutation",
                "metadata": {"name": "mutation"},
                "spec": {"targetRef": widget_ref, "substitutions": [rule]},
            }));
        }
        Feature::SpliceToken => {
            widget["spec"]["spliced"] = json!("SPLICED");
            let rule = build_rule("port", json!({"targetRef": widget_ref, "token": "SPLICED"}));
            resources.push(json!({
                "apiVersion": "krm-splice.dev/v1alpha1", "kind": "Splice",
                "metadata": {"name": "splice"}, "spec": {"substitutions": [rule]},
            }));
        }
        Feature::Template => {
            let metadata = &mut widget["metadata"];
            metadata["labels"] = json!({"kluctl.io/template": "true"});
            metadata["annotations"]["object.matrix.kluctl.io/s"] =
                json!("ref: {kind: Source, name: s}");
            widget["spec"]["template"] = json!(
                "{% if matrix.s.spec.port > 80 %}high\n{% endif %}at {{ matrix.s.spec.host }};\n"
            );
        }
        Feature::EmbeddedToken => {
            append_text(&mut widget["spec"]["app.yaml"], "peer: to INNER\n");
            let fields = json!({
                "targetPath": "$.spec['app.yaml']", "targetInnerPath": "$.peer", "token": "INNER",
            });
            append_rule(widget, RULES, build_rule("host", fields));
        }
        Feature::EmbeddedValue => {
            widget["spec"]["app.json"] = json!("{\"name\": \"tbd\"}");
            let fields = json!({"targetPath": "$.spec['app.json']", "targetInnerPath": "$.name"});
            append_rule(widget, RULES, build_rule("port", fields));
        }
        Feature::CreatedElement => {
            let path = "$.spec.containers[0].mounts[?(@.name=='CREATED')].value";
            append_rule(
                widget,
                RULES,
                build_rule("host", json!({"targetPath": path, "create": true})),
            );
        }
        Feature::TypedPlaceholder => {
            widget["spec"]["count"] = json!(0);
            append_rule(
                widget,
                RULES,
                build_rule("host", json!({"targetPath": "$.spec.count"})),
            );
        }
        Feature::FilterOnPlaceholder => {
            widget["spec"]["peers"] = json!(["other", "tbd"]);
            let fields = json!({"targetPath": "$.spec.peers[?(@=='tbd')]"});
            append_rule(widget, RULES, build_rule("host", fields));
        }
        Feature::Segments => {
            widget["spec"]["address"] = json!("first|second");
            for (key, index) in [("host", 0), ("port", -1)] {
                let fields =
                    json!({"targetPath": "$.spec.address", "delimiter": "|", "index": index});
                append_rule(widget, RULES, build_rule(key, fields));
            }
        }
        Feature::AppendToList => {
            widget["spec"]["ranges"] = json!(["local"]);
            let fields = json!({"targetPath": "$.spec.ranges", "transform": "current + [value]"});
            append_rule(widget, RULES, build_rule("host", fields));
        }
        Feature::OptionalSource => {
            widget["spec"]["proxy"] = json!("direct");
            let mut rule = build_rule("host", json!({"targetPath": "$.spec.proxy"}));
            rule["sourceRef"]["optional"] = json!(true);
            append_rule(widget, RULES, rule);
        }
        Feature::TokenInKey => {
            widget["spec"]["routes"] = json!({"to-KEY": {"KEY": "via KEY"}, "other": {}});
            append_rule(widget, RULES, build_rule("port", json!({"token": "KEY"})));
        }
        Feature::TokenInName => {
            let mut account = json!({
                "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app-NAME"},
            });
            append_rule(
                &mut account,
                RULES,
                build_rule("port", json!({"token": "NAME"})),
            );
            resources.push(account);
            resources.push(json!({
                "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"},
                "spec": {"serviceAccountName": "app-NAME"},
            }));
        }
        Feature::Variables => {
            widget["spec"]["variables"] =
                json!({"at-$(PEER)": "$(PEER), not $$(PEER) or $(OTHER)"});
            resources.push(json!({
                "apiVersion": "krm-splice.dev/v1alpha1", "kind": "Splice",
                "metadata": {"name": "variables"},
                "spec": {"variables": {
                    "syntax": "kustomize", "values": {"PEER": build_rule("host", json!({}))},
                }},
            }));
        }
        Feature::SecretToken => {
            let secret = &mut resources[SECRET];
            append_text(
                &mut secret["stringData"]["dsn"],
                "url pg://hunter2@HOST/shop\n",
            );
            let fields = json!({"targetPath": "$.stringData.dsn", "token": "HOST"});
            append_rule(secret, RULES, build_rule("host", fields));
        }
        Feature::SecretDocument => {
            let secret = &mut resources[SECRET];
            secret["stringData"]["users.yaml"] = json!("one: at PORT\ntwo: at PORT\n");
            let fields = json!({
                "targetPath": "$.stringData['users.yaml']", "targetInnerPath": "$.*", "token": "PORT",
            });
            append_rule(secret, RULES, build_rule("port", fields));
        }
    }
}

/// Applies `edit` in the same way to authored and to rendered resources.
fn apply_edit(edit: &Edit, resources: &mut [Value]) {
    let widget = &mut resources[WIDGET];
    let container = &mut widget["spec"]["containers"][0];
    match edit {
        Edit::InsertFlag => get_items(&mut container["args"]).insert(0, json!("--verbose")),
        Edit::ReverseVariables => get_items(&mut container["env"]).reverse(),
        Edit::RenameContainer => append_text(&mut container["name"], "-2"),
        Edit::RotateArguments => get_items(&mut container["args"]).rotate_left(1),
        Edit::DeleteVariable(index) => {
            let variables = get_items(&mut container["env"]);
            if !variables.is_empty() {
                variables.remove(index.index(variables.len()));
            }
        }
        Edit::AppendToValue => {
            for variable in get_items(&mut container["env"]) {
                variable["value"] = json!(format!("{}0", get_text(&variable["value"])));
            }
        }
        Edit::ChangeOtherLine => {
            replace_text(&mut widget["spec"]["conf"], "listen", "# note\nbind")
        }
        Edit::AddLineWithToken => append_text(&mut widget["spec"]["conf"], "backup ${port};\n"),
        Edit::ChangeLiteralText => append_text(&mut widget["spec"]["url"], "?ssl=on"),
        Edit::AddEmbeddedKey => replace_text(&mut widget["spec"]["app.yaml"], "size: 1", "size: 2"),
        Edit::AddSecretLine => {
            replace_text(
                &mut resources[SECRET]["stringData"]["dsn"],
                "user",
                "# note\nuser",
            );
        }
        Edit::AddRule => {
            widget["spec"]["added"] = json!("with ADDED");
            let rule = build_rule("port", json!({"token": "ADDED", "optional": true}));
            append_rule(widget, RULES, rule);
        }
        Edit::ChangeCreatedName => {
            if let Some(rules) =
                widget.pointer_mut("/metadata/annotations/krm-splice.dev~1substitutions")
            {
                replace_text(rules, "CREATED", "RENAMED");
            }
        }
        Edit::RemoveRule(index) => remove_rule(widget, index),
    }
}

/// Removes a rule that has a token or creates a field. Other rules leave nothing to restore, so
/// their last value counts as authored.
fn remove_rule(resource: &mut Value, index: &Index) {
    let rules = get_text(&resource["metadata"]["annotations"][RULES]);
    let mut lines: Vec<&str> = rules.lines().collect();
    if !lines.is_empty() {
        let removed = lines.remove(index.index(lines.len()));
        if removed.contains("\"token\"") || removed.contains("\"create\"") {
            let remaining: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
            resource["metadata"]["annotations"][RULES] = json!(remaining);
        }
    }
}

fn get_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn append_text(value: &mut Value, suffix: &str) {
    *value = json!(get_text(value) + suffix);
}

fn replace_text(value: &mut Value, old: &str, new: &str) {
    *value = json!(get_text(value).replace(old, new));
}

fn get_items(list: &mut Value) -> &mut Vec<Value> {
    list.as_array_mut().unwrap()
}

fn push(list: &mut Value, item: Value) {
    get_items(list).push(item);
}
