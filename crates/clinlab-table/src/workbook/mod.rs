//! Excel workbooks, through calamine.

mod sheet;
mod value;

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::Path,
};

use calamine::{Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use clinlab_spec::{AtPath, Error, Result, one_of};
use sheet::{Row, SheetRows};

use crate::{
    Cell, Column, LARGEST_ROW, Place,
    heading::is_among,
    request::{MOST_TITLE_ROWS, Positions, Request, Visit, numbered_headings},
    text::LARGEST_FILE,
};

type Workbook = Xlsx<BufReader<File>>;

fn too_large(file: &Place) -> Error {
    file.error(
        "the workbook expands to over 1 GiB, the limit",
        "save the sheet as CSV, or divide the workbook",
    )
}

/// Refuses a workbook that expands past the limit. The sizes that its archive states may be untrue, so they only make
/// a refusal quicker.
fn check_size(archive: &File, file: &Place) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(archive)).map_err(|_| {
        file.error(
            "it is not an .xlsx workbook, or it has a password",
            "save it again as .xlsx, with no password",
        )
    })?;
    if archive.decompressed_size().is_some_and(|size| size > LARGEST_FILE as u128) {
        return Err(too_large(file));
    }
    let mut room = LARGEST_FILE as u64;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(|cause| file.unreadable(cause))?;
        let size =
            io::copy(&mut member.take(room + 1), &mut io::sink()).map_err(|cause| file.unreadable(cause))?;
        room = room.checked_sub(size).ok_or_else(|| too_large(file))?;
    }
    Ok(())
}

fn open(mut archive: File, file: &Place) -> Result<Workbook> {
    check_size(&archive, file)?;
    archive.rewind().map_err(|cause| file.unreadable(cause))?;
    Xlsx::new(BufReader::new(archive)).map_err(|cause| unreadable(file, &cause))
}

/// The library's message may quote a cell.
fn unreadable(place: &Place, cause: &XlsxError) -> Error {
    match cause {
        XlsxError::Io(cause) => place.unreadable(cause),
        _ => place.unreadable("the workbook's XML is not as Excel writes it"),
    }
}

