use std::io::Cursor;

use image::{DynamicImage, Rgb, Rgba, RgbaImage};
use tiff::encoder::{TiffEncoder, colortype};

use super::*;

fn pages(bytes: &[u8]) -> Result<Vec<RgbImage>, Unread> {
    let mut pages = Vec::new();
    decode(bytes, 5, &mut |_, _, picture| {
        pages.push(picture);
        true
    })?;
    Ok(pages)
}

fn saved(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// Black on the left, and white on the right.
fn halves(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, _| Rgb([if x < width / 2 { 0 } else { 255 }; 3]))
}

#[test]
fn every_format_gives_its_pixels() {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, WebP};
    for format in [Png, Bmp, Gif, WebP, Jpeg] {
        assert_eq!(pages(&saved(halves(32, 16), format)), Ok(vec![halves(32, 16)]), "{format:?}");
    }
    let deep = DynamicImage::from(halves(32, 16)).into_luma16();
    assert_eq!(pages(&saved(deep, Png)), Ok(vec![halves(32, 16)]));
    let clear = RgbaImage::from_fn(32, 16, |x, _| Rgba([0, 0, 0, if x < 16 { 255 } else { 0 }]));
    assert_eq!(pages(&saved(clear, Png)), Ok(vec![halves(32, 16)]));
}

#[test]
fn a_photo_is_turned_as_its_camera_says() {
    let jpeg = saved(halves(32, 16), ImageFormat::Jpeg);
    let turned_right =
        b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let photo = [&jpeg[..2], turned_right, &jpeg[2..]].concat();
    assert_eq!(pages(&photo), Ok(vec![image::imageops::rotate90(&halves(32, 16))]));
}

#[test]
fn a_large_picture_is_scaled_down_evenly() {
    let mut shrinker = shrink::Shrinker::new(2_500, 1_777).unwrap();
    (0..1_777).for_each(|_| shrinker.push_row(std::iter::repeat([200, 100, 7])));
    let small = shrinker.finish(image::metadata::Orientation::NoTransforms).unwrap();
    assert_eq!(small.dimensions(), (2_430, 1_727));
    assert!(small.pixels().all(|pixel| pixel.0 == [200, 100, 7]));
}

#[test]
fn a_tiff_gives_each_of_its_pages() {
    let tiff = |count: u8| {
        let mut file = Cursor::new(Vec::new());
        let mut encoder = TiffEncoder::new(&mut file).unwrap();
        (0..count)
            .for_each(|page| encoder.write_image::<colortype::Gray8>(2, 2, &[page; 4]).unwrap());
        file.into_inner()
    };
    let expected = [0, 1, 2].map(|page| RgbImage::from_pixel(2, 2, Rgb([page; 3])));
    assert_eq!(pages(&tiff(3)), Ok(expected.to_vec()));
    assert_eq!(pages(&tiff(6)), Err(Unread::TooManyPages));
}

#[test]
fn a_fax_is_read_in_each_of_its_encodings() {
    // Its pages are Huffman, Group 3, Group 3 in two dimensions with the low bit first, and Group 4.
    let fax = pages(include_bytes!("../../../tests/samples/encodings.tiff")).unwrap();
    assert_eq!(fax, vec![halves(64, 32); 4]);
}

#[test]
fn a_picture_that_is_damaged_or_too_large_is_refused() {
    let noise = RgbImage::from_fn(64, 64, |x, y| Rgb([(x * y % 251) as u8; 3]));
    for format in [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Bmp] {
        let file = saved(noise.clone(), format);
        assert_eq!(pages(&file[..file.len() * 3 / 4]), Err(Unread::Corrupt), "{format:?}");
    }
    let mut huge = saved(halves(2, 2), ImageFormat::Bmp);
    huge[18..26].copy_from_slice(&[9_000_u32.to_le_bytes(); 2].concat());
    assert_eq!(pages(&huge), Err(Unread::TooManyPixels));
}
