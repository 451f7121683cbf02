//! Ways to answer a question without decoding every row.

use jiff::Timestamp;
use jiff::civil::Date;
use parquet::arrow::arrow_reader::RowSelection;
use rayon::prelude::*;
use seismo_model::{Column, Period, Row, TimeRange, hour_number};
use seismo_store::Listed;

use crate::error::Error;
use crate::file::{self, EMPTY_SPAN, Span};
use crate::hourly_row::{HourlyRow, hour_start};
use crate::layout::partition_day;
use crate::tables::Tables;

/// A stretch of time, split between the two tables so that each call is in one part.
#[derive(Default)]
pub struct RolledUp {
    pub hours: Vec<HourlyRow>,
    /// Parts of hours, and hours that the rollup does not have yet. They must be read from `invocations`.
    pub rest: Vec<TimeRange>,
}

impl Tables {
    /// Reads `tested` of every row of a file, and `columns` only of those that pass the test.
    pub fn read_where(
        &self,
        key: &str,
        (tested, mut test): (&[Column], impl FnMut(&Row) -> bool),
        columns: &[Column],
        mut visit: impl FnMut(&Row),
    ) -> Result<(), Error> {
        let Some(object) = self.store.get(key)? else { return Ok(()) };
        let unreadable = |cause| self.unreadable(key, cause);
        let mut passed = Vec::new();
        for batch in file::batches(object.bytes.clone(), Some(tested)).map_err(unreadable)? {
            self.visit(key, batch, &mut |row| passed.push(test(row)))?;
        }
        if !passed.contains(&true) {
            return Ok(());
        }
        let rows = RowSelection::from_filters(&[passed.into()]);
        let mut batches =
            file::selected_batches(object.bytes, Some(columns), Some(rows)).map_err(unreadable)?;
        batches.try_for_each(|batch| self.visit(key, batch, &mut visit))
    }

    /// The times of the first and last call in `range`, from the files' footers. Where a file crosses an end
    /// of the range, that end stands in for the call.
    pub fn extent(&self, range: TimeRange) -> Result<Option<(Timestamp, Timestamp)>, Error> {
        let files = self.files(range)?;
        let days = by_day(&files);
        let mut spans = self.spans_of_first_day(days.iter())?;
        spans.extend(self.spans_of_first_day(days.iter().rev())?);
        let time = |ms: Option<i64>| Timestamp::from_millisecond(ms?).ok();
        let first = time(spans.iter().map(|(first, _)| *first).min());
        let last = time(spans.iter().map(|(_, last)| *last).max());
        Ok(first.zip(last).map(|(first, last)| {
            (first.max(range.since.unwrap_or(first)), last.min(range.until.unwrap_or(last)))
        }))
    }

    /// A day may have only empty files, and is then passed over.
    fn spans_of_first_day<'a>(
        &self,
        days: impl Iterator<Item = &'a (Date, &'a [Listed])>,
    ) -> Result<Vec<Span>, Error> {
        for (day, files) in days {
            let spans = self.spans(*day, files)?;
            if spans.iter().any(|span| *span != EMPTY_SPAN) {
                return Ok(spans);
            }
        }
        Ok(Vec::new())
    }

    /// The hours that lie wholly in `range` and that the spend rollup can answer for, each with whether it has calls.
    pub fn summed_hours(&self, range: TimeRange) -> Result<Vec<(Timestamp, bool)>, Error> {
        let files = self.files(range)?;
        let days = by_day(&files)
            .par_iter()
            .map(|(day, _)| self.current_sums(*day))
            .collect::<Result<Vec<_>, _>>()?;
        let is_within = |hour: Timestamp| {
            range.contains(hour) && range.until.is_none_or(|until| hour < Period::Hour.start_of(until))
        };
        Ok(days.into_iter().flatten().filter(|(hour, _)| is_within(*hour)).collect())
    }

    /// Those of [`Self::files`] that may have calls in an hour that is wanted. Hours are counted from 1970.
    pub fn files_of_hours(
        &self,
        range: TimeRange,
        is_wanted: impl Fn(i64) -> bool,
    ) -> Result<Vec<Listed>, Error> {
        let [first_hour, last_hour] = [range.since, range.last_moment()].map(|at| at.map(hour_number));
        let mut wanted = Vec::new();
        for (day, files) in by_day(&self.files(range)?) {
            for (file, span) in files.iter().zip(self.spans(day, files)?) {
                let [first, last] = [span.0, span.1].map(|ms| ms.div_euclid(3_600_000));
                let mut hours = first.max(first_hour.unwrap_or(first))..=last.min(last_hour.unwrap_or(last));
                wanted.extend(hours.any(&is_wanted).then(|| file.clone()));
            }
        }
        Ok(wanted)
    }

    pub fn rolled_up(&self, range: TimeRange) -> Result<RolledUp, Error> {
        let files = self.files(range)?;
        let days: Vec<RolledUp> = by_day(&files)
            .par_iter()
            .map(|(day, _)| self.rolled_up_day(*day, range))
            .collect::<Result<_, _>>()?;
        let mut all = RolledUp::default();
        for day in days {
            all.hours.extend(day.hours);
            all.rest.extend(day.rest);
        }
        Ok(all)
    }

    fn rolled_up_day(&self, day: Date, range: TimeRange) -> Result<RolledUp, Error> {
        let after = |hours: i8| hour_start(day, hours);
        let since = range.since.unwrap_or(after(0)).max(after(0));
        let until = range.until.unwrap_or(after(24)).min(after(24));

        let first_whole_hour = (0..=24).map(after).find(|hour| *hour >= since).unwrap_or(until);
        let current_until = after(self.current_hours(day)?).min(Period::Hour.start_of(until));
        if first_whole_hour >= current_until {
            return Ok(RolledUp { hours: Vec::new(), rest: vec![TimeRange::between(since, until)] });
        }
        let mut hours = self.hourly(day)?;
        hours.retain(|row| (first_whole_hour..current_until).contains(&row.hour));
        let edges = [(since, first_whole_hour), (current_until, until)];
        let rest =
            edges.into_iter().filter(|(from, to)| from < to).map(|(from, to)| TimeRange::between(from, to));
        Ok(RolledUp { hours, rest: rest.collect() })
    }
}

fn by_day(files: &[Listed]) -> Vec<(Date, &[Listed])> {
    let days = files.chunk_by(|a, b| partition_day(&a.key) == partition_day(&b.key));
    days.filter_map(|files| Some((partition_day(&files[0].key)?, files))).collect()
}
