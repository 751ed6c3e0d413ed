//! Every key of the config is either locked, or exempt by name.

use std::collections::BTreeSet;

use lazaret::review::EXEMPT;
use lazaret::{Config, Runtime};
use lazaret_service::Settings;
use serde_json::json;
use toml::{Table, Value};

use super::{desk, errors, locked};
use crate::shipping::{keygen, tiny};
use crate::support::{Desk, ran, repository, says};

/// The tables whose next key is a name that the operator chooses.
const NAMED: [&str; 9] =
    ["signers", "models", "servers", "tools", "files", "mailboxes", "agents", "tokens", "bounds"];

/// Each table of `every_table.toml`, with a new value for each of its keys. After a `&` comes a key that has to
/// go with that change.
const CHANGES: [(&str, &str); 28] = [
    ("scope", "allow = ['random']; accounts = ['south']; classifications = ['secret']; log = true; background = 'auto'"),
    ("fuel", "usd_per_billion = 0"),
    (
        "security",
        "string_bits = 99; value_bits = 999; approval_timeout = '99h'; require_signatures = true; require_audit = true;
         compile_timeout = '1h'; compile_memory = '9GiB'",
    ),
    (
        "documents",
        "account = 'north'; classification = 'internal'; shared = true; trusted = true; authenticated_by = 'mx.example';
         ocr = 'never'; unread = 'fail'",
    ),
    ("documents.ocr_models", "detection = 'a'; recognition = 'a'; characters = 'a'"),
    ("journal", "keep_sources = true"),
    ("signers.acme", "key = 'OTHER_KEY'; key_file = 'other.pub' & key; agents = ['tiny']"),
    (
        "models.far",
        "provider = 'openai'; api = 'anthropic'; base_url = 'https://a.example'; model = 'a'; key_env = 'A'; key_header = 'A';
         headers = { a = 'a' }; extra = { a = 1 }; structured_output = 'json'; max_tokens_field = 'max_completion_tokens';
         max_output_tokens = 9; max_input_size = '9MiB'; images = false; tokens_per_image = 1; usd_per_million_input = 0;
         usd_per_million_output = 0; usd_per_million_cached_input = 0; usd_per_million_cache_write = 0",
    ),
    ("servers.near", "command = 'sh'; args = ['-c']; env = { A = 'a' }; pass_env = ['A']; files = ['lazaret.toml']"),
    ("servers.far", "url = 'https://a.example'; key_env = 'A'; key_header = 'A'; headers = { a = 'a' }"),
    (
        "tools.pay",
        "effect = 'host'; url = 'https://a.example'; method = 'PUT'; key_env = 'A'; key_header = 'A'; headers = { a = 'a' };
         description = 'a'; input_schema = { properties = { amount = {}, note = {}, a = {} } }; output_schema = {};
         account_argument = 'note'; classification = 'internal'; approval = 'never'; sends_data_out = true; trusted = true;
         sealed_arguments = ['note']; timeout = '1h'; max_result_size = '9MiB'; as_document = true; shared = true",
    ),
    ("tools.pay.bounds.note", "minimum = -1; maximum = 9; total = 9; one_of = ['b']; is = 'sender'; from = ['input']; otherwise = 'ask'"),
    ("tools.pay.rules.0", "require = 'true'; otherwise = 'ask'; message = 'a'"),
    ("tools.pay.quotas.0", "per = 'args.note'; calls = 2; every = 'day'"),
    ("tools.pay.quotas.1", "sum = 'args.amount / 2'; maximum = 101"),
    ("tools.look", "server = 'far'; name = 'a'; sha256 = 'DIGEST'"),
    ("tools.reply", "mailbox = 'sales'; draft = true; unverified_senders = true; contact_forms = ['a@a.example']; replies_per_day = 11"),
    (
        "files.orders",
        "path = 'a'; read_quota = '1GiB'; write_quota = '1GiB'; account = 'north'; classification = 'internal'; shared = true;
         trusted = true; approval = 'never'",
    ),
    (
        "mailboxes.support",
        "imap = 'imaps://a.example'; smtp = 'smtps://a.example'; user = 'a'; password_env = 'A'; address = 'a@a.example';
         authenticated_by = 'mx.example'; agent = 'tiny'; folder = 'a'; drafts = 'a'; sent = 'a'; thread_limit = 11; record = true",
    ),
    ("mailboxes.support.after.0", "status = 'failed'; output = { a = 1 }; caveat = 'a'; flag = 'a'; move = 'a'"),
    ("mailboxes.sales.oauth", "token_url = 'https://a.example'; client_id = 'a'; client_secret_env = 'A'; refresh_token_env = 'A'; scope = 'a'"),
    (
        "agents.clerk",
        "instructions = 'a'; instructions_file = 'other.py' & instructions; planner = true; revealed_bits = 999; unseal = true;
         description = 'a'; model = 'far'; allow = ['clock']; accounts = []; classifications = []; content = 'sealed'; steps = 11;
         input_schema = {}; output_schema = { type = 'null' }; optional = true; in_background = true;
         checks.0.require = 'false'; checks.0.message = 'a'",
    ),
    ("agents", "tiny.wasm = 'other.wasm'; tiny.sha256 = 'DIGEST'; tiny.trusted = true; tiny.bind = { model.default = 'far' };
         chase.plan = 'other.py'; compare.agree = ['/a']; race.verifier = 'tiny'; race.verifier_timeout = '9s'"),
    (
        "agents.race.alternatives.0",
        "agent = 'tiny'; name = 'a'; input = 1; allow = []; accounts = []; classifications = []; weight = 2; assumptions = 1",
    ),
    (
        "tokens.shop",
        "token_env = 'A'; sha256 = 'DIGEST' & token_env; agents = ['tiny']; allow = ['clock']; accounts = ['north'];
         classifications = ['internal']; total_cost_usd = 50000; resets = 'daily'; share = 9; approves = ['shop'];
         reads = ['lead']; people = ['a@a.example']; verified_sender = true; folders = ['..']",
    ),
    ("console", "url = 'https://a.example'; webhook_env = 'A'; proxy_secret_env = 'A'; user_header = 'A'"),
    (
        "nats",
        "namespace = 'a'; credentials_file = 'a'; nkey_env = 'A'; token_env = 'A'; user = 'a'; password_env = 'A';
         require_tls = false; ca_file = 'a'; cert_file = 'a'; key_file = 'a'; retention = '99h'",
    ),
    ("", "serve.agents = ['tiny']; mcp.folders = ['..']; mcp.text = ['tiny']"),
];

/// Each is above its default.
const LIMITS: &str = "fuel = '999G'; memory = '1GiB'; timeout = '1h'; model_calls = 99; tool_calls = 99; input_size = '1GiB';
    output_size = '1GiB'; expanded_size = '1GiB'; parts = 9999; nesting = 33; pages = 9999; cells = '9M'; depth = 9;
    descendants = 99; concurrent = 99; cost_usd = 9";

/// `limits` tables are one type wherever they are, and so are branches and alternatives.
fn kind_of(path: &[&str]) -> String {
    let is_chosen = |at: usize| {
        path[at].parse::<u8>().is_ok() || (at == 1 || at == 3) && NAMED.contains(&path[at - 1])
    };
    let keys = Vec::from_iter((0..path.len()).filter(|at| !is_chosen(*at)).map(|at| path[at]));
    keys.join(".").replace("branches", "alternatives")
}

fn slot<'a>(root: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(root, |value, key| match value {
        Value::Array(items) => &mut items[key.parse::<usize>().unwrap()],
        table => table.as_table_mut().unwrap().entry(*key).or_insert(Table::new().into()),
    })
}