/// The sheets of cells, with the hidden ones only if asked for.
fn sheets(workbook: &Workbook, with_hidden: bool) -> Vec<String> {
    let all = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    all.filter(|sheet| with_hidden || sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect()
}

/// The names of the visible sheets of the workbook at `path`.
pub fn sheet_names(path: &Path) -> Result<Vec<String>> {
    Ok(sheets(&open(File::open(path).reading(path)?, &Place::file(path.display()))?, false))
}

/// The first rows that are not blank, among which a header would be.
fn first_rows(rows: &mut SheetRows) -> Result<Vec<Row>> {
    std::iter::from_fn(|| rows.next().transpose()).take(MOST_TITLE_ROWS + 1).collect()
}

fn find_header(rows: &[Row], columns: &[Column]) -> Option<usize> {
    rows.iter().map(Row::texts).position(|headings| columns.iter().all(|column| column.is_in(&headings)))
}

/// The sheet that an option names, or else the only one that can be meant.
fn choose_sheet(workbook: &mut Workbook, request: &Request) -> Result<String> {
    let Request { file, options, .. } = *request;
    let choose = |names: &[String]| match options.set_in.how("sheet", "\"NAME\"") {
        Some(how) => format!("{how}, with {}", one_of(names)),
        None => "save the sheet that is meant as a workbook of its own".into(),
    };
    if let Some(given) = &options.sheet {
        let names = sheets(workbook, true);
        let found =
            names.iter().find(|name| *name == given).or(names.iter().find(|name| is_among(name, &[given])));
        return found
            .cloned()
            .ok_or_else(|| file.error(format!("no sheet is named `{given}`"), choose(&names)));
    }
    let (mut names, mut filled) = (sheets(workbook, false), Vec::new());
    if names.len() == 1 {
        return Ok(names.remove(0));
    }
    for name in names {
        let rows = first_rows(&mut SheetRows::open(workbook, &name, file)?)?;
        filled.extend((!rows.is_empty()).then_some((name, rows)));
    }
    let having = |columns: &Vec<Column>| -> Vec<_> {
        filled
            .iter()
            .filter(|(_, rows)| find_header(rows, columns).is_some())
            .map(|(name, _)| name.clone())
            .collect()
    };
    let tests = if request.has_header() { request.header_tests() } else { Vec::new() };
    let fitting = tests.iter().map(having).find(|names| !names.is_empty());
    match &fitting.unwrap_or_else(|| filled.iter().map(|(name, _)| name.clone()).collect())[..] {
        [] => Err(file.error("every sheet is empty", "name a workbook with at least one row")),
        [name] => Ok(name.clone()),
        names => {
            Err(file
                .error(format!("any of {} sheets may be the one that is meant", names.len()), choose(names)))
        }
    }
}

/// The columns of one sheet.
struct Header {
    headings: Vec<String>,
    positions: Positions,
}

impl Header {
    fn new(headings: Vec<String>, request: &Request, place: &Place) -> Result<Self> {
        Ok(Self { positions: request.positions(&headings, place)?, headings })
    }

    /// Whether `row` is the header again, as a report repeats it on each page.
    fn is_repeated_in(&self, row: &Row) -> bool {
        let mut read = self.positions.columns.iter().flatten();
        read.all(|&index| row.get(index).text() == self.headings[index])
    }

    fn visit(&self, row: &Row, request: &Request, place: Place, visit: Visit) -> Result<()> {
        let cell = |(index, column): (&Option<usize>, &Column)| {
            index.map_or(Ok(Cell::Absent), |index| row.get(index).cell(column, &self.headings[index], &place))
        };
        let cells = self.positions.columns.iter().zip(request.columns).map(cell).collect::<Result<_>>()?;
        let mut extra = Vec::new();
        for &index in &self.positions.extra {
            let (heading, value) = (self.headings[index].as_str(), row.get(index));
            extra.push((
                heading,
                value.cell(&Column::optional(&[]), heading, &place).unwrap_or(Cell::Nested("")),
            ));
        }
        visit(place, cells, &extra)
    }
}

pub(crate) fn read(archive: File, request: &Request, visit: Visit) -> Result<()> {
    let mut workbook = open(archive, request.file)?;
    let name = choose_sheet(&mut workbook, request)?;
    let sheet = Place::file(format!("{}, sheet `{name}`", request.file));
    let mut rows = SheetRows::open(&mut workbook, &name, &sheet)?;
    let mut first = first_rows(&mut rows)?;
    let (mut header, mut last_number) = if request.has_header() {
        let found = request.header_tests().iter().find_map(|test| find_header(&first, test));
        let row =
            first.drain(..=found.ok_or_else(|| request.no_header(&sheet))?).next_back().unwrap_or_default();
        (Header::new(row.texts(), request, &sheet.at(row.number, 0))?, row.number)
    } else {
        let Some(row) = first.first() else { return Ok(()) };
        let (width, place) = (first.iter().map(Row::width).max().unwrap_or(0), sheet.at(row.number, 0));
        let header = Header::new(numbered_headings(width), request, &place)?;
        request.check_first_row(&row.texts(), &header.positions, &place)?;
        (header, row.number - 1)
    };
    // One stored string may be the value of any number of cells.
    let mut room = LARGEST_FILE;
    for row in first.into_iter().map(Ok).chain(std::iter::from_fn(|| rows.next().transpose())) {
        let row = row?;
        let place = sheet.at(row.number, 0);
        if row.size() > LARGEST_ROW {
            return Err(place.too_large());
        }
        room = room.checked_sub(row.size()).ok_or_else(|| too_large(request.file))?;
        let skipped = std::mem::replace(&mut last_number, row.number) + 1..row.number;
        for number in skipped.filter(|_| request.keeps_blank_rows) {
            header.visit(&Row::default(), request, sheet.at(number, 0), visit)?;
        }
        if request.is_raw() {
            header = Header::new(numbered_headings(row.width()), request, &place)?;
        }
        if !(request.has_header() && header.is_repeated_in(&row)) {
            header.visit(&row, request, place, visit)?;
        }
    }
    Ok(())
}
