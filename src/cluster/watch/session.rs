//! [`Session`]: the cached sources and target statuses of the watcher.
//!
//! Watches only invalidate entries of these caches. Each round evaluates the input with the
//! remaining sources, and checks only the targets whose rendered content or live version changed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::backoff::{ConflictBackoff, MAX_DELAY};
use super::message::MessageSender;
use super::metrics::{Metrics, set_count};
use super::versions::{VersionCache, WatchScope};
use super::watcher::watch_scope;
use crate::cluster::api::{Connection, FetchResult, ObjectKey, get_resource_version};
use crate::cluster::outputs::TemplateOutputs;
use crate::cluster::reconcile::{Access, reconcile_target};
use crate::cluster::report::TargetReport;
use crate::cluster::target::{MissingTargets, Target, select_targets};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::engine::{EngineOutput, ObjectRequest};
use crate::krm::{ObjectRef, ResourceId};
use crate::pipeline::Cluster;

/// A caching [`Cluster`] that watches every source and target that it has read.
pub(super) struct Session<'a> {
    connection: &'a Connection,
    missing_targets: MissingTargets,
    metrics: &'a Metrics,
    /// Cloned for each watch task.
    sender: MessageSender,
    watches: HashMap<WatchScope, JoinHandle<()>>,
    /// A `RefCell`, because `Cluster::fetch` takes `&self`.
    sources: RefCell<HashMap<ObjectRequest, CachedSource>>,
    targets: HashMap<ObjectRef, TargetStatus>,
    /// The targets whose check failed in the last round.
    failed_targets: Vec<ObjectKey>,
    /// The Jobs and Pods that have existed. Creating one again would repeat its work.
    started_workloads: HashSet<ObjectRef>,
    template_outputs: TemplateOutputs,
    /// The former outputs that were found when `template_outputs` last changed.
    obsolete_outputs: Vec<TargetReport>,
}

/// The outcome of [`Session::reconcile_targets`].
#[derive(Default)]
pub(super) struct RoundResult {
    /// The errors of failed targets, and a warning for each target that still differs.
    pub diagnostics: Diagnostics,
    /// The time until a target that is in conflict must be looked at again.
    pub conflict_delay: Option<Duration>,
}

struct CachedSource {
    /// `None` if the request could not be resolved, for example because its kind is not served.
    key: Option<ObjectKey>,
    response: FetchResult,
    /// Whether an evaluation has read the source since the watches were last updated.
    is_used: bool,
}

/// The state of a target after its last successful check.
struct TargetStatus {
    /// The rendered content that was checked.
    target: Target,
    report: TargetReport,
    /// Whether the live object has changed since the check.
    is_stale: bool,
    backoff: ConflictBackoff,
}

impl<'a> Session<'a> {
    /// Creates a session with empty caches, whose watches will send their messages to `sender`.
    pub fn new(
        connection: &'a Connection,
        missing_targets: MissingTargets,
        metrics: &'a Metrics,
        sender: MessageSender,
    ) -> Self {
        Self {
            connection,
            missing_targets,
            metrics,
            sender,
            watches: HashMap::new(),
            sources: RefCell::default(),
            targets: HashMap::new(),
            failed_targets: Vec::new(),
            started_workloads: HashSet::new(),
            template_outputs: TemplateOutputs::default(),
            obsolete_outputs: Vec::new(),
        }
    }

    /// Checks the targets of `output` that may have drifted, and corrects those that have.
    ///
    /// Calls `on_write` for each object that was written.
    pub fn reconcile_targets(
        &mut self,
        output: &EngineOutput,
        on_write: impl Fn(&TargetReport),
    ) -> RoundResult {
        let mut targets = select_targets(output);
        set_count(&self.metrics.targets, targets.len());
        if !self.is_leader() {
            targets.clear();
        }
        let references: HashSet<_> = targets
            .iter()
            .map(|target| target.id.to_object_ref())
            .collect();
        self.targets
            .retain(|reference, _| references.contains(reference));

        let mut round = RoundResult::default();
        targets.retain(|target| self.is_due(target, &mut round.conflict_delay));
        let results = self.connection.map_concurrently(&targets, async |target| {
            let result = self.check_target(target).await;
            if let Ok(report) = &result
                && report.was_written()
            {
                on_write(report);
            }
            result
        });
        self.failed_targets.clear();
        for (target, result) in targets.into_iter().zip(results) {
            match round.diagnostics.collect_result(result) {
                Some(report) => self.update_status(target, report),
                None => {
                    let key = self.connection.client.resolve_target(&target.id);
                    self.failed_targets
                        .extend(self.connection.runtime.block_on(key));
                }
            }
        }

        let template_outputs = TemplateOutputs::resolve(self.connection, output);
        if template_outputs != self.template_outputs {
            self.obsolete_outputs =
                template_outputs.find_obsolete(self.connection, &mut round.diagnostics);
            self.template_outputs = template_outputs;
        }
        self.report_remaining_drift(&mut round);
        round
    }

