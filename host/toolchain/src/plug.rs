//! Replaces an interpreter's WASI and unused host imports with stubs, so that the built agent
//! imports only what it needs.
//!
//! The plug is a small component that exports each such interface, in the exact version and shape
//! imported. `plug.wat` implements the functions that ordinary code calls, and all others trap.

use std::fmt::Write;

use anyhow::{Context, bail};
use lazaret_seal::{CONSOLE_WIT, Purpose};
use wasm_compose::graph::{Component, CompositionGraph, EncodeOptions};
use wasmparser::Validator;
use wit_component::{ComponentEncoder, DecodedWasm, StringEncoding, embed_component_metadata};
use wit_parser::abi::{AbiVariant, WasmType};
use wit_parser::{Function, InterfaceId, Resolve, TypeDefKind, WorldItem};

const BODIES: &str = include_str!("plug.wat");

/// The resource types that `plug.wat` creates.
const CREATED_RESOURCES: [&str; 4] = ["pollable", "input-stream", "output-stream", "network"];

/// Stubs out every import of `component`, except the `lazaret:agent` interfaces named in `kept`.
pub(crate) fn close(
    component: &[u8],
    kept: &[String],
    purpose: Purpose,
) -> anyhow::Result<Vec<u8>> {
    let DecodedWasm::Component(mut resolve, world) = wit_component::decode(component)? else {
        bail!("it is not a component");
    };
    let is_kept =
        |name: &str| kept.iter().any(|it| name.starts_with(&format!("lazaret:agent/{it}@")));
    let imported = resolve.worlds[world].imports.values().filter_map(|item| match item {
        WorldItem::Interface { id, .. } => Some((resolve.id_of(*id)?, *id)),
        _ => None,
    });
    let closed: Vec<_> = imported.filter(|(name, _)| !is_kept(name)).collect();
    let plug = plug(&mut resolve, &closed, purpose)?;

    let (mut graph, mut validator) = (CompositionGraph::new(), Validator::new());
    let plug = Component::from_bytes(&mut validator, "plug", plug)?;
    let agent = Component::from_bytes(&mut validator, "agent", component)?;
    let wire = |(name, _): &(String, _)| {
        Some((plug.export_by_name(name)?.0, agent.import_by_name(name)?.0))
    };
    let wires =
        closed.iter().map(wire).collect::<Option<Vec<_>>>().context("an import has no plug")?;
    let (plug, agent) = (graph.add_component(plug)?, graph.add_component(agent)?);
    let (plug, agent) = (graph.instantiate(plug)?, graph.instantiate(agent)?);
    for (export, import) in wires {
        graph.connect(plug, Some(export), agent, import)?;
    }
    graph.encode(EncodeOptions { define_components: true, export: Some(agent), validate: false })
}

fn plug(
    resolve: &mut Resolve,
    closed: &[(String, InterfaceId)],
    purpose: Purpose,
) -> anyhow::Result<Vec<u8>> {
    let (mut imports, mut functions, mut items) = (String::new(), String::new(), String::new());
    for (name, id) in closed {
        let interface = &resolve.interfaces[*id];
        write!(items, "export {name};")?;
        for (resource, _) in interface
            .types
            .iter()
            .filter(|(_, id)| resolve.types[**id].kind == TypeDefKind::Resource)
        {
            if CREATED_RESOURCES.contains(&resource.as_str()) {
                writeln!(
                    imports,
                    r#"(import "[export]{name}" "[resource-new]{resource}" {})"#,
                    constructor(resource, "")
                )?;
            }
        }
        for function in interface.functions.values() {
            writeln!(functions, "{}", export(resolve, name, function))?;
        }
    }
    for resource in
        CREATED_RESOURCES.iter().filter(|resource| !imports.contains(&format!("$new-{resource} ")))
    {
        writeln!(functions, "{}", constructor(resource, "unreachable"))?;
    }
    let mut module =
        wat::parse_str(format!("(module {imports}{}{functions})", purpose.with_print(BODIES)))?;

    resolve.push_str("console.wit", CONSOLE_WIT)?;
    let console = if purpose == Purpose::Testing { "import lazaret:test/console;" } else { "" };
    let package = resolve.push_str(
        "plug.wit",
        &format!("package lazaret:plug; world plug {{ {console} {items} }}"),
    )?;
    let world = resolve.select_world(&[package], None)?;
    embed_component_metadata(&mut module, resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().validate(true).module(&module)?.encode()
}

fn constructor(resource: &str, body: &str) -> String {
    format!("(func $new-{resource} (param i32) (result i32) {body})")
}

/// The WAT that exports one function: its body in `plug.wat`, or else a trap. For example, the body
/// of `[method]pollable.ready` in `wasi:io/poll@0.2.9` is `$poll.pollable.ready`.
fn export(resolve: &Resolve, interface: &str, function: &Function) -> String {
    let short = interface.split(['/', '@']).nth(1).unwrap_or_default();
    let body = format!("${short}.{}", function.name.rsplit(']').next().unwrap_or_default());
    let name = format!("{interface}#{}", function.name);
    let has_body =
        interface.starts_with("wasi:") && BODIES.split_whitespace().any(|word| word == body);
    if has_body {
        return format!("(export {name:?} (func {body}))");
    }
    let signature = resolve.wasm_signature(AbiVariant::GuestExport, function);
    let [params, results] = [signature.params, signature.results].map(|types| {
        String::from_iter(types.into_iter().map(|kind| match kind {
            WasmType::I64 | WasmType::PointerOrI64 => " i64",
            WasmType::F32 => " f32",
            WasmType::F64 => " f64",
            WasmType::I32 | WasmType::Pointer | WasmType::Length => " i32",
        }))
    });
    format!("(func (export {name:?}) (param{params}) (result{results}) unreachable)")
}
