//! Guesses which columns of a table are the text, the labels and the ids, and so what the task is.

use std::collections::{HashMap, HashSet};

use clinlab_data::{
    headings::{may_name_split, names_patient},
    outcome, part_named,
};
use clinlab_spec::{Result, one_of};
use clinlab_table::is_missing;

use super::{
    draft::{Draft, Task},
    grid::{Grid, GridColumn},
};

const LABEL_HEADINGS: [&str; 7] = ["label", "labels", "target", "class", "y", "outcome", "category"];
const LABEL_WORDS: [&str; 14] = [
    "label", "class", "categor", "specialt", "icd", "code", "diagnos", "outcome", "readmi", "mortal", "died",
    "decision", "target", "topic",
];
/// What describes the patient is seldom what is to be predicted.
const DEMOGRAPHICS: [&str; 8] =
    ["sex", "gender", "age", "race", "ethnicity", "insurance", "site", "synthetic"];

impl GridColumn {
    fn heading(&self) -> String {
        self.name.to_string().to_lowercase()
    }

    fn distinct(&self) -> usize {
        self.present().collect::<HashSet<_>>().len()
    }

    fn mean_length(&self) -> usize {
        self.present().map(|text| text.chars().count()).sum::<usize>() / self.values.len()
    }

    fn is_unique(&self) -> bool {
        self.distinct() == self.values.len()
    }

    fn is_flag(&self) -> bool {
        self.distinct() >= 2 && self.present().all(|text| outcome(text).is_some())
    }

    fn is_split(&self) -> bool {
        may_name_split(&self.heading()) && self.present().all(|text| part_named(Some(text)).is_some())
    }

    fn is_named_as_id(&self) -> bool {
        let name = self.name.to_string();
        (self.heading().rsplit([' ', '_', '-']).next() == Some("id")
            || name.ends_with("ID")
            || name.ends_with("Id"))
            && !names_patient(&name)
    }

    fn holds(&self, mark: char) -> bool {
        self.present().any(|text| text.contains(mark))
    }

    /// How likely the column is to hold the labels, from 1, or 0 if it cannot.
    fn likelihood_of_labels(&self) -> u8 {
        let (heading, distinct) = (self.heading(), self.distinct());
        let is_numeric = self.present().all(|text| text.parse::<f64>().is_ok());
        let is_index = self
            .present()
            .zip(0..)
            .all(|(text, row)| text == row.to_string() || text == (row + 1).to_string());
        match () {
            () if distinct < 2 || self.mean_length() > 300 || is_index => 0,
            () if LABEL_HEADINGS.contains(&heading.as_str()) => 6,
            () if self.is_named_as_id() || self.is_split() || names_patient(&self.name.to_string()) => 0,
            () if LABEL_WORDS.iter().any(|word| heading.contains(word)) => 5,
            () if DEMOGRAPHICS.contains(&heading.as_str()) => 1,
            () if distinct <= (self.values.len() / 5).max(2) => 4,
            () if self.values.iter().any(|value| value.is_list) || self.holds(';') => 3,
            () if is_numeric || distinct < self.values.len() => 2,
            () => 0,
        }
    }
}

/// How many rows have the `key` of an earlier row and another `value`.
fn conflicts(key: &GridColumn, value: &GridColumn) -> usize {
    let mut first = HashMap::new();
    let rows = key.values.iter().zip(&value.values).filter(|(key, _)| !key.text.is_empty());
    rows.filter(|(key, value)| *first.entry(&key.text).or_insert(&value.text) != &value.text).count()
}

fn multilabel_task(labels: &GridColumn) -> Task {
    let coded = labels.present().filter(|text| text.contains(|letter: char| letter.is_ascii_digit())).count();
    if 2 * coded > labels.present().count() && labels.mean_length() >= 3 {
        Task::Coding
    } else {
        Task::Multilabel
    }
}

