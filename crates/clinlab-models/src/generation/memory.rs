//! What an encoder leaves for the decoder.

use std::ops::Range;

use clinlab_kernels::Matrix;
use clinlab_nn::{Parameter, Pass};

use super::{BOUNDARY, Name};
use crate::States;

/// The table that every part of a model looks tokens up in.
#[derive(Clone, Copy)]
pub struct TokenVectors {
    pub(super) table: Parameter,
    pub(super) dropout: f64,
}

impl TokenVectors {
    /// A row for each token of each sequence.
    pub fn of(self, pass: &Pass, sequences: &[impl AsRef<[u32]>]) -> States {
        States::look_up(pass, self.table, sequences).dropped(pass, self.dropout)
    }
}

/// Something that can be copied.
#[derive(Clone)]
pub struct Slot {
    /// What that writes.
    pub symbol: u32,
    /// The symbol of the whole name that it is part of.
    pub name: u32,
    /// The rows of the memory's states whose mean stands for the slot.
    pub rows: Range<usize>,
}

/// One encoder's view of a batch.
#[non_exhaustive]
pub struct Memory {
    /// What is attended to.
    pub states: States,
    /// A row for each example.
    pub summary: Matrix,
    /// For each example, what can be copied.
    pub slots: Vec<Vec<Slot>>,
}

impl Memory {
    /// Makes one from its fields.
    pub fn new(states: States, summary: Matrix, slots: Vec<Vec<Slot>>) -> Self {
        Self { states, summary, slots }
    }

    /// Each example's names as one sequence, with a boundary around each.
    pub(super) fn lay_out(names: &[Vec<&Name>]) -> Vec<Vec<u32>> {
        let closed = |name: &&Name| [&name.tokens[..], &[BOUNDARY]].concat();
        names.iter().map(|own| [BOUNDARY].into_iter().chain(own.iter().flat_map(closed)).collect()).collect()
    }

    /// From a bidirectional encoding of [`Memory::lay_out`]. Each token can be copied, and so can each whole name.
    pub(super) fn of_sequences(states: States, names: &[Vec<&Name>]) -> Self {
        let slots = states.spans.iter().zip(names).map(|(span, names)| {
            let (mut slots, mut start) = (Vec::new(), span.start + 1);
            for Name { symbols, whole, .. } in names {
                let slot = |symbol, rows| Slot { symbol, name: *whole, rows };
                slots.extend(symbols.iter().zip(start..).map(|(&symbol, row)| slot(symbol, row..row + 1)));
                // With its boundaries, since a mean of its tokens alone could never outscore them.
                slots.extend((symbols.len() > 1).then(|| slot(*whole, start - 1..start + symbols.len() + 1)));
                start += symbols.len() + 1;
            }
            slots
        });
        Self { slots: slots.collect(), summary: states.finals(), states }
    }
}
