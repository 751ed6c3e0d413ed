//! Approvals, on a real terminal.

use crate::installed;
use crate::support::{Desk, ran, repository, says};

/// A tainted agent writes `first`, and then `second`. Returns the screen, and which were written.
fn asked(answers: &str, more: &str) -> (String, [bool; 2]) {
    let write = |path: &str| {
        format!(
            r#"tool_calls = [{{ name = "write_file", arguments = '{{"folder": "notes", "path": "{path}", "text": "\u001b[2J\u202e\udb40\udc41"}}' }}]"#
        )
    };
    let rights = "allow = ['model:default', 'files:notes:write', 'effect:write']";
    let config = format!(
        "{more}\nscope.{rights}\nfiles.notes.path = 'notes'
        agents.scribe = {{ instructions = '', output_schema = {{}}, steps = 3, {rights} }}
        models.default = {{ api = 'scripted', replies = [{{ when = 'refund', {} }}, {{ {} }}] }}",
        write("first"),
        write("second"),
    );
    let desk = Desk::new().with("lazaret.toml", config).with("notes/old", "");
    let mut command = desk.program(installed().join("venv/bin/python").to_str().unwrap());
    command.arg(repository().join("tests/interop/at_terminal.py"));
    command.args(["y", answers, env!("CARGO_BIN_EXE_lazaret"), "run", "scribe", "a.eml"]);
    (
        ran(&mut command, b"").stdout,
        ["notes/first", "notes/second"].map(|path| desk.path(path).exists()),
    )
}

#[test]
fn a_terminal_asks_with_the_text_escaped_and_ignores_what_was_typed_ahead() {
    let (screen, written) = asked(",Y", "");
    assert_eq!(written, [false, true], "{screen}");
    says(&screen, r#""text":"\u001b[2J\u{202e}\u{e0041}""#);
    says(&screen, "tainted by document 0 (`a.eml`)");
    assert!(!screen.contains("\u{1b}[2J") && !screen.contains('\u{202e}'));
}

#[test]
fn a_late_yes_approves_neither_its_own_call_nor_the_next() {
    let (screen, written) = asked("late:y,n", "security.approval_timeout = '1500ms'");
    assert_eq!(written, [false, false], "{screen}");
    says(&screen, "That question had lapsed");
}
