//! Finds the files that hold a stretch of time, and reads their rows in bounded memory.

use std::sync::mpsc;
use std::thread;

use jiff::{Timestamp, ToSpan};
use rayon::prelude::*;
use seismo_model::{Column, Row, TimeRange, day_of};
use seismo_store::Listed;

use crate::error::Error;
use crate::file;
use crate::layout::{INVOCATIONS, is_data, is_hidden, partition_day};
use crate::tables::Tables;

/// Up to here, listing each day costs less than listing the table.
const LIST_BY_DAY_WITHIN: i32 = 35;
const FETCHED_AT_ONCE_BYTES: u64 = 32 << 20;
const BATCHES_DECODED_AHEAD: usize = 8;
/// Each file's result is held in memory until its turn, so this bounds memory.
const MOST_FILES_FOLDED_AT_ONCE: usize = 4;

/// Runs of files that come to at most `bytes`, but for a larger file, which is a run of its own.
pub fn runs_of(mut files: &[Listed], bytes: u64) -> impl Iterator<Item = &[Listed]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = files.iter().take_while(|file| {
            total += file.size;
            total <= bytes
        });
        let length = fitting.count().max(1);
        files.split_off(..length)
    })
}

impl Tables {
    /// The files of `invocations` that may hold calls in `range`, day by day.
    pub fn files(&self, range: TimeRange) -> Result<Vec<Listed>, Error> {
        let range = TimeRange { until: range.last_moment(), ..range };
        let mut files = Vec::new();
        match range.since.map(day_of).zip(range.until.map(day_of)) {
            Some((first, last)) if (last - first).get_days() <= LIST_BY_DAY_WITHIN => {
                for day in first.series(1.day()).take_while(|day| *day <= last) {
                    files.extend(self.day_files(day)?);
                }
            }
            _ => files = self.all_files()?,
        }
        let since = range.since.map_or(i64::MIN, |since| since.as_millisecond());
        let until = range.until.map_or(i64::MAX, |until| until.as_millisecond());
        let edges = [range.since, range.until].map(|edge| edge.map(day_of));
        let mut within = Vec::new();
        for of_a_day in files.chunk_by(|a, b| partition_day(&a.key) == partition_day(&b.key)) {
            match partition_day(&of_a_day[0].key).filter(|&day| range.touches(day)) {
                Some(day) if edges.contains(&Some(day)) => {
                    let spans = of_a_day.iter().zip(self.spans(day, of_a_day)?);
                    let overlapping = spans.filter(|(_, (first, last))| *first <= until && since <= *last);
                    within.extend(overlapping.map(|(file, _)| file.clone()));
                }
                Some(_) => within.extend_from_slice(of_a_day),
                None => {}
            }
        }
        Ok(within)
    }

    /// Fails if the table holds Parquet that another engine would read, and seismo would not.
    pub(crate) fn all_files(&self) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        for file in self.store.list(INVOCATIONS)?.into_iter().filter(|file| !is_hidden(&file.key)) {
            if is_data(&file.key) && partition_day(&file.key).is_some() {
                files.push(file);
            } else if file.size > 0 && self.store.tail(&file.key, 4)?.is_some_and(|end| end == b"PAR1"[..]) {
                return Err(Error::Misplaced(self.store.locate(&file.key)));
            }
        }
        Ok(files)
    }

    /// Hands over each row in `range`, day by day. Only `columns` and `started_at` are read; the rest keep their defaults.
    pub fn scan(
        &self,
        range: TimeRange,
        columns: &[Column],
        mut visit: impl FnMut(&Row),
    ) -> Result<(), Error> {
        let files = self.files(range)?;
        let columns = &[columns, &[Column::StartedAt]].concat();
        let mut done = 0;
        for run in runs_of(&files, FETCHED_AT_ONCE_BYTES) {
            let objects: Vec<_> =
                run.par_iter().map(|file| self.store.get(&file.key)).collect::<Result<_, _>>()?;
            // Decoding is about half of the work, so it has a thread of its own.
            thread::scope(|scope| {
                let (sender, decoded) = mpsc::sync_channel(BATCHES_DECODED_AHEAD);
                scope.spawn(move || {
                    (done..).zip(objects).try_for_each(|(index, object)| {
                        match object.map(|object| file::batches(object.bytes, Some(columns))) {
                            Some(Ok(mut batches)) => {
                                batches.try_for_each(|batch| sender.send((index, batch)).ok())
                            }
                            Some(Err(cause)) => sender.send((index, Err(cause))).ok(),
                            None => Some(()),
                        }
                    })
                });
                decoded.into_iter().try_for_each(|(index, batch)| {
                    let mut visit = |row: &Row| {
                        if range.contains(row.started_at) {
                            visit(row);
                        }
                    };
                    self.visit(&files[index].key, batch, &mut visit)
                })
            })?;
            done += run.len();
        }
        Ok(())
    }

    /// Folds each file's rows in `range` into a `T`, on every core. `take` gets those with the earliest file first, each
    /// with the time of its file's first call. No later file has an earlier call, so the reader need not hold a whole day.
    pub fn fold_in_order<T: Default + Send>(
        &self,
        range: TimeRange,
        columns: &[Column],
        add: impl Fn(&mut T, &Row) + Sync,
        mut take: impl FnMut(Timestamp, T),
    ) -> Result<(), Error> {
        let columns = &[columns, &[Column::StartedAt]].concat();
        let fold = |(first, file): &(Timestamp, Listed)| {
            let mut folded = T::default();
            self.read(&file.key, Some(columns), |row| {
                if range.contains(row.started_at) {
                    add(&mut folded, row);
                }
            })?;
            Ok((*first, folded))
        };
        let files = self.files_by_first_call(range)?;
        let mut ready = Vec::new();
        for next in files.chunks(rayon::current_num_threads().min(MOST_FILES_FOLDED_AT_ONCE)) {
            let mut folded: Result<_, Error> = Ok(Vec::new());
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| folded = next.par_iter().map(fold).collect());
                ready.drain(..).for_each(|(first, own)| take(first, own));
            });
            ready = folded?;
        }
        ready.into_iter().for_each(|(first, own)| take(first, own));
        Ok(())
    }

    fn files_by_first_call(&self, range: TimeRange) -> Result<Vec<(Timestamp, Listed)>, Error> {
        let mut ordered = Vec::new();
        for of_a_day in self.files(range)?.chunk_by(|a, b| partition_day(&a.key) == partition_day(&b.key)) {
            let Some(day) = partition_day(&of_a_day[0].key) else { continue };
            for ((first, _), file) in self.spans(day, of_a_day)?.into_iter().zip(of_a_day) {
                // An empty file has no first call.
                ordered.extend(Timestamp::from_millisecond(first).map(|first| (first, file.clone())));
            }
        }
        ordered.sort_by_key(|(first, _)| *first);
        Ok(ordered)
    }

    /// The whole row of one call. Newest files first, since it is recent calls that are asked about.
    pub fn find(&self, request_id: &str, range: TimeRange) -> Result<Option<Row>, Error> {
        for file in self.files(range)?.iter().rev() {
            let (mut is_here, mut found) = (false, None);
            self.read(&file.key, Some(&[Column::RequestId]), |row| is_here |= row.request_id == request_id)?;
            if is_here {
                self.read(&file.key, None, |row| {
                    found = found.take().or_else(|| (row.request_id == request_id).then(|| row.clone()))
                })?;
                return Ok(found);
            }
        }
        Ok(None)
    }
}
