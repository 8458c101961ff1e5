//! [`InterpolatedString`], a string that keeps authored text apart from inserted values.
//!
//! Only authored text is searched for tokens, so an inserted value is never substituted again.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::ids::ListId;
use super::token_offsets::TokenOffsets;
use crate::limits;
use crate::record::TokenSpan;
use crate::template::OutputSegment;
use crate::yaml::Text;

/// Authored text, and the values that replace parts of it.
///
/// Clones share their content until one of them is modified.
#[derive(Clone, Debug, Default)]
pub struct InterpolatedString(Arc<Content>);

#[derive(Clone, Debug, Default)]
struct Content {
    authored_text: String,
    /// Keyed by the offset of the token in `authored_text`. The tokens do not overlap.
    substitutions: BTreeMap<usize, Substitution>,
    rendered_length: usize,
    /// Replaces the search in `authored_text` for the tokens that it lists.
    token_offsets: Option<Arc<TokenOffsets>>,
}

#[derive(Clone, Debug)]
struct Substitution {
    /// A token, or the template tags that produced `value`.
    token: Text,
    value: Text,
    origin: SubstitutionOrigin,
}

/// What produced a substituted value.
#[derive(Clone, Debug, PartialEq)]
pub enum SubstitutionOrigin {
    /// A previous run, whose rule or source this run lacks. Any rule may replace the value.
    Retained {
        /// The name of the resource that declares that rule, unless the target does.
        declared_in: Option<Text>,
    },
    Template,
    RuleList(ListId),
}

/// A substring of authored text, and the value that replaces it, if there is one.
pub struct AuthoredSpan {
    pub text: Text,
    pub value: Option<Text>,
}

/// Why a token was not substituted.
#[derive(Debug, PartialEq)]
pub enum SubstitutionError {
    /// The token already has a different value.
    ConflictingValue,
    /// The token occurs more than [`limits::MAX_TOKEN_COUNT`] times.
    TooManyTokens,
    /// The rendered text would exceed [`limits::MAX_VALUE_BYTES`].
    TooLarge,
}

impl InterpolatedString {
    /// Wraps authored `text` that has no substitution yet.
    pub fn new(text: &str) -> Self {
        let mut string = Self::default();
        string.push_literal(text);
        string
    }

    /// Wraps the `output` of a template, given the `segments` that it consists of.
    pub fn from_template_output(output: &str, segments: &[OutputSegment]) -> Self {
        let mut string = Self::default();
        for segment in segments {
            let text = &output[segment.output_range.clone()];
            match segment.tags {
                Some(tags) => string.push_substitution(Substitution {
                    token: tags.into(),
                    value: text.into(),
                    origin: SubstitutionOrigin::Template,
                }),
                None => string.push_literal(text),
            }
        }
        string
    }

    /// Appends authored `text`.
    pub fn push_literal(&mut self, text: &str) {
        let content = Arc::make_mut(&mut self.0);
        content.authored_text.push_str(text);
        content.rendered_length += text.len();
        content.token_offsets = None;
    }

    /// Appends a `value` that a previous run substituted for `token`.
    pub fn push_retained(&mut self, token: Text, value: Text, declared_in: Option<Text>) {
        self.push_substitution(Substitution {
            token,
            value,
            origin: SubstitutionOrigin::Retained { declared_in },
        });
    }

    fn push_substitution(&mut self, mut substitution: Substitution) {
        let offset = self.0.authored_text.len();
        // A template can generate text between two adjacent literals, and so without any tags.
        if let Some(without_tags) = self.0.substitutions.get(&offset) {
            substitution.value = format!("{}{}", without_tags.value, substitution.value).into();
        }
        self.push_literal(&substitution.token);
        Arc::make_mut(&mut self.0).insert(offset, substitution);
    }

    /// Uses `offsets` to find tokens, if they are those of the authored text.
    pub fn set_token_offsets(&mut self, offsets: &Arc<TokenOffsets>) {
        if offsets.text() == self.0.authored_text {
            Arc::make_mut(&mut self.0).token_offsets = Some(Arc::clone(offsets));
        }
    }

