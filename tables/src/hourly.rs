//! Derives `caller_hourly` and the spend rollup from `invocations`, one file of each for each hour.
//!
//! Each day has a manifest of the files that its hours reflect, so what is stale can always be worked
//! out from the store, whenever the last writer died.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;
use jiff::Timestamp;
use jiff::civil::Date;
use rayon::prelude::*;
use seismo_model::{Column, day_of};
use seismo_store::{Expect, Listed, Put};

use crate::arrow::TableRow;
use crate::error::{Damage, Error};
use crate::file::{self, Span};
use crate::hourly_row::{HourlyRow, hour_of, hour_start};
use crate::layout::{CALLER_HOURLY, SPEND_ROLLUP, file_name, is_data, partition, partition_day};
use crate::manifest::{Hours, Manifest, Source, Tags};
use crate::tables::Tables;

/// One day's files of one rollup.
struct Written {
    rollup: &'static str,
    tags: Tags,
    /// The keys of what another tool compacted under a name of its own.
    foreign: Vec<String>,
}

impl Written {
    /// The hours whose file is not as it was written.
    fn unlike(&self, noted: &Tags) -> Hours {
        (0..24).filter(|hour| self.tags.get(hour) != noted.get(hour)).collect()
    }
}

impl Tables {
    /// The rolled-up hours of one day. If a file of them is damaged, the day is summed from `invocations`.
    pub fn hourly(&self, day: Date) -> Result<Vec<HourlyRow>, Error> {
        let mut rows = Vec::new();
        for hour in self.written(CALLER_HOURLY, day)?.tags.into_keys() {
            let Some(object) = self.store.get(&key_of(CALLER_HOURLY, hour_start(day, hour)))? else {
                continue;
            };
            if file::decode(object.bytes, None, |row: &HourlyRow| rows.push(row.clone())).is_err() {
                let sums =
                    self.sum_up(&self.day_files(day)?.iter().collect::<Vec<_>>(), &(0..24).collect())?;
                return Ok((0..24)
                    .flat_map(|hour| HourlyRow::all_of(&sums, hour_start(day, hour)))
                    .collect());
            }
        }
        Ok(rows)
    }

    /// How many of the day's hours of `caller_hourly`, from midnight on, agree with `invocations` as it is now.
    pub(crate) fn current_hours(&self, day: Date) -> Result<i8, Error> {
        let written = self.written(CALLER_HOURLY, day)?;
        if !written.foreign.is_empty() {
            return Ok(0);
        }
        let (before, now) = self.manifests(day, &self.day_files(day)?)?;
        let stale = &before.hours_changed_in(&now) | &written.unlike(&before.written);
        Ok(stale.first().copied().unwrap_or(24))
    }

    /// The day's hours whose spend rollup agrees with `invocations`, each with whether it has calls.
    pub(crate) fn current_sums(&self, day: Date) -> Result<Vec<(Timestamp, bool)>, Error> {
        let written = self.written(SPEND_ROLLUP, day)?;
        let (before, now) = self.manifests(day, &self.day_files(day)?)?;
        let stale = &before.hours_changed_in(&now) | &written.unlike(&before.summed);
        let hours = (0..24).filter(|hour| !stale.contains(hour)).map(|hour| (hour, now.has_calls_in(hour)));
        let whole = hours.filter(|(hour, has_calls)| written.tags.contains_key(hour) == *has_calls);
        Ok(whole.map(|(hour, has_calls)| (hour_start(day, hour), has_calls)).collect())
    }

    /// Brings every day of the rollups into agreement with `invocations`, but for those with the damage that it returns.
    pub fn refresh_all_hourly(&self) -> Result<Vec<Damage>, Error> {
        let files = [self.all_files()?, self.store.list(CALLER_HOURLY)?, self.store.list(SPEND_ROLLUP)?];
        let days: BTreeSet<Date> =
            files.iter().flatten().filter_map(|file| partition_day(&file.key)).collect();
        let refresh = |day| match self.refresh(day, 24, true) {
            Ok(()) => None,
            Err(Error::Damaged(damage)) => Some(Ok(damage)),
            Err(cause) => Some(Err(cause)),
        };
        days.into_par_iter().filter_map(refresh).collect()
    }

    /// Brings the hours of `day` that ended by `closed` up to date, and rewrites no other. Those that an earlier release rolled
    /// up get no spend rollup until they change, since a scheduled run may have no time for a whole day.
    pub fn refresh_hourly(&self, day: Date, closed: Timestamp) -> Result<(), Error> {
        let closed_hours = match day_of(closed).cmp(&day) {
            std::cmp::Ordering::Less => 0,
            std::cmp::Ordering::Equal => hour_of(closed),
            std::cmp::Ordering::Greater => 24,
        };
        self.refresh(day, closed_hours, false)
    }

    fn refresh(&self, day: Date, closed_hours: i8, sums_every_hour: bool) -> Result<(), Error> {
        self.retrying(&partition(CALLER_HOURLY, day), || self.try_refresh(day, closed_hours, sums_every_hour))
    }

