//! The built-in guests that run prompts and plans. Each run's copy imports only what its scope maps to.
//!
//! A guest is embedded as a core module that uses every interface. Here the others are replaced by functions
//! that trap, inside the component. The result is then checked and linked like any other agent.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;

use lazaret_core::{Error, lock, manifest};
use wasm_encoder::{
    CodeSection, ComponentSection, CustomSection, ExportKind, ExportSection, Function,
    FunctionSection, Module, RawSection,
};
use wasmparser::{Parser, Payload, TypeRef};
use wit_component::ComponentEncoder;

use super::Agent;

const WASI: &str = "wasi_snapshot_preview1";

/// A guest that does what its input says.
pub struct Interpreter {
    name: &'static str,
    module: &'static [u8],
    /// By the interfaces that each imports.
    copies: Mutex<BTreeMap<Vec<&'static str>, Agent>>,
}

macro_rules! embedded {
    ($name:literal) => {
        Interpreter {
            name: $name,
            module: include_bytes!(concat!(env!("LAZARET_AGENTS"), "/", $name, ".wasm")),
            copies: Mutex::new(BTreeMap::new()),
        }
    };
}

pub static PROMPT_LOOP: Interpreter = embedded!("prompt");
pub static PLAN_INTERPRETER: Interpreter = embedded!("plan");

/// The parts of a module that encoding it needs.
#[derive(Default)]
struct Sections<'a> {
    types: Option<RawSection<'a>>,
    /// For each interface, the name and the type index of each function.
    imports: BTreeMap<&'a str, Vec<(&'a str, u32)>>,
    manifest: &'a [u8],
    wasi_adapter: &'a [u8],
}

impl Interpreter {
    /// The copy that imports these interfaces, such as `tools`, and no others.
    pub fn importing(&self, interfaces: Vec<&'static str>) -> Result<Agent, Error> {
        if let Some(known) = lock(&self.copies).get(&interfaces) {
            return Ok(known.clone());
        }
        let agent = Agent::parse(self.name, Cow::Owned(self.encode(&interfaces)?), true)?;
        Ok(lock(&self.copies).entry(interfaces).or_insert(agent).clone())
    }

    fn encode(&self, kept: &[&str]) -> Result<Vec<u8>, Error> {
        let sections = Sections::of(self.module).map_err(Error::new)?;
        let encoder = ComponentEncoder::default().module(self.module);
        let mut encoder = encoder.and_then(|it| it.adapter(WASI, sections.wasi_adapter));
        for (interface, functions) in &sections.imports {
            // Other modules are WASI's, and those of the guest's own exports.
            let name =
                interface.strip_prefix("lazaret:").and_then(|it| it.split(['/', '@']).nth(1));
            if name.is_some_and(|name| !kept.contains(&name)) {
                encoder = encoder.and_then(|it| it.adapter(interface, &sections.traps(functions)));
            }
        }
        let mut component = (encoder.and_then(|mut it| it.encode())).map_err(|error| {
            Error::new(format_args!("cannot encode `{}`: {error:#}", self.name))
        })?;
        CustomSection { name: manifest::SECTION.into(), data: sections.manifest.into() }
            .append_to_component(&mut component);
        Ok(component)
    }
}

impl<'a> Sections<'a> {
    fn of(module: &'a [u8]) -> wasmparser::Result<Self> {
        let mut found = Self::default();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                ref types @ Payload::TypeSection(_) => {
                    found.types = types
                        .as_section()
                        .map(|(id, range)| RawSection { id, data: &module[range] });
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        if let wasmparser::Import { module, name, ty: TypeRef::Func(ty) } = import?
                        {
                            found.imports.entry(module).or_default().push((name, ty));
                        }
                    }
                }
                Payload::CustomSection(it) if it.name() == manifest::SECTION => {
                    found.manifest = it.data();
                }
                Payload::CustomSection(it) if it.name() == "lazaret:adapter" => {
                    found.wasi_adapter = it.data();
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// A module that exports these functions, each of which traps.
    fn traps(&self, functions: &[(&str, u32)]) -> Vec<u8> {
        let (mut declared, mut exports, mut code) =
            (FunctionSection::new(), ExportSection::new(), CodeSection::new());
        let mut trap = Function::new([]);
        trap.instructions().unreachable().end();
        for ((name, ty), index) in functions.iter().zip(0..) {
            declared.function(*ty);
            exports.export(name, ExportKind::Func, index);
            code.function(&trap);
        }
        let mut module = Module::new();
        self.types.iter().for_each(|types| _ = module.section(types));
        module.section(&declared).section(&exports).section(&code);
        module.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn imports(interpreter: &Interpreter, kept: &[&'static str]) -> Vec<String> {
        let agent = interpreter.importing(kept.to_vec()).unwrap().ensure_runnable().unwrap();
        let short = |name: &str| name.split(['/', '@']).nth(1).unwrap().to_owned();
        let mut names = Vec::from_iter(agent.imports().map(short));
        names.sort();
        names
    }

    #[test]
    fn each_copy_of_the_loop_imports_just_what_it_was_asked_to() {
        let all = ["children", "files", "model", "selection", "tools"];
        for bits in 0..1 << all.len() {
            let kept = all.into_iter().enumerate().filter(|(at, _)| bits >> at & 1 == 1);
            let kept = Vec::from_iter(kept.map(|(_, name)| name));
            assert_eq!(imports(&PROMPT_LOOP, &kept), kept);
        }
    }

    #[test]
    fn the_plan_interpreter_can_import_nothing_or_any_one_interface() {
        assert_eq!(imports(&PLAN_INTERPRETER, &[]), [""; 0]);
        for name in "ask children clock compute files log planner sealed selection tools".split(' ')
        {
            assert_eq!(imports(&PLAN_INTERPRETER, &[name]), [name]);
        }
    }
}
