//! Parquet and Feather, both through Arrow.

use std::fs::File;

use arrow_array::{Array, ArrayRef, RecordBatchReader, cast::AsArray};
use arrow_cast::{cast, display::array_value_to_string};
use arrow_ipc::reader::FileReader;
use arrow_schema::DataType;
use clinlab_spec::Result;
use encoding_rs::{Encoding, UTF_8};
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};
use serde_json::Value;

use crate::{Cell, ColumnRequest, Format, LARGEST_ROW, Visit, find_all, find_extra};

const ROWS_AT_ONCE: usize = 256;

/// The type of the values inside any lists and dictionaries.
fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => value_type(item.data_type()),
        other => other,
    }
}

fn list_at(array: &dyn Array, row: usize) -> Option<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => Some(array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(array.as_list::<i64>().value(row)),
        DataType::ListView(_) => Some(array.as_list_view::<i32>().value(row)),
        DataType::LargeListView(_) => Some(array.as_list_view::<i64>().value(row)),
        DataType::FixedSizeList(..) => Some(array.as_fixed_size_list().value(row)),
        _ => None,
    }
}

/// One value as text. Arrow would print bytes as hexadecimal, so they are decoded here.
fn scalar(array: &dyn Array, row: usize, encoding: &'static Encoding) -> Option<String> {
    let decode =
        |bytes| encoding.decode_without_bom_handling_and_without_replacement(bytes).map(String::from);
    match array.data_type() {
        _ if array.is_null(row) => Some(String::new()),
        DataType::Dictionary(_, values) => scalar(&cast(&array.slice(row, 1), values).ok()?, 0, encoding),
        DataType::Binary => decode(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => decode(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => decode(array.as_binary_view().value(row)),
        // Bytes of a fixed size that are no text are an id, such as a UUID.
        DataType::FixedSizeBinary(_) => {
            decode(array.as_fixed_size_binary().value(row)).or_else(|| array_value_to_string(array, row).ok())
        }
        other if other.is_nested() => None,
        _ => array_value_to_string(array, row).ok(),
    }
}

/// One value as JSON, with every scalar as a string.
fn json(array: &dyn Array, row: usize, encoding: &'static Encoding) -> Option<Value> {
    if array.is_null(row) {
        return Some(Value::Null);
    }
    if let Some(list) = list_at(array, row) {
        return (0..list.len()).map(|item| json(&list, item, encoding)).collect();
    }
    let Some(record) = array.as_struct_opt() else { return scalar(array, row, encoding).map(Value::from) };
    let fields = record.column_names().into_iter().zip(record.columns());
    fields.map(|(name, values)| Some((name, json(values, row, encoding)?))).collect()
}

fn cell(array: &dyn Array, row: usize, encoding: &'static Encoding) -> Option<Cell<'static>> {
    let items = |list: &dyn Array| -> Option<Vec<String>> {
        (0..list.len()).map(|item| scalar(list, item, encoding)).collect()
    };
    match list_at(array, row) {
        Some(list) if matches!(list.data_type(), DataType::Struct(_)) => {
            Some(Cell::Text(json(array, row, encoding)?.to_string().into()))
        }
        Some(lists) if lists.data_type().is_nested() => {
            let lists: Option<Vec<_>> = (0..lists.len()).map(|item| items(&list_at(&lists, item)?)).collect();
            Some(Cell::Text(serde_json::to_string(&lists?).ok()?.into()))
        }
        Some(list) => items(&list).map(Cell::List),
        None => scalar(array, row, encoding).map(|text| Cell::Text(text.into())),
    }
}

fn open<const N: usize>(
    file: File,
    format: Format,
    request: &ColumnRequest<N>,
) -> Result<Box<dyn RecordBatchReader>> {
    let ColumnRequest { file: place, columns, is_extra, .. } = request;
    if format == Format::Feather {
        return Ok(Box::new(
            FileReader::try_new_buffered(file, None).map_err(|cause| place.unreadable(cause))?,
        ));
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|cause| place.unreadable(cause))?;
    let fields = reader.schema().fields();
    let is_wanted = |&index: &usize| {
        let heading = fields[index].name();
        is_extra(heading) || columns.iter().any(|column| column.is_named(heading))
    };
    let wanted = ProjectionMask::roots(reader.parquet_schema(), (0..fields.len()).filter(is_wanted));
    let reader = reader.with_projection(wanted).with_batch_size(ROWS_AT_ONCE).build();
    Ok(Box::new(reader.map_err(|cause| place.unreadable(cause))?))
}

pub(crate) fn read<const N: usize>(
    file: File,
    format: Format,
    request: ColumnRequest<N>,
    visit: Visit<N>,
) -> Result<()> {
    let batches = open(file, format, &request)?;
    let ColumnRequest { file: place, columns, is_extra, encoding, .. } = request;
    let (schema, encoding) = (batches.schema(), encoding.unwrap_or(UTF_8));
    let headings: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let (found, extra) = (find_all(columns, &headings, place)?, find_extra(is_extra, &headings));
    let mut holds_numeric_labels = [false; N];
    for (slot, column) in columns.iter().enumerate() {
        let Some(index) = found[slot] else { continue };
        let values = value_type(schema.field(index).data_type());
        if column.holds_codes && values.is_floating() {
            let cause =
                format!("column `{}` holds floats, in which 038.90 and 38.9 are one", headings[index]);
            return Err(place.error(cause, "store the codes as strings"));
        }
        holds_numeric_labels[slot] = column.holds_labels && values.is_numeric();
    }
    let mut rows = 0;
    for batch in batches {
        // The library's message may quote a value.
        let batch =
            batch.map_err(|_| place.at(rows + 1, 0).unreadable("the rows from here do not decode"))?;
        for row in 0..batch.num_rows() {
            rows += 1;
            let (place, mut cells) = (place.at(rows, 0), [const { Cell::Absent }; N]);
            let read = |index: usize| cell(batch.column(index), row, encoding);
            for (slot, index) in found.into_iter().enumerate() {
                let Some(index) = index else { continue };
                cells[slot] = match read(index) {
                    Some(Cell::Text(text)) if text.len() > LARGEST_ROW => return Err(place.too_large()),
                    Some(cell) if holds_numeric_labels[slot] => cell.into_numbers(),
                    Some(cell) => cell,
                    None => {
                        let (heading, encoding) = (headings[index], encoding.name());
                        let cause = format!("column `{heading}` is nested, or its bytes are not {encoding}");
                        let help = "store strings or lists of them, or name the bytes' `encoding`";
                        return Err(place.error(cause, help));
                    }
                };
            }
            let extra: Vec<_> = extra
                .iter()
                .map(|&index| (headings[index], read(index).unwrap_or(Cell::Nested(""))))
                .collect();
            visit(place, cells, &extra)?;
        }
    }
    Ok(())
}
