//! Reads, splits and audits a data set. All that reads every text is cached, so that a second run starts at once.

use std::{collections::BTreeMap, sync::Arc};

use clinlab_mapped::TextsInFile;
use clinlab_runs::{Cache, Digest, Fingerprint, FlowStep, Leak, NoteRecorder, Observer, Preparation, Report};
use clinlab_spec::{Error, Resolved, Result};
use serde::{Deserialize, Serialize};

use super::{
    Dataset, EvalSet,
    checks::{check_has_labels, check_targets},
    stored_corpus::StoredCorpus,
};
use crate::{
    Balancing, CodeBook, CodeBooks, Corpus, DataCounts, Example, ExampleSchema, InputKind, Layout, Prepared,
    Provenance,
    audit::{self, LeakPolicy, Overlaps},
    fingerprints,
    label_rules::{ranked, warn_of_spellings},
    split::{NOT_DRAWN, SplitInput, distribute},
};

/// The keys that bear on how examples are split and audited, beside those of `[data]`.
const SPLIT_KEYS: [&str; 4] = ["split", "labels", "audit", "eval.sets"];

/// What splitting and auditing found.
#[derive(Serialize, Deserialize)]
struct SplitSummary {
    counts: DataCounts,
    /// How many training and validation examples the audit left out.
    left_out: [usize; 2],
    /// The digest of which they were.
    excluded: Option<Digest>,
    leaks: Vec<Leak>,
    preparation: Preparation,
}

/// Those of `values` that belong to one of `tables`.
fn in_tables<'a, T>(values: &'a BTreeMap<String, T>, tables: &[&str]) -> Vec<(&'a String, &'a T)> {
    values.iter().filter(|(key, _)| tables.iter().any(|table| key.starts_with(table))).collect()
}

