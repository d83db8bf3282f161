//! Reads one input on a thread of its own, and hands out its rows in batches.

use std::{
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, RecvTimeoutError, sync_channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use clinlab_data::{Example, ExampleSchema, Layout, NoteInput};
use clinlab_spec::{Error, Result};

use crate::{
    commands::notes::{ReadFlags, STDIN, STDIN_NAME},
    terminal::Terminal,
};

/// Batches begin this small, so that the first line comes at once, and double.
const FIRST_ROWS: usize = 8;
const MOST_ROWS: usize = 1024;
const MOST_BYTES: usize = 4 << 20;
/// A pipe that has been silent for this long is idle.
const IDLE: Duration = Duration::from_secs(1);

/// An example, or why its row is bad.
pub type Row = Result<Example>;

pub struct RowBatches {
    rows: Receiver<Row>,
    reader: JoinHandle<Result<()>>,
    is_pipe: bool,
    size: usize,
}

impl RowBatches {
    pub fn open(
        path: PathBuf,
        layout: Layout,
        flags: ReadFlags,
        schema: ExampleSchema,
        terminal: Terminal,
    ) -> Self {
        let ((sender, rows), is_stdin) = (sync_channel(MOST_ROWS), path == Path::new(STDIN));
        // Nothing waits for this thread if the output is closed first, since it may be blocked on a pipe.
        let reader = thread::spawn(move || {
            let input = if is_stdin {
                let (bytes, format) = flags.open_stdin(schema, &terminal)?;
                NoteInput::Pipe { name: STDIN_NAME.into(), bytes: Box::new(bytes), format }
            } else {
                NoteInput::Path(path)
            };
            layout.stream_examples(input, schema, &terminal, |row| {
                sender.send(row).map_err(|_| Error::interrupted())
            })
        });
        Self { rows, reader, is_pipe: is_stdin, size: FIRST_ROWS }
    }

    /// The next rows, or none at the end. Those of a pipe are the ones that are waiting. A file's batches are always the same,
    /// so that its predictions are too, to the last bit. `on_idle` is called before a long wait for a pipe.
    pub fn next(&mut self, on_idle: impl FnOnce()) -> Vec<Row> {
        let first = match self.rows.recv_timeout(IDLE) {
            Err(RecvTimeoutError::Timeout) => {
                if self.is_pipe {
                    on_idle();
                }
                self.rows.recv().ok()
            }
            received => received.ok(),
        };
        let (mut next, mut batch, mut bytes) = (first, Vec::new(), 0);
        while let Some(row) = next {
            bytes += row.as_ref().map_or(0, |example| example.text.len());
            batch.push(row);
            if batch.len() == self.size || bytes >= MOST_BYTES {
                self.size = MOST_ROWS.min(2 * self.size);
                break;
            }
            next = if self.is_pipe { self.rows.try_recv().ok() } else { self.rows.recv().ok() };
        }
        batch
    }

    /// What ended the reading early, if anything did. Call it once the rows have run out.
    pub fn finish(self) -> Result<()> {
        self.reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
