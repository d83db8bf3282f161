//! The loop over epochs and steps.

use burn::tensor::Device;
use clinlab_nn::{Builder, ParameterGroup, ParameterInfo, Weights};
use clinlab_ranks::ProcessGroup;
use clinlab_runs::{Epoch, Observer, Report, Size};
use clinlab_spec::{Error, ErrorKind, Problem, Result, Spec};

use crate::{
    Objective, Optimizer, OptimizerStep, RunContext, Schedule, TrainConfig, TrainOutput, Validation,
    Validator,
    batches::EpochOrder,
    callbacks::{Callback, Checkpointing, EarlyStopping, EpochEnd, ProgressLog, StepEnd, TensorBoardLog},
    config::TrainLength,
    schedules::TrainProgress,
    state::TrainState,
    step::Stepper,
};

/// Trains any [`Objective`] as `[optimizer]`, `[schedule]` and `[train]` say.
pub struct Trainer {
    pub(crate) optimizer: Box<dyn Optimizer>,
    schedule: Box<dyn Schedule>,
    /// The `[train]` table.
    #[doc(hidden)]
    pub config: TrainConfig,
}

impl Trainer {
    /// Takes the three tables from a spec.
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        let optimizer = spec.component_or::<dyn Optimizer>("adamw");
        let schedule = spec.component_or::<dyn Schedule>("constant");
        let config: TrainConfig = spec.settings("train");
        if config.clip_separately && config.clip_norm.is_none() {
            let help = "set `train.clip_norm`, or remove this";
            spec.report(Problem::new(
                "train.clip_separately",
                "`train.clip_separately` has no effect without a maximum gradient norm",
                help,
            ));
        }
        Some(Self { optimizer: optimizer?, schedule: schedule?, config })
    }

    /// Starts a model that must fit in memory with its best weights, its gradients and the optimizer state. Without a
    /// `seed`, the parameters are only counted.
    pub fn builder(&self, seed: Option<u64>, device: &Device) -> Builder {
        let builder = seed.map_or_else(|| Builder::blank(device), |seed| Builder::new(seed, device));
        builder.with_copies(2 + self.optimizer.state_size())
    }

    /// The disk that training these `weights` on so many `examples` would take, if it ran every epoch.
    pub fn size(&self, weights: &Weights, examples: usize) -> Size {
        let length = self.config.length(examples);
        // The events of a step take about 160 bytes, a histogram 600, and the rest of an epoch 3,500.
        let events = 160 * length.steps + length.epochs * (600 * weights.all().len() + 3500);
        // A checkpoint holds the present weights, the best ones, and the optimizer state.
        let checkpoint = size_of::<f32>() * weights.trainable_count() * (2 + self.optimizer.state_size());
        Size { kept: (size_of::<f32>() * weights.count() + events) as u64, checkpoint: checkpoint as u64 }
    }

    /// Trains from the run's checkpoint or else from `weights`, and gives the weights of the best epoch.
    pub fn train(
        &self,
        objective: &dyn Objective,
        validator: &dyn Validator,
        weights: Weights,
        context: &mut RunContext,
    ) -> Result<(Weights, TrainOutput)> {
        self.validate_groups(&weights)?;
        context.observer.report(Report::Note(&format!("parameters to train: {}", weights.trainable_count())));
        let mut state = TrainState::new(weights, self.optimizer.state_size());
        if state.restore_checkpoint(context)? {
            context.events.start_from(state.position.step + 1)?;
            context.observer.report(Report::Note(&format!("resuming after step {}", state.position.step)));
        }
        check_ranks_agree(state.position.step, objective.examples())?;
        let mut length = self.config.length(objective.examples());
        length.epochs = length.epochs.min(context.chosen_epochs.map_or(usize::MAX, <[Epoch]>::len));
        let mut training = TrainingLoop {
            trainer: self,
            stepper: Stepper {
                objective,
                optimizer: &*self.optimizer,
                config: &self.config,
                seed: context.seed,
                batch_size: self.config.batch_size,
            },
            validator,
            // An epoch's line comes after its checkpoint, so that an epoch that was shown is never lost.
            callbacks: vec![
                Box::new(TensorBoardLog),
                Box::new(Checkpointing::new()),
                Box::new(ProgressLog { length, examples_per_step: self.config.examples_per_step() }),
                Box::new(EarlyStopping(&self.config)),
            ],
            length,
            state,
        };
        let ending = training.run(context);
        context.observer.report(Report::Ended);
        self.finish(training.state, ending?)
    }

    /// Refuses a learning rate that no parameter would get.
    fn validate_groups(&self, weights: &Weights) -> Result<()> {
        for &group in ParameterGroup::ALL {
            let is_trained =
                weights.all().iter().any(|weight| weight.info.group == group && weight.info.trainable);
            if self.optimizer.group_lr(group).is_some() && !is_trained {
                let name = group.name();
                return Err(Error::input(format!(
                    "`optimizer.group_lr.{name}` is set, and this model trains no parameter of [{name}]"
                ))
                .help("remove it"));
            }
        }
        Ok(())
    }

    /// The step that follows `steps_taken` of all `steps`, with the schedule's learning rates.
    fn next_step(&self, steps_taken: u64, steps: u64, epochs: &[Epoch]) -> OptimizerStep {
        let selection_scores: Vec<_> = epochs.iter().map(|epoch| epoch.selection_score).collect();
        let progress = TrainProgress { step: steps_taken, steps, selection_scores: &selection_scores };
        OptimizerStep::new(steps_taken + 1, &*self.optimizer, |lr| self.schedule.rate(lr, progress))
    }

    fn finish(&self, mut state: TrainState, ending: TrainEnding) -> Result<(Weights, TrainOutput)> {
        let step = state.position.step;
        let epochs = state.position.epochs.len();
        let best_epoch = state.position.best_epoch(self.config.tied_epochs);
        let kept_epoch = best_epoch.map(|best| if self.config.keep_last { epochs } else { best });
        let mut output = TrainOutput { peak_device_mib: state.peak_device_mib, ..TrainOutput::default() };
        if let TrainEnding::Diverged(what) = ending {
            let kept = kept_epoch.map_or("there is no model to keep".into(), |epoch| {
                format!("the model of epoch {epoch} is kept")
            });
            let message = format!("{what} is not finite after step {step}, in epoch {}; {kept}", epochs + 1);
            let error = Error::new(ErrorKind::Diverged, message)
                .help("lower `optimizer.lr`, or set `train.clip_norm`");
            if kept_epoch.is_none() {
                return Err(error);
            }
            output.failure = Some(error);
        }
        if kept_epoch.is_some() {
            state.weights.restore(state.best_weights, ParameterInfo::changes_in_training)?;
        }
        output.count([
            ("parameters", state.weights.trainable_count()),
            ("epochs", epochs),
            ("best_epoch", kept_epoch.unwrap_or(0)),
            ("steps", step as usize),
        ]);
        Ok((state.weights, output))
    }
}

