//! Fingerprints of the examples at each step of their preparation, by which two runs' data can be told apart.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use clinlab_runs::{DataFingerprint, Digest, SetStatistics};
use rayon::prelude::*;

use crate::{Corpus, Example, ExampleSchema, TargetKind};

type EvalSets = [(String, Vec<Example>)];

fn sets<'a>(
    corpus: &'a Corpus,
    further: &'a EvalSets,
) -> impl Iterator<Item = (&'a str, &'a [Example])> + Clone {
    corpus.splits().into_iter().chain(further.iter().map(|(name, examples)| (name.as_str(), &examples[..])))
}

/// The fingerprint of the examples as they were read, in any order and any split.
pub(crate) fn cohort(corpus: &Corpus, further: &EvalSets) -> DataFingerprint {
    let labelled: Vec<_> = sets(corpus, further).flat_map(|(_, examples)| examples).collect();
    let digest = |one: &Example| {
        let rest = (&one.id, &one.patient, &one.other_texts, &one.facts, one.metadata.excluded.is_some());
        let text = one
            .paired_text
            .as_ref()
            .map_or(Cow::from(&*one.text), |second| format!("{}\t{second}", one.text).into());
        let texts = [&*text].into_iter().chain(one.metadata.test_text.as_deref());
        Digest::bytes_of_parts(texts.chain([Digest::of_value(&rest).short()]))
    };
    let mut each: Vec<_> = labelled.par_iter().copied().chain(&corpus.unlabelled).map(digest).collect();
    each.sort_unstable();
    let unlabelled =
        (!corpus.unlabelled.is_empty()).then(|| format!(" and {} unlabelled", corpus.unlabelled.len()));
    DataFingerprint {
        digest: Digest::of_parts(each.into_iter().map(hex::encode)),
        size: format!("{} examples{}", labelled.len(), unlabelled.unwrap_or_default()),
    }
}

/// Of the order of each set, on which training depends.
pub(crate) fn split(corpus: &Corpus, further: &EvalSets) -> DataFingerprint {
    let sets = sets(corpus, further)
        .chain([("unlabelled", &corpus.unlabelled[..])])
        .filter(|(_, all)| !all.is_empty());
    let ids =
        sets.clone().map(|(name, examples)| (name, examples.iter().map(|one| &one.id).collect::<Vec<_>>()));
    let sizes: Vec<_> = sets.map(|(name, examples)| format!("{} {name}", examples.len())).collect();
    DataFingerprint { digest: Digest::of_value(&Vec::from_iter(ids)), size: sizes.join(", ") }
}

/// Of the answers, once `[labels]` has chosen among them, and of the triples, once they are linked.
pub(crate) fn labels(corpus: &Corpus, further: &EvalSets, schema: ExampleSchema) -> DataFingerprint {
    let examples = sets(corpus, further).flat_map(|(_, examples)| examples);
    let each: Vec<_> = examples.map(|one| (&one.id, &one.facts, one.target_texts(schema))).collect();
    let given = each.iter().flat_map(|(.., labels)| labels);
    let size = match schema.target {
        TargetKind::Spans => format!("{} spans", given.count()),
        TargetKind::Output => format!("{} references", given.count()),
        _ => format!("{} labels, given {} times", BTreeSet::from_iter(given.clone()).len(), given.count()),
    };
    DataFingerprint { digest: Digest::of_value(&(&corpus.labels, &each)), size }
}

/// Of the values of the features, if there are any. They are no part of the cohort, so that models with and without them compare.
pub(crate) fn features(corpus: &Corpus, further: &EvalSets) -> Option<DataFingerprint> {
    let (names, examples) =
        (corpus.features.names(), sets(corpus, further).flat_map(|(_, examples)| examples));
    let values = examples.flat_map(|one| names.iter().map(|name| one.attribute(name).unwrap_or_default()));
    (!names.is_empty()).then(|| DataFingerprint {
        digest: Digest::of_parts(values),
        size: format!("{} columns of values", names.len()),
    })
}

/// Says in `sample` which `examples` it is of, and whose they are.
pub fn attach_example_ids(sample: &mut SetStatistics, examples: &[Example], schema: ExampleSchema) {
    let each = examples.iter().map(|one| {
        let references: Vec<_> = one.references().filter(|_| schema.target == TargetKind::Text).collect();
        (&one.id, &one.patient, one.target_texts(schema), references)
    });
    sample.examples = Digest::of_value(&Vec::from_iter(each));
    let mut numbers = HashMap::new();
    sample.patients = examples
        .iter()
        .enumerate()
        .map(|(index, one)| {
            let next = numbers.len() as u32;
            *numbers.entry(one.patient.as_ref().ok_or(index)).or_insert(next)
        })
        .collect::<Vec<_>>();
}
