use serde_json::{Value, json};

use super::*;

fn run(rules: Value, mail: Value) -> Value {
    let answer =
        triage(serde_json::from_value(rules).unwrap(), serde_json::from_value(mail).unwrap());
    serde_json::to_value(answer.unwrap()).unwrap()
}

fn on_text(subject: &str, text: &str) -> Value {
    run(json!({}), json!({"subject": subject, "text": text}))
}

#[test]
fn headers_tell_the_kind() {
    for (mail, kind) in [
        (json!({"subject": "Undeliverable parcel"}), "customer"),
        (json!({"subject": "Hello", "headers": {"auto-submitted": "no"}}), "customer"),
        (json!({"subject": "Fwd: Hello", "references": ["a@b"]}), "customer"),
        (json!({"subject": "AW: Hallo"}), "reply"),
        (json!({"subject": "Hello", "in_reply_to": ["a@b"]}), "reply"),
        (
            json!({"subject": "Re: Hello", "headers": {"auto-submitted": "Auto-Replied", "precedence": "bulk"}}),
            "auto_reply",
        ),
        (json!({"subject": "Automatic reply: Hello"}), "auto_reply"),
        (json!({"headers": {"auto-submitted": "auto-generated"}}), "auto_reply"),
        (
            json!({"from": {"address": "MAILER-DAEMON@example.com"}, "headers": {"auto-submitted": "auto-replied"}}),
            "bounce",
        ),
        (
            json!({"headers": {"content-type": "multipart/report; report-type=delivery-status"}}),
            "bounce",
        ),
        (json!({"subject": "Undeliverable: Hello", "headers": {"return-path": "<>"}}), "bounce"),
        (json!({"subject": "Re: Hello", "headers": {"list-id": "<users.example.com>"}}), "list"),
    ] {
        assert_eq!(run(json!({}), mail.clone())["kind"], kind, "{mail}");
    }
}

#[test]
fn keywords_are_whole_words_and_the_subject_counts_double() {
    assert_eq!(on_text("REFUND", "The parcel came.")["topic"], "refund");
    assert_eq!(on_text("", "My parcel hasn’t\narrived, so refund it.")["topic"], "shipping");
    assert_eq!(on_text("", "A private debugger")["topic"], "other");
    assert_eq!(on_text("Money", "back soon")["topic"], "other");
}

#[test]
fn quoted_history_gives_a_topic_only_where_the_new_text_has_none() {
    let history = "\n> Urgent: the invoice and the payment are wrong.";
    let answer = on_text("", &format!("Please cancel.{history}"));
    assert_eq!((&answer["topic"], &answer["urgency"]), (&json!("cancellation"), &json!("normal")));
    assert_eq!(on_text("", &format!("Any news?{history}"))["topic"], "billing");
    assert_eq!(on_text("", "Thanks\nFrom: Desk\nSent: Monday\nurgent")["urgency"], "normal");
}

#[test]
fn urgency_hears_a_denial() {
    assert_eq!(on_text("", "This is not urgent.")["urgency"], "low");
    assert_eq!(on_text("", "The first is not urgent. The second is urgent.")["urgency"], "high");
    assert_eq!(
        run(json!({}), json!({"headers": {"x-priority": "1 (Highest)"}}))["urgency"],
        "high"
    );
    assert_eq!(on_text("Out of office", "If it is urgent, call the desk.")["urgency"], "low");
}

#[test]
fn given_rules_replace_the_built_in_ones() {
    let rules = json!({"topics": [{"name": "배송", "keywords": ["배송"]}, {"name": "retoure", "keywords": ["Rücksendung"]}], "urgent": ["eilig"]});
    let on = |text: &str| run(rules.clone(), json!({"text": text}));
    assert_eq!(on("배송이 늦어요")["topic"], "배송");
    assert_eq!(on("Eilig: RÜCKSENDUNG")["keywords"], json!(["Rücksendung", "eilig"]));
    assert_eq!(
        (&on("urgent refund")["topic"], &on("urgent refund")["urgency"]),
        (&json!("other"), &json!("normal"))
    );
}

