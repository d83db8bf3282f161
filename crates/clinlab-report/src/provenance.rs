//! What a result was computed from, and where two such accounts part.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Display},
};

use clinlab_runs::{Build, DataFingerprint, Digest, Manifest, Preparation};
use clinlab_spec::Resolved;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The fingerprints of one run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunFingerprints {
    /// The content of each input, by name.
    pub inputs: BTreeMap<String, Digest>,
    /// The fingerprints of what was made of the inputs.
    pub preparation: Preparation,
    /// The digest of the settings that training reads.
    pub settings: Digest,
    /// The version of each component.
    pub components: BTreeMap<String, u32>,
    /// Where the run was computed. A run that is still to be made has none.
    pub devices: BTreeSet<String>,
    /// The executable that last worked on it.
    pub build: Option<Build>,
}

/// The values of a resolved spec by their dotted keys, but for its paths, whose content counts instead.
#[derive(Clone, Default)]
pub struct Settings {
    values: BTreeMap<String, Value>,
    /// The inputs that a stage makes. Each is known by the id of the stage's run.
    staged_inputs: BTreeSet<String>,
}

impl Settings {
    /// Those of `resolved`.
    pub fn of(resolved: &Resolved) -> Self {
        let values =
            resolved.settings.iter().filter(|it| !it.is_path).map(|it| (it.key.clone(), it.value.clone()));
        let staged = resolved.inputs.iter().filter(|input| input.made_by.is_some());
        Self { values: values.collect(), staged_inputs: staged.map(|input| input.name.clone()).collect() }
    }

    /// Without the seed, the keys that only choose what is reported, and those whose effect the split's fingerprint shows.
    #[must_use]
    pub fn bearing_on_scores(mut self) -> Self {
        const IDLE: [&str; 8] = [
            "seed",
            "audit.leaks",
            "split.type",
            "eval.metrics",
            "eval.bands",
            "eval.levels",
            "eval.top_scores",
            "eval.all_scores",
        ];
        self.values.retain(|key, _| {
            !IDLE.contains(&key.as_str()) && !key.starts_with("card.") && !key.starts_with("eval.by")
        });
        self
    }
}

/// The things that have a fingerprint, in the order in which each follows from the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum PreparationStep {
    SourceFiles,
    Cohort,
    Split,
    LabelSet,
    Features,
    Vocabulary,
    Settings,
    ComponentVersion,
    Device,
}

impl Display for PreparationStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SourceFiles => "source files",
            Self::Cohort => "cohort",
            Self::Split => "split",
            Self::LabelSet => "label set",
            Self::Features => "features",
            Self::Vocabulary => "vocabulary",
            Self::Settings => "settings",
            Self::ComponentVersion => "component version",
            Self::Device => "device",
        })
    }
}

impl From<PreparationStep> for String {
    fn from(step: PreparationStep) -> Self {
        step.to_string()
    }
}

/// One way in which two runs differ.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// The step of preparation whose fingerprint differs.
    #[serde(rename = "fingerprint")]
    pub step: PreparationStep,
    /// The difference, in words.
    pub detail: String,
    /// Whether the difference makes the runs different experiments, whose results need not agree.
    #[serde(rename = "decisive")]
    pub is_decisive: bool,
}

/// Each key whose value is not the same in both, with the two.
fn changes<T: PartialEq>(
    maps: [&BTreeMap<String, T>; 2],
) -> impl Iterator<Item = (&String, [Option<&T>; 2])> {
    let keys: BTreeSet<_> = maps.into_iter().flat_map(BTreeMap::keys).collect();
    keys.into_iter().map(move |key| (key, maps.map(|map| map.get(key)))).filter(|(_, [a, b])| a != b)
}

fn change(values: [Option<impl Display>; 2]) -> String {
    values.map(|value| value.map_or("unset".into(), |value| value.to_string())).join(", then ")
}

impl RunFingerprints {
    /// That of a run that has been made.
    pub fn of(manifest: &Manifest) -> Self {
        Self {
            inputs: manifest
                .inputs
                .iter()
                .map(|(name, input)| (name.clone(), input.digest.clone()))
                .collect(),
            preparation: manifest.preparation.clone(),
            settings: manifest.settings.clone(),
            components: manifest.components.clone(),
            devices: manifest
                .attempts
                .iter()
                .map(|it| {
                    format!("{} on {}", it.device, it.gpu.as_ref().map_or(&it.processor, |gpu| &gpu.card))
                })
                .collect(),
            build: manifest.attempts.last().map(|it| it.build.clone()),
        }
    }

