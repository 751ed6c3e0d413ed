//! The pages of `lazaret show` and `lazaret inspect`, in Chromium.

use serde_json::{Value, json};

use crate::guests::{manifest, wat};
use crate::puppet::{agent, allow};
use crate::support::{Desk, ran, repository, says};

const HOSTILE: &str = "</dd></style></title><script>document.title='owned'</script><img src=x onerror=alert(1)>'&amp;";

/// What the browser made of the page, which it leaves in an attribute of the root.
const PROBE: &str = "<script>addEventListener('load', () => {
    const all = selector => [...document.querySelectorAll(selector)];
    const found = {
        title: document.title, text: document.body.innerText, elements: [...new Set(all('*').map(it => it.localName))],
        scripts: all('script').length, loaded: performance.getEntriesByType('resource').length,
        overflows: document.documentElement.scrollWidth > innerWidth,
        bars: all('.bar').map(it => it.getBoundingClientRect()).map(it => [it.left, it.right, it.height]),
    };
    document.documentElement.dataset.found = [...new TextEncoder().encode(JSON.stringify(found))].join(' ');
})</script></html>";

fn dom(desk: &Desk, page: &str) -> String {
    let mut browser = desk.program(&std::env::var("CHROMIUM").unwrap_or("chromium".to_owned()));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    // It does not start as root otherwise.
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", desk.path("profile").display()));
    ran(browser.arg(format!("file://{}", desk.path(page).display())), b"").stdout
}

/// What the browser found, once it is known to show `words` as text, and to run and load nothing.
#[track_caller]
fn shown(desk: &Desk, name: &str, words: &[&str]) -> Value {
    let page = desk.read(name).replace("</html>", PROBE);
    desk.write("shut.html", &page);
    let shut = dom(desk, "shut.html");
    assert!(shut.contains("<h1") && !shut.contains("data-found="), "the policy let a script run");

    // Without its policy, the page has to be safe by its escaping alone.
    let open =
        Vec::from_iter(page.lines().filter(|line| !line.contains("Content-Security-Policy")));
    desk.write("open.html", open.join("\n"));
    let open = dom(desk, "open.html");
    let bytes = Vec::from_iter(
        open.split('"').nth(3).unwrap().split(' ').map(|it| it.parse::<u8>().unwrap()),
    );
    let found: Value = serde_json::from_slice(&bytes).unwrap();
    words.iter().for_each(|words| says(found["text"].as_str().unwrap(), words));
    assert_eq!(
        (&found["scripts"], &found["loaded"], &found["overflows"]),
        (&json!(1), &json!(0), &json!(false))
    );
    assert!(
        !["img", "b"]
            .iter()
            .any(|name| found["elements"].as_array().unwrap().contains(&json!(name)))
    );
    found
}

#[test]
fn the_page_has_a_timeline_and_hostile_text_stays_text() {
    let said = json!(format!("{HOSTILE}\u{202e}{}", "long".repeat(300)));
    let config = format!(
        "[scope]\n{}[models.default]\napi = 'scripted'\nmax_output_tokens = 2000\nreplies = [{{ text = {} }}]\n\
         [agents.both]\nbranches = [{{ agent = 'worker', name = '<b>north</b>' }}, {{ agent = 'worker', name = 'south' }}]\n{}",
        allow("agent:delegate agent:worker"),
        json!(said.to_string()),
        agent("worker", ""),
    );
    let file = "<img src=x onerror=alert(1)>.txt";
    let desk = Desk::new().with("lazaret.toml", config).with(file, "Hello.");
    let line = ran(desk.command("run both --record").arg(file), b"").line();
    assert_eq!(
        ran(
            &mut desk.command(&format!("show {} --html run.html", line["run"].as_str().unwrap())),
            b""
        )
        .code,
        0
    );
    let found = shown(&desk, "run.html", &[HOSTILE, file, "<b>north</b>", "\\u{202e}", "Timeline"]);
    assert_eq!(found["title"], "both · Lazaret");

    let [root, north, south]: [[f64; 3]; 3] =
        serde_json::from_value(found["bars"].clone()).unwrap();
    for [left, right, height] in [north, south] {
        assert!(
            root[0] < left && left < right && right <= root[1] + 2.0 && height > 0.0,
            "{}",
            found["bars"]
        );
    }
}

#[test]
fn the_review_page_shows_a_strangers_words_as_text() {
    let description = format!("{HOSTILE} {}", "long".repeat(200));
    let members = json!({"description": description, "output_schema": {"properties": {"<b>key</b>": {"const": HOSTILE}}}});
    let desk = Desk::new().with("tiny.wasm", wat("answer", &manifest(members)));
    desk.lazaret("inspect tiny.wasm --html agent.html").exited(0, &[]);
    shown(&desk, "agent.html", &[HOSTILE, "<b>key", "tiny"]);

    let config = repository().join("examples/injection/desk.toml");
    ran(desk.command("inspect --html config.html").arg(config), b"").exited(0, &[]);
    shown(&desk, "config.html", &["desk", "clerk", "files:refunds:write"]);
}
