//! [`MainLoop`] alternates between a round of reconciliation and a wait for the next reason to run
//! one: a changed object, a changed input, a change of leadership or a retry timer.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::backoff::MAX_DELAY;
use super::endpoints::start_server;
use super::events::EventPublisher;
use super::lease::Election;
use super::logging::{DiagnosticLog, initialize_log, log_diagnostic, log_write};
use super::message::{Message, MessageSender};
use super::metrics::{Metrics, set_count};
use super::reload::Reloader;
use super::session::Session;
use super::shutdown::spawn_shutdown_handler;
use super::versions::{VersionCache, WatchScope};
use crate::cluster::api::{Connection, NamespacedName};
use crate::cluster::input::{ClusterInput, may_depend_on_cluster};
use crate::cluster::target::MissingTargets;
use crate::diagnostic::{Diagnostic, Diagnostics};

/// The delay after the first failed round. It doubles with each further one, up to [`MAX_DELAY`].
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(500);

/// The settings of the watcher.
pub struct WatchOptions {
    pub missing_targets: MissingTargets,
    /// The Lease that this process must hold to write.
    pub lease: Option<NamespacedName>,
    /// The address of the HTTP endpoints.
    pub listen_address: Option<String>,
}

/// `Break` ends the process with the given result.
type LoopControl<T> = ControlFlow<Result<(), Diagnostic>, T>;

struct MainLoop<'a> {
    input: ClusterInput,
    reloader: Option<Reloader<'a>>,
    session: Session<'a>,
    receiver: Receiver<Message>,
    metrics: &'a Metrics,
    events: EventPublisher,
    round_log: DiagnosticLog,
    reload_log: DiagnosticLog,
    /// The scopes whose watch is failing.
    failed_watches: HashSet<WatchScope>,
    /// The delay to use if the next round fails.
    retry_delay: Duration,
}

/// Reconciles the targets of `input` until the process receives SIGINT or SIGTERM.
///
/// Fails if it cannot listen, or if it may not watch or use the Lease.
pub fn run_until_shutdown(
    connection: &Connection,
    input: ClusterInput,
    reloader: Option<Reloader>,
    options: WatchOptions,
) -> Result<(), Diagnostic> {
    initialize_log();
    let (sender, receiver) = mpsc::channel();
    let sender = MessageSender(sender);
    spawn_shutdown_handler(&connection.runtime, sender.clone());
    let metrics = &Metrics::default();
    if let Some(address) = &options.listen_address {
        start_server(&connection.runtime, address, metrics.clone())?;
    }
    metrics.leader.set(options.lease.is_none().into());
    let election = options
        .lease
        .map(|lease| Election::start(connection, lease, metrics.leader.clone(), sender.clone()));

    let mut main_loop = MainLoop {
        input,
        reloader,
        session: Session::new(connection, options.missing_targets, metrics, sender),
        receiver,
        metrics,
        events: EventPublisher::start(connection),
        round_log: DiagnosticLog::default(),
        reload_log: DiagnosticLog::default(),
        failed_watches: HashSet::new(),
        retry_delay: INITIAL_RETRY_DELAY,
    };
    let result = loop {
        let timeout = main_loop.run_round();
        if let ControlFlow::Break(result) = main_loop.wait_for_change(timeout) {
            break result;
        }
    };
    if let Some(election) = election {
        connection.runtime.block_on(election.resign());
    }
    result
}

