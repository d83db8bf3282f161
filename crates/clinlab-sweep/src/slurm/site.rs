//! The site file: what one cluster calls its resources.

use std::{collections::BTreeMap, path::Path};

use clinlab_spec::{Catalog, Entries, Error, Problem, Result, Spec, one_of};

use super::class::{Class, GpuRequest};

/// A cluster's classes of resources. The default asks for nothing but a CPU.
pub struct Site {
    name: String,
    classes: BTreeMap<String, Class>,
}

impl Default for Site {
    fn default() -> Self {
        Self { name: "the site file".into(), classes: [("cpu".into(), Class::default())].into() }
    }
}

impl Site {
    /// Reads a site file, which is checked as a spec is.
    pub fn load(path: &Path) -> Result<Self> {
        let mut catalog = Catalog::default();
        catalog.key::<Class>("slurm");
        catalog.key::<BTreeMap<String, Class>>("classes");
        let mut spec = Spec::load(path, &[], &catalog, &Entries::default())?;
        let (mut base, mut classes): (Class, BTreeMap<String, Class>) =
            (spec.settings("slurm"), spec.settings("classes"));
        if base.gpu.is_some() {
            spec.report(Problem::new(
                "slurm.gpu",
                "every job would take a GPU, even a job for a CPU baseline",
                "move it to [classes.gpu]",
            ));
        }
        classes.entry("cpu".into()).or_default();
        classes.entry("gpu".into()).and_modify(|class| _ = class.gpu.get_or_insert(GpuRequest::Any(true)));
        let tables = classes.iter_mut().map(|(name, class)| (format!("classes.{name}"), class));
        for (table, class) in tables.chain([("slurm".into(), &mut base)]) {
            for (message, help) in class.absorb_options() {
                spec.report(Problem::new(format!("{table}.options"), message, help));
            }
        }
        let has_gpus = classes.values().any(Class::asks_for_a_gpu);
        let classes: BTreeMap<_, _> =
            classes.into_iter().map(|(name, class)| (name, class.over(&base, has_gpus))).collect();
        for (name, class) in &classes {
            for (fault, help) in class.problems() {
                spec.report(Problem::new(
                    format!("classes.{name}"),
                    format!("jobs of the class `{name}` {fault}"),
                    help,
                ));
            }
        }
        Ok(Self { name: path.display().to_string(), classes: spec.finish(Some(classes))?.0 })
    }

    /// Whether any class takes a GPU.
    pub fn has_gpus(&self) -> bool {
        self.classes.values().any(Class::has_gpu)
    }

    /// Makes every model that names no class run on the CPU.
    pub fn forget_gpus(&mut self) {
        self.classes.remove("gpu");
    }

    /// The name and the terms of the class that serves runs which ask for `asked`.
    pub(super) fn serving(&self, asked: &str) -> Result<(&String, &Class)> {
        let stand_in = || self.classes.get_key_value("cpu").filter(|_| asked == "gpu");
        self.classes.get_key_value(asked).or_else(stand_in).ok_or_else(|| {
            let known = one_of(self.classes.keys());
            Error::input(format!("`sweep.resources` asks for the class `{asked}`, which {} lacks", self.name))
                .help(format!(
                    "add [classes.{asked}] there, or pass `--set sweep.resources=CLASS` with {known}"
                ))
        })
    }
}
