//! [`ObjectRefSpec`], the YAML form of `sourceRef` and `targetRef`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::krm::{ObjectRef, get_api_group, get_api_version};

/// Refers to one object, by its current name or a name that it had before kustomize renamed it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectRefSpec {
    /// The API group. Defaults to the group of `apiVersion`, or else the core group.
    pub group: Option<String>,
    /// An alternative to `group` and `version`.
    pub api_version: Option<String>,
    /// The API version without the group. It applies only to a source that is read from a cluster.
    pub version: Option<String>,
    pub kind: String,
    pub name: String,
    /// Defaults to the namespace of the object that contains the reference.
    pub namespace: Option<String>,
    /// In `sourceRef`: if the object or field is absent, use `default`, or else write nothing.
    #[serde(default)]
    pub optional: bool,
}

impl ObjectRefSpec {
    /// Returns the API version without the group, or an empty string if the reference has none.
    pub fn get_version(&self) -> &str {
        match &self.version {
            Some(version) => version,
            None => get_api_version(self.api_version.as_deref().unwrap_or_default()),
        }
    }
}

impl From<ObjectRefSpec> for ObjectRef {
    fn from(spec: ObjectRefSpec) -> Self {
        let group = match spec.group.as_deref() {
            None | Some("") => get_api_group(spec.api_version.as_deref().unwrap_or_default()),
            Some(group) => group,
        };
        Self {
            group: group.into(),
            kind: spec.kind.into(),
            name: spec.name.into(),
            namespace: spec.namespace.unwrap_or_default().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn object_ref_prefers_group_over_api_version() {
        let cases = [
            (None, None, ""),
            (None, Some("v1"), ""),
            (None, Some("apps/v1"), "apps"),
            (Some(""), Some("apps/v1"), "apps"),
            (Some("batch"), Some("apps/v1"), "batch"),
        ];
        for (group, api_version, expected) in cases {
            let reference = ObjectRef::from(ObjectRefSpec {
                group: group.map(String::from),
                api_version: api_version.map(String::from),
                ..ObjectRefSpec::default()
            });
            assert_eq!(reference.group, expected, "{group:?} {api_version:?}");
        }
    }
}
