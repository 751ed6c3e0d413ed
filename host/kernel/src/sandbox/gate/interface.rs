//! Wraps each import function as it is linked, so that every call can be recorded on the tape and replayed.

use std::sync::Arc;

use wasmtime::component::{ComponentNamedList, Lift, LinkerInstance, Lower, ResourceType};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::Gate;
use super::checkpoint::{Store, enter, leave};
use crate::policy::Import;
use crate::sandbox::tape::Playback;
use crate::store::Wire;

pub(super) struct Interface<'a> {
    pub(super) import: Import,
    pub(super) linker: LinkTarget<'a>,
}

pub(super) enum LinkTarget<'a> {
    Live(LinkerInstance<'a, Gate>),
    /// Links each function's name and type only. The tape supplies the replies, and the body never runs.
    Playback(LinkerInstance<'a, Playback>),
}

type Pending<'a, R> = Box<dyn Future<Output = Result<R>> + Send + 'a>;

impl Interface<'_> {
    pub(super) fn func_wrap<P, R>(
        &mut self,
        name: &str,
        body: impl Fn(Store<'_>, P) -> Result<R> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + Wire + 'static,
        R: ComponentNamedList + Lower + Wire + 'static,
    {
        let function = self.on_tape(name);
        match &mut self.linker {
            LinkTarget::Live(linker) => linker
                .func_wrap(name, move |store, arguments| taped(store, &function, arguments, &body)),
            LinkTarget::Playback(linker) => linker.func_wrap(name, replayed::<P, R>(function)),
        }
    }

    pub(super) fn func_wrap_async<P, R>(
        &mut self,
        name: &str,
        body: impl Fn(Store<'_>, P) -> Pending<'_, R> + Copy + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + Wire + Send + 'static,
        R: ComponentNamedList + Lower + Wire + Send + 'static,
    {
        let function = self.on_tape(name);
        match &mut self.linker {
            LinkTarget::Playback(linker) => linker.func_wrap(name, replayed::<P, R>(function)),
            LinkTarget::Live(linker) => {
                linker.func_wrap_async(name, move |mut store, arguments: P| {
                    let function = function.clone();
                    Box::new(async move {
                        enter(&mut store, &function, &arguments)?;
                        let reply = Box::into_pin(body(store.as_context_mut(), arguments)).await?;
                        leave(&mut store, &function, reply)
                    })
                })
            }
        }
    }

    pub(super) fn resource(
        &mut self,
        name: &str,
        kind: ResourceType,
        release: impl Fn(Store<'_>, u32) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let function = self.on_tape(&format!("[resource-drop]{name}"));
        match &mut self.linker {
            LinkTarget::Live(linker) => linker
                .resource(name, kind, move |store, index| taped(store, &function, index, &release)),
            LinkTarget::Playback(linker) => linker.resource(name, kind, replayed(function)),
        }
    }

    fn on_tape(&self, name: &str) -> Arc<str> {
        format!("{}/{name}", self.import.interface()).into()
    }
}

fn taped<P: Wire, R: Wire>(
    mut store: Store<'_>,
    function: &str,
    arguments: P,
    body: impl Fn(Store<'_>, P) -> Result<R>,
) -> Result<R> {
    enter(&mut store, function, &arguments)?;
    let reply = body(store.as_context_mut(), arguments)?;
    leave(&mut store, function, reply)
}

fn replayed<P: Wire, R: Wire>(
    function: Arc<str>,
) -> impl Fn(StoreContextMut<'_, Playback>, P) -> Result<R> {
    move |mut store, arguments| Playback::answer(&mut store, &function, &arguments)
}
