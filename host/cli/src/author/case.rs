//! One `[[case]]` of `cases.toml`, with its scripted models, tools, children and folders.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow, bail, ensure};
use lazaret::children::BackgroundPolicy;
use lazaret::tool::{Approval, Effect, Fault, Tool};
use lazaret::{Agent, Config, Input, Size, StatedLimits, lock, text_file};
use lazaret_core::capability::{Capability, Kind};
use lazaret_core::text::excerpt;
use serde::Deserialize;
use serde_json::{Value, json};

/// Each folder's files, by their paths.
pub(super) type Folders = BTreeMap<String, BTreeMap<PathBuf, String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cases {
    /// For the cases that name none.
    pub(super) agent: Option<String>,
    pub(super) case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Case {
    pub(super) name: String,
    /// An agent of the config.
    pub(super) agent: Option<String>,
    /// The answer to each call that needs a person.
    pub(super) approve: bool,
    documents: Vec<PathBuf>,
    text: Option<String>,
    pub(super) input: Option<Json>,
    pub(super) schema: Option<PathBuf>,
    pub(super) limits: StatedLimits,
    models: BTreeMap<String, Vec<toml::Table>>,
    tools: BTreeMap<String, Vec<ToolReply>>,
    children: BTreeMap<String, ChildResult>,
    files: Folders,

    output: Option<Json>,
    output_json: Option<String>,
    error: Option<String>,
    pub(super) calls: Option<Json>,
    pub(super) written: Folders,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Json(pub(super) Value);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolReply {
    /// The reply is used when the call has these arguments. Other arguments are ignored.
    #[serde(default)]
    when: BTreeMap<String, Json>,
    /// The tool's result. If it is omitted, the call fails.
    result: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ChildResult {
    Output(Json),
    Error(String),
}

impl TryFrom<toml::Value> for Json {
    type Error = lazaret::Error;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        text_file::toml_as_json(value).map(Self)
    }
}

/// Data collected during a run, for the test to check or print afterwards.
pub(super) type Shared<T> = Arc<Mutex<T>>;

impl Case {
    /// The expected output, or else the expected error code.
    pub(super) fn expected(&self) -> anyhow::Result<Result<Value, &str>> {
        Ok(match (&self.output, &self.output_json, &self.error) {
            (Some(Json(output)), None, None) => Ok(output.clone()),
            (None, Some(text), None) => {
                Ok(lazaret_core::json::parse(text).context("`output_json`")?)
            }
            (None, None, Some(code)) => Err(code),
            _ => bail!("a case has one of `output`, `output_json` and `error`"),
        })
    }

    pub(super) fn scripts(&self, child: &str) -> bool {
        self.children.contains_key(child)
    }

    pub(super) fn documents(&self, folder: &Path) -> anyhow::Result<Input> {
        let read = |path: &PathBuf| -> anyhow::Result<_> {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Ok((name, text_file::read_bytes(&folder.join(path), Size::mib(128))?))
        };
        let typed = self.text.iter().map(|text| Ok(("text".to_owned(), text.clone().into_bytes())));
        let all: anyhow::Result<Vec<_>> = self.documents.iter().map(read).chain(typed).collect();
        Ok(Input::documents(&self.name, all?))
    }

    /// Builds a config that grants `wanted`, with a scripted backend for each slot. Folders go
    /// under `scratch`.
    pub(super) fn config(
        &self,
        wanted: &[Capability],
        scratch: &Path,
        calls: &Shared<Vec<Value>>,
    ) -> anyhow::Result<Config> {
        let slots = |kind| wanted.iter().filter_map(move |capability| capability.name_of(kind));
        let scripted = [
            (Kind::Model, Vec::from_iter(self.models.keys())),
            (Kind::Tool, Vec::from_iter(self.tools.keys())),
            (Kind::Agent, Vec::from_iter(self.children.keys())),
            (Kind::Files, Vec::from_iter(self.files.keys().chain(self.written.keys()))),
        ];
        for (kind, names) in scripted {
            if let Some(name) = names.into_iter().find(|name| slots(kind).all(|slot| slot != *name))
            {
                bail!("the agent does not ask for `{}:{}`", kind.prefix(), excerpt(name));
            }
        }

        let mut tables = json!({});
        for name in slots(Kind::Model) {
            let replies = self.models.get(name).cloned().unwrap_or_default();
            tables["models"][name] =
                json!({"api": "scripted", "replies": replies, "max_output_tokens": 1_000_000});
        }
        for name in slots(Kind::Files) {
            tables["files"][name] =
                json!({"path": self.folder(name, scratch)?, "approval": "never"});
        }
        // Drop the error's location: it refers to generated TOML that the author never sees.
        let cause = |error: lazaret::Error| {
            anyhow!("{}", error.to_string().splitn(4, ':').last().unwrap_or_default().trim())
        };
        let mut config = toml::to_string(&tables)?
            .parse::<Config>()
            .map_err(cause)?
            .background(BackgroundPolicy::Parent);
        config.limits = self.limits.replacing(config.limits);

        let held = |effect: &Effect| wanted.iter().any(|it| it.as_str() == effect.capability());
        let effect = [Effect::Read, Effect::Write, Effect::Host].into_iter().find(held);
        for name in slots(Kind::Tool) {
            config =
                config.tool(name, self.tool(name, effect.unwrap_or(Effect::Read), calls.clone())?);
        }
        for name in slots(Kind::Agent).filter(|name| Agent::builtin(name).is_err()) {
            let ending = match self.children.get(name) {
                Some(ChildResult::Output(Json(output))) => Ok(output),
                Some(ChildResult::Error(code)) => Err(code.as_str()),
                None => Err("not_scripted"),
            };
            config = config.agent(
                name,
                Agent::from_bytes(name, lazaret_toolchain::stand_in(ending)?)?.trusted(),
            );
        }
        Ok(wanted
            .iter()
            .try_fold(config, |config, capability| config.allow(capability.as_str()))?)
    }

    fn folder(&self, name: &str, scratch: &Path) -> anyhow::Result<PathBuf> {
        let folder = scratch.join(name);
        std::fs::create_dir_all(&folder)?;
        for (path, text) in self.files.get(name).into_iter().flatten() {
            let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                is_inside,
                "`{}` is not a path inside its folder",
                excerpt(&path.to_string_lossy())
            );
            folder.join(path).parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(folder.join(path), text)?;
        }
        Ok(folder)
    }

    fn tool(&self, name: &str, effect: Effect, calls: Shared<Vec<Value>>) -> anyhow::Result<Tool> {
        let (name, replies) = (name.to_owned(), self.tools.get(name).cloned().unwrap_or_default());
        let tool = Tool::function(effect, "{}".parse()?, move |call| {
            let fits = |reply: &&ToolReply| {
                reply.when.iter().all(|(key, Json(value))| call.arguments[key] == *value)
            };
            let result = match replies.iter().find(fits) {
                Some(ToolReply { result: Some(Json(result)), .. }) => Ok(result.clone()),
                Some(_) => Err(Fault::Failed("the case has it fail")),
                None => Err(Fault::Failed("the case has no reply for these arguments")),
            };
            lock(&calls).push(json!({"tool": name, "arguments": call.arguments}));
            std::future::ready(result)
        });
        Ok(tool.approval(Approval::Never))
    }
}
