//! Spend by team, caller and model, the budgets, and what is unpriced or untagged.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::{
    CallerSource, Column, CostStatus, Period, Row, Selection, TimeRange, Totals, Value, day_of,
};
use seismo_tables::Summed;
use serde::{Serialize, Serializer};

use super::overview::costs as over_time;
use super::scope::Scope;
use crate::axis::{Axis, Values};
use crate::cube::{Cube, Part};
use crate::figures::Figures;
use crate::report::{Order, Report};
use crate::scan::{Gather, GatherSums, gather_sums};

/// The fields that [`costs`] needs.
pub const SHARED_BY: [Column; 3] = [Column::Team, Column::Caller, Column::Model];
/// The fields that [`gaps`] needs.
pub const GAP_FIELDS: [Column; 7] = [
    Column::CostStatus,
    Column::ModelId,
    Column::CostNote,
    Column::CallerSource,
    Column::Team,
    Column::Principal,
    Column::AccountId,
];
const ROWS_LISTED: usize = 10;
/// As many as there are colours.
const ROWS_DRAWN: usize = 8;

#[derive(Serialize, JsonSchema)]
pub struct Costs {
    pub axis: Axis,
    pub total: Figures,
    pub shares: Vec<Shares>,
    pub budgets: Vec<Budget>,
}

#[derive(Serialize, JsonSchema)]
pub struct Shares {
    pub by: &'static str,
    /// Costliest first.
    pub rows: Vec<Share>,
    pub left_out: usize,
    /// Of all that are not drawn by themselves.
    pub rest_over_time: Option<Values>,
}

#[derive(Serialize, JsonSchema)]
pub struct Share {
    pub name: Option<String>,
    #[serde(flatten)]
    pub spent: Spent,
    pub over_time: Option<Values>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Spent {
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Option<f64>")]
    pub cost_usd: Option<Decimal>,
    pub calls: i64,
    pub unpriced_calls: i64,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Budget {
    pub team: String,
    pub month: String,
    pub budget_usd: f64,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize, JsonSchema)]
pub struct Gaps {
    pub unpriced: Report,
    pub untagged: Report,
}

/// Each team's spend in the whole of the month in which the axis ends. It takes no filter or time, since a part of a
/// team's calls says nothing about its budget.
pub fn budgets(scope: &Scope) -> Result<Vec<Budget>> {
    if scope.project.budgets.is_empty() {
        return Ok(Vec::new());
    }
    let month = Period::Month.start_of(Timestamp::from_second(scope.axis.until - 1)?);
    let days = i64::from(day_of(month).days_in_month());
    let range = TimeRange::between(month, month.checked_add(SignedDuration::from_hours(24 * days))?);
    let cube =
        Cube::of_sums(scope.tables, &Selection::default().within(range), &[Column::Team.into()], None)?;
    let by_team: BTreeMap<_, _> = cube.whole().split_by(Column::Team).into_iter().collect();
    let mut budgets = Vec::new();
    for (team, budget) in &scope.project.budgets {
        let nothing = Spent { cost_usd: Some(0.into()), calls: 0, unpriced_calls: 0 };
        budgets.push(Budget {
            team: team.clone(),
            month: month.strftime("%B %Y").to_string(),
            budget_usd: budget.monthly_usd,
            spent: by_team.get(&Some(team.as_str())).map_or(nothing, spent),
        });
    }
    Ok(budgets)
}

/// With a filter, only the budgets of the teams that made those calls.
pub fn costs(scope: &Scope, calls: &Part, budgets: &[Budget]) -> Costs {
    let is_shown = |budget: &&Budget| {
        scope.selection.columns().is_empty()
            || !calls.having(Column::Team, |team| team == Some(budget.team.as_str())).is_empty()
    };
    Costs {
        axis: scope.axis,
        total: Figures(calls.sums()),
        shares: SHARED_BY.into_iter().map(|column| shares(calls, column, scope.rows(ROWS_LISTED))).collect(),
        budgets: budgets.iter().filter(is_shown).cloned().collect(),
    }
}

fn shares(calls: &Part, column: Column, limit: usize) -> Shares {
    let mut parts = calls.split_by(column);
    parts.sort_by_cached_key(|(_, part)| Reverse(part.sums().cost_usd));
    let drawn = |part: &Part| over_time(&part.steps(Totals::merge_sums));
    let mut rows = Vec::new();
    for (place, (name, part)) in parts.iter().take(limit).enumerate() {
        let over_time = (place < ROWS_DRAWN).then(|| drawn(part));
        rows.push(Share { name: name.map(String::from), spent: spent(part), over_time });
    }
    let mut rest = calls.none();
    parts.iter().skip(ROWS_DRAWN).for_each(|(_, part)| rest.extend(part));
    Shares {
        by: column.name(),
        left_out: parts.len() - rows.len(),
        rows,
        rest_over_time: (!rest.is_empty()).then(|| drawn(&rest)),
    }
}

/// Just the calls that [`gaps`] lists, which are usually few.
pub fn calls_with_gaps(scope: &Scope) -> Result<Cube> {
    let empty = WithGaps(Cube::empty(&scope.selection, &GAP_FIELDS.map(Into::into), None));
    Ok(gather_sums(scope.tables, &scope.selection, &empty)?.0)
}

#[derive(Clone)]
struct WithGaps(Cube);

impl Gather for WithGaps {
    fn columns(&self) -> Vec<Column> {
        self.0.columns()
    }

    fn tested(&self) -> Vec<Column> {
        vec![Column::CostStatus, Column::Team, Column::CallerSource]
    }

    fn wants(&mut self, row: &Row) -> bool {
        row.cost_status == CostStatus::Unpriced
            || row.team.is_none()
            || row.caller_source == Some(CallerSource::Principal)
    }

    fn add(&mut self, row: &Row) {
        self.0.add(row);
    }

    fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }
}

impl GatherSums for WithGaps {
    fn summed_columns(&self) -> Vec<Column> {
        self.tested()
    }

    fn add_sum(&mut self, row: &Row, _: &Summed) -> bool {
        !self.wants(row)
    }
}

pub fn gaps(scope: &Scope, calls: &Part) -> Gaps {
    let unpriced = calls.having(Column::CostStatus, |status| status == Some(CostStatus::Unpriced.into()));
    let is_principal = |source: Option<&str>| source == Some(CallerSource::Principal.into());
    let mut untagged = calls.having(Column::Team, |team| team.is_none());
    untagged.extend(
        &calls.having(Column::Team, |team| team.is_some()).having(Column::CallerSource, is_principal),
    );
    let by = |columns: [Column; 2]| columns.map(Into::into).to_vec();
    Gaps {
        unpriced: Report::of(
            &unpriced,
            by([Column::ModelId, Column::CostNote]),
            Order::Calls,
            scope.rows(ROWS_LISTED),
        ),
        untagged: Report::of(
            &untagged,
            by([Column::Principal, Column::AccountId]),
            Order::Cost,
            scope.rows(ROWS_LISTED),
        ),
    }
}

fn spent(calls: &Part) -> Spent {
    let sums = calls.sums();
    Spent { cost_usd: sums.cost_usd, calls: sums.calls, unpriced_calls: sums.unpriced_calls }
}

fn exactly<S: Serializer>(amount: &Option<Decimal>, serializer: S) -> Result<S::Ok, S::Error> {
    amount.map_or(Value::Null, Value::Money).serialize(serializer)
}
