//! A user's own files.

use clinlab_runs::Observer;
use clinlab_spec::{Component, Error, InputPath, Problem, Result};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Answer, Columns, Corpus, Example, Layout, Source,
    ids::{Roster, Spellings},
    notes::attach_labels,
    table::Tally,
};

/// Your own notes: one file that [split] divides, or a file for each split. Each is JSON Lines, CSV, TSV,
/// Parquet or Feather by its extension, gzipped or not, or else a folder of .txt notes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Files {
    /// All the examples, in place of `train`, `valid` and `test`.
    path: Option<InputPath>,
    /// The examples to learn from.
    train: Option<InputPath>,
    /// The examples that choose the epoch and the threshold.
    valid: Option<InputPath>,
    /// The examples that the chosen model is scored on.
    #[schemars(extend("x-evaluation-only" = true))]
    test: Option<InputPath>,
    /// More notes for the vocabulary and word vectors.
    unlabelled: Option<InputPath>,
    /// A table of ids and labels, if the notes' own files hold none. An id may have many rows.
    label_file: Option<InputPath>,
    /// What becomes of patients' ids that differ only in case, spaces or leading zeros.
    #[serde(default)]
    id_spellings: Spellings,
    #[serde(flatten)]
    layout: Layout,
}

impl Component for Files {
    const NAME: &'static str = "files";

    fn problems(&self) -> Vec<Problem> {
        [
            self.layout.problems(),
            split_problems(Self::NAME, &self.path, [&self.train, &self.valid, &self.test]),
        ]
        .concat()
    }
}

/// For the data `name`, which takes either one `path` or a file for each split.
pub(super) fn split_problems(
    name: &str,
    path: &Option<InputPath>,
    splits: [&Option<InputPath>; 3],
) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (key, own) in ["train", "valid", "test"].into_iter().zip(splits) {
        if path.is_some() && own.is_some() {
            let help = "remove one of them; a further test file belongs in [eval.sets]";
            problems.push(Problem::new(key, format!("data `{name}` has both `path` and `{key}`"), help));
        } else if path.is_none() && own.is_none() && key != "test" {
            let help = "name a file for each split, or one for all of them as `path`";
            problems.push(Problem::new(key, format!("data `{name}` needs `{key}`"), help));
        }
    }
    problems
}

impl Files {
    /// Notes and a label file share their ids, and either may give the patient and the split.
    fn layout_beside_labels(&self) -> Layout {
        let given = self.layout.columns.clone().unwrap_or_default();
        let id = given.id.clone().or(Some("id".into()));
        let columns = Some(Columns { id, patient: None, split: None, ..given.clone() });
        Layout { columns, likely_columns: given, ..self.layout.clone() }
    }

    fn unify_patients(&self, examples: Vec<&mut Example>) -> Result<()> {
        let is_mapped = self.layout.columns.as_ref().is_some_and(|columns| columns.patient.is_some());
        if is_mapped && examples.iter().all(|example| example.patient.is_none()) {
            return Err(Error::input(
                "no row gives a patient in the column that `data.columns.patient` names",
            )
            .help("correct the name, or remove the key"));
        }
        let mut patients = Roster::new(self.id_spellings);
        for Example { patient, place, .. } in examples {
            if let Some(patient) = patient {
                let number = patients.add(patient, place);
                patients.spelling(number).clone_into(patient);
            }
        }
        patients.check("patient")
    }
}

fn refuse_shared_ids(corpus: &Corpus) -> Result<()> {
    let (mut first_with, mut shared) = (HashMap::default(), Tally::default());
    for (split, notes) in corpus.splits() {
        for note in notes {
            let (other, place) = *first_with.entry(&note.id).or_insert((split, &note.place));
            if other != split {
                shared.add(&note.place, Some(place));
            }
        }
    }
    shared.refuse(
        "`label_file` cannot tell apart notes of two splits that have one id",
        "give each note an id of its own",
    )
}

impl Source for Files {
    fn load(&self, answer: Answer, observer: &dyn Observer) -> Result<Corpus> {
        let (layout, wanted) = match self.label_file {
            Some(_) => (self.layout_beside_labels(), Answer::Unknown),
            None => (self.layout.clone(), answer),
        };
        let paths = [self.path.as_ref().or(self.train.as_ref()), self.valid.as_ref(), self.test.as_ref()];
        let (mut corpus, mut flow) = (Corpus::default(), Vec::new());
        for (rows, path) in corpus.splits_mut().into_iter().zip(paths) {
            *rows = path.map_or(Ok(Vec::new()), |path| layout.rows_at(path, None, wanted, observer))?;
        }
        if let Some(path) = &self.label_file {
            refuse_shared_ids(&corpus)?;
            let mut notes: Vec<_> = corpus.splits_mut().into_iter().flatten().collect();
            flow.push(attach_labels(&mut notes, path, &layout, answer, observer)?);
        }
        if let Some(path) = &self.unlabelled {
            let layout = Layout { encoding: layout.encoding.clone(), ..Layout::default() };
            corpus.unlabelled = layout.following(&self.layout, Answer::Unknown).read_path(
                path,
                None,
                Answer::Unknown,
                observer,
            )?;
        }
        let Corpus { train, valid, test, unlabelled, .. } = &mut corpus;
        self.unify_patients([train, valid, test, unlabelled].into_iter().flatten().collect())?;
        for (rows, path) in corpus.splits_mut().into_iter().zip(paths) {
            flow.extend(path.map(|path| layout.tidy(rows, path, answer)).transpose()?);
        }
        Ok(Corpus { flow, ..corpus })
    }

    fn gives(&self, answer: Answer) -> bool {
        answer != Answer::Text || self.label_file.is_none()
    }

    fn usual_split(&self) -> Option<&'static str> {
        self.path.as_ref().map(|_| self.layout.usual_split())
    }

    fn layout(&self) -> Layout {
        self.layout.clone()
    }
}
