//! After a patch inserts, removes or swaps list elements, a second render either updates exactly
//! the elements that the first render wrote, or fails.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::support::{check_property, parse_documents, render_stream, to_yaml_safe_json};

/// The value of the settings that no rule writes.
const LITERAL: &str = "2";

/// The tokens of the unrendered list.
const TOKENS: TokenValues = TokenValues { a: "A", b: "B" };
/// After the first render all settings are equal, so their values do not identify them.
const FIRST_VALUES: TokenValues = TokenValues {
    a: LITERAL,
    b: LITERAL,
};
const SECOND_VALUES: TokenValues = TokenValues { a: "7", b: "8" };

/// The replacements for the tokens `A` and `B`.
#[derive(Clone, Copy)]
struct TokenValues {
    a: &'static str,
    b: &'static str,
}

/// One flag and its value.
struct Setting {
    /// The number in the flag's name.
    id: usize,
    /// A token or [`LITERAL`].
    template: &'static str,
}

/// How a list represents its settings.
#[derive(Clone, Copy, Debug)]
enum ListShape {
    /// `[--f0, value]`.
    Flags,
    /// `[{key: --f0, value: value}]`.
    UnnamedMaps,
    /// `[{name: --f0, value: value}]`.
    NamedMaps,
}

#[derive(Clone, Debug)]
enum Patch {
    Insert(Index),
    Remove(Index),
    Swap(Index, Index),
}

#[test]
fn rerender_after_list_patch_updates_only_recorded_elements() {
    let shapes = select(
        &[
            ListShape::Flags,
            ListShape::UnnamedMaps,
            ListShape::NamedMaps,
        ][..],
    );
    let template_lists = prop::collection::vec(select(&[TOKENS.a, TOKENS.b, LITERAL][..]), 1..6);
    let cases = (shapes, template_lists, arbitrary_patch());
    check_property(cases, |(shape, templates, patch)| {
        let mut settings: Vec<_> = templates
            .into_iter()
            .enumerate()
            .map(|(id, template)| Setting { id, template })
            .collect();
        let target = build_target(build_list(shape, &settings, TOKENS));
        let first_output = render_stream(&build_stream(&target, FIRST_VALUES));

        apply_patch(&patch, &mut settings);
        let mut patched_target = parse_documents(&first_output).remove(0);
        patched_target["list"] = build_list(shape, &settings, FIRST_VALUES);

        match krm_splice::render(&build_stream(&patched_target, SECOND_VALUES)) {
            Ok(second_output) => {
                let expected_list = build_list(shape, &settings, SECOND_VALUES);
                prop_assert_eq!(&parse_documents(&second_output)[0]["list"], &expected_list);
            }
            Err(error) => prop_assert!(
                matches!(patch, Patch::Remove(_)),
                "only a removal may make the match ambiguous: {error}"
            ),
        }
        Ok(())
    });
}

fn arbitrary_patch() -> impl Strategy<Value = Patch> {
    prop_oneof![
        any::<Index>().prop_map(Patch::Insert),
        any::<Index>().prop_map(Patch::Remove),
        any::<(Index, Index)>().prop_map(|(first, second)| Patch::Swap(first, second)),
    ]
}

fn apply_patch(patch: &Patch, settings: &mut Vec<Setting>) {
    let length = settings.len();
    match patch {
        Patch::Insert(index) => {
            let setting = Setting {
                id: length,
                template: LITERAL,
            };
            settings.insert(index.index(length + 1), setting);
        }
        Patch::Remove(index) => {
            settings.remove(index.index(length));
        }
        Patch::Swap(first, second) => settings.swap(first.index(length), second.index(length)),
    }
}

/// Builds the list of `settings`, with their tokens replaced by `values`.
fn build_list(shape: ListShape, settings: &[Setting], values: TokenValues) -> Value {
    let mut elements = Vec::new();
    for setting in settings {
        let flag = format!("--f{}", setting.id);
        let value = setting
            .template
            .replace(TOKENS.a, values.a)
            .replace(TOKENS.b, values.b);
        match shape {
            ListShape::Flags => elements.extend([json!(flag), json!(value)]),
            ListShape::UnnamedMaps => elements.push(json!({"key": flag, "value": value})),
            ListShape::NamedMaps => elements.push(json!({"name": flag, "value": value})),
        }
    }
    elements.into()
}

/// Builds a resource that contains `list`, with one rule for each token.
fn build_target(list: Value) -> Value {
    let rules = [TOKENS.a, TOKENS.b].map(|token| {
        json!({
            "sourceRef": {"kind": "Source", "name": "s"},
            "sourcePath": token,
            "token": token,
            "optional": true,
        })
    });
    let annotations = json!({"krm-splice.dev/substitutions": to_yaml_safe_json(&json!(rules))});
    json!({"kind": "Widget", "metadata": {"name": "t", "annotations": annotations}, "list": list})
}

/// Builds a stream of `target` and a source that contains `values`.
fn build_stream(target: &Value, values: TokenValues) -> String {
    let source = json!({"kind": "Source", "metadata": {"name": "s"}, "A": values.a, "B": values.b});
    let target_json = to_yaml_safe_json(target);
    let source_json = to_yaml_safe_json(&source);
    format!("{target_json}\n---\n{source_json}\n")
}
