//! Sums the gradients of a step's batches, on one process or across ranks.

use std::ops::Add;

use clinlab_kernels::{Gradient, matrix, nccl, to_values};
use clinlab_nn::{Weight, Weights};
use clinlab_ranks::ProcessGroup;
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The gradient of each parameter that is trainable and took part.
pub type Gradients = Vec<Option<Gradient>>;

/// Which rows of a parameter a batch's gradient holds.
#[derive(PartialEq, Serialize, Deserialize)]
enum HeldRows {
    None,
    All,
    Some(Vec<usize>),
}

impl HeldRows {
    fn of(gradient: &Option<Gradient>) -> Self {
        gradient
            .as_ref()
            .map_or(Self::None, |it| it.held_rows().map_or(Self::All, |rows| Self::Some(rows.into())))
    }
}

/// The sum of a step's gradients so far.
pub struct GradientSum {
    sums: Gradients,
    group: Option<&'static ProcessGroup>,
}

fn add(sum: &mut Option<Gradient>, term: Option<Gradient>) {
    *sum = sum.take().into_iter().chain(term).reduce(Gradient::add);
}

impl GradientSum {
    /// No gradient yet. With a `group`, its ranks share the batches.
    pub fn new(weights: &Weights, group: Option<&'static ProcessGroup>) -> Self {
        Self { sums: vec![None; weights.all().len()], group }
    }

    /// Adds the next batch of each rank. `own` is this rank's, if it has one.
    pub fn add_batches(&mut self, own: Option<Gradients>, weights: &Weights) -> Result<()> {
        let own = own.unwrap_or_else(|| vec![None; self.sums.len()]);
        let Some(group) = self.group.filter(|_| !nccl::has_joined()) else {
            self.sums.iter_mut().zip(own).for_each(|(sum, term)| add(sum, term));
            return Ok(());
        };
        let by_rank = group.all_gather(&Vec::from_iter(own.iter().map(HeldRows::of)))?;
        for (index, ((sum, own), weight)) in self.sums.iter_mut().zip(own).zip(weights.all()).enumerate() {
            let held: Vec<_> = by_rank.iter().map(|parameters| &parameters[index]).collect();
            add_in_rank_order(sum, own, &held, weight, group)?;
        }
        Ok(())
    }

    /// The step's gradients, which are the same on every rank.
    pub fn finish(self, weights: &Weights) -> Result<Gradients> {
        let Some(group) = self.group.filter(|_| nccl::has_joined()) else { return Ok(self.sums) };
        // Each GPU has summed its own batches. NCCL takes whole matrices, and the same ones from every rank.
        let by_rank = group.all_gather(&Vec::from_iter(self.sums.iter().map(Option::is_some)))?;
        let took_part: Vec<bool> =
            (0..self.sums.len()).map(|index| by_rank.iter().any(|has| has[index])).collect();
        let own =
            self.sums.into_iter().zip(weights.all()).zip(&took_part).filter(|(_, took_part)| **took_part);
        let own =
            own.map(|((sum, weight), _)| sum.map_or_else(|| weight.value.zeros_like(), Gradient::dense));
        let mut totals = nccl::all_reduce(own.collect(), || group.all_gather(&()).map(drop))?
            .into_iter()
            .map(Gradient::from);
        Ok(took_part.into_iter().map(|took_part| took_part.then(|| totals.next()).flatten()).collect())
    }
}

/// Adds one parameter's gradient from each rank, to the bit as one process would add those batches.
fn add_in_rank_order(
    sum: &mut Option<Gradient>,
    own: Option<Gradient>,
    held: &[&HeldRows],
    weight: &Weight,
    group: &ProcessGroup,
) -> Result<()> {
    let has_terms: Vec<bool> = held.iter().map(|&rows| *rows != HeldRows::None).collect();
    if !has_terms.contains(&true) {
        return Ok(());
    }
    let values = |gradient: Gradient| to_values(&gradient.held_values());
    let (own, device, [rows, columns]) =
        (own.map(values).unwrap_or_default(), weight.value.device(), weight.value.dims());
    if held.iter().copied().chain([&HeldRows::of(sum)]).all(|rows| !matches!(rows, HeldRows::Some(_))) {
        let total = group.add_in_order(sum.take().map(values), &own, &has_terms, rows * columns);
        *sum = Some(matrix(total, [rows, columns], &device).into());
        return Ok(());
    }
    // A table's gradient has few rows, so every rank gets all of them.
    for (held, bytes) in held.iter().zip(group.all_gather(&ByteBuf::from(bytemuck::cast_slice(&own)))?) {
        let values = |rows: usize| matrix(bytemuck::pod_collect_to_vec(&bytes), [rows, columns], &device);
        let term = match held {
            HeldRows::None => None,
            HeldRows::All => Some(values(rows).into()),
            HeldRows::Some(held) => Some(Gradient::of_rows(values(held.len()), held.clone(), rows)),
        };
        add(sum, term);
    }
    Ok(())
}
