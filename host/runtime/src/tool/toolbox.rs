//! The tools that are ready to be called, and the servers behind them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use lazaret_core::capability::Kind;
use lazaret_core::schema::{Classes, OrderedJson};
use lazaret_core::text::{excerpt, listed, suggestion};
use serde_json::Value;

use super::endpoint::Connected;
use super::listing;
use super::mcp::Link;
use super::{Function, Tool, ToolSource};
use crate::{Config, Error, Schema, Size, lock};

/// With any of these beside it, `properties` is not the whole list of arguments.
const OTHER_SOURCES: [&str; 10] = [
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
];

pub(crate) struct Toolbox {
    links: BTreeMap<String, Arc<Link>>,
    ready: Mutex<HashMap<String, Arc<ReadyTool>>>,
}

/// A tool whose schema is known and whose key has been read.
pub(super) struct ReadyTool {
    pub(super) name: String,
    pub(super) tool: Tool,
    pub(super) description: String,
    pub(super) input_schema: Schema,
    /// Of its results.
    pub(super) classes: Classes,
    pub(super) route: Route,
}

pub(super) enum Route {
    Function(Function),
    Http(Box<Connected>),
    Mcp { link: Arc<Link>, name: String },
}

impl Toolbox {
    pub(crate) fn new(config: &Config) -> Self {
        let link = |(name, server): (&String, _)| {
            let tools = config.tools.values().filter(|tool| tool.server() == Some(name));
            let largest = tools.map(|tool| tool.max_result_size).max().unwrap_or(Size(0));
            (name.clone(), Arc::new(Link::new(server, largest)))
        };
        Self { links: config.servers.iter().map(link).collect(), ready: Mutex::default() }
    }

    /// A tool is made ready when an agent can first call it, so an unused server is never started.
    pub(crate) async fn make_ready(&self, config: &Config, name: &str) -> Result<(), Error> {
        if self.get(name).is_none() {
            let ready = self.prepare(config, name).await?;
            lock(&self.ready).insert(name.to_owned(), Arc::new(ready));
        }
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<ReadyTool>> {
        lock(&self.ready).get(name).cloned()
    }

    /// This blocks.
    pub(crate) fn stop_servers(&self) {
        self.links.values().for_each(|link| link.stop());
        self.links.values().for_each(|link| link.block_until_stopped());
    }

    /// What its server says of a tool, if the operator has pinned that.
    pub(crate) async fn pinned_words(
        &self,
        config: &Config,
        tool: &str,
    ) -> Result<Option<Value>, Error> {
        let ToolSource::Mcp { server, name, pin: Some(pin) } = &config.tool_named(tool)?.backend
        else {
            return Ok(None);
        };
        let (_, listing) = self.listing(config, server).await?;
        let words = listing::pinned_words(&listing, name, pin);
        words.map(Some).map_err(|error| config.error_under(Kind::Tool, tool, error))
    }

    async fn listing(
        &self,
        config: &Config,
        server: &str,
    ) -> Result<(&Arc<Link>, Arc<[Value]>), Error> {
        let fault = |cause: &dyn std::fmt::Display| {
            config.error(format_args!("[servers.{server}]: {cause}"))
        };
        let link = self.links.get(server).ok_or_else(|| fault(&"it is not defined"))?;
        Ok((link, link.listing().await.map_err(|cause| fault(&cause))?))
    }

    async fn prepare(&self, config: &Config, name: &str) -> Result<ReadyTool, Error> {
        let mut tool = config.tool_named(name)?.clone();
        let fault = |cause: &dyn std::fmt::Display| config.error_under(Kind::Tool, name, cause);
        let route = match tool.backend.clone() {
            ToolSource::Function(function) => Route::Function(function),
            ToolSource::Http(endpoint) => {
                Route::Http(Box::new(endpoint.connect().map_err(|error| fault(&error))?))
            }
            ToolSource::Mcp { server, name, pin } => {
                let (link, listing) = self.listing(config, &server).await?;
                listing::fill_in(&mut tool, &listing, &name, pin.as_deref())
                    .map_err(|error| fault(&error))?;
                Route::Mcp { link: link.clone(), name }
            }
        };
        let input_schema =
            tool.input_schema.clone().ok_or_else(|| fault(&"it has no `input_schema`"))?;
        let input_schema = match closed(input_schema.as_ordered()) {
            Some(closed) => Schema::from_ordered(closed).map_err(|error| fault(&error))?,
            None => input_schema,
        };
        if tool.output_schema.iter().chain([&input_schema]).any(Schema::has_quotations) {
            return Err(fault(&"`x-quote` is checked only in an agent's output"));
        }
        let placeholders =
            if let Route::Http(endpoint) = &route { endpoint.placeholders() } else { Vec::new() };
        let ruled =
            tool.account_argument.iter().chain(&tool.sealed_arguments).chain(tool.bounds.keys());
        for argument in placeholders.into_iter().chain(ruled.map(String::as_str)) {
            check_declared(&input_schema, argument).map_err(|error| fault(&error))?;
        }
        if let Some((key, cause)) =
            tool.bounds.iter().find_map(|(key, it)| Some((key, it.fault()?)))
        {
            return Err(fault(&format_args!(
                "the bound on `{}` is refused: {cause}",
                excerpt(key)
            )));
        }
        let classes = Classes::new(tool.output_schema.as_slice(), config.closed)
            .map_err(|error| fault(&format_args!("its output schema is refused: {error}")))?;
        let mut description = tool.description.clone().unwrap_or_default();
        if !tool.sealed_arguments.is_empty() {
            let arguments = listed(tool.sealed_arguments.iter().map(String::as_str));
            description =
                format!("{description} It takes a handle in {arguments}.").trim().to_owned();
        }
        Ok(ReadyTool { name: name.to_owned(), tool, description, input_schema, classes, route })
    }
}

impl Drop for Toolbox {
    fn drop(&mut self) {
        self.stop_servers();
    }
}

/// An argument that nobody declared is one that nobody reviewed, so it is refused unless the
/// schema itself says otherwise.
fn closed(schema: &OrderedJson) -> Option<OrderedJson> {
    let mut keywords = schema.0.as_object()?.clone();
    if !keywords.contains_key("properties")
        || OTHER_SOURCES.iter().any(|key| keywords.contains_key(*key))
    {
        return None;
    }
    keywords.insert("additionalProperties".to_owned(), false.into());
    Some(OrderedJson(keywords.into()))
}

fn check_declared(schema: &Schema, argument: &str) -> Result<(), Error> {
    match schema.as_json()["properties"].as_object() {
        Some(properties) if properties.contains_key(argument) => Ok(()),
        properties => {
            let near = excerpt(&suggestion(
                argument,
                properties.into_iter().flatten().map(|(key, _)| key.as_str()),
            ));
            Err(Error::new(format_args!(
                "`{}` is not among its schema's `properties`{near}",
                excerpt(argument)
            )))
        }
    }
}
