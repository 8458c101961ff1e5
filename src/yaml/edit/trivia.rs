//! Finds the text around a value that the tree does not store: comments, anchors and tags.

use std::ops::Range;

use crate::yaml::tree::{Node, Style, layout};

/// The text between a value and the colon, dash or comma that precedes it.
pub(super) struct ValuePrefix {
    /// The offset after the indicator and after any anchor and tag.
    pub end: usize,
    /// The range of the tag, including one preceding space.
    pub tag_range: Option<Range<usize>>,
    /// The offset of the first character of the value itself.
    pub value_start: usize,
}

/// Scans `text` from `indicator_end` to the start of `node`.
pub(super) fn scan_value_prefix(text: &str, indicator_end: usize, node: &Node) -> ValuePrefix {
    let node_start = node.span.start();
    let mut end = indicator_end;
    let mut tag_range = None;
    loop {
        let token_start = layout::skip_trivia(text, end).min(node_start.max(end));
        if token_start >= node_start || !text[token_start..].starts_with(['&', '!']) {
            return ValuePrefix {
                end,
                tag_range,
                value_start: token_start,
            };
        }
        end = find_token_end(text, token_start).min(node_start);
        if text[token_start..].starts_with('!') {
            let space_count = usize::from(text[..token_start].ends_with(' '));
            tag_range = Some(token_start - space_count..end);
        }
    }
}

/// Returns the comment that follows `node` on its last line in `text`, starting with the `#`.
///
/// For a block scalar, this is the comment on its header line. An assigned node has none.
pub fn find_trailing_comment<'a>(text: &'a str, node: &Node) -> Option<&'a str> {
    let search_start = match node.style {
        Style::BlockScalar => find_token_end(text, node.span.start()),
        Style::Assigned => return None,
        _ => node.span.end(),
    };
    let remainder = text
        .get(search_start..)?
        .trim_start_matches([' ', '\t', ',']);
    if remainder.starts_with('#') {
        Some(&remainder[..layout::find_line_end(remainder, 0)])
    } else {
        None
    }
}

/// Whether a block scalar with `content_indent` can have its last line at the line of `offset`.
///
/// It cannot if that line has no line break, or if the following lines would become its content.
pub(super) fn can_end_block_scalar(text: &str, offset: usize, content_indent: usize) -> bool {
    let line_break = &text[layout::find_line_end(text, offset)..];
    let Some(following_lines) = line_break.trim_start_matches('\r').strip_prefix('\n') else {
        return false;
    };
    for line in following_lines.split('\n') {
        let line = line.trim_end_matches('\r');
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        if !content.is_empty() || indent > content_indent {
            return indent < content_indent && !content.starts_with('\t');
        }
    }
    true
}

/// Returns the indent of the first non-blank content line, if `node` is a block scalar in `text`.
pub(super) fn find_block_scalar_indent(text: &str, node: &Node) -> Option<usize> {
    if node.style != Style::BlockScalar {
        return None;
    }
    let mut content_lines = text.get(node.span.range())?.lines().skip(1);
    let line = content_lines.find(|line| !line.trim().is_empty())?;
    Some(line.len() - line.trim_start_matches(' ').len())
}

/// Returns the offset of the first whitespace at or after `offset`, or the length of `text`.
pub(super) fn find_token_end(text: &str, offset: usize) -> usize {
    text[offset..]
        .find([' ', '\t', '\r', '\n'])
        .map_or(text.len(), |distance| offset + distance)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse::parse_single_document;

    /// Parses `text` and returns the value of its key `a`.
    fn parse_value(text: &str) -> Node {
        parse_single_document(text).unwrap().remove("a").unwrap()
    }

    #[test]
    fn scan_value_prefix_finds_anchor_and_tag() {
        let cases = [
            ("a: value", "a:", None),
            ("a: &x value", "a: &x", None),
            ("a: !t &x # comment\n  value", "a: !t &x", Some(" !t")),
        ];
        for (text, expected_prefix, expected_tag) in cases {
            let prefix = scan_value_prefix(text, "a:".len(), &parse_value(text));
            assert_eq!(&text[..prefix.end], expected_prefix);
            assert_eq!(&text[prefix.value_start..], "value");
            assert_eq!(prefix.tag_range.map(|range| &text[range]), expected_tag);
        }
    }

    #[test]
    fn find_trailing_comment_searches_only_one_line() {
        let cases = [
            ("a: 1 # b\r\n", Some("# b")),
            ("{a: 1, # b\n c: 2}", Some("# b")),
            ("a: |- # b\n  # c\n", Some("# b")),
            ("a: '# b'\n# c\n", None),
        ];
        for (text, expected) in cases {
            assert_eq!(find_trailing_comment(text, &parse_value(text)), expected);
        }
    }

    #[test]
    fn can_end_block_scalar_checks_following_lines() {
        let cases = [
            ("a: 1\n", true),
            ("a: 1\r\n\r\n # b\r\n", true),
            ("a: 1", false),
            ("a: 1\n\n  # b\n", false),
            ("a: 1\n   \nb: 2\n", false),
            ("a: 1\n\t# b\n", false),
        ];
        for (text, expected) in cases {
            assert_eq!(can_end_block_scalar(text, 0, 2), expected, "{text:?}");
        }
    }

    #[test]
    fn find_block_scalar_indent_skips_blank_lines() {
        for (text, expected) in [("a: |\n\n    b\n", Some(4)), ("a: b\n  c\n", None)] {
            assert_eq!(find_block_scalar_indent(text, &parse_value(text)), expected);
        }
    }
}
