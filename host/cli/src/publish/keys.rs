//! Making keys and signatures, in the formats of the `minisign` program.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use lazaret::{Agent, text_file};
use minisign::{KeyPair, PublicKey, SecretKey, SignatureBox};

use super::artifact::digest;
use crate::diagnostics::say;
use crate::output::{print, shown, unwritable, write_whole};

const PASSWORD: &str = "LAZARET_KEY_PASSWORD";

#[derive(Args)]
pub(crate) struct Keygen {
    /// The path of both files, without its ending
    name: PathBuf,
    /// Leave the secret key unencrypted, as for a build server's store of secrets
    #[arg(long)]
    no_password: bool,
}

#[derive(Args)]
pub(crate) struct Sign {
    /// The .wasm file
    file: PathBuf,
    /// The secret key [default: ~/.minisign/minisign.key]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

pub(super) fn keygen(args: &Keygen) -> anyhow::Result<ExitCode> {
    let is_named_in_full = args.name.extension().is_some_and(|it| it == "key" || it == "pub");
    let stem = if is_named_in_full { args.name.with_extension("") } else { args.name.clone() };
    let [secret, public] = ["key", "pub"].map(|ending| stem.with_added_extension(ending));
    for file in [&secret, &public] {
        ensure!(
            file.symlink_metadata().is_err(),
            "{}: it exists, and a key is never replaced",
            shown(file)
        );
    }
    let KeyPair { pk, sk } = match args.no_password {
        true => KeyPair::generate_unencrypted_keypair()?,
        false => KeyPair::generate_encrypted_keypair(Some(password(true)?))?,
    };
    let written = text_file::private_file().create_new(true).open(&secret);
    let text = sk.to_box(Some("minisign secret key"))?.to_bytes();
    written.and_then(|mut file| file.write_all(&text)).with_context(|| unwritable(&secret))?;
    write_whole(&public, pk.to_box()?.to_bytes())?;
    say(format_args!(
        "{}: keep it secret. Operators list this key, which is also in {}:",
        shown(&secret),
        shown(&public)
    ));
    print(|out| writeln!(out, "{}", pk.to_base64()))
}

pub(super) fn sign(args: &Sign) -> anyhow::Result<ExitCode> {
    let agent = Agent::load(&args.file)?;
    let usual =
        || Some(std::env::home_dir()?.join(".minisign/minisign.key")).filter(|file| file.exists());
    let file = args
        .key
        .clone()
        .or_else(usual)
        .context("give --key FILE; `lazaret keygen NAME` makes one")?;
    let key = secret_key(&file)?;
    let now = jiff::Timestamp::now().as_second();
    let comment = format!("timestamp:{now}\t{}\thashed", digest(agent.bytes()));
    // Given the public key, minisign verifies the new signature, which detects a damaged secret key.
    let signature = minisign::sign(
        Some(&PublicKey::from_secret_key(&key)?),
        &key,
        agent.bytes(),
        Some(&comment),
        Some("signature of a Lazaret agent"),
    );
    let signature = signature.with_context(|| format!("{}: it is damaged", shown(&file)))?;
    let out = args.file.with_added_extension("minisig");
    write_whole(&out, signature.to_bytes())?;
    say(format_args!("{}: the signature of the agent `{}`", shown(&out), agent.name()));
    Ok(ExitCode::SUCCESS)
}

/// Fails if the signature is from an earlier build. Only digests are compared, so no key is needed.
pub(super) fn check_current(signature: &str, agent: &Agent) -> anyhow::Result<()> {
    let comment = SignatureBox::from_string(signature).and_then(|it| it.trusted_comment());
    let comment = comment.ok().context("its .minisig file is damaged; sign it again")?;
    let signed = comment.split('\t').find(|word| word.starts_with("sha256:"));
    ensure!(
        signed.is_none_or(|it| it == digest(agent.bytes())),
        "it has changed since it was signed; sign it again"
    );
    Ok(())
}

fn secret_key(file: &Path) -> anyhow::Result<SecretKey> {
    let text = text_file::read(file)?;
    let line = text.trim().lines().last().unwrap_or_default().trim();
    // Decode it directly: minisign writes no checksum for an unencrypted key, and `from_box` requires one.
    let key =
        BASE64_STANDARD.decode(line).ok().and_then(|bytes| SecretKey::from_bytes(&bytes).ok());
    let key = key.with_context(|| format!("{}: it is not a minisign secret key", shown(file)))?;
    if !key.is_encrypted() {
        return Ok(key);
    }
    SecretKey::from_box(format!("\n{line}").into(), Some(password(false)?))
        .with_context(|| shown(file))
}

fn password(is_new: bool) -> anyhow::Result<String> {
    if let Ok(password) = std::env::var(PASSWORD) {
        return Ok(password);
    }
    let terminal = console::Term::stderr();
    ensure!(
        terminal.is_term(),
        "the key needs a password, and there is no terminal to ask at; set {PASSWORD}"
    );
    let ask = |question| terminal.write_str(question).and_then(|()| terminal.read_secure_line());
    let password = ask("Password: ")?;
    ensure!(!is_new || ask("Once more: ")? == password, "the two passwords differ");
    Ok(password)
}
