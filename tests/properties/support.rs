//! The property runner, and helpers that build, render and parse streams.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use serde::Deserialize;
use serde_json::{Value, json};

/// Checks `property` on values from `strategy`, with a fixed seed by default.
///
/// `PROPTEST_CASES` sets the number of cases, and `PROPTEST_RNG_SEED` sets the seed.
pub fn check_property<S: Strategy>(strategy: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if let Err(failure) = TestRunner::new(config).run(&strategy, property) {
        panic!("{failure}");
    }
}

/// Renders `stream`, and panics if that fails.
pub fn render_stream(stream: &str) -> String {
    krm_splice::render(stream)
        .unwrap_or_else(|error| panic!("{error}\n--- for this input:\n{stream}"))
}

/// Parses each document of `stream` with a third-party parser, and resolves its merge keys.
pub fn parse_documents(stream: &str) -> Vec<Value> {
    let mut documents = Vec::new();
    for deserializer in serde_yaml::Deserializer::from_str(stream) {
        let mut document = serde_yaml::Value::deserialize(deserializer)
            .unwrap_or_else(|error| panic!("{error}\n{stream}"));
        document.apply_merge().unwrap();
        documents.push(serde_json::to_value(document).unwrap());
    }
    documents
}

/// Serializes `value` as JSON that is also valid YAML.
///
/// This escapes the characters that are allowed in a JSON string but not in a YAML file.
pub fn to_yaml_safe_json(value: &Value) -> String {
    let mut json = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                json.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => json.push(character),
        }
    }
    json
}

/// Builds a stream of two documents: a `Splice` with `rules`, and the `Widget` that they target.
///
/// `target_body` is the YAML that follows the metadata of the `Widget`, which is named `target`.
pub fn build_splice_stream(target_body: &str, rules: impl IntoIterator<Item = Value>) -> String {
    let mut targeted_rules = Vec::new();
    for mut rule in rules {
        rule["targetRef"] = json!({"kind": "Widget", "name": "target"});
        targeted_rules.push(rule);
    }
    let substitutions = to_yaml_safe_json(&targeted_rules.into());
    format!(
        "apiVersion: krm-splice.dev/v1alpha1\n\
         kind: Splice\n\
         metadata: {{name: config}}\n\
         spec: {{substitutions: {substitutions}}}\n\
         ---\n\
         kind: Widget\n\
         metadata:\n  name: target\n\
         {target_body}"
    )
}
