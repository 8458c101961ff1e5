//! Runs one `.txtar` case: a description, followed by sections that start with a `-- name --` line.
//!
//! The section `run` is a bash script. The sections `stdout`, `stderr` and `status` come last and
//! contain its expected output; each is omitted if it is empty or zero. Every other section is a
//! file in the script's working directory.

use anyhow::{Context, Result};

use crate::prerequisite::Prerequisite;
use crate::shell::TestDirectory;

const SCRIPT_SECTION: &str = "run";
const OUTPUT_SECTIONS: [&str; 3] = ["stdout", "stderr", "status"];

/// The part of an archive that precedes the output sections.
struct CaseInput<'a> {
    /// The unparsed text, including the description.
    text: &'a str,
    sections: Vec<Section<'a>>,
}

struct Section<'a> {
    name: &'a str,
    content: String,
}

/// Runs the script of `archive`, and returns the archive with the actual output sections.
pub fn run_case(archive: &str, prerequisite: Prerequisite) -> Result<String> {
    let input = parse_input(archive);
    let directory = TestDirectory::create()?;
    for section in &input.sections {
        if section.name != SCRIPT_SECTION {
            directory.write_file(section.name, &section.content)?;
        }
    }
    let script = input
        .sections
        .iter()
        .find(|section| section.name == SCRIPT_SECTION)
        .with_context(|| format!("the case has no `-- {SCRIPT_SECTION} --` section"))?;
    let output = directory.run_script(&script.content, prerequisite)?;

    let mut actual_archive = input.text.to_owned();
    append_output_section(&mut actual_archive, "stdout", &output.stdout);
    append_output_section(&mut actual_archive, "stderr", &output.stderr);
    if output.exit_code != 0 {
        let status = format!("{}\n", output.exit_code);
        append_output_section(&mut actual_archive, "status", &status);
    }
    Ok(actual_archive)
}

fn parse_input(archive: &str) -> CaseInput<'_> {
    let mut sections: Vec<Section> = Vec::new();
    let mut input_length = 0;
    for line in archive.split_inclusive('\n') {
        if let Some(name) = parse_section_header(line) {
            if OUTPUT_SECTIONS.contains(&name) {
                break;
            }
            let content = String::new();
            sections.push(Section { name, content });
        } else if let Some(section) = sections.last_mut() {
            section.content.push_str(line);
        }
        input_length += line.len();
    }
    CaseInput {
        text: &archive[..input_length],
        sections,
    }
}

fn parse_section_header(line: &str) -> Option<&str> {
    line.strip_prefix("-- ")?.strip_suffix(" --\n")
}

/// Appends the section `name` to `archive`, unless `content` is empty.
fn append_output_section(archive: &mut String, name: &str, content: &str) {
    if content.is_empty() {
        return;
    }
    archive.push_str(&format!("-- {name} --\n{content}"));
    if !content.ends_with('\n') {
        archive.push_str("\n\\ no final line break\n");
    }
}
