//! Follows the drawing of a page, to tell which of its glyphs a person would see.

use std::ops::Range;

use hayro_interpret::font::GlyphRun;
use hayro_interpret::kurbo::{BezPath, Point, Rect, Shape};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, Paint, SoftMask,
};
use lazaret_reading::{MAX_PIXELS, looks_the_same};

use crate::lines::Mark;

const SMALLEST_LEGIBLE: f64 = 1.5;
const FAINTEST_LEGIBLE: u8 = 15;

/// Comparing shapes with runs of text is quadratic. Past this, text is taken to be visible.
const COMPARISONS: usize = 1_000_000;

type Rgba = [u8; 4];

pub(crate) struct Seen {
    pub(crate) text: String,
    pub(crate) hid_text: bool,
    pub(crate) has_ocr_text: bool,
    pub(crate) has_body_text: bool,
    pub(crate) has_picture: bool,
    pub(crate) has_huge_picture: bool,
    pub(crate) has_lost_content: bool,
    pub(crate) needs_ocr: bool,
}

impl Seen {
    pub(crate) fn is_scan(&self) -> bool {
        self.needs_ocr || self.has_ocr_text
    }

    /// Leaves the page to be read from its pixels alone.
    pub(crate) fn forget_text(&mut self) {
        self.text.clear();
        (self.needs_ocr, self.has_ocr_text, self.has_body_text) = (true, false, false);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Shown,
    Hidden,
    /// Drawn without ink, which over a picture is how scanners store what they recognised.
    Inkless,
}

#[derive(Clone, Copy)]
struct Clip {
    bounds: Rect,
    is_exact: bool,
}

#[derive(Clone, Copy)]
struct Layer {
    opacity: f32,
    is_plain: bool,
}

pub(crate) struct Canvas {
    paper: Rect,
    clips: Vec<Clip>,
    layers: Vec<Layer>,
    marks: Vec<(Mark, Visibility)>,
    runs: Vec<(Rect, Range<usize>)>,
    /// What lies under later text: its bounds, and its colour if it is one flat rectangle.
    grounds: Vec<(Rect, Option<Rgba>)>,
    pictures: Vec<Rect>,
    has_huge_picture: bool,
    curves: usize,
    comparisons_left: usize,
}

impl Canvas {
    pub(crate) fn new(paper: Rect) -> Self {
        Self {
            paper,
            clips: Vec::new(),
            layers: Vec::new(),
            marks: Vec::new(),
            runs: Vec::new(),
            grounds: vec![(paper, Some([255; 4]))],
            pictures: Vec::new(),
            has_huge_picture: false,
            curves: 0,
            comparisons_left: COMPARISONS,
        }
    }

    /// What kind of page this is, and the glyphs that make its text.
    pub(crate) fn finish(self) -> (Seen, Vec<Mark>) {
        let pictured: f64 = self.pictures.iter().map(Rect::area).sum();
        let is_mostly_picture = pictured > self.paper.area() * 0.3;
        let scan = self
            .pictures
            .iter()
            .copied()
            .reduce(|all, picture| all.union(picture))
            .filter(|_| is_mostly_picture);
        let (mut shown, mut hid_text, mut has_ocr_text) = (Vec::new(), false, false);
        for (mark, visibility) in self.marks {
            let is_recognised = visibility == Visibility::Inkless
                && scan.is_some_and(|scan| scan.contains(mark.centre()));
            has_ocr_text |= is_recognised;
            match visibility == Visibility::Shown || is_recognised {
                true => shown.push(mark),
                false => hid_text |= !mark.is_blank(),
            }
        }
        let (glyphs, unknown) = (
            shown.iter().filter(|mark| !mark.is_blank()).count(),
            shown.iter().filter(|mark| mark.is_unknown()).count(),
        );
        let is_garbled = unknown * 3 > glyphs;
        // Fax headers, page numbers and signing stamps are typed into the margins of a scan.
        let body = self.paper.inset((
            -0.06 * self.paper.width(),
            -0.1 * self.paper.height(),
            -0.06 * self.paper.width(),
            -0.1 * self.paper.height(),
        ));
        let in_body =
            shown.iter().filter(|mark| !mark.is_blank() && body.contains(mark.centre())).count();
        // A receipt that is pasted below a few words is too large for a logo, and too tall for a letterhead.
        let is_pasted = |picture: &Rect| {
            picture.area() > self.paper.area() * 0.06
                && picture.height() > self.paper.height() * 0.15
        };
        let has_large_picture = is_mostly_picture || self.pictures.iter().any(is_pasted);
        let is_scan = !has_ocr_text
            && ((has_large_picture && in_body < 200)
                || (glyphs == 0 && pictured > self.paper.area() * 0.03));
        let is_outlined = glyphs == 0 && self.curves > 500;
        let seen = Seen {
            text: String::new(),
            hid_text,
            has_ocr_text,
            has_body_text: in_body > 0 && !is_garbled,
            has_picture: !self.pictures.is_empty(),
            has_huge_picture: self.has_huge_picture,
            has_lost_content: false,
            needs_ocr: is_garbled || is_scan || is_outlined,
        };
        (seen, if is_garbled { Vec::new() } else { shown })
    }

    fn clip(&self) -> Clip {
        self.clips.last().copied().unwrap_or(Clip { bounds: self.paper, is_exact: true })
    }

