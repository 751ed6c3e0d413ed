//! Whether text has the colour of what is behind it.

use lazaret_reading::looks_the_same;

use crate::xml::Attributes;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Color([u8; 3]);

/// What text is set on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ground {
    Flat(Color),
    /// A picture, a pattern or a shape. Text on it is taken to be visible.
    Unknown,
}

impl Color {
    /// `None` for `auto`.
    pub(super) fn parse(digits: &str) -> Option<Self> {
        let [_, red, green, blue] = u32::from_str_radix(digits, 16).ok()?.to_be_bytes();
        Some(Self([red, green, blue]))
    }
}

impl Ground {
    pub(super) const PAPER: Self = Self::Flat(Color([255; 3]));

    /// `None` for shading that lets the ground below show.
    pub(super) fn of_shading(shading: Attributes<'_>) -> Option<Self> {
        match shading.get("val").as_deref() {
            Some("nil") => None,
            None | Some("clear") => Color::parse(&shading.get("fill")?).map(Self::Flat),
            Some(_) => Some(Self::Unknown),
        }
    }

    pub(super) fn hides(self, Color(ink): Color) -> bool {
        matches!(self, Self::Flat(Color(ground)) if looks_the_same(&ink[..], &ground[..]))
    }
}
