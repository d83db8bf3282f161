//! Label attention and self-attention.

use burn::tensor::{Device, activation::softmax};
use clinlab_kernels::*;

use crate::compare::{F32, TOLERANCE, assert_agree, compute, distance, random};

#[test]
fn attention_matches_a_softmax_for_each_document() {
    let long = || Spans::new([40, 1, 333]);
    // The last has several blocks on a GPU.
    for (labels, spans, block) in [
        (300, long(), None),
        (300, long(), Some(128)),
        (300, long(), Some(300)),
        (33_000, Spans::new([3, 2]), None),
    ] {
        assert_agree(
            &[[labels, 24], [spans.rows(), 24], [spans.rows(), 50]],
            |x| {
                let [queries, keys, values] = x.try_into().unwrap();
                match block {
                    None => attend(queries, keys, values, &spans, F32),
                    Some(block) => attend_padded(queries, keys, values, &spans, block),
                }
            },
            |x| {
                let pooled = spans.iter().map(|span| {
                    let own = |index: usize| x[index].clone().narrow(0, span.start, span.len());
                    softmax(x[0].clone().matmul(own(1).transpose()), 1).matmul(own(2))
                });
                Matrix::cat(pooled.collect(), 0)
            },
        );
    }
}

pub fn label_attention(x: &[Matrix], spans: &Spans, precision: Precision) -> LabelAttention {
    let [queries, keys, values, outputs, bias] = [0, 1, 2, 3, 4].map(|index| x[index].clone());
    LabelAttention { queries: queries * 4.0, keys, values, outputs, bias, spans: spans.clone(), precision }
}

fn stock_logits(x: &[Matrix], spans: &Spans) -> Matrix {
    let rows = spans.iter().map(|span| {
        let own = |index: usize| x[index].clone().narrow(0, span.start, span.len());
        let vectors = softmax((x[0].clone() * 4.0).matmul(own(1).transpose()), 1).matmul(own(2));
        (vectors * x[3].clone()).sum_dim(1).transpose() + x[4].clone()
    });
    Matrix::cat(rows.collect(), 0)
}

/// Differs from label to label, so that a block in the wrong place shows.
pub fn loss_of(labels: std::ops::Range<usize>, logits: Matrix) -> Matrix {
    let shape = [1, labels.len()];
    let aims =
        matrix(labels.map(|label| (label % 7) as f32).collect(), shape, &logits.device().without_autodiff());
    (logits - aims).square().sum_dim(1).sum_dim(0)
}

pub fn attention_shapes(labels: usize, spans: &Spans) -> [[usize; 2]; 5] {
    [[labels, 24], [spans.rows(), 24], [spans.rows(), 50], [labels, 50], [1, labels]]
}

#[test]
fn label_attention_in_blocks_matches_the_whole() {
    // The last has several blocks on a GPU too.
    for (labels, lengths) in [(1, vec![1]), (300, vec![40, 1, 333]), (33_000, vec![3, 2])] {
        let spans = Spans::new(lengths);
        let (shapes, fused) =
            (attention_shapes(labels, &spans), |x: &[Matrix]| label_attention(x, &spans, Precision::F32));
        assert_agree(&shapes, |x| fused(&x).loss(loss_of), |x| loss_of(0..labels, stock_logits(&x, &spans)));
        assert_agree(&shapes, |x| fused(&x).logits(), |x| stock_logits(&x, &spans));

        let on = compute(2);
        let untracked = |device| {
            shapes.iter().zip(0..).map(|(&shape, seed)| random(shape, seed, device)).collect::<Vec<_>>()
        };
        let (cpu, found) = (Device::flex(), to_values(&fused(&untracked(on.device())).logits()));
        let expected = to_values(&stock_logits(&untracked(&cpu), &spans));
        assert!(distance(&found, &expected) < TOLERANCE);
    }
}

#[test]
fn self_attention_agrees_with_a_padded_batch_and_drops_the_same_weights() {
    let spans = Spans::new([5, 1, 210, 18]);
    let ring =
        spans.iter().flat_map(|span| (0..span.len()).map(move |place| [place, (place + 2) % span.len()]));
    let local = |radius, first_is_global| AttentionPattern::Local { radius, first_is_global };
    for (heads, rate, pattern) in [
        (1, 0.0, AttentionPattern::Full),
        (3, 0.0, AttentionPattern::Neighbours(RowMap::summing(210, ring))),
        (3, 0.3, AttentionPattern::Full),
        (3, 0.3, local(3, false)),
        (3, 0.3, local(16, true)),
        (1, 0.0, local(100, true)),
        (1, 0.0, local(300, false)),
    ] {
        let attention =
            SelfAttention { heads, spans: spans.clone(), dropout: (rate, 7), pattern, precision: F32 };
        let (shapes, padded) =
            ([[spans.rows(), 3 * 39]], |x: &Matrix| attention.apply_padded(x.clone() * 4.0));
        assert_agree(&shapes, |x| attention.apply(x[0].clone() * 4.0), |x| padded(&x[0]));
        assert_agree(
            &shapes,
            |x| attention.apply_to_first(x[0].clone() * 4.0),
            |x| gather(padded(&x[0]), spans.first_rows()),
        );
    }
}

#[test]
fn self_attention_over_several_blocks_of_a_gpus_queries_agrees_too() {
    let (spans, pattern) = (Spans::new([2060]), AttentionPattern::Full);
    let attention = SelfAttention { heads: 1, spans, dropout: (0.2, 7), pattern, precision: F32 };
    assert_agree(
        &[[2060, 3 * 2]],
        |x| attention.apply(x[0].clone() * 4.0),
        |x| attention.apply_padded(x[0].clone() * 4.0),
    );
}

#[test]
fn rotary_embeddings_match_their_formula() {
    let spans = Spans::new([5, 1, 70]);
    let rotary = |x: &Matrix| Rotary::new(&spans, 6, 100.0, &x.device().without_autodiff());
    assert_agree(
        &[[76, 3 * 12]],
        |x| rotary(&x[0]).apply(x[0].clone()),
        |x| rotary(&x[0]).apply_unfused(x[0].clone()),
    );
}
