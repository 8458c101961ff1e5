//! I-Regexp (RFC 9485), the regular expressions of the JSONPath functions `match` and `search`.
//!
//! A pattern is checked against the grammar and translated to the syntax of the `regex` crate. The
//! two differ: here `.` does not match a carriage return, and `&&` in a class is literal text.
//! `^` and `$` are anchors, as in the RFC's own mapping to PCRE and ECMAScript.

use std::str::Chars;

use regex::Regex;

/// The characters that a backslash may precede, apart from `p` and `P`.
const ESCAPABLE_CHARACTERS: &str = r"()*+-.?[\]^{|}nrt";

/// How much of a string a pattern must match.
#[derive(Clone, Copy, Debug)]
pub(super) enum RegexScope {
    WholeString,
    Substring,
}

/// Compiles `pattern`, or returns `None` if it is not a valid I-Regexp.
pub(super) fn compile_iregexp(pattern: &str, scope: RegexScope) -> Option<Regex> {
    let translated = translate_pattern(pattern)?;
    match scope {
        RegexScope::WholeString => Regex::new(&format!("^(?:{translated})$")).ok(),
        RegexScope::Substring => Regex::new(&translated).ok(),
    }
}

fn translate_pattern(pattern: &str) -> Option<String> {
    let mut input = pattern.chars();
    let mut output = String::new();
    let mut group_depth = 0_usize;
    // A quantifier must follow an atom. That excludes `(?i)`, `a*?` and `a**`.
    let mut follows_atom = false;
    while let Some(character) = input.next() {
        let is_quantifier = "*+?{".contains(character);
        if is_quantifier && !follows_atom {
            return None;
        }
        follows_atom = !is_quantifier && !"(|".contains(character);
        match character {
            '.' => output.push_str(r"[^\n\r]"),
            '\\' => output.push_str(&translate_escape(&mut input)?),
            '[' => output.push_str(&translate_class(&mut input)?),
            '{' => {
                let is_count_character = |next: char| next.is_ascii_digit() || next == ',';
                let counts = consume_until_brace(&mut input, is_count_character)?;
                output.push_str(&format!("{{{counts}}}"));
            }
            ']' | '}' => return None,
            _ => output.push(character),
        }
        match character {
            '(' => group_depth += 1,
            ')' => group_depth = group_depth.checked_sub(1)?,
            _ => {}
        }
    }
    Some(output)
}

/// Translates what follows a backslash: one character, or a Unicode category such as `p{Lu}`.
fn translate_escape(input: &mut Chars) -> Option<String> {
    let character = input.next()?;
    if ESCAPABLE_CHARACTERS.contains(character) {
        return Some(format!("\\{character}"));
    }
    if !matches!(character, 'p' | 'P') || input.next()? != '{' {
        return None;
    }
    let category = consume_until_brace(input, |next| next.is_ascii_alphabetic())?;
    if category.len() > 2 {
        return None;
    }
    Some(format!("\\{character}{{gc={category}}}"))
}

/// Translates a character class, whose `[` is already consumed.
fn translate_class(input: &mut Chars) -> Option<String> {
    let mut output = String::from("[");
    if consume_character(input, '^') {
        output.push('^');
    }
    if consume_character(input, '-') {
        output.push_str(r"\-");
    } else if input.as_str().starts_with(']') {
        return None;
    }
    while !consume_character(input, ']') {
        if input.as_str().starts_with("-]") {
            input.next();
            output.push_str(r"\-");
            continue;
        }
        output.push_str(&translate_class_character(input)?);
        if !input.as_str().starts_with("-]") && consume_character(input, '-') {
            output.push('-');
            output.push_str(&translate_class_character(input)?);
        }
    }
    output.push(']');
    Some(output)
}

fn translate_class_character(input: &mut Chars) -> Option<String> {
    match input.next()? {
        '\\' => translate_escape(input),
        '[' | ']' | '-' => None,
        character => Some(regex::escape(&character.to_string())),
    }
}

fn consume_character(input: &mut Chars, expected: char) -> bool {
    let is_match = input.as_str().starts_with(expected);
    if is_match {
        input.next();
    }
    is_match
}

/// Consumes the next `}` and returns the text before it, if all its characters are allowed.
fn consume_until_brace<'a>(input: &mut Chars<'a>, is_allowed: fn(char) -> bool) -> Option<&'a str> {
    let (content, remaining) = input.as_str().split_once('}')?;
    if !content.chars().all(is_allowed) {
        return None;
    }
    *input = remaining.chars();
    Some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compile_iregexp_follows_rfc_9485() {
        let cases = [
            ("web-.", "web-1", true),
            ("web-.", "web-\r", false),
            ("web-.", "web-\u{2028}", true),
            ("web|api", "webapi", false),
            ("^(v[0-9]{1,2})+$", "v1v22", true),
            (r"v1\.[.-]", "v1.-", true),
            ("[x&&y]", "&", true),
            ("[x~~y]", "~", true),
            ("[^-a-c]", "-", false),
            (r"[\p{Lu}\]]\P{L}\n", "É1\n", true),
            ("", "", true),
        ];
        for (pattern, text, expected) in cases {
            let regex = compile_iregexp(pattern, RegexScope::WholeString).expect(pattern);
            assert_eq!(regex.is_match(text), expected, "{pattern} on {text:?}");
        }
    }

    #[test]
    fn compile_iregexp_rejects_other_dialects() {
        let patterns = [
            r"\d",
            r"\w",
            r"\pL",
            r"\p{Greek}",
            "(?i)a",
            "a*?",
            "a{,2}",
            "a{ 2}",
            "a)|(b",
            "(a",
            "[]a]",
            "[a",
            "[a--b]",
            "[[:alpha:]]",
            "a}",
            "\\",
        ];
        for pattern in patterns {
            let regex = compile_iregexp(pattern, RegexScope::WholeString);
            assert!(regex.is_none(), "{pattern}");
        }
    }
}
