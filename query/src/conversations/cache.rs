//! Why a turn read less of the cache than the turn before it left there, and what that cost.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use schemars::JsonSchema;
use seismo_alarms::turn::mark;
use seismo_attribution::prices::{Itemized, Pricer};
use seismo_model::{Column, Row, TokenKind};
use serde::Serialize;

use super::load::{Call, Linked};
use crate::dollars;
use crate::spend::cache_limits::Limits;

const USUAL_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const LONG_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// The start of `tools_hash` that does not depend on the tools' order.
const UNORDERED_DIGITS: usize = 6;
/// Sums of floats leave noise below this.
const DECIMAL_PLACES: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MissCause {
    Model,
    Tools,
    System,
    History,
    Expired,
    Region,
    Unknown,
}

/// The misses of one caller and prompt that have one cause.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CacheMisses {
    pub caller: Option<String>,
    pub prompt: Option<String>,
    pub cause: MissCause,
    pub calls: u64,
    pub tokens: u64,
    /// Those tokens at the rate paid, less the rate for a read.
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub usd: Decimal,
    /// What happened, and what to do.
    pub reason: &'static str,
    /// The one with the largest miss.
    pub conversation_id: String,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct CacheUse {
    system: Option<NonZeroU64>,
    read: u32,
    written: u32,
    uncached: u32,
    writes_for_an_hour: bool,
    /// What a written and an uncached token cost more than a read one.
    extra_usd: [f64; 2],
}

pub(super) struct Miss {
    pub cause: MissCause,
    reason: &'static str,
    tokens: u32,
    usd: f64,
}

impl CacheUse {
    pub(super) fn columns(is_priced: bool) -> Vec<Column> {
        let own = [
            Column::InputTokens,
            Column::CacheReadTokens,
            Column::CacheWriteTokens,
            Column::CacheWrite1hTokens,
        ];
        let priced = [Itemized::COLUMNS, &[Column::ListCostUsd]].concat();
        own.into_iter().chain(priced.into_iter().filter(|_| is_priced)).collect()
    }

    pub(super) fn of(row: &Row, pricer: Option<&Pricer>) -> Self {
        let tokens = |count: Option<i64>| count.unwrap_or(0).clamp(0, i32::MAX.into()) as u32;
        Self {
            system: row.system_hash.as_deref().and_then(mark),
            read: tokens(row.cache_read_tokens),
            written: tokens(row.cache_write_tokens),
            uncached: tokens(row.input_tokens),
            writes_for_an_hour: row.cache_write_1h_tokens > Some(0),
            extra_usd: pricer
                .and_then(|pricer| extra_usd(row, &pricer.tariff(row).itemize(row)))
                .unwrap_or_default(),
        }
    }
}

fn extra_usd(row: &Row, items: &Itemized) -> Option<[f64; 2]> {
    let rate = |kind| items.usd_for(kind, 1)?.to_f64();
    let writes = [TokenKind::CacheWrite, TokenKind::CacheWrite1h];
    let written: i64 = writes.iter().map(|kind| items.count(*kind)).sum();
    let writes_usd: Option<Decimal> =
        writes.iter().map(|kind| items.usd_for(*kind, items.count(*kind))).sum();
    let rates = [writes_usd?.to_f64()? / written.max(1) as f64, rate(TokenKind::Input)?];
    let (read, share_paid) =
        (rate(TokenKind::CacheRead)?, row.cost_usd?.checked_div(row.list_cost_usd?)?.to_f64()?);
    Some(rates.map(|rate| (rate - read).max(0.0) * share_paid))
}

impl Linked {
    /// For each of a conversation's calls. Its calls' parents are among them, and come first.
    pub(super) fn misses(&self, places: &[usize]) -> Vec<Option<Miss>> {
        // The newest call of each one's line that reached the model, and whether its entry lives for an hour.
        let mut served: Vec<Option<(&Call, bool)>> = Vec::with_capacity(places.len());
        let mut misses = Vec::with_capacity(places.len());
        for &place in places {
            let call = &self.calls[place];
            let parent =
                self.links[place].parent.and_then(|parent| places.binary_search(&(parent as usize)).ok());
            let before = parent.and_then(|parent| served[parent]);
            let CacheUse { read, written, uncached, writes_for_an_hour, .. } = call.cache;
            let is_hourly =
                writes_for_an_hour || (written == 0 && before.is_some_and(|(_, is_hourly)| is_hourly));
            served.push(if [read, written, uncached] == [0; 3] { before } else { Some((call, is_hourly)) });
            misses.push(before.and_then(|(before, is_hourly)| Miss::between(before, is_hourly, call)));
        }
        misses
    }

