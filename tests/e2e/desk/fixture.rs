//! A refund desk on a mailbox, and a person at its console. The interop tests use these too.

use serde_json::Value;

use crate::support::Desk;
use crate::support::service::{Client, Reply, eventually};

/// It pays what the mail asks for, with the mail's subject as the note, and then replies.
const PLAN: &str = r#"
AMOUNT = {"type": "integer", "minimum": 0, "maximum": 9999}

def decide():
    amount = ask("How much is asked for?", documents[0], AMOUNT)
    assert amount != 7777
    try:
        if amount:
            look(amount=amount)
            pay(amount=amount, note=select(documents[0], "/subject"))
        reply(text=f"About {select(documents[0], '/subject')}: we paid {amount}.")
    except PermissionError:
        return "refused"
    return "replied"

{"result": decide(), "documents": len(documents)}
"#;

/// Each token is its variable's name, in lower case.
pub const TOKENS: [(&str, &str); 4] =
    [("LEAD", "lead"), ("DEPUTY", "deputy"), ("BLIND", "blind"), ("SHOP", "shop")];

/// `servers` begins `[mailboxes.support]`. The config ends in `[tools.reply]`.
pub fn refund_desk(shop: &str, servers: &str) -> Desk {
    let allow = "allow = ['model:default', 'tool:look', 'tool:pay', 'tool:reply', 'effect:read', 'effect:write', 'text:select']";
    let config = format!(
        "scope.{allow}
        [mailboxes.support]
        {servers}
        address = 'Shop <help@shop.example>'
        authenticated_by = 'mx.shop.example'
        agent = 'desk'
        [tokens]
        lead = {{ token_env = 'LEAD', agents = [], approves = ['support'], reads = ['support'] }}
        deputy = {{ token_env = 'DEPUTY', agents = [], approves = ['support'], reads = ['support'] }}
        blind = {{ token_env = 'BLIND', agents = [], approves = ['support'] }}
        shop = {{ token_env = 'SHOP', agents = ['desk'] }}
        [agents.desk]
        plan = 'plan.py'
        {allow}
        output_schema.properties = {{ result.enum = ['refused', 'replied'], documents.type = 'integer' }}
        [models.default]
        api = 'scripted'
        replies = [
          {{ when = '480 euros', text = '480' }}, {{ when = '20 euros', text = '20' }},
          {{ when = 'garbled', text = '7777' }}, {{ text = '0' }},
        ]
        [tools.look]
        effect = 'read'
        url = '{shop}/look'
        input_schema = {{}}
        [tools.pay]
        effect = 'write'
        url = '{shop}/pay'
        sealed_arguments = ['note']
        input_schema.properties = {{ amount.type = 'integer', note.type = 'string' }}
        rules = [
          {{ require = 'args.amount <= 1000', message = 'Nobody is paid more than 1000' }},
          {{ require = 'args.amount <= 50', otherwise = 'ask', message = 'More than 50 needs a colleague' }},
        ]
        [tools.reply]
        effect = 'write'
        mailbox = 'support'
        "
    );
    Desk::new().at_home().with("lazaret.toml", config).with("plan.py", PLAN)
}

/// A mail from `name@example.com` that passed DMARC. `headers` each end in a line break.
pub fn mail(name: &str, id: &str, headers: &str, text: &str) -> String {
    format!(
        "Authentication-Results: mx.shop.example; dmarc=pass header.from=example.com\n\
         From: {name}@example.com\nTo: help@shop.example\nSubject: Order {id}\nMessage-ID: <{id}@example.com>\n\
         {headers}\n{text}\n"
    )
}

pub fn forged(mail: &str) -> String {
    mail.replace("dmarc=pass", "dmarc=fail")
}

/// Waits for a call that needs approval, and gives it.
pub fn waiting_call(client: &Client) -> Value {
    eventually("a call waited", || {
        client.bearing("lead").get("/v1/approvals").json(200)["approvals"].get(0).cloned()
    })
}

/// Waits until `count` runs have `status`, and gives them, newest first.
pub fn runs_with(client: &Client, status: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} runs were {status}"), || {
        let page = client.bearing("lead").get(&format!("/v1/runs?status={status}")).json(200);
        page["runs"].as_array().filter(|runs| runs.len() == count).cloned()
    })
}

pub fn page_of_call(call: &Value) -> String {
    format!("/console/approvals/{}", call["call"].as_str().unwrap())
}

pub fn page_of_run(run: &Value) -> String {
    format!("/console/runs/{}", run["run"].as_str().unwrap())
}

/// Somebody who is signed in to the console.
#[derive(Clone)]
pub struct Person(pub Client);

impl Person {
    pub fn sign_in(client: &Client, token: &str) -> Self {
        let reply = client.post("/console/sign-in", format!("token={token}"));
        Self(client.with("cookie", between(&reply.head, "set-cookie: ", ";")))
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let reply = self.0.get(path);
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.body
    }

    /// What each form of this person's has to send back.
    pub fn guard(&self, path: &str) -> String {
        between(&self.page(path), r#"name="guard" value=""#, "\"").to_owned()
    }

    /// Sends the form of the page at `path`.
    pub fn submit(&self, path: &str, fields: &str) -> Reply {
        self.0.post(path, format!("guard={}&{fields}", self.guard(path)))
    }
}

#[track_caller]
pub fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    let found = text.split_once(before).and_then(|(_, rest)| rest.split_once(after));
    found.unwrap_or_else(|| panic!("`{before}` is not in: {text}")).0
}