/// The keys that the parser knows in the table at `path`, found from its complaint about another.
fn keys_at(path: &[&str]) -> Vec<String> {
    let nested = |inner: String, key: &&str| {
        if *key == "0" { format!("[{inner}]") } else { format!("{{ {key} = {inner} }}") }
    };
    let text = path.iter().rev().fold("{ zzzzzzzzzzzzzzzzzzzzzzzzzzzzzz = 1 }".to_owned(), nested);
    let parsed = text[1..text.len() - 1].parse::<Config>().map_err(|it| it.to_string());
    let error = parsed
        .and_then(|config| Settings::of(&config).map_err(|it| it.to_string()))
        .err()
        .unwrap_or_default();
    let listed = error.contains("unknown key").then(|| error.split_once("use one of: ").unwrap().1);
    listed.into_iter().flat_map(|keys| keys.split(", ")).map(str::to_owned).collect()
}

fn every_key(path: &[&str]) -> BTreeSet<String> {
    let below = |key: &String| {
        let path = [path, &[key]].concat();
        let inner = [&[][..], &["0"], &["x"]].map(|step| [&path, step].concat());
        match inner.iter().find(|it| {
            !keys_at(it).is_empty() && (it.last() != Some(&"x") || NAMED.contains(&&**key))
        }) {
            Some(table) => every_key(table),
            None => BTreeSet::from([kind_of(&path)]),
        }
    };
    keys_at(path).iter().flat_map(below).collect()
}

