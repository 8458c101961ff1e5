//! Finds the cluster and its user in the same way as kubectl.
//!
//! kube parses and merges the files. Its conversion to a [`Config`] is not used, because it takes a
//! blank field for a value, and rejects `NO_PROXY` lists that kubectl accepts.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use hyper::Uri;
use kube::config::{AuthInfo, Cluster, Config, Kubeconfig};

use super::proxy::find_environment_proxy;
use crate::encoding;

/// Loads the client config for `context`, or for the current context if it is `None`.
///
/// The config comes from `kubeconfig`, or else from the files in `KUBECONFIG`, or else from the
/// default file. If none of them selects a context, it comes from the pod's service account.
pub(super) fn load_config(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<Config> {
    let files = match kubeconfig {
        Some(file) => vec![file.into()],
        None => list_default_files(),
    };
    let mut merged = Kubeconfig::default();
    for file in files {
        let mut next = read_file(&file)?;
        next.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(next)?;
    }
    if let Some(name) = context.or(merged.current_context.as_deref()) {
        return convert_context(&merged, name);
    }
    if kubeconfig.is_some() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
        bail!("no kubeconfig file sets `current-context`");
    }
    let mut config = Config::incluster().context("cannot use the pod's service account")?;
    config.proxy_url = find_environment_proxy(&config.cluster_url)?;
    Ok(config)
}

/// Lists the files in `KUBECONFIG`, or else the default file. Missing files are skipped.
fn list_default_files() -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = match std::env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
        _ => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| file.exists());
    files
}

fn read_file(file: &Path) -> anyhow::Result<Kubeconfig> {
    // kube resolves relative paths against the directory in the path that it is given.
    Kubeconfig::read_from(std::path::absolute(file)?).map_err(|error| {
        // The following lines of a syntax error quote the file, which contains credentials.
        let message = error.to_string();
        let first_line = message.lines().next().unwrap_or_default();
        anyhow::anyhow!("{}: {first_line}", file.display())
    })
}

fn convert_context(kubeconfig: &Kubeconfig, name: &str) -> anyhow::Result<Config> {
    let context = kubeconfig
        .contexts
        .iter()
        .find(|context| context.name == name)
        .and_then(|named| named.context.as_ref())
        .with_context(|| format!("the context `{name}` does not exist"))?;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|cluster| cluster.name == context.cluster)
        .and_then(|named| named.cluster.as_ref())
        .with_context(|| format!("the cluster `{}` does not exist", context.cluster))?;
    let user = kubeconfig
        .auth_infos
        .iter()
        .find(|user| Some(&user.name) == context.user.as_ref())
        .and_then(|named| named.auth_info.clone());
    let mut user = user.unwrap_or_default();
    if let Some(plugin) = &mut user.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some(cluster.try_into()?);
    }

    let root_certificates = load_root_certificates(cluster)?;
    let accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    let has_tls_settings = root_certificates.is_some()
        || accept_invalid_certs
        || user.client_certificate.is_some()
        || user.client_certificate_data.is_some();
    let default_scheme = if has_tls_settings { "https" } else { "http" };
    let mut config = Config::new(parse_server(cluster, default_scheme)?);
    if let Some(namespace) = get_nonblank(&context.namespace) {
        config.default_namespace = namespace.into();
    }
    config.root_cert = root_certificates;
    config.accept_invalid_certs = accept_invalid_certs;
    config.tls_server_name = get_nonblank(&cluster.tls_server_name).map(String::from);
    config.proxy_url = match get_nonblank(&cluster.proxy_url) {
        Some(url) => Some(url.parse().context("`proxy-url` is not a URL")?),
        None => find_environment_proxy(&config.cluster_url)?,
    };
    config.auth_info = match config.cluster_url.scheme_str() {
        Some("https") => user,
        // kubectl never sends credentials without TLS.
        _ => AuthInfo {
            impersonate: user.impersonate,
            impersonate_groups: user.impersonate_groups,
            ..AuthInfo::default()
        },
    };
    Ok(config)
}

fn parse_server(cluster: &Cluster, default_scheme: &str) -> anyhow::Result<Uri> {
    let server = get_nonblank(&cluster.server).context("the cluster has no `server`")?;
    let url = if server.contains("://") {
        server.parse::<Uri>()
    } else {
        format!("{default_scheme}://{server}").parse()
    };
    match url {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none() => {
            Ok(url)
        }
        _ => bail!("`server: {server}` is not an HTTP or HTTPS URL"),
    }
}

/// Returns the DER certificates of the cluster's authority, or `None` for those of the system.
fn load_root_certificates(cluster: &Cluster) -> anyhow::Result<Option<Vec<Vec<u8>>>> {
    let bundle = if let Some(data) = get_nonblank(&cluster.certificate_authority_data) {
        encoding::from_base64(data.as_bytes())
            .context("`certificate-authority-data` is not base64")?
    } else if let Some(file) = get_nonblank(&cluster.certificate_authority) {
        std::fs::read(file).with_context(|| format!("cannot read {file}"))?
    } else {
        return Ok(None);
    };
    let mut blocks = pem::parse_many(bundle).context("the certificate authority is not PEM")?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    Ok(Some(
        blocks.into_iter().map(pem::Pem::into_contents).collect(),
    ))
}

fn get_nonblank(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn convert_context_defaults_scheme_and_sends_credentials_only_over_tls() {
        for (cluster, expected_url, expected_token) in [
            (
                "server: 'https://localhost/a'",
                Some("https://localhost/a"),
                true,
            ),
            (
                "server: 'http://localhost:1'",
                Some("http://localhost:1/"),
                false,
            ),
            ("server: 'localhost:1'", Some("http://localhost:1/"), false),
            (
                "server: 'localhost:1', insecure-skip-tls-verify: true",
                Some("https://localhost:1/"),
                true,
            ),
            ("server: 'ftp://localhost'", None, false),
            ("server: ''", None, false),
        ] {
            let kubeconfig = Kubeconfig::from_yaml(&format!(
                "{{clusters: [{{name: c, cluster: {{{cluster}}}}}], \
                 users: [{{name: u, user: {{token: t}}}}], \
                 contexts: [{{name: c, context: {{cluster: c, user: u, namespace: ''}}}}]}}"
            ));
            let config = convert_context(&kubeconfig.unwrap(), "c").ok();
            let url = config.as_ref().map(|config| config.cluster_url.to_string());
            assert_eq!(url.as_deref(), expected_url, "{cluster}");
            if let Some(config) = config {
                assert_eq!(
                    config.auth_info.token.is_some(),
                    expected_token,
                    "{cluster}"
                );
                assert_eq!(config.default_namespace, "default");
            }
        }
    }
}
