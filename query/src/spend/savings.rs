//! What one caller and prompt could have saved, worked out from its own calls.

use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::format::counted;
use seismo_model::{Column, Outcome, Row, Traffic, VerdictKind, is_cut_off};
use serde::Serialize;

use super::caching::{Advice, Caching};
use super::charged::{Charged, hash_of};
use super::parts::Spender;
use crate::dollars;

/// The same request after a longer time is a new need, rather than a retry.
const REPEAT_WITHIN_SECONDS: i64 = 600;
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
struct Tally {
    calls: u64,
    usd: Decimal,
}

impl Tally {
    fn estimated(calls: u64, usd: f64) -> Self {
        Self { calls, usd: Decimal::try_from(usd).unwrap_or_default() }
    }

    fn add(&mut self, usd: Decimal) {
        self.calls += 1;
        self.usd += usd;
    }

    fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.usd += other.usd;
    }
}

/// A request that got a usable answer.
#[derive(Clone)]
struct Answered {
    request: u64,
    second: i64,
    usd: Decimal,
}

#[derive(Clone, Default)]
pub struct Opportunities {
    caching: Caching,
    /// The calls, and roughly their dollars.
    routing: (u64, f64),
    cut_off: Tally,
    failed: Tally,
    answered: Vec<Answered>,
}

impl Opportunities {
    pub const COLUMNS: &[Column] = &[
        Column::CacheSavingsUsd,
        Column::AccountId,
        Column::Traffic,
        Column::Outcome,
        Column::StopReason,
        Column::Verdict,
        Column::SystemHash,
        Column::SystemChars,
        Column::InputHash,
        Column::Operation,
        Column::TemplateHash,
        Column::ConversationHash,
        Column::MessageCount,
    ];

    pub fn add(&mut self, row: &Row, call: &Charged) {
        if call.is_divisible() {
            self.caching.add(row, call);
        }
        if let Some(usd) = call.saved_if_global(row) {
            self.routing = (self.routing.0 + 1, self.routing.1 + usd);
        }
        // An evaluation is meant to repeat its requests, and to find answers that fail.
        if row.traffic == Traffic::Eval {
            return;
        }
        // A call is wasted in one way at most, and the retry of a wasted call is not wasted.
        if row.stop_reason.as_deref().is_some_and(is_cut_off) && row.verdict != Some(VerdictKind::Pass) {
            self.cut_off.add(call.cost);
        } else if row.verdict == Some(VerdictKind::Fail) {
            self.failed.add(call.cost);
        } else if row.input_hash.is_some() && row.outcome == Outcome::Ok {
            self.answered.push(Answered {
                request: hash_of((&row.model, &row.system_hash, &row.input_hash, call.items.context())),
                second: row.started_at.as_second(),
                usd: call.cost,
            });
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.caching.merge(other.caching);
        self.routing = (self.routing.0 + other.routing.0, self.routing.1 + other.routing.1);
        self.cut_off.merge(other.cut_off);
        self.failed.merge(other.failed);
        self.answered.extend(other.answered);
    }

    fn repeats(&mut self) -> Tally {
        self.answered.sort_unstable_by_key(|call| (call.request, call.second, call.usd));
        let mut repeats = Tally::default();
        for (earlier, later) in self.answered.iter().zip(self.answered.iter().skip(1)) {
            if earlier.request == later.request && later.second - earlier.second < REPEAT_WITHIN_SECONDS {
                repeats.add(later.usd);
            }
        }
        repeats
    }

    pub fn savings(mut self, spender: &Spender) -> Vec<Saving> {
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
        let (repeats, routing) = (self.repeats(), Tally::estimated(self.routing.0, self.routing.1));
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
        for advice in self.caching.advice() {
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
