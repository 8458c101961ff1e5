//! Keeps the spelling of the scalars that an expression converts to text.
//!
//! MiniJinja prints `1.10` as `1.1`, `true` as `True` and null as `None`, and has no hook for that
//! conversion. So the expression is evaluated again, with an object in place of each such scalar.
//! If objects that print like the scalars give the same result, the expression does nothing with
//! them but print or return them. Objects that print the spellings then give the right result.

use std::collections::BTreeSet;

use minijinja::value::Value as JinjaValue;
use minijinja::{Error, ErrorKind};

use super::values::{ScalarProxy, convert_to_jinja};
use crate::yaml::{Node, NodePath, Spelling, Value, to_go_json};

/// What a [`ScalarProxy`] prints.
#[derive(Clone, Copy)]
enum ProxyText {
    /// The same as MiniJinja prints for the scalar.
    Default,
    /// Like `Spelling`, but the same as MiniJinja for a scalar without a spelling.
    SpellingOrDefault,
    /// The spelling, or nothing for a scalar without one.
    Spelling,
}

/// Calls `evaluate` with `variables`, and returns a result in which no scalar is spelled anew.
pub(super) fn evaluate_keeping_spellings(
    variables: &Node,
    evaluate: impl Fn(JinjaValue) -> Result<Node, Error>,
) -> Result<Node, Error> {
    let result = evaluate(convert_to_jinja(variables))?;
    let mut affected_scalars = Vec::new();
    variables.walk(&mut NodePath::default(), &mut |_, node| {
        if needs_proxy(node) {
            affected_scalars.push(node);
        }
    });
    if affected_scalars.is_empty() {
        return Ok(result);
    }

    let evaluate_with_proxies = |text| evaluate(convert_with_proxies(variables, text));
    if !evaluate_with_proxies(ProxyText::Default).is_ok_and(|probe| probe == result) {
        // The expression computes with a scalar. It may print that scalar too.
        check_not_printed(&affected_scalars, &result)?;
        return Ok(result);
    }
    let spelled = evaluate_with_proxies(ProxyText::SpellingOrDefault)?;
    if affected_scalars
        .iter()
        .any(|node| get_spelling(node).is_none())
        && !evaluate_with_proxies(ProxyText::Spelling).is_ok_and(|probe| probe == spelled)
    {
        return Err(build_error(
            "the expression converts null, or a number of unknown spelling, to text; \
             specify a `default`, or quote the value in the source",
        ));
    }
    Ok(spelled)
}

/// Returns the text of the scalar `node`, or `None` if it is null or its spelling is unknown.
fn get_spelling(node: &Node) -> Option<String> {
    match node.get_spelling() {
        Spelling::Custom(spelling) => Some(spelling.to_string()),
        Spelling::Canonical if !node.is_null() => Some(to_go_json(node)),
        Spelling::Canonical | Spelling::Unknown => None,
    }
}

fn format_like_jinja(node: &Node) -> String {
    convert_to_jinja(node).to_string()
}

/// Whether `node` is a scalar whose spelling MiniJinja would lose.
fn needs_proxy(node: &Node) -> bool {
    match node.value {
        _ if node.get_spelling() != Spelling::Canonical => true,
        Value::Null | Value::Bool(_) | Value::Float(_) => is_printed_differently(node),
        _ => false,
    }
}

fn is_printed_differently(scalar: &Node) -> bool {
    get_spelling(scalar) != Some(format_like_jinja(scalar))
}

fn convert_with_proxies(node: &Node, proxy_text: ProxyText) -> JinjaValue {
    let convert = |child| convert_with_proxies(child, proxy_text);
    if let Some(items) = node.as_list() {
        return Vec::from_iter(items.iter().map(convert)).into();
    }
    if let Some(map) = node.as_map() {
        return JinjaValue::from_pairs(
            map.iter()
                .map(|(key, child)| (key.as_str(), convert(child))),
        );
    }
    if !needs_proxy(node) {
        return convert_to_jinja(node);
    }
    let text = match (proxy_text, get_spelling(node)) {
        (ProxyText::Default, _) | (ProxyText::SpellingOrDefault, None) => format_like_jinja(node),
        (_, spelling) => spelling.unwrap_or_default(),
    };
    JinjaValue::from_object(ScalarProxy {
        scalar: node.clone(),
        text,
    })
}

/// Fails if a string in `result` contains the text that MiniJinja would print for one of `scalars`.
fn check_not_printed(scalars: &[&Node], result: &Node) -> Result<(), Error> {
    let printed_forms: BTreeSet<String> = scalars
        .iter()
        .filter(|node| is_printed_differently(node))
        .map(|node| format_like_jinja(node))
        .collect();
    let mut is_printed = false;
    result.walk(&mut NodePath::default(), &mut |_, node| {
        let text = node.as_str().unwrap_or_default();
        is_printed |= printed_forms
            .iter()
            .any(|form| text.contains(form.as_str()));
    });
    if is_printed {
        return Err(build_error(
            "the expression both computes with a scalar and converts it to text, which would \
             change its spelling; quote the value in the source, or use two rules",
        ));
    }
    Ok(())
}

fn build_error(message: &'static str) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

#[cfg(test)]
mod tests {
    use crate::template::evaluate;
    use crate::yaml::{parse_single_document, to_json};

    #[test]
    fn evaluate_keeps_spellings_or_fails() {
        // (value, expression, expected JSON)
        let cases = [
            ("1.10", "'v' ~ value", Some(r#""v1.10""#)),
            ("1.10", "value | replace('.', '-')", Some(r#""1-10""#)),
            ("0755", "value | string", Some(r#""0755""#)),
            ("[1.10, true]", "value | join(',')", Some(r#""1.10,true""#)),
            ("0.50", "value * 4", Some("2")),
            ("1.10", "'new' if value > 1 else 'old'", Some(r#""new""#)),
            ("{a: 0.50}", "value | to_json", Some(r#""{\"a\": 0.5}""#)),
            ("{a: x, b: ~}", "value.a ~ 'y'", Some(r#""xy""#)),
            ("~", "value or 'x'", Some(r#""x""#)),
            ("1.10", "value ~ (value * 2)", None),
            ("~", "value ~ 'x'", None),
        ];
        for (value, expression, expected) in cases {
            let variables = parse_single_document(&format!("value: {value}")).unwrap();
            let actual = evaluate(expression, &variables).map(|node| to_json(&node));
            assert_eq!(actual.ok().as_deref(), expected, "{value}: {expression}");
        }
    }
}
