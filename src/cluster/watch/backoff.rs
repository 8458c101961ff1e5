//! [`ConflictBackoff`]: detects that another controller keeps reverting a target, and delays the
//! next correction.
//!
//! The heuristic is Config Sync's: each correction adds 1 to a score, which decays by a factor of
//! e per minute.

use std::time::{Duration, Instant};

/// The upper bound of every delay in watch mode.
pub(super) const MAX_DELAY: Duration = Duration::from_secs(30);
/// The score from which corrections count as a conflict with another controller.
const CONFLICT_THRESHOLD: f64 = 5.0;
/// The time in which the score decays by a factor of e.
const DECAY_PERIOD: Duration = Duration::from_secs(60);

/// The recent corrections of one target whose rendered content has not changed.
#[derive(Clone, Copy)]
pub(super) struct ConflictBackoff {
    /// The score at `updated_at`.
    score: f64,
    updated_at: Instant,
}

impl ConflictBackoff {
    /// Creates a backoff with no corrections.
    pub fn new(now: Instant) -> Self {
        Self {
            score: 0.0,
            updated_at: now,
        }
    }

    /// Records that the target had to be corrected at `now`.
    pub fn record_correction(&mut self, now: Instant) {
        let elapsed = now.duration_since(self.updated_at);
        let decay = (-elapsed.div_duration_f64(DECAY_PERIOD)).exp();
        self.score = self.score * decay + 1.0;
        self.updated_at = now;
    }

    /// Whether the score reached [`CONFLICT_THRESHOLD`] at a correction shortly before `now`.
    pub fn is_in_conflict(&self, now: Instant) -> bool {
        self.score >= CONFLICT_THRESHOLD && now.duration_since(self.updated_at) < DECAY_PERIOD
    }

    /// Returns the time from `now` until the next correction is allowed.
    ///
    /// The delay is 2 s at the threshold, and doubles with each further point up to [`MAX_DELAY`].
    pub fn get_remaining_delay(&self, now: Instant) -> Duration {
        if !self.is_in_conflict(now) {
            return Duration::ZERO;
        }
        let delay_seconds = (self.score - CONFLICT_THRESHOLD + 1.0).exp2();
        let delay = Duration::from_secs_f64(delay_seconds.min(MAX_DELAY.as_secs_f64()));
        delay.saturating_sub(now.duration_since(self.updated_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_backoff(correction_count: usize, now: Instant) -> ConflictBackoff {
        let mut backoff = ConflictBackoff::new(now);
        for _ in 0..correction_count {
            backoff.record_correction(now);
        }
        backoff
    }

    #[test]
    fn get_remaining_delay_doubles_from_threshold_up_to_maximum() {
        let start = Instant::now();
        for (correction_count, elapsed_seconds, expected_seconds) in [
            (4, 0, 0),
            (5, 0, 2),
            (6, 0, 4),
            (6, 1, 3),
            (6, 10, 0),
            (20, 0, 30),
        ] {
            let backoff = build_backoff(correction_count, start);
            let delay = backoff.get_remaining_delay(start + Duration::from_secs(elapsed_seconds));
            assert_eq!(delay, Duration::from_secs(expected_seconds));
        }
    }

    #[test]
    fn record_correction_decays_previous_score() {
        let start = Instant::now();
        let mut backoff = build_backoff(5, start);
        backoff.record_correction(start + DECAY_PERIOD);
        let expected = 5.0 / std::f64::consts::E + 1.0;
        assert!((backoff.score - expected).abs() < 1e-9, "{}", backoff.score);
        assert!(!backoff.is_in_conflict(start + DECAY_PERIOD));
    }
}
