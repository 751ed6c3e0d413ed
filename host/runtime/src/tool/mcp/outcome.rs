//! What came of a call to an MCP server: its result as JSON, or what went wrong.
//!
//! A server's own words about an error are untrusted and have no schema, so they go to the log alone.

use rmcp::ServiceError;
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, ResourceContents};
use serde_json::Value;

use super::http;
use crate::effect::Mishap;
use crate::tool::Tool;
use crate::tool::call::{too_large, unreachable};
use crate::tool::endpoint::json_or_text;

pub(super) fn value_of(result: CallToolResult, log: impl Fn(&str)) -> Result<Value, Mishap> {
    let joined = |part: fn(&ContentBlock) -> Option<&str>| {
        Vec::from_iter(result.content.iter().filter_map(part)).join("\n")
    };
    if result.is_error == Some(true) {
        log(&joined(text_of));
        return Err(Mishap::Failed("it reported an error".to_owned()));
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
        _ => Err(Mishap::BadResult("its result is neither text nor JSON".to_owned())),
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

pub(super) fn mishap(
    error: &ServiceError,
    tool: &Tool,
    is_remote: bool,
    log: impl Fn(&str),
) -> Mishap {
    const NOT_TAKEN_UP: [ErrorCode; 3] =
        [ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_PARAMS];
    match error {
        ServiceError::ResponseTooLarge { .. } => {
            Mishap::Unconfirmed(too_large(tool.max_result_size))
        }
        ServiceError::McpError(error) => {
            log(&error.message);
            match error.code {
                ErrorCode::RESOURCE_NOT_FOUND => {
                    Mishap::NotFound("its server does not have that".to_owned())
                }
                code if NOT_TAKEN_UP.contains(&code) => {
                    Mishap::Failed("its server refused the call".to_owned())
                }
                _ => Mishap::Unconfirmed("its server went wrong".to_owned()),
            }
        }
        ServiceError::TransportSend(error)
            if let Some(mishap) = error.error.downcast_ref().and_then(of_http) =>
        {
            mishap
        }
        // The client ends a stream whose event is too large, and does not say why.
        ServiceError::TransportSend(_) | ServiceError::TransportClosed if is_remote => {
            let other = too_large(tool.max_result_size);
            Mishap::Unconfirmed(format!("the connection to its server was lost, or {other}"))
        }
        ServiceError::TransportSend(_) | ServiceError::TransportClosed => {
            Mishap::Unconfirmed("the connection to its server was lost".to_owned())
        }
        _ => Mishap::Unconfirmed("its server's answer is not MCP".to_owned()),
    }
}

fn of_http(error: &http::Error) -> Option<Mishap> {
    match error {
        http::Error::Client(error) if error.is_connect() => Some(unreachable("its server")),
        http::Error::HttpStatus(error) => {
            let cause = format!("its server answered with HTTP {}", error.status);
            Some(Mishap::of_status(error.status, cause))
        }
        http::Error::SessionExpired | http::Error::ReinitializationFailed(_) => {
            Some(Mishap::Failed("its server does not know the session".to_owned()))
        }
        _ => None,
    }
}
