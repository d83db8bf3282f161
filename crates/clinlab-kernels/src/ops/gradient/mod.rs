//! The gradient of one matrix, which for a table holds only the rows that were looked up.

mod cpu;

use std::ops::Add;

use crate::{Matrix, RowMap, gather, path::is_on_cpu};

/// The gradient of one matrix.
#[derive(Clone)]
pub struct Gradient {
    pub(crate) values: Matrix,
    /// Unset, `values` has every row.
    pub(crate) rows: Option<SparseRows>,
    /// A `[1, 1]` factor that is yet to be applied, so that clipping costs no pass of its own.
    pub(crate) scale: Option<Matrix>,
}

#[derive(Clone)]
pub(crate) struct SparseRows {
    /// Distinct, and rising.
    pub held: Vec<usize>,
    all: usize,
}

impl From<Matrix> for Gradient {
    fn from(values: Matrix) -> Self {
        Self { values, rows: None, scale: None }
    }
}

/// An untracked `matrix` times a `[1, 1]` one.
pub(crate) fn scaled(matrix: Matrix, factor: &Matrix) -> Matrix {
    if is_on_cpu(&matrix) { cpu::scale(matrix, factor) } else { matrix * factor.clone() }
}

impl Gradient {
    /// That of a matrix with `all` rows: `values` in the rising rows `held`, and zero elsewhere.
    #[doc(hidden)]
    pub fn of_rows(values: Matrix, held: Vec<usize>, all: usize) -> Self {
        assert!(
            held.len() == values.dims()[0] && held.is_sorted_by(|a, b| a < b) && held.last() < Some(&all)
        );
        Self { values, rows: Some(SparseRows { held, all }), scale: None }
    }

    /// Multiplied by `factor`, which is `[1, 1]`.
    #[must_use]
    #[doc(hidden)]
    pub fn times(self, factor: Matrix) -> Self {
        Self { scale: Some(self.scale.into_iter().fold(factor, |factor, earlier| factor * earlier)), ..self }
    }

    /// With a value for each of its matrix's.
    pub fn dense(self) -> Matrix {
        let (values, rows) = self.settled();
        let Some(SparseRows { held, all }) = rows else { return values };
        let mut places = vec![None; all];
        held.iter().enumerate().for_each(|(place, &row)| places[row] = Some(place));
        gather(values, RowMap::picking(held.len(), places))
    }

    /// The rows that it holds, unless it holds all.
    #[doc(hidden)]
    pub fn held_rows(&self) -> Option<&[usize]> {
        self.rows.as_ref().map(|rows| &rows.held[..])
    }

    /// The values of the rows that it holds.
    #[doc(hidden)]
    pub fn held_values(self) -> Matrix {
        self.settled().0
    }

    pub(crate) fn settled(self) -> (Matrix, Option<SparseRows>) {
        (self.scale.iter().fold(self.values, scaled), self.rows)
    }
}

impl Add for Gradient {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (Some(first), Some(second)) = (&self.rows, &other.rows) else {
            // Tied embeddings have one of each kind.
            if let (None, Some(rows), true) = (&self.rows, other.rows.clone(), is_on_cpu(&self.values)) {
                return cpu::add_rows(self.dense(), other.settled().0, &rows.held).into();
            }
            return (self.dense() + other.dense()).into();
        };
        let mut places: Vec<_> = first.held.iter().chain(&second.held).copied().zip(0..).collect();
        places.sort_unstable();
        let (groups, all) = (places.chunk_by(|a, b| a.0 == b.0), first.all);
        let map =
            RowMap::summing(places.len(), groups.clone().map(|group| group.iter().map(|&(_, place)| place)));
        let values = gather(Matrix::cat(vec![self.settled().0, other.settled().0], 0), map);
        Self::of_rows(values, groups.map(|group| group[0].0).collect(), all)
    }
}
