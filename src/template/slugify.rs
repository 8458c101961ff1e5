//! The algorithm of the `slugify` filter, which follows the Python library that kluctl uses.

/// The keyword arguments of the filter.
pub(super) struct SlugOptions<'a> {
    /// The text between two words.
    pub separator: &'a str,
    /// The maximum length, for which each separator counts as one character.
    pub max_length: Option<usize>,
    pub lowercase: bool,
    /// Whether to omit the words that exceed `max_length` instead of truncating one.
    pub word_boundary: bool,
}

/// Transliterates `text` to ASCII, and joins its alphanumeric words with the separator.
pub(super) fn slugify_text(text: &str, options: &SlugOptions) -> String {
    // An apostrophe in the input separates words, but one that transliteration adds does not.
    let mut ascii = deunicode::deunicode_with_tofu(&text.replace('\'', "-"), "").replace('\'', "");
    if options.lowercase {
        ascii.make_ascii_lowercase();
    }
    let ascii = remove_thousands_separators(&ascii);
    let words: Vec<_> = ascii
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();

    let max_length = options.max_length.unwrap_or(usize::MAX);
    let mut slug = String::new();
    if options.word_boundary {
        for word in &words {
            if slug.len() + word.len() <= max_length {
                slug.push_str(word);
                slug.push('-');
            }
        }
    }
    // If no whole word fits, the text is truncated even with `word_boundary`.
    if slug.is_empty() {
        slug = words.join("-");
    }
    slug.truncate(max_length);
    slug.trim_end_matches('-').replace('-', options.separator)
}

/// Removes each comma between two digits, so that `1,000` is one word.
fn remove_thousands_separators(text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    for (offset, character) in text.char_indices() {
        let is_thousands_separator = character == ','
            && text[..offset].ends_with(|previous: char| previous.is_ascii_digit())
            && text[offset + 1..].starts_with(|next: char| next.is_ascii_digit());
        if !is_thousands_separator {
            output.push(character);
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT_OPTIONS: SlugOptions = SlugOptions {
        separator: "-",
        max_length: None,
        lowercase: true,
        word_boundary: false,
    };

    #[test]
    fn slugify_joins_ascii_words() {
        let cases = [
            ("  Feature/My_Branch! ", "feature-my-branch"),
            ("C'est déjà l'été", "c-est-deja-l-ete"),
            ("1,000 a,b 2, 3", "1000-a-b-2-3"),
            ("---", ""),
        ];
        for (text, expected) in cases {
            assert_eq!(slugify_text(text, &DEFAULT_OPTIONS), expected);
        }
    }

    #[test]
    fn slugify_truncates_to_max_length() {
        let cases = [
            (7, false, "one-thr"),
            (4, false, "one"),
            (7, true, "one-two"),
            (2, true, "on"),
        ];
        for (max_length, word_boundary, expected) in cases {
            let options = SlugOptions {
                max_length: Some(max_length),
                word_boundary,
                ..DEFAULT_OPTIONS
            };
            assert_eq!(slugify_text("one three two", &options), expected);
        }
    }
}
