//! A reader's answer. `lazaret_guest::Document` is the same JSON, as other agents take it.

use std::collections::BTreeMap;

use lazaret_guest::Failure;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Links;
use crate::tidy::tidy;

#[derive(Serialize, JsonSchema)]
pub struct Part {
    pub kind: Kind,
    pub text: String,
    pub warnings: Warnings,
    links: Links,
    attachments: Vec<Attachment>,
    // The host writes these too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pictures: Vec<Picture>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(flatten)]
    pub envelope: Option<Envelope>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Mail,
    Calendar,
    Text,
    Html,
    Markdown,
    Json,
    Xml,
    Csv,
    Tsv,
    Pdf,
    Rtf,
    Doc,
    Docx,
    Pptx,
    Xlsx,
    Xlsb,
    Xls,
    Odt,
    Odp,
    Ods,
    Archive,
    Image,
    Unknown,
}

#[derive(Serialize, JsonSchema)]
pub struct Image {
    pub content_type: &'static str,
    pub width: usize,
    pub height: usize,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Envelope {
    pub subject: Option<String>,
    pub from: Option<Address>,
    pub to: Vec<Address>,
    pub cc: Vec<Address>,
    pub bcc: Vec<Address>,
    pub reply_to: Vec<Address>,
    #[schemars(extend("format" = "date-time"))]
    pub date: Option<String>,
    pub message_id: Option<String>,
    pub in_reply_to: Vec<String>,
    pub references: Vec<String>,
    pub headers: BTreeMap<&'static str, String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_several_senders: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authentication_results: Vec<AuthenticationResults>,
}

// One header. Its sender may have written it.
#[derive(Serialize, JsonSchema)]
pub struct AuthenticationResults {
    pub server: Option<String>,
    pub results: Vec<Verdict>,
    pub is_malformed: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Verdict {
    pub method: &'static str,
    pub result: String,
    // The domain in `header.from`.
    pub from: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Address {
    pub name: Option<String>,
    pub address: Option<String>,
}

// The host writes attachments, in place of whatever a reader lists. This gives them their schema.
#[derive(Serialize, JsonSchema)]
struct Attachment {
    name: Option<String>,
    content_type: String,
    size: u64,
    inline: bool,
    #[schemars(extend("enum" = ["answered", "halted", "blocked", "failed", "cancelled"]))]
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    #[serde(flatten)]
    content: Part,
}

#[derive(Serialize, JsonSchema)]
struct Picture {
    id: String,
    page: u32,
}

#[derive(Serialize, JsonSchema)]
struct Error {
    code: String,
    message: String,
}

/// Why a reader gave no text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    Empty,
    Unsupported,
    Corrupt,
    Encrypted,
    NeedsOcr,
    TooDeep,
    TooManyPages,
    TooManyCells,
    TooManyPixels,
    TooLargeExpanded,
    /// The host is to give the file to that reader instead.
    ForPdfReader,
    ForOfficeReader,
    ForDocReader,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    HiddenText,
    HiddenSheet,
    HiddenSlide,
    NeedsOcr,
    OcrText,
    Damaged,
    TooDeep,
    NotCalculated,
    BadDate,
    RepeatedHeader,
    LongHeader,
    SignatureNotChecked,
    ManyLinks,
    XfaForm,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Warnings(Vec<Notice>);

#[derive(Serialize, JsonSchema)]
struct Notice {
    code: Warning,
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pages: Vec<usize>,
}

impl Part {
    pub fn new(kind: Kind, text: String, warnings: Warnings) -> Self {
        let (links, attachments, pictures, image, envelope) = Default::default();
        let mut part = Self { kind, text, warnings, links, attachments, pictures, image, envelope };
        tidy(&mut part.text, &mut part.warnings);
        part
    }

    pub fn with_links(mut self, mut links: Links) -> Self {
        links.tidy(&mut self.warnings);
        Self { links, ..self }
    }

    /// A document with no text is no success.
    pub fn with_text_or(self, unread: Unread) -> Result<Self, Unread> {
        if self.text.is_empty() { Err(unread) } else { Ok(self) }
    }
}

impl Unread {
    pub fn code(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Unsupported => "unsupported",
            Self::Corrupt => "corrupt",
            Self::Encrypted => "encrypted",
            Self::NeedsOcr => "needs_ocr",
            Self::TooDeep => "too_deep",
            Self::TooManyPages => "too_many_pages",
            Self::TooManyCells => "too_many_cells",
            Self::TooManyPixels => "too_many_pixels",
            Self::TooLargeExpanded => "too_large_expanded",
            Self::ForPdfReader => "for_pdf_reader",
            Self::ForOfficeReader => "for_office_reader",
            Self::ForDocReader => "for_doc_reader",
        }
    }
}

impl From<Unread> for Failure {
    fn from(unread: Unread) -> Self {
        Self::new(unread.code())
    }
}

impl Warnings {
    pub fn has(&self, code: Warning) -> bool {
        self.0.iter().any(|notice| notice.code == code)
    }

    /// Adds a warning, once.
    pub fn add(&mut self, code: Warning) {
        if !self.has(code) {
            self.0.push(Notice { code, message: code.message().to_owned(), pages: Vec::new() });
        }
    }

    /// Adds a warning about these pages, if there are any.
    pub fn add_for_pages(&mut self, code: Warning, pages: Vec<usize>) {
        let list = pages.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        let noun = if pages.len() == 1 { "page" } else { "pages" };
        if !pages.is_empty() {
            self.0.push(Notice {
                code,
                message: format!("{noun} {list}: {}", code.message()),
                pages,
            });
        }
    }
}

impl Warning {
    fn message(self) -> &'static str {
        match self {
            Self::HiddenText => "hidden text, which a person would not see, was left out",
            Self::HiddenSheet => "a sheet is hidden, and is marked so in the text",
            Self::HiddenSlide => "a slide is hidden, and is marked so in the text",
            Self::NeedsOcr => "scanned or mostly a picture, which is not read without OCR",
            Self::OcrText => {
                "the text is a scanner's invisible layer, which may differ from the picture"
            }
            Self::Damaged => {
                "the file is cut short or badly encoded, so some text may be missing or wrong"
            }
            Self::TooDeep => "the HTML nests more than 2,048 deep, and what follows was not read",
            Self::NotCalculated => "a formula was saved without its value, so its cell is empty",
            Self::BadDate => "the date could not be read",
            Self::RepeatedHeader => {
                "the mail has more than one sender or subject, and the first is given"
            }
            Self::LongHeader => {
                "a header lists more than 1,000 addresses or ids, and the first 1,000 are given"
            }
            Self::SignatureNotChecked => "the mail is signed, and the signature was not checked",
            Self::ManyLinks => "the links take more than 128 KiB, and the first of them are listed",
            Self::XfaForm => {
                "this is an XFA form, whose pages cannot be drawn; its values are given under their fields' names"
            }
        }
    }
}