/// Guesses the task from one column of labels, of which an example has several rows if `is_repeated`.
fn guess_task(labels: &GridColumn, is_repeated: bool, draft: &mut Draft) {
    let (name, distinct) = (&labels.name, labels.distinct());
    let numbers: Option<Vec<f64>> = labels.present().map(|text| text.parse().ok()).collect();
    let is_named_as_class =
        ["icd", "code", "class", "categor"].iter().any(|word| labels.heading().contains(word));
    let is_quantity = !is_named_as_class
        && numbers.is_some_and(|all| distinct > 30 || all.iter().any(|it| it.fract() != 0.0));
    let is_list = labels.values.iter().any(|value| value.is_list || value.text.starts_with('['));
    let are_codes = multilabel_task(labels) == Task::Coding;
    let separator = [';', '|', ',', ' '].into_iter().find(|&mark| {
        let divides_codes =
            || labels.present().flat_map(|text| text.split(mark)).all(|part| part.trim().len() <= 8);
        labels.holds(mark) && (matches!(mark, ';' | '|') || (are_codes && divides_codes()))
    });
    let blanks = labels.values.len() - labels.present().count();
    if is_list || separator.is_some() || is_repeated {
        let reason = if is_repeated {
            "One note has rows with different labels."
        } else {
            "A cell may hold several labels."
        };
        draft.set_task(multilabel_task(labels), reason);
        match separator.filter(|_| !is_list) {
            Some(mark) => {
                draft.set("label_separator", mark, format!("This separates the labels in `{name}`."))
            }
            None if !is_list => draft.set(
                "label_separator",
                ";",
                "No cell contains this separator, so each cell is one label.",
            ),
            None => {}
        }
        if labels.values.iter().all(|value| value.text.is_empty() || !is_missing(&value.text)) {
            return;
        }
    } else if labels.is_flag() {
        draft.set_task(Task::Binary, format!("Column `{name}` says yes or no."));
    } else if is_quantity {
        draft.set_task(Task::Regression, format!("Column `{name}` has {distinct} different numbers."));
    } else {
        draft.set_task(
            Task::Multiclass,
            format!("Column `{name}` has one of {distinct} classes in each row."),
        );
    }
    if blanks > 0 {
        draft.set("blank_labels", "drop", format!("{blanks} rows have no label, and are left out."));
    }
}

/// Chooses the labels among `others`, and gives their column unless each label has one of its own.
fn guess_labels<'a>(
    grid: &Grid,
    others: &[&'a GridColumn],
    prefix: &str,
    draft: &mut Draft,
) -> Result<Option<&'a GridColumn>> {
    let key = format!("{prefix}columns.labels");
    let mut candidates: Vec<_> =
        others.iter().map(|&column| (column.likelihood_of_labels(), column)).filter(|it| it.0 > 0).collect();
    candidates.sort_by_key(|(likelihood, _)| *likelihood);
    let flags: Vec<_> =
        others.iter().filter(|column| column.is_flag() && column.likelihood_of_labels() > 1).collect();
    let Some((likelihood, best)) = candidates.pop() else {
        return Err(grid.place.error(
            "no column looks like labels",
            "name a table that has a column of labels beside the text",
        ));
    };
    if flags.len() >= 2 && (likelihood < 5 || (likelihood == 5 && best.is_flag() && flags.len() >= 3)) {
        let names: Vec<_> = flags.iter().map(|column| &column.name).collect();
        draft.set(
            &key,
            names,
            "These columns say yes or no, so each is taken to be a label. Remove any column that is not a label.",
        );
        draft.set_task(Task::Multilabel, "Each label has a column of its own.");
        if flags.iter().any(|column| column.present().count() < column.values.len()) {
            draft.set("blank_labels", "drop", "Some of those cells are blank, and their rows are left out. Write \"keep\" if a blank means no.");
        }
        return Ok(None);
    }
    let reason = if likelihood >= 5 {
        "This column's heading suggests labels."
    } else {
        "This column's values look most like labels."
    };
    let alternatives = one_of(candidates.iter().rev().take(5).map(|(_, column)| column.name.to_string()));
    let reason = if alternatives.is_empty() {
        reason.into()
    } else {
        format!("{reason} The labels might instead be in {alternatives}.")
    };
    draft.set(&key, &best.name, reason);
    Ok(Some(best))
}

/// Sets the text and the patient, and gives the text's column, whether there is a patient's, and the other columns.
fn guess_text<'a>(grid: &'a Grid, draft: &mut Draft) -> (&'a GridColumn, bool, Vec<&'a GridColumn>) {
    grid.describe("", draft);
    let longest = grid.columns.iter().max_by_key(|column| (column.heading() == "text", column.mean_length()));
    let text = longest.expect("a grid has columns");
    let reason = format!(
        "The note's text: these cells have {} characters on average. To join several columns, give a list.",
        text.mean_length()
    );
    match text.values.iter().any(|value| value.is_list) {
        true => draft.set("columns.text", [&text.name], reason),
        false => draft.set("columns.text", &text.name, reason),
    }
    let blanks = text.values.iter().filter(|value| value.text.is_empty()).count();
    if blanks > 0 {
        draft.set("blank_texts", "drop", format!("{blanks} rows have no text, and are left out."));
    }
    let patient =
        grid.columns.iter().find(|column| names_patient(&column.name.to_string()) && column.distinct() > 0);
    match patient {
        Some(patient) => draft.set("columns.patient", &patient.name, "This column's heading suggests a \
            patient id. Each patient's notes then stay in one split."),
        None => draft.remark("No column seems to name the patient. If one does, set `columns.patient`, or scores may be inflated."),
    }
    (text, patient.is_some(), grid.columns.iter().filter(|column| column.name != text.name).collect())
}

