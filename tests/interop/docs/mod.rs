//! The commands in the docs, run from the pages' own text.

mod tutorials;

use std::collections::VecDeque;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::mail::{MailServers, PASSWORD};
use crate::mail_desk::mail;
use crate::mock::{Act, Provider};
use crate::publishing::Registry;
use crate::python::python;
use crate::shop::Shop;
use crate::support::service::Running;
use crate::support::{Desk, MAIL, Ran, column, ran, repository, says};

/// Each has a test below.
const WITH_COMMANDS: [&str; 25] = [
    "README.md",
    "agents.md",
    "architecture.md",
    "batches.md",
    "children.md",
    "cli.md",
    "console.md",
    "deployment.md",
    "evaluation.md",
    "formats.md",
    "guests.md",
    "install.md",
    "journal.md",
    "mailboxes.md",
    "models.md",
    "outages.md",
    "plans.md",
    "policy.md",
    "publishing.md",
    "review.md",
    "rules.md",
    "scans.md",
    "security.md",
    "tools.md",
    "untrusted.md",
];

/// A page's blocks of commands. A test has to take every one, in order.
struct Page<'a> {
    desk: &'a Desk,
    blocks: VecDeque<String>,
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let folders = ["docs", "docs/guides", "docs/reference"].map(|it| repository().join(it));
    let files =
        folders.into_iter().flat_map(|it| it.read_dir().unwrap()).map(|it| it.unwrap().path());
    files
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .chain([repository().join("README.md")])
}

fn text_of(name: &str) -> String {
    std::fs::read_to_string(pages().find(|page| page.ends_with(name)).unwrap()).unwrap()
}

fn blocks(name: &str, languages: &[&str]) -> VecDeque<String> {
    let text = text_of(name);
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let commands = |(language, block): (&str, &str)| match language {
        "console" => block.lines().filter_map(|line| line.strip_prefix("$ ")).collect(),
        _ => block.to_owned(),
    };
    fenced.filter(|(language, _)| languages.contains(language)).map(commands).collect()
}

/// With the examples, as at the top of the checkout.
fn desk() -> Desk {
    let desk = Desk::new().at_home();
    std::os::unix::fs::symlink(repository().join("examples"), desk.path("examples")).unwrap();
    desk
}

fn shell(desk: &Desk, script: &str) -> Command {
    let own = Path::new(env!("CARGO_BIN_EXE_lazaret")).parent().unwrap().to_owned();
    let path =
        Vec::from_iter([own].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
    let mut command = desk.program("sh");
    command.args(["-ec", script]).env("PATH", env::join_paths(path).unwrap());
    command.env("CARGO_TARGET_DIR", env!("LAZARET_GUEST_TARGET_DIR"));
    command.env("DOCKER_CONFIG", desk.path("docker")).env("LAZARET_KEY_PASSWORD", "pass word");
    command.env("LAZARET_TOKEN", "a-token-for-the-guide").env("SHOP_KEY", "key");
    command.env("ANTHROPIC_API_KEY", "key");
    command
}

impl<'a> Page<'a> {
    fn open(desk: &'a Desk, name: &str) -> Self {
        Self { desk, blocks: blocks(name, &["sh", "console"]) }
    }

    /// The next block, with what a reader would put in place of its stand-ins.
    fn next(&mut self, filled: &[(&str, &str)]) -> String {
        filled.iter().fold(self.blocks.pop_front().unwrap(), |block, (stand_in, value)| {
            says(&block, stand_in);
            block.replace(stand_in, value)
        })
    }

    fn run(&mut self, filled: &[(&str, &str)]) -> Ran {
        ran(&mut shell(self.desk, &self.next(filled)), b"")
    }
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || std::thread::panicking(), "not run: {:?}", self.blocks);
    }
}

#[test]
fn no_other_page_has_commands() {
    for page in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert_eq!(
            !blocks(name, &["sh", "console"]).is_empty(),
            WITH_COMMANDS.contains(&name),
            "{name}"
        );
    }
}

