//! Where a call to a model, a tool or a folder ends up.

use std::fmt;

use lazaret_backends::Server;
use lazaret_core::Kind;

use crate::Config;

pub(crate) enum Destination {
    Host(String),
    Command(String),
    Folder(String),
    /// Code of the program that embeds Lazaret.
    Function,
}

impl Config {
    /// `None` for a scripted model, and for a name that is not defined.
    pub(crate) fn destination(&self, kind: Kind, name: &str) -> Option<Destination> {
        match kind {
            Kind::Model => self.models.get(name)?.host().map(Destination::Host),
            Kind::Files => {
                let path = self.folders.get(name)?.written_path();
                Some(Destination::Folder(path.to_string_lossy().into_owned()))
            }
            Kind::Tool => self.destination_of_tool(name),
            Kind::Agent => None,
        }
    }

    fn destination_of_tool(&self, name: &str) -> Option<Destination> {
        let tool = self.tools.get(name)?;
        if let Some(reply) = tool.reply() {
            let key = if reply.is_draft { "imap" } else { "smtp" };
            let (_, host) =
                self.mailboxes.get(&reply.mailbox)?.hosts().into_iter().find(|it| it.0 == key)?;
            return Some(Destination::Host(host));
        }
        let server = tool.server().and_then(|server| self.servers.get(server));
        let host = tool.host().or_else(|| server?.host()).map(Destination::Host);
        let command = server
            .and_then(Server::command_line)
            .map(|words| Destination::Command(words.join(" ")));
        Some(host.or(command).unwrap_or(Destination::Function))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) | Self::Command(name) => f.write_str(name),
            Self::Folder(path) => write!(f, "the folder {path}"),
            Self::Function => f.write_str("a function of the embedding program"),
        }
    }
}
