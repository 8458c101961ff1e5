//! YAML as a tree that stores the source span of each node. Nothing here is specific to Kubernetes.
//!
//! A [`Node`] is cheap to clone and is copied on write. To edit a text, call [`parse()`], modify a
//! clone of the tree, and pass both trees to [`rewrite_stream`]. Only the values that differ
//! between the two trees are serialized; all other bytes are copied.
//!
//! Each sub-module imports only the ones above it:
//!
//! | Module  | Job                                                      |
//! |---------|----------------------------------------------------------|
//! | `tree`  | Nodes, maps, node paths, and line offsets in source text |
//! | `emit`  | Serializes nodes as YAML or JSON                         |
//! | `parse` | Builds trees from text                                   |
//! | `edit`  | Turns the difference between two trees into text edits   |
//! | `serde` | Deserializes typed config from a tree                    |

mod edit;
mod emit;
mod parse;
mod serde;
mod tree;

pub use self::edit::{
    RewrittenText, TextPatch, extract_document, find_trailing_comment, looks_like_json,
    rewrite_stream,
};
pub use self::emit::{
    Syntax, to_document, to_document_quoted, to_go_json, to_go_yaml, to_inline, to_json,
    to_plain_string,
};
pub use self::parse::{
    ParsedStream, SyntaxError, check_no_duplicate_key, parse, parse_deferring,
    parse_single_document, resolve_plain, with_spelling,
};
pub use self::serde::{ListOrMap, check_known_keys, deserialize_node};
pub use self::tree::layout::{
    BYTE_ORDER_MARK, detect_line_ending, find_line_start, has_bare_carriage_return,
};
pub use self::tree::{
    KUBECTL_BOOLEANS, Map, MaybeDeferred, Node, NodePath, PYTHON_BOOLEANS, PathSegment, Spelling,
    TagKind, Text, Value, quote_key,
};
