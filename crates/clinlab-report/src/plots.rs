//! The charts of the HTML report.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_metrics::{Histogram, RiskCurves};
use serde_json::Value;

use crate::{
    Chart, Point, ResultsTable, Row, Series, bootstrap::band_name, record::Band, significance::mean,
};

/// As many as there are colours.
const MOST_ROWS: usize = 14;
const MOST_TICKS: usize = 12;

/// A series for each of the first rows that has `lines`.
fn by_row(table: &ResultsTable, lines: impl Fn(&Row) -> Vec<Vec<(f64, f64)>>) -> Vec<Series> {
    let rows = table.record.rows.iter().take(MOST_ROWS).enumerate();
    let all = rows.map(|(colour, row)| Series {
        name: row.name.clone(),
        colour,
        lines: lines(row),
        dots: Vec::new(),
    });
    all.filter(|series| series.lines.iter().any(|line| !line.is_empty())).collect()
}

fn dotted(mut series: Vec<Series>) -> Vec<Series> {
    for it in series.iter_mut() {
        it.dots = it.lines.concat();
    }
    series
}

fn chart(title: &str, axes: [&str; 2], series: Vec<Series>) -> Chart {
    Chart { title: title.into(), axes: axes.map(String::from), series, ..Chart::default() }
}

fn learning_curves(table: &ResultsTable) -> Vec<Chart> {
    let losses = by_row(table, |row| {
        row.outcomes()
            .map(|it| {
                (1..).zip(&it.epochs).map(|(number, epoch)| (number.into(), epoch.loss.into())).collect()
            })
            .collect()
    });
    let monitored_metrics: BTreeSet<_> =
        table.record.outcomes().filter_map(|it| it.monitored_metric.as_ref()).collect();
    let scores = monitored_metrics.into_iter().map(|metric| {
        let series = by_row(table, |row| {
            let runs = row.outcomes().filter(|it| it.monitored_metric.as_ref() == Some(metric));
            runs.map(|it| {
                (1..)
                    .zip(&it.epochs)
                    .filter_map(|(number, epoch)| Some((number.into(), epoch.score?.into())))
                    .collect()
            })
            .collect()
        });
        chart("Validation score of each run", ["epoch", metric], series)
    });
    [chart("Training loss of each run", ["epoch", "loss"], losses)].into_iter().chain(scores).collect()
}

fn score_curves(table: &ResultsTable) -> Vec<Chart> {
    let curve = |title, axes, points: fn(&Histogram) -> Vec<(f64, f64)>, has_diagonal| {
        let series = by_row(table, |row| {
            row.summaries
                .get(&table.set)
                .and_then(|it| it.histogram.as_ref())
                .map(points)
                .into_iter()
                .collect::<Vec<_>>()
        });
        Chart { are_fractions: [true; 2], has_diagonal, ..chart(title, axes, series) }
    };
    let mut calibration = curve(
        "Calibration",
        ["mean predicted probability", "observed frequency"],
        Histogram::calibration,
        true,
    );
    calibration.series = dotted(calibration.series);
    vec![
        curve("ROC", ["false positive rate", "true positive rate"], Histogram::roc, true),
        curve("Precision and recall", ["recall", "precision"], Histogram::precision_recall, false),
        calibration,
    ]
}

/// The smooth calibration curve and the decision curve of a binary task.
fn risk_curves(table: &ResultsTable) -> Vec<Chart> {
    let of = |row: &Row| row.summaries.get(&table.set)?.curves.clone();
    let Some(first) = table.record.rows.iter().find_map(of) else { return Vec::new() };
    let observed = by_row(table, |row| {
        let points = |curves: RiskCurves| {
            RiskCurves::risks()
                .zip(curves.calibration)
                .filter_map(|(risk, share)| Some((risk, share?.clamp(0.0, 1.0))))
                .collect()
        };
        of(row).map(points).into_iter().collect()
    });
    // Far below zero, a curve would only flatten the part that matters.
    let line = |benefits: Vec<f64>| -> Vec<_> {
        RiskCurves::risks()
            .zip(benefits)
            .take_while(|&(_, benefit)| benefit > -0.15 * first.prevalence)
            .collect()
    };
    let mut benefits = by_row(table, |row| of(row).map(|it| line(it.net_benefit)).into_iter().collect());
    let useful = benefits
        .iter()
        .flat_map(|it| it.lines.concat())
        .filter(|&(_, benefit)| benefit > 0.01 * first.prevalence);
    let last = useful.map(|(risk, _)| risk).fold(first.prevalence, f64::max) + 0.05;
    for (name, colour, values) in
        [("treat all", 13, first.treating_all().collect()), ("treat none", 6, vec![0.0; 99])]
    {
        benefits.push(Series { name: name.into(), colour, lines: vec![line(values)], dots: Vec::new() });
    }
    benefits.iter_mut().flat_map(|it| &mut it.lines).for_each(|line| line.retain(|&(risk, _)| risk <= last));
    vec![
        Chart {
            are_fractions: [true; 2],
            has_diagonal: true,
            ..chart("Smooth calibration", ["predicted risk", "observed frequency"], observed)
        },
        chart("Decision curve", ["risk threshold", "net benefit"], benefits),
    ]
}