/// Refuses ranks that have resumed at different steps, or have read different data.
fn check_ranks_agree(step: u64, examples: usize) -> Result<()> {
    let Some(group) = ProcessGroup::current() else { return Ok(()) };
    if group.all_gather(&(step, examples))?.iter().all(|&theirs| theirs == (step, examples)) {
        return Ok(());
    }
    Err(Error::failure("the ranks see different checkpoints or data")
        .help("keep the runs folder on a file system that all nodes share, then repeat the command"))
}

/// How an epoch, or all of training, ended.
enum TrainEnding {
    Completed,
    /// The named quantity is not finite.
    Diverged(&'static str),
}

/// One call of [`Trainer::train`].
struct TrainingLoop<'a> {
    trainer: &'a Trainer,
    stepper: Stepper<'a>,
    validator: &'a dyn Validator,
    callbacks: Vec<Box<dyn Callback + 'a>>,
    length: TrainLength,
    state: TrainState,
}

impl TrainingLoop<'_> {
    fn run(&mut self, context: &mut RunContext) -> Result<TrainEnding> {
        for callback in &mut self.callbacks {
            callback.on_train_begin(&self.state, context)?;
        }
        self.warn_of_settings(context.observer);
        while !self.should_stop(context)? {
            if let diverged @ TrainEnding::Diverged(_) = self.train_epoch(context)? {
                return Ok(diverged);
            }
            let validation = match context.chosen_epochs {
                Some(epochs) => Ok(Validation::as_recorded(&epochs[self.state.position.epochs.len()])),
                None => self.validator.validate(&self.state.weights, context.observer),
            };
            let validation = self.unless_interrupted(validation, context)?;
            if !validation.selection_score.is_finite() {
                return Ok(TrainEnding::Diverged("a validation score"));
            }
            self.end_epoch(validation, context)?;
        }
        Ok(TrainEnding::Completed)
    }

    fn should_stop(&self, context: &RunContext) -> Result<bool> {
        if self.state.position.epochs.len() >= self.length.epochs {
            return Ok(true);
        }
        for callback in &self.callbacks {
            if callback.should_stop(&self.state, context)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the steps that are left of the present epoch.
    fn train_epoch(&mut self, context: &mut RunContext) -> Result<TrainEnding> {
        let epoch = self.state.position.epochs.len();
        let steps_before = epoch * self.length.steps_per_epoch;
        let steps_done = self.state.position.step as usize - steps_before;
        let (objective, config) = (self.stepper.objective, &self.trainer.config);
        let order = EpochOrder::new(
            objective.examples(),
            |example| objective.length(example),
            config,
            context.seed,
            epoch,
        );
        for examples in order.steps(steps_done).take(self.length.steps - steps_before - steps_done) {
            for callback in &mut self.callbacks {
                callback.on_step_begin(&mut self.state, context)?;
            }
            let step = self.step_after(self.state.position.step);
            let output = self.stepper.step(&mut self.state, &examples, &step, context.observer);
            let output = self.unless_interrupted(output, context)?;
            if !output.loss.is_finite() {
                return Ok(TrainEnding::Diverged("the loss"));
            }
            if !output.gradient_norm.is_finite() {
                return Ok(TrainEnding::Diverged("the gradient"));
            }
            let position = &mut self.state.position;
            position.step += 1;
            position.examples += examples.len();
            position.loss += output.loss * examples.len() as f64;
            let end = StepEnd { output, examples: examples.len(), lr: step.default_lr };
            for callback in &mut self.callbacks {
                callback.on_step_end(&self.state, &end, context)?;
            }
        }
        Ok(TrainEnding::Completed)
    }

    fn end_epoch(&mut self, validation: Validation, context: &mut RunContext) -> Result<()> {
        let position = &mut self.state.position;
        let loss = std::mem::take(&mut position.loss) / std::mem::take(&mut position.examples) as f64;
        position.epochs.push(Epoch {
            step: position.step,
            loss,
            selection_score: validation.selection_score,
            valid_loss: validation.loss,
            valid: validation.metrics.clone(),
        });
        let is_best = position.best_epoch(self.trainer.config.tied_epochs) == Some(position.epochs.len());
        if is_best || self.trainer.config.keep_last {
            self.state.best_weights = self.state.changing_weights();
        }
        let end = EpochEnd { validation, loss, is_best };
        for callback in &mut self.callbacks {
            callback.on_epoch_end(&mut self.state, &end, context)?;
        }
        Ok(())
    }

    /// Passes `result` on, after telling the callbacks if it is an error.
    fn unless_interrupted<T>(&mut self, result: Result<T>, context: &mut RunContext) -> Result<T> {
        if result.is_err() {
            for callback in &mut self.callbacks {
                callback.on_interrupt(&mut self.state, context)?;
            }
        }
        result
    }

    fn step_after(&self, steps_taken: u64) -> OptimizerStep {
        self.trainer.next_step(steps_taken, self.length.steps as u64, &self.state.position.epochs)
    }

    fn warn_of_settings(&self, observer: &dyn Observer) {
        let steps = self.length.steps as u64;
        if steps > 0 && self.step_after(steps).default_lr > self.step_after(steps - 1).default_lr {
            let warning = format!(
                "the warm-up is longer than all {steps} steps of training, so `optimizer.lr` is never reached"
            );
            observer.report(Report::Warning(&warning));
        }
        if self.trainer.config.accumulate > 1 && self.stepper.needs_whole_steps(&self.state.weights) {
            observer.report(Report::Note(
                "a batch norm or unmasked padding reads the whole batch, so each step is computed at once, and \
                 `train.accumulate` saves no memory",
            ));
        }
        let (ranks, config) = (ProcessGroup::current().map_or(1, ProcessGroup::size), &self.trainer.config);
        if ranks > 1 && self.stepper.needs_whole_steps(&self.state.weights) {
            observer.report(Report::Notice(
                "this model's training steps cannot be divided among ranks, so the ranks share only its evaluation",
            ));
        } else if config.batch_tokens.is_none() && config.accumulate % ranks != 0 {
            observer.report(Report::Notice(&format!(
                "{ranks} ranks share the batches of each step, but `train.accumulate` is {}, so some ranks \
                 will be idle. To keep all busy, make it a multiple of {ranks}, and lower \
                 `train.batch_size` to match",
                config.accumulate
            )));
        }
    }
}
