//! Why spend moved between two spans of time, what would save some of it, and where the month is heading.

pub(crate) mod cache_limits;
mod caching;
mod changes;
mod charged;
mod forecast;
mod onset;
mod parts;
mod runaways;
mod savings;
mod spans;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use rayon::prelude::*;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_attribution::prices::{Itemized, Pricer};
use seismo_model::{Column, Groups, Row, Selection, TimeRange};
use seismo_project::Project;
use seismo_tables::Tables;
use serde::Serialize;

use crate::conversations::{CacheMisses, Linked, Order};
use crate::dollars;
use crate::scan::{Gather, gather};
use changes::SpenderUsage;
pub use changes::{Cause, Change};
use charged::KnownTerms;
pub use forecast::{Forecast, TeamForecast};
pub use parts::Spender;
use runaways::Runaways;
use savings::Opportunities;
pub use savings::{Saving, SavingKind};
use spans::Spans;
pub use spans::comparable_part;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Spend {
    #[schemars(with = "String")]
    pub before_since: Timestamp,
    /// The same as `since`, unless both spans were cut short at `data_ends`.
    #[schemars(with = "String")]
    pub before_until: Timestamp,
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// When the tables begin, if that leaves the earlier span short of calls.
    #[schemars(with = "Option<String>")]
    pub data_begins: Option<Timestamp>,
    /// When they end, if the time that was asked for runs past that. If all of it does, both spans are empty.
    #[schemars(with = "Option<String>")]
    pub data_ends: Option<Timestamp>,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub before_usd: Decimal,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub after_usd: Decimal,
    /// Calls of either span that have no price, and so are in neither sum.
    pub unpriced_calls: u64,
    /// They sum to the difference exactly. The largest first.
    pub changes: Vec<Change>,
    /// Each is a ceiling for the later span, and two may overlap. The largest first.
    pub savings: Vec<Saving>,
    /// Of the later span. The costliest first.
    pub cache_misses: Vec<CacheMisses>,
    /// Of all calls, whatever was selected. A page that must not go beyond its selection takes it out.
    pub forecast: Option<Forecast>,
}

impl Spend {
    /// The time that gives just this comparison when it is asked for, whenever that is.
    pub fn asked(&self) -> TimeRange {
        TimeRange::between(self.since, spans::later(self.since, self.since.duration_since(self.before_since)))
    }
}

/// Compares the selection's time, by default the last seven days with data, with as long a time before it.
pub fn spend(tables: &Tables, project: &Project, selection: &Selection, now: Timestamp) -> Result<Spend> {
    let spans = Spans::choose(tables, selection.range, now)?;
    let both = selection.within(TimeRange::between(spans.before_since, spans.until));
    let linked = Linked::read(tables, &both, (Order::default(), 0), Some(&project.pricer))?;
    let (cache_misses, runaways) = (linked.cache_misses(spans.since), Runaways::find(&linked, spans));
    drop(linked);
    let empty =
        Comparison { runaway_ids: Some(&runaways.request_ids), ..Comparison::new(&project.pricer, spans) };
    let mut comparison =
        gather(tables, &selection.within(TimeRange::between(spans.since, spans.until)), &empty)?;
    let earlier = selection.within(TimeRange::between(spans.before_since, spans.before_until));
    comparison.merge(gather(tables, &earlier, &Comparison { reads_later_span: false, ..empty })?);
    let known_until = spans.data_ends.unwrap_or(spans.until.min(now.max(spans.since)));
    let month = forecast::Month::ending_at(known_until, spans.first_call);
    let mut found =
        Spend { cache_misses, ..comparison.finish(month.read(tables)?.forecast(&project.budgets)) };
    found.changes.extend(runaways.changes);
    found.changes.sort_by_key(|change| Reverse(change.usd.abs()));
    Ok(found)
}

#[derive(Clone)]
struct Comparison<'a> {
    terms: KnownTerms<'a>,
    spans: Spans,
    /// Only that span has savings and runaways, which need many more columns.
    reads_later_span: bool,
    runaway_ids: Option<&'a HashSet<Box<str>>>,
    spenders: Groups<Spender, (SpenderUsage, Opportunities)>,
    before_usd: Decimal,
    after_usd: Decimal,
    unpriced_calls: u64,
}

impl<'a> Comparison<'a> {
    fn new(pricer: &'a Pricer, spans: Spans) -> Self {
        Self {
            terms: KnownTerms::new(pricer),
            spans,
            reads_later_span: true,
            runaway_ids: None,
            spenders: Groups::default(),
            before_usd: Decimal::ZERO,
            after_usd: Decimal::ZERO,
            unpriced_calls: 0,
        }
    }

    fn finish(self, forecast: Forecast) -> Spend {
        let explain = |(spender, (usage, opportunities)): (Spender, (SpenderUsage, Opportunities))| {
            (usage.changes(&spender, self.spans), opportunities.savings(&spender))
        };
        let (changes, savings): (Vec<_>, Vec<_>) =
            BTreeMap::from_iter(self.spenders).into_par_iter().map(explain).unzip();
        let mut savings: Vec<Saving> = savings.into_iter().flatten().collect();
        savings.sort_by_key(|saving| Reverse(saving.usd));
        Spend {
            before_since: self.spans.before_since,
            before_until: self.spans.before_until,
            data_ends: self.spans.data_ends,
            since: self.spans.since,
            until: self.spans.until,
            data_begins: self.spans.late_beginning(),
            before_usd: self.before_usd,
            after_usd: self.after_usd,
            unpriced_calls: self.unpriced_calls,
            changes: changes.into_iter().flatten().collect(),
            savings,
            cache_misses: Vec::new(),
            forecast: Some(forecast),
        }
    }
}

impl Gather for Comparison<'_> {
    fn columns(&self) -> Vec<Column> {
        let own = [Column::Caller, Column::Prompt, Column::CostUsd];
        if !self.reads_later_span {
            return [&own, Itemized::COLUMNS].concat();
        }
        let ids = self.runaway_ids.filter(|ids| !ids.is_empty()).map(|_| Column::RequestId);
        [&own, Itemized::COLUMNS, Opportunities::COLUMNS, ids.as_slice()].concat()
    }

    fn add(&mut self, row: &Row) {
        let is_after = row.started_at >= self.spans.since;
        if !is_after && row.started_at >= self.spans.before_until {
            return;
        }
        let (history, opportunities) = self.spenders.entry((&row.caller, &row.prompt), || Spender::of(row));
        let Some(cost) = row.cost_usd else {
            self.unpriced_calls += 1;
            return history.add_unpriced(is_after);
        };
        let call = self.terms.charged(row, cost);
        // A throttled call is free, and counting it would make the others look shorter.
        if cost.is_zero() && call.items.tokens == [0; 5] {
            return;
        }
        if is_after && self.runaway_ids.is_some_and(|ids| ids.contains(row.request_id.as_str())) {
            history.has_runaway = true;
        } else {
            history.add(row, &call, is_after);
        }
        if is_after {
            self.after_usd += cost;
            opportunities.add(row, &call);
        } else {
            self.before_usd += cost;
        }
    }

    fn merge(&mut self, other: Self) {
        self.spenders.merge(other.spenders, |own, more| {
            own.0.merge(more.0);
            own.1.merge(more.1);
        });
        self.before_usd += other.before_usd;
        self.after_usd += other.after_usd;
        self.unpriced_calls += other.unpriced_calls;
    }
}
