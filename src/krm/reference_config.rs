//! [`ReferenceConfig`]: the fields in which kustomize updates names and expands `vars`.
//!
//! The defaults match those of kustomize 5.8, including its omissions, because the value that a
//! rule reads must equal the value that is deployed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::field_spec::{FieldSpec, KindFilter};
use super::identity::ObjectRef;
use super::resource::Resource;
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// The kinds whose references kustomize updates first, in this order. Other kinds follow.
const KIND_ORDER: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];

/// The default name references. An unindented line names the kind that is referred to. Each line
/// below it has a list of referring kinds and a list of paths. In a path, `POD` stands for the
/// pod spec of the kind, and `CONTAINER` for its containers and init containers.
const NAME_REFERENCES: &str = r"
Deployment
  HorizontalPodAutoscaler: spec/scaleTargetRef/name
ReplicationController
  HorizontalPodAutoscaler: spec/scaleTargetRef/name
ReplicaSet
  HorizontalPodAutoscaler: spec/scaleTargetRef/name
StatefulSet
  HorizontalPodAutoscaler: spec/scaleTargetRef/name
v1/ConfigMap
  WORKLOAD PodTemplate ReplicaSet: POD/volumes/configMap/name
  WORKLOAD PodTemplate ReplicaSet: POD/volumes/projected/sources/configMap/name
  WORKLOAD PodTemplate ReplicaSet: CONTAINER/env/valueFrom/configMapKeyRef/name
  WORKLOAD PodTemplate ReplicaSet: CONTAINER/envFrom/configMapRef/name
  Node: spec/configSource/configMap
  Role ClusterRole: rules/resourceNames
  Ingress: metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap
v1/Secret
  WORKLOAD PodTemplate ReplicaSet: POD/volumes/secret/secretName POD/imagePullSecrets/name
  WORKLOAD PodTemplate ReplicaSet: POD/volumes/projected/sources/secret/name
  WORKLOAD PodTemplate ReplicaSet: CONTAINER/env/valueFrom/secretKeyRef/name
  WORKLOAD PodTemplate ReplicaSet: CONTAINER/envFrom/secretRef/name
  Ingress: spec/tls/secretName metadata/annotations/ingress.kubernetes.io\/auth-secret
  Ingress: metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret
  Ingress: metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret
  ServiceAccount: imagePullSecrets/name
  StorageClass: parameters/secretName parameters/adminSecretName parameters/userSecretName
  StorageClass: parameters/secretRef
  Role ClusterRole: rules/resourceNames
  serving.knative.dev/v1/Service: POD/containers/env/valueFrom/secretKeyRef/name
  PersistentVolume: spec/azureFile/secretName
v1/Service
  apps//StatefulSet: spec/serviceName
  Ingress: spec/backend/serviceName spec/rules/http/paths/backend/serviceName
  Ingress: spec/defaultBackend/service/name spec/rules/http/paths/backend/service/name
  apiregistration.k8s.io//APIService: spec/service/name
  admissionregistration.k8s.io//ValidatingWebhookConfiguration: webhooks/clientConfig/service
  admissionregistration.k8s.io//MutatingWebhookConfiguration: webhooks/clientConfig/service
rbac.authorization.k8s.io//Role
  rbac.authorization.k8s.io//RoleBinding: roleRef/name
rbac.authorization.k8s.io//ClusterRole
  rbac.authorization.k8s.io//RoleBinding: roleRef/name
  rbac.authorization.k8s.io//ClusterRoleBinding: roleRef/name
v1/ServiceAccount
  rbac.authorization.k8s.io//RoleBinding rbac.authorization.k8s.io//ClusterRoleBinding: subjects
  WORKLOAD ReplicationController: POD/serviceAccountName
v1/PersistentVolumeClaim
  WORKLOAD ReplicationController: POD/volumes/persistentVolumeClaim/claimName
v1/PersistentVolume
  PersistentVolumeClaim: spec/volumeName
  ClusterRole: rules/resourceNames
storage.k8s.io/v1/StorageClass
  PersistentVolume PersistentVolumeClaim: spec/storageClassName
  StatefulSet: spec/volumeClaimTemplates/spec/storageClassName
scheduling.k8s.io/v1/PriorityClass
  WORKLOAD ReplicationController: POD/priorityClassName
admissionregistration.k8s.io//ValidatingAdmissionPolicy
  admissionregistration.k8s.io//ValidatingAdmissionPolicyBinding: spec/policyName
";

/// The default fields for `vars`, in the syntax of the indented lines of [`NAME_REFERENCES`].
const VARIABLE_FIELDS: &str = "\
  WORKLOAD ReplicaSet: CONTAINER/args CONTAINER/command CONTAINER/env/value
  WORKLOAD ReplicaSet: CONTAINER/volumeMounts/mountPath
  Pod Deployment DaemonSet Job ReplicaSet: POD/volumes/nfs/server
  CronJob: spec/jobTemplate/spec/template/volumes/nfs/server
  Deployment: spec/template/metadata/annotations
  StatefulSet: spec/volumeClaimTemplates/spec/nfs/server
  Ingress: spec/rules/host spec/tls/hosts spec/tls/secretName
  Service: spec/ports/port spec/ports/targetPort
  PersistentVolume: spec/nfs/server
  /: metadata/labels metadata/annotations";

/// The kinds that `WORKLOAD` stands for.
const WORKLOAD_KINDS: &str = "Pod Deployment DaemonSet StatefulSet Job CronJob";

