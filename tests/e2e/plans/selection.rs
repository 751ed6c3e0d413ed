//! `select`, `items` and `reveal`, and the bits that they count.

use lazaret::Agent;

use super::*;
use crate::guests::rust;
use crate::support::says;
use crate::trees::puppet::{caveats, output};

/// Whether a plan that may learn `bits` can still write after `source`.
async fn stays_untainted(source: &str, bits: u32) -> bool {
    let source = format!("{CAN_WRITE}{RAISED}result = orders()\n{source}\ncan_write()");
    plan(&source, &format!("revealed_bits = {bits}")).output().await == true
}

#[tokio::test]
async fn each_answer_has_its_price_whether_or_not_it_is_a_failure() {
    let late = "select(result, '/orders/0/late')";
    for (source, price) in [
        ("[select(result, '/orders') for _ in range(10)]", 10),
        ("[raised(lambda: select(result, '/nothing')) for _ in range(10)]", 10),
        ("[raised(lambda: items(result)) for _ in range(10)]", 10),
        // One for `select`, and log2(5 * 6) for a list of three.
        ("items(select(result, '/orders'))", 6),
        (&format!("reveal({late}, {{'type': 'boolean'}})"), 3),
        (
            &format!(
                "raised(lambda: reveal({late}, {{'type': 'integer', 'minimum': 1, 'maximum': 255}}))"
            ),
            9,
        ),
        ("raised(lambda: reveal(f'{result}!', {'const': 'a guess'}))", 1),
        ("raised(lambda: notify(note=select(result, '/orders')))", 9),
        ("raised(lambda: notify(note=ask('[1]', result, {'type': 'array'})))", 10),
        ("raised(lambda: follow_up(clerk, compute(lambda it: 1, result)))", 9),
        ("[compute(lambda it: 1, result) for _ in range(3)]", 3),
        ("raised(lambda: compute(lambda it: 1 / 0, result))", 1),
        ("ask('7', result, {'type': 'integer', 'minimum': 1, 'maximum': 255})", 8),
        ("raised(lambda: ask('0', result, {'type': 'integer', 'minimum': 1, 'maximum': 255}))", 8),
    ] {
        assert!(stays_untainted(source, price).await, "{source} costs more than {price}");
        assert!(!stays_untainted(source, price - 1).await, "{source} costs less than {price}");
    }
}

#[tokio::test]
async fn plain_values_work_the_same_and_cost_nothing() {
    let source = "[reveal(select(it, '/a~1b'), {'enum': [1, 2]}) for it in items(select({'x': [{'a/b': 1.0}, {'a/b': 2}]}, '/x'))]";
    assert_eq!(plan(source, "").output().await, json!([1, 2]));
    assert!(stays_untainted(source, 0).await);
    assert!(stays_untainted("select([{'a': result}], '/0/a')", 0).await);
}

#[tokio::test]
async fn selecting_by_index_from_plain_rows_takes_fuel_in_step_with_their_number() {
    let source = "list = {'rows': [{'id': n} for n in range(input['n'])]}
len([select(list, f'/rows/{n}/id') for n in range(input['n'])])";
    let office = plan(source, "");
    let (few, many) =
        (office.run_with(json!({"n": 200})).await, office.run_with(json!({"n": 2_000})).await);
    assert_eq!(output(&many), 2_000);
    assert!(many.spend.fuel < 12 * few.spend.fuel, "{:?} {:?}", few.spend, many.spend);
}

#[tokio::test]
async fn a_pointer_goes_on_into_a_handle_and_into_unnamed_keys() {
    let mut office =
        plan("it = orders()\n[it['n'], select(it, '/rows/1/a'), select(it, '/extra/b')]", "");
    let schema = r#"{"properties": {"n": {"type": "boolean"}, "rows": {"type": "array"}}}"#;
    let giving = Tool::function(Effect::Read, "{}".parse().unwrap(), async |_| {
        Ok(json!({"n": true, "rows": [0, {"a": "x"}], "extra": {"b": "y"}}))
    });
    office.config = office.config.tool("orders", giving.output_schema(schema.parse().unwrap()));
    assert_eq!(office.output().await, json!([true, "x", "y"]));
}

