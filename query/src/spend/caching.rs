//! What another use of the prompt cache would have saved, found by replaying the calls against it.
//!
//! The replay assumes that every call reaches the server that holds the entry, so its result is a ceiling.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use seismo_attribution::prices::{BATCH, Itemized};
use seismo_model::format::{count, counted};
use seismo_model::{Row, TokenKind};

use super::parts::rough;

const CHARS_IN_A_TOKEN: i64 = 4;
const HOUR: i64 = 3600;
/// A call that comes just as the entry expires cannot be counted on to find it.
const USABLE_SHARE_OF_LIFETIME: f64 = 0.95;
/// A change must save this share of what the prefix costs uncached, or it is not worth making.
const MIN_GAIN: f64 = 0.05;

#[derive(Clone, Copy)]
struct Limits {
    min_tokens: i64,
    max_tokens: i64,
    lifetime_seconds: i64,
}

/// From AWS's guide to prompt caching, by the start of the model's id. The first match counts.
#[rustfmt::skip]
const MIN_TOKENS: [(&str, i64); 17] = [
    ("anthropic.claude-opus-5", 512), ("anthropic.claude-sonnet-5-5", 512), ("anthropic.claude-haiku-5", 512),
    ("anthropic.claude-fable", 512), ("anthropic.claude-mythos-5", 512),
    ("anthropic.claude-opus-4-5", 4096), ("anthropic.claude-opus-4-6", 4096), ("anthropic.claude-opus-4-7", 4096),
    ("anthropic.claude-haiku-4-5", 4096), ("anthropic.claude-3-5-haiku", 2048),
    ("anthropic.claude-opus-4", 1024), ("anthropic.claude-sonnet-4", 1024), ("anthropic.claude-sonnet-5", 1024),
    ("anthropic.claude-3-7-sonnet", 1024), ("openai.gpt-5.6", 1024), ("openai.gpt-6", 1024), ("amazon.nova", 1024),
];

fn limits(model: &str) -> Option<Limits> {
    let (_, min_tokens) = MIN_TOKENS.iter().find(|(start, _)| model.starts_with(start))?;
    Some(Limits {
        min_tokens: *min_tokens,
        max_tokens: if model.starts_with("amazon.nova") { 20_000 } else { i64::MAX },
        lifetime_seconds: if model.starts_with("openai.") { 1800 } else { 300 },
    })
}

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
    /// `usd` is what turning the cache off would save.
    without_cache: Estimate,
}

impl Caching {
    /// `share_paid` is the stored cost over the list's.
    pub fn add(&mut self, row: &Row, items: &Itemized, share_paid: f64) {
        let rate = |kind| items.usd_for(kind, 1).map(|usd| rough(usd) * share_paid);
        let read = items.count(TokenKind::CacheRead);
        let written = items.count(TokenKind::CacheWrite) + items.count(TokenKind::CacheWrite1h);
        if read + written > 0 {
            self.without_cache.usd -= row.cache_savings_usd.map_or(0.0, rough);
            self.without_cache.calls += 1;
            self.without_cache.changed_calls += u64::from(read > 0);
            self.without_cache.base_usd +=
                (read + written) as f64 * rate(TokenKind::Input).unwrap_or_default();
        }
        let Some(limits) = row.model.as_deref().and_then(limits).filter(|_| items.tier != BATCH) else {
            return;
        };
        let system_tokens = (row.system_chars.unwrap_or(0) / CHARS_IN_A_TOKEN).min(items.context());
        if read + written == 0 && (system_tokens < limits.min_tokens || row.system_hash.is_none()) {
            return;
        }
        let (Some(input), Some(read_rate), Some(write)) =
            (rate(TokenKind::Input), rate(TokenKind::CacheRead), rate(TokenKind::CacheWrite))
        else {
            return;
        };
        let rates = Rates { input, read: read_rate, write, hourly_write: rate(TokenKind::CacheWrite1h) };

        let mut key = DefaultHasher::new();
        (&row.account_id, &row.region, &row.model_id, &row.system_hash, &items.tier, items.is_long_context)
            .hash(&mut key);
        let prefix = self.prefixes.entry(key.finish()).or_insert(Prefix {
            rates,
            limits,
            system_tokens,
            calls: Vec::new(),
        });
        prefix.system_tokens = prefix.system_tokens.min(system_tokens);
        prefix.calls.push(Call {
            second: row.started_at.as_second(),
            read: read.try_into().unwrap_or(u32::MAX),
            written: written.try_into().unwrap_or(u32::MAX),
            is_hourly: items.count(TokenKind::CacheWrite1h) > 0,
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.without_cache.usd += other.without_cache.usd;
        self.without_cache.calls += other.without_cache.calls;
        self.without_cache.changed_calls += other.without_cache.changed_calls;
        self.without_cache.base_usd += other.without_cache.base_usd;
        for (key, more) in other.prefixes {
            let prefix = self.prefixes.entry(key).or_insert(Prefix { calls: Vec::new(), ..more });
            prefix.system_tokens = prefix.system_tokens.min(more.system_tokens);
            prefix.calls.extend(more.calls);
        }
    }

    pub fn advice(mut self) -> Vec<Advice> {
        // A lifetime is one setting of the prompt, so it is chosen for all of its prefixes together.
        let [mut short, mut hourly, mut lengthened, mut shortened] = [Estimate::default(); 4];
        let (mut tokens, mut lifetime) = (0, 0);
        for prefix in self.prefixes.values_mut() {
            prefix.calls.sort_by_key(|call| call.second);
            prefix.start(prefix.limits.lifetime_seconds, prefix.rates.write, &mut short);
            (tokens, lifetime) =
                (tokens.max(prefix.system_tokens), lifetime.max(prefix.limits.lifetime_seconds));
            let Some(hourly_write) = prefix.rates.hourly_write else { continue };
            prefix.start(HOUR, hourly_write, &mut hourly);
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
        let (best, lifetime) = if hourly.usd > short.usd { (hourly, HOUR) } else { (short, lifetime) };
        if is_worthwhile(&best) {
            let reason = format!(
                "its system prompt of about {} tokens is sent uncached; with a cache of {} minutes, {} would have read it",
                count(tokens),
                lifetime / 60,
                of_all(&best)
            );
            advice.push(Advice::Start(best, reason));
        }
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

fn lasts(lifetime_seconds: i64, earlier: &Call, later: &Call) -> bool {
    ((later.second - earlier.second) as f64) < lifetime_seconds as f64 * USABLE_SHARE_OF_LIFETIME
}

impl Prefix {
    /// Each call with the one before it. A read renews the entry, so only that gap matters.
    fn with_previous(&self) -> impl Iterator<Item = (&Call, Option<&Call>)> {
        self.calls.iter().zip([None].into_iter().chain(self.calls.iter().map(Some)))
    }

    /// If the calls that use no cache had cached the system prompt.
    fn start(&self, lifetime_seconds: i64, write_rate: f64, total: &mut Estimate) {
        if self.system_tokens < self.limits.min_tokens {
            return;
        }
        let tokens = self.system_tokens.min(self.limits.max_tokens) as f64;
        for (call, previous) in self.with_previous().filter(|(call, _)| call.read == 0 && call.written == 0) {
            let is_hit = previous.is_some_and(|previous| lasts(lifetime_seconds, previous, call));
            total.usd += tokens * (self.rates.input - if is_hit { self.rates.read } else { write_rate });
            total.calls += 1;
            total.changed_calls += u64::from(is_hit);
            total.base_usd += tokens * self.rates.input;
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
