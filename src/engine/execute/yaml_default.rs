//! Parses the default of an unquoted `${NAME:=text}` that is a whole field.
//!
//! Flux substitutes in the YAML text of an object and then parses it, so the default `"80"` is the
//! string `80`, and `[]` is an empty list. Here only the authored text is parsed: the value of a
//! variable in the default cannot add structure.

use crate::engine::target::parse_unquoted_scalar;
use crate::limits;
use crate::schema::{FieldType, ResourceSchema};
use crate::yaml::{self, KUBECTL_BOOLEANS, Node, NodePath, Text};

/// Stands for a value while the default is parsed. It is a private-use character.
const VALUE_MARKER: char = '\u{e000}';

/// The text of a default, with the values of its variables kept apart.
#[derive(Default)]
pub(super) struct YamlDefault {
    /// The authored text, with [`VALUE_MARKER`] in place of each of `values`.
    template: String,
    values: Vec<Text>,
    value_byte_count: usize,
}

impl YamlDefault {
    /// Appends authored text.
    pub fn push_literal(&mut self, text: &str) {
        self.template.push_str(text);
    }

    /// Appends the value of a variable. Returns `None` if the values exceed the size limit.
    pub fn push_value(&mut self, value: Text) -> Option<()> {
        self.value_byte_count += value.len();
        if self.value_byte_count > limits::MAX_VALUE_BYTES {
            return None;
        }
        self.template.push(VALUE_MARKER);
        self.values.push(value);
        Some(())
    }

    /// Returns the value for the field at `path`, or `None` if the default remains text.
    pub fn parse(&self, schema: ResourceSchema, path: &NodePath) -> Option<Node> {
        let template = self.template.trim();
        let mut node = if template.starts_with(['"', '\'', '[', '{']) {
            yaml::parse_single_document(template).ok()?
        } else if self.values.is_empty() && !template.is_empty() {
            yaml::with_spelling(yaml::resolve_plain(template).into(), template)
        } else {
            return None;
        };
        if node.is_null() && schema.reads_null_as_empty(path) {
            return Some("".into());
        }
        let is_string_field = schema
            .get_field_type(path)
            .is_some_and(FieldType::is_string);
        if is_string_field && !node.is_quoted() && !node.is_null() {
            return None;
        }

        let mut values = self.values.iter();
        node.try_walk_mut(&mut NodePath::default(), &mut |_, node| {
            resolve_scalar(node, &mut values).ok_or(())
        })
        .ok()?;
        // A remaining value was in a map key.
        if values.next().is_some() {
            return None;
        }
        Some(node)
    }
}

/// Replaces the markers in `node` with the next `values`, and types it if it is unquoted. Returns
/// `None` if it has more markers than there are values.
fn resolve_scalar<'v>(node: &mut Node, values: &mut impl Iterator<Item = &'v Text>) -> Option<()> {
    let Some(template) = node.as_str() else {
        return Some(());
    };
    let mut literals = template.split(VALUE_MARKER);
    let mut text = String::from(literals.next()?);
    for literal in literals {
        text.push_str(values.next()?);
        text.push_str(literal);
    }
    let string = Node::from(text);
    let mut typed = None;
    if !node.is_quoted() {
        let boolean = KUBECTL_BOOLEANS.parse_boolean(template).map(Node::from);
        typed = boolean.or_else(|| parse_unquoted_scalar(&string));
    }
    *node = typed.unwrap_or(string);
    Some(())
}
