//! Decides how much of what a run's folder holds can be kept.

use clinlab_data::Prepared;
use clinlab_runs::{
    Damage, Digest, FlowStep, Manifest, Observer, Outcome, Report, Results, RunFolder, RunRequest, Status,
    nonce,
};
use clinlab_spec::{Error, Result};

/// What [`prepare`] found to be left of a run.
#[derive(PartialEq)]
pub(super) enum Start {
    /// Goes on from whatever the run's manifest shows.
    AsRecorded,
    /// The run has taken its twin's model, which is still to be evaluated.
    Adopted,
    /// The run's model is sound, and its results are not.
    DamagedResults,
}

/// Makes sure that a finished run has an undamaged model if it needs one.
pub(super) fn prepare(
    request: &RunRequest,
    folder: &mut RunFolder,
    observer: &dyn Observer,
) -> Result<Start> {
    let is_finished = |manifest: &Manifest| manifest.status == Status::Finished;
    let cache = request.runs.cache();
    match Damage::inspect(folder.path(), &cache) {
        (Some(manifest), Some(mut damage)) if is_finished(&manifest) => {
            damage.needs_training |= !manifest.has_model();
            if damage.needs_training && request.plan.is_outdated() {
                return Err(Error::input(format!("{damage}, and an earlier version trained it"))
                    .help("restore the file, or remove the run's folder so that this version trains it"));
            }
            observer.report(Report::Notice(&damage.repair_notice()));
            if !damage.needs_training {
                return Ok(Start::DamagedResults);
            }
            return folder.start_afresh(&nonce()).map(|()| Start::AsRecorded);
        }
        (Some(_), Some(damage)) => {
            observer.report(Report::Notice(&format!("{damage}, so it is written again")))
        }
        (None, Some(damage)) => {
            observer.report(Report::Notice(&damage.repair_notice()));
            // The model stays until the new one replaces it, and a checkpoint still resumes.
            folder.discard(Results::FILE)?;
            folder.discard(RunFolder::MANIFEST)?;
        }
        (_, None) => {}
    }
    if let Some(manifest) = folder.manifest()? {
        let needs_model = request.needs_model || !request.plan.is_evaluated_in(&manifest);
        if is_finished(&manifest) && !manifest.has_model() && needs_model {
            observer.report(Report::Note("this run's model was removed, so the run is trained again"));
            folder.start_afresh(&nonce())?;
        }
        return Ok(Start::AsRecorded);
    }
    if let Some(twin) = &request.twin
        && let (Some(manifest), damage) = Damage::inspect(twin, &cache)
        && is_finished(&manifest)
        && manifest.has_model()
        && manifest.counts_under(request.force.as_deref())
    {
        match damage.filter(|damage| damage.needs_training) {
            Some(damage) => observer.report(Report::Notice(&damage.repair_notice())),
            None => return folder.adopt(twin, manifest).map(|()| Start::Adopted),
        }
    }
    request.plan.abandoned_run(&request.dir).inspect(|warning| observer.report(Report::Warning(warning)));
    Ok(Start::AsRecorded)
}

/// The outcome of a finished run that needs no more work.
pub(super) fn reuse(
    request: &RunRequest,
    folder: &mut RunFolder,
    observer: &dyn Observer,
) -> Result<Option<Outcome>> {
    let Some(manifest) = folder.manifest()? else { return Ok(None) };
    manifest.note_another_build(observer);
    if manifest.status != Status::Finished || !request.plan.is_evaluated_in(&manifest) {
        return Ok(None);
    }
    folder.publish()?;
    Outcome::reused(request.dir.clone(), manifest, observer).map(Some)
}

/// The manifest to go on from. Work that was done on other training examples than those of `data` is set aside.
pub(super) fn manifest_for(
    request: &RunRequest,
    data: &Prepared,
    folder: &mut RunFolder,
    observer: &dyn Observer,
) -> Result<Manifest> {
    if request.plan.is_outdated() {
        return manifest_of_earlier_version(request, data, folder);
    }
    // Setting a finished run aside may uncover an unfinished replacement, which is checked in turn.
    while let Some(manifest) = folder.manifest()? {
        if manifest.exclusions == data.exclusions || manifest.attempts.is_empty() {
            return Ok(manifest);
        }
        observer.report(Report::Notice(
            "the held-out sets now exclude different examples from training, so this run is trained again",
        ));
        folder.start_afresh(&nonce())?;
    }
    Ok(Manifest::default())
}

/// A run of an earlier version can be resumed or evaluated on the same examples, and cannot be made anew.
fn manifest_of_earlier_version(
    request: &RunRequest,
    data: &Prepared,
    folder: &RunFolder,
) -> Result<Manifest> {
    let sizes =
        |flow: &[FlowStep]| -> Vec<_> { flow.iter().map(|stage| (stage.count, stage.kept())).collect() };
    let has_our_examples = |manifest: &Manifest| {
        let (theirs, ours) = (&manifest.preparation, &data.preparation);
        // Only a run that has been evaluated has fingerprints.
        let has_none = theirs.split.digest == Digest::default();
        sizes(&manifest.flow) == sizes(&data.corpus.flow)
            && (has_none || (theirs.split == ours.split && theirs.labels == ours.labels))
    };
    let cause = match folder.manifest()? {
        Some(manifest) if has_our_examples(&manifest) => return Ok(manifest),
        Some(_) => "this version reads its data differently",
        None => "its model was removed",
    };
    Err(Error::input(format!("{} was made by an earlier version, and {cause}", request.dir.display()))
        .help("repeat the command without `--reuse-earlier`, to train it again"))
}
