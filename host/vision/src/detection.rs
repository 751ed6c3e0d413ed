//! Finds where the text is. The model marks the core of each line, and this puts a box around each mark.

use image::RgbImage;
use image::imageops::{FilterType, resize};

use crate::network::{Network, OcrError, Session, put_pixel};
use crate::text_box::{TextBox, angle_between, rotated};

/// The model's input must be a multiple of this in both directions.
const STRIDE: f32 = 32.0;

/// The model's makers give these three: the score of a marked pixel, the mean score of a kept mark, and
/// how far a line reaches beyond its mark.
const PIXEL_SCORE: f32 = 0.3;
const MARK_SCORE: f32 = 0.5;
const GROWTH: f32 = 1.6;

const MOST_BOXES: usize = 3_000;

/// A mark that is this many times as long as it is high has a direction of its own.
const ELONGATED: f32 = 3.0;

/// A line that differs from the page's direction by more than this, in radians, is a stamp or a side note.
pub(crate) const SAME_DIRECTION: f32 = 0.3;

/// The text that one search found.
pub(crate) struct Found {
    pub(crate) boxes: Vec<TextBox>,
    /// The direction of most lines. The text may be read along it or against it.
    pub(crate) angle: f32,
    /// The pixels of the picture for each pixel that the model saw.
    pub(crate) scale: f32,
}

/// Connected pixels that the model marked, at their places in the picture.
struct Mark(Vec<[f32; 2]>);

/// Searches a copy of the picture that has about `area` pixels.
pub(crate) fn search(
    network: &Network,
    session: &Session<'_>,
    picture: &RgbImage,
    area: f32,
) -> Result<Found, OcrError> {
    let sides = [picture.width() as f32, picture.height() as f32];
    // Enlarging a picture more than twice shows nothing new.
    let scale = (sides[0] * sides[1] / area).sqrt().max(0.5);
    let [width, height] =
        sides.map(|side| ((side / scale / STRIDE).round().max(1.0) * STRIDE) as usize);
    let small = resize(picture, width as u32, height as u32, FilterType::Triangle);
    let mut planes = vec![0.0; 3 * width * height];
    for (at, pixel) in small.pixels().enumerate() {
        put_pixel(&mut planes, width * height, at, pixel.0.map(f32::from));
    }
    let (shape, scores) = network.run::<4>(session, [1, height, width], planes)?;
    if shape != [1, 1, height, width] {
        return Err(network.unusable("it does not give one score for each pixel"));
    }
    let marks = marks(scores, width, [sides[0] / width as f32, sides[1] / height as f32]);
    let (boxes, angle) = boxes(&marks, scale);
    Ok(Found { boxes, angle, scale })
}

fn marks(mut scores: Vec<f32>, width: usize, scale: [f32; 2]) -> Vec<Mark> {
    let mut marks = Vec::new();
    for start in 0..scores.len() {
        let (mut pending, mut points, mut sum) = (Vec::new(), Vec::new(), 0.0);
        pending.extend((scores[start] > PIXEL_SCORE).then_some(start));
        while let Some(at) = pending.pop() {
            let Some(score) = scores.get_mut(at).filter(|score| **score > PIXEL_SCORE) else {
                continue;
            };
            sum += std::mem::take(score);
            let (x, y) = (at % width, at / width);
            points.push([(x as f32 + 0.5) * scale[0], (y as f32 + 0.5) * scale[1]]);
            let beside = [(x > 0).then(|| at - 1), (x + 1 < width).then_some(at + 1)];
            pending.extend(
                beside.into_iter().chain([at.checked_sub(width), Some(at + width)]).flatten(),
            );
        }
        if points.len() >= 6 && sum / points.len() as f32 >= MARK_SCORE && marks.len() < MOST_BOXES
        {
            marks.push(Mark(points));
        }
    }
    marks
}

/// A short mark, such as one digit, has no direction of its own and takes the page's.
fn boxes(marks: &[Mark], scale: f32) -> (Vec<TextBox>, f32) {
    let own: Vec<_> = marks.iter().map(|mark| mark.bounds(mark.angle(), scale)).collect();
    let is_line = |it: &TextBox| it.length > it.height * ELONGATED;
    let page = main_angle(own.iter().copied().filter(is_line).collect());
    let boxed = marks.iter().zip(own).map(|(mark, own)| {
        let core = match is_line(&own) {
            true => TextBox { angle: page + angle_between(page, own.angle), ..own },
            false => mark.bounds(page, scale),
        };
        let margin = GROWTH * core.length * core.height / (core.length + core.height);
        TextBox { length: core.length + margin, height: core.height + margin, ..core }
    });
    (boxed.collect(), page)
}

/// The median direction of the lines, where a long line counts for more.
fn main_angle(mut lines: Vec<TextBox>) -> f32 {
    // Doubling the angles makes opposite directions agree.
    let sum =
        |part: fn(f32) -> f32| lines.iter().map(|it| part(it.angle * 2.0) * it.length).sum::<f32>();
    let mean = sum(f32::sin).atan2(sum(f32::cos) + f32::EPSILON) / 2.0;
    lines.sort_by(|a, b| angle_between(mean, a.angle).total_cmp(&angle_between(mean, b.angle)));
    let mut remaining = lines.iter().map(|line| line.length).sum::<f32>() / 2.0;
    let median = lines.iter().find(|line| {
        remaining -= line.length;
        remaining <= 0.0
    });
    median.map_or(0.0, |line| angle_between(0.0, line.angle))
}

impl Mark {
    /// The direction in which the mark is longest.
    fn angle(&self) -> f32 {
        let mean = |value: &dyn Fn([f64; 2]) -> f64| {
            self.0.iter().map(|point| value(point.map(f64::from))).sum::<f64>()
                / self.0.len() as f64
        };
        let (centre_x, centre_y) = (mean(&|[x, _]| x), mean(&|[_, y]| y));
        let together = mean(&|[x, y]| (x - centre_x) * (y - centre_y));
        let apart = mean(&|[x, y]| (x - centre_x).powi(2) - (y - centre_y).powi(2));
        ((2.0 * together).atan2(apart) / 2.0) as f32
    }

    /// The smallest box in this direction around the mark, whose pixels are `scale` wide.
    fn bounds(&self, angle: f32, scale: f32) -> TextBox {
        let (mut least, mut most) = ([f32::MAX; 2], [f32::MIN; 2]);
        for point in self.0.iter().map(|point| rotated(*point, angle)) {
            least = [0, 1].map(|axis| least[axis].min(point[axis]));
            most = [0, 1].map(|axis| most[axis].max(point[axis]));
        }
        let centre = rotated([0, 1].map(|axis| (least[axis] + most[axis]) / 2.0), -angle);
        let [length, height] = [0, 1].map(|axis| most[axis] - least[axis] + scale);
        TextBox { centre, angle, length, height }
    }
}
