//! Locations in the user's files.
//!
//! A [`Span`] is a byte range. A [`SourceSpan`] adds the [`SourceFile`], and can point into YAML
//! that is embedded in a string. Lines and columns are computed only when a diagnostic is reported.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use lean_string::LeanStr;

/// Source lines with more bytes than this are not quoted in diagnostics.
const MAX_QUOTED_LINE_BYTES: usize = 200;

/// A named input text.
pub struct SourceFile {
    /// The name to print in diagnostics: a path, or a placeholder such as `<input>`.
    pub name: String,
    pub text: String,
    /// The Secrets in `text`, once it is parsed. No line that overlaps one is quoted.
    pub secret_spans: OnceLock<Vec<Span>>,
}

impl SourceFile {
    /// Creates a file that any number of spans can share.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            text: text.into(),
            secret_spans: OnceLock::new(),
        })
    }

    /// In flow style, one line can contain both the reported object and a whole Secret.
    fn overlaps_secret(&self, range: Range<usize>) -> bool {
        let mut spans = self.secret_spans.get().into_iter().flatten();
        spans.any(|span| span.start() < range.end && range.start < span.end())
    }
}

/// Prints only the name, because the text can be large and can contain Secret data.
impl fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A half-open byte range. `limits::MAX_INPUT_BYTES` guarantees that offsets fit in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// The span of a node that was created by the program and has no source text.
    pub const NONE: Self = Self {
        start: u32::MAX,
        end: u32::MAX,
    };

    /// Creates the span `start..end`.
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    /// The offset of the first byte.
    pub fn start(self) -> usize {
        self.start as usize
    }

    /// The offset after the last byte.
    pub fn end(self) -> usize {
        self.end as usize
    }

    /// The span as a range for slicing.
    pub fn range(self) -> Range<usize> {
        self.start()..self.end()
    }

    /// Returns whether `other` lies entirely within this span.
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// A span of a file, or of a document that is embedded in one of the file's strings.
///
/// The default value has no file, and prints no location.
#[derive(Clone, Debug)]
pub struct SourceSpan {
    file: Option<Arc<SourceFile>>,
    /// Relative to the text of `embedded` if that is set, and otherwise to the text of `file`.
    span: Span,
    embedded: Option<EmbeddedString>,
    /// False if the source text may contain Secret data.
    is_quotable: bool,
}

/// A string scalar that contains a document of its own, such as an annotation with a rule list.
#[derive(Clone, Debug)]
struct EmbeddedString {
    /// The string's value, after unescaping and removal of indentation.
    text: LeanStr,
    /// The span of the scalar in the file. For nested strings, that of the outermost scalar.
    scalar_span: Span,
}

/// The file, line and column at which a [`SourceSpan`] starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// The name of the file, as printed in diagnostics.
    pub file: String,
    /// The line number, starting at 1.
    pub line: usize,
    /// The column in characters, starting at 1.
    pub column: usize,
}

/// What the terminal output shows for a [`SourceSpan`].
pub(super) struct Snippet<'a> {
    pub file_name: &'a str,
    /// The line number, starting at 1.
    pub line: usize,
    /// The column in characters, starting at 1.
    pub column: usize,
    /// `None` if the source line must not be printed.
    pub quoted_line: Option<QuotedLine<'a>>,
}

/// The source line on which a span starts.
pub(super) struct QuotedLine<'a> {
    pub text: &'a str,
    /// The bytes of `text` to underline.
    pub underline: Range<usize>,
}

impl Default for SourceSpan {
    fn default() -> Self {
        Self {
            file: None,
            span: Span::NONE,
            embedded: None,
            is_quotable: true,
        }
    }
}

impl SourceSpan {
    /// Refers to `file` without a range. Call [`with_span`](Self::with_span) to set one.
    pub fn new(file: &Arc<SourceFile>) -> Self {
        Self {
            file: Some(file.clone()),
            ..Self::default()
        }
    }

    /// Returns another range of the same file or embedded string.
    pub fn with_span(&self, span: Span) -> Self {
        Self {
            span,
            ..self.clone()
        }
    }

    /// Makes later ranges relative to `text`, the value of the string scalar at this span.
    pub fn enter_string(self, text: &LeanStr) -> Self {
        let scalar_span = match &self.embedded {
            Some(outer) => outer.scalar_span,
            None => self.span,
        };
        Self {
            embedded: Some(EmbeddedString {
                text: text.clone(),
                scalar_span,
            }),
            span: Span::NONE,
            ..self
        }
    }

