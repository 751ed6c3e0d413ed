//! Encodes a picture anew, so that no byte of the sender's file reaches a model's provider.

use image::codecs::jpeg::JpegEncoder;
use image::imageops::{FilterType, resize};
use lazaret_core::Pixels;

/// Providers scale a larger picture down, or charge more for it.
const LONGEST_SIDE: u32 = 1_568;
const QUALITY: u8 = 85;

/// The picture as a JPEG file with no metadata, at most 1,568 pixels wide and high.
pub fn to_jpeg(pixels: &Pixels) -> Option<Vec<u8>> {
    let picture = &crate::to_image(pixels);
    let longest = picture.width().max(picture.height());
    let scaled =
        |side: u32| (u64::from(side) * u64::from(LONGEST_SIDE) / u64::from(longest)) as u32;
    let smaller = (longest > LONGEST_SIDE).then(|| {
        let (width, height) = (scaled(picture.width()).max(1), scaled(picture.height()).max(1));
        resize(picture, width, height, FilterType::Triangle)
    });
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut file, QUALITY);
    encoder.encode_image(smaller.as_ref().unwrap_or(picture)).ok()?;
    Some(file)
}
