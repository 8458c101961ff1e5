//! Assigns each recorded text to the lines of the resource that it describes.
//!
//! The steps go from the most to the least evidence, and each sees only the texts and lines that
//! the earlier ones left. A step assigns nothing where the choice is ambiguous.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::edits::{ValueFilter, locate_values};
use super::inventory::{Candidate, Window, compute_family, find_matching_windows, fits_entry};
use crate::record::{FieldEntry, Fingerprint, RenderedText, TokenSpan};
use crate::yaml::Text;

/// One recorded line or value of an entry.
#[derive(Clone, Copy)]
pub(super) struct TextRef<'m> {
    pub entry: &'m FieldEntry,
    pub text_index: usize,
    /// The family of the entry's path.
    pub family: &'m str,
}

/// A recorded text, and where it is now.
pub(super) struct TextMatch<'m> {
    pub recorded: TextRef<'m>,
    pub window: Window,
    /// The values, at their offsets from the start of `window`.
    pub tokens: Vec<TokenSpan>,
}

/// The result of matching a record to a resource.
pub(super) struct Matching<'m> {
    pub candidates: &'m [Candidate],
    pub matches: Vec<TextMatch<'m>>,
    pub unmatched: Vec<TextRef<'m>>,
    /// For each line of each candidate, whether it is part of a match.
    is_claimed: Vec<Vec<bool>>,
    windows_by_fingerprint: FxHashMap<Fingerprint, Vec<Window>>,
    candidates_by_family: FxHashMap<&'m str, Vec<usize>>,
}

/// What must agree, besides the text itself.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// The family, the context and the enclosing elements.
    SameSurroundings,
    /// The family, and the context if the text needs one.
    SameFamily,
    /// Only the context, if the text needs one.
    Anywhere,
}

/// The texts with equal criteria compete for the same windows.
#[derive(PartialEq, Eq, Hash)]
struct Criteria<'m> {
    fingerprint: &'m Fingerprint,
    is_by_line: bool,
    family: Option<&'m str>,
    context: Option<&'m Text>,
    within: Option<&'m Text>,
}

impl Step {
    /// Returns `family` if this step requires it to agree.
    fn select_family(self, family: &str) -> Option<&str> {
        match self {
            Self::SameSurroundings | Self::SameFamily => Some(family),
            Self::Anywhere => None,
        }
    }
}

impl<'m> TextRef<'m> {
    /// Returns the recorded text.
    pub fn text(self) -> &'m RenderedText {
        &self.entry.texts()[self.text_index]
    }

    /// Returns `None` if `step` does not apply to this text.
    fn get_criteria(self, step: Step) -> Option<Criteria<'m>> {
        let text = self.text();
        let mut criteria = Criteria {
            fingerprint: &text.fingerprint,
            is_by_line: self.entry.is_by_line(),
            family: step.select_family(self.family),
            context: None,
            within: None,
        };
        if step == Step::SameSurroundings {
            criteria.context = Some(self.entry.context.as_ref()?);
            criteria.within = self.entry.within.as_ref();
        } else if text.is_ambiguous {
            return None;
        } else if text.needs_context() {
            criteria.context = Some(self.entry.context.as_ref()?);
        }
        Some(criteria)
    }
}

/// Returns the family of each of `entries`.
pub(super) fn compute_families(entries: &[FieldEntry]) -> Vec<String> {
    let get_family = |entry: &FieldEntry| compute_family(&entry.path, entry.inner_path.as_deref());
    entries.iter().map(get_family).collect()
}

