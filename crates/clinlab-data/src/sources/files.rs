//! A user's own files.

use clinlab_runs::{Cache, Observer};
use clinlab_spec::{Component, Error, InputPath, InputPaths, Problem, Result};
use clinlab_table::BadRows;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Paths;
use crate::{
    ColumnChoice, Corpus, Example, ExampleSchema, FeatureColumns, Layout, Linker, Links, Source, TargetKind,
    ids::{IdInterner, Spellings},
    notes::check_patient_headings,
};

/// The sheet of each split, where one workbook holds several.
#[derive(Default, Deserialize, JsonSchema)]
struct Sheets {
    /// The sheet that holds the training split.
    train: Option<String>,
    /// The sheet that holds the validation split.
    valid: Option<String>,
    /// The sheet that holds the test split.
    #[schemars(extend("x-evaluation-only" = true))]
    test: Option<String>,
}

/// Your own notes, in files. Give one set of files for [split] to divide, or give files for each split. A file is read
/// as JSON, CSV, TSV, Excel, Parquet or Arrow according to its extension, and may be compressed. A path may also be a
/// folder of such files, or a folder with one note in each file.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Files {
    #[serde(flatten)]
    paths: Paths,
    /// Unlabelled notes, which add text for the vocabulary and the word vectors.
    unlabelled: Option<InputPaths>,
    /// A table of ids and labels, for notes whose own files hold no labels. An id may have many rows.
    label_file: Option<InputPaths>,
    /// A table of ids and labels for the `train` files only.
    train_label_file: Option<InputPaths>,
    /// A table of ids and labels for the `valid` files only.
    valid_label_file: Option<InputPaths>,
    /// A table of ids and labels for the `test` files only.
    #[schemars(extend("x-evaluation-only" = true))]
    test_label_file: Option<InputPaths>,
    /// The Excel sheet of each split. Use this instead of `sheet` if the splits are in different sheets.
    sheets: Option<Sheets>,
    /// The linker.json that `clinlab data link` wrote beside these files. It links the keywords of evaluation sets to
    /// the knowledge graph, and the model keeps a copy for `predict` and `evaluate`.
    linker: Option<InputPath>,
    /// What to do with patient ids that differ only in case, spaces or leading zeros.
    #[serde(default)]
    id_spellings: Spellings,
    #[serde(flatten)]
    layout: Layout,
}

impl Component for Files {
    const NAME: &'static str = "files";
    const VERSION: u32 = 2;

    fn problems(&self) -> Vec<Problem> {
        let mut problems = [self.layout.problems(), self.paths.problems(Self::NAME)].concat();
        let splits =
            ["train", "valid", "test"].into_iter().zip(self.paths.splits()).zip(self.own_label_files());
        for ((split, _), _) in splits.filter(|((_, notes), labels)| notes.is_none() && labels.is_some()) {
            let message = format!("`data.{split}_label_file` is set, and `data.{split}` is not");
            problems.push(Problem::new(
                format!("{split}_label_file"),
                message,
                "name that split's notes, or remove it",
            ));
        }
        problems
    }
}

impl Files {
    fn own_label_files(&self) -> [Option<&InputPaths>; 3] {
        [&self.train_label_file, &self.valid_label_file, &self.test_label_file].map(Option::as_ref)
    }

    /// How to read the notes of the split with this number.
    fn layout_of(&self, split: usize, shared: &Layout) -> Layout {
        let mut layout = shared.clone();
        let sheet = self
            .sheets
            .as_ref()
            .and_then(|sheets| [&sheets.train, &sheets.valid, &sheets.test][split].clone());
        layout.table.sheet = sheet.or(layout.table.sheet);
        layout
    }

