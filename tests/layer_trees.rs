//! Checks path provenance against the real kustomize, on randomly generated trees of layers.
//!
//! Every layer has a file `layer.txt` that contains the layer's name. Each patch that writes the
//! path `layer.txt` into a `Splice` also writes the name of its layer as a literal value. The
//! output of kustomize therefore shows which layer wrote the path last, and the file that the
//! function read must contain the same name.

use std::fs;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde::Deserialize;
use serde_json::{Value, json};

const TREE_COUNT: u8 = 60;
const MAX_TREE_DEPTH: usize = 4;
/// The directory of the kustomization that runs the function.
const TOP_LAYER: &str = "top";

#[test]
#[ignore = "needs kustomize"]
fn file_path_resolves_in_layer_that_wrote_it_last() {
    let mut patched_path_count = 0;
    for seed in 0..TREE_COUNT {
        let root_directory = tempfile::tempdir().unwrap();
        TreeGenerator::new(root_directory.path(), seed).generate_tree();

        let output = Command::new("kustomize")
            .args(["build", "--enable-alpha-plugins", "--enable-exec"])
            .arg(root_directory.path().join(TOP_LAYER))
            .output()
            .expect("kustomize is on PATH");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "seed {seed}: {stderr}");

        for document in serde_yaml::Deserializer::from_slice(&output.stdout) {
            let data = Value::deserialize(document).unwrap()["data"].take();
            assert_eq!(data["fileContent"], data["writer"], "seed {seed}");
            if data["writer"] != data["base"] {
                patched_path_count += 1;
            }
        }
    }
    // The test proves nothing if the patches rarely match their targets.
    assert!(
        patched_path_count > usize::from(TREE_COUNT),
        "only {patched_path_count} paths were patched"
    );
}

/// Writes a random tree of layers, each in its own subdirectory of `root_directory`.
struct TreeGenerator<'a> {
    root_directory: &'a Path,
    rng: TestRng,
    layer_count: usize,
}

/// A generated layer and everything that it includes.
struct Subtree {
    root_layer: String,
    /// The leaf layers. Each declares a `Splice` and a ConfigMap that have the layer's name.
    base_layers: Vec<String>,
}

/// An element of a list field of a kustomization.
struct KustomizationEntry {
    field_name: &'static str,
    value: Value,
}

impl<'a> TreeGenerator<'a> {
    fn new(root_directory: &'a Path, seed: u8) -> Self {
        Self {
            root_directory,
            rng: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
            layer_count: 0,
        }
    }

    /// Generates the layers, and a [`TOP_LAYER`] that runs the function on them.
    fn generate_tree(&mut self) {
        let subtree = self.generate_subtree(MAX_TREE_DEPTH);
        let function_spec = json!({"exec": {"path": env!("CARGO_BIN_EXE_krm-splice")}});
        let function_config = json!({
            "apiVersion": "krm-splice.dev/v1alpha1",
            "kind": "Splice",
            "metadata": {
                "name": "run",
                "annotations": {"config.kubernetes.io/function": function_spec.to_string()},
            },
        });
        let kustomization = json!({
            "resources": [format!("../{}", subtree.root_layer)],
            "transformers": ["function.yaml"],
        });
        self.write_yaml(TOP_LAYER, "function.yaml", &function_config);
        self.write_yaml(TOP_LAYER, "kustomization.yaml", &kustomization);
    }

    /// Generates a base if `depth` is zero, and otherwise an overlay of one or two subtrees.
    fn generate_subtree(&mut self, depth: usize) -> Subtree {
        if depth == 0 {
            return self.generate_base();
        }
        let layer = self.create_layer();
        let mut resources = Vec::new();
        let mut base_layers = Vec::new();
        for _ in 0..self.rng.random_range(1..=2) {
            let child_depth = self.rng.random_range(0..depth);
            let child = self.generate_subtree(child_depth);
            if self.rng.random_bool(0.25) {
                for name_prefix in ["left-", "right-"] {
                    let copy_layer = self.generate_prefixed_copy(&child, name_prefix);
                    resources.push(format!("../{copy_layer}"));
                }
            } else {
                resources.push(format!("../{}", child.root_layer));
            }
            base_layers.extend(child.base_layers);
        }

        let mut kustomization = json!({"resources": resources});
        if self.rng.random_bool(0.4) {
            let component_layer = self.generate_component(&base_layers);
            kustomization["components"] = json!([format!("../{component_layer}")]);
        }
        let renaming_fields = [
            ("namePrefix", "p-"),
            ("nameSuffix", "-s"),
            ("namespace", layer.as_str()),
        ];
        for (field_name, value) in renaming_fields {
            if self.rng.random_bool(0.3) {
                kustomization[field_name] = value.into();
            }
        }
        self.write_kustomization_with_patches(&layer, kustomization, &base_layers);
        Subtree {
            root_layer: layer,
            base_layers,
        }
    }

