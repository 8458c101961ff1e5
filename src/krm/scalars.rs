//! Reads the optional scalar fields of resources and kustomizations.

use crate::yaml::{KUBECTL_BOOLEANS, Node, Text, to_plain_string};

/// Converts `field` to a string, which is empty if it is absent or null.
pub fn read_string(field: Option<&Node>) -> Text {
    match field {
        Some(value) if !value.is_null() => to_plain_string(value),
        _ => Text::default(),
    }
}

/// Whether `field` is present and true. As in kustomize, an unquoted `yes` or `on` is true.
pub fn is_flag_set(field: Option<&Node>) -> bool {
    field.is_some_and(|value| value.clone().with_booleans(&KUBECTL_BOOLEANS) == true.into())
}
