//! Parses kpt's inline comments: `field: value # apply-time-mutation: PATTERN`.
//!
//! A pattern is literal text with one or more references of the form
//! `${group/[version/][namespaces/NAMESPACE/]Kind/name:path}`. Each comment becomes one rule that
//! writes the scalar on its line.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::model::{FieldSelector, Operation, Rule, RuleList, RuleSyntax, SourceSpec};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::jsonpath::JsonPath;
use crate::krm::{ObjectRef, Resource};
use crate::yaml::{Node, NodePath, Text, find_trailing_comment};

/// The start of a comment. kpt requires exactly this whitespace.
const MARKER: &str = "# apply-time-mutation: ";

/// A comment that starts with [`MARKER`] and follows a scalar.
struct MutationComment<'a> {
    /// The path of `scalar` in its object.
    path: NodePath,
    scalar: &'a Node,
    /// The text after the marker, trimmed and not empty.
    pattern: &'a str,
}

/// The result of searching an object for comments.
#[derive(Default)]
struct CommentScan<'a> {
    comments: Vec<MutationComment<'a>>,
    /// The number of markers that start a valid comment or are part of a string value.
    recognized_marker_count: usize,
}

/// A parsed pattern: `literals[0]`, `sources[0]`, `literals[1]`, and so on.
struct Pattern {
    /// One more than there are `sources`. A literal can be empty.
    literals: Vec<Text>,
    sources: Vec<SourceSpec>,
}

/// The part of a reference that identifies the source object.
#[derive(Debug, PartialEq)]
struct Address {
    reference: ObjectRef,
    /// Empty if the reference omits it.
    version: Text,
}

/// Parses the comments of `resource`. Returns `None` if its source text contains no marker.
pub(super) fn parse_comments(
    resource: &Resource,
    diagnostics: &mut Diagnostics,
) -> Option<RuleList> {
    let marker_count = count_markers(resource);
    if marker_count == 0 {
        return None;
    }
    let (text, root) = resource.source_text()?;
    let scan = scan_comments(text, root);
    let span = resource.span();
    if marker_count > scan.recognized_marker_count {
        diagnostics.push(build_ignored_comment_warning().with_span(span.clone()));
    }

    let mut rules = Vec::new();
    for comment in scan.comments {
        match parse_pattern(comment.pattern) {
            Ok(pattern) => rules.push(build_rule(comment, pattern)),
            Err(error) => diagnostics.push(
                error
                    .with_span(span.with_span(comment.scalar.span()))
                    .with_field(&comment.path),
            ),
        }
    }
    Some(RuleList {
        syntax: RuleSyntax::KptComment,
        rules,
        span,
        declaring_resource: None,
        variables: None,
    })
}

/// Counts the markers in the source text of `resource`, up to the end of its last line.
pub(super) fn count_markers(resource: &Resource) -> usize {
    let Some((text, root)) = resource.source_text() else {
        return 0;
    };
    let mut range = root.span().range();
    // A flow map can share its line with the whole stream, and a comment after it does not belong
    // to one of its fields, so the rest of its line is not searched.
    let is_flow_map = text[range.clone()].starts_with('{');
    if !is_flow_map {
        let following_bytes = &text.as_bytes()[range.end..];
        range.end += memchr::memchr(b'\n', following_bytes).unwrap_or(following_bytes.len());
    }
    count_markers_in_text(&text[range])
}

/// Also counts markers whose whitespace differs from [`MARKER`], so that they cause a warning.
/// kpt ignores those.
fn count_markers_in_text(text: &str) -> usize {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new("apply-time-mutation:"));
    FINDER
        .find_iter(text.as_bytes())
        .filter(|&offset| text[..offset].trim_end_matches([' ', '\t']).ends_with('#'))
        .count()
}

