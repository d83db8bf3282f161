//! What an encoder takes and gives.

use std::sync::Arc;

use burn::tensor::activation::softmax;
use clinlab_kernels::{Matrix, RowMap, Spans, Windows, gather};
use clinlab_nn::{Parameter, Pass, layers::means};
use clinlab_text::outline::{CONTINUES_WORD, STARTS_SEGMENT, unmarked};

/// A vector for each position of each document in a batch, with no padding.
#[derive(Clone)]
#[non_exhaustive]
pub struct States {
    /// `[positions, width]`.
    pub values: Matrix,
    /// The rows of each document.
    pub spans: Spans,
    /// `[documents, width]`, if the head asked for a [`Summary`](crate::Summary), or the encoder has one final state.
    #[doc(hidden)]
    pub summary: Option<Matrix>,
    /// The token of each row with its marks, until an encoder has read them.
    tokens: Option<Arc<[u32]>>,
}

impl States {
    /// Pairs rows with the documents that they belong to.
    pub fn new(values: Matrix, spans: Spans) -> Self {
        Self { values, spans, summary: None, tokens: None }
    }

    /// The same, with a summary of each document.
    #[must_use]
    #[doc(hidden)]
    pub fn with_summary(self, summary: Option<Matrix>) -> Self {
        Self { summary, ..self }
    }

    /// The rows of `table` for the tokens of `documents`, which may be marked.
    #[doc(hidden)]
    pub fn look_up(pass: &Pass, table: Parameter, documents: &[impl AsRef<[u32]>]) -> Self {
        let tokens: Arc<[u32]> = documents.iter().flat_map(AsRef::as_ref).copied().collect();
        let vectors = pass.look_up(table, tokens.iter().map(|&token| [unmarked(token) as usize]));
        let spans = Spans::new(documents.iter().map(|tokens| tokens.as_ref().len()));
        Self { tokens: Some(tokens), ..Self::new(vectors, spans) }
    }

    /// In training, with a share `rate` of the values dropped.
    #[must_use]
    #[doc(hidden)]
    pub fn dropped(self, pass: &Pass, rate: f64) -> Self {
        Self { values: pass.dropout(self.values, rate), ..self }
    }

    /// With rows of zeros after each document, up to the length of the longest.
    #[must_use]
    #[doc(hidden)]
    pub fn padded(self) -> Self {
        let (spans, longest) = (&self.spans, self.spans.longest());
        let fill = |tokens: Arc<[u32]>| {
            spans
                .iter()
                .flat_map(|span| tokens[span].iter().copied().chain(std::iter::repeat(0)).take(longest))
                .collect()
        };
        let (values, tokens) = (gather(self.values, spans.padding()), self.tokens.map(fill));
        Self { values, spans: Spans::new(vec![longest; spans.count()]), summary: self.summary, tokens }
    }

    /// The rows of each word, the words of each segment, and the segments of each document.
    #[doc(hidden)]
    pub fn levels(&self) -> [Spans; 3] {
        let (mut words, mut segments, mut documents) = (Vec::new(), Vec::new(), Vec::new());
        for span in self.spans.iter() {
            let before = segments.len();
            for row in span.clone() {
                let marks = if row == span.start {
                    STARTS_SEGMENT
                } else {
                    self.tokens.as_ref().map_or(0, |tokens| tokens[row])
                };
                if marks & STARTS_SEGMENT != 0 {
                    segments.push(0);
                }
                if marks & CONTINUES_WORD == 0 {
                    words.push(0);
                    *segments.last_mut().expect("a document starts one") += 1;
                }
                *words.last_mut().expect("a document starts one") += 1;
            }
            documents.push(segments.len() - before);
        }
        [words, segments, documents].map(Spans::new)
    }

    /// For each column of `scores`, the rows weighted by its softmax within each document:
    /// `[documents * columns, width]`.
    pub fn weighted(&self, pass: &Pass, scores: Matrix) -> Matrix {
        pass.record_attention(|| scores.clone().transpose());
        let (documents, longest, [columns, width]) =
            (self.spans.count(), self.spans.longest(), [&scores, &self.values].map(|it| it.dims()[1]));
        let pad =
            |packed: Matrix, width| gather(packed, self.spans.padding()).reshape([documents, longest, width]);
        let penalty = self.spans.padding_penalty(pass.device()).reshape([documents, 1, longest]);
        let weights = softmax(pad(scores, columns).swap_dims(1, 2) + penalty, 2);
        pass.product(weights, pad(self.values.clone(), width)).reshape([documents * columns, width])
    }

    /// For each position, the `window` rows around it laid end to end, with zeros past its document's ends:
    /// `[positions, window * width]`.
    pub fn windows(&self, window: usize) -> Matrix {
        Windows::centred(&self.spans, window).unfold(self.values.clone())
    }

    /// The last row of each document.
    pub fn last_rows(&self) -> Matrix {
        gather(
            self.values.clone(),
            RowMap::picking(self.spans.rows(), self.spans.iter().map(|span| span.end - 1)),
        )
    }

    /// The largest value of each feature in each document.
    pub fn maxima(self, pass: &Pass) -> Matrix {
        let (width, documents, longest) = (self.values.dims()[1], self.spans.count(), self.spans.longest());
        let penalty = self.spans.padding_penalty(pass.device()).reshape([documents, longest, 1]);
        let padded = gather(self.values, self.spans.padding()).reshape([documents, longest, width]);
        (padded + penalty).max_dim(1).reshape([documents, width])
    }

    /// The mean of each document's rows.
    pub fn means(self, pass: &Pass) -> Matrix {
        means(pass, self.values, self.spans.iter().collect())
    }

    /// Of a recurrent encoder's output, each direction's last state.
    #[doc(hidden)]
    pub fn finals(&self) -> Matrix {
        if let Some(summary) = &self.summary {
            return summary.clone();
        }
        let (Self { values, spans, .. }, width) = (self, self.values.dims()[1]);
        // Seen as two rows a position, the forward half comes first.
        let ends = spans.iter().flat_map(|span| [2 * (span.end - 1), 2 * span.start + 1]);
        let halves = values.clone().reshape([2 * spans.rows(), width / 2]);
        gather(halves, RowMap::picking(2 * spans.rows(), ends)).reshape([spans.count(), width])
    }

    /// Without the first and last row of each document, which must have at least three.
    pub(crate) fn inner(self) -> Self {
        let rows = self.spans.iter().flat_map(|span| span.start + 1..span.end - 1);
        let values = gather(self.values, RowMap::picking(self.spans.rows(), rows));
        Self::new(values, Spans::new(self.spans.iter().map(|span| span.len() - 2)))
    }
}
