//! What one caller and prompt could have saved, worked out from its own calls.

use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::format::counted;
use seismo_model::{Column, Row, Traffic, VerdictKind, is_cut_off};
use serde::Serialize;

use super::caching::{Advice, Caching};
use super::charged::Charged;
use super::parts::Spender;
use super::replay::Replayed;
use crate::dollars;

const DECIMAL_PLACES: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SavingKind {
    Cache,
    CacheOff,
    CacheLifetime,
    GlobalRouting,
    CutOff,
    FailedChecks,
    Repeats,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Saving {
    pub kind: SavingKind,
    #[serde(flatten)]
    pub spender: Spender,
    /// The most that would have been saved.
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub usd: Decimal,
    /// Always true, and here so that no reader of the JSON takes `usd` for a promise.
    pub ceiling: bool,
    /// Those that the saving is on.
    pub calls: u64,
    pub reason: String,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    calls: u64,
    usd: Decimal,
}

impl Tally {
    fn estimated(calls: u64, usd: f64) -> Self {
        // Otherwise the order in which the floats were added would decide a tie in the last place.
        Self { calls, usd: Decimal::try_from(usd).unwrap_or_default().round_dp(DECIMAL_PLACES + 2) }
    }

    pub fn add(&mut self, calls: u64, usd: Decimal) {
        self.calls += calls;
        self.usd += usd;
    }
}

/// A call is wasted in one way at most, and the retry of a wasted call is not wasted.
#[derive(PartialEq)]
pub enum Answer {
    CutOff,
    Failed,
    Usable,
}

impl Answer {
    pub const COLUMNS: &[Column] = &[Column::Traffic, Column::StopReason, Column::Verdict];

    /// `None` for an evaluation, which is meant to repeat its requests, and to find answers that fail.
    pub fn of(row: &Row) -> Option<Self> {
        let is_cut_off = row.stop_reason.as_deref().is_some_and(is_cut_off);
        (row.traffic != Traffic::Eval).then_some(match row.verdict {
            Some(VerdictKind::Pass) => Self::Usable,
            _ if is_cut_off => Self::CutOff,
            Some(VerdictKind::Fail) => Self::Failed,
            Some(VerdictKind::Skipped) | None => Self::Usable,
        })
    }
}

/// The savings that sums of calls show.
#[derive(Clone, Default)]
pub struct Opportunities {
    /// The calls, and roughly their dollars.
    routing: (u64, f64),
    cut_off: Tally,
    failed: Tally,
    /// Whether its calls are worth replaying against the cache.
    pub may_cache: bool,
}

impl Opportunities {
    /// Besides those of [`Answer`].
    pub const COLUMNS: &[Column] = &[Column::SystemChars, Column::MessageCount];

    pub fn add(&mut self, row: &Row, call: &Charged) {
        let calls = call.summed.calls.unsigned_abs();
        self.may_cache |= Caching::may_matter(row, call);
        if let Some(usd) = call.saved_if_global(row) {
            self.routing = (self.routing.0 + calls, self.routing.1 + usd);
        }
        match Answer::of(row) {
            Some(Answer::CutOff) => self.cut_off.add(calls, call.cost),
            Some(Answer::Failed) => self.failed.add(calls, call.cost),
            Some(Answer::Usable) | None => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.routing = (self.routing.0 + other.routing.0, self.routing.1 + other.routing.1);
        self.cut_off.add(other.cut_off.calls, other.cut_off.usd);
        self.failed.add(other.failed.calls, other.failed.usd);
        self.may_cache |= other.may_cache;
    }

    pub fn savings(self, spender: &Spender, mut replayed: Replayed) -> Vec<Saving> {
        let mut savings = Vec::new();
        let mut add = |kind: SavingKind, tally: Tally, reason: String| {
            let usd = tally.usd.round_dp(DECIMAL_PLACES);
            if usd > Decimal::ZERO {
                savings.push(Saving {
                    kind,
                    spender: spender.clone(),
                    usd,
                    ceiling: true,
                    calls: tally.calls,
                    reason,
                });
            }
        };
        let calls = |tally: Tally| counted(tally.calls, "call");
        let (repeats, routing) = (replayed.repeats(), Tally::estimated(self.routing.0, self.routing.1));
        add(
            SavingKind::GlobalRouting,
            routing,
            format!(
                "a `global.` profile is cheaper for {}, if their data may leave the geography",
                calls(routing)
            ),
        );
        add(
            SavingKind::CutOff,
            self.cut_off,
            format!(
                "a token limit cut off the answers of {}; raise it, or ask for less",
                calls(self.cut_off)
            ),
        );
        add(
            SavingKind::FailedChecks,
            self.failed,
            format!("the answers of {} failed their checks", calls(self.failed)),
        );
        add(
            SavingKind::Repeats,
            repeats,
            format!("{} repeated a request that had been answered within ten minutes", calls(repeats)),
        );
        for advice in replayed.caching.advice() {
            let (kind, estimate, reason) = match advice {
                Advice::Start(estimate, reason) => (SavingKind::Cache, estimate, reason),
                Advice::Stop(estimate, reason) => (SavingKind::CacheOff, estimate, reason),
                Advice::ChangeLifetime(estimate, reason) => (SavingKind::CacheLifetime, estimate, reason),
            };
            add(kind, Tally::estimated(estimate.calls, estimate.usd), reason);
        }
        savings
    }
}
