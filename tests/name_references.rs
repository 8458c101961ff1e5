//! Checks reads of name references against the real kustomize, on randomly generated trees.
//!
//! A rule copies the part of each referring resource that contains references to the field `copy`,
//! which kustomize does not update. In the output, the copy must equal the original.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde::Deserialize;
use serde_json::{Value, json};

const TREE_COUNT: u8 = 100;
const MAX_TREE_DEPTH: usize = 3;
const PROGRAM: &str = env!("CARGO_BIN_EXE_krm-splice");
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// With the prefix `p-`, one of these names becomes another.
const NAMES: [&str; 3] = ["a", "b", "p-a"];
const NAMESPACES: [&str; 4] = ["", "", "default", "x"];
/// The top-level fields of the referring kinds that contain references.
const COPIED_FIELDS: [&str; 5] = ["spec", "subjects", "roleRef", "rules", "webhooks"];

#[test]
#[ignore = "needs kustomize"]
fn read_of_name_reference_equals_deployed_value() {
    let mut built_count = 0;
    let mut updated_count = 0;
    for seed in 0..TREE_COUNT {
        let root_directory = tempfile::tempdir().unwrap();
        let mut generator = TreeGenerator {
            root_directory: root_directory.path(),
            rng: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
            layer_count: 0,
        };
        let layer = generator.generate_layer(MAX_TREE_DEPTH);
        generator.write_top_layer(&layer);
        let run = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(root_directory.path());
            command.output().expect("the program is on PATH")
        };

        // kustomize rejects the trees with duplicate resources or ambiguous references.
        if !run("kustomize", &["build", &layer]).status.success() {
            continue;
        }
        built_count += 1;
        let plugin_arguments = ["build", "--enable-alpha-plugins", "--enable-exec", "top"];
        updated_count += check_copies(&run("kustomize", &plugin_arguments), seed);
        check_copies(&run(PROGRAM, &["build", "top"]), seed);
    }
    // The test proves nothing if kustomize rarely builds a tree or updates a reference.
    assert!(
        built_count > TREE_COUNT / 2,
        "only {built_count} trees were built"
    );
    assert!(
        updated_count > usize::from(TREE_COUNT),
        "only {updated_count} fields were updated"
    );
}

/// Compares each copy in `output` with its original. Returns how many have a suffix or a hash.
fn check_copies(output: &Output, seed: u8) -> usize {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "seed {seed}: {stderr}");
    let mut updated_count = 0;
    for document in serde_yaml::Deserializer::from_slice(&output.stdout) {
        let object = Value::deserialize(document).unwrap();
        for field in COPIED_FIELDS
            .into_iter()
            .filter(|field| object.get(field).is_some())
        {
            let metadata = &object["metadata"];
            assert_eq!(
                object["copy"][field], object[field],
                "seed {seed}: {metadata}"
            );
            let text = object[field].to_string();
            updated_count += usize::from(text.contains("a-") || text.contains("b-"));
        }
    }
    updated_count
}

/// Writes a random tree of layers, each in its own subdirectory of `root_directory`.
struct TreeGenerator<'a> {
    root_directory: &'a Path,
    rng: TestRng,
    layer_count: usize,
}

