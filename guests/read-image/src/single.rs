//! The formats that hold one picture. Of an animation, that is the first frame.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage};
use lazaret_reading::Unread;

use crate::shrink::{Shrinker, on_white};

pub(crate) fn decode(bytes: &[u8], format: ImageFormat) -> Result<RgbImage, Unread> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    // The limit on pixels and the sandbox's memory apply instead.
    reader.no_limits();
    let mut decoder = reader.into_decoder().map_err(unread)?;
    let ((width, height), color) = (decoder.dimensions(), decoder.color_type());
    let mut shrinker = Shrinker::new(width, height)?;
    if format == ImageFormat::Jpeg && is_cut_short(bytes) {
        return Err(Unread::Corrupt);
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut samples = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut samples).map_err(unread)?;
    let pixel = usize::from(color.bytes_per_pixel());
    let sample = pixel / usize::from(color.channel_count());
    for row in samples.chunks_exact(width as usize * pixel) {
        match (pixel, sample) {
            (3, 1) => shrinker.push_row(row.as_chunks().0.iter().copied()),
            _ => shrinker.push_row(row.chunks_exact(pixel).map(|it| on_white(it, sample))),
        }
    }
    drop(samples);
    shrinker.finish(orientation)
}

fn unread(error: ImageError) -> Unread {
    if matches!(error, ImageError::Unsupported(_)) { Unread::Unsupported } else { Unread::Corrupt }
}

/// The decoder fills the missing part of a JPEG with grey and reports nothing, which would hide a total.
fn is_cut_short(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: &[u8] = b"\xff\xd9";
    // A thumbnail among the headers has an end of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
        && marker != 0xff
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    memchr::memmem::find(rest, END_OF_IMAGE).is_none()
}
