//! The table as CSV and as Parquet.

use std::{
    io::{self, Write},
    sync::Arc,
};

use parquet::{
    basic::{LogicalType, Repetition, Type as Physical},
    data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::Result,
    file::{
        metadata::KeyValue,
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};
use serde_json::Value;

use super::table::{Column, Kind, Table};
use crate::{file::spell, store::FORMAT};

pub(super) fn write_csv(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let mut line = |cell: &dyn Fn(&Column) -> String| {
        writeln!(out, "{}", table.columns.values().map(cell).collect::<Vec<_>>().join(","))
    };
    line(&|column| csv_text(&column.name))?;
    (0..table.rows).try_for_each(|row| {
        line(&|column| match &column.cells[row] {
            Value::String(text) => csv_text(text),
            other => spell(other),
        })
    })
}

/// A spreadsheet takes a cell that starts like a formula for one, unless an apostrophe comes first.
fn csv_text(text: &str) -> String {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    let text = if is_formula { format!("'{text}") } else { text.to_owned() };
    match text.contains([',', ';', '"', '\t', '\r', '\n']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    }
}

pub(super) fn write_parquet(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&parquet(table).map_err(io::Error::other)?)
}

fn parquet(table: &Table) -> Result<Vec<u8>> {
    let field = |column: &Column| {
        let (physical, logical) = match column.kind() {
            Kind::Truth => (Physical::BOOLEAN, None),
            Kind::Whole => (Physical::INT64, None),
            Kind::Number => (Physical::DOUBLE, None),
            Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let field = Type::primitive_type_builder(&column.name, physical);
        field.with_logical_type(logical).with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = table.columns.values().map(field).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("sweep").with_fields(fields).build()?;
    let version = KeyValue::new("corefield.format".to_owned(), FORMAT.to_string());
    let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![version]));
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into())?;
    let mut group = file.next_row_group()?;
    for column in table.columns.values() {
        let writer = group.next_column()?.expect("the schema has a field for each column");
        match column.kind() {
            Kind::Truth => write_column::<BoolType>(writer, column, Value::as_bool),
            Kind::Whole => write_column::<Int64Type>(writer, column, Value::as_i64),
            Kind::Number => write_column::<DoubleType>(writer, column, Value::as_f64),
            Kind::Text => write_column::<ByteArrayType>(writer, column, |cell| {
                Some(spell(cell).into_bytes().into())
            }),
        }?;
    }
    group.close()?;
    file.into_inner()
}

fn write_column<T: DataType>(
    mut writer: SerializedColumnWriter,
    column: &Column,
    convert: fn(&Value) -> Option<T::T>,
) -> Result<()> {
    let values: Vec<T::T> = column.filled().filter_map(convert).collect();
    let defined: Vec<i16> = column.cells.iter().map(|cell| i16::from(!cell.is_null())).collect();
    writer.typed::<T>().write_batch(&values, Some(&defined), None)?;
    writer.close()
}