static DEFAULT_CONFIG: LazyLock<ReferenceConfig> = LazyLock::new(|| {
    let mut config = ReferenceConfig {
        variable_fields: VARIABLE_FIELDS.lines().flat_map(parse_fields).collect(),
        ..ReferenceConfig::empty()
    };
    let mut referent = KindFilter::default();
    for line in NAME_REFERENCES.lines() {
        if line.starts_with(' ') {
            config.add_name_references(&referent, parse_fields(line));
        } else {
            referent = KindFilter::parse(line);
        }
    }
    config
});

/// The defaults, and what the kustomizations of a build add to them.
#[derive(Clone, Debug)]
pub struct ReferenceConfig {
    /// In the order in which kustomize applies them.
    pub(super) name_references: Vec<NameReferenceGroup>,
    /// The last key of each field in `name_references`.
    reference_keys: BTreeSet<Text>,
    /// The fields in which `$(NAME)` is expanded, if there is any variable.
    pub variable_fields: Vec<FieldSpec>,
    /// The entries of `vars`, by name.
    pub variables: BTreeMap<Text, Variable>,
}

/// The fields that contain the name of a resource of the kind `referent`.
#[derive(Clone, Debug)]
pub(super) struct NameReferenceGroup {
    pub referent: KindFilter,
    pub fields: Vec<FieldSpec>,
}

/// An entry of a kustomization's `vars`.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The `objref`, by its current name. `None` if the replay does not know the resource.
    pub object: Option<ObjectRef>,
    /// The `fieldref.fieldPath`, such as `spec.ports[0].port`.
    pub field_path: Text,
}

impl Default for ReferenceConfig {
    fn default() -> Self {
        DEFAULT_CONFIG.clone()
    }
}

impl ReferenceConfig {
    /// The configuration of a build without `configurations`, `crds` and `vars`.
    pub fn get_default() -> &'static Self {
        &DEFAULT_CONFIG
    }

    /// The configuration for resources in which kustomize has already updated everything.
    pub fn empty() -> Self {
        Self {
            name_references: Vec::new(),
            reference_keys: BTreeSet::new(),
            variable_fields: Vec::new(),
            variables: BTreeMap::new(),
        }
    }

    /// Returns `self`, or the default configuration if `self` has no name references.
    pub fn or_default(&self) -> &Self {
        if self.name_references.is_empty() {
            return Self::get_default();
        }
        self
    }

    /// Whether kustomize may update a name at `path` in `resource`.
    pub fn is_name_reference(&self, resource: &Resource, path: &NodePath) -> bool {
        let fields = self.name_references.iter().flat_map(|group| &group.fields);
        let mut paths = fields.flat_map(|field| field.find_paths(&resource.id, &resource.node));
        paths.any(|reference_path| reference_path.overlaps(path))
    }

    /// Returns `false` only if `path` in `object` overlaps no name reference. This is much faster
    /// than finding the references.
    pub fn may_overlap_name_reference(&self, object: &Node, path: &NodePath) -> bool {
        let mut keys = path.iter().filter_map(PathSegment::as_key);
        keys.any(|key| self.reference_keys.contains(key))
            || object.get_by_path(path).is_none_or(Node::is_collection)
    }

    /// Declares that `fields` contain the name of a resource of the kind `referent`.
    pub fn add_name_references(&mut self, referent: &KindFilter, fields: Vec<FieldSpec>) {
        let groups = &mut self.name_references;
        let search = groups.binary_search_by_key(&get_sort_key(referent), |group| {
            get_sort_key(&group.referent)
        });
        let index = search.unwrap_or_else(|index| {
            let group = NameReferenceGroup {
                referent: referent.clone(),
                fields: Vec::new(),
            };
            groups.insert(index, group);
            index
        });
        for field in fields {
            self.reference_keys
                .extend(field.get_last_key().map(Text::from));
            if !groups[index].fields.contains(&field) {
                groups[index].fields.push(field);
            }
        }
    }
}

/// Orders kinds as kustomize does, which puts an empty group or version last.
fn get_sort_key(filter: &KindFilter) -> (usize, String) {
    let position = KIND_ORDER.iter().position(|kind| filter.kind == *kind);
    let parts = [&filter.group, &filter.version, &filter.kind];
    let parts = parts.map(|part| if part.is_empty() { "~" } else { part.as_str() });
    (position.unwrap_or(KIND_ORDER.len()), parts.join("_"))
}

/// Parses a line of the form `KIND...: PATH...`.
fn parse_fields(line: &str) -> Vec<FieldSpec> {
    let (kinds, paths) = line.split_once(": ").expect("the line has a colon");
    let mut fields = Vec::new();
    for kind in kinds.replace("WORKLOAD", WORKLOAD_KINDS).split_whitespace() {
        let pod_path = match kind {
            "Pod" => "spec",
            "PodTemplate" => "template/spec",
            "CronJob" => "spec/jobTemplate/spec/template/spec",
            _ => "spec/template/spec",
        };
        let mut expanded_paths = Vec::new();
        for path in paths.split(' ') {
            for containers in ["POD/containers", "POD/initContainers"] {
                let path = path.replace("CONTAINER", containers);
                expanded_paths.push(path.replace("POD", pod_path));
            }
        }
        expanded_paths.dedup();
        fields.extend(FieldSpec::from_product(&[kind], &expanded_paths));
    }
    fields
}
