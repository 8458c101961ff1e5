//! [`EmbeddedDocument`], a parsed file or string field that can be edited and serialized again.
//!
//! This file dispatches to the module of each format, and verifies the result of an edit.

use super::flat::{Ambiguity, AmbiguousKeys};
use super::format::Format;
use super::text_edit::has_unterminated_line;
use super::{dotenv, flat, ini, jsonc, jsonc_rewrite, properties, toml, toml_rewrite, yaml_json};
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile};
use crate::jsonpath::{JsonPath, Match};
use crate::yaml::{BYTE_ORDER_MARK, Node, ParsedStream, PathSegment, SyntaxError, Text};

/// The help text for a nested path in a format for which [`Format::is_flat`] is true.
pub const FLAT_KEYS_HELP: &str =
    "this format has no nested keys; write a key that contains dots as `$['a.b']`";

/// The content of a file or a string field, as an editable tree together with its original text.
#[derive(Debug)]
pub struct EmbeddedDocument {
    pub format: Format,
    /// A non-empty list with the root of each document, so the first segment of a node path is a
    /// document index. Only YAML and JSON can have several documents.
    pub documents: Node,
    original_text: Text,
    /// `documents` before any edit.
    original_documents: Node,
    /// The parser output for YAML and JSON. Empty for the other formats.
    yaml_stream: ParsedStream,
    ambiguous_keys: AmbiguousKeys,
}

impl EmbeddedDocument {
    /// Parses `text` in `format`. `name` identifies the text in diagnostics.
    pub fn parse(name: &str, format: Format, text: Text) -> Result<Self, Diagnostic> {
        Self::parse_as(format, &text).map_err(|error| {
            let diagnostic = error.into_file_diagnostic(&SourceFile::new(name, text.as_str()));
            diagnostic.into_sensitive(&format!("cannot parse `{name}`"))
        })
    }

    /// Returns whether `text` parses in `format`.
    pub(super) fn is_valid(format: Format, text: &str) -> bool {
        Self::parse_as(format, &text.into()).is_ok()
    }

    fn parse_as(format: Format, text: &Text) -> Result<Self, SyntaxError> {
        let mut yaml_stream = ParsedStream::default();
        let mut ambiguous_keys = AmbiguousKeys::new();
        let mut parse_flat = |codec| flat::parse_document(codec, text, &mut ambiguous_keys);
        let roots = match format {
            Format::Yaml | Format::Json => {
                yaml_stream = yaml_json::parse_stream(text, format)?;
                yaml_json::collect_roots(&yaml_stream)
            }
            Format::Jsonc => {
                let json = jsonc::convert_to_json(text)?;
                yaml_json::collect_roots(&yaml_json::parse_stream(&json, Format::Json)?)
            }
            Format::Toml => vec![toml::parse_document(text)?],
            Format::Env => vec![parse_flat(&dotenv::CODEC)?],
            Format::Properties => vec![parse_flat(&properties::CODEC)?],
            Format::Ini => vec![ini::build_tree(
                &ini::parse_sections(text)?,
                &mut ambiguous_keys,
            )],
            Format::Text => vec![text.clone().into()],
        };
        let documents = Node::from(roots);
        Ok(Self {
            format,
            original_text: text.clone(),
            original_documents: documents.clone(),
            documents,
            yaml_stream,
            ambiguous_keys,
        })
    }

    /// Returns the matches of `path` in all documents, with paths relative to `self.documents`.
    pub fn select(&self, path: &JsonPath) -> Vec<Match> {
        let mut matches = Vec::new();
        for (document_index, root) in self.documents.items().iter().enumerate() {
            for mut selected in path.select(root) {
                selected.path.insert(0, PathSegment::Index(document_index));
                matches.push(selected);
            }
        }
        matches
    }

    /// Like [`Self::select`], but fails if the text does not define the matched values reliably.
    pub fn select_for_reading(&self, path: &JsonPath) -> Result<Vec<Match>, Diagnostic> {
        let text = self.original_text.trim_prefix(BYTE_ORDER_MARK);
        if matches!(self.format, Format::Json | Format::Jsonc) && text.trim().is_empty() {
            return Err(
                Diagnostic::error("the text is empty, which is not valid JSON")
                    .with_kind(DiagnosticKind::Syntax)
                    .with_help("check the command that wrote it; an empty JSON object is `{}`"),
            );
        }
        let matches = self.select(path);
        // Within one `.env` or `.properties` document, all consumers read the last entry of a key.
        let is_last_entry_read = || match self.format {
            Format::Properties => !properties::has_document_separator(text),
            format => format == Format::Env,
        };
        if !self.ambiguous_keys.is_empty() && !is_last_entry_read() {
            for selected in &matches {
                self.check_unambiguous(&selected.path)?;
            }
        }
        Ok(matches)
    }

