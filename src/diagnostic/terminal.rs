//! Formats diagnostics in the style of a compiler, with source snippets.
//!
//! The output has no colors, because hosts such as kustomize and kpt copy it into their own logs.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer};

use super::model::{Diagnostic, LabeledSpan, Severity, select_reported_diagnostics};
use super::span::Snippet;

/// The renderer truncates source lines to this width, so it exceeds the longest quoted line.
const TERMINAL_WIDTH: usize = 240;

/// Formats the errors and then the warnings. Those that exceed the limit are only counted.
pub(super) fn format_diagnostics(diagnostics: &[Diagnostic]) -> String {
    let mut paragraphs: Vec<String> = select_reported_diagnostics(diagnostics)
        .map(format_diagnostic)
        .collect();
    let omitted_count = diagnostics.len() - paragraphs.len();
    if omitted_count > 0 {
        paragraphs.push(format!("... and {omitted_count} more"));
    }
    paragraphs.join("\n\n")
}

fn format_diagnostic(diagnostic: &Diagnostic) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let mut group = Group::with_title(level.primary_title(diagnostic.message.as_str()));

    let mut detached_labels = Vec::new();
    for (index, LabeledSpan { span, label }) in diagnostic.spans.iter().enumerate() {
        let mut is_quoted = false;
        if let Some(snippet) = span.to_snippet() {
            let annotation_kind = if index == 0 {
                AnnotationKind::Primary
            } else {
                AnnotationKind::Context
            };
            is_quoted = snippet.quoted_line.is_some();
            group = group.element(build_snippet_element(snippet, annotation_kind, label));
        }
        // Without a source line there is no underline to attach the label to.
        if !is_quoted && !label.is_empty() {
            detached_labels.push(label.as_str());
        }
    }

    for label in detached_labels {
        group = group.element(Level::NOTE.message(label));
    }
    for note in &diagnostic.notes {
        group = group.element(Level::NOTE.message(note.as_str()));
    }
    if let Some(note) = format_resource_note(diagnostic) {
        group = group.element(Level::NOTE.message(note));
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(Level::HELP.message(help.as_str()));
    }
    Renderer::plain()
        .term_width(TERMINAL_WIDTH)
        .render(&[group])
}

/// Builds the underlined source line, or only `file:line:column` if the line must not be printed.
fn build_snippet_element<'a>(
    snippet: Snippet<'a>,
    annotation_kind: AnnotationKind,
    label: &'a str,
) -> Element<'a> {
    let Some(quoted_line) = snippet.quoted_line else {
        return Origin::path(snippet.file_name)
            .line(snippet.line)
            .char_column(snippet.column)
            .into();
    };
    let mut annotation = annotation_kind.span(quoted_line.underline);
    if !label.is_empty() {
        annotation = annotation.label(label);
    }
    annotate_snippets::Snippet::source(quoted_line.text)
        .line_start(snippet.line)
        .path(snippet.file_name)
        .annotation(annotation)
        .into()
}

/// Formats the note that names the affected object, with its field and file if they are known.
fn format_resource_note(diagnostic: &Diagnostic) -> Option<String> {
    let resource = diagnostic.resource.as_ref()?;
    let mut note = format!("in {resource}");
    if let Some(field) = &diagnostic.field {
        note += &format!(", field `{field}`");
    }
    if let Some(file) = &resource.file {
        note += &format!(" ({file})");
    }
    Some(note)
}
