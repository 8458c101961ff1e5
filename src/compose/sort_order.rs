//! [`SortOptions`]: the order in which kustomize prints resources.
//!
//! The sort runs here, because rules change hashed names and add resources.

use std::cmp::Reverse;

use serde::Deserialize;

use super::kustomization_file::find_key;
use crate::diagnostic::Diagnostic;
use crate::krm::Resource;
use crate::yaml;

const DEFAULT_FIRST_KINDS: &str = "Namespace ResourceQuota StorageClass CustomResourceDefinition \
    ServiceAccount PodSecurityPolicy Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap \
    Secret Endpoints Service LimitRange PriorityClass PersistentVolume PersistentVolumeClaim \
    Deployment StatefulSet CronJob PodDisruptionBudget";
const DEFAULT_LAST_KINDS: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// The `sortOptions` of a kustomization.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SortOptions {
    order: Order,
    legacy_sort_options: Option<KindOrder>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Order {
    /// By kind, and then by API version, namespace and name.
    #[default]
    Legacy,
    /// In the order of loading.
    Fifo,
}

/// The kinds that come before and after all others.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct KindOrder {
    #[serde(default)]
    order_first: Vec<String>,
    #[serde(default)]
    order_last: Vec<String>,
}

impl SortOptions {
    /// Reads the options of `kustomization`.
    pub fn read(kustomization: &Resource) -> Result<Self, Diagnostic> {
        let key = find_key(&kustomization.node, "sortOptions");
        match kustomization.node.get(&key) {
            Some(node) if !node.is_null() => yaml::deserialize_node(node, &kustomization.span()),
            _ => Ok(Self::default()),
        }
    }

    /// Sorts `resources`, which have their final names.
    pub fn sort(self, resources: &mut [Resource]) {
        if self.order == Order::Fifo {
            return;
        }
        let kind_order = self.legacy_sort_options.unwrap_or_else(|| KindOrder {
            order_first: DEFAULT_FIRST_KINDS.split(' ').map(String::from).collect(),
            order_last: DEFAULT_LAST_KINDS.split(' ').map(String::from).collect(),
        });
        resources.sort_by_cached_key(|Resource { id, .. }| {
            let group = replace_empty(id.group(), "~G");
            let version = replace_empty(id.version(), "~V");
            let namespace = replace_empty(&id.namespace, "~X");
            let name = replace_empty(&id.name, "~N");
            let rank = kind_order.get_rank(&id.kind);
            // The core Namespace precedes other groups' kinds with that name.
            let is_namespace = rank != 0 && id.is_kind("", "Namespace");
            (
                rank,
                Reverse(is_namespace),
                format!("{group}_{version}_{}", id.kind),
                format!("{namespace}|{name}"),
            )
        });
    }
}

impl KindOrder {
    /// Returns a negative rank for the first kinds, a positive one for the last, and otherwise 0.
    fn get_rank(&self, kind: &str) -> isize {
        let find_index = |kinds: &[String]| kinds.iter().rposition(|listed| listed == kind);
        match (find_index(&self.order_last), find_index(&self.order_first)) {
            (Some(index), _) => index.cast_signed() + 1,
            (None, Some(index)) => index.cast_signed() - self.order_first.len().cast_signed(),
            (None, None) => 0,
        }
    }
}

fn replace_empty<'a>(text: &'a str, placeholder: &'a str) -> &'a str {
    if text.is_empty() { placeholder } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_resource(text: &str) -> Resource {
        Resource::new(yaml::parse_single_document(text).unwrap())
    }

    #[test]
    fn sort_follows_sort_options() {
        let custom = "{sortOptions: {order: legacy, legacySortOptions: {orderLast: [Secret]}}}";
        for (kustomization, expected) in [
            ("{}", "Secret a-b, Secret a, Service b, Job c, Pod d"),
            (
                "{SortOptions: {order: fifo}}",
                "Pod d, Service b, Secret a, Job c, Secret a-b",
            ),
            (custom, "Job c, Pod d, Service b, Secret a-b, Secret a"),
        ] {
            let mut resources = [
                "{apiVersion: v1, kind: Pod, metadata: {name: d}}",
                "{apiVersion: v1, kind: Service, metadata: {name: b}}",
                "{apiVersion: v1, kind: Secret, metadata: {name: a}}",
                "{apiVersion: batch/v1, kind: Job, metadata: {name: c}}",
                "{apiVersion: v1, kind: Secret, metadata: {name: a-b, namespace: x}}",
            ]
            .map(parse_resource);
            let options = SortOptions::read(&parse_resource(kustomization)).unwrap();
            options.sort(&mut resources);
            let names = resources.map(|Resource { id, .. }| format!("{} {}", id.kind, id.name));
            assert_eq!(names.join(", "), expected);
        }
    }
}
