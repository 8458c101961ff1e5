//! The HTTP server for `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

use super::metrics::Metrics;

const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The delay after a failure to accept a connection, such as a lack of file descriptors.
const ACCEPT_ERROR_DELAY: Duration = Duration::from_millis(100);

/// Listens on `address`, and serves the endpoints in the background.
pub(super) fn start_server(
    runtime: &Handle,
    address: &str,
    metrics: Metrics,
) -> anyhow::Result<()> {
    let listener = runtime
        .block_on(TcpListener::bind(address))
        .with_context(|| format!("cannot listen on `{address}`"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    runtime.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve_connection(stream, metrics.clone()))),
                Err(_) => tokio::time::sleep(ACCEPT_ERROR_DELAY).await,
            }
        }
    });
    Ok(())
}

async fn serve_connection(stream: TcpStream, metrics: Metrics) {
    let service = hyper::service::service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(build_response(
            request.uri().path(),
            &metrics,
        )))
    });
    // The timer enables the timeout for a request's headers.
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new());
    // An error concerns only this client.
    server
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok();
}

fn build_response(path: &str, metrics: &Metrics) -> Response<String> {
    let mut response = Response::new(String::new());
    let (status, text) = match path {
        "/readyz" if metrics.ready.get() == 0 => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        "/readyz" | "/healthz" => (StatusCode::OK, "ok\n"),
        "/metrics" => {
            let content_type = HeaderValue::from_static(METRICS_CONTENT_TYPE);
            response.headers_mut().insert(CONTENT_TYPE, content_type);
            prometheus_client::encoding::text::encode(
                response.body_mut(),
                &metrics.create_registry(),
            )
            .expect("writing to a String cannot fail");
            return response;
        }
        _ => (StatusCode::NOT_FOUND, "not found\n"),
    };
    *response.status_mut() = status;
    response.map(|_| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_response_is_ready_only_after_gauge_is_set() {
        let metrics = Metrics::default();
        for (ready, path, expected) in [
            (0, "/healthz", 200),
            (0, "/readyz", 503),
            (1, "/readyz", 200),
            (1, "/other", 404),
        ] {
            metrics.ready.set(ready);
            assert_eq!(build_response(path, &metrics).status(), expected, "{path}");
        }
    }
}
