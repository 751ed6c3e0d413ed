//! Draws a tree on a terminal. All text is escaped as it is drawn, so no agent can forge a line.

use std::fmt::{self, Display, Formatter};

use lazaret_core::text::{Escaped, excerpt};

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

pub(crate) fn brief(text: &str) -> String {
    excerpt(&text.split_whitespace().take(200).collect::<Vec<_>>().join(" "))
}
