//! An agent as data: its bytes, manifest and imports. Nothing here compiles or runs it.

mod binary;
mod interpreter;
mod signature;

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use lazaret_core::manifest::{Content, Manifest};
use lazaret_core::{Error, ErrorKind, Size, excerpt, suggestion};

pub(crate) use self::binary::FEATURES;
pub use self::binary::{EXPORT, ImportedInterface, package_interface, without_patch};
pub use self::interpreter::{Interpreter, PLAN_INTERPRETER, PROMPT_LOOP};
use self::signature::Signature;
pub use self::signature::SignerKey;
use crate::{Sha, text_file};

struct Builtin {
    name: &'static str,
    bytes: &'static [u8],
    parsed: OnceLock<Result<Agent, Error>>,
}

macro_rules! builtins {
    ($($name:literal),*) => {
        [$(Builtin {
            name: $name,
            bytes: include_bytes!(concat!(env!("LAZARET_AGENTS"), "/", $name, ".wasm")),
            parsed: OnceLock::new(),
        }),*]
    };
}

static BUILTINS: [Builtin; 4] = builtins!("read", "triage", "extract", "summarize");

/// Format-specific readers that `read` passes files to, in the order of [`Reader`]. They cannot be run by name.
static SPECIALISTS: [Builtin; 5] =
    builtins!("read_pdf", "read_office", "read_doc", "read_image", "read_pdf_pixels");

/// The agents that turn a file into text or pixels.
#[derive(Debug, Clone, Copy)]
pub enum Reader {
    General,
    Pdf,
    Office,
    Doc,
    /// Decodes a picture to pixels.
    Image,
    /// Draws a PDF's pages as pixels.
    PdfPixels,
}

impl Reader {
    pub const COUNT: usize = 6;
}

impl Builtin {
    fn agent(&self) -> Result<Agent, Error> {
        self.parsed.get_or_init(|| Agent::parse(self.name, Cow::Borrowed(self.bytes), true)).clone()
    }
}

/// A WebAssembly component that exports `lazaret:agent/agent`. Cloning it is cheap.
#[derive(Clone)]
pub struct Agent(Arc<Parsed>, TrustLevel, Option<Arc<Signature>>);

/// How much the operator trusts an agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrustLevel {
    Stranger,
    Pinned,
    Trusted,
}

struct Parsed {
    name: String,
    bytes: Cow<'static, [u8]>,
    digest: [u8; 32],
    manifest: Option<Manifest>,
    imports: Vec<ImportedInterface>,
    reads_raw_randomness: bool,
    /// Why the component cannot run. Only an agent from `load_for_review` can have a fault.
    fault: Option<Error>,
    is_builtin: bool,
}

impl Agent {
    /// The largest component that is read.
    #[doc(hidden)]
    pub const MAX_SIZE: Size = Size::mib(64);

    /// One of the agents inside Lazaret: `read`, `triage`, `extract` or `summarize`.
    pub fn builtin(name: &str) -> Result<Self, Error> {
        let names = Self::builtin_names();
        let builtin = BUILTINS.iter().find(|builtin| builtin.name == name).ok_or_else(|| {
            let (all, near) =
                (names.clone().collect::<Vec<_>>().join(", "), suggestion(name, names));
            Error::new(format_args!(
                "`{}` is not a .wasm file or a built-in agent ({all}){near}",
                excerpt(name)
            ))
        })?;
        builtin.agent()
    }

    /// The built-in agents and the readers behind them. An interpreter is not among them, since it becomes a
    /// component only once its imports are known.
    pub(crate) fn all_builtins() -> impl Iterator<Item = Result<Self, Error>> {
        BUILTINS.iter().chain(&SPECIALISTS).map(Builtin::agent)
    }

