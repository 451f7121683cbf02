//! What another use of the prompt cache would have saved, found by replaying the calls against it.
//!
//! The replay assumes that every call reaches the server that holds the entry, so its result is a ceiling.

use std::cmp::Ordering;

use foldhash::HashMap;
use seismo_model::format::{count, counted};
use seismo_model::{Column, Row, TokenKind, rough};

use super::cache_limits::Limits;
use super::charged::{Charged, hash_of};

const CHARS_IN_A_TOKEN: i64 = 4;
const HOUR: i64 = 3600;
/// A call that comes just as the entry expires cannot be counted on to find it.
const USABLE_SHARE_OF_LIFETIME: f64 = 0.95;
/// A change must save this share of what the prefix costs uncached, or it is not worth making.
const MIN_GAIN: f64 = 0.05;
/// How many calls back a conversation's previous turn is looked for, among those that open alike.
const TURNS_SEARCHED: usize = 64;

/// Dollars for one token, as paid.
#[derive(Clone, Copy)]
struct Rates {
    input: f64,
    read: f64,
    write: f64,
    hourly_write: Option<f64>,
}

#[derive(Clone)]
struct Call {
    second: i64,
    read: u32,
    written: u32,
    is_hourly: bool,
    /// All input, cached or not.
    context: u32,
    /// A hash of the first turn, and the number of messages.
    conversation: Option<(u64, i64)>,
}

/// A call that used the cache, whatever its system prompt.
#[derive(Clone, PartialEq, PartialOrd)]
struct Cached {
    second: i64,
    read: i64,
    written: i64,
    /// Of the system prompt, without the dates and names that are filled into it.
    template: Option<u64>,
    lifetime_seconds: i64,
    /// What each written token cost more than if it had been read.
    extra_rate: f64,
    input_rate: f64,
}

/// The calls that could share one cache entry.
#[derive(Clone)]
struct Prefix {
    rates: Rates,
    limits: Limits,
    /// An estimate, and never more than the shortest call's input.
    system_tokens: i64,
    calls: Vec<Call>,
}

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub usd: f64,
    pub calls: u64,
    /// Those that the change turns into reads, or from reads into writes.
    changed_calls: u64,
    /// What the prefix costs uncached.
    base_usd: f64,
}

pub enum Advice {
    Start(Estimate, String),
    Stop(Estimate, String),
    ChangeLifetime(Estimate, String),
}

#[derive(Clone, Default)]
pub struct Caching {
    prefixes: HashMap<u64, Prefix>,
    /// By account, region and model.
    cached: HashMap<u64, Vec<Cached>>,
    /// `usd` is what turning the cache off would save.
    without_cache: Estimate,
}

impl Caching {
    /// Besides those that itemize a call.
    pub const COLUMNS: &[Column] = &[
        Column::CacheSavingsUsd,
        Column::AccountId,
        Column::SystemHash,
        Column::SystemChars,
        Column::Operation,
        Column::TemplateHash,
        Column::ConversationHash,
        Column::MessageCount,
    ];

    /// Of a call or a sum. Where it is false for all of a spender's, no call could have read a cache, and so there is no advice.
    pub fn may_matter(row: &Row, call: &Charged) -> bool {
        let could_share = |limits: Limits| {
            call.items.context() >= limits.min_tokens
                && (row.message_count > Some(1)
                    || row.system_chars.unwrap_or(0) / CHARS_IN_A_TOKEN >= limits.min_tokens)
        };
        call.items.context() > call.items.count(TokenKind::Input)
            || call.terms.cache_limits.is_some_and(could_share)
    }

