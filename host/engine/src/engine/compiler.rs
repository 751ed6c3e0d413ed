//! Compiles third-party components in a child process, with time and memory limits.
//!
//! Wasmtime's compiler has no limits, and a small component can keep it busy for hours or exhaust memory. A
//! process can be killed, and a thread cannot.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use lazaret_core::{Code, Error, Failure, Size, Timeout, excerpt};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::{Layout, LoadError};
use crate::Agent;

/// The environment variable that passes a [`CompileRequest`] to the child process.
const VARIABLE: &str = "LAZARET_COMPILE";
/// The child's exit status for an invalid component. The reason is on its standard error.
const INVALID: i32 = 3;

/// The path of this executable. Set only if the program called `serve_as_compiler`.
static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
/// One compilation at a time, since each uses every core and may reach its full memory limit.
static AT_ONCE: Semaphore = Semaphore::const_new(1);

/// The time and memory limits for compiling one component.
#[derive(Debug, Clone, Copy)]
pub struct CompileLimits {
    pub time: Timeout,
    pub memory: Size,
}

impl Default for CompileLimits {
    fn default() -> Self {
        Self { time: Timeout(Duration::from_secs(300)), memory: Size::mib(2_048) }
    }
}

#[derive(Serialize, Deserialize)]
struct CompileRequest {
    layout: Layout,
    memory: u64,
}

/// Lets Lazaret compile third parties' agents in a child process, which it kills at a limit of time
/// or memory. Call it first in `main`.
///
/// The child is this same program. There, this compiles one component and exits. A program that
/// does not call it compiles within its own process, with no limit.
pub fn serve_as_compiler() {
    let Some(request) = std::env::var_os(VARIABLE) else {
        _ = own_executable().map(|program| PROGRAM.set(program));
        return;
    };
    let (status, cause) = match serve(request.as_encoded_bytes()) {
        Ok(Ok(())) => (0, String::new()),
        Ok(Err(invalid)) => (INVALID, invalid),
        Err(error) => (1, error.to_string()),
    };
    _ = io::stderr().write_all(cause.as_bytes());
    std::process::exit(status);
}

/// `/proc/self/exe` still names the running binary after an upgrade replaces the file.
pub(super) fn own_executable() -> io::Result<PathBuf> {
    let own = Some(PathBuf::from("/proc/self/exe")).filter(|file| file.exists());
    own.map_or_else(std::env::current_exe, Ok)
}

fn serve(request: &[u8]) -> io::Result<Result<(), String>> {
    let CompileRequest { layout, memory } = serde_json::from_slice(request)?;
    confine(memory)?;
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let engine = wasmtime::Engine::new(&layout.settings()).map_err(io::Error::other)?;
    match precompile(&engine, &component) {
        Ok(artifact) => {
            let mut out = io::stdout().lock();
            out.write_all(&artifact).and_then(|()| out.flush()).map(Ok)
        }
        Err(invalid) => Ok(Err(invalid)),
    }
}

#[cfg(unix)]
fn confine(memory: u64) -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    for (resource, most) in [(Resource::Data, memory), (Resource::Core, 0)] {
        let most = Some(getrlimit(resource).current.map_or(most, |held| held.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

/// Outside Unix, only the compiler's time is limited.
#[cfg(not(unix))]
fn confine(_: u64) -> io::Result<()> {
    Ok(())
}

pub(super) fn precompile(engine: &wasmtime::Engine, component: &[u8]) -> Result<Vec<u8>, String> {
    engine.precompile_component(component).map_err(|error| error.root_cause().to_string())
}

pub(super) struct Compiler {
    pub(super) engine: wasmtime::Engine,
    pub(super) layout: Layout,
    pub(super) limits: CompileLimits,
}

impl Compiler {
    /// Compiles an agent, in a child process if it is not built in. Blocks, and needs a Tokio runtime.
    pub(super) fn compile(&self, agent: &Agent) -> Result<Vec<u8>, LoadError> {
        static WARNED: Once = Once::new();
        match PROGRAM.get() {
            _ if agent.is_builtin() => {}
            Some(program) => {
                return tokio::runtime::Handle::current().block_on(self.compile_in_child(program, agent));
            }
            None => WARNED.call_once(|| {
                tracing::warn!(
                    "compiling has no limit of time or memory; call `lazaret::serve_as_compiler()` first in `main`"
                );
            }),
        }
        precompile(&self.engine, agent.bytes()).map_err(|cause| invalid(&cause))
    }

    async fn compile_in_child(&self, program: &Path, agent: &Agent) -> Result<Vec<u8>, LoadError> {
        let _turn = AT_ONCE.acquire().await;
        let CompileLimits { time, memory } = self.limits;
        let over = |limit: &dyn std::fmt::Display, key: &str| {
            let message = format!(
                "compiling the agent takes more than {limit}; raise `{key}` under [security]"
            );
            Failure::new(Code::LimitExceeded, message)
        };
        let out_of_memory = || LoadError::TooCostly(over(&memory, "compile_memory"));
        let ran = tokio::time::timeout(time.0, self.run(program, agent.bytes())).await;
        let Output { status, stdout, stderr } = ran
            .map_err(|_| LoadError::TimedOut(over(&time, "compile_timeout")))?
            .map_err(|error| {
                LoadError::Invalid(Error::new(format_args!("cannot start the compiler: {error}")))
            })?;
        let cause = String::from_utf8_lossy(&stderr);
        match status.code() {
            Some(0) => Ok(stdout),
            Some(INVALID) => Err(invalid(&cause)),
            // A failed allocation aborts, or else is reported as the system's error.
            None if cause.contains("alloc") => Err(out_of_memory()),
            Some(_) if cause.contains("memory") || cause.contains("ThreadPoolBuildError") => {
                Err(out_of_memory())
            }
            _ => Err(invalid(&format!("the compiler crashed ({status}) {}", cause.trim()))),
        }
    }

    async fn run(&self, program: &Path, component: &[u8]) -> io::Result<Output> {
        let request = CompileRequest { layout: self.layout, memory: self.limits.memory.0 };
        let mut child = Command::new(program)
            .env(VARIABLE, serde_json::to_string(&request)?)
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // If the child has died, its exit status says why.
            _ = input.write_all(component).await;
        }
        child.wait_with_output().await
    }
}

fn invalid(cause: &str) -> LoadError {
    LoadError::Invalid(Error::new(format_args!("it does not compile: {}", excerpt(cause))))
}