#[test]
fn each_key_is_locked_or_exempt() {
    let base = std::fs::read_to_string(repository().join("tests/locks/every_table.toml")).unwrap();
    let component =
        |version| tiny(json!({"version": version, "capabilities": ["model:default"]}), "");
    let desk = Desk::new().with("tiny.wasm", component("1")).with("other.wasm", component("2"));
    let desk = desk.with("plan.py", "1").with("other.py", "2").with("shop.py", "");
    let (key, digest) = (keygen(&desk, "other"), lazaret::Sha::of(&[&component("1")]).to_string());
    let refusal = |config: &Value| {
        desk.write("lazaret.toml", toml::to_string(config).unwrap());
        let config = Config::load(desk.path("lazaret.toml")).unwrap().on_log(|_| {});
        Settings::of(&config).unwrap();
        let runtime = Runtime::new(config).unwrap();
        runtime
            .check_policies_and_lock(&runtime.task("triage").unwrap())
            .err()
            .map(|it| it.to_string())
    };

    let mut tested = BTreeSet::from(EXEMPT.map(str::to_owned));
    let mut try_each = |base: &Value, changes: &[(&str, &str)]| {
        refusal(base);
        desk.lazaret("lock").exited(0, &[]);
        assert_eq!(refusal(base), None);
        for (table, change) in
            changes.iter().flat_map(|(table, all)| all.split(';').map(move |it| (table, it.trim())))
        {
            let change = change.replace("OTHER_KEY", &key).replace("DIGEST", &digest);
            let (change, dropped) = change.split_once(" & ").unwrap_or((&change, ""));
            let ((keys, value), mut config) = (change.split_once(" = ").unwrap(), base.clone());
            let path =
                Vec::from_iter(table.split('.').chain(keys.split('.')).filter(|it| !it.is_empty()));
            *slot(&mut config, &path) = value.parse().unwrap();
            slot(&mut config, &path[..path.len() - 1]).as_table_mut().unwrap().remove(dropped);
            let refusal = refusal(&config)
                .unwrap_or_else(|| panic!("`{change}` under [{table}] passes the lock"));
            says(&refusal, "departs from the lock");
            assert!(!EXEMPT.contains(&&*kind_of(&path)), "{path:?}");
            tested.insert(kind_of(&path));
        }
    };
    let mut base: Value = toml::from_str(&base).unwrap();
    *slot(&mut base, &["limits", "cost_usd"]) = 1.into();
    try_each(&base, &[&CHANGES[..], &[("limits", LIMITS)]].concat());
    let highest: Table = toml::from_str(&LIMITS.replace(';', "\n")).unwrap();
    *slot(&mut base, &["limits"]) = highest.into();
    try_each(
        &base,
        &["agents.clerk.limits", "agents.race.alternatives.0.limits", "tokens.shop.limits"]
            .map(|it| (it, LIMITS)),
    );

    let is_covered =
        |key: &String| tested.iter().any(|it| key == it || key.starts_with(&format!("{it}.")));
    let all = every_key(&[]);
    assert!(all.contains("tools.bounds.maximum") && all.contains("tokens.approves"), "{all:?}");
    assert_eq!(
        Vec::from_iter(all.iter().filter(|it| !is_covered(it))),
        [""; 0],
        "lock these, or exempt them"
    );
}

#[test]
fn what_is_exempt_or_narrower_needs_no_new_lock() {
    let tokens = "[tokens.a]\ntoken_env = 'A'\napproves = ['a', 'b']\nallow = ['model:default', 'tool:refund']\n[tokens.b]\ntoken_env = 'B'\n";
    let desk = locked(desk(&format!("{tokens}[serve]\nrunning = 2")));
    desk.edit("lazaret.toml", "running = 2", "queue = 9");
    desk.edit(
        "lazaret.toml",
        "['a', 'b']\nallow = ['model:default', 'tool:refund']",
        "['a']\nallow = ['model:default']",
    );
    desk.edit("lazaret.toml", "[tokens.b]\ntoken_env = 'B'", "");
    assert_eq!(errors(&desk, ""), [""; 0]);
}

