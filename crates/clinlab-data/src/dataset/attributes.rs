//! The further columns that a data set's features and subgroups read.

use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Resolved, Result};

use super::Dataset;
use crate::{FeatureColumns, FeatureEncoder, Grouping, Prepared, has_column};

impl Dataset {
    /// The columns that the model reads beside the text. A task with no target, such as pretraining, reads none.
    pub fn features(&self) -> FeatureColumns {
        if self.task_schema == self.schema && self.schema.has_target() {
            self.source.layout().features().clone()
        } else {
            FeatureColumns::default()
        }
    }

    /// The further columns that features and subgroups read.
    pub(super) fn attributes(&self) -> Vec<String> {
        let mut names = self.features().names().to_vec();
        let others: Vec<_> =
            self.by.iter().map(Grouping::column).filter(|name| !names.contains(name)).cloned().collect();
        names.extend(others);
        names
    }

    /// Adds the files that only those columns are read from. They bear on training only if features are in them.
    pub fn settle_attributes(&self, resolved: &mut Resolved) {
        let of_features = self.source.attribute_inputs(self.features().names());
        for mut input in self.source.attribute_inputs(&self.attributes()) {
            input.trains = of_features.iter().any(|other| other.name == input.name);
            input.name = format!("data.{}", input.name);
            if input.trains {
                resolved.count_key_as_training(
                    input.name.trim_end_matches(|it: char| it == '.' || it.is_ascii_digit()),
                );
            }
            if resolved.inputs.iter().all(|known| known.name != input.name) {
                resolved.inputs.push(input);
            }
        }
    }

    /// Refuses features and subgroups that the data lacks, or that cannot be read, before any training.
    pub(super) fn check_attributes(&self, data: &Prepared, observer: &dyn Observer) -> Result<()> {
        if let Some(lacking) = self.attributes().iter().find(|name| !has_column(data.corpus.labelled(), name))
        {
            let key = if data.corpus.features.names().contains(lacking) {
                "data.columns.features"
            } else {
                "eval.by"
            };
            return Err(Error::input(format!("the data has no column `{lacking}`"))
                .help(format!("in `{key}`, write the heading that the column has in your own table")));
        }
        if data.corpus.train.is_empty() {
            return Ok(());
        }
        let encoder = FeatureEncoder::fit(&data.corpus.features, &data.corpus.train)?;
        for (name, examples) in data.held_out() {
            if let Some(lacking) =
                data.corpus.features.names().iter().find(|name| !has_column(examples, name))
            {
                return Err(Error::input(format!("`{name}` has no column `{lacking}`, which is a feature"))
                    .help("add it, with a blank where it is not known"));
            }
            examples.iter().try_for_each(|example| encoder.encode(example).map(drop))?;
            for column in self.by.iter().map(Grouping::column).filter(|column| !has_column(examples, column))
            {
                observer.report(Report::Warning(&format!(
                    "{name}: there is no column `{column}`, so those subgroups are not scored"
                )));
            }
        }
        let sets = data.held_out().map(|(_, examples)| examples).chain([&data.corpus.train[..]]);
        sets.flat_map(|examples| self.by.iter().map(|grouping| grouping.groups(examples)))
            .try_for_each(|groups| groups.map(drop))
    }
}
