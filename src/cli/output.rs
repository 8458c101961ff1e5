//! Writes results to stdout and messages to stderr. Neither panics if its stream is closed.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;
use comfy_table::{Table, presets};

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::krm::{Stream, to_results};

const STDOUT_BUFFER_BYTES: usize = 256 << 10;
/// The number of spaces between the columns of a table.
const COLUMN_GAP: u16 = 2;

/// Writes `text` to stdout.
pub(super) fn print(text: impl Display) -> Result<(), Diagnostics> {
    let mut stdout = BufWriter::with_capacity(STDOUT_BUFFER_BYTES, io::stdout().lock());
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        // A reader such as `head` closes the pipe when it needs no more output.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.context("cannot write to stdout")?),
    }
}

/// Writes `value` to stdout as indented JSON.
pub(super) fn print_json(value: &impl serde::Serialize) -> Result<(), Diagnostics> {
    let json =
        serde_json::to_string_pretty(value).context("cannot serialize the output as JSON")?;
    print(format_args!("{json}\n"))
}

/// Writes a table without borders to stdout.
pub(super) fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<(), Diagnostics> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.map(|cell| escape_control_characters(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
    print(format_args!("{}\n", table.trim_fmt()))
}

/// If `stream` is a ResourceList, writes it to stdout with its items unchanged and with
/// `diagnostics` as its `results`.
///
/// kpt shows diagnostics only from `results`, and a validator must pass its input on.
pub(super) fn print_results(stream: &Stream, diagnostics: &Diagnostics) -> Result<(), Diagnostics> {
    if !stream.is_resource_list() {
        return Ok(());
    }
    let resources = stream.resources();
    print(stream.rewrite(&resources, to_results(diagnostics))?)
}

/// Calls [`print_results`] for the `errors` of a failed run.
///
/// Returns `errors`, followed by any error from writing them.
pub(super) fn print_failure_results(stream: &Stream, mut errors: Diagnostics) -> Diagnostics {
    if let Err(write_errors) = print_results(stream, &errors) {
        errors.append(write_errors);
    }
    errors
}

/// Writes `diagnostics`, if there are any, to stderr.
pub(super) fn print_diagnostics(diagnostics: &Diagnostics) {
    if !diagnostics.is_empty() {
        print_to_stderr(diagnostics);
    }
}

/// Writes the difference or the errors in `result` to stderr, and returns the exit code that `diff`
/// would: 0 for neither, 1 for a difference and 2 for errors.
pub(super) fn finish_comparison(result: Result<Option<Diagnostic>, Diagnostics>) -> ExitCode {
    let (diagnostics, exit_code) = match result {
        Ok(None) => (Diagnostics::default(), 0),
        Ok(Some(difference)) => (difference.into(), 1),
        Err(errors) => (errors, 2),
    };
    print_diagnostics(&diagnostics);
    exit_code.into()
}

/// Writes `line` to stderr. A failure is ignored, because there is no other stream to report it on.
pub(super) fn print_to_stderr(line: impl Display) {
    writeln!(io::stderr().lock(), "{line}").ok();
}

/// Escapes `text` so that user input cannot break a table row or control the terminal.
fn escape_control_characters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_control_characters_keeps_printable_text() {
        for (text, expected) in [
            (r#"é "a" \ b"#, r#"é "a" \ b"#),
            ("a\r\n\tb", r"a\r\n\tb"),
            ("\u{1b}[2J", r"\u{1b}[2J"),
            ("\u{9b}2J", r"\u{9b}2J"),
        ] {
            assert_eq!(escape_control_characters(text), expected);
        }
    }
}
