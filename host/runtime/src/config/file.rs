//! `lazaret.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lazaret_core::capability::Capability;
use lazaret_core::limits::StatedLimits;
use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::{Labels, Marking, RootScope};
use lazaret_core::text::{Escaped, NAME_RULE, excerpt, is_name, nearest};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Config;
use super::agent_table::AgentTable;
use crate::admission::{SignerTable, Signers};
use crate::children::BackgroundPolicy;
use crate::engine::CompileLimits;
use crate::folder::Folder;
use crate::model::ModelTable;
use crate::tool::{ServerTable, ToolTable};
use crate::{Error, Limits, Size, Timeout, Usd};

type Named<Table> = BTreeMap<Spanned<String>, Table>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    scope: ScopeTable,
    limits: StatedLimits,
    fuel: Option<FuelTable>,
    security: SecurityTable,
    documents: DocumentsTable,
    models: Named<ModelTable>,
    agents: Named<AgentTable>,
    tools: Named<ToolTable>,
    servers: Named<ServerTable>,
    files: Named<Folder>,
    signers: Named<SignerTable>,
    // The front ends read these.
    #[serde(rename = "serve")]
    _serve: IgnoredAny,
    #[serde(rename = "tokens")]
    _tokens: IgnoredAny,
    #[serde(rename = "mcp")]
    _mcp: IgnoredAny,
    #[serde(rename = "nats")]
    _nats: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ScopeTable {
    allow: BTreeSet<Capability>,
    accounts: Option<Labels>,
    classifications: Labels,
    log: Option<bool>,
    background: Option<BackgroundPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct SecurityTable {
    string_bits: Option<u32>,
    value_bits: Option<u32>,
    approval_timeout: Option<Timeout>,
    require_signatures: bool,
    require_audit: bool,
    compile_timeout: Option<Timeout>,
    compile_memory: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct DocumentsTable {
    account: Option<String>,
    classification: Option<String>,
    shared: bool,
    trusted: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FuelTable {
    usd_per_billion: Usd,
}

/// TOML, with where it came from.
pub(crate) struct Toml<'a> {
    pub(crate) text: &'a str,
    pub(crate) path: Option<&'a Path>,
}

/// Paths in the text are relative to the file's folder, or else to the current one.
pub(super) fn parse(text: &str, path: Option<&Path>) -> Result<Config, Error> {
    let source = Toml { text, path };
    let (folder, (file, outage_timeout)) = (source.folder(), source.config()?);
    let models = file.models.iter().map(|(name, it)| (format!("model:{name}"), it.outage_timeout));
    let tools = file.tools.iter().map(|(name, it)| (format!("tool:{name}"), it.outage_timeout));
    let own_outage_timeouts =
        models.chain(tools).filter_map(|(target, timeout)| Some((target, timeout?))).collect();
    let ScopeTable { allow, accounts, classifications, log, background } = file.scope;
    let DocumentsTable { account, classification, shared, trusted } = file.documents;
    let (security, usual) = (file.security, ClosedUpTo::default());
    Ok(Config {
        limits: file.limits.replacing(Limits::default()),
        listed_in_file: allow.clone(),
        scope: RootScope { capabilities: allow, accounts, classifications },
        background,
        marking: Marking { account, classification, shared },
        trusts_documents: trusted,
        closed: ClosedUpTo {
            string: security.string_bits.unwrap_or(usual.string),
            value: security.value_bits.unwrap_or(usual.value),
        },
        approval_timeout: security.approval_timeout.map(|timeout| timeout.0),
        requires_audit: security.require_audit,
        outage_timeout,
        own_outage_timeouts,
        fuel_price: file.fuel.map(|fuel| fuel.usd_per_billion),
        models: source.each("models", file.models, |_, table| table.into_model())?,
        servers: source.each("servers", file.servers, |_, table| table.into_server(folder))?,
        tools: source.each("tools", file.tools, |name, table| table.into_tool(name, folder))?,
        folders: source.each("files", file.files, |_, table| Ok(table.relative_to(folder)))?,
        agents: source.each("agents", file.agents, |name, table| {
            table.into_definition(name, folder).map(Arc::new)
        })?,
        signers: source.signers(file.signers, &security)?,
        compile_limits: CompileLimits {
            time: security.compile_timeout.unwrap_or(CompileLimits::default().time),
            memory: security.compile_memory.unwrap_or(CompileLimits::default().memory),
        },
        lock_file: path
            .map(|path| path.with_extension("lock"))
            .filter(|lock| Some(&**lock) != path),
        withholds_log: log == Some(false),
        origin: path.map(Path::to_owned),
        ..Config::default()
    })
}

pub(super) fn parse_signers(
    text: &str,
    path: &Path,
    wasm: &Path,
) -> Result<(Config, Vec<String>), Error> {
    let source = Toml { text, path: Some(path) };
    let (file, _) = source.config()?;
    let place = |file: &Path| {
        Some(std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?.join(file.file_name()?))
    };
    let is_it = |table: &AgentTable| {
        table
            .wasm
            .as_ref()
            .and_then(|it| place(&source.folder().join(it)))
            .is_some_and(|it| Some(it) == place(wasm))
    };
    let names = file
        .agents
        .iter()
        .filter(|(_, table)| is_it(table))
        .map(|(name, _)| name.get_ref().clone())
        .collect();
    Ok((
        Config { signers: source.signers(file.signers, &file.security)?, ..Config::default() },
        names,
    ))
}

impl Toml<'_> {
    fn folder(&self) -> &Path {
        let folder = self.path.and_then(Path::parent).filter(|folder| *folder != Path::new(""));
        folder.unwrap_or(Path::new("."))
    }

    fn signers(
        &self,
        tables: Named<SignerTable>,
        security: &SecurityTable,
    ) -> Result<Signers, Error> {
        let by_name = self.each("signers", tables, |_, table| table.into_signer(self.folder()))?;
        Ok(Signers { by_name, are_required: security.require_signatures })
    }

    /// `outage_timeout` is taken out of `[limits]` first. The other limits are on one input, and
    /// agents and callers can state them too.
    fn config(&self) -> Result<(File, Option<Timeout>), Error> {
        let parse = || {
            let mut root = DeTable::parse(self.text)?;
            let timeout = match root.get_mut().get_mut("limits").map(Spanned::get_mut) {
                Some(DeValue::Table(limits)) => limits.remove("outage_timeout"),
                _ => None,
            };
            let timeout = timeout.map(|it| Timeout::deserialize(it.into_deserializer()));
            Ok((File::deserialize(root.into_deserializer())?, timeout.transpose()?))
        };
        parse()
            .map_err(|error: toml::de::Error| self.error(error.span(), reword(&error, self.text)))
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(self.text)
            .map_err(|error| self.error(error.span(), reword(&error, self.text)))
    }

    /// The line of the last of these keys that is there, each inside the one before.
    pub(crate) fn line_of(&self, keys: &[&str]) -> usize {
        let Ok(root) = DeTable::parse(self.text) else { return 1 };
        let (mut table, mut offset) = (Some(root.get_ref()), 0);
        for key in keys {
            let found =
                table.and_then(|table| table.iter().find(|(name, _)| name.get_ref() == key));
            offset = found.map_or(offset, |(name, _)| name.span().start);
            table = found.and_then(|(_, value)| value.get_ref().as_table());
        }
        position(self.text, offset).0
    }

    fn each<Table, Made>(
        &self,
        heading: &str,
        tables: Named<Table>,
        make: impl Fn(&str, Table) -> Result<Made, Error>,
    ) -> Result<BTreeMap<String, Made>, Error> {
        let entry = |(name, table): (Spanned<String>, Table)| {
            let (span, name) = (name.span(), name.into_inner());
            match if is_name(&name) { make(&name, table) } else { Err(Error::new(NAME_RULE)) } {
                Ok(made) => Ok((name, made)),
                Err(error) => {
                    Err(self.error(Some(span), format!("[{heading}.{}]: {error}", excerpt(&name))))
                }
            }
        };
        tables.into_iter().map(entry).collect()
    }

    fn error(&self, span: Option<Range<usize>>, message: String) -> Error {
        let (line, column) = position(self.text, span.map_or(0, |span| span.start));
        let file = self.path.map_or("config".into(), Path::to_string_lossy);
        Error::new(format_args!("{}:{line}:{column}: {message}", Escaped(&file)))
    }
}

/// The line and column of a byte offset, counted from 1.
fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = text.get(..offset).unwrap_or(text);
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, last_line.chars().count() + 1)
}

/// Adds the remedy to a parser's message. The line itself is never shown, as it may hold a key.
fn reword(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    if let Some((_, thing)) = unknown.into_iter().find(|(start, _)| message.starts_with(start))
        && let Some(word) = quoted.next()
    {
        let remedy = match nearest(word, quoted.clone()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", Escaped(&quoted.collect::<Vec<_>>().join(", "))),
        };
        return format!("unknown {thing} `{}`; {remedy}", excerpt(word));
    }
    let place = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
    let remedy = match place.chars().next() {
        Some('“' | '”' | '‘' | '’' | '„') => {
            "; replace the curly quotes with straight ones"
        }
        Some('\u{a0}' | '\u{200b}' | '\u{feff}') => {
            "; there is an invisible character here, so type the line again"
        }
        _ => "",
    };
    format!("{}{remedy}", excerpt(message).replace("missing field", "missing key"))
}
