//! Reads a page: finds its text, works out which way is up, reads each line, and judges the result.

use std::f32::consts::{FRAC_PI_4, PI};

use image::RgbImage;
use image::imageops::rotate90;
use lazaret_core::{Pixels, Recognized};
use lazaret_layout::Span;

use crate::detection::{self, Found, SAME_DIRECTION};
use crate::network::{Meter, Network, OcrError, Session, Threads};
use crate::recognition::{Line, Recognizer};
use crate::text_box::{TextBox, angle_between, rotated};

/// The fuel for each pixel that a model is given. A full page comes to about four billion.
const DETECTION_FUEL: u64 = 2_000;
const RECOGNITION_FUEL: u64 = 4_000;

/// A page is searched at the first of these sizes, in pixels, and again at the second if its text is small.
const SEARCH_AREAS: [f32; 2] = [600_000.0, 1_500_000.0];

/// Lines that are lower than this, in the pixels that were searched, may have been missed or joined.
const SMALL_TEXT: f32 = 11.0;

/// How many lines are read both ways up, to find which is right.
const SAMPLE: usize = 4;

/// A line with less confidence is a smudge or a picture, and is dropped.
const KEPT: f32 = 0.5;

/// A line with less confidence is in doubt.
const CONFIDENT: f32 = 0.85;

/// The share of a page's text that may be in doubt.
const MOST_IN_DOUBT: f32 = 0.3;

/// A pair of PP-OCR models, loaded.
pub struct Ocr {
    detector: Network,
    recognizer: Recognizer,
    threads: Threads,
}

impl Ocr {
    /// Loads two ONNX files. `characters` lists what the second can read, if that file does not.
    pub fn load(
        detection: Vec<u8>,
        recognition: Vec<u8>,
        characters: Option<&str>,
    ) -> Result<Self, OcrError> {
        let detector = Network::load("detection", detection, DETECTION_FUEL)?;
        let network = Network::load("recognition", recognition, RECOGNITION_FUEL)?;
        let recognizer = Recognizer::new(network, characters)?;
        Ok(Self { detector, recognizer, threads: Threads::default() })
    }

    /// Reads a picture. This blocks, and asks `meter` before each step.
    pub fn read(&self, pixels: &Pixels, meter: Meter<'_>) -> Result<Recognized, OcrError> {
        self.threads.run(meter, |session| self.read_picture(session, &crate::to_image(pixels)))
    }

    fn read_picture(
        &self,
        session: &Session<'_>,
        picture: &RgbImage,
    ) -> Result<Recognized, OcrError> {
        let search =
            |picture: &RgbImage, area| detection::search(&self.detector, session, picture, area);
        let mut found = search(picture, SEARCH_AREAS[0])?;
        // The model finds lines best when they run across the picture.
        let turned = (found.angle.abs() > FRAC_PI_4).then(|| rotate90(picture));
        let picture = turned.as_ref().unwrap_or(picture);
        let is_small = found.scale > 0.5 && usual_height(&found.boxes) < SMALL_TEXT * found.scale;
        if is_small || turned.is_some() {
            found = search(picture, SEARCH_AREAS[usize::from(is_small)])?;
        }
        if self.is_upside_down(session, picture, &found)? {
            found.angle += PI;
            found.boxes.iter_mut().for_each(|it| *it = it.upside_down());
        }

        let (across, other): (Vec<_>, Vec<_>) =
            found.boxes.iter().partition(|it| found.is_along(it));
        let lines = self.recognizer.read(session, picture, &across)?;
        let mut text = lazaret_layout::text_of(spans(&across, &lines, found.angle));
        if text.chars().filter(|it| it.is_alphanumeric()).count() < 2 && across.len() < 3 {
            return Ok(if is_blank(picture) { Recognized::Blank } else { Recognized::NoText });
        }
        if share_in_doubt(&across, &lines) > MOST_IN_DOUBT || text.is_empty() {
            return Ok(Recognized::Illegible);
        }
        for text_box in other {
            let both =
                self.recognizer.read(session, picture, &[text_box, text_box.upside_down()])?;
            let best = both.iter().max_by(|a, b| a.confidence.total_cmp(&b.confidence));
            text.extend(
                best.filter(|it| it.confidence >= CONFIDENT)
                    .into_iter()
                    .flat_map(|it| ["\n", &it.text]),
            );
        }
        Ok(Recognized::Text(text))
    }

