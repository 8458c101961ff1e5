//! Decides what became of a recorded text that matches nothing: its author replaced or deleted it,
//! or it was edited in a way that cannot be restored.

use rustc_hash::FxHashMap;

use super::inventory::{Candidate, Window};
use super::matching::{Matching, TextRef};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::jsonpath::JsonPath;
use crate::krm::{Resource, annotations, fields};
use crate::record::{EntryContent, FieldEntry, RenderedText, ValueEntry};
use crate::template;
use crate::yaml::{self, NodePath};

/// Examines the unmatched texts of one resource.
pub(super) struct UnmatchedCheck<'c> {
    resource: &'c Resource,
    matching: &'c Matching<'c>,
    /// The unclaimed lines of the whole resource, except those in fields that count as authored.
    unclaimed_lines: Vec<Window>,
    /// The same lines, by the family of their field.
    lines_by_family: FxHashMap<&'c str, Vec<Window>>,
    /// Those of `lines_by_family` that may contain a value of some unmatched text.
    value_lines_by_family: FxHashMap<&'c str, Vec<Window>>,
    /// Whether a field is authored regardless of the record.
    is_authored: &'c dyn Fn(&NodePath) -> bool,
}

impl<'c> UnmatchedCheck<'c> {
    /// Indexes the lines of `resource` that `matching` has not claimed.
    pub fn new(
        resource: &'c Resource,
        matching: &'c Matching<'c>,
        is_authored: &'c dyn Fn(&NodePath) -> bool,
    ) -> Self {
        let mut unclaimed_lines = Vec::new();
        let mut lines_by_family = FxHashMap::<&str, Vec<Window>>::default();
        for window in matching.find_unclaimed_lines(None) {
            let candidate = &matching.candidates[window.candidate_index];
            if !is_authored(&candidate.field.path) {
                lines_by_family
                    .entry(&candidate.family)
                    .or_default()
                    .push(window.clone());
                unclaimed_lines.push(window);
            }
        }
        let filter = matching.create_value_filter();
        let mut value_lines_by_family = lines_by_family.clone();
        for lines in value_lines_by_family.values_mut() {
            lines.retain(|window| filter.may_contain_value(matching.get_text(window)));
        }
        Self {
            resource,
            matching,
            unclaimed_lines,
            lines_by_family,
            value_lines_by_family,
            is_authored,
        }
    }

    /// Succeeds if the entry for `recorded` can be dropped without leaving a stale value.
    pub fn check_can_drop(&self, recorded: TextRef) -> Result<(), Diagnostic> {
        if self.is_field_authored(recorded) {
            return Ok(());
        }
        let family_lines = self
            .lines_by_family
            .get(recorded.family)
            .map_or_default(Vec::as_slice);
        let suspect = match &recorded.entry.content {
            EntryContent::Value(value) => self.find_edited_value(recorded, value, family_lines),
            _ if self.is_retyped(recorded, family_lines) => None,
            _ => self
                .find_edited_line(recorded, family_lines)
                .or_else(|| self.find_leftover_value(recorded)),
        };
        match suspect {
            Some(window) => Err(self.build_edit_error(recorded, self.get_candidate(window))),
            None => Ok(()),
        }
    }

    /// Whether the field of `recorded` counts as authored. Its text was then replaced and not
    /// moved, unless the path has a list index, which may now select another element.
    fn is_field_authored(&self, recorded: TextRef) -> bool {
        let path = JsonPath::parse(&recorded.entry.path);
        let matches = path.map_or_default(|path| path.select(&self.resource.node));
        !recorded.family.contains("[*]")
            && matches!(&matches[..], [matched] if (self.is_authored)(&matched.path))
    }

    fn get_candidate(&self, window: &Window) -> &Candidate {
        &self.matching.candidates[window.candidate_index]
    }

    fn has_same_context(&self, recorded: TextRef, window: &Window) -> bool {
        let actual = &self.get_candidate(window).context.context;
        let expected = recorded.entry.context.as_deref();
        expected.is_some_and(|expected| actual.starts_with(expected))
    }