    /// Narrows the span of a scalar to the bytes `range` of the scalar's `value`.
    ///
    /// The span is unchanged if the source does not contain `value` verbatim, as with escapes.
    pub fn narrow_to(mut self, value: &str, range: Range<usize>) -> Self {
        if let Some(raw_text) = self.get_raw_text()
            && let Some(value_offset) = raw_text.find(value)
        {
            let value_start = self.span.start() + value_offset;
            self.span = Span::new(value_start + range.start, value_start + range.end);
        }
        self
    }

    /// The name of the file, if there is one.
    pub fn file_name(&self) -> Option<&str> {
        Some(&self.file.as_ref()?.name)
    }

    /// Whether the span is in a document that a string contains.
    pub fn is_embedded(&self) -> bool {
        self.embedded.is_some()
    }

    /// Returns the range of the span, or of the string that contains it, if `other` has its file.
    pub fn get_range_in_file_of(&self, other: &Self) -> Option<Span> {
        if !Arc::ptr_eq(self.file.as_ref()?, other.file.as_ref()?) {
            return None;
        }
        Some(
            self.embedded
                .as_ref()
                .map_or(self.span, |embedded| embedded.scalar_span),
        )
    }

    /// Returns `destination`, without a snippet if this span has none.
    pub fn move_to(&self, mut destination: Self) -> Self {
        destination.is_quotable &= self.is_quotable;
        destination
    }

    /// For a span inside a scalar, returns the same text inside `scalar`, a copy of that scalar.
    pub fn move_into(&self, scalar: Self) -> Self {
        let mut moved = self.move_to(scalar);
        let Some(embedded) = &self.embedded else {
            let text = self.get_raw_text().unwrap_or_default();
            return moved.narrow_to(text, 0..text.len());
        };
        // The scalar can be in an inline patch. It is then indented further than its span allows.
        if let (Some(file), Some(outer)) = (&moved.file, &moved.embedded) {
            let start = moved.resolve_file_range(&file.text).start;
            moved.span = Span::new(start, outer.scalar_span.end().max(start));
            moved.embedded = None;
        }
        moved.enter_string(&embedded.text).with_span(self.span)
    }

    /// Hides the source text in diagnostics. The file, line and column are still printed.
    pub fn without_snippet(self) -> Self {
        Self {
            is_quotable: false,
            ..self
        }
    }

    /// Returns the position at which the span starts, or `None` if it has no file or no range.
    pub fn line_and_column(&self) -> Option<SourcePosition> {
        let snippet = self.to_snippet()?;
        Some(SourcePosition {
            file: snippet.file_name.to_owned(),
            line: snippet.line,
            column: snippet.column,
        })
    }

    /// Resolves the span to a source line. Returns `None` if it has no file or no range.
    pub(super) fn to_snippet(&self) -> Option<Snippet<'_>> {
        let file = self.file.as_ref()?;
        let range = self.resolve_file_range(&file.text);
        let preceding_text = file.text.get(..range.start)?;
        let line_start = find_last_line_start(preceding_text);
        let line_text = file.text[line_start..].lines().next().unwrap_or_default();
        let range_in_line = range.start - line_start..range.end - line_start;
        Some(Snippet {
            file_name: &file.name,
            line: preceding_text.matches('\n').count() + 1,
            column: preceding_text[line_start..].chars().count() + 1,
            quoted_line: if file.overlaps_secret(line_start..line_start + line_text.len()) {
                None
            } else {
                self.quote_line(line_text, range_in_line)
            },
        })
    }

    /// Returns the text that the span covers.
    fn get_raw_text(&self) -> Option<&str> {
        let text = match &self.embedded {
            Some(embedded) => embedded.text.as_str(),
            None => self.file.as_ref()?.text.as_str(),
        };
        text.get(self.span.range())
    }

    /// Converts the span to a range of `file_text`.
    ///
    /// A span in an embedded string becomes the whole scalar, unless that is a literal block.
    fn resolve_file_range(&self, file_text: &str) -> Range<usize> {
        let Some(embedded) = &self.embedded else {
            return self.span.range();
        };
        embedded
            .resolve_in_literal_block(self.span, file_text)
            .unwrap_or(embedded.scalar_span.range())
    }

    /// Returns `line` with `range` clipped to it, or `None` if the line must not be printed.
    fn quote_line<'a>(&self, line: &'a str, range: Range<usize>) -> Option<QuotedLine<'a>> {
        if !self.is_quotable || line.len() > MAX_QUOTED_LINE_BYTES {
            return None;
        }
        let underline = range.start.min(line.len())..range.end.min(line.len());
        if !line.is_char_boundary(underline.start)
            || !line.is_char_boundary(underline.end)
            || underline.start > underline.end
        {
            return None;
        }
        Some(QuotedLine {
            text: line,
            underline,
        })
    }
}