    pub fn add(&mut self, row: &Row, call: &Charged) {
        let (items, rate) = (&call.items, |kind| call.rate(kind));
        let read = items.count(TokenKind::CacheRead);
        let written = items.count(TokenKind::CacheWrite) + items.count(TokenKind::CacheWrite1h);
        if read + written > 0 {
            self.without_cache.usd -= row.cache_savings_usd.map_or(0.0, rough);
            self.without_cache.calls += 1;
            self.without_cache.changed_calls += u64::from(read > 0);
            self.without_cache.base_usd +=
                (read + written) as f64 * rate(TokenKind::Input).unwrap_or_default();
        }
        let Some(limits) = call.terms.cache_limits else { return };
        let system_tokens = (row.system_chars.unwrap_or(0) / CHARS_IN_A_TOKEN).min(items.context());
        let conversation = row.conversation_hash.as_ref().map(hash_of).zip(row.message_count);
        let could_cache = limits.allow(row.operation.as_deref())
            && items.context() >= limits.min_tokens
            && (system_tokens >= limits.min_tokens || conversation.is_some());
        if read + written == 0 && !could_cache {
            return;
        }
        let (Some(input), Some(read_rate), Some(write)) =
            (rate(TokenKind::Input), rate(TokenKind::CacheRead), rate(TokenKind::CacheWrite))
        else {
            return;
        };
        let rates = Rates { input, read: read_rate, write, hourly_write: rate(TokenKind::CacheWrite1h) };

        let is_hourly = items.count(TokenKind::CacheWrite1h) > 0;
        let place = hash_of((&row.account_id, &row.region, &row.model_id));
        if read + written > 0 {
            self.cached.entry(place).or_default().push(Cached {
                second: row.started_at.as_second(),
                read,
                written,
                template: row.template_hash.as_ref().map(hash_of),
                lifetime_seconds: if is_hourly { HOUR } else { limits.lifetime_seconds },
                extra_rate: rates.hourly_write.filter(|_| is_hourly).unwrap_or(write) - read_rate,
                input_rate: input,
            });
        }
        let key = hash_of((place, &row.system_hash, &items.tariff.tier, items.is_long_context));
        let prefix =
            self.prefixes.entry(key).or_insert(Prefix { rates, limits, system_tokens, calls: Vec::new() });
        prefix.system_tokens = prefix.system_tokens.min(system_tokens);
        prefix.calls.push(Call {
            second: row.started_at.as_second(),
            read: read.try_into().unwrap_or(u32::MAX),
            written: written.try_into().unwrap_or(u32::MAX),
            is_hourly,
            context: items.context().try_into().unwrap_or(u32::MAX),
            conversation,
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.without_cache.usd += other.without_cache.usd;
        self.without_cache.calls += other.without_cache.calls;
        self.without_cache.changed_calls += other.without_cache.changed_calls;
        self.without_cache.base_usd += other.without_cache.base_usd;
        for (place, calls) in other.cached {
            self.cached.entry(place).or_default().extend(calls);
        }
        for (key, more) in other.prefixes {
            let prefix = self.prefixes.entry(key).or_insert(Prefix { calls: Vec::new(), ..more });
            prefix.system_tokens = prefix.system_tokens.min(more.system_tokens);
            prefix.calls.extend(more.calls);
        }
    }

    pub fn advice(mut self) -> Vec<Advice> {
        // A lifetime is one setting of the prompt, so it is chosen for all of its prefixes together.
        let [mut lengthened, mut shortened] = [Estimate::default(); 2];
        // For the system prompt alone and then for whole conversations, with the usual lifetime and with an hour.
        let mut starts = [[Estimate::default(); 2]; 2];
        let (mut tokens, mut lifetime) = (0, 0);
        for prefix in self.prefixes.values_mut() {
            prefix.calls.sort_by_key(|call| (call.second, call.context));
            (tokens, lifetime) =
                (tokens.max(prefix.system_tokens), lifetime.max(prefix.limits.lifetime_seconds));
            let [system, whole] = &mut starts;
            prefix.start(prefix.limits.lifetime_seconds, prefix.rates.write, &mut system[0], &mut whole[0]);
            let Some(hourly_write) = prefix.rates.hourly_write else { continue };
            prefix.start(HOUR, hourly_write, &mut system[1], &mut whole[1]);
            if prefix.calls.iter().any(|call| call.is_hourly) {
                prefix.shorten(hourly_write, &mut shortened);
            } else {
                prefix.lengthen(hourly_write, &mut lengthened);
            }
        }
        let is_worthwhile =
            |estimate: &Estimate| estimate.calls > 1 && estimate.usd > MIN_GAIN * estimate.base_usd;
        let of_all = |estimate: &Estimate| {
            format!("{} of {}", count(estimate.changed_calls), counted(estimate.calls, "call"))
        };

        let mut advice = Vec::new();
        let [system, whole] = starts
            .map(|[short, hourly]| if hourly.usd > short.usd { (hourly, HOUR) } else { (short, lifetime) });
        let ((best, lifetime), what) = if is_worthwhile(&whole.0) && whole.0.usd > system.0.usd {
            (whole, "its conversations are sent again uncached at each turn".into())
        } else {
            (system, format!("its system prompt of about {} tokens is sent uncached", count(tokens)))
        };
        let start = is_worthwhile(&best).then(|| {
            let minutes = lifetime / 60;
            (best, format!("{what}; with a cache of {minutes} minutes, {} would have read it", of_all(&best)))
        });
        let mut steadied = Estimate::default();
        self.cached.values_mut().for_each(|calls| steady(calls, &mut steadied));
        let mend = is_worthwhile(&steadied).then(|| {
            let reason = format!(
                "its cache is often written again instead of read, since something before the cache point changes; with a steady prefix, {} would have read it",
                of_all(&steadied)
            );
            (steadied, reason)
        });
        advice
            .extend(start.into_iter().chain(mend).map(|(estimate, reason)| Advice::Start(estimate, reason)));
        let off = self.without_cache;
        let best_usd = off.usd.max(lengthened.usd).max(shortened.usd);
        if is_worthwhile(&lengthened) && lengthened.usd == best_usd {
            let reason = format!(
                "its cache expires between calls; with a lifetime of an hour, {} would have read it and not written it",
                of_all(&lengthened)
            );
            advice.push(Advice::ChangeLifetime(lengthened, reason));
        } else if is_worthwhile(&shortened) && shortened.usd == best_usd {
            let reason = format!(
                "it pays for a cache of an hour, which only {} needed; five minutes cost less",
                of_all(&shortened)
            );
            advice.push(Advice::ChangeLifetime(shortened, reason));
        } else if is_worthwhile(&off) {
            let reason = format!(
                "its cache costs more than it saves, since {} read it; keep the prefix the same from call to call, or stop caching",
                of_all(&off)
            );
            advice.push(Advice::Stop(off, reason));
        }
        advice
    }
}

fn is_within(lifetime_seconds: i64, gap_seconds: i64) -> bool {
    (gap_seconds as f64) < lifetime_seconds as f64 * USABLE_SHARE_OF_LIFETIME
}

fn lasts(lifetime_seconds: i64, earlier: &Call, later: &Call) -> bool {
    is_within(lifetime_seconds, later.second - earlier.second)
}

/// If the calls that wrote a prefix while a like one was cached had read that one. A like one has the same
/// template, or comes just before with much the same size.
fn steady(calls: &mut [Cached], total: &mut Estimate) {
    calls.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    let mut by_template: HashMap<u64, &Cached> = HashMap::default();
    for (call, previous) in calls.iter().zip([None].into_iter().chain(calls.iter().map(Some))) {
        let held = |earlier: &Cached| earlier.read + earlier.written;
        let like = call.template.and_then(|template| by_template.insert(template, call));
        let like =
            like.or(previous.filter(|previous| (held(previous) - call.written).abs() * 100 <= call.written));
        let alive =
            like.filter(|like| call.read == 0 && is_within(call.lifetime_seconds, call.second - like.second));
        total.usd += alive.map_or(0, |alive| held(alive).min(call.written)) as f64 * call.extra_rate;
        total.calls += 1;
        total.changed_calls += u64::from(alive.is_some());
        total.base_usd += held(call) as f64 * call.input_rate;
    }
}

impl Prefix {
    /// Each call with the one before it. A read renews the entry, so only that gap matters.
    fn with_previous(&self) -> impl Iterator<Item = (&Call, Option<&Call>)> {
        self.calls.iter().zip([None].into_iter().chain(self.calls.iter().map(Some)))
    }

    /// If the calls that use no cache had cached the `system` prompt, or had cached the `whole` of each request,
    /// so that a turn reads all that the one before it sent.
    fn start(&self, lifetime_seconds: i64, write_rate: f64, system: &mut Estimate, whole: &mut Estimate) {
        let cacheable = |tokens: i64| {
            if tokens < self.limits.min_tokens { 0 } else { tokens.min(self.limits.max_tokens) }
        };
        // Where writes are free, those that nothing reads are still no reason to cache.
        let write_rate = write_rate.max(self.rates.input);
        let add = |total: &mut Estimate, cached: i64, read: i64| {
            total.usd += read as f64 * (self.rates.input - self.rates.read)
                + (cached - read) as f64 * (self.rates.input - write_rate);
            total.calls += u64::from(cached > 0);
            total.changed_calls += u64::from(read > 0);
            total.base_usd += cached as f64 * self.rates.input;
        };
        let system_tokens = cacheable(self.system_tokens);
        let mut conversations: HashMap<u64, Vec<(i64, &Call)>> = HashMap::default();
        for (call, previous) in self.with_previous().filter(|(call, _)| call.read == 0 && call.written == 0) {
            let is_hit = previous.is_some_and(|previous| lasts(lifetime_seconds, previous, call));
            let system_read = if is_hit { system_tokens } else { 0 };
            add(system, system_tokens, system_read);

            let Some((opening, messages)) = call.conversation else {
                add(whole, system_tokens, system_read);
                continue;
            };
            let turns = conversations.entry(opening).or_default();
            let alive = turns
                .iter()
                .rev()
                .take(TURNS_SEARCHED)
                .take_while(|(_, turn)| lasts(lifetime_seconds, turn, call));
            let continued = alive
                .filter(|(earlier, turn)| *earlier < messages && turn.context <= call.context)
                .map(|(earlier, turn)| (*earlier, cacheable(turn.context.into())))
                .max();
            add(
                whole,
                cacheable(call.context.into()),
                continued.map_or(0, |(_, tokens)| tokens).max(system_read),
            );
            turns.push((messages, call));
        }
    }

    fn cached_calls(&self) -> impl Iterator<Item = (&Call, Option<&Call>)> {
        self.with_previous().filter(|(call, _)| call.read > 0 || call.written > 0)
    }

    /// If the cache had lived for an hour. A write within the short lifetime missed for another reason, and stays one.
    fn lengthen(&self, hourly_write: f64, total: &mut Estimate) {
        for (call, previous) in self.cached_calls() {
            let written = f64::from(call.written);
            let expired = previous.filter(|previous| {
                call.read == 0
                    && !lasts(self.limits.lifetime_seconds, previous, call)
                    && lasts(HOUR, previous, call)
            });
            let reused = match expired.map(|previous| f64::from(previous.read) + f64::from(previous.written))
            {
                // Entries of one size are taken to be one entry. Otherwise only the system prompt is known to recur.
                Some(held) if held == written => written,
                Some(held) if self.system_tokens >= self.limits.min_tokens => {
                    (self.system_tokens as f64).min(held).min(written)
                }
                Some(_) | None => 0.0,
            };
            total.usd +=
                written * self.rates.write - reused * self.rates.read - (written - reused) * hourly_write;
            total.calls += 1;
            total.changed_calls += u64::from(reused > 0.0);
            total.base_usd += written * self.rates.input;
        }
    }

    /// If the cache had lived for five minutes.
    fn shorten(&self, hourly_write: f64, total: &mut Estimate) {
        for (call, previous) in self.cached_calls() {
            let is_lost = call.read > 0
                && !previous.is_some_and(|previous| lasts(self.limits.lifetime_seconds, previous, call));
            if call.is_hourly {
                total.usd += f64::from(call.written) * (hourly_write - self.rates.write);
            }
            if is_lost {
                total.usd -= f64::from(call.read) * (self.rates.write - self.rates.read);
            }
            total.calls += 1;
            total.changed_calls += u64::from(is_lost);
            total.base_usd += f64::from(call.written) * self.rates.input;
        }
    }
}
