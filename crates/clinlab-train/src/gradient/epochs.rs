//! The loop over epochs: validation, early stopping, logging and checkpoints.

use std::time::Instant;

use clinlab_models::Weights;
use clinlab_runs::{Epoch, Report, Tensors};
use clinlab_spec::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{Objective, Progress, TiedEpochs, TrainState, Trainer, Validation, batches::batches};
use crate::{RunContext, TrainOutput};

/// All that a checkpoint holds beside its tensors.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    /// The number of steps taken.
    step: u64,
    /// The finished epochs.
    epochs: Vec<Epoch>,
    /// The examples of the present epoch that are done, and the sum of their losses.
    examples: usize,
    loss: f64,
}

/// Validation scores that differ by no more than this differ only by rounding.
const TIE_TOLERANCE: f64 = 1e-12;

fn is_better(epoch: &Epoch, best: &Epoch, ties: TiedEpochs) -> bool {
    let is_tied = (epoch.selection_score - best.selection_score).abs() <= TIE_TOLERANCE;
    match (epoch.valid_loss, best.valid_loss) {
        (Some(loss), Some(best_loss)) if is_tied && ties == TiedEpochs::LowerLoss => loss < best_loss,
        _ => epoch.selection_score > best.selection_score,
    }
}

impl Position {
    /// The best epoch, counted from 1.
    fn best_epoch(&self, ties: TiedEpochs) -> Option<usize> {
        let better = |best: usize, epoch: usize| {
            if is_better(&self.epochs[epoch], &self.epochs[best], ties) { epoch } else { best }
        };
        (0..self.epochs.len()).reduce(better).map(|epoch| epoch + 1)
    }
}

struct Training<'a, 'b> {
    trainer: &'a Trainer,
    objective: &'a dyn Objective,
    context: &'a mut RunContext<'b>,
    lengths: Vec<usize>,
    state: TrainState<'a>,
    position: Position,
    best: Tensors,
    saved: Instant,
}

