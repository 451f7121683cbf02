//! Adds each call to `invocations` once, without a lock.
//!
//! A day's files are numbered. Whoever writes number N has dropped every id in the files below N, and only
//! one writer can create N. So no id is stored twice, whoever races or crashes. A fuller copy of a stored
//! call is merged into its row, by replacing the file that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::Date;
use parquet::errors::ParquetError;
use rayon::prelude::*;
use seismo_model::{Column, Row, Selection};
use seismo_store::{Expect, Listed, Put, Tag};

use crate::error::{Damage, Error};
use crate::file;
use crate::ids::{self, IdSet};
use crate::intents::{Intent, neighbours_of};
use crate::layout::{DAMAGED, INVOCATIONS, file_name, partition, partition_day};
use crate::manifest::Manifest;
use crate::merge::{Fullness, merged};
use crate::offered::{Calls, Offered};
use crate::rewrite::{Edit, StoredRow};
use crate::rows::Rows;
use crate::tables::Tables;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Bedrock's own copies of a call share its timestamp, so only files from that time are searched, and those
    /// that a load has written since.
    Deliver,
    /// An export may have rounded the time or moved its zone, so the day and its neighbours are searched.
    Load,
    /// As `Load`, where no stack delivers, so that no intent need stay.
    Watch,
    /// As `Load`, and a day's damaged files are moved out of the table, so that their calls are added again.
    Rebuild,
    /// Adds no call. The selected stored calls take the verdicts and traits of their copies.
    Recheck(&'a Selection),
}

/// The calls added, by `ACCOUNT/REGION`, and then by the minute in which they started, counted from 1970.
pub type Arrivals = BTreeMap<String, BTreeMap<i64, u64>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    pub added: u64,
    /// Copies of calls that were stored already, or offered twice.
    pub duplicates: u64,
    /// Stored rows that a copy changed.
    pub corrected: u64,
    /// The ids of the stored calls that a recheck judged.
    pub rechecked: Vec<String>,
    /// The days of the calls that were offered, new or not, and of their stored copies.
    pub days: BTreeSet<Date>,
    pub arrivals: Arrivals,
    /// Files that kept their day's calls from being committed.
    pub damaged: Vec<Damage>,
    /// Files that a rebuild moved out of the table.
    pub set_aside: Vec<Damage>,
}

impl Tables {
    /// Writes one file for each day that has new calls. After an error, commit the same rows again.
    pub fn commit(&self, rows: Rows, purpose: Purpose, now: Timestamp) -> Result<Committed, Error> {
        let mut committed = Committed::default();
        if rows.is_empty() {
            return Ok(committed);
        }
        committed.duplicates = rows.len() as u64;
        let erasures = self.erasures()?;
        let offered = Offered::new(erasures.applied_to(rows.into_batches())?);
        let by_day = offered.by_day();
        self.ids.keep_near(&by_day.keys().copied().collect::<Vec<_>>());
        for (&day, calls) in &by_day {
            let mut commit = DayCommit::new(self, &offered, calls, day, purpose);
            match commit.run(now, &mut committed) {
                Err(Error::Damaged(damage)) => {
                    committed.duplicates -= calls.len() as u64;
                    committed.damaged.push(damage);
                }
                outcome => outcome?,
            }
        }
        // A `forget` that began meanwhile may have passed these days before the rows were there.
        let latest = self.erasures()?;
        if latest.count() != erasures.count() {
            for &day in &committed.days {
                self.day_files(day)?
                    .iter()
                    .try_for_each(|file| self.erase_in(&file.key, &latest).map(drop))?;
            }
        }
        Ok(committed)
    }
}

/// A stored row of one of the offered calls.
#[derive(Clone, Copy)]
struct StoredCopy<'a> {
    id: &'a str,
    started_at: Timestamp,
    fullness: Fullness,
}

struct DayCommit<'a> {
    tables: &'a Tables,
    offered: &'a Offered,
    calls: &'a Calls<'a>,
    day: Date,
    purpose: Purpose<'a>,
    ids: OnceLock<IdSet>,
    /// What each file that was searched holds, by key, with the tag that it had.
    searched: BTreeMap<String, (Tag, Vec<StoredCopy<'a>>)>,
}

impl<'a> DayCommit<'a> {
    fn new(
        tables: &'a Tables,
        offered: &'a Offered,
        calls: &'a Calls<'a>,
        day: Date,
        purpose: Purpose<'a>,
    ) -> Self {
        Self { tables, offered, calls, day, purpose, ids: Default::default(), searched: BTreeMap::new() }
    }

