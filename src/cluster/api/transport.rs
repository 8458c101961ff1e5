//! [`Transport`]: sends each HTTP request with current credentials, a timeout and bounded retries.
//!
//! It sits below [`kube::Client`], so watches, Events and the Lease get the same behavior.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use backon::Retryable;
use hyper::header::RETRY_AFTER;
use hyper::{Request, Response, StatusCode};
use k8s_openapi::jiff::Timestamp;
use kube::Config;
use kube::client::Body;
use tokio::sync::Mutex;

use super::credentials::{Credentials, resolve_credentials};

/// The timeout of each attempt.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
/// The delay before each retry of a failure without `Retry-After`.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// The number of retries of responses with `Retry-After`. kubectl has the same limit.
const MAX_THROTTLED_RETRIES: usize = 10;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The connection settings and the cached credentials for one cluster.
pub(super) struct Transport {
    pub config: Config,
    /// The lock is held while a plugin runs, so concurrent requests run it only once.
    session: Mutex<Option<Session>>,
}

/// The HTTP clients for one set of credentials.
struct Session {
    credentials: Credentials,
    /// The key is the impersonated user, or `None` for the kubeconfig's own user.
    clients: HashMap<Option<String>, Arc<kube::Client>>,
}

/// The kubeconfig's credentials cannot be obtained or used.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(super) struct CredentialError(anyhow::Error);

/// The failure of one attempt that may succeed later.
enum TransientFailure {
    Status(Box<Response<Body>>),
    Connection(anyhow::Error),
}

impl Transport {
    /// Creates a transport without reading credentials or sending a request.
    pub fn new(mut config: Config) -> Arc<Self> {
        config.default_retry = false;
        Arc::new(Self {
            config,
            session: Mutex::default(),
        })
    }

    /// Creates a client whose requests impersonate `user`, if given. It needs a tokio runtime.
    pub fn create_client(self: &Arc<Self>, user: Option<String>) -> kube::Client {
        let transport = self.clone();
        let service = tower::service_fn(move |request| {
            let transport = transport.clone();
            let user = user.clone();
            async move { transport.send_authenticated(request, &user).await }
        });
        kube::Client::new(service, &self.config.default_namespace)
    }

    /// Sends `request`. After a 401 response, renews the credentials and sends it once more.
    async fn send_authenticated(
        &self,
        request: Request<Body>,
        user: &Option<String>,
    ) -> Result<Response<Body>, tower::BoxError> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await?.to_vec());
        let client = self.get_client(user, None).await.map_err(CredentialError)?;
        let response = send_with_retry(&client, &request).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = self.get_client(user, Some(&client)).await;
        Ok(send_with_retry(&*renewed.map_err(CredentialError)?, &request).await?)
    }

    /// Returns the client for `user`. Renews credentials that have expired or that `rejected` has.
    async fn get_client(
        &self,
        user: &Option<String>,
        rejected: Option<&Arc<kube::Client>>,
    ) -> anyhow::Result<Arc<kube::Client>> {
        let mut current = self.session.lock().await;
        current.take_if(|session| {
            let expiry = session.credentials.expiry;
            let clients = session.clients.get(user).zip(rejected);
            expiry.is_some_and(|expiry| expiry <= Timestamp::now())
                || clients.is_some_and(|(client, rejected)| Arc::ptr_eq(client, rejected))
        });
        let session = match &mut *current {
            Some(session) => session,
            None => {
                let auth_info = self.config.auth_info.clone();
                let task = tokio::task::spawn_blocking(|| resolve_credentials(auth_info));
                current.insert(Session {
                    credentials: task.await??,
                    clients: HashMap::new(),
                })
            }
        };
        if let Some(client) = session.clients.get(user) {
            return Ok(client.clone());
        }
        let mut config = self.config.clone();
        config.auth_info = session.credentials.user.clone();
        if user.is_some() {
            config.auth_info.impersonate = user.clone();
            config.auth_info.impersonate_uid = None;
            config.auth_info.impersonate_groups = None;
            config.auth_info.impersonate_user_extra = None;
        }
        let client = Arc::new(kube::Client::try_from(config)?);
        session.clients.insert(user.clone(), client.clone());
        Ok(client)
    }
}

/// Sends `request` until it succeeds, fails permanently or has used all retries.
async fn send_with_retry(
    client: &kube::Client,
    request: &Request<Vec<u8>>,
) -> anyhow::Result<Response<Body>> {
    let mut throttled_count = 0;
    let select_delay = |failure: &TransientFailure, scheduled_delay| {
        let Some(requested_delay) = failure.get_retry_after() else {
            return scheduled_delay;
        };
        throttled_count += 1;
        if throttled_count > MAX_THROTTLED_RETRIES {
            return None;
        }
        Some(requested_delay.min(MAX_RETRY_AFTER))
    };
    let send_attempt = || async {
        let response = tokio::time::timeout(REQUEST_TIMEOUT, send_once(client, request))
            .await
            .ok()
            .with_context(|| format!("timed out after {} s", REQUEST_TIMEOUT.as_secs()))
            .flatten()
            .map_err(TransientFailure::Connection)?;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
            return Err(TransientFailure::Status(Box::new(response)));
        }
        Ok(response)
    };
    let retry = send_attempt.retry(RETRY_DELAYS.into_iter());
    match retry.adjust(select_delay).await {
        Ok(response) => Ok(response),
        Err(TransientFailure::Status(response)) => Ok(*response),
        Err(TransientFailure::Connection(error)) => Err(error),
    }
}

/// Sends `request`, and receives the whole response unless it is the endless one of a watch.
async fn send_once(
    client: &kube::Client,
    request: &Request<Vec<u8>>,
) -> anyhow::Result<Response<Body>> {
    let response = client.send(request.clone().map(Body::from)).await?;
    let query = request.uri().query().unwrap_or_default();
    if query.split('&').any(|parameter| parameter == "watch=true") {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect_bytes().await?.into(),
    ))
}

impl TransientFailure {
    fn get_retry_after(&self) -> Option<Duration> {
        let Self::Status(response) = self else {
            return None;
        };
        let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
        seconds.parse().ok().map(Duration::from_secs)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn send_with_retry_retries_only_transient_statuses() {
        for (code, retry_after, expected_attempts) in
            [(403, "0", 1), (409, "", 1), (503, "", 3), (429, "0", 11)]
        {
            let attempt_count = Arc::new(AtomicUsize::new(0));
            let counter = attempt_count.clone();
            let service = tower::service_fn(move |_| {
                counter.fetch_add(1, Ordering::Relaxed);
                let response = Response::builder().status(code);
                std::future::ready(
                    response
                        .header(RETRY_AFTER, retry_after)
                        .body(Body::empty()),
                )
            });
            let client = kube::Client::new(service, "default");
            let response = send_with_retry(&client, &Request::default()).await;
            assert_eq!(response.unwrap().status(), code);
            assert_eq!(
                attempt_count.load(Ordering::Relaxed),
                expected_attempts,
                "{code}"
            );
        }
    }
}
