//! An encoder-decoder with its tokenizer: from examples to tokens, losses and texts.

use std::path::Path;

use clinlab_data::Example;
use clinlab_kernels::{Matrix, to_values};
use clinlab_models::{
    LoraConfig,
    backbones::{EncoderDecoder, EncoderDecoderConfig, KeyValueCache, TextPair},
};
use clinlab_nn::{Builder, Pass, Weights};
use clinlab_ranks::share_out;
use clinlab_runs::{CountedWarning, Observer, Phase, map_with_progress};
use clinlab_spec::{Error, Result};
use clinlab_text::Seq2SeqTokenizer;
use clinlab_train::{TrainConfig, limited_batches};
use serde_json::json;

use super::input::linearize;
use crate::{
    generation::search::{DecodeConfig, GeneratedText, OutputSymbols},
    unread::NoteWarnings,
};

/// The most input tokens whose keys and values are cached at once.
const MOST_CACHED_TOKENS: usize = 8192;

pub struct Generator {
    model: EncoderDecoder,
    tokenizer: Seq2SeqTokenizer,
    prefix: String,
    reads_graphs: bool,
    /// The most tokens of an input.
    pub length: usize,
    reference_length: usize,
}

/// One example's tokens.
pub struct Sample {
    pub pair: TextPair,
    is_input_cut: bool,
    is_reference_cut: bool,
    /// How many of the tokens are `<unk>`.
    pub unknown: usize,
}

impl Sample {
    pub fn target_tokens(&self) -> usize {
        self.pair.targets.iter().map(Vec::len).sum()
    }

    pub fn tokens(&self) -> usize {
        self.pair.input.len() + self.target_tokens()
    }
}

/// What the search asks about one example.
struct Source<'a> {
    generator: &'a Generator,
    example: &'a Example,
    guards_numbers: bool,
}

impl OutputSymbols for Source<'_> {
    const SPLITS_NUMBERS: bool = true;

    fn start_and_end(&self) -> [u32; 2] {
        self.generator.model.start_and_end()
    }

    fn is_forbidden(&self, symbol: u32) -> bool {
        // Tokens that write nothing would let a text go on for ever without finishing a number.
        self.guards_numbers && !self.generator.tokenizer.is_written(symbol)
    }

    fn tokens(&self, symbol: u32) -> impl Iterator<Item = &str> {
        std::iter::once(self.generator.tokenizer.token(symbol))
    }

    fn text(&self, symbols: &[u32]) -> String {
        self.generator.tokenizer.decode(symbols)
    }

    fn input(&self) -> Vec<String> {
        vec![self.generator.input_text(self.example)]
    }
}

impl Generator {
    /// Loads the model and the tokenizer in `folder`.
    pub fn load(
        config: &EncoderDecoderConfig,
        folder: &Path,
        lora: Option<&LoraConfig>,
        reads_graphs: bool,
        builder: Builder,
    ) -> Result<(Self, Weights)> {
        let (model, weights) = config.load(folder, lora, builder)?;
        let tokenizer = Seq2SeqTokenizer::read(folder, model.vocab_size(), model.start_and_end()[1])?;
        let [length, reference_length] =
            [config.length, config.reference_length].map(|it| it.unwrap_or(model.usual_length()));
        if tokenizer.encode(&config.prefix, usize::MAX).ids.len() >= length {
            return Err(Error::input(format!(
                "the limit of {length} tokens leaves no room for the input after `encoder.prefix`"
            ))
            .help("raise `encoder.length`, or shorten the prefix"));
        }
        Ok((
            Self { model, tokenizer, prefix: config.prefix.clone(), reads_graphs, length, reference_length },
            weights,
        ))
    }

    /// Writes a folder that transformers opens, and whose `generate` searches as `decode` says.
    pub fn save(&self, weights: &Weights, decode: &DecodeConfig, folder: &Path) -> Result<()> {
        let opening = self.tokenizer.opening();
        let mut generation =
            json!({ "num_beams": decode.beam, "max_new_tokens": opening.len() + self.max_tokens(decode) });
        if decode.beam > 1 {
            generation["length_penalty"] = decode.length_penalty.into();
        }
        if let Some(size) = decode.block_ngrams {
            generation["no_repeat_ngram_size"] = size.into();
        }
        if let Some(&first) = opening.first() {
            generation["forced_bos_token_id"] = first.into();
        }
        self.tokenizer.save(folder, self.length)?;
        self.model.save(weights, generation, folder)
    }

    /// The decoder's start and the opening tokens take positions too.
    fn max_tokens(&self, decode: &DecodeConfig) -> usize {
        decode.max_tokens.min(self.model.max_length() - 1 - self.tokenizer.opening().len())
    }

