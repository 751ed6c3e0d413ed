//! Raw pixels, which are all of a picture that leaves a sandbox, and what OCR makes of them.

/// Three bytes for each pixel, row by row. It has at least one pixel.
#[derive(Debug)]
pub struct Pixels {
    width: u32,
    height: u32,
    rgb: Vec<u8>,
}

/// What OCR made of a picture.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Recognized {
    /// The text, with a line for each row and a tab between cells.
    Text(String),
    /// The picture is an empty sheet.
    Blank,
    /// The picture shows something, but no text.
    NoText,
    /// The picture has text that cannot be read with confidence.
    Illegible,
}

impl Pixels {
    /// The most pixels in a row or a column.
    const LONGEST_SIDE: u32 = 16_384;

    /// `None` unless `rgb` is exactly a picture of this size.
    pub fn new(width: u32, height: u32, rgb: Vec<u8>) -> Option<Self> {
        let are_sides_possible =
            [width, height].iter().all(|side| (1..=Self::LONGEST_SIDE).contains(side));
        let bytes = width.checked_mul(height)?.checked_mul(3)?;
        (are_sides_possible && u32::try_from(rgb.len()) == Ok(bytes)).then_some(Self {
            width,
            height,
            rgb,
        })
    }

    /// The width, the height and the bytes.
    pub fn as_parts(&self) -> (u32, u32, &[u8]) {
        (self.width, self.height, &self.rgb)
    }
}
