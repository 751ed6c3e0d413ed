//! Reads the characters in boxes of text.

use image::RgbImage;

use crate::network::{Network, OcrError, Session, put_pixel};
use crate::text_box::TextBox;

/// The height at which the model takes a line.
const HEIGHT: usize = 48;

/// The model gives one character for each eight columns at most. Without this it drops narrow letters.
const STRETCH: f32 = 1.15;

/// A longer line is squeezed to this width.
const WIDEST: usize = 4_000;

/// Lines of about the same width are read together, up to this many columns in all.
const BATCH_WIDTH: usize = 1_600;

pub(crate) struct Recognizer {
    network: Network,
    /// What each of the model's outputs stands for. The first stands for nothing.
    alphabet: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Line {
    pub(crate) text: String,
    /// The mean probability of its characters.
    pub(crate) confidence: f32,
}

impl Recognizer {
    /// `characters` has one on each line. Without it, the list inside the model is used.
    pub(crate) fn new(network: Network, characters: Option<&str>) -> Result<Self, OcrError> {
        let listed = characters.or_else(|| network.model.metadata().get("character"));
        let listed = listed.ok_or_else(|| network.unusable("it has no list of characters"))?;
        let alphabet =
            [""].into_iter().chain(listed.lines()).chain([" "]).map(str::to_owned).collect();
        Ok(Self { network, alphabet })
    }

    /// One line for each box.
    pub(crate) fn read(
        &self,
        session: &Session<'_>,
        picture: &RgbImage,
        boxes: &[TextBox],
    ) -> Result<Vec<Line>, OcrError> {
        let width = |index: usize| {
            let TextBox { length, height, .. } = boxes[index];
            ((length / height * HEIGHT as f32 * STRETCH).ceil() as usize).clamp(8, WIDEST)
        };
        let mut widest_first = Vec::from_iter(0..boxes.len());
        widest_first.sort_by_key(|&index| std::cmp::Reverse(width(index)));
        let (mut lines, mut rest) = (vec![Line::default(); boxes.len()], &widest_first[..]);
        while let Some(&widest) = rest.first() {
            let padded = (width(widest) + 8).next_multiple_of(8);
            let similar = rest.partition_point(|&index| width(index) * 9 >= width(widest) * 8);
            let batch;
            (batch, rest) = rest.split_at(similar.min(BATCH_WIDTH / padded).max(1));
            let area = HEIGHT * padded;
            let mut planes = vec![0.0; batch.len() * 3 * area];
            for (&index, planes) in batch.iter().zip(planes.chunks_mut(3 * area)) {
                boxes[index].crop(picture, (width(index), HEIGHT), |column, row, color| {
                    put_pixel(planes, area, row * padded + column, color);
                });
            }
            let ([_, steps, classes], scores) =
                self.network.run(session, [batch.len(), HEIGHT, padded], planes)?;
            if classes != self.alphabet.len() || steps == 0 {
                let listed = self.alphabet.len();
                let cause =
                    format!("it tells {classes} characters apart, and its list gives {listed}");
                return Err(self.network.unusable(cause));
            }
            for (&index, scores) in batch.iter().zip(scores.chunks(steps * classes)) {
                lines[index] = self.decode(scores);
            }
        }
        Ok(lines)
    }

    /// Takes the likeliest character at each step along the line. One that lasts several steps counts once.
    fn decode(&self, scores: &[f32]) -> Line {
        let (mut text, mut sum, mut count, mut last) = (String::new(), 0.0, 0_u16, 0);
        for step in scores.chunks(self.alphabet.len()) {
            let score = step.iter().copied().fold(0.0, f32::max);
            let best = step.iter().position(|it| *it == score).unwrap_or(0);
            if std::mem::replace(&mut last, best) != best && best != 0 {
                text.push_str(&self.alphabet[best]);
                // A space is easy to see, and says nothing of whether the letters are right.
                if best + 1 < self.alphabet.len() {
                    (sum, count) = (sum + score, count + 1);
                }
            }
        }
        Line { text, confidence: sum / f32::from(count.max(1)) }
    }
}
