//! Turns a kubeconfig user's token file or credential plugin into a token or a certificate.
//!
//! kube would run a plugin three times for each client, never renew a token that has no expiry, and
//! keep the line break at the end of a token file. So it is only given the result.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use crate::encoding;

/// How long the content of a token file is used before the file is read again.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

/// A user whose credentials are all inline.
pub(super) struct Credentials {
    pub user: AuthInfo,
    /// `None` if they are valid until the server rejects them.
    pub expiry: Option<Timestamp>,
}

/// The output of a credential plugin.
#[derive(Deserialize)]
struct ExecCredential {
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    expiration_timestamp: Option<String>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Reads the token file of `user`, or runs its plugin. This blocks.
pub(super) fn resolve_credentials(mut user: AuthInfo) -> anyhow::Result<Credentials> {
    let mut expiry = None;
    let plugin = user.exec.take();
    if let Some(file) = user.token_file.take() {
        match std::fs::read_to_string(&file) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => bail!("cannot read the token file {file}: {error}"),
        }
        expiry = Some(Timestamp::now() + TOKEN_FILE_LIFETIME);
    }
    if let Some(plugin) = plugin
        && user.token.is_none()
    {
        let status = run_plugin(&plugin)?;
        user.token = status.token.map(Into::into);
        if let Some(certificate) = status.client_certificate_data
            && let Some(key) = status.client_key_data
        {
            user.client_certificate_data = Some(encoding::to_base64(certificate.as_bytes()));
            user.client_key_data = Some(encoding::to_base64(key.as_bytes()).into());
        }
        if let Some(timestamp) = status.expiration_timestamp {
            let parsed = timestamp.parse();
            expiry = Some(parsed.context("the plugin's `expirationTimestamp` is invalid")?);
        }
    }
    check_token(&user)?;
    Ok(Credentials { user, expiry })
}

/// Rejects a token that cannot be sent in a header, on which kube would panic.
fn check_token(user: &AuthInfo) -> anyhow::Result<()> {
    let fields = serde_json::to_value(user)?;
    let token = fields["token"].as_str().unwrap_or_default();
    ensure!(
        !token.contains(char::is_control),
        "the token contains a line break or another control character"
    );
    Ok(())
}

fn run_plugin(plugin: &ExecConfig) -> anyhow::Result<ExecStatus> {
    let program = plugin.command.as_ref().context("`exec` has no `command`")?;
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten());
    for variable in plugin.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stderr(Stdio::inherit());
    if is_interactive {
        command.stdin(Stdio::inherit());
    }
    let output = command
        .output()
        .with_context(|| match &plugin.install_hint {
            Some(hint) => format!(
                "cannot run the credential plugin {program} ({})",
                hint.trim()
            ),
            None => format!("cannot run the credential plugin {program}"),
        })?;
    ensure!(
        output.status.success(),
        "the credential plugin {program} failed with {}",
        output.status
    );
    // The parser's message is omitted, because it can quote the credentials.
    let credential = serde_json::from_slice::<ExecCredential>(&output.stdout).ok();
    let status = credential.map(|credential| credential.status);
    status.with_context(|| format!("the credential plugin {program} printed no ExecCredential"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolve_credentials_prefers_trimmed_token_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "from-file\n").unwrap();
        for (user, expected) in [
            (
                json!({"token": "inline", "tokenFile": file.path()}),
                Some("from-file"),
            ),
            (
                json!({"token": "inline", "tokenFile": "absent"}),
                Some("inline"),
            ),
            (json!({"tokenFile": "absent"}), None),
            (json!({"token": "two\nlines"}), None),
        ] {
            let result = resolve_credentials(serde_json::from_value(user.clone()).unwrap());
            let token = result
                .ok()
                .map(|resolved| json!(resolved.user)["token"].take());
            assert_eq!(token, expected.map(Into::into), "{user}");
        }
    }
}
