mod in_memory;

use clinlab_spec::Error;
use in_memory::Fixture;

use super::{Role, Scheduler};
use crate::{Point, State};

const STAGED: &str = "model.weights = { from = 'stage.toml' }\nsweep.seeds = [1, 2]";

fn states(scheduler: &Scheduler) -> Vec<State> {
    scheduler.runs().iter().map(|run| run.status.state).collect()
}

#[test]
fn each_run_is_handed_out_once_and_a_repeat_hands_out_none() {
    let sweep = Fixture::new("[sweep]\nseeds = [1, 2]\ngrid.'model.x' = [0.1, 0.2]");
    let mut scheduler = sweep.scheduler();
    let jobs: Vec<_> = std::iter::from_fn(|| scheduler.take_next(&sweep.store).unwrap()).collect();
    let runs: Vec<_> =
        jobs.iter().map(|&job| (sweep.x(&scheduler, job), scheduler.request(job).plan.seed)).collect();
    assert_eq!(runs, [(0.1, 1), (0.1, 2), (0.2, 1), (0.2, 2)]);
    assert!(states(&scheduler) == [State::Running; 4]);
    for job in jobs {
        assert!(!scheduler.is_settled());
        sweep.train(&mut scheduler, job);
    }
    assert!(scheduler.is_settled());

    let mut repeat = sweep.scheduler();
    assert_eq!(repeat.take_next(&sweep.store).unwrap(), None);
    assert!(repeat.runs().iter().all(|run| run.reused && run.status.state == State::Finished));
    assert!(!sweep.has_written_files());
}

#[test]
fn a_run_that_another_process_holds_is_left_until_its_lease_ends() {
    let sweep = Fixture::new("sweep.seeds = [1, 2]");
    let mut scheduler = sweep.scheduler();
    sweep.store.leased.lock().unwrap().insert(scheduler.request(0).dir.clone());
    assert_eq!(scheduler.take_next(&sweep.store).unwrap(), Some(1));
    assert_eq!(scheduler.take_next(&sweep.store).unwrap(), None);
    sweep.store.leased.lock().unwrap().clear();
    assert_eq!(scheduler.take_next(&sweep.store).unwrap(), Some(0));
}

#[test]
fn a_run_that_another_process_has_finished_meanwhile_is_not_trained_again() {
    let sweep = Fixture::new("sweep.seeds = [1, 2]");
    let mut late = sweep.scheduler();
    sweep.finish(1);
    assert_eq!(late.take_next(&sweep.store).unwrap(), None);
    assert!(late.is_settled());
}

#[test]
fn a_shared_stage_runs_once_and_before_its_readers() {
    let sweep = Fixture::new(STAGED);
    let mut scheduler = sweep.scheduler();
    let roles: Vec<_> = scheduler.runs().iter().map(|run| run.role).collect();
    assert!(roles == [Role::Stage, Role::Result, Role::Result]);
    let stage = scheduler.take_next(&sweep.store).unwrap().unwrap();
    assert_eq!(sweep.x(&scheduler, stage), 0.5);
    assert_eq!(scheduler.take_next(&sweep.store).unwrap(), None);
    sweep.train(&mut scheduler, stage);
    assert_eq!(std::iter::from_fn(|| scheduler.take_next(&sweep.store).unwrap()).count(), 2);
}

#[test]
fn a_failed_stage_fails_its_readers_in_every_process() {
    let sweep = Fixture::new(STAGED);
    let (mut first, mut second) = (sweep.scheduler(), sweep.scheduler());
    let stage = first.take_next(&sweep.store).unwrap().unwrap();
    first.take_back(stage, false, &sweep.store);
    first.give_up(stage, Error::failure("the disk is full"), None, &sweep.store).unwrap();
    for scheduler in [&mut first, &mut second] {
        assert_eq!(scheduler.take_next(&sweep.store).unwrap(), None);
        assert!(states(scheduler) == [State::Failed; 3]);
        assert_eq!(scheduler.runs()[2].failure.unwrap().error.message(), "a stage failed: the disk is full");
    }
}

#[test]
fn a_search_repeats_its_best_trial_for_each_seed() {
    let sweep = Fixture::new(
        "[sweep]\nseeds = [1, 2]\nsearch = { type = 'grid', space.'model.x' = [0.1, 0.35, 0.9] }",
    );
    let scheduler = sweep.finish(1);
    let results = scheduler.runs().into_iter().filter(|run| run.role == Role::Result);
    let results: Vec<_> = results.map(|run| (sweep.x(&scheduler, run.job), run.request.plan.seed)).collect();
    assert_eq!(results, [(0.35, 1), (0.35, 2)]);
}

#[test]
fn trials_and_pruning_depend_on_neither_the_number_of_workers_nor_who_ends_first() {
    let outcome = |workers| -> Vec<(Point, Role, State)> {
        let sweep = Fixture::new(
            "[sweep.search]\ntype = 'tpe'\ntrials = 16\nrandom_trials = 6\nparallel = 3\nprune = {}\n\
             space.'model.x' = { low = 0.0, high = 1.0 }",
        );
        let scheduler = sweep.finish(workers);
        assert!(scheduler.is_settled() && scheduler.obstacles().is_empty());
        scheduler.runs().into_iter().map(|run| (run.point, run.role, run.status.state)).collect()
    };
    let alone = outcome(1);
    assert_eq!(alone.len(), 16);
    assert!(alone.iter().any(|(_, _, state)| *state == State::Pruned));
    assert!(alone == outcome(2) && alone == outcome(5));
}
