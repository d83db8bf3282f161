//! Pairs of terms, each with a rating of how alike they are.

use clinlab_spec::Result;
use clinlab_table::{Column, ColumnName, Table};

use crate::{ColumnNames, Example, Layout};

const FIRST: Column = Column::required(&["term1", "term_1", "word1", "word_1"]).listed_in("columns.text");
const SECOND: Column = Column::required(&["term2", "term_2", "word2", "word_2"]).listed_in("columns.text");
const RATING: Column = Column::required(&["rating", "mean", "physicians", "label"])
    .or_matching(|heading| {
        ["score", "similarity", "relatedness"].contains(&heading.trim().to_lowercase().as_str())
    })
    .with_key("columns.labels");

impl Layout {
    pub(super) fn pairs(&self, table: Table) -> Result<Vec<Example>> {
        let given = self.columns.clone().unwrap_or_default();
        let numbers = [1, 2, 3].map(ColumnName::Number);
        let numbered = |index: usize| Some(&numbers[index]).filter(|_| !self.table.has_header());
        let terms = match given.text.as_ref().map(ColumnNames::all) {
            None => [None, None],
            Some([first, second]) => [Some(first), Some(second)],
            Some(_) => {
                let help = self.or_set(
                    "remove `columns.text`",
                    "to name both",
                    "columns.text",
                    r#"["NAME", "NAME"]"#,
                );
                return Err(table
                    .place
                    .error("a pair has two terms, and `columns.text` does not name two columns", help));
            }
        };
        let rating = match &given.labels {
            Some(ColumnNames::Several(_)) => {
                return Err(table
                    .place
                    .error("a pair has one rating", "name one column as `columns.labels`"));
            }
            named => named.as_ref().map(|names| &names.all()[0]),
        };
        let columns = [(FIRST, terms[0]), (SECOND, terms[1]), (RATING, rating)];
        let mut pairs = Vec::new();
        table.read(
            std::array::from_fn(|index| {
                columns[index].0.mapped(columns[index].1).preferring(numbered(index))
            }),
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
                    return Err(place.error("the rating is not a number", "write a number such as 2.5"));
                };
                let mut example = Example::new((pairs.len() + 1).to_string(), text, Vec::new(), place);
                (example.paired_text, example.number) = (paired_text, Some(number));
                example.metadata.written_number = Some(written.into());
                example.has_no_own_id = true;
                pairs.push(example);
                Ok(())
            },
        )?;
        Ok(pairs)
    }
}
