//! The tilted rectangle around one piece of text.

use std::f32::consts::PI;

use image::RgbImage;

/// In the picture's pixels. Angles are in radians, clockwise from the direction to the right.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TextBox {
    pub(crate) centre: [f32; 2],
    /// The direction in which the text is read.
    pub(crate) angle: f32,
    pub(crate) length: f32,
    pub(crate) height: f32,
}

/// The coordinates of a point along and across the direction `angle`.
pub(crate) fn rotated([x, y]: [f32; 2], angle: f32) -> [f32; 2] {
    let (sin, cos) = angle.sin_cos();
    [x * cos + y * sin, y * cos - x * sin]
}

/// The angle from one line to another, whichever way each of them points.
pub(crate) fn angle_between(from: f32, to: f32) -> f32 {
    (to - from + PI / 2.0).rem_euclid(PI) - PI / 2.0
}

impl TextBox {
    pub(crate) fn upside_down(self) -> Self {
        Self { angle: self.angle + PI, ..self }
    }

    /// Samples the box as an upright picture of this size. `put` gets each column, row and colour.
    pub(crate) fn crop(
        &self,
        picture: &RgbImage,
        (width, height): (usize, usize),
        mut put: impl FnMut(usize, usize, [f32; 3]),
    ) {
        let (sin, cos) = self.angle.sin_cos();
        // Large letters are sampled several times for each pixel, or thin strokes would be missed.
        let samples = (self.height / height as f32).round().clamp(1.0, 3.0) as usize;
        let offset = |index: usize, count: usize, extent: f32| {
            ((index as f32 + 0.5) / (count * samples) as f32 - 0.5) * extent
        };
        for (row, column) in (0..height).flat_map(|row| (0..width).map(move |it| (row, it))) {
            let mut sum = [0.0; 3];
            for sample in 0..samples * samples {
                let along = offset(column * samples + sample % samples, width, self.length);
                let across = offset(row * samples + sample / samples, height, self.height);
                let x = self.centre[0] + along * cos - across * sin;
                let y = self.centre[1] + along * sin + across * cos;
                let color = interpolated(picture, x - 0.5, y - 0.5);
                sum = [0, 1, 2].map(|channel| sum[channel] + color[channel]);
            }
            put(column, row, sum.map(|sum| sum / (samples * samples) as f32));
        }
    }
}

/// Beyond the picture's edge, the edge is repeated.
fn interpolated(picture: &RgbImage, x: f32, y: f32) -> [f32; 3] {
    let (last_x, last_y) = (picture.width() - 1, picture.height() - 1);
    let (x, y) = (x.clamp(0.0, last_x as f32), y.clamp(0.0, last_y as f32));
    let (left, top) = (x as u32, y as u32);
    let (right, bottom) = ((left + 1).min(last_x), (top + 1).min(last_y));
    let at = |x, y| picture.get_pixel(x, y).0.map(f32::from);
    let mix =
        |a: [f32; 3], b: [f32; 3], share: f32| [0, 1, 2].map(|it| a[it] + (b[it] - a[it]) * share);
    let row = |y| mix(at(left, y), at(right, y), x - left as f32);
    mix(row(top), row(bottom), y - top as f32)
}
