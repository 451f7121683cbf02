//! Maps the Rust type of each cell to an Arrow column.

use std::collections::BTreeMap;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder, ListBuilder, MapBuilder,
    MapFieldNames, StringDictionaryBuilder, TimestampMillisecondBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, MapArray,
    StringViewArray, TimestampMillisecondArray,
};
use arrow_buffer::NullBuffer;
use arrow_cast::{CastOptions, cast_with_options};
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
    /// A column, ready to be read.
    type Cells: 'static;
    type Builder: ArrayBuilder;
    /// Whether it is one of a few words, to which a later release may add.
    const IS_WORD: bool = false;

    fn builder(rows: usize) -> Self::Builder;

    fn append(builder: &mut Self::Builder, value: Option<&Self>);

    /// `None` if the column holds another kind of value.
    fn cells(column: &ArrayRef) -> Option<Self::Cells>;

    /// `None` if the cell holds something else. `spare` is an old value whose memory may be used.
    fn read(cells: &Self::Cells, index: usize, spare: Option<Self>) -> Option<Self>;

    /// True only if the cell equals the one before it, and so need not be read. It may miss some that do.
    fn repeats(cells: &Self::Cells, index: usize) -> bool;
}

/// Another tool may have stored a column as a type of its own, such as microseconds.
fn cast_to<A: Clone + 'static>(column: &ArrayRef, wanted: &DataType) -> Option<A> {
    let typed = |column: &ArrayRef| column.as_any().downcast_ref::<A>().cloned();
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    typed(column).or_else(|| typed(&cast_with_options(column, wanted, &strict).ok()?))
}

/// A null cell may hold the view of any other.
#[inline]
fn text(cells: &StringViewArray, index: usize) -> &str {
    if cells.is_null(index) { "" } else { cells.value(index) }
}

impl<T: Stored> Stored for Option<T> {
    type Cells = (Option<NullBuffer>, T::Cells);
    type Builder = T::Builder;
    const IS_WORD: bool = T::IS_WORD;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        T::append(builder, value.and_then(Option::as_ref))
    }

    fn cells(column: &ArrayRef) -> Option<Self::Cells> {
        Some((column.logical_nulls().filter(|nulls| nulls.null_count() > 0), T::cells(column)?))
    }

    #[inline]
    fn read((nulls, cells): &Self::Cells, index: usize, spare: Option<Self>) -> Option<Self> {
        match nulls {
            Some(nulls) if nulls.is_null(index) => Some(None),
            _ => T::read(cells, index, spare.flatten()).map(Some),
        }
    }

    #[inline]
    fn repeats((nulls, cells): &Self::Cells, index: usize) -> bool {
        match nulls.as_ref().map(|nulls| [nulls.is_null(index - 1), nulls.is_null(index)]) {
            None | Some([false, false]) => T::repeats(cells, index),
            Some([was_null, is_null]) => was_null && is_null,
        }
    }
}

impl Stored for String {
    type Cells = StringViewArray;
    type Builder = TextBuilder;

    fn builder(rows: usize) -> Self::Builder {
        TextBuilder::with_capacity(rows, 0, 0)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        builder.append_option(value)
    }

    fn cells(column: &ArrayRef) -> Option<Self::Cells> {
        cast_to(column, &DataType::Utf8View)
    }

    #[inline]
    fn read(cells: &Self::Cells, index: usize, spare: Option<Self>) -> Option<Self> {
        let mut own = spare.unwrap_or_default();
        own.clear();
        own.push_str(text(cells, index));
        Some(own)
    }

    /// The cells that come from one entry of a dictionary have the same view.
    #[inline]
    fn repeats(cells: &Self::Cells, index: usize) -> bool {
        cells.views()[index - 1] == cells.views()[index] && cells.is_null(index - 1) == cells.is_null(index)
    }
}

