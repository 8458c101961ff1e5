//! [`RenderedText`]: one rendered line or value, as the record identifies it.

use std::ops::Range;

use regex::Regex;
use serde::Deserialize;

use super::checksum::{ChecksumLength, compute_checksum};
use super::optional_keys::{insert_flag, insert_list, insert_optional};
use crate::yaml::{Map, Node, Text};

/// A line that contains substituted values, or a value that was written whole.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "StoredText")]
pub struct RenderedText {
    pub fingerprint: Fingerprint,
    /// The line as its author wrote it. It is stored for people, and only if it is not secret.
    pub template: Option<Text>,
    /// The values in the line, in order. Empty for a whole value.
    pub tokens: Vec<TokenSpan>,
    /// Whether the resource had other text that could be mistaken for this one. It is then
    /// restored only at its own path and with its own context.
    pub is_ambiguous: bool,
    /// Set if even the path and the context do not distinguish it from other text.
    pub occurrence: Option<Occurrence>,
}

/// Recognizes a rendered text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub kind: FingerprintKind,
    /// The text itself, or its checksums.
    pub content: Text,
    pub byte_count: usize,
    pub line_count: usize,
}

/// How much a [`Fingerprint`] reveals of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FingerprintKind {
    /// The text itself.
    Verbatim,
    /// A full checksum, for text that is long or has several lines.
    Digest,
    /// A one-byte checksum, and a full checksum of the classes of its characters.
    Secret,
}

/// Selects one of several identical texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Occurrence {
    /// Counted from 0, in document order.
    pub index: usize,
    pub count: usize,
}

/// The bytes of a rendered text that replaced a token, or that template tags produced.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct TokenSpan {
    pub range: Range<usize>,
    pub token: Text,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct StoredText {
    template: Option<Text>,
    rendered: Option<Text>,
    digest: Option<Text>,
    masked: Option<Text>,
    length: usize,
    line_count: Option<usize>,
    tokens: Vec<TokenSpan>,
    ambiguous: bool,
    occurrence: Option<Occurrence>,
}

impl RenderedText {
    /// The length in bytes above which the record stores a digest instead of the text.
    pub const MAX_VERBATIM_BYTES: usize = 512;

    /// Describes `text`, whose values are at `tokens`.
    pub fn new(text: &str, tokens: Vec<TokenSpan>, is_secret: bool) -> Self {
        let kind = if is_secret {
            FingerprintKind::Secret
        } else if text.len() > Self::MAX_VERBATIM_BYTES || text.contains('\n') {
            FingerprintKind::Digest
        } else {
            FingerprintKind::Verbatim
        };
        let mut rendered = Self {
            fingerprint: Fingerprint::new(kind, text),
            template: None,
            tokens,
            is_ambiguous: false,
            occurrence: None,
        };
        if !is_secret && !rendered.tokens.is_empty() {
            let template = rendered.build_template(text);
            if template.len() <= Self::MAX_VERBATIM_BYTES {
                rendered.template = Some(template.into());
            }
        }
        rendered
    }

    /// Describes the secret `text` as a whole.
    pub fn from_secret(text: &str) -> Self {
        let is_secret = true;
        Self::new(text, Vec::new(), is_secret)
    }

    /// Returns the rendered text, if the record stores it.
    pub fn as_verbatim(&self) -> Option<&str> {
        match self.fingerprint.kind {
            FingerprintKind::Verbatim => Some(&self.fingerprint.content),
            _ => None,
        }
    }

    /// Whether the text consists only of values. Such text is often in other fields by chance.
    pub fn has_no_literal_text(&self) -> bool {
        let value_byte_count: usize = self.tokens.iter().map(|span| span.range.len()).sum();
        self.tokens.is_empty() || value_byte_count == self.fingerprint.byte_count
    }

    /// Whether the text is identified only together with its context.
    pub fn needs_context(&self) -> bool {
        self.has_no_literal_text() || self.fingerprint.kind == FingerprintKind::Secret
    }

    /// Makes the fingerprint match no text. The field must then have its tokens again, or be gone.
    pub fn make_unmatchable(&mut self) {
        self.fingerprint.kind = FingerprintKind::Digest;
        self.fingerprint.content = Text::default();
    }

    /// Whether `tokens` are in order and inside the text, and turn it into `template`.
    fn is_consistent(&self) -> bool {
        let mut offset = 0;
        for TokenSpan { range, .. } in &self.tokens {
            let is_in_text = match self.as_verbatim() {
                Some(text) => text.get(range.clone()).is_some(),
                None => range.start <= range.end && range.end <= self.fingerprint.byte_count,
            };
            if range.start < offset || !is_in_text {
                return false;
            }
            offset = range.end;
        }
        match (self.as_verbatim(), &self.template) {
            (Some(text), Some(template)) => self.build_template(text) == template.as_str(),
            _ => true,
        }
    }

