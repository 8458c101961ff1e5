//! Builds a tree from the tokens of a JSON scanner, which is several times faster than the YAML
//! parser and gives the same nodes and spans.

use std::ops::Range;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use super::builder::{CollectionKind, NodeProperties, TreeBuilder};
use crate::diagnostic::Span;
use crate::yaml::tree::{Node, Style};

/// Parses `text[range]`, which is a run of elements of a JSON array, into their nodes.
///
/// The grammar is not checked, so the caller must have validated the text. Returns `None` if a
/// string has an invalid escape, or a limit is exceeded.
pub(super) fn parse_json_elements(text: &str, range: Range<usize>) -> Option<Vec<Node>> {
    let mut builder = TreeBuilder::new(text, range.clone());
    let whole_span = Span::new(range.start, range.end);
    let properties = NodeProperties::default();
    let start_collection = |builder: &mut TreeBuilder, kind, span| {
        builder
            .start_collection(kind, Style::Flow, properties, span)
            .ok()
    };
    start_collection(&mut builder, CollectionKind::List, whole_span)?;

    let mut scanner = Scanner::new(&text[range], &ScannerOptions::default());
    while let Some(token) = scanner.scan().ok()? {
        let span = builder.to_absolute_span(scanner.token_start()..scanner.token_end());
        match token {
            Token::Comma | Token::Colon => {}
            Token::OpenBrace => start_collection(&mut builder, CollectionKind::Map, span)?,
            Token::OpenBracket => start_collection(&mut builder, CollectionKind::List, span)?,
            Token::CloseBrace | Token::CloseBracket => builder.end_collection(span).ok()?,
            Token::String(value) => {
                builder.add_scalar(&value, Style::DoubleQuoted, properties, span);
            }
            _ => builder.add_scalar(&text[span.range()], Style::Plain, properties, span),
        }
    }
    Some(builder.into_pending_items())
}