impl Dataset {
    /// Reads, splits and audits the examples, whose files must hold what `inputs` says.
    pub fn prepare(
        &self,
        resolved: &Resolved,
        inputs: &BTreeMap<String, Fingerprint>,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Prepared> {
        let check_unchanged = || {
            let now = Fingerprint::of_all(&resolved.inputs, |path| cache.digest(path))?;
            inputs.iter().find(|&(name, before)| now.get(name) != Some(before)).map_or(
                Ok(()),
                |(_, input)| {
                    Err(Error::input(format!("{} changed while it was being read", input.path.display()))
                        .help("run again once it is complete"))
                },
            )
        };
        cache.hold_scratch_files()?;
        // The paths are part of the key because examples remember where they were read.
        let attributes = self.attributes();
        let settings = [&resolved.training, &resolved.evaluation].map(|values| in_tables(values, &["data."]));
        let key = (self.schema, &attributes, settings, in_tables(inputs, &["data."]));
        let (as_read, [texts, rows]) = cache.arrays("examples", &key, observer, |arrays, observer| {
            let corpus = self.source.load_with_attributes(self.schema, &attributes, observer)?;
            check_unchanged()?;
            StoredCorpus::write(corpus, Vec::new(), arrays, &[], observer)
        })?;
        let texts = TextsInFile(texts);

        let layout = Layout { label_names: self.labels.names()?, ..self.layout() };
        let settings = SPLIT_KEYS.map(|key| resolved.value(key));
        let key = (key, texts.0.len(), self.task_schema, settings, in_tables(inputs, &SPLIT_KEYS));
        let ((as_split, summary, notes), [more_texts, rows]) =
            cache.arrays("splits", &key, observer, |arrays, observer| {
                let (mut corpus, _) = as_read.read(&rows, &[&texts])?;
                check_targets(&corpus, self.schema)?;
                let notes = NoteRecorder::new(observer);
                let further = self.read_further_sets(&layout, &notes)?;
                let summary = self.split_and_audit(&mut corpus, &further, &layout, cache, observer)?;
                check_unchanged()?;
                Ok((
                    StoredCorpus::write(corpus, further, arrays, &[&texts], observer)?,
                    summary,
                    notes.into_notes(),
                ))
            })?;
        let (mut corpus, mut further) = as_split.read(&rows, &[&texts, &TextsInFile(more_texts)])?;
        // They say which rows of the further sets were left out.
        notes.iter().for_each(|note| observer.report(Report::Note(note)));
        let SplitSummary { counts, left_out, excluded, leaks, mut preparation } = summary;
        corpus.features = self.features();

        let (linker, links) = self.source.link(&mut corpus, &mut further, cache, observer)?.unzip();
        if linker.is_some() {
            preparation.labels = fingerprints::labels(&corpus, &further, self.schema);
        }
        preparation.features = fingerprints::features(&corpus, &further);
        if self.reads_titles {
            let knowledge = CodeBook::read(
                self.labels.knowledge.as_deref().unwrap_or_default(),
                self.source.icd_version(),
            )?;
            let labels =
                self.labels.knowledge.as_ref().map_or(Vec::new(), |_| ranked(corpus.labelled(), self.schema));
            let lacking = labels.iter().filter(|(label, _)| knowledge.title(label).is_none()).count();
            if lacking > 0 {
                let warning = format!(
                    "`labels.knowledge` has no text for {lacking} of {} labels, so their titles are used instead",
                    labels.len()
                );
                observer.report(Report::Warning(&warning));
            }
            corpus.books = Arc::new(CodeBooks { titles: self.code_book(&[])?, knowledge });
        }
        check_unchanged()?;

        let counts = counts.with_splits(&corpus, self.schema);
        // A published split still holds the examples that the audit has left out.
        let [train, valid] = [(counts.train, left_out[0]), (counts.valid, left_out[1])]
            .map(|(kept, more)| kept.map(|kept| kept + more));
        self.card.compare(&DataCounts { train, valid, ..counts.clone() }, observer);
        warn_of_spellings(&corpus, self.schema, observer);
        let mut data = Prepared {
            corpus,
            further,
            counts,
            leaks,
            unknown_provenance: Vec::new(),
            exclusions: Digest::default(),
            links: links.flatten(),
            linker,
            label_names: layout.label_names,
            preparation,
            scores_splits: self.scores_splits(),
        };
        for (name, examples) in data.held_out() {
            check_has_labels(&format!("`{name}`"), examples, self.task_schema)?;
        }
        self.check_attributes(&data, observer)?;
        self.finish_audit(&mut data, excluded, resolved)?;
        for leak in data.leaks.iter() {
            observer.report(Report::Warning(&leak.message));
        }
        Ok(data)
    }

    fn scores_splits(&self) -> bool {
        self.task_schema.input != InputKind::TextPair
    }

    fn read_further_sets(
        &self,
        layout: &Layout,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Vec<Example>)>> {
        let read = |(name, set): (&String, &EvalSet)| {
            let own = set.layout.in_table(&format!("eval.sets.{name}")).following(layout, self.task_schema);
            Ok((
                name.clone(),
                own.read_paths(&set.path, set.label_file.as_ref(), self.task_schema, observer)?,
            ))
        };
        self.further.iter().map(read).collect()
    }

    /// Divides the corpus, leaves out the examples that leak, and chooses the labels.
    fn split_and_audit(
        &self,
        corpus: &mut Corpus,
        further: &[(String, Vec<Example>)],
        layout: &Layout,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<SplitSummary> {
        let synthetic = corpus.labelled().any(|example| example.synthetic);
        corpus.synthetic = synthetic;
        let counts = DataCounts::of_cohort(corpus, self.schema);
        let cohort = fingerprints::cohort(corpus, further);
        let mut stage = self.divide(corpus, layout, cache, observer)?;
        // Only now, so that a stage which shares the split need not know the names.
        if let Some(names) = &layout.label_names {
            corpus.splits_mut().into_iter().try_for_each(|examples| names.apply(examples, self.schema))?;
        }
        let mut overlaps = Overlaps::default();
        if self.scores_splits() {
            overlaps = Overlaps::find(corpus, further, self.task_schema.has_graph(), cache, observer)?;
        }
        let before = [corpus.train.len(), corpus.valid.len()];
        let excluded = self.exclude_leaks(&mut overlaps, corpus, &mut stage)?;
        let left_out = [before[0] - corpus.train.len(), before[1] - corpus.valid.len()];
        let split = fingerprints::split(corpus, further);
        self.labels.apply(corpus, self.schema, &mut stage, observer)?;
        corpus.flow.push(stage);
        let labels = fingerprints::labels(corpus, further, self.schema);
        if self.task_schema == ExampleSchema::TEXT {
            corpus.select_pretraining_notes(observer)?;
        }
        let preparation = Preparation { cohort, split, labels, features: None, vocabulary: None };
        Ok(SplitSummary { counts, left_out, excluded, leaks: overlaps.leaks, preparation })
    }

    /// Takes the leaking examples out of training, if `audit.leaks` says so, and gives the digest of which they were.
    fn exclude_leaks(
        &self,
        overlaps: &mut Overlaps,
        corpus: &mut Corpus,
        stage: &mut FlowStep,
    ) -> Result<Option<Digest>> {
        if self.leak_policy != LeakPolicy::Exclude {
            return Ok(None);
        }
        let mut into_training = overlaps.leaks.clone();
        into_training.retain(|leak| leak.other == "train");
        let excluded = overlaps.exclude(corpus, stage);
        if corpus.train.is_empty() {
            let help = "every training example overlaps a held-out example, so none is left; hold out other \
                patients and texts, or set `audit.leaks = \"allow\"` if the overlap is intended";
            Leak::refuse(&into_training, help)?;
        }
        Ok(excluded)
    }

    /// Adds the leaks that leaving examples out cannot close, and refuses those that `audit.leaks` does not allow.
    fn finish_audit(&self, data: &mut Prepared, excluded: Option<Digest>, resolved: &Resolved) -> Result<()> {
        if self.reads_references {
            data.leaks.extend(audit::told_references(data));
        }
        if !data.scores_splits {
            return Ok(());
        }
        let ancestry = Provenance::audit_inputs(data, &resolved.inputs)?;
        if self.leak_policy != LeakPolicy::Allow {
            let help = "start from a model that was not trained on these examples: a stage with `inherit = \
                [\"data\", \"split\"]` (and \"eval.sets\") holds out the same examples. To accept inflated \
                scores instead, set `audit.leaks = \"allow\"`";
            Leak::refuse(&ancestry.training_leaks, help)?;
        }
        if excluded.is_some() || !ancestry.records.is_empty() {
            data.exclusions = Digest::of_value(&(excluded, ancestry.records));
        }
        data.unknown_provenance = ancestry.unknown;
        data.leaks.extend(self.labels.leak(&data.corpus));
        data.leaks.extend(ancestry.training_leaks.into_iter().chain(ancestry.validation_leaks));
        data.leaks.extend(audit::fitted_on_held_out(&data.corpus, resolved));
        if self.leak_policy == LeakPolicy::Refuse {
            let help = "`audit.leaks` is \"refuse\"; remove the cause, or set it to \"exclude\" to leave \
                        overlapping examples out of training";
            Leak::refuse(&data.leaks, help)?;
        }
        Ok(())
    }

    fn divide(
        &self,
        corpus: &mut Corpus,
        layout: &Layout,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<FlowStep> {
        let mut stage = FlowStep::new("examples", corpus.labelled().count());
        if let Some(splitter) = &self.splitter {
            let pool = std::mem::take(&mut corpus.train);
            let assignments =
                splitter.divide(&SplitInput { examples: &pool, schema: self.schema, cache, observer })?;
            if assignments.contains(&Err(NOT_DRAWN)) {
                let classes =
                    ranked(pool.iter().filter(|example| example.metadata.excluded.is_none()), self.schema);
                // A class is counted under its number and its name, since only one of them will be looked for.
                let named = |(class, count): (&str, usize)| {
                    [class, layout.label_name(class)].map(|name| (name.to_owned(), count))
                };
                let class_counts = classes.into_iter().flat_map(named).collect();
                corpus.balancing =
                    Some(Balancing { class_counts, covers_validation: splitter.balances_validation() });
            }
            distribute(pool, assignments, corpus, &mut stage);
        }
        Ok(stage)
    }
}
