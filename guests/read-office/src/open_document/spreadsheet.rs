//! ODS. It is streamed here, because calamine would lay out every empty cell between two far ones.

use lazaret_reading::{Kind, Part, Request, RunStyle, Unread};

use super::{CONTENT, Styles};
use crate::package::Package;
use crate::sheets::{Grid, NumberFormat, clock_time};
use crate::xml::{Attributes, Event, Then};

#[derive(Default)]
struct Cell {
    /// The exact value, where the file holds one beside what it displays.
    value: Option<String>,
    displayed: String,
    repeats: u32,
    style: RunStyle,
}

pub(super) fn read(
    package: &mut Package<'_>,
    styles: &Styles,
    request: &Request,
) -> Result<Part, Unread> {
    let mut grid = Grid::new(request.max_cells);
    let (mut row, mut column, mut row_repeats) = (0_u32, 0_u32, 1);
    let (mut cell, mut in_paragraph) = (Cell::default(), false);
    // A row's cells are kept until it ends, since the row may be repeated.
    let mut filled = Vec::<(u32, u32, String, RunStyle)>::new();
    // The text of the open comment or shape, and the start and target of the open link.
    let (mut note, mut link) = (None::<String>, None);
    package.xml(CONTENT, |event| {
        match event {
            Event::Open("tracked-changes" | "creator" | "date" | "title" | "desc", _)
                if !in_paragraph =>
            {
                return Ok(Then::Skip);
            }
            Event::Open("annotation" | "frame" | "custom-shape" | "rect", _) => {
                note = Some(String::new())
            }
            Event::Close("annotation") => {
                grid.add_comment((row, column), &note.take().unwrap_or_default())
            }
            Event::Close("frame" | "custom-shape" | "rect") => {
                grid.add_text_box(&note.take().unwrap_or_default())
            }
            Event::Text(text) if let Some(note) = &mut note => {
                note.push_str(if in_paragraph { text } else { "" })
            }
            Event::Open("s" | "tab" | "line-break", _) | Event::Close("p")
                if let Some(note) = &mut note =>
            {
                in_paragraph &= !matches!(event, Event::Close(_));
                note.push(' ');
            }
            Event::Open("a", attributes) => {
                link = attributes.get("href").map(|url| (cell.displayed.len(), url.into_owned()))
            }
            Event::Close("a") if let Some((start, url)) = link.take() => {
                grid.links.add(cell.displayed.get(start..).unwrap_or_default(), &url)
            }
            Event::Open("table", attributes) => {
                grid.start_sheet(
                    &attributes.get("name").unwrap_or_default(),
                    styles.hide(attributes),
                );
                row = 0;
            }
            Event::Open("table-row", attributes) => {
                (column, row_repeats) = (0, attributes.number("number-rows-repeated").unwrap_or(1))
            }
            Event::Open("table-cell" | "covered-table-cell", attributes) => {
                let repeats = attributes.number("number-columns-repeated").unwrap_or(1);
                let style = styles.run_style(attributes, RunStyle::default());
                cell = Cell {
                    value: exact_value(attributes),
                    displayed: String::new(),
                    repeats,
                    style,
                };
            }
            Event::Open("p", _) => in_paragraph = true,
            Event::Close("p") => {
                in_paragraph = false;
                cell.displayed.push(' ');
            }
            Event::Open("s" | "tab" | "line-break", _) => cell.displayed.push(' '),
            Event::Text(text) if in_paragraph => cell.displayed.push_str(text),
            Event::Close("table-cell" | "covered-table-cell") => {
                let Cell { value, displayed, repeats, style } = std::mem::take(&mut cell);
                let displayed = displayed.trim_end();
                // What is displayed wins where it has every digit of the value, as 00420 and HK$5.00 do.
                let is_in_full = |value: &String| {
                    let number = displayed
                        .trim_matches(|character: char| {
                            !character.is_ascii_digit() && character != '-'
                        })
                        .trim_start_matches('-');
                    let is_signed_alike = value.starts_with('-') == displayed.starts_with('-');
                    is_signed_alike
                        && !number.contains('E')
                        && number
                            .parse::<f64>()
                            .is_ok_and(|shown| value.trim_start_matches('-').parse() == Ok(shown))
                };
                let text = value
                    .filter(|value| !is_in_full(value))
                    .unwrap_or_else(|| displayed.to_owned());
                filled.extend((!text.is_empty()).then_some((column, repeats, text, style)));
                column = column.saturating_add(repeats);
            }
            Event::Close("table-row") => {
                let in_a_row: u64 = filled.iter().map(|(_, repeats, ..)| u64::from(*repeats)).sum();
                grid.has_room_for(in_a_row.saturating_mul(row_repeats.into()))?;
                for row in (row..row.saturating_add(row_repeats)).take_while(|_| in_a_row > 0) {
                    for (first, repeats, text, style) in &filled {
                        (*first..first.saturating_add(*repeats))
                            .try_for_each(|column| grid.put((row, column), text, *style))?;
                    }
                }
                filled.clear();
                row = row.saturating_add(row_repeats);
            }
            _ => {}
        }
        Ok(Then::Enter)
    })?;
    Ok(grid.finish(Kind::Ods))
}

fn exact_value(cell: Attributes<'_>) -> Option<String> {
    let number = |code: &str| Some(NumberFormat::of(code).show(cell.get("value")?.parse().ok()?));
    match &*cell.get("value-type")? {
        "float" => number(""),
        "percentage" => number("0%"),
        "currency" => Some(
            format!("{} {}", number("0.00")?, cell.get("currency").unwrap_or_default())
                .trim_end()
                .to_owned(),
        ),
        "date" => cell.get("date-value").map(|date| date.trim_end_matches("T00:00:00").to_owned()),
        "time" => {
            let time = cell.get("time-value")?;
            let units = time
                .strip_prefix("PT")?
                .split_terminator(['H', 'M', 'S'])
                .map(|unit| unit.parse::<f64>().ok());
            let [hours, minutes, seconds] = units.collect::<Option<Vec<_>>>()?[..] else {
                return None;
            };
            let seconds = (hours * 3_600.0 + minutes * 60.0 + seconds).round() as u64;
            // More than a year of hours is a date that is formatted as a time, which is best as displayed.
            (hours < 9_000.0).then(|| clock_time(seconds))
        }
        _ => None,
    }
}
