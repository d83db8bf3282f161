//! Whether a text says what it was given, once, and no more.

use std::collections::HashSet;

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Generated, TEXT, numbers, tokenize::Tokenize};
use crate::{Formula, Metric, Statistics, Target};

/// Declares a metric that is the share of all texts' findings which are true.
macro_rules! share {
    ($(#[$doc:meta])* $type:ident = $name:literal, higher_is_better = $higher:literal, $findings:ident) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        pub struct $type {}

        impl Component for $type {
            const NAME: &'static str = $name;
        }

        impl Metric for $type {
            fn name(&self) -> String {
                $name.into()
            }

            fn targets(&self) -> &'static [Target] {
                TEXT
            }

            fn higher_is_better(&self) -> bool {
                $higher
            }

            fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
                let share = |all: Vec<bool>| [all.iter().filter(|&&it| it).count() as f64, all.len() as f64];
                Some(Statistics::new(Formula::Mean, texts.iter().map($findings).map(share)))
            }
        }
    };
}

share! {
    /// The fraction of the input's entities that the generated text names. If the input has no entities, its keywords
    /// are used. Case and punctuation are ignored.
    EntityCoverage = "entity_coverage", higher_is_better = true, are_named
}

share! {
    /// The fraction of 4-grams that repeat an earlier 4-gram in the same generated text. A 4-gram is four words or four
    /// Chinese characters. Lower is better.
    Repetition = "repetition", higher_is_better = false, are_repeats
}

share! {
    /// The fraction of the numbers in the generated texts that are not in the input. Only numbers written in digits
    /// count. Lower is better.
    UnsupportedNumbers = "unsupported_numbers", higher_is_better = false, are_unsupported
}

fn words(text: &str) -> Vec<String> {
    Tokenize::Zh.split(&text.replace(|letter: char| !letter.is_alphanumeric(), " "), true)
}

fn are_named(text: &Generated) -> Vec<bool> {
    let (written, names) = (words(text.prediction), text.entities.iter().map(|name| words(name)));
    names
        .filter(|name| !name.is_empty())
        .map(|name| written.windows(name.len()).any(|run| run == name))
        .collect()
}

fn are_repeats(text: &Generated) -> Vec<bool> {
    let (written, mut seen) = (words(text.prediction), HashSet::new());
    written.windows(4).map(|run| !seen.insert(run)).collect()
}

fn are_unsupported(text: &Generated) -> Vec<bool> {
    let given: HashSet<_> = text.input.iter().flat_map(|name| numbers(name)).collect();
    let written = if text.input.is_empty() { Vec::new() } else { numbers(text.prediction) };
    written.iter().map(|number| !given.contains(number)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_finding_is_counted() {
        let names = vec!["Tab, oral", "高血压", "ache", "2.50 mg"];
        let prediction = "tab oral 2.5 mg治疗高血压, tab oral 2.5 for 80% of headaches";
        let text = Generated { prediction, entities: names.clone(), input: names, references: Vec::new() };
        assert_eq!(are_named(&text), [true, true, false, false]);
        assert_eq!(are_unsupported(&text), [false, false, true]);
        assert_eq!(are_repeats(&text).iter().filter(|&&it| it).count(), 1);
    }
}
