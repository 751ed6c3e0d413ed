//! The `[tools.NAME]` and `[servers.NAME]` tables of the config file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use lazaret_core::bound::Bound;
use lazaret_core::reply::ReplyRules;
use lazaret_core::{Effect, Error, Size, Timeout};
use lazaret_kernel::{Approval, ToolRules};
use lazaret_rules::{Quota, Rule};
use reqwest::Method;
use serde::Deserialize;

use super::endpoint::{Headers, HttpTool, KeySource};
use super::pinned_files::PinnedFiles;
use super::server::{Program, Transport};
use super::{Server, Tool, ToolSource, reply};
use crate::http;
use crate::http::FixedHeaders;
use crate::table_values::{SchemaKey, refuse_keys};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolTable {
    effect: Effect,
    server: Option<String>,
    name: Option<String>,
    sha256: Option<String>,
    url: Option<String>,
    mailbox: Option<String>,
    draft: Option<bool>,
    unverified_senders: Option<bool>,
    contact_forms: Option<Vec<String>>,
    replies_per_day: Option<u32>,
    method: Option<Verb>,
    key_env: Option<String>,
    key_header: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    description: Option<String>,
    input_schema: Option<SchemaKey>,
    output_schema: Option<SchemaKey>,
    account_argument: Option<String>,
    classification: Option<String>,
    #[serde(default)]
    approval: Approval,
    #[serde(default)]
    sends_data_out: bool,
    #[serde(default)]
    trusted: bool,
    #[serde(default)]
    sealed_arguments: BTreeSet<String>,
    #[serde(default)]
    bounds: BTreeMap<String, Bound>,
    #[serde(default)]
    rules: Vec<Rule>,
    #[serde(default)]
    quotas: Vec<Quota>,
    timeout: Option<Timeout>,
    pub outage_timeout: Option<Timeout>,
    max_result_size: Option<Size>,
    #[serde(default)]
    as_document: bool,
    #[serde(default)]
    shared: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Verb {
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "delete")]
    Delete,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerTable {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    pass_env: Option<Vec<String>>,
    files: Option<Vec<String>>,
    url: Option<String>,
    key_env: Option<String>,
    key_header: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    start_timeout: Option<Timeout>,
    stop_timeout: Option<Timeout>,
}

impl ToolTable {
    pub fn into_tool(self, name: &str, folder: &Path) -> Result<Tool, Error> {
        let source = self.source(name)?;
        self.with_source(source, folder)
    }

    /// These rules, for the code of `function`.
    pub fn into_function(self, function: Tool) -> Result<Tool, Error> {
        let places = [
            ("url", &self.url),
            ("server", &self.server),
            ("mailbox", &self.mailbox),
            ("sha256", &self.sha256),
        ];
        let keys = places.map(|(key, value)| (key, value.is_some()));
        refuse_keys(keys, "a tool in the config file")?;
        refuse_keys(
            [("outage_timeout", self.outage_timeout.is_some())],
            "a tool in the config file",
        )?;
        self.with_source(function.source, Path::new("."))
    }

    fn with_source(self, source: ToolSource, folder: &Path) -> Result<Tool, Error> {
        let plain = ToolRules::new(self.effect);
        let rules = ToolRules {
            description: self.description,
            input_schema: SchemaKey::load(self.input_schema, folder)?,
            output_schema: SchemaKey::load(self.output_schema, folder)?,
            account_argument: self.account_argument,
            classification: self.classification,
            approval: self.approval,
            sends_data_out: self.sends_data_out,
            is_trusted: self.trusted,
            sealed_arguments: self.sealed_arguments,
            bounds: self.bounds,
            rules: self.rules.into_iter().map(|rule| rule.0).collect(),
            quotas: self.quotas.into_iter().map(|quota| quota.0).collect(),
            timeout: self.timeout.map_or(plain.timeout, |timeout| timeout.0),
            max_result_size: self.max_result_size.unwrap_or(plain.max_result_size),
            as_document: self.as_document,
            is_shared: self.shared,
            ..plain
        };
        let Some(mailbox) = self.mailbox else { return Ok(Tool { source, rules }) };
        let reply = ReplyRules {
            mailbox,
            is_draft: self.draft.unwrap_or(false),
            allows_unverified: self.unverified_senders.unwrap_or(false),
            contact_forms: reply::contact_forms(self.contact_forms.unwrap_or_default())?,
        };
        Ok(Tool {
            source,
            rules: reply::complete(rules, reply, self.replies_per_day.unwrap_or(10))?,
        })
    }