#[test]
fn finds_order_references() {
    for (text, found) in [
        ("About order 55107, and Order no. A12-993.", vec!["55107", "A12-993"]),
        ("Orders 1001 and 1002. 2026 was good.", vec!["1001", "1002"]),
        ("See #88213, order#7731 or (INV-3307)", vec!["88213", "7731", "INV-3307"]),
        ("Order number: 112-4490125-7731 for $20", vec!["112-4490125-7731"]),
        ("order 55107 EUR 20", vec!["55107"]),
        ("I order 2 chairs; order 2026-03-03; invoice $1200; invoice 1200 EUR", vec![]),
        ("ISO-8859-1, COVID-19, call 555-0100, page.html#1234", vec![]),
    ] {
        assert_eq!(orders::find(text).collect::<Vec<_>>(), found, "{text}");
    }
}

#[test]
fn finds_amounts_however_they_are_grouped() {
    for (text, found) in [
        ("€72.50, then 72,50 € and EUR 1.234,56.", vec!["EUR 72.50", "EUR 72.50", "EUR 1234.56"]),
        ("$1,234 or US$1,234.5 or $0.125", vec!["$ 1234", "USD 1234.5", "$ 0.125"]),
        (
            "1\u{a0}299,00 kr, CHF 1'050.00, ₹1,20,000, 500円",
            vec!["kr 1299.00", "CHF 1050.00", "INR 120000", "JPY 500"],
        ),
        ("20 € 30 € and 15 euros", vec!["EUR 20", "EUR 30", "EUR 15"]),
        ("order 55107 EUR 184.20, item 12 £5", vec!["EUR 184.20", "GBP 5"]),
        ("amateur 5, 3 krakens, €03.03.2026, 12 europeans, $", vec![]),
    ] {
        let amounts: Vec<_> = amounts::find(text)
            .map(|amount| format!("{} {}", amount.currency, amount.value))
            .collect();
        assert_eq!(amounts, found, "{text}");
    }
}

#[test]
fn a_list_that_is_cut_says_so() {
    let many: String = (1_000..1_200).map(|number| format!("#{number} ")).collect();
    let answer = on_text("", &many);
    assert_eq!((answer["orders"].as_array().unwrap().len(), &answer["more"]), (100, &json!(true)));
    assert_eq!(on_text("#1000", "#1000").get("more"), None);
}

fn kind_and_report(mail: &Value) -> String {
    let answer = run(json!({}), mail.clone());
    format!("{} {}", answer["kind"].as_str().unwrap(), answer["report"].as_str().unwrap_or("-"))
}

