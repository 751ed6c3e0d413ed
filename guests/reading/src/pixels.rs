//! What the readers that give pixels share.

pub use lazaret_guest::__private::bindings::lazaret::agent::parts::{Sheet, hand_pixels};
use schemars::JsonSchema;
use serde::Deserialize;

/// A picture with more pixels is refused before it is decoded.
pub const MAX_PIXELS: u64 = 64_000_000;

/// The most pictures that are taken out of one office file.
pub const MAX_PICTURES: usize = 100;

/// The most pixels that are handed to the host for one page. That is A4 at a little over 200 dpi.
const MAX_HANDED: f64 = 4_200_000.0;
const LONGEST_HANDED: f64 = 16_000.0;

/// A smaller picture within a document is taken for a logo. The host has the same figure for mail.
const LARGE_PICTURE: usize = 200_000;

/// What the host tells a reader that gives pixels.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PixelRequest {
    /// The pages of a PDF that are wanted. Every page of a picture is.
    pub pages: Vec<u32>,
    pub max_pages: u64,
}

/// The largest scale at which a page of this size can be handed over.
pub fn scale_to_fit(width: f64, height: f64) -> f64 {
    (MAX_HANDED / (width * height)).sqrt().min(LONGEST_HANDED / width.max(height))
}

/// Whether a file that starts like this is a picture large enough to be a scan or a screenshot.
pub fn is_large_picture(start: &[u8]) -> bool {
    imagesize::blob_size(start)
        .is_ok_and(|size| size.width.saturating_mul(size.height) >= LARGE_PICTURE)
}
