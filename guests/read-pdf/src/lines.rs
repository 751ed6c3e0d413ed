//! Makes words and lines of placed glyphs.
//!
//! Glyphs are taken in the order in which the file draws them, which keeps columns apart.

use hayro_interpret::font::{Glyph, PositionedGlyph};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::kurbo::{Affine, Point, Rect, Vec2};

const UNITS_PER_EM: f64 = 1_000.0;

/// Gaps, as shares of the font's size.
const WORD_GAP: f64 = 0.15;
const CELL_GAP: f64 = 1.5;
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 2.0;
const OVERPRINT: f64 = 0.08;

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

pub(crate) fn text_of(marks: &[Mark]) -> String {
    let (mut text, mut line) = (String::new(), String::new());
    let (mut on_line, mut after_blank, mut repeated) = (Vec::<&Mark>::new(), false, None);
    for mark in marks {
        if mark.is_blank() {
            after_blank = true;
            continue;
        }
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
                    after_blank = false;
                    continue;
                }
            }
            if drop >= LINE_GAP {
                end_line(&mut line, &mut text, if drop > PARAGRAPH_GAP { "\n\n" } else { "\n" });
                on_line.clear();
            } else if gap.abs() > CELL_GAP {
                line.push('\t');
            } else if gap > WORD_GAP || after_blank {
                line.push(' ');
            }
        }
        mark.write(&mut line);
        on_line.push(mark);
        after_blank = false;
    }
    end_line(&mut line, &mut text, "");
    text
}

/// Hebrew and Arabic are drawn from the left, so each stretch of them is turned round.
fn end_line(line: &mut String, text: &mut String, ending: &str) {
    let is_right_to_left = |character: char| matches!(character, '\u{590}'..='\u{65f}' | '\u{66a}'..='\u{6ef}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
    let mut rest = line.as_str();
    while let Some(start) = rest.find(is_right_to_left) {
        let stretch = rest[start..]
            .split(|character: char| {
                character == '\t' || (character.is_alphanumeric() && !is_right_to_left(character))
            })
            .next();
        let stretch =
            stretch.unwrap_or_default().trim_end_matches(|character| !is_right_to_left(character));
        text.push_str(&rest[..start]);
        text.extend(stretch.chars().rev());
        rest = &rest[start + stretch.len()..];
    }
    text.extend([rest, ending]);
    line.clear();
}
