//! Compares one [`Target`] with the cluster, and corrects it on request.
//!
//! Every write has the `resourceVersion` that was compared as its precondition. After a conflict,
//! the object is read and compared again.

use super::api::{Client, ObjectKey, WriteMode, get_resource_version};
use super::fields::{self, Certainty, LocatedField};
use super::report::{FieldChange, Outcome, TargetReport};
use super::target::{MissingTargets, Target, WriteScope};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::jsonpath::format_stable_path;
use crate::krm::annotations;
use crate::krm::fields::{get_annotation_key, overlaps_identity};
use crate::yaml::{Node, NodePath};

/// With the value `ignore`, this annotation exempts an existing object from correction.
const MUTATION_ANNOTATION: &str = "client.lifecycle.config.k8s.io/mutation";
/// With the value `disabled`, this annotation of Config Sync exempts an object from all writes.
const MANAGED_ANNOTATION: &str = "configmanagement.gke.io/managed";
const MAX_ATTEMPTS: usize = 5;

/// The writes that are allowed for one target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    ReadOnly,
    Patch,
    PatchOrCreate,
}

/// One comparison of a target. Its methods return `Ok(None)` after a conflict.
struct Attempt<'a> {
    client: &'a Client,
    target: &'a Target,
    key: &'a ObjectKey,
    access: Access,
}

type AttemptResult = Result<Option<TargetReport>, Diagnostic>;

impl Access {
    /// Returns the access that `remediate` has. No other program creates a template's outputs.
    pub fn select(target: &Target, missing_targets: MissingTargets) -> Self {
        if target.scope == WriteScope::Object || missing_targets == MissingTargets::Create {
            return Self::PatchOrCreate;
        }
        Self::Patch
    }
}

/// Compares `target` with the cluster, and corrects it as far as `access` allows.
///
/// `cached` is the live object, if the caller knows it.
pub(super) async fn reconcile_target(
    client: &Client,
    target: &Target,
    access: Access,
    mut cached: Option<Node>,
) -> Result<TargetReport, Diagnostic> {
    let key = &client.resolve_target(&target.id).await?;
    let attempt = Attempt {
        client,
        target,
        key,
        access,
    };
    for _ in 0..MAX_ATTEMPTS {
        let live = match cached.take() {
            Some(live) => Some(live),
            None => client.get_object(key, None).await?,
        };
        if let Some(report) = attempt.run(live).await? {
            return Ok(report);
        }
    }
    let message = format!("cannot write {key}: it changed during each of {MAX_ATTEMPTS} attempts");
    Err(Diagnostic::error(message).with_kind(DiagnosticKind::Conflict))
}

/// Whether an annotation of `object` exempts it from correction.
pub(super) fn is_exempt(object: &Node) -> bool {
    is_unmanaged(object) || get_annotation(object, MUTATION_ANNOTATION) == Some("ignore")
}

fn is_unmanaged(object: &Node) -> bool {
    get_annotation(object, MANAGED_ANNOTATION) == Some("disabled")
}

fn get_annotation<'a>(object: &'a Node, key: &str) -> Option<&'a str> {
    annotations::get(object, key)?.as_str()
}

