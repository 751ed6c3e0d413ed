//! Owns the config's MCP servers, and connects each tool to its backend.

use std::collections::BTreeMap;
use std::sync::Arc;

use lazaret_core::{Error, Size};
use lazaret_engine::try_blocking;
use lazaret_kernel::{ToolBackend, ToolRules};
use serde_json::Value;

use super::connected::{ConnectedTool, Route};
use super::mcp::Link;
use super::{Server, Tool, ToolSource, listing};

/// A server is started when a tool first needs it, and stopped when this is dropped.
pub struct Servers(BTreeMap<String, Arc<Link>>);

impl Servers {
    pub fn new(servers: &BTreeMap<String, Server>, tools: &BTreeMap<String, Tool>) -> Arc<Self> {
        let link = |(name, server): (&String, _)| {
            let tools = tools.values().filter(|tool| tool.server() == Some(name));
            let largest = tools.map(|tool| tool.rules.max_result_size).max().unwrap_or(Size(0));
            (name.clone(), Arc::new(Link::new(server, largest)))
        };
        Arc::new(Self(servers.iter().map(link).collect()))
    }

    /// Stops every server, and blocks until they have exited.
    pub fn stop(&self) {
        self.0.values().for_each(|link| link.stop());
        self.0.values().for_each(|link| link.block_until_stopped());
    }

    /// A tool's definition as its MCP server lists it, if the operator has pinned the tool.
    pub async fn pinned_words(&self, own_name: &str, tool: &Tool) -> Result<Option<Value>, Error> {
        let ToolSource::Mcp { server, name, pin: Some(pin) } = &tool.source else {
            return Ok(None);
        };
        let (_, listing) = self.listing(server).await?;
        listing::pinned_words(&listing, name, pin).map(Some).map_err(under(own_name))
    }

    /// Reads a tool's key, or starts its server. A pinned definition fills in what the tool's rules leave
    /// out.
    pub async fn connect(
        self: &Arc<Self>,
        own_name: &str,
        tool: &Tool,
    ) -> Result<(ToolRules, Box<dyn ToolBackend>), Error> {
        let Tool { source, mut rules } = tool.clone();
        let route = match source {
            ToolSource::Reply => {
                return Err(under(own_name)(Error::new("a reply needs its mailbox")));
            }
            ToolSource::Function(function) => Route::Function(function),
            ToolSource::Http(endpoint) => {
                let connected = try_blocking(|| endpoint.connect()).await;
                Route::Http(Box::new(connected.map_err(under(own_name))?))
            }
            ToolSource::Mcp { server, name, pin } => {
                let (link, listing) = self.listing(&server).await?;
                listing::fill_in(&mut rules, &listing, &name, pin.as_deref())
                    .map_err(under(own_name))?;
                Route::Mcp { link: link.clone(), name }
            }
        };
        let (name, _servers) = (own_name.to_owned(), self.clone());
        Ok((rules.clone(), Box::new(ConnectedTool { name, rules, route, _servers })))
    }

    async fn listing(&self, server: &str) -> Result<(&Arc<Link>, Arc<[Value]>), Error> {
        let fault = |cause: &str| Error::new(format_args!("[servers.{server}]: {cause}"));
        let link = self.0.get(server).ok_or_else(|| fault("it is not defined"))?;
        Ok((link, link.listing().await.map_err(|cause| fault(&cause))?))
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.stop();
    }
}

fn under(tool: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(format_args!("[tools.{tool}]: {error}"))
}
