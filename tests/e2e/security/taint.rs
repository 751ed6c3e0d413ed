//! What taints a run, and what it then cannot do.

use lazaret::children::Child;
use lazaret::tool::Approval;
use lazaret::{Agent, Runtime, Task};

use super::*;
use crate::guests::rust;
use crate::support::{Desk, says};

const DENIED: &str = "permission_denied";

fn pay() -> Value {
    json!(["pay", {}])
}

#[tokio::test]
async fn a_tainted_run_reads_and_neither_writes_nor_sends() {
    let rights =
        "tool:look tool:search tool:pay tool:shell tool:note effect:read effect:write effect:host";
    let tool = |effect| echo(effect).0;
    let config = (config(rights, &agent("boss", &allow(rights))).tool("look", tool(Effect::Read)))
        .tool("search", tool(Effect::Read).sends_data_out())
        .tool("pay", tool(Effect::Write))
        .tool("shell", tool(Effect::Host))
        .tool("note", tool(Effect::Write).approval(Approval::Never));
    let report =
        boss(config, &["look", "search", "pay", "shell", "note"].map(|name| json!([name, {}])))
            .await;
    assert_eq!(refusals(output(&report)), ["-", DENIED, DENIED, DENIED, "-"]);
    assert_eq!(
        caveats(&report)[1],
        "call_denied: `boss` was denied a call: `pay` needs approval in a tainted run, and there is nobody to ask. \
         It was tainted by document 0 (`ana.eml`): leave the call to an agent with `content = \"sealed\"`, and the reading to its child; \
         or exempt it with `approval = \"never\"` under [tools.pay]"
    );
    assert!(!output(&report)["results"].to_string().contains("ana.eml"));
}

#[tokio::test]
async fn an_agent_that_unseals_everything_is_tainted_by_the_first_text() {
    let (config, prompts) = office("tool:pay text:unseal", "unseal = true", "");
    let closed = json!(["clerk", {"say": {"kind": "refund"}}]);
    let config = config.tool("pay", waiting(Effect::Write, || async {}));
    let report = boss(config, &[closed, pay(), ask_clerk(), pay()]).await;
    assert_eq!(refusals(output(&report)), ["-", "-", "-", DENIED]);
    says(&prompts.text(), WORDS);
}

#[tokio::test]
async fn unsealing_taints_and_a_third_partys_code_is_tainted_from_the_start() {
    let run = async |agent: Agent, rights| {
        let config = config(rights, "").tool("pay", waiting(Effect::Write, || async {}));
        Runtime::new(config).unwrap().prepare(Task::new(agent)).await.unwrap().run(mail()).await
    };
    let (guest, rights) =
        (Agent::from_bytes("", rust("unseal")).unwrap(), "tool:pay effect:write text:unseal");
    assert_eq!(
        output(&run(guest.clone().trusted(), rights).await),
        &json!([true, "invalid_input", true, "Hello", false])
    );
    let report = run(guest.clone(), rights).await;
    assert_eq!(output(&report), &json!([false, "invalid_input", false, "Hello", false]));
    says(&caveats(&report)[0], "tainted by the third-party agent `open`");
    says(ended(&run(guest, "tool:pay effect:write").await, "import_denied"), "`text:unseal`");
}

#[tokio::test]
async fn a_child_does_not_wash_taint_off() {
    let payer = agent("payer", &format!("content = 'sealed'\n{}", allow("tool:pay effect:write")));
    let (config, _) = office("tool:pay agent:payer text:unseal", "unseal = true", &payer);
    let (tool, paid) = echo(Effect::Write);
    let (config, delegate) =
        (config.tool("pay", tool), json!(["payer", {"turns": [[pay()]], "say": true}]));
    boss(config.clone(), &[delegate.clone(), ask_clerk(), delegate]).await;
    assert_eq!(made(&paid).len(), 1);

    let script = calling("pay", json!({}));
    let children =
        [Child::new("payer").input(script.clone()), Child::new("payer").untrusted_input(script)];
    lead(config, async |lead| lead.call(&children).await.map(|_| Value::Null)).await;
    assert_eq!(made(&paid).len(), 2);
}

#[tokio::test]
async fn a_trusted_tool_that_echoes_does_not_wash_taint_off() {
    let (config, prompts) = office("tool:echo", "", "");
    let config = config.tool("echo", echo(Effect::Read).0.sealed_argument("note").trusted());
    let report = boss(config, &[ask_clerk(), json!(["echo", {"note": "@/0/note"}])]).await;
    assert_eq!(output(&report)["results"][1]["note"], WORDS);
    assert!(!prompts.text().contains(WORDS));
}

#[tokio::test]
async fn a_file_written_and_read_back_does_not_wash_taint_off() {
    let desk = Desk::new().with("notes/a", "").with("rules/inner/a", "Be kind.");
    let folder = |name, path, more| {
        format!("[files.{name}]\npath = {:?}\napproval = 'never'\n{more}\n", desk.path(path))
    };
    let writes = "files:notes:write files:rules:write files:inner:write";
    let tables = [
        folder("notes", "notes", ""),
        folder("rules", "rules", "trusted = true"),
        folder("inner", "rules/inner", ""),
        agent("scribe", &allow(&format!("effect:write {writes}"))),
    ];
    let rights = format!("tool:pay agent:scribe files:notes:read files:rules:read {writes}");
    let (config, _) = office(&rights, "", &tables.concat());
    let write = |folder, text| json!(["write_file", {"folder": folder, "path": "a", "text": text}]);
    let read = |folder, path| json!(["read_file", {"folder": folder, "path": path}]);
    let calls = [
        json!(["scribe", {"turns": [[write("notes", WORDS), write("rules", WORDS), write("inner", WORDS)]]}]),
        write("notes", "@/0"),
        read("rules", "inner/a"),
        pay(),
        read("notes", "a"),
        pay(),
    ];
    let report = boss(config.tool("pay", waiting(Effect::Write, || async {})), &calls).await;
    let results = &output(&report)["results"];
    assert_eq!(refusals(&results[0]), ["-", DENIED, DENIED]);
    assert_eq!(refusals(output(&report)), ["-", "invalid_input", "-", "-", "-", DENIED]);
    assert_eq!([&results[2], &results[4]], ["Be kind.", WORDS]);
    says(&caveats(&report).join("\n"), "tainted by the folder `notes`");
}

#[tokio::test]
async fn taint_stays_with_its_input() {
    let (rights, (tool, paid)) = ("tool:pay effect:write", echo(Effect::Write));
    let runtime =
        Runtime::new(config(rights, &agent("boss", &allow(rights))).tool("pay", tool)).unwrap();
    let job = runtime
        .prepare(runtime.task("boss").unwrap().input(calling("pay", json!({}))))
        .await
        .unwrap();
    let mut counts = Vec::new();
    for input in [mail(), nothing(), mail()] {
        job.run(input).await;
        counts.push(made(&paid).len());
    }
    assert_eq!(counts, [0, 1, 1]);
}
