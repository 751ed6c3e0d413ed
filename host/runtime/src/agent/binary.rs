//! Reads a component's imports and manifest from its bytes.

use lazaret_core::manifest;
use lazaret_core::text::excerpt;
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType};
use wasmparser::types::Types;
use wasmparser::{Parser, Payload, ValidPayload, Validator};

use crate::Error;
use crate::engine::FEATURES;

pub(crate) const EXPORT: &str = "lazaret:agent/agent@0.1.0";

pub(super) struct Outline<'a> {
    pub(super) imports: Vec<String>,
    pub(super) manifest: Option<&'a [u8]>,
}

/// The `model` of `lazaret:agent/model@0.1.0`, for the versions that the linker treats as ours.
pub(crate) fn package_interface(name: &str) -> Option<&str> {
    let (interface, patch) = name.strip_prefix("lazaret:agent/")?.split_once("@0.1.")?;
    patch.bytes().all(|byte| byte.is_ascii_digit()).then_some(interface)
}

pub(super) fn outline(bytes: &[u8]) -> Result<Outline<'_>, Error> {
    if Parser::is_core_wasm(bytes) {
        return Err(Error::new(
            "it is a core module, not a component; build it with `lazaret build`",
        ));
    }
    if !Parser::is_component(bytes) {
        return Err(Error::new("it is not a WebAssembly component"));
    }
    let Sections { imports, exports, manifests, types } = sections(bytes).map_err(|error| {
        Error::new(format_args!(
            "it is damaged, or uses a feature that is off: {}",
            excerpt(&error.to_string())
        ))
    })?;
    let types = types.ok_or_else(|| Error::new("it is cut short"))?;
    if !exports.into_iter().any(|name| package_interface(name) == Some("agent")) {
        return Err(Error::new(format_args!("it is not an agent: it does not export `{EXPORT}`")));
    }
    if manifests.len() > 1 {
        return Err(Error::new("it has more than one manifest"));
    }
    let grants_nothing = |name: &&str| {
        types.component_item_for_import(name).is_some_and(|item| only_types(item.ty, &types))
    };
    let imports =
        imports.into_iter().filter(|name| !grants_nothing(name)).map(str::to_owned).collect();
    Ok(Outline { imports, manifest: manifests.first().copied() })
}

/// What the outermost component holds. A nested one can import only what the outer one hands it.
#[derive(Default)]
struct Sections<'a> {
    imports: Vec<&'a str>,
    exports: Vec<&'a str>,
    manifests: Vec<&'a [u8]>,
    types: Option<Types>,
}

/// Validates everything but function bodies, which the compiler does.
fn sections(bytes: &[u8]) -> wasmparser::Result<Sections<'_>> {
    let mut found = Sections::default();
    let mut validator = Validator::new_with_features(FEATURES);
    let mut depth = 0_usize;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload?;
        if let ValidPayload::End(types) = validator.payload(&payload)? {
            depth = depth.saturating_sub(1);
            found.types = (depth == 0).then_some(types);
        }
        match payload {
            Payload::Version { .. } => depth += 1,
            _ if depth != 1 => {}
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    found.imports.push(import?.name.name);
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

/// A resource is not just a type: the host has to supply it.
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
