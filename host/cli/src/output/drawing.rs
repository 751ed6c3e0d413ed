//! Draws a tree on a terminal. All text is escaped as it is drawn, so no agent can forge a line.

use std::fmt::{self, Display, Formatter};

use lazaret::{Count, Spend, Usd};
use lazaret_core::text::{Escaped, counted, excerpt};

pub(crate) struct TreeNode {
    pub(crate) head: NodeHeading,
    pub(crate) below: Vec<TreeNode>,
}

pub(crate) struct NodeHeading {
    label: String,
    is_run: bool,
    rest: String,
}

impl TreeNode {
    pub(crate) fn line(label: &str, text: &str) -> Self {
        let rest = if text.is_empty() { String::new() } else { format!(" {text}") };
        Self {
            head: NodeHeading { label: label.to_owned(), is_run: false, rest },
            below: Vec::new(),
        }
    }

    pub(crate) fn plan(source: &str) -> Self {
        let lines = super::numbered(source);
        Self {
            below: lines.iter().map(|it| Self::line("", it)).collect(),
            ..Self::line("plan", "")
        }
    }

    /// `rest` follows the name with no space.
    pub(crate) fn run(name: &str, rest: &str, below: Vec<Self>) -> Self {
        Self {
            head: NodeHeading { label: name.to_owned(), is_run: true, rest: rest.to_owned() },
            below,
        }
    }

    fn draw(&self, f: &mut Formatter<'_>, indent: &str) -> fmt::Result {
        let label = console::style(Escaped(&self.head.label));
        let label = if self.head.is_run { label.bold() } else { label.dim() };
        writeln!(
            f,
            "{}{}",
            if f.alternate() { label.for_stderr() } else { label },
            Escaped(&self.head.rest)
        )?;
        for (index, node) in self.below.iter().enumerate() {
            let (fork, below) =
                if index + 1 == self.below.len() { ("└─", "   ") } else { ("├─", "│  ") };
            write!(f, "{indent}{fork} ")?;
            node.draw(f, &format!("{indent}{below}"))?;
        }
        Ok(())
    }
}

/// With `{:#}` it is styled for standard error.
impl Display for TreeNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.draw(f, "")
    }
}

pub(crate) fn spent(spend: Spend) -> String {
    let calls = [(spend.model_calls, "model call"), (spend.tool_calls, "tool call")].into_iter();
    let calls = calls
        .filter(|(count, _)| *count > 0)
        .map(|(count, kind)| format!(", {}", counted(count, kind)));
    format!("{} fuel, {}{}", Count(spend.fuel), Usd(spend.cost_micros), String::from_iter(calls))
}

pub(crate) fn rights(
    capabilities: impl IntoIterator<Item = impl Display>,
    accounts: impl IntoIterator<Item = impl Display>,
    classifications: impl IntoIterator<Item = impl Display>,
) -> Option<String> {
    let all = (capabilities.into_iter().map(|capability| capability.to_string()))
        .chain(accounts.into_iter().map(|account| format!("account {account}")))
        .chain(classifications.into_iter().map(|class| format!("classification {class}")));
    Some(all.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())
}

pub(crate) fn brief(text: &str) -> String {
    excerpt(&text.split_whitespace().take(200).collect::<Vec<_>>().join(" "))
}
