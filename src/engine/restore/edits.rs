//! Finds the values of a recorded line in a line whose literal text was edited.

use aho_corasick::AhoCorasick;

use crate::record::{RenderedText, TokenSpan};

/// Rules out the lines that have no value of some recorded texts, so that each text need not be
/// compared with every line.
pub(super) struct ValueFilter(Option<AhoCorasick>);

impl ValueFilter {
    /// Indexes the values that the record stores for `texts`, without their leading whitespace.
    pub fn new<'t>(texts: impl Iterator<Item = &'t RenderedText>) -> Self {
        let mut values = Vec::new();
        for text in texts {
            if let Some(rendered) = text.as_verbatim() {
                let spans = text.tokens.iter();
                values.extend(spans.map(|span| rendered[span.range.clone()].trim_start()));
            }
        }
        values.sort_unstable();
        values.dedup();
        Self(AhoCorasick::new(values).ok())
    }

    /// Returns `false` only if `line` contains none of the values.
    pub fn may_contain_value(&self, line: &str) -> bool {
        self.0
            .as_ref()
            .is_none_or(|searcher| searcher.is_match(line))
    }
}

/// Returns the values of `recorded` at their offsets in `line`.
///
/// Each value must occur exactly once together with the character on each side of it, or with the
/// start or end of the line if that is what it had there. So an edit that touches a value, or that
/// makes its position uncertain, gives `None`.
pub(super) fn locate_values(recorded: &RenderedText, line: &str) -> Option<Vec<TokenSpan>> {
    let rendered = recorded.as_verbatim()?;
    let mut spans: Vec<TokenSpan> = Vec::with_capacity(recorded.tokens.len());
    for TokenSpan { range, token } in &recorded.tokens {
        let anchor_start = rendered.floor_char_boundary(range.start.saturating_sub(1));
        let anchor_end = rendered.ceil_char_boundary(range.end + 1);
        let anchor = &rendered[anchor_start..anchor_end];
        if !line.contains(anchor) {
            return None;
        }
        let find_offsets = |text: &str| -> Vec<usize> {
            let offsets = (0..=text.len()).filter(|offset| {
                text.get(*offset..)
                    .is_some_and(|rest| rest.starts_with(anchor))
                    && (range.start > 0 || *offset == 0)
                    && (range.end < rendered.len() || offset + anchor.len() == text.len())
            });
            offsets.take(2).collect()
        };
        let ([_], [offset]) = (&find_offsets(rendered)[..], &find_offsets(line)[..]) else {
            return None;
        };
        let start = offset + (range.start - anchor_start);
        if spans
            .last()
            .is_some_and(|previous| start < previous.range.end)
        {
            return None;
        }
        spans.push(TokenSpan {
            range: start..start + range.len(),
            token: token.clone(),
        });
    }
    Some(spans).filter(|spans| !spans.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locate_values_accepts_only_edits_that_leave_values_and_their_neighbors() {
        let tokens = [(5..7, "H"), (8..12, "P")].map(|(range, token)| TokenSpan {
            range,
            token: token.into(),
        });
        let recorded = RenderedText::new("pg://db:5432/shop", tokens.into(), false);
        let cases = [
            ("pg://db:5432/orders?ssl=1", Some([5..7, 8..12])),
            ("postgres://db:5432/é", Some([11..13, 14..18])),
            ("pg://db-ro:5432/shop", None),
            ("pg://db:54320/shop", None),
            ("pg://db:5432", None),
            ("pg://db:5432/a,pg://db:5432/b", None),
        ];
        for (line, expected) in cases {
            let spans = locate_values(&recorded, line);
            let ranges = spans.map(|spans| [spans[0].range.clone(), spans[1].range.clone()]);
            assert_eq!(ranges, expected, "{line}");
        }
    }
}
