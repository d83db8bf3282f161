//! The labels that a model knows, and how an example's own become columns.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
};

use clinlab_data::{CodeSystem, CodeTree, Corpus, Example, LabelTitles, outcome};
use clinlab_metrics::Target;
use clinlab_models::Outputs;
use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

/// What means yes in a binary task, if that is no usual spelling of it.
pub enum PositiveClass {
    /// One of the two labels.
    Named(String),
    /// Having this label, with or without others.
    Among(String),
}

/// The labels of a training split, with any others that `[labels]` fixes.
#[derive(Clone, Serialize, Deserialize)]
pub struct LabelSet {
    /// Sorted. A binary task has only the label that means yes.
    pub labels: Vec<String>,
    /// The number of training examples that have each.
    pub counts: Vec<usize>,
    pub examples: usize,
    /// The label that means no, where `task.positive` names the other.
    negative: Option<String>,
    /// The code system, if it is known. The first release stored none, and divided every label by its prefix.
    #[serde(default = "prefix_system")]
    code_system: Option<CodeSystem>,
}

fn prefix_system() -> Option<CodeSystem> {
    Some(CodeSystem::Prefix)
}

impl LabelSet {
    /// What a network's logits for these labels stand for.
    pub fn outputs(&self, target: Target) -> Outputs<'_> {
        match (target, self.labels[0].as_str()) {
            (Target::Binary, positive) => {
                let unnamed = if positive == "1" || positive == "other" { "0" } else { "other" };
                Outputs::Binary { negative: self.negative.as_deref().unwrap_or(unnamed), positive }
            }
            (Target::Multiclass, _) => Outputs::Classes(&self.labels),
            _ => Outputs::Labels(&self.labels),
        }
    }

    pub fn learn(
        Corpus { train, labels: fixed, code_system, .. }: &Corpus,
        target: Target,
        positive_class: Option<&PositiveClass>,
    ) -> Result<Self> {
        let found = train.iter().flat_map(|example| &example.labels);
        let mut names: BTreeSet<&str> = fixed.iter().flatten().map(String::as_str).collect();
        names.extend(found.map(String::as_str).collect::<HashSet<_>>());
        let mut negative = None;
        if target == Target::Binary {
            let (key, positive) = match positive_class {
                Some(PositiveClass::Named(label)) => ("positive", label.as_str()),
                Some(PositiveClass::Among(label)) => ("has_label", label.as_str()),
                None => ("", "1"),
            };
            if positive_class.is_some() && !names.contains(positive) {
                return Err(Error::input(format!("no training note has the label that `task.{key}` names"))
                    .help("write it exactly as the data does"));
            }
            if let Some(PositiveClass::Named(_)) = positive_class {
                negative = train
                    .iter()
                    .flat_map(|example| &example.labels)
                    .find(|label| *label != positive)
                    .cloned();
            }
            names = [positive].into();
        }
        let labels: Vec<String> = names.into_iter().map(String::from).collect();
        // One label has no hierarchy, so a binary task never needs to be told its system.
        let code_system = code_system.or((target == Target::Binary).then_some(CodeSystem::Flat));
        let mut set =
            Self { counts: vec![0; labels.len()], labels, examples: train.len(), negative, code_system };
        let truth = set.truth(train, target, positive_class)?;
        for &label in truth.iter().flatten() {
            set.counts[label] += 1;
        }
        if set.labels.is_empty()
            || (target != Target::Multilabel && truth.iter().all(|labels| *labels == truth[0]))
        {
            let place = train.first().map(|example| example.place.clone()).unwrap_or_default();
            return Err(place.error(
                "every training note has the same label as this one",
                "give training notes of at least two classes",
            ));
        }
        Ok(set)
    }

    /// The same set with these `others`, which no training example has.
    pub fn with_labels<'a>(&self, others: impl Iterator<Item = &'a String>) -> Self {
        let mut all: BTreeMap<&String, usize> = others.map(|label| (label, 0)).collect();
        all.extend(self.labels.iter().zip(self.counts.iter().copied()));
        let (labels, counts) = all.into_iter().map(|(label, count)| (label.clone(), count)).unzip();
        Self { labels, counts, negative: self.negative.clone(), ..*self }
    }

    /// The column of `label`, spelt exactly so.
    pub fn column(&self, label: &str) -> Option<usize> {
        self.labels.binary_search_by(|known| known.as_str().cmp(label)).ok()
    }

    /// The spans of a training note for its true labels: each one's column, and the bytes of its parts.
    pub fn evidence(&self, note: &Example) -> Vec<(usize, Vec<Range<usize>>)> {
        if note.spans.is_empty() {
            return Vec::new();
        }
        let offsets = note.offsets();
        let spans = note.spans.iter().filter(|span| note.labels.contains(&span.label));
        spans
            .filter_map(|span| {
                Some((self.column(&span.label)?, span.parts().map(|part| offsets.bytes(part)).collect()))
            })
            .collect()
    }

    /// The code system, which is flat if it is unknown.
    pub fn code_system(&self) -> CodeSystem {
        self.code_system.unwrap_or(CodeSystem::Flat)
    }

    /// An error that asks for the code system if it is unknown. `user` is what needs the hierarchy.
    pub fn require_code_system(&self, user: &str) -> Result<CodeSystem> {
        self.code_system.ok_or_else(|| CodeSystem::unknown(&self.labels, user))
    }

    /// Each example's columns, sorted. Unknown labels are numbered after the known ones.
    pub fn truth(
        &self,
        examples: &[Example],
        target: Target,
        positive_class: Option<&PositiveClass>,
    ) -> Result<Vec<Vec<usize>>> {
        self.code_system().refuse_numeric_codes(examples)?;
        if target == Target::Binary {
            return examples
                .iter()
                .map(|example| Ok(vec![0; self.is_positive(example, positive_class)?.into()]))
                .collect();
        }
        let mut numbers = self.columns_of(examples);
        numbers.extend(self.unseen(examples).into_iter().zip(self.labels.len()..));
        let columns = |example: &Example| {
            let mut columns: Vec<usize> =
                example.labels.iter().map(|label| numbers[label.as_str()]).collect();
            columns.sort_unstable();
            columns.dedup();
            columns
        };
        Ok(examples.iter().map(columns).collect())
    }

    /// The column of each label of `examples` that it has. An ICD code matches in any case, with or without its dot.
    fn columns_of<'a>(&self, examples: &'a [Example]) -> HashMap<&'a str, usize> {
        let system = self.code_system();
        let by_code: HashMap<String, usize> =
            self.labels.iter().map(|label| system.canonical(label)).zip(0..).collect();
        let distinct: BTreeSet<&String> = examples.iter().flat_map(|example| &example.labels).collect();
        let column = |label: &String| {
            self.labels.binary_search(label).ok().or_else(|| by_code.get(&system.canonical(label)).copied())
        };
        distinct.into_iter().filter_map(|label| Some((label.as_str(), column(label)?))).collect()
    }

    /// The labels of `examples` that it lacks, in order.
    pub fn unseen<'a>(&self, examples: &'a [Example]) -> BTreeSet<&'a str> {
        let known = self.columns_of(examples);
        let all = examples.iter().flat_map(|example| &example.labels).map(String::as_str);
        all.filter(|label| !known.contains_key(label)).collect()
    }

    pub fn is_positive(&self, example: &Example, positive_class: Option<&PositiveClass>) -> Result<bool> {
        let label = example.labels.first().map_or("", String::as_str);
        if let Some(PositiveClass::Among(wanted)) = positive_class {
            return Ok(example.labels.contains(wanted));
        }
        if positive_class.is_none() {
            let help =
                "write 1 or 0, name the label that means yes with `task.positive`, or choose `multiclass`";
            return outcome(label)
                .ok_or_else(|| example.place.error("the label is neither yes nor no", help));
        }
        if label != self.labels[0] && Some(label) != self.negative.as_deref() {
            let help = "use the same two labels throughout, or choose the `multiclass` task";
            return Err(example.place.error("this is a third label in a binary task", help));
        }
        Ok(label == self.labels[0])
    }

    /// The scores of a guess that gives each label its share of the training notes.
    pub fn frequencies(&self) -> Vec<f64> {
        self.counts.iter().map(|&count| count as f64 / self.examples as f64).collect()
    }
}

/// What the lists of titles say of the labels of `set`, and of the codes above them.
pub fn label_titles(corpus: &Corpus, set: &LabelSet) -> LabelTitles {
    corpus.books.label_titles(&CodeTree::of(&set.labels, set.code_system()).names, set.code_system())
}

/// Says how many notes have no label, since a blank cell may mean "not coded yet".
pub fn warn_of_unlabelled(examples: &[Example], observer: &dyn Observer) {
    let mut blank = examples.iter().filter(|example| example.labels.is_empty());
    if let Some(first) = blank.next() {
        let (count, all, place) = (blank.count() + 1, examples.len(), &first.place);
        observer.report(Report::Warning(&format!(
            "no label is given for {count} of {all} notes, first at {place}; these notes count as having no true label"
        )));
    }
}
