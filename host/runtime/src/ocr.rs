//! The OCR models: where their files are, and loading them when the first scan is read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use lazaret_core::{Code, Error, Failure, Pixels, Recognized, Size, lock};
use lazaret_engine::{Sha, text_file};
use lazaret_kernel::VisionBackend;
use lazaret_vision::{Ocr, OcrError};
use serde::Deserialize;

/// The files that `lazaret setup ocr` installs, with their digests: detection, and then recognition.
pub const FILES: [(&str, &str); 2] = [
    ("PP-OCRv6_det_small.onnx", "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f"),
    ("PP-OCRv6_rec_small.onnx", "6f327246b50388f3c176ae304bd95767ea6dc0c9ae92153ef8cbe210b3c14884"),
];

/// No larger model file is read.
pub const LARGEST_FILE: Size = Size::mib(512);

/// `ocr_models` under `[documents]`. A model that it does not name is the installed one.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct NamedModels {
    pub(crate) detection: Option<PathBuf>,
    pub(crate) recognition: Option<PathBuf>,
    pub(crate) characters: Option<PathBuf>,
}

pub(crate) struct OcrModels {
    named: NamedModels,
    /// The folder that `lazaret setup ocr` fills.
    installed: Option<PathBuf>,
    /// Whether the config depends on OCR, so that it is an error to have no models.
    is_required: bool,
    loaded: Mutex<Option<Arc<Ocr>>>,
}

impl NamedModels {
    pub(crate) fn relative_to(self, folder: &Path) -> Self {
        let [detection, recognition, characters] =
            [self.detection, self.recognition, self.characters]
                .map(|file| Some(folder.join(file?)));
        Self { detection, recognition, characters }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.detection, &self.recognition, &self.characters].into_iter().flatten()
    }
}

impl OcrModels {
    pub(crate) fn new(
        named: NamedModels,
        installed: Option<PathBuf>,
        is_always_used: bool,
    ) -> Self {
        let is_required = is_always_used || named.all().next().is_some();
        Self { named, installed, is_required, loaded: Mutex::default() }
    }

    /// Each model's file, with the digest that it must have if it is the installed one.
    fn files(&self) -> [Option<(PathBuf, Option<&'static str>)>; 2] {
        [(&self.named.detection, FILES[0]), (&self.named.recognition, FILES[1])].map(
            |(named, (name, digest))| match named {
                Some(file) => Some((file.clone(), None)),
                None => Some((self.installed.as_ref()?.join(name), Some(digest)))
                    .filter(|(file, _)| file.exists()),
            },
        )
    }

    /// Checks that the files which the config depends on are there, without reading them.
    pub(crate) fn check_present(&self) -> Result<(), Error> {
        if let Some(missing) = self.named.all().find(|file| !file.is_file()) {
            return Err(Error::in_file(
                missing,
                "there is no such file; correct `ocr_models` under [documents]",
            ));
        }
        match self.is_required && self.files().iter().any(Option::is_none) {
            true => Err(Error::new(
                "[documents] needs the OCR models; install them with `lazaret setup ocr`",
            )),
            false => Ok(()),
        }
    }

    /// `None` if no models are installed. Neither that nor an error is remembered, so a server that is
    /// running takes up a later installation.
    pub(crate) fn load(&self) -> Result<Option<Arc<Ocr>>, Error> {
        let mut loaded = lock(&self.loaded);
        if loaded.is_some() {
            return Ok(loaded.clone());
        }
        self.check_present()?;
        let [detection, recognition] = match self.files() {
            [None, None] => return Ok(None),
            [Some(detection), Some(recognition)] => {
                [detection, recognition].map(|(file, digest)| read(&file, digest))
            }
            _ => {
                return Err(Error::new(
                    "one of the OCR models is missing; run `lazaret setup ocr` again",
                ));
            }
        };
        let characters = self.named.characters.as_deref().map(text_file::read).transpose()?;
        let ocr = Ocr::load(detection?, recognition?, characters.as_deref())
            .map_err(|error| self.explain(&error))?;
        Ok(Some(loaded.insert(Arc::new(ocr)).clone()))
    }

    fn explain(&self, error: &OcrError) -> Error {
        let file = match error {
            OcrError::Model { role: "detection", .. } => &self.named.detection,
            _ => &self.named.recognition,
        };
        let message = format!("{error}; correct `ocr_models` under [documents]");
        file.as_ref().map_or_else(|| Error::new(&message), |file| Error::in_file(file, &message))
    }
}

fn read(file: &Path, digest: Option<&str>) -> Result<Vec<u8>, Error> {
    let bytes = text_file::read_bytes(file, LARGEST_FILE)?;
    match digest.is_none_or(|digest| Sha::of(&[&bytes]).is_pinned_by(digest)) {
        true => Ok(bytes),
        false => Err(Error::in_file(
            file,
            "this OCR model has the wrong SHA-256; run `lazaret setup ocr` again",
        )),
    }
}

fn failure(error: Error) -> Failure {
    Failure::new(Code::HostFailed, error.to_string())
}

impl VisionBackend for OcrModels {
    fn load_ocr(&self) -> Result<bool, Failure> {
        Ok(self.load().map_err(failure)?.is_some())
    }

    fn recognize(
        &self,
        pixels: &Pixels,
        meter: &(dyn Fn(u64) -> bool + Sync),
    ) -> Result<Recognized, Failure> {
        let ocr = self.load().map_err(failure)?.ok_or_else(lazaret_kernel::host_failed)?;
        ocr.read(pixels, meter).map_err(|error| failure(self.explain(&error)))
    }

    fn to_jpeg(&self, pixels: &Pixels) -> Option<Vec<u8>> {
        lazaret_vision::to_jpeg(pixels)
    }
}
