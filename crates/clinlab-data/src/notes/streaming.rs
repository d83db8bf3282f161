//! Reads notes to predict on one at a time, so that each can be answered as it comes.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use clinlab_runs::{Digest, FlowStep, Observer};
use clinlab_spec::Result;
use clinlab_table::{BadRows, Format, Place};
use foldhash::{HashMap, HashSet};

use super::{
    Layout, RepeatedIds, RepeatedTexts,
    collector::RowStream,
    tidy::{no_whole_row, refuse_repeated_ids},
};
use crate::{Example, ExampleSchema, ids::plain};

/// Where notes are read from.
pub enum NoteInput {
    /// A file or a folder.
    Path(PathBuf),
    /// A pipe that messages call `name`.
    Pipe {
        /// What messages call the pipe.
        name: String,
        /// Its bytes.
        bytes: Box<dyn Read>,
        /// How they are laid out.
        format: Format,
    },
}

/// Does for each row what [`Layout::tidy`] does for all.
struct RowTidier<'a> {
    layout: &'a Layout,
    schema: ExampleSchema,
    stage: FlowStep,
    /// Where each id was first met, by 64 bits of its digest.
    ids: HashMap<[u8; 8], Place>,
    /// The features that some row has had a column for.
    features: HashSet<&'a str>,
}

impl RowTidier<'_> {
    /// The row's example, unless the options leave it out.
    fn tidy(&mut self, mut example: Example) -> Result<Option<Example>> {
        self.stage.count += 1;
        let (id, place) =
            (Digest::bytes_of_parts([plain(&example.id)]).as_chunks().0[0], example.place.clone());
        if let Some(first) = self.ids.get(&id) {
            if self.layout.repeated_ids == Some(RepeatedIds::First) {
                self.stage.exclude("the id repeats", 1);
                return Ok(None);
            }
            let mut repeat = BadRows::default();
            repeat.add(&place, Some(first));
            refuse_repeated_ids(&repeat, &self.layout.table.set_in)?;
        }
        for name in self.layout.features().names() {
            if example.attributes.contains_key(name) {
                self.features.insert(name);
            } else if self.features.contains(name.as_str()) {
                example.attributes.insert(name.clone(), String::new());
            } else {
                let cause = format!("there is no column `{name}`, which the model reads beside the text");
                return Err(example.place.error(cause, "add it, with a blank or null where it is not known"));
            }
        }
        let mut rows = vec![example];
        for exclusion in self.layout.tidy_rows(&mut rows, FlowStep::new("", 1), self.schema)?.excluded {
            self.stage.exclude(&exclusion.reason, exclusion.count);
        }
        // Only now, so that a row which was refused can be corrected and sent again.
        self.ids.insert(id, place);
        Ok(rows.pop())
    }
}

impl Layout {
    /// Whether a later row can change the example of an earlier one, so that all must be read first.
    pub fn combines_rows(&self) -> bool {
        self.as_timeline
            || matches!(self.repeated_ids, Some(RepeatedIds::Merge | RepeatedIds::Join))
            || self.repeated_texts == Some(RepeatedTexts::Merge)
    }

    /// Whether only all the rows at `path` show which features there are, as JSON may leave a missing value out.
    pub fn may_lack_features_at_first(&self, path: &Path) -> bool {
        let format = self.table.format.or(Format::of_path(path));
        !self.features().names().is_empty()
            && (path.is_dir() || matches!(format, Some(Format::Json | Format::JsonLines)))
    }

    /// Gives `sink` each example as it is read, or the error of a bad row, which ends nothing. The layout must not
    /// [combine rows](Layout::combines_rows), and an error from `sink` must not be one of input.
    pub fn stream_examples(
        &self,
        input: NoteInput,
        schema: ExampleSchema,
        observer: &dyn Observer,
        mut sink: impl FnMut(Result<Example>) -> Result<()>,
    ) -> Result<()> {
        let path = match &input {
            NoteInput::Path(path) => path.clone(),
            NoteInput::Pipe { name, .. } => name.into(),
        };
        let stage = FlowStep::of_rows(&path, 0);
        let mut tidier =
            RowTidier { layout: self, schema, stage, ids: HashMap::default(), features: HashSet::default() };
        let stream =
            RowStream::new(|row| row.and_then(|row| tidier.tidy(row)).transpose().map_or(Ok(()), &mut sink));
        let read_whole = match input {
            NoteInput::Path(path) => {
                self.for_notes(&path).file_rows(&path, false, schema, Some(&stream), observer)?
            }
            NoteInput::Pipe { name, bytes, format } => {
                self.pipe_rows(&name, bytes, format, schema, Some(&stream), observer)?
            }
        };
        // Formats that are no tables, such as brat's, give their examples at the end.
        for (number, mut example) in (1usize..).zip(read_whole.examples) {
            if example.has_no_own_id {
                example.id = number.to_string().into();
            }
            stream.send(Ok(example))?;
        }
        drop(stream);
        if tidier.stage.count > 0 && tidier.stage.kept() == 0 {
            return Err(no_whole_row(&path, &tidier.stage));
        }
        tidier.stage.report(observer);
        Ok(())
    }
}