impl TreeGenerator<'_> {
    /// Writes the layer `top`, which runs the function on `layer`.
    fn write_top_layer(&self, layer: &str) {
        let create_rule = |field| {
            json!({
                "sourcePath": format!("$.{field}"),
                "default": "absent",
                "targetSelector": {},
                "targetPath": format!("$.copy.{field}"),
                "create": true,
            })
        };
        let function = json!({"exec": {"path": PROGRAM}}).to_string();
        let config = json!({
            "apiVersion": "krm-splice.dev/v1alpha1",
            "kind": "Splice",
            "metadata": {
                "name": "copy",
                "annotations": {"config.kubernetes.io/function": function},
            },
            "spec": {"substitutions": COPIED_FIELDS.map(create_rule), "cleanup": true},
        });
        let kustomization = json!({
            "resources": [format!("../{layer}")],
            "transformers": ["function.yaml"],
        });
        self.write_yaml("top", "function.yaml", &[config]);
        self.write_yaml("top", "kustomization.yaml", &[kustomization]);
    }

    /// Generates a layer with up to `depth` levels below it, and returns its directory name.
    fn generate_layer(&mut self, depth: usize) -> String {
        let layer = self.create_layer_name();
        let mut entries = vec!["resources.yaml".to_owned()];
        for _ in 0..depth.min(self.rng.random_range(1..=2)) {
            let child_depth = self.rng.random_range(0..depth);
            let child = self.generate_layer(child_depth);
            for _ in 0..self.rng.random_range(1..=2) {
                entries.push(format!("../{}", self.generate_instance(&child)));
            }
        }

        let mut resources = self.generate_referrers(&layer);
        let mut kustomization = json!({"resources": entries});
        for (api_version, kind) in [
            ("v1", "ConfigMap"),
            ("v1", "Secret"),
            ("v1", "Service"),
            ("v1", "ServiceAccount"),
            ("rbac.authorization.k8s.io/v1", "Role"),
            ("rbac.authorization.k8s.io/v1", "ClusterRole"),
        ] {
            if !self.rng.random_bool(if depth == 0 { 0.8 } else { 0.2 }) {
                continue;
            }
            let name = self.choose(&NAMES);
            let resource = self.create_resource(api_version, kind, name);
            if kind == "ConfigMap" && self.rng.random_bool(0.6) {
                let mut generator = resource["metadata"].clone();
                generator["literals"] = json!([format!("layer={layer}")]);
                kustomization["configMapGenerator"] = json!([generator]);
            } else {
                resources.push(resource);
            }
        }
        for (field, value) in [
            ("namePrefix", "p-"),
            ("nameSuffix", "-s"),
            ("namespace", "x"),
        ] {
            if self.rng.random_bool(0.15) {
                kustomization[field] = value.into();
            }
        }
        if depth == MAX_TREE_DEPTH && self.rng.random_bool(0.5) {
            let object = json!({"apiVersion": "v1", "kind": "Pod", "name": layer});
            kustomization["vars"] = json!([{"name": "POD", "objref": object}]);
        }
        if depth == 0 {
            let fields = json!([{"kind": "Backup", "path": "spec/services"}]);
            let references = json!({"nameReference": [{"kind": "Service", "fieldSpecs": fields}]});
            self.write_yaml(&layer, "references.yaml", &[references]);
            kustomization["configurations"] = json!(["references.yaml"]);
        }
        self.write_yaml(&layer, "resources.yaml", &resources);
        self.write_yaml(&layer, "kustomization.yaml", &[kustomization]);
        layer
    }

    /// Generates an overlay of `base` that renames or moves its resources.
    fn generate_instance(&mut self, base: &str) -> String {
        let layer = self.create_layer_name();
        let mut kustomization = json!({"resources": [format!("../{base}")]});
        if self.rng.random_bool(0.3) {
            kustomization["namespace"] = layer.as_str().into();
        }
        if self.rng.random_bool(0.5) {
            kustomization["namePrefix"] = format!("{layer}-").into();
        } else {
            kustomization["nameSuffix"] = format!("-{layer}").into();
        }
        self.write_yaml(&layer, "kustomization.yaml", &[kustomization]);
        layer
    }

    /// Returns a Pod and some other referring resources, all with the name `name`.
    fn generate_referrers(&mut self, name: &str) -> Vec<Value> {
        let mut pod = self.create_resource("v1", "Pod", name);
        pod["spec"] = json!({
            "serviceAccountName": self.choose(&NAMES),
            "containers": [{"name": "app", "args": ["$(POD)", "$$(POD) $(POD) $(OTHER)"]}],
            "volumes": [
                {"name": "config", "configMap": {"name": self.choose(&NAMES)}},
                {"name": "secret", "secret": {"secretName": self.choose(&NAMES)}},
            ],
        });

        let rbac_version = format!("{RBAC_GROUP}/v1");
        let binding_kind = self.choose(&["RoleBinding", "ClusterRoleBinding"]);
        let mut binding = self.create_resource(&rbac_version, binding_kind, name);
        let mut subject = self.generate_reference_map();
        subject["kind"] = "ServiceAccount".into();
        binding["subjects"] = json!([subject]);
        binding["roleRef"] = json!({
            "apiGroup": RBAC_GROUP,
            "kind": self.choose(&["Role", "ClusterRole"]),
            "name": self.choose(&NAMES),
        });

        let role_kind = self.choose(&["Role", "ClusterRole"]);
        let mut role = self.create_resource(&rbac_version, role_kind, name);
        role["rules"] = json!([{"resourceNames": [self.choose(&NAMES)]}]);

        let webhook_kind = "MutatingWebhookConfiguration";
        let mut webhook =
            self.create_resource("admissionregistration.k8s.io/v1", webhook_kind, name);
        webhook["webhooks"] = json!([{"clientConfig": {"service": self.generate_reference_map()}}]);

        let mut backup = self.create_resource("example.com/v1", "Backup", name);
        backup["spec"] = json!({"services": [self.choose(&NAMES), self.generate_reference_map()]});

        let mut referrers = vec![binding, role, webhook, backup];
        referrers.retain(|_| self.rng.random_bool(0.4));
        referrers.push(pod);
        referrers
    }

    /// Returns a map with a `name`, and perhaps a `namespace`.
    fn generate_reference_map(&mut self) -> Value {
        let name = self.choose(&NAMES);
        match self.choose(&NAMESPACES) {
            "" => json!({"name": name}),
            namespace => json!({"name": name, "namespace": namespace}),
        }
    }

    fn create_resource(&mut self, api_version: &str, kind: &str, name: &str) -> Value {
        let mut metadata = json!({"name": name});
        let namespace = self.choose(&NAMESPACES);
        if !namespace.is_empty() && !kind.starts_with("Cluster") && !kind.contains("Webhook") {
            metadata["namespace"] = namespace.into();
        }
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    fn create_layer_name(&mut self) -> String {
        self.layer_count += 1;
        format!("l{}", self.layer_count)
    }

    fn choose(&mut self, options: &[&'static str]) -> &'static str {
        options[self.rng.random_range(0..options.len())]
    }

    fn write_yaml(&self, layer: &str, file_name: &str, documents: &[Value]) {
        let directory = self.root_directory.join(layer);
        let texts: Vec<_> = documents
            .iter()
            .map(|it| serde_yaml::to_string(it).unwrap())
            .collect();
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join(file_name), texts.join("---\n")).unwrap();
    }
}
