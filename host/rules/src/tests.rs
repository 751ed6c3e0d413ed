use std::sync::Arc;

use lazaret_core::rule::Facts;
use serde_json::{Value, json};

use crate::{Check, Quota, Rule};

fn facts() -> Facts {
    let order = json!({"id": "55107", "email": "ana@example.com", "total": 40});
    Facts {
        input: Some(json!({"limit": 25.5})),
        verified_sender: Some("ana@example.com".to_owned()),
        results: [("find_order".to_owned(), vec![Arc::new(order)]), ("a-b".to_owned(), vec![])]
            .into(),
        ..Facts::default()
    }
}

fn holds(condition: &str, args: Value) -> Result<bool, String> {
    Rule::require(condition).unwrap().0.holds(&args, &facts())
}

fn refusal(condition: &str) -> String {
    Rule::require(condition).unwrap_err().to_string()
}

#[test]
fn a_rule_sees_the_arguments_the_results_the_input_and_the_sender() {
    let rule = "results.find_order.exists(o, o.id == args.order && o.email == verified_sender \
                && args.amount <= o.total) && args.amount < input.limit && results['a-b'] == []";
    assert_eq!(holds(rule, json!({"order": "55107", "amount": 19.99})), Ok(true));
    assert_eq!(holds(rule, json!({"order": "55107", "amount": 26})), Ok(false));
    assert_eq!(holds(rule, json!({"order": "55108", "amount": 1})), Ok(false));

    let Rule(rule) = Rule::require(rule).unwrap();
    let uses = rule.require.uses();
    assert_eq!(Vec::from_iter(&uses.arguments), ["amount", "order"]);
    assert_eq!(Vec::from_iter(&uses.results), ["a-b", "find_order"]);
    assert!(uses.input && uses.verified_sender);
}

#[test]
fn what_is_missing_or_of_the_wrong_type_is_an_error() {
    for condition in
        ["args.amount > 0", "args.order > 0", "args.order", "1 / 0 > 0", "args.order + 1 > 0"]
    {
        assert!(holds(condition, json!({"order": "55107"})).is_err(), "{condition}");
    }
    for condition in ["verified_sender != 'x'", "input != null", "results.find_order == []"] {
        let Rule(rule) = Rule::require(condition).unwrap();
        assert!(rule.holds(&json!({}), &Facts::default()).is_err(), "{condition}");
    }
}

#[test]
fn whole_and_other_numbers_mix_and_cents_add_up() {
    let args =
        json!({"n": 20.0, "big": u64::MAX, "lines": [{"q": 3, "p": 19.99}, {"q": 1, "p": 20}]});
    for condition in [
        "0.1 + 0.2 == 0.3",
        "1250.75 - 1250.65 == 0.1",
        "args.n * 1.19 == 23.8 && args.n == 20 && args.n % 2 == 0",
        "7 / 2 == 3.5 && 9007199254740993 - 1 == 9007199254740992",
        "sum(args.lines.map(l, l.q * l.p)) == 79.97 && [].sum() == 0",
        "args.lines.filter(l, l.p > 19.995).size() == 1 && args.lines.exists_one(l, l.q == 3)",
        "args.big > 5 && 'a' + 'b' == 'ab' && [1] + [2] == [1, 2]",
        "math.abs(args.n - 20.004) < 0.005 && math.greatest(args.n, 1.5) == 20",
        "math.round(2.6) == 3 && math.round(args.n) == 20 && math.floor(args.n) == 20 && math.ceil(1.2) == 2",
        "string(args.n) == '20' && double('2.5') == 2.5 && type(args.lines) == list",
        "'Ana'.lowerAscii().matches('^a') && !has(args.x) && args.?x.orValue(1) == 1",
    ] {
        assert_eq!(holds(condition, args.clone()), Ok(true), "{condition}");
    }
}

