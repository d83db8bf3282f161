//! `clinlab predict`.

mod batches;
mod formats;
mod session;
mod warnings;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_data::{CodeBook, Example, LinkCounts, timeline};
use clinlab_experiment::{DataSpec, Model, compute_on};
use clinlab_spec::Result;
use clinlab_tasks::{AnyPredictor, Detail};
use serde_json::{Map, Value, json};

use self::{
    batches::RowBatches,
    formats::{OutputFormat, WriteRow},
    session::{Origin, RowCounts, Session},
    warnings::Warnings,
};
use super::{
    notes::{ReadFlags, STDIN, expand_globs},
    threshold::ThresholdFlag,
    writing::{DecodeFlags, PromptFlags},
};
use crate::{Registry, console::Console, hardware::Hardware};

#[derive(Args)]
pub struct Titles {
    /// Read the codes' titles from this file, and show them beside the codes; may be repeated
    #[arg(long = "titles", value_name = "FILE")]
    title_files: Vec<PathBuf>,
    /// The ICD version to read, if the table of titles has both ICD-9 and ICD-10
    #[arg(long, value_name = "9|10", value_parser = clap::value_parser!(u8).range(9..=10), requires = "title_files")]
    icd_version: Option<u8>,
}

impl Titles {
    pub fn read(&self) -> Result<CodeBook> {
        CodeBook::read(&self.title_files, self.icd_version)
    }

    /// Finds a label's title in these files, in the data of `run` if that is still at hand, or in its `model`.
    pub fn of_model(
        &self,
        run: &Path,
        model: &Model,
        registry: &Registry,
    ) -> Result<impl Fn(&str) -> Option<String> + Sync + use<>> {
        let spec = registry.of_run(run).and_then(DataSpec::check);
        let books = [self.read()?, spec.and_then(|spec| spec.dataset.code_book(&[])).unwrap_or_default()];
        let own = model.label_titles()?.titles;
        Ok(move |code: &str| {
            books
                .iter()
                .find_map(|book| book.title(code))
                .or(own.get(code).map(String::as_str))
                .map(String::from)
        })
    }
}

