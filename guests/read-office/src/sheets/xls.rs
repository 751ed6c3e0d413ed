//! XLS. Styles, comments and text boxes are read from its records (MS-XLS), in Excel 97 and later.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use calamine::{Data, DataRef, Reader, SheetVisible, Xls, XlsError, XlsOptions};
use lazaret_reading::{Kind, Part, Request, Unread};

use super::Grid;
use super::binary::{Record, Styles};

const FORMULA: u16 = 0x06;
const END: u16 = 0x0a;
const NOTE: u16 = 0x1c;
const FONT: u16 = 0x31;
const CONTINUE: u16 = 0x3c;
const OBJECT: u16 = 0x5d;
const SHEET: u16 = 0x85;
const NUMBERS: u16 = 0xbd;
const STYLE: u16 = 0xe0;
const SHARED_TEXT: u16 = 0xfd;
const OBJECT_TEXT: u16 = 0x1b6;
const NUMBER: u16 = 0x203;
const SHORT_NUMBER: u16 = 0x27e;
const FORMAT: u16 = 0x41e;
const START: u16 = 0x809;

pub(crate) fn read(bytes: &[u8], request: &Request) -> Result<Part, Unread> {
    let unread = |error| match error {
        XlsError::Password => Unread::Encrypted,
        XlsError::CellLimitExceeded { .. } => Unread::TooManyCells,
        _ => Unread::Corrupt,
    };
    let mut options = XlsOptions::default();
    options.max_cells = request.max_cells.try_into().unwrap_or(usize::MAX);
    let mut workbook = Xls::new_with_options(Cursor::new(bytes), options).map_err(unread)?;
    let stream = workbook_stream(bytes).unwrap_or_default();
    let (mut grid, (mut styles, starts)) = (Grid::new(request.max_cells), globals(&stream));
    for sheet in workbook.sheets_metadata().to_vec() {
        grid.start_sheet(&sheet.name, sheet.visible != SheetVisible::Visible);
        let records = starts.get(&sheet.name).and_then(|start| stream.get(*start..));
        read_sheet(records.unwrap_or_default(), &mut styles, &mut grid);
        let range = workbook.worksheet_range(&sheet.name).map_err(unread)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            let value = match value {
                Data::Float(number) => DataRef::Float(*number),
                Data::Int(number) => DataRef::Int(*number),
                Data::DateTime(moment) => DataRef::DateTime(*moment),
                Data::Bool(is_true) => DataRef::Bool(*is_true),
                _ => DataRef::String(value.to_string()),
            };
            let place = (top + row as u32, left + column as u32);
            styles.of_cell(place).write(&mut grid, place, &value)?;
        }
    }
    Ok(grid.finish(Kind::Xls))
}

/// Older versions have another name for it.
fn workbook_stream(bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut file, mut stream) = (cfb::CompoundFile::open(Cursor::new(bytes)).ok()?, Vec::new());
    file.open_stream("Workbook").ok()?.take(bytes.len() as u64).read_to_end(&mut stream).ok()?;
    Some(stream)
}

/// The records up to the end of the part that starts here, without those of the charts inside it.
fn records(mut stream: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let mut depth = 0;
    let all = std::iter::from_fn(move || {
        let (&[kind_low, kind_high, low, high], rest) = stream.split_first_chunk()?;
        let data;
        (data, stream) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        let kind = u16::from_le_bytes([kind_low, kind_high]);
        depth += i32::from(kind == START) - i32::from(kind == END);
        (depth > 0).then_some((depth, Record { kind, data }))
    });
    all.filter(|(depth, _)| *depth == 1).map(|(_, record)| record)
}

/// A flag at `at` says whether the characters after it take two bytes or one.
fn text(record: Record<'_>, at: usize, length: usize) -> String {
    match record.u16(at) & 1 {
        1 => record.utf16(at + 1, length),
        _ => record.after(at + 1).iter().take(length).map(|byte| char::from(*byte)).collect(),
    }
}

/// The workbook's styles, and where each sheet starts.
fn globals(stream: &[u8]) -> (Styles, BTreeMap<String, usize>) {
    let (mut styles, mut starts) = (Styles::default(), BTreeMap::new());
    let short_text =
        |record: Record<'_>, at| text(record, at + 1, usize::from(record.u16(at) as u8));
    for record in records(stream) {
        match record.kind {
            FONT => styles.add_font(record.u16(2), &short_text(record, 14)),
            FORMAT => {
                _ = styles.formats.insert(record.u16(0), text(record, 4, record.u16(2).into()))
            }
            // No font has the number 4.
            STYLE => styles.add_style(record.u16(0) - u16::from(record.u16(0) > 4), record.u16(2)),
            SHEET => _ = starts.insert(short_text(record, 6), record.u32(0) as usize),
            _ => {}
        }
    }
    (styles, starts)
}

fn read_sheet(stream: &[u8], styles: &mut Styles, grid: &mut Grid) {
    const COMMENT: u16 = 0x19;
    styles.by_cell.clear();
    let (mut records, mut object, mut comments) =
        (records(stream).peekable(), (0, 0), BTreeMap::new());
    while let Some(record) = records.next() {
        let (row, column) = (record.u16(0).into(), record.u16(2).into());
        match record.kind {
            NUMBER | SHORT_NUMBER | FORMULA | SHARED_TEXT => {
                _ = styles.by_cell.insert((row, column), record.u16(4).into())
            }
            NUMBERS => {
                let cells = (column..).zip(record.after(4).as_chunks::<6>().0);
                styles.by_cell.extend(cells.map(|(column, it)| {
                    ((row, column), u16::from_le_bytes([it[0], it[1]]).into())
                }));
            }
            OBJECT => object = (record.u16(4), record.u16(6)),
            OBJECT_TEXT => {
                let (mut whole, mut left) = (String::new(), usize::from(record.u16(10)));
                while let Some(more) = records.next_if(|next| left > 0 && next.kind == CONTINUE) {
                    let piece = text(more, 0, left);
                    left = left.saturating_sub(piece.encode_utf16().count());
                    whole.push_str(&piece);
                }
                match object {
                    (COMMENT, id) => _ = comments.insert(id, whole),
                    _ => grid.add_text_box(&whole),
                }
            }
            NOTE => grid
                .add_comment((row, column), &comments.remove(&record.u16(6)).unwrap_or_default()),
            _ => {}
        }
    }
}
