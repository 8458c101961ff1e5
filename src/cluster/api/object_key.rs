//! API locations after discovery: an [`ObjectKey`] for one object, and the [`Collection`] that
//! contains it.

use std::fmt;
use std::str::FromStr;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Resource};

use crate::yaml::{Node, Text};

/// The objects of one kind in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub group: Text,
    pub version: Text,
    pub kind: Text,
    pub plural: Text,
    /// `None` for a cluster-scoped kind.
    pub namespace: Option<Text>,
}

/// The location of one object in the API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub collection: Collection,
    pub name: Text,
}

/// An argument of the form `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct NamespacedName {
    pub namespace: Text,
    pub name: Text,
}

impl Collection {
    /// Converts the kind to the form that `kube::Api` takes.
    pub fn to_api_resource(&self) -> ApiResource {
        let gvk = GroupVersionKind::gvk(&self.group, &self.version, &self.kind);
        ApiResource::from_gvk_with_plural(&gvk, &self.plural)
    }

    /// Returns the path of the collection's URL.
    pub fn to_url_path(&self) -> String {
        DynamicObject::url_path(&self.to_api_resource(), self.namespace.as_deref())
    }

    /// Whether the objects have this `group` and `kind`.
    pub fn is_kind(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }
}

/// Returns the `metadata.resourceVersion` of `object`, or an empty string if it has none.
pub fn get_resource_version(object: &Node) -> &str {
    let metadata = object.get("metadata");
    metadata.map_or_default(|metadata| metadata.get_str("resourceVersion"))
}

/// Formats as `configmaps in shop`, or as `namespaces` for a cluster-scoped kind.
impl fmt::Display for Collection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(formatter, "{} in {namespace}", self.plural),
            None => formatter.write_str(&self.plural),
        }
    }
}

/// Formats as `ConfigMap shop/settings`, or as `Namespace shop` for a cluster-scoped kind.
impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = &self.collection.kind;
        match &self.collection.namespace {
            Some(namespace) => write!(formatter, "{kind} {namespace}/{}", self.name),
            None => write!(formatter, "{kind} {}", self.name),
        }
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

impl FromStr for NamespacedName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        match text.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok(Self {
                namespace: namespace.into(),
                name: name.into(),
            }),
            _ => Err("expected NAMESPACE/NAME, in lowercase letters, digits, `-` and `.`"),
        }
    }
}
