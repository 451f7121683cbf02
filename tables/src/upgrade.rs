//! Keys the `system_hash` that earlier releases stored without a key: as a file is read, and then for good.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, StringArray};
use arrow_schema::DataType;
use jiff::civil::Date;
use rayon::prelude::*;
use seismo_model::{Column, HashKey};
use seismo_store::{Expect, Put, document};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::file;
use crate::layout::{INVOCATIONS, is_data, partition_day};
use crate::scan::runs_of;
use crate::tables::Tables;

const KEY: &str = "state/upgraded.json";

/// How far the upgrade has got. If this is lost, it starts again from the first file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The last file that was looked at, in key order.
    through: String,
    is_done: bool,
}

/// `None` if the batch has no hash to key. `key` is asked for only if it has.
pub(crate) fn keyed(
    batch: &RecordBatch,
    key: impl FnOnce() -> Result<HashKey, Error>,
) -> Result<Option<RecordBatch>, Error> {
    let Ok(index) = batch.schema_ref().index_of(Column::SystemHash.name()) else { return Ok(None) };
    let stored = batch.column(index);
    let text = arrow_cast::cast(stored, &DataType::Utf8View)?;
    let hashes = text.as_string_view();
    if !hashes.iter().flatten().any(|hash| HashKey::unkeyed(hash).is_some()) {
        return Ok(None);
    }
    let key = key()?;
    let hashes: StringArray = hashes.iter().map(|hash| hash.map(|hash| key.system_hash(hash))).collect();
    let mut columns = batch.columns().to_vec();
    columns[index] = arrow_cast::cast(&hashes, stored.data_type())?;
    Ok(Some(RecordBatch::try_new(Arc::clone(batch.schema_ref()), columns)?))
}

impl Tables {
    /// Upgrades about `bytes` more of the table, and returns the days whose files it replaced. Once the whole table is
    /// done, this costs one small read.
    pub fn upgrade_some(&self, bytes: u64) -> Result<BTreeSet<Date>, Error> {
        let progress: Progress = match document::read(self.store(), KEY) {
            Err(cause) if cause.is::<document::Damaged>() => Progress::default(),
            stored => stored?.unwrap_or_default(),
        };
        if progress.is_done {
            return Ok(BTreeSet::new());
        }
        let mut files = self.store.list(INVOCATIONS)?;
        files.retain(|file| is_data(&file.key) && file.key > progress.through);
        let run = runs_of(&files, bytes).next().unwrap_or_default();
        let upgrade = |key: &str| match self.key_system_hashes(key) {
            Ok(is_replaced) => Ok(partition_day(key).filter(|_| is_replaced)),
            // Whatever needs such a file reports it.
            Err(Error::Damaged(_) | Error::LaterFormat { .. }) => Ok(None),
            Err(cause) => Err(cause),
        };
        let days: Vec<_> = run.par_iter().map(|file| upgrade(&file.key)).collect::<Result<_, _>>()?;
        let through = run.last().map(|file| file.key.clone()).unwrap_or_default();
        document::write(self.store(), KEY, &Progress { through, is_done: run.len() == files.len() })?;
        Ok(days.into_iter().flatten().collect())
    }

    /// Changes no other column. Returns whether the file was replaced.
    pub(crate) fn key_system_hashes(&self, key: &str) -> Result<bool, Error> {
        self.retrying(key, || {
            let Some(object) = self.store.get(key)? else { return Ok(Some(false)) };
            let unreadable = |cause| self.unreadable(key, cause);
            let (mut batches, mut is_changed) = (Vec::new(), false);
            for batch in file::batches(object.bytes, None).map_err(unreadable)? {
                let batch = batch.map_err(unreadable)?;
                let changed = keyed(&batch, || self.hash_key())?;
                is_changed |= changed.is_some();
                batches.push(changed.unwrap_or(batch));
            }
            if !is_changed {
                return Ok(Some(false));
            }
            let put = self.store.put(key, file::encode(&batches)?, Expect::Tag(&object.tag))?;
            Ok((put == Put::Written).then_some(true))
        })
    }
}