#[test]
fn a_strangers_long_list_cannot_keep_a_rule_running() {
    let args = json!({"items": Vec::from_iter(0..5_000)});
    let cubic = "args.items.all(a, args.items.all(b, args.items.all(c, a + b + c >= 0))) || true";
    assert!(holds(cubic, args.clone()).is_err());
    assert_eq!(holds("args.items.map(a, a).size() == 5000", args), Ok(true));
}

#[test]
fn a_mistake_is_named() {
    for (condition, cause) in [
        ("args.amount = 5", "at `= 5`; compare with `==`"),
        ("args.a > 0 and args.b > 0", "write `&&` or `||`"),
        ("args.a == “x”", "curly quotes"),
        ("args.a >\u{a0}0", "invisible character"),
        ("args.amount >", "ends too early"),
        (" ", "is empty"),
        ("arg.amount > 0", "did you mean `args`?"),
        ("output.total > 0", "there is no `output`"),
        ("[1].all(o, true) && o > 0", "there is no `o`"),
        ("args.to.ends_with('x')", "there is no function `ends_with`"),
        ("args.a.replace('x', args.b) == ''", "`replace` can insert only"),
        ("args.a.join(args.b) == ''", "`join` can insert only"),
        ("results[args.tool] == []", "needs a tool's name"),
        (&vec!["1"; 500].join("+"), "the expression"),
        (&"(".repeat(2_000), "the expression"),
        (&"1".repeat(5_000), "longer than 4096 bytes"),
    ] {
        assert!(refusal(condition).contains(cause), "{condition}: {}", refusal(condition));
    }
}

#[test]
fn the_deepest_expression_that_is_accepted_can_be_evaluated() {
    assert_eq!(holds(&format!("{} == 60", vec!["1"; 60].join("+")), json!({})), Ok(true));
    let loops = format!("{}true{}", "[1].all(x, ".repeat(25), ")".repeat(25));
    assert_eq!(holds(&loops, json!({})), Ok(true));
}

#[test]
fn a_loops_variable_hides_one_of_the_hosts() {
    let Rule(rule) = Rule::require("[{'x': 1}].all(results, results.x == 1)").unwrap();
    assert!(rule.require.uses().results.is_empty());
}

#[test]
fn a_check_is_a_string_or_a_table_and_sees_only_the_output() {
    let check = |written| serde_json::from_value::<Check>(written).map_err(|it| it.to_string());
    for written in [json!("output.n > 0"), json!({"require": "output.n > 0", "message": "m"})] {
        assert_eq!(check(written).unwrap().0.holds(&json!({"n": 1}), &facts()), Ok(true));
    }
    assert!(check(json!("args.n > 0")).unwrap_err().contains("there is no `args`"));
    assert!(check(json!({"require": "true", "otherwise": "ask"})).is_err());
}

#[test]
fn one_order_has_one_key_however_it_is_written() {
    let Quota(quota) = Quota::calls(1).per("args.order").unwrap();
    let key = |order| quota.key(&json!({"order": order}), &facts());
    for order in [json!(55107), json!(55107.0), json!("55107"), json!(" 55107\n")] {
        assert_eq!(key(order).as_deref(), Ok("55107"));
    }
    assert_eq!(key(json!("AB-1")), key(json!("ab-1")));
    assert!([json!(null), json!(""), json!([1]), json!({})].map(key).iter().all(Result::is_err));
    assert!(quota.key(&json!({}), &facts()).is_err());
}

#[test]
fn a_quota_states_one_limit() {
    for table in [
        json!({}),
        json!({"sum": "args.n"}),
        json!({"calls": 1, "maximum": 2}),
        json!({"calls": 1, "sum": "args.n", "maximum": 2}),
        json!({"sum": "args.n", "maximum": -1}),
        json!({"sum": "args.n", "maximum": 1e13}),
        json!({"calls": 1, "every": "week"}),
    ] {
        assert!(serde_json::from_value::<Quota>(table.clone()).is_err(), "{table}");
    }
}
