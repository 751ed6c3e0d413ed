//! Quoted fields, from the command line.

use serde_json::json;

use crate::support::{Desk, says};

fn desk(first: &str, repaired: &str) -> Desk {
    let reply = |when: &str, order: &str| {
        format!("{{ when = '{when}', text = '{{\"order\": \"{order}\"}}' }}")
    };
    let replies = [reply("is not in the document", repaired), reply("", first)].join(", ");
    let schema =
        json!({"type": "object", "properties": {"order": {"type": "string", "x-quote": true}}});
    (Desk::new().with("order.json", schema.to_string()))
        .with("lazaret.toml", format!("[models.default]\napi = 'scripted'\nreplies = [{replies}]"))
}

const EXTRACT: &str = "extract a.eml --schema order.json --model default";

#[test]
fn a_quotation_is_located_and_is_still_untrusted() {
    for desk in [desk("order  55107", ""), desk("70001", "order\\n55107")] {
        let line = desk.run(EXTRACT).line();
        let place =
            json!([{"field": "/order", "document": 0, "part": "/text", "start": 14, "end": 25}]);
        assert_eq!((&line["quotes"], &line["untrusted"]), (&place, &json!(["/order"])));
    }
}

#[test]
fn an_invented_order_number_is_invalid_output() {
    let message = desk("70001", "5510").run(EXTRACT).ended("failed", "invalid_output");
    says(&message, "`/order` is marked `x-quote`, and is not in the document");
}
