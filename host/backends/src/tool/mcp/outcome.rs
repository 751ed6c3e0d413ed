//! Converts the outcome of an MCP call to a JSON result or a `BackendError`.
//!
//! A server's error text is untrusted and has no schema, so it goes only to the log.

use lazaret_kernel::{BackendError, ToolRules, result_too_large};
use rmcp::ServiceError;
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, ResourceContents};
use serde_json::Value;

use super::http;
use crate::tool::endpoint::json_or_text;

pub(super) fn value_of(result: CallToolResult, log: impl Fn(&str)) -> Result<Value, BackendError> {
    let joined = |part: fn(&ContentBlock) -> Option<&str>| {
        Vec::from_iter(result.content.iter().filter_map(part)).join("\n")
    };
    if result.is_error == Some(true) {
        log(&joined(text_of));
        return Err(BackendError::Reported("it reported an error".to_owned()));
    }
    if let Some(value) = &result.structured_content {
        return Ok(value.clone());
    }
    match (joined(text_of), joined(link_of)) {
        (text, _) if result.content.iter().any(|block| text_of(block).is_some()) => {
            Ok(json_or_text(&text))
        }
        _ if result.content.is_empty() => Ok(Value::Null),
        (_, links) if !links.is_empty() => Ok(links.into()),
        _ => Err(BackendError::BadResult("its result is neither text nor JSON".to_owned())),
    }
}

fn text_of(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Text(block) => Some(&block.text),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => Some(text),
            _ => None,
        },
        _ => None,
    }
}

fn link_of(block: &ContentBlock) -> Option<&str> {
    if let ContentBlock::ResourceLink(link) = block { Some(&link.uri) } else { None }
}

pub(super) fn backend_error(
    error: &ServiceError,
    tool: &ToolRules,
    is_remote: bool,
    log: impl Fn(&str),
) -> BackendError {
    const NEVER_STARTED: [ErrorCode; 3] =
        [ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_PARAMS];
    match error {
        ServiceError::ResponseTooLarge { .. } => {
            BackendError::Unconfirmed(result_too_large(tool.max_result_size))
        }
        ServiceError::McpError(error) => {
            log(&error.message);
            match error.code {
                ErrorCode::RESOURCE_NOT_FOUND => {
                    BackendError::NotFound("its server does not have that".to_owned())
                }
                code if NEVER_STARTED.contains(&code) => {
                    BackendError::Failed("its server refused the call".to_owned())
                }
                _ => BackendError::Unconfirmed("its server went wrong".to_owned()),
            }
        }
        ServiceError::TransportSend(error)
            if let Some(backend_error) = error.error.downcast_ref().and_then(of_http) =>
        {
            backend_error
        }
        // The client ends a stream whose event is too large, and does not say why.
        ServiceError::TransportSend(_) | ServiceError::TransportClosed if is_remote => {
            let other = result_too_large(tool.max_result_size);
            BackendError::Unconfirmed(format!("the connection to its server was lost, or {other}"))
        }
        ServiceError::TransportSend(_) | ServiceError::TransportClosed => {
            BackendError::Unconfirmed("the connection to its server was lost".to_owned())
        }
        _ => BackendError::Unconfirmed("its server's answer is not MCP".to_owned()),
    }
}

fn of_http(error: &http::TransportError) -> Option<BackendError> {
    match error {
        http::TransportError::Client(error) if error.is_connect() => {
            Some(BackendError::unreachable("its server"))
        }
        http::TransportError::HttpStatus(error) => {
            let cause = format!("its server answered with HTTP {}", error.status);
            Some(BackendError::of_status(error.status, cause))
        }
        http::TransportError::SessionExpired | http::TransportError::ReinitializationFailed(_) => {
            Some(BackendError::Failed("its server does not know the session".to_owned()))
        }
        _ => None,
    }
}
