//! Sends MCP tool calls over streamable HTTP, keeping the HTTP status of each refusal.
//!
//! The MCP library's own client drops the status if the body is a JSON-RPC error, yet only the status shows
//! that a write was not made. All other messages still go through that client.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use lazaret_core::Size;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Client, Response};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::transport::streamable_http_client::{
    HttpStatusError, SseError, StreamableHttpClient, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use sse_stream::{Sse, SseStream};

use crate::http;

const SESSION_ID: &str = "mcp-session-id";

/// The size limit on the body of an error response.
const MAX_REFUSAL: Size = Size::kib(16);

pub(super) type TransportError = StreamableHttpError<reqwest::Error>;

type ExtraHeaders = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct HttpClient {
    pub(super) client: Client,
    pub(super) max_message: usize,
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: ExtraHeaders,
    ) -> Result<StreamableHttpPostResponse, TransportError> {
        let is_call = matches!(&message, ClientJsonRpcMessage::Request(it) if matches!(it.request, ClientRequest::CallToolRequest(_)));
        if !is_call {
            let mut limits = StreamableHttpResponseLimits::default();
            (limits.max_sse_event_size, limits.max_json_response_size) =
                (self.max_message, self.max_message);
            return (self.client)
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
                .await;
        }
        let request = (self.client.post(&*uri).headers(headers.into_iter().collect()))
            .header(ACCEPT, "text/event-stream, application/json")
            .header(CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(&message)?);
        let request = session.iter().fold(request, |request, id| request.header(SESSION_ID, &**id));
        let response = request.send().await?;
        match response.status().is_success() {
            true => self.answer(response).await,
            false => Err(refusal(response, session.is_some()).await),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: ExtraHeaders,
    ) -> Result<(), TransportError> {
        self.client.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: ExtraHeaders,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, TransportError> {
        let most = self.max_message;
        self.client
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, most)
            .await
    }
}

impl HttpClient {
    async fn answer(
        &self,
        mut response: Response,
    ) -> Result<StreamableHttpPostResponse, TransportError> {
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (session, max_size) = (header(SESSION_ID), self.max_message);
        let kind = header("content-type").unwrap_or_default().to_lowercase();
        if matches!(response.status().as_u16(), 202 | 204) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        if kind.starts_with("text/event-stream") {
            let mut room = Some(max_size);
            let bytes = response.bytes_stream().map(move |chunk| {
                let chunk = chunk.map_err(io::Error::other)?;
                room = room.and_then(|room| room.checked_sub(chunk.len()));
                room.map(|_| chunk).ok_or(io::Error::from(io::ErrorKind::FileTooLarge))
            });
            let events = SseStream::from_bytes_stream(bytes).boxed();
            return Ok(StreamableHttpPostResponse::Sse(events, session));
        }
        let body = http::body_within(&mut response, Size(max_size as u64)).await?;
        let body = body.ok_or(TransportError::ResponseBodyTooLarge { max_size })?;
        Ok(StreamableHttpPostResponse::Json(serde_json::from_slice(&body)?, session))
    }
}

/// Converts an error response. On `SessionExpired` the library starts a new session and resends the call.
async fn refusal(mut response: Response, had_session: bool) -> TransportError {
    let status = response.status().as_u16();
    let is_unknown_session = had_session
        && match status {
            404 => true,
            // The standard asks for a 404, but many servers on the official SDKs send this.
            400 => {
                let body = http::body_within(&mut response, MAX_REFUSAL).await.ok().flatten();
                let said = String::from_utf8_lossy(&body.unwrap_or_default()).to_lowercase();
                said.contains("session") || said.contains("not initialized")
            }
            _ => false,
        };
    if is_unknown_session {
        TransportError::SessionExpired
    } else {
        HttpStatusError::new(status, None).into()
    }
}
