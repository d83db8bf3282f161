//! Asynchronous successive halving: Li et al. 2020, arXiv:1810.05934.
//!
//! At each rung a trial is compared with the trials numbered before it, and not with those that happened
//! to arrive first. One whose elders have not arrived waits, and frees its worker. So every verdict is
//! the one that a single worker would reach, and more trials change none.

use clinlab_spec::Pruning;

/// How a trial's run ended, if it has.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Finished,
    /// The trial cannot be trained with its values.
    Hopeless,
}

/// What is known of one trial.
#[derive(Clone, Copy)]
pub struct TrialProgress<'a> {
    /// The validation result after each epoch. More is better.
    pub selection_scores: &'a [f64],
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The trial is to train up to this epoch, or else to its end.
    Train(Option<usize>),
    /// The trial is at a rung, and waits for earlier trials.
    Wait,
    /// The trial stops after this epoch, with this best selection score by then.
    Pruned(usize, f64),
    Finished,
    Failed,
}

pub fn judge<'a>(
    pruning: Option<Pruning>,
    trials: impl IntoIterator<Item = TrialProgress<'a>>,
) -> Vec<Verdict> {
    // The selection scores at each rung, from the best down, and the first rung that an earlier trial may yet reach.
    let (mut rungs, mut unsettled): (Vec<Vec<f64>>, _) = (Vec::new(), usize::MAX);
    let verdict = |TrialProgress { selection_scores, end }: TrialProgress| {
        let ended = end.map(|end| if end == End::Finished { Verdict::Finished } else { Verdict::Failed });
        let Some(Pruning { first_epoch: mut epoch, reduction }) = pruning else {
            return ended.unwrap_or(Verdict::Train(None));
        };
        for rung in 0.. {
            if selection_scores.len() < epoch
                || (selection_scores.len() == epoch && end == Some(End::Finished))
            {
                unsettled = unsettled.min(if ended.is_some() { usize::MAX } else { rung });
                break;
            }
            if rung >= unsettled {
                return Verdict::Wait;
            }
            rungs.resize(rungs.len().max(rung + 1), Vec::new());
            let (rivals, selection_score) =
                (&mut rungs[rung], selection_scores[..epoch].iter().copied().fold(f64::MIN, f64::max));
            let better = rivals.partition_point(|&rival| rival > selection_score);
            rivals.insert(better, selection_score);
            if better >= (rivals.len() / reduction).max(1) {
                return Verdict::Pruned(epoch, selection_score);
            }
            epoch *= reduction;
        }
        ended.unwrap_or(Verdict::Train(Some(epoch)))
    };
    trials.into_iter().map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use clinlab_runs::random;
    use rand::Rng;

    use super::*;

    /// Trains one of the trials that may train, chosen by `seed`, until none may.
    fn play(curves: &[Vec<f64>], seed: u64) -> (Vec<Verdict>, Vec<usize>) {
        let (mut done, mut request) = (vec![0; curves.len()], random(seed, "order", 0));
        loop {
            let evidence = curves.iter().zip(&done).map(|(curve, &done)| TrialProgress {
                selection_scores: &curve[..done],
                end: (done == curve.len()).then_some(if done == 5 { End::Hopeless } else { End::Finished }),
            });
            let verdicts = judge(Some(Pruning { first_epoch: 1, reduction: 2 }), evidence);
            let open: Vec<_> =
                (0..curves.len()).filter(|&trial| matches!(verdicts[trial], Verdict::Train(_))).collect();
            if open.is_empty() {
                return (verdicts, done);
            }
            done[open[request.random_range(0..open.len())]] += 1;
        }
    }

    #[test]
    fn no_verdict_depends_on_the_order_of_arrival_or_on_later_trials() {
        for case in 0..20 {
            let mut draw = random(case, "curves", 0);
            let curve = |_| (0..draw.random_range(2..12)).map(|_| draw.random_range(0..30).into()).collect();
            let curves: Vec<Vec<f64>> = (0..25).map(curve).collect();
            let (verdicts, epochs) = play(&curves, 0);
            assert!(
                !verdicts.contains(&Verdict::Wait)
                    && verdicts.iter().any(|it| matches!(it, Verdict::Pruned(..)))
            );
            for seed in 1..5 {
                assert_eq!(play(&curves, seed), (verdicts.clone(), epochs.clone()));
            }
            assert_eq!(play(&curves[..12], 9).0, verdicts[..12]);
        }
    }
}
