//! Runs Cargo for the guest target, from a terminal or from inside another build.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use crate::{Error, Purpose};

const TARGET: &str = "wasm32-wasip1";

/// SIMD nearly halves the fuel and time that parsers take. Guests are not pre-initialised, since a reader has almost
/// no set-up.
const GUEST_FLAGS: &str = "-Ctarget-feature=+simd128";

/// One `cargo build` whose modules are then sealed.
#[derive(Debug)]
pub struct Build {
    cargo: Command,
    purpose: Purpose,
    left_as_modules: &'static [&'static str],
}

/// A finished agent.
#[derive(Debug)]
pub struct Sealed {
    /// The name of the Cargo target that it came from.
    pub name: String,
    /// The component.
    pub bytes: Vec<u8>,
}

impl Build {
    /// A build of the package in `folder`, optimised for running as a guest.
    pub fn new(folder: &Path) -> Self {
        let mut cargo = Command::new(tool("CARGO", "cargo"));
        cargo.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::inherit());
        cargo.args(["build", "--target", TARGET, "--profile", "guest"]);
        cargo.arg("--message-format=json-render-diagnostics");
        for setting in ["inherits='release'", "lto=true", "codegen-units=1", "strip='debuginfo'"] {
            cargo.arg(format!("--config=profile.guest.{setting}"));
        }
        // Flags and linters meant for the host must not reach the guests.
        cargo.env("CARGO_ENCODED_RUSTFLAGS", guest_flags(folder));
        cargo.env_remove("RUSTFLAGS").env_remove("RUSTC_WORKSPACE_WRAPPER");
        Self { cargo, purpose: Purpose::Shipping, left_as_modules: &[] }
    }

    /// Sets whether the build is for shipping or testing.
    pub fn purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// Leaves these agents as core modules, which the host encodes once it knows their imports.
    pub fn leaving_as_modules(self, names: &'static [&'static str]) -> Self {
        Self { left_as_modules: names, ..self }
    }

    /// Passes further arguments to Cargo.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.cargo.args(arguments);
        self
    }

    /// Builds, and seals every agent that Cargo makes.
    pub fn run(mut self) -> Result<Vec<Sealed>, Error> {
        require_target()?;
        let built = self.cargo.output().map_err(|error| Error::Toolchain("cargo".into(), error))?;
        if !built.status.success() {
            return Err(Error::Cargo);
        }
        let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
        let (mut sealed, mut error_if_empty) = (Vec::new(), Error::NoModule);
        for (name, path) in messages.flatten().filter_map(|message| module_in(&message)) {
            let module =
                fs::read(&path).map_err(|error| Error::Read(path.display().to_string(), error))?;
            let finished = match self.left_as_modules.contains(&name.as_str()) {
                true => crate::prepare_for_the_host(&module),
                false => crate::seal(&module, self.purpose),
            };
            match finished {
                // A crate can have a program beside its agent.
                Err(Error::NoAgent) => error_if_empty = Error::NoAgent,
                bytes => sealed.push(Sealed { name, bytes: bytes? }),
            }
        }
        if sealed.is_empty() { Err(error_if_empty) } else { Ok(sealed) }
    }

    /// For a build script: builds with the lock file and leaves each `NAME.wasm` in `OUT_DIR`.
    ///
    /// The outer build locks its target folder, so this build needs another. Set
    /// `LAZARET_GUEST_TARGET_DIR` to share one between all profiles.
    pub fn run_from_build_script(mut self) -> Result<(), Box<dyn std::error::Error>> {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("not in a build script")?);
        let folder = env::var_os("LAZARET_GUEST_TARGET_DIR")
            .map_or_else(|| out.join("guests"), PathBuf::from);
        self.cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
        for Sealed { name, bytes } in self.args(["--locked"]).run()? {
            fs::write(out.join(name).with_extension("wasm"), bytes)?;
        }
        Ok(())
    }
}

/// The `rustc` flags for guests. Panic messages embed source paths, so the sysroot and Cargo's home
/// are remapped to make builds reproducible.
fn guest_flags(folder: &Path) -> OsString {
    let rustc = |argument| {
        let printed =
            Command::new(tool("RUSTC", "rustc")).current_dir(folder).arg(argument).output();
        printed.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default()
    };
    let version = rustc("-vV");
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: "));
    let library = Path::new(rustc("--print=sysroot").trim()).join("lib/rustlib/src/rust");
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));

    let mut places = vec![(library, format!("/rustc/{}", commit.unwrap_or_default()))];
    places.extend(home.map(|home| (home, "/cargo".to_owned())));
    let mut flags = OsString::from(GUEST_FLAGS);
    for (place, name) in places {
        flags.extend([
            OsStr::new("\x1f--remap-path-prefix="),
            place.as_os_str(),
            format!("={name}").as_ref(),
        ]);
    }
    flags
}

fn tool(variable: &str, name: &str) -> OsString {
    env::var_os(variable).unwrap_or_else(|| name.into())
}

fn require_target() -> Result<(), Error> {
    let printed = Command::new(tool("RUSTC", "rustc"))
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .map_err(|error| Error::Toolchain("rustc".into(), error))?;
    let installed = Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir();
    installed.then_some(()).ok_or(Error::MissingTarget)
}

/// The target's name and its `.wasm` file, if this Cargo message reports one.
fn module_in(message: &Value) -> Option<(String, PathBuf)> {
    let mut files = message.get("filenames")?.as_array()?.iter().filter_map(Value::as_str);
    let module = files.find(|file| file.ends_with(".wasm"))?;
    Some((message.pointer("/target/name")?.as_str()?.to_owned(), module.into()))
}
