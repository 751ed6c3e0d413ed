//! Reads a component's imports and manifest from its bytes.

use lazaret_core::{Count, Error, ErrorKind, excerpt, manifest};
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType};
use wasmparser::types::Types;
use wasmparser::{BinaryReaderError, Parser, Payload, ValidPayload, Validator, WasmFeatures};

/// What guests may use. The rest, such as threads, GC and async, is attack surface that no agent
/// needs. Relaxed SIMD is off because its results depend on the processor.
pub(crate) const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::COMPONENT_MODEL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::TAIL_CALL);

pub const EXPORT: &str = "lazaret:agent/agent@0.1.0";

/// CPython has about 20,000 functions, in about 20 modules.
const MAX_FUNCTIONS: u64 = 500_000;
const MAX_MODULES: u64 = 512;
const MAX_IMPORTS: u64 = 512;

pub(super) struct ComponentSummary<'a> {
    pub(super) imports: Vec<ImportedInterface>,
    pub(super) manifest: Option<&'a [u8]>,
    pub(super) reads_raw_randomness: bool,
    /// Why the component cannot run, even though it parsed.
    pub(super) fault: Option<Error>,
}

/// An import that the host must supply, as opposed to one that only declares types.
pub struct ImportedInterface {
    pub name: String,
    /// Sorted function names. A resource's methods are named like `request.send`.
    pub functions: Vec<String>,
}

/// Extracts `model` from `lazaret:agent/model@0.1.0`. Any 0.1.x matches, as it does in the linker.
pub fn package_interface(name: &str) -> Option<&str> {
    without_patch(name.strip_prefix("lazaret:agent/")?, "@0.1.")
}

/// Strips a version such as `@0.1.3` from `name`, where `series` is `@0.1.`. `None` if it does not match.
pub fn without_patch<'a>(name: &'a str, series: &str) -> Option<&'a str> {
    let (interface, patch) = name.split_once(series)?;
    patch.bytes().all(|byte| byte.is_ascii_digit()).then_some(interface)
}

pub(super) fn outline(bytes: &[u8]) -> Result<ComponentSummary<'_>, Error> {
    check_kind(bytes).map_err(|cause| ErrorKind::Agent.because(cause))?;
    let (sections, fault) = match sections(bytes, FEATURES) {
        Ok(sections) => (sections, None),
        Err(ParseError::Invalid(cause)) => (
            sections(bytes, WasmFeatures::all())?,
            Some(format!("it uses a feature that is off: {}", excerpt(&cause.to_string()))),
        ),
        Err(too_many) => return Err(too_many.into()),
    };
    let Sections { imports, exports, manifests, types, reads_raw_randomness, .. } = sections;
    let types = types.ok_or_else(|| ErrorKind::Agent.because("it is cut short"))?;
    if manifests.len() > 1 {
        return Err(ErrorKind::Agent.because("it has more than one manifest"));
    }
    let wanted = |name: &str| {
        let entity = types.component_item_for_import(name).map(|item| item.ty);
        (!entity.is_some_and(|entity| only_types(entity, &types))).then(|| ImportedInterface {
            name: name.to_owned(),
            functions: functions(entity, &types),
        })
    };
    Ok(ComponentSummary {
        imports: imports.into_iter().filter_map(wanted).collect(),
        manifest: manifests.first().copied(),
        reads_raw_randomness,
        fault: fault
            .or_else(|| wrong_export(&exports))
            .map(|cause| ErrorKind::Agent.because(cause)),
    })
}

fn check_kind(bytes: &[u8]) -> Result<(), &'static str> {
    match bytes {
        _ if Parser::is_component(bytes) => Ok(()),
        _ if Parser::is_core_wasm(bytes) => {
            Err("it is a core module, not a component; build it with `lazaret build`")
        }
        [0x7f, b'E', b'L', b'F', ..] => Err(
            "it is precompiled native code, which would run outside any sandbox; ask for the .wasm component",
        ),
        [] => Err("it is empty"),
        _ if bytes.len() < 8 && bytes.starts_with(b"\0") => Err("it is cut short"),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            Err("it is a Git LFS pointer; fetch the file with `git lfs pull`")
        }
        _ => Err("it is not a WebAssembly component"),
    }
}

