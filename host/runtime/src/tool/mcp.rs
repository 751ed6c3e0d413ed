//! Tools on an MCP server, over standard input and output or over streamable HTTP.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use lazaret_core::text::excerpt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};

use super::Tool;
use super::call::{too_large, too_slow, unreachable};
use super::endpoint::{Key, json_or_text};
use super::process::Process;
use super::server::{Place, Server};
use crate::effect::{self, Mishap};
use crate::journal::Turn;
use crate::tree::Node;
use crate::{Size, Timeout, http, lock};

const MAX_LISTING_PAGES: usize = 100;

/// The connection to one server. It is made on first use, and again after it breaks.
pub(super) struct Link {
    server: Server,
    max_message: usize,
    shared: Slot,
    /// Where a read is tried alone, after the server died with several calls under way.
    spare: Slot,
    listing: tokio::sync::OnceCell<Arc<[Value]>>,
    sessions: Mutex<Vec<Weak<Session>>>,
}

type Slot = tokio::sync::Mutex<Option<Arc<Session>>>;

pub(super) struct Session {
    service: RunningService<RoleClient, ()>,
    process: Option<Process>,
    /// It takes no new call, and ends with the last of those that it has.
    is_retired: AtomicBool,
    under_way: Arc<()>,
    calls_begun: AtomicU64,
}

/// Retires a session unless its server answers. One that is stuck on a call which was given up on
/// would fail every later call.
struct Doubt<'a>(Option<&'a AtomicBool>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|is_retired| is_retired.store(true, Ordering::Relaxed));
    }
}

fn words(tool: &rmcp::model::Tool) -> Value {
    json!({
        "name": tool.name, "description": tool.description,
        "inputSchema": *tool.input_schema, "outputSchema": tool.output_schema.as_deref(),
    })
}

impl Link {
    pub(super) fn new(server: &Server, largest_result: Size) -> Self {
        Self {
            server: server.clone(),
            // A result comes twice, once of them escaped, and a list of tools needs room too.
            max_message: largest_result.bytes().saturating_mul(4).max(Size::mib(4).bytes()),
            shared: Slot::default(),
            spare: Slot::default(),
            listing: Default::default(),
            sessions: Mutex::default(),
        }
    }

    /// The error may quote the server, so it is for the operator alone.
    pub(super) async fn session(&self) -> Result<Arc<Session>, String> {
        self.session_in(&mut *self.shared.lock().await).await
    }

    /// What the server says of each tool, in the form that a pin stands for.
    pub(super) async fn listing(&self) -> Result<Arc<[Value]>, String> {
        let list = || async {
            let session = self.session().await?;
            let listing = session.service.list_all_tools_with_max_pages(MAX_LISTING_PAGES);
            match tokio::time::timeout(self.server.start_timeout, listing).await {
                Ok(Ok(listing)) => Ok(listing.items.iter().map(words).collect()),
                Ok(Err(error)) => {
                    Err(format!("it does not list its tools: {}", excerpt(&error.to_string())))
                }
                Err(_) => Err(self.too_slow_to("list its tools")),
            }
        };
        self.listing.get_or_try_init(list).await.cloned()
    }

    pub(super) async fn call(
        &self,
        session: Arc<Session>,
        turn: &Turn,
        tool: &Tool,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<Value, Mishap> {
        let node = &turn.node;
        let mut request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        if tool.effect.changes_things() {
            let meta = &mut request.meta.get_or_insert_default().0.0;
            meta.insert("lazaret/idempotency-key".to_owned(), turn.id.to_string().into());
        }
        let (result, died_in_company) = session.call(node, tool, request.clone()).await;
        drop(session);
        if !died_in_company || tool.effect.changes_things() {
            return result;
        }
        // Another call may have killed the server. A read is safe to repeat, so it need not suffer.
        let mut spare = self.spare.lock().await;
        match self.session_in(&mut spare).await {
            Ok(alone) if effect::count(node).await.is_ok() => {
                alone.call(node, tool, request).await.0
            }
            _ => result,
        }
    }

    pub(super) fn stop(&self) {
        for session in lock(&self.sessions).drain(..).filter_map(|session| session.upgrade()) {
            session.is_retired.store(true, Ordering::Relaxed);
            session.service.cancellation_token().cancel();
            session.process.iter().for_each(Process::kill);
        }
    }

    async fn session_in(&self, slot: &mut Option<Arc<Session>>) -> Result<Arc<Session>, String> {
        slot.take_if(|it| {
            it.is_retired.load(Ordering::Relaxed) || it.service.is_transport_closed()
        });
        if let Some(session) = slot {
            return Ok(session.clone());
        }
        let session = Arc::new(self.connect().await?);
        let mut sessions = lock(&self.sessions);
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(&session));
        Ok(slot.insert(session).clone())
    }

