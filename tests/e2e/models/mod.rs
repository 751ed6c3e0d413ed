//! Models, against a loopback server that is as strict as the real ones.

mod doctor;
mod errors;
mod prices;
mod reasoning;
mod schemas;
mod settings;
mod slots;
mod wire;

use crate::mock::{APIS, Act, Provider};
use crate::support::{Desk, Ran};

pub const GOOD: Act = Act::Say(r#"{"order": "55107"}"#);
pub const EXTRACT: &str = "extract a.eml --schema order.json";
const AT_ONCE: &str = "retry-after: 0";

fn with_each(acts: &[Act], flags: &str, check: impl Fn(&Ran, &Provider)) {
    for api in APIS {
        let provider = Provider::start(api, acts);
        let ran = provider.desk().run(&format!("{EXTRACT} {flags}"));
        assert!(!format!("{ran:?}").contains("PROVIDER TEXT"));
        check(&ran, &provider);
    }
}

fn spend(ran: &Ran) -> (u64, u64) {
    let spend = &ran.line()["spend"];
    (spend["model_calls"].as_u64().unwrap(), spend["cost_micros"].as_u64().unwrap())
}

/// A desk whose agent `clerk` has the write tool `pay`. `more` goes into that tool's table.
fn desk_with_a_tool(provider: &Provider, more: &str) -> Desk {
    let shop = Provider::start("openai-chat", &[Act::Raw(200, String::new(), "{}".into())]);
    let allow = "allow = ['model:default', 'tool:pay', 'effect:write']";
    let config = provider.config(&format!(
        "[agents.clerk]\ninstructions = 'Pay.'\n{allow}\noutput_schema = 'order.json'\n\
         [tools.pay]\neffect = 'write'\nurl = '{}'\n{more}",
        shop.url
    ));
    provider.desk().with("lazaret.toml", config.replacen("allow = ['model:default']", allow, 1))
}

const PLAIN_TOOL: &str = "approval = 'never'\ninput_schema = {}";
