//! The `[ensemble]` table, and the copies of its members inside an ensemble's folder.

use std::{
    collections::BTreeMap,
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::Arc,
};

use burn::tensor::Device;
use clinlab_data::{Dataset, Layout};
use clinlab_runs::create_private_dir;
use clinlab_spec::{AtPath, Catalog, Error, InputPath, Problem, Resolved, Result, Spec};
use clinlab_tasks::{AnyPredictor, Members, Pipeline, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Model,
    card::{CARD, ModelCard, SPEC},
};

const TABLE: &str = "ensemble";
const FOLDER: &str = "members";
const MOST_MEMBERS: usize = 200;

/// Combines trained models into an ensemble. Use this table instead of [learner] and the tables that go with it. The
/// threshold is tuned again for the ensemble.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EnsembleConfig {
    /// The models to combine, by name. Each is a run's `model` folder, or a stage: the spec that trains the model, as
    /// in { from = "coder.toml" }.
    members: BTreeMap<String, InputPath>,
    /// The weight of each member, by name. A member that is not listed has a weight of 1.
    weights: BTreeMap<String, f64>,
}

impl EnsembleConfig {
    /// The weights that a member may have.
    pub const WEIGHTS: RangeInclusive<f64> = 1e-6..=1e6;

    /// The pipeline of `task`: its ensemble's if the spec has one, and otherwise its own.
    pub(crate) fn pipeline_of(task: &(dyn Task + 'static), spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        let Some(config) = spec.optional::<Self>(TABLE) else { return task.pipeline(spec) };
        if !(2..=MOST_MEMBERS).contains(&config.members.len()) {
            let message = format!("an ensemble has from 2 to {MOST_MEMBERS} members");
            spec.report(Problem::new(
                "ensemble.members",
                message,
                "name each member, as in `members.first = { from = \"first.toml\" }`",
            ));
        }
        for (name, weight) in &config.weights {
            if !(config.members.contains_key(name) && Self::WEIGHTS.contains(weight)) {
                spec.report(Problem::new(
                    format!("ensemble.weights.{name}"),
                    "each weight must be a positive number, and its key must be the name of a member",
                    "correct it, or remove it",
                ));
            }
        }
        let catalog = spec.catalog().clone();
        task.assemble_ensemble(spec, Arc::new(StoredMembers { config, catalog }))
    }

    /// The tables of the spec that combines these `members`, on the data of a spec with the given `tables`.
    pub fn tables(tables: &Map<String, Value>, members: Map<String, Value>) -> Map<String, Value> {
        let mut kept = tables.clone();
        kept.retain(|table, _| {
            Dataset::TABLES.contains(&table.as_str())
                || ["task", "calibration", "eval"].contains(&table.as_str())
        });
        kept.insert(TABLE.into(), json!({ "members": members }));
        kept
    }

    /// Refuses a member that is no model, or whose notes were cleaned otherwise than the `layout` of the data cleans them.
    pub(crate) fn check_members(resolved: &Resolved, layout: &Layout) -> Result<()> {
        let members = resolved.inputs.iter().filter(|input| input.name.starts_with("ensemble.members."));
        // A stage that has not run yet is checked when it has.
        for input in members.filter(|input| input.path.exists()) {
            let (card, folder) = ModelCard::find(&input.path)?;
            if folder != input.path {
                return Err(Error::input(format!("`{}` is a run's folder", input.name))
                    .help(format!("name its model, {}", folder.display())));
            }
            if card.layout.cleaning.unwrap_or_default() != layout.cleaning.unwrap_or_default() {
                return Err(Error::input(format!(
                    "{} was trained with a different text cleaning from the ensemble's data",
                    folder.display()
                ))
                .help("combine models with the same `data.cleaning`"));
            }
        }
        Ok(())
    }
}

struct StoredMembers {
    config: EnsembleConfig,
    catalog: Catalog,
}

/// Members are numbered in the order of their names, which need not suit a path.
fn folder_of(model: &Path, member: usize) -> PathBuf {
    model.join(FOLDER).join(member.to_string())
}

/// The folders of the members of `model`. It has none unless it is an ensemble.
pub(super) fn member_folders(model: &Path) -> impl Iterator<Item = PathBuf> {
    (0..).map(|member| folder_of(model, member)).take_while(|folder| folder.exists())
}

impl Members for StoredMembers {
    fn copy_into(&self, model: &Path) -> Result<()> {
        for (number, source) in self.config.members.values().enumerate() {
            let Model { card, folder, .. } = Model::find(source, &[], &self.catalog)?;
            for name in card.files.keys().map(String::as_str).chain([CARD, SPEC]) {
                let target = folder_of(model, number).join(name);
                if Path::new(name).components().any(|step| !matches!(step, std::path::Component::Normal(_))) {
                    return Err(Error::input(format!(
                        "{} lists a file outside its folder",
                        folder.join(CARD).display()
                    ))
                    .help("restore it from a copy"));
                }
                create_private_dir(target.parent().unwrap_or(model))?;
                fs::copy(folder.join(name), &target).reading(&folder.join(name))?;
            }
        }
        Ok(())
    }

    fn open(&self, model: &Path, device: &Device) -> Result<Vec<(f64, Box<dyn AnyPredictor>)>> {
        let weights: Vec<f64> = self
            .config
            .members
            .keys()
            .map(|name| self.config.weights.get(name).copied().unwrap_or(1.0))
            .collect();
        let total: f64 = weights.iter().sum();
        let open = |(number, weight): (usize, f64)| {
            Ok((weight / total, Model::find(&folder_of(model, number), &[], &self.catalog)?.open(device)?))
        };
        weights.into_iter().enumerate().map(open).collect()
    }

    fn bytes(&self) -> u64 {
        let files = self.config.members.values().flat_map(|folder| walkdir::WalkDir::new(&**folder));
        files.flatten().filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}
