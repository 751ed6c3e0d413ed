//! An agent as an OCI artifact, in the usual layout for Wasm: a config, and one layer.
//!
//! The signature is an annotation of the manifest. So the pinned digest covers it, and any tool that
//! copies the artifact copies it too.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use lazaret::{Agent, Sha, Size};
use lazaret_core::text::excerpt;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reference::{Reference, is_digest};
use super::session::{Session, location};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
const SIGNATURE: &str = "lazaret.minisig";
const MAX_MANIFEST: Size = Size::mib(1);

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    size: u64,
    urls: Option<Vec<String>>,
}

pub(super) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", Sha::of(&[bytes]))
}

/// Uploads an agent, and returns the reference pinned to its digest. The same files give the same digest.
pub(super) async fn push(reference: &Reference, agent: &Agent) -> anyhow::Result<Reference> {
    let config = json!({
        "created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip2",
        "layerDigests": [digest(agent.bytes())],
        "component": {"imports": Vec::from_iter(agent.imports()), "exports": ["lazaret:agent/agent@0.1.0"]},
    });
    let mut session = Session::new(reference, "pull,push");
    let config = upload(&mut session, reference, CONFIG, config.to_string().as_bytes()).await?;
    let mut layer = upload(&mut session, reference, LAYER, agent.bytes()).await?;
    layer["annotations"] =
        json!({"org.opencontainers.image.title": format!("{}.wasm", reference.last_segment())});
    let mut manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
    if let Some(signature) = agent.signature_text() {
        manifest["annotations"] = json!({SIGNATURE: signature});
    }
    let manifest = manifest.to_string();
    session.upload(Method::PUT, &reference.manifest_url(), (MANIFEST, manifest.as_bytes())).await?;
    Ok(reference.pinned_to(digest(manifest.as_bytes())))
}

/// Uploads a blob, and returns its OCI descriptor.
async fn upload(
    session: &mut Session<'_>,
    reference: &Reference,
    kind: &str,
    bytes: &[u8],
) -> anyhow::Result<Value> {
    let (raw, digest) = ("application/octet-stream", digest(bytes));
    let mut place = location(
        &session.upload(Method::POST, &reference.url("blobs/uploads/"), (raw, &[])).await?,
    )?;
    place.query_pairs_mut().append_pair("digest", &digest);
    session.upload(Method::PUT, &place, (raw, bytes)).await?;
    Ok(json!({"mediaType": kind, "digest": digest, "size": bytes.len()}))
}

/// Downloads an agent into memory and checks its digests. `name` is used if the agent has no manifest.
pub(super) async fn pull(reference: &Reference, name: &str) -> anyhow::Result<(Agent, Reference)> {
    let mut session = Session::new(reference, "pull");
    let manifest = session.get(reference.manifest_url(), MAX_MANIFEST, "its OCI manifest").await?;
    let found = digest(&manifest);
    ensure!(
        reference.digest.as_ref().is_none_or(|pin| *pin == found),
        "the registry sent another artifact, {found}"
    );
    let Manifest { layers, annotations } =
        serde_json::from_slice(&manifest).ok().context("the registry sent no OCI manifest")?;
    let layer = match layers.as_slice() {
        [layer] if layer.media_type == LAYER => layer,
        _ => {
            let kinds =
                Vec::from_iter(layers.iter().map(|layer| layer.media_type.as_str())).join(", ");
            bail!(
                "it is not a Wasm artifact, which has one layer of {LAYER}; it has [{}]",
                excerpt(&kinds)
            )
        }
    };
    ensure!(layer.urls.iter().flatten().next().is_none(), "its layer is kept outside the registry");
    ensure!(is_digest(&layer.digest), "its layer has no SHA-256 digest");
    ensure!(layer.size <= Agent::MAX_SIZE.0, "it is larger than the limit of {}", Agent::MAX_SIZE);

    let url = reference.url(&format!("blobs/{}", layer.digest));
    let bytes =
        session.get(url, Size(layer.size), "its layer, against what the manifest says,").await?;
    ensure!(
        digest(&bytes) == layer.digest,
        "its layer does not have the digest that the manifest gives"
    );
    let signature = annotations.unwrap_or_default().remove(SIGNATURE);
    let agent =
        signature.as_deref().into_iter().fold(Agent::from_bytes(name, bytes)?, Agent::signed);
    Ok((agent, reference.pinned_to(found)))
}