    /// Whether tokens are found without searching the text.
    pub fn has_token_offsets(&self) -> bool {
        self.0.token_offsets.is_some()
    }

    /// Puts back each retained token that `is_replaceable` accepts.
    pub fn restore_retained_tokens(&mut self, mut is_replaceable: impl FnMut(&str) -> bool) {
        let content = Arc::make_mut(&mut self.0);
        content.substitutions.retain(|_, substitution| {
            !substitution.is_retained() || !is_replaceable(&substitution.token)
        });
        self.update_rendered_length();
    }

    /// Returns the token and the origin of each substitution.
    pub fn substitutions(&self) -> impl Iterator<Item = (&Text, &SubstitutionOrigin)> {
        let substitutions = self.0.substitutions.values();
        substitutions.map(|substitution| (&substitution.token, &substitution.origin))
    }

    /// Returns the distinct tokens that were substituted.
    pub fn collect_replaced_tokens(&self) -> FxHashSet<&str> {
        self.substitutions()
            .map(|(token, _)| token.as_str())
            .collect()
    }

    /// Whether `token` occurs in the literal text, or was substituted.
    pub fn contains_token(&self, token: &str) -> bool {
        self.find_occurrences(token).next().is_some()
    }

    /// Whether `token` occurs in the literal text.
    pub fn has_unsubstituted_token(&self, token: &str) -> bool {
        self.find_occurrences(token)
            .any(|offset| !self.0.substitutions.contains_key(&offset))
    }

    /// Whether a rule of the list `list_id` substituted `token`.
    pub fn was_substituted_by(&self, list_id: ListId, token: &str) -> bool {
        self.find_occurrences(token)
            .filter_map(|offset| self.0.substitutions.get(&offset))
            .any(|substitution| substitution.origin == SubstitutionOrigin::RuleList(list_id))
    }

    /// Whether the string consists only of substituted values.
    pub fn has_no_literal_text(&self) -> bool {
        self.literals().all(str::is_empty)
    }

    /// Whether this run has not substituted any value.
    pub fn has_only_retained_values(&self) -> bool {
        self.0.substitutions.values().all(Substitution::is_retained)
    }

    /// Whether the authored text is exactly one occurrence of `token`.
    pub fn is_single_token(&self, token: &str) -> bool {
        self.0.authored_text == token
    }

    /// Returns each part of the rendered text, with its token if it is a substituted value.
    pub fn parts(&self) -> impl Iterator<Item = (Option<&Text>, &str)> {
        let mut literals = self.literals();
        let first_part = literals.next().map(|literal| (None, literal));
        let substitutions = self.0.substitutions.values();
        let other_parts = substitutions
            .zip(literals)
            .flat_map(|(substitution, literal)| {
                let Substitution { token, value, .. } = substitution;
                [(Some(token), value.as_str()), (None, literal)]
            });
        first_part.into_iter().chain(other_parts)
    }

    /// Calls `update_value` with the token and the value of each substitution, in order.
    pub fn update_values(&mut self, mut update_value: impl FnMut(&Text, &mut Text)) {
        for substitution in Arc::make_mut(&mut self.0).substitutions.values_mut() {
            update_value(&substitution.token, &mut substitution.value);
        }
        self.update_rendered_length();
    }

