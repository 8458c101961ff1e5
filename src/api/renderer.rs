//! [`Renderer`], which runs the function over text.

use std::path::PathBuf;

use super::diagnostic::{Diagnostic, Error};
use crate::config::{Live, OnUnresolved};
use crate::diagnostic::{self as internal, DiagnosticKind, SourceFile};
use crate::fs;
use crate::krm::{self, Stream};
use crate::layers::BuildReplay;
use crate::pipeline::{self, Cluster, Host, Invocation, LayerResolver, RunOptions};

/// Renders `input` with the default options, and discards the warnings. See [`Renderer::render`].
pub fn render(input: &str) -> Result<String, Error> {
    Renderer::new().render(input).map(RenderOutput::into_text)
}

/// The options of the function, as a builder. One renderer can render any number of inputs.
///
/// It never connects to a cluster or starts a program, and reads files only below
/// [`Self::root_directory`].
#[derive(Clone, Default)]
#[must_use]
pub struct Renderer {
    options: RunOptions,
}

/// The result of a successful run.
#[derive(Clone, Debug)]
pub struct RenderOutput {
    text: String,
    warnings: Vec<Diagnostic>,
}

impl Renderer {
    /// Creates a renderer with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether to remove the annotations and resources that configure rendering.
    pub fn cleanup(mut self, cleanup: bool) -> Self {
        self.options.cleanup = cleanup;
        self
    }

    /// Sets the namespace of resources that have none.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        let namespace = namespace.into();
        self.options.namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        self
    }

    /// Sets the directory that `localFilePaths` are relative to and confined to.
    pub fn root_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.root = Some(directory.into());
        self
    }

    /// Adds saved `kubectl get -o yaml` output, to read what the input lacks from.
    pub fn observed(mut self, yaml: impl Into<String>) -> Self {
        let source = SourceFile::new("<observed>", yaml);
        self.options.observed_sources.push(source);
        self
    }

    /// Sets what happens when a source resource exists but its field does not.
    pub fn on_unresolved(mut self, action: OnUnresolved) -> Self {
        self.options.on_unresolved = Some(action);
        self
    }

    /// Substitutes a ResourceList, a `List` or a plain stream. The output has the same form.
    pub fn render(&self, input: &str) -> Result<RenderOutput, Error> {
        let source = fs::read_text("<input>", input.as_bytes(), input.len() as u64)
            .map_err(|error| Error::new(error.into()))?;
        Stream::process_lazily(source, |stream| self.run_pipeline(stream)).map_err(Error::new)
    }

    fn run_pipeline(&self, stream: &Stream) -> Result<RenderOutput, internal::Diagnostics> {
        let invocation = Invocation {
            host: Host::Other(None),
            config: stream.function_config(),
            in_place: false,
        };
        let options = RunOptions {
            emit_text_patches: true,
            ..self.options.clone()
        };
        let mut replay = BuildReplay::default();
        let mut resolver = LayerResolver::new(invocation, options.root.clone(), &mut replay);
        let output = pipeline::run(
            stream.resources(),
            &mut resolver,
            &options,
            &reject_connection,
        )?;
        let warnings = output.diagnostics.into_result()?;
        let text = stream
            .rewrite(&output.resources, krm::to_results(&warnings))?
            .to_string();
        Ok(RenderOutput {
            text,
            warnings: warnings.into_iter().map(Diagnostic::new).collect(),
        })
    }
}

impl RenderOutput {
    /// Returns the rendered stream.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the rendered stream without copying it.
    pub fn into_text(self) -> String {
        self.text
    }

    /// Returns the warnings of the run.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

fn reject_connection(_: &Live) -> Result<Box<dyn Cluster>, internal::Diagnostic> {
    Err(
        internal::Diagnostic::error("`live` is not available in the library")
            .with_kind(DiagnosticKind::PermissionDenied)
            .with_help("pass the cluster's resources to `Renderer::observed`, or run the program"),
    )
}
