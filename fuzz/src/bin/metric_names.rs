//! A metric's name, which is then measured.

#![no_main]

use clinlab_metrics::{Generated, Metric, Predictions};
use clinlab_spec::Choice;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (name, written) = text.split_once('\n').unwrap_or((text, ""));
    let mut spec = clinlab_fuzz::spec("");
    let metric = spec.choice("metric", &Choice::<dyn Metric>::named(name));
    let Ok((metric, _)) = spec.finish(metric) else { return };
    for &target in metric.targets() {
        let labels = if target == clinlab_metrics::Target::Binary { 1 } else { 3 };
        let scores = [0.9, 0.2, 0.2, 0.0, 1.0, 0.5][..2 * labels].into();
        metric
            .measure(&Predictions::new(target, labels, scores, vec![vec![0], vec![labels - 1]]).decided(0.5));
    }
    let lines: Vec<_> = written.lines().collect();
    let text =
        Generated { prediction: written, references: lines.clone(), entities: lines.clone(), input: lines };
    metric.measure_texts(&[text]);
});