    /// A rule overwrites a whole field anyway, so an edit matters only if the authored value does.
    fn find_edited_value<'w>(
        &'w self,
        recorded: TextRef,
        value: &ValueEntry,
        family_lines: &'w [Window],
    ) -> Option<&'w Window> {
        if value.is_derived {
            let original = value.original.as_ref().map(yaml::to_plain_string);
            let is_original =
                |window: &Window| Some(&self.get_candidate(window).text) == original.as_ref();
            if family_lines.iter().any(is_original) {
                return None;
            }
            let edited = self.find_edited_line(recorded, family_lines);
            return edited.or_else(|| self.find_leftover_value(recorded));
        }
        if value.created_depth == 0 && value.selected_by.is_none() {
            return None;
        }
        // The field may have moved to where it cannot be told from an authored one.
        self.matching
            .find_unclaimed_copies(recorded)
            .find(|window| {
                let candidate = self.get_candidate(window);
                !(self.is_authored)(&candidate.field.path)
                    && (candidate.family == recorded.family
                        || self.has_same_context(recorded, window))
            })
    }

    /// Whether a line of the family has all tokens of `recorded` again, and none of its values.
    fn is_retyped(&self, recorded: TextRef, family_lines: &[Window]) -> bool {
        let text = recorded.text();
        let accepts_any_tags = match recorded.entry.content {
            EntryContent::Template {
                has_inserted_tags, ..
            } => !has_inserted_tags,
            EntryContent::Unrecorded(_) => true,
            _ => false,
        };
        let has_tokens = |window: &Window| {
            let line = self.matching.get_text(window);
            let field_text = &self.get_candidate(window).text;
            // A token that has several lines is searched in the whole field.
            let has_token = |token: &str| {
                line.contains(token) || (token.contains('\n') && field_text.contains(token))
            };
            let has_all_tokens =
                !text.tokens.is_empty() && text.tokens.iter().all(|span| has_token(&span.token));
            has_all_tokens || (accepts_any_tags && template::has_tags(line))
        };
        let has_old_value = |window: &Window| {
            let line = self.matching.get_text(window);
            if has_tokens(window) {
                return contains_anchored_value(text, line);
            }
            !text.is_ambiguous
                && starts_like_rendered(text, line)
                && (!text.has_no_literal_text() || self.has_same_context(recorded, window))
        };
        let value_lines = self.value_lines_by_family.get(recorded.family);
        family_lines.iter().any(has_tokens) && !value_lines.into_iter().flatten().any(has_old_value)
    }

    /// Finds a line of the family that is evidently `recorded` with an edited value.
    fn find_edited_line<'w>(
        &self,
        recorded: TextRef,
        family_lines: &'w [Window],
    ) -> Option<&'w Window> {
        let text = recorded.text();
        let is_single_field = !recorded.family.contains("[*]") && !recorded.family.ends_with("> $");
        family_lines.iter().find(|window| {
            let candidate = self.get_candidate(window);
            let has_same_context = self.has_same_context(recorded, window);
            let is_same_field = is_single_field
                || (has_same_context && candidate.context.has_predecessor)
                || (has_same_context && candidate.is_collection)
                || (has_same_context && recorded.family.ends_with("> $"));
            // Without the recorded text, a deleted line cannot be told from an edited one.
            let may_be_any_line = candidate.line_starts.len() == 1
                || text.as_verbatim().is_none()
                || !recorded.entry.is_by_line();
            (is_same_field && may_be_any_line)
                || has_same_literals(text, self.matching.get_text(window))
        })
    }

    /// Finds an unrecorded line that may contain a value of `recorded`.
    fn find_leftover_value(&self, recorded: TextRef) -> Option<&Window> {
        let text = recorded.text();
        let values = get_searchable_values(text);
        let longest_value = text.tokens.iter().map(|span| span.range.len()).max();
        let min_length = longest_value.unwrap_or(text.fingerprint.byte_count);
        let id = &self.resource.id;
        self.unclaimed_lines.iter().find(|window| {
            let candidate = self.get_candidate(window);
            let line = self.matching.get_text(window);
            match &values {
                Some(values) => {
                    candidate.is_string && values.iter().any(|value| line.contains(value))
                }
                // The values are unknown, so any string that is long enough may contain them.
                None => {
                    candidate.is_string
                        && candidate.text.len() >= min_length
                        && (!id.is_secret() || fields::is_secret_data(id, &candidate.field.path))
                }
            }
        })
    }

    fn build_edit_error(&self, recorded: TextRef, suspect: &Candidate) -> Diagnostic {
        let entry = recorded.entry;
        let text = recorded.text();
        let mut span = self
            .resource
            .find_span(|root| root.get_by_path(&suspect.field.path));
        let mut cause = "a rendered value was edited, or moved where it cannot be identified";
        if entry.is_secret {
            span = span.without_snippet();
            cause = "a rendered line was edited or moved, and no part of such a line can be edited \
                     in a Secret or where it has Secret data";
        }
        let mut diagnostic = Diagnostic::error(format!(
            "cannot restore the authored text of `{}` in {}: {cause}",
            entry.path, self.resource.id
        ))
        .with_kind(DiagnosticKind::Conflict)
        .with_label(span, "this may be the rendered text")
        .with_field(&entry.path);
        let original = entry.as_value().and_then(|value| value.original.as_ref());
        if let Some(template) = &text.template {
            diagnostic = diagnostic.with_note(format!("the template is `{template}`"));
        } else if let Some(original) = original {
            let original = yaml::to_json(original);
            diagnostic = diagnostic.with_note(format!("the authored value is {original}"));
        } else if let Some(span) = text.tokens.first() {
            diagnostic = diagnostic.with_note(format!("the line contained `{}`", span.token));
        }
        diagnostic.with_help(format_recovery_help(entry))
    }
}

