//! A weighted vote among several taggers.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::Example;
use clinlab_runs::{Cache, Observer, Size, Stored};
use clinlab_spec::Result;
use clinlab_train::{RunContext, TrainOutput};
use serde::{Deserialize, Serialize};

use super::{
    metrics::{Comparison, SpanF1, SpanMetric},
    predictor::SpansPredictor,
    tagger::{Tagger, TaggingData, TaggingEstimator},
    tags::TagSet,
};
use crate::{Members, found_span::ScoredSpan, unread::WithoutWarnings};

/// The thresholds that are tried are the multiples of one over this.
const THRESHOLD_STEPS: u32 = 50;

pub struct Ensemble(pub Arc<dyn Members>);

#[derive(Serialize, Deserialize)]
struct Vote {
    /// A span is kept if its score is above this.
    threshold: f64,
}

impl Vote {
    const FILE: &str = "vote.json";
}

impl Stored for Vote {
    const FORMAT: u32 = 1;
}

impl TaggingEstimator for Ensemble {
    fn fit(&self, data: TaggingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        self.0.copy_into(model)?;
        let (tagger, valid) = (
            VotingTagger { members: self.0.open_as(model, context.device)?, threshold: 0.0 },
            &data.corpus.valid,
        );
        let (mut found, mut best) =
            (tagger.tag(None, valid, &WithoutWarnings(context.observer))?, (f64::MIN, 0.0));
        for threshold in (0..THRESHOLD_STEPS).map(|step| f64::from(step) / f64::from(THRESHOLD_STEPS)) {
            found.iter_mut().for_each(|spans| spans.retain(|span| span.score > threshold));
            let counts: Vec<_> = Comparison::of_each(&found, valid).iter().map(Comparison::total).collect();
            let f1 = SpanF1 {}.statistics(&counts).value().unwrap_or(0.0);
            if f1 > best.0 {
                best = (f1, threshold);
            }
        }
        Vote { threshold: best.1 }.save(&model.join(Vote::FILE)).map(|()| TrainOutput::default())
    }

    fn open(&self, model: &Path, _: &TagSet, device: &Device) -> Result<Box<dyn Tagger>> {
        Ok(Box::new(VotingTagger {
            members: self.0.open_as(model, device)?,
            threshold: Vote::load(&model.join(Vote::FILE))?.threshold,
        }))
    }

    fn size(&self, _: TaggingData, _: &Cache, _: &Device) -> Result<Size> {
        Ok(Size { kept: self.0.bytes(), checkpoint: 0 })
    }
}

struct VotingTagger {
    members: Vec<(f64, SpansPredictor)>,
    threshold: f64,
}

impl Tagger for VotingTagger {
    /// A span's score is the weighted mean of its members' scores, in which a member that lacks it gives 0. Of overlapping
    /// spans, the best stays.
    fn tag(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<ScoredSpan>>> {
        let mut votes = vec![BTreeMap::<(usize, usize, String), f64>::new(); examples.len()];
        for (weight, member) in &self.members {
            for (votes, spans) in votes.iter_mut().zip(member.tagger.tag(set, examples, observer)?) {
                for ScoredSpan { bytes, label, score } in spans {
                    *votes.entry((bytes.start, bytes.end, label)).or_default() += weight * score;
                }
            }
        }
        let choose = |votes: BTreeMap<_, f64>| {
            let mut ranked = Vec::from_iter(votes.into_iter().filter(|(_, score)| *score > self.threshold));
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            let mut kept = BTreeMap::<usize, ScoredSpan>::new();
            for ((start, end, label), score) in ranked {
                if kept.range(..end).next_back().is_none_or(|(_, before)| before.bytes.end <= start) {
                    kept.insert(start, ScoredSpan { bytes: start..end, label, score });
                }
            }
            kept.into_values().collect()
        };
        Ok(votes.into_iter().map(choose).collect())
    }
}
