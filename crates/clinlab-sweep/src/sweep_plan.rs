//! A checked sweep, in a form that needs none of its spec files.

use std::{collections::BTreeSet, sync::Arc};

use clinlab_runs::Digest;
use clinlab_spec::{FOLD, Override};
use serde::{Deserialize, Serialize};

use crate::{Point, RunSpec, run_spec::Tables, search::SearchPlan};

/// A resolved spec, to which seeds, searched numbers and the places of stages are still to be added.
#[derive(Serialize, Deserialize)]
pub(crate) struct Template {
    /// The name that the template's runs are filed under.
    pub name: String,
    #[serde(rename = "text", with = "crate::run_spec::as_toml")]
    pub tables: Tables,
    /// The folder that holds the run, if the spec is a run's own.
    pub label: Option<String>,
    /// The class of resources that it asks for.
    pub class: String,
    pub stages: Vec<StageLink>,
}

impl Template {
    /// The spec of one of its runs.
    pub fn with(&self, overrides: Vec<Override>) -> RunSpec {
        RunSpec { name: self.name.clone(), tables: self.tables.clone(), overrides }
    }
}

/// A stage, and what ties it to the spec that reads it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StageLink {
    pub key: String,
    pub inherit: Vec<String>,
    pub template: Arc<Template>,
}

/// One point of one variant.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GridPoint {
    pub variant: String,
    pub point: Point,
    pub seeds: Vec<u64>,
    /// Whether the command picks seeds or a fold, so that its group lacks some runs.
    pub is_partial: bool,
    /// One, or one for each shape that its search can give it.
    pub templates: Vec<Arc<Template>>,
    pub search: Option<SearchPlan>,
}

impl GridPoint {
    /// The grid point's seeds, or else once with the template's own.
    pub fn each_seed(&self) -> impl Iterator<Item = Option<u64>> {
        self.seeds.iter().copied().map(Some).chain(self.seeds.is_empty().then_some(None))
    }

    pub fn point_without_fold(&self) -> Point {
        self.point.clone().into_iter().filter(|(key, _)| key != FOLD).collect()
    }

    /// The classes that the grid point's runs and their stages ask for.
    pub fn classes(&self) -> BTreeSet<&str> {
        let (mut classes, mut open) = (BTreeSet::new(), Vec::from_iter(&self.templates));
        while let Some(template) = open.pop() {
            classes.insert(template.class.as_str());
            open.extend(template.stages.iter().map(|link| &link.template));
        }
        classes
    }
}

/// Everything that one command is to run.
#[derive(Clone, Serialize, Deserialize)]
pub struct SweepPlan {
    /// The name that the sweep's runs are filed under.
    pub name: String,
    #[serde(rename = "cells")]
    pub(crate) grid_points: Vec<GridPoint>,
}

impl SweepPlan {
    /// What two commands share if they ask for the same.
    pub fn identity(&self) -> Digest {
        Digest::of_value(self)
    }

    /// Whether the command picks some of this variant's seeds or folds.
    pub fn is_partial(&self, variant: &str) -> bool {
        self.grid_points.iter().any(|grid_point| grid_point.variant == variant && grid_point.is_partial)
    }

    /// The number of the sweep's points.
    pub fn points(&self) -> usize {
        self.grid_points.len()
    }

    /// The number of the sweep's runs, not counting stages, if no two are the same.
    pub fn runs(&self) -> usize {
        let trials = |grid_point: &GridPoint| {
            grid_point.search.as_ref().map_or(0, |search_plan| search_plan.trials - 1)
        };
        self.grid_points.iter().map(|grid_point| grid_point.seeds.len().max(1) + trials(grid_point)).sum()
    }
}
