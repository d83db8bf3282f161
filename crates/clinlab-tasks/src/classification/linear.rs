//! A linear classifier for each label on a bag of words, whichever way they are solved.

use std::{path::Path, time::Instant};

use burn::tensor::Device;
use clinlab_data::CodeTree;
use clinlab_metrics::{ScoreMatrix, Target};
use clinlab_models::{
    EmbeddingContext, TokenWeights, WEIGHTS_FILE, Weighting,
    linear::{LANES, Lanes, SignedExample, Solver, SparseRow, sigmoid},
};
use clinlab_runs::{Array, Observer, Phase, Report, Size, Tensors, check_memory, map_with_progress};
use clinlab_spec::{Error, Result};
use clinlab_train::{RunContext, TrainOutput};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    classifier::Classifier,
    learner::{Classes, Estimator, TrainingData},
    note_classifier::Requirements,
};
use crate::{
    AttributionMethod,
    documents::{Document, Documents, Vectorizer, WordFeatures},
    probabilities::softmax,
};

/// A row for each token and feature and then the intercepts, with a column for each node of the tree.
const WEIGHTS: &str = "weights";
/// The intercept of a node that is true of all its training notes, and minus that of one that is true of none.
const CERTAIN: f32 = 30.0;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BagOfWords {
    /// The feature value of each word in the bag of words.
    features: WordFeatures,
    /// Whether to train a classifier for every node of the code hierarchy, including shorter codes and chapters. Each
    /// classifier then learns only from the notes that have its parent node, and a label's score is the lowest score on
    /// its path.
    hierarchical: bool,
}

impl BagOfWords {
    /// The nodes that have a classifier, and the shape of their weights.
    fn layout(
        self,
        Classes { labels, code_system, vocabulary, features, .. }: Classes,
    ) -> (CodeTree, [usize; 2]) {
        let tree = if self.hierarchical { CodeTree::of(labels, code_system) } else { CodeTree::flat(labels) };
        let shape = [vocabulary.tokens().len() + features + 1, tree.names.len()];
        (tree, shape)
    }
}

type MakeSolver = dyn Fn(&[SparseRow]) -> Box<dyn Solver> + Send + Sync;

pub struct LinearEstimator {
    pub bag: BagOfWords,
    pub weighting: Weighting,
    pub solver: Box<MakeSolver>,
}

/// How many nodes a checkpoint has dealt with.
#[derive(Default, Serialize, Deserialize)]
struct SolverPosition {
    solved: usize,
    unconverged: usize,
}

fn weights_in(stored: &mut Tensors, shape: [usize; 2]) -> Result<&mut Array> {
    stored.0.get_mut(WEIGHTS).filter(|weights| weights.shape == shape).ok_or_else(|| {
        Error::input("the stored weights do not fit the vocabulary and the labels")
            .help("train again with `--force`")
    })
}

/// What each node is to tell apart.
struct Problems {
    tree: CodeTree,
    rows: Vec<SparseRow>,
    /// The notes that each node is true of.
    positives: Vec<Vec<usize>>,
    every_note: Vec<usize>,
    weighting: Weighting,
    /// In a multiclass task with class weights, the weight of each note at every node.
    note_weights: Option<Vec<f64>>,
}

impl Problems {
    fn new(
        linear: &LinearEstimator,
        vectorizer: &Vectorizer,
        tree: CodeTree,
        data: &TrainingData,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut positives = vec![Vec::new(); tree.names.len()];
        for (note, labels) in data.truth.iter().enumerate() {
            for node in labels.iter().flat_map(|&label| tree.path(label)) {
                positives[node].push(note);
            }
        }
        positives.iter_mut().for_each(Vec::dedup);
        let rows =
            map_with_progress(&data.documents.all(), "counting words", "texts", observer, |document| {
                vectorizer.row(*document)
            })?;
        let weighting = linear.weighting.clone();
        let mut note_weights = None;
        if data.classes.target == Target::Multiclass
            && let Some(weights) = weighting.of_labels(data.classes.labels, data.truth, true)
        {
            note_weights = Some(data.truth.iter().map(|class| weights[class[0]]).collect());
        }
        Ok(Self {
            tree,
            rows,
            positives,
            every_note: (0..data.truth.len()).collect(),
            weighting,
            note_weights,
        })
    }

