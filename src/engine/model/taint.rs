//! Tracks values that derive from a Secret's data, and decides where they may be written.

use globset::{Glob, GlobSet};

use crate::config::FUNCTION_CONFIG_PHRASE;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::jsonpath::{JsonPath, PatternSegment, patterns_overlap};
use crate::krm::{ResourceId, annotations, fields};
use crate::yaml::{Node, NodePath, Value};

/// A Secret that a value derives from. It follows the value through every copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Taint {
    pub secret: ResourceId,
    pub is_from_cluster: bool,
    /// Whether `allowSecretCopy` lists the Secret.
    pub is_allowed: bool,
}

/// The Secrets that `allowSecretCopy` lists.
#[derive(Clone, Default)]
pub struct AllowedSecrets(GlobSet);

/// The options that decide where Secret data may be written.
#[derive(Clone, Copy)]
pub struct SecretPolicy {
    /// Whether the output overwrites the user's files.
    pub in_place: bool,
}

impl Taint {
    /// Whether [`check_flow`] accepts the same writes for `self` and `other`.
    fn is_equivalent(&self, other: &Self) -> bool {
        if self.is_allowed || other.is_allowed {
            return self.is_allowed == other.is_allowed;
        }
        self.secret.namespace == other.secret.namespace
            && self.is_from_cluster == other.is_from_cluster
    }
}

impl AllowedSecrets {
    /// Compiles `namespace/name` globs.
    pub fn new(globs: &[String]) -> Result<Self, Diagnostic> {
        let compiled: Result<Vec<_>, _> = globs.iter().map(|glob| Glob::new(glob)).collect();
        match compiled.and_then(GlobSet::new) {
            Ok(glob_set) => Ok(Self(glob_set)),
            Err(error) => Err(Diagnostic::error(format!("allowSecretCopy: {error}"))),
        }
    }

    /// Whether a glob matches `secret`. Previous names count, but previous namespaces do not,
    /// because kustomize records `default` for every resource that had none.
    pub fn contains(&self, secret: &ResourceId) -> bool {
        let matches_with_prefix = |prefix: &str| {
            let mut names = secret.names();
            names.any(|name| self.0.is_match(format!("{prefix}{name}")))
        };
        match secret.namespace.as_str() {
            "" => ["", "/", "default/"].into_iter().any(matches_with_prefix),
            namespace => matches_with_prefix(&format!("{namespace}/")),
        }
    }
}

/// Adds each of `new_taints` that restricts writes in a way that none of `taints` does. The list
/// therefore stays short, however many Secrets a value passes through.
pub fn add_taints(taints: &mut Vec<Taint>, new_taints: &[Taint]) {
    for taint in new_taints {
        if !taints.iter().any(|known| known.is_equivalent(taint)) {
            taints.push(taint.clone());
        }
    }
}

/// Fails if `policy` forbids writing a value with `taints` to `path` of `target`.
pub fn check_flow(
    taints: &[Taint],
    target: &ResourceId,
    path: &NodePath,
    policy: SecretPolicy,
) -> Result<(), Diagnostic> {
    for taint in taints {
        let secret = &taint.secret;
        if taint.is_allowed {
            continue;
        }
        let problem = if !fields::is_secret_data(target, path) {
            format!("would be copied to `{path}` of {target}, which is not Secret data")
        } else if secret.namespace != target.namespace {
            format!("would be copied to {target}, which is in another namespace")
        } else if taint.is_from_cluster && policy.in_place {
            "would be written from the cluster into the package's files".into()
        } else {
            continue;
        };
        let namespace = match secret.namespace.as_str() {
            "" => "default",
            namespace => namespace,
        };
        return Err(Diagnostic::error(format!("data of {secret} {problem}"))
            .with_kind(DiagnosticKind::PermissionDenied)
            .with_help(format!(
                "to allow the copy, set `allowSecretCopy: [{namespace}/{}]` in \
                 {FUNCTION_CONFIG_PHRASE}",
                secret.name
            )));
    }
    Ok(())
}

/// Whether the node at `path` of `resource` is, contains or is inside a secret field.
pub fn exposes_secret_data(id: &ResourceId, resource: &Node, path: &NodePath) -> bool {
    id.is_secret()
        && fields::SECRET_FIELDS
            .iter()
            .any(|keys| path.overlaps_keys(keys) && resource.get_by_keys(keys).is_some())
}

/// Whether a filter of `path` tests Secret data, which the selected value then reveals.
pub fn filter_reads_secret_data(id: &ResourceId, path: &JsonPath) -> bool {
    if !id.is_secret() {
        return false;
    }
    for dependency in path.filter_dependencies() {
        for keys in fields::SECRET_FIELDS {
            let segments = keys.iter().map(|key| PatternSegment::Child((*key).into()));
            if patterns_overlap(dependency, &segments.collect::<Vec<_>>()) {
                return true;
            }
        }
    }
    false
}

