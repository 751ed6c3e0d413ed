//! Calls the functions of the Python program that started this process.
//!
//! The two share a folder that only their user can enter. It has a socket for each direction, and a file that
//! describes the functions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lazaret::tool::{Call, Effect, Fault, Tool};
use lazaret::{Config, Question, Schema};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const SOCKET: &str = "parent.sock";
pub(crate) const FUNCTIONS: &str = "functions.json";

#[derive(Deserialize)]
struct Functions {
    /// Each has the keys of a `[tools.NAME]` table.
    tools: BTreeMap<String, toml::Table>,
    has_approver: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Result(Value),
    NotFound,
    /// Nothing was changed.
    Failed,
    /// The function raised an exception, perhaps after its work was done.
    Unconfirmed,
}

/// Adds the parent's tools and its approver to the config, where the lock and every check apply to them.
pub(crate) fn with_its_functions(mut config: Config, folder: &Path) -> anyhow::Result<Config> {
    let described =
        std::fs::read(folder.join(FUNCTIONS)).context("cannot read the parent's functions")?;
    let (Functions { tools, has_approver }, socket) =
        (serde_json::from_slice(&described)?, Arc::new(folder.join(SOCKET)));
    for (name, table) in tools {
        let (tool, socket) = (name.clone(), socket.clone());
        let call = move |Call { id, arguments, .. }| {
            let request = json!({"tool": tool, "call": id, "arguments": arguments});
            call_function(socket.clone(), request)
        };
        // The table replaces this effect and this schema.
        config = config.tool_from_table(
            &name,
            table,
            Tool::function(Effect::Host, Schema::new(false.into())?, call),
        )?;
    }
    let ask =
        move |Question { source, run, agent, tool, arguments, tainted_by, reasons, .. }| {
            let question = json!({
                "source": source, "run": run, "agent": agent, "tool": tool,
                "arguments": arguments, "tainted_by": tainted_by, "reasons": reasons,
            });
            let asking = call_function(socket.clone(), json!({"question": question}));
            async { asking.await == Ok(Value::Bool(true)) }
        };
    let approver = || format!("a Python program of {}", crate::approve::user());
    Ok(if has_approver { config.on_approval(ask).approver_name(approver()) } else { config })
}

async fn call_function(socket: Arc<PathBuf>, request: Value) -> Result<Value, Fault> {
    let mut stream =
        UnixStream::connect(&*socket).await.map_err(|_| Fault::Failed("its program has ended"))?;
    let mut answer = Vec::new();
    let exchanging = async {
        stream.write_all(format!("{request}\n").as_bytes()).await?;
        stream.read_to_end(&mut answer).await
    };
    match exchanging.await.ok().and_then(|_| serde_json::from_slice(&answer).ok()) {
        Some(Answer::Result(result)) => Ok(result),
        Some(Answer::NotFound) => Err(Fault::NotFound("there is no such record")),
        Some(Answer::Failed) => Err(Fault::Failed("its function failed")),
        Some(Answer::Unconfirmed) => Err(Fault::Unconfirmed("its function raised an exception")),
        None => Err(Fault::Unconfirmed("its function gave no answer")),
    }
}