    /// Starts a watch for each object that the last round read, and stops all other watches.
    ///
    /// A watch starts with a listing, which reveals any change since the object was read.
    pub fn update_watches(&mut self) {
        let sources = self.sources.get_mut();
        sources.retain(|_, source| std::mem::take(&mut source.is_used));
        let source_keys = sources.values().filter_map(|source| source.key.as_ref());
        let reports = self.targets.values().map(|status| &status.report);
        let target_keys = reports
            .chain(&self.obsolete_outputs)
            .map(|report| &report.key);
        let keys = source_keys.chain(target_keys).chain(&self.failed_targets);
        let scopes: HashSet<WatchScope> = keys.map(WatchScope::from_key).collect();

        for (_, task) in self.watches.extract_if(|scope, _| !scopes.contains(scope)) {
            task.abort();
        }
        for scope in scopes {
            self.watches.entry(scope).or_insert_with_key(|scope| {
                let client = self.connection.client.kube_client.clone();
                let task = watch_scope(client, scope.clone(), self.sender.clone());
                self.connection.runtime.spawn(task)
            });
        }
    }

    /// Whether a watch of `scope` is running.
    pub fn is_watching(&self, scope: &WatchScope) -> bool {
        self.watches.contains_key(scope)
    }

    /// Evicts the sources that `versions` shows to be stale. Returns whether there were any.
    pub fn evict_stale_sources(&mut self, versions: &VersionCache) -> bool {
        let sources = self.sources.get_mut();
        let previous_count = sources.len();
        sources.retain(|_, source| !source.is_stale(versions));
        sources.len() < previous_count
    }

    /// Marks the targets that `versions` shows to be stale. Returns whether there were any.
    pub fn mark_stale_targets(&mut self, versions: &VersionCache) -> bool {
        let is_stale =
            |report: &TargetReport| versions.is_stale(&report.key, report.get_resource_version());
        let mut has_stale_entries = false;
        for status in self.targets.values_mut() {
            if is_stale(&status.report) {
                status.is_stale = true;
                has_stale_entries = true;
            }
        }
        if self.obsolete_outputs.iter().any(is_stale) {
            self.obsolete_outputs.clear();
            self.template_outputs = TemplateOutputs::default();
            has_stale_entries = true;
        }
        has_stale_entries
    }

    /// Evicts `scope`, whose version is no longer served, so that the next round resolves it again.
    pub fn evict_scope(&mut self, scope: &WatchScope) {
        self.watches.remove(scope);
        let is_in_scope = |key: &ObjectKey| WatchScope::from_key(key) == *scope;
        let sources = self.sources.get_mut();
        sources.retain(|_, source| !source.key.as_ref().is_some_and(is_in_scope));
        self.targets
            .retain(|_, status| !is_in_scope(&status.report.key));
        self.obsolete_outputs
            .retain(|report| !is_in_scope(&report.key));
        self.evict_failures();
    }

    /// Whether a source could not be resolved or read, so that it has to be retried on a timer.
    pub fn has_failed_sources(&self) -> bool {
        self.sources.borrow().values().any(CachedSource::is_failed)
    }

    /// Evicts the failed sources and the discovery results, so that the next round retries them.
    pub fn evict_failures(&mut self) {
        let Connection { client, runtime } = self.connection;
        runtime.block_on(client.clear_discovery_cache());
        let sources = self.sources.get_mut();
        sources.retain(|_, source| !source.is_failed());
    }

    fn is_leader(&self) -> bool {
        self.metrics.leader.get() == 1
    }

    /// Whether `target` must be checked now. If it must wait, lowers `conflict_delay` to that time.
    fn is_due(&self, target: &Target, conflict_delay: &mut Option<Duration>) -> bool {
        let Some(status) = self.find_unchanged_status(target) else {
            return true;
        };
        let delay = status.backoff.get_remaining_delay(Instant::now());
        if status.is_stale && !delay.is_zero() {
            *conflict_delay = Some(conflict_delay.map_or(delay, |other| other.min(delay)));
        }
        status.is_stale && delay.is_zero()
    }

    /// Returns the status of `target` if its rendered content is the same as at its last check.
    fn find_unchanged_status(&self, target: &Target) -> Option<&TargetStatus> {
        let status = self.targets.get(&target.id.to_object_ref());
        status.filter(|status| status.target == *target)
    }

