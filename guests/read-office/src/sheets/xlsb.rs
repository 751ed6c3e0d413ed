//! XLSB. Styles and comments are read from its records (MS-XLSB).

use std::collections::BTreeMap;
use std::io::Cursor;

use calamine::{Reader, SheetType, SheetVisible, Xlsb};
use lazaret_reading::{Kind, Part, Request, Unread, Warning};

use super::binary::{Record, Styles};
use super::grid::Place;
use super::{Grid, xlsx};
use crate::package::{Link, Package};

const ROW: u16 = 0;
const FONT: u16 = 43;
const FORMAT: u16 = 44;
const STYLE: u16 = 47;
const SHEET: u16 = 156;
const START_OF_CELL_STYLES: u16 = 617;
const START_OF_COMMENT: u16 = 635;
const COMMENT_TEXT: u16 = 637;

pub(crate) fn read(
    bytes: &[u8],
    package: &mut Package<'_>,
    main: &str,
    request: &Request,
) -> Result<Part, Unread> {
    let mut index = package.bytes(main)?;
    let repacked =
        upgrade_sheet_records(&mut index).then(|| package.with_part(main, &index)).transpose()?;
    let bytes = repacked.as_deref().unwrap_or(bytes);
    let mut workbook = Xlsb::new(Cursor::new(bytes)).map_err(|_| Unread::Corrupt)?;
    let links = package.links(main)?;
    let styles =
        links.iter().find(|link| link.kind == "styles").map(|link| package.bytes(&link.target));
    let mut styles = read_styles(&styles.transpose()?.unwrap_or_default());
    let (parts, mut grid) = (parts_by_sheet(&index, links), Grid::new(request.max_cells));
    for sheet in workbook.sheets_metadata().to_vec() {
        grid.start_sheet(&sheet.name, sheet.visible != SheetVisible::Visible);
        if sheet.typ != SheetType::WorkSheet {
            continue;
        }
        let part = parts.get(&sheet.name).ok_or(Unread::Corrupt)?;
        let content = package.bytes(part)?;
        let mut cell_styles = cell_styles(&content).peekable();
        let mut cells =
            workbook.worksheet_cells_reader(&sheet.name).map_err(|_| Unread::Corrupt)?;
        while let Some(cell) = cells.next_cell().map_err(|_| Unread::Corrupt)? {
            // Both go through the cells in order, so only the current cell's style is kept.
            let place = cell.get_position();
            styles.by_cell.clear();
            styles
                .by_cell
                .extend(std::iter::from_fn(|| cell_styles.next_if(|it| it.0 <= place)).last());
            styles.of_cell(place).write(&mut grid, place, cell.get_value())?;
        }
        let links = package.links(part)?;
        if add_comments(package, &links, &mut grid)
            .and(xlsx::add_text_boxes(package, &links, &mut grid))
            .is_err()
        {
            grid.warnings.add(Warning::Damaged);
        }
    }
    Ok(grid.finish(Kind::Xlsb))
}

fn records(mut part: &[u8]) -> impl Iterator<Item = Record<'_>> {
    /// Seven bits to a byte, and the eighth says that another byte follows.
    fn number(part: &mut &[u8]) -> Option<usize> {
        let bytes = part.split_off(..=part.iter().take(4).position(|byte| *byte < 0x80)?)?;
        Some(bytes.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)))
    }
    std::iter::from_fn(move || {
        let (kind, length) = (number(&mut part)?, number(&mut part)?);
        Some(Record { kind: kind as u16, data: part.split_off(..length)? })
    })
}

fn text(record: Record<'_>, at: usize) -> String {
    record.utf16(at + 4, record.u32(at) as usize)
}

/// The first builds of Excel 2007 wrote four more bytes at the start of a sheet's record, which calamine
/// refuses. This moves them to the record's end, and returns whether there were any.
fn upgrade_sheet_records(workbook: &mut [u8]) -> bool {
    let is_early =
        |record: &Record<'_>| record.kind == SHEET && text(*record, 12).starts_with("rId");
    let place = |record: Record<'_>| {
        (record.data.as_ptr().addr() - workbook.as_ptr().addr(), record.data.len())
    };
    let early: Vec<_> = records(workbook).filter(is_early).map(place).collect();
    early.iter().for_each(|&(start, length)| workbook[start + 4..start + length].rotate_left(4));
    !early.is_empty()
}

fn parts_by_sheet(workbook: &[u8], links: Vec<Link>) -> BTreeMap<String, String> {
    let targets: BTreeMap<_, _> = links.into_iter().map(|link| (link.id, link.target)).collect();
    let sheet = |record| {
        let id = text(record, 8);
        Some((text(record, 12 + id.len() * 2), targets.get(&id)?.clone()))
    };
    records(workbook).filter(|record| record.kind == SHEET).filter_map(sheet).collect()
}

fn read_styles(part: &[u8]) -> Styles {
    let (mut styles, mut in_cell_styles) = (Styles::default(), false);
    for record in records(part) {
        match record.kind {
            FONT => styles.add_font(record.u16(2), &text(record, 21)),
            FORMAT => _ = styles.formats.insert(record.u16(0), text(record, 2)),
            START_OF_CELL_STYLES => in_cell_styles = true,
            STYLE if in_cell_styles => styles.add_style(record.u16(4), record.u16(2)),
            _ => {}
        }
    }
    styles
}

fn cell_styles(sheet: &[u8]) -> impl Iterator<Item = (Place, u32)> {
    let (mut row, mut next_column) = (0, 0_u32);
    records(sheet).filter_map(move |record| {
        let (column, style) = match record.kind {
            1..=11 => (record.u32(0), record.u32(4)),
            // These short forms stand in the column after the last one.
            12..=18 => (next_column, record.u32(0)),
            ROW => {
                (row, next_column) = (record.u32(0), 0);
                return None;
            }
            _ => return None,
        };
        next_column = column.saturating_add(1);
        Some(((row, column), style & 0xff_ffff))
    })
}

fn add_comments(package: &mut Package<'_>, links: &[Link], grid: &mut Grid) -> Result<(), Unread> {
    for link in links.iter().filter(|link| link.kind == "comments") {
        let mut place = (0, 0);
        for record in records(&package.bytes(&link.target)?) {
            match record.kind {
                START_OF_COMMENT => place = (record.u32(4), record.u32(12)),
                COMMENT_TEXT => grid.add_comment(place, &text(record, 1)),
                _ => {}
            }
        }
    }
    Ok(())
}
