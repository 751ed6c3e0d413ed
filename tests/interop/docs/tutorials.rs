//! Each tutorial, followed from an empty folder as it is written.

use std::collections::VecDeque;
use std::process::Command;

use super::shell;
use crate::free_port;
use crate::mock::{Act, Provider};
use crate::python::python;
use crate::support::service::{Client, Running, eventually};
use crate::support::{Desk, Ran, column, ran, repository, says};

struct Tutorial {
    desk: Desk,
    /// Each block, with the name that the text before it says to save it under.
    blocks: VecDeque<(Option<String>, String)>,
    exports: String,
}

impl Tutorial {
    /// `filled` is what a reader would put in place of each stand-in.
    fn open(name: &str, filled: &[(&str, &str)]) -> Self {
        let page = std::fs::read_to_string(repository().join("docs/tutorials").join(name)).unwrap();
        let page = filled.iter().fold(page, |page, (stand_in, value)| {
            says(&page, stand_in);
            page.replace(stand_in, value)
        });
        let pieces = Vec::from_iter(page.split("```"));
        let blocks = pieces.chunks_exact(2).map(|pair| {
            let (language, block) = pair[1].split_once('\n').unwrap();
            let file = pair[0].rsplit('`').nth(1).filter(|_| language != "sh");
            (file.map(str::to_owned), block.to_owned())
        });
        let desk = Desk::new().at_home();
        std::fs::remove_file(desk.path("a.eml")).unwrap();
        Self { desk, blocks: blocks.collect(), exports: String::new() }
    }

    /// Saves the files up to the next commands, and returns those.
    fn next(&mut self) -> String {
        loop {
            match self.blocks.pop_front().unwrap() {
                (Some(file), content) => self.desk.write(&file, content),
                (None, exports) if exports.starts_with("export ") => self.exports += &exports,
                (None, commands) => return commands,
            }
        }
    }

    fn shell(&self, commands: &str) -> Command {
        let mut command = shell(&self.desk, &format!("{}{commands}", self.exports));
        command.env_remove("LAZARET_TOKEN");
        command
    }

    fn run(&mut self) -> Ran {
        let commands = self.next();
        ran(&mut self.shell(&commands), b"")
    }

    /// For a command that goes on running.
    fn start(&mut self) -> Running {
        let command = self.next();
        Running::start(&mut self.shell(&format!("exec {command}")))
    }

    fn workbook(&self, name: &str) -> String {
        let script =
            format!("import openpyxl\nprint(*openpyxl.load_workbook('{name}').active.values)");
        ran(python(&self.desk).args(["-c", &script]), b"").exited(0, &[]).stdout
    }
}

impl Drop for Tutorial {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || std::thread::panicking(), "not done: {:?}", self.blocks);
    }
}

#[test]
fn invoices_into_a_spreadsheet() {
    let answer = r#"{"number": "NT-88", "date": "2026-03-09", "total": 64, "lines": [{"item": "Chisel set", "amount": 64}]}"#;
    let provider = Provider::start("anthropic", &[Act::Say(answer)]);
    let here = format!("base_url = '{}'\nmodel = \"claude", provider.url);
    let mut tutorial = Tutorial::open("invoices.md", &[("model = \"claude", &here)]);
    tutorial.run().exited(0, &["Harbour Timber"]);
    tutorial.run().exited(0, &[]);
    says(
        &tutorial.workbook("invoices.xlsx"),
        "datetime.datetime(2026, 3, 4, 0, 0), 561.5, 'Wood glue', 21.5",
    );
    tutorial.run().exited(1, &[]);
    says(&tutorial.workbook("invoices.xlsx"), "invalid_output");

    // The mock knows only the second invoice.
    std::fs::remove_file(tutorial.desk.path("inbox/timber.txt")).unwrap();
    tutorial.run().exited(0, &[]);
    says(&tutorial.workbook("march.xlsx"), "'Chisel set', 64");
}

#[test]
fn a_refund_desk_on_a_mailbox() {
    let [imap, http] = [(); 2].map(|()| free_port().to_string());
    let examples = repository().join("examples").display().to_string();
    let filled = [("LAZARET/examples", &*examples), ("8143", &imap), ("8750", &http)];
    let mut tutorial = Tutorial::open("refund-desk.md", &filled);
    tutorial.run().exited(0, &[]);
    let _mail_server = tutorial.start();
    eventually("it served", || tutorial.desk.path("mail/Drafts").exists().then_some(()));

    let mut statuses = column(&tutorial.run().exited(1, &[r#""refunded":40"#]).lines(), "/status");
    statuses.sort();
    assert_eq!(statuses, ["answered", "suspended"]);
    let waiting = tutorial.run().exited(0, &[r#""amount":480"#]).stdout;
    let approve = tutorial.next().replace("CALL", waiting.split(':').next().unwrap());
    ran(&mut tutorial.shell(&approve), b"")
        .exited(0, &["40.00 euros for order 55107", "480.00 euros for order 55200"]);
    let again = ran(&mut tutorial.shell("lazaret watch support --once --since 1d"), b"");
    assert_eq!(again.exited(0, &[]).stdout, "");

    let mut service = tutorial.start();
    service.logged("listening");
    let lead = Client::of(&format!("127.0.0.1:{http}")).bearing("a-long-token-for-the-lead");
    assert_eq!(lead.get("/v1/runs").json(200)["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn reviewing_a_strangers_agent() {
    let mut tutorial = Tutorial::open("reviewing-an-agent.md", &[]);
    tutorial.run().exited(0, &[]);
    tutorial.run().exited(0, &[]);
    tutorial.run().exited(0, &["signed by", "There is none."]);
    tutorial.run().exited(0, &["All is as it was reviewed.", r#""output":true"#]);
    tutorial.run().exited(0, &[]);
    tutorial.run().exited(1, &["more: ", "model:default"]);
    tutorial.run().exited(0, &["api.anthropic.com"]);
    tutorial.run().exited(1, &["This is not what was reviewed."]);
    tutorial.desk.run("filter vendor.pub").refused(&["departs from the lock"]);
    tutorial.run().exited(1, &["not among the `hosts`"]);
}