/// Returns the ways to recover from a field that cannot be restored.
fn format_recovery_help(entry: &FieldEntry) -> String {
    format!(
        "put the tokens back; or undo the edit, run `krm-splice unrender` and edit its output; or, \
         to keep the text as it is, delete the annotation `{}` or list the field in `{}`",
        entry.annotation_key,
        annotations::SKIP
    )
}

/// Returns what would remain of the values of `text` after an edit or a move, or `None` if the
/// record does not store them. An empty value is represented by the characters around it.
fn get_searchable_values(text: &RenderedText) -> Option<Vec<&str>> {
    let rendered = text.as_verbatim()?;
    let mut values = Vec::new();
    if text.tokens.is_empty() {
        values.push(rendered);
    }
    for span in &text.tokens {
        let mut range = span.range.clone();
        if range.is_empty() {
            range.start = rendered.floor_char_boundary(range.start.saturating_sub(1));
            range.end = rendered.ceil_char_boundary(range.end + 1);
        }
        values.push(&rendered[range]);
    }
    values.retain(|value| !value.trim().is_empty());
    Some(values)
}

/// Whether `line` has more occurrences of some value of `text` than its template has.
fn contains_anchored_value(text: &RenderedText, line: &str) -> bool {
    let Some(rendered) = text.as_verbatim() else {
        return false;
    };
    let template = text.template.as_deref().unwrap_or_default();
    text.tokens.iter().any(|span| {
        // The preceding character keeps a short value from matching inside other words.
        let start = rendered.floor_char_boundary(span.range.start.saturating_sub(1));
        let anchored_value = &rendered[start..span.range.end];
        !span.range.is_empty()
            && line.contains(anchored_value)
            && line.matches(anchored_value).count() > template.matches(anchored_value).count()
    })
}

/// Whether `line` starts with `text` up to the end of its first value.
fn starts_like_rendered(text: &RenderedText, line: &str) -> bool {
    match (text.as_verbatim(), text.tokens.first()) {
        (Some(rendered), Some(first)) if !first.range.is_empty() => line
            .trim_start()
            .starts_with(rendered[..first.range.end].trim_start()),
        _ => false,
    }
}

/// Whether `line` has the literal text that `text` has before its first and after its last value.
fn has_same_literals(text: &RenderedText, line: &str) -> bool {
    let (Some(rendered), Some(first), Some(last)) =
        (text.as_verbatim(), text.tokens.first(), text.tokens.last())
    else {
        return false;
    };
    let prefix = &rendered[..first.range.start];
    let suffix = &rendered[last.range.end..];
    let is_distinctive =
        prefix.contains(char::is_alphanumeric) || suffix.contains(char::is_alphanumeric);
    is_distinctive
        && line
            .strip_prefix(prefix)
            .is_some_and(|rest| rest.ends_with(suffix))
}
