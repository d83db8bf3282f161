//! Invented notes whose codes can be learnt from their text.
//!
//! A code is mentioned by two invented words: a qualifier of its own, and the name of its category.
//! Notes also deny conditions that they do not have, which a bag of words cannot tell apart.

use std::collections::BTreeSet;

use clinlab_runs::{Observer, Random, random};
use clinlab_spec::{Component, Result};
use clinlab_table::Place;
use clinlab_text::invented_word;
use rand::{
    Rng,
    distr::weighted::WeightedIndex,
    seq::{IndexedRandom, SliceRandom},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{CodeSystem, Corpus, Example, ExampleSchema, GraphInput, Source, Span, TargetKind};

const AFFIRMING: [&str; 4] = ["Admitted with", "Treated for", "Findings confirm", "Ongoing"];
const DENYING: [&str; 3] = ["No evidence of", "Denies", "Tests ruled out"];
const MOST_CODES: usize = 5;
const CODES_PER_CATEGORY: usize = 4;

/// Simulated notes with hierarchical, long-tailed codes such as `SYN03.1`. In a multiclass task, the label is the
/// category of the principal code. In a binary task, it is whether the most frequent code is present. In regression, it
/// is the number of codes. For generation, each note states a few triples.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Synthetic {
    /// The number of training notes.
    #[default(1000)]
    #[schemars(range(min = 1, max = 1_000_000))]
    train_notes: usize,
    /// The number of validation notes.
    #[default(200)]
    #[schemars(range(min = 1, max = 1_000_000))]
    valid_notes: usize,
    /// The number of test notes.
    #[default(200)]
    #[schemars(range(max = 1_000_000), extend("x-evaluation-only" = true))]
    test_notes: usize,
    /// The number of distinct codes. The nth most frequent code is 1/n as common as the most frequent.
    #[default(40)]
    #[schemars(range(min = 2, max = 100_000))]
    labels: usize,
    /// The mean number of filler words in a note. A filler word says nothing about the note's codes.
    #[default(50)]
    #[schemars(range(max = 100_000))]
    filler_words: usize,
    /// The number of distinct filler words, which say nothing about a note's codes.
    #[default(500)]
    #[schemars(range(min = 1, max = 1_000_000))]
    vocabulary: usize,
    /// The fraction of true codes that the text does not mention.
    #[default(0.02)]
    #[schemars(range(min = 0, max = 1))]
    noise: f64,
    /// The random seed for generating the notes. It is separate from the run's `seed`, so runs with different seeds see
    /// the same data.
    seed: u64,
}

impl Component for Synthetic {
    const NAME: &'static str = "synthetic";
}

struct NoteGenerator<'a> {
    options: &'a Synthetic,
    codes: WeightedIndex<f64>,
    /// Half of the filler is drawn evenly, so that a large vocabulary does get used.
    filler: WeightedIndex<f64>,
}

impl<'a> NoteGenerator<'a> {
    fn new(options: &'a Synthetic) -> Self {
        let zipf = |count: usize, even: f64| {
            WeightedIndex::new((1..=count).map(|rank| 1.0 / rank as f64 + even)).expect("weights")
        };
        let size = options.vocabulary as f64;
        Self { options, codes: zipf(options.labels, 0.0), filler: zipf(options.vocabulary, size.ln() / size) }
    }

    /// The category of a code, and its number there.
    fn locate(&self, code: usize) -> (usize, usize) {
        let categories = self.options.labels.div_ceil(CODES_PER_CATEGORY).max(2);
        (code % categories, code / categories)
    }

    fn mention(&self, openings: &[&str], code: usize, rng: &mut Random) -> String {
        let opening = openings.choose(rng).expect("an opening");
        format!("{opening} {}.", self.name_of(code))
    }

    fn name_of(&self, code: usize) -> String {
        format!("{} {}", invented_word(code, "ric"), invented_word(self.locate(code).0, "litis"))
    }

