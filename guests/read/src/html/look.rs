//! Whether the text in an element can be seen.

use lazaret_reading::{SymbolFont, looks_the_same};
use scraper::node::Element;

use super::css::{self, Color, Declaration, Property, Value};

#[rustfmt::skip]
const BLOCKS: [&str; 36] = [
    "address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl",
    "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6",
    "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre", "section", "summary", "table",
    "tr", "ul",
];

const SMALLEST_LEGIBLE: f32 = 2.5;
const FAINTEST_LEGIBLE: f32 = 0.06;
const OFF_THE_PAGE: f32 = -500.0;

/// What an element's style comes to, with what it inherits.
#[derive(Clone, Copy)]
pub(super) struct Look {
    /// Taken off the page, with all that is in it. A child cannot undo this.
    removed: bool,
    invisible: bool,
    opacity: f32,
    font_size: f32,
    /// `None` where it cannot be told, as over a picture.
    color: Option<Color>,
    background: Option<[u8; 3]>,
    pub(super) keeps_spaces: bool,
    pub(super) is_block: bool,
    pub(super) is_struck: bool,
    /// It holds for the element's own text, and is not inherited.
    pub(super) font: Option<SymbolFont>,
}

impl Default for Look {
    fn default() -> Self {
        Self {
            removed: false,
            invisible: false,
            opacity: 1.0,
            font_size: 16.0,
            color: Some(([0; 3], 1.0)),
            background: Some([255; 3]),
            keeps_spaces: false,
            is_block: true,
            is_struck: false,
            font: None,
        }
    }
}

impl Look {
    pub(super) fn takes_room(&self) -> bool {
        !self.removed
    }

    pub(super) fn shows_text(&self) -> bool {
        let blends_in = self
            .color
            .zip(self.background)
            .is_some_and(|((ink, _), paper)| looks_the_same(&ink, &paper));
        let opacity = self.opacity * self.color.map_or(1.0, |(_, opacity)| opacity);
        !self.removed
            && !self.invisible
            && !blends_in
            && opacity >= FAINTEST_LEGIBLE
            && self.font_size >= SMALLEST_LEGIBLE
    }

    pub(super) fn of_child(self, element: &Element, declarations: &[Declaration]) -> Self {
        let style = Style(declarations);
        let mut look = self.with_defaults_of(element);
        let is_cell = matches!(element.name(), "td" | "th");
        let display = style.word(Property::Display);
        look.is_block = match display {
            Some("block" | "flex" | "grid" | "table" | "list-item") => !is_cell,
            Some("inline" | "inline-block") => false,
            _ => look.is_block,
        };
        let can_be_cropped = (look.is_block && !matches!(element.name(), "table" | "tr"))
            || matches!(display, Some("inline-block" | "block"))
            || style.word(Property::Position) == Some("absolute");
        let hidden_by_default = element.attr("hidden").is_some()
            || (element.name() == "dialog" && element.attr("open").is_none());
        look.removed |= display.map_or(hidden_by_default, |display| display == "none")
            || style.leaves_no_room(can_be_cropped)
            || element.attr("display").is_some_and(|it| it.trim().eq_ignore_ascii_case("none"));
        look.invisible = style
            .word(Property::Visibility)
            .map_or(look.invisible, |word| matches!(word, "hidden" | "collapse"));
        look.keeps_spaces = style
            .word(Property::WhiteSpace)
            .map_or(look.keeps_spaces, |word| word.starts_with("pre"));
        if let [Value::Pixels(opacity) | Value::Relative(opacity)] = style.values(Property::Opacity)
        {
            look.opacity *= opacity.clamp(0.0, 1.0);
        }
        look.is_struck |= !style.values(Property::Decoration).is_empty();
        look.font = style.word(Property::FontFamily).and_then(SymbolFont::named).or(look.font);
        look.font_size = style.font_size(self.font_size).unwrap_or(look.font_size);
        // Placed text may lie over a picture, and a shadow shows a letter of any colour.
        if matches!(style.word(Property::Position), Some("absolute" | "fixed"))
            || style.values(Property::Shadow).len() > 1
        {
            look.background = None;
        }
        match style.values(Property::Color) {
            [Value::Color(color)] => look.color = Some(*color),
            [Value::Function(..)] => look.color = None,
            _ => {}
        }
        for value in
            style.values(Property::Background).iter().chain(style.values(Property::BackgroundImage))
        {
            match value {
                Value::Color((color, 1.0)) => look.background = Some(*color),
                Value::Color((_, 0.0)) => {}
                Value::Color(_) | Value::Function(..) => return Self { background: None, ..look },
                _ => {}
            }
        }
        look
    }

