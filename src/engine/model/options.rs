//! The input of the engine, apart from the resources themselves.

use std::sync::Arc;

use super::taint::{AllowedSecrets, SecretPolicy};
use crate::config::OnUnresolved;
use crate::diagnostic::Diagnostic;
use crate::jsonpath::PathPattern;
use crate::krm::{BuildContext, ObjectRef};
use crate::rules::{LocalFiles, RuleList};
use crate::yaml::{Node, Text};

/// The rules, files and options of one run.
#[derive(Clone, Copy)]
pub struct EngineInput<'a> {
    /// The rules of `Splice` resources. The engine itself finds those that other resources declare.
    pub rule_lists: &'a [RuleList],
    /// The files that rules in annotations may name.
    pub files: &'a Arc<LocalFiles>,
    /// Queried in order for resources and fields that the stream lacks.
    pub external_sources: &'a [&'a dyn ExternalSource],
    pub options: &'a EngineOptions,
}

/// The settings of one run.
#[derive(Clone, Default)]
pub struct EngineOptions {
    pub on_unresolved: OnUnresolved,
    pub allowed_secrets: AllowedSecrets,
    /// Whether to remove the annotations that configure rendering.
    pub cleanup: bool,
    /// Whether the output overwrites the user's files.
    pub in_place: bool,
    /// Whether kustomize is running the function, and so may have run it in lower layers too.
    pub is_under_kustomize: bool,
    /// Whether the caller only serializes the output. A changed tree then becomes a text patch as
    /// soon as its target is finished, which lowers peak memory.
    pub emit_text_patches: bool,
    /// Whether to fill the trace of the output.
    pub trace: bool,
    /// What is known about the kustomize build that the resources come from.
    pub build: Arc<BuildContext>,
}

/// A provider of resources as they exist outside the stream: a snapshot or a cluster.
pub trait ExternalSource: Sync {
    /// Returns `Ok(None)` if the resource does not exist, and `Err` if the lookup failed.
    fn get_object(&self, request: &ObjectRequest) -> Result<Option<Node>, Diagnostic>;

    /// Receives what a rule reads from a resource, if the run collects a trace.
    fn record_read(&self, _read: &ExternalRead) {}
}

/// The fields that one rule reads from one external resource, whether or not they exist.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExternalRead {
    pub request: ObjectRequest,
    /// Empty if the rule failed before it read the resource.
    pub patterns: Vec<PathPattern>,
    /// Whether the stream also has the resource. An index then refers to the stream's list order.
    pub is_in_stream: bool,
}

/// A request to an [`ExternalSource`] for one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRequest {
    pub reference: ObjectRef,
    /// The API version without the group. Empty for the version that the server prefers.
    pub version: Text,
    /// The namespace to use if `reference` has none and its kind is namespaced.
    pub fallback_namespace: Text,
    /// The service account in `fallback_namespace` to impersonate.
    pub service_account: Option<Text>,
}

impl EngineOptions {
    /// Whether the input may be a finished build, which has dropped its local-config resources. A
    /// host passes them all.
    pub fn may_lack_local_sources(&self) -> bool {
        !self.in_place && !self.is_under_kustomize
    }

    /// Returns the options that decide where Secret data may be written.
    pub fn secret_policy(&self) -> SecretPolicy {
        SecretPolicy {
            in_place: self.in_place,
        }
    }
}