    /// Returns the authored text before, between and after the substitutions, even where it is
    /// empty.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        let text = self.0.authored_text.as_str();
        let token_ends = self
            .0
            .substitutions
            .iter()
            .map(|(offset, substitution)| offset + substitution.token.len());
        let starts = iter::once(0).chain(token_ends);
        let ends = self.0.substitutions.keys().copied().chain([text.len()]);
        starts.zip(ends).map(|(start, end)| &text[start..end])
    }

    /// Replaces each occurrence of `token` with `value`, for a rule of the list `list_id`.
    ///
    /// After an error, the string is unchanged.
    pub fn substitute_token(
        &mut self,
        token: &Text,
        value: &Text,
        list_id: ListId,
    ) -> Result<(), SubstitutionError> {
        let occurrences = self.find_occurrences(token);
        let offsets = Vec::from_iter(occurrences.take(limits::MAX_TOKEN_COUNT + 1));
        if offsets.len() > limits::MAX_TOKEN_COUNT {
            return Err(SubstitutionError::TooManyTokens);
        }
        let mut kept_length = self.len();
        for offset in &offsets {
            match self.0.substitutions.get(offset) {
                None => kept_length -= token.len(),
                Some(earlier) if earlier.is_retained() || earlier.value == *value => {
                    kept_length -= earlier.value.len();
                }
                Some(_) => return Err(SubstitutionError::ConflictingValue),
            }
        }
        let inserted_length = offsets.len().saturating_mul(value.len());
        if kept_length.saturating_add(inserted_length) > limits::MAX_VALUE_BYTES {
            return Err(SubstitutionError::TooLarge);
        }

        let substitution = Substitution {
            token: token.clone(),
            value: value.clone(),
            origin: SubstitutionOrigin::RuleList(list_id),
        };
        let content = Arc::make_mut(&mut self.0);
        for offset in offsets {
            content.insert(offset, substitution.clone());
        }
        Ok(())
    }

    /// Replaces each literal with the spans that `split_literal` returns for it, for a rule of the
    /// list `list_id`.
    pub fn substitute_literals<Error>(
        &mut self,
        list_id: ListId,
        mut split_literal: impl FnMut(&str) -> Result<Vec<AuthoredSpan>, Error>,
    ) -> Result<(), Error> {
        let mut result = Self::default();
        let mut earlier_substitutions = self.0.substitutions.values();
        for literal in self.literals() {
            for AuthoredSpan { text, value } in split_literal(literal)? {
                match value {
                    None => result.push_literal(&text),
                    Some(value) => result.push_substitution(Substitution {
                        token: text,
                        value,
                        origin: SubstitutionOrigin::RuleList(list_id),
                    }),
                }
            }
            if let Some(substitution) = earlier_substitutions.next() {
                result.push_substitution(substitution.clone());
            }
        }
        *self = result;
        Ok(())
    }

    /// Returns the length of the rendered text in bytes.
    pub fn len(&self) -> usize {
        self.0.rendered_length
    }

    /// Returns the text with its values.
    pub fn to_rendered_text(&self) -> String {
        self.parts().map(|(_, text)| text).collect()
    }

    /// Returns the text with its tokens or tags, as its author wrote it.
    pub fn to_authored_text(&self) -> String {
        self.0.authored_text.clone()
    }

    /// Returns the byte range of each value in the rendered text.
    pub fn to_token_spans(&self) -> Vec<TokenSpan> {
        let mut spans = Vec::new();
        let mut offset = 0;
        for (token, text) in self.parts() {
            let range = offset..offset + text.len();
            offset = range.end;
            if let Some(token) = token {
                let token = token.clone();
                spans.push(TokenSpan { range, token });
            }
        }
        spans
    }

    /// Returns the offsets in the authored text at which `token` is literal text or was
    /// substituted.
    fn find_occurrences(&self, token: &str) -> impl Iterator<Item = usize> {
        let mut start = 0;
        iter::from_fn(move || {
            loop {
                let offset = self.0.find_text(token, start)?;
                if self.0.is_replaceable(token, offset) {
                    start = offset + token.len().max(1);
                    return Some(offset);
                }
                start = offset + 1;
            }
        })
    }

    fn update_rendered_length(&mut self) {
        let length = self.parts().map(|(_, text)| text.len()).sum();
        Arc::make_mut(&mut self.0).rendered_length = length;
    }
}

