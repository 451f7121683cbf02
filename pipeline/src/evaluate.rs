//! The one driver that evaluates stored calls, period by period. The scheduled function, every command and the
//! release judge call it, so that they cannot disagree.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use rayon::prelude::*;
use rust_decimal::prelude::ToPrimitive;
use seismo_alarms::{Decided, Driver, Monitor, Policy, Replayed, Spending, Steps};
use seismo_model::{Row, Selection, TimeRange, day_of};
use seismo_project::Project;
use seismo_tables::{Tables, stored_hash_key};

/// A replay of a stretch of time begins this much sooner, to learn what is usual and find what is still open.
const WARM_UP: SignedDuration = SignedDuration::from_hours(9 * 24);

/// How far to decide.
#[derive(Clone, Copy)]
pub enum Until {
    /// Every step that ends by this time, with calls or without.
    Closed(Timestamp),
    /// The last step that has a call.
    LastCall { now: Timestamp },
}

/// Advances `monitor` from where it stands, or from the start of `selection` if it is new.
pub fn evaluate(
    tables: &Tables,
    policy: &Policy,
    selection: &Selection,
    monitor: &mut Monitor,
    until: Until,
) -> Result<Decided> {
    let since = monitor.decided_through.or(selection.range.since);
    let (range, now) = match until {
        Until::Closed(closed) => (TimeRange { since, until: Some(closed) }, closed),
        Until::LastCall { now } => (TimeRange { since, ..selection.range }, now),
    };
    // The key only puts names to hashes in a message, so a reader who may not have it does without.
    let key = stored_hash_key(tables.store()).unwrap_or_default();
    let mut driver = Driver::new(monitor, policy, key, now);
    let columns = [Steps::columns(), selection.columns()].concat();
    let add = |steps: &mut Steps, row: &Row| {
        if selection.matches(row) { steps.add(row) } else { steps.pass_over(row.started_at) }
    };
    tables.fold_in_order(range, &columns, add, |first_call, steps| {
        driver.decide_calls_before(first_call);
        driver.add(steps);
    })?;
    driver.decide_calls_before(Timestamp::MAX);
    if let Until::Closed(closed) = until {
        driver.decide_gap_until(closed);
    }
    Ok(driver.finish())
}

/// What owners would have been told of the selected calls.
pub fn replay(tables: &Tables, project: &Project, selection: &Selection, now: Timestamp) -> Result<Replayed> {
    let mut policy = project.replay_policy();
    // A part of a team's calls says nothing about its budget.
    if !selection.columns().is_empty() {
        policy.budgets.clear();
    }
    let mut monitor = Monitor::default();
    let mut warmed = selection.clone();
    if let Some(since) = selection.range.since {
        let first_day = day_of(since.checked_sub(WARM_UP).unwrap_or(since));
        warmed.range.since = TimeZone::UTC.to_timestamp(first_day.into()).ok();
        count_earlier_spending(tables, &policy, &mut monitor.spending, first_day)?;
    }
    let mut replayed = Replayed::default();
    replayed.record(evaluate(tables, &policy, &warmed, &mut monitor, Until::LastCall { now })?, &policy);
    replayed.finish(monitor, &policy);
    if let Some(since) = selection.range.since {
        replayed.keep_since(since);
    }
    Ok(replayed)
}

/// Gives budgets the tables' figures for the days before `today`, which have late and backfilled calls too.
pub(crate) fn count_earlier_spending(
    tables: &Tables,
    policy: &Policy,
    spending: &mut Spending,
    today: jiff::civil::Date,
) -> Result<()> {
    if policy.budgets.is_empty() {
        return Ok(());
    }
    let days: Vec<_> =
        Spending::first_day_needed(today).series(1.day()).take_while(|day| *day < today).collect();
    let rollups: Vec<_> = days.par_iter().map(|day| tables.hourly(*day)).collect::<Result<_, _>>()?;
    for (day, hours) in days.into_iter().zip(rollups).filter(|(_, hours)| !hours.is_empty()) {
        let mut by_team: BTreeMap<String, f64> = BTreeMap::new();
        for (team, cost) in hours.iter().filter_map(|row| row.team.clone().zip(row.cost_usd?.to_f64())) {
            *by_team.entry(team).or_default() += cost;
        }
        by_team.retain(|team, _| policy.budgets.contains_key(team));
        spending.correct(day, by_team);
    }
    Ok(())
}
