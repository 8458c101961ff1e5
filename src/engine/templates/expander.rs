//! [`TemplateExpander`] renders the templates of an `ObjectTemplate` one matrix row at a time, and
//! checks where Secret data ends up in the generated resources.

use std::ops::Range;

use indexmap::IndexMap;

use super::field::build_template_error;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile, SourceSpan};
use crate::engine::errors::build_value_too_large_error;
use crate::engine::model::{SourceMatches, Taint, find_accessed_subpaths, taint};
use crate::engine::source::SourceReader;
use crate::krm::ResourceId;
use crate::limits;
use crate::template::{self, OutputSegment};
use crate::yaml::{self, Map, Node, NodePath, ParsedStream, SyntaxError, Text};

/// One entry of the matrix, with all its values.
pub(super) struct MatrixDimension<'a> {
    pub name: Text,
    pub values: Vec<Node>,
    /// The resource that `values` were read from. `None` for a literal list.
    pub source: Option<SourceMatches<'a>>,
    /// Whether each element of a matched list is a value of its own.
    pub expands_lists: bool,
}

/// Renders the rows of one `ObjectTemplate`.
pub(super) struct TemplateExpander<'e, 'a> {
    reader: &'e SourceReader<'e, 'a>,
    template_id: &'a ResourceId,
    dimensions: Vec<MatrixDimension<'a>>,
    /// Keyed by template text.
    analyses: IndexMap<Text, TemplateAnalysis>,
    /// The variables of the current row.
    variables: Node,
    output_byte_count: usize,
}

/// What one template text reads.
struct TemplateAnalysis {
    variable_paths: Vec<NodePath>,
    taints: Vec<Taint>,
    last_rendering: Option<Rendering>,
}

/// The output of a template, and the value at each of its variable paths.
struct Rendering {
    inputs: Vec<Node>,
    output: Text,
}

struct RenderedText<'t> {
    output: String,
    segments: Vec<OutputSegment<'t>>,
    taints: Vec<Taint>,
}

/// A field of a generated resource that contains Secret data.
struct TaintedField {
    path: NodePath,
    taints: Vec<Taint>,
}

impl MatrixDimension<'_> {
    /// Returns the paths below each match of the source that `variable_paths` read.
    pub fn find_subpaths(&self, variable_paths: &[NodePath]) -> Vec<NodePath> {
        let subpaths = find_accessed_subpaths(&self.name, variable_paths);
        if self.expands_lists && !subpaths.is_empty() {
            return vec![NodePath::default()];
        }
        subpaths
    }
}

impl<'e, 'a> TemplateExpander<'e, 'a> {
    /// `template_content` is the `ObjectTemplate` itself, which templates can read.
    pub fn new(
        reader: &'e SourceReader<'e, 'a>,
        template_id: &'a ResourceId,
        template_content: Node,
        dimensions: Vec<MatrixDimension<'a>>,
    ) -> Self {
        Self {
            reader,
            template_id,
            dimensions,
            analyses: IndexMap::new(),
            variables: Node::from_iter([("objectTemplate", template_content)]),
            output_byte_count: 0,
        }
    }

    /// Makes the row `row_index` the current one. The first dimension varies slowest.
    pub fn select_row(&mut self, row_index: usize) {
        let mut row = Vec::new();
        let mut remainder = row_index;
        for MatrixDimension { name, values, .. } in self.dimensions.iter().rev() {
            row.push((name.clone(), values[remainder % values.len()].clone()));
            remainder /= values.len();
        }
        row.reverse();
        self.variables.entry("matrix").set(Node::from_iter(row));
    }

    /// Renders an `object` template, in which each key and each string is a template of its own.
    pub fn render_object(&mut self, template: &Node) -> Result<Node, Diagnostic> {
        let mut tainted_fields = Vec::new();
        let resource = self.render_node(template, &mut NodePath::default(), &mut tainted_fields)?;
        self.check_generated_resource(&resource, &tainted_fields)?;
        Ok(resource)
    }

