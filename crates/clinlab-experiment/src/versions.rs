//! The versions of the code that is no component, and what earlier releases did otherwise.
//!
//! Raise a version when the same spec would compute something else. `tests/cli/golden.rs` fails until you do.

use clinlab_spec::{AddedOption, ChangedValue, RedefinedValue, Resolved, SplitOption, Upgrades};

/// What a version bears on.
#[derive(Clone, Copy, PartialEq)]
enum Affects {
    /// A change trains every run again.
    Training,
    /// A change evaluates every run again.
    Evaluation,
}

/// The parts that every run uses.
const ENGINE: [(&str, u32, Affects); 4] = [
    ("data", 2, Affects::Training),
    ("kernels", 1, Affects::Training),
    ("trainer", 2, Affects::Training),
    ("evaluation", 3, Affects::Evaluation),
];

/// The tables that choose no component. Each counts in the runs that use it.
const TABLES: [(&str, u32, Affects); 10] = [
    ("labels", 1, Affects::Training),
    ("audit", 1, Affects::Training),
    ("chunks", 1, Affects::Training),
    ("ensemble", 1, Affects::Training),
    ("lora", 1, Affects::Training),
    ("negatives", 2, Affects::Training),
    ("train", 1, Affects::Training),
    ("eval", 1, Affects::Training),
    ("calibration", 2, Affects::Evaluation),
    ("decode", 1, Affects::Evaluation),
];

/// Every stored spec of a run has this key, except those of release 0.1.0.
const AFTER_0_1: &str = "audit.leaks";

const fn added_after_0_1(
    table: &'static str,
    component: Option<&'static str>,
    key: &'static str,
    former: &'static str,
) -> AddedOption {
    AddedOption { table, component, key, former, added_with: AFTER_0_1 }
}

const fn changed_after_0_1(
    key: &'static str,
    before: Option<&'static str>,
    after: Option<&'static str>,
) -> ChangedValue {
    ChangedValue { key, before, after, added_with: AFTER_0_1, marker: None }
}

/// A change in `protocols/edin-2023`, the only built-in entry that leaves absent labels out.
const fn changed_for_edin(
    key: &'static str,
    before: Option<&'static str>,
    after: Option<&'static str>,
) -> ChangedValue {
    ChangedValue {
        marker: Some(("eval.absent_labels", "'exclude'")),
        ..changed_after_0_1(key, before, after)
    }
}

/// Lets a stored spec be read as it was meant, and `report` find the runs that an earlier release made of a spec.
pub(crate) const UPGRADES: Upgrades = Upgrades {
    added: &[
        added_after_0_1("data", None, "audit.leaks", "'allow'"),
        added_after_0_1("data", Some("files"), "data.detect_columns", "false"),
        added_after_0_1("data", Some("hospital"), "data.keep_notes_after_readmission", "true"),
        added_after_0_1("data", Some("hospital"), "data.observation_types", "[]"),
        added_after_0_1("data", Some("mimic3"), "data.keep_notes_after_readmission", "true"),
        added_after_0_1("data", Some("mimic4"), "data.keep_notes_after_readmission", "true"),
        added_after_0_1("data", Some("mimic4"), "data.observation_types", "[]"),
        added_after_0_1("task", Some("masked-lm"), "task.split_lone_sentences", "false"),
        added_after_0_1("embedding", Some("word2vec"), "embedding.updates", "'sequential'"),
        added_after_0_1("embedding", Some("fasttext"), "embedding.updates", "'sequential'"),
        added_after_0_1("labels", None, "labels.code_system", "'prefix'"),
        added_after_0_1("train", None, "train.tied_epochs", "'first'"),
    ],
    redefined: &[RedefinedValue {
        key: "eval.threshold",
        value: "'tuned'",
        former: "'grid'",
        tasks: &["binary", "multilabel"],
        added_with: AFTER_0_1,
    }],
    split: &[SplitOption {
        key: "train.select_threshold",
        from: "eval.threshold",
        added_with: AFTER_0_1,
        tasks: &["binary", "multilabel"],
    }],
    changed: &[
        changed_after_0_1("split.type", Some("'ratio'"), Some("'auto'")),
        changed_after_0_1("data.threshold", Some("0.7"), Some("1.0")),
        changed_after_0_1("data.detect_columns", Some("false"), None),
        changed_after_0_1("labels.code_system", Some("'prefix'"), None),
        changed_after_0_1("task.last_layers", Some("4"), None),
        changed_after_0_1("embedding.seed", Some("0"), None),
        changed_after_0_1("data.vectors.seed", Some("0"), None),
        changed_for_edin("data.cleaning", None, Some("'edin'")),
        changed_for_edin("data.cleaning", Some("'none'"), Some("'edin'")),
        changed_for_edin("encoder.first_bias", None, Some("false")),
        changed_for_edin("tokenizer.max_tokens", Some("4000"), None),
        changed_for_edin("tokenizer.max_words", None, Some("4000")),
        changed_for_edin("optimizer.epsilon", Some("1e-6"), Some("1e-8")),
    ],
    ignored_tables: &["loss"],
};

/// The version of the top-level table of this name, if it chooses no component and bears on a result.
pub fn table_version(name: &str) -> Option<u32> {
    TABLES.iter().find(|table| table.0 == name).map(|table| table.1)
}

/// Makes these versions part of what identifies a run of `resolved`.
pub(crate) fn add_to(resolved: &mut Resolved) {
    for (name, version, affects) in ENGINE {
        resolved.add_version(&format!("engine/{name}"), version, affects == Affects::Training);
    }
    for (name, version, affects) in TABLES {
        if resolved.value(name).is_some() {
            resolved.add_version(&format!("table/{name}"), version, affects == Affects::Training);
        }
    }
}

#[cfg(test)]
mod tests {
    use clinlab_spec::Shape;

    use super::table_version;

    #[test]
    fn every_table_that_bears_on_a_result_has_a_version() {
        let catalog = crate::catalog();
        let tables = catalog.keys().iter().filter(|key| matches!(key.shape, Shape::Table(_)));
        let unversioned = tables.map(|key| key.name.as_str()).filter(|name| table_version(name).is_none());
        assert_eq!(unversioned.collect::<Vec<_>>(), ["card", "sweep"]);
    }
}
