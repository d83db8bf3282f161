//! A quirk of the published ICD coders.

use clinlab_nn::Pass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::States;

/// Where a batch's shorter notes are filled up with zeros.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Filled {
    /// The padding is added before the encoder, as in CAML's and MultiResCNN's code.
    Tokens,
    /// The padding is added to the hidden states after the encoder, as in LAAT's code.
    States,
}

/// The padding that published code lets its models see. With it, a note's scores depend on its batch.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Padding {
    /// Reproduces published code that lets its model see padding. Each note is padded with zeros to the longest note of
    /// its training batch, and the padding is not masked. If unset, there is no padding.
    pub(crate) unmasked_padding: Option<Filled>,
    /// Whether `unmasked_padding` also applies in evaluation and prediction, as in LAAT's code. CAML's code scores one
    /// note at a time, and so has no padding there.
    pub(crate) pad_in_evaluation: bool,
}

impl Padding {
    /// Whether a note's training loss depends on the notes beside it.
    pub fn bears_on_training(self) -> bool {
        self.unmasked_padding.is_some()
    }

    /// Whether a prediction depends on the notes beside it.
    pub fn bears_on_predictions(self) -> bool {
        self.unmasked_padding.is_some() && self.pad_in_evaluation
    }

    pub(crate) fn apply(self, place: Filled, pass: &Pass, states: States) -> States {
        let applies = self.unmasked_padding == Some(place) && (pass.is_training() || self.pad_in_evaluation);
        if applies { states.padded() } else { states }
    }
}
