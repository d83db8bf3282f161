//! Corpus BLEU from counts of n-grams, with sacreBLEU's smoothing.

/// From rows in the form of [`Formula::Bleu`](crate::Formula::Bleu), each with how often it stands.
pub fn corpus_bleu<'a>(order: usize, rows: impl Iterator<Item = (&'a [f64], u32)>) -> Option<f64> {
    let (mut sums, mut rows) = (vec![0.0; 1 + 2 * order], rows.peekable());
    rows.peek()?;
    for (row, times) in rows {
        sums.iter_mut().zip(row).for_each(|(sum, count)| *sum += count * f64::from(times))
    }
    let (expected, grams) = (sums[0], sums[1..].as_chunks::<2>().0);
    if grams[0][0] == 0.0 || grams[order - 1][1] == 0.0 {
        return Some(0.0);
    }
    let (mut stand_in, mut logarithm) = (1.0, (1.0 - expected / grams[0][1]).min(0.0));
    for &[matched, written] in grams {
        stand_in /= if matched == 0.0 { 2.0 } else { 1.0 };
        logarithm += (if matched == 0.0 { stand_in } else { matched } / written).ln() / order as f64;
    }
    Some(logarithm.exp())
}