    fn input_text(&self, example: &Example) -> String {
        if self.reads_graphs { linearize(&example.facts) } else { example.text.to_string() }
    }

    /// Tokenizes the inputs, and the references if they are `labelled`.
    pub fn samples(
        &self,
        examples: &[Example],
        labelled: bool,
        observer: &dyn Observer,
    ) -> Result<Vec<Sample>> {
        map_with_progress(examples, "tokenizing", "examples", observer, |example: &Example| {
            let input =
                self.tokenizer.encode(&(self.prefix.clone() + &self.input_text(example)), self.length);
            let references = example.references().filter(|_| labelled);
            let targets: Vec<_> =
                references.map(|text| self.tokenizer.encode(text, self.reference_length)).collect();
            Sample {
                is_input_cut: input.is_cut,
                is_reference_cut: targets.iter().any(|target| target.is_cut),
                unknown: targets.iter().chain([&input]).map(|text| text.unknown).sum(),
                pair: TextPair {
                    input: input.ids,
                    targets: targets.into_iter().map(|target| target.ids).collect(),
                },
            }
        })
    }

    /// Counts the `samples` that the model does not read as they were written.
    pub fn warn_of_unread(&self, samples: &[Sample], warnings: &NoteWarnings) {
        warnings.count_cleaned_numbers();
        warnings.count(CountedWarning::INPUTS_CUT, Some(self.length), |index| samples[index].is_input_cut);
        warnings.count(CountedWarning::TARGETS_CUT, Some(self.reference_length), |index| {
            samples[index].is_reference_cut
        });
        warnings.count(CountedWarning::UNKNOWN_CHARACTERS, None, |index| samples[index].unknown > 0);
    }

    /// The negative log-likelihood of each token of the `chosen` samples' references.
    pub fn token_losses(&self, pass: &Pass, samples: &[Sample], chosen: &[usize]) -> Matrix {
        self.model.cross_entropy(pass, &Vec::from_iter(chosen.iter().map(|&index| &samples[index].pair)))
    }

    /// The mean of those over all `samples`, in batches as in training.
    pub fn loss(
        &self,
        weights: &Weights,
        samples: &[Sample],
        train: &TrainConfig,
        observer: &dyn Observer,
    ) -> Result<f64> {
        let phase = Phase::begin(observer, "scoring", "examples", samples.len());
        let (pass, all, mut sum) = (Pass::predicting(weights), Vec::from_iter(0..samples.len()), 0.0);
        let batches =
            limited_batches(&all, train.batch_size, train.batch_tokens, |index| samples[index].tokens());
        let loss = |batch: &&[usize]| {
            Ok(to_values(&self.token_losses(&pass, samples, batch)).into_iter().map(f64::from).sum::<f64>())
        };
        share_out(&batches, loss, |batch, loss| {
            sum += loss;
            phase.advance(batch.len())
        })?;
        Ok(sum / samples.iter().map(Sample::target_tokens).sum::<usize>() as f64)
    }

    /// A text for each of `examples`, whose tokens are `samples`.
    pub fn write(
        &self,
        weights: &Weights,
        (examples, samples): (&[Example], &[Sample]),
        decode: &DecodeConfig,
        observer: &dyn Observer,
    ) -> Result<Vec<GeneratedText>> {
        let decode = DecodeConfig { max_tokens: self.max_tokens(decode), ..decode.clone() };
        let (pass, phase) =
            (Pass::predicting(weights), Phase::begin(observer, "generating", "texts", examples.len()));
        // Inputs of like length have texts that end at about the same step, which keeps the batches full.
        let length = |index: usize| samples[index].pair.input.len();
        let mut order = Vec::from_iter(0..samples.len());
        order.sort_by_key(|&index| length(index));
        let mut written = Vec::new();
        let search = |batch: &&[usize]| {
            let inputs: Vec<_> = batch.iter().map(|&index| &samples[index].pair.input[..]).collect();
            let sources: Vec<_> = batch
                .iter()
                .map(|&index| Source {
                    generator: self,
                    example: &examples[index],
                    guards_numbers: decode.only_input_numbers,
                })
                .collect();
            let mut cache = KeyValueCache::new(&self.model, &pass, &inputs, self.tokenizer.opening());
            decode.search(&mut cache, &sources, observer)
        };
        let batches = limited_batches(&order, decode.batch_size(), Some(MOST_CACHED_TOKENS), length);
        share_out(&batches, search, |batch, texts| {
            written.extend(batch.iter().copied().zip(texts));
            phase.advance(batch.len())
        })?;
        written.sort_by_key(|(index, _)| *index);
        Ok(written
            .into_iter()
            .map(|(_, text)| GeneratedText { text: text.text.trim().into(), ..text })
            .collect())
    }
}
