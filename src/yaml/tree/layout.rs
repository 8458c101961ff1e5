//! Finds the line boundaries, columns and indentation that the parser does not report.
//!
//! Every `offset` is a byte offset into `text`. Lines end with LF or CRLF.

/// The byte order mark, which can start any line of a stream of concatenated files.
pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// Returns the start of the line that contains `offset`, after any byte order mark.
pub fn find_line_start(text: &str, offset: usize) -> usize {
    let previous_newline = memchr::memrchr(b'\n', &text.as_bytes()[..offset]);
    let start = previous_newline.map_or(0, |newline| newline + 1);
    if text[start..].starts_with(BYTE_ORDER_MARK) {
        start + BYTE_ORDER_MARK.len_utf8()
    } else {
        start
    }
}

/// Returns the offset of the first line break at or after `offset`, or the length of `text`.
pub fn find_line_end(text: &str, offset: usize) -> usize {
    memchr::memchr2(b'\r', b'\n', &text.as_bytes()[offset..])
        .map_or(text.len(), |distance| offset + distance)
}

/// Returns the start of the line after the one that contains `offset`, or the length of `text`.
pub fn find_next_line_start(text: &str, offset: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[offset..])
        .map_or(text.len(), |distance| offset + distance + 1)
}

/// Returns the zero-based column of `offset`, in bytes.
pub fn get_column(text: &str, offset: usize) -> usize {
    offset.saturating_sub(find_line_start(text, offset))
}

/// Returns the spaces and tabs before `offset`, or `None` if other text precedes it on its line.
pub fn get_indentation(text: &str, offset: usize) -> Option<&str> {
    let preceding = text[..offset].trim_end_matches([' ', '\t']);
    if preceding.ends_with(['\n', BYTE_ORDER_MARK]) || preceding.is_empty() {
        Some(&text[preceding.len()..offset])
    } else {
        None
    }
}

/// Returns CRLF if the first line of `text` ends with it, and LF otherwise.
pub fn detect_line_ending(text: &str) -> &'static str {
    if text[find_line_end(text, 0)..].starts_with("\r\n") {
        "\r\n"
    } else {
        "\n"
    }
}

/// Returns CRLF if that is the last line break of `text`, and LF otherwise.
pub fn detect_last_line_ending(text: &str) -> &'static str {
    match text.rsplit_once('\n') {
        Some((preceding, _)) if preceding.ends_with('\r') => "\r\n",
        _ => "\n",
    }
}

/// Whether `text` contains a CR that no LF follows.
///
/// The parser treats such a CR as a line break, but the functions in this file do not support it.
pub fn has_bare_carriage_return(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'\r', bytes).any(|offset| bytes.get(offset + 1) != Some(&b'\n'))
}

/// Returns the first offset at or after `offset` that is neither whitespace nor in a comment.
pub fn skip_trivia(text: &str, mut offset: usize) -> usize {
    loop {
        match text.as_bytes().get(offset) {
            Some(b'#') => offset = find_line_end(text, offset),
            Some(byte) if byte.is_ascii_whitespace() => offset += 1,
            _ => return offset,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_boundaries_handle_lf_crlf_and_byte_order_mark() {
        // Text, offset, line start, line end, start of the next line.
        let cases = [
            ("", 0, 0, 0, 0),
            ("ab\ncd\n", 2, 0, 2, 3),
            ("ab\ncd\n", 4, 3, 5, 6),
            ("ab\r\ncd", 1, 0, 2, 4),
            ("ab\r\ncd", 5, 4, 6, 6),
            ("\u{feff}ab\n", 4, 3, 5, 6),
        ];
        for (text, offset, start, end, next_start) in cases {
            assert_eq!(find_line_start(text, offset), start, "{text:?}");
            assert_eq!(find_line_end(text, offset), end, "{text:?}");
            assert_eq!(find_next_line_start(text, offset), next_start, "{text:?}");
        }
    }

    #[test]
    fn column_and_indentation_count_from_line_start() {
        let cases = [
            ("x", 0, Some("")),
            ("a:\n  x", 2, Some("  ")),
            ("a:\n- x", 2, None),
            ("\u{feff} \tx", 2, Some(" \t")),
        ];
        for (text, column, indentation) in cases {
            let offset = text.find('x').unwrap();
            assert_eq!(get_column(text, offset), column, "{text:?}");
            assert_eq!(get_indentation(text, offset), indentation, "{text:?}");
        }
    }

    #[test]
    fn detect_line_ending_uses_first_line() {
        for (text, expected) in [("a", "\n"), ("a\nb\r\n", "\n"), ("a\r\nb\n", "\r\n")] {
            assert_eq!(detect_line_ending(text), expected, "{text:?}");
        }
    }

    #[test]
    fn has_bare_carriage_return_ignores_crlf() {
        for (text, expected) in [("a\r\nb\n", false), ("a\rb", true), ("a\r", true)] {
            assert_eq!(has_bare_carriage_return(text), expected, "{text:?}");
        }
    }

    #[test]
    fn skip_trivia_skips_whitespace_and_comments() {
        for (text, expected) in [("a", "a"), (" # b\r\n\t# c\n  d ", "d "), ("# b", "")] {
            assert_eq!(&text[skip_trivia(text, 0)..], expected);
        }
    }
}
