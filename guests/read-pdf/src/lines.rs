//! Joins placed glyphs into spans of text, and has those put in reading order.

use std::f64::consts::FRAC_PI_2;

use hayro_interpret::font::{Glyph, PositionedGlyph};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::kurbo::{Affine, Point, Rect, Vec2};
use lazaret_layout::{LINE_GAP, SPAN_GAP, Span, WORD_GAP, is_right_to_left};

const UNITS_PER_EM: f64 = 1_000.0;

/// Glyphs that are closer than this share of the font's size are in the same place.
const OVERPRINT: f64 = 0.08;

/// Text that is further from level or upright than this, in radians, is a stamp or a watermark.
const SLANTED: f64 = 0.2;

/// One glyph on the page.
pub(crate) struct Mark {
    text: Option<BfString>,
    origin: Point,
    /// To where the next glyph would start.
    advance: Vec2,
    /// One em, along the line and across it.
    along: Vec2,
    up: Vec2,
}

impl Mark {
    pub(crate) fn of(glyph: &PositionedGlyph<'_>, to_page: Affine, mode: WritingMode) -> Self {
        let to_page = to_page * glyph.transform();
        let origin = to_page * Point::ZERO;
        let vector = |x, y| to_page * Point::new(x, y) - origin;
        let width = match &**glyph {
            Glyph::Outline(outline) => outline.advance_width(),
            Glyph::Type3(drawn) => drawn.advance_width(),
        };
        let (right, up) = (vector(UNITS_PER_EM, 0.0), vector(0.0, UNITS_PER_EM));
        let ems = width.map_or(0.5, |width| f64::from(width) / UNITS_PER_EM);
        let (advance, along, up) = if mode == WritingMode::Vertical {
            (-up, -up, right)
        } else {
            (right * ems, right, up)
        };
        // A drawn font has no em of its own, so its glyph's width stands in for one.
        let scale =
            if matches!(&**glyph, Glyph::Type3(_)) && !(0.1..2.0).contains(&ems) && ems > 0.0 {
                ems * 2.0
            } else {
                1.0
            };
        Self { text: glyph.as_unicode(), origin, advance, along: along * scale, up: up * scale }
    }

    /// Text that a viewer would write at the left of `place`, which is in the page's own coordinates.
    pub(crate) fn typed(text: String, place: Rect, to_page: Affine) -> Self {
        let size = place.height().clamp(4.0, 10.0);
        // A field for one line has its text in the middle, and a taller one at the top.
        let start = Point::new(place.x0, place.y1 - place.height().min(22.0) / 2.0 - size * 0.3);
        let (origin, width) =
            (to_page * start, place.width().min(text.chars().count() as f64 * size / 2.0));
        let vector = |x, y| to_page * (start + Vec2::new(x, y)) - origin;
        let (advance, along, up) = (vector(width, 0.0), vector(size, 0.0), vector(0.0, size));
        Self { text: Some(BfString::String(format!(" {text} "))), origin, advance, along, up }
    }

    pub(crate) fn size(&self) -> f64 {
        self.up.length()
    }

    pub(crate) fn centre(&self) -> Point {
        self.origin + self.advance * 0.5 + self.up * 0.3
    }

    /// The middle of the glyph, without which it cannot be read.
    pub(crate) fn body(&self) -> Rect {
        Rect::from_points(
            self.origin + self.advance * 0.2 + self.up * 0.1,
            self.origin + self.advance * 0.8 + self.up * 0.55,
        )
    }

    pub(crate) fn is_blank(&self) -> bool {
        matches!(self.text, Some(BfString::Char(character)) if character.is_whitespace())
    }

    pub(crate) fn is_unknown(&self) -> bool {
        match self.text {
            Some(BfString::Char(character)) => {
                !self.is_blank() && (character.is_control() || character == '\u{fffd}')
            }
            Some(BfString::String(_)) => false,
            None => true,
        }
    }

    fn write(&self, line: &mut String) {
        match &self.text {
            _ if self.is_unknown() => line.push('\u{fffd}'),
            Some(BfString::Char(ligature @ 'ﬀ'..='ﬄ')) => {
                line.push_str(["ff", "fi", "fl", "ffi", "ffl"][*ligature as usize - 'ﬀ' as usize])
            }
            Some(BfString::Char(character)) => line.push(*character),
            // The line is turned round later, and a ligature's letters are in reading order already.
            Some(BfString::String(text)) if text.starts_with(is_right_to_left) => {
                line.extend(text.chars().rev())
            }
            Some(BfString::String(text)) => line.push_str(text),
            None => {}
        }
    }

