//! Random prompts and texts, to time a generator's training step on.

use burn::tensor::Device;
use clinlab_models::{Init, generation::Prompt};
use clinlab_runs::random;
use clinlab_spec::{Result, Spec};
use rand::Rng;

use super::{
    lessons::{Composition, Lesson},
    pipeline::Author,
};
use crate::{Measurement, Timing, Workload, bench::no_validation};

const DIMENSIONS: usize = 512;
const KEYWORDS: usize = 5;
const TRIPLES: usize = 8;

impl Workload {
    pub(crate) fn time_generator(
        self,
        mut spec: Spec,
        measurement: Measurement,
        device: &Device,
    ) -> Result<Timing> {
        let author = Author::assemble(&mut spec);
        let (author, _) = spec.finish(author)?;
        let table = Init::Normal(1.0).draw([self.vocabulary, DIMENSIONS], 0, "table");
        let (writer, weights) = author.generator.build(table, author.rules.builder(Some(0), device))?;
        let random = &mut random(0, "prompts", 0);
        let lessons = Vec::from_iter(self.lengths().into_iter().map(|length| Lesson {
            prompt: Prompt::invented(KEYWORDS, TRIPLES, self.vocabulary, random),
            symbols: (0..length).map(|_| random.random_range(2..self.vocabulary as u32)).collect(),
            tokens: length + 1,
            is_cut: false,
        }));
        author.rules.time(&Composition::new(&writer, &lessons, &no_validation), weights, measurement)
    }
}
