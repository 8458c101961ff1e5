//! [`Connection`]: a blocking interface to the asynchronous [`Client`].
//!
//! It implements [`Cluster`], through which `pipeline` fetches the sources that a stream lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Context;
use futures::{StreamExt, stream};
use tokio::runtime::{Builder, Handle};

use super::client::Client;
use super::errors::build_config_error;
use super::kubeconfig::load_config;
use super::object_key::ObjectKey;
use crate::diagnostic::Diagnostic;
use crate::engine::ObjectRequest;
use crate::pipeline::Cluster;
use crate::yaml::Node;

const MAX_CONCURRENT_REQUESTS: usize = 16;

/// The response to an [`ObjectRequest`]. `Ok(None)` means that the object does not exist.
pub type FetchResult = Result<Option<Node>, Diagnostic>;

/// A cluster client, and the runtime that drives it.
pub struct Connection {
    pub(in crate::cluster) client: Client,
    /// Spawned tasks run on a background thread, so they continue while rules are evaluated.
    pub(in crate::cluster) runtime: Handle,
}

/// One GET request. Many different [`ObjectRequest`]s can resolve to the same one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectRead<'a> {
    key: &'a ObjectKey,
    impersonated_user: Option<String>,
}

impl Connection {
    /// Loads the kubeconfig as kubectl does, without sending a request.
    pub fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, Diagnostic> {
        let config = load_config(kubeconfig, context).map_err(build_config_error)?;
        let runtime = start_runtime().context("cannot start the cluster client")?;
        let client = runtime.block_on(async { Client::new(config) });
        Ok(Self { client, runtime })
    }

    /// Runs `operation` on `items` concurrently, and returns the results in the order of `items`.
    pub(in crate::cluster) fn map_concurrently<T, F: Future>(
        &self,
        items: impl IntoIterator<Item = T>,
        operation: impl FnMut(T) -> F,
    ) -> Vec<F::Output> {
        let results = stream::iter(items)
            .map(operation)
            .buffered(MAX_CONCURRENT_REQUESTS);
        self.runtime.block_on(results.collect())
    }

    fn create_read<'a>(&self, key: &'a ObjectKey, request: &ObjectRequest) -> ObjectRead<'a> {
        ObjectRead {
            key,
            impersonated_user: self.client.get_impersonated_user(request),
        }
    }
}

/// Returns the runtime of the process, and starts its thread on the first call.
fn start_runtime() -> std::io::Result<Handle> {
    static HANDLE: OnceLock<Handle> = OnceLock::new();
    if let Some(handle) = HANDLE.get() {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(HANDLE.get_or_init(|| handle).clone())
}

impl Cluster for Connection {
    /// Fetches each object once per impersonated user, however many `requests` resolve to it.
    fn fetch(&self, requests: &[ObjectRequest]) -> Vec<FetchResult> {
        let keys = self.map_concurrently(requests, |request| self.client.resolve_source(request));
        let mut reads = BTreeSet::new();
        for (key, request) in keys.iter().zip(requests) {
            if let Ok(Some(key)) = key {
                reads.insert(self.create_read(key, request));
            }
        }

        let responses = self.map_concurrently(&reads, |read| {
            let user = read.impersonated_user.as_deref();
            self.client.get_object(read.key, user)
        });
        let responses: BTreeMap<_, _> = reads.into_iter().zip(responses).collect();

        keys.iter()
            .zip(requests)
            .map(|(key, request)| match key {
                Ok(Some(key)) => responses[&self.create_read(key, request)].clone(),
                Ok(None) => Ok(None),
                Err(error) => Err(error.clone()),
            })
            .collect()
    }
}
