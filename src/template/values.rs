//! Converts between nodes and MiniJinja values.
//!
//! A map is wrapped instead of converted, so a template pays only for the entries that it reads.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, Value as JinjaValue, ValueKind};
use minijinja::{Error, ErrorKind};

use crate::limits::{MAX_NESTING_DEPTH, MAX_VALUE_BYTES};
use crate::yaml::{Map, MaybeDeferred, Node, Value, resolve_plain, to_plain_string};

/// The number of bytes that each node counts for, in addition to its string or bytes.
const NODE_OVERHEAD_BYTES: usize = 8;

/// Converts `node` to a MiniJinja value. An integer that does not fit `i128` becomes a string.
pub(super) fn convert_to_jinja(node: &Node) -> JinjaValue {
    match &node.value {
        Value::Null => JinjaValue::from(()),
        Value::Bool(boolean) => (*boolean).into(),
        Value::Int(integer) => (*integer).into(),
        Value::BigInt(digits) => match digits.parse::<i128>() {
            Ok(integer) => integer.into(),
            Err(_) => digits.as_str().into(),
        },
        Value::Float(float) => (*float).into(),
        Value::String(text) => text.as_str().into(),
        Value::Bytes(bytes) => JinjaValue::from_bytes(bytes.to_vec()),
        Value::List(elements) => Vec::from_iter(elements.iter().map(convert_to_jinja)).into(),
        Value::Map(map) => JinjaValue::from_dyn_object(map.clone()),
    }
}

impl Object for MaybeDeferred<Map> {
    fn get_value(self: &Arc<Self>, key: &JinjaValue) -> Option<JinjaValue> {
        self.get(key.as_str()?).map(convert_to_jinja)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.keys().map(JinjaValue::from).collect())
    }
}

/// Stands for `scalar`, and prints as `text`.
#[derive(Debug)]
pub(super) struct ScalarProxy {
    pub scalar: Node,
    pub text: String,
}

impl Object for ScalarProxy {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        convert_to_jinja(&self.scalar).is_true()
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Converts `value` to a node.
///
/// Fails if `value` contains something undefined or something that is not data. A value that
/// exceeds the size limit or the nesting limit fails with [`ErrorKind::OutOfFuel`].
pub(super) fn convert_from_jinja(value: &JinjaValue) -> Result<Node, Error> {
    let mut byte_count = 0;
    convert_within_limits(value, 0, &mut byte_count)
}

/// Converts `value`, which is at nesting level `depth`, and adds its size to `byte_count`.
///
/// MiniJinja values can be lazy or share their children, so the size is unknown before conversion.
fn convert_within_limits(
    value: &JinjaValue,
    depth: usize,
    byte_count: &mut usize,
) -> Result<Node, Error> {
    *byte_count += NODE_OVERHEAD_BYTES + value.as_bytes().map_or_default(<[u8]>::len);
    // The overhead of the root is exempt, so that a string of exactly the limit is accepted.
    if *byte_count > MAX_VALUE_BYTES + NODE_OVERHEAD_BYTES || depth > MAX_NESTING_DEPTH {
        return Err(ErrorKind::OutOfFuel.into());
    }
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Ok(Node::default()),
        ValueKind::Bool => Ok(value.is_true().into()),
        ValueKind::Number if value.is_integer() => Ok(resolve_plain(&value.to_string()).into()),
        ValueKind::Number => Ok(f64::try_from(value.clone())?.into()),
        ValueKind::String => Ok(value.as_str().unwrap_or_default().into()),
        ValueKind::Bytes => {
            let bytes = value.as_bytes().unwrap_or_default().to_vec();
            Ok(Value::Bytes(bytes.into()).into())
        }
        _ if let Some(proxy) = value.downcast_object_ref::<ScalarProxy>() => {
            Ok(proxy.scalar.clone())
        }
        ValueKind::Seq | ValueKind::Iterable => {
            let mut elements = Vec::new();
            for element in value.try_iter()? {
                elements.push(convert_within_limits(&element, depth + 1, byte_count)?);
            }
            Ok(elements.into())
        }
        ValueKind::Map => {
            let mut map = Map::default();
            for key in value.try_iter()? {
                let key_node = convert_within_limits(&key, depth + 1, byte_count)?;
                let child = convert_within_limits(&value.get_item(&key)?, depth + 1, byte_count)?;
                map.insert(to_plain_string(&key_node), child);
            }
            Ok(map.into())
        }
        _ => Err(Error::new(
            ErrorKind::InvalidOperation,
            "the value is not a scalar, a list or a map",
        )),
    }
}