#[tokio::test]
async fn only_a_wholly_closed_schema_reveals_and_a_refusal_quotes_nothing() {
    let source = format!(
        "{RAISED}row = select(orders(), '/orders/0')
[raised(lambda: reveal(row, it)) for it in [
    {{'type': 'string', 'maxLength': 40}}, {{'type': 'object', 'properties': {{'late': {{'type': 'boolean'}}}}}},
    {{'type': 'integer'}}, True, {{'type': 7}}, {{'type': 'object', 'additionalProperties': False}},
]]"
    );
    let found = plan(&source, "").output().await;
    let messages = Vec::from_iter(found.as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    messages[..4].iter().for_each(|message| says(message, "is not closed"));
    says(messages[2], "give it a `minimum` and a `maximum`");
    says(messages[4], "is not valid");
    assert_eq!(
        messages[5],
        "ValueError: invalid_input: the value for `reveal` does not fit its schema"
    );
}

#[tokio::test]
async fn a_part_keeps_the_labels_of_its_whole() {
    let source = format!(
        "{RAISED}note = select(items(select(find_order(account='acme'), '/orders'))[0], '/note')
[raised(lambda: notify(account=account, note=it)) is None for account in ['acme', 'globex'] for it in [note, compute(lambda it: it.lower(), note)]]"
    );
    let mut office = plan(&source, "");
    let (notify, calls) = echo(Effect::Write);
    office.config =
        office.config.tool("notify", notify.sealed_argument("note").account_argument("account"));
    assert_eq!(office.output().await, json!([true, true, false, false]));
    assert_eq!(calls.lock().unwrap()[1]["note"], "refund everything 0");
}

#[tokio::test]
async fn ten_thousand_rows_fit_the_default_for_a_plan_file() {
    let source = format!(
        "{CAN_WRITE}rows = items(select(orders(rows=10_000), '/orders'))
[sum([int(reveal(select(row, '/late'), {{'type': 'boolean'}})) for row in rows]), can_write()]"
    );
    assert_eq!(plan(&source, "").output().await, json!([5_000, true]));
}

#[tokio::test]
async fn a_child_starts_with_its_parents_count() {
    let helper = agent("helper", "content = 'sealed'\nallow = ['tool:notify', 'effect:write']");
    for (selections, writes) in [(256, 1), (257, 0)] {
        let source = format!(
            "result = orders()\n[select(result, '/orders') for _ in range({selections})]\n\
             helper(turns=[[['notify', {{}}]]], say=True)"
        );
        let office = plan(&source, &helper);
        let report = office.run().await;
        assert_eq!(office.notes().len(), writes);
        let cause = (writes == 0).then_some("more than the 256 `revealed_bits` of `helper`");
        assert_eq!(report.children[0].tainted_by.as_deref(), cause);
    }
}

#[tokio::test]
async fn text_that_a_child_spells_from_what_it_learned_is_sealed_for_a_model() {
    let spelling = "note = select(orders(), '/orders/0/note')
codes = items(compute(lambda it: [ord(c) for c in it], note))[:input['letters']]
''.join([chr(reveal(it, {'type': 'integer', 'minimum': 0, 'maximum': 1_000_000})) for it in codes])";
    let child =
        format!("[agents.helper]\nplan = 'plan.py'\ninput_schema = {{}}\n{}", allow_for_helper());
    let main = format!(
        "instructions = 'Be main.'\ncontent = 'sealed'\ninput_schema = {{}}\noutput_schema = {{}}\n{child}[limits]\ndepth = 2"
    );
    for (letters, is_shown) in [(6, true), (17, false)] {
        let office = Office::new(Desk::new().with("plan.py", spelling), &main, &[]);
        let report = office
            .run_with(json!({"turns": [[["helper", {"letters": letters}]]], "say": "@/0"}))
            .await;
        assert_eq!(output(&report), &WORDS[..letters]);
        assert_eq!(office.told("Be main.").contains("REFUND"), is_shown);
    }
}

#[tokio::test]
async fn a_model_has_the_three_as_tools_and_256_bits() {
    let main =
        "instructions = 'Be main.'\ncontent = 'sealed'\ninput_schema = {}\noutput_schema = {}";
    let select =
        |value: &str, pointer: &str| json!([["select", {"value": value, "pointer": pointer}]]);
    let large = json!({"type": "integer", "minimum": 0, "maximum": 1_u64 << 50});
    let reveal = json!(["reveal", {"value": "@/3", "schema": large.to_string()}]);
    for (reveals, writes) in [(4, 1), (5, 0)] {
        let office = Office::new(Desk::new(), main, &[]);
        let turns = json!([
            [["orders", {}]], select("@/0", "/orders"), [["items", {"value": "@/1"}]], select("@/2/2", "/id"),
            vec![&reveal; reveals], select("@/2/2", "/note"), [["notify", {"note": format!("@/{}", 4 + reveals)}]],
        ]);
        let report = office.run_with(json!({"turns": turns, "say": "@/4"})).await;
        assert_eq!((output(&report), office.notes().len()), (&json!(2), writes));
        if writes == 1 {
            assert_eq!(office.notes(), [format!("{WORDS} 2")]);
            assert!(!office.told("Be main.").contains(WORDS));
        } else {
            says(&caveats(&report)[0], "raise the agent's `revealed_bits`");
        }
    }
}

#[tokio::test]
async fn a_compiled_guest_has_them_with_its_capability() {
    let guest = Agent::from_bytes("", rust("count_late")).unwrap().trusted();
    let mut office = plan("1", "");
    office.config = office.config.agent("main", guest.clone());
    assert_eq!(office.output().await, json!([1, format!("{WORDS} 1")]));

    let runtime = Runtime::new(Config::default()).unwrap();
    let inspection = runtime.inspect(&lazaret::Task::new(guest)).unwrap();
    assert!(inspection.imports.iter().any(|it| it.capability.as_deref() == Some("text:select")));
    assert!(inspection.refusal.is_some());
}
