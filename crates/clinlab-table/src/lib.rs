//! Streams chosen columns out of JSON, CSV, TSV, Excel, Parquet and Arrow files, compressed or not.

mod column;
mod columnar;
mod delimited;
mod format;
mod heading;
mod json;
mod options;
mod parts;
mod place;
mod quotes;
mod request;
mod rows;
mod settings;
mod table;
mod text;
pub mod time;
mod workbook;

pub use column::{Cell, Column, ColumnName, is_missing};
pub use format::Format;
pub use options::TableOptions;
pub use parts::{is_documentation, table_parts, visible_files};
pub use place::{BadRows, Place};
pub use quotes::Quotes;
pub use request::{ExtraCells, OnBadRow};
pub use settings::SetIn;
pub use table::Table;
pub use text::{
    LARGEST_ROW, decoded, encoding_named, extension, open_bytes, plain_name, read_all_lines, read_file_lines,
    read_json, read_lines, read_list, read_text, read_whole,
};
pub use time::DateOrder;
pub use workbook::sheet_names;
