//! Parquet and Feather, both through Arrow.

use std::fs::File;

use arrow_array::{Array, RecordBatchReader, cast::AsArray};
use arrow_cast::display::array_value_to_string;
use arrow_ipc::reader::FileReader;
use clinlab_spec::Result;
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};

use super::{Cell, Column, Format, LARGEST_ROW, Place, Visit, find_all};

const ROWS_AT_ONCE: usize = 256;

fn scalar(array: &dyn Array, row: usize) -> Option<String> {
    match array.as_binary_opt::<i32>() {
        Some(bytes) => String::from_utf8(bytes.value(row).into()).ok(),
        None if array.data_type().is_nested() => None,
        None => array_value_to_string(array, row).ok(),
    }
}

fn cell(array: &dyn Array, row: usize) -> Option<Cell<'static>> {
    let short = array.as_list_opt::<i32>().map(|lists| lists.value(row));
    match short.or_else(|| array.as_list_opt::<i64>().map(|lists| lists.value(row))) {
        Some(lists) if lists.data_type().is_nested() => {
            let inner =
                |item| if let Some(Cell::List(parts)) = cell(&lists, item) { Some(parts) } else { None };
            Some(Cell::Text(
                serde_json::to_string(&(0..lists.len()).map(inner).collect::<Option<Vec<_>>>()?).ok()?.into(),
            ))
        }
        Some(list) => (0..list.len()).map(|item| scalar(&list, item)).collect::<Option<_>>().map(Cell::List),
        None => scalar(array, row).map(|text| Cell::Text(text.into())),
    }
}

fn open(file: File, format: Format, place: &Place, columns: &[Column]) -> Result<Box<dyn RecordBatchReader>> {
    if format == Format::Feather {
        return Ok(Box::new(
            FileReader::try_new_buffered(file, None).map_err(|cause| place.unreadable(cause))?,
        ));
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|cause| place.unreadable(cause))?;
    let fields = reader.schema().fields();
    let is_wanted = |&index: &usize| columns.iter().any(|column| column.is_named(fields[index].name()));
    let wanted = ProjectionMask::roots(reader.parquet_schema(), (0..fields.len()).filter(is_wanted));
    let reader = reader.with_projection(wanted).with_batch_size(ROWS_AT_ONCE).build();
    Ok(Box::new(reader.map_err(|cause| place.unreadable(cause))?))
}

pub(super) fn read<const N: usize>(
    file: File,
    format: Format,
    place: &Place,
    columns: [Column; N],
    visit: Visit<N>,
) -> Result<()> {
    let batches = open(file, format, place, &columns)?;
    let schema = batches.schema();
    let headings: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let (found, mut rows) = (find_all(columns, &headings, place)?, 0);
    for index in columns.iter().zip(found).filter_map(|(column, index)| index.filter(|_| column.holds_codes))
    {
        if schema.field(index).data_type().is_floating() {
            let cause =
                format!("column `{}` holds floats, in which 038.90 and 38.9 are one", headings[index]);
            return Err(place.error(cause, "store the codes as strings"));
        }
    }
    for batch in batches {
        // The library's message may quote a value.
        let batch =
            batch.map_err(|_| place.at(rows + 1, 0).unreadable("the rows from here do not decode"))?;
        for row in 0..batch.num_rows() {
            rows += 1;
            let (place, mut cells) = (place.at(rows, 0), [const { Cell::Absent }; N]);
            for (slot, index) in cells.iter_mut().zip(found).filter_map(|(slot, index)| Some((slot, index?)))
            {
                *slot = match cell(batch.column(index), row) {
                    Some(Cell::Text(text)) if text.len() > LARGEST_ROW => return Err(place.too_large()),
                    Some(cell) => cell,
                    None => {
                        let cause = format!("column `{}` is nested or binary", headings[index]);
                        return Err(place.error(cause, "store strings, or lists of them"));
                    }
                };
            }
            visit(place, cells)?;
        }
    }
    Ok(())
}
