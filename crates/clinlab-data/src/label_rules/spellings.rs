//! One ICD code that the data spells in several ways, such as `428.0` and `4280`, is one label.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{CodeSystem, Corpus, ExampleSchema, label_rules::ranked};

/// Gives each ICD code one spelling in every split: the `listed` one, or else the commonest in the training split.
pub(crate) fn unify_spellings(
    corpus: &mut Corpus,
    stated: Option<CodeSystem>,
    listed: Option<&BTreeSet<String>>,
) {
    let names = |counts: Vec<(&str, usize)>| -> Vec<String> {
        counts.into_iter().map(|(label, _)| label.into()).collect()
    };
    let (trained, all) = (
        names(ranked(corpus.train.iter(), ExampleSchema::LABELS)),
        names(ranked(corpus.labelled(), ExampleSchema::LABELS)),
    );
    let system = stated.or(corpus.code_system).or_else(|| CodeSystem::infer(&trained).ok());
    let Some(system) = system.filter(|system| system.is_icd()) else { return };

    let (mut spellings, mut replacements) = (HashMap::default(), HashMap::default());
    for label in listed.into_iter().flatten().chain(&trained).chain(&all) {
        let kept = *spellings.entry(system.canonical(label)).or_insert(label);
        if kept != label {
            replacements.insert(label, kept);
        }
    }
    for example in corpus.splits_mut().into_iter().flatten() {
        if example.labels.iter().any(|label| replacements.contains_key(label)) {
            let unified: BTreeSet<&String> = example
                .labels
                .iter()
                .map(|label| replacements.get(label).copied().unwrap_or(label))
                .collect();
            example.labels = unified.into_iter().cloned().collect();
        }
        for span in &mut example.spans {
            if let Some(kept) = spellings.get(&system.canonical(&span.label)) {
                span.label.clone_from(kept);
            }
        }
    }
}
