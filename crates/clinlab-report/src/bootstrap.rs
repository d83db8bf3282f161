//! Intervals and paired differences, by resampling the patients of each run's `statistics/`.
//!
//! The draws depend only on which examples a set has, so two runs on the same examples meet the same resamples.

use std::collections::BTreeMap;

use clinlab_runs::{Manifest, SetStatistics, random};
use clinlab_spec::{AtPath, Error, Result};
use rand::Rng;
use rayon::prelude::*;
use serde::Deserialize;

use crate::{
    Resampling, Row, SweepRecord,
    record::{MarginTest, RowSummary},
    significance::{bootstrap_test, interval},
};

/// The least training count of each band of labels.
const BANDS: [u64; 7] = [0, 1, 3, 10, 30, 100, 1000];

/// The training counts in the band that starts at `least`.
pub fn band_name(least: u64) -> String {
    match BANDS.into_iter().find(|&next| next > least) {
        None => format!("{least}+"),
        Some(next) if next == least + 1 => least.to_string(),
        Some(next) => format!("{least}-{}", next - 1),
    }
}

/// By metric, the value on each resample, or not a number where that is undefined.
type Replicates = BTreeMap<String, Vec<f64>>;

fn replicate(sample: &SetStatistics, resamples: usize) -> Replicates {
    let patients = sample.patients.iter().max().map_or(0, |last| last + 1);
    let (mut random, mut values) =
        (random(0, &sample.examples.to_string(), 0), vec![Vec::new(); sample.metrics.len()]);
    for _ in 0..resamples {
        let mut drawn = vec![0; patients as usize];
        for _ in 0..patients {
            drawn[random.random_range(0..patients) as usize] += 1;
        }
        let counts: Vec<_> = sample.patients.iter().map(|&patient| drawn[patient as usize]).collect();
        for (values, statistics) in values.iter_mut().zip(sample.metrics.values()) {
            values.push(statistics.resampled(&counts).unwrap_or(f64::NAN));
        }
    }
    sample.metrics.keys().cloned().zip(values).collect()
}

/// A line of a run's `labels/`.
#[derive(Deserialize)]
struct Label {
    train_count: u64,
    count: u64,
    predicted: u64,
    recall: f64,
}

/// A row's runs on one set, taken together.
#[derive(Default)]
struct PooledRuns {
    summary: RowSummary,
    /// The runs' mean, for the metrics that all have.
    replicates: Replicates,
    /// How many of the runs are on each set of examples.
    examples: BTreeMap<String, usize>,
}

impl PooledRuns {
    fn of(row: &Row, set: &str, wanted: &(dyn Fn(&str) -> bool + Sync), resamples: usize) -> Result<Self> {
        let (sources, file) =
            (row.outcomes().flat_map(|it| &it.source).collect::<Vec<_>>(), SetStatistics::file(set));
        let read = |(dir, manifest): &&(std::path::PathBuf, Manifest)| {
            let mut sample: SetStatistics = manifest.load_file(dir, &file)?;
            if !sample.is_sound() {
                return Err(Error::input(format!("{} is damaged", dir.join(&file).display()))
                    .help("remove it, and repeat `clinlab run`"));
            }
            sample.metrics.retain(|metric, _| wanted(metric));
            let replicates = replicate(&sample, resamples);
            sample.metrics.clear();
            let labels = manifest.read(dir, &format!("labels/{set}.jsonl"))?.unwrap_or_default();
            let labels: serde_json::Result<Vec<Label>> = labels.lines().map(serde_json::from_str).collect();
            Ok((sample, replicates, labels.reading(dir)?))
        };
        let (all, mut pooled) = (sources.par_iter().map(read).collect::<Result<Vec<_>>>()?, Self::default());
        for (sample, _, labels) in &all {
            let RowSummary { by_patient, histogram, bands, .. } = &mut pooled.summary;
            *by_patient |= sample.patients.iter().zip(0..).any(|(&patient, place)| patient != place);
            for own in sample.histogram.iter() {
                histogram.get_or_insert_default().add(own);
            }
            for &Label { train_count, count, predicted, recall } in labels {
                let band =
                    bands.entry(BANDS[BANDS.partition_point(|&least| least <= train_count) - 1]).or_default();
                band.hits = band.hits.saturating_add((recall * count as f64).round() as u64);
                band.actual = band.actual.saturating_add(count);
                band.predicted = band.predicted.saturating_add(predicted);
            }
            *pooled.examples.entry(sample.examples.to_string()).or_default() += 1;
        }
        for metric in all.iter().take(1).flat_map(|(_, first, _)| first.keys()) {
            let Some(each) = all.iter().map(|(_, own, _)| own.get(metric)).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let mean =
                |resample: usize| each.iter().map(|own| own[resample]).sum::<f64>() / each.len() as f64;
            let means: Vec<_> = (0..resamples).map(mean).collect();
            pooled.summary.intervals.extend(interval(&means).map(|found| (metric.clone(), found)));
            pooled.replicates.insert(metric.clone(), means);
        }
        Ok(pooled)
    }

