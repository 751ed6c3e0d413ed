//! A picture, or a PDF with scanned pages, and how the text from OCR goes into its reader's answer.

use std::collections::{BTreeMap, BTreeSet};

use lazaret_core::{Code, Failure, Recognized};
use serde::Deserialize;
use serde_json::{Value, json};

use super::entry::items;
use crate::run::HeldPicture;
use crate::sandbox::SeenPage;

const OCR_TEXT: &str = "the text was read from a picture by OCR, and may have mistakes";

/// One page, as the PDF reader lists it.
#[derive(Default, Deserialize)]
pub(super) struct Page {
    /// What the file itself has as text.
    text: String,
    is_scan: bool,
    is_too_large: bool,
}

pub(super) struct Scanned {
    pub(super) is_pdf: bool,
    pages: Vec<Page>,
    /// The numbers of the pages that have no text yet.
    unread: BTreeSet<u32>,
}

pub(super) fn needs_ocr(message: &str) -> Failure {
    Failure::new(Code::Declared("needs_ocr".to_owned()), message)
}

pub(super) fn too_many_pixels() -> Failure {
    Failure::new(
        Code::LimitExceeded,
        "a picture has more than 64 million pixels, so it was not decoded",
    )
}

/// Removes a warning, and returns its pages.
fn take_warning(content: &mut Value, code: &str) -> BTreeSet<u32> {
    let warnings = items(content, "warnings").filter(|it| it["code"] == code);
    let pages = warnings
        .flat_map(|it| items(it, "pages"))
        .filter_map(|it| u32::deserialize(it).ok())
        .collect();
    content["warnings"]
        .as_array_mut()
        .into_iter()
        .for_each(|all| all.retain(|it| it["code"] != code));
    pages
}

impl Scanned {
    /// Takes the list of pages out of a reader's answer. `None` if the file has no scan.
    pub(super) fn take_from(content: &mut Value) -> Option<Self> {
        if content["kind"] == "image" {
            return Some(Self { is_pdf: false, pages: vec![Page::default()], unread: [1].into() });
        }
        let pages = Vec::deserialize(content.as_object_mut()?.remove("pages")?).ok()?;
        Some(Self { is_pdf: true, pages, unread: take_warning(content, "needs_ocr") })
    }

    fn numbered(&self) -> impl Iterator<Item = (u32, &Page)> {
        (1..).zip(&self.pages)
    }

    pub(super) fn has_unread_pages(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The scanned pages that have a scanner's own text.
    pub(super) fn with_text(&self) -> BTreeSet<u32> {
        self.numbered()
            .filter(|(number, page)| page.is_scan && !self.unread.contains(number))
            .map(|it| it.0)
            .collect()
    }

    /// The pages of a PDF to draw. Those that have text are wanted only for a model to see.
    pub(super) fn to_draw(&self, wants_pictures: bool) -> Vec<u32> {
        let is_wanted =
            |number, page: &Page| self.unread.contains(&number) || (wants_pictures && page.is_scan);
        self.numbered()
            .filter(|(number, page)| is_wanted(*number, page) && !page.is_too_large)
            .map(|it| it.0)
            .collect()
    }

    /// A picture's count of pages is known only once it is decoded.
    pub(super) fn set_count(&mut self, count: u32) {
        if !self.is_pdf && count > 1 {
            self.pages.resize_with(count as usize, Page::default);
            self.unread = (1..=count).collect();
        }
    }

    /// Writes the pages' text, pictures and warnings into `content`. `cause` is why OCR did not see some
    /// page. Returns the reason if some page is still unread.
    pub(super) fn complete(
        mut self,
        content: &mut Value,
        seen: BTreeMap<u32, SeenPage>,
        cause: Failure,
        kept: &mut Vec<HeldPicture>,
    ) -> Option<Failure> {
        let (mut read, mut reasons, mut pictures) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
        for (number, SeenPage { recognized, picture }) in seen {
            let Some(page) = self.pages.get_mut(number as usize - 1) else { continue };
            match recognized {
                Some(Recognized::Text(text)) => {
                    page.text = with_typed_lines(text, &page.text);
                    read.insert(number);
                    self.unread.remove(&number);
                }
                Some(Recognized::Blank) => _ = self.unread.remove(&number),
                Some(Recognized::NoText) => {
                    _ = reasons.insert(number, "OCR found no text in the picture")
                }
                Some(Recognized::Illegible) => {
                    let reason = "OCR could not read the text with confidence; it may be blurred, or in a script \
                        that needs other `ocr_models` under [documents]";
                    reasons.insert(number, reason);
                }
                None => {}
            }
            if let Some(picture) = picture {
                pictures.push(json!({"id": *picture.id, "page": number}));
                kept.push(HeldPicture::new(picture, self.unread.contains(&number)));
            }
        }
        if !pictures.is_empty() {
            content["pictures"] = pictures.into();
        }
        if !read.is_empty() {
            let texts = self.pages.iter().map(|page| &*page.text).filter(|text| !text.is_empty());
            content["text"] = Vec::from_iter(texts).join("\n\n").into();
            read.extend(take_warning(content, "ocr_text"));
            self.warn(content, "ocr_text", &read, OCR_TEXT);
        }
        // The last page's reason is the one that tells of a scan that was cut off.
        let last = self.unread.last()?;
        let is_too_large =
            self.numbered().any(|(number, page)| number == *last && page.is_too_large);
        let reason = match reasons.get(last) {
            Some(reason) => needs_ocr(reason),
            None if is_too_large => too_many_pixels(),
            None => cause,
        };
        if self.has_page_numbers() {
            self.warn(content, "needs_ocr", &self.unread, &reason.message);
        }
        Some(reason)
    }

    fn has_page_numbers(&self) -> bool {
        self.is_pdf || self.pages.len() > 1
    }

    fn warn(&self, content: &mut Value, code: &str, pages: &BTreeSet<u32>, message: &str) {
        let noun = if pages.len() == 1 { "page" } else { "pages" };
        let list = Vec::from_iter(pages.iter().map(u32::to_string)).join(", ");
        let warning = match self.has_page_numbers() {
            true => {
                json!({"code": code, "message": format!("{noun} {list}: {message}"), "pages": pages})
            }
            false => json!({"code": code, "message": message}),
        };
        content["warnings"].as_array_mut().into_iter().for_each(|all| all.push(warning.clone()));
    }
}

/// Adds what is typed on a scanned page, such as a comment or a field's value, where OCR lacks it.
fn with_typed_lines(mut recognized: String, typed: &str) -> String {
    let unspaced = |text: &str| text.replace(char::is_whitespace, "");
    let known = unspaced(&recognized);
    recognized.extend(
        typed.lines().filter(|line| !known.contains(&unspaced(line))).flat_map(|line| ["\n", line]),
    );
    recognized
}