    /// Fails if the node at `path` is or contains a key that is repeated or continued.
    pub fn check_unambiguous(&self, path: &[PathSegment]) -> Result<(), Diagnostic> {
        let mut ambiguity = None;
        if !self.ambiguous_keys.is_empty()
            && let Some(node) = self.documents.get_by_path(path)
        {
            node.walk(
                &mut path.get(1..).unwrap_or_default().into(),
                &mut |path, _| {
                    ambiguity = ambiguity.or(self.ambiguous_keys.get(path));
                },
            );
        }
        let (problem, help) = match ambiguity {
            None => return Ok(()),
            Some(Ambiguity::Repeated) => (
                "is repeated",
                "remove the other entries of the key, or write the intended ones with a `token` \
                 and no inner path",
            ),
            Some(Ambiguity::Continued) => (
                "may continue on the next line",
                "put the value on one line, and indent the next key like this one",
            ),
        };
        let format = self.format;
        Err(Diagnostic::error(format!(
            "the path selects a key that {problem} in the {format} text"
        ))
        .with_kind(DiagnosticKind::Ambiguous)
        .with_help(help))
    }

    /// Returns whether a consumer expands `$NAME` in the value at `path`.
    pub fn expands_variables(&self, path: &[PathSegment]) -> bool {
        let key = path.last().and_then(PathSegment::as_key);
        self.format == Format::Env
            && key.is_some_and(|key| dotenv::expands_variables(&self.original_text, key))
    }

    /// Returns the first document that is not null, or else the first document.
    ///
    /// Errors about unmatched paths refer to this document, and `create` inserts into it.
    pub fn main_document(&self) -> &Node {
        &self.documents.items()[self.find_main_document_index()]
    }

    /// Returns whether the text parsed as a string and contains no collection.
    ///
    /// That is the usual result when a text in an unsupported format is parsed as YAML.
    pub fn is_single_string(&self) -> bool {
        self.main_document().as_str().is_some()
            && !self.documents.items().iter().any(Node::is_collection)
    }

    /// Applies [`JsonPath::create_missing`] to the main document.
    pub fn create_missing(&mut self, path: &JsonPath) {
        let document_path = [PathSegment::Index(self.find_main_document_index())];
        if let Some(root) = self.documents.get_by_path_mut(&document_path) {
            path.create_missing(root);
        }
    }

    fn find_main_document_index(&self) -> usize {
        self.documents
            .items()
            .iter()
            .position(|root| !root.is_null())
            .unwrap_or_default()
    }

    /// Returns the original text with the changes to `self.documents` applied. All other bytes are
    /// preserved.
    ///
    /// Fails if the format cannot represent the changed tree.
    pub fn serialize(&self) -> Result<String, Diagnostic> {
        let new_text = self.rewrite_text()?;
        // No edit adds a final line break, unless a value needs it.
        let text = self.original_text.as_str();
        if has_unterminated_line(text) && new_text.ends_with(['\r', '\n']) {
            let trimmed_text = new_text.trim_suffix('\n').trim_suffix('\r');
            if let Ok(trimmed_text) = self.verify_round_trip(trimmed_text.into()) {
                return Ok(trimmed_text);
            }
        }
        Ok(new_text)
    }

    fn rewrite_text(&self) -> Result<String, Diagnostic> {
        let text = self.original_text.as_str();
        let old_roots = self.original_documents.items();
        let new_roots = self.documents.items();
        let old_root = &old_roots[0];
        let new_root = &new_roots[0];
        let new_text = match self.format {
            _ if old_root.is_omitted() && !new_root.is_null() => {
                yaml_json::insert_root(text, self.format, &self.yaml_stream, new_root)
            }
            _ if new_root.is_omitted() && !old_root.is_null() => {
                yaml_json::remove_root(text, old_root)
            }
            // The YAML editor verifies its own output.
            Format::Yaml | Format::Json => {
                let stream = &self.yaml_stream;
                return yaml_json::rewrite_stream(text, self.format, stream, old_roots, new_roots);
            }
            Format::Jsonc => jsonc_rewrite::rewrite_document(text, old_root, new_root),
            Format::Toml => toml_rewrite::rewrite_document(text, old_root, new_root)?,
            Format::Env => flat::rewrite_document(&dotenv::CODEC, text, new_root)?,
            Format::Properties => flat::rewrite_document(&properties::CODEC, text, new_root)?,
            Format::Ini => ini::rewrite_document(text, old_root, new_root)?,
            Format::Text => text.into(),
        };
        self.verify_round_trip(new_text)
    }