fn by_frequency(table: &ResultsTable) -> Vec<Chart> {
    let bands = |row: &Row| row.summaries.get(&table.set).map(|it| it.bands.clone()).unwrap_or_default();
    let all = Vec::from_iter(
        table.record.rows.iter().flat_map(|row| bands(row).into_keys()).collect::<BTreeSet<_>>(),
    );
    type Measure = fn([f64; 3]) -> f64;
    let measures: [(&str, Measure); 3] = [
        ("Micro-F1", |[hits, actual, predicted]| 2.0 * hits / (actual + predicted)),
        ("Precision", |[hits, _, predicted]| hits / predicted),
        ("Recall", |[hits, actual, _]| hits / actual),
    ];
    measures
        .into_iter()
        .map(|(name, measure)| {
            let point = |(least, Band { hits, actual, predicted })| {
                (
                    all.partition_point(|&it| it < least) as f64,
                    measure([hits, actual, predicted].map(|it| it as f64)),
                )
            };
            let series = dotted(by_row(table, |row| vec![bands(row).into_iter().map(point).collect()]));
            let ticks = all.iter().copied().map(band_name).collect();
            Chart {
                ticks,
                are_fractions: [false, true],
                ..chart(name, ["training notes with the label", &name.to_lowercase()], series)
            }
        })
        .collect::<Vec<_>>()
}

/// For each key that takes several values: a dot for each of `scored`, and a line through each variant's means.
fn effects(scored: &[(&str, &Point, f64)], measure: &str) -> Vec<Chart> {
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let variants = Vec::from_iter(scored.iter().map(|(variant, ..)| *variant).collect::<BTreeSet<_>>());
    let effect = |key: &String| {
        let all =
            scored.iter().filter_map(|(variant, point, score)| Some((*variant, point.get(key)?, *score)));
        let mut values = Vec::from_iter(
            all.clone().map(|(_, value, _)| (shown(value), value.as_f64())).collect::<BTreeMap<_, _>>(),
        );
        values.sort_by(|(_, a), (_, b)| a.unwrap_or(f64::MAX).total_cmp(&b.unwrap_or(f64::MAX)));
        // A search gives numbers that no list could name.
        let has_scale = values.iter().all(|(_, number)| number.is_some())
            && (values.len() > MOST_TICKS || values.iter().any(|(name, _)| name.len() > 8));
        let [low, high] = [values.first()?, values.last()?].map(|(_, number)| number.unwrap_or_default());
        let is_logarithmic = has_scale && low > 0.0 && high > 30.0 * low;
        let place = |value: &Value| match value.as_f64().filter(|_| has_scale) {
            Some(number) => {
                if is_logarithmic {
                    number.log10()
                } else {
                    number
                }
            }
            None => values.iter().position(|(name, _)| *name == shown(value)).unwrap_or_default() as f64,
        };
        let series = variants.iter().enumerate().map(|(colour, &name)| {
            let mut dots: Vec<_> = all
                .clone()
                .filter(|it| it.0 == name)
                .map(|(_, value, score)| (place(value), score))
                .collect();
            dots.sort_by(|a, b| a.0.total_cmp(&b.0));
            let means = dots
                .chunk_by(|a, b| a.0 == b.0)
                .map(|same| (same[0].0, mean(&same.iter().map(|it| it.1).collect::<Vec<_>>())));
            Series {
                name: name.into(),
                colour,
                lines: Vec::from_iter((!has_scale).then(|| means.collect())),
                dots,
            }
        });
        let axis = if is_logarithmic { format!("log10 of {key}") } else { key.clone() };
        let ticks =
            if has_scale { Vec::new() } else { values.iter().map(|(name, _)| name.clone()).collect() };
        (values.len() > 1).then(|| Chart {
            ticks,
            ..chart(key, [&axis, measure], series.filter(|it| !it.dots.is_empty()).collect())
        })
    };
    scored
        .iter()
        .flat_map(|(_, point, _)| point.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(effect)
        .collect()
}

fn swept_keys(table: &ResultsTable) -> Vec<Chart> {
    let scored: Vec<_> = table
        .rows
        .iter()
        .filter_map(|it| Some((it.variant.as_str(), &it.point, it.scores.first()?.mean?)))
        .collect();
    let mut trials = BTreeMap::<_, Vec<_>>::new();
    for row in &table.record.rows {
        for it in row.trials.iter() {
            trials.entry(&it.metric).or_default().push((row.variant.as_str(), &it.point, it.score))
        }
    }
    let searched =
        trials.iter().flat_map(|(metric, scored)| effects(scored, &format!("valid {metric} of a trial")));
    table
        .metrics
        .iter()
        .take(1)
        .flat_map(|metric| effects(&scored, &format!("{} {metric}", table.set)))
        .chain(searched)
        .collect()
}

/// Each heading with its charts, and the number of rows that have no curves for want of colours.
pub fn sections(table: &ResultsTable) -> (Vec<(&'static str, Vec<Chart>)>, usize) {
    let mut sections = vec![
        ("Learning curves", learning_curves(table)),
        ("Scores, pooled over labels and runs", score_curves(table)),
        ("Calibration and clinical utility", risk_curves(table)),
        ("By label frequency", by_frequency(table)),
        ("The effect of each swept key", swept_keys(table)),
    ];
    for (_, charts) in sections.iter_mut() {
        charts.retain(|chart| !chart.is_empty());
    }
    (sections, table.rows.len().saturating_sub(MOST_ROWS))
}
