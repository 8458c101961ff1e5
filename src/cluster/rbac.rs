//! `rbac`: the Roles and bindings that `remediate --watch` needs for one input.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::api::{Client, Collection, Connection, NamespacedName, ObjectKey};
use super::input::{ClusterInput, may_depend_on_cluster};
use super::outputs::TemplateOutputs;
use super::target::MissingTargets;
use super::watch::{WatchOptions, WatchScope};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::engine::ObjectRequest;
use crate::krm::Resource;
use crate::yaml::Text;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The output of `rbac`.
pub struct RbacObjects {
    /// A role and its binding for each namespace, and for the cluster scope if that is needed.
    pub objects: Vec<Resource>,
    /// What the evaluation could not resolve yet.
    pub warnings: Diagnostics,
}

/// The permissions collected so far. The key `None` is the cluster scope.
#[derive(Default)]
struct Permissions {
    by_namespace: BTreeMap<Option<Text>, BTreeMap<ApiResourceName, VerbGrants>>,
}

/// For each verb, the names that it applies to. `None` among them stands for all names.
type VerbGrants = BTreeMap<&'static str, BTreeSet<Option<Text>>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ApiResourceName {
    group: Text,
    plural: Text,
}

/// Builds the least permissions with which `account` can watch `input` with `options`.
pub fn build_rbac_objects(
    connection: &Connection,
    input: &ClusterInput,
    account: &NamespacedName,
    options: &WatchOptions,
) -> Result<RbacObjects, Diagnostics> {
    let client = &connection.client;
    let output = input.evaluate(connection);
    let mut diagnostics = Diagnostics::default();
    // Permissions are needed before the sources exist.
    for diagnostic in output.diagnostics.iter().cloned() {
        diagnostics.push(if may_depend_on_cluster(&diagnostic) {
            diagnostic.into_warning()
        } else {
            diagnostic
        });
    }

    let mut permissions = Permissions::default();
    let requests = BTreeSet::from_iter(output.external_reads.iter().map(|read| &read.request));
    let source_keys = connection.map_concurrently(&requests, async |request| {
        let key = client.resolve_source(request).await?;
        key.ok_or_else(|| Client::build_unknown_kind_error(&request.reference))
    });
    for (request, key) in requests.into_iter().zip(source_keys) {
        if let Some(key) = diagnostics.collect_result::<ObjectKey>(key) {
            permissions.add_source(client, request, &key);
        }
    }

    let mut targets = Vec::from_iter(output.targets.iter().map(|index| &output.resources[*index]));
    targets.retain(|target| !target.is_local_config());
    for key in connection.map_concurrently(targets, |target| client.resolve_target(&target.id)) {
        if let Some(key) = diagnostics.collect_result(key) {
            permissions.add_target(&key, options.missing_targets);
        }
    }
    // The names of a template's outputs can change with its sources.
    for collection in &TemplateOutputs::resolve(connection, &output).collections {
        permissions.grant(
            collection,
            &["create", "get", "list", "patch", "watch"],
            None,
        );
        permissions.add_events(collection);
    }
    if let Some(lease) = &options.lease {
        let leases = build_collection("coordination.k8s.io", "leases", &lease.namespace);
        permissions.grant(&leases, &["get", "patch"], Some(&lease.name));
        permissions.grant(&leases, &["create"], None);
    }
    Ok(RbacObjects {
        warnings: diagnostics.into_result()?,
        objects: permissions.into_objects(account)?,
    })
}

impl Permissions {
    fn add_source(&mut self, client: &Client, request: &ObjectRequest, key: &ObjectKey) {
        self.add_watch(key);
        let Some(account) = &request.service_account else {
            return self.grant(&key.collection, &["get"], Some(&key.name));
        };
        let namespace = client.select_namespace(&request.fallback_namespace);
        let accounts = build_collection("", "serviceaccounts", namespace);
        self.grant(&accounts, &["impersonate"], Some(account));
    }

    fn add_target(&mut self, key: &ObjectKey, missing_targets: MissingTargets) {
        self.add_watch(key);
        self.add_events(&key.collection);
        self.grant(&key.collection, &["get", "patch"], Some(&key.name));
        // RBAC cannot restrict `create` to a name.
        if missing_targets == MissingTargets::Create {
            self.grant(&key.collection, &["create"], None);
        }
    }

    fn add_watch(&mut self, key: &ObjectKey) {
        let scope = WatchScope::from_key(key);
        self.grant(&scope.collection, &["list", "watch"], scope.name.as_ref());
    }

    /// The Events of a cluster-scoped object are in the namespace `default`.
    fn add_events(&mut self, regarding: &Collection) {
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let events = build_collection("events.k8s.io", "events", namespace);
        self.grant(&events, &["create", "patch"], None);
    }

    fn grant(&mut self, collection: &Collection, verbs: &[&'static str], name: Option<&Text>) {
        let resources = self
            .by_namespace
            .entry(collection.namespace.clone())
            .or_default();
        let resource = ApiResourceName {
            group: collection.group.clone(),
            plural: collection.plural.clone(),
        };
        let grants = resources.entry(resource).or_default();
        for verb in verbs {
            grants.entry(verb).or_default().insert(name.cloned());
        }
    }

    fn into_objects(self, account: &NamespacedName) -> Result<Vec<Resource>, Diagnostic> {
        let name = format!("krm-splice:{}:{}", account.namespace, account.name);
        let api_version = format!("{RBAC_GROUP}/v1");
        let mut objects = Vec::new();
        for (namespace, resources) in self.by_namespace {
            let mut metadata = json!({"name": name});
            let mut role_kind = "ClusterRole";
            if let Some(namespace) = namespace {
                metadata["namespace"] = json!(namespace);
                role_kind = "Role";
            }
            let mut rules = Vec::new();
            for (resource, grants) in &resources {
                rules.extend(build_rules(resource, grants));
            }
            let role = json!({
                "apiVersion": api_version,
                "kind": role_kind,
                "metadata": metadata,
                "rules": rules,
            });
            let binding = json!({
                "apiVersion": api_version,
                "kind": format!("{role_kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": role_kind, "name": name},
                "subjects": [{
                    "kind": "ServiceAccount",
                    "name": account.name,
                    "namespace": account.namespace,
                }],
            });
            for object in [role, binding] {
                let node = serde_json::from_value(object).map_err(anyhow::Error::from)?;
                objects.push(Resource::new(node));
            }
        }
        Ok(objects)
    }
}

/// Builds one rule for each set of names that some verbs of `grants` share.
fn build_rules(resource: &ApiResourceName, grants: &VerbGrants) -> Vec<Value> {
    let mut verbs_by_names = BTreeMap::<Option<Vec<&Text>>, Vec<&str>>::new();
    for (verb, names) in grants {
        let names = names.iter().map(Option::as_ref).collect();
        verbs_by_names.entry(names).or_default().push(verb);
    }
    let mut rules = Vec::new();
    for (names, verbs) in verbs_by_names {
        let mut rule = json!({"apiGroups": [resource.group], "resources": [resource.plural]});
        if let Some(names) = names {
            rule["resourceNames"] = json!(names);
        }
        rule["verbs"] = json!(verbs);
        rules.push(rule);
    }
    rules
}

/// RBAC needs neither the version nor the kind.
fn build_collection(group: &str, plural: &str, namespace: &str) -> Collection {
    Collection {
        group: group.into(),
        plural: plural.into(),
        namespace: Some(namespace.into()),
        ..Collection::default()
    }
}