/// For a table of notes with their labels.
pub fn guess_table(grid: &Grid, draft: &mut Draft) -> Result<()> {
    let (text, has_patients, others) = guess_text(grid, draft);
    let own_id = others.iter().find(|column| column.heading() == "id");
    let id = own_id.or(others.iter().find(|column| column.is_named_as_id() && column.is_unique()));
    if let Some(id) = id {
        draft.set("columns.id", &id.name, "This column's heading suggests an id.");
    }
    let repeated_id = id.filter(|id| !id.is_unique());
    if let Some(id) = repeated_id {
        match conflicts(id, text) {
            0 => draft.set(
                "repeated_ids",
                "merge",
                "Rows that share an id have the same text, so each row is taken to give one of the note's labels.",
            ),
            _ => draft.set(
                "repeated_ids",
                "join",
                "Rows that share an id have different texts, which are taken to be parts of one note.",
            ),
        }
    }
    if others.iter().any(|column| column.heading() == "spans")
        && others.iter().all(|it| it.likelihood_of_labels() < 6)
    {
        draft.set_task(Task::Spans, "There is a column of spans, and no column of labels.");
        return Ok(());
    }
    let is_summary = |column: &&&GridColumn| {
        ["summary", "reference", "references"].contains(&column.heading().as_str()) && column.holds(' ')
    };
    if let Some(summary) =
        others.iter().find(is_summary).filter(|_| others.iter().all(|it| it.likelihood_of_labels() < 5))
    {
        draft.set_task(Task::TextToText, "There is a column of summaries, and no heading suggests labels.");
        draft.set(
            "columns.target",
            &summary.name,
            "The text that the model learns to generate from the note.",
        );
        let blanks = summary.values.iter().filter(|value| value.text.trim().is_empty()).count();
        if blanks > 0 {
            draft.set("blank_labels", "drop", format!("{blanks} rows have no summary, and are left out."));
        }
        return Ok(());
    }
    let Some(labels) = guess_labels(grid, &others, "", draft)? else { return Ok(()) };
    // A few such rows are noise in the labels, and no sign of another task.
    let copies = conflicts(text, labels);
    let is_filed_twice = !has_patients
        && repeated_id.is_none()
        && !labels.is_flag()
        && 20 * copies > text.values.len()
        && labels.present().any(|label| label.parse::<f64>().is_err() || labels.distinct() <= 30);
    if is_filed_twice {
        draft.set(
            "repeated_texts",
            "merge",
            format!("{copies} rows repeat a text under another label, so each text takes all its labels."),
        );
    }
    guess_task(labels, is_filed_twice || repeated_id.is_some_and(|id| conflicts(id, labels) > 0), draft);
    Ok(())
}

/// For a table of `labels`, beside a table or a folder of notes.
pub fn guess_label_file(notes: Option<&Grid>, labels: &Grid, draft: &mut Draft) -> Result<()> {
    const PREFIX: &str = "label_file_layout.";
    let id_among =
        |columns: &[&GridColumn]| columns.iter().position(|column| column.is_named_as_id()).unwrap_or(0);
    if let Some(notes) = notes {
        let (_, _, others) = guess_text(notes, draft);
        if let Some(id) = others.get(id_among(&others)) {
            draft.set("columns.id", &id.name, "This column matches the notes to their labels.");
        }
    }
    labels.describe(PREFIX, draft);
    let mut others: Vec<_> = labels.columns.iter().collect();
    let id = others.remove(id_among(&others));
    draft.set(
        &format!("{PREFIX}columns.id"),
        &id.name,
        "This column says which note each row of labels belongs to.",
    );
    if let Some(column) = guess_labels(labels, &others, PREFIX, draft)? {
        guess_task(column, conflicts(id, column) > 0, draft);
    }
    Ok(())
}