#[test]
fn a_report_is_known_without_a_status_part_and_says_what_happened() {
    let from = |address: &str, subject: &str, text: &str| json!({"from": {"address": address}, "subject": subject, "text": text});
    let status = |actions: &str| json!({"attachments": [{"content_type": "message/delivery-status", "text": actions}]});
    let refusal = "<ann@example.com>: 550 5.1.1 user unknown";
    for (mail, expected) in [
        (json!({"from": {"name": "MAILER-DAEMON"}, "subject": "Oops"}), "bounce failed"),
        (from("post_master@example.com", "Re: Hello", refusal), "bounce failed"),
        (from("postmaster@example.com", "Onbestelbaar: Hallo", ""), "bounce failed"),
        (from("no-reply@example.com", "Notice", refusal), "bounce failed"),
        (from("mailer-daemon@example.com", "Warning", "This is a warning only."), "bounce delayed"),
        (
            from("mailer-daemon@example.com", "Warning", "It has not yet been delivered."),
            "bounce delayed",
        ),
        (from("postmaster@example.com", "Zustellung verzögert: Rechnung", ""), "bounce delayed"),
        (
            from("mailer-daemon@example.com", "Successful Mail Delivery Report", ""),
            "bounce delivered",
        ),
        (from("ann@example.com", "Out of office chairs?", ""), "customer -"),
        (from("ann@example.com", "Automatic reply not working", ""), "customer -"),
        (from("ann@example.com", "Out of office until Monday", ""), "auto_reply -"),
        (status("Action: delayed"), "bounce delayed"),
        (status("Action: relayed"), "bounce delivered"),
        (status("Action: delivered\n\nAction: failed"), "bounce failed"),
        (
            json!({"headers": {"content-type": "multipart/report; report-type=feedback-report"}}),
            "bounce abuse",
        ),
        (
            from("no-reply@sns.amazonaws.com", "Notice", r#"{"notificationType": "Complaint"}"#),
            "bounce abuse",
        ),
        (from("postmaster@example.com", "Our order", "Please refund order 55107."), "customer -"),
        (from("no-reply@courier.example", "Delivery failed", "Nobody was home."), "customer -"),
        (from("ann@example.com", "Fwd: Undeliverable: Hello", refusal), "customer -"),
        (
            from(
                "ann@example.com",
                "Parcel not delivered",
                &format!("I wrote twice, and got:\n{refusal}"),
            ),
            "customer -",
        ),
    ] {
        assert_eq!(kind_and_report(&mail), expected, "{mail}");
    }
}

#[test]
fn a_customer_whose_mail_was_passed_on_is_still_a_customer() {
    let group = |from: &str, list: &str| json!({"from": {"address": from}, "headers": {"x-google-group-id": "1", "list-id": list, "precedence": "list"}});
    let rule = |from: &str, subject: &str| {
        let headers = json!({"auto-submitted": "auto-generated", "x-ms-exchange-inbox-rules-loop": "Info@shop.example"});
        json!({"from": {"address": from}, "subject": subject, "headers": headers})
    };
    for (mail, expected) in [
        (group("ann@example.com", "<help.shop.example>"), "customer -"),
        (group("newsletter@example.com", "<help.shop.example>"), "list -"),
        (group("ann@example.com", "<chess.googlegroups.com>"), "list -"),
        (rule("info@shop.example", "WG: Hilfe"), "customer -"),
        (rule("ann@example.com", "Help"), "customer -"),
        (rule("info@shop.example", "RE: Your invoice"), "auto_reply -"),
        (rule("info@shop.example", "FW: Risposta automatica: Ciao"), "auto_reply -"),
    ] {
        assert_eq!(kind_and_report(&mail), expected, "{mail}");
    }
    let forwarded =
        "____\nFrom: Ann\nSent: Monday\n\nThis is urgent.\n\nFrom: Desk\nSent: Sunday\n\nNo rush.";
    assert_eq!(on_text("FW: Help", forwarded)["urgency"], "high");
}

#[test]
fn outlook_quotes_in_any_language_and_a_form_does_not() {
    for headers in [
        "Von: A\nGesendet: 1",
        "De\u{a0}: A\nEnvoyé\u{a0}: 1",
        "*Från:* A\n*Skickat:* 1",
        "Da: A\nData: 1\nA: B",
        "-----Mensaje original-----",
    ] {
        assert_eq!(
            on_text("", &format!("Thanks\n{headers}\nurgent"))["urgency"],
            "normal",
            "{headers}"
        );
    }
    assert_eq!(
        on_text("", "Form\nFrom: Ann\nDate: 2 March\nOrder: 7\n\nurgent")["urgency"],
        "high"
    );
}

#[test]
fn a_minus_sign_is_kept_and_a_dash_is_not_one() {
    for (text, found) in [
        ("-$716.96, $-5, (−€3), EUR -4 and -12,50 €", "-716.96 -5 -3 -4 -12.50"),
        ("Credit 12,50- EUR\nBalance\t€7,00-\n", "-12.50 -7.00"),
        ("Lamp - $35.00, $10-$20, 10-20 EUR, 5 €-9 €, CHF 12.-, EUR-2026", "35.00 10 20 20 5 9 12"),
    ] {
        assert_eq!(
            Vec::from_iter(amounts::find(text).map(|it| it.value)).join(" "),
            found,
            "{text}"
        );
    }
}