    fn run(&mut self, now: Timestamp, committed: &mut Committed) -> Result<(), Error> {
        let (tables, folder) = (self.tables, partition(INVOCATIONS, self.day));
        if matches!(self.purpose, Purpose::Rebuild) {
            // A listing does not show all damage to the rollup's files, so every hour is made stale.
            Manifest::default().write(tables.store(), self.day)?;
        }
        let added = tables.retrying(&folder, || self.try_add(now, committed))?;
        committed.days.insert(self.day);
        committed.added += added.len() as u64;
        committed.duplicates -= added.len() as u64;
        for (([account, region], minute), calls) in self.offered.by_source_and_minute(&added) {
            *committed
                .arrivals
                .entry(format!("{account}/{region}"))
                .or_default()
                .entry(minute)
                .or_default() += calls;
        }
        self.correct(committed)
    }

    /// Returns the calls that it added, or `None` if it lost a race.
    fn try_add(&mut self, now: Timestamp, committed: &mut Committed) -> Result<Option<Calls<'a>>, Error> {
        let (tables, files) = (self.tables, self.tables.day_files(self.day)?);
        let new = self.unstored(&files, committed)?;
        if new.is_empty() || matches!(self.purpose, Purpose::Recheck(_)) {
            return Ok(Some(Calls::default()));
        }
        let intent = Intent::after(self.day, &files, now);
        let bytes =
            file::encode(&self.offered.stamped(new.values().copied(), now).map_err(ParquetError::from)?)?;
        if !(tables.announce(intent)? && self.is_still_new(&new, &files, committed)?)
            || tables.store.put(&intent.file(), bytes, Expect::Absent)? == Put::Conflict
        {
            return Ok(None);
        }
        if matches!(self.purpose, Purpose::Deliver | Purpose::Watch) {
            tables.withdraw(intent)?;
        }
        Ok(Some(new))
    }

    fn unstored(&mut self, files: &[Listed], committed: &mut Committed) -> Result<Calls<'a>, Error> {
        self.search(files, committed)?;
        let mut new = self.calls.clone();
        self.found().for_each(|found| _ = new.remove(found.id));
        Ok(new)
    }

    /// Whether no neighbouring day has meanwhile been given one of the calls.
    fn is_still_new(
        &mut self,
        new: &Calls,
        files: &[Listed],
        committed: &mut Committed,
    ) -> Result<bool, Error> {
        self.search(files, committed)?;
        Ok(self.found().all(|found| !new.contains_key(found.id)))
    }

    fn found(&self) -> impl Iterator<Item = &StoredCopy<'a>> {
        self.searched.values().flat_map(|(_, found)| found)
    }

    /// Brings `searched` up to date with the day's own files, and with its neighbours' as they are now.
    fn search(&mut self, own: &[Listed], committed: &mut Committed) -> Result<(), Error> {
        let mut files = match self.purpose {
            Purpose::Deliver => self.may_hold_delivered(own)?,
            Purpose::Load | Purpose::Watch | Purpose::Rebuild | Purpose::Recheck(_) => {
                let neighbours = neighbours_of(self.day).map(|day| self.tables.day_files(day));
                [own, &neighbours.collect::<Result<Vec<_>, _>>()?.concat()].concat()
            }
        };
        self.searched.retain(|key, (tag, _)| files.iter().any(|file| file.key == *key && file.tag == *tag));
        files.retain(|file| !self.searched.contains_key(&file.key));
        let outcomes: Vec<_> = files.par_iter().map(|file| self.found_in(file)).collect();
        for (file, outcome) in files.iter().zip(outcomes) {
            let found = match outcome {
                // Damage on a neighbouring day is passed over: rebuilding that day will search this one for copies.
                Err(Error::Damaged(damage)) if damage.day != Some(self.day) => Vec::new(),
                Err(Error::Damaged(damage)) if matches!(self.purpose, Purpose::Rebuild) => {
                    self.set_aside(file)?;
                    committed.set_aside.push(damage);
                    Vec::new()
                }
                outcome => outcome?,
            };
            self.searched.insert(file.key.clone(), (file.tag.clone(), found));
        }
        Ok(())
    }

    fn may_hold_delivered(&self, own: &[Listed]) -> Result<Vec<Listed>, Error> {
        let mut times: Vec<i64> = self.calls.values().map(|place| place.started_ms).collect();
        times.sort_unstable();
        let loaded_in = |day| self.tables.loaded_since(day, times.first().copied().unwrap_or_default());
        let (mut files, loaded) = (Vec::new(), loaded_in(self.day)?);
        for (file, (first, last)) in own.iter().zip(self.tables.spans(self.day, own)?) {
            let overlaps = times.get(times.partition_point(|at| *at < first)).is_some_and(|at| *at <= last);
            if overlaps || loaded.contains(&file.key) {
                files.push(file.clone());
            }
        }
        for day in neighbours_of(self.day) {
            let loaded = loaded_in(day)?;
            if !loaded.is_empty() {
                files.extend(
                    self.tables.day_files(day)?.into_iter().filter(|file| loaded.contains(&file.key)),
                );
            }
        }
        Ok(files)
    }

    fn found_in(&self, listed: &Listed) -> Result<Vec<StoredCopy<'a>>, Error> {
        let Self { tables, calls, .. } = *self;
        let own = self.ids.get_or_init(|| IdSet::new(calls.keys().map(|id| ids::hash(id)).collect()));
        let known = tables.ids.get(listed);
        if known.as_ref().is_some_and(|stored| !stored.overlaps(own)) {
            return Ok(Vec::new());
        }
        let Some(object) = tables.store.get(&listed.key)? else { return Ok(Vec::new()) };
        let unreadable = |cause| tables.unreadable(&listed.key, cause);
        if known.is_none() {
            let mut hashes = Vec::new();
            let note = |row: &Row| hashes.push(ids::hash(&row.request_id));
            file::decode(object.bytes.clone(), Some(&[Column::RequestId]), note).map_err(unreadable)?;
            let stored = Arc::new(IdSet::new(hashes));
            tables.ids.insert(&listed.key, object.tag, stored.clone());
            if !stored.overlaps(own) {
                return Ok(Vec::new());
            }
        }
        let mut found = Vec::new();
        let note = |row: &Row| {
            if let Some((id, _)) = calls.get_key_value(row.request_id.as_str()) {
                found.push(StoredCopy { id, started_at: row.started_at, fullness: Fullness::of(row) });
            }
        };
        let columns = [Fullness::COLUMNS, &[Column::RequestId, Column::StartedAt]].concat();
        file::decode(object.bytes, Some(&columns), note).map_err(unreadable)?;
        Ok(found)
    }

    /// Moves a damaged file out of the table. It is kept, since another tool may yet recover rows whose logs are gone.
    fn set_aside(&self, file: &Listed) -> Result<(), Error> {
        let store = self.tables.store();
        let Some(object) = store.get(&file.key)? else { return Ok(()) };
        let checksum = twox_hash::XxHash3_64::oneshot(&object.bytes);
        store.overwrite(
            &format!("{DAMAGED}/{}-{checksum:016x}-{}", self.day, file_name(&file.key)),
            object.bytes,
        )?;
        // Writers order themselves by the files' numbers, so none may become free again.
        match store.put(&file.key, file::empty()?, Expect::Tag(&file.tag))? {
            Put::Written => Ok(()),
            Put::Conflict => Err(Error::Contended(store.locate(&file.key))),
        }
    }

    /// Merges each copy that adds something into its stored row. Of a call's rows with different times, the
    /// earliest stays: every writer agrees on that, so none can remove the last.
    fn correct(&self, committed: &mut Committed) -> Result<(), Error> {
        let mut earliest: HashMap<&str, Timestamp> = HashMap::default();
        for found in self.found() {
            let at = earliest.entry(found.id).or_insert(found.started_at);
            *at = found.started_at.min(*at);
        }
        let recheck = match self.purpose {
            Purpose::Recheck(selection) => Some(selection),
            Purpose::Deliver | Purpose::Load | Purpose::Watch | Purpose::Rebuild => None,
        };
        let needs_edit = |found: &&StoredCopy| {
            recheck.is_some()
                || found.started_at > earliest[found.id]
                || self.offered.fullness(self.calls[found.id]).adds_to(found.fullness)
        };
        for (key, (_, found)) in self.searched.iter().filter(|(_, (_, found))| !found.is_empty()) {
            committed.days.extend(partition_day(key));
            let copies =
                self.offered.rows(found.iter().filter(needs_edit).map(|found| self.calls[found.id]))?;
            if copies.is_empty() {
                continue;
            }
            let edit = |StoredRow { row, has_unknown_value }: StoredRow, tally: &mut Committed| {
                let Some(copy) = copies.get(&row.request_id).filter(|_| !has_unknown_value) else {
                    return Ok::<_, Error>(Edit::Keep);
                };
                let is_picked =
                    recheck.is_some_and(|only| only.range.contains(row.started_at) && only.matches(row));
                let edit = if row.started_at > earliest[row.request_id.as_str()] {
                    Edit::Remove
                } else if is_picked || recheck.is_none() {
                    Edit::between(row, merged(row, copy, is_picked))
                } else {
                    Edit::Keep
                };
                if is_picked && Fullness::of(copy).has_all_of(Fullness::of(row)) {
                    tally.rechecked.push(row.request_id.clone());
                }
                tally.corrected += u64::from(!matches!(edit, Edit::Keep));
                Ok(edit)
            };
            let done = self.tables.rewrite(key, edit)?;
            committed.corrected += done.corrected;
            committed.rechecked.extend(done.rechecked);
        }
        Ok(())
    }
}
