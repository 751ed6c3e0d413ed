//! Tools on an MCP server, over standard input and output or over streamable HTTP.

mod http;
mod outcome;
mod process;
mod shutdown;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use lazaret_core::{Size, Timeout, excerpt, lock};
use lazaret_kernel::{BackendError, Permit, ToolRules};
use rmcp::model::{CallToolRequestParams, CallToolResponse, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};

use self::http::HttpClient;
use self::outcome::{backend_error, value_of};
use self::process::Process;
use self::shutdown::Shutdowns;
use super::Server;
use super::connected::too_slow;
use super::server::Transport;

const MAX_LISTING_PAGES: usize = 100;

/// The connection to one server. It is made on first use, and again after it breaks.
pub(super) struct Link {
    server: Server,
    max_message: usize,
    shared: Slot,
    /// A second session for retrying a read on its own, after the server died with several calls in flight.
    spare: Slot,
    listing: tokio::sync::OnceCell<Arc<[Value]>>,
    sessions: Mutex<Vec<Weak<Session>>>,
    stopping: Shutdowns,
    /// Whether the server needs the older `initialize` handshake, because it fails on `server/discover`.
    uses_old_handshake: AtomicBool,
}

type Slot = tokio::sync::Mutex<Option<Arc<Session>>>;

pub(super) struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Process>,
    /// A retired session takes no new calls, and closes when its last call ends.
    is_retired: AtomicBool,
    under_way: Arc<()>,
    calls_begun: AtomicU64,
}

enum NoSession {
    /// The session failed in a way that retrying with the older handshake would not fix.
    NotStarted(String),
    /// The server's process started, but did not complete the handshake.
    Unanswered(String),
}

/// Retires a session unless its server answers the call. A server that is stuck on an abandoned call would
/// fail every later one.
struct RetireOnDrop<'a>(Option<&'a AtomicBool>);

