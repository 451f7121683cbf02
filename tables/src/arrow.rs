//! Maps a struct to a batch of Arrow columns, so that one list of fields defines a table's schema, writer and reader.

use std::collections::BTreeMap;

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_schema::ArrowError;
use jiff::Timestamp;
use rust_decimal::Decimal;
use seismo_model::{CallerSource, CostStatus, Outcome, Routing, Row, SkipReason, Traffic, VerdictKind};

use crate::cells::Stored;

pub trait TableRow: Default {
    /// A batch in the making.
    type Columns;

    fn columns(rows: usize) -> Self::Columns;

    fn append_to(&self, columns: &mut Self::Columns);

    fn finish(columns: Self::Columns) -> RecordBatch;

    fn to_batch(rows: &[Self]) -> RecordBatch {
        let mut columns = Self::columns(rows.len());
        rows.iter().for_each(|row| row.append_to(&mut columns));
        Self::finish(columns)
    }

    /// Fills one row again and again, so that nothing is allocated for each. A column that the batch lacks
    /// keeps its default. That serves projections, and files that were written before the column was added.
    /// A word that only a later release knows is read as the default too.
    fn for_each(batch: &RecordBatch, visit: &mut impl FnMut(&Self)) -> Result<(), ArrowError> {
        let (mut readers, mut row) = (Self::readers(batch)?, Self::default());
        for index in 0..batch.num_rows() {
            for reader in &readers {
                (reader.read)(&mut row, index).ok_or_else(|| unexpected(reader.column))?;
            }
            if index == 0 {
                readers.retain(|reader| !reader.is_constant);
            }
            visit(&row);
        }
        Ok(())
    }

    /// One for each column that the batch has.
    fn readers(batch: &RecordBatch) -> Result<Vec<Reader<Self>>, ArrowError>;

    /// Each column that has such words, with the rows that have them.
    fn unknown_words(batch: &RecordBatch) -> Result<Vec<(&'static str, BooleanArray)>, ArrowError>;
}

/// Takes a struct, a name for its builders, and its fields.
macro_rules! table_row {
    ($name:ident, $columns:ident, { $($field:ident: $kind:ty,)* }) => {
        pub struct $columns {
            $($field: <$kind as $crate::cells::Stored>::Builder,)*
        }

        impl $crate::arrow::TableRow for $name {
            type Columns = $columns;

            fn columns(rows: usize) -> $columns {
                $columns { $($field: <$kind as $crate::cells::Stored>::builder(rows),)* }
            }

            fn append_to(&self, columns: &mut $columns) {
                $($crate::cells::Stored::append(&mut columns.$field, Some(&self.$field));)*
            }

            fn finish(mut columns: $columns) -> arrow_array::RecordBatch {
                use arrow_array::builder::ArrayBuilder;
                arrow_array::RecordBatch::try_from_iter_with_nullable([
                    $((stringify!($field), ArrayBuilder::finish(&mut columns.$field), true),)*
                ])
                .expect("every column has a value for each row")
            }

            fn readers(
                batch: &arrow_array::RecordBatch,
            ) -> Result<Vec<$crate::arrow::Reader<Self>>, arrow_schema::ArrowError> {
                let mut readers = Vec::new();
                $(readers.extend($crate::arrow::reader(batch, stringify!($field), |row: &mut Self| &mut row.$field)?);)*
                Ok(readers)
            }

            fn unknown_words(
                batch: &arrow_array::RecordBatch,
            ) -> Result<Vec<(&'static str, arrow_array::BooleanArray)>, arrow_schema::ArrowError> {
                let mut found = Vec::new();
                $(found.extend($crate::arrow::unknown_words::<$kind>(batch, stringify!($field))?);)*
                Ok(found)
            }
        }
    };
}
pub(crate) use table_row;

seismo_model::invocation_columns!(table_row, Row, RowColumns);

/// Sets one field of a row that holds the batch's previous row, if there is one.
pub struct Reader<R> {
    column: &'static str,
    is_constant: bool,
    read: Box<ReadCell<R>>,
}

/// Gives `None` for a cell that holds something unexpected.
type ReadCell<R> = dyn Fn(&mut R, usize) -> Option<()>;

pub fn reader<R, T: Stored + Default>(
    batch: &RecordBatch,
    column: &'static str,
    field: impl Fn(&mut R) -> &mut T + 'static,
) -> Result<Option<Reader<R>>, ArrowError> {
    let Some(array) = batch.column_by_name(column) else { return Ok(None) };
    let cells = T::cells(array).ok_or_else(|| unexpected(column))?;
    let is_constant =
        array.null_count() == array.len() || (1..array.len()).all(|index| T::repeats(&cells, index));
    let read = move |row: &mut R, index: usize| {
        if index == 0 || !T::repeats(&cells, index) {
            let field = field(row);
            *field = T::read(&cells, index, Some(std::mem::take(field)))
                .or_else(|| T::IS_WORD.then(T::default))?;
        }
        Some(())
    };
    Ok(Some(Reader { column, is_constant, read: Box::new(read) }))
}

pub fn unknown_words<T: Stored>(
    batch: &RecordBatch,
    name: &'static str,
) -> Result<Option<(&'static str, BooleanArray)>, ArrowError> {
    let Some(words) = batch.column_by_name(name).filter(|_| T::IS_WORD) else { return Ok(None) };
    let cells = T::cells(words).ok_or_else(|| unexpected(name))?;
    let is_unknown = |row| words.is_valid(row) && T::read(&cells, row, None).is_none();
    let rows = BooleanArray::from((0..words.len()).map(is_unknown).collect::<Vec<_>>());
    Ok((rows.true_count() > 0).then_some((name, rows)))
}

fn unexpected(name: &str) -> ArrowError {
    ArrowError::SchemaError(format!("unexpected values in column {name}"))
}