/// Finds the comments that follow the scalars of `root`, which was parsed from `text`.
fn scan_comments<'a>(text: &'a str, root: &'a Node) -> CommentScan<'a> {
    let mut scan = CommentScan::default();
    visit_scalars(root, &mut NodePath::default(), &mut |path, scalar| {
        if let Some(value) = scalar.as_str() {
            scan.recognized_marker_count += count_markers_in_text(value);
        }
        let comment = find_trailing_comment(text, scalar).unwrap_or_default();
        let Some(pattern) = comment.strip_prefix(MARKER).map(str::trim) else {
            return;
        };
        scan.recognized_marker_count += 1;
        if !pattern.is_empty() {
            scan.comments.push(MutationComment {
                path: path.clone(),
                scalar,
                pattern,
            });
        }
    });
    scan
}

/// Calls `visit` for each scalar below `node`, whose path is `path`.
///
/// Skips the nodes that aliases and merge keys bring in, since their comments belong to the anchor.
fn visit_scalars<'a>(
    node: &'a Node,
    path: &mut NodePath,
    visit: &mut impl FnMut(&NodePath, &'a Node),
) {
    if !node.is_collection() {
        visit(path, node);
        return;
    }
    for (segment, child) in node.children() {
        if node.span().contains(child.span()) {
            path.push(segment);
            visit_scalars(child, path, visit);
            path.pop();
        }
    }
}

/// A pattern that is exactly one reference copies the value with its type. Others build a string.
fn build_rule(comment: MutationComment, pattern: Pattern) -> Rule {
    let is_single_reference =
        pattern.sources.len() == 1 && pattern.literals.iter().all(|literal| literal.is_empty());
    let operation = if is_single_reference {
        Operation::Copy { transform: None }
    } else {
        Operation::Join(pattern.literals)
    };
    let fields = FieldSelector::Fixed(comment.path);
    Rule::new(pattern.sources, operation, fields, comment.scalar)
}

/// Splits `pattern` into its references and the literals around them.
fn parse_pattern(pattern: &str) -> Result<Pattern, Diagnostic> {
    let mut literals = Vec::new();
    let mut sources = Vec::new();
    let mut literal_start = 0;
    for (offset, opening) in pattern.match_indices("${") {
        let after_opening = &pattern[offset + opening.len()..];
        let is_inside_previous_reference = offset < literal_start;
        if is_inside_previous_reference || !starts_with_object_address(after_opening) {
            continue;
        }
        let Some((body, _)) = after_opening.split_once('}') else {
            break;
        };
        literals.push(pattern[literal_start..offset].into());
        sources.push(parse_reference(body)?);
        literal_start = offset + body.len() + "${}".len();
    }
    literals.push(pattern[literal_start..].into());

    if sources.is_empty() {
        return Err(build_pattern_error(
            "the `apply-time-mutation` comment contains no object reference",
        ));
    }
    remove_enclosing_quotes(pattern, &mut literals);
    Ok(Pattern { literals, sources })
}

/// Distinguishes a reference from shell syntax such as `${HOME}` or `${DIR:-/tmp}`. `text` follows
/// the `${`, and is searched only up to the next one.
fn starts_with_object_address(text: &str) -> bool {
    let text = text.split_once("${").map_or(text, |(before, _)| before);
    text.split_once([':', '}'])
        .is_some_and(|(address, _)| address.contains('/'))
}

/// Removes a pair of quotes that encloses the whole `pattern` from its `literals`.
///
/// Quotes are kept if the literals contain more of the same kind, as in `"a" ${...} "b"`.
fn remove_enclosing_quotes(pattern: &str, literals: &mut [Text]) {
    for quote in ['"', '\''] {
        if !pattern.starts_with(quote) || !pattern.ends_with(quote) {
            continue;
        }
        let quote_count: usize = literals
            .iter()
            .map(|literal| literal.matches(quote).count())
            .sum();
        if quote_count == 2 {
            for literal in literals.iter_mut() {
                *literal = literal.replace(quote, "").into();
            }
        }
    }
}