/// Whether the numbers stayed finite.
enum Health {
    Sound,
    Diverged(&'static str),
}

impl Trainer {
    /// Trains from the checkpoint or else from `weights`, and gives the weights of the best epoch.
    pub fn train(
        &self,
        objective: &dyn Objective,
        weights: Weights,
        context: &mut RunContext,
    ) -> Result<(Weights, TrainOutput)> {
        context.observer.report(Report::Note(&format!("parameters to train: {}", weights.trainable_count())));
        let mut training = Training {
            trainer: self,
            objective,
            lengths: objective.lengths(),
            state: TrainState::new(self, weights, context.seed),
            context,
            position: Position::default(),
            best: Tensors::default(),
            saved: Instant::now(),
        };
        training.resume()?;
        let health = training.run();
        training.context.observer.report(Report::Ended);
        training.finish(health?)
    }
}

impl Training<'_, '_> {
    fn resume(&mut self) -> Result<()> {
        if let Some((mut stored, position)) = self.context.checkpoint()? {
            self.position = position;
            self.context.history.epochs.clone_from(&self.position.epochs);
            self.best = stored.unnest("best/");
            self.state.restore(stored)?;
            self.context.events.start_from(self.position.step + 1)?;
            self.context
                .observer
                .report(Report::Note(&format!("resuming after step {}", self.position.step)));
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let mut stored = self.state.store();
        stored.nest("best/", std::mem::take(&mut self.best));
        self.context.save_checkpoint(&stored, &self.position)?;
        self.best = stored.unnest("best/");
        self.saved = Instant::now();
        Ok(())
    }

    fn is_done(&self) -> bool {
        let (train, epochs) = (&self.trainer.train, self.position.epochs.len());
        let waited = epochs - self.position.best_epoch(train.tied_epochs).unwrap_or(0);
        epochs >= self.trainer.epochs(self.lengths.len())
            || train.patience.is_some_and(|patience| waited >= patience)
    }

    /// Starts the progress bar of all epochs from the present position.
    fn show_progress(&self) {
        let done = (self.position.epochs.len() * self.lengths.len() + self.position.examples) as u64;
        let (train, steps, per_epoch) = (&self.trainer.train, self.steps() as usize, self.steps_per_epoch());
        let total =
            (steps / per_epoch * self.lengths.len() + steps % per_epoch * train.examples_per_step()) as u64;
        self.context.observer.report(Report::Began { work: "training", unit: "examples", done, total });
    }

    fn run(&mut self) -> Result<Health> {
        self.show_progress();
        self.check_the_warm_up();
        if self.trainer.train.accumulate > 1 && self.state.needs_whole_steps(self.objective) {
            self.context.observer.report(Report::Note(
                "a batch norm or unmasked padding reads the whole batch, so each step is computed at once, and \
                 `train.accumulate` saves no memory",
            ));
        }
        while !self.is_done() {
            if let Some(last) = self.context.last_epoch.filter(|&last| self.position.epochs.len() >= last) {
                return Err(Error::new(
                    ErrorKind::Pruned,
                    format!("stopped after epoch {last}, for the search to judge"),
                ));
            }
            if let diverged @ Health::Diverged(_) = self.take_steps()? {
                return Ok(diverged);
            }
            let validation = self.objective.validate(&self.state.weights, self.context.observer);
            let validation = validation.or_else(|error| self.save().and(Err(error)))?;
            if !validation.selection_score.is_finite() {
                return Ok(Health::Diverged("a validation score"));
            }
            // Validation has shown its own progress in place of training's.
            self.show_progress();
            self.end_epoch(validation)?;
        }
        Ok(Health::Sound)
    }

    fn steps_per_epoch(&self) -> usize {
        self.trainer.steps_per_epoch(self.lengths.len())
    }

    fn steps(&self) -> u64 {
        self.trainer.steps(self.lengths.len()) as u64
    }

    /// The rate of the step after `step`.
    fn rate(&self, step: u64) -> f64 {
        let selection_scores: Vec<_> =
            self.position.epochs.iter().map(|epoch| epoch.selection_score).collect();
        self.trainer.schedule.rate(
            self.trainer.optimizer.lr(),
            Progress { step, steps: self.steps(), selection_scores: &selection_scores },
        )
    }

    fn check_the_warm_up(&self) {
        let steps = self.steps();
        if steps > 0 && self.rate(steps) > self.rate(steps - 1) {
            let warning =
                format!("the warm-up outlasts all {steps} steps, so `optimizer.lr` is never reached");
            self.context.observer.report(Report::Warning(&warning));
        }
    }

    /// What is left of the present epoch.
    fn take_steps(&mut self) -> Result<Health> {
        let (train, epoch) = (&self.trainer.train, self.position.epochs.len());
        let batches = batches(&self.lengths, train, self.context.seed, epoch);
        let before = epoch * self.steps_per_epoch();
        let steps = batches.iter().take(self.steps() as usize - before);
        for examples in steps.skip(self.position.step as usize - before) {
            if self.saved.elapsed() >= self.context.checkpoint_every {
                self.save()?;
            }
            let (step, lr) = (self.position.step, self.rate(self.position.step));
            let seen = self.state.step(
                self.objective,
                examples,
                train.batch_size,
                step + 1,
                lr,
                self.context.observer,
            );
            let seen = seen.or_else(|stop| self.save().and(Err(stop)))?;
            if !seen.is_finite() {
                return Ok(Health::Diverged(if seen.loss.is_finite() { "the gradient" } else { "the loss" }));
            }
            let examples = examples.len();
            self.position.step += 1;
            self.position.examples += examples;
            self.position.loss += seen.loss * examples as f64;
            for (tag, value) in
                [("train/loss", seen.loss), ("train/gradient_norm", seen.gradient_norm), ("train/lr", lr)]
            {
                self.context.events.scalar(tag, step + 1, value)?;
            }
            self.context.observer.report(Report::Advanced(examples as u64));
        }
        Ok(Health::Sound)
    }

    fn end_epoch(
        &mut self,
        Validation { selection_score, loss: valid_loss, metrics, curve }: Validation,
    ) -> Result<()> {
        let (position, events) = (&mut self.position, &mut *self.context.events);
        let loss = std::mem::take(&mut position.loss) / std::mem::take(&mut position.examples) as f64;
        position.epochs.push(Epoch {
            step: position.step,
            loss,
            selection_score,
            valid_loss,
            valid: metrics.clone(),
        });
        let (step, epoch) = (position.step, position.epochs.len());
        let values: Vec<_> =
            metrics.iter().filter_map(|(name, value)| Some((name, value.as_f64()?))).collect();

        events.scalar("train/epoch", step, epoch as f64)?;
        events.scalar("train/epoch_loss", step, loss)?;
        values.iter().try_for_each(|(name, value)| events.scalar(&format!("valid/{name}"), step, *value))?;
        if !curve.is_empty() {
            events.pr_curve("valid/pr", step, &curve)?;
        }
        let weights = self.state.trainable();
        weights.0.iter().try_for_each(|(name, array)| {
            events.histogram(&format!("weights/{name}"), step, &array.values)
        })?;

        let is_best = position.best_epoch(self.trainer.train.tied_epochs) == Some(epoch);
        if is_best || self.trainer.train.keep_last {
            self.best = weights;
        }
        self.save()?;
        self.context.history.epochs.extend(self.position.epochs.last().cloned());
        let chosen =
            values.first().map_or(String::new(), |(name, value)| format!("  valid {name} {value:.4}"));
        let line = format!("epoch {epoch}  loss {loss:.5}{chosen}{}", if is_best { "  (best)" } else { "" });
        self.context.observer.report(Report::Note(&line));
        Ok(())
    }

    fn finish(mut self, health: Health) -> Result<(Weights, TrainOutput)> {
        let (step, epochs) = (self.position.step, self.position.epochs.len());
        let diverged = |what: &str, kept: String| {
            Error::new(
                ErrorKind::Diverged,
                format!("{what} is not finite after step {step}, in epoch {}; {kept}", epochs + 1),
            )
            .help("lower `optimizer.lr`, or set `train.clip_norm`")
        };
        let kept = self
            .position
            .best_epoch(self.trainer.train.tied_epochs)
            .map(|best| if self.trainer.train.keep_last { epochs } else { best });
        let (best_epoch, failure) = match (kept, health) {
            (Some(best), Health::Diverged(what)) => {
                (best, Some(diverged(what, format!("the model of epoch {best} is kept"))))
            }
            (None, Health::Diverged(what)) => return Err(diverged(what, "there is no model to keep".into())),
            (best, Health::Sound) => (best.unwrap_or(0), None),
        };
        if best_epoch > 0 {
            self.state.set_trainable(self.best)?;
        }
        let counts = [
            ("parameters", self.state.weights.trainable_count() as u64),
            ("epochs", epochs as u64),
            ("best_epoch", best_epoch as u64),
            ("steps", step),
        ];
        Ok((
            self.state.weights,
            TrainOutput {
                counts: counts.map(|(name, count)| (name.into(), count)).into(),
                failure,
                peak_device_mib: self.state.peak_device_mib,
                ..TrainOutput::default()
            },
        ))
    }
}