    /// Faked bold and outlined text draw the same glyph twice in one place.
    fn repeats(&self, other: &Self) -> bool {
        (self.origin - other.origin).hypot2() < self.up.hypot2() * OVERPRINT * OVERPRINT
            && self.text == other.text
    }
}

/// The page's text. What runs in another direction than most of it comes after that.
pub(crate) fn text_of<'a>(marks: impl IntoIterator<Item = &'a Mark>) -> String {
    let (mut by_direction, mut slanted) = (<[Vec<Span>; 4]>::default(), Vec::new());
    for (drawn, (text, glyphs)) in runs(marks).into_iter().enumerate() {
        let (Some(first), Some(last)) = (glyphs.first(), glyphs.last()) else { continue };
        let quarters = (first.along.atan2() / FRAC_PI_2).round();
        if (first.along.atan2() - quarters * FRAC_PI_2).abs() > SLANTED {
            slanted.push(text);
            continue;
        }
        let to_level = Affine::rotate(-quarters * FRAC_PI_2);
        // A raised digit does not set the line.
        let is_larger = |a: &Mark, b: &Mark| a.up.hypot2() > b.up.hypot2() * 1.1;
        let largest =
            glyphs.iter().fold(first, |best, it| if is_larger(it, best) { it } else { best });
        let (left, right) =
            ((to_level * first.origin).x, (to_level * (last.origin + last.advance)).x);
        let (baseline, size) = ((to_level * largest.origin).y, largest.size());
        let span = Span {
            text,
            left: left.min(right),
            right: left.max(right),
            baseline,
            size,
            drawn: Some(drawn),
        };
        by_direction[quarters.rem_euclid(4.0) as usize % 4].push(span);
    }
    let mut blocks = by_direction.map(lazaret_layout::text_of).to_vec();
    blocks.sort_by_key(|block| std::cmp::Reverse(block.len()));
    blocks.push(slanted.join("\n"));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// Glyphs that are drawn one after the other and stand together, with their text.
fn runs<'a>(marks: impl IntoIterator<Item = &'a Mark>) -> Vec<(String, Vec<&'a Mark>)> {
    let mut runs = Vec::<(String, Vec<&Mark>)>::new();
    let (mut on_line, mut after_blank, mut repeated) = (Vec::<&Mark>::new(), false, None);
    for mark in marks {
        if mark.is_blank() {
            after_blank = true;
            continue;
        }
        let (mut goes_on, mut is_new_word) = (false, std::mem::take(&mut after_blank));
        if let Some(last) = on_line.last() {
            let (direction, em) = (last.along.normalize(), last.size().max(mark.size()));
            let step = mark.origin - (last.origin + last.advance);
            let (gap, drop) = (step.dot(direction) / em, step.cross(direction).abs() / em);
            if drop < LINE_GAP && gap < 0.0 {
                let next = repeated
                    .map(|index: usize| index + 1)
                    .filter(|&index| on_line.get(index).is_some_and(|known| mark.repeats(known)));
                repeated = next.or_else(|| {
                    (on_line.len().saturating_sub(200)..on_line.len())
                        .rfind(|&index| mark.repeats(on_line[index]))
                });
                if repeated.is_some() {
                    continue;
                }
            }
            // Some programs draw Hebrew and Arabic from the right. An accent is drawn back over its letter.
            let is_before = gap < 0.0
                && (mark.origin + mark.advance * 0.5 - last.origin).dot(direction) < -0.05 * em;
            // A value can be typed over a form's blank, so the label after the blank must be apart from it.
            let ends_blank = runs
                .last()
                .is_some_and(|(text, _)| text.ends_with("___") || text.ends_with("...."))
                && mark.text != last.text;
            let is_same_direction = mark.along.dot(direction) > 0.0;
            goes_on =
                drop < LINE_GAP && gap < SPAN_GAP && is_same_direction && !is_before && !ends_blank;
            is_new_word =
                if goes_on { is_new_word || gap > WORD_GAP } else { is_new_word && !is_before };
            if drop >= LINE_GAP {
                on_line.clear();
            }
        }
        if !goes_on {
            runs.push(Default::default());
        }
        if let Some((text, glyphs)) = runs.last_mut() {
            text.extend(is_new_word.then_some(' '));
            mark.write(text);
            glyphs.push(mark);
        }
        on_line.push(mark);
    }
    runs
}