    /// Renders a `raw` template, whose output is parsed as a YAML stream.
    pub fn render_raw(&mut self, text: &Text) -> Result<Vec<Node>, Diagnostic> {
        let RenderedText {
            output,
            segments,
            taints,
        } = self.render_text(text)?;
        let parsed = parse_without_duplicate_keys(&output).map_err(|error| {
            let span = SourceSpan::new(&SourceFile::new("the rendered `raw`", &*output));
            error.into_diagnostic(&span).without_snippet()
        })?;
        let mut tainted_ranges = Vec::new();
        if !taints.is_empty() {
            tainted_ranges = self.find_tainted_ranges(text, &segments);
            // An alias copies the Secret data of its anchor.
            for (alias, anchored) in parsed.aliases() {
                if tainted_ranges
                    .iter()
                    .any(|range| ranges_overlap(range, &anchored))
                {
                    tainted_ranges.push(alias);
                }
            }
        }

        let mut resources = Vec::new();
        for root in parsed.documents.iter().map(|document| &document.root) {
            if root.is_null() {
                continue;
            }
            let mut tainted_fields = Vec::new();
            for range in &tainted_ranges {
                let trimmed_end = range.start + output[range.clone()].trim_end().len();
                if let Some(path) = find_enclosing_field(root, range.start..trimmed_end) {
                    let taints = taints.clone();
                    tainted_fields.push(TaintedField { path, taints });
                }
            }
            let resource = root.clone().with_booleans(&yaml::KUBECTL_BOOLEANS);
            self.check_generated_resource(&resource, &tainted_fields)?;
            resources.push(resource);
        }
        Ok(resources)
    }

    /// Returns the Secrets that anything rendered so far derives from, in a stable order.
    pub fn collect_taints(&self) -> Vec<Taint> {
        let mut taints = Vec::new();
        for analysis in self.analyses.values() {
            taint::add_taints(&mut taints, &analysis.taints);
        }
        taints
    }

    fn render_node(
        &mut self,
        node: &Node,
        path: &mut NodePath,
        tainted_fields: &mut Vec<TaintedField>,
    ) -> Result<Node, Diagnostic> {
        if let Some(text) = node.as_str().filter(|text| text.contains('{')) {
            let output = self.render_string(text)?;
            let taints = self.find_taints(text);
            if !taints.is_empty() {
                let path = path.clone();
                tainted_fields.push(TaintedField { path, taints });
            }
            return Ok(output.into());
        }
        if !node.is_collection() {
            return Ok(node.clone());
        }
        let mut keys = Vec::new();
        let mut children = Vec::new();
        for (segment, child) in node.children() {
            // A key is visible wherever its resource is, so it is checked as if it were the root.
            if let Some(key) = segment.as_key() {
                let key =
                    self.render_node(&key.into(), &mut NodePath::default(), tainted_fields)?;
                keys.push(yaml::to_plain_string(&key));
            }
            path.push(segment);
            children.push(self.render_node(child, path, tainted_fields)?);
            path.pop();
        }
        if node.as_map().is_none() {
            return Ok(children.into());
        }
        let mut map = Map::default();
        for (key, child) in keys.into_iter().zip(children) {
            if map.get(&key).is_some() {
                let message = format!("two keys of `{path}` in a template become `{key}`");
                return Err(Diagnostic::error(message)
                    .into_sensitive("two keys of a map in a template become the same")
                    .with_kind(DiagnosticKind::Conflict)
                    .with_help("remove one of the entries, or give them different keys"));
            }
            map.insert(key, child);
        }
        Ok(map.into())
    }

    /// Renders `text`, unless it reads the same values as in the previous row. A checksum of a
    /// large source is thus computed once.
    fn render_string(&mut self, text: &str) -> Result<Text, Diagnostic> {
        let variables = self.variables.clone();
        let mut inputs = Vec::new();
        if let Some(analysis) = self.analyze(text) {
            for path in &analysis.variable_paths {
                inputs.push(find_deepest_node(&variables, path).clone());
            }
            if let Some(last) = &analysis.last_rendering
                && Node::are_identical(&last.inputs, &inputs)
            {
                let output = last.output.clone();
                self.count_output(&output)?;
                return Ok(output);
            }
        }
        let output = Text::from(self.render_text(text)?.output);
        if let Some(analysis) = self.analyses.get_mut(text) {
            let output = output.clone();
            analysis.last_rendering = Some(Rendering { inputs, output });
        }
        Ok(output)
    }

    fn find_taints(&mut self, text: &str) -> Vec<Taint> {
        self.analyze(text)
            .map_or_default(|analysis| analysis.taints.clone())
    }

    fn count_output(&mut self, output: &str) -> Result<(), Diagnostic> {
        self.output_byte_count += output.len();
        if output.len() > limits::MAX_VALUE_BYTES
            || self.output_byte_count > limits::MAX_INPUT_BYTES
        {
            return Err(build_value_too_large_error());
        }
        Ok(())
    }

