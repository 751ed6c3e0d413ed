//! The keys of `[models.NAME]` that shape a request: presets, `extra`, headers and the form of output.

use serde_json::{Value, json};

use super::{EXTRACT, GOOD};
use crate::mock::{APIS, Act, Provider, Seen};
use crate::support::{Desk, ran, says};

fn sent(api: &'static str, more: &str) -> Seen {
    let provider = Provider::start(api, &[GOOD]);
    let desk = provider.desk().with("lazaret.toml", provider.config(more));
    ran(desk.command(&format!("run {EXTRACT}")).env("MOCK_KEY", "KEY"), b"").output();
    provider.seen().remove(0)
}

fn with_model(table: &str) -> Desk {
    Desk::new().with(
        "lazaret.toml",
        format!("scope.allow = ['model:default']\n[models.default]\nmodel = 'mock-1'\n{table}"),
    )
}

fn locked(table: &str) -> String {
    let desk = with_model(table);
    desk.lazaret("lock").exited(0, &[]);
    desk.read("lazaret.lock")
}

#[test]
fn a_preset_fills_in_the_api_the_path_the_key_and_the_cap() {
    let (chat, responses, bearer) =
        ("openai-chat", "openai-responses", ("authorization", "Bearer KEY"));
    for (name, more, api, path, variable, (header, key), cap) in [
        ("openai", "", responses, "/v1/responses", "OPENAI_API_KEY", bearer, "max_output_tokens"),
        (
            "openai",
            "'\napi = 'openai-chat",
            chat,
            "/v1/chat/completions",
            "OPENAI_API_KEY",
            bearer,
            "max_completion_tokens",
        ),
        (
            "anthropic",
            "/",
            "anthropic",
            "/v1/messages",
            "ANTHROPIC_API_KEY",
            ("x-api-key", "KEY"),
            "max_tokens",
        ),
        (
            "gemini",
            "",
            chat,
            "/v1beta/openai/chat/completions",
            "GEMINI_API_KEY",
            bearer,
            "max_tokens",
        ),
        (
            "azure",
            "/openai/",
            responses,
            "/openai/v1/responses",
            "AZURE_OPENAI_API_KEY",
            ("api-key", "KEY"),
            "max_output_tokens",
        ),
        (
            "azure",
            "/openai/deployments/d?api-version=1",
            chat,
            "/openai/deployments/d/chat/completions?api-version=1",
            "AZURE_OPENAI_API_KEY",
            ("api-key", "KEY"),
            "max_completion_tokens",
        ),
        (
            "openrouter",
            "",
            chat,
            "/api/v1/chat/completions",
            "OPENROUTER_API_KEY",
            bearer,
            "max_tokens",
        ),
        (
            "ollama",
            "/v1'\nkey_env = 'OWN",
            chat,
            "/v1/chat/completions",
            "OWN",
            bearer,
            "max_tokens",
        ),
    ] {
        let provider = Provider::start(api, &[Act::Say(r#"{"summary": "A refund."}"#)]);
        let desk = with_model(&format!(
            "provider = '{name}'\nbase_url = '{}{more}'",
            provider.url.trim_end_matches("/v1")
        ));
        ran(desk.command("run summarize a.eml").env_remove(variable), b"").refused(&[variable]);
        ran(desk.command("run summarize a.eml").env(variable, "KEY"), b"").output();
        let request = provider.seen().remove(0);
        assert_eq!(
            (&*request.path, &*request.headers[header], &request.body[cap]),
            (path, key, &json!(8_192))
        );
        assert_eq!(request.headers.values().filter(|it| it.contains("KEY")).count(), 1);
    }
}

#[test]
fn a_lock_shows_where_a_preset_leads() {
    for (name, url) in [
        ("openai", "https://api.openai.com/v1/responses"),
        ("anthropic", "https://api.anthropic.com/v1/messages"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("openrouter", "https://openrouter.ai/api/v1/chat/completions"),
        ("ollama", "http://127.0.0.1:11434/v1/chat/completions"),
    ] {
        says(&locked(&format!("provider = '{name}'")), &format!("url = \"{url}\""));
    }
    says(&locked("api = 'anthropic'\nbase_url = 'http://127.0.0.1:1'"), "max_output_tokens = 1024");
    with_model("provider = 'azure'")
        .lazaret("lock")
        .refused(&["missing key `base_url`", "openai.azure.com"]);
    with_model("provider = 'Gemini'").lazaret("lock").refused(&["did you mean `gemini`"]);
    with_model("").lazaret("lock").refused(&["missing key `api`", "`provider`"]);
}

#[test]
fn extra_is_merged_into_the_body() {
    let body = sent(
        "openai-chat",
        "extra = { reasoning_effort = 'none', temperature = 0, store = false }",
    )
    .body;
    assert_eq!((&body["reasoning_effort"], &body["temperature"]), (&json!("none"), &json!(0)));
    let body = sent("openai-responses", "extra = { text.verbosity = 'low', include = [] }").body;
    assert_eq!(
        (&body["text"]["verbosity"], &body["text"]["format"]["type"], &body["include"]),
        (&json!("low"), &json!("json_schema"), &json!([]))
    );
    let body = sent("anthropic", "extra.output_config.effort = 'low'").body;
    assert_eq!(
        Vec::from_iter(body["output_config"].as_object().unwrap().keys()),
        ["effort", "format"]
    );
}

#[test]
fn a_setting_that_would_get_round_the_gate_or_the_budget_is_refused() {
    for key in [
        "n",
        "N",
        "tools",
        "tool_choice",
        "stream",
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "maxOutputTokens",
        "n_predict",
        "model",
        "messages",
        "input",
        "system",
        "response_format",
        "text.format",
        "output_config.format",
        "text",
        "store",
        "cache_control",
        "mcp_servers",
        "web_search_options",
        "plugins",
        "options.num_predict",
        "extra_body.google.candidateCount",
    ] {
        let desk = with_model(&format!("provider = 'ollama'\nextra.{key} = 2"));
        desk.lazaret("lock").refused(&["lazaret.toml:2:", &format!("`extra.{key}` is refused")]);
    }
    for (line, words) in [
        ("extra = 'n = 2'", "`extra` is a table"),
        ("headers.Authorization = 'SECRET'", "use `key_env`"),
        ("key_env = 'K'\nkey_header = 'X-Key'\nheaders.x-key = 'SECRET'", "use `key_env`"),
        ("headers.Host = 'SECRET'", "Lazaret's to set"),
        ("headers.'X-Key: SECRET' = ''", "a name that no header can have"),
        ("headers.X-A = \"SECRET\\r\\nX-B: 1\"", "control character"),
        ("headers = { X-A = 'SECRET', x-a = '2' }", "twice"),
        ("key_header = 'api-key'", "only for use with `key_env`"),
        ("usd_per_million_cached_input = 1", "a price needs both"),
        ("prompt_caching = true", "only for Anthropic's API"),
        ("api = 'anthropic'\nstructured_output = 'json'", "no JSON mode"),
        ("concurrent = 0", "nonzero"),
    ] {
        let ran = with_model(&format!("provider = 'ollama'\n{line}")).lazaret("lock");
        ran.refused(&[words]);
        assert!(!ran.stderr.contains("SECRET"));
    }
}

#[test]
fn headers_are_sent_and_a_lock_holds_each_setting_without_its_secrets() {
    for api in APIS {
        let headers =
            sent(api, "key_env = 'MOCK_KEY'\nkey_header = 'api-key'\nheaders.X-Title = 'Desk'")
                .headers;
        assert_eq!((&*headers["api-key"], &*headers["x-title"]), ("KEY", "Desk"));
        assert!(!headers.contains_key("authorization") && !headers.contains_key("x-api-key"));
    }
    let table = "provider = 'ollama'\nheaders.X-Gateway = 'SECRET'\nextra.think = false\nstructured_output = 'json'";
    let lock = locked(table);
    assert!(lock.contains("x-gateway") && !lock.contains("SECRET"));
    for (old, new) in [("SECRET", "OTHER"), ("think", "raw"), ("'json'", "'prompt'")] {
        with_model(&table.replace(old, new))
            .with("lazaret.lock", &lock)
            .lazaret("check")
            .exited(1, &["models"]);
    }
}

#[test]
fn a_server_without_json_schema_gets_json_mode_or_the_prompt_alone() {
    let format = |request: &Seen| {
        says(&request.text, "It must fit this JSON Schema");
        let places = ["/response_format", "/text/format", "/output_config"];
        places.iter().find_map(|it| request.body.pointer(it)).cloned().unwrap_or_default()
    };
    for api in APIS {
        assert_eq!(format(&sent(api, "structured_output = 'prompt'")), Value::Null);
    }
    for api in ["openai-chat", "openai-responses"] {
        assert_eq!(
            format(&sent(api, "structured_output = 'json'")),
            json!({"type": "json_object"})
        );
    }
    // In JSON mode a server could not write a list.
    let provider = Provider::start("openai-chat", &[Act::Say("[1]")]);
    let desk = provider.desk().with("lazaret.toml", provider.config("structured_output = 'json'"));
    assert_eq!(desk.with("order.json", r#"{"type": "array"}"#).run(EXTRACT).output(), json!([1]));
    assert_eq!(format(&provider.seen()[0]), Value::Null);
}

#[test]
fn a_proxy_in_the_environment_is_used_for_any_host_but_this_one() {
    let (proxy, local) =
        (Provider::start("openai-chat", &[GOOD]), Provider::start("openai-chat", &[GOOD]));
    let run = |config: String| {
        let desk = local.desk().with("lazaret.toml", config);
        let mut command = desk.command(&format!("run {EXTRACT}"));
        for name in ["no_proxy", "NO_PROXY", "http_proxy"] {
            command.env_remove(name);
        }
        ran(command.env("HTTP_PROXY", proxy.url.trim_end_matches("/v1")), b"").output();
    };
    run(local.config("").replace(&local.url, "http://model.invalid/v1"));
    run(local.config(""));
    let paths = [proxy, local].map(|it| Vec::from_iter(it.seen().into_iter().map(|it| it.path)));
    assert_eq!(paths, [["http://model.invalid/v1/chat/completions"], ["/v1/chat/completions"]]);
}

#[test]
fn gemini_is_never_sent_a_format_beside_tools() {
    let provider = Provider::start("openai-chat", &[Act::Say("not JSON"), GOOD]);
    let desk = super::desk_with_a_tool(&provider, super::PLAIN_TOOL);
    desk.edit("lazaret.toml", "api = 'openai-chat'", "provider = 'gemini'");
    for job in ["clerk a.eml", EXTRACT] {
        ran(desk.command(&format!("run {job}")).env("GEMINI_API_KEY", "KEY"), b"").output();
    }
    let formats = provider.seen().into_iter().map(|it| it.body["response_format"].is_object());
    assert_eq!(Vec::from_iter(formats), [false, false, true]);
}
