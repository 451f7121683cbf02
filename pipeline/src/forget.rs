//! Erases whom some calls were for from all of DATA, and keeps what they cost.

use anyhow::Result;
use jiff::Timestamp;
use rayon::prelude::*;
use rust_decimal::Decimal;
use seismo_model::{Column, Condition, Selection, TimeRange};
use seismo_tables::{DAMAGED, Damage, Erasure, Error, Tables};

use crate::rejected::rename_sources;
use crate::staging::STAGING;
use crate::state::State;

#[derive(Debug, Default)]
pub struct Forgotten {
    /// The stored calls that met the conditions.
    pub calls: u64,
    pub cost_usd: Option<Decimal>,
    /// Files that could not be searched, and so may still hold such calls.
    pub damaged: Vec<Damage>,
    /// Files that a rebuild had set aside. They cannot be edited, so they are deleted.
    pub deleted: Vec<String>,
    latest: Timestamp,
}

/// What [`forget`] would erase.
pub fn preview_forget(tables: &Tables, conditions: &[Condition]) -> Result<Forgotten> {
    let selection = Selection { conditions: conditions.to_vec(), ..Selection::default() };
    let columns = [selection.columns(), vec![Column::StartedAt, Column::CostUsd]].concat();
    let mut found = Forgotten::default();
    for file in tables.files(TimeRange::default())? {
        let read = tables.read(&file.key, Some(&columns), |row| {
            if selection.matches(row) {
                found.calls += 1;
                found.cost_usd = found.cost_usd.into_iter().chain(row.cost_usd).reduce(|a, b| a + b);
                found.latest = found.latest.max(row.started_at);
            }
        });
        found.damaged.extend(damage_in(read)?);
    }
    found.deleted = tables.store().list(DAMAGED)?.into_iter().map(|file| file.key).collect();
    Ok(found)
}

/// After an error or a crash, the same call completes the job.
pub fn forget(tables: &Tables, conditions: &[Condition], now: Timestamp) -> Result<Forgotten> {
    let store = tables.store();
    let mut forgotten = preview_forget(tables, conditions)?;
    // The rule comes first. A commit that has not seen it has written its files before they are listed here, or looks again.
    tables.add_erasure(conditions, now.max(forgotten.latest))?;
    let erasures = tables.erasures()?;
    let files = [store.list(STAGING)?, tables.files(TimeRange::default())?].concat();
    let outcomes: Vec<_> =
        files.par_iter().map(|file| damage_in(tables.erase_in(&file.key, &erasures))).collect();
    forgotten.damaged = outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    tables.refresh_all_hourly()?;
    rename_sources(store, |source| erasures.without_names(source))?;
    forgotten.deleted.iter().try_for_each(|key| store.delete(key))?;
    let names: Vec<&str> = conditions.iter().filter_map(Erasure::name_in).collect();
    State::update(store, |state| {
        forget_in_state(state, &names);
        Ok(())
    })?;
    Ok(forgotten)
}

/// A message that is waiting to be sent still goes out, without the name.
fn forget_in_state(state: &mut State, names: &[&str]) {
    state.monitor.forget_slices();
    for name in names {
        state.monitor.forget_name(name);
        state.outbox.iter_mut().for_each(|notification| notification.forget(name));
    }
}

fn damage_in<T>(outcome: Result<T, Error>) -> Result<Option<Damage>> {
    match outcome {
        Ok(_) => Ok(None),
        Err(Error::Damaged(damage)) => Ok(Some(damage)),
        Err(cause) => Err(cause.into()),
    }
}