    fn render_text<'t>(&mut self, text: &'t str) -> Result<RenderedText<'t>, Diagnostic> {
        let taints = self.find_taints(text);
        // Jinja removes one trailing line break.
        let (output, segments) = template::render(text.trim_suffix('\n'), &self.variables)
            .map_err(|error| {
                let analysis = self.analyses.get(text);
                let paths = analysis.map_or_default(|analysis| analysis.variable_paths.as_slice());
                build_template_error(error, paths, &self.variables)
            })?;
        self.count_output(&output)?;
        Ok(RenderedText {
            output,
            segments,
            taints,
        })
    }

    /// Returns what `text` reads, or `None` if it is not a valid template.
    fn analyze(&mut self, text: &str) -> Option<&TemplateAnalysis> {
        if !self.analyses.contains_key(text) {
            let variable_paths = template::find_variable_paths(text).ok()?;
            let mut taints = Vec::new();
            for dimension in &self.dimensions {
                if let Some(source) = &dimension.source {
                    let subpaths = dimension.find_subpaths(&variable_paths);
                    taint::add_taints(&mut taints, &self.reader.find_taints(source, &subpaths));
                }
            }
            let analysis = TemplateAnalysis {
                variable_paths,
                taints,
                last_rendering: None,
            };
            self.analyses.insert(text.into(), analysis);
        }
        self.analyses.get(text)
    }

    fn is_untainted(&mut self, text: &str) -> bool {
        self.analyze(text)
            .is_some_and(|analysis| analysis.taints.is_empty())
    }

    fn reads_only_global_variables(&mut self, text: &str) -> bool {
        self.analyze(text).is_some_and(|analysis| {
            let mut paths = analysis.variable_paths.iter();
            paths.all(|path| {
                path.get_key(0)
                    .is_some_and(|name| template::GLOBAL_VARIABLES.contains(&name))
            })
        })
    }

    /// Returns the ranges of the output of the `raw` template `text` that may contain Secret data.
    fn find_tainted_ranges(&mut self, text: &str, segments: &[OutputSegment]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        // If no statement reads a Secret, then no local variable contains Secret data and no branch
        // depends on it. Each expression can then be judged on its own.
        if let Some(statements) = template::extract_statements(text)
            && self.is_untainted(&statements)
            && let Some(expressions) =
                template::find_expression_spans(text.trim_suffix('\n'), &self.variables)
        {
            for (code, output_range) in expressions {
                if !self.is_untainted(&format!("{{{{ {code} }}}}")) {
                    ranges.push(output_range);
                }
            }
        } else {
            for segment in segments {
                if let Some(tags) = segment.tags
                    && !(self.is_untainted(tags) && self.reads_only_global_variables(tags))
                {
                    ranges.push(segment.output_range.clone());
                }
            }
        }
        ranges.retain(|range| !range.is_empty());
        ranges
    }

    fn check_generated_resource(
        &self,
        resource: &Node,
        tainted_fields: &[TaintedField],
    ) -> Result<(), Diagnostic> {
        let mut id = ResourceId::from_node(resource);
        let has_identity = !id.api_version.is_empty() && !id.kind.is_empty() && !id.name.is_empty();
        if id.namespace.is_empty() {
            id.namespace = self.template_id.namespace.clone();
        }
        // The error must not print the name, which may itself contain the Secret data.
        id.name = "...".into();
        let policy = self.reader.context.options().secret_policy();
        for TaintedField { path, taints } in tainted_fields {
            taint::check_flow(taints, &id, path, policy)?;
        }
        if !has_identity {
            return Err(Diagnostic::error(
                "a template generates an object without `apiVersion`, `kind` or \
                 `metadata.name`",
            ));
        }
        Ok(())
    }
}

/// Returns the node at the longest prefix of `path` that exists in `root`.
fn find_deepest_node<'n>(root: &'n Node, path: &NodePath) -> &'n Node {
    let mut prefixes = (1..=path.len()).rev().map(|length| &path[..length]);
    prefixes
        .find_map(|prefix| root.get_by_path(prefix))
        .unwrap_or(root)
}

fn parse_without_duplicate_keys(text: &str) -> Result<ParsedStream, SyntaxError> {
    let parsed = yaml::parse(text)?;
    for document in &parsed.documents {
        yaml::check_no_duplicate_key(&document.root)?;
    }
    Ok(parsed)
}

fn ranges_overlap(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.start < right.end && right.start < left.end
}

/// Returns the top-level field of `root` whose source text contains `range`, or the empty path if
/// no single field does. `None` if `range` is outside the document.
fn find_enclosing_field(root: &Node, range: Range<usize>) -> Option<NodePath> {
    if !ranges_overlap(&range, &root.span().range()) {
        return None;
    }
    let enclosing = root.entries().find(|(_, node)| {
        node.span().range().contains(&range.start) && range.end <= node.span().end()
    });
    Some(enclosing.map_or_default(|(key, _)| NodePath::from_keys(&[key])))
}
