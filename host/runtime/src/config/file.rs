//! Parses `lazaret.toml` into a `Config`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use lazaret_backends::{Folder, ModelTable, ServerTable, ToolTable};
use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::{Labels, RootScope};
use lazaret_core::sender::ServerName;
use lazaret_core::text::{NAME_RULE, is_name};
use lazaret_core::{Capability, Marking, excerpt};
use lazaret_kernel::{
    BackgroundPolicy, FileDigests, MailboxPolicy, OcrMode, Policy, Signers, UnreadMode,
};
use lazaret_mail::{Mailbox, MailboxTable};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::agent_table::AgentTable;
use super::signer_table::SignerTable;
use crate::ocr::NamedModels;
use crate::text_file::Toml;
use crate::{Config, Error, Limits, Sha, Size, StatedLimits, Timeout, Usd};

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
    mailboxes: Named<MailboxTable>,
    journal: JournalTable,
    // The front ends read these, through `Config::front_tables`.
    serve: Option<toml::Value>,
    tokens: Option<toml::Value>,
    mcp: Option<toml::Value>,
    nats: Option<toml::Value>,
    console: Option<toml::Value>,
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
    authenticated_by: Option<ServerName>,
    ocr: OcrMode,
    ocr_models: NamedModels,
    unread: UnreadMode,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct JournalTable {
    keep_sources: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FuelTable {
    usd_per_billion: Usd,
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
    let DocumentsTable {
        account,
        classification,
        shared,
        trusted,
        authenticated_by,
        ocr,
        ocr_models,
        unread,
    } = file.documents;
    let (security, usual) = (file.security, ClosedUpTo::default());
    let front_tables = [
        ("serve", file.serve),
        ("tokens", file.tokens),
        ("mcp", file.mcp),
        ("nats", file.nats),
        ("console", file.console),
    ];
    let front_tables = front_tables.into_iter().filter_map(|(key, it)| Some((key.to_owned(), it?)));
    let mailboxes = source.each("mailboxes", file.mailboxes, |_, table| table.into_mailbox())?;
    let for_the_kernel = |(name, it): (&String, &Mailbox)| {
        (
            name.clone(),
            MailboxPolicy {
                address: it.address().to_owned(),
                authenticated_by: it.authenticated_by.clone(),
            },
        )
    };
    let mut config = Config {
        limits: file.limits.replacing(Limits::default()),
        listed_in_file: allow.clone(),
        outage_timeout,
        own_outage_timeouts,
        instruction_files: file
            .agents
            .values()
            .filter_map(|it| Some(folder.join(it.instructions_file.as_ref()?)))
            .collect(),
        models: source.each("models", file.models, |_, table| table.into_model())?,
        servers: source.each("servers", file.servers, |_, table| table.into_server(folder))?,
        tools: source.each("tools", file.tools, |name, table| table.into_tool(name, folder))?,
        folders: source.each("files", file.files, |_, table| Ok(table.relative_to(folder)))?,
        policy: Policy {
            scope: RootScope { capabilities: allow, accounts, classifications },
            background,
            marking: Marking { account, classification, shared },
            trusts_documents: trusted,
            authenticated_by: authenticated_by.map(String::from),
            mailboxes: mailboxes.iter().map(for_the_kernel).collect(),
            keeps_sources: file.journal.keep_sources,
            ocr,
            unread,
            closed: ClosedUpTo {
                string: security.string_bits.unwrap_or(usual.string),
                value: security.value_bits.unwrap_or(usual.value),
            },
            approval_timeout: security.approval_timeout.map(|timeout| timeout.0),
            requires_audit: security.require_audit,
            fuel_price: file.fuel.map(|fuel| fuel.usd_per_billion),
            agents: source.each("agents", file.agents, |name, table| {
                table.into_definition(name, folder).map(Arc::new)
            })?,
            signers: source.signers(file.signers, &security)?,
            origin: path.map(Path::to_owned),
            digests: FileDigests {
                config_sha256: Some(Sha::of(&[text.as_bytes()])),
                ..FileDigests::default()
            },
            ..Policy::default()
        },
        lock_file: path
            .map(|path| path.with_extension("lock"))
            .filter(|lock| Some(&**lock) != path),
        mailboxes,
        ocr_models,
        withholds_log: log == Some(false),
        front_tables: front_tables.collect(),
        text: text.to_owned(),
        ..Config::default()
    };
    let compiling = &mut config.engine.compile_limits;
    compiling.time = security.compile_timeout.unwrap_or(compiling.time);
    compiling.memory = security.compile_memory.unwrap_or(compiling.memory);
    Ok(config)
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
    let mut config = Config::default();
    config.policy.signers = source.signers(file.signers, &file.security)?;
    Ok((config, names))
}

impl Toml<'_> {
    fn signers(
        &self,
        tables: Named<SignerTable>,
        security: &SecurityTable,
    ) -> Result<Signers, Error> {
        let by_name = self.each("signers", tables, |_, table| table.into_signer(self.folder()))?;
        Ok(Signers { by_name, are_required: security.require_signatures })
    }

    /// Parses the file, taking `outage_timeout` out of `[limits]` first. The other keys there are per-input
    /// limits, whose type is shared with agents and callers.
    fn config(&self) -> Result<(File, Option<Timeout>), Error> {
        let mut root = DeTable::parse(self.text).map_err(|error| self.reworded(&error))?;
        let timeout = match root.get_mut().get_mut("limits").map(Spanned::get_mut) {
            Some(DeValue::Table(limits)) => limits.remove("outage_timeout"),
            _ => None,
        };
        let timeout = timeout.map(|it| Timeout::deserialize(it.into_deserializer())).transpose();
        let file = File::deserialize(root.into_deserializer());
        file.and_then(|file| Ok((file, timeout?))).map_err(|error| self.reworded(&error))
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
}
