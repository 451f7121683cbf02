//! The savings that depend on the order of calls: repeated requests, and the use of the cache. No sum shows them, so the calls
//! are read, but whole only where they may matter.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashSet;
use rayon::prelude::*;
use rust_decimal::Decimal;
use seismo_attribution::prices::{Itemized, Pricer};
use seismo_model::{Column, Groups, Outcome, Row, Selection};
use seismo_tables::{Summed, Tables};

use super::caching::Caching;
use super::charged::{KnownTerms, hash_of};
use super::parts::Spender;
use super::savings::{Answer, Tally};
use crate::scan::{Gather, gather, gather_hours};

/// The same request after a longer time is a new need, rather than a retry.
const REPEAT_WITHIN_SECONDS: i64 = 600;

/// A request that got a usable answer.
#[derive(Clone)]
struct Answered {
    request: u64,
    second: i64,
    usd: Decimal,
}

/// The calls of one spender.
#[derive(Clone, Default)]
pub struct Replayed {
    pub caching: Caching,
    answered: Vec<Answered>,
}

impl Replayed {
    pub fn repeats(&mut self) -> Tally {
        self.answered.sort_unstable_by_key(|call| (call.request, call.second, call.usd));
        let mut repeats = Tally::default();
        for (earlier, later) in self.answered.iter().zip(self.answered.iter().skip(1)) {
            if earlier.request == later.request && later.second - earlier.second < REPEAT_WITHIN_SECONDS {
                repeats.add(1, later.usd);
            }
        }
        repeats
    }
}

/// Only the spenders in `may_cache` are replayed against the cache.
pub fn replay<'a>(
    tables: &Tables,
    selection: &Selection,
    pricer: &Pricer,
    may_cache: impl Iterator<Item = &'a Spender>,
) -> Result<BTreeMap<Spender, Replayed>> {
    let may_cache: HashSet<u64> =
        may_cache.map(|spender| hash_of((&spender.caller, &spender.prompt))).collect();
    let recurring = gather(tables, selection, &Inputs::default())?.recurring();
    let hours: HashSet<i64> = recurring.iter().map(|input| input.second() / 3600).collect();
    let empty = Replay {
        terms: KnownTerms::new(pricer),
        may_cache: &may_cache,
        recurring: &recurring,
        spenders: Groups::default(),
    };
    let is_wanted = |hour: i64| !may_cache.is_empty() || hours.contains(&hour);
    Ok(gather_hours(tables, selection, is_wanted, &empty)?.spenders.into_iter().collect())
}

/// Half is a hash of a call's input and half its second, so that sorting brings repeats together. One is held for every call.
/// Two hashes that collide only cost a closer look.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Input(u64);

impl Input {
    fn of(row: &Row) -> Option<Self> {
        Some(Self(hash_of(row.input_hash.as_ref()?) << 32 | u64::from(row.started_at.as_second() as u32)))
    }

    fn second(self) -> i64 {
        (self.0 as u32).into()
    }
}

#[derive(Clone, Default)]
struct Inputs(Vec<Input>);

impl Inputs {
    /// Those that another call has too, soon before or after.
    fn recurring(mut self) -> HashSet<Input> {
        self.0.par_sort_unstable();
        let pairs =
            self.0.windows(2).filter(|pair| pair[1].0 - pair[0].0 < REPEAT_WITHIN_SECONDS.unsigned_abs());
        pairs.flatten().copied().collect()
    }
}

impl Gather for Inputs {
    fn columns(&self) -> Vec<Column> {
        vec![Column::InputHash]
    }

    fn add(&mut self, row: &Row) {
        self.0.extend(Input::of(row));
    }

    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

#[derive(Clone)]
struct Replay<'a> {
    terms: KnownTerms<'a>,
    /// Hashes of spenders.
    may_cache: &'a HashSet<u64>,
    recurring: &'a HashSet<Input>,
    spenders: Groups<Spender, Replayed>,
}

impl Replay<'_> {
    fn may_cache(&self, row: &Row) -> bool {
        !self.may_cache.is_empty() && self.may_cache.contains(&hash_of((&row.caller, &row.prompt)))
    }

    fn recurs(&self, row: &Row) -> bool {
        Input::of(row).is_some_and(|input| self.recurring.contains(&input))
    }
}

impl Gather for Replay<'_> {
    fn columns(&self) -> Vec<Column> {
        let own = [Column::Caller, Column::Prompt, Column::CostUsd, Column::Outcome, Column::InputHash];
        [&own, Itemized::COLUMNS, Answer::COLUMNS, Caching::COLUMNS].concat()
    }

    fn tested(&self) -> Vec<Column> {
        let spender = [Column::Caller, Column::Prompt].into_iter().filter(|_| !self.may_cache.is_empty());
        spender.chain([Column::InputHash]).collect()
    }

    fn wants(&mut self, row: &Row) -> bool {
        self.may_cache(row) || self.recurs(row)
    }

    fn add(&mut self, row: &Row) {
        let Some(cost) = row.cost_usd else { return };
        let (may_cache, recurs) = (self.may_cache(row), self.recurs(row));
        let call = self.terms.charged(row, Summed::of(row), cost);
        let own = self.spenders.entry((&row.caller, &row.prompt), || Spender::of(row));
        if may_cache && call.is_divisible() {
            own.caching.add(row, &call);
        }
        if recurs && !call.is_empty() && row.outcome == Outcome::Ok && Answer::of(row) == Some(Answer::Usable)
        {
            own.answered.push(Answered {
                request: hash_of((&row.model, &row.system_hash, &row.input_hash, call.items.context())),
                second: row.started_at.as_second(),
                usd: cost,
            });
        }
    }

    fn merge(&mut self, other: Self) {
        self.spenders.merge(other.spenders, |own, more| {
            own.caching.merge(more.caching);
            own.answered.extend(more.answered);
        });
    }
}
