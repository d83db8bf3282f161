//! Trains once more on the training and validation splits together, as the validation split chose.

use std::path::Path;

use clinlab_data::Corpus;
use clinlab_runs::{Events, History, Report, RunFolder, create_private_dir};
use clinlab_spec::{Error, Result};
use clinlab_tasks::Pipeline;
use clinlab_train::{RunContext, TrainOutput};

/// The corpus whose training split also holds the validation one.
pub(super) fn merged(corpus: &Corpus) -> Corpus {
    let mut merged = corpus.clone();
    merged.train.extend_from_slice(&corpus.valid);
    merged
}

/// Trains on `corpus` into `model`. With a `merged` corpus, that model goes into a folder inside `model`, and one that is
/// trained on `merged` into `model` itself.
pub(super) fn train(
    pipeline: &dyn Pipeline,
    corpus: &Corpus,
    merged: Option<&Corpus>,
    model: &Path,
    context: &mut RunContext,
) -> Result<TrainOutput> {
    let Some(merged) = merged else { return pipeline.train(corpus, model, context) };
    let first = model.join(RunFolder::BEFORE_REFIT);
    create_private_dir(&first)?;
    let chosen = pipeline.train(corpus, &first, context)?;
    if let Some(failure) = chosen.failure {
        return Err(Error::new(
            failure.kind(),
            format!(
                "{}, and so nothing is refitted",
                failure.message().split(';').next().unwrap_or_default()
            ),
        )
        .help(failure.remedy()));
    }
    context.observer.report(Report::Note("refitting on the training and validation splits together"));
    let kept = chosen.counts.get("best_epoch").map_or(0, |&epoch| epoch as usize);
    // The curves and the history stay those of the first training, which alone has a validation split.
    let mut second = RunContext {
        events: &mut Events::discarding(),
        history: &mut History::default(),
        last_epoch: None,
        chosen_epochs: Some(&context.history.epochs[..kept]),
        ..*context
    };
    let mut output = pipeline.train(merged, model, &mut second)?;
    pipeline.keep_choices(&first, model)?;
    // Final results are logged where the curves end.
    output.counts.extend(chosen.counts.into_iter().filter(|(name, _)| name == "steps"));
    Ok(output)
}
