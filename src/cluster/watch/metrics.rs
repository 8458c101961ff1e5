//! [`Metrics`]: the state of the watcher that `/metrics` and `/readyz` expose.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// Handles to shared values. A clone refers to the same values.
#[derive(Clone, Default)]
pub(super) struct Metrics {
    pub corrections: Counter,
    pub reloads: Counter,
    pub watch_failures: Counter,
    pub targets: Gauge,
    pub drifted_targets: Gauge,
    pub conflicts: Gauge,
    pub errors: Gauge,
    pub input_rejected: Gauge,
    pub leader: Gauge,
    pub ready: Gauge,
}

impl Metrics {
    /// Creates the registry that gives the values their names.
    pub fn create_registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("krm_splice");
        for (name, counter, help) in [
            (
                "corrections",
                &self.corrections,
                "Objects that were corrected or created",
            ),
            (
                "reloads",
                &self.reloads,
                "Changes of the input that were loaded",
            ),
            (
                "watch_failures",
                &self.watch_failures,
                "Failed attempts to watch",
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, gauge, help) in [
            ("targets", &self.targets, "Targets whose rules all resolve"),
            (
                "drifted_targets",
                &self.drifted_targets,
                "Objects whose drift was not corrected",
            ),
            (
                "conflicts",
                &self.conflicts,
                "Targets that another controller keeps reverting",
            ),
            (
                "errors",
                &self.errors,
                "Errors in the last evaluation and its writes",
            ),
            (
                "input_rejected",
                &self.input_rejected,
                "1 while an older input is in use",
            ),
            ("leader", &self.leader, "1 while this process may write"),
            (
                "ready",
                &self.ready,
                "1 once the input is evaluated, while no watch is failing",
            ),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry
    }
}

/// Sets `gauge` to `count`.
pub(super) fn set_count(gauge: &Gauge, count: usize) {
    gauge.set(count.try_into().unwrap_or(i64::MAX));
}
