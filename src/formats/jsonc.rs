//! Reads JSON with comments and trailing commas. `jsonc_rewrite` writes changes back.

use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions};

use crate::yaml::{BYTE_ORDER_MARK, SyntaxError};

const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Returns `text` with spaces in place of its comments and trailing commas. Offsets do not change.
pub(super) fn convert_to_json(text: &str) -> Result<String, SyntaxError> {
    let content = text.trim_prefix(BYTE_ORDER_MARK);
    let content_offset = text.len() - content.len();
    let collect_options = CollectOptions {
        comments: CommentCollectionStrategy::Off,
        tokens: true,
    };
    let parsed = jsonc_parser::parse_to_ast(content, &collect_options, &PARSE_OPTIONS)
        .map_err(|error| convert_error(&error, content_offset))?;
    let tokens = parsed.tokens.unwrap_or_default();

    let mut json = String::with_capacity(text.len());
    for (index, token) in tokens.iter().enumerate() {
        let precedes_closing_bracket = tokens
            .get(index + 1)
            .is_some_and(|next| matches!(next.token, Token::CloseBrace | Token::CloseBracket));
        if token.token == Token::Comma && precedes_closing_bracket {
            continue;
        }
        json.push_str(&" ".repeat(content_offset + token.range.start - json.len()));
        json.push_str(&content[token.range.start..token.range.end]);
    }
    Ok(json)
}

fn convert_error(error: &ParseError, content_offset: usize) -> SyntaxError {
    let message = format!("invalid JSONC: {}", error.kind());
    SyntaxError::new(message, content_offset + error.range().start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn convert_to_json_blanks_comments_and_trailing_commas() {
        let json = convert_to_json("{\"a//\": [1,/*é*/], // c\n}").unwrap();
        assert_eq!(json, r#"{"a//": [1       ]       }"#);
    }

    #[test]
    fn convert_to_json_rejects_other_extensions_of_json() {
        for text in ["{a: 1}", "['a']", "[1 2]", "[0x1]", "[1] [2]"] {
            assert!(convert_to_json(text).is_err(), "{text}");
        }
    }
}
