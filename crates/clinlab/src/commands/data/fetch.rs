use std::path::PathBuf;

use clap::Args;
use clinlab_data::DataCard;
use clinlab_spec::{Error, Result, data_folder};
use serde_json::json;

use super::Subject;
use crate::console::Console;

/// Download a dataset's public files, and explain how to obtain the others
#[derive(Args)]
pub struct FetchCommand {
    #[command(flatten)]
    subject: Subject,
    /// The data folder to download into [default: $CLINLAB_DATA, or else ./data]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl FetchCommand {
    pub(super) fn execute(self, console @ Console { output, terminal, .. }: &Console) -> Result<()> {
        let DataCard { downloads, access, .. } = self.subject.check(console)?.dataset.card;
        if downloads.is_empty() && access.is_none() {
            return Err(Error::input(format!(
                "{} does not say where its data is found",
                self.subject.spec.display()
            ))
            .help("name a data card that `clinlab list data` shows, or add `card.downloads`"));
        }
        // It comes first, so that a machine with no network shows it too.
        for access in access.iter().filter(|_| !output.json) {
            output.line(access)?;
        }
        let (root, mut files) = (self.output.unwrap_or_else(data_folder), Vec::new());
        for download in &downloads {
            let (is_new, path) = (download.fetch(&root, terminal)?, root.join(&download.to));
            if !output.json {
                output.line(format_args!(
                    "{} {}",
                    if is_new { "fetched" } else { "already there:" },
                    path.display()
                ))?;
            }
            files.push(json!({ "path": path.to_string_lossy(), "fetched": is_new }));
        }
        if output.json { output.line(json!({ "files": files, "access": access })) } else { Ok(()) }
    }
}
