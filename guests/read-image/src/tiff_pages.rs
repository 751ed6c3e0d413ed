//! TIFF, with all its pages.

use std::io::Cursor;

use image::RgbImage;
use image::metadata::Orientation;
use lazaret_reading::Unread;
use tiff::decoder::ifd::Value;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use crate::shrink::{Shrinker, on_white};
use crate::{Receiver, fax};

pub(crate) type Tiff<'a> = Decoder<Cursor<&'a [u8]>>;

/// A page that cannot be decoded is passed over, and the first such error is returned at the end.
pub(crate) fn decode(bytes: &[u8], max_pages: u64, receive: Receiver<'_>) -> Result<(), Unread> {
    let mut tiff =
        Decoder::new(Cursor::new(bytes)).map_err(unread)?.with_limits(Limits::unlimited());
    let mut pages = Vec::new();
    for index in 0.. {
        let is_readable = index == 0 || tiff.next_image().is_ok();
        let is_thumbnail =
            is_readable && index > 0 && number(&mut tiff, Tag::NewSubfileType, 0) & 1 == 1;
        pages.extend((!is_thumbnail).then_some(index));
        if index as u64 >= max_pages {
            return Err(Unread::TooManyPages);
        }
        if !is_readable || !tiff.more_images() {
            break;
        }
    }
    let mut outcome = Ok(());
    for (page, &index) in (1..).zip(&pages) {
        match tiff.seek_to_image(index).map_err(unread).and_then(|()| decode_page(&mut tiff)) {
            Ok(picture) => {
                if !receive(page, pages.len() as u32, picture) {
                    break;
                }
            }
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}

pub(crate) fn unread(error: TiffError) -> Unread {
    if matches!(error, TiffError::UnsupportedError(_)) {
        Unread::Unsupported
    } else {
        Unread::Corrupt
    }
}

pub(crate) fn number(tiff: &mut Tiff<'_>, tag: Tag, default: u32) -> u32 {
    tiff.find_tag_unsigned(tag).ok().flatten().unwrap_or(default)
}

fn decode_page(tiff: &mut Tiff<'_>) -> Result<RgbImage, Unread> {
    let (width, height) = tiff.dimensions().map_err(unread)?;
    let copies = copies_of_each_row(tiff);
    let mut shrinker = Shrinker::new(width, height.saturating_mul(copies))?;
    let mut push =
        |row: &[[u8; 3]]| (0..copies).for_each(|_| shrinker.push_row(row.iter().copied()));
    match fax::encoding(tiff) {
        Some(encoding) => fax::decode(tiff, encoding, (width, height), &mut push)?,
        None => decode_samples(tiff, width as usize, &mut push)?,
    }
    let orientation = Orientation::from_exif(number(tiff, Tag::Orientation, 1) as u8);
    shrinker.finish(orientation.unwrap_or(Orientation::NoTransforms))
}

/// An ordinary fax has half as many pixels to the inch down the page as across it.
fn copies_of_each_row(tiff: &mut Tiff<'_>) -> u32 {
    let mut resolution = |tag| match tiff.find_tag(tag) {
        Ok(Some(Value::Rational(pixels, length))) => f64::from(pixels) / f64::from(length),
        _ => f64::NAN,
    };
    let ratio = resolution(Tag::XResolution) / resolution(Tag::YResolution);
    if (1.5..3.0).contains(&ratio) { 2 } else { 1 }
}

fn decode_samples(
    tiff: &mut Tiff<'_>,
    width: usize,
    push: &mut dyn FnMut(&[[u8; 3]]),
) -> Result<(), Unread> {
    let (color, layout) =
        (tiff.colortype().map_err(unread)?, tiff.image_buffer_layout().map_err(unread)?);
    let stride = layout
        .row_stride
        .filter(|_| layout.planes == 1 && layout.sample_format == SampleFormat::Uint);
    let stride = stride.ok_or(Unread::Unsupported)?.get();
    let mut samples = vec![0; layout.len];
    tiff.read_image_bytes(&mut samples).map_err(unread)?;
    let size = stride / width;
    for row in samples.chunks_exact(stride) {
        let pixels = (0..width).map(|column| color_at(row, column, size, color));
        push(&pixels.collect::<Option<Vec<_>>>().ok_or(Unread::Unsupported)?);
    }
    Ok(())
}

/// `size` is the bytes of one pixel.
fn color_at(row: &[u8], column: usize, size: usize, color: ColorType) -> Option<[u8; 3]> {
    Some(match (color, &row[column * size..][..size]) {
        (ColorType::Gray(bits @ (1 | 2 | 4)), _) => {
            let (bit, brightest) = (column * usize::from(bits), (1_u8 << bits) - 1);
            [(row[bit / 8] >> (8 - bits - (bit % 8) as u8) & brightest) * (255 / brightest); 3]
        }
        (
            ColorType::Gray(bits @ (8 | 16))
            | ColorType::RGB(bits @ (8 | 16))
            | ColorType::RGBA(bits @ (8 | 16))
            | ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: 2 },
            pixel,
        ) => on_white(pixel, usize::from(bits / 8)),
        (ColorType::CMYK(8), &[cyan, magenta, yellow, black]) => [cyan, magenta, yellow]
            .map(|ink| (u16::from(255 - ink) * u16::from(255 - black) / 255) as u8),
        (ColorType::YCbCr(8), &[light, blue, red]) => {
            let (blue, red) = (f32::from(blue) - 128.0, f32::from(red) - 128.0);
            [1.402 * red, -0.344 * blue - 0.714 * red, 1.772 * blue]
                .map(|it| (f32::from(light) + it) as u8)
        }
        _ => return None,
    })
}