    fn source(&self, own_name: &str) -> Result<ToolSource, Error> {
        let for_urls = [
            ("method", self.method.is_some()),
            ("key_env", self.key_env.is_some()),
            ("key_header", self.key_header.is_some()),
            ("headers", self.headers.is_some()),
        ];
        let for_servers = [("name", self.name.is_some()), ("sha256", self.sha256.is_some())];
        let for_replies = [
            ("draft", self.draft.is_some()),
            ("unverified_senders", self.unverified_senders.is_some()),
            ("contact_forms", self.contact_forms.is_some()),
            ("replies_per_day", self.replies_per_day.is_some()),
        ];
        if self.mailbox.is_none() {
            refuse_keys(for_replies, "a tool with a `mailbox`")?;
        }
        match (&self.server, &self.url, &self.mailbox) {
            (None, None, Some(_)) => {
                refuse_keys(for_urls, "a tool with a `url`")?;
                refuse_keys(for_servers, "a tool on a `server`")?;
                let schemas = [
                    ("input_schema", self.input_schema.is_some()),
                    ("output_schema", self.output_schema.is_some()),
                ];
                refuse_keys(
                    schemas,
                    "a tool that is not a reply; a reply takes one argument, `text`",
                )?;
                Ok(ToolSource::Reply)
            }
            (Some(server), None, None) => {
                refuse_keys(for_urls, "a tool with a `url`")?;
                Ok(ToolSource::Mcp {
                    server: server.clone(),
                    name: self.name.as_deref().unwrap_or(own_name).to_owned(),
                    pin: self.sha256.clone(),
                })
            }
            (None, Some(url), None) => {
                refuse_keys(for_servers, "a tool on a `server`")?;
                if self.input_schema.is_none() {
                    return Err(Error::new("missing key `input_schema`"));
                }
                let headers = headers(
                    self.key_env.as_deref(),
                    self.key_header.as_deref(),
                    self.headers.clone(),
                )?;
                HttpTool::new(url, self.method()?, headers).map(ToolSource::Http)
            }
            _ => Err(Error::new(
                "a tool has either a `server` (MCP) or a `url` (HTTP), or a `mailbox` to reply from",
            )),
        }
    }

    fn method(&self) -> Result<Method, Error> {
        match (self.method, self.effect.changes_things()) {
            (Some(Verb::Get), _) | (None, false) => Ok(Method::GET),
            (Some(Verb::Post), _) | (None, true) => Ok(Method::POST),
            (Some(_), false) => {
                Err(Error::new("this `method` changes things, so its `effect` cannot be \"read\""))
            }
            (Some(Verb::Put), true) => Ok(Method::PUT),
            (Some(Verb::Patch), true) => Ok(Method::PATCH),
            (Some(Verb::Delete), true) => Ok(Method::DELETE),
        }
    }
}

impl ServerTable {
    pub fn into_server(self, folder: &Path) -> Result<Server, Error> {
        let place = match (self.command, self.url) {
            (Some(command), None) => {
                let keys = [
                    ("key_env", self.key_env.is_some()),
                    ("key_header", self.key_header.is_some()),
                    ("headers", self.headers.is_some()),
                ];
                refuse_keys(keys, "a server with a `url`")?;
                let pass_env = self.pass_env.unwrap_or_default();
                if pass_env.iter().any(|name| http::check_key_env(name).is_err()) {
                    return Err(Error::new(
                        "`pass_env` lists the names of environment variables, and no values",
                    ));
                }
                let (args, env) = (self.args.unwrap_or_default(), self.env.unwrap_or_default());
                let stop_timeout = self.stop_timeout.map_or(Duration::from_secs(2), |it| it.0);
                Transport::Program(Program {
                    files: PinnedFiles::new(
                        self.files.unwrap_or_default(),
                        &command,
                        &args,
                        folder,
                    ),
                    command,
                    args,
                    env,
                    pass_env,
                    folder: folder.to_owned(),
                    stop_timeout,
                })
            }
            (None, Some(url)) => {
                let keys = [
                    ("args", self.args.is_some()),
                    ("env", self.env.is_some()),
                    ("pass_env", self.pass_env.is_some()),
                    ("files", self.files.is_some()),
                    ("stop_timeout", self.stop_timeout.is_some()),
                ];
                refuse_keys(keys, "a server with a `command`")?;
                let url = http::parse_url(&url)
                    .ok_or_else(|| Error::new("`url` must start with http:// or https://"))?;
                let headers =
                    headers(self.key_env.as_deref(), self.key_header.as_deref(), self.headers)?;
                let is_the_protocols = |name: &&str| {
                    name.starts_with("mcp-") || matches!(*name, "accept" | "content-type")
                };
                if let Some(name) =
                    headers.fixed.as_map().keys().map(|it| it.as_str()).find(is_the_protocols)
                {
                    return Err(Error::new(format_args!(
                        "`headers`: `{name}` is Lazaret's to set"
                    )));
                }
                Transport::Remote { url, headers }
            }
            _ => return Err(Error::new("a server has either a `command` or a `url`")),
        };
        Ok(Server {
            place,
            start_timeout: self.start_timeout.map_or(Duration::from_secs(30), |it| it.0),
        })
    }
}

fn headers(
    key_env: Option<&str>,
    key_header: Option<&str>,
    fixed: Option<BTreeMap<String, String>>,
) -> Result<Headers, Error> {
    match key_env {
        Some(variable) => http::check_key_env(variable)?,
        None => refuse_keys([("key_header", key_header.is_some())], "use with `key_env`")?,
    }
    let header = key_header.map(http::parse_key_header).transpose()?;
    let fixed = FixedHeaders::new(fixed, header.as_ref())?;
    Ok(Headers {
        key: key_env.map(|variable| KeySource { variable: variable.to_owned(), header }),
        fixed,
    })
}
