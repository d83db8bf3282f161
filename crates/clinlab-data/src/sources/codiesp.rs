//! CodiEsp version 4, as its archive unpacks.

use std::path::{Path, PathBuf};

use clinlab_runs::Observer;
use clinlab_spec::{Component, Input, InputPath, Result};
use clinlab_table::{Place, read_file_lines};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CodeSystem, Corpus, Example, ExampleSchema, Layout, Source, TargetKind,
    span::{Quoting, SpanChecker, parse_parts},
};

const RESTORE: &str = "unpack the archive again";

/// CodiEsp: 1,000 published Spanish clinical cases with their ICD-10 codes. It includes evidence spans for the codes,
/// and 2,751 unlabelled cases.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Codiesp {
    /// The folder `final_dataset_v4_to_publish` of the unpacked archive.
    root: InputPath,
    /// The language of the texts to read.
    #[serde(default)]
    language: CodiespLanguage,
    /// Which codes to predict.
    #[serde(default)]
    codes: CodiespCodes,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CodiespLanguage {
    /// The original Spanish.
    #[default]
    Es,
    /// The English machine translation, which has no spans.
    En,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CodiespCodes {
    /// ICD-10-CM.
    #[default]
    Diagnoses,
    /// ICD-10-PCS.
    Procedures,
}

impl Component for Codiesp {
    const NAME: &'static str = "codiesp";
    const SOURCE: &'static str = "Miranda-Escalada et al. 2020, CodiEsp track of CLEF eHealth (CC BY 4.0)";

    fn inputs(&self) -> Option<Vec<Input>> {
        let mut inputs = vec![Input::training("background.texts", self.texts("background"))];
        for split in ["train", "dev", "test"] {
            let input = if split == "test" { Input::evaluation } else { Input::training };
            inputs.push(input(format!("{split}.texts"), self.texts(split)));
            inputs.push(input(format!("{split}.labels"), self.labels(split)));
            inputs.extend(self.evidence(split).map(|path| input(format!("{split}.spans"), path)));
        }
        Some(inputs)
    }
}

impl Codiesp {
    fn texts(&self, split: &str) -> PathBuf {
        self.root.join(split).join(match self.language {
            CodiespLanguage::Es => "text_files",
            CodiespLanguage::En => "text_files_en",
        })
    }

    fn labels(&self, split: &str) -> PathBuf {
        self.root.join(split).join(match self.codes {
            CodiespCodes::Diagnoses => format!("{split}D.tsv"),
            CodiespCodes::Procedures => format!("{split}P.tsv"),
        })
    }

    /// The file of a split's evidence, whose offsets count in the Spanish text.
    fn evidence(&self, split: &str) -> Option<PathBuf> {
        let path = self.root.join(split).join(format!("{split}X.tsv"));
        (matches!(self.language, CodiespLanguage::Es) && path.exists()).then_some(path)
    }

    fn add_evidence(&self, notes: &mut [Example], path: &Path) -> Result<()> {
        let wanted = match self.codes {
            CodiespCodes::Diagnoses => "DIAGNOSTICO",
            CodiespCodes::Procedures => "PROCEDIMIENTO",
        };
        read_file_lines(path, |place, line| {
            let malformed =
                || place.error("expected an id, a type, a code, a text and offsets, with tabs", RESTORE);
            let [id, kind, code, quoted, offsets] = line.split('\t').collect::<Vec<_>>()[..] else {
                return Err(malformed());
            };
            if kind == wanted {
                let (note, parts) =
                    (note_named(notes, id, &place)?, parse_parts(offsets).ok_or_else(malformed)?);
                // A few of the published quotations lack a mark of punctuation that their offsets hold.
                let span = SpanChecker::new(&note.text, Quoting::Letters).span(
                    parts,
                    &code.to_lowercase(),
                    Some(quoted),
                    "the span",
                    &place,
                )?;
                note.add_spans(vec![span]);
            }
            Ok(())
        })
    }

    fn notes(&self, split: &str, observer: &dyn Observer) -> Result<Vec<Example>> {
        let mut notes =
            Layout::default().read_paths(&self.texts(split).into(), None, ExampleSchema::TEXT, observer)?;
        notes.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(notes)
    }

    fn coded_notes(&self, split: &str, observer: &dyn Observer) -> Result<Vec<Example>> {
        let (mut notes, path) = (self.notes(split, observer)?, self.labels(split));
        read_file_lines(&path, |place, line| {
            let [id, code] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return Err(place.error("expected a document's id, a tab and a code", RESTORE));
            };
            let labels = &mut note_named(&mut notes, id, &place)?.labels;
            if let Err(position) = labels.binary_search(&code.to_lowercase()) {
                labels.insert(position, code.to_lowercase());
            }
            Ok(())
        })?;
        if let Some(path) = self.evidence(split) {
            self.add_evidence(&mut notes, &path)?;
        }
        Ok(notes)
    }
}

fn note_named<'a>(notes: &'a mut [Example], id: &str, place: &Place) -> Result<&'a mut Example> {
    let index = notes.binary_search_by(|note| note.id.as_str().cmp(id));
    Ok(&mut notes[index.map_err(|_| place.error("the document has no text file", RESTORE))?])
}

impl Source for Codiesp {
    fn load(&self, _: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        Ok(Corpus {
            train: self.coded_notes("train", observer)?,
            valid: self.coded_notes("dev", observer)?,
            test: self.coded_notes("test", observer)?,
            unlabelled: self.notes("background", observer)?,
            code_system: Some(match self.codes {
                CodiespCodes::Diagnoses => CodeSystem::Icd10,
                CodiespCodes::Procedures => CodeSystem::Icd10Procedures,
            }),
            ..Corpus::default()
        })
    }

    fn default_split(&self) -> Option<&'static str> {
        None
    }

    fn gives(&self, schema: ExampleSchema) -> bool {
        schema.target == TargetKind::Labels
            || (schema.target == TargetKind::Spans && matches!(self.language, CodiespLanguage::Es))
    }
}