    async fn connect(&self) -> Result<Session, String> {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let (greeted, process) = match &self.server.place {
            Place::Program(program) => {
                let (process, stdout, stdin) = program.start()?;
                let transport = AsyncRwTransport::new_client(stdout, stdin)
                    .with_max_line_length(self.max_message);
                (self.greeted(().serve_with_lifecycle(transport, lifecycle)).await, Some(process))
            }
            Place::Remote { url, key } => {
                let client =
                    Key::headers(key.as_ref()).and_then(|headers| http::client(url, headers));
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                (config.max_sse_event_size, config.max_json_response_size) =
                    (self.max_message, self.max_message);
                let transport = StreamableHttpClientTransport::with_client(
                    client.map_err(|error| error.to_string())?,
                    config,
                );
                (self.greeted(().serve_with_lifecycle(transport, lifecycle)).await, None)
            }
        };
        match (greeted, process) {
            (Ok(service), process) => {
                let (is_retired, under_way, calls_begun) = Default::default();
                Ok(Session { service, process, is_retired, under_way, calls_begun })
            }
            (Err(cause), Some(process)) => Err(match process.last_words().await {
                Some(words) => format!("{cause}; its last words were: {words}"),
                None => cause,
            }),
            (Err(cause), None) => Err(cause),
        }
    }

    async fn greeted<T>(
        &self,
        greeting: impl Future<Output = Result<T, ClientInitializeError>>,
    ) -> Result<T, String> {
        let greeted = tokio::time::timeout(self.server.start_timeout, Box::pin(greeting)).await;
        greeted.map_err(|_| self.too_slow_to("start"))?.map_err(|error| {
            let cause = match &error {
                ClientInitializeError::TransportError { error, .. } => {
                    match http_error(&*error.error) {
                        Some(error) => http::root_cause(error),
                        None => excerpt(&error.error.to_string()),
                    }
                }
                other => excerpt(&other.to_string()),
            };
            format!("it does not answer as an MCP server ({cause})")
        })
    }

    fn too_slow_to(&self, act: &str) -> String {
        format!(
            "it did not {act} within its `start_timeout` of {}",
            Timeout(self.server.start_timeout)
        )
    }
}

impl Session {
    /// Also says whether the server died while it had other calls too.
    async fn call(
        &self,
        node: &Node,
        tool: &Tool,
        request: CallToolRequestParams,
    ) -> (Result<Value, Mishap>, bool) {
        let (_counted, name) = (self.under_way.clone(), request.name.clone());
        let had_company = Arc::strong_count(&self.under_way) > 2;
        let number = self.calls_begun.fetch_add(1, Ordering::Relaxed) + 1;
        let mut doubt = Doubt(Some(&self.is_retired));
        let answered =
            tokio::time::timeout(tool.timeout, self.service.call_tool_once(request)).await;
        let had_company = had_company || self.calls_begun.load(Ordering::Relaxed) != number;

        let has_died = matches!(
            answered,
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)))
        );
        doubt.0.take_if(|_| !has_died && answered.is_ok());
        drop(doubt);
        let log = |text: &str| node.log(&name, &excerpt(text));
        let result = match answered {
            Ok(Ok(CallToolResponse::Complete(result))) => value_of(result, log),
            Ok(Ok(_)) => Err(Mishap::Unconfirmed(
                "its server wants input or polling, and gets neither".to_owned(),
            )),
            Ok(Err(error)) => Err(mishap(&error, tool, self.process.is_none(), log)),
            Err(_) => Err(too_slow(tool.timeout)),
        };
        (result, has_died && had_company && self.process.is_some())
    }
}

/// A server's own words about an error are untrusted and have no schema, so they go to the log alone.
fn value_of(result: CallToolResult, log: impl Fn(&str)) -> Result<Value, Mishap> {
    let texts: Vec<_> =
        result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
    if result.is_error == Some(true) {
        log(&texts.join(" "));
        return Err(Mishap::Failed("it reported an error".to_owned()));
    }
    match result.structured_content {
        Some(value) => Ok(value),
        None if texts.len() == result.content.len() => Ok(json_or_text(&texts.join("\n"))),
        None => Err(Mishap::BadResult("its result is neither text nor JSON".to_owned())),
    }
}

fn mishap(error: &ServiceError, tool: &Tool, is_remote: bool, log: impl Fn(&str)) -> Mishap {
    const NOT_TAKEN_UP: [ErrorCode; 3] =
        [ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_PARAMS];
    match error {
        ServiceError::ResponseTooLarge { .. } => {
            Mishap::Unconfirmed(too_large(tool.max_result_size))
        }
        ServiceError::McpError(error) => {
            log(&error.message);
            match NOT_TAKEN_UP.contains(&error.code) {
                true => Mishap::Failed("its server refused the call".to_owned()),
                false => Mishap::Unconfirmed("its server went wrong".to_owned()),
            }
        }
        ServiceError::TransportSend(error)
            if http_error(&*error.error).is_some_and(reqwest::Error::is_connect) =>
        {
            unreachable("its server")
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

fn http_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a reqwest::Error> {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>()? {
        StreamableHttpError::Client(error) => Some(error),
        _ => None,
    }
}