    /// Gives each split the labels of its own label file, or else of the one that the splits share.
    fn attach_labels(
        &self,
        corpus: &mut Corpus,
        layout: &Layout,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (mut flow, mut sharing) = (Vec::new(), Vec::new());
        for (notes, own) in corpus.splits_mut().into_iter().zip(self.own_label_files()) {
            match own {
                Some(own) => {
                    flow.push(layout.attach_labels(&mut Vec::from_iter(notes), own, schema, observer)?)
                }
                None => sharing.push(notes),
            }
        }
        if let Some(shared) = &self.label_file {
            refuse_shared_ids(&sharing)?;
            let mut notes: Vec<_> = sharing.into_iter().flatten().collect();
            flow.push(layout.attach_labels(&mut notes, shared, schema, observer)?);
        }
        corpus.flow = flow;
        Ok(())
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
                *patient = patients.spelling(number).into();
            }
        }
        patients.check("patient")
    }
}

fn refuse_shared_ids(splits: &[&mut Vec<Example>]) -> Result<()> {
    let (mut first_with, mut shared) = (HashMap::default(), BadRows::default());
    for (split, notes) in splits.iter().enumerate() {
        for note in notes.iter() {
            let (other, place) = *first_with.entry(&note.id).or_insert((split, &note.place));
            if other != split {
                shared.add(&note.place, Some(place));
            }
        }
    }
    shared.refuse(
        "`label_file` cannot tell apart notes in different splits that share an id",
        "name a label file for each split, as `data.train_label_file`, `data.valid_label_file` and `data.test_label_file`",
    )
}

impl Source for Files {
    fn load(&self, schema: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        self.load_with_attributes(schema, self.layout.features().names(), observer)
    }

    fn load_with_attributes(
        &self,
        schema: ExampleSchema,
        attributes: &[String],
        observer: &dyn Observer,
    ) -> Result<Corpus> {
        let layout = Layout { attributes: attributes.into(), ..self.layout.in_table("data") };
        let (mut corpus, mut patient_headings) = (Corpus::default(), Vec::new());
        for (split, paths) in self.paths.splits().into_iter().enumerate() {
            let Some(paths) = paths else { continue };
            let rows = match self.own_label_files()[split].or(self.label_file.as_ref()) {
                Some(_) => self.layout_of(split, &layout).beside_label_file().rows_at(
                    paths,
                    ExampleSchema::TEXT,
                    observer,
                )?,
                None => self.layout_of(split, &layout).rows_at(paths, schema, observer)?,
            };
            *corpus.splits_mut()[split] = rows.examples;
            patient_headings.extend(rows.patient_headings);
        }
        check_patient_headings(&patient_headings)?;
        self.attach_labels(&mut corpus, &layout, schema, observer)?;
        self.paths.check_splits(&corpus)?;
        if let Some(paths) = &self.unlabelled {
            let mut layout = Layout::default().in_table("data");
            (layout.table.encoding, layout.table.quotes) =
                (self.layout.table.encoding.clone(), self.layout.table.quotes);
            let mut layout = layout.following(&self.layout(), ExampleSchema::TEXT);
            layout.likely_columns.features = FeatureColumns::default();
            corpus.unlabelled = layout.read_paths(paths, None, ExampleSchema::TEXT, observer)?;
        }
        let Corpus { train, valid, test, unlabelled, flow, .. } = &mut corpus;
        self.unify_patients([&mut *train, valid, test, unlabelled].into_iter().flatten().collect())?;
        for (rows, paths) in [train, valid, test].into_iter().zip(self.paths.splits()) {
            let Some(paths) = paths else { continue };
            flow.push(layout.tidy(rows, &paths.name(), schema)?);
        }
        Ok(corpus)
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
        let has_label_file = self.label_file.is_some() || self.own_label_files().iter().any(Option::is_some);
        !(matches!(schema.target, TargetKind::Text | TargetKind::Spans) && has_label_file)
    }

    fn default_split(&self) -> Option<&'static str> {
        self.paths.default_split(self.layout.default_split())
    }

    fn layout(&self) -> Layout {
        let label_file =
            self.train_label_file.as_ref().or(self.label_file.as_ref()).and_then(|paths| paths.first());
        self.layout.remembering(self.paths.first(), label_file.map(|path| path.as_path()))
    }
}
