//! Adds up each spender's use in the two spans, from sums of calls where the rollup has them.

use rust_decimal::Decimal;
use seismo_attribution::prices::{Itemized, Pricer};
use seismo_model::{Column, Groups, Row, hour_number};
use seismo_tables::Summed;

use super::changes::SpenderUsage;
use super::charged::KnownTerms;
use super::parts::Spender;
use super::runaways::Runaways;
use super::savings::{Answer, Opportunities};
use crate::scan::{Gather, GatherSums};

pub type Spenders = Groups<Spender, (SpenderUsage, Opportunities)>;

#[derive(Clone)]
pub struct Comparison<'a> {
    terms: KnownTerms<'a>,
    /// `None` while it reads the earlier span, which has neither runaways nor savings.
    later: Option<&'a Runaways>,
    pub spenders: Spenders,
    pub before_usd: Decimal,
    pub after_usd: Decimal,
    pub unpriced_calls: u64,
}

impl<'a> Comparison<'a> {
    pub fn new(pricer: &'a Pricer, later: Option<&'a Runaways>) -> Self {
        let (spenders, before_usd, after_usd, unpriced_calls) = Default::default();
        Self { terms: KnownTerms::new(pricer), later, spenders, before_usd, after_usd, unpriced_calls }
    }

    pub fn may_cache(&self) -> impl Iterator<Item = &Spender> {
        self.spenders.iter().filter(|(_, (_, own))| own.may_cache).map(|(spender, _)| spender)
    }

    /// False for a sum that cannot stand in for its calls.
    fn count(&mut self, row: &Row, summed: Summed, is_runaway: bool) -> bool {
        let (usage, opportunities) = self.spenders.entry((&row.caller, &row.prompt), || Spender::of(row));
        let Some(cost) = row.cost_usd else {
            self.unpriced_calls += summed.calls.unsigned_abs();
            usage.add_unpriced(summed.calls.unsigned_abs(), self.later.is_some());
            return true;
        };
        let call = self.terms.charged(row, summed, cost);
        if call.is_empty() {
            return true;
        }
        if is_runaway {
            usage.has_runaway = true;
        } else {
            usage.add(row, &call, self.later.is_some());
        }
        if self.later.is_some() {
            self.after_usd += cost;
            opportunities.add(row, &call);
        } else {
            self.before_usd += cost;
        }
        !call.crosses_a_band()
    }
}

impl Gather for Comparison<'_> {
    fn columns(&self) -> Vec<Column> {
        let ids = self.later.filter(|runaways| !runaways.hours.is_empty()).map(|_| Column::RequestId);
        self.summed_columns().into_iter().chain(ids).collect()
    }

    fn add(&mut self, row: &Row) {
        let is_runaway =
            self.later.is_some_and(|runaways| runaways.request_ids.contains(row.request_id.as_str()));
        self.count(row, Summed::of(row), is_runaway);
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

impl GatherSums for Comparison<'_> {
    fn summed_columns(&self) -> Vec<Column> {
        let of_savings =
            self.later.map(|_| [Answer::COLUMNS, Opportunities::COLUMNS].concat()).unwrap_or_default();
        [&[Column::Caller, Column::Prompt, Column::CostUsd], Itemized::COLUMNS, &of_savings].concat()
    }

    fn add_sum(&mut self, row: &Row, summed: &Summed) -> bool {
        let may_hold_runaway =
            self.later.is_some_and(|runaways| runaways.hours.contains(&hour_number(row.started_at)));
        !may_hold_runaway && self.count(row, *summed, false)
    }
}
