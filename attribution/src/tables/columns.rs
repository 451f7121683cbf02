//! Maps Rust types to Arrow columns, so that one struct defines a table's schema, writer and reader.

use std::collections::BTreeMap;

use arrow_array::builder::{
    ArrayBuilder, Decimal128Builder, Int64Builder, ListBuilder, MapBuilder, MapFieldNames,
    TimestampMillisecondBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, Decimal128Array, Int64Array, ListArray, MapArray, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use arrow_schema::{ArrowError, DataType, Field};
use jiff::Timestamp;
use rust_decimal::Decimal;
use seismo_ingest::Outcome;
use seismo_sampler::SkipReason;

use super::texts::TextBuilder;
use crate::model::Routing;
use crate::row::{CallerSource, CostStatus, Traffic, VerdictKind};

/// As Parquet's reader spells it, so that a batch read from a file has the schema of one that was built.
pub const ZONE: &str = "UTC";
/// Money is stored in picodollars.
pub const MONEY_SCALE: u32 = 12;
const MONEY_PRECISION: u8 = 24;

pub trait TableRow: Sized {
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
    fn for_each(batch: &RecordBatch, visit: &mut impl FnMut(&Self)) -> Result<(), ArrowError>;
}

macro_rules! table_row {
    ($(#[$doc:meta])* pub struct $name:ident in $columns:ident { $($field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $(pub $field: $kind,)*
        }

        pub struct $columns {
            $($field: <$kind as $crate::tables::columns::Column>::Builder,)*
        }

        impl $crate::tables::columns::TableRow for $name {
            type Columns = $columns;

            fn columns(rows: usize) -> $columns {
                $columns { $($field: <$kind as $crate::tables::columns::Column>::builder(rows),)* }
            }

            fn append_to(&self, columns: &mut $columns) {
                $($crate::tables::columns::Column::append(&mut columns.$field, Some(&self.$field));)*
            }

            fn finish(mut columns: $columns) -> arrow_array::RecordBatch {
                use arrow_array::builder::ArrayBuilder;
                arrow_array::RecordBatch::try_from_iter_with_nullable([
                    $((stringify!($field), ArrayBuilder::finish(&mut columns.$field), true),)*
                ])
                .expect("every column has a value for each row")
            }

            fn for_each(
                batch: &arrow_array::RecordBatch,
                visit: &mut impl FnMut(&Self),
            ) -> Result<(), arrow_schema::ArrowError> {
                use $crate::tables::columns::{Column, column, unexpected};
                $(let $field = column::<$kind>(batch, stringify!($field))?;)*
                let mut row = Self::default();
                for index in 0..batch.num_rows() {
                    $(if let Some(array) = $field {
                        let spare = Some(std::mem::take(&mut row.$field));
                        row.$field = <$kind>::read(array, index, spare).ok_or_else(|| unexpected(stringify!($field)))?;
                    })*
                    visit(&row);
                }
                Ok(())
            }
        }
    };
}
pub(crate) use table_row;

pub fn column<'a, T: Column>(batch: &'a RecordBatch, name: &str) -> Result<Option<&'a T::Array>, ArrowError> {
    let array = batch.column_by_name(name);
    array.map(|array| array.as_any().downcast_ref().ok_or_else(|| unexpected(name))).transpose()
}

pub fn unexpected(name: &str) -> ArrowError {
    ArrowError::SchemaError(format!("unexpected values in column {name}"))
}

pub trait Column: Sized + 'static {
    type Array: Array + 'static;
    type Builder: ArrayBuilder;

    fn builder(rows: usize) -> Self::Builder;

    fn append(builder: &mut Self::Builder, value: Option<&Self>);

    /// `None` if the array holds something else there. `spare` is an old value whose memory may be used.
    fn read(array: &Self::Array, index: usize, spare: Option<Self>) -> Option<Self>;
}

impl<T: Column> Column for Option<T> {
    type Array = T::Array;
    type Builder = T::Builder;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        T::append(builder, value.and_then(Option::as_ref))
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, spare: Option<Self>) -> Option<Self> {
        if array.is_null(index) { Some(None) } else { T::read(array, index, spare.flatten()).map(Some) }
    }
}

impl Column for String {
    type Array = StringArray;
    type Builder = TextBuilder;

