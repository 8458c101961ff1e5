//! Splits the resource files with many documents in a [`TreeCopy`], so that kustomize loads them
//! faster.
//!
//! kustomize compares each resource of a file with all earlier ones, and then does so again when it
//! adds them to the layer. With small files, only the second comparison takes quadratic time.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::kustomization_file::find_key;
use super::temp_files::write_file;
use super::tree_copy::TreeCopy;
use crate::diagnostic::Diagnostic;
use crate::fs::canonicalize;
use crate::krm::Stream;
use crate::layers::{BuildReplay, LayerReference};
use crate::yaml::Node;

/// The number of documents in each part, except the last one.
const DOCUMENTS_PER_PART: usize = 100;
/// The name of a part is the name of its file, this text, and an index.
const PART_INFIX: &str = ".krm-splice-part-";

/// Matches the lines at which kustomize splits a file before it parses the documents.
static DOCUMENT_SEPARATOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\n---.*\n").expect("the pattern is valid"));

/// Replaces each large file in the `resources` of the layers of `replay` by its parts.
pub(super) fn split_large_files(copy: &TreeCopy, replay: &BuildReplay) -> Result<(), Diagnostic> {
    for entry in &replay.resource_files {
        let file = entry.layer_directory.join(&entry.reference);
        let Some(stream) = replay.get_parsed_file(&file) else {
            continue;
        };
        if !is_splittable(entry, stream) {
            continue;
        }
        let copied_file = copy.map_path(&canonicalize(&file)?)?;
        let mut references = Vec::new();
        for (index, part) in split_text(&stream.source().text).into_iter().enumerate() {
            let suffix = format!("{PART_INFIX}{index}");
            let mut part_file = copied_file.clone().into_os_string();
            part_file.push(&suffix);
            write_file(Path::new(&part_file), part)?;
            references.push(Node::from(format!("{}{suffix}", entry.reference)));
        }
        copy.edit_kustomization(&entry.layer_directory, |kustomization, _| {
            replace_reference(kustomization, &entry.reference, &references);
            Ok(())
        })?;
    }
    Ok(())
}

/// Returns kustomize's `message` with the name of each part replaced by that of its file.
pub(super) fn remove_part_suffixes(message: &str) -> String {
    let mut pieces = message.split(PART_INFIX);
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        result += piece.trim_start_matches(|character: char| character.is_ascii_digit());
    }
    result
}

/// Whether `stream`, the content of `entry`, is large, and its parts would give the same build.
fn is_splittable(entry: &LayerReference, stream: &Stream) -> bool {
    stream.roots().count() > DOCUMENTS_PER_PART
        // kustomize moves the items of a list to the end of its file.
        && !stream.roots().any(|root| root.get_str("kind").ends_with("List"))
        // The parts must be in the copy, and subject to the same load restrictions as the file.
        && Path::new(&entry.reference).is_relative()
        && !entry.layer_directory.join(&entry.reference).is_symlink()
}

/// Splits `text` at every [`DOCUMENTS_PER_PART`]th separator that has nothing after its `---`.
fn split_text(text: &str) -> Vec<&str> {
    let mut separators = Vec::from_iter(DOCUMENT_SEPARATOR.find_iter(text));
    separators.retain(|separator| separator.as_str().trim() == "---");

    let mut parts = Vec::new();
    let mut start = 0;
    for [.., separator] in separators.as_chunks::<DOCUMENTS_PER_PART>().0 {
        // The part keeps the line break that ends its last line.
        parts.push(&text[start..=separator.start()]);
        start = separator.end();
    }
    parts.push(&text[start..]);
    parts
}

/// Replaces `reference` by `replacements` in the `resources` of `kustomization`.
fn replace_reference(kustomization: &mut Node, reference: &str, replacements: &[Node]) {
    let key = find_key(kustomization, "resources");
    let mut entries = Vec::new();
    for entry in kustomization.get_items(&key) {
        if entry.as_str() == Some(reference) {
            entries.extend_from_slice(replacements);
        } else {
            entries.push(entry.clone());
        }
    }
    kustomization.entry(&key).set(entries);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_text_keeps_documents_and_separators_with_comments() {
        let documents = vec!["a: |\r\n  b\r\n"; DOCUMENTS_PER_PART].join("---\r\n");
        let first_part = format!("c: 1\n--- # comment\n{documents}");
        let text = format!("{first_part}---\n{documents}--- \nd: 1");
        assert_eq!(split_text(&text), [&first_part, &documents, "d: 1"]);
    }

    #[test]
    fn remove_part_suffixes_restores_file_names() {
        let message = "from 'a.yaml.krm-splice-part-12': in a.yaml.krm-splice-part-12";
        assert_eq!(remove_part_suffixes(message), "from 'a.yaml': in a.yaml");
    }
}
