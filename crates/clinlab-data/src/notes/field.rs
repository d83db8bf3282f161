//! A field of an example that a table holds in one column, or in several.

use clinlab_spec::{Result, one_of};
use clinlab_table::{Cell, Column, ColumnName, Place};

use super::ColumnNames;

/// The columns in which a field may be.
pub(super) struct Field<'a> {
    /// The column of the whole field.
    whole: Column<'a>,
    /// The columns of its parts, which come first if a table has them all.
    parts: Vec<Column<'a>>,
    part_names: &'a [ColumnName],
    is_required: bool,
}

/// A row's cells of one field.
pub(super) enum FieldCells<'a> {
    Whole(Cell<'a>),
    /// Each with the name of its column.
    Parts(Vec<(String, Cell<'a>)>),
}

impl<'a> Field<'a> {
    /// A field that is not read.
    pub const NONE: Self =
        Self { whole: Column::optional(&[]), parts: Vec::new(), part_names: &[], is_required: false };

    /// The field that is in the `usual` column, unless a file's own options have `given` others, or a model's training
    /// data makes others `likely`.
    pub fn new(usual: Column<'a>, given: Option<&'a ColumnNames>, likely: Option<&'a ColumnNames>) -> Self {
        let part = |name| usual.of_anything().mapped(Some(name));
        let (whole, parts, part_names) = match (given, likely) {
            (Some(ColumnNames::One(name)), _) => (usual.mapped(Some(name)), Vec::new(), &[][..]),
            (Some(ColumnNames::Several(names)), _) => {
                (Self::NONE.whole, names.iter().map(part).collect(), &names[..])
            }
            (None, Some(ColumnNames::One(name))) => (usual.preferring(Some(name)), Vec::new(), &[][..]),
            (None, Some(ColumnNames::Several(names))) => {
                (usual.or_absent(), names.iter().map(|name| part(name).or_absent()).collect(), &names[..])
            }
            (None, None) => (usual, Vec::new(), &[][..]),
        };
        Self { whole, parts, part_names, is_required: usual.is_required() }
    }

    /// The columns to ask a table for.
    pub fn columns(&self) -> impl Iterator<Item = Column<'a>> + '_ {
        self.parts.iter().copied().chain([self.whole])
    }

    pub fn is_named(&self, heading: &str) -> bool {
        self.columns().any(|column| column.is_named(heading))
    }

    /// Takes the cells of [`Self::columns`] from the front of a row's.
    pub fn take<'c>(
        &self,
        cells: &mut impl Iterator<Item = Cell<'c>>,
        place: &Place,
    ) -> Result<FieldCells<'c>> {
        let parts: Vec<_> = self.part_names.iter().map(ToString::to_string).zip(cells.by_ref()).collect();
        let whole = cells.next().unwrap_or(Cell::Absent);
        match parts.iter().find(|(_, cell)| *cell == Cell::Absent) {
            None if !parts.is_empty() => Ok(FieldCells::Parts(parts)),
            Some((missing, _)) if whole == Cell::Absent && self.is_required => {
                let all = one_of(self.part_names.iter().map(ToString::to_string));
                let cause = format!(
                    "there is no column `{missing}`, but none of the columns {all} was missing from the training data"
                );
                Err(place.error(cause, "add the column, even if it is blank"))
            }
            _ => Ok(FieldCells::Whole(whole)),
        }
    }
}

impl<'a> FieldCells<'a> {
    pub fn into_cells(self) -> Vec<Cell<'a>> {
        match self {
            Self::Whole(cell) => vec![cell],
            Self::Parts(parts) => parts.into_iter().map(|(_, cell)| cell).collect(),
        }
    }

    /// Whether the field's columns are there, and all are blank.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Whole(cell) => cell.is_blank(),
            Self::Parts(parts) => parts.iter().all(|(_, cell)| cell.is_blank()),
        }
    }

    /// The field as one text. Parts that are blank are passed over, and a list among them gives a part for each item.
    pub fn text(&self, separator: &str, place: &Place) -> Result<String> {
        let parts = match self {
            Self::Whole(Cell::List(_)) => {
                let help = "write one string there; to join its items, give the column as a list of one, such as [\"text\"]";
                return Err(place.error("column `text` is not valid text, but a list", help));
            }
            Self::Whole(cell) => return Ok(cell.text("text", place)?.unwrap_or_default().into()),
            Self::Parts(parts) => parts,
        };
        let mut texts: Vec<&str> = Vec::new();
        for (name, cell) in parts {
            match cell {
                Cell::List(items) => texts.extend(items.iter().map(String::as_str)),
                cell => texts.extend(cell.text(name, place)?),
            }
        }
        texts.retain(|text| !text.trim().is_empty());
        Ok(texts.join(separator))
    }
}
