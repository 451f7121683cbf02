//! Remembers the sources whose every call is stored, so that a rerun need not open them.
//!
//! A receipt only saves time. It is written after the commit, and is void once any file that the table had then
//! is gone or changed: so deleting a day and running again loads it afresh.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use rayon::prelude::*;
use seismo_attribution::tables::{Tables, TimeRange, day_of};
use seismo_store::Tag;
use seismo_store::document;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::Source;

const FOLDER: &str = "state/receipts";
const MAX_DAYS: i32 = 400;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub calls: u64,
    pub skipped: u64,
    pub span: (Timestamp, Timestamp),
}

/// Of the sources whose first call is on one day.
#[derive(Default, Serialize, Deserialize)]
struct Book {
    /// The table's files, by day, for every day that the sources reach into.
    files: BTreeMap<Date, BTreeMap<String, Tag>>,
    receipts: BTreeMap<String, Receipt>,
}

impl Book {
    fn holds(&self, tables: &Tables) -> Result<bool> {
        for (day, then) in &self.files {
            let now = files_of(tables, *day)?;
            if then.iter().any(|(key, tag)| now.get(key) != Some(tag)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn files_of(tables: &Tables, day: Date) -> Result<BTreeMap<String, Tag>> {
    Ok(tables.day_files(day)?.into_iter().map(|file| (file.key, file.tag)).collect())
}

/// `None` for a source whose content could change unseen.
pub fn identity(source: &Source) -> Option<String> {
    Some(format!(
        "{:032x}",
        XxHash3_128::oneshot(format!("{}\0{}", source.name, source.stamp.as_ref()?).as_bytes())
    ))
}

/// By identity, for the sources whose calls all lie in `range`.
pub fn read(tables: &Tables, range: TimeRange) -> Result<HashMap<String, Receipt>> {
    let mut listed = tables.store().list(FOLDER)?;
    let day = |key: &str| key.rsplit('/').next()?.strip_suffix(".json")?.parse().ok();
    listed.retain(|file| day(&file.key).is_some_and(|day| range.touches(day)));
    let valid = listed.par_iter().map(|file| {
        let book: Book = document::read(tables.store(), &file.key).ok().flatten().unwrap_or_default();
        Ok(if book.holds(tables)? { book.receipts } else { BTreeMap::new() })
    });
    let all = valid.collect::<Result<Vec<_>>>()?.into_iter().flatten();
    Ok(all.filter(|(_, receipt)| range.contains(receipt.span.0) && range.contains(receipt.span.1)).collect())
}

/// Every day in a source's span is listed, so one with a wild timestamp gets no receipt.
pub fn is_worth_writing(receipt: &Receipt) -> bool {
    (day_of(receipt.span.1) - day_of(receipt.span.0)).get_days() <= MAX_DAYS
}

/// Of two runs that write at once, one may lose its receipts, and then reads its sources once more.
pub fn write(tables: &Tables, receipts: Vec<(String, Receipt)>) -> Result<()> {
    let mut by_day: BTreeMap<Date, Vec<(String, Receipt)>> = BTreeMap::new();
    for (identity, receipt) in receipts {
        by_day.entry(day_of(receipt.span.0)).or_default().push((identity, receipt));
    }
    by_day.into_par_iter().try_for_each(|(first, receipts)| {
        let key = format!("{FOLDER}/{first}.json");
        let old: Book = document::read(tables.store(), &key).ok().flatten().unwrap_or_default();
        let mut book = if old.holds(tables)? { old } else { Book::default() };
        let last = receipts.iter().map(|(_, receipt)| day_of(receipt.span.1)).max().unwrap_or(first);
        for day in first.series(1.day()).take_while(|day| *day <= last) {
            book.files.insert(day, files_of(tables, day)?);
        }
        book.receipts.extend(receipts);
        document::write(tables.store(), &key, &book)
    })
}
