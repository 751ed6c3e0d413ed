//! `docs/reference/imports.md` is made from the WIT, and each SDK covers all of it.

use std::fmt::Write;
use std::fs;

use serde_json::json;
use wit_parser::{Docs, Function, FunctionKind, Handle, Interface, Resolve, Type, TypeDefKind};

use crate::guests::{desk_with, rust};
use crate::support::repository;

const HEADING: &str = r#"# Imports

<!-- Made from wit/. To renew it: LAZARET_RENEW_DOCS=1 cargo test --workspace shipping::reference -->

This page lists the functions that an agent can import from Lazaret. An agent usually calls them through an SDK. For
example, this Rust agent asks for the capability `model:default`, and uses [the `model` interface](#model) to find out
whether a mail asks for a refund:

```rust
EXAMPLE```

[Writing an agent](../guides/guests.md) shows how to build and run an agent in Rust, Python or JavaScript. The rest of
this page gives the interfaces as they are declared in WIT, the interface language of WebAssembly components.

"#;

fn package() -> Resolve {
    let mut resolve = Resolve::new();
    resolve.push_dir(repository().join("wit")).unwrap();
    resolve
}

fn named(resolve: &Resolve) -> Vec<(&str, &Interface)> {
    let mut all =
        Vec::from_iter(resolve.interfaces.iter().map(|(_, it)| (it.name.as_deref().unwrap(), it)));
    all.sort_by_key(|(name, _)| *name);
    all
}

fn prose(docs: &Docs) -> &str {
    docs.contents.as_deref().unwrap_or_else(|| panic!("something in the WIT has no comment"))
}

fn spelt(resolve: &Resolve, ty: &Type) -> String {
    let Type::Id(id) = ty else { return format!("{ty:?}").to_lowercase() };
    let inner = |ty: &Type| spelt(resolve, ty);
    let either = |ty: &Option<Type>| ty.as_ref().map_or("_".to_owned(), inner);
    match (&resolve.types[*id].name, &resolve.types[*id].kind) {
        (Some(name), _) => name.clone(),
        (_, TypeDefKind::List(item)) => format!("list<{}>", inner(item)),
        (_, TypeDefKind::Option(item)) => format!("option<{}>", inner(item)),
        (_, TypeDefKind::Result(it)) => format!("result<{}, {}>", either(&it.ok), either(&it.err)),
        (_, TypeDefKind::Handle(Handle::Own(id) | Handle::Borrow(id))) => inner(&Type::Id(*id)),
        (_, other) => panic!("no spelling for {other:?}"),
    }
}

fn signature(resolve: &Resolve, function: &Function) -> String {
    let name = function.name.rsplit(']').next().unwrap();
    let parameters = function.params.iter().filter(|it| it.name != "self");
    let parameters =
        Vec::from_iter(parameters.map(|it| format!("{}: {}", it.name, spelt(resolve, &it.ty))));
    let new = if matches!(function.kind, FunctionKind::Constructor(_)) { ".new" } else { "" };
    let result = function.result.map(|ty| format!(" -> {}", spelt(resolve, &ty)));
    format!("{name}{new}({}){}", parameters.join(", "), result.unwrap_or_default())
}

fn reference(resolve: &Resolve) -> String {
    let (_, package) = resolve.packages.iter().next().unwrap();
    let heading = HEADING.replace("EXAMPLE", include_str!("../../guests/examples/check_mail.rs"));
    let mut page = format!("{heading}{}\n", prose(&package.docs));
    for (name, interface) in named(resolve) {
        let id = package.name.interface_id(name);
        write!(page, "\n## {name}\n\n`{id}`. {}\n", prose(&interface.docs)).unwrap();
        let functions = interface.functions.values().map(|it| (signature(resolve, it), &it.docs));
        let types = interface.types.iter().map(|(name, id)| {
            let shape = match &resolve.types[*id].kind {
                TypeDefKind::Record(record) => {
                    let fields = record
                        .fields
                        .iter()
                        .map(|it| format!("{}: {}", it.name, spelt(resolve, &it.ty)));
                    format!("record {name} {{ {} }}", Vec::from_iter(fields).join(", "))
                }
                TypeDefKind::Resource => format!("resource {name}"),
                TypeDefKind::Type(ty) => format!("type {name} = {}", spelt(resolve, ty)),
                other => panic!("no spelling for {other:?}"),
            };
            (shape, &resolve.types[*id].docs)
        });
        for (item, docs) in types.chain(functions) {
            write!(page, "\n**`{item}`**\n\n{}\n", prose(docs)).unwrap();
        }
    }
    page
}

#[test]
fn the_reference_is_what_the_wit_says() {
    let (path, made) = (repository().join("docs/reference/imports.md"), reference(&package()));
    if std::env::var_os("LAZARET_RENEW_DOCS").is_some() {
        fs::write(&path, &made).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == made, "renew it, as its first comment says");
}

#[test]
fn the_python_and_js_sdks_call_every_function_that_rusts_does() {
    let camel = |name: &str| {
        let mut words = name.split('-');
        let first = words.next().unwrap().to_owned();
        words.fold(first, |all, word| all + &word[..1].to_uppercase() + &word[1..])
    };
    let resolve = package();
    let source =
        |path: String| fs::read_to_string(repository().join("guest-sdk").join(path)).unwrap();
    for (name, interface) in
        named(&resolve).into_iter().filter(|(name, _)| !["agent", "parts"].contains(name))
    {
        let (python, js) =
            (source(format!("python/lazaret/{name}.py")), source(format!("js/lazaret/{name}.js")));
        for function in interface
            .functions
            .values()
            .filter(|it| !matches!(it.kind, FunctionKind::Constructor(_)))
        {
            let item = function.item_name();
            let is_in_python = ["(", ",", ")"]
                .iter()
                .any(|end| python.contains(&format!(".{}{end}", item.replace('-', "_"))));
            assert!(is_in_python, "Python lacks {name}.{item}");
            assert!(js.contains(&format!("{}(", camel(item))), "JavaScript lacks {name}.{item}");
        }
    }
}

#[test]
fn the_example_of_the_reference_gives_its_models_verdict() {
    let config =
        r#"models.default = { api = "scripted", replies = [{ text = '{"wants_refund": true}' }] }"#;
    let desk = desk_with(rust("check_mail")).with("lazaret.toml", config);
    assert_eq!(
        desk.run("guest.wasm a.eml --model default").output(),
        json!({"wants_refund": true})
    );
}