    /// What the tag and its attributes from before CSS do.
    fn with_defaults_of(mut self, element: &Element) -> Self {
        let name = element.name();
        self.is_block = BLOCKS.contains(&name);
        self.keeps_spaces |= matches!(name, "pre" | "textarea");
        self.is_struck |= matches!(name, "s" | "del" | "strike");
        self.font = (name == "font").then(|| SymbolFont::named(element.attr("face")?)).flatten();
        let ink = match name {
            "font" => element.attr("color"),
            "body" => element.attr("text"),
            "a" if element.attr("href").is_some() => return Self { color: None, ..self },
            _ => None,
        };
        self.color = ink.and_then(css::color).or(self.color);
        if name == "font" && element.attr("size").is_some() {
            self.font_size = Self::default().font_size;
        }
        if matches!(name, "body" | "table" | "tbody" | "thead" | "tr" | "td" | "th") {
            let paper = element
                .attr("bgcolor")
                .map_or(self.background, |paper| css::color(paper).map(|(color, _)| color));
            self.background = paper.filter(|_| element.attr("background").is_none());
        }
        self
    }
}

/// Declarations in the order of the cascade.
#[derive(Clone, Copy)]
struct Style<'a>(&'a [Declaration]);

impl<'a> Style<'a> {
    fn values(self, property: Property) -> &'a [Value] {
        self.0
            .iter()
            .rfind(|declaration| declaration.property == property)
            .map_or(&[], |declaration| &declaration.values)
    }

    fn word(self, property: Property) -> Option<&'a str> {
        match self.values(property) {
            [Value::Word(word), ..] if word != "inherit" => Some(word),
            _ => None,
        }
    }

    /// In the `font` shorthand a weight may come first, so a whole hundred is passed over.
    fn font_size(self, parents: f32) -> Option<f32> {
        let values = self.values(Property::FontSize);
        values.iter().find_map(|value| match value {
            Value::Pixels(100.0..) if values.len() > 1 => None,
            Value::Pixels(size) => Some(*size),
            Value::Relative(share) => Some(parents * share),
            // What cannot be worked out is taken to be legible.
            Value::Function(_, numbers) => Some(if numbers[..] == [0.0] { 0.0 } else { 16.0 }),
            Value::Word(word)
                if ["small", "medium", "large", "initial"]
                    .iter()
                    .any(|size| word.ends_with(size)) =>
            {
                Some(16.0)
            }
            _ => None,
        })
    }

    /// Clipped or scaled to nothing, or pushed off the page.
    fn leaves_no_room(self, can_be_cropped: bool) -> bool {
        let is_tiny = |property| {
            matches!(self.values(property), [Value::Pixels(..=1.0) | Value::Relative(0.0)])
        };
        let sizes = [Property::Height, Property::MaxHeight, Property::Width, Property::MaxWidth];
        let is_cropped = can_be_cropped
            && matches!(self.word(Property::Overflow), Some("hidden" | "clip"))
            && sizes.into_iter().any(is_tiny);

        let is_placed =
            matches!(self.word(Property::Position), Some("absolute" | "fixed" | "relative"));
        let moves = |declaration: &&Declaration| {
            declaration.property == Property::Margin
                || (is_placed && declaration.property == Property::Offset)
        };
        let is_far = |value: &Value| match value {
            Value::Pixels(distance) => *distance <= OFF_THE_PAGE,
            Value::Relative(distance) => distance * 16.0 <= OFF_THE_PAGE,
            _ => false,
        };
        let is_pushed_away =
            self.0.iter().filter(moves).flat_map(|declaration| &declaration.values).any(is_far);

        let shrinks = |value: &Value| match value {
            Value::Function(name, numbers) if !numbers.is_empty() => match name.as_str() {
                "scale" | "scalex" | "scaley" | "opacity" => numbers.contains(&0.0),
                "translate" | "translatex" | "translatey" => {
                    numbers.iter().any(|distance| *distance <= OFF_THE_PAGE)
                }
                "rect" | "circle" => numbers.iter().all(|edge| *edge <= 1.0),
                "inset" => matches!(numbers[..], [0.5..=1.0]),
                _ => false,
            },
            _ => false,
        };
        is_cropped
            || is_pushed_away
            || self
                .values(Property::Clip)
                .iter()
                .chain(self.values(Property::Transform))
                .any(shrinks)
    }
}
