//! Reads a file of predictions beside their truth.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use clinlab_data::{ExampleSchema, Layout, outcome};
use clinlab_metrics::{Need, Predictions, Target};
use clinlab_spec::Result;
use clinlab_table::{Cell, Column, Place, Table};
use serde::de::{Deserializer, MapAccess, Visitor};

/// The most lines times labels: 4 GiB of scores.
const MOST_SCORES: usize = 1 << 29;
const SHAPES: &str = "give each line `labels` and `scores`, `labels` and a ranked `predicted`, `label` and `scores`, or `label` and `score`; `--truth` reads the labels from another file";

struct ScoreLine {
    place: Place,
    truth: Vec<String>,
    predicted: Option<Vec<String>>,
    scores: Vec<(usize, f64)>,
}

/// Anyone's predictions of labels, with the true ones.
pub struct ScoreFile {
    /// The kind of task that the lines' fields show.
    pub target: Target,
    /// Whether the lines are ranked lists with no scores, in which a label that is not listed is not retrieved.
    is_ranked: bool,
    file: Place,
    lines: Vec<ScoreLine>,
    /// The column of each label that some line scores or predicts.
    columns: HashMap<String, usize>,
}

/// Reads a JSON object in order, keeping a repeated key.
struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<(String, f64)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn read_scores(cell: &Cell, place: &Place) -> Result<Vec<(String, f64)>> {
    let text = match cell {
        Cell::Nested(text) => text,
        Cell::Text(text) => text.as_ref(),
        _ => "",
    };
    serde_json::Deserializer::from_str(text).deserialize_map(Pairs).map_err(|_| {
        place.error(
            "`scores` does not map labels to finite numbers",
            "write it like {\"A01.0\": 0.9, \"B20\": 0.1}",
        )
    })
}

/// The single label of a binary line, if `cell` says yes.
fn read_outcome(cell: Cell, column: &str, place: &Place) -> Result<Vec<String>> {
    let yes = if let Cell::Text(text) = cell { outcome(&text) } else { None };
    let yes = yes.ok_or_else(|| place.error(format!("`{column}` is neither yes nor no"), "write 1 or 0"))?;
    Ok(vec![String::new(); yes.into()])
}

impl ScoreFile {
    /// Reads every line.
    pub fn read(table: Table) -> Result<Self> {
        let file = table.place.clone();
        let mut read = Self {
            target: Target::Multilabel,
            is_ranked: false,
            file,
            lines: Vec::new(),
            columns: HashMap::new(),
        };
        let names: [&[&str]; 5] = [&["labels"], &["label"], &["scores"], &["score"], &["predicted"]];
        table.read(names.map(Column::optional), |place, cells| read.add(place, cells))?;
        if read.columns.is_empty() {
            return Err(read.file.error("it holds no scores", SHAPES));
        }
        Ok(read)
    }