macro_rules! plain_columns {
    ($($kind:ty: $array:ty, $builder:ty, $type:ident;)*) => {$(
        impl Stored for $kind {
            type Cells = $array;
            type Builder = $builder;

            fn builder(rows: usize) -> Self::Builder {
                <$builder>::with_capacity(rows)
            }

            #[inline]
            fn append(builder: &mut Self::Builder, value: Option<&Self>) {
                builder.append_option(value.copied())
            }

            fn cells(column: &ArrayRef) -> Option<Self::Cells> {
                cast_to(column, &DataType::$type)
            }

            #[inline]
            fn read(cells: &Self::Cells, index: usize, _: Option<Self>) -> Option<Self> {
                Some(cells.value(index))
            }

            #[inline]
            fn repeats(cells: &Self::Cells, index: usize) -> bool {
                cells.value(index - 1) == cells.value(index)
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
    type Cells = TimestampMillisecondArray;
    type Builder = TimestampMillisecondBuilder;

    fn builder(rows: usize) -> Self::Builder {
        TimestampMillisecondBuilder::with_capacity(rows).with_timezone(ZONE)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        builder.append_option(value.map(|at| at.as_millisecond()))
    }

    fn cells(column: &ArrayRef) -> Option<Self::Cells> {
        cast_to(column, &DataType::Timestamp(TimeUnit::Millisecond, None))
    }

    #[inline]
    fn read(cells: &Self::Cells, index: usize, _: Option<Self>) -> Option<Self> {
        Self::from_millisecond(cells.value(index)).ok()
    }

    #[inline]
    fn repeats(cells: &Self::Cells, index: usize) -> bool {
        cells.value(index - 1) == cells.value(index)
    }
}

impl Stored for Decimal {
    type Cells = Decimal128Array;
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

    fn cells(column: &ArrayRef) -> Option<Self::Cells> {
        column.as_primitive_opt().cloned()
    }

    #[inline]
    fn read(cells: &Self::Cells, index: usize, _: Option<Self>) -> Option<Self> {
        Self::try_from_i128_with_scale(cells.value(index), cells.scale().try_into().ok()?).ok()
    }

    #[inline]
    fn repeats(cells: &Self::Cells, index: usize) -> bool {
        cells.value(index - 1) == cells.value(index)
    }
}

impl Stored for Vec<String> {
    type Cells = (ListArray, StringViewArray);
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

    fn cells(column: &ArrayRef) -> Option<Self::Cells> {
        let lists = column.as_list_opt()?;
        Some((lists.clone(), String::cells(lists.values())?))
    }

    #[inline]
    fn read((lists, items): &Self::Cells, index: usize, _: Option<Self>) -> Option<Self> {
        Some(span(lists.value_offsets(), index).map(|item| text(items, item).to_owned()).collect())
    }

    #[inline]
    fn repeats((lists, _): &Self::Cells, index: usize) -> bool {
        are_both_empty(lists.value_offsets(), index)
    }
}

fn span(offsets: &[i32], index: usize) -> std::ops::Range<usize> {
    offsets[index] as usize..offsets[index + 1] as usize
}

fn are_both_empty(offsets: &[i32], index: usize) -> bool {
    offsets[index - 1] == offsets[index + 1]
}

/// An empty map is stored as NULL.
impl<V: Stored + Default> Stored for BTreeMap<String, V> {
    type Cells = (MapArray, StringViewArray, V::Cells);
    type Builder = MapBuilder<TextBuilder, V::Builder>;

    fn builder(rows: usize) -> Self::Builder {
        // Parquet's standard names, which Athena expects.
        let names = MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
        MapBuilder::with_capacity(Some(names), String::builder(0), V::builder(0), rows)
    }

    #[inline]
    fn append(builder: &mut Self::Builder, value: Option<&Self>) {
        for (key, value) in value.into_iter().flatten() {
            builder.keys().append_value(key);
            V::append(builder.values(), Some(value));
        }
        builder.append(value.is_some_and(|map| !map.is_empty())).expect("each key was given a value");
    }

    fn cells(column: &ArrayRef) -> Option<Self::Cells> {
        let maps = column.as_map_opt()?;
        Some((maps.clone(), String::cells(maps.keys())?, V::cells(maps.values())?))
    }

    #[inline]
    fn read((maps, keys, values): &Self::Cells, index: usize, spare: Option<Self>) -> Option<Self> {
        let (entries, mut map) = (span(maps.value_offsets(), index), spare.unwrap_or_default());
        // Most rows have the keys of the row before, and then nothing is allocated.
        let mut has_same_keys = map.len() == entries.len();
        for (entry, (key, known)) in entries.clone().zip(&mut map) {
            has_same_keys &= key == keys.value(entry);
            *known = V::read(values, entry, Some(std::mem::take(known)))?;
        }
        if has_same_keys {
            return Some(map);
        }
        entries.map(|entry| Some((keys.value(entry).to_owned(), V::read(values, entry, None)?))).collect()
    }

    #[inline]
    fn repeats((maps, ..): &Self::Cells, index: usize) -> bool {
        are_both_empty(maps.value_offsets(), index)
    }
}

macro_rules! word_columns {
    ($($kind:ty),*) => {$(
        impl Stored for $kind {
            type Cells = StringViewArray;
            type Builder = TextBuilder;
            const IS_WORD: bool = true;

            fn builder(rows: usize) -> Self::Builder {
                String::builder(rows)
            }

            #[inline]
            fn append(builder: &mut Self::Builder, value: Option<&Self>) {
                builder.append_option(value.map(<&str>::from))
            }

            fn cells(column: &ArrayRef) -> Option<Self::Cells> {
                String::cells(column)
            }

            #[inline]
            fn read(cells: &Self::Cells, index: usize, _: Option<Self>) -> Option<Self> {
                text(cells, index).parse().ok()
            }

            #[inline]
            fn repeats(cells: &Self::Cells, index: usize) -> bool {
                String::repeats(cells, index)
            }
        }
    )*};
}
word_columns!(CallerSource, CostStatus, Outcome, Routing, SkipReason, Traffic, VerdictKind);
