//! Works on the raw pixels that a sandbox has decoded: reads their text, or encodes them for a model.
//!
//! Nothing here parses a customer's file.

mod detection;
mod jpeg;
mod network;
mod ocr;
mod recognition;
mod text_box;

use image::RgbImage;
use lazaret_core::Pixels;

pub use self::jpeg::to_jpeg;
pub use self::network::{Meter, OcrError};
pub use self::ocr::Ocr;

fn to_image(pixels: &Pixels) -> RgbImage {
    let (width, height, rgb) = pixels.as_parts();
    // `Pixels` guarantees the length.
    RgbImage::from_raw(width, height, rgb.to_vec()).unwrap_or_else(|| RgbImage::new(width, height))
}
