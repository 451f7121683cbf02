//! Lists the calls behind a figure: the first few, in some order.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use rayon::prelude::*;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::{Column, Field, Row, Selection, Value};
use seismo_tables::Tables;
use serde::ser::{Serialize, Serializer};

use crate::scan;

/// A row, or some of its columns. Its JSON has the table's column names.
#[derive(Clone)]
pub struct Call {
    pub row: Row,
    pub columns: &'static [Column],
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.columns.iter().map(|column| (column.name(), self.row.get(*column))))
    }
}

#[derive(serde::Serialize, JsonSchema)]
pub struct Calls {
    pub calls: Vec<Call>,
    /// Before the limit.
    pub matched: usize,
}

/// Greatest first, unless it is ascending. Calls with no value come last, and equal ones newest first.
pub struct Sort {
    pub field: Field,
    pub is_ascending: bool,
}

/// Text that spells a number sorts as one, after any other text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Text(String),
    Number(Decimal),
    Time(Timestamp),
}

#[derive(Clone)]
struct Rank {
    key: Option<Key>,
    started_at: Timestamp,
}

impl Sort {
    fn rank(&self, row: &Row) -> Rank {
        let value = self.field.of(row);
        let key = match value {
            Value::Null => None,
            Value::Text(text) => Some(text.parse().map_or_else(|_| Key::Text(text.to_owned()), Key::Number)),
            Value::Flag(flag) => Some(Key::Number(u8::from(flag).into())),
            Value::Count(count) => Some(Key::Number(count.into())),
            Value::Number(number) => Decimal::try_from(number).ok().map(Key::Number),
            Value::Money(amount) => Some(Key::Number(amount)),
            Value::Time(at) => Some(Key::Time(at)),
            Value::List(_) | Value::Tags(_) | Value::Counts(_) => self.field.label(row).map(Key::Text),
        };
        Rank { key, started_at: row.started_at }
    }

    /// `Less` if `a` is listed first.
    fn compare(&self, a: &Rank, b: &Rank) -> Ordering {
        let by_key = match (&a.key, &b.key) {
            (Some(a), Some(b)) if self.is_ascending => a.cmp(b),
            (a, b) => b.cmp(a),
        };
        by_key.then(b.started_at.cmp(&a.started_at))
    }
}

/// Reads the sorted column of every selected call, and then `columns` of only the first `limit`.
pub fn calls(
    tables: &Tables,
    selection: &Selection,
    sort: &Sort,
    limit: usize,
    columns: &'static [Column],
) -> Result<Calls> {
    let files = tables.files(selection.range)?;
    let leaders = files.par_iter().map(|file| Leaders::of_file(tables, &file.key, selection, sort, limit));
    let leaders = leaders.try_reduce(Leaders::default, |mut all, more| {
        all.matched += more.matched;
        all.ranks.extend(more.ranks);
        all.keep_first(sort, limit);
        Ok(all)
    })?;
    // In rank order, so each file ends up with the last rank that it gives.
    let last_in_file: BTreeMap<&str, &Rank> = leaders.ranks.iter().map(|(rank, key)| (*key, rank)).collect();
    let tested = [selection.columns(), vec![sort.field.column(), Column::StartedAt]].concat();
    let read = [columns, &tested, &[Column::RequestId]].concat();
    let fetch = |(key, last): (&str, &Rank)| {
        let is_listed = |row: &Row| {
            sort.compare(&sort.rank(row), last).is_le()
                && selection.range.contains(row.started_at)
                && selection.matches(row)
        };
        let mut rows = Vec::new();
        tables
            .read_where(key, (&tested, is_listed), &read, |row| rows.push((sort.rank(row), row.clone())))?;
        Ok(rows)
    };
    let fetched: Vec<Vec<(Rank, Row)>> = last_in_file.into_par_iter().map(fetch).collect::<Result<_>>()?;
    let mut rows: Vec<_> = fetched.into_iter().flatten().collect();
    rows.sort_by(|a, b| sort.compare(&a.0, &b.0).then_with(|| a.1.request_id.cmp(&b.1.request_id)));
    let calls = rows.into_iter().take(limit).map(|(_, row)| Call { row, columns }).collect();
    Ok(Calls { calls, matched: leaders.matched })
}

/// The ranks that come first, each with the key of its file.
#[derive(Default)]
struct Leaders<'a> {
    ranks: Vec<(Rank, &'a str)>,
    matched: usize,
}

impl<'a> Leaders<'a> {
    fn of_file(
        tables: &Tables,
        key: &'a str,
        selection: &Selection,
        sort: &Sort,
        limit: usize,
    ) -> Result<Self> {
        let mut ranks = Vec::new();
        scan::read(tables, key, selection, &[sort.field.column()], |row| ranks.push((sort.rank(row), key)))?;
        let mut leaders = Self { matched: ranks.len(), ranks };
        leaders.keep_first(sort, limit);
        Ok(leaders)
    }

    fn keep_first(&mut self, sort: &Sort, limit: usize) {
        let compare = |a: &(Rank, &str), b: &(Rank, &str)| sort.compare(&a.0, &b.0).then(a.1.cmp(b.1));
        if self.ranks.len() > limit {
            self.ranks.select_nth_unstable_by(limit, compare);
            self.ranks.truncate(limit);
        }
        self.ranks.sort_by(compare);
    }
}
