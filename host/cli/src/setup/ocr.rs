//! `lazaret setup ocr`: installs the OCR models, from their makers' Python wheel.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, ensure};
use lazaret::ocr::{FILES, LARGEST_FILE};
use lazaret::{Config, Sha};
use zip::ZipArchive;

use crate::output::{print, shown, write_whole};

const PACKAGE: &str = "rapidocr==3.10.0";
const WHEEL: &str = "rapidocr-3.10.0-py3-none-any.whl";

pub(super) fn install(from: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let folder = Config::default().ocr_folder();
    let folder = folder.context("there is no home folder for the models; set LAZARET_HOME")?;
    let is_there = |(name, digest): &(&str, &str)| {
        std::fs::read(folder.join(name)).is_ok_and(|bytes| Sha::of(&[&bytes]).is_pinned_by(digest))
    };
    if from.is_none() && FILES.iter().all(is_there) {
        return print(|out| writeln!(out, "The OCR models are already in {}.", shown(&folder)));
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let wheel = from.map_or_else(|| download(scratch.path()), Ok)?;
    // Both are checked before either is written, so that a wrong file changes nothing.
    let models = extract(&wheel).with_context(|| shown(&wheel))?;
    lazaret::text_file::create_private_folder(&folder)
        .with_context(|| format!("{}: cannot make it", shown(&folder)))?;
    FILES
        .iter()
        .zip(models)
        .try_for_each(|((name, _), bytes)| write_whole(&folder.join(name), bytes))?;
    print(|out| {
        writeln!(
            out,
            "Installed the OCR models in {}. Scans and photos are now read.",
            shown(&folder)
        )
    })
}

/// Pip knows the machine's index and proxy. It only fetches the wheel, and runs none of its code.
fn download(folder: &Path) -> anyhow::Result<PathBuf> {
    let advice = || {
        format!(
            "pip could not download the models; on any machine, run `pip download --no-deps {PACKAGE}`, \
             and give that file to `lazaret setup ocr --from {WHEEL}`"
        )
    };
    let mut pip = Command::new("python3");
    pip.args([
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--only-binary=:all:",
        "--quiet",
        "--disable-pip-version-check",
        PACKAGE,
    ]);
    // Python would import a `pip.py` from the folder that it starts in, which may hold customers' files.
    let status = pip.current_dir(folder).stdin(Stdio::null()).status().with_context(advice)?;
    ensure!(status.success(), advice());
    Ok(folder.join(WHEEL))
}

fn extract(wheel: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let expected = || format!("it is not {WHEEL}");
    let mut archive =
        ZipArchive::new(File::open(wheel).context("cannot open it")?).with_context(expected)?;
    let model = |(name, digest): &(&str, &str)| {
        let member = archive.by_name(&format!("rapidocr/models/{name}"));
        let (member, mut bytes) =
            (member.with_context(|| format!("{}, and has no {name}", expected()))?, Vec::new());
        member.take(LARGEST_FILE.0).read_to_end(&mut bytes).context("it is damaged")?;
        ensure!(
            Sha::of(&[&bytes]).is_pinned_by(digest),
            "{}: its {name} has the wrong SHA-256",
            expected()
        );
        Ok(bytes)
    };
    FILES.iter().map(model).collect()
}