impl<'m> Matching<'m> {
    /// Matches `entries`, which have the `families`, to `candidates`.
    pub fn new(
        entries: &'m [FieldEntry],
        families: &'m [String],
        candidates: &'m [Candidate],
    ) -> Self {
        let mut matching = Self {
            candidates,
            matches: Vec::new(),
            unmatched: Vec::new(),
            is_claimed: Vec::with_capacity(candidates.len()),
            windows_by_fingerprint: find_matching_windows(candidates, entries),
            candidates_by_family: FxHashMap::default(),
        };
        for (index, candidate) in candidates.iter().enumerate() {
            matching
                .is_claimed
                .push(vec![false; candidate.line_starts.len()]);
            matching
                .candidates_by_family
                .entry(&candidate.family)
                .or_default()
                .push(index);
        }
        for (entry, family) in entries.iter().zip(families) {
            for text_index in 0..entry.texts().len() {
                matching.unmatched.push(TextRef {
                    entry,
                    text_index,
                    family,
                });
            }
        }
        matching.match_unchanged_texts(Step::SameSurroundings);
        matching.match_unchanged_texts(Step::SameFamily);
        matching.match_unchanged_texts(Step::Anywhere);
        if !matching.unmatched.is_empty() {
            matching.match_edited_lines();
        }
        matching
    }

    /// Returns the unclaimed lines in `family`, or in the whole resource if it is `None`.
    pub fn find_unclaimed_lines(&self, family: Option<&str>) -> Vec<Window> {
        let candidate_indexes = match family {
            Some(family) => self
                .candidates_by_family
                .get(family)
                .cloned()
                .unwrap_or_default(),
            None => (0..self.candidates.len()).collect(),
        };
        let mut windows = Vec::new();
        for candidate_index in candidate_indexes {
            for (line_index, is_claimed) in self.is_claimed[candidate_index].iter().enumerate() {
                if !is_claimed {
                    let lines = line_index..line_index + 1;
                    windows.push(Window {
                        candidate_index,
                        lines,
                    });
                }
            }
        }
        windows
    }

    /// Returns the unclaimed windows that are identical to `recorded`.
    pub fn find_unclaimed_copies(&self, recorded: TextRef) -> impl Iterator<Item = &Window> {
        let windows = &self.windows_by_fingerprint[&recorded.text().fingerprint];
        windows
            .iter()
            .filter(move |window| self.is_available(recorded.entry, window))
    }

    /// Returns a filter for the values of the unmatched texts.
    pub fn create_value_filter(&self) -> ValueFilter {
        ValueFilter::new(self.unmatched.iter().map(|recorded| recorded.text()))
    }

