//! The little of CSS that decides whether text can be seen, and whether it is struck out.

use cssparser::color::{parse_hash_color, parse_named_color};
use cssparser::{Delimiter, ParseError, Parser, Token};
use lazaret_reading::SymbolFont;

#[derive(Clone)]
pub(super) struct Declaration {
    pub(super) property: Property,
    pub(super) values: Vec<Value>,
    pub(super) is_important: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Property {
    Display,
    Visibility,
    Opacity,
    FontSize,
    Color,
    Background,
    BackgroundImage,
    Height,
    MaxHeight,
    Width,
    MaxWidth,
    Overflow,
    Position,
    Offset,
    Margin,
    Clip,
    Transform,
    WhiteSpace,
    Shadow,
    Decoration,
    FontFamily,
}

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    Word(String),
    Pixels(f32),
    /// A share of the parent's font size.
    Relative(f32),
    Color(Color),
    /// A function's name, and the numbers among its arguments.
    Function(String, Vec<f32>),
}

/// Red, green, blue, and opacity from 0 to 1.
pub(super) type Color = ([u8; 3], f32);

pub(super) type Parsed<T> = Result<T, ParseError<()>>;

fn property(name: &str) -> Option<Property> {
    Some(match name.to_ascii_lowercase().as_str() {
        "display" => Property::Display,
        "visibility" | "content-visibility" => Property::Visibility,
        "opacity" => Property::Opacity,
        "font-size" | "font" => Property::FontSize,
        "color" | "-webkit-text-fill-color" => Property::Color,
        "background" | "background-color" => Property::Background,
        "background-image" => Property::BackgroundImage,
        "height" => Property::Height,
        "max-height" => Property::MaxHeight,
        "width" => Property::Width,
        "max-width" => Property::MaxWidth,
        "overflow" | "overflow-x" | "overflow-y" => Property::Overflow,
        "position" => Property::Position,
        "left" | "top" | "right" => Property::Offset,
        "text-indent" | "margin-left" | "margin-top" | "margin" => Property::Margin,
        "clip" | "clip-path" => Property::Clip,
        "transform" | "filter" => Property::Transform,
        "text-shadow" => Property::Shadow,
        "text-decoration" | "text-decoration-line" => Property::Decoration,
        "font-family" => Property::FontFamily,
        "white-space" => Property::WhiteSpace,
        _ => return None,
    })
}

/// The declarations of a block that bear on visibility. A malformed one is skipped, as browsers do.
pub(super) fn declarations(block: &mut Parser<'_>) -> Vec<Declaration> {
    let mut found = Vec::new();
    while !block.is_exhausted() {
        found.extend(block.parse_until_after(Delimiter::Semicolon, declaration).ok().flatten());
    }
    found
}

fn declaration(input: &mut Parser<'_>) -> Parsed<Option<Declaration>> {
    let Some(property) = property(input.expect_ident()?) else { return Ok(None) };
    input.expect_colon()?;
    let mut declaration = Declaration { property, values: Vec::new(), is_important: false };
    while let Ok(token) = input.next().cloned() {
        match token {
            Token::Delim('!') => declaration.is_important = true,
            _ if declaration.is_important => {}
            Token::QuotedString(_) if property != Property::FontFamily => {}
            token => declaration.values.extend(value(token, input)),
        }
    }
    // Most pages set these two everywhere. Keeping only the values that matter spares the matching.
    let matters = match (property, &declaration.values[..]) {
        (Property::Decoration, all) => {
            all.iter().any(|it| matches!(it, Value::Word(word) if word == "line-through"))
        }
        (Property::FontFamily, [Value::Word(name), ..]) => SymbolFont::named(name).is_some(),
        (other, _) => other != Property::FontFamily,
    };
    Ok(matters.then_some(declaration))
}

pub(super) fn value(token: Token<'_>, input: &mut Parser<'_>) -> Option<Value> {
    Some(match token {
        Token::Ident(word) => {
            color(&word).map_or_else(|| Value::Word(word.to_ascii_lowercase()), Value::Color)
        }
        Token::QuotedString(name) => Value::Word(name.to_ascii_lowercase()),
        Token::Hash(digits) | Token::IDHash(digits) => Value::Color(color(&digits)?),
        Token::Number { value, .. } => Value::Pixels(value),
        Token::Percentage { unit_value, .. } => Value::Relative(unit_value),
        Token::Dimension { value, unit, .. } => match unit.to_ascii_lowercase().as_str() {
            "em" | "ex" | "ch" => Value::Relative(value),
            "px" => Value::Pixels(value),
            "pt" => Value::Pixels(value * 4.0 / 3.0),
            "mm" => Value::Pixels(value * 3.8),
            "cm" => Value::Pixels(value * 38.0),
            "in" => Value::Pixels(value * 96.0),
            _ => Value::Pixels(value * 16.0),
        },
        Token::UnquotedUrl(_) => Value::Function("url".to_owned(), Vec::new()),
        Token::Function(name) => {
            function(name.to_ascii_lowercase(), input.parse_nested_block(numbers).ok()?)
        }
        _ => return None,
    })
}

/// Each number, and whether it was a percentage.
fn numbers(arguments: &mut Parser<'_>) -> Parsed<Vec<(f32, bool)>> {
    let mut numbers = Vec::new();
    while let Ok(token) = arguments.next() {
        match *token {
            Token::Number { value, .. } | Token::Dimension { value, .. } => {
                numbers.push((value, false))
            }
            Token::Percentage { unit_value, .. } => numbers.push((unit_value, true)),
            _ => {}
        }
    }
    Ok(numbers)
}

fn function(name: String, numbers: Vec<(f32, bool)>) -> Value {
    let opacity = numbers.get(3).map_or(1.0, |(opacity, _)| *opacity);
    match (name.as_str(), numbers.first_chunk::<3>()) {
        ("rgb" | "rgba", Some(channels)) => Value::Color((
            channels.map(|(value, is_share)| (if is_share { value * 255.0 } else { value }) as u8),
            opacity,
        )),
        // With no saturation, or at either end of lightness, the hue does not matter.
        ("hsl" | "hsla", Some([_, (saturation, _), (lightness, true)]))
            if *saturation == 0.0 || lightness.fract() == 0.0 =>
        {
            Value::Color(([(lightness * 255.0) as u8; 3], opacity))
        }
        _ => Value::Function(name, numbers.into_iter().map(|(value, _)| value).collect()),
    }
}

/// A colour's name or its hex digits, as CSS and the old HTML attributes write them.
pub(super) fn color(text: &str) -> Option<Color> {
    let text = text.trim().trim_start_matches('#');
    match parse_named_color(text) {
        Ok((red, green, blue)) => Some(([red, green, blue], 1.0)),
        Err(()) if text.eq_ignore_ascii_case("transparent") => Some(([0; 3], 0.0)),
        Err(()) => parse_hash_color(text.as_bytes())
            .ok()
            .map(|(red, green, blue, opacity)| ([red, green, blue], opacity)),
    }
}