    fn written(&self, rollup: &'static str, day: Date) -> Result<Written, Error> {
        let hours: BTreeMap<String, i8> =
            (0..24).map(|hour| (key_of(rollup, hour_start(day, hour)), hour)).collect();
        let mut written = Written { rollup, tags: Tags::new(), foreign: Vec::new() };
        for file in self.store.list(&partition(rollup, day))?.into_iter().filter(|file| is_data(&file.key)) {
            match hours.get(&file.key) {
                Some(hour) => _ = written.tags.insert(*hour, file.tag),
                None => written.foreign.push(file.key),
            }
        }
        Ok(written)
    }

    /// The stored manifest, and one of just `sources`.
    fn manifests(&self, day: Date, sources: &[Listed]) -> Result<(Manifest, Manifest), Error> {
        let before = Manifest::read(self.store(), day)?;
        let now = Manifest { files: self.describe(day, sources, &before)?, ..Manifest::default() };
        Ok((before, now))
    }

    fn try_refresh(&self, day: Date, closed_hours: i8, sums_every_hour: bool) -> Result<Option<()>, Error> {
        // Tags are taken before the sources are listed, so that an older view never replaces a newer one.
        let (hourly, spend) = (self.written(CALLER_HOURLY, day)?, self.written(SPEND_ROLLUP, day)?);
        let sources = self.day_files(day)?;
        let (before, mut after) = self.manifests(day, &sources)?;

        let mut stale = before.hours_changed_in(&after);
        stale.extend(hourly.unlike(&before.written).into_iter().chain(spend.unlike(&before.summed)));
        stale.extend(
            (0..24).filter(|hour| {
                sums_every_hour && after.has_calls_in(*hour) && !spend.tags.contains_key(hour)
            }),
        );
        stale.retain(|hour| *hour < closed_hours);

        let is_touched = |source: &&Listed| !after.files[file_name(&source.key)].hours.is_disjoint(&stale);
        let sums = self.sum_up(&sources.iter().filter(is_touched).collect::<Vec<_>>(), &stale)?;
        let write = |&hour: &i8| {
            let start = hour_start(day, hour);
            Ok([
                self.replace(&hourly, start, HourlyRow::to_batch(&HourlyRow::all_of(&sums, start)))?,
                self.replace(&spend, start, sums.batch(start)?)?,
            ])
        };
        if stale.par_iter().map(write).collect::<Result<Vec<_>, Error>>()?.concat().contains(&Put::Conflict) {
            return Ok(None);
        }
        // What another tool compacted would now be counted twice.
        hourly.foreign.iter().chain(&spend.foreign).try_for_each(|key| self.store.delete(key))?;

        let tags_of = |old: &Written| {
            let new = if stale.is_empty() { Tags::new() } else { self.written(old.rollup, day)?.tags };
            let tag =
                |hour: i8| if stale.contains(&hour) { new.get(&hour) } else { old.tags.get(&hour) }.cloned();
            let with_calls = (0..closed_hours).filter(|hour| after.has_calls_in(*hour));
            Ok::<Vec<_>, Error>(with_calls.map(|hour| (hour, tag(hour))).collect())
        };
        // An hour with calls and no file is noted with an empty tag, so that it stays stale.
        let written =
            tags_of(&hourly)?.into_iter().map(|(hour, tag)| (hour, tag.unwrap_or_default())).collect();
        let summed = tags_of(&spend)?.into_iter().filter_map(|(hour, tag)| Some((hour, tag?))).collect();
        after = Manifest { closed_hours, written, summed, ..after };
        if after != before {
            after.write(self.store(), day)?;
        }
        Ok(Some(()))
    }

    fn replace(&self, written: &Written, hour: Timestamp, rows: RecordBatch) -> Result<Put, Error> {
        let key = key_of(written.rollup, hour);
        Ok(match (rows.num_rows(), written.tags.get(&hour_of(hour))) {
            (0, None) => Put::Written,
            (0, Some(_)) => self.store.delete(&key).map(|()| Put::Written)?,
            (_, tag) => {
                self.store.put(&key, file::encode(&[rows])?, Expect::unchanged(tag.map(|tag| &**tag)))?
            }
        })
    }

    fn describe(
        &self,
        day: Date,
        files: &[Listed],
        known: &Manifest,
    ) -> Result<BTreeMap<String, Source>, Error> {
        let describe = |(file, span): (&Listed, Span)| {
            let name = file_name(&file.key);
            let [first, last] = [span.0, span.1].map(|ms| Timestamp::from_millisecond(ms).ok().map(hour_of));
            let mut hours = Hours::new();
            match known.files.get(name).filter(|source| source.tag == file.tag) {
                Some(source) => hours.clone_from(&source.hours),
                None if first.is_some() && first == last => hours.extend(first),
                None => {
                    _ = self.read(&file.key, Some(&[Column::StartedAt]), |row| {
                        hours.extend([hour_of(row.started_at)])
                    })?
                }
            }
            Ok((name.to_owned(), Source { tag: file.tag.clone(), hours, span }))
        };
        files.par_iter().zip(self.spans(day, files)?).map(describe).collect()
    }
}

pub fn key_of(rollup: &str, hour: Timestamp) -> String {
    format!("{}/hour-{:02}.parquet", partition(rollup, day_of(hour)), hour_of(hour))
}