    /// Whether both means are over the same examples, with each fold weighing alike.
    fn pairs_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.examples.values().sum::<usize>());
        self.examples.keys().eq(other.examples.keys())
            && self.examples.values().zip(other.examples.values()).all(|(a, b)| a * theirs == b * ours)
    }

    fn against(mut self, baseline: Option<&Self>) -> RowSummary {
        let baseline = baseline.filter(|baseline| self.pairs_with(baseline));
        for (metric, ours) in &self.replicates {
            let Some(theirs) = baseline.and_then(|it| it.replicates.get(metric)) else { continue };
            let differences: Vec<_> = ours.iter().zip(theirs).map(|(ours, theirs)| ours - theirs).collect();
            let margin = interval(&differences).zip(bootstrap_test(&differences));
            let margin = margin.map(|(interval, p)| MarginTest { interval, p });
            self.summary.margins.extend(margin.map(|margin| (metric.clone(), margin)));
        }
        self.summary
    }
}

impl SweepRecord {
    /// Sums each row up on `sets`, from its runs' folders. If any `metrics` are named, only they get intervals.
    pub fn resample(&mut self, sets: &[String], metrics: &[String], resampling: Resampling) -> Result<()> {
        let wanted = |metric: &str| metrics.is_empty() || metrics.iter().any(|named| named == metric);
        for set in sets {
            let pool = |row| PooledRuns::of(row, set, &wanted, resampling.resamples);
            let baseline =
                resampling.baseline.as_deref().map(|name| pool(self.baseline(name)?)).transpose()?;
            let summaries = self.rows.par_iter().map(|row| Ok(pool(row)?.against(baseline.as_ref())));
            let summaries: Vec<_> = summaries.collect::<Result<_>>()?;
            for (row, summary) in self.rows.iter_mut().zip(summaries) {
                row.summaries.insert(set.clone(), summary);
            }
        }
        self.resampling = Some(resampling);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clinlab_metrics::Statistics;

    use super::*;

    /// The share of trials in which two equally good models differ at the 5% level. Each is better for some
    /// patients than for others, in all three of their notes.
    fn false_positives(resamples_patients: bool) -> f64 {
        let is_significant = |trial: u64| {
            let mut random = random(0, "null", trial);
            let [a, b] = [(); 2].map(|()| {
                let skills: Vec<_> =
                    (0..100).map(|_| if random.random_bool(0.5) { 0.95 } else { 0.3 }).collect();
                let hits = (0..300).map(|note| Some(f64::from(random.random_bool(skills[note / 3]))));
                let mut sample = SetStatistics::default();
                sample.metrics.insert("accuracy".into(), Statistics::mean(hits));
                sample.patients =
                    (0..300).map(|note| if resamples_patients { note / 3 } else { note }).collect();
                sample.examples = clinlab_runs::Digest::of_value(&trial);
                replicate(&sample, 400).remove("accuracy").unwrap()
            });
            bootstrap_test(&a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>()).unwrap() <= 0.05
        };
        (0..1000).into_par_iter().filter(|&trial| is_significant(trial)).count() as f64 / 1000.0
    }

    #[test]
    fn equal_models_differ_one_time_in_twenty_but_only_if_patients_are_resampled() {
        let [by_patient, by_note] = [true, false].map(false_positives);
        assert!((0.035..=0.065).contains(&by_patient) && by_note > 0.12, "{by_patient} {by_note}");
    }
}
