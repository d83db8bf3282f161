//! Reads texts of any length with a backbone that has a maximum one.

use std::{ops::Range, path::Path};

use clinlab_kernels::{Matrix, RowMap, Spans, gather, matrix};
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::Result;
use clinlab_text::SpecialTokens;

use crate::{Backbone, LmLogits, LmSample, OutputLayer, SavedAs, Sequence, States};

/// A backbone that reads each text in separate windows, with special tokens added.
pub struct Windowed<B> {
    /// What reads one window.
    pub backbone: B,
    /// The tokens that open and close a window.
    pub special_tokens: SpecialTokens,
    /// The most tokens in a window, counting the special tokens.
    pub length: usize,
    /// Whether only the whole text gets special tokens, and not each window.
    pub mark_ends_only: bool,
    /// Whether a window counts in its text's summary by its length, so that a short last one counts less.
    pub weighs_by_length: bool,
}

/// The windows of a batch of texts.
struct TextWindows {
    tokens: Vec<Vec<u32>>,
    /// The windows of each text.
    by_text: Spans,
}

impl TextWindows {
    fn sequences(&self) -> Vec<Sequence<'_>> {
        self.tokens.iter().map(|tokens| Sequence::new(tokens)).collect()
    }

    /// For each text, the mean of its windows' `rows`, weighted by their lengths.
    fn weighted_means(&self, pass: &Pass, rows: Matrix) -> Matrix {
        let mut shares = Vec::new();
        for windows in self.by_text.iter() {
            let lengths = self.tokens[windows].iter().map(|tokens| tokens.len() as f32);
            let total: f32 = lengths.clone().sum();
            shares.extend(lengths.map(|length| length / total));
        }
        let shares = matrix(shares, [self.tokens.len(), 1], pass.device());
        gather(rows * shares, RowMap::summing(self.tokens.len(), self.by_text.iter()))
    }

    /// Makes one sequence of the states of each text's windows.
    fn join(&self, States { values, spans, .. }: States) -> States {
        let lengths: Vec<_> = spans.iter().map(|span| span.len()).collect();
        States::new(values, Spans::new(self.by_text.iter().map(|windows| lengths[windows].iter().sum())))
    }
}

impl<B> Windowed<B> {
    /// The most tokens of a text that fit beside a window's two special tokens.
    fn room(&self) -> usize {
        self.length - 2
    }

    fn cut(&self, texts: &[Sequence], mark_ends_only: bool) -> TextWindows {
        let mut tokens = Vec::new();
        let mut counts = Vec::new();
        for text in texts {
            let before = tokens.len();
            if mark_ends_only {
                let whole = self.special_tokens.add_special_tokens(&[text.tokens]);
                tokens.extend(whole.chunks(self.length).map(Vec::from));
            } else {
                let parts = text.tokens.chunks(self.room());
                tokens.extend(parts.map(|part| self.special_tokens.add_special_tokens(&[part])));
            }
            counts.push(tokens.len() - before);
        }
        TextWindows { tokens, by_text: Spans::new(counts) }
    }
}

impl<B: Backbone> Backbone for Windowed<B> {
    fn width(&self) -> usize {
        self.backbone.width()
    }

    fn max_length(&self) -> usize {
        self.length
    }

    /// The summary of a text is the mean of its windows' summaries.
    fn forward(&self, pass: &Pass, texts: &[Sequence]) -> States {
        let windows = self.cut(texts, self.mark_ends_only);
        let mut states = self.backbone.forward(pass, &windows.sequences());
        let summary = states.summary.take().map(|each| match self.weighs_by_length {
            true => windows.weighted_means(pass, each),
            false => States::new(each, windows.by_text.clone()).means(pass),
        });
        windows.join(states).with_summary(summary)
    }

    fn positions(&self, tokens: &[u32]) -> Vec<Range<usize>> {
        let own: Vec<_> = (0..tokens.len()).map(|token| token..token + 1).collect();
        let mut positions = Vec::new();
        for part in own.chunks(if self.mark_ends_only { usize::MAX } else { self.room() }) {
            positions.push(0..0);
            positions.extend_from_slice(part);
            positions.push(0..0);
        }
        positions
    }

    /// The states of the special tokens are left out.
    fn hidden_states(&self, pass: &Pass, texts: &[Sequence]) -> Vec<States> {
        let windows = self.cut(texts, false);
        let layers = self.backbone.hidden_states(pass, &windows.sequences());
        layers.into_iter().map(|states| windows.join(states.inner())).collect()
    }

    /// A sample is one window, and has its special tokens already.
    fn lm_logits(&self, pass: &Pass, samples: &[LmSample]) -> LmLogits {
        self.backbone.lm_logits(pass, samples)
    }

    fn attention_heads(&self) -> Option<[usize; 2]> {
        self.backbone.attention_heads()
    }

    /// Only the first window is read.
    fn attention(&self, pass: &Pass, tokens: &[u32], layer: usize, head: usize) -> Result<(Vec<u32>, Array)> {
        let window = self.special_tokens.add_special_tokens(&[&tokens[..tokens.len().min(self.room())]]);
        self.backbone.attention(pass, &window, layer, head)
    }

    fn save(&self, weights: &Weights, output: Option<&OutputLayer>, folder: &Path) -> Result<Tensors> {
        self.backbone.save(weights, output, folder)
    }

    fn saved_as(&self, output: Option<&OutputLayer>) -> Option<SavedAs> {
        self.backbone.saved_as(output)
    }
}