    /// Finds the values from the literal text of `template`, if only one alignment is possible.
    fn align_tokens(&self) -> Option<Vec<TokenSpan>> {
        let text = self.as_verbatim()?;
        let mut template = self.template.as_deref()?;
        let mut literals = Vec::new();
        for span in &self.tokens {
            let (literal, rest) = template.split_once(span.token.as_str())?;
            literals.push(regex::escape(literal));
            template = rest;
        }
        literals.push(regex::escape(template));
        let align = |value_pattern: &str| -> Option<Vec<TokenSpan>> {
            let pattern = Regex::new(&format!("^{}$", literals.join(value_pattern))).ok()?;
            let captures = pattern.captures(text)?;
            let values = captures.iter().skip(1).flatten().zip(&self.tokens);
            let spans = values.map(|(value, span)| TokenSpan {
                range: value.range(),
                token: span.token.clone(),
            });
            Some(spans.collect())
        };
        let shortest_first = align("(.*?)");
        shortest_first.filter(|spans| align("(.*)").as_ref() == Some(spans))
    }

    fn build_template(&self, text: &str) -> String {
        let mut template = String::with_capacity(text.len());
        let mut offset = 0;
        for span in &self.tokens {
            template.push_str(&text[offset..span.range.start]);
            template.push_str(&span.token);
            offset = span.range.end;
        }
        template.push_str(&text[offset..]);
        template
    }

    /// The keys that change with a value follow `template`, which does not. So two branches that
    /// change different lines merge without a conflict.
    pub(super) fn to_node(&self) -> Node {
        let fingerprint = &self.fingerprint;
        let mut map = Map::default();
        insert_optional(&mut map, "template", self.template.clone());
        let content_key = match fingerprint.kind {
            FingerprintKind::Verbatim => "rendered",
            FingerprintKind::Digest => "digest",
            FingerprintKind::Secret => "masked",
        };
        map.insert(content_key, fingerprint.content.clone());
        if fingerprint.kind != FingerprintKind::Verbatim {
            map.insert("length", fingerprint.byte_count);
        }
        if fingerprint.line_count > 1 {
            map.insert("lineCount", fingerprint.line_count);
        }
        let tokens = self.tokens.iter();
        let tokens = tokens.map(|span| format!("{:?} {}", span.range, span.token));
        insert_list(&mut map, "tokens", tokens);
        insert_flag(&mut map, "ambiguous", self.is_ambiguous);
        if let Some(Occurrence { index, count }) = self.occurrence {
            let occurrence = Node::from_iter([("index", index.into()), ("count", count.into())]);
            map.insert("occurrence", occurrence);
        }
        map.into()
    }
}

impl TryFrom<StoredText> for RenderedText {
    type Error = &'static str;

    fn try_from(stored: StoredText) -> Result<Self, Self::Error> {
        let build_opaque = |kind, content| Fingerprint {
            kind,
            content,
            byte_count: stored.length,
            line_count: stored.line_count.unwrap_or(1).max(1),
        };
        let fingerprint = match (stored.rendered, stored.digest, stored.masked) {
            (Some(text), None, None) => Fingerprint::new(FingerprintKind::Verbatim, &text),
            (None, Some(digest), None) => build_opaque(FingerprintKind::Digest, digest),
            (None, None, Some(masked)) => build_opaque(FingerprintKind::Secret, masked),
            _ => return Err("expected exactly one of `rendered`, `digest` and `masked`"),
        };
        let mut rendered = Self {
            fingerprint,
            template: stored.template,
            tokens: stored.tokens,
            is_ambiguous: stored.ambiguous,
            occurrence: stored.occurrence,
        };
        if rendered.is_consistent() {
            return Ok(rendered);
        }
        // A search and replace over the whole file also edits the record, but not its offsets.
        match rendered.align_tokens() {
            Some(tokens) => rendered.tokens = tokens,
            None => rendered.make_unmatchable(),
        }
        Ok(rendered)
    }
}

impl Fingerprint {
    /// Computes the fingerprint of `text`.
    pub fn new(kind: FingerprintKind, text: &str) -> Self {
        let content = match kind {
            FingerprintKind::Verbatim => text.into(),
            FingerprintKind::Digest => compute_checksum(text, ChecksumLength::Full),
            FingerprintKind::Secret => {
                let checksum = compute_checksum(text, ChecksumLength::Short);
                let shape = String::from_iter(text.chars().map(to_character_class));
                let shape_checksum = compute_checksum(&shape, ChecksumLength::Full);
                format!("{checksum}-{shape_checksum}").into()
            }
        };
        Self {
            kind,
            content,
            byte_count: text.len(),
            line_count: count_lines(text),
        }
    }
}

/// Returns the representative of the class of `character`: alphanumeric, whitespace or punctuation.
///
/// Punctuation is one class, because a password can consist of nothing else.
fn to_character_class(character: char) -> char {
    if character.is_alphanumeric() {
        '0'
    } else if character.is_whitespace() {
        character
    } else {
        '.'
    }
}

impl TryFrom<String> for TokenSpan {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "expected a token span of the form `START..END TOKEN`";
        let (range, token) = text.split_once(' ').ok_or(EXPECTED)?;
        let (start, end) = range.split_once("..").ok_or(EXPECTED)?;
        match (start.parse(), end.parse()) {
            (Ok(start), Ok(end)) if !token.is_empty() => Ok(Self {
                range: start..end,
                token: token.into(),
            }),
            _ => Err(EXPECTED),
        }
    }
}

/// Counts the lines of `text`. The text after the last line feed is a line, even if it is empty.
pub fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1
}