    /// Reads a `.wasm` file, with its signature if `FILE.minisig` is beside it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::load_for_review(path)?
            .ensure_runnable()
            .map_err(|error| error.kind().because(Error::in_file(path, error)))
    }

    /// Like `load`, but also accepts a component that is not an agent or uses a disabled Wasm feature. Such a
    /// component can be inspected but never run.
    #[doc(hidden)]
    pub fn load_for_review(path: &Path) -> Result<Self, Error> {
        let bytes = text_file::read_bytes(path, Self::MAX_SIZE)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let agent = Self::parse(&name, bytes.into(), false)
            .map_err(|error| error.kind().because(Error::in_file(path, error)))?;
        // An unreadable signature file counts as damaged, not as absent.
        let signature =
            Some(Signature::beside(path)).filter(|file| file.symlink_metadata().is_ok());
        let text = |file: &Path| file.is_file().then(|| text_file::read(file).ok()).flatten();
        Ok(match signature {
            Some(file) => agent.signed(&text(&file).unwrap_or_default()),
            None => agent,
        })
    }

    /// Takes a component from memory. `name` is used if it has no manifest.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::parse(name, Cow::Owned(bytes.into()), false)?.ensure_runnable()
    }

    /// Attaches the text of a minisign signature. Admission checks it against the configured signers.
    #[must_use]
    pub fn signed(self, signature: &str) -> Self {
        Self(self.0, self.1, Some(Arc::new(Signature::new(signature))))
    }

    #[doc(hidden)]
    pub fn ensure_runnable(self) -> Result<Self, Error> {
        self.0.fault.clone().map_or(Ok(self), Err)
    }

    fn parse(name: &str, bytes: Cow<'static, [u8]>, is_builtin: bool) -> Result<Self, Error> {
        if bytes.len() > Self::MAX_SIZE.bytes() {
            return Err(ErrorKind::Agent
                .because(format_args!("it is larger than the limit of {}", Self::MAX_SIZE)));
        }
        let binary::ComponentSummary { imports, manifest, reads_raw_randomness, fault } =
            binary::outline(&bytes)?;
        let manifest = manifest
            .map(Manifest::parse)
            .transpose()
            .map_err(|cause| ErrorKind::Agent.because(cause))?;
        let name =
            manifest.as_ref().map_or_else(|| excerpt(name), |manifest| manifest.name.clone());
        let digest = Sha::of(&[&bytes]).0;
        let trust_level = if is_builtin { TrustLevel::Trusted } else { TrustLevel::Stranger };
        let parsed = Parsed {
            name,
            bytes,
            digest,
            manifest,
            imports,
            reads_raw_randomness,
            fault,
            is_builtin,
        };
        Ok(Self(Arc::new(parsed), trust_level, None))
    }

    /// Pins the agent to this SHA-256, to state that you have reviewed its manifest. A parent's model may
    /// then see its description, schemas and failure codes. The agent's runs are still tainted.
    pub fn pinned(self, sha256: &str) -> Result<Self, Error> {
        if !Sha(self.0.digest).is_pinned_by(sha256) {
            return Err(ErrorKind::Agent.because(format_args!(
                "it is not the file that `sha256` pins; this one's digest is {}",
                Sha(self.0.digest)
            )));
        }
        Ok(Self(self.0, self.1.max(TrustLevel::Pinned), self.2))
    }

    /// Marks the code as your own, so that its runs start untainted.
    #[must_use]
    pub fn trusted(self) -> Self {
        self.with_trust_level(TrustLevel::Trusted)
    }

    #[doc(hidden)]
    pub fn trust_level(&self) -> TrustLevel {
        self.1
    }

    #[doc(hidden)]
    pub fn with_trust_level(self, trust_level: TrustLevel) -> Self {
        Self(self.0, trust_level, self.2)
    }

    #[doc(hidden)]
    pub fn is_builtin(&self) -> bool {
        self.0.is_builtin
    }

    #[doc(hidden)]
    pub fn is_pinned(&self) -> bool {
        self.1 >= TrustLevel::Pinned
    }

    #[doc(hidden)]
    pub fn is_trusted(&self) -> bool {
        self.1 == TrustLevel::Trusted
    }

    /// The agent's name, as it appears in results.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The full names of its imports, read from the binary. Imports of types alone are left out.
    pub fn imports(&self) -> impl Iterator<Item = &str> {
        self.0.imports.iter().map(|import| import.name.as_str())
    }

    /// The component's bytes.
    #[doc(hidden)]
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The text of the agent's signature, which may not have been verified yet.
    #[doc(hidden)]
    pub fn signature_text(&self) -> Option<&str> {
        Some(&self.signature()?.text)
    }

    #[doc(hidden)]
    pub fn signature(&self) -> Option<&Signature> {
        self.2.as_deref()
    }

    #[doc(hidden)]
    pub fn is_signed_with(&self, key: &SignerKey) -> bool {
        self.signature().is_some_and(|signature| signature.covers(&self.0.bytes, key))
    }

    #[doc(hidden)]
    pub fn imports_in_full(&self) -> &[ImportedInterface] {
        &self.0.imports
    }

    #[doc(hidden)]
    pub fn reads_raw_randomness(&self) -> bool {
        self.0.reads_raw_randomness
    }

    #[doc(hidden)]
    pub fn builtin_names<'a>() -> impl Iterator<Item = &'a str> + Clone {
        BUILTINS.iter().map(|builtin| builtin.name)
    }

    #[doc(hidden)]
    pub fn reader(which: Reader) -> Result<Self, Error> {
        match which {
            Reader::General => Self::builtin("read"),
            _ => SPECIALISTS[which as usize - 1].agent(),
        }
    }

    /// Whether this is a built-in reader. A third-party agent with the same name is not.
    #[doc(hidden)]
    pub fn is_reader(&self) -> bool {
        self.0.is_builtin && self.name().starts_with("read")
    }

    /// A stable identifier: the component's digest, or a built-in's name, which survives an upgrade.
    #[doc(hidden)]
    pub fn identity(&self) -> &[u8] {
        if self.0.is_builtin { self.name().as_bytes() } else { &self.0.digest }
    }

    #[doc(hidden)]
    pub fn manifest(&self) -> Option<&Manifest> {
        self.0.manifest.as_ref()
    }

    #[doc(hidden)]
    pub fn content(&self) -> Content {
        self.manifest().map_or(Content::Bytes, |manifest| manifest.content)
    }

    #[doc(hidden)]
    pub fn digest(&self) -> [u8; 32] {
        self.0.digest
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.0.name)
            .field("imports", &Vec::from_iter(self.imports()))
            .finish_non_exhaustive()
    }
}
