//! `clinlab explain`.

mod case;
mod labels;
mod text;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use case::{Case, Explainer};
use clap::Args;
use clinlab_data::{Cleaning, Example, RepeatedIds, timeline};
use clinlab_experiment::{DataSpec, Model, compute_on};
use clinlab_report::page;
use clinlab_runs::{Fingerprint, RunFolder, Runs, write_atomically};
use clinlab_spec::{AtPath, Error, Result};
use clinlab_tasks::Explanation;
use maud::html;

use super::{
    errors::Analysis,
    notes::{ReadFlags, STDIN},
    predict::Titles,
    writing::{DecodeFlags, PromptFlags},
};
use crate::{console::Console, hardware::Hardware};

const CAVEAT: &str = "Attention is not proof. A highlight shows what the model gave weight to. That may not \
    be what decided the prediction, or a reason that a clinician would accept.";
const USUAL_NOTES: usize = 50;

/// Write an HTML page that highlights the evidence for each prediction
#[derive(Args)]
pub struct ExplainCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// A table of notes, a .txt note or a folder of notes; `-` reads stdin
    #[arg(id = "files", value_name = "FILE", default_value = STDIN)]
    file: PathBuf,
    /// The HTML file to write [default: explanation.html, or no file with --json]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Explain only the note or stay with this id; may be repeated
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,
    /// Explain the notes that the model gets wrong, worst first. The notes come from FILE, which must be labelled, or
    /// else from the set that `--on` names
    #[arg(long, conflicts_with = "timeline")]
    errors: bool,
    /// The run's split or evaluation set that `--errors` reads [default: valid]
    #[arg(long, value_name = "SET", requires = "errors", conflicts_with = "files")]
    on: Option<String>,
    /// Explain at most this many notes [default: 50 when writing a page, otherwise all]
    #[arg(long, value_name = "N")]
    notes: Option<usize>,
    /// Explain the N highest-scoring labels, and any other predicted labels [default: 1]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Treat the notes that share an id as one hospital stay, in time order, and plot the scores after each note
    #[arg(long, conflicts_with = "repeated_ids")]
    timeline: bool,
    /// Plot this attention head of a transformer, counted from 0; may be repeated [default: head 0 of the first and
    /// last layers]
    #[arg(long = "head", value_name = "LAYER:HEAD", value_parser = super::attention::layer_and_head)]
    heads: Vec<[usize; 2]>,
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

fn write_page(cases: &[Case], caveat: &str, is_synthetic: bool, are_errors: bool) -> String {
    let (mut most_labels, mut sections) = (0, Vec::new());
    for (index, case) in cases.iter().enumerate() {
        sections.push(match &case.explanation {
            Explanation::Labels(method, evidence) => {
                most_labels = most_labels.max(evidence.len());
                labels::section(index, case, *method, evidence)
            }
            Explanation::Text(pieces) => text::section(case, pieces),
        });
    }
    let body = html! {
        p.notice { (caveat) @if is_synthetic { " This model was trained on synthetic notes." } }
        @for (case, section) in cases.iter().zip(sections) { section { h2 { (case.note.id) } @if are_errors && !case.note.labels.is_empty() { p { "True, and not predicted: " (case.note.labels.join(", ")) } } (section) } }
    };
    page("Evidence", &(String::from(include_str!("page.css")) + &labels::style(most_labels)), body)
}

impl ExplainCommand {
    /// The notes of each stay or, without a timeline, each note alone.
    fn choose(&self, notes: Vec<Example>) -> Result<Vec<Vec<Example>>> {
        if let Some(id) = self.ids.iter().find(|&id| notes.iter().all(|note| note.id != *id)) {
            return Err(Error::input(format!("{} has no note with the id `{id}`", self.file.display()))
                .help("correct `--id`"));
        }
        let (mut stays, mut places) = (Vec::<Vec<_>>::new(), BTreeMap::new());
        for note in
            notes.into_iter().filter(|note| self.ids.is_empty() || self.ids.iter().any(|id| note.id == id))
        {
            let place = if self.timeline {
                *places.entry(note.id.clone()).or_insert(stays.len())
            } else {
                stays.len()
            };
            stays.resize_with(stays.len().max(place + 1), Vec::new);
            stays[place].push(note);
        }
        Ok(stays)
    }

    /// The notes of the run's own `set` that the model gets wrong, from the worst. They are cleaned already.
    fn own_errors(
        &self,
        set: &str,
        model: &Model,
        Console { registry, terminal, .. }: &Console,
    ) -> Result<Vec<Example>> {
        let analysis = Analysis::of_run(&self.run, set, model)?;
        let (spec, scratch) = (
            DataSpec::check(registry.of_run(&self.run)?)?,
            tempfile::tempdir().writing(&std::env::temp_dir())?,
        );
        let cache = Runs::at(scratch.path())?.cache();
        spec.dataset.find_inputs(&spec.resolved)?;
        let inputs = Fingerprint::of_all(&spec.resolved.inputs, |path| cache.digest(path))?;
        let recorded = RunFolder::manifest_at(&self.run)?.unwrap_or_default().inputs;
        if let Some((_, changed)) = inputs
            .iter()
            .find(|(name, now)| recorded.get(*name).is_some_and(|then| then.digest != now.digest))
        {
            return Err(Error::input(format!("{} has changed since the run", changed.path.display()))
                .help("restore it, or name a file of labelled notes"));
        }
        let data = spec.dataset.prepare(&spec.resolved, &inputs, &cache, terminal)?;
        let notes = data.held_out().find(|(name, _)| *name == set).map_or(&[][..], |(_, notes)| notes);
        Ok(analysis.wrong_among(notes))
    }

