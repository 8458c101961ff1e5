//! Finds the comments among the entries of a list, so that they survive the removal of the list.

use std::ops::Range;

use crate::yaml::{Node, NodePath};

/// The comments of one list. Each starts with `#`.
#[derive(Debug, Default, PartialEq)]
pub(super) struct ListComments {
    /// For each entry, the comments inside it and directly above it.
    pub by_entry: Vec<Vec<String>>,
    /// The comments that a blank line or the end of the range separates from the next entry. An
    /// empty string stands for such a blank line.
    pub detached: Vec<String>,
}

/// Assigns each comment in `range` of `text` to one of `entries`, which were parsed from `text`.
///
/// `range` starts outside any scalar, and is extended to the end of its last line.
pub(super) fn collect_comments(text: &str, range: Range<usize>, entries: &[Node]) -> ListComments {
    let scalar_ranges = list_scalar_ranges(entries);
    let mut comments = ListComments {
        by_entry: vec![Vec::new(); entries.len()],
        detached: Vec::new(),
    };
    let mut preceding_comments = Vec::new();
    let mut entry_index = 0;
    let mut line_start = range.start;
    for line in text[range.start..].split_inclusive('\n') {
        if line_start >= range.end {
            break;
        }
        let line_end = line_start + line.len();
        let comment = find_comment(line, line_start, &scalar_ranges);
        preceding_comments.extend(comment.map(str::to_owned));

        while entries
            .get(entry_index)
            .is_some_and(|entry| entry.span().end() <= line_start)
        {
            entry_index += 1;
        }
        let entry = entries.get(entry_index);
        if entry.is_some_and(|entry| entry.span().start() < line_end) {
            comments.by_entry[entry_index].append(&mut preceding_comments);
        } else if line.trim().is_empty() && !preceding_comments.is_empty() {
            comments.detached.append(&mut preceding_comments);
            comments.detached.push(String::new());
        }
        line_start = line_end;
    }
    comments.detached.extend(preceding_comments);
    comments
}

/// Returns the byte ranges of all scalars in `entries`, sorted by their start.
fn list_scalar_ranges(entries: &[Node]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for entry in entries {
        entry.walk(&mut NodePath::default(), &mut |_, node| {
            if !node.is_collection() {
                ranges.push(node.span().range());
            }
        });
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

/// Returns the comment of `line`, which starts at the offset `line_start`.
fn find_comment<'a>(
    line: &'a str,
    line_start: usize,
    scalar_ranges: &[Range<usize>],
) -> Option<&'a str> {
    for (column, _) in line.match_indices('#') {
        let offset = line_start + column;
        let preceding_count = scalar_ranges.partition_point(|range| range.start <= offset);
        let last_scalar = scalar_ranges[..preceding_count].last();
        let is_in_scalar = last_scalar.is_some_and(|range| range.contains(&offset));
        let starts_token = column == 0 || line[..column].ends_with([' ', '\t', '\u{feff}']);
        if starts_token && !is_in_scalar {
            return Some(line[column..].trim_end());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn collect_comments_assigns_adjacent_comments_to_entries() {
        let text = "\
# detached

# above
- a: 'x # text' # trailing
  # inside

  b: x#y
# above second
- {a: 1} # second
# after
";
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let list = parse_single_document(&text).unwrap();
            let comments = collect_comments(&text, 0..text.len(), list.items());
            assert_eq!(comments.by_entry[0], ["# above", "# trailing", "# inside"]);
            assert_eq!(comments.by_entry[1], ["# above second", "# second"]);
            assert_eq!(comments.detached, ["# detached", "", "# after"]);
        }
    }
}