    /// The notes that `node` learns from.
    fn notes(&self, node: usize) -> &[usize] {
        self.tree.parents[node].map_or(&self.every_note, |parent| &self.positives[parent])
    }

    /// The intercept of a node that has nothing to tell apart.
    fn constant_intercept(&self, node: usize) -> Option<f32> {
        match self.positives[node].len() {
            0 => Some(-CERTAIN),
            count => (count == self.notes(node).len()).then_some(CERTAIN),
        }
    }

    /// The other nodes, with like ones together, since a block takes as long as its hardest.
    fn open(&self) -> Vec<usize> {
        let mut nodes: Vec<_> =
            (0..self.positives.len()).filter(|&node| self.constant_intercept(node).is_none()).collect();
        nodes.sort_by_key(|&node| (self.tree.parents[node], self.positives[node].len()));
        nodes
    }

    fn examples(&self, block: &[usize]) -> Vec<SignedExample<'_>> {
        let mut all: Vec<_> = self
            .rows
            .iter()
            .enumerate()
            .map(|(index, row)| SignedExample {
                index,
                row,
                signs: Lanes::default(),
                costs: Lanes(
                    [self.note_weights.as_ref().map_or(1.0, |weights| weights[index] as f32); LANES],
                ),
            })
            .collect();
        for (lane, &node) in block.iter().enumerate() {
            for &note in self.notes(node).iter() {
                all[note].signs.0[lane] = -1.0;
            }
            for &note in self.positives[node].iter() {
                all[note].signs.0[lane] = 1.0;
            }
            if self.note_weights.is_none() {
                let (name, positives) = (&self.tree.names[node], &self.positives[node]);
                let own = self.weighting.of_true_label(name, positives.len(), self.notes(node).len());
                for &note in positives {
                    all[note].costs.0[lane] = (own * self.weighting.positive_weight) as f32;
                }
            }
        }
        all.retain(|example| example.signs.0 != [0.0; LANES]);
        all
    }
}

impl Estimator for LinearEstimator {
    fn fit(&self, data: &TrainingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let ((tree, shape @ [rows, nodes]), observer) = (self.bag.layout(data.classes), context.observer);
        check_memory(rows * nodes, &format!("the weights of {rows} words for {nodes} labels"))
            .map_err(|error| error.help("lower `tokenizer.max_vocabulary` or `labels.top`"))?;
        let fresh = || (Tensors([(WEIGHTS.into(), Array::zeros(shape))].into()), SolverPosition::default());
        let (mut stored, mut position) = context.checkpoint()?.unwrap_or_else(fresh);
        let vectorizer = self.bag.features.fit(&data.documents.tokens, data.classes.vocabulary);
        let problems = Problems::new(self, &vectorizer, tree, data, observer)?;
        let (solver, open) = ((self.solver)(&problems.rows), problems.open());
        for (node, intercept) in weights_in(&mut stored, shape)?.row_mut(rows - 1).iter_mut().enumerate() {
            *intercept = problems.constant_intercept(node).unwrap_or(*intercept);
        }

        observer.report(Report::Began {
            work: "training",
            unit: "labels",
            done: position.solved as u64,
            total: open.len() as u64,
        });
        let (blocks, mut saved) = (open[position.solved..].chunks(LANES).collect::<Vec<_>>(), Instant::now());
        for round in blocks.chunks(rayon::current_num_threads()) {
            let solutions: Result<Vec<_>> = round
                .par_iter()
                .map(|block| solver.solve(&problems.examples(block), rows - 1, observer))
                .collect();
            let solutions =
                solutions.or_else(|stop| context.save_checkpoint(&stored, &position).and(Err(stop)))?;
            for (block, solution) in round.iter().zip(solutions) {
                for (row, found) in
                    weights_in(&mut stored, shape)?.values.chunks_mut(nodes).zip(&solution.weights)
                {
                    for (&node, weight) in block.iter().zip(found.0) {
                        row[node] = weight;
                    }
                }
                position.solved += block.len();
                position.unconverged += solution.converged.iter().filter(|&&converged| !converged).count();
                observer.report(Report::Advanced(block.len() as u64));
            }
            if saved.elapsed() >= context.checkpoint_every {
                context.save_checkpoint(&stored, &position)?;
                saved = Instant::now();
            }
        }
        observer.report(Report::Ended);
        if position.unconverged > 0 {
            let warning = format!(
                "{} of {nodes} classifiers did not converge; raise `learner.iterations`",
                position.unconverged
            );
            observer.report(Report::Warning(&warning));
        }
        context.events.histogram("weights/weights", 0, &weights_in(&mut stored, shape)?.values)?;
        vectorizer.store(&mut stored);
        stored.save(&model.join(WEIGHTS_FILE), &())?;
        Ok(TrainOutput {
            counts: [("parameters".into(), (rows * nodes) as u64)].into(),
            ..TrainOutput::default()
        })
    }

