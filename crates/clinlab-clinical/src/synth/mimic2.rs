//! A file shaped like MIMIC-II's discharge summaries, and its codes' titles.

use clinlab_spec::Result;
use clinlab_text::invented_word;

use super::{
    Simulation, SyntheticStays,
    notes::{NoteCategory, NoteWriter},
    population::Code,
    sheet::Folder,
};

pub(super) fn write(stays: SyntheticStays, options: &Simulation, folder: &Folder) -> Result<()> {
    let options = &Simulation { notes_per_stay: 0, ..*options };
    let writer = NoteWriter::new(options);
    let mut sheet =
        folder.sheet("MIMIC_RAW_DSUMS", "subject_id|hadm_id|charttime|category|title|icd9_codes|text")?;
    for stay in stays {
        let stay = stay?;
        let diagnoses: Vec<_> =
            stay.codes.iter().map(|code| code.dotted()).filter(|it| !it.1).map(|it| it.0).collect();
        let summary = writer.notes(&stay).into_iter().find(|note| note.genre == NoteCategory::Summary);
        let text = summary.map(|note| note.text.replace('\n', "[NEWLINE]")).unwrap_or_default();
        let [codes, text] = [diagnoses.join(","), text].map(|cell| format!("\"{cell}\""));
        sheet.row(&[
            &stay.patient,
            &(stay.number + 1),
            &stay.discharged,
            &"DISCHARGE_SUMMARY",
            &"",
            &codes,
            &text,
        ])?;
    }
    let title = |code: Code| format!("{}\tSimulated {}\n", code.dotted().0, invented_word(code.0, "itis"));
    folder.write("ICD9_descriptions", &Code::all(options).map(title).collect::<String>())?;
    sheet.close()
}
