//! [`Reloader`]: loads the input again when its files have changed.
//!
//! The files are polled, which also detects the swap of a symlink anywhere in their paths. That is
//! how git-sync and ConfigMap volumes publish a new version.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use crate::cluster::input::ClusterInput;
use crate::diagnostic::Diagnostics;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Monitors the files of an input, and loads it.
pub struct Reloader<'a> {
    list_paths: &'a dyn Fn() -> Vec<PathBuf>,
    load_input: &'a dyn Fn() -> Result<ClusterInput, Diagnostics>,
    /// The files and directories that the input was last loaded from.
    paths: Vec<PathBuf>,
    /// The fingerprint of `paths` when they were last loaded. `None` requests another load.
    loaded_fingerprint: Option<u64>,
    /// The fingerprint at the last poll.
    polled_fingerprint: u64,
    next_poll: Instant,
}

impl<'a> Reloader<'a> {
    /// Starts monitoring the result of `list_paths`.
    ///
    /// Call it before the input is first loaded, so that no change is missed.
    pub fn new(
        list_paths: &'a dyn Fn() -> Vec<PathBuf>,
        load_input: &'a dyn Fn() -> Result<ClusterInput, Diagnostics>,
    ) -> Self {
        let paths = list_paths();
        let fingerprint = compute_fingerprint(&paths);
        Self {
            list_paths,
            load_input,
            paths,
            loaded_fingerprint: Some(fingerprint),
            polled_fingerprint: fingerprint,
            next_poll: Instant::now(),
        }
    }

    /// The time at which [`Self::poll`] next looks at the files.
    pub(super) fn next_poll(&self) -> Instant {
        self.next_poll
    }

    /// Makes [`Self::poll`] load the input even if its files are unchanged.
    pub(super) fn request_reload(&mut self) {
        self.loaded_fingerprint = None;
    }

    /// Loads the input if its files have changed, and were then stable for one interval.
    pub(super) fn poll(&mut self) -> Option<Result<ClusterInput, Diagnostics>> {
        if Instant::now() < self.next_poll {
            return None;
        }
        let fingerprint = compute_fingerprint(&self.paths);
        self.next_poll = Instant::now() + POLL_INTERVAL;
        let previous = std::mem::replace(&mut self.polled_fingerprint, fingerprint);
        if fingerprint != previous || Some(fingerprint) == self.loaded_fingerprint {
            return None;
        }

        // The change may have added or removed a layer.
        let paths = (self.list_paths)();
        let new_fingerprint = compute_fingerprint(&paths);
        let result = (self.load_input)();
        // Otherwise the result may mix two versions of the files.
        if compute_fingerprint(&self.paths) != fingerprint
            || compute_fingerprint(&paths) != new_fingerprint
        {
            return None;
        }
        if result.is_ok() {
            self.paths = paths;
            self.polled_fingerprint = new_fingerprint;
        } else {
            // The list for a broken input can be incomplete, so the previous paths stay monitored.
            self.paths.extend(paths);
            self.paths.sort();
            self.paths.dedup();
            self.polled_fingerprint = compute_fingerprint(&self.paths);
        }
        self.loaded_fingerprint = Some(self.polled_fingerprint);
        Some(result)
    }
}

/// Hashes the path, size and modification time of each file in or below `paths`.
fn compute_fingerprint(paths: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for path in paths {
        path.canonicalize().ok().hash(&mut hasher);
        let walker = WalkDir::new(path).sort_by_file_name().into_iter();
        for entry in walker
            .filter_entry(|entry| entry.file_name() != ".git")
            .flatten()
        {
            entry.path().hash(&mut hasher);
            if entry.path_is_symlink() {
                entry.path().canonicalize().ok().hash(&mut hasher);
            }
            if let Ok(metadata) = entry.path().metadata()
                && metadata.is_file()
            {
                (metadata.len(), metadata.modified().ok()).hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}
