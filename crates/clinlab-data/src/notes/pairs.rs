//! Pairs of terms, each with a rating of how alike they are.

use clinlab_spec::Result;
use clinlab_table::{Column, Table};

use crate::{Example, Layout};

impl Layout {
    pub(super) fn pairs(&self, table: Table) -> Result<Vec<Example>> {
        let given = self.columns.clone().unwrap_or_default();
        let rating = Column::required(&["rating", "mean", "physicians", "label"]).mapped(&given.labels);
        let mut pairs = Vec::new();
        table.read(
            [Column::required(&["term1"]), Column::required(&["term2"]), rating],
            |place, [first, second, rating]| {
                let term = |text: Option<&str>| {
                    let term = text.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
                    Some(term)
                        .filter(|term| !term.is_empty())
                        .ok_or_else(|| place.error("a term is blank", "fill it in, or remove the row"))
                };
                let text = term(first.text("term1", &place)?)?;
                let paired_text = Some(term(second.text("term2", &place)?)?);
                let written = rating.value("rating", &place)?.unwrap_or_default();
                let Some(number) = written.parse().ok().filter(|number: &f64| number.is_finite()) else {
                    return Err(place.error("the rating is not a number", "write one such as 2.5"));
                };
                let example = Example::new((pairs.len() + 1).to_string(), text, Vec::new(), place);
                let mut example = Example { paired_text, number: Some(number), ..example };
                example.metadata.written_number = Some(written.into());
                pairs.push(example);
                Ok(())
            },
        )?;
        Ok(pairs)
    }
}
