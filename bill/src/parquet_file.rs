//! Streams the lines of a Parquet export, decoding only the columns that are read.

use std::borrow::Cow;
use std::fs::File;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, MapArray, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use crate::columns::{Cells, Field, Header, NOT_A_BILL};
use crate::statement::FileSums;

const BATCH_ROWS: usize = 4096;
const DAMAGED: &str = "it is damaged or cut short";

/// The Parquet library panics on some damage, and a bill has no checksum to catch that first.
pub fn read(file: File) -> Result<FileSums> {
    seismo_model::catch_quietly(|| read_unguarded(file)).context(DAMAGED)?
}

fn read_unguarded(file: File) -> Result<FileSums> {
    // Without the writer's own hints, all text has one type.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).context(DAMAGED)?;
    let schema = builder.schema().clone();
    let header = Header::find(schema.fields().iter().map(|column| column.name())).context(NOT_A_BILL)?;
    header.require_all()?;
    let wanted = ProjectionMask::roots(builder.parquet_schema(), header.fields().map(|(_, place)| place));

    let mut reading = FileSums::new(false);
    let mut number = 0;
    for batch in builder.with_projection(wanted).with_batch_size(BATCH_ROWS).build().context(DAMAGED)? {
        let batch = batch.context(DAMAGED)?;
        let mut columns = Vec::new();
        for (field, place) in header.fields() {
            columns.resize(field as usize, None);
            columns.push(column(&batch, schema.field(place).name())?);
        }
        for row in 0..batch.num_rows() {
            number += 1;
            reading.add(&header, &Line { columns: &columns, row }, number);
        }
    }
    Ok(reading)
}

fn column(batch: &RecordBatch, name: &str) -> Result<Option<ArrayRef>> {
    let Some(column) = batch.column_by_name(name) else { return Ok(None) };
    Ok(Some(match column.data_type() {
        // Every export is in UTC, and printing a named zone would need a database of them.
        DataType::Timestamp(..) => cast(column, &DataType::Timestamp(TimeUnit::Second, None))?,
        DataType::Binary => cast(column, &DataType::Utf8)?,
        _ => column.clone(),
    }))
}

struct Line<'a> {
    /// By field.
    columns: &'a [Option<ArrayRef>],
    row: usize,
}

impl Cells for Line<'_> {
    fn get(&self, field: Field) -> Cow<'_, str> {
        let Some(Some(column)) = self.columns.get(field as usize) else { return "".into() };
        if column.is_null(self.row) {
            "".into()
        } else if let Some(texts) = column.as_string_opt::<i32>() {
            texts.value(self.row).trim().into()
        } else if let Some(map) = column.as_map_opt().filter(|_| field == Field::Product) {
            product_name(map, self.row).unwrap_or_default().into()
        } else {
            array_value_to_string(column, self.row).unwrap_or_default().into()
        }
    }
}

/// The one entry that is read from CUR 2.0's `product`.
fn product_name(map: &MapArray, row: usize) -> Option<&str> {
    let keys = map.keys().as_string_opt::<i32>()?;
    let values = map.values().as_string_opt::<i32>()?;
    let mut entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
    entries.find(|&entry| keys.value(entry) == "product_name").map(|entry| values.value(entry))
}
