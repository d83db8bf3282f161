//! Parquet, and Arrow's files and streams.

use std::{
    fs::File,
    io::{Read, Seek},
};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader, cast::AsArray};
use arrow_cast::{cast, display::array_value_to_string};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use clinlab_spec::Result;
use encoding_rs::{Encoding, UTF_8};
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};
use serde_json::Value;

use crate::{
    Cell, Format, LARGEST_ROW,
    request::{Positions, Request, Visit},
};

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

fn open_arrow(mut file: File) -> Result<Box<dyn RecordBatchReader>, ArrowError> {
    // Both forms go by one extension, and only a file begins with this.
    let mut magic = [0; 6];
    file.read_exact(&mut magic).and_then(|()| file.rewind())?;
    Ok(match &magic {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(file, None)?),
        _ => Box::new(StreamReader::try_new_buffered(file, None)?),
    })
}

/// The columns of one file, followed by those that its folders' names give.
struct ColumnSet<'a> {
    schema: SchemaRef,
    constants: &'a [(String, String)],
    positions: Positions,
    /// The file's columns that each batch holds, in order.
    loaded: Vec<usize>,
}

impl<'a> ColumnSet<'a> {
    fn new(schema: SchemaRef, constants: &'a [(String, String)], request: &Request) -> Result<Self> {
        let stored = schema.fields().iter().map(|field| field.name());
        let constants =
            if constants.iter().any(|(name, _)| schema.index_of(name).is_ok()) { &[] } else { constants };
        let headings: Vec<_> = stored.chain(constants.iter().map(|(name, _)| name)).collect();
        let positions = request.positions(&headings, request.file)?;
        Ok(Self { loaded: (0..schema.fields().len()).collect(), schema, constants, positions })
    }

    fn heading(&self, index: usize) -> &str {
        let fields = self.schema.fields();
        fields.get(index).map_or_else(|| &self.constants[index - fields.len()].0, |field| field.name())
    }

    fn value_type(&self, index: usize) -> &DataType {
        self.schema.fields().get(index).map_or(&DataType::Utf8, |field| value_type(field.data_type()))
    }

    fn cell(
        &self,
        batch: &RecordBatch,
        index: usize,
        row: usize,
        encoding: &'static Encoding,
    ) -> Option<Cell<'a>> {
        match self.loaded.binary_search(&index) {
            Ok(loaded) => cell(batch.column(loaded), row, encoding),
            Err(_) => Some(Cell::Text(self.constants[index - self.schema.fields().len()].1.as_str().into())),
        }
    }
}

fn open<'a>(
    file: File,
    format: Format,
    request: &Request,
    constants: &'a [(String, String)],
) -> Result<(Box<dyn RecordBatchReader>, ColumnSet<'a>)> {
    let place = request.file;
    if format != Format::Parquet {
        let reader = open_arrow(file).map_err(|cause| place.unreadable(cause))?;
        let columns = ColumnSet::new(reader.schema(), constants, request)?;
        return Ok((reader, columns));
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|cause| place.unreadable(cause))?;
    let mut columns = ColumnSet::new(reader.schema().clone(), constants, request)?;
    let Positions { columns: named, extra } = &columns.positions;
    columns.loaded.retain(|index| named.contains(&Some(*index)) || extra.contains(index));
    let wanted = ProjectionMask::roots(reader.parquet_schema(), columns.loaded.iter().copied());
    let reader = reader.with_projection(wanted).with_batch_size(ROWS_AT_ONCE).build();
    Ok((Box::new(reader.map_err(|cause| place.unreadable(cause))?), columns))
}

fn size(cell: &Cell) -> usize {
    match cell {
        Cell::Text(text) => text.len(),
        Cell::List(items) | Cell::Numbers(items) => items.iter().map(|item| item.len() + 1).sum(),
        Cell::Absent | Cell::Nested(_) => 0,
    }
}

pub(crate) fn read(
    file: File,
    format: Format,
    request: &Request,
    constants: &[(String, String)],
    visit: Visit,
) -> Result<()> {
    let (batches, columns) = open(file, format, request, constants)?;
    let (file, encoding) = (request.file, request.encoding.unwrap_or(UTF_8));
    let requested = || request.columns.iter().zip(columns.positions.columns.iter().copied());
    for (column, index) in requested() {
        if let Some(index) =
            index.filter(|&index| column.holds_codes && columns.value_type(index).is_floating())
        {
            let cause = format!(
                "column `{}` holds floats, which cannot tell the codes 038.90 and 38.9 apart",
                columns.heading(index)
            );
            return Err(file.error(cause, "store the codes as strings"));
        }
    }
    let mut rows = 0;
    for batch in batches {
        // The library's message may quote a value.
        let batch =
            batch.map_err(|_| file.at(rows + 1, 0).unreadable("the rows from here on cannot be decoded"))?;
        for row in 0..batch.num_rows() {
            rows += 1;
            let (place, mut cells) = (file.at(rows, 0), Vec::with_capacity(request.columns.len()));
            for (column, index) in requested() {
                let Some(index) = index else {
                    cells.push(Cell::Absent);
                    continue;
                };
                let cell = columns.cell(&batch, index, row, encoding).ok_or_else(|| {
                    let (heading, encoding) = (columns.heading(index), encoding.name());
                    let cause = format!("column `{heading}` is nested, or its bytes are not {encoding}");
                    let (remedy, case) = ("store strings or lists of them", "for bytes in another encoding");
                    place.error(cause, request.options.set_in.or_set(remedy, case, "encoding", "\"NAME\""))
                })?;
                let is_numeric = column.holds_labels && columns.value_type(index).is_numeric();
                cells.push(if is_numeric { cell.into_numbers() } else { cell });
            }
            if cells.iter().map(size).sum::<usize>() > LARGEST_ROW {
                return Err(place.too_large());
            }
            let extra = |&index: &usize| {
                (
                    columns.heading(index),
                    columns.cell(&batch, index, row, encoding).unwrap_or(Cell::Nested("")),
                )
            };
            visit(place, cells, &columns.positions.extra.iter().map(extra).collect::<Vec<_>>())?;
        }
    }
    Ok(())
}
