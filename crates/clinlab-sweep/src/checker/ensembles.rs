//! The ensemble of a point's seeds: one more run, whose stages are the runs of those seeds.

use std::{path::Path, sync::Arc};

use clinlab_spec::{DEFAULT_VARIANT, Problem, Result, Spec, Variant, escape_path};
use serde_json::{Map, json};

use super::Checker;
use crate::{
    run_spec::Tables,
    sweep_plan::{GridPoint, StageLink, Template},
};

/// The name of the row for the ensembles of `variant`.
pub fn name_of_ensemble(variant: &str) -> String {
    if variant == DEFAULT_VARIANT { "ensemble".into() } else { format!("{variant}-ensemble") }
}

impl Checker<'_> {
    /// The grid point that combines the seeds of `members`, which comes from the spec at `path`.
    pub(super) fn ensemble(&self, variant: &Variant, members: &GridPoint, path: &Path) -> Result<GridPoint> {
        let own = &members.templates[0];
        let like_own = |tables: Tables, stages| Template {
            name: own.name.clone(),
            tables,
            label: own.label.clone(),
            class: own.class.clone(),
            stages,
        };
        // Until a stage is bound to its run, it only has to name some spec.
        let from = escape_path(
            &std::path::absolute(path)
                .unwrap_or_else(|_| path.into())
                .with_extension("toml")
                .to_string_lossy(),
        );
        let (mut stages, mut named) = (Vec::new(), Map::new());
        for &seed in &members.seeds {
            let mut tables = Map::clone(&own.tables);
            tables.insert("seed".into(), seed.into());
            let template = like_own(tables.into(), own.stages.clone()).into();
            stages.push(StageLink {
                key: format!("ensemble.members.seed-{seed}"),
                inherit: Vec::new(),
                template,
            });
            named.insert(format!("seed-{seed}"), json!({ "from": from }));
        }
        if own.tables.get("refit") == Some(&true.into()) {
            let message = "refitted models have trained on the validation split, so their ensemble's threshold cannot be tuned";
            return Err(variant.mistake(Problem::new("sweep.ensemble", message, "remove it, or `refit`")));
        }
        let tables = self.resolver.ensemble_tables(&own.tables, named);
        self.resolver.check(Spec::of_tables(&own.name, &tables, &[], self.resolver.registry().0))?;
        let is_kept = |link: &&StageLink| {
            link.key.split('.').next().is_some_and(|table| table != "ensemble" && tables.contains_key(table))
        };
        stages.extend(own.stages.iter().filter(is_kept).cloned());
        Ok(GridPoint {
            variant: name_of_ensemble(&variant.name),
            point: members.point.clone(),
            seeds: Vec::new(),
            is_partial: members.is_partial,
            templates: vec![Arc::new(like_own(tables.into(), stages))],
            search: None,
        })
    }
}
