//! Why spend moved between two spans of time, what would save some of it, and where the month is heading.

pub(crate) mod cache_limits;
mod caching;
mod changes;
mod charged;
mod comparison;
mod forecast;
mod onset;
mod parts;
mod replay;
mod runaways;
mod savings;
mod spans;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use rayon::prelude::*;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::{Selection, TimeRange};
use seismo_project::Project;
use seismo_tables::Tables;
use serde::Serialize;

use crate::conversations::{CacheMisses, Linked, Order};
use crate::dollars;
use crate::scan::{Gather, gather_sums};
pub use changes::{Cause, Change};
use comparison::{Comparison, Spenders};
pub use forecast::{Forecast, TeamForecast};
pub use parts::Spender;
use replay::{Replayed, replay};
use runaways::Runaways;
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
    let [earlier, later] = [(spans.before_since, spans.before_until), (spans.since, spans.until)]
        .map(|(since, until)| selection.within(TimeRange::between(since, until)));
    let mut comparison = gather_sums(tables, &later, &Comparison::new(&project.pricer, Some(&runaways)))?;
    comparison.merge(gather_sums(tables, &earlier, &Comparison::new(&project.pricer, None))?);
    let replayed = replay(tables, &later, &project.pricer, comparison.may_cache())?;
    let known_until = spans.data_ends.unwrap_or(spans.until.min(now.max(spans.since)));
    let month = forecast::Month::ending_at(known_until, spans.first_call).read(tables)?;

    let Comparison { spenders, before_usd, after_usd, unpriced_calls, .. } = comparison;
    let (mut changes, mut savings) = explain(spenders, replayed, spans);
    changes.extend(runaways.changes);
    changes.sort_by_key(|change| Reverse(change.usd.abs()));
    savings.sort_by_key(|saving| Reverse(saving.usd));
    Ok(Spend {
        before_since: spans.before_since,
        before_until: spans.before_until,
        data_ends: spans.data_ends,
        since: spans.since,
        until: spans.until,
        data_begins: spans.late_beginning(),
        before_usd,
        after_usd,
        unpriced_calls,
        changes,
        savings,
        cache_misses,
        forecast: Some(month.forecast(&project.budgets)),
    })
}

fn explain(
    spenders: Spenders,
    mut replayed: BTreeMap<Spender, Replayed>,
    spans: Spans,
) -> (Vec<Change>, Vec<Saving>) {
    let each: Vec<_> = BTreeMap::from_iter(spenders)
        .into_iter()
        .map(|(spender, own)| (replayed.remove(&spender).unwrap_or_default(), spender, own))
        .collect();
    let (changes, savings): (Vec<_>, Vec<_>) = each
        .into_par_iter()
        .map(|(replayed, spender, (usage, opportunities))| {
            (usage.changes(&spender, spans), opportunities.savings(&spender, replayed))
        })
        .unzip();
    (changes.into_iter().flatten().collect(), savings.into_iter().flatten().collect())
}