    async fn check_target(&self, target: &Target) -> Result<TargetReport, Diagnostic> {
        let reference = target.id.to_object_ref();
        // The Lease can be lost during a round.
        let access = if !self.is_leader() {
            Access::ReadOnly
        } else if self.started_workloads.contains(&reference) {
            Access::Patch
        } else {
            Access::select(target, self.missing_targets)
        };
        let cached = self
            .targets
            .get(&reference)
            .filter(|status| !status.is_stale && status.target.id == target.id)
            .and_then(|status| status.report.live.clone());
        reconcile_target(&self.connection.client, target, access, cached).await
    }

    fn update_status(&mut self, target: Target, report: TargetReport) {
        let reference = target.id.to_object_ref();
        if report.live.is_some() && runs_to_completion(&target.id) {
            self.started_workloads.insert(reference.clone());
        }
        let now = Instant::now();
        // Writing new content is not evidence of a conflict, so it resets the backoff.
        let mut backoff = ConflictBackoff::new(now);
        if let Some(previous_status) = self.find_unchanged_status(&target) {
            backoff = previous_status.backoff;
            if report.was_written() {
                backoff.record_correction(now);
            }
        }
        let status = TargetStatus {
            target,
            // Without the Lease, nothing was corrected.
            is_stale: report.has_drift() && !self.is_leader(),
            report,
            backoff,
        };
        self.targets.insert(reference, status);
    }

    fn report_remaining_drift(&self, round: &mut RoundResult) {
        let reports = self.targets.values().map(|status| &status.report);
        let drift_warnings: Vec<Diagnostic> = reports
            .chain(&self.obsolete_outputs)
            .filter_map(TargetReport::build_drift_warning)
            .collect();
        let now = Instant::now();
        let conflict_warnings: Vec<Diagnostic> = self
            .targets
            .values()
            .filter(|status| status.backoff.is_in_conflict(now))
            .map(|status| build_conflict_warning(&status.report.key))
            .collect();
        if !conflict_warnings.is_empty() {
            // A later round notices the end of a conflict.
            round.conflict_delay.get_or_insert(MAX_DELAY);
        }
        set_count(&self.metrics.drifted_targets, drift_warnings.len());
        set_count(&self.metrics.conflicts, conflict_warnings.len());
        round
            .diagnostics
            .extend(drift_warnings.into_iter().chain(conflict_warnings));
    }

    /// Fetches the objects of `requests`, and caches the responses.
    fn load_sources(&self, requests: Vec<ObjectRequest>) {
        let connection = self.connection;
        let keys = connection.map_concurrently(&requests, |request| {
            connection.client.resolve_source(request)
        });
        let responses = connection.fetch(&requests);
        for ((request, key), response) in requests.into_iter().zip(keys).zip(responses) {
            let source = CachedSource {
                // If resolving the key failed, `response` contains the same error.
                key: key.unwrap_or_default(),
                response,
                is_used: false,
            };
            self.sources.borrow_mut().insert(request, source);
        }
    }
}

impl Cluster for Session<'_> {
    fn fetch(&self, requests: &[ObjectRequest]) -> Vec<FetchResult> {
        let mut cache_misses = requests.to_vec();
        cache_misses.retain(|request| !self.sources.borrow().contains_key(request));
        self.load_sources(cache_misses);

        let mut sources = self.sources.borrow_mut();
        let mut responses = Vec::with_capacity(requests.len());
        for request in requests {
            let source = sources.get_mut(request).expect("the source was loaded");
            source.is_used = true;
            responses.push(source.response.clone());
        }
        responses
    }
}

impl CachedSource {
    /// Whether the source could not be resolved or read. No watch reports the end of either state.
    fn is_failed(&self) -> bool {
        self.key.is_none() || self.response.is_err()
    }

    fn is_stale(&self, versions: &VersionCache) -> bool {
        let cached_version = match &self.response {
            Ok(Some(object)) => get_resource_version(object),
            Ok(None) | Err(_) => "",
        };
        let key = self.key.as_ref();
        key.is_some_and(|key| versions.is_stale(key, cached_version))
    }
}

fn runs_to_completion(id: &ResourceId) -> bool {
    id.is_kind("batch", "Job") || id.is_kind("", "Pod")
}

fn build_conflict_warning(key: &ObjectKey) -> Diagnostic {
    let message = format!("another controller keeps reverting {key}; backing off");
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Conflict)
        .with_help("make that controller apply the current rendered output, or stop one of the two")
        .into_warning()
}
