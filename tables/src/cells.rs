//! Maps the Rust type of each cell to an Arrow column.

use std::collections::BTreeMap;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder, ListBuilder, MapBuilder,
    MapFieldNames, StringDictionaryBuilder, TimestampMillisecondBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, MapArray,
    StringArray, TimestampMillisecondArray,
};
use arrow_schema::{DataType, Field, TimeUnit};
use jiff::Timestamp;
use rust_decimal::Decimal;
use seismo_model::{
    CallerSource, CostStatus, MONEY_SCALE, Outcome, Routing, SkipReason, Traffic, VerdictKind,
};

/// As Parquet's reader spells it, so that a batch read from a file has the schema of one that was built.
pub const ZONE: &str = "UTC";
const MONEY_PRECISION: u8 = 24;

/// Most columns repeat a few labels, so each is held once, and Parquet's writer looks it up once for a batch.
type TextBuilder = StringDictionaryBuilder<UInt32Type>;

/// From a column that was built here, or read from a file. `None` if it holds no texts.
pub fn text_at(column: &ArrayRef, row: usize) -> Option<&str> {
    match column.as_dictionary_opt::<UInt32Type>() {
        Some(built) => Some(built.values().as_string_opt::<i32>()?.value(built.key(row)?)),
        None => Some(column.as_string_opt::<i32>()?.value(row)),
    }
}

pub trait Stored: Sized + 'static {
    type Array: Array + Clone + 'static;
    type Builder: ArrayBuilder;
    /// The type of `Array`, where a column of another type may be converted to it.
    const CAST_TO: Option<DataType> = None;
    /// Whether it is one of a few words, to which a later release may add.
    const IS_WORD: bool = false;

    fn builder(rows: usize) -> Self::Builder;

    fn append(builder: &mut Self::Builder, value: Option<&Self>);

    /// `None` if the array holds something else there. `spare` is an old value whose memory may be used.
    fn read(array: &Self::Array, index: usize, spare: Option<Self>) -> Option<Self>;
}

impl<T: Stored> Stored for Option<T> {
    type Array = T::Array;
    type Builder = T::Builder;
    const CAST_TO: Option<DataType> = T::CAST_TO;
    const IS_WORD: bool = T::IS_WORD;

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

impl Stored for String {
    type Array = StringArray;
    type Builder = TextBuilder;
    const CAST_TO: Option<DataType> = Some(DataType::Utf8);

    fn builder(rows: usize) -> Self::Builder {
        TextBuilder::with_capacity(rows, 0, 0)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        builder.append_option(value)
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, spare: Option<Self>) -> Option<Self> {
        let mut text = spare.unwrap_or_default();
        array.value(index).clone_into(&mut text);
        Some(text)
    }
}

macro_rules! plain_columns {
    ($($kind:ty: $array:ty, $builder:ty, $type:ident;)*) => {$(
        impl Stored for $kind {
            type Array = $array;
            type Builder = $builder;
            const CAST_TO: Option<DataType> = Some(DataType::$type);

            fn builder(rows: usize) -> Self::Builder {
                <$builder>::with_capacity(rows)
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
    )*};
}

plain_columns! {
    bool: BooleanArray, BooleanBuilder, Boolean;
    i64: Int64Array, Int64Builder, Int64;
    f64: Float64Array, Float64Builder, Float64;
}

impl Stored for Timestamp {
    type Array = TimestampMillisecondArray;
    type Builder = TimestampMillisecondBuilder;
    const CAST_TO: Option<DataType> = Some(DataType::Timestamp(TimeUnit::Millisecond, None));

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

impl Stored for Decimal {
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

impl Stored for Vec<String> {
    type Array = ListArray;
    type Builder = ListBuilder<TextBuilder>;

    fn builder(rows: usize) -> Self::Builder {
        let items = String::builder(0);
        let field = Field::new("element", items.finish_cloned().data_type().clone(), true);
        ListBuilder::with_capacity(items, rows).with_field(field)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        value.into_iter().flatten().for_each(|item| builder.values().append_value(item));
        builder.append(value.is_some())
    }

    #[inline]
    fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
        span(array.value_offsets(), index)
            .map(|item| text_at(array.values(), item).map(String::from))
            .collect()
    }
}

fn number_at(column: &ArrayRef, row: usize) -> Option<i64> {
    Some(column.as_primitive_opt::<Int64Type>()?.value(row))
}

fn span(offsets: &[i32], index: usize) -> std::ops::Range<usize> {
    offsets[index] as usize..offsets[index + 1] as usize
}

/// An empty map is stored as NULL.
macro_rules! map_columns {
    ($($value:ty: $read:expr;)*) => {$(
        impl Stored for BTreeMap<String, $value> {
            type Array = MapArray;
            type Builder = MapBuilder<TextBuilder, <$value as Stored>::Builder>;

            fn builder(rows: usize) -> Self::Builder {
                // Parquet's standard names, which Athena expects.
                let names = MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
                MapBuilder::with_capacity(Some(names), String::builder(0), <$value>::builder(0), rows)
            }

            #[inline]
            fn append(builder: &mut Self::Builder, value: Option<&Self>) {
                for (key, value) in value.into_iter().flatten() {
                    builder.keys().append_value(key);
                    Stored::append(builder.values(), Some(value));
                }
                builder.append(value.is_some_and(|map| !map.is_empty())).expect("each key was given a value");
            }

            #[inline]
            fn read(array: &Self::Array, index: usize, spare: Option<Self>) -> Option<Self> {
                let (entries, mut map) = (span(array.value_offsets(), index), spare.unwrap_or_default());
                let (key, value) = (|entry| text_at(array.keys(), entry), |entry| $read(array.values(), entry));
                // Most rows have the keys of the row before, and then nothing is allocated.
                if !map.keys().map(|known| Some(known.as_str())).eq(entries.clone().map(key)) {
                    return entries.map(|entry| Some((key(entry)?.to_owned(), value(entry)?.to_owned()))).collect();
                }
                for (entry, known) in entries.zip(map.values_mut()) {
                    value(entry)?.clone_into(known);
                }
                Some(map)
            }
        }
    )*};
}
map_columns! {
    String: text_at;
    i64: number_at;
}

macro_rules! word_columns {
    ($($kind:ty),*) => {$(
        impl Stored for $kind {
            type Array = StringArray;
            type Builder = TextBuilder;
            const CAST_TO: Option<DataType> = Some(DataType::Utf8);
            const IS_WORD: bool = true;

            fn builder(rows: usize) -> Self::Builder {
                String::builder(rows)
            }

            #[inline]
            fn append(builder: &mut Self::Builder, value: Option<&Self>) {
                builder.append_option(value.map(<&str>::from))
            }

            #[inline]
            fn read(array: &Self::Array, index: usize, _: Option<Self>) -> Option<Self> {
                array.value(index).parse().ok()
            }
        }
    )*};
}
word_columns!(CallerSource, CostStatus, Outcome, Routing, SkipReason, Traffic, VerdictKind);
