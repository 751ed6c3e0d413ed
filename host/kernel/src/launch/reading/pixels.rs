//! Has a sandbox turn a file's scans into pixels, for OCR and for models that see.

use std::collections::BTreeMap;

use lazaret_core::Failure;
use lazaret_engine::{Reader, blocking};
use serde_json::{Value, json};

use super::scanned::{Scanned, needs_ocr};
use super::{Reading, entry};
use crate::call::Vision;
use crate::policy::OcrMode;
use crate::report::host_failed;
use crate::run::Allowance;
use crate::sandbox::{FilePart, PageCollector};

const NO_MODELS: &str = "the file is a scan or a picture, and its text cannot be read without OCR; install that with `lazaret setup ocr`";
const TURNED_OFF: &str =
    "the file is a scan or a picture, and `ocr` under [documents] is \"never\"";
const HEIC: &str = "HEIC and AVIF pictures cannot be decoded; ask the sender for a JPEG or a PDF";
const LOGO: &str = "a small picture within the text, such as a logo, is not read";

impl Reading<'_> {
    /// Adds the text and the pictures of a file's scans to `content`, which is its reader's answer. Returns
    /// why some of it is still unread, if some is.
    pub(super) async fn read_scans(
        &mut self,
        file: &FilePart,
        content: &mut Value,
        share: Allowance,
    ) -> Option<Failure> {
        let mut scanned = Scanned::take_from(content)?;
        if file.inline && entry::is_small_picture(content) {
            return Some(needs_ocr(LOGO));
        }
        if content["image"]["content_type"] == "image/heif" {
            return Some(needs_ocr(HEIC));
        }
        let Self { readers, tree, .. } = *self;
        let Some(vision) = readers.kernel.callees.vision.get() else { return Some(host_failed()) };
        let is_off = tree.policy().ocr == OcrMode::Never;
        let has_ocr = !is_off && scanned.has_unread_pages() && self.load_ocr(vision).await;
        let mut cause = needs_ocr(if is_off { TURNED_OFF } else { NO_MODELS });
        let (pages, mut seen) = (scanned.to_draw(self.wants_pictures), BTreeMap::new());

        if (has_ocr || self.wants_pictures) && !pages.is_empty() {
            // Other inputs cause this wait, so it is not taken from this one's time.
            let _slot = tree.clock.stopped_for(vision.slots.acquire()).await;
            self.collector.pages = Some(Box::new(PageCollector {
                vision: vision.backend.clone(),
                has_ocr,
                with_text: scanned.with_text(),
                kept: self
                    .wants_pictures
                    .then(|| self.pictures.iter().map(|it| it.picture.clone()).collect()),
                seen: BTreeMap::new(),
                count: 0,
                fault: None,
            }));
            let which = if scanned.is_pdf { Reader::PdfPixels } else { Reader::Image };
            let request = json!({"pages": pages, "max_pages": self.limits.pages.0});
            match self.run(which, &request.to_string(), file, share).await {
                Err(failure) => cause = entry::reword_for_part(failure),
                Ok(_) if has_ocr => cause = needs_ocr("the page could not be drawn"),
                Ok(_) => {}
            }
            self.collector.parts.clear();
            if let Some(collected) = self.collector.pages.take() {
                scanned.set_count(collected.count);
                self.wants_pictures = collected.kept.is_some();
                self.fault = self.fault.take().or(collected.fault);
                seen = collected.seen;
            }
        }
        scanned.complete(content, seen, cause, &mut self.pictures)
    }

    async fn load_ocr(&mut self, vision: &Vision) -> bool {
        let backend = vision.backend.clone();
        let loaded = self.tree.clock.stopped_for(blocking(move || backend.load_ocr())).await;
        loaded.unwrap_or_else(|_| Err(host_failed())).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            false
        })
    }
}
