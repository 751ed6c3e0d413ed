//! Asks a freshly built module for its manifest.
//!
//! Schemas are derived from the agent's types, so they exist only as code. An interpreter runs that
//! code once, at build time, so that a host can later read the manifest without running the agent.

use wasmi::{Config, Engine, Extern, Func, Instance, Module, Store};

use crate::Error;

const FUEL: u64 = 2_000_000_000;

pub(crate) fn manifest(module: &[u8]) -> Result<Vec<u8>, Error> {
    let engine = Engine::new(Config::default().consume_fuel(true));
    let module = Module::new(&engine, module)?;
    let mut store = Store::new(&engine, ());
    store.set_fuel(FUEL)?;

    let functions =
        module.imports().filter_map(|import| Some((import.name(), import.ty().func()?.clone())));
    let stubs: Vec<Extern> = functions
        .map(|(name, signature)| {
            let name = name.to_owned();
            let stub = Func::new(&mut store, signature, move |_, _, results| {
                match (name.as_str(), results) {
                    // Hash maps ask for a seed, and any will do.
                    ("random_get", [errno]) => {
                        *errno = 0.into();
                        Ok(())
                    }
                    _ => Err(wasmi::Error::new(format!("it called `{name}`"))),
                }
            });
            stub.into()
        })
        .collect();
    let instance = Instance::new(&mut store, &module, &stubs)?;

    let describe = instance
        .get_typed_func::<(), u64>(&store, "lazaret_manifest")
        .map_err(|_| Error::NoAgent)?;
    let place = describe.call(&mut store, ())?;
    let (start, length) = ((place >> 32) as usize, place as u32 as usize);
    let memory = instance.get_memory(&store, "memory").ok_or(Error::NoAgent)?;
    let manifest = memory.data(&store).get(start..).and_then(|rest| rest.get(..length));
    manifest.map(<[u8]>::to_vec).ok_or(Error::NoAgent)
}
