//! Finds the trees in which an agent, a tool or a digest had a part, at any depth.

use rusqlite::types::Value as Sql;

/// What a tree must have in its audit. Each field that is set must be met, by any of the tree's entries.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct Involvement {
    /// An agent that ran in it.
    pub agent: Option<String>,
    /// A tool that was called, asked about or denied. A model or a folder is written as its capability.
    pub tool: Option<String>,
    /// The start of any digest, in lower case.
    pub digest: Option<String>,
}

/// Matches the start of a run of one agent. `instr` is first, because it is much quicker than parsing.
pub(crate) const STARTS_AGENT: &str =
    r#"instr(it.body, '"event":"started"') AND it.body ->> 'agent' = ?"#;

/// A denial has no `target`, and names the tool in its reason.
const NAMES_TOOL: &str = r#"(instr(it.body, '"target"') AND it.body ->> 'target' = ?
    OR instr(it.body, '"event":"denied"') AND instr(it.body, ?))"#;

impl Involvement {
    /// Conditions on an entry named `it`, each with its values.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = (&'static str, Vec<Sql>)> {
        let agent = self.agent.iter().map(|name| (STARTS_AGENT, vec![name.clone()]));
        let tool = self.tool.iter().map(|name| {
            let name = name.strip_prefix("tool:").unwrap_or(name);
            let target = if name.contains(':') { name.to_owned() } else { format!("tool:{name}") };
            (NAMES_TOOL, vec![target, format!("`{name}`")])
        });
        let digest =
            self.digest.iter().map(|start| ("instr(it.body, ?)", vec![format!("\"{start}")]));
        let all = agent.chain(tool).chain(digest);
        all.map(|(condition, values)| (condition, values.into_iter().map(Sql::Text).collect()))
    }
}
