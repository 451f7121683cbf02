//! One Parquet file of a table.

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, DataType, FieldRef, Fields, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, ConvertedType, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use rayon::prelude::*;
use seismo_model::{Column, Row, catch_quietly};

use crate::arrow::TableRow;
use crate::checksum;

/// Raised only for a change that an earlier release would misread. A new column is no such change.
const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "seismo.format";
const BATCH_ROWS: usize = 2048;
/// A dictionary of their values would only take time.
const SELDOM_REPEATED: [Column; 8] = [
    Column::RequestId,
    Column::InputHash,
    Column::ConversationHash,
    Column::MessagesHash,
    Column::HistoryHash,
    Column::ExchangeHash,
    Column::PreviousExchangeHash,
    Column::UserTraits,
];

/// A file's first and last call, in milliseconds.
pub type Span = (i64, i64);
pub const EMPTY_SPAN: Span = (i64::MAX, i64::MIN);

pub enum Unreadable {
    LaterFormat(u32),
    Damaged(String),
}

impl From<ParquetError> for Unreadable {
    fn from(cause: ParquetError) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<ArrowError> for Unreadable {
    fn from(cause: ArrowError) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// Encodes the columns on all cores. There must be a batch, if only an empty one.
pub fn encode(batches: &[RecordBatch]) -> Result<Bytes, ParquetError> {
    let schema = batches[0].schema();
    // Every file holds every caller, so the least and greatest of a text would let no query skip one.
    let ordered = schema.fields().iter().filter(|field| field.data_type().is_primitive());
    let properties = ordered.fold(WriterProperties::builder(), |properties, field| {
        properties.set_column_statistics_enabled(field.name().as_str().into(), EnabledStatistics::Chunk)
    });
    let properties = SELDOM_REPEATED
        .iter()
        .fold(properties, |properties, column| {
            properties.set_column_dictionary_enabled(column.name().into(), false)
        })
        .set_statistics_enabled(EnabledStatistics::None)
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_key_value_metadata(Some(vec![KeyValue::new(FORMAT_KEY.into(), FORMAT.to_string())]))
        .set_created_by(checksum::created_by())
        .build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let (mut file, factory) =
        ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?.into_serialized_writer()?;
    // A map has two leaves, each with a writer.
    let mut columns: Vec<Vec<ArrowColumnWriter>> = schema.fields().iter().map(|_| Vec::new()).collect();
    for (leaf, writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
        columns[file.schema_descr().get_column_root_idx(leaf)].push(writer);
    }
    let encode_column = |(index, mut writers): (usize, Vec<ArrowColumnWriter>)| {
        for batch in batches {
            let leaves = compute_leaves(schema.field(index), batch.column(index))?;
            writers.iter_mut().zip(leaves).try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        }
        writers.into_iter().map(ArrowColumnWriter::close).collect::<Result<Vec<_>, ParquetError>>()
    };
    let chunks = columns
        .into_par_iter()
        .enumerate()
        .with_max_len(1)
        .map(encode_column)
        .collect::<Result<Vec<_>, ParquetError>>()?;
    let mut group = file.next_row_group()?;
    chunks.into_iter().flatten().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    group.close()?;
    let mut bytes = file.into_inner()?;
    checksum::seal(&mut bytes);
    Ok(bytes.into())
}

/// A file of `invocations` with no calls.
pub fn empty() -> Result<Bytes, ParquetError> {
    encode(&[Row::to_batch(&[])])
}

/// With only `columns` read, or all of them for `None`. Only batches of all columns can be written again.
pub fn batches(
    bytes: Bytes,
    columns: Option<&[Column]>,
) -> Result<impl Iterator<Item = Result<RecordBatch, Unreadable>> + use<>, Unreadable> {
    selected_batches(bytes, columns, None)
}

/// Only of `rows`, if they are given.
pub fn selected_batches(
    bytes: Bytes,
    columns: Option<&[Column]>,
    rows: Option<RowSelection>,
) -> Result<impl Iterator<Item = Result<RecordBatch, Unreadable>> + use<>, Unreadable> {
    let builder = checked(bytes, columns.is_some())?;
    // Any other column may be newer than the file.
    for key in [Column::RequestId, Column::StartedAt] {
        if columns.is_some_and(|wanted| wanted.contains(&key))
            && builder.schema().index_of(key.name()).is_err()
        {
            return Err(Unreadable::Damaged(format!("it has no column {}", key.name())));
        }
    }
    let is_wanted = |name: &str| columns.is_none_or(|wanted| wanted.iter().any(|own| own.name() == name));
    let builder = rows.into_iter().fold(builder, ParquetRecordBatchReaderBuilder::with_row_selection);
    projected(builder, &is_wanted)
}

/// For a file whose columns are not only those of a call.
pub fn named_batches(
    bytes: Bytes,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<impl Iterator<Item = Result<RecordBatch, Unreadable>> + use<>, Unreadable> {
    projected(checked(bytes, true)?, is_wanted)
}

fn checked(bytes: Bytes, as_views: bool) -> Result<ParquetRecordBatchReaderBuilder<Bytes>, Unreadable> {
    let is_sound = checksum::footer_is_sound(&bytes) && checksum::data_is_sound(&bytes);
    let builder = guarded(|| Ok(open(bytes, as_views)?))?;
    check(builder.metadata().file_metadata(), is_sound)?;
    Ok(builder)
}

fn projected(
    builder: ParquetRecordBatchReaderBuilder<Bytes>,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<impl Iterator<Item = Result<RecordBatch, Unreadable>> + use<>, Unreadable> {
    let fields = builder.schema().fields().iter().enumerate();
    let wanted = fields.filter(|(_, field)| is_wanted(field.name())).map(|(index, _)| index);
    let projection = ProjectionMask::roots(builder.parquet_schema(), wanted);
    let mut reader =
        guarded(|| Ok(builder.with_projection(projection).with_batch_size(BATCH_ROWS).build()?))?;
    Ok(std::iter::from_fn(move || guarded(|| Ok(reader.next().transpose()?)).transpose()))
}

/// With `as_views`, texts are not copied out of their pages. That suits a batch that is only read, and never written.
fn open(bytes: Bytes, as_views: bool) -> Result<ParquetRecordBatchReaderBuilder<Bytes>, ParquetError> {
    // Other writers note Arrow types of their own, such as large strings, for what Parquet stores alike.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let mut metadata = ArrowReaderMetadata::load(&bytes, options.clone())?;
    if as_views {
        let schema = Schema::new(metadata.schema().fields().iter().map(with_views).collect::<Fields>());
        metadata =
            ArrowReaderMetadata::try_new(metadata.metadata().clone(), options.with_schema(schema.into()))?;
    }
    Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, metadata))
}

fn with_views(field: &FieldRef) -> FieldRef {
    let viewed = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Map(entries, is_sorted) => DataType::Map(with_views(entries), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(with_views).collect()),
        _ => return field.clone(),
    };
    field.as_ref().clone().with_data_type(viewed).into()
}

pub fn decode<R: TableRow>(
    bytes: Bytes,
    columns: Option<&[Column]>,
    mut visit: impl FnMut(&R),
) -> Result<(), Unreadable> {
    batches(bytes, columns)?.try_for_each(|batch| Ok(R::for_each(&batch?, &mut visit)?))
}

/// Each column that can still be decoded in full, whatever the checksums say.
pub fn surviving_columns(bytes: &Bytes) -> Result<Salvage, Unreadable> {
    let open = || guarded(|| Ok(open(bytes.clone(), false)?));
    let whole = open()?;
    check(whole.metadata().file_metadata(), true)?;
    let rows = whole.metadata().file_metadata().num_rows();
    let (mut columns, mut lost) = (Vec::new(), Vec::new());
    for (index, field) in whole.schema().fields().iter().enumerate() {
        let read = guarded(|| {
            let projection = ProjectionMask::roots(whole.parquet_schema(), [index]);
            let reader = open()?.with_projection(projection).with_batch_size(BATCH_ROWS).build()?;
            let batches: Vec<RecordBatch> = reader.collect::<Result<_, _>>()?;
            let parts: Vec<_> = batches.iter().map(|batch| batch.column(0).as_ref()).collect();
            Ok(arrow_select::concat::concat(&parts)?)
        });
        match read {
            Ok(column) if column.len() as i64 == rows => columns.push((field.name(), column, true)),
            _ => lost.push(field.name().clone()),
        }
    }
    Ok(Salvage { batch: RecordBatch::try_from_iter_with_nullable(columns)?, lost })
}

pub struct Salvage {
    pub batch: RecordBatch,
    /// The names of the other columns.
    pub lost: Vec<String>,
}

pub enum Footer {
    Span(Span),
    /// Another tool wrote the file, with no statistics or in another unit of time.
    NoSpan,
    /// The footer is this many bytes long, which is more than was read.
    Longer(u64),
}

/// Reads the end of a file that is `size` bytes long.
pub fn footer(tail: &Bytes, size: u64) -> Result<Footer, Unreadable> {
    let mut reader = ParquetMetaDataReader::new();
    match guarded(|| Ok(reader.try_parse_sized(tail, size)))? {
        Err(ParquetError::NeedMoreData(needed)) if needed > tail.len() && needed as u64 <= size => {
            return Ok(Footer::Longer(needed as u64));
        }
        parsed => parsed?,
    }
    let footer = reader.finish()?;
    check(footer.file_metadata(), checksum::footer_is_sound(tail))?;
    let mut whole = EMPTY_SPAN;
    for group in footer.row_groups() {
        let Some((first, last)) = span_of(group) else { return Ok(Footer::NoSpan) };
        whole = (whole.0.min(first), whole.1.max(last));
    }
    Ok(Footer::Span(whole))
}

fn span_of(group: &RowGroupMetaData) -> Option<Span> {
    let chunk = group.columns().iter().find(|chunk| {
        let column = chunk.column_descr();
        column.name() == Column::StartedAt.name()
            && column.converted_type() == ConvertedType::TIMESTAMP_MILLIS
    })?;
    let Statistics::Int64(known) = chunk.statistics()? else { return None };
    Some((*known.min_opt()?, *known.max_opt()?))
}

/// The format comes first, since a later one may have other checksums.
fn check(footer: &FileMetaData, is_sound: bool) -> Result<(), Unreadable> {
    let entry = footer.key_value_metadata().into_iter().flatten().find(|entry| entry.key == FORMAT_KEY);
    match entry.and_then(|entry| entry.value.as_ref()?.parse::<u32>().ok()) {
        Some(format) if format > FORMAT => Err(Unreadable::LaterFormat(format)),
        _ if !is_sound => Err(Unreadable::Damaged("it fails its checksum".into())),
        _ => Ok(()),
    }
}

/// Parquet's reader panics on some damage, and not every file has a checksum to catch that first.
fn guarded<T>(read: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, Unreadable> {
    catch_quietly(read).unwrap_or_else(|| Err(Unreadable::Damaged("it is malformed".into())))
}
