//! Each row's likeliest columns under a softmax, so that a search reads a few values and not the vocabulary.

use cubecl::prelude::*;

use crate::{
    Matrix, TopK,
    gpu::{
        buffer::{Buffer, read},
        grid::{THREADS, lowest, max_over_lanes, own_row, per_row},
    },
    ops::cross_entropy::gpu::peak_and_total,
};

/// A row of `output` gets `count` pairs of a column and its probability, and then the probability of each column that
/// its row of `asked` names.
#[cube(launch)]
fn top_k_kernel(logits: &[f32], asked: &[u32], output: &mut [f32], width: usize, count: usize) {
    let (row, lane, rows) = (own_row(), UNIT_POS_X as usize, logits.len() / width);
    let (first, length) = (row * width, select(row < rows, width, 0usize));
    let (peak, total) = peak_and_total(logits, first, length);
    let (asked_count, first_output) = (asked.len() / rows, row * (output.len() / rows));

    // Each round finds the best column that ranks after the last round's: by logit, and then by position.
    let mut last_logit = peak;
    let mut last_column = f32::new(-1.0);
    for rank in 0..count {
        let mut own_logit = lowest();
        let mut own_column = -lowest();
        for column in range_stepped(lane, length, THREADS) {
            let logit = logits[first + column].max(lowest());
            let is_later = logit < last_logit || (logit == last_logit && column as f32 > last_column);
            if is_later && (logit > own_logit || own_column == -lowest()) {
                own_logit = logit;
                own_column = column as f32;
            }
        }
        last_logit = max_over_lanes(own_logit);
        last_column = -max_over_lanes(select(own_logit == last_logit, -own_column, lowest()));
        if lane == 0 && row < rows {
            output[first_output + 2 * rank] = last_column.min(width as f32 - 1.0f32);
            output[first_output + 2 * rank + 1] = (last_logit - peak).exp() / total;
        }
    }
    for place in range_stepped(lane, select(row < rows, asked_count, 0usize), THREADS) {
        let logit = logits[first + asked[row * asked_count + place] as usize];
        output[first_output + 2 * count + place] = (logit - peak).exp() / total;
    }
}

/// Columns are passed as `f32`s, so there must be fewer than 2²⁴.
pub(crate) fn top_k(logits: Matrix, count: usize, asked: &[Vec<u32>]) -> Vec<TopK> {
    let ([rows, width], logits) = (logits.dims(), Buffer::new(logits));
    let most_asked = asked.iter().map(Vec::len).max().unwrap_or(0).max(1);
    let padded =
        asked.iter().flat_map(|own| own.iter().copied().chain(std::iter::repeat(0)).take(most_asked));
    let (table, output) = (logits.table(padded.collect()), logits.new_empty([rows, 2 * count + most_asked]));
    let (blocks, threads) = per_row(rows, THREADS);
    top_k_kernel::launch(
        logits.client(),
        blocks,
        threads,
        logits.argument(),
        table.argument(),
        output.argument(),
        width,
        count,
    );
    let values = read(&output.into_matrix());
    let of_row = |(values, asked): (&[f32], &Vec<u32>)| TopK {
        best: values[..2 * count].chunks(2).map(|pair| (pair[0] as u32, pair[1])).collect(),
        asked: values[2 * count..][..asked.len()].into(),
    };
    values.chunks(2 * count + most_asked).zip(asked).map(of_row).collect()
}