impl MainLoop<'_> {
    /// Evaluates the input, and reconciles its targets.
    ///
    /// Returns the time after which the next round is due even if nothing changes.
    fn run_round(&mut self) -> Option<Duration> {
        let output = self.input.evaluate(&self.session);
        let round = self.session.reconcile_targets(&output, |report| {
            self.metrics.corrections.inc();
            log_write(report);
            self.events.publish(report);
        });
        self.session.update_watches();
        self.failed_watches
            .retain(|scope| self.session.is_watching(scope));
        let needs_retry = round.diagnostics.has_errors() || self.session.has_failed_sources();

        let mut diagnostics = output.diagnostics;
        diagnostics.append(round.diagnostics);
        self.round_log.log_new(&diagnostics);
        set_count(&self.metrics.errors, diagnostics.errors().count());
        self.update_readiness();

        if !needs_retry {
            self.retry_delay = INITIAL_RETRY_DELAY;
            return round.conflict_delay;
        }
        let retry_delay = self.retry_delay;
        self.retry_delay = (retry_delay * 2).min(MAX_DELAY);
        Some(round.conflict_delay.unwrap_or(MAX_DELAY).min(retry_delay))
    }

    /// Blocks until another round is needed, or until `timeout` expires.
    fn wait_for_change(&mut self, timeout: Option<Duration>) -> LoopControl<()> {
        let retry_time = timeout.map(|timeout| Instant::now() + timeout);
        loop {
            let poll_time = self.reloader.as_ref().map(Reloader::next_poll);
            let first_message = match retry_time.into_iter().chain(poll_time).min() {
                Some(time) => {
                    let timeout = time.saturating_duration_since(Instant::now());
                    self.receiver.recv_timeout(timeout).ok()
                }
                None => self.receiver.recv().ok(),
            };
            let messages =
                Vec::from_iter(first_message.into_iter().chain(self.receiver.try_iter()));
            let mut needs_round = self.handle_messages(messages)?;
            needs_round |= self.reload_input();
            if retry_time.is_some_and(|time| time <= Instant::now()) {
                self.session.evict_failures();
                needs_round = true;
            }
            if needs_round {
                return ControlFlow::Continue(());
            }
        }
    }

    /// Returns whether `messages` make another round necessary.
    fn handle_messages(&mut self, messages: Vec<Message>) -> LoopControl<bool> {
        if messages.is_empty() {
            return ControlFlow::Continue(false);
        }
        let mut needs_round = false;
        let mut versions = VersionCache::default();
        for message in messages {
            match message {
                Message::Shutdown => return ControlFlow::Break(Ok(())),
                Message::Fatal(error) => return ControlFlow::Break(Err(error)),
                Message::LeadershipChanged => needs_round = true,
                Message::Update { scope, update } => versions.insert(scope, update),
                Message::VersionRemoved(scope) => {
                    self.failed_watches.remove(&scope);
                    self.session.evict_scope(&scope);
                    needs_round = true;
                }
                Message::WatchRecovered(scope) => {
                    self.failed_watches.remove(&scope);
                }
                Message::WatchFailed { scope, warning } => {
                    self.metrics.watch_failures.inc();
                    if self.session.is_watching(&scope) && self.failed_watches.insert(scope) {
                        log_diagnostic(&warning);
                    }
                }
            }
        }
        self.update_readiness();
        if self.session.evict_stale_sources(&versions) {
            needs_round = true;
            if self.input.has_source_values
                && let Some(reloader) = &mut self.reloader
            {
                reloader.request_reload();
            }
        }
        needs_round |= self.session.mark_stale_targets(&versions);
        ControlFlow::Continue(needs_round)
    }

    /// Replaces the input if its files have changed and are valid. Returns whether it did.
    fn reload_input(&mut self) -> bool {
        let Some(result) = self.reloader.as_mut().and_then(Reloader::poll) else {
            return false;
        };
        let result = result.and_then(|input| self.validate_input(input));
        self.metrics.input_rejected.set(result.is_err().into());
        match result {
            Ok(input) => {
                self.input = input;
                self.reload_log.log_new(&[]);
                true
            }
            Err(mut errors) => {
                errors.push(Diagnostic::error(
                    "the new input is rejected, and the last valid one stays in use",
                ));
                self.reload_log.log_new(&errors);
                false
            }
        }
    }

    /// Rejects an `input` without rules, or with a new error that only an edit can fix.
    fn validate_input(&self, input: ClusterInput) -> Result<ClusterInput, Diagnostics> {
        let output = input.evaluate(&self.session);
        let mut errors = Diagnostics::default();
        for error in output.diagnostics.errors() {
            if !may_depend_on_cluster(error) && !self.round_log.contains(error) {
                errors.push(error.clone());
            }
        }
        errors.into_result()?;
        if !output.found_rules {
            return Err(input.no_rules_warning.into());
        }
        // The change may be in a file that is not part of the input, such as this log.
        let previous = self.input.evaluate(&self.session).resources;
        let nodes = output.resources.iter().map(|resource| &resource.node);
        if !nodes.eq(previous.iter().map(|resource| &resource.node)) {
            self.metrics.reloads.inc();
            tracing::info!("reloaded the input");
        }
        Ok(input)
    }

    fn update_readiness(&self) {
        self.metrics
            .ready
            .set(self.failed_watches.is_empty().into());
    }
}
