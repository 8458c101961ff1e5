//! Runs a child process until it exits or times out, and returns its [`ProcessOutput`].
//!
//! The child's standard streams are unnamed temporary files instead of pipes, so no amount of
//! input or output can cause a deadlock. The child gets its own process group, so that the
//! processes that it starts are killed with it.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use wait_timeout::ChildExt;

use super::cleanup;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile};
use crate::fs::read_text;

/// Output on stderr beyond this size is discarded.
const MAX_STDERR_BYTES: u64 = 64 << 10;
/// The time that a process group has between SIGTERM and SIGKILL.
#[cfg(unix)]
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_millis(200);

/// The result of a child process that was started.
pub(super) struct ProcessOutput {
    pub termination: Termination,
    /// `Err` if the output is not UTF-8 or exceeds the input limit.
    pub stdout: Result<Arc<SourceFile>, Diagnostic>,
    /// The first [`MAX_STDERR_BYTES`] of stderr, without trailing whitespace.
    pub stderr: String,
}

/// How a child process ended.
pub(super) enum Termination {
    Exited(ExitStatus),
    /// The process was killed after this timeout.
    TimedOut(Duration),
}

/// Runs `command` with `input` on stdin, and kills it after `timeout`.
///
/// A non-zero exit status or a timeout is not an `Err`; see [`ProcessOutput::check_success`].
pub(super) fn run_command(
    command: &mut Command,
    input: &str,
    timeout: Duration,
) -> anyhow::Result<ProcessOutput> {
    capture_output(command, input, timeout)
        .with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Returns the first of `programs` that is an executable file in a directory on PATH.
///
/// A failure to start a program does not show that it is missing: a missing interpreter, working
/// directory or temporary directory causes the same error.
pub(super) fn find_installed_program<'a>(programs: &[&'a str]) -> Option<&'a str> {
    let search_path = env::var_os("PATH")?;
    programs.iter().copied().find(|program| {
        let file_name = format!("{program}{}", env::consts::EXE_SUFFIX);
        env::split_paths(&search_path).any(|directory| is_executable(&directory.join(&file_name)))
    })
}

#[cfg(unix)]
fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;

    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_executable(path: &Path) -> bool {
    path.is_file()
}

impl ProcessOutput {
    /// Fails unless the process exited with status 0.
    ///
    /// The error's message starts with `program_name`, and its note is the process's stderr.
    pub fn check_success(&self, program_name: &str) -> Result<(), Diagnostic> {
        let error = match self.termination {
            Termination::Exited(status) if status.success() => return Ok(()),
            Termination::Exited(status) => {
                Diagnostic::error(format!("{program_name} failed ({status})"))
                    .with_kind(DiagnosticKind::Io)
            }
            Termination::TimedOut(timeout) => {
                let message = format!(
                    "{program_name} timed out: it exceeded the `--timeout` limit of {} s",
                    timeout.as_secs()
                );
                Diagnostic::error(message).with_kind(DiagnosticKind::LimitExceeded)
            }
        };
        if self.stderr.is_empty() {
            return Err(error);
        }
        Err(error.with_note(self.stderr.as_str()))
    }
}

fn capture_output(
    command: &mut Command,
    input: &str,
    timeout: Duration,
) -> anyhow::Result<ProcessOutput> {
    let mut stdin = create_temp_file()?;
    let mut stdout = create_temp_file()?;
    let stderr = create_temp_file()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;

    command
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let termination = run_process_group(command, timeout)?;

    stdout.rewind()?;
    let stdout_name = format!("the output of {}", command.get_program().display());
    Ok(ProcessOutput {
        termination,
        stdout: read_text(&stdout_name, &stdout, stdout.metadata()?.len()),
        stderr: read_stderr(stderr)?,
    })
}

fn create_temp_file() -> anyhow::Result<File> {
    tempfile::tempfile().with_context(|| {
        let directory = env::temp_dir();
        format!("cannot create a temporary file in {}", directory.display())
    })
}

/// Runs `command` until it exits or times out. No process of its group is left afterwards.
fn run_process_group(command: &mut Command, timeout: Duration) -> io::Result<Termination> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let guard = cleanup::delay_cleanup()?;
    let mut child = command.spawn()?;
    let group_id = child.id();
    let _registration = cleanup::register(move || kill_process_group(group_id));
    drop(guard);

    let status = child.wait_timeout(timeout);
    kill_process_group(group_id);
    if let Some(status) = status? {
        return Ok(Termination::Exited(status));
    }
    child.kill()?;
    child.wait()?;
    Ok(Termination::TimedOut(timeout))
}

/// Sends SIGTERM first, so that a nested krm-splice can clean up after its own children.
#[cfg(unix)]
fn kill_process_group(group_id: u32) {
    use rustix::process::{self, Pid, Signal};

    // Sending a signal fails if the group is already empty.
    if let Some(group) = Pid::from_raw(group_id.cast_signed())
        && process::kill_process_group(group, Signal::TERM).is_ok()
    {
        std::thread::sleep(TERMINATION_GRACE_PERIOD);
        process::kill_process_group(group, Signal::KILL).ok();
    }
}

#[cfg(not(unix))]
fn kill_process_group(_group_id: u32) {}

fn read_stderr(mut stderr: File) -> io::Result<String> {
    stderr.rewind()?;
    let mut bytes = Vec::new();
    stderr.take(MAX_STDERR_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}