    /// A text that states a few triples. Their relations and the dose show only in the graph.
    fn statement(&self, rng: &mut Random) -> (GraphInput, String) {
        let (drug, dose) = (
            invented_word(rng.random_range(0..self.options.vocabulary), "mab"),
            format!("{} mg", rng.random_range(1..500)),
        );
        let (mut triples, mut sentences) = (
            vec![[drug.clone(), "dose".into(), dose.clone()]],
            vec![format!("The dose of {drug} is {dose}.")],
        );
        let mut keywords = vec![drug.clone()];
        for relation in
            &["treats", "causes"].choose_multiple_array::<_, 2>(rng).expect("two")[..rng.random_range(1..=2)]
        {
            let code = rng.sample(&self.codes);
            let illness = self.name_of(code);
            sentences.insert(
                if *relation == "treats" { 1 } else { sentences.len() },
                format!("It {relation} {illness}."),
            );
            triples.push([drug.clone(), relation.to_string(), illness.clone()]);
            keywords.push(illness);
        }
        (GraphInput { keywords, triples, ..GraphInput::default() }, sentences.join(" "))
    }

    fn note(&self, split: &str, index: usize, schema: ExampleSchema) -> Example {
        let rng = &mut random(self.options.seed, split, index as u64);
        let codes: Vec<usize> =
            (0..rng.random_range(1..=MOST_CODES)).map(|_| rng.sample(&self.codes)).collect();
        let mut sentences = Vec::new();
        for (position, &code) in codes.iter().enumerate() {
            if !codes[..position].contains(&code) && !rng.random_bool(self.options.noise) {
                sentences.push(self.mention(
                    if position == 0 { &["Principal diagnosis:"] } else { &AFFIRMING },
                    code,
                    rng,
                ));
            }
        }
        if schema.target == TargetKind::Class {
            sentences.push(format!("Referred to {}.", invented_word(self.locate(codes[0]).0, "logy")));
        }
        let denied = rng.sample(&self.codes);
        if !codes.contains(&denied) {
            sentences.push(self.mention(&DENYING, denied, rng));
        }
        let length = rng.random_range(self.options.filler_words / 2..=self.options.filler_words * 3 / 2);
        let filler: Vec<String> = (0..length).map(|_| invented_word(rng.sample(&self.filler), "x")).collect();
        sentences.extend(filler.chunks(8).map(|words| words.join(" ") + "."));
        sentences.shuffle(rng);

        let name = |(category, number): (usize, usize)| format!("SYN{category:02}.{number}");
        let labels = match schema.target {
            TargetKind::Number => Vec::new(),
            TargetKind::Binary => vec![u8::from(codes.contains(&0)).to_string()],
            TargetKind::Class => vec![format!("SYN{:02}", self.locate(codes[0]).0)],
            _ => codes.iter().map(|&code| name(self.locate(code))).collect(),
        };
        let id = format!("{split}-{index}");
        let place = Place::file(format!("synthetic note {id}"));
        let mut example = Example::new(id, sentences.join(" "), labels, place);
        if schema.takes_spans() {
            let mut spans = Vec::new();
            for &code in &codes {
                let (category, number) = self.locate(code);
                let label = if schema.target == TargetKind::Spans {
                    format!("SYN{category:02}")
                } else {
                    name((category, number))
                };
                let mention = self.name_of(code);
                // The notes are ASCII, and one name may end another.
                let found =
                    example.text.match_indices(&mention).filter(|(at, _)| example.text[..*at].ends_with(' '));
                spans.extend(found.map(|(at, _)| Span::new(at..at + mention.len(), label.clone())));
            }
            if schema.target == TargetKind::Spans {
                example.labels.clear();
            }
            example = example.with_spans(spans);
        }
        if schema.target == TargetKind::Text {
            let (facts, text) = self.statement(rng);
            (example.facts, example.text, example.labels) = (facts, text.into(), Vec::new());
        }
        if schema.target == TargetKind::Output {
            let names: Vec<_> =
                BTreeSet::from_iter(&codes).into_iter().map(|&code| self.name_of(code)).collect();
            (example.outputs, example.labels) =
                (vec![format!("Diagnoses: {}.", names.join(", "))], Vec::new());
        }
        if schema.target == TargetKind::Number {
            example.number = Some(BTreeSet::from_iter(&codes).len() as f64);
        }
        example.synthetic = true;
        example
    }
}

impl Source for Synthetic {
    fn load(&self, schema: ExampleSchema, _: &dyn Observer) -> Result<Corpus> {
        let generator = NoteGenerator::new(self);
        let notes = |split: &str, count: usize| {
            (0..count).map(|index| generator.note(split, index, schema)).collect()
        };
        Ok(Corpus {
            train: notes("train", self.train_notes),
            valid: notes("valid", self.valid_notes),
            test: notes("test", self.test_notes),
            code_system: Some(CodeSystem::Dotted),
            ..Corpus::default()
        })
    }

    fn default_split(&self) -> Option<&'static str> {
        None
    }
}