    fn builder(rows: usize) -> Self::Builder {
        TextBuilder::with_capacity(rows)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        builder.append(value.map(String::as_str))
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, spare: Option<Self>) -> Option<Self> {
        let mut text = spare.unwrap_or_default();
        array.value(index).clone_into(&mut text);
        Some(text)
    }
}

impl Column for i64 {
    type Array = Int64Array;
    type Builder = Int64Builder;

    fn builder(rows: usize) -> Self::Builder {
        Int64Builder::with_capacity(rows)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        builder.append_option(value.copied())
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
        Some(array.value(index))
    }
}

impl Column for Timestamp {
    type Array = TimestampMillisecondArray;
    type Builder = TimestampMillisecondBuilder;

    fn builder(rows: usize) -> Self::Builder {
        TimestampMillisecondBuilder::with_capacity(rows).with_timezone(ZONE)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        builder.append_option(value.map(|at| at.as_millisecond()))
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
        Self::from_millisecond(array.value(index)).ok()
    }
}

impl Column for Decimal {
    type Array = Decimal128Array;
    type Builder = Decimal128Builder;

    fn builder(rows: usize) -> Self::Builder {
        Decimal128Builder::with_capacity(rows)
            .with_data_type(DataType::Decimal128(MONEY_PRECISION, MONEY_SCALE as i8))
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        let amount = value.map(|amount| amount.round_dp(MONEY_SCALE));
        builder
            .append_option(amount.map(|amount| amount.mantissa() * 10i128.pow(MONEY_SCALE - amount.scale())))
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
        Self::try_from_i128_with_scale(array.value(index), array.scale().try_into().ok()?).ok()
    }
}

impl Column for Vec<String> {
    type Array = ListArray;
    type Builder = ListBuilder<TextBuilder>;

    fn builder(rows: usize) -> Self::Builder {
        let items = String::builder(0);
        let field = Field::new("element", items.finish_cloned().data_type().clone(), true);
        ListBuilder::with_capacity(items, rows).with_field(field)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        value.into_iter().flatten().for_each(|item| builder.values().append(Some(item)));
        builder.append(value.is_some())
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
        let items = array.values().as_string_opt()?;
        span(array.value_offsets(), index).map(|item| String::read(items, item, None)).collect()
    }
}

fn span(offsets: &[i32], index: usize) -> std::ops::Range<usize> {
    offsets[index] as usize..offsets[index + 1] as usize
}

/// An empty map is stored as NULL.
macro_rules! map_columns {
    ($($value:ty),*) => {$(
        impl Column for BTreeMap<String, $value> {
            type Array = MapArray;
            type Builder = MapBuilder<TextBuilder, <$value as Column>::Builder>;

            fn builder(rows: usize) -> Self::Builder {
                // Parquet's standard names, which Athena expects.
                let names = MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
                MapBuilder::with_capacity(Some(names), String::builder(0), <$value>::builder(0), rows)
            }

            #[inline]
            fn append(builder: &mut Self::Builder, value: Option<&Self>) {
                for (key, value) in value.into_iter().flatten() {
                    builder.keys().append(Some(key));
                    Column::append(builder.values(), Some(value));
                }
                builder.append(value.is_some_and(|map| !map.is_empty())).expect("each key was given a value");
            }

            #[inline]
            fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
                let (keys, values) = (array.keys().as_string_opt()?, array.values().as_any().downcast_ref()?);
                let entry = |entry| String::read(keys, entry, None).zip(<$value>::read(values, entry, None));
                span(array.value_offsets(), index).map(entry).collect()
            }
        }
    )*};
}
map_columns!(String, i64);

macro_rules! word_columns {
    ($($kind:ty),*) => {$(
        impl Column for $kind {
            type Array = StringArray;
            type Builder = TextBuilder;

            fn builder(rows: usize) -> Self::Builder {
                String::builder(rows)
            }

            #[inline]
            fn append(builder: &mut Self::Builder, value: Option<&Self>) {
                builder.append(value.map(<&str>::from))
            }

            #[inline]
            fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
                array.value(index).parse().ok()
            }
        }
    )*};
}
word_columns!(CallerSource, CostStatus, Outcome, Routing, SkipReason, Traffic, VerdictKind);