/// Run a trained model on new notes, or generate text from keywords and triples
#[derive(Args)]
pub struct PredictCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// Tables of notes, .txt notes or folders of them; `-` reads stdin, and answers each JSON line as it arrives
    #[arg(value_name = "FILE", default_value = STDIN)]
    files: Vec<PathBuf>,
    /// Print the scores of the N highest-scoring labels, and of any other predicted labels [default: 10, or 1000 with
    /// `--output-format ranking`]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print the score of every label; for a masked language model, print its logits and hidden states
    #[arg(long, conflicts_with = "top")]
    all: bool,
    /// Treat the notes that share an id as one hospital stay, ordered by time or by file name. After each note, predict
    /// from all of the stay's notes so far
    #[arg(long, conflicts_with = "repeated_ids")]
    timeline: bool,
    /// The format of the predictions
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "jsonl", conflicts_with = "timeline")]
    output_format: OutputFormat,
    /// The output folder for `--output-format brat`, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    threshold: ThresholdFlag,
    #[command(flatten)]
    titles: Titles,
    #[command(flatten)]
    typed: PromptFlags,
    #[command(flatten)]
    decoding: DecodeFlags,
    #[command(flatten)]
    reading: ReadFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl PredictCommand {
    pub(crate) fn execute(
        mut self,
        console @ Console { registry, output, terminal }: &Console,
    ) -> Result<()> {
        let flags: Vec<_> = self.threshold.flags().chain(self.decoding.flags.clone()).collect();
        let model = Model::find(&self.run, &flags, &registry.catalog)?;
        self.threshold.validate(&model)?;
        self.decoding.validate(&model)?;
        self.output_format.validate(model.schema(), self.output.as_deref())?;
        if self.timeline {
            timeline::validate_schema(model.schema())?;
        }
        if model.is_synthetic() {
            terminal.warn("this model was trained on synthetic notes");
        }
        let titles = self.titles.read()?;
        self.files = expand_globs(&self.files)?;
        self.reading.as_timeline = self.timeline;
        if self.timeline {
            timeline::sort_files(&mut self.files);
        }
        let schema = model.schema().without_target();
        let typed = self.typed.read(&model, self.reading.layout(&model, schema)?, terminal)?;
        let top = self.top.unwrap_or(if self.output_format == OutputFormat::Ranking { 1000 } else { 10 });
        let (compute, detail) =
            (self.hardware.open()?, if self.all { Detail::All } else { Detail::Top(top) });
        let print = |mut row: Map<String, Value>| {
            if let Some(Value::Object(scores)) =
                row.get("scores").filter(|_| !self.titles.title_files.is_empty())
            {
                let titled: Map<_, _> =
                    scores.keys().map(|code| (code.clone(), json!(titles.title(code)))).collect();
                row.insert("titles".into(), titled.into());
            }
            output.line(Value::Object(row))
        };
        compute_on(&compute, || {
            let predictor = &*model.open(compute.device())?;
            if self.timeline {
                return self.predict_timeline(&model, predictor, detail, console, print);
            }
            let mut rows = RowCounts::default();
            let predict = |write: WriteRow| {
                let ids =
                    (self.files.len() > 1 && self.output_format.needs_distinct_ids()).then(HashSet::new);
                let (write, warnings) =
                    (&mut |note: &Example, row| write(note, row), Warnings::new(terminal));
                let mut session = Session {
                    console,
                    model: &model,
                    linker: model.linker()?,
                    links: LinkCounts::default(),
                    predictor,
                    detail,
                    write,
                    warnings,
                    ids,
                    rows: RowCounts::default(),
                };
                let answered = match typed {
                    Some(notes) => session.answer_all(notes, Origin { file: None, answers_errors: false }),
                    None => self.files.iter().try_for_each(|path| self.answer_input(path, &mut session)),
                };
                session.links.report(terminal);
                session.warnings.say_counts();
                rows = session.rows;
                answered
            };
            match self.output_format {
                OutputFormat::Jsonl => predict(&mut |_, row| print(row))?,
                format => format.write(self.output.as_deref(), console, predict)?,
            }
            rows.conclude()
        })
    }

    fn answer_input(&self, path: &PathBuf, session: &mut Session) -> Result<()> {
        let (model, terminal, is_stdin) =
            (session.model, &session.console.terminal, path == Path::new(STDIN));
        let schema = model.schema().without_target();
        let layout = self.reading.layout(model, schema)?;
        let origin = Origin {
            file: (self.files.len() > 1).then_some(path),
            answers_errors: is_stdin && self.output_format == OutputFormat::Jsonl,
        };
        let why_whole = if layout.combines_rows() {
            Some(
                "rows are merged as they were in training; pass `--repeated-ids refuse` to answer each row \
                 as it arrives",
            )
        } else if model.depends_on_batch(&session.console.registry.catalog)? {
            Some("`learner.pad_in_evaluation` makes a prediction depend on the notes after it")
        } else {
            None
        };
        if let Some(why) = why_whole.filter(|_| is_stdin) {
            terminal.say(format_args!("waiting for the end of stdin, since {why}"));
        }
        if why_whole.is_some() || (!is_stdin && layout.may_lack_features_at_first(path)) {
            return session.answer_all(
                self.reading.read(std::slice::from_ref(path), &[], model, schema, terminal)?,
                origin,
            );
        }
        let batches = RowBatches::open(path.clone(), layout, self.reading.clone(), schema, terminal.clone());
        session.answer_stream(batches, origin)
    }

    fn predict_timeline(
        &self,
        model: &Model,
        predictor: &dyn AnyPredictor,
        detail: Detail,
        Console { output, terminal, .. }: &Console,
        print: impl Fn(Map<String, Value>) -> Result<()>,
    ) -> Result<()> {
        let (mut notes, schema) = (Vec::new(), model.schema().without_target());
        for path in &self.files {
            notes.extend(self.reading.read(std::slice::from_ref(path), &[], model, schema, terminal)?);
        }
        timeline::arrange(&mut notes, terminal)?;
        timeline::for_each_stage(&notes, |stages, numbers| {
            if output.is_closed() {
                return Ok(());
            }
            for ((mut row, stage), number) in
                predictor.predict_rows(stages, detail, terminal)?.zip(stages).zip(numbers)
            {
                row.extend([
                    ("notes".into(), json!(number)),
                    ("latest".into(), stage.place.to_string().into()),
                ]);
                print(row)?;
            }
            Ok(())
        })
    }
}