    pub(crate) fn execute(
        mut self,
        console @ Console { registry, output, terminal }: &Console,
    ) -> Result<()> {
        let path = self.output.clone().or((!output.json).then(|| "explanation.html".into()));
        let is_html = |path: &PathBuf| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("html") || it.eq_ignore_ascii_case("htm"))
        };
        if let Some(path) = path.as_ref().filter(|path| !is_html(path)) {
            return Err(Error::input(format!(
                "the page is written as HTML, but {} is not an .html file",
                path.display()
            ))
            .help("end the name in .html"));
        }
        let model = Model::find(&self.run, &self.decoding.flags, &registry.catalog)?;
        self.decoding.validate(&model)?;
        let is_generator = model.schema().generates_text();
        self.reading.reads_any_references = is_generator;
        if is_generator && (self.top.is_some() || !self.heads.is_empty()) {
            return Err(Error::input(
                "a text generator has no labels to explain and no attention heads to plot",
            )
            .help("leave out `--top` and `--head`"));
        }
        if path.is_none() && !self.heads.is_empty() {
            return Err(Error::input("attention maps are plotted only in the HTML page")
                .help("add `--output`, or leave out `--head`"));
        }
        if self.timeline {
            timeline::validate_schema(model.schema())?;
        }
        // Notes are read raw, to be shown as they were written. Those that the reader joins, it must clean first.
        let (schema, title) =
            (model.schema().without_target(), self.titles.of_model(&self.run, &model, registry)?);
        let (compute, has_file) = (self.hardware.open()?, self.file != Path::new(STDIN));
        let mut analysis = None;
        if self.errors && has_file {
            let notes =
                self.reading.read(std::slice::from_ref(&self.file), &[], &model, model.schema(), terminal)?;
            analysis = Some(compute_on(&compute, || {
                let predictor = model.open(compute.device())?;
                Analysis::of(
                    predictor.evaluate_set("the file", &notes, terminal)?.rows,
                    model.decisions()?.as_ref(),
                )
            })?);
        }
        let layout = self.reading.layout(&model, schema)?;
        let is_joined = layout.repeated_ids == Some(RepeatedIds::Join) && !self.timeline;
        let cleaning = layout.cleaning.filter(|_| !is_joined && (has_file || !self.errors));
        (self.reading.as_timeline, self.reading.cleaning) = (self.timeline, cleaning.map(|_| Cleaning::None));
        let typed = if self.errors && !has_file {
            Some(self.own_errors(self.on.as_deref().unwrap_or("valid"), &model, console)?)
        } else {
            self.typed.read(&model, layout, terminal)?
        };
        let mut notes = typed.map_or_else(
            || self.reading.read(std::slice::from_ref(&self.file), &[], &model, schema, terminal),
            Ok,
        )?;
        if let Some(analysis) = analysis {
            notes = analysis.wrong_among(&notes);
        }
        if self.timeline {
            timeline::arrange(&mut notes, terminal)?;
        }
        model.link(&mut notes, terminal)?;
        let mut stays = self.choose(notes)?;
        if let Some(most) =
            self.notes.or(path.as_ref().map(|_| USUAL_NOTES)).filter(|&most| most < stays.len())
        {
            terminal.say(format_args!(
                "only the first {most} of {} are explained; see `--notes` and `--id`",
                stays.len()
            ));
            stays.truncate(most);
        }

        let cases = compute_on(&compute, || {
            let (predictor, cleaning) = (&*model.open(compute.device())?, cleaning.unwrap_or_default());
            let heads = path.as_ref().map(|_| &self.heads[..]);
            let explainer = Explainer {
                predictor,
                cleaning,
                top: self.top.unwrap_or(1),
                has_timeline: self.timeline,
                heads,
                title: &title,
                observer: terminal,
            };
            stays.iter().map(|stay| explainer.explain(stay)).collect::<Result<Vec<_>>>()
        })?;
        let caveat = if is_generator { text::CAVEAT } else { CAVEAT };
        path.as_ref()
            .map(|path| write_atomically(path, write_page(&cases, caveat, model.is_synthetic(), self.errors)))
            .transpose()?;
        match path.filter(|_| !output.json) {
            Some(path) => {
                output.line(format_args!("wrote {}, which holds the notes' text\n{caveat}", path.display()))
            }
            None => cases.iter().try_for_each(|case| output.line(case.to_json())),
        }
    }
}
