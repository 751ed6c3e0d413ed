//! Gives a picture's format and size. Another reader decodes it, if the host wants its pixels.

use imagesize::ImageType;
use lazaret_reading::{Image, Kind, Part, Unread, Warnings};

pub(crate) fn describe(bytes: &[u8]) -> Result<Part, Unread> {
    let content_type = match imagesize::image_type(bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        Ok(ImageType::Tiff) => "image/tiff",
        Ok(ImageType::Bmp) => "image/bmp",
        Ok(ImageType::Heif(_)) => "image/heif",
        _ => return Err(Unread::Unsupported),
    };
    let size = imagesize::blob_size(bytes).map_err(|_| Unread::Corrupt)?;
    let mut part = Part::new(Kind::Image, String::new(), Warnings::default());
    part.image = Some(Image { content_type, width: size.width, height: size.height });
    Ok(part)
}