fn wrong_export(exports: &[&str]) -> Option<String> {
    let others = if exports.is_empty() { "nothing".to_owned() } else { exports.join(", ") };
    (!exports.iter().any(|name| package_interface(name) == Some("agent"))).then(|| {
        format!("it is not an agent: it does not export `{EXPORT}`, but {}", excerpt(&others))
    })
}

/// The outermost component's sections. A nested component can import only what the outer one passes in.
#[derive(Default)]
struct Sections<'a> {
    imports: Vec<&'a str>,
    exports: Vec<&'a str>,
    manifests: Vec<&'a [u8]>,
    types: Option<Types>,
    reads_raw_randomness: bool,
    function_count: u64,
    module_count: u64,
    import_count: u64,
}

enum ParseError {
    Invalid(BinaryReaderError),
    TooMany(u64, &'static str),
}

impl From<BinaryReaderError> for ParseError {
    fn from(error: BinaryReaderError) -> Self {
        Self::Invalid(error)
    }
}

impl From<ParseError> for Error {
    fn from(unread: ParseError) -> Self {
        ErrorKind::Agent.because(match unread {
            ParseError::Invalid(cause) => {
                format!("it is cut short or damaged: {}", excerpt(&cause.to_string()))
            }
            ParseError::TooMany(most, things) => {
                format!("it has more than {} {things}", Count(most))
            }
        })
    }
}

/// Validates everything except function bodies, which the compiler validates.
fn sections(bytes: &[u8], features: WasmFeatures) -> Result<Sections<'_>, ParseError> {
    let mut found = Sections::default();
    let mut validator = Validator::new_with_features(features);
    let mut depth = 0_usize;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload?;
        found.count(&payload, depth)?;
        if let ValidPayload::End(types) = validator.payload(&payload)? {
            depth = depth.saturating_sub(1);
            found.types = (depth == 0).then_some(types);
        }
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let wasmparser::Import { module, name, .. } = import?;
                    found.reads_raw_randomness |=
                        name == "random_get" || module.starts_with("wasi:random/");
                }
            }
            _ if depth != 1 => {}
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    let name = import?.name.name;
                    found.reads_raw_randomness |= name.starts_with("wasi:random/");
                    found.imports.push(name);
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    found.exports.push(export?.name.name);
                }
            }
            Payload::CustomSection(section) if section.name() == manifest::SECTION => {
                found.manifests.push(section.data())
            }
            _ => {}
        }
    }
    Ok(found)
}

impl Sections<'_> {
    /// Enforces the count limits. A section starts with its count, so an oversized one is refused unparsed.
    fn count(&mut self, payload: &Payload<'_>, depth: usize) -> Result<(), ParseError> {
        let (count, more, most, things) = match payload {
            Payload::FunctionSection(it) => {
                (&mut self.function_count, it.count(), MAX_FUNCTIONS, "functions")
            }
            Payload::Version { .. } if depth > 0 => {
                (&mut self.module_count, 1, MAX_MODULES, "modules and components inside it")
            }
            Payload::ComponentImportSection(it) if depth == 1 => {
                (&mut self.import_count, it.count(), MAX_IMPORTS, "imports")
            }
            _ => return Ok(()),
        };
        *count += u64::from(more);
        if *count > most { Err(ParseError::TooMany(most, things)) } else { Ok(()) }
    }
}

/// Whether an import declares only types. A resource is more than a type: the host has to supply it.
fn only_types(entity: ComponentEntityType, types: &Types) -> bool {
    match entity {
        ComponentEntityType::Type { created, .. } => {
            !matches!(created, ComponentAnyTypeId::Resource(_))
        }
        ComponentEntityType::Instance(id) => {
            let members = &types[id].exports;
            !members.is_empty() && members.values().all(|member| only_types(member.ty, types))
        }
        _ => false,
    }
}

fn functions(entity: Option<ComponentEntityType>, types: &Types) -> Vec<String> {
    let Some(ComponentEntityType::Instance(id)) = entity else { return Vec::new() };
    let members = types[id].exports.iter();
    let members = members.filter(|(_, it)| !matches!(it.ty, ComponentEntityType::Type { .. }));
    let plain = |name: &str| match name.split_once(']') {
        Some(("[constructor", resource)) => format!("{resource}.new"),
        Some((_, method)) => method.to_owned(),
        None => name.to_owned(),
    };
    let mut names: Vec<_> = members.map(|(name, _)| plain(name)).collect();
    names.sort();
    names
}