    fn layer(&self) -> Layer {
        self.layers.last().copied().unwrap_or(Layer { opacity: 1.0, is_plain: true })
    }

    /// The paint's colour, where nothing else has a say in what it looks like.
    fn ink(&self, props: &DrawProps<'_>) -> Option<Rgba> {
        let Paint::Color(color) = &props.paint else { return None };
        let [red, green, blue, opacity] = color.to_rgba().to_rgba8();
        let is_plain = self.layer().is_plain
            && props.soft_mask.is_none()
            && props.blend_mode == BlendMode::Normal;
        is_plain.then_some([red, green, blue, (f32::from(opacity) * self.layer().opacity) as u8])
    }

    fn may_compare(&mut self, count: usize) -> bool {
        self.comparisons_left = self.comparisons_left.saturating_sub(count);
        self.comparisons_left > 0
    }

    fn blends_in(&self, ink: Rgba, at: Point) -> bool {
        let ground = self
            .grounds
            .iter()
            .rfind(|(bounds, _)| bounds.contains(at))
            .and_then(|(_, color)| *color);
        ground.is_some_and(|ground| looks_the_same(&ink[..], &ground[..]))
    }

    fn fill(&mut self, bounds: Rect, flat_color: Option<Rgba>) {
        let clip = self.clip();
        let bounds = bounds.intersect(clip.bounds);
        // Rules and underlines neither carry text nor cover it.
        if bounds.width().min(bounds.height()) < 3.0 {
            return;
        }
        let opaque = flat_color.filter(|color| clip.is_exact && color[3] == 255);
        self.grounds.push((bounds, opaque));
        if opaque.is_some() && self.may_compare(self.runs.len()) {
            for (_, run) in self.runs.iter().filter(|(run, _)| run.overlaps(bounds)) {
                let covered = self.marks[run.clone()]
                    .iter_mut()
                    .filter(|(mark, _)| bounds.contains_rect(mark.body()));
                covered.for_each(|(_, visibility)| *visibility = Visibility::Hidden);
            }
        }
    }
}

fn is_rectangle(path: &BezPath, bounds: Rect) -> bool {
    path.elements().len() <= 6 && path.area().abs() > bounds.area() * 0.99
}

impl<'a> Device<'a> for Canvas {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let (start, clip, ink) = (self.marks.len(), self.clip().bounds, self.ink(&props));
        let marks: Vec<_> = run
            .glyphs()
            .iter()
            .map(|glyph| Mark::of(glyph, props.transform, run.writing_mode()))
            .collect();
        let Some(bounds) = marks.iter().map(Mark::body).reduce(|all, body| all.union(body)) else {
            return;
        };
        let samples = [marks.first(), marks.get(marks.len() / 2), marks.last()];
        let is_unseen = ink.is_some_and(|ink| {
            ink[3] < FAINTEST_LEGIBLE
                || (self.may_compare(self.grounds.len())
                    && samples.iter().flatten().all(|mark| self.blends_in(ink, mark.centre())))
        });
        self.marks.extend(marks.into_iter().map(|mark| {
            let visibility = match mode {
                _ if !clip.overlaps(mark.body()) || clip.area() == 0.0 => Visibility::Hidden,
                DrawMode::Invisible => Visibility::Inkless,
                _ if ink.is_some_and(|ink| ink[3] == 0) => Visibility::Inkless,
                _ if is_unseen || mark.size() < SMALLEST_LEGIBLE => Visibility::Hidden,
                _ => Visibility::Shown,
            };
            (mark, visibility)
        }));
        self.runs.push((bounds, start..self.marks.len()));
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let path = props.transform * path;
        let bounds = path.bounding_box();
        match mode {
            DrawMode::Fill(_) | DrawMode::FillAndStroke(..) => {
                self.curves += path.elements().len().saturating_sub(6);
                self.fill(bounds, self.ink(&props).filter(|_| is_rectangle(&path, bounds)));
            }
            // A thick line can be a banner with white text on it.
            DrawMode::Stroke(stroke) => {
                let reach =
                    f64::from(stroke.line_width) * props.transform.determinant().abs().sqrt() / 2.0;
                if reach > 2.0 {
                    self.fill(bounds.inflate(reach, reach), None);
                }
            }
            DrawMode::Invisible => {}
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        let bounds = props.transform.transform_rect_bbox(pixels).intersect(self.clip().bounds);
        self.pictures.push(bounds);
        self.has_huge_picture |= pixels.area() > MAX_PIXELS as f64;
        self.fill(bounds, None);
    }

    fn push_clip_path(&mut self, clip: &ClipPath) {
        let (outer, bounds) = (self.clip(), clip.path.bounding_box());
        self.clips.push(Clip {
            bounds: outer.bounds.intersect(bounds),
            is_exact: outer.is_exact && is_rectangle(&clip.path, bounds),
        });
    }

    fn pop_clip(&mut self) {
        self.clips.pop();
    }

    fn push_transparency_group(
        &mut self,
        opacity: f32,
        mask: Option<SoftMask<'a>>,
        blend: BlendMode,
        _is_isolated: bool,
        _is_knockout: bool,
    ) {
        let outer = self.layer();
        self.layers.push(Layer {
            opacity: outer.opacity * opacity,
            is_plain: outer.is_plain && mask.is_none() && blend == BlendMode::Normal,
        });
    }

    fn pop_transparency_group(&mut self) {
        self.layers.pop();
    }
}
