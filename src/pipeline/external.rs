//! Supplies the engine with resources that the stream lacks, from a snapshot or from a cluster.
//!
//! The engine never waits for the network. It runs, all of its cache misses are fetched together,
//! and it runs again.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};

use crate::config::Live;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::{self, EngineInput, EngineOutput, ExternalRead, ExternalSource, ObjectRequest};
use crate::krm::{LookupResult, Resource, ResourceId, ResourceLookup};
use crate::yaml::Node;

/// A connection to a cluster.
pub trait Cluster {
    /// Returns one response for each of `requests`: `Ok(None)` if the resource does not exist, and
    /// `Err` if the request failed.
    fn fetch(&self, requests: &[ObjectRequest]) -> Vec<Result<Option<Node>, Diagnostic>>;
}

/// Opens the connection. It is called only if the user asked for one.
pub type Connect<'a> = dyn Fn(&Live) -> Result<Box<dyn Cluster>, Diagnostic> + 'a;

/// The external source that decides when both have a resource.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Precedence {
    /// The cluster supplies only the resources and fields that the snapshot lacks.
    #[default]
    Snapshot,
    /// The snapshot supplies only the resources that do not exist in the cluster.
    Cluster,
}

/// The external sources of one evaluation.
pub(super) struct ExternalSources<'a> {
    pub observed: Option<&'a [Resource]>,
    pub cluster: Option<&'a dyn Cluster>,
    pub precedence: Precedence,
}

/// Saved `kubectl get` output.
struct Snapshot<'a> {
    resources: &'a [Resource],
    lookup: ResourceLookup<'a>,
}

/// The responses of the cluster so far.
struct FetchCache<'a> {
    responses: HashMap<ObjectRequest, Result<Option<Node>, Diagnostic>>,
    /// Queried for the resources that do not exist in the cluster.
    fallback: Option<&'a Snapshot<'a>>,
    log: Mutex<FetchLog>,
}

/// What one evaluation asked of a [`FetchCache`].
#[derive(Default)]
struct FetchLog {
    cache_misses: BTreeSet<ObjectRequest>,
    /// The names of the resources that the fallback supplied.
    fallback_hits: BTreeSet<String>,
    reads: BTreeSet<ExternalRead>,
}

/// Evaluates `resources`, and reads from `sources` what they lack.
pub(super) fn evaluate_with_external_sources(
    resources: Vec<Resource>,
    input: EngineInput,
    sources: &ExternalSources,
) -> EngineOutput {
    let snapshot = sources.observed.map(|resources| Snapshot {
        resources,
        lookup: ResourceLookup::new(resources),
    });
    let evaluate = |resources, cache: Option<&FetchCache>| {
        let mut sources: Vec<&dyn ExternalSource> = Vec::new();
        if let Some(snapshot) = &snapshot
            && cache.is_none_or(|cache| cache.fallback.is_none())
        {
            sources.push(snapshot);
        }
        if let Some(cache) = cache {
            sources.push(cache);
        }
        let external_sources = &sources;
        engine::evaluate_stream(
            resources,
            EngineInput {
                external_sources,
                ..input
            },
        )
    };
    let Some(cluster) = sources.cluster else {
        return evaluate(resources, None);
    };

    let mut cache = FetchCache {
        responses: HashMap::new(),
        fallback: match sources.precedence {
            Precedence::Snapshot => None,
            Precedence::Cluster => snapshot.as_ref(),
        },
        log: Mutex::default(),
    };
    loop {
        let mut output = evaluate(resources.clone(), Some(&cache));
        let log = std::mem::take(&mut *cache.lock_log());
        if log.cache_misses.is_empty() {
            output.external_reads = log.reads;
            let names = log.fallback_hits.iter();
            output
                .diagnostics
                .extend(names.map(|name| build_fallback_warning(name)));
            return output;
        }
        let requests = Vec::from_iter(log.cache_misses);
        let responses = cluster.fetch(&requests);
        cache.responses.extend(requests.into_iter().zip(responses));
    }
}

fn build_fallback_warning(name: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{name} does not exist in the cluster, so its values come from `observed`"
    ))
    .with_kind(DiagnosticKind::NotFound)
    .into_warning()
}

impl ExternalSource for Snapshot<'_> {
    /// Returns the requested version if the snapshot has it, and otherwise its first version.
    fn get_object(&self, request: &ObjectRequest) -> Result<Option<Node>, Diagnostic> {
        let referrer = ResourceId {
            namespace: request.fallback_namespace.clone(),
            ..ResourceId::default()
        };
        let mut candidates: Vec<&Resource> = match self.lookup.find(&request.reference, &referrer) {
            LookupResult::Found(index) => vec![&self.resources[index]],
            LookupResult::Missing => return Ok(None),
            LookupResult::Ambiguous(indexes) => indexes
                .iter()
                .map(|index| &self.resources[*index])
                .collect(),
        };
        let mut selected = candidates[0];
        if let Some(requested) = candidates
            .iter()
            .find(|candidate| request.version == candidate.id.version())
        {
            selected = requested;
        }
        candidates.retain(|candidate| {
            candidate.id.version() == selected.id.version()
                || candidate.id.to_object_ref() != selected.id.to_object_ref()
        });
        if candidates.len() == 1 {
            return Ok(Some(selected.node.clone()));
        }
        Err(Diagnostic::error(format!(
            "the observed state contains {} more than once",
            request.reference
        ))
        .with_kind(DiagnosticKind::Ambiguous)
        .with_help("specify the namespace of the source, or remove the duplicate"))
    }
}

impl FetchCache<'_> {
    fn lock_log(&self) -> MutexGuard<'_, FetchLog> {
        self.log.lock().expect("no thread panics with the lock")
    }
}

impl ExternalSource for FetchCache<'_> {
    fn get_object(&self, request: &ObjectRequest) -> Result<Option<Node>, Diagnostic> {
        match (self.responses.get(request), self.fallback) {
            (Some(Ok(None)), Some(snapshot)) => {
                let object = snapshot.get_object(request)?;
                if let Some(object) = &object {
                    let name = ResourceId::from_node(object).to_string();
                    self.lock_log().fallback_hits.insert(name);
                }
                Ok(object)
            }
            (Some(response), _) => response.clone(),
            (None, _) => {
                self.lock_log().cache_misses.insert(request.clone());
                // The output of an evaluation with a cache miss is discarded.
                Err(Diagnostic::error("the resource has not been fetched yet"))
            }
        }
    }

    fn record_read(&self, read: &ExternalRead) {
        self.lock_log().reads.insert(read.clone());
    }
}
