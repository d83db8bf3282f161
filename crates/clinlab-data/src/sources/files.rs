//! A user's own files.

use clinlab_runs::{Cache, Observer};
use clinlab_spec::{Component, Error, InputPath, Problem, Result};
use clinlab_table::BadRows;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    ColumnChoice, Columns, Corpus, Example, ExampleSchema, Layout, Linker, Links, Source, TargetKind,
    ids::{IdInterner, Spellings},
    notes::{attach_labels, check_patient_headings, check_split_files},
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
    /// The linker.json that `data link` wrote beside these files. It links the keywords of further test sets, and the
    /// model keeps it for `predict` and `evaluate`.
    linker: Option<InputPath>,
    /// What becomes of patients' ids that differ only in case, spaces or leading zeros.
    #[serde(default)]
    id_spellings: Spellings,
    #[serde(flatten)]
    layout: Layout,
}

impl Component for Files {
    const NAME: &'static str = "files";
    const VERSION: u32 = 2;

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
        Layout { columns, likely_columns: given, shares_columns: true, ..self.layout.clone() }
    }

    fn unify_patients(&self, examples: Vec<&mut Example>) -> Result<()> {
        let is_mapped = self
            .layout
            .columns
            .as_ref()
            .is_some_and(|columns| matches!(columns.patient, Some(ColumnChoice::Name(_))));
        if is_mapped && examples.iter().all(|example| example.patient.is_none()) {
            return Err(Error::input(
                "no row gives a patient in the column that `data.columns.patient` names",
            )
            .help("correct the name, or remove the key"));
        }
        let mut patients = IdInterner::new(self.id_spellings);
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
    let (mut first_with, mut shared) = (HashMap::default(), BadRows::default());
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
    fn load(&self, schema: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        let (layout, wanted) = match self.label_file {
            Some(_) => (self.layout_beside_labels(), ExampleSchema::TEXT),
            None => (self.layout.clone(), schema),
        };
        let paths = [self.path.as_ref().or(self.train.as_ref()), self.valid.as_ref(), self.test.as_ref()];
        let (mut corpus, mut flow) = (Corpus::default(), Vec::new());
        let mut patient_headings = Vec::new();
        for (examples, path) in corpus.splits_mut().into_iter().zip(paths) {
            let Some(path) = path else { continue };
            let rows = layout.file_rows(path, None, wanted, observer)?;
            *examples = rows.examples;
            patient_headings.extend(rows.patient_heading);
        }
        check_patient_headings(&patient_headings)?;
        if let Some(path) = &self.label_file {
            refuse_shared_ids(&corpus)?;
            let mut notes: Vec<_> = corpus.splits_mut().into_iter().flatten().collect();
            flow.push(attach_labels(&mut notes, path, &layout, schema, observer)?);
        }
        if self.path.is_none() {
            check_split_files(&corpus)?;
        }
        if let Some(path) = &self.unlabelled {
            let layout =
                Layout { encoding: layout.encoding.clone(), quotes: layout.quotes, ..Layout::default() };
            corpus.unlabelled = layout.following(&self.layout, ExampleSchema::TEXT).read_path(
                path,
                None,
                ExampleSchema::TEXT,
                observer,
            )?;
        }
        let Corpus { train, valid, test, unlabelled, .. } = &mut corpus;
        self.unify_patients([train, valid, test, unlabelled].into_iter().flatten().collect())?;
        for (rows, path) in corpus.splits_mut().into_iter().zip(paths) {
            flow.extend(path.map(|path| layout.tidy(rows, path, schema)).transpose()?);
        }
        Ok(Corpus { flow, ..corpus })
    }

    fn link(
        &self,
        _: &mut Corpus,
        further: &mut [(String, Vec<Example>)],
        _: &Cache,
        observer: &dyn Observer,
    ) -> Result<Option<(Linker, Option<Links>)>> {
        let Some(path) = &self.linker else { return Ok(None) };
        let linker = Linker::open(path)?;
        // The splits were linked when they were written, and their links may have been corrected since.
        for (_, examples) in further {
            linker.link(examples, observer)?;
        }
        Ok(Some((linker, None)))
    }

    fn gives(&self, schema: ExampleSchema) -> bool {
        !matches!(schema.target, TargetKind::Text | TargetKind::Spans) || self.label_file.is_none()
    }

    fn default_split(&self) -> Option<&'static str> {
        self.path.as_ref().map(|_| self.layout.default_split())
    }

    fn layout(&self) -> Layout {
        self.layout.clone()
    }
}