    /// The steps that decide which examples and answers it has.
    pub(crate) fn data(&self) -> [(PreparationStep, &DataFingerprint); 3] {
        let Preparation { cohort, split, labels, .. } = &self.preparation;
        [
            (PreparationStep::Cohort, cohort),
            (PreparationStep::Split, split),
            (PreparationStep::LabelSet, labels),
        ]
    }

    /// How `other` differs from this run, in order, given the `settings` of both. Of the steps from the cohort to the
    /// vocabulary only the first is named, since the others follow from it.
    pub fn differences(&self, other: &Self, settings: [&Settings; 2]) -> Vec<Difference> {
        let mut found = Vec::new();
        let mut add = |step, detail, is_decisive| found.push(Difference { step, detail, is_decisive });
        for (name, digests) in changes([&self.inputs, &other.inputs]) {
            // Other versions give the same stage another id.
            if settings[1].staged_inputs.contains(&**name) && self.components != other.components {
                add(
                    PreparationStep::SourceFiles,
                    format!("{name} is made by a stage whose component versions differ"),
                    false,
                );
                continue;
            }
            // The later fingerprints show whether a file of examples says anything else.
            let is_seen_later = ["data.", "split.", "eval.sets."].iter().any(|table| name.starts_with(table));
            let what = match digests {
                [Some(_), Some(_)] => "has different content",
                [Some(_), None] => "is no longer read",
                _ => "is newly read",
            };
            add(PreparationStep::SourceFiles, format!("{name} {what}"), !is_seen_later);
        }
        let steps = self.data().into_iter().zip(other.data()).map(|((step, a), (_, b))| (step, a, b));
        let vocabularies = self.preparation.vocabulary.as_ref().zip(other.preparation.vocabulary.as_ref());
        let features = self.preparation.features.as_ref().zip(other.preparation.features.as_ref());
        let mut steps = steps
            .chain(features.map(|(a, b)| (PreparationStep::Features, a, b)))
            .chain(vocabularies.map(|(a, b)| (PreparationStep::Vocabulary, a, b)));
        if let Some((step, a, b)) = steps.find(|(_, a, b)| a.digest != b.digest) {
            let same = || format!("{} in both, but not the same ones", a.size);
            add(step, if a.size == b.size { same() } else { format!("{}; then {}", a.size, b.size) }, true);
        }
        let mut keys = Vec::from_iter(changes(settings.map(|it| &it.values)));
        // That another component has other options goes without saying.
        let replaced: Vec<_> = keys
            .iter()
            .filter_map(|(key, _)| key.strip_suffix("type"))
            .filter(|table| table.ends_with('.'))
            .collect();
        keys.retain(|(key, values)| {
            !values.contains(&None)
                || key.ends_with(".type")
                || !replaced.iter().any(|table| key.starts_with(table))
        });
        if keys.is_empty() && self.components == other.components && self.settings != other.settings {
            add(
                PreparationStep::Settings,
                "the spec is not the one that gave the recorded results".into(),
                true,
            );
        }
        for (key, values) in keys {
            add(PreparationStep::Settings, format!("{key} is {}", change(values)), true)
        }
        for (name, versions) in
            changes([&self.components, &other.components]).filter(|(_, both)| !both.contains(&None))
        {
            add(PreparationStep::ComponentVersion, format!("{name} is {}", change(versions)), false);
        }
        if self.devices != other.devices && !other.devices.is_empty() {
            let list = |it: &Self| Some(it.devices.iter().cloned().collect::<Vec<_>>().join(" and "));
            add(PreparationStep::Device, change([list(self), list(other)]), false);
        }
        found
    }
}

impl Difference {
    /// The step that best explains `differences`: the first that is decisive, or else the first.
    pub fn cause<'a>(differences: impl IntoIterator<Item = &'a Self>) -> Option<PreparationStep> {
        differences.into_iter().map(|it| (!it.is_decisive, it.step)).min().map(|(_, step)| step)
    }
}
