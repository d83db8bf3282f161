//! What every command works with.

use clinlab_spec::Result;

use crate::{Registry, output::Output, terminal::Terminal};

/// What every command works with.
pub(crate) struct Console<'a> {
    pub registry: &'a Registry,
    pub output: Output,
    pub terminal: Terminal,
}

impl Console<'_> {
    /// Prints the text that ends a command's results, which has no place among lines of JSON.
    pub fn summarise(&self, text: String) -> Result<()> {
        if !self.output.json {
            return self.output.line(text);
        }
        self.terminal.say(text);
        Ok(())
    }
}
