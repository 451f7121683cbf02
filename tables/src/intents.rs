//! Orders the writers of neighbouring days, which the numbers of a day's files cannot.
//!
//! A writer stores its intent to write a file, and then lists the others'. So of two writers, at least one sees the
//! other. It fences that one off by taking its file's number with an empty file, and the other starts again.

use bytes::Bytes;
use jiff::civil::Date;
use seismo_model::Row;
use seismo_store::Expect;

use crate::arrow::TableRow;
use crate::error::Error;
use crate::file;
use crate::layout::{INVOCATIONS, file_name, partition};
use crate::tables::Tables;

const INTENTS: &str = "state/intents";

/// A file of `invocations`.
#[derive(Clone, Copy, PartialEq)]
pub struct Numbered {
    pub day: Date,
    pub number: u64,
}

impl Numbered {
    pub fn key(self) -> String {
        format!("{}/{:06}.parquet", partition(INVOCATIONS, self.day), self.number)
    }

    fn intent(self) -> String {
        format!("{INTENTS}/{}_{}", self.day, self.number)
    }

    fn of_intent(key: &str) -> Option<Self> {
        let (day, number) = file_name(key).split_once('_')?;
        Some(Self { day: day.parse().ok()?, number: number.parse().ok()? })
    }
}

impl Tables {
    /// After `true`, a writer of a neighbouring day has either written already, or will see this intent.
    pub(crate) fn announce(&self, own: Numbered) -> Result<bool, Error> {
        self.store.overwrite(&own.intent(), Bytes::new())?;
        for other in self.store.list(INTENTS)?.iter().filter_map(|intent| Numbered::of_intent(&intent.key)) {
            let is_neighbour = (other.day - own.day).get_days().abs() == 1;
            // A writer that crashed leaves its intent behind.
            let is_left_over = other.day == own.day && other.number < own.number;
            if is_neighbour {
                _ = self.store.put(&other.key(), file::encode(&[Row::to_batch(&[])])?, Expect::Absent)?;
                // S3 also refuses a write that only overlaps another, which may yet fail.
                if self.store.tail(&other.key(), 1)?.is_none() {
                    return Ok(false);
                }
            }
            if is_neighbour || is_left_over {
                self.withdraw(other)?;
            }
        }
        Ok(true)
    }

    /// Only once the file exists, since another writer may have the same intent.
    pub(crate) fn withdraw(&self, written: Numbered) -> Result<(), Error> {
        Ok(self.store.delete(&written.intent())?)
    }
}
