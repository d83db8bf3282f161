//! Reads the number in a cell.

use clinlab_spec::Result;
use clinlab_table::{Cell, Place, is_missing};

/// Beyond this, a product of two sums of squares could overflow.
const LARGEST: f64 = 1e50;

/// The number that `cell` holds, or nothing if the cell is blank or stands for a missing value.
pub fn read_number(cell: &Cell, place: &Place) -> Result<Option<f64>> {
    let text = match cell {
        Cell::Absent => return Ok(None),
        Cell::Text(text) => text.trim(),
        Cell::List(items) | Cell::Numbers(items) if items.len() <= 1 => {
            items.first().map_or("", |item| item.trim())
        }
        _ => {
            return Err(
                place.error("the label holds several values, where the task takes one number", "keep one")
            );
        }
    };
    if is_missing(text) {
        return Ok(None);
    }
    // Word processors and spreadsheets write the minus sign.
    match text.replace('\u{2212}', "-").parse::<f64>() {
        Ok(number) if number.abs() <= LARGEST => Ok(Some(number)),
        Ok(_) => Err(place.error(
            format!("the label is infinite, or over {LARGEST:e} in size"),
            "correct it, or remove the row",
        )),
        Err(_) if text.contains(',') => Err(place.error(
            "the label is not a number: its comma may be a decimal mark, a thousands separator or a \
             separator of values",
            "write one number with a decimal point and no other mark, such as 1234.5",
        )),
        Err(_) => Err(place.error(
            "the label is not a number",
            "write a number such as 3.5, with no unit, or choose a task that predicts classes",
        )),
    }
}