impl Content {
    /// Returns the first offset of `token` in the authored text that is at least `start`.
    fn find_text(&self, token: &str, start: usize) -> Option<usize> {
        if let Some(offsets) = self
            .token_offsets
            .as_ref()
            .and_then(|offsets| offsets.get(token))
        {
            let index = offsets.partition_point(|offset| *offset < start);
            return offsets.get(index).copied();
        }
        let remaining = self.authored_text.as_bytes().get(start..)?;
        Some(start + memchr::memmem::find(remaining, token.as_bytes())?)
    }

    /// Whether `token` at `offset` overlaps no substitution other than its own.
    fn is_replaceable(&self, token: &str, offset: usize) -> bool {
        match self.substitutions.range(..offset + token.len()).next_back() {
            None => true,
            Some((&start, other)) if start == offset => other.token == token,
            Some((&start, other)) => start + other.token.len() <= offset,
        }
    }

    fn insert(&mut self, offset: usize, substitution: Substitution) {
        let token_length = substitution.token.len();
        self.rendered_length += substitution.value.len();
        self.rendered_length -= match self.substitutions.insert(offset, substitution) {
            // The tags of a template can be empty, and are then not yet counted as replaced.
            Some(earlier) => earlier.value.len() + token_length - earlier.token.len(),
            None => token_length,
        };
    }
}

impl Substitution {
    fn is_retained(&self) -> bool {
        matches!(self.origin, SubstitutionOrigin::Retained { .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: ListId = ListId::Own(0);

    #[test]
    fn substitute_token_replaces_only_authored_occurrences() {
        // (authored text, value of A, value of B, expected text)
        let cases = [
            ("A:B", "1", "2", "1:2"),
            ("AAB", "x", "", "xx"),
            ("A-B", "B", "2", "B-2"),
            ("none", "1", "2", "none"),
        ];
        for (authored, first_value, second_value, expected) in cases {
            let mut string = InterpolatedString::new(authored);
            for (token, value) in [("A", first_value), ("B", second_value)] {
                let result = string.substitute_token(&token.into(), &value.into(), LIST);
                assert_eq!(result, Ok(()));
            }
            assert_eq!(string.to_rendered_text(), expected);
            assert_eq!(string.len(), expected.len());
            assert_eq!(string.to_authored_text(), authored);
        }
    }

    #[test]
    fn substitute_token_rejects_a_second_value() {
        for (second_value, expected) in [
            ("1", Ok(())),
            ("2", Err(SubstitutionError::ConflictingValue)),
        ] {
            let token = Text::from("A");
            let mut string = InterpolatedString::new("x=A");
            string.substitute_token(&token, &"1".into(), LIST).unwrap();
            let result = string.substitute_token(&token, &second_value.into(), ListId::Own(1));
            assert_eq!(result, expected);
        }
    }

    #[test]
    fn overlapping_tokens_give_the_same_text_with_and_without_offsets() {
        // (authored text, tokens in the order of their rules, expected text)
        let cases = [
            ("aaaaa", ["aa", "a"], "001"),
            ("abab", ["ba", "ab"], "a0b"),
            ("baaa", ["ba", "aa"], "01"),
            ("éaé", ["é", "a"], "010"),
        ];
        for (authored, tokens, expected) in cases {
            let mut offsets = TokenOffsets::new(authored.into());
            for token in tokens {
                for (offset, _) in authored.char_indices() {
                    if authored[offset..].starts_with(token) {
                        offsets.push(token, offset);
                    }
                }
            }
            let plain = InterpolatedString::new(authored);
            let mut indexed = plain.clone();
            indexed.set_token_offsets(&Arc::new(offsets));
            assert!(indexed.has_token_offsets());
            for mut string in [plain, indexed] {
                for (index, token) in tokens.into_iter().enumerate() {
                    let value = index.to_string().into();
                    string
                        .substitute_token(&token.into(), &value, LIST)
                        .unwrap();
                }
                assert_eq!(string.to_rendered_text(), expected);
                assert_eq!(string.len(), expected.len());
            }
        }
    }
}