    /// Of the selected calls from `since` on. The costliest first.
    pub(crate) fn cache_misses(&self, since: Timestamp) -> Vec<CacheMisses> {
        #[derive(Default)]
        struct Sum<'a> {
            calls: u64,
            tokens: u64,
            usd: f64,
            /// Its tokens, reason and conversation.
            largest: (u32, &'static str, &'a str),
        }
        let mut sums: BTreeMap<_, Sum> = BTreeMap::new();
        for places in self.conversations().filter(|places| places.len() > 1) {
            for (place, miss) in places.iter().zip(self.misses(&places)) {
                let call = &self.calls[*place];
                let Some(miss) = miss.filter(|_| call.is_selected && call.turn.at >= since) else { continue };
                let sum = sums.entry((&call.labels.caller, &call.labels.prompt, miss.cause)).or_default();
                sum.calls += 1;
                sum.tokens += u64::from(miss.tokens);
                sum.usd += miss.usd;
                sum.largest = sum.largest.max((miss.tokens, miss.reason, &self.calls[places[0]].request_id));
            }
        }
        let mut all = Vec::new();
        for ((caller, prompt, cause), Sum { calls, tokens, usd, largest: (_, reason, conversation) }) in sums
        {
            all.push(CacheMisses {
                caller: caller.clone(),
                prompt: prompt.clone(),
                cause,
                calls,
                tokens,
                usd: Decimal::try_from(usd).unwrap_or_default().round_dp(DECIMAL_PLACES),
                reason,
                conversation_id: conversation.to_owned(),
            });
        }
        all.sort_by_key(|misses| std::cmp::Reverse(misses.usd));
        all
    }
}

impl Miss {
    fn between(before: &Call, is_hourly: bool, call: &Call) -> Option<Self> {
        let CacheUse { read, written, uncached, extra_usd, .. } = call.cache;
        // What a client has trimmed away is not paid for again.
        let tokens = (before.cache.read + before.cache.written).saturating_sub(read).min(written + uncached);
        let rewritten = tokens.min(written);
        let usd = f64::from(rewritten) * extra_usd[0] + f64::from(tokens - rewritten) * extra_usd[1];
        (tokens > 0).then(|| {
            let (cause, reason) = cause(before, is_hourly, call);
            Self { cause, reason, tokens, usd }
        })
    }
}

/// A change comes first, in the order of the cached prefix: no longer lifetime would have mended it.
fn cause(before: &Call, is_hourly: bool, call: &Call) -> (MissCause, &'static str) {
    let (old, new) = (&before.labels, &call.labels);
    let limits = old.model.as_deref().and_then(Limits::of);
    let usual = limits.map_or(USUAL_LIFETIME, |limits| SignedDuration::from_secs(limits.lifetime_seconds));
    let idle = call.turn.at.duration_since(before.turn.at);
    let are_logged = before.turn.input.is_some() && call.turn.input.is_some();
    let are_hashed = before.turn.said.is_some() && call.turn.said.is_some();
    // With a turn missing between them, the histories cannot be compared.
    let is_next =
        call.turn.previous == before.turn.exchange || call.turn.messages <= before.turn.messages + 2;
    let keeps_history = [call.turn.history, call.turn.said].contains(&before.turn.said);
    let has_moved = (0..2).any(|index| {
        let regions = old.regions[index].as_ref().zip(new.regions[index].as_ref());
        regions.is_some_and(|(old, new)| old != new)
    });
    if old.model != new.model {
        (
            MissCause::Model,
            "the model changes between turns, and each has its own cache; keep a conversation on one",
        )
    } else if are_hashed && old.tools_hash != new.tools_hash {
        let [old, new] =
            [old, new].map(|labels| labels.tools_hash.as_ref().and_then(|hash| hash.get(..UNORDERED_DIGITS)));
        let reason = match old == new {
            true => "the order of the tools changes between turns; sort them, and their schemas' keys",
            false => "the tools change between turns; offer the same ones in every turn",
        };
        (MissCause::Tools, reason)
    } else if are_logged && before.cache.system != call.cache.system {
        (
            MissCause::System,
            "the system prompt changes between turns; move what varies, such as the time, into the newest turn",
        )
    } else if are_hashed && is_next && !keeps_history {
        (
            MissCause::History,
            "earlier turns are edited or dropped; only append, and trim seldom and in large steps",
        )
    } else if is_hourly && idle > LONG_LIFETIME {
        (
            MissCause::Expired,
            "over an hour passes between turns, which no cache outlives; compact a conversation that is resumed",
        )
    } else if !is_hourly && idle > usual {
        (
            MissCause::Expired,
            "the cache expires between turns; ask for a lifetime of an hour, where the model has one",
        )
    } else if has_moved {
        (
            MissCause::Region,
            "turns are served in different regions, and each has its own cache; a narrower routing moves less",
        )
    } else {
        (
            MissCause::Unknown,
            "nothing that the logs show changes; check that every turn has a cache point, within 20 blocks of the last",
        )
    }
}
