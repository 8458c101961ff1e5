//! The outer shape of a substitution list, which kpt's syntax and the native annotation share.

use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::yaml::Node;

/// Returns the entries of the substitution list `list`, which was parsed from `text_span`.
///
/// Null, which is what an empty annotation parses to, is an empty list.
pub(super) fn get_list_entries<'a>(
    list: &'a Node,
    text_span: &SourceSpan,
) -> Result<&'a [Node], Diagnostic> {
    if list.is_null() {
        return Ok(&[]);
    }
    list.as_list().ok_or_else(|| {
        let message = format!(
            "expected a list of substitutions, found {}",
            list.type_name()
        );
        Diagnostic::error(message)
            .with_span(text_span.with_span(list.span()))
            .with_help("start each entry with `- `")
    })
}
