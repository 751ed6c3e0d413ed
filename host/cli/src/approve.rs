//! Asks the person at the terminal to approve a tool call.

use std::io::{self, IsTerminal};
use std::sync::Mutex;

use lazaret::{Question, Timeout, lock};
use lazaret_core::text::{Escaped, excerpt};
use tokio::sync::oneshot;

use crate::diagnostics::{say, without_progress};
use crate::output::visible;

/// Held from showing a question until a line is typed, even if the question expires first. So an
/// answer always goes to the question that was shown.
static TERMINAL: Mutex<()> = Mutex::new(());

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The person at the command line, as the audit names them. `sudo` says who called it.
pub(crate) fn user() -> String {
    let account = whoami::username().unwrap_or_else(|_| "unknown".to_owned());
    let caller = std::env::var("SUDO_USER").ok().filter(|it| !it.is_empty() && *it != account);
    let through = caller.map(|name| format!(", by sudo from {}", excerpt(&name)));
    format!("user:{}{}", excerpt(&account), through.unwrap_or_default())
}

pub(crate) async fn ask(question: Question) -> bool {
    let (answer, answered) = oneshot::channel();
    std::thread::spawn(move || {
        let _turn = lock(&TERMINAL);
        if !answer.is_closed() && answer.send(without_progress(|| prompt_user(&question))).is_err()
        {
            say("That question had lapsed, so the call was not made.");
        }
    });
    answered.await.unwrap_or(false)
}

fn prompt_user(question: &Question) -> bool {
    // Discard earlier keystrokes, so that they cannot answer this question.
    #[cfg(unix)]
    if rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).is_err() {
        return false;
    }
    say(prompt_text(question));
    let mut line = String::new();
    io::stdin().read_line(&mut line).is_ok()
        && ["y", "yes"].contains(&line.trim().to_lowercase().as_str())
}

/// The prompt. The host's own text comes last, so that long arguments cannot scroll it off the screen.
fn prompt_text(question: &Question) -> String {
    let Question { agent, tool, arguments, .. } = question;
    let (source, time) = (Escaped(&question.source), Timeout(question.expires_in));
    let taint = question.tainted_by.as_ref().map(|taint| {
        format!("The run was tainted by {taint}, whose author may have chosen these arguments.\n")
    });
    let reasons =
        String::from_iter(question.reasons.iter().map(|it| format!("Note: {}\n", Escaped(it))));
    format!(
        "\nInput: {source}\nArguments: {}\n{reasons}{}Let `{agent}` call `{tool}` with these, once? Answer within {time}. [y/N]",
        visible(&arguments.to_string()),
        taint.unwrap_or_default(),
    )
}