impl Drop for RetireOnDrop<'_> {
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
            // A result can arrive twice, as JSON and as escaped text. The list of tools needs room too.
            max_message: largest_result.bytes().saturating_mul(4).max(Size::mib(4).bytes()),
            shared: Slot::default(),
            spare: Slot::default(),
            listing: Default::default(),
            sessions: Mutex::default(),
            stopping: Shutdowns::default(),
            uses_old_handshake: false.into(),
        }
    }

    /// Returns the shared session, connecting if needed. Errors may quote the server: show only the operator.
    pub(super) async fn session(&self) -> Result<Arc<Session>, String> {
        self.session_in(&mut *self.shared.lock().await).await
    }

    /// The server's tool definitions, in the form that a pin hashes.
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
        permit: &Permit,
        tool: &ToolRules,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<Value, BackendError> {
        let mut request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        if tool.effect.changes_things() {
            let meta = &mut request.meta.get_or_insert_default().0.0;
            meta.insert("lazaret/idempotency-key".to_owned(), permit.call_id().to_string().into());
        }
        let (result, died_with_other_calls) = session.call(permit, tool, request.clone()).await;
        drop(session);
        if !died_with_other_calls || tool.effect.changes_things() {
            return result;
        }
        // Another call may have killed the server. A read is safe to repeat, so retry it on its own.
        let mut spare = self.spare.lock().await;
        match self.session_in(&mut spare).await {
            Ok(alone) if permit.count_retry().await.is_ok() => {
                alone.call(permit, tool, request).await.0
            }
            _ => result,
        }
    }

    /// Begins to stop the server's processes, without waiting.
    pub(super) fn stop(&self) {
        for session in lock(&self.sessions).drain(..).filter_map(|session| session.upgrade()) {
            session.is_retired.store(true, Ordering::Relaxed);
            session.service.cancellation_token().cancel();
            session.process.iter().for_each(Process::stop);
        }
    }

    pub(super) fn block_until_stopped(&self) {
        self.stopping.block();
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
        // Wait for the previous process to exit, so that the new one sees everything it saved.
        self.stopping.wait().await;
        let uses_old_handshake = self.uses_old_handshake.load(Ordering::Relaxed);
        let mut connected = self.handshake(uses_old_handshake).await;
        // Servers on some SDKs exit or hang when they get a method that they do not know.
        if !uses_old_handshake && matches!(connected, Err(NoSession::Unanswered(_))) {
            connected = self.handshake(true).await;
            self.uses_old_handshake.store(connected.is_ok(), Ordering::Relaxed);
        }
        connected.map_err(|(NoSession::Unanswered(cause) | NoSession::NotStarted(cause))| cause)
    }

    async fn handshake(&self, uses_old_handshake: bool) -> Result<Session, NoSession> {
        let mut client = ClientConfig::default();
        let mut lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        if uses_old_handshake {
            (client.protocol_version, lifecycle) =
                (ProtocolVersion::V_2025_11_25, ClientLifecycleMode::Initialize);
        }
        let max_message = self.max_message;
        let (service, process) = match &self.server.place {
            Transport::Program(program) => {
                let (process, stdout, stdin) =
                    Process::start(program, &self.stopping).map_err(NoSession::NotStarted)?;
                let transport =
                    AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(max_message);
                (
                    self.within_start_timeout(client.serve_with_lifecycle(transport, lifecycle))
                        .await,
                    Some(process),
                )
            }
            Transport::Remote { url, headers } => {
                let http = headers.with_key().and_then(|headers| crate::http::client(url, headers));
                let http = http.map_err(|error| NoSession::NotStarted(error.to_string()))?;
                let transport = StreamableHttpClientTransport::with_client(
                    HttpClient { client: http, max_message },
                    StreamableHttpClientTransportConfig::with_uri(url.as_str()),
                );
                (
                    self.within_start_timeout(client.serve_with_lifecycle(transport, lifecycle))
                        .await,
                    None,
                )
            }
        };
        match (service, process) {
            (Ok(service), process) => {
                let (is_retired, under_way, calls_begun) = Default::default();
                Ok(Session { service, process, is_retired, under_way, calls_begun })
            }
            (Err(cause), Some(process)) => {
                Err(NoSession::Unanswered(match process.last_stderr_line().await {
                    Some(words) => format!("{cause}; its last words were: {words}"),
                    None => cause,
                }))
            }
            (Err(cause), None) => Err(NoSession::NotStarted(cause)),
        }
    }

    async fn within_start_timeout<T>(
        &self,
        greeting: impl Future<Output = Result<T, ClientInitializeError>>,
    ) -> Result<T, String> {
        let started = tokio::time::timeout(self.server.start_timeout, Box::pin(greeting)).await;
        started.map_err(|_| self.too_slow_to("start"))?.map_err(|error| {
            let cause = match &error {
                ClientInitializeError::TransportError { error, .. } => {
                    match error.error.downcast_ref() {
                        Some(http::TransportError::Client(error)) => crate::http::root_cause(error),
                        _ => excerpt(&error.error.to_string()),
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
    /// Makes one call. The flag is true if the server died while it also had other calls.
    async fn call(
        &self,
        permit: &Permit,
        tool: &ToolRules,
        request: CallToolRequestParams,
    ) -> (Result<Value, BackendError>, bool) {
        let (_counted, name) = (self.under_way.clone(), request.name.clone());
        let had_concurrent_calls = Arc::strong_count(&self.under_way) > 2;
        let number = self.calls_begun.fetch_add(1, Ordering::Relaxed) + 1;
        let mut doubt = RetireOnDrop(Some(&self.is_retired));
        let answered =
            tokio::time::timeout(tool.timeout, self.service.call_tool_once(request)).await;
        let had_concurrent_calls =
            had_concurrent_calls || self.calls_begun.load(Ordering::Relaxed) != number;

        let has_died = matches!(
            answered,
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)))
        );
        doubt.0.take_if(|_| !has_died && answered.is_ok());
        drop(doubt);
        let log = |text: &str| permit.log(&name, &excerpt(text));
        let result = match answered {
            Ok(Ok(CallToolResponse::Complete(result))) => value_of(result, log),
            Ok(Ok(_)) => Err(BackendError::Unconfirmed(
                "its server wants input or polling, and gets neither".to_owned(),
            )),
            Ok(Err(error)) => Err(backend_error(&error, tool, self.process.is_none(), log)),
            Err(_) => Err(too_slow(tool.timeout)),
        };
        (result, has_died && had_concurrent_calls && self.process.is_some())
    }
}