/// Parses `body`, the `address:path` between `${` and `}`.
fn parse_reference(body: &str) -> Result<SourceSpec, Diagnostic> {
    // `:$` takes precedence, because names such as `system:node` contain colons too.
    let Some(colon_offset) = body.find(":$").or_else(|| body.find(':')) else {
        return Err(build_invalid_reference_error(body));
    };
    let Some(address) = parse_address(&body[..colon_offset]) else {
        return Err(build_invalid_reference_error(body));
    };
    let path_text = &body[colon_offset + 1..];
    let path = JsonPath::parse(path_text).map_err(|error| {
        Diagnostic::error(format!("`{path_text}` is not a valid JSONPath: {error}"))
            .with_kind(DiagnosticKind::Syntax)
    })?;
    Ok(SourceSpec::from_object_field(
        address.reference,
        address.version,
        path,
    ))
}

/// Parses `group/[version/][namespaces/NAMESPACE/]Kind/name`.
fn parse_address(address: &str) -> Option<Address> {
    let segments: Vec<&str> = address.split('/').collect();
    let [group, middle @ .., kind, name] = segments.as_slice() else {
        return None;
    };
    // Only the group may be empty, and it may not be left out before `namespaces`.
    if *group == "namespaces" || segments[1..].contains(&"") {
        return None;
    }
    let namespace = match *middle {
        ["namespaces", namespace] | [_, "namespaces", namespace] => namespace,
        ["namespaces"] => return None,
        [] | [_] => "",
        _ => return None,
    };
    let version = match *middle {
        [version] | [version, "namespaces", _] => version,
        _ => "",
    };
    // `v1` is the `apiVersion` of the core group.
    let group = if *group == "v1" { "" } else { group };
    let reference = ObjectRef {
        group: group.into(),
        kind: (*kind).into(),
        name: (*name).into(),
        namespace: namespace.into(),
    };
    Some(Address {
        reference,
        version: version.into(),
    })
}

fn build_ignored_comment_warning() -> Diagnostic {
    Diagnostic::error("an `apply-time-mutation` comment is ignored")
        .with_help(format!(
            "put the comment after a scalar value on the same line, and start it with exactly \
             `{MARKER}`, including the spaces"
        ))
        .into_warning()
}

fn build_invalid_reference_error(body: &str) -> Diagnostic {
    build_pattern_error(format!("`${{{body}}}` is not a valid object reference"))
}

