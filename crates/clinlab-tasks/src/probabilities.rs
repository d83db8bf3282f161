//! From logits to probabilities.

/// Turns one document's logits into probabilities that sum to one.
pub(crate) fn softmax(logits: &mut [f64]) {
    let largest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    for logit in logits.iter_mut() {
        *logit = (*logit - largest).exp();
    }
    let sum: f64 = logits.iter().sum();
    for share in logits.iter_mut() {
        *share /= sum;
    }
}
