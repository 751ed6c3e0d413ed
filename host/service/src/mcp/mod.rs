//! `lazaret mcp`, and `/mcp` under `lazaret serve`: each agent as a tool.

mod tool;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use lazaret::Report;
use lazaret::front::Narrowing;
use lazaret_core::text::excerpt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use self::tool::{AgentTool, Arguments};
use crate::refusal::{Kind, Refusal};
use crate::service::{LiveRun, Phase, Request, State};
use crate::spec::no_input;
use crate::tenant::Tenant;
use crate::{Service, Upload};

const BETWEEN_NOTICES: Duration = Duration::from_secs(1);

const INSTRUCTIONS: &str = "Each tool has a sandboxed agent read untrusted files for you, and gives back checked \
    data. Use one instead of opening a stranger's file yourself.";

/// One tenant's tools.
#[derive(Clone)]
pub(crate) struct Server {
    service: Arc<Service>,
    tenant: Arc<Tenant>,
    tools: Arc<BTreeMap<String, AgentTool>>,
}

/// Serves one client on standard input and output, until it disconnects or `signal` completes.
pub async fn over_stdio(service: Arc<Service>, signal: impl Future) -> anyhow::Result<()> {
    let server = Server::new(&service, service.tenants.first().context("there is no tenant")?);
    let serving = async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(session) => drop(session.waiting().await),
            Err(_) => {
                tracing::warn!("the client left before a session began, or did not speak MCP")
            }
        }
    };
    tokio::select! {
        () = serving => {}
        _ = signal => {}
    }
    service.cancel_all().await;
    Ok(())
}

impl Server {
    /// Agents that need a schema from the caller are left out, since a tool must advertise its output schema.
    pub(crate) fn new(service: &Arc<Service>, tenant: &Arc<Tenant>) -> Self {
        let tools = tenant.agents.iter().filter(|(_, outline)| !outline.needs_schema()).map(
            |(name, outline)| {
                let shows_text = service.settings.mcp.text.contains(name);
                (name.clone(), AgentTool::new(name, outline, shows_text, &tenant.folders))
            },
        );
        Self { service: service.clone(), tenant: tenant.clone(), tools: Arc::new(tools.collect()) }
    }

    async fn run(
        &self,
        agent: &str,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Arc<Report>, Refusal> {
        let Arguments { paths, text, input } = serde_json::from_value(arguments)
            .map_err(|error| Kind::InvalidInput.because(excerpt(&error.to_string())))?;
        let (mut reservation, limit) =
            (self.tenant.capacity.reservation()?, self.tenant.agent(agent)?.input_size());
        let (tenant, source) = (self.tenant.clone(), paths.first().cloned());
        let reading = tokio::task::spawn_blocking(move || {
            Ok((tenant.folders.read(&paths, limit, &mut reservation)?, reservation))
        });
        let (mut documents, reservation) = reading.await.map_err(|_| Refusal::stopping())??;
        documents.extend(text.map(|text| ("-".to_owned(), text.into_bytes())));

        let input = input.unwrap_or_else(no_input);
        let request = Request {
            agent: agent.to_owned(),
            upload: Upload { source: source.unwrap_or_else(|| "-".to_owned()), documents },
            // The input is untrusted, since the calling model may have read anything.
            narrowing: Narrowing { distrusts_input: input != no_input(), ..Narrowing::default() },
            input,
            output_schema: None,
            model: None,
            key: None,
            wants_id: false,
        };
        let live = self.service.start(&self.tenant, reservation, request)?;
        let _if_dropped = live.cancellation.clone().drop_guard();
        tokio::select! {
            report = self.service.result_of(&live) => return report,
            () = context.ct.cancelled() => live.cancellation.cancel(),
            Some(()) = self.tell_progress(&live, context) => {}
        }
        self.service.result_of(&live).await
    }

    /// Sends progress notifications. Returns `None` when the run ends, or if the client did not ask for any.
    async fn tell_progress(
        &self,
        live: &LiveRun,
        context: &RequestContext<RoleServer>,
    ) -> Option<()> {
        let (token, started) = (context.meta.get_progress_token()?, Instant::now());
        live.accepted().await.ok()?;
        loop {
            let State::Pending(pending) = self.service.state(&self.tenant, live.id).await.ok()?
            else {
                return None;
            };
            let message = match (pending.status, pending.children_started) {
                (Phase::Queued, _) => "queued".to_owned(),
                (Phase::Running, 0) => "running".to_owned(),
                (Phase::Running, all) => {
                    format!("running; {} of {all} children have ended", pending.children_ended)
                }
            };
            let notice =
                ProgressNotificationParam::new(token.clone(), started.elapsed().as_secs_f64());
            context.peer.notify_progress(notice.with_message(message)).await.ok()?;
            tokio::time::sleep(BETWEEN_NOTICES).await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lazaret", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools.values().map(|tool| tool.advertised.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || {
            ErrorData::invalid_params(format!("there is no tool `{}`", excerpt(&call.name)), None)
        };
        let tool = self.tools.get(&*call.name).ok_or_else(unknown)?;
        let result =
            match self.run(&call.name, call.arguments.unwrap_or_default().into(), &context).await {
                Ok(report) => tool.result(&report),
                Err(refusal) => {
                    self.service.metrics.count_refusal(refusal.kind.code());
                    CallToolResult::error(vec![ContentBlock::text(tool.refusal(refusal))])
                }
            };
        Ok(result.into())
    }
}
