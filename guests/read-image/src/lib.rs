//! Decodes a picture, and hands the host its pixels and nothing else.

mod fax;
mod shrink;
mod single;
mod tiff_pages;

use image::{ImageFormat, RgbImage};
use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{PixelRequest, Sheet, Unread, hand_pixels};

/// Is given a page's number, the count of pages and the page. It says whether more are wanted.
type Receiver<'a> = &'a mut dyn FnMut(u32, u32, RgbImage) -> bool;

/// Decodes a JPEG, PNG, TIFF, WebP, GIF or BMP file.
#[agent(capabilities = ["parts"], failures = ["unsupported", "corrupt", "too_many_pages", "too_many_pixels"])]
fn read_image(request: PixelRequest, file: File) -> Result<bool, Failure> {
    decode(&file.bytes, request.max_pages, &mut |page, pages, picture| {
        hand_pixels(
            Sheet { page, pages, width: picture.width(), height: picture.height() },
            &picture,
        )
    })?;
    Ok(true)
}

fn decode(bytes: &[u8], max_pages: u64, receive: Receiver<'_>) -> Result<(), Unread> {
    match image::guess_format(bytes).map_err(|_| Unread::Unsupported)? {
        ImageFormat::Tiff => tiff_pages::decode(bytes, max_pages, receive),
        format => single::decode(bytes, format).map(|picture| _ = receive(1, 1, picture)),
    }
}

#[cfg(test)]
mod tests;
