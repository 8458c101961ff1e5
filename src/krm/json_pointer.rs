//! JSON Pointers (RFC 6901), as the operations of kustomize's JSON patches use them.

/// The token for the index after the last element of a list.
pub const END_OF_LIST: &str = "-";

/// Returns the unescaped tokens of `pointer`, or `None` if it does not start with `/`.
pub fn split_pointer(pointer: &str) -> Option<Vec<String>> {
    let tokens = pointer.strip_prefix('/')?.split('/');
    Some(tokens.map(unescape_token).collect())
}

/// Parses an index below `length`. As in kustomize, a negative index counts from the end.
pub fn parse_index(token: &str, length: usize) -> Option<usize> {
    let index: isize = token.parse().ok()?;
    if index < 0 {
        return length.checked_add_signed(index);
    }
    Some(index.unsigned_abs()).filter(|index| *index < length)
}

fn unescape_token(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}
