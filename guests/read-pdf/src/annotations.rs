//! What lies over a page and is not among its glyphs: form fields, comments and links.

use hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, Rect};
use hayro_interpret::util::RectExt;
use lazaret_reading::Links;

use crate::lines::{self, Mark};
use crate::strings::text_at;

const HIDDEN_OR_NOT_VIEWED: u32 = 0b10_0010;

/// Each link and check box is compared with every glyph, so only this many on a page are.
const MOST_PLACED: usize = 500;

#[derive(Default)]
pub(crate) struct Annotations {
    /// Text that a viewer draws itself.
    typed: Vec<Mark>,
    check_boxes: Vec<Rect>,
    links: Vec<(Rect, String)>,
    /// Text that follows the page's own.
    notes: Vec<String>,
}

pub(crate) fn shown_on<'a>(page: &Page<'a>) -> Vec<Dict<'a>> {
    let all = page.raw().get::<Array<'_>>(b"Annots").unwrap_or_default();
    let is_shown = |it: &Dict<'_>| it.get::<u32>(b"F").unwrap_or(0) & HIDDEN_OR_NOT_VIEWED == 0;
    all.filter_iter::<Dict<'_>>().filter(is_shown).collect()
}

impl Annotations {
    pub(crate) fn of(page: &Page<'_>, to_paper: Affine) -> Self {
        let mut all = Self::default();
        shown_on(page).iter().for_each(|annotation| all.add(annotation, to_paper));
        all
    }

    fn add(&mut self, annotation: &Dict<'_>, to_paper: Affine) {
        let own = |key: &[u8]| text_at(annotation, key);
        let inherited = |key| own(key).or_else(|| text_at(&annotation.get(b"Parent")?, key));
        let place = annotation.get::<object::Rect>(b"Rect").map(|it| it.to_kurbo().abs());
        let on_paper = place.map(|place| to_paper.transform_rect_bbox(place));
        let typed = match annotation.get::<Name<'_>>(b"Subtype").as_deref().unwrap_or_default() {
            // A tick is a drawing, so the box is written in its place, and listed with its field's name.
            b"Widget" if let Some(state) = annotation.get::<Name<'_>>(b"AS") => {
                let sign = if *state == *b"Off" { "[ ]" } else { "[x]" };
                self.notes.extend(
                    inherited(b"TU")
                        .or_else(|| inherited(b"T"))
                        .map(|name| format!("{sign} {name}")),
                );
                self.check_boxes.extend(on_paper);
                place.map(|_| sign.to_owned())
            }
            // One with a picture of its own is among the page's glyphs.
            b"Widget" | b"FreeText" if annotation.contains_key(b"AP") => None,
            b"Widget" => inherited(b"V"),
            b"FreeText" => own(b"Contents"),
            b"Link" => {
                let url =
                    annotation.get::<Dict<'_>>(b"A").and_then(|action| text_at(&action, b"URI"));
                return self.links.extend(on_paper.zip(url));
            }
            // A pop-up repeats the comment that it belongs to.
            b"Popup" => None,
            _ => {
                let author = own(b"T").map(|name| format!(" by {name}")).unwrap_or_default();
                return self
                    .notes
                    .extend(own(b"Contents").map(|text| format!("[Comment{author}: {text}]")));
            }
        };
        match (typed, place) {
            (Some(text), Some(place)) => self.typed.push(Mark::typed(text, place, to_paper)),
            (typed, _) => self.notes.extend(typed),
        }
    }

    /// The text of a page with these glyphs. Its links are added to `links`.
    pub(crate) fn text_with(self, mut marks: Vec<Mark>, links: &mut Links) -> String {
        for (index, (place, url)) in self.links.iter().enumerate() {
            let searched = if index < MOST_PLACED { &marks[..] } else { &[] };
            links.add(
                &lines::text_of(searched.iter().filter(|mark| place.contains(mark.centre()))),
                url,
            );
        }
        let is_small = |place: &&Rect| place.width().max(place.height()) <= 24.0;
        for place in self.check_boxes.iter().filter(is_small).take(MOST_PLACED) {
            marks.retain(|mark| !place.contains(mark.centre()));
        }
        let blocks = [lines::text_of(marks.iter().chain(&self.typed)), self.notes.join("\n")];
        blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}
