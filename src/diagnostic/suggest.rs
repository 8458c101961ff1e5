//! Spelling suggestions and name lists for help texts.
//!
//! Names are compared by edit distance, ignoring case. A transposition counts as one edit.

/// The number of candidates that callers should pass to [`find_closest_match`] at most.
///
/// This covers hand-written input, and bounds the time that thousands of failed lookups take.
pub const MAX_COMPARED_NAMES: usize = 500;

/// A comparison costs the product of the two lengths, and no real name has more bytes than this.
const MAX_COMPARED_NAME_BYTES: usize = 320;

/// Names with at least this many bytes may differ from a suggestion by two edits instead of one.
const MIN_LONG_NAME_BYTES: usize = 8;

/// The number of names that [`format_name_list`] prints before it only counts the rest.
const MAX_LISTED_NAMES: usize = 9;

/// Returns the candidate that `name` is most likely a misspelling of.
///
/// A candidate that equals `name` is ignored. Ties go to the candidate that sorts first.
pub fn find_closest_match<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let max_distance = if name.len() >= MIN_LONG_NAME_BYTES {
        2
    } else {
        1
    };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != name)
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= max_distance)
        .map(|candidate| (compute_edit_distance(name, candidate), candidate))
        .filter(|(distance, _)| *distance <= max_distance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Returns a "did you mean" help text for the result of [`find_closest_match`].
pub fn format_suggestion<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let suggestion = find_closest_match(name, candidates)?;
    Some(format!("did you mean `{suggestion}`?"))
}

/// Returns whether the edit distance between `name` and `candidate` is at most 1.
pub fn is_one_edit_away(name: &str, candidate: &str) -> bool {
    compute_edit_distance(name, candidate) <= 1
}

/// Joins the first few `names` with commas and counts the rest. An empty list gives `none`.
pub fn format_name_list(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let listed_names: Vec<String> = names
        .by_ref()
        .take(MAX_LISTED_NAMES)
        .map(|name| name.to_string())
        .collect();
    let list = listed_names.join(", ");
    match names.count() {
        0 if list.is_empty() => "none".into(),
        0 => list,
        omitted_count => format!("{list} and {omitted_count} more"),
    }
}

/// Returns the case-insensitive edit distance, or `usize::MAX` if a name is too long to compare.
fn compute_edit_distance(left: &str, right: &str) -> usize {
    if left.len().max(right.len()) > MAX_COMPARED_NAME_BYTES {
        return usize::MAX;
    }
    strsim::osa_distance(&left.to_lowercase(), &right.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_closest_match_allows_more_edits_in_long_names() {
        let candidates = ["name", "game", "token", "clusterIP", "sourcePath"];
        let cases = [
            ("tokn", Some("token")),
            ("tkoen", Some("token")),
            ("tkn", None),
            ("clusterIp", Some("clusterIP")),
            ("sorcePth", Some("sourcePath")),
            ("sarcaPeth", None),
            ("same", Some("game")),
            ("Name", Some("name")),
            ("token", None),
        ];
        for (name, expected) in cases {
            assert_eq!(find_closest_match(name, candidates), expected, "{name}");
        }
    }

    #[test]
    fn is_one_edit_away_ignores_case() {
        let cases = [
            ("kind", true),
            ("KIND", true),
            ("kinds", true),
            ("knid", true),
            ("kinder", false),
        ];
        for (name, expected) in cases {
            assert_eq!(is_one_edit_away(name, "kind"), expected, "{name}");
        }
    }

    #[test]
    fn overlong_names_are_not_compared() {
        let name = "x".repeat(MAX_COMPARED_NAME_BYTES);
        assert!(is_one_edit_away(&name, &name[1..]));
        assert!(!is_one_edit_away(&name, &format!("{name}x")));
    }

    #[test]
    fn format_name_list_counts_omitted_names() {
        let cases = [
            (0, "none"),
            (2, "0, 1"),
            (9, "0, 1, 2, 3, 4, 5, 6, 7, 8"),
            (12, "0, 1, 2, 3, 4, 5, 6, 7, 8 and 3 more"),
        ];
        for (name_count, expected) in cases {
            assert_eq!(format_name_list(0..name_count), expected);
        }
    }
}
