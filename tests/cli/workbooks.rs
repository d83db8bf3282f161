//! Excel workbooks, and what Excel does to cells.

use std::io::Write;

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet};

use crate::{
    formats::{examples, notes, refuses, with_twin},
    project::Project,
};

/// A sheet whose header is in its fourth row, below a title.
pub fn sheet(name: &str, notes: &[[String; 3]]) -> Worksheet {
    let mut sheet = Worksheet::new();
    sheet.set_name(name).unwrap().merge_range(0, 0, 0, 3, "Notes of the ward", &Format::new()).unwrap();
    sheet.write_row(3, 1, ["Note ID", "Report", "Class"]).unwrap();
    sheet.write_row_matrix(4, 1, notes).unwrap();
    sheet
}

pub fn save(project: &Project, sheets: impl IntoIterator<Item = Worksheet>) {
    let (mut book, mut cover) = (Workbook::new(), Worksheet::new());
    cover.set_name("About").unwrap().write(0, 0, "Invented notes").unwrap();
    for sheet in [cover].into_iter().chain(sheets) {
        book.push_worksheet(sheet);
    }
    book.save(project.path("book.xlsx")).unwrap();
}

const COLUMNS: &str = "columns = { id = 'note id', text = 'Report', labels = 'Class' }";

#[test]
fn sheets_with_titles_are_their_twins() {
    let (project, twin) = with_twin();
    let mut far = sheet("Test", &notes()[48..]);
    far.write(10, 16_383, "a stray remark").unwrap();
    save(&project, [sheet("Train", &notes()[..48]), far]);
    let both = format!("train = 'book.xlsx'\ntest = 'book.xlsx'\n{COLUMNS}");
    refuses(&project, &both, &["any of 2 sheets", "`data.sheet", "`Train` or `Test`"]);
    refuses(&project, &format!("{both}\nsheet = 'Notes'"), &["no sheet is named `Notes`"]);
    assert_eq!(examples(&project, &format!("{both}\nsheets = {{ train = 'train', test = 'Test' }}")), twin);
    let run = project.run("spec.toml").1;
    let predict = |arguments: &str| project.clinlab(&format!("predict {run} {arguments}"));
    predict("book.xlsx").says(2, &["`--sheet NAME`"]);
    assert_eq!(predict("book.xlsx --sheet Test").lines(), predict("test.jsonl").lines());
}

#[test]
fn dates_and_merged_cells_are_read_as_they_are_shown() {
    let (project, mut notes) = (Project::new(), sheet("Notes", &notes()));
    let date = Format::new().set_num_format("dd/mm/yyyy");
    notes.write_with_format(4, 1, ExcelDateTime::from_ymd(2020, 3, 4).unwrap(), &date).unwrap();
    notes.write(5, 1, 1001).unwrap().merge_range(6, 3, 7, 3, "liver", &Format::new()).unwrap();
    save(&project, [notes]);
    let found = examples(&project, &format!("path = 'book.xlsx'\n{COLUMNS}"));
    assert_eq!([&found[0]["id"], &found[1]["id"]], ["1001", "2020-03-04"]);
    assert_eq!([&found[2]["label"], &found[3]["label"]], ["liver", "liver"]);
}

#[test]
fn what_excel_has_changed_is_refused_with_the_cause() {
    let project = Project::new();
    let date = Format::new().set_num_format("d-mmm");
    type Change<'a> = &'a dyn Fn(&mut Worksheet);
    let changes: [(Change, &str); 4] = [
        (
            &|sheet| _ = sheet.write(6, 3, 38.9).unwrap(),
            "into a number, which cannot tell the codes 038.90 and 38.9 apart",
        ),
        (&|sheet| _ = sheet.write_with_format(6, 3, 43_832, &date).unwrap(), "into a date"),
        (&|sheet| _ = sheet.write(6, 1, 1.234_567_890_123_45e17).unwrap(), "keeps 15 digits"),
        (
            &|sheet| _ = sheet.write_formula(6, 2, "=-fever").unwrap().set_formula_result(6, 2, "#NAME?"),
            "holds an error",
        ),
    ];
    for (change, phrase) in changes {
        let mut notes = sheet("Notes", &notes());
        change(&mut notes);
        save(&project, [notes]);
        refuses(&project, &format!("path = 'book.xlsx'\n{COLUMNS}"), &["sheet `Notes`, row 7", phrase]);
    }
    project.write("old.xls", "");
    refuses(&project, "path = 'old.xls'", &["save it as .xlsx"]);
    project.write("book.xlsx", "text,label\n");
    refuses(&project, "path = 'book.xlsx'", &["not an .xlsx workbook"]);
}

#[test]
fn a_workbook_that_expands_enormously_is_refused_even_if_it_states_a_small_size() {
    let project = Project::new();
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    archive.start_file("xl/sharedStrings.xml", options).unwrap();
    let block = vec![b' '; 1 << 20];
    (0..1025).for_each(|_| archive.write_all(&block).unwrap());
    let mut bytes = archive.finish().unwrap().into_inner();
    project.write("book.xlsx", &bytes);
    refuses(&project, "path = 'book.xlsx'", &["expands to over 1 GiB"]);

    let size = (1025u32 << 20).to_le_bytes();
    while let Some(at) = bytes.windows(4).position(|it| it == size) {
        bytes[at..at + 4].copy_from_slice(&1000u32.to_le_bytes());
    }
    project.write("book.xlsx", &bytes);
    refuses(&project, "path = 'book.xlsx'", &["book.xlsx"]);
}