    /// Returns `new_text` if it parses to `self.documents`.
    fn verify_round_trip(&self, new_text: String) -> Result<String, Diagnostic> {
        if let Ok(reparsed) = Self::parse_as(self.format, &new_text.as_str().into())
            && reparsed.documents == self.documents
        {
            return Ok(new_text);
        }
        let mut error = Diagnostic::error(format!(
            "the {} format cannot represent the written key or value",
            self.format
        ));
        if self.format.is_flat() {
            error = error.with_help(FLAT_KEYS_HELP);
        }
        Err(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_document(name: &str, text: &str) -> EmbeddedDocument {
        let format = Format::from_file_name(name).unwrap();
        EmbeddedDocument::parse(name, format, text.into()).unwrap()
    }

    /// Sets the field at `path` to the string `new`, creating it if necessary, and serializes.
    fn write_field(name: &str, text: &str, path: &str) -> Result<String, Diagnostic> {
        let path = JsonPath::parse(path).unwrap();
        let mut document = parse_document(name, text);
        document.create_missing(&path);
        for selected in document.select(&path) {
            let field = document.documents.get_by_path_mut(&selected.path).unwrap();
            field.set("new");
        }
        document.serialize()
    }

    #[test]
    fn serialize_changes_only_written_field() {
        let cases = [
            ("a.yaml", "a:  old # note\n", "a:  new # note\n"),
            ("a.yaml", "a: x\n---\na: z\n", "a: new\n---\na: new\n"),
            ("a.yaml", "# note\n", "# note\na: new\n"),
            ("a.json", "{\"a\":1, \"b\":2}", "{\"a\":\"new\", \"b\":2}"),
            ("a.toml", "a  = 1 # note\n", "a  = \"new\" # note\n"),
            ("a.env", "export a=old # note\n", "export a=new # note\n"),
            ("a.properties", "a : old\n", "a : new\n"),
        ];
        for (name, text, expected) in cases {
            assert_eq!(write_field(name, text, "$.a").unwrap(), expected, "{name}");
        }
    }

    #[test]
    fn removing_created_key_restores_original_text() {
        let cases = [
            ("a.yaml", "$.a", "\r\nb: 0\n"),
            ("a.yaml", "$.a", "b: 0\nc: 1\r\n# end"),
            ("a.yaml", "$.a", "b: 0"),
            ("a.yaml", "$.a", "b: |-\r\n  c"),
            ("a.json", "$.a", "{\r\n \"b\":0\n}"),
            ("a.jsonc", "$.a", "{\"b\":0}"),
            ("a.jsonc", "$.a", "{ /* c */ }"),
            ("a.jsonc", "$.a", "{ // c\n}"),
            ("a.jsonc", "$.a", "{\"b\":0 , }"),
            ("a.jsonc", "$.a", "{\n\t\"b\": 0 /* c\n*/ // d\r\n}\n"),
            ("a.toml", "$.a", "\r\nb = 0"),
            ("a.toml", "$.t.a", "t = {b=0x1}\n"),
            ("a.toml", "$.t.a", "[t.u]\nb = 0\n"),
            ("a.toml", "$.t[1]", "t = [\n  'b', # c\n]\n"),
            ("a.env", "$.a", "b=0"),
            ("a.env", "$.a", "\u{feff}"),
            ("a.properties", "$.a", "\r\nb=0\n"),
            ("a.ini", "$.s.a", "[s]\r\nb=0\n; c"),
        ];
        for (name, path, text) in cases {
            let mut document = parse_document(name, &write_field(name, text, path).unwrap());
            let created = document.select(&JsonPath::parse(path).unwrap()).remove(0);
            let (segment, parent_path) = created.path.split_last().unwrap();
            let parent = document.documents.get_by_path_mut(parent_path).unwrap();
            match segment {
                PathSegment::Key(key) => parent.remove(key),
                PathSegment::Index(_) => parent.as_list_mut().unwrap().pop(),
            };
            assert_eq!(document.serialize().unwrap(), text, "{name}");
        }
    }

    #[test]
    fn select_for_reading_rejects_unreliable_values() {
        let cases = [
            ("a.json", " \n", "$.a", false),
            ("a.yaml", " \n", "$.a", true),
            ("a.env", "a=1\na=2\n", "$.a", true),
            ("a.properties", "a=1\na=2\n", "$.a", true),
            ("a.properties", "a=1\n#---\na=2\n", "$.a", false),
            ("a.ini", "[s]\na=1\nb=2\n[s]\na=3\n", "$.s.a", false),
            ("a.ini", "[s]\na=1\nb=2\n[s]\na=3\n", "$.s", false),
            ("a.ini", "[s]\na=1\nb=2\n[s]\na=3\n", "$.s.b", true),
            ("a.ini", "[s]\ra=1\rb=2\r", "$.s.a", true),
            ("a.ini", "[s]\na=1\n  more\n", "$.s.a", false),
        ];
        for (name, text, path, is_accepted) in cases {
            let path = JsonPath::parse(path).unwrap();
            let result = parse_document(name, text).select_for_reading(&path);
            assert_eq!(result.is_ok(), is_accepted, "{name}: {text}");
        }
    }

    #[test]
    fn serialize_rejects_nested_key_in_flat_format() {
        for name in ["a.env", "a.properties"] {
            let error = write_field(name, "", "$.a.b").unwrap_err();
            assert_eq!(error.help.as_deref(), Some(FLAT_KEYS_HELP), "{name}");
        }
    }
}
