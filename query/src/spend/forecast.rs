//! Where the month's spend will end, if the pace of the last week holds. Months are in UTC.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::{Column, Selection, TimeRange, day_of, rough};
use seismo_project::Budget;
use seismo_tables::Tables;
use serde::Serialize;

use super::spans::{later, start_of};
use crate::cube::{Cube, Part};
use crate::dollars;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// A week evens out weekends.
const PACE_OVER: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, Serialize, JsonSchema)]
pub struct Forecast {
    /// Such as `2026-12`.
    pub month: String,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub spent_usd: Decimal,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub projected_usd: Decimal,
    pub budgets: Vec<TeamForecast>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TeamForecast {
    pub team: String,
    pub budget_usd: f64,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub spent_usd: Decimal,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub projected_usd: Decimal,
    pub is_over: bool,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    this_month: Decimal,
    lately: Decimal,
}

pub struct Month {
    start: Timestamp,
    end: Timestamp,
    pace_since: Timestamp,
    until: Timestamp,
    all: Spent,
    by_team: BTreeMap<Option<String>, Spent>,
}

impl Month {
    pub fn ending_at(until: Timestamp, first_call: Option<Timestamp>) -> Self {
        let last_day = day_of(later(until, -SignedDuration::from_nanos(1)));
        Self {
            start: start_of(last_day.first_of_month()),
            end: later(start_of(last_day.last_of_month()), DAY),
            pace_since: later(until, -PACE_OVER).max(first_call.unwrap_or(Timestamp::MIN)),
            until,
            all: Spent::default(),
            by_team: BTreeMap::new(),
        }
    }

    /// Of all calls, since a budget is for all that a team spends, whatever the question is about.
    pub fn read(mut self, tables: &Tables) -> Result<Self> {
        let by_team = |since: Timestamp| {
            let selection = Selection::default().within(TimeRange::between(since, self.until));
            Cube::of_sums(tables, &selection, &[Column::Team.into()], None)
        };
        let (this_month, lately) = (by_team(self.start)?, by_team(self.pace_since)?);
        let usd = |calls: &Part| calls.sums().cost_usd.unwrap_or_default();
        self.all = Spent { this_month: usd(&this_month.whole()), lately: usd(&lately.whole()) };
        for (team, calls) in this_month.whole().split_by(Column::Team) {
            self.by_team.entry(team.map(String::from)).or_default().this_month = usd(&calls);
        }
        for (team, calls) in lately.whole().split_by(Column::Team) {
            self.by_team.entry(team.map(String::from)).or_default().lately = usd(&calls);
        }
        Ok(self)
    }

    fn projected(&self, spent: Spent) -> Decimal {
        // An hour of calls says too little about the rest of its day.
        let seen = self.until.duration_since(self.pace_since).max(DAY);
        let left = self.end.duration_since(self.until);
        let to_come = spent.lately * Decimal::from(left.as_secs()) / Decimal::from(seen.as_secs());
        spent.this_month + to_come.round_dp(6)
    }

    pub fn forecast(&self, budgets: &BTreeMap<String, Budget>) -> Forecast {
        let of_team = |(team, budget): (&String, &Budget)| {
            let spent = self.by_team.get(&Some(team.clone())).copied().unwrap_or_default();
            let projected_usd = self.projected(spent);
            TeamForecast {
                team: team.clone(),
                budget_usd: budget.monthly_usd,
                spent_usd: spent.this_month,
                projected_usd,
                is_over: rough(projected_usd) > budget.monthly_usd,
            }
        };
        Forecast {
            month: self.start.strftime("%Y-%m").to_string(),
            spent_usd: self.all.this_month,
            projected_usd: self.projected(self.all),
            budgets: budgets.iter().map(of_team).collect(),
        }
    }
}
