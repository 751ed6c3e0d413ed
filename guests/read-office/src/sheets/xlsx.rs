//! XLSX.

use std::collections::BTreeMap;
use std::io::Cursor;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Style, Xlsx, XlsxError};
use lazaret_reading::{Flow, Kind, Part, Request, RunStyle, SymbolFont, Unread, Warning};

use super::grid::{Place, place_named};
use super::struck::StruckStrings;
use super::{CellStyle, Grid, NumberFormat};
use crate::package::{Link, Package};
use crate::slides;
use crate::xml::{Event, Then};

pub(crate) fn read(
    bytes: &[u8],
    package: &mut Package<'_>,
    main: &str,
    request: &Request,
) -> Result<Part, Unread> {
    let unread = |error| {
        if matches!(error, XlsxError::Password) { Unread::Encrypted } else { Unread::Corrupt }
    };
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(unread)?;
    let parts = parts_by_sheet(package, main)?;
    let struck_strings = StruckStrings::of(package, main)?;
    let (mut grid, general, mut styles) =
        (Grid::new(request.max_cells), CellStyle::default(), None);
    for sheet in workbook.sheets_metadata().to_vec() {
        grid.start_sheet(&sheet.name, sheet.visible != SheetVisible::Visible);
        if sheet.typ != SheetType::WorkSheet {
            continue;
        }
        let part = parts.get(&sheet.name);
        let hyperlinks =
            part.map(|part| hyperlinks(package, part)).transpose()?.unwrap_or_default();
        let struck =
            part.map(|part| struck_strings.cells(package, part)).transpose()?.unwrap_or_default();
        // Cell by cell, since a sheet's range could span billions of empty ones.
        let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(unread)?;
        let styles: &Vec<_> =
            styles.get_or_insert_with(|| cells.styles().iter().map(cell_style).collect());
        let mut has_blanks = false;
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unread)? {
            has_blanks |= matches!(cell.get_value(), DataRef::Empty);
            let mut style = styles.get(style).unwrap_or(&general);
            let marked = struck.get(&cell.get_position()).filter(|_| !style.format.hides);
            let marked = marked.map(|text| DataRef::SharedString(text));
            if marked.is_some() {
                // The runs say which words are struck, whatever the cell's own font is.
                style = &general;
            }
            let value = marked.as_ref().unwrap_or(cell.get_value());
            let text = style.write(&mut grid, cell.get_position(), value)?;
            if let Some(url) = hyperlinks.get(&cell.get_position()).filter(|_| !text.is_empty()) {
                grid.links.add(&text, url);
            }
        }
        drop(cells);
        // Programs that write workbooks leave formulas for Excel to work out.
        if has_blanks {
            let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(unread)?;
            let mut first_cells =
                std::iter::from_fn(|| cells.next_cell_with_formula().ok()?).take(50_000);
            if first_cells
                .any(|cell| cell.formula.is_some() && matches!(cell.value, DataRef::Empty))
            {
                grid.warnings.add(Warning::NotCalculated);
            }
        }
        let links = part.map(|part| package.links(part)).transpose()?.unwrap_or_default();
        // A broken comment or drawing does not cost the workbook its cells.
        if add_comments(package, &links, &mut grid)
            .and(add_text_boxes(package, &links, &mut grid))
            .is_err()
        {
            grid.warnings.add(Warning::Damaged);
        }
    }
    Ok(grid.finish(Kind::Xlsx))
}

fn cell_style(style: &Style) -> CellStyle {
    let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
    let is_struck = style.font.as_ref().is_some_and(|font| font.strikethrough);
    let font = style.font.as_ref().and_then(|font| SymbolFont::named(font.name.as_deref()?));
    CellStyle {
        format: NumberFormat::of(code),
        run: RunStyle { is_struck, font, is_raised: false },
    }
}

fn parts_by_sheet(
    package: &mut Package<'_>,
    main: &str,
) -> Result<BTreeMap<String, String>, Unread> {
    let targets: BTreeMap<_, _> =
        package.links(main)?.into_iter().map(|it| (it.id, it.target)).collect();
    let mut parts = BTreeMap::new();
    package.elements(main, |element, attributes| {
        let part = attributes
            .link()
            .filter(|_| element == "sheet")
            .and_then(|id| targets.get(&*id).cloned());
        parts.extend(attributes.get("name").map(String::from).zip(part));
    })?;
    Ok(parts)
}

/// The links come after the cells, so a sheet that has any is read twice.
fn hyperlinks(package: &mut Package<'_>, sheet: &str) -> Result<BTreeMap<Place, String>, Unread> {
    let (urls, mut by_place) = (package.hyperlinks(sheet)?, BTreeMap::new());
    if !urls.is_empty() {
        package.elements(sheet, |element, attributes| {
            if element == "hyperlink" {
                let url = attributes.link().and_then(|id| urls.get(&*id).cloned());
                by_place.extend(attributes.get("ref").and_then(|name| place_named(&name)).zip(url));
            }
        })?;
    }
    Ok(by_place)
}

/// A threaded comment has an old-style copy with a notice around it, which the thread replaces.
fn add_comments(package: &mut Package<'_>, links: &[Link], grid: &mut Grid) -> Result<(), Unread> {
    let mut all = BTreeMap::new();
    for link in ["comments", "threadedComment"]
        .iter()
        .flat_map(|kind| links.iter().filter(move |it| it.kind == *kind))
    {
        let (mut found, mut place, mut in_text) = (BTreeMap::<Place, String>::new(), None, false);
        package.xml(&link.target, |event| {
            match (event, place) {
                (Event::Open("comment" | "threadedComment", attributes), _) => {
                    place = attributes.get("ref").and_then(|name| place_named(&name))
                }
                (Event::Open("rPh", _), _) => return Ok(Then::Skip),
                (Event::Open("text", _), _) => in_text = true,
                (Event::Text(text), Some(place)) if in_text => {
                    found.entry(place).or_default().push_str(text)
                }
                (Event::Close("text"), Some(place)) => {
                    in_text = false;
                    found.entry(place).or_default().push(' ');
                }
                _ => {}
            }
            Ok(Then::Enter)
        })?;
        all.extend(found);
    }
    all.iter().for_each(|(place, text)| grid.add_comment(*place, text));
    Ok(())
}

/// Each paragraph of a sheet's shapes is listed by itself.
pub(super) fn add_text_boxes(
    package: &mut Package<'_>,
    links: &[Link],
    grid: &mut Grid,
) -> Result<(), Unread> {
    for link in links.iter().filter(|link| link.kind == "drawing") {
        let mut flow = Flow::default();
        slides::add_text(package, &link.target, &mut flow, &mut grid.warnings)?;
        flow.take_text().lines().for_each(|paragraph| grid.add_text_box(paragraph));
        grid.links.append(flow.links);
    }
    Ok(())
}