fn build_pattern_error(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Syntax)
        .with_help(
            "write `${group/namespaces/NAMESPACE/Kind/name:$.path}`; `group` is empty for the core \
             group, and `namespaces/NAMESPACE/` is optional",
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::{Severity, SourceFile};
    use crate::krm::Stream;

    const REFERENCE: &str = "${/Service/db:$.spec.port}";

    /// Parses the comments of `text`, in which `REF` stands for [`REFERENCE`].
    fn parse_document(text: &str) -> (Vec<Rule>, Diagnostics) {
        let file = SourceFile::new("app.yaml", text.replace("REF", REFERENCE));
        let resources = Stream::parse(file).unwrap().resources();
        let mut diagnostics = Diagnostics::default();
        let list = parse_comments(&resources[0], &mut diagnostics);
        (list.map_or_default(|list| list.rules), diagnostics)
    }

    #[test]
    fn parse_address_accepts_optional_version_and_namespace() {
        let cases = [
            ("/Service/db", "", "Service db"),
            ("v1/Service/db", "", "Service db"),
            ("apps/Deployment/web", "apps", "Deployment web"),
            ("apps/v1/Deployment/web", "apps", "Deployment web"),
            ("/namespaces/shop/Service/db", "", "Service shop/db"),
            ("batch/v1/namespaces/shop/Job/a", "batch", "Job shop/a"),
        ];
        for (address, group, expected) in cases {
            let reference = parse_address(address).unwrap().reference;
            assert_eq!(reference.group, group, "{address}");
            assert_eq!(reference.to_string(), expected, "{address}");
        }
    }

    #[test]
    fn parse_address_rejects_missing_and_extra_segments() {
        let addresses = [
            "Service/db",
            "/Service/",
            "apps//Deployment/web",
            "namespaces/shop/Service/db",
            "apps/namespaces/Deployment/web",
            "apps/v1/shop/Deployment/web",
        ];
        for address in addresses {
            assert_eq!(parse_address(address), None, "{address}");
        }
    }

    #[test]
    fn parse_reference_splits_at_path_after_name_with_colon() {
        let cases = [
            ("/Service/db:spec.port", "spec.port"),
            ("rbac/ClusterRole/system:node:$.rules", "$.rules"),
        ];
        for (body, expected) in cases {
            let source = parse_reference(body).unwrap();
            assert_eq!(source.path.unwrap().as_str(), expected);
        }
    }

    #[test]
    fn parse_pattern_returns_literals_around_references() {
        let cases: [(&str, &[&str]); 8] = [
            ("REF", &["", ""]),
            ("http://REF:REF/", &["http://", ":", "/"]),
            ("${HOME}/REF", &["${HOME}/", ""]),
            ("${DIR:-/tmp}REF", &["${DIR:-/tmp}", ""]),
            ("REF${", &["", "${"]),
            ("\"port REF\"", &["port ", ""]),
            ("'REF'", &["", ""]),
            ("'a' REF 'b'", &["'a' ", " 'b'"]),
        ];
        for (text, expected) in cases {
            let pattern = parse_pattern(&text.replace("REF", REFERENCE)).unwrap();
            let literals: Vec<&str> = pattern.literals.iter().map(Text::as_str).collect();
            assert_eq!(literals, expected, "{text}");
            assert_eq!(pattern.sources.len(), expected.len() - 1, "{text}");
        }
    }

    #[test]
    fn parse_pattern_skips_many_openings_in_linear_time() {
        let openings = "${".repeat(200_000);
        let pattern = parse_pattern(&format!("{openings}{REFERENCE}")).unwrap();
        assert_eq!(pattern.literals, [openings.as_str(), ""]);
    }

    #[test]
    fn parse_pattern_rejects_missing_or_invalid_reference() {
        let patterns = [
            "text",
            "${HOME}",
            "${/Service/db}",
            "${/Service/db:$.port",
            "${/Service/db:$.[}",
        ];
        for pattern in patterns {
            let kind = parse_pattern(pattern).err().map(|error| error.kind);
            assert_eq!(kind, Some(DiagnosticKind::Syntax), "{pattern}");
        }
    }

    #[test]
    fn parse_comments_copies_single_reference_and_joins_others() {
        let (rules, diagnostics) = parse_document(
            "port: 0 # apply-time-mutation: REF\nurl: x # apply-time-mutation: db:REF\n",
        );
        assert_eq!(diagnostics.len(), 0);
        assert_eq!(rules.len(), 2);
        assert!(matches!(rules[0].operation, Operation::Copy { .. }));
        assert!(matches!(rules[1].operation, Operation::Join(_)));
        assert!(
            matches!(&rules[1].fields, FieldSelector::Fixed(path) if path.to_string() == "$.url")
        );
    }

    #[test]
    fn parse_comments_warns_about_misplaced_markers() {
        let cases = [
            ("a: 0 #apply-time-mutation: REF\n", 0, 1),
            ("a: # apply-time-mutation: REF\n  b: 0\n", 0, 1),
            ("a: '# apply-time-mutation: REF'\n", 0, 0),
            ("a: &x\n  b: 0 # apply-time-mutation: REF\nc: *x\n", 1, 0),
        ];
        for (text, rule_count, warning_count) in cases {
            let (rules, diagnostics) = parse_document(text);
            let severities: Vec<_> = diagnostics.iter().map(|warning| warning.severity).collect();
            assert_eq!(rules.len(), rule_count, "{text}");
            assert_eq!(severities, vec![Severity::Warning; warning_count], "{text}");
        }
    }
}
