//! Chooses the cohort, and gives each of its stays an outcome.

use chrono::TimeDelta;
use clinlab_data::{ExampleSchema, TargetKind};
use clinlab_runs::FlowStep;
use clinlab_spec::Result;
use clinlab_table::time::{Time, Timestamp};

use super::{
    stays::Stay,
    study::{CohortTarget, ShortStays, Study, Window, is_listed},
    tables::Hospital,
};

/// A reason to leave stays out of the cohort, and those that it holds for.
type Rule<'a> = (&'a str, &'a dyn Fn(&Stay) -> bool);

fn days(span: TimeDelta) -> f64 {
    span.as_seconds_f64() / 86_400.0
}

/// For each stay, when the patient's next unplanned one began, in the time zone of the first. Every stay
/// counts as a next one, in the cohort or not.
fn next_admissions(stays: &[Stay], study: &Study) -> Vec<Option<Time>> {
    let mut order = Vec::from_iter(0..stays.len());
    // Admissions tie where an export has only dates, and the order of its rows must not matter.
    order.sort_by_key(|&index| {
        let stay @ Stay { patient, discharged, id, .. } = &stays[index];
        (patient, stay.admission().map(Timestamp::utc), discharged.unwrap_or(Time::MAX), id)
    });
    let mut next = vec![None; stays.len()];
    for history in order.chunk_by(|&a, &b| stays[a].patient == stays[b].patient) {
        let mut coming: Option<Timestamp> = None;
        for &index in history.iter().rev() {
            next[index] = coming.map(|time| time.in_zone(stays[index].zone));
            if study.counts_as_readmission(&stays[index].admission_type) {
                coming = stays[index].admission();
            }
        }
    }
    next
}

fn length_label(length: f64, bounds: &[f64]) -> String {
    match (bounds.len(), bounds.iter().filter(|&&bound| length > bound).count()) {
        (1, passed) => passed.to_string(),
        (_, 0) => format!("0-{} days", bounds[0]),
        (all, passed) if passed == all => format!("over {} days", bounds[all - 1]),
        (_, passed) => format!("{}-{} days", bounds[passed - 1], bounds[passed]),
    }
}

/// Why a stay is too short for `window`, if it is.
fn why_too_short(stay: &Stay, window: Window, rule: ShortStays) -> Option<String> {
    let (admitted, ended) = (stay.admitted?, stay.discharged.into_iter().chain(stay.died_at).min()?);
    match rule {
        ShortStays::Drop => (ended < window.cutoff(admitted)?).then(|| "ended before the cut-off".into()),
        ShortStays::DropFromTest => {
            (ended - admitted < window.length()?).then(|| "too short for the test split".into())
        }
        ShortStays::Keep => None,
    }
}

/// The time up to which the tables hold every admission, if that can be known.
fn end_of_follow_up(stays: &[Stay], hospital: &Hospital, study: &Study) -> Result<Option<Timestamp>> {
    // A later discharge proves nothing, since an export is often chosen by the date of admission.
    // Nor does a mistyped date, or a planned stay that may only have been booked.
    let has_happened = |stay: &&Stay| {
        !stay.has_impossible_dates()
            && (stay.discharged.is_some() || study.counts_as_readmission(&stay.admission_type))
    };
    let last_admission =
        stays.iter().filter(has_happened).filter_map(Stay::admission).max_by_key(|time| time.utc());
    Ok(hospital.end()?.or(last_admission.filter(|_| !hospital.is_mimic)))
}

pub(super) fn assign(
    stays: &mut [Stay],
    hospital: &Hospital,
    study: &Study,
    schema: ExampleSchema,
) -> Result<FlowStep> {
    let predicts_days = schema.target == TargetKind::Number;
    let until = end_of_follow_up(stays, hospital, study)?;
    let (target, horizon) = (study.target, study.readmission_days);
    let usual = Vec::from_iter((target != CohortTarget::Codes).then(|| "NEWBORN".into()));
    let excluded_types = study.excluded_types.as_ref().unwrap_or(&usual);
    let is_censored = |stay: &Stay| {
        until
            .zip(stay.discharged)
            .is_some_and(|(until, left)| days(until.in_zone(stay.zone) - left) < horizon)
    };
    let rules: [Rule; 6] = [
        ("of an excluded type of admission", &|stay| is_listed(&stay.admission_type, excluded_types)),
        ("died in hospital", &|stay| target == CohortTarget::Readmission && stay.died),
        ("not yet discharged", &|stay| target != CohortTarget::Codes && stay.discharged.is_none()),
        // The papers' cohorts keep MIMIC's few such stays.
        ("its dates are impossible", &|stay| {
            target != CohortTarget::Codes && !hospital.is_mimic && stay.has_impossible_dates()
        }),
        ("not followed for long enough", &|stay| target == CohortTarget::Readmission && is_censored(stay)),
        ("has no code", &|stay| target == CohortTarget::Codes && stay.labels.is_empty()),
    ];
    let next = next_admissions(stays, study);
    let (mut stage, mut cohort) =
        (FlowStep::new("stays", stays.len()), stays.iter_mut().zip(next).collect::<Vec<_>>());
    for (reason, holds) in rules.iter() {
        stage.remove(&mut cohort, reason, |(stay, _)| holds(stay));
    }

    for (stay, next) in cohort {
        let since = |start: Option<Time>, end: Option<Time>| Some(days(end? - start?));
        let yes = |yes: bool| Some(u8::from(yes).to_string());
        stay.labels.extend(match target {
            CohortTarget::Codes => None,
            CohortTarget::Readmission => yes(since(stay.discharged, next).is_some_and(|gap| gap < horizon)),
            CohortTarget::Mortality => yes(stay.died),
            CohortTarget::LengthOfStay if predicts_days => None,
            CohortTarget::LengthOfStay => {
                since(stay.admitted, stay.discharged).map(|length| length_label(length, &study.stay_days))
            }
        });
        // A discharge that has only its date is read as the start of that day, which may be before the admission.
        stay.days = since(stay.admitted, stay.discharged).filter(|_| predicts_days).map(|days| days.max(0.0));
        stay.in_cohort = true;
        stay.readmitted = next.filter(|_| target == CohortTarget::Readmission);
        match study.short_stays {
            ShortStays::Drop => stay.metadata.excluded = why_too_short(stay, study.window, ShortStays::Drop),
            rule => {
                stay.metadata.excluded_from_test =
                    why_too_short(stay, study.test_window.unwrap_or(study.window), rule)
            }
        }
    }
    Ok(stage)
}
