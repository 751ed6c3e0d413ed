//! Scales a picture down row by row, so that it is never in memory twice at its full size.

use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};
use lazaret_reading::{MAX_PIXELS, Unread, scale_to_fit};

/// Each pixel of the result is the mean of the area that it covers.
pub(crate) struct Shrinker {
    /// For each column of the source, the first column of the result that it falls in, and by how much.
    columns: Vec<(usize, f32)>,
    source_height: usize,
    width: usize,
    height: usize,
    rows_seen: usize,
    /// One row of the source at the result's width, and the sums for the row that is being made.
    narrowed: Vec<[f32; 3]>,
    sums: Vec<[f32; 3]>,
    result: Vec<u8>,
}

/// The first of `to` cells that cell `index` of `from` falls in, and the share of it that does.
fn overlap(index: usize, from: usize, to: usize) -> (usize, f32) {
    let (start, from, to) = (index as u64 * to as u64, from as u64, to as u64);
    ((start / from) as usize, (from - start % from).min(to) as f32 / to as f32)
}

fn add(sum: &mut [f32; 3], color: [f32; 3], share: f32) {
    *sum = [0, 1, 2].map(|channel| sum[channel] + color[channel] * share);
}

impl Shrinker {
    /// Every decoder makes this first, so the limit on pixels holds before anything is decoded.
    pub(crate) fn new(source_width: u32, source_height: u32) -> Result<Self, Unread> {
        match u64::from(source_width) * u64::from(source_height) {
            0 => return Err(Unread::Corrupt),
            pixels if pixels > MAX_PIXELS => return Err(Unread::TooManyPixels),
            _ => {}
        }
        let scale = scale_to_fit(source_width.into(), source_height.into()).min(1.0);
        let [width, height] =
            [source_width, source_height].map(|it| ((f64::from(it) * scale) as usize).max(1));
        let source_width = source_width as usize;
        Ok(Self {
            columns: (0..source_width).map(|column| overlap(column, source_width, width)).collect(),
            source_height: source_height as usize,
            width,
            height,
            rows_seen: 0,
            narrowed: vec![[0.0; 3]; width + 1],
            sums: vec![[0.0; 3]; width],
            result: Vec::with_capacity(width * height * 3),
        })
    }

    pub(crate) fn push_row(&mut self, pixels: impl Iterator<Item = [u8; 3]>) {
        if self.rows_seen == self.source_height {
            return;
        }
        let (row, share) = overlap(self.rows_seen, self.source_height, self.height);
        self.rows_seen += 1;
        if (self.width, self.height) == (self.columns.len(), self.source_height) {
            return pixels.take(self.width).for_each(|pixel| self.result.extend_from_slice(&pixel));
        }
        self.narrowed.fill([0.0; 3]);
        for (&(column, share), pixel) in self.columns.iter().zip(pixels) {
            add(&mut self.narrowed[column], pixel.map(f32::from), share);
            add(&mut self.narrowed[column + 1], pixel.map(f32::from), 1.0 - share);
        }
        let is_row_done = overlap(self.rows_seen, self.source_height, self.height).0 > row;
        let weight =
            (self.width * self.height) as f32 / (self.columns.len() * self.source_height) as f32;
        for (sum, &color) in self.sums.iter_mut().zip(&self.narrowed) {
            add(sum, color, share);
            if is_row_done {
                self.result.extend_from_slice(&sum.map(|value| (value * weight + 0.5) as u8));
                *sum = color.map(|value| value * (1.0 - share));
            }
        }
    }

    /// The picture the right way up. It is an error if rows are missing.
    pub(crate) fn finish(self, orientation: Orientation) -> Result<RgbImage, Unread> {
        let picture = RgbImage::from_raw(self.width as u32, self.height as u32, self.result);
        let mut picture = DynamicImage::from(picture.ok_or(Unread::Corrupt)?);
        picture.apply_orientation(orientation);
        Ok(picture.into_rgb8())
    }
}

/// The colour of a grey or coloured pixel on white paper. Its samples have `bytes` each, and the last may
/// be its opacity.
#[inline]
pub(crate) fn on_white(pixel: &[u8], bytes: usize) -> [u8; 3] {
    // Decoders give wide samples in the machine's order, and WebAssembly puts the high byte last.
    let sample = |index: usize| pixel[(index + 1) * bytes - 1];
    let (color, opacity) = match pixel.len() / bytes {
        1 => return [sample(0); 3],
        2 => ([sample(0); 3], sample(1)),
        3 => return [0, 1, 2].map(sample),
        _ => ([0, 1, 2].map(sample), sample(3)),
    };
    color.map(|value| 255 - (u16::from(255 - value) * u16::from(opacity) / 255) as u8)
}
