use std::path::PathBuf;

use clap::Args;
use clinlab_spec::{Error, Result};
use clinlab_sweep::{CheckedSweep, Remarks};
use serde_json::json;

use crate::{console::Console, flags::Choices, output::columns};

/// Report every mistake in specs, at every grid point of their sweeps, without reading their data
#[derive(Args)]
pub struct CheckCommand {
    /// The specs
    #[arg(required = true, value_name = "SPEC")]
    specs: Vec<PathBuf>,
    /// Also print every value with the place that set it, and the values that were overridden or dropped. For a
    /// sweep, these are the values of each variant's first grid point
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    choices: Choices,
}

impl CheckCommand {
    pub(crate) fn execute(self, console: &Console) -> Result<()> {
        let mut errors = Vec::new();
        for path in &self.specs {
            let name = path.display().to_string();
            match CheckedSweep::check(path, &self.choices.selection(), &console.registry.resolver()) {
                Ok(checked) => self.pass(&name, &checked, console)?,
                Err(error) => {
                    if console.output.json {
                        let whole = [error.to_string()];
                        let mistakes =
                            if error.diagnostics().is_empty() { &whole } else { error.diagnostics() };
                        console.output.line(json!({ "spec": name, "ok": false, "errors": mistakes }))?;
                    }
                    errors.push(error);
                }
            }
        }
        if errors.len() <= 1 {
            return errors.pop().map_or(Ok(()), Err);
        }
        for error in errors.iter() {
            console.terminal.say(format_args!("{error}\n"));
        }
        Err(Error::input(format!("{} of {} specs have mistakes", errors.len(), self.specs.len())))
    }

    fn pass(
        &self,
        name: &str,
        checked: &CheckedSweep,
        Console { output, terminal, .. }: &Console,
    ) -> Result<()> {
        let CheckedSweep { sweep_plan, is_sweep, remarks: Remarks { warnings, notes }, settings, .. } =
            checked;
        for line in notes.iter().filter(|_| self.show).chain(warnings) {
            terminal.say(line);
        }
        let (points, runs) = (sweep_plan.points(), sweep_plan.runs());
        let mut json = json!({
            "spec": name, "ok": true, "errors": [], "warnings": warnings, "notes": notes,
            "points": points, "runs": runs,
        });
        let mut text = String::new();
        for (variant, settings) in settings.iter().filter(|_| self.show) {
            let rows = settings.iter().map(|setting| {
                vec![format!("{} = {}", setting.key, setting.value), format!("# {}", setting.origin)]
            });
            if *is_sweep {
                json["variants"][variant] = json!(settings);
                text += &format!("# variant {variant}\n");
            }
            json.as_object_mut().map(|json| json.entry("settings").or_insert(json!(settings)));
            text += &(columns(rows) + "\n");
        }
        let size = if *is_sweep { format!("; points: {points}, runs: {runs}") } else { String::new() };
        output.either(json, format!("{text}{name}: ok{size}"))
    }
}