    fn requirements(&self) -> Requirements<'_> {
        Requirements {
            needs_hierarchy: self.bag.hierarchical,
            is_deterministic: true,
            weighting: self.weighting.clone(),
            ..Requirements::default()
        }
    }

    fn size(&self, _: EmbeddingContext, classes: Classes, _: &Device) -> Result<Size> {
        let bytes = (self.bag.layout(classes).1.iter().product::<usize>() * size_of::<f32>()) as u64;
        Ok(Size { kept: bytes, checkpoint: bytes })
    }

    fn open(&self, model: &Path, classes: Classes, _: &Device) -> Result<Box<dyn Classifier>> {
        let ((mut stored, ()), (tree, shape)) =
            (Tensors::load(&model.join(WEIGHTS_FILE))?, self.bag.layout(classes));
        Ok(Box::new(LinearClassifier {
            vectorizer: self.bag.features.restore(&mut stored, classes.vocabulary)?,
            weights: std::mem::replace(weights_in(&mut stored, shape)?, Array::zeros([0, 0])),
            tree,
            labels: classes.labels.len(),
            exclusive: classes.target == Target::Multiclass,
        }))
    }
}

struct LinearClassifier {
    vectorizer: Vectorizer,
    weights: Array,
    tree: CodeTree,
    labels: usize,
    exclusive: bool,
}

impl Classifier for LinearClassifier {
    fn probabilities(&self, documents: &Documents, observer: &dyn Observer) -> Result<ScoreMatrix> {
        let phase = Phase::begin(observer, "scoring", "texts", documents.len());
        ScoreMatrix::compute(documents.len(), self.labels, |document, scores| {
            let ([rows, nodes], row) = (self.weights.shape, self.vectorizer.row(documents.get(document)));
            let mut margins = vec![0.0; nodes];
            for (token, value) in row.into_iter().chain([(rows as u32 - 1, 1.0)]) {
                let terms = margins.iter_mut().zip(self.weights.row(token as usize));
                for (margin, &weight) in terms {
                    *margin += f64::from(weight) * f64::from(value);
                }
            }
            for (label, score) in scores.iter_mut().enumerate() {
                *score =
                    sigmoid(self.tree.path(label).map(|node| margins[node]).fold(f64::INFINITY, f64::min));
            }
            if self.exclusive {
                // One against the rest, scaled to sum to one, as in scikit-learn.
                for score in scores.iter_mut() {
                    *score = score.max(f64::MIN_POSITIVE).ln();
                }
                softmax(scores);
            }
            phase.advance(1)
        })
    }

    fn evidence(
        &self,
        document: Document,
        labels: &[usize],
    ) -> Option<(AttributionMethod, Vec<TokenWeights>)> {
        let shares = |&label: &usize| {
            // A hierarchy scores a label by the whole of its path.
            let weight = |token: u32| -> f64 {
                self.tree.path(label).map(|node| f64::from(self.weights.row(token as usize)[node])).sum()
            };
            document
                .tokens
                .iter()
                .enumerate()
                .map(|(at, &token)| (at..at + 1, weight(token) * self.vectorizer.scale(token)))
                .collect()
        };
        Some((AttributionMethod::Weights, labels.iter().map(shares).collect()))
    }
}