    fn add(&mut self, place: Place, [labels, label, scores, score, predicted]: [Cell; 5]) -> Result<()> {
        let (target, truth) = match [&labels, &label, &scores, &score].map(|cell| *cell != Cell::Absent) {
            [true, false, true, false] => (Target::Multilabel, labels),
            [true, false, false, false] if predicted != Cell::Absent => (Target::Multilabel, labels),
            [false, true, true, false] => (Target::Multiclass, label),
            [false, true, false, true] => (Target::Binary, label),
            _ => return Err(place.error("the line's fields match no known format of predictions", SHAPES)),
        };
        let (decides, is_ranked) =
            (predicted != Cell::Absent, scores == Cell::Absent && score == Cell::Absent);
        if self.lines.first().is_some_and(|first| {
            target != self.target || is_ranked != self.is_ranked || first.predicted.is_some() != decides
        }) {
            return Err(
                place.error("its fields differ from the first line's", "give every line the same fields")
            );
        }
        (self.target, self.is_ranked) = (target, is_ranked);
        let names = |cell: Cell, column: &str| match target {
            Target::Binary => read_outcome(cell, column, &place),
            Target::Multiclass => Layout::default().labels(cell, ExampleSchema::CLASS, &place),
            _ => Layout::default().labels(cell, ExampleSchema::LABELS, &place),
        };
        let (truth, predicted) =
            (names(truth, "label")?, decides.then(|| names(predicted, "predicted")).transpose()?);
        let named_scores = if target == Target::Binary {
            let number = if let Cell::Text(text) = score {
                text.trim().parse().ok().filter(|n: &f64| n.is_finite())
            } else {
                None
            };
            vec![(
                String::new(),
                number
                    .ok_or_else(|| place.error("`score` is not a finite number", "write one, such as 0.9"))?,
            )]
        } else if is_ranked {
            let mut listed = HashSet::new();
            let distinct = predicted.iter().flatten().filter(|name| listed.insert(*name));
            (1..).zip(distinct).map(|(rank, name): (u32, _)| (name.clone(), 1.0 / f64::from(rank))).collect()
        } else {
            read_scores(&scores, &place)?
        };
        let mut column = |name: &str| {
            let next = self.columns.len();
            self.columns
                .get(name)
                .copied()
                .unwrap_or_else(|| *self.columns.entry(name.into()).or_insert(next))
        };
        let mut scores: Vec<_> =
            named_scores.iter().map(|(name, score)| (column(name.trim()), *score)).collect();
        for name in predicted.iter().flatten() {
            _ = column(name);
        }
        scores.sort_by_key(|(column, _)| *column);
        if scores.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(place.error("`scores` names a label twice", "keep one score for each label"));
        }
        self.lines.push(ScoreLine { place, truth, predicted, scores });
        Ok(())
    }

    /// Whether every line lists its predicted labels.
    pub fn has_decisions(&self) -> bool {
        self.lines.iter().all(|line| line.predicted.is_some())
    }

    /// The number of true labels that no line scores.
    pub fn unseen(&self) -> usize {
        self.lines
            .iter()
            .flat_map(|line| &line.truth)
            .filter(|name| !self.columns.contains_key(*name))
            .count()
    }

    /// Leaves out the true labels that no line scores.
    pub fn drop_unseen(&mut self) {
        for line in self.lines.iter_mut() {
            line.truth.retain(|name| self.columns.contains_key(name));
        }
        self.lines.retain(|line| self.target != Target::Multiclass || !line.truth.is_empty());
    }

    fn partial_lines(&self) -> impl Iterator<Item = &ScoreLine> {
        self.lines.iter().filter(|line| line.scores.len() < self.columns.len())
    }

    /// Refuses a metric that needs scores which some line omits. The listed ones are taken to be its best.
    pub fn supply(&self, metric: &str, need: Need, counts_true_negatives: bool) -> Result<()> {
        if self.is_ranked && counts_true_negatives {
            return Err(self.file.error(
                format!("`{metric}` needs scores, and the lines are ranked lists"),
                "give each line `scores`",
            ));
        }
        for line in self.partial_lines().filter(|_| !self.is_ranked && need != Need::Ranking) {
            let (needed, what) = match need {
                Need::Decisions => (usize::from(self.target == Target::Multiclass), "the best score".into()),
                Need::TopScores(count) => (count, format!("the {count} best scores")),
                Need::ScoreForEachTruth => {
                    (line.truth.len(), "as many scores as there are true labels".into())
                }
                _ => (
                    self.columns.len(),
                    format!("a score for each of the file's {} labels", self.columns.len()),
                ),
            };
            if line.scores.len() < needed {
                let help = "give more scores, as a clinlab run does with `eval.all_scores = true`; `map@K` takes short lists";
                return Err(line.place.error(
                    format!("`{metric}` needs {what}, and the line has {}", line.scores.len()),
                    help,
                ));
            }
        }
        Ok(())
    }

    /// Whether the lines are ranked lists with no scores.
    pub fn is_ranked(&self) -> bool {
        self.is_ranked
    }

    /// The first line that has scores, and omits some label's.
    pub fn first_short_list(&self) -> Option<&Place> {
        self.partial_lines().find(|_| !self.is_ranked).map(|line| &line.place)
    }

    /// The first line whose omitted scores may be above `threshold` too.
    pub fn cut_above(&self, threshold: f64) -> Option<&Place> {
        let is_cut = |line: &&ScoreLine| {
            !line.scores.is_empty() && line.scores.iter().all(|&(_, score)| score > threshold)
        };
        self.partial_lines()
            .filter(|_| self.target == Target::Multilabel)
            .find(is_cut)
            .map(|line| &line.place)
    }

    /// Decides by `threshold`, or else as each line's `predicted` does.
    pub fn predictions(mut self, threshold: Option<f64>) -> Result<Predictions> {
        let labels = self.columns.len();
        if labels.saturating_mul(self.lines.len()) > MOST_SCORES {
            let cause = format!(
                "{} lines by {labels} labels is over the limit of {MOST_SCORES} scores",
                self.lines.len()
            );
            return Err(self.file.error(cause, "score it in parts"));
        }
        // By name, so that a tie for the best class does not depend on the order of the file.
        let mut names: Vec<_> = self.columns.iter().map(|(name, &column)| (name.clone(), column)).collect();
        names.sort_unstable();
        let mut sorted = vec![0; labels];
        for (position, (name, column)) in names.into_iter().enumerate() {
            sorted[column] = position;
            self.columns.insert(name, position);
        }
        let mut scores = vec![f64::NEG_INFINITY; labels * self.lines.len()];
        for (row, line) in scores.chunks_mut(labels).zip(&self.lines) {
            for &(column, score) in line.scores.iter() {
                row[sorted[column]] = score;
            }
        }
        let mut columns = |names: &Vec<String>| {
            let column = |name: &String| {
                let next = self.columns.len();
                *self.columns.entry(name.clone()).or_insert(next)
            };
            Vec::from_iter(names.iter().map(column).collect::<std::collections::BTreeSet<_>>())
        };
        let truth = self.lines.iter().map(|line| columns(&line.truth)).collect();
        let mut predictions = Predictions::new(self.target, labels, scores, truth);
        match threshold {
            Some(threshold) => predictions = predictions.decided(threshold),
            None => {
                predictions.decisions =
                    self.lines.iter().flat_map(|line| &line.predicted).map(columns).collect()
            }
        }
        Ok(predictions)
    }
}