impl EmbeddedString {
    /// Converts `span`, which is relative to the string's value, to a range of `file_text`.
    ///
    /// Returns `None` unless the scalar is a `|` block. Only that style contains its value line for
    /// line, with nothing added but indentation.
    fn resolve_in_literal_block(&self, span: Span, file_text: &str) -> Option<Range<usize>> {
        let raw_block = file_text.get(self.scalar_span.range())?;
        if !raw_block.starts_with('|') {
            return None;
        }

        let preceding_text = self.text.get(..span.start())?;
        let line_index = preceding_text.matches('\n').count();
        let line_start = find_last_line_start(preceding_text);
        let line = self.text[line_start..].lines().next()?;

        // The block starts with its header line, so line N of the value follows newline N.
        let (newline_offset, _) = raw_block.match_indices('\n').nth(line_index)?;
        let raw_line_start = newline_offset + 1;
        let raw_line = raw_block[raw_line_start..].lines().next()?;
        let indent_width = raw_line.strip_suffix(line)?.len();

        let offset_in_line = span.start() - line_start;
        let start = self.scalar_span.start() + raw_line_start + indent_width + offset_in_line;
        Some(start..start + span.range().len())
    }
}

/// Returns the offset after the last newline of `text`, or 0 if there is none.
fn find_last_line_start(text: &str) -> usize {
    text.rfind('\n').map_or(0, |newline| newline + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the span of the first occurrence of `substring` in `text`.
    fn find_span(text: &str, substring: &str) -> Span {
        let start = text.find(substring).unwrap();
        Span::new(start, start + substring.len())
    }

    fn find_source_span(text: &str, substring: &str) -> SourceSpan {
        SourceSpan::new(&SourceFile::new("app.yaml", text)).with_span(find_span(text, substring))
    }

    fn get_underlined_text(span: &SourceSpan) -> Option<&str> {
        let line = span.to_snippet()?.quoted_line?;
        Some(&line.text[line.underline])
    }

    #[test]
    fn line_and_column_counts_characters_from_one() {
        let cases = [
            ("key: value", "key", 1, 1),
            ("a: 1\nb: value\n", "value", 2, 4),
            ("a: 1\r\nb: value\r\n", "value", 2, 4),
            ("größe: value", "value", 1, 8),
        ];
        for (text, substring, line, column) in cases {
            let expected = SourcePosition {
                file: "app.yaml".into(),
                line,
                column,
            };
            let actual = find_source_span(text, substring).line_and_column();
            assert_eq!(actual, Some(expected), "{text:?}");
        }
    }

    #[test]
    fn line_and_column_is_none_without_file_or_range() {
        let file = SourceFile::new("app.yaml", "key: value");
        assert_eq!(SourceSpan::default().line_and_column(), None);
        assert_eq!(SourceSpan::new(&file).line_and_column(), None);
    }

    #[test]
    fn embedded_span_resolves_inside_literal_block() {
        let value = "- a: 1\n  b: 2\n";
        let span = find_source_span("rules: |\n  - a: 1\n    b: 2\n", "|\n  - a: 1\n    b: 2\n")
            .enter_string(&value.into())
            .with_span(find_span(value, "b: 2"));

        let position = span.line_and_column().unwrap();
        assert_eq!((position.line, position.column), (3, 5));
        assert_eq!(get_underlined_text(&span), Some("b: 2"));
    }

    #[test]
    fn embedded_span_falls_back_to_whole_quoted_scalar() {
        let span = find_source_span("rules: '[a, b]'", "'[a, b]'")
            .enter_string(&"[a, b]".into())
            .with_span(find_span("[a, b]", "b"));
        assert_eq!(get_underlined_text(&span), Some("'[a, b]'"));
    }

    #[test]
    fn narrow_to_requires_verbatim_value() {
        let cases = [("'$.spec'", "spec"), (r#""$\x2espec""#, r#""$\x2espec""#)];
        for (scalar, expected) in cases {
            let span = find_source_span(&format!("path: {scalar}"), scalar);
            let narrowed = span.narrow_to("$.spec", 2..6);
            assert_eq!(get_underlined_text(&narrowed), Some(expected));
        }
    }

    #[test]
    fn multiline_span_is_clipped_to_first_line() {
        let span = find_source_span("key: [a,\n  b]\n", "[a,\n  b]");
        assert_eq!(get_underlined_text(&span), Some("[a,"));
    }

    #[test]
    fn snippet_omits_sensitive_and_long_lines() {
        let long_line = format!("key: {}", "x".repeat(MAX_QUOTED_LINE_BYTES));
        let spans = [
            find_source_span("key: value", "key").without_snippet(),
            find_source_span(&long_line, "key"),
        ];
        for span in spans {
            assert_eq!(get_underlined_text(&span), None);
            assert_eq!(span.line_and_column().unwrap().line, 1);
        }
    }
}
