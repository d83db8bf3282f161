//! The valid sequences of tags: the best one, and a CRF's probabilities over all.

use super::tags::{is_inside, may_follow};
use crate::probabilities::softmax;

/// Scores sequences of tags. Emissions are a row of logits for each word, laid end to end.
pub struct Chain {
    pub tags: usize,
    /// A CRF's score for each tag's following each other, with a row for the earlier tag.
    pub transitions: Option<Vec<f64>>,
}

/// What a CRF expects of one sequence of words.
pub struct Expectations {
    /// The log of the sum of every valid sequence's exponentiated score.
    pub log_partition: f64,
    /// The probability of each tag of each word.
    pub tags: Vec<f64>,
    /// How often each tag is expected to follow each other.
    pub transitions: Vec<f64>,
}

fn argmax(scores: impl Iterator<Item = (usize, f64)>) -> (usize, f64) {
    scores.reduce(|best, next| if next.1 > best.1 { next } else { best }).expect("there is a tag")
}

impl Chain {
    /// The valid sequence with the highest score, by Viterbi's algorithm.
    pub fn best_tags(&self, emissions: &[f64]) -> Vec<usize> {
        let mut rows = emissions.chunks(self.tags);
        let Some(first) = rows.next() else { return Vec::new() };
        let mut scores: Vec<f64> =
            (0..self.tags).map(|tag| if is_inside(tag) { f64::NEG_INFINITY } else { first[tag] }).collect();
        let mut pointers: Vec<Vec<u32>> = Vec::new();
        for row in rows {
            let best_of_all = argmax(scores.iter().copied().enumerate());
            let best_before = |next: usize| {
                let with_transition = |previous: usize| {
                    (
                        previous,
                        scores[previous]
                            + self.transitions.as_ref().map_or(0.0, |all| all[previous * self.tags + next]),
                    )
                };
                match &self.transitions {
                    _ if is_inside(next) => argmax([next - 1, next].into_iter().map(with_transition)),
                    Some(_) => argmax((0..self.tags).map(with_transition)),
                    None => best_of_all,
                }
            };
            let (own, next): (Vec<u32>, Vec<f64>) = (0..self.tags)
                .map(best_before)
                .zip(row)
                .map(|((previous, score), logit)| (previous as u32, score + logit))
                .unzip();
            pointers.push(own);
            scores = next;
        }
        let mut tags = vec![argmax(scores.into_iter().enumerate()).0];
        for own in pointers.iter().rev() {
            tags.push(own[tags[tags.len() - 1]] as usize);
        }
        tags.reverse();
        tags
    }

    /// The probability of each tag of each word.
    pub fn probabilities(&self, emissions: &[f64]) -> Vec<f64> {
        if self.transitions.is_some() {
            return self.expectations(emissions, false).tags;
        }
        let mut all = emissions.to_vec();
        all.chunks_mut(self.tags).for_each(softmax);
        all
    }

    /// By the forward-backward algorithm, with each word's messages scaled to sum to one. A segment that is cut from a
    /// longer note `may_start_inside` a span.
    pub fn expectations(&self, emissions: &[f64], may_start_inside: bool) -> Expectations {
        let (tags, words) = (self.tags, emissions.len() / self.tags);
        let factor = |cell: usize| {
            if may_follow(cell / tags, cell % tags) {
                self.transitions.as_ref().map_or(1.0, |all| all[cell].exp())
            } else {
                0.0
            }
        };
        let factors: Vec<f64> = (0..tags * tags).map(factor).collect();
        let (mut likelihoods, mut log_partition) = (emissions.to_vec(), 0.0);
        for row in likelihoods.chunks_mut(tags) {
            let highest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            row.iter_mut().for_each(|logit| *logit = (*logit - highest).exp().max(1e-200));
            log_partition += highest;
        }
        let (mut forward, mut scales) = (likelihoods.clone(), Vec::new());
        for word in 0..words {
            let (before, own) = forward.split_at_mut(word * tags);
            for (next, value) in own[..tags].iter_mut().enumerate() {
                *value *= match word {
                    0 => f64::from(may_start_inside || !is_inside(next)),
                    _ => before[(word - 1) * tags..]
                        .iter()
                        .zip(factors[next..].iter().step_by(tags))
                        .map(|(a, b)| a * b)
                        .sum(),
                };
            }
            let scale: f64 = own[..tags].iter().sum();
            own[..tags].iter_mut().for_each(|value| *value /= scale);
            log_partition += scale.ln();
            scales.push(scale);
        }
        // Each word's forward message becomes its probabilities, once its backward message is known.
        let (mut backward, mut transitions) = (vec![1.0; tags], vec![0.0; tags * tags]);
        for word in (1..words).rev() {
            let ahead: Vec<f64> = (0..tags)
                .map(|next| likelihoods[word * tags + next] * backward[next] / scales[word])
                .collect();
            for (previous, own) in forward[(word - 1) * tags..][..tags].iter_mut().enumerate() {
                backward[previous] = 0.0;
                for (next, ahead) in ahead.iter().enumerate() {
                    let path = factors[previous * tags + next] * ahead;
                    backward[previous] += path;
                    transitions[previous * tags + next] += *own * path;
                }
                *own *= backward[previous];
            }
        }
        Expectations { log_partition, tags: forward, transitions }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn both_algorithms_agree_with_trying_every_valid_sequence() {
        const TAGS: usize = 5;
        for seed in 0..20 {
            let (mut rng, words) = (clinlab_runs::random(seed, "chain", 0), 1 + seed as usize % 4);
            let mut draw =
                |count: usize| (0..count).map(|_| rng.random_range(-3.0..3.0)).collect::<Vec<f64>>();
            let (emissions, chain) = (
                draw(words * TAGS),
                Chain { tags: TAGS, transitions: (seed % 3 > 0).then(|| draw(TAGS * TAGS)) },
            );
            let every = (0..TAGS.pow(words as u32))
                .map(|code| (0..words).map(|word| code / TAGS.pow(word as u32) % TAGS).collect::<Vec<_>>());
            let valid = every
                .filter(|tags| !is_inside(tags[0]) && tags.array_windows().all(|&[a, b]| may_follow(a, b)));
            let weight = |tags: &Vec<usize>| {
                let steps = tags
                    .array_windows()
                    .map(|[a, b]| chain.transitions.as_ref().map_or(0.0, |all| all[a * TAGS + b]));
                tags.iter()
                    .enumerate()
                    .map(|(word, tag)| emissions[word * TAGS + tag])
                    .chain(steps)
                    .sum::<f64>()
                    .exp()
            };
            assert_eq!(
                chain.best_tags(&emissions),
                valid.clone().max_by(|a, b| weight(a).total_cmp(&weight(b))).unwrap()
            );

            let (found, total) =
                (chain.expectations(&emissions, false), valid.clone().map(|tags| weight(&tags)).sum::<f64>());
            let (mut by_word, mut by_step) = (vec![0.0; words * TAGS], vec![0.0; TAGS * TAGS]);
            for tags in valid {
                tags.iter()
                    .enumerate()
                    .for_each(|(word, tag)| by_word[word * TAGS + tag] += weight(&tags) / total);
                tags.array_windows().for_each(|[a, b]| by_step[a * TAGS + b] += weight(&tags) / total);
            }
            let (ours, expected) = (
                [found.tags, found.transitions, vec![found.log_partition]].concat(),
                [by_word, by_step, vec![total.ln()]].concat(),
            );
            assert!(
                ours.iter().zip(expected).all(|(ours, expected)| (ours - expected).abs() < 1e-9),
                "seed {seed}"
            );
        }
    }
}
