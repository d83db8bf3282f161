//! `--launcher slurm`.

use std::{env, path::PathBuf};

use clinlab_kernels::DeviceChoice;
use clinlab_spec::{Error, Result};
use clinlab_sweep::{
    Scheduler,
    slurm::{Queued, Site, SubmitRequest},
};
use serde_json::json;

use super::{LauncherFlag, RunCommand, local::show_settled};
use crate::{commands::worker::JobCommand, console::Console, output::near};

fn usual_site_file() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let config = variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
    let mut usual =
        ["site.toml".into()].into_iter().chain(config.map(|folder| folder.join("clinlab/site.toml")));
    variable("CLINLAB_SITE").or_else(|| usual.find(|path: &PathBuf| path.is_file()))
}

impl RunCommand {
    /// The cluster, if the runs are to go to one.
    pub(super) fn site(&self) -> Result<Option<Site>> {
        if self.launcher == LauncherFlag::Local {
            let unused =
                || Error::input("`--site` has no effect on this machine").help("add `--launcher slurm`");
            return self.site.as_ref().map_or(Ok(None), |_| Err(unused()));
        }
        if self.hardware.threads().is_some() {
            return Err(
                Error::input("`--threads` has no effect under Slurm").help("set `cpus` in the site file")
            );
        }
        let mut site = self
            .site
            .clone()
            .or_else(usual_site_file)
            .map_or(Ok(Site::default()), |path| Site::load(&path))?;
        match self.hardware.device() {
            Some(DeviceChoice::Cpu) => site.forget_gpus(),
            Some(_) if !site.has_gpus() => {
                return Err(Error::input("`--device cuda` needs a site file with a GPU class")
                    .help("add [classes.gpu] to it, and name it with `--site`"));
            }
            _ => {}
        }
        Ok(Some(site))
    }

    pub(super) fn submit(
        &self,
        scheduler: &mut Scheduler,
        site: &Site,
        console @ Console { output, terminal, .. }: &Console,
    ) -> Result<()> {
        let mut request = SubmitRequest::new(scheduler, site, self.jobs())?;
        let describe = |request: &SubmitRequest| {
            let class = |(name, count): (&String, _)| {
                format!("{count} of class {name}: {}", request.arguments(name).join(" "))
            };
            request.jobs.iter().map(class).collect::<Vec<_>>().join("\n  ")
        };
        if self.dry_run {
            return if request.jobs.is_empty() {
                Ok(())
            } else {
                console.summarise(format!(
                    "These jobs would be submitted, apart from any that are queued already:\n  {}",
                    describe(&request)
                ))
            };
        }
        if scheduler.is_settled() {
            return show_settled(scheduler, console);
        }
        if request.needs_a_gpu() && !cfg!(feature = "cuda") {
            return Err(Error::input("the jobs would take GPUs, and this build has no CUDA support")
                .help("rebuild with `--features cuda`, or pass `--device cpu`"));
        }
        request.deduct_queued(&self.spec, scheduler)?;
        let (queued, jobs, mut text) = (request.queued, describe(&request), scheduler.counts().to_string());
        if queued > 0 {
            text += &format!(
                "\nJobs that Slurm already has for these runs: {queued}. To change their resources, run \
                 `clinlab cancel` first"
            );
        }
        let mut json =
            json!({ "jobs": [], "already_queued": queued, "dir": null, "counts": scheduler.counts() });
        if !request.jobs.is_empty() {
            let (submission, arrays) = request.submit(&self.spec, scheduler, JobCommand::NAME, terminal)?;
            let name = |Queued { id, cluster }: &Queued| match cluster {
                Some(cluster) => format!("{id} on {cluster}"),
                None => id.clone(),
            };
            text += &format!(
                "\nSubmitted as {}\n  {jobs}\nLogs: {}",
                arrays.iter().map(name).collect::<Vec<_>>().join(", "),
                near(&submission.dir().join("logs"))
            );
            json["jobs"] = arrays.into_iter().map(|array| array.id).collect();
            json["dir"] = json!(submission.dir());
        }
        output.either(json, text)?;
        let command = if self.force { "this command without `--force`" } else { "this command" };
        terminal.say(format_args!(
            "`clinlab status` shows the sweep's progress, and once the sweep is done, {command} prints its results"
        ));
        Ok(())
    }
}
