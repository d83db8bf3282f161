//! The program that starts the ranks.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use clinlab_spec::{Error, Result};

const VARIABLE: &str = "CLINLAB_MPIEXEC";

pub(crate) const INSTALL_ADVICE: &str = "install MPICH or Open MPI, as with `apt install mpich` or `conda install mpich`; on a \
                                         cluster, load its module in the site file's `setup`";

/// Open MPI would otherwise bind each rank to one core, and refuse more ranks than cores.
const OPEN_MPI_DEFAULTS: [(&str, &str); 4] = [
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

/// mpiexec starts one task on each node, which starts that node's ranks. With these, Slurm would give that task the
/// resources of one rank.
const SLURM_TASK_LIMITS: [&str; 5] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
];

/// `mpiexec`, or the command that `CLINLAB_MPIEXEC` gives in its place.
pub struct Launcher {
    program: PathBuf,
    arguments: Vec<String>,
}

impl Launcher {
    /// Finds the program on `PATH`.
    pub fn find() -> Result<Self> {
        let given = env::var(VARIABLE).ok().filter(|command| !command.trim().is_empty());
        let mut arguments = shlex::split(given.as_deref().unwrap_or("mpiexec")).unwrap_or_default();
        if arguments.is_empty() {
            return Err(
                Error::input(format!("`{VARIABLE}` is not a command")).help("close its quotes, or unset it")
            );
        }
        let name = arguments.remove(0);
        let program = which::which(&name).map_err(|_| {
            let help = if given.is_some() {
                format!("correct `{VARIABLE}`, or unset it")
            } else {
                INSTALL_ADVICE.into()
            };
            Error::input(format!("`--ranks` needs MPI, and no {name} was found")).help(help)
        })?;
        Ok(Self { program, arguments })
    }

    /// The program's file.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// The command that runs so many `ranks` of `worker`.
    pub fn command(&self, ranks: usize, worker: &Command) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .args(["-n", &ranks.to_string()])
            .arg(worker.get_program())
            .args(worker.get_args());
        command.envs(worker.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.envs(OPEN_MPI_DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        if !self.program.ends_with("srun") {
            for name in SLURM_TASK_LIMITS {
                command.env_remove(name);
            }
        }
        // Ctrl-C must not reach the launcher, which would kill the ranks before they could save a checkpoint.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }
}
