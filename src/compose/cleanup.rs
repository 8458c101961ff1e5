//! Stops child processes and removes temporary directories when a signal terminates the program.
//!
//! A destructor does not run on a signal, and a child in its own process group does not receive
//! the terminal's signals. Each owner therefore calls [`register`], and a thread runs the actions.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use tempfile::TempDir;

type Action = Box<dyn FnOnce() + Send>;

/// The registered actions, by ID. They run from the newest to the oldest.
static ACTIONS: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());
/// Held while a file or process is created, and while the actions run.
static CREATION_LOCK: Mutex<()> = Mutex::new(());
static EXITS_ON_SIGNAL: AtomicBool = AtomicBool::new(true);

/// A registered action. Dropping it cancels the action.
pub(super) struct Registration(u64);

/// A temporary directory that only the user can read. It is removed on drop and on a signal.
pub(super) struct PrivateDirectory {
    canonical_path: PathBuf,
    // Fields are dropped in order, so the registration outlives the directory.
    _directory: TempDir,
    _registration: Registration,
}

/// Leaves the exit after SIGINT and SIGTERM to the caller, which must handle them itself.
#[cfg(feature = "cluster")]
pub fn disable_exit_on_signal() {
    EXITS_ON_SIGNAL.store(false, Ordering::Relaxed);
}

/// Delays the actions until the result is dropped, so that they miss nothing that is being created.
///
/// The first call installs the signal handler. Calls must not be nested.
pub fn delay_cleanup() -> io::Result<MutexGuard<'static, ()>> {
    static IS_HANDLER_INSTALLED: AtomicBool = AtomicBool::new(false);
    let guard = lock(&CREATION_LOCK);
    if !IS_HANDLER_INSTALLED.load(Ordering::Relaxed) {
        install_signal_handler()?;
        IS_HANDLER_INSTALLED.store(true, Ordering::Relaxed);
    }
    Ok(guard)
}

/// Runs `action` if a signal arrives before the result is dropped.
pub(super) fn register(action: impl FnOnce() + Send + 'static) -> Registration {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    lock(&ACTIONS).insert(id, Box::new(action));
    Registration(id)
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&ACTIONS).remove(&self.0);
    }
}

impl PrivateDirectory {
    /// Creates an empty directory in the system's temporary directory.
    pub fn new() -> anyhow::Result<Self> {
        Self::create().with_context(|| {
            let parent = std::env::temp_dir();
            format!(
                "cannot create a temporary directory in {}",
                parent.display()
            )
        })
    }

    fn create() -> io::Result<Self> {
        let _guard = delay_cleanup()?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let directory = builder.prefix("krm-splice-").tempdir()?;
        let canonical_path = directory.path().canonicalize()?;
        let removed_path = canonical_path.clone();
        Ok(Self {
            canonical_path,
            _directory: directory,
            _registration: register(move || drop(std::fs::remove_dir_all(removed_path))),
        })
    }

    /// The canonical path.
    pub fn path(&self) -> &Path {
        &self.canonical_path
    }
}

#[cfg(unix)]
fn install_signal_handler() -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let mut handled_signals = vec![SIGINT, SIGQUIT, SIGTERM];
    // A handler would undo the effect of `nohup`.
    if !is_signal_ignored(SIGHUP) {
        handled_signals.push(SIGHUP);
    }
    let mut signals = signal_hook::iterator::Signals::new(handled_signals)?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            // Both locks are held until the exit. The main thread therefore cannot report a killed
            // child as a failure, and exit before the other actions have run.
            let _guard = lock(&CREATION_LOCK);
            let mut actions = lock(&ACTIONS);
            while let Some((_, action)) = actions.pop_last() {
                action();
            }
            if EXITS_ON_SIGNAL.load(Ordering::Relaxed) || matches!(signal, SIGHUP | SIGQUIT) {
                signal_hook::low_level::emulate_default_handler(signal).ok();
            }
        }
    })?;
    Ok(())
}

/// Whether this process ignores `signal`. Only Linux reveals that without unsafe code.
#[cfg(unix)]
fn is_signal_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|digits| u128::from_str_radix(digits.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

#[cfg(not(unix))]
fn install_signal_handler() -> io::Result<()> {
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