    /// Returns the text of `window`.
    pub fn get_text(&self, window: &Window) -> &'m str {
        let candidate = &self.candidates[window.candidate_index];
        &candidate.text[candidate.get_byte_range(&window.lines)]
    }

    fn is_available(&self, entry: &FieldEntry, window: &Window) -> bool {
        fits_entry(entry, &self.candidates[window.candidate_index], window)
            && !self.is_claimed[window.candidate_index][window.lines.clone()].contains(&true)
    }

    fn match_unchanged_texts(&mut self, step: Step) {
        if self.unmatched.is_empty() {
            return;
        }
        let mut groups = IndexMap::<Criteria, Vec<TextRef>, FxBuildHasher>::default();
        for recorded in std::mem::take(&mut self.unmatched) {
            match recorded.get_criteria(step) {
                Some(criteria) => groups.entry(criteria).or_default().push(recorded),
                None => self.unmatched.push(recorded),
            }
        }
        // Indexed by what every group of this step can look up, so that no group scans all windows.
        let all_windows = std::mem::take(&mut self.windows_by_fingerprint);
        let mut window_index = FxHashMap::<_, Vec<&Window>>::default();
        for (fingerprint, windows) in &all_windows {
            for window in windows {
                let candidate = &self.candidates[window.candidate_index];
                let family = step.select_family(&candidate.family);
                for context_prefix in [None, candidate.context.context.get(..2)] {
                    let key = (fingerprint, family, context_prefix);
                    window_index.entry(key).or_default().push(window);
                }
            }
        }
        for (criteria, texts) in groups {
            let context_prefix = criteria.context.and_then(|context| context.get(..2));
            let key = (criteria.fingerprint, criteria.family, context_prefix);
            let mut windows = window_index.get(&key).cloned().unwrap_or_default();
            if step == Step::SameSurroundings {
                // The occurrences were counted by the short checksums, claimed or not.
                windows.retain(|window| {
                    let within = &self.candidates[window.candidate_index].context.within;
                    within.as_ref().and_then(|within| within.get(..2))
                        == criteria.within.and_then(|within| within.get(..2))
                });
            }
            self.assign_windows(&criteria, &texts, windows, step);
        }
        self.windows_by_fingerprint = all_windows;
    }

    fn assign_windows(
        &mut self,
        criteria: &Criteria,
        texts: &[TextRef<'m>],
        mut windows: Vec<&Window>,
        step: Step,
    ) {
        let first = texts[0];
        if step == Step::SameSurroundings && first.text().occurrence.is_some() {
            for recorded in texts {
                let occurrence = recorded.text().occurrence;
                let window = occurrence
                    .filter(|occurrence| occurrence.count == windows.len())
                    .and_then(|occurrence| windows.get(occurrence.index))
                    .filter(|window| self.meets_criteria(criteria, recorded.entry, window));
                self.assign_window(*recorded, window.copied());
            }
            return;
        }
        windows.retain(|window| self.meets_criteria(criteria, first.entry, window));
        let are_interchangeable = texts.iter().all(|recorded| {
            recorded
                .entry
                .restores_like(recorded.text_index, first.entry, first.text_index)
        });
        if !are_interchangeable || windows.len() > texts.len() {
            windows.clear();
        }
        for (index, recorded) in texts.iter().enumerate() {
            // Two windows of several lines can overlap.
            let window = windows
                .get(index)
                .filter(|window| self.is_available(first.entry, window));
            self.assign_window(*recorded, window.copied());
        }
    }

    fn meets_criteria(&self, criteria: &Criteria, entry: &FieldEntry, window: &Window) -> bool {
        let actual = &self.candidates[window.candidate_index].context;
        let actual_within = actual.within.as_deref().unwrap_or_default();
        self.is_available(entry, window)
            && criteria
                .context
                .is_none_or(|context| actual.context.starts_with(context.as_str()))
            && criteria
                .within
                .is_none_or(|within| actual_within.starts_with(within.as_str()))
    }

    fn assign_window(&mut self, recorded: TextRef<'m>, window: Option<&Window>) {
        match window {
            Some(window) => self.claim(recorded, window.clone(), recorded.text().tokens.clone()),
            None => self.unmatched.push(recorded),
        }
    }

    /// Matches each remaining line to the only line of its family that has its values intact, if no
    /// other recorded line fits that line too.
    fn match_edited_lines(&mut self) {
        let mut proposals = IndexMap::<Window, Vec<TextMatch>, FxBuildHasher>::default();
        let mut lines_by_family = FxHashMap::default();
        let filter = self.create_value_filter();
        for recorded in std::mem::take(&mut self.unmatched) {
            let text = recorded.text();
            let mut fits = Vec::new();
            if !text.is_ambiguous && !text.has_no_literal_text() && text.as_verbatim().is_some() {
                let lines = lines_by_family.entry(recorded.family).or_insert_with(|| {
                    let mut lines = self.find_unclaimed_lines(Some(recorded.family));
                    lines.retain(|window| filter.may_contain_value(self.get_text(window)));
                    lines
                });
                for window in lines.iter() {
                    if self.candidates[window.candidate_index].is_string
                        && let Some(tokens) = locate_values(text, self.get_text(window))
                    {
                        let window = window.clone();
                        fits.push(TextMatch {
                            recorded,
                            window,
                            tokens,
                        });
                    }
                    if fits.len() > 1 {
                        break;
                    }
                }
            }
            match <[TextMatch; 1]>::try_from(fits) {
                Ok([only]) => proposals.entry(only.window.clone()).or_default().push(only),
                Err(_) => self.unmatched.push(recorded),
            }
        }
        for competitors in proposals.into_values() {
            match <[TextMatch; 1]>::try_from(competitors) {
                Ok([only]) => self.claim(only.recorded, only.window, only.tokens),
                Err(all) => self
                    .unmatched
                    .extend(all.iter().map(|proposal| proposal.recorded)),
            }
        }
    }

    fn claim(&mut self, recorded: TextRef<'m>, window: Window, tokens: Vec<TokenSpan>) {
        self.is_claimed[window.candidate_index][window.lines.clone()].fill(true);
        self.matches.push(TextMatch {
            recorded,
            window,
            tokens,
        });
    }
}