    fn is_upside_down(
        &self,
        session: &Session<'_>,
        picture: &RgbImage,
        found: &Found,
    ) -> Result<bool, OcrError> {
        // A line of two or three words is long enough to tell, and quick to read.
        let distance = |it: &TextBox| (it.length / it.height - 8.0).abs();
        let mut sample: Vec<_> =
            found.boxes.iter().copied().filter(|it| found.is_along(it)).collect();
        sample.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        sample.truncate(SAMPLE);
        let score = |boxes: &[TextBox]| {
            let lines = self.recognizer.read(session, picture, boxes)?;
            Ok(lines.iter().map(|line| line.confidence).sum::<f32>())
        };
        let upright = score(&sample)?;
        // Upside-down text is never read this well.
        if upright >= sample.len() as f32 * 0.97 && sample.len() == SAMPLE {
            return Ok(false);
        }
        let down = score(&Vec::from_iter(sample.iter().map(|it| it.upside_down())))?;
        // Digits look much the same either way up, so a near tie leaves the page as it is.
        Ok(down > upright * 1.05)
    }
}

impl Found {
    fn is_along(&self, text_box: &TextBox) -> bool {
        angle_between(self.angle, text_box.angle).abs() < SAME_DIRECTION
    }
}

/// The height that a quarter of the boxes are below. It is zero if there are none.
fn usual_height(boxes: &[TextBox]) -> f32 {
    let mut heights: Vec<_> = boxes.iter().map(|it| it.height).collect();
    heights.sort_by(f32::total_cmp);
    heights.get(heights.len() / 4).copied().unwrap_or(0.0)
}

/// The model skips the letters of a script that it does not know, and is confident of what is left. So a
/// line with too few characters for its length is in doubt too.
fn is_in_doubt(text_box: &TextBox, line: &Line) -> bool {
    let width = |character| if character >= '\u{2e80}' { 2.0 } else { 1.0 };
    let filled: f32 = line.text.chars().filter(|it| !it.is_whitespace()).map(width).sum();
    line.confidence < CONFIDENT || filled < text_box.length / text_box.height - 0.5
}

fn share_in_doubt(boxes: &[TextBox], lines: &[Line]) -> f32 {
    let (mut all, mut in_doubt) = (f32::EPSILON, 0.0);
    for (text_box, line) in boxes.iter().zip(lines) {
        let length = text_box.length / text_box.height;
        match is_in_doubt(text_box, line) {
            true => (all, in_doubt) = (all + length, in_doubt + length),
            // Numbers are the same in most scripts, so they prove little.
            false => {
                all += if line.text.contains(char::is_alphabetic) { length } else { length / 4.0 }
            }
        }
    }
    in_doubt / all
}

/// Whether nearly every pixel is light, as on the back of a scanned sheet.
fn is_blank(picture: &RgbImage) -> bool {
    let inked = picture.pixels().filter(|pixel| pixel.0.iter().any(|value| *value < 180)).count();
    inked * 2_000 < picture.pixels().len()
}

/// Places the lines on a level page.
fn spans(boxes: &[TextBox], lines: &[Line], angle: f32) -> Vec<Span> {
    let centres: Vec<_> = boxes.iter().map(|it| rotated(it.centre, angle)).collect();
    let middle = centres.iter().map(|[x, _]| x).sum::<f32>() / centres.len().max(1) as f32;
    let reach = usual_height(boxes) * 6.0;
    // In a photo the tilt changes down the page, so each row takes the tilt of the long lines near it.
    let slope_at = |y: f32| {
        let near = boxes.iter().zip(&centres).map(|(it, [_, own_y])| {
            let weight = (it.length / it.height).powi(2) / (1.0 + ((own_y - y) / reach).powi(4));
            (angle_between(angle, it.angle) * weight, weight)
        });
        let (sum, weight) = near.fold((0.0, f32::EPSILON), |all, it| (all.0 + it.0, all.1 + it.1));
        sum / weight
    };
    (boxes.iter().zip(&centres).zip(lines))
        .map(|((text_box, &[x, y]), line)| {
            // Words that could not be read leave a mark, so that the page does not seem complete.
            let text = match line.confidence >= KEPT && !line.text.trim().is_empty() {
                true => &line.text,
                false if text_box.length > text_box.height * 3.0 => "\u{fffd}",
                false => "",
            };
            // A box has a margin around its text.
            let (size, half) =
                (text_box.height * 0.8, (text_box.length - text_box.height * 0.4) / 2.0);
            Span {
                // A box never ends inside a word.
                text: format!("{text} "),
                left: (x - half).into(),
                right: (x + half).into(),
                baseline: (y - slope_at(y) * (x - middle)).into(),
                size: size.into(),
                drawn: None,
            }
        })
        .collect()
}
