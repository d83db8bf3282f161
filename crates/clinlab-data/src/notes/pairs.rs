//! Pairs of terms, each with a rating of how alike they are.

use clinlab_spec::Result;

use crate::{
    Example, Layout,
    table::{Column, Table},
};

/// What stands between the two terms in an example's text.
const BETWEEN: char = '\t';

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
                let text = format!(
                    "{}{BETWEEN}{}",
                    term(first.text("term1", &place)?)?,
                    term(second.text("term2", &place)?)?
                );
                let rating =
                    rating.value("rating", &place)?.filter(|text| text.parse().is_ok_and(f64::is_finite));
                let rating = rating
                    .ok_or_else(|| place.error("the rating is not a number", "write one such as 2.5"))?;
                pairs.push(Example::new((pairs.len() + 1).to_string(), text, vec![rating.into()], place));
                Ok(())
            },
        )?;
        Ok(pairs)
    }
}

impl Example {
    /// The two terms and the rating of an example that was read for [`Answer::Rating`](crate::Answer).
    pub fn rated_pair(&self) -> Option<([&str; 2], f64)> {
        Some((self.text.split_once(BETWEEN)?.into(), self.labels.first()?.parse().ok()?))
    }
}