    /// Generates a layer whose `Splice` copies `layer.txt` and a literal into a ConfigMap.
    fn generate_base(&mut self) -> Subtree {
        let layer = self.create_layer();
        let target = json!({"kind": "ConfigMap", "name": layer});
        let mut splice = build_splice_patch(&layer, &layer);
        splice["metadata"]["labels"] = json!({"base": layer});
        splice["metadata"]["annotations"] = json!({"config.kubernetes.io/local-config": "true"});
        splice["spec"]["substitutions"] = json!({
            "file": {"sourceFile": "text", "targetRef": target, "targetPath": "$.data.fileContent"},
            "writer": {"value": layer, "targetRef": target, "targetPath": "$.data.writer"},
        });
        let config_map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": layer},
            "data": {"base": layer, "fileContent": "tbd", "writer": "unset"},
        });
        let kustomization = json!({"resources": ["splice.yaml", "config-map.yaml"]});
        self.write_yaml(&layer, "splice.yaml", &splice);
        self.write_yaml(&layer, "config-map.yaml", &config_map);
        self.write_yaml(&layer, "kustomization.yaml", &kustomization);
        Subtree {
            root_layer: layer.clone(),
            base_layers: vec![layer],
        }
    }

    /// Generates a layer that includes `subtree` with `name_prefix`, and returns its name.
    fn generate_prefixed_copy(&mut self, subtree: &Subtree, name_prefix: &str) -> String {
        let layer = self.create_layer();
        let kustomization = json!({
            "resources": [format!("../{}", subtree.root_layer)],
            "namePrefix": name_prefix,
        });
        self.write_kustomization_with_patches(&layer, kustomization, &subtree.base_layers);
        layer
    }

    /// Generates a Component that may patch `base_layers`, and returns its name.
    fn generate_component(&mut self, base_layers: &[String]) -> String {
        let layer = self.create_layer();
        let component = json!({
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "resources": [],
        });
        self.write_kustomization_with_patches(&layer, component, base_layers);
        layer
    }

    /// Adds up to two patches of random `base_layers` to `kustomization`, and writes it to `layer`.
    fn write_kustomization_with_patches(
        &mut self,
        layer: &str,
        mut kustomization: Value,
        base_layers: &[String],
    ) {
        for patch_index in 0..self.rng.random_range(0..3) {
            let base_layer = &base_layers[self.rng.random_range(0..base_layers.len())];
            let file_name = format!("patch{patch_index}.yaml");
            let entry = self.generate_patch(layer, base_layer, &file_name);
            match &mut kustomization[entry.field_name] {
                Value::Array(entries) => entries.push(entry.value),
                missing_field => *missing_field = json!([entry.value]),
            }
        }
        self.write_yaml(layer, "kustomization.yaml", &kustomization);
    }

    /// Writes a patch of the `Splice` of `base_layer` to `file_name` in `layer`, and returns the
    /// entry that applies it. The patch type, the selector and the entry's syntax are random.
    fn generate_patch(
        &mut self,
        layer: &str,
        base_layer: &str,
        file_name: &str,
    ) -> KustomizationEntry {
        let is_json_patch = self.rng.random_bool(0.5);
        let patch = if is_json_patch {
            build_json_patch(layer)
        } else {
            build_splice_patch(base_layer, layer)
        };
        self.write_yaml(layer, file_name, &patch);

        let exact_target = json!({
            "group": "krm-splice.dev",
            "version": "v1alpha1",
            "kind": "Splice",
            "name": base_layer,
        });
        let target = match self.rng.random_range(0..4) {
            0 => json!({"kind": "Splice", "name": format!("p-{base_layer}.*")}),
            1 => json!({"labelSelector": format!("base={base_layer}")}),
            2 => json!({"kind": "Splice", "name": "left-.*"}),
            _ => exact_target.clone(),
        };
        match self.rng.random_range(0..4) {
            0 => KustomizationEntry {
                field_name: "patches",
                value: json!({"path": file_name, "target": target}),
            },
            1 if is_json_patch => KustomizationEntry {
                field_name: "patchesJson6902",
                value: json!({"path": file_name, "target": exact_target}),
            },
            2 => {
                let transformer = json!({
                    "apiVersion": "builtin",
                    "kind": "PatchTransformer",
                    "metadata": {"name": file_name},
                    "path": file_name,
                    "target": target,
                });
                let transformer_file_name = format!("builtin-{file_name}");
                self.write_yaml(layer, &transformer_file_name, &transformer);
                KustomizationEntry {
                    field_name: "transformers",
                    value: json!(transformer_file_name),
                }
            }
            _ => KustomizationEntry {
                field_name: "patches",
                value: json!({"patch": patch.to_string(), "target": target}),
            },
        }
    }

    /// Creates a directory with a `layer.txt`, and returns its name.
    fn create_layer(&mut self) -> String {
        self.layer_count += 1;
        let layer = format!("layer{:03}", self.layer_count);
        self.write_file(&layer, "layer.txt", &layer);
        layer
    }

    fn write_yaml(&self, layer: &str, file_name: &str, content: &Value) {
        self.write_file(layer, file_name, &serde_yaml::to_string(content).unwrap());
    }

    fn write_file(&self, layer: &str, file_name: &str, content: &str) {
        let directory = self.root_directory.join(layer);
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join(file_name), content).unwrap();
    }
}

/// Builds a strategic merge patch that sets the path and records `writer_layer` as its writer.
fn build_splice_patch(splice_name: &str, writer_layer: &str) -> Value {
    json!({
        "apiVersion": "krm-splice.dev/v1alpha1",
        "kind": "Splice",
        "metadata": {"name": splice_name},
        "spec": {
            "localFilePaths": {"text": "layer.txt"},
            "substitutions": {"writer": {"value": writer_layer}},
        },
    })
}

/// Builds the JSON patch that is equivalent to [`build_splice_patch`].
fn build_json_patch(writer_layer: &str) -> Value {
    json!([
        {"op": "replace", "path": "/spec/localFilePaths/text", "value": "layer.txt"},
        {"op": "add", "path": "/spec/substitutions/writer/value", "value": writer_layer},
    ])
}