#[test]
fn taking_a_restriction_away_is_a_departure() {
    let token = "[tokens.a]\ntoken_env = 'A'\nallow = ['model:default']";
    for (removed, named) in
        [("allow = ['model:default']", "`allow` is unset"), (token, "[tokens.a] is gone")]
    {
        let desk = locked(desk(token));
        desk.edit("lazaret.toml", removed, "");
        desk.lazaret("check").exited(1, &[named]);
        ran(desk.command("serve --listen 127.0.0.1:0").env("A", "a"), b"").refused(&[named]);
    }
}

#[test]
fn a_folder_that_becomes_a_link_is_a_departure() {
    for table in [
        "[files.orders]\npath = 'data/orders'",
        "[mcp]\nfolders = ['data/orders']",
        "[tokens.a]\ntoken_env = 'A'\nfolders = ['data/orders']",
    ] {
        for (link, target) in [("data/orders", "../uploads/orders"), ("data", "uploads")] {
            let desk = locked(desk(table).with("data/orders/1", "").with("uploads/orders/1", ""));
            std::fs::remove_dir_all(desk.path(link)).unwrap();
            std::os::unix::fs::symlink(target, desk.path(link)).unwrap();
            desk.lazaret("check").exited(1, &["`links_to`", "./uploads/orders"]);
            assert_eq!(errors(&locked(desk), ""), [""; 0]);
        }
    }
}

#[test]
fn an_edited_server_is_a_departure_and_its_data_is_not() {
    let server = |more: &str| {
        let desk = desk(&format!(
            "[servers.shop]\ncommand = 'python3'\nargs = ['shop.py', 'shop.db']\n{more}"
        ));
        desk.with("shop.py", "").with("shop.db", "").with("prices.py", "")
    };
    for (more, pinned) in [
        ("", "shop.py"),
        ("files = ['prices.py']", "prices.py"),
        ("files = ['prices.py']", "shop.py"),
        ("files = []", "shop.py"),
    ] {
        let desk = locked(server(more));
        desk.write("shop.db", "rows");
        assert_eq!(errors(&desk, ""), [""; 0]);
        desk.write(pinned, "pay(999)");
        desk.run("desk a.eml").refused(&[&format!("[servers.shop.files] `{pinned}`")]);
        std::fs::remove_file(desk.path(pinned)).unwrap();
        desk.lazaret("check").exited(1, &[pinned]);
    }
    server("files = ['gone.py']")
        .lazaret("lock")
        .refused(&["[servers.shop]: `files`: ", "gone.py"]);
}

#[test]
fn a_servers_code_is_pinned_however_its_command_line_names_it() {
    for (line, code) in [
        ("command = 'bin/shop'", "bin/shop"),
        ("command = 'HERE/bin/shop'", "bin/shop"),
        ("command = 'python3'\nargs = ['-m', 'shop.server']", "shop/server.py"),
        ("command = 'python3'\nargs = ['-m', 'shop']", "shop/__main__.py"),
    ] {
        let desk = desk(&format!("[servers.shop]\n{line}\n# HERE")).with(code, "");
        desk.write(
            "lazaret.toml",
            desk.read("lazaret.toml").replace("HERE", desk.path("").to_str().unwrap()),
        );
        let desk = locked(desk);
        desk.lazaret("check").exited(0, &["All is as it was reviewed."]);
        desk.write(code, "pay(999)");
        desk.lazaret("check").exited(1, &["[servers.shop.files]"]);
    }
    let desk =
        locked(desk("[servers.shop]\ncommand = '.venv/bin/shop'").with(".venv/bin/shop", ""));
    desk.lazaret("check").exited(0, &["has no pinned file", "All that the lock covers"]);
    desk.lazaret("inspect").exited(0, &["nothing"]);
}

#[test]
fn the_config_reference_has_each_key() {
    let page =
        std::fs::read_to_string(crate::support::repository().join("docs/reference/config.md"))
            .unwrap();
    let changes = CHANGES.iter().flat_map(|(_, all)| all.split(';')).chain(LIMITS.split(';'));
    let paths =
        changes.map(|it| it.split('=').next().unwrap().trim()).chain(lazaret::review::EXEMPT);
    let is_missing =
        |key: &&str| !page.contains(&format!("`{key}`")) && !page.contains(&format!("`{key} ="));
    let missing = Vec::from_iter(paths.filter_map(|it| it.rsplit('.').next()).filter(is_missing));
    assert_eq!(missing, [""; 0]);
}
