//! Runs the examples of a Markdown page from top to bottom, in one temporary directory.
//!
//! The directory starts with a copy of the project's `testdata/examples` and `functions`. A fenced
//! block whose first line is `# some/file.ext` is written to that file. In a `console` block, each
//! line that starts with `$ ` is a command, and the lines after it are its expected output.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use crate::prerequisite::Prerequisite;
use crate::shell::TestDirectory;

const SETUP_SCRIPT: &str = r#"mkdir testdata
cp -R "$PROJECT/testdata/examples" testdata
cp -R "$PROJECT/functions" .
"#;

static FENCED_BLOCK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?ms)^```(?<language>[a-z]*)\n(?<body>.*?)^```$").unwrap());
static FILE_NAME_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A# (?<path>[\w/-]*\.[\w.]+|[\w/-]*Kptfile)\n").unwrap());
static HOST_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\$ (.*[ (])?((kustomize|kpt|kubectl|helm|yq) |krm-splice (build|explain|migrate) [^<])").unwrap()
});

/// Returns the prerequisite of each test that `page` needs.
///
/// One test skips the console blocks that call a host, and another runs all blocks. Each test is
/// omitted if the page has no block of its kind.
pub fn find_prerequisites(page: &str) -> Vec<Prerequisite> {
    let mut block_prerequisites = Vec::new();
    for block in FENCED_BLOCK.captures_iter(page) {
        if &block["language"] == "console" {
            block_prerequisites.push(detect_prerequisite(&block["body"]));
        }
    }
    [Prerequisite::None, Prerequisite::Hosts]
        .into_iter()
        .filter(|prerequisite| block_prerequisites.contains(prerequisite))
        .collect()
}

/// Runs the examples of `page`, and returns the page with the actual output in its console blocks.
pub fn run_page(page: &str, prerequisite: Prerequisite) -> Result<String> {
    let directory = TestDirectory::create()?;
    let setup_output = directory.run_script(SETUP_SCRIPT, Prerequisite::None)?;
    ensure!(
        setup_output.exit_code == 0,
        "cannot copy the example files: {}",
        setup_output.stderr
    );

    let mut actual_page = String::new();
    let mut copied_offset = 0;
    for block in FENCED_BLOCK.captures_iter(page) {
        let body = &block["body"];
        if let Some(comment) = FILE_NAME_COMMENT.captures(body) {
            directory.write_file(&comment["path"], &body[comment.get_match().end()..])?;
        }
        let lacks_host =
            prerequisite == Prerequisite::None && detect_prerequisite(body) == Prerequisite::Hosts;
        if &block["language"] != "console" || lacks_host {
            continue;
        }
        let transcript = run_console_block(&directory, body, prerequisite)?;
        actual_page.push_str(&page[copied_offset..block.get_match().start()]);
        actual_page.push_str(&format!("```console\n{transcript}```"));
        copied_offset = block.get_match().end();
    }
    actual_page.push_str(&page[copied_offset..]);
    Ok(actual_page)
}

fn detect_prerequisite(console_block: &str) -> Prerequisite {
    if HOST_COMMAND.is_match(console_block) {
        Prerequisite::Hosts
    } else {
        Prerequisite::None
    }
}

/// Runs each command in `body`, and returns the commands with their output and failure codes.
fn run_console_block(
    directory: &TestDirectory,
    body: &str,
    prerequisite: Prerequisite,
) -> Result<String> {
    let mut transcript = String::new();
    for command in body.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let output = directory.run_script(&format!("exec 2>&1\n{command}"), prerequisite)?;
        transcript.push_str(&format!("$ {command}\n{}", output.stdout));
        if output.exit_code != 0 {
            transcript.push_str(&format!("[exit {}]\n", output.exit_code));
        }
    }
    Ok(transcript)
}