/// Returns `secret` without the fields that contain its data.
pub fn remove_secret_fields(mut secret: Node) -> Node {
    secret.remove("data");
    secret.remove("stringData");
    annotations::remove(&mut secret, |key| key == annotations::LAST_APPLIED);
    secret
}

/// Fails if `value` contains SOPS ciphertext, which would otherwise be copied as if it were data.
pub fn check_not_encrypted(value: &Node) -> Result<(), Diagnostic> {
    const MARKER: &str = "ENC[AES256_GCM,";
    let is_encrypted = match &value.value {
        Value::String(text) => text.len() > MARKER.len() && text.contains(MARKER),
        Value::Bytes(bytes) => memchr::memmem::find(bytes, MARKER.as_bytes()).is_some(),
        _ => false,
    };
    if is_encrypted {
        return Err(Diagnostic::error("the source is SOPS ciphertext")
            .with_help("decrypt it before this function runs"));
    }
    for (_, child) in value.children() {
        check_not_encrypted(child)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_id(kind: &str, namespace: &str, name: &str) -> ResourceId {
        ResourceId {
            api_version: "v1".into(),
            kind: kind.into(),
            name: name.into(),
            namespace: namespace.into(),
            ..ResourceId::default()
        }
    }

    #[test]
    fn check_flow_allows_only_secret_data_in_the_same_namespace_or_listed_secrets() {
        // (target kind, target namespace, target field, allowSecretCopy, is_allowed)
        let cases = [
            ("Secret", "shop", "data", "", true),
            ("Secret", "shop", "stringData", "", true),
            ("Secret", "shop", "metadata", "", false),
            ("Secret", "other", "data", "", false),
            ("ConfigMap", "shop", "data", "", false),
            ("ConfigMap", "shop", "data", "shop/creds", true),
            ("ConfigMap", "shop", "data", "*/cred*", true),
            ("ConfigMap", "shop", "data", "other/creds", false),
        ];
        for (kind, namespace, field, glob, is_allowed) in cases {
            let allowed_secrets = AllowedSecrets::new(&[glob.into()]).unwrap();
            let policy = SecretPolicy { in_place: false };
            let secret = build_id("Secret", "shop", "creds");
            let taints = [Taint {
                is_allowed: allowed_secrets.contains(&secret),
                secret,
                is_from_cluster: false,
            }];
            let target = build_id(kind, namespace, "app");
            let result = check_flow(
                &taints,
                &target,
                &NodePath::from_keys(&[field, "k"]),
                policy,
            );
            assert_eq!(result.is_ok(), is_allowed, "{target} {field} {glob}");
        }
    }

    #[test]
    fn check_flow_keeps_cluster_secrets_out_of_files() {
        let secret = build_id("Secret", "shop", "creds");
        let taints = [Taint {
            secret: secret.clone(),
            is_from_cluster: true,
            is_allowed: false,
        }];
        for in_place in [false, true] {
            let policy = SecretPolicy { in_place };
            let result = check_flow(&taints, &secret, &NodePath::from_keys(&["data"]), policy);
            assert_eq!(result.is_err(), in_place);
        }
    }

    #[test]
    fn add_taints_keeps_first_taint_of_each_restriction() {
        // (name, namespace, is_from_cluster, is_allowed)
        let new_taints = [
            ("allowed", "shop", false, true),
            ("also-allowed", "other", true, true),
            ("local", "shop", false, false),
            ("also-local", "shop", false, false),
            ("live", "shop", true, false),
            ("foreign", "other", false, false),
        ]
        .map(|(name, namespace, is_from_cluster, is_allowed)| Taint {
            secret: build_id("Secret", namespace, name),
            is_from_cluster,
            is_allowed,
        });
        let mut taints = Vec::new();
        add_taints(&mut taints, &new_taints);
        let names = Vec::from_iter(taints.iter().map(|taint| taint.secret.name.as_str()));
        assert_eq!(names, ["allowed", "local", "live", "foreign"]);
    }

    #[test]
    fn filters_on_secret_data_are_detected() {
        let cases = [
            ("$[?(@.password == 'x')]", true),
            ("$.metadata.ownerReferences[?(@.kind == 'App')].name", false),
            ("$.metadata.name", false),
        ];
        for (path, expected) in cases {
            let secret = build_id("Secret", "shop", "creds");
            let actual = filter_reads_secret_data(&secret, &JsonPath::parse(path).unwrap());
            assert_eq!(actual, expected, "{path}");
        }
    }
}
