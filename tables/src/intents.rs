//! Orders the writers of neighbouring days, which the numbers of a day's files cannot.
//!
//! A writer stores its intent to write a file, and then lists the others'. So of two writers, at least one sees the
//! other. It fences that one off by taking its file's number with an empty file, and the other starts again.
//!
//! A load's intent stays after it has written, to show a stack the files whose times an export may have changed.

use std::collections::BTreeSet;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::civil::Date;
use seismo_store::{Expect, Listed};

use crate::error::Error;
use crate::file;
use crate::layout::{INVOCATIONS, file_name, partition};
use crate::tables::Tables;

const INTENTS: &str = "state/intents";
/// How far a writer's clock may be behind Bedrock's. S3 refuses a request that is dated further off.
const CLOCK_SKEW_SECONDS: i64 = 15 * 60;

/// To write one file of `invocations`.
#[derive(Clone, Copy)]
pub struct Intent {
    day: Date,
    number: u64,
    /// When the writer had read its calls.
    second: i64,
}

impl Intent {
    /// For the file that follows these of the day.
    pub fn after(day: Date, files: &[Listed], now: Timestamp) -> Self {
        Self { day, number: next_number(files), second: now.as_second() }
    }

    pub fn file(self) -> String {
        format!("{}/{:06}.parquet", partition(INVOCATIONS, self.day), self.number)
    }

    fn key(self) -> String {
        format!("{INTENTS}/{}/{}_{}", self.day, self.number, self.second)
    }
}

fn next_number(files: &[Listed]) -> u64 {
    let numbers = files.iter().filter_map(|file| file_name(&file.key).strip_suffix(".parquet")?.parse().ok());
    numbers.max().unwrap_or(0u64) + 1
}

pub fn neighbours_of(day: Date) -> impl Iterator<Item = Date> {
    [day.yesterday(), day.tomorrow()].into_iter().flatten()
}

impl Tables {
    /// After `true`, a writer of a neighbouring day has either written already, or will see this intent.
    pub(crate) fn announce(&self, own: Intent) -> Result<bool, Error> {
        self.store.overwrite(&own.key(), Bytes::new())?;
        for day in neighbours_of(own.day) {
            let intents = self.intents(day)?;
            if intents.is_empty() {
                continue;
            }
            let next = next_number(&self.day_files(day)?);
            if let Some(other) = intents.iter().find(|other| other.number == next) {
                _ = self.store.put(&other.file(), file::empty()?, Expect::Absent)?;
                // S3 also refuses a write that only overlaps another, which may yet fail.
                if self.store.tail(&other.file(), 1)?.is_none() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Only once the writer's own file exists, since a load may have the same intent.
    pub(crate) fn withdraw(&self, written: Intent) -> Result<(), Error> {
        Ok(self.store.delete(&written.key())?)
    }

    /// The keys of the day's files that may hold a moved copy of a call that started at `since_ms` or later.
    /// No load can have read a call before it was made, so a backfill slows deliveries only for a while.
    pub(crate) fn loaded_since(&self, day: Date, since_ms: i64) -> Result<BTreeSet<String>, Error> {
        let is_late_enough = |intent: &Intent| intent.second >= since_ms / 1000 - CLOCK_SKEW_SECONDS;
        Ok(self.intents(day)?.into_iter().filter(is_late_enough).map(Intent::file).collect())
    }

    fn intents(&self, day: Date) -> Result<Vec<Intent>, Error> {
        let parse = |stored: &Listed| {
            let (number, second) = file_name(&stored.key).split_once('_')?;
            Some(Intent { day, number: number.parse().ok()?, second: second.parse().ok()? })
        };
        Ok(self.store.list(&format!("{INTENTS}/{day}"))?.iter().filter_map(parse).collect())
    }
}
