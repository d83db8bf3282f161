//! MIMIC-II's file of discharge summaries.

use std::path::PathBuf;

use clinlab_data::{CodeSystem, Corpus, Example, ExampleSchema, IcdCodeSet, TargetKind, ids::plain};
use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::{Component, Input, InputPath, Result};
use clinlab_table::{BadRows, read_file_lines};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Source;

const FILE: &str = "MIMIC_RAW_DSUMS";
/// LAAT leaves out a summary of this many characters or fewer.
const NEARLY_EMPTY: usize = 10;
const DIAGNOSES: IcdCodeSet = IcdCodeSet { version: 9, procedures: false };

/// MIMIC-II's discharge summaries with their ICD-9 diagnoses, in the order of the file. PhysioNet no longer distributes
/// this dataset.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Mimic2 {
    /// The folder that holds MIMIC_RAW_DSUMS, gzipped or not.
    root: InputPath,
}

impl Mimic2 {
    fn path(&self) -> PathBuf {
        let (plain, zipped) = (self.root.join(FILE), self.root.join(FILE).with_extension("gz"));
        if !plain.exists() && zipped.exists() { zipped } else { plain }
    }
}

impl Component for Mimic2 {
    const NAME: &'static str = "mimic2";
    const SOURCE: &'static str =
        "Perotte et al. 2014, Diagnosis code assignment: models and evaluation metrics";

    fn inputs(&self) -> Option<Vec<Input>> {
        Some(vec![Input::training("summaries", self.path())])
    }
}

fn is_nearly_empty(text: &str) -> bool {
    text.split_whitespace().take(NEARLY_EMPTY).map(|word| word.chars().count() + 1).sum::<usize>()
        <= NEARLY_EMPTY + 1
}

impl Source for Mimic2 {
    fn load(&self, _: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        let (path, mut train, mut malformed) = (self.path(), Vec::new(), BadRows::default());
        let mut seen = HashMap::<String, usize>::default();
        // Quotes within a text are not escaped, so this is not CSV.
        read_file_lines(&path, |place, line| {
            observer.check_interrupted()?;
            let line = line.trim_end();
            let line = line.strip_suffix('|').filter(|rest| rest.matches('|').count() >= 6).unwrap_or(line);
            let is_heading =
                train.is_empty() && !line.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit());
            if is_heading && line.matches('|').count() < 6 {
                return Ok(());
            }
            // A text may hold a bar, so only a heading shows a further column.
            let fields = line.splitn(if is_heading { usize::MAX } else { 7 }, '|');
            let fields: Vec<_> = fields.map(|field| field.trim().trim_matches('"')).collect();
            let [patient, stay, _, _, _, codes, text] = fields[..] else {
                let cause = format!("{} fields, where there should be 7 divided by `|`", fields.len());
                return Err(place.error(cause, "use the file as it was distributed"));
            };
            if is_heading {
                return Ok(());
            }
            let codes: Vec<_> = codes.split(',').map(str::trim).filter(|code| !code.is_empty()).collect();
            if !codes.iter().all(|code| DIAGNOSES.has_form_of(code)) {
                malformed.add(&place, None);
            }
            // The papers take each row as an example, though a stay may have several.
            let (patient, stay) = (plain(patient), plain(stay));
            let times = seen.entry(stay.into()).and_modify(|times| *times += 1).or_insert(1);
            let id = if *times == 1 && !stay.is_empty() { stay.into() } else { format!("{stay}#{times}") };
            let labels = codes.iter().map(|code| DIAGNOSES.dotted(code)).collect();
            let mut example = Example::new(id, text.replace("[NEWLINE]", "\n"), labels, place);
            example.patient = Some(patient.into());
            train.push(example);
            Ok(())
        })?;
        malformed.warn("a code is malformed", observer);
        let mut stage = FlowStep::new(format!("rows of {FILE}"), train.len());
        stage.remove(&mut train, "the text is nearly empty", |example| is_nearly_empty(&example.text));
        let mut corpus = Corpus::undivided(train);
        corpus.flow = vec![stage];
        corpus.code_system = Some(CodeSystem::Icd9);
        Ok(corpus)
    }

    fn gives(&self, schema: ExampleSchema) -> bool {
        schema.target == TargetKind::Labels
    }
}
