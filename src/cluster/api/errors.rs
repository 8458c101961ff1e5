//! Converts the failure of a request to a [`Diagnostic`].

use std::fmt::Display;

use hyper::StatusCode;
use kube::core::Status;

use super::transport::CredentialError;
use crate::diagnostic::{Diagnostic, DiagnosticKind, format_name_list};

/// Whether an error may include the server's message, which quotes the rejected values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Redaction {
    ShowValues,
    HideValues,
}

/// Describes a request for its error message.
pub(super) struct RequestContext<'a> {
    /// The verb phrase that follows "cannot", such as `read ConfigMap shop/settings`.
    pub action: String,
    pub cluster_url: &'a dyn Display,
    pub redaction: Redaction,
}

/// Builds the error for the request that `context` describes.
pub(super) fn build_request_error(error: kube::Error, context: &RequestContext) -> Diagnostic {
    let error = match error {
        // A 5xx status is not reported as unreachable, because the server also responds with 500
        // to an object that does not match its schema.
        kube::Error::Api(status) => return build_status_error(&status, context),
        kube::Error::Service(cause) if cause.is::<CredentialError>() => {
            return build_config_error(cause);
        }
        kube::Error::SerdeError(_) => {
            let message = format!("cannot {}: the response is not valid JSON", context.action);
            return Diagnostic::error(message).with_kind(DiagnosticKind::Io);
        }
        error => error,
    };
    let message = format!(
        "cannot {}: the cluster at {} is unreachable: {}",
        context.action,
        context.cluster_url,
        format_root_cause(error)
    );
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Io)
        .with_help("check the kubeconfig context and the network connection")
}

/// Builds the error for a kubeconfig or credentials that cannot be used.
pub(super) fn build_config_error(cause: impl Display) -> Diagnostic {
    let message = format!("cannot configure the cluster connection: {cause:#}");
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Io)
        .with_help("check `--kubeconfig`, `--context` and KUBECONFIG")
}

/// Formats the innermost cause of an error from `kube`.
///
/// `{:#}` would repeat the cause, because each of kube's errors also prints its own source.
pub fn format_root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}

/// Returns the HTTP status of the server's response among the causes of `error`.
pub fn find_status_code(error: &anyhow::Error) -> Option<StatusCode> {
    let status = error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status),
        _ => cause.downcast_ref::<Box<Status>>(),
    });
    StatusCode::from_u16(status?.code).ok()
}

fn build_status_error(status: &Status, context: &RequestContext) -> Diagnostic {
    let action = &context.action;
    let reason = match StatusCode::from_u16(status.code) {
        Ok(StatusCode::UNAUTHORIZED) => "unauthorized",
        Ok(StatusCode::FORBIDDEN) => "forbidden",
        _ if context.redaction == Redaction::HideValues => {
            return build_redacted_error(action, status);
        }
        _ => {
            let message = format!("cannot {action}: {}", status.message);
            return Diagnostic::error(message).with_kind(DiagnosticKind::Io);
        }
    };
    let mut error = Diagnostic::error(format!("cannot {action}: {reason}"))
        .with_kind(DiagnosticKind::Io)
        .with_help("check the credentials and their RBAC roles");
    // An admission policy also responds with 403, and may quote the object.
    if context.redaction == Redaction::ShowValues {
        error = error.with_note(status.message.as_str());
    }
    error
}

/// Reports only the code and the field names of `status`.
fn build_redacted_error(action: &str, status: &Status) -> Diagnostic {
    let field_names = status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .map(|cause| &cause.field);
    let message = format!(
        "cannot {action}: the server rejected the request with status {}",
        status.code
    );
    let note = format!(
        "the server's message is hidden because it may contain Secret data; rejected fields: {}",
        format_name_list(field_names)
    );
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Io)
        .with_note(note)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Diagnostics;

    #[test]
    fn build_status_error_hides_server_message_on_request() {
        for code in [403, 422] {
            for redaction in [Redaction::ShowValues, Redaction::HideValues] {
                let context = RequestContext {
                    action: "patch Secret db".into(),
                    cluster_url: &"https://cluster.invalid/",
                    redaction,
                };
                let status = Status::failure("invalid value hunter2", "Invalid").with_code(code);
                let text = Diagnostics::from(build_status_error(&status, &context)).to_string();
                let expected_visible = redaction == Redaction::ShowValues;
                assert_eq!(text.contains("hunter2"), expected_visible, "{text}");
            }
        }
    }

    #[test]
    fn format_root_cause_omits_wrapping_errors() {
        let error = kube::Error::ReadEvents(std::io::Error::other("connection reset"));
        assert_eq!(format_root_cause(error), "connection reset");
    }
}