#[test]
fn the_first_steps() {
    let desk = desk();
    let mut readme = Page::open(&desk, "README.md");
    // CI runs these two itself.
    says(&readme.next(&[]), "make demo");
    assert_eq!(readme.run(&[]).exited(0, &["55107"]).lines().len(), 8);
    let mut agents = Page::open(&desk, "agents.md");
    agents.run(&[]).exited(0, &[r#""topic":"other""#]);
    agents.run(&[]).exited(0, &["Two chairs arrived cracked."]);
    Page::open(&desk, "untrusted.md").run(&[]).exited(0, &["/order", "16.6"]);
    assert_eq!(Page::open(&desk, "children.md").run(&[]).output()["action"], "refund");
}

#[test]
fn the_opening_examples() {
    let desk = desk();
    assert_eq!(Page::open(&desk, "cli.md").run(&[]).exited(0, &[]).lines().len(), 9);
    let mut batches = Page::open(&desk, "batches.md");
    batches.run(&[]).exited(0, &[]);
    assert_eq!(desk.read("results.jsonl").lines().count(), 8);
    batches.run(&[]).exited(0, &[]);
    // Another library than the one that wrote the workbook reads it.
    let script = "import openpyxl\nprint(*openpyxl.load_workbook('invoices.xlsx').active.values)";
    ran(python(&desk).args(["-c", script]), b"")
        .exited(0, &["'HT-2057', datetime.datetime(2026, 3, 11, 0, 0)", "'Wood glue', 3, 21.5"]);
    let mut architecture = Page::open(&desk, "architecture.md");
    architecture.run(&[]).exited(0, &["admit", "time.busy"]);
    // Fuzzing needs a build of its own, so this checks only what `make` would run.
    let fuzz = architecture.next(&[("make fuzz", "make --dry-run fuzz")]);
    ran(shell(&desk, &fuzz).current_dir(repository()), b"").exited(0, &["run.sh", "60 json mbox"]);
    Page::open(&desk, "security.md").run(&[]).exited(0, &["write_not_made"]);
    Desk::new()
        .with("lazaret.toml", &blocks("config.md", &["toml"])[0])
        .lazaret("lock")
        .exited(0, &[]);
    Page::open(&desk, "formats.md").run(&[]).exited(0, &[r#""kind":"mail""#]);
}

#[test]
fn calling_it_from_python() {
    let examples = repository().join("python/tests/docs_examples.py");
    ran(python(&desk()).arg(examples), b"").exited(0, &["4 blocks"]);
}

#[test]
fn an_evaluation() {
    let desk = desk();
    let mut page = Page::open(&desk, "evaluation.md");
    page.run(&[]).exited(0, &["Wood filler  Wood glue"]);
    // The real comparison takes minutes, so a mock that always says `refund` stands in for both models.
    says(&page.next(&[]), "llama-server");
    let model =
        Provider::start("openai-chat", &[Act::Say(r#"{"wants": "refund", "order": "55107"}"#)]);
    for size in [135, 360] {
        let config = desk.read(&format!("examples/evaluation/{size}m.toml"));
        desk.write(
            &format!("{size}m.toml"),
            config.replace(&format!("http://127.0.0.1:8{size}/v1"), &model.url),
        );
    }
    let own = |name: &str| desk.path(name).display().to_string();
    page.run(&[("360m.toml", &own("360m.toml")), ("135m.toml", &own("135m.toml"))])
        .exited(0, &["9 of 64 values"]);
}

#[test]
fn a_refund_desk_with_rules() {
    let desk = desk();
    let mut page = Page::open(&desk, "rules.md");
    let lines =
        page.run(&[]).exited(0, &["did not pass DMARC", "would go over its quota 1"]).lines();
    let refunded = Vec::from_iter(lines.iter().map(|line| line["output"]["refunded"] == true));
    assert_eq!(refunded, [false, false, true, false]);
    page.run(&[]).exited(0, &["args.order", "Reset 1 count"]);
}

#[test]
fn plans() {
    let desk = desk();
    let mut page = Page::open(&desk, "plans.md");
    let ran = page.run(&[]).exited(0, &["2 of 2 passed"]);
    let results = ran.stdout.lines().filter_map(|line| serde_json::from_str(line).ok());
    let results = column(&Vec::from_iter(results), "/output/result");
    assert_eq!(results, ["refused", "refused", "refunded", "refused"]);

    let (configs, plans) = (blocks("plans.md", &["toml"]), blocks("plans.md", &["python"]));
    desk.write("lazaret.toml", &configs[1]);
    page.run(&[]).exited(0, &["subject.py: saved"]);
    says(&desk.read("subject.py"), "/subject");

    let allow = configs[0].lines().last().unwrap();
    let tools = "url = 'https://shop.example'\ninput_schema.properties.text = {}";
    let config = format!(
        "scope.{allow}\n{}[tools.orders]\neffect = 'read'\n{tools}\n\
         [tools.notify]\neffect = 'write'\nsealed_arguments = ['text']\n{tools}",
        configs[0]
    );
    let case = "[[case]]\ntools.orders = [{ result.orders = [{ late = true, note = 'Held.' }, { late = false }] }]\n\
        tools.notify = [{ when.text = 'Held.', result = {} }]\noutput.late = 1";
    desk.write("lazaret.toml", config);
    desk.write("chase.py", &plans[0]);
    desk.write("cases.toml", case);
    desk.lazaret("test").exited(0, &["1 of 1 passed"]);
}

#[test]
fn reading_a_scan() {
    let desk = desk();
    Page::open(&desk, "scans.md").run(&[]).exited(0, &["Total due: EUR 235.50", "ocr_text"]);
    for config in blocks("scans.md", &["toml"]) {
        Desk::new().with("lazaret.toml", config).lazaret("lock").exited(0, &[]);
    }
}

#[test]
fn models_tools_and_outages() {
    let desk = desk();
    let save = |page: &str, file: &str, (stand_in, address): (&str, &str)| {
        desk.write(file, &blocks(page, &["toml"])[0]);
        desk.edit(file, stand_in, address);
        Page::open(&desk, page).run(&[])
    };
    let provider = Provider::start("anthropic", &[Act::Say(r#"{"summary":"Cracked."}"#)]);
    let here = format!("base_url = '{}'\nmodel =", provider.url);
    save("models.md", "lazaret.toml", ("model =", &here)).exited(0, &["Cracked."]);
    for config in blocks("models.md", &["toml"]) {
        Desk::new().with("lazaret.toml", config).lazaret("lock").exited(0, &[]);
    }

    let shop = Provider::start("openai-chat", &[Act::Raw(200, String::new(), "{}".to_owned())]);
    save("tools.md", "lazaret.toml", ("http://127.0.0.1:8000", &shop.url))
        .exited(0, &[r#""found":true"#]);
    assert_eq!(shop.seen()[0].path, "/v1/orders/55107");

    let closed = format!("127.0.0.1:{}/", crate::free_port());
    let said = [
        "error: the batch was stopped: ",
        "its server cannot be reached",
        "When that is put right, add --resume to go on.",
    ];
    save("outages.md", "down.toml", ("127.0.0.1:9/", &closed)).exited(1, &said);
}

#[test]
fn writing_publishing_and_reviewing_an_agent() {
    let desk = desk();
    let mut guests = Page::open(&desk, "guests.md");
    guests.run(&[]).exited(0, &["3 of 3 passed", r#""topic":"refund""#]);
    guests.run(&[]).exited(0, &[r#""cents":18420"#]);

    let (mut publishing, registry) = (Page::open(&desk, "publishing.md"), Registry::start(&desk));
    publishing.run(&[]).exited(0, &["signed by"]);
    registry.log_in(&desk);
    let both = publishing.next(&[("registry.example", &registry.host)]);
    let (push, pull) = both.split_once('\n').unwrap();
    let pinned = ran(&mut shell(&desk, push), b"").exited(0, &[]).stdout;
    std::fs::remove_file(desk.path("sorter.wasm")).unwrap();
    let digest = pinned.trim().rsplit(':').next().unwrap();
    ran(&mut shell(&desk, &pull.replace("DIGEST", digest)), b"").exited(0, &[]);

    Page::open(&desk, "install.md").run(&[]).exited(0, &[]);
    let mut review = Page::open(&desk, "review.md");
    review.run(&[]).exited(1, &["model:default"]);
    says(&desk.read("findings.sarif"), "2.1.0");
    let printed = review.run(&[]).exited(1, &[]).stdout;
    says(&text_of("review.md"), &printed);
}

#[test]
fn a_company_policy() {
    let desk = desk();
    Page::open(&desk, "policy.md")
        .run(&[])
        .exited(1, &["All is as it was reviewed.", "A policy does not allow this."]);
    let policies = blocks("policy.md", &["toml"]);
    for policy in &policies {
        desk.write("policy.toml", policy);
        desk.lazaret("inspect triage --policy policy.toml").exited(0, &[]);
    }
    desk.write(
        "policy.toml",
        format!("forbid = ['unguarded-write']\n{}", policies[3].replace("2027", "2999")),
    );
    desk.lazaret("check --config examples/policy/fails.toml --policy policy.toml")
        .exited(0, &["it is excused"]);
}

#[test]
fn the_ci_job_comments_on_a_pull_request_and_fails_it() {
    let desk = desk();
    let commit = "cp examples/policy/policy.toml .; git init -q; git add policy.toml lazaret.*; git -c user.name=a -c user.email=a@a.example commit -qm a";
    let take = |name| {
        format!(
            "cp examples/policy/{name}.toml lazaret.toml; cp examples/policy/{name}.lock lazaret.lock"
        )
    };
    let script = format!("{}; {commit}; {}; : > policy.toml", take("passes"), take("fails"));
    ran(&mut shell(&desk, &script), b"").exited(0, &[]);

    let job = blocks("review.md", &["yaml"]).remove(0).unwrap();
    let scripts = job.split("run: |\n").skip(1).map(|rest| rest.split("      - ").next().unwrap());
    let codes = scripts.map(|script| {
        ran(shell(&desk, script).env("BASE", "HEAD").env("RUNNER_TEMP", desk.path("home")), b"")
            .code
    });
    assert_eq!(Vec::from_iter(codes), [0, 1]);
    says(&desk.read("home/comment.md"), "more: [tools.refund] `approval`");
    says(&desk.read("lazaret.sarif"), "is an unguarded write");
}

#[test]
fn the_journal() {
    let (shop, desk) = (Shop::open(), desk());
    let paying = json!({"turns": [[["pay", {"amount": 20}]]], "say": {"paid": "@/0"}});
    desk.write("paying.json", paying.to_string());
    let lazaret = |arguments: &str| shell(&desk, &format!("exec lazaret {arguments}"));
    let record = "run desk examples/inbox/01-refund.eml --input @paying.json --record";
    let mut page = Page::open(&desk, "journal.md");
    page.run(&[]).exited(0, &["triage", "The chain holds"]);

    desk.write("new-build.wasm", crate::guests::wat("answer", ""));
    desk.write("any.json", "true");
    let first = desk.run("new-build.wasm a.eml --schema any.json --record").line()["run"].take();
    let first = first.as_str().unwrap();
    page.run(&[("RUN", first)]).exited(0, &["answered"]);
    page.run(&[("RUN", first)]).exited(0, &[r#""ok":true"#]);

    desk.write("lazaret.toml", shop.config("approval = 'always'"));
    ran(&mut lazaret(record), b"").ended("suspended", "suspended");
    let call = desk.lazaret("approvals --json").line()["call"].take();
    page.run(&[("CALL", call.as_str().unwrap())]).exited(0, &[r#""paid":true"#]);

    desk.write("lazaret.toml", shop.config("").replace("output_schema.type = 'boolean'", ""));
    shop.stall(Some("/pay"));
    let mut stuck = lazaret(record).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    shop.wait_for(2, "/pay");
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    let run = desk.lazaret("runs --json --status unfinished").line()["runs"][0]["run"].take();
    let call = &shop.seen("/pay")[1].headers["idempotency-key"];
    page.run(&[("CALL", call), ("RUN", run.as_str().unwrap())]).exited(0, &["answered"]);
    assert_eq!(shop.payments().len(), 2);

    page.run(&[("RUN", first)]).exited(0, &["Removed 0 runs"]);
}

#[test]
fn the_service() {
    let desk = desk().with("mail-token", "Authorization: Bearer a-token-for-the-guide\n");
    let (service, client) =
        Running::serving(desk.command("serve").env("LAZARET_TOKEN", "a-token-for-the-guide"));
    let (mut page, address) =
        (Page::open(&desk, "deployment.md"), ("127.0.0.1:8750", &*client.address));
    assert_eq!(page.run(&[address]).output()["topic"], "refund");

    desk.write("poll.py", blocks("deployment.md", &["python"])[0].replace(address.0, address.1));
    ran(&mut shell(&desk, "python3 poll.py"), b"").exited(0, &["refund"]);
    // These take a terminal each, and `nats` has their tests.
    says(&page.next(&[]), "nats-server -js");

    let delivery = page.next(&[address, ("/etc/lazaret/", ""), ("/var/spool/lazaret", ".")]);
    let deliver = || ran(&mut shell(&desk, &delivery), MAIL.as_bytes());
    deliver().exited(0, &[]);
    says(&desk.read("results.jsonl"), r#""topic":"refund""#);
    drop(service);
    deliver().exited(75, &[]);

    // A retryable result is not kept either, though its status is 200.
    let provider = Provider::start("openai-chat", &[Act::Raw(401, String::new(), "{}".to_owned())]);
    desk.write("lazaret.toml", provider.config(""));
    let (_service, other) =
        Running::serving(desk.command("serve").env("LAZARET_TOKEN", "a-token-for-the-guide"));
    let delivery = delivery.replace(address.1, &other.address).replace("triage", "summarize");
    ran(&mut shell(&desk, &delivery), MAIL.as_bytes()).exited(75, &[]);
    assert_eq!(provider.seen().len(), 1);
    assert_eq!(desk.read("results.jsonl").lines().count(), 1);
}

#[test]
fn a_mailbox_and_the_console() {
    let (desk, configs) = (desk(), blocks("mailboxes.md", &["toml"]));
    let servers = MailServers::start(&desk);
    let config = configs[0]
        .replace("imaps://imap.example.com", &format!("imap://{}", servers.address("imap")));
    desk.write("lazaret.toml", &config);
    desk.write("desk.py", &blocks("mailboxes.md", &["python"])[0]);
    servers.deliver(&mail("ana", "1", "", "Hello."));
    let commands = Page::open(&desk, "mailboxes.md").next(&[]);
    ran(shell(&desk, &commands).env("MAIL_PASSWORD", PASSWORD), b"")
        .exited(0, &[r#""tool_calls":1"#]);

    let with_filing = config.replace("[mailboxes.support]\n", &configs[1]);
    let for_the_console =
        blocks("console.md", &["toml"]).into_iter().map(|more| format!("{config}{more}"));
    for config in configs.iter().skip(2).cloned().chain([with_filing]).chain(for_the_console) {
        desk.write("lazaret.toml", config);
        desk.lazaret("lock").exited(0, &[]);
    }
    // `mail::console` has the test of what this starts.
    let demo = Page::open(&desk, "console.md").next(&[("make", "make --dry-run")]);
    ran(shell(&desk, &demo).current_dir(repository()), b"").exited(0, &["examples/desk/start.py"]);
}