impl Attempt<'_> {
    async fn run(&self, live: Option<Node>) -> AttemptResult {
        let manifest = &self.target.manifest;
        let outcome = match &live {
            None if is_unmanaged(manifest) => Outcome::Exempt,
            None if self.access == Access::PatchOrCreate => return self.create_object().await,
            None => Outcome::Missing,
            Some(live) if is_exempt(live) || is_exempt(manifest) => Outcome::Exempt,
            Some(live) => {
                return match &self.target.scope {
                    WriteScope::Fields(paths) => self.reconcile_fields(live, paths).await,
                    WriteScope::Object => self.reconcile_object(live).await,
                };
            }
        };
        Ok(Some(TargetReport::new(self.key.clone(), live, outcome)))
    }

    async fn create_object(&self) -> AttemptResult {
        let mode = match self.target.scope {
            WriteScope::Fields(_) => WriteMode::Create,
            WriteScope::Object => WriteMode::Apply,
        };
        let Some(mut created) = self.write(&self.target.manifest, mode).await? else {
            return Ok(None);
        };
        if let WriteScope::Fields(paths) = &self.target.scope {
            for _ in 0..MAX_ATTEMPTS {
                let patch = fields::build_ownership_patch(&created, paths);
                if let Some(patched) = self.write(&patch, WriteMode::Merge).await? {
                    created = patched;
                    break;
                }
                // The object's controller has written its status.
                created = self
                    .client
                    .get_object(self.key, None)
                    .await?
                    .unwrap_or(created);
            }
        }
        Ok(Some(TargetReport::new(
            self.key.clone(),
            Some(created),
            Outcome::Created,
        )))
    }

    async fn reconcile_fields(&self, live: &Node, paths: &[NodePath]) -> AttemptResult {
        let located = self
            .locate_fields(live, paths)
            .map_err(|error| error.with_context(self.key))?;
        let mut drifted = Vec::new();
        let mut uncertain = Vec::new();
        for field in &located {
            match fields::compare_written_field(&self.target.id, field, live) {
                Some(Certainty::Certain) => drifted.push(field),
                Some(Certainty::Possible) => uncertain.push(field),
                None => {}
            }
        }

        let mut unverified_fields = Vec::new();
        if !uncertain.is_empty() {
            let patch = fields::build_merge_patch(live, &uncertain);
            match self.write(&patch, WriteMode::MergeDryRun).await {
                Ok(Some(result)) => drifted.extend(uncertain.into_iter().filter(|field| {
                    result.get_by_path(&field.live_path) != live.get_by_path(&field.live_path)
                })),
                Ok(None) => return Ok(None),
                // `drift` works with nothing but `get`.
                Err(_) if self.access == Access::ReadOnly => {
                    let paths = uncertain.iter().map(|field| &field.rendered_path);
                    unverified_fields.extend(paths.map(|path| self.format_path(path)));
                }
                // The patch may be invalid only without the other fields.
                Err(_) => drifted.extend(uncertain),
            }
        }
        let changes = drifted.iter().map(|field| self.describe_field(field, live));
        let patch = fields::build_merge_patch(live, &drifted);
        let report = self.correct(live, changes.collect(), &patch, WriteMode::Merge);
        Ok(report.await?.map(|report| TargetReport {
            unverified_fields,
            ..report
        }))
    }

    fn locate_fields(
        &self,
        live: &Node,
        paths: &[NodePath],
    ) -> Result<Vec<LocatedField>, Diagnostic> {
        let mut located = fields::locate_fields(&self.target.manifest, live, paths)?;
        for field in &mut located {
            if let Some(document) = self.target.documents.get(&field.rendered_path) {
                document.narrow_field(field, live)?;
            }
        }
        Ok(located)
    }

    async fn reconcile_object(&self, live: &Node) -> AttemptResult {
        let Target {
            id,
            manifest,
            redaction,
            ..
        } = self.target;
        // Another applier may have applied the output after `--cleanup`.
        let mut content = manifest.clone();
        annotations::remove(&mut content, annotations::is_control_annotation);
        let mut changes = Vec::new();
        for difference in fields::compare_applied_object(id, &content, live) {
            let path = &difference.path;
            if !is_content_field(path) {
                continue;
            }
            let live = difference.live.as_ref();
            let rendered = difference.expected.as_ref();
            changes.push(FieldChange::new(
                self.format_path(path),
                live,
                rendered,
                *redaction,
            ));
        }
        let mut patch = manifest.clone();
        let precondition = patch.entry("metadata").entry("resourceVersion");
        precondition.set(get_resource_version(live));
        self.correct(live, changes, &patch, WriteMode::Apply).await
    }

    /// Sends `patch` if there are `changes` and writing is allowed.
    async fn correct(
        &self,
        live: &Node,
        changes: Vec<FieldChange>,
        patch: &Node,
        mode: WriteMode,
    ) -> AttemptResult {
        let mut report = TargetReport::new(self.key.clone(), Some(live.clone()), Outcome::Current);
        if changes.is_empty() {
            return Ok(Some(report));
        }
        if self.access == Access::ReadOnly {
            report.outcome = Outcome::Drifted;
            report.changes = changes;
            return Ok(Some(report));
        }
        let Some(written) = self.write(patch, mode).await? else {
            return Ok(None);
        };
        // The server ignores a write to `status`, and a webhook can undo any other.
        if get_resource_version(&written) == get_resource_version(live) {
            report.outcome = Outcome::Drifted;
        } else {
            report.outcome = Outcome::Corrected;
        }
        report.changes = changes;
        report.live = Some(written);
        Ok(Some(report))
    }

    async fn write(&self, body: &Node, mode: WriteMode) -> Result<Option<Node>, Diagnostic> {
        let redaction = self.target.redaction;
        self.client
            .write_object(self.key, body, mode, redaction)
            .await
    }

    fn describe_field(&self, field: &LocatedField, live: &Node) -> FieldChange {
        FieldChange::new(
            self.format_path(&field.rendered_path),
            live.get_by_path(&field.live_path),
            Some(&field.expected),
            self.target.redaction,
        )
    }

    fn format_path(&self, path: &NodePath) -> String {
        format_stable_path(&self.target.manifest, path)
    }
}

/// Whether a difference at `path` of a template's output is drift. Our own annotations are not.
fn is_content_field(path: &NodePath) -> bool {
    let annotation = get_annotation_key(path);
    path.get_key(0) != Some("status")
        && !overlaps_identity(path)
        && !annotation.is_some_and(annotations::is_control_annotation)
}
