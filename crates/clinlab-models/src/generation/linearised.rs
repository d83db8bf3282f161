//! GraphSeq's graph encoder.

use clinlab_kernels::{RowMap, gather};
use clinlab_nn::{Builder, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GraphEncoder, GraphLayer, Memory, Prompt, TokenVectors};
use crate::{EncoderLayer, encoders::BiGruConfig};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum TripleOrder {
    /// Triples are ordered by the position of their subjects among the keywords, and otherwise as they were given.
    #[default]
    Keywords,
    /// Triples stay in the order in which they were given.
    Given,
    /// Triples are ordered as the reference text mentions them, as in MedWriter's paper. This is data leakage, and the
    /// audit reports it.
    Reference,
}

/// A bidirectional GRU over the triples, written out as one sequence. Entities that are in no triple come last.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LinearisedConfig {
    /// The order of the triples in the sequence.
    order: TripleOrder,
}

impl Component for LinearisedConfig {
    const NAME: &'static str = "linearised";
    const SOURCE: &'static str = "Konstas et al. 2017, arXiv:1704.08381";
}

/// Subject, relation, object and lone entity.
const ROLES: usize = 4;

/// Each name with its role.
fn linearise(prompt: &Prompt, order: TripleOrder) -> Vec<(usize, usize)> {
    let is_lone =
        |name: &&usize| prompt.triples.iter().all(|[subject, _, object]| subject != *name && object != *name);
    let triples = prompt.triples.iter().map(|triple| triple.iter().copied().zip(0..).collect::<Vec<_>>());
    let mut parts: Vec<_> =
        triples.chain(prompt.entities.iter().filter(is_lone).map(|&name| vec![(name, ROLES - 1)])).collect();
    if order != TripleOrder::Given {
        parts.sort_by_cached_key(|part| {
            prompt.keywords.iter().position(|&keyword| keyword == part[0].0).unwrap_or(usize::MAX)
        });
    }
    if let Some(text) = prompt.mentions.as_ref().filter(|_| order == TripleOrder::Reference) {
        let place = |name: usize| {
            text.iter().position(|&symbol| symbol == prompt.names[name].whole).unwrap_or(usize::MAX)
        };
        // A triple has been told once both of its ends have.
        parts.sort_by_cached_key(|part| place(part[0].0).max(place(part[part.len() - 1].0)));
    }
    parts.concat()
}

impl GraphEncoder for LinearisedConfig {
    fn build(&self, input: usize, width: usize, builder: &mut Builder) -> Box<dyn GraphLayer> {
        let roles = builder.weight("roles", [ROLES, input], Init::Normal(0.1));
        Box::new(Linearised {
            order: self.order,
            roles,
            encoder: BiGruConfig::plain(input, width / 2, builder),
        })
    }

    fn reads_reference(&self) -> bool {
        self.order == TripleOrder::Reference
    }
}

struct Linearised {
    order: TripleOrder,
    roles: Parameter,
    encoder: Box<dyn EncoderLayer>,
}

impl GraphLayer for Linearised {
    fn forward(&self, pass: &Pass, vectors: TokenVectors, prompts: &[&Prompt]) -> Memory {
        let (mut names, mut roles) = (Vec::new(), Vec::new());
        for prompt in prompts {
            let parts = linearise(prompt, self.order);
            roles.push(None);
            for &(name, role) in &parts {
                roles.extend(prompt.names[name].tokens.iter().map(|_| Some(role)).chain([None]));
            }
            names.push(parts.iter().map(|&(name, _)| &prompt.names[name]).collect::<Vec<_>>());
        }
        let mut input = vectors.of(pass, &Memory::lay_out(&names));
        input.values = input.values + gather(pass.weight(self.roles), RowMap::picking(ROLES, roles));
        Memory::of_sequences(self.encoder.forward(pass, input), &names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_order_depends_on_the_reference() {
        let mut prompt = Prompt::invented(1, 3, 1000, &mut clinlab_runs::random(0, "prompt", 0));
        prompt.keywords = vec![1];
        prompt.mentions = Some([3, 2, 0].map(|name| prompt.names[name].whole).into());
        let subjects =
            |order| linearise(&prompt, order).iter().step_by(3).map(|&(name, _)| name).collect::<Vec<_>>();
        assert_eq!(
            [TripleOrder::Given, TripleOrder::Keywords, TripleOrder::Reference].map(subjects),
            [[0, 1, 2], [1, 0, 2], [2, 1, 0]]
        );
    }
}
