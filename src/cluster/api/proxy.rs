//! Selects the proxy for an API server from the environment, as Go programs such as kubectl do.

use std::net::IpAddr;

use anyhow::Context;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// Returns the proxy that the environment sets for `server`, if there is one.
pub(super) fn find_environment_proxy(server: &Uri) -> anyhow::Result<Option<Uri>> {
    let proxy = match server.scheme_str() {
        Some("https") => read_variable("HTTPS_PROXY"),
        _ => read_variable("HTTP_PROXY"),
    };
    select_proxy(server, &proxy, &read_variable("NO_PROXY"))
}

/// Reads the variable `name`, or else its lowercase form.
fn read_variable(name: &str) -> String {
    let values = [name, &name.to_lowercase()].map(|name| std::env::var(name).unwrap_or_default());
    values
        .into_iter()
        .find(|value| !value.is_empty())
        .unwrap_or_default()
}

fn select_proxy(server: &Uri, proxy: &str, no_proxy: &str) -> anyhow::Result<Option<Uri>> {
    if proxy.is_empty() || is_loopback(server) || is_excluded(server, no_proxy) {
        return Ok(None);
    }
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    // The message omits the value, which may contain a password.
    let url = format!("{scheme}{proxy}").parse();
    Ok(Some(
        url.context("the proxy in the environment is not a URL")?,
    ))
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether the list `no_proxy` matches `server`.
fn is_excluded(server: &Uri, no_proxy: &str) -> bool {
    let default_port = match server.scheme_str() {
        Some("https") => 443,
        _ => 80,
    };
    let port_suffix = format!(":{}", server.port_u16().unwrap_or(default_port));
    // Unlike Go, the matcher knows neither ports nor the prefix `*.`.
    let mut hosts = Vec::new();
    for entry in no_proxy.split(',').map(str::trim) {
        if entry == "*" {
            return true;
        }
        let host = entry.strip_suffix(&port_suffix).unwrap_or(entry);
        hosts.push(host.trim_start_matches('*'));
    }
    let matcher = Matcher::builder().all("http://proxy").no(hosts.join(","));
    matcher.build_lossy().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn select_proxy_applies_no_proxy_as_kubectl_does() {
        for (server, no_proxy, expected_proxied) in [
            ("https://api.a.example:6443", "", true),
            ("https://api.a.example:6443", "b.example,", true),
            ("https://api.a.example:6443", ", a.example", false),
            ("https://api.a.example:6443", "*.a.example", false),
            ("https://api.a.example:6443", "a.example:6443", false),
            ("https://api.a.example:6443", "a.example:443", true),
            ("https://192.0.2.1", "192.0.2.0/24", false),
            ("https://192.0.2.1", "*", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://[::1]:6443", "", false),
        ] {
            let proxy = select_proxy(&server.parse().unwrap(), "proxy.example:3128", no_proxy);
            let expected = Uri::from_static("http://proxy.example:3128");
            let is_proxied = proxy.unwrap() == Some(expected);
            assert_eq!(is_proxied, expected_proxied, "{server} {no_proxy}");
        }
    }
}
