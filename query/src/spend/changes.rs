//! Splits the change in one caller's and prompt's spend into causes that sum to it exactly.
//!
//! The later span is reached from the earlier in steps: first the number of calls, then each model's share of
//! them, then a call's tokens of each kind, and last the rates. A cause is what its step adds.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::format::{count, money, percent};
use seismo_model::{Row, TokenKind, rough};
use serde::Serialize;

use super::charged::Charged;
use super::onset::{Figure, Timeline};
use super::parts::{Alike, INPUT_KINDS, Parts, Spender, ratio};
use super::spans::Spans;
use crate::dollars;

/// Division leaves noise below this, which is no cause.
const DECIMAL_PLACES: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schemars(rename = "ChangeCause")]
pub enum Cause {
    Calls,
    InputLength,
    OutputLength,
    Cache,
    Model,
    Price,
    Other,
    New,
    Gone,
    Conversation,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Change {
    #[serde(flatten)]
    pub spender: Spender,
    pub cause: Cause,
    #[serde(serialize_with = "dollars::number")]
    #[schemars(with = "f64")]
    pub usd: Decimal,
    /// When it happened, if it did at one moment.
    #[schemars(with = "Option<String>")]
    pub at: Option<Timestamp>,
    pub reason: String,
    /// Where one conversation is the cause.
    pub conversation_id: Option<String>,
}

/// The calls of one span.
#[derive(Clone, Default)]
struct Span {
    calls: HashMap<(u64, bool, bool), Alike>,
    /// These two are worked out once every call has been added.
    all: Parts,
    by_model: BTreeMap<String, Parts>,
    unpriced_calls: u64,
}

/// So many calls, each like the mean of some earlier ones.
type Mix<'a> = Vec<(Decimal, &'a Parts)>;

impl Span {
    fn calls_of(&self, model: &str) -> Decimal {
        self.by_model.get(model).map_or(0, |parts| parts.calls).into()
    }

    fn merge(&mut self, other: Self) {
        self.unpriced_calls += other.unpriced_calls;
        for (key, more) in other.calls {
            self.calls.entry(key).and_modify(|own| own.merge(&more)).or_insert(more);
        }
    }

    fn sum_parts(&mut self) {
        for calls in self.calls.values() {
            let parts = Parts::of(calls);
            *self.by_model.entry(calls.terms.model.clone()).or_default() += parts;
            self.all += parts;
        }
    }
}

#[derive(Clone, Default)]
pub struct SpenderUsage {
    before: Span,
    after: Span,
    timeline: Timeline,
    /// Some of its later calls are left out, as a cause of their own.
    pub has_runaway: bool,
}

impl SpenderUsage {
    fn span(&mut self, is_after: bool) -> &mut Span {
        if is_after { &mut self.after } else { &mut self.before }
    }

    pub fn add_unpriced(&mut self, calls: u64, is_after: bool) {
        self.span(is_after).unpriced_calls += calls;
    }

    pub fn add(&mut self, row: &Row, call: &Charged, is_after: bool) {
        self.timeline.add(row, call);
        self.span(is_after).calls.entry(Alike::key(call)).or_insert_with(|| Alike::to(call)).add(row, call);
    }

    pub fn merge(&mut self, other: Self) {
        self.before.merge(other.before);
        self.after.merge(other.after);
        self.timeline.merge(other.timeline);
        self.has_runaway |= other.has_runaway;
    }

    pub fn changes(mut self, spender: &Spender, spans: Spans) -> Vec<Change> {
        self.before.sum_parts();
        self.after.sum_parts();
        let mut amounts = self.amounts();
        amounts.values_mut().for_each(|usd| *usd = usd.round_dp(DECIMAL_PLACES));
        let remainder = self.after.all.usd() - self.before.all.usd() - amounts.values().sum::<Decimal>();
        if let Some(largest) = amounts.values_mut().max_by_key(|usd| usd.abs()) {
            *largest += remainder;
        }
        let change = |(cause, usd): (Cause, Decimal)| {
            let at = self.onset(cause, usd > Decimal::ZERO);
            let when = at.map(|at| when(at, cause, spans)).unwrap_or_default();
            Change {
                spender: spender.clone(),
                cause,
                usd,
                at,
                reason: self.reason(cause, usd > Decimal::ZERO) + &when,
                conversation_id: None,
            }
        };
        amounts.into_iter().filter(|(_, usd)| !usd.is_zero()).map(change).collect()
    }

    fn amounts(&self) -> BTreeMap<Cause, Decimal> {
        let (before, after) = (&self.before.all, &self.after.all);
        if before.calls == 0 || after.calls == 0 {
            let (cause, empty) =
                if before.calls == 0 { (Cause::New, &self.before) } else { (Cause::Gone, &self.after) };
            let cause = if self.has_runaway && cause == Cause::Gone { Cause::Calls } else { cause };
            let cause = if empty.unpriced_calls > 0 { Cause::Other } else { cause };
            return [(cause, after.usd() - before.usd())].into();
        }
        let mut amounts = BTreeMap::new();
        let mut add = |cause: Cause, usd: Decimal| *amounts.entry(cause).or_default() += usd;
        let usd_a_call = before.per_call(before.usd());
        add(Cause::Calls, Decimal::from(after.calls - before.calls) * usd_a_call);
        for (model, now) in &self.after.by_model {
            let mix = self.earlier_calls(model);
            let then = |amount: &dyn Fn(&Parts) -> Decimal| -> Decimal {
                mix.iter().map(|(calls, parts)| calls * parts.per_call(amount(parts))).sum()
            };
            // A model that is new has only its own rates.
            let earlier = self.before.by_model.get(model).unwrap_or(now);
            let added = |kind: TokenKind| {
                let tokens = Decimal::from(now.count(kind)) - then(&|parts| parts.count(kind).into());
                (tokens, tokens * earlier.rate(kind))
            };
            let (input, cache) = length_and_cache(INPUT_KINDS.map(added));
            let (_, output) = added(TokenKind::Output);
            let other = now.other_usd - then(&|parts| parts.other_usd);
            let dearer = |kind: TokenKind| {
                now.token_usd[kind as usize] - Decimal::from(now.count(kind)) * earlier.rate(kind)
            };
            let price: Decimal = TokenKind::ALL.map(dearer).iter().sum();
            let whole = now.usd() - Decimal::from(now.calls) * usd_a_call;
            add(Cause::InputLength, input);
            add(Cause::OutputLength, output);
            add(Cause::Cache, cache);
            add(Cause::Other, other);
            add(Cause::Price, price);
            add(Cause::Model, whole - input - output - cache - other - price);
        }
        amounts
    }

    /// What a model's later calls are measured against: its own earlier ones as far as it kept its share, and
    /// for the rest those of the models that lost some of theirs.
    fn earlier_calls(&self, model: &str) -> Mix<'_> {
        let (before, after) = (&self.before, &self.after);
        let due = |model: &str| before.all.per_call(before.calls_of(model) * Decimal::from(after.all.calls));
        let kept = due(model).min(after.calls_of(model));
        let gained = after.calls_of(model) - kept;
        let lost = |model: &str| (due(model) - after.calls_of(model)).max(Decimal::ZERO);
        let all_lost: Decimal = before.by_model.keys().map(|model| lost(model)).sum();
        let calls = |other: &str| if other == model { kept } else { gained * ratio(lost(other), all_lost) };
        before.by_model.iter().map(|(other, parts)| (calls(other), parts)).collect()
    }

    fn onset(&self, cause: Cause, is_rise: bool) -> Option<Timestamp> {
        match cause {
            Cause::Calls => self.timeline.step_in_calls(is_rise),
            Cause::InputLength => self.timeline.step_in(Figure::InputTokens, is_rise),
            Cause::OutputLength => self.timeline.step_in(Figure::OutputTokens, is_rise),
            Cause::Cache => self.timeline.step_in(Figure::SharePaidForInput, is_rise),
            Cause::Model | Cause::Price => self.timeline.step_in(Figure::InputRate, is_rise),
            Cause::Other => self.timeline.step_in(Figure::Other, is_rise),
            Cause::New => self.timeline.first_call(),
            Cause::Gone => self.timeline.last_call(),
            Cause::Conversation => None,
        }
    }

    fn reason(&self, cause: Cause, is_rise: bool) -> String {
        let (before, after) = (&self.before.all, &self.after.all);
        let both =
            |figure: &dyn Fn(&Parts) -> String| format!("from {} to {}", figure(before), figure(after));
        let a_million = |rate: Decimal| money(rate * Decimal::from(1_000_000));
        match cause {
            Cause::Calls | Cause::Conversation => {
                let other = if self.has_runaway { "other " } else { "" };
                format!("its {other}calls went {}", both(&|span| count(span.calls)))
            }
            Cause::InputLength => format!(
                "its input went {} tokens a call",
                both(&|span| count(span.per_call(span.input_tokens()).round()))
            ),
            Cause::OutputLength => format!(
                "its answers went {} tokens a call",
                both(&|span| count(span.per_call(span.count(TokenKind::Output)).round()))
            ),
            Cause::Cache => self.cache_reason(is_rise),
            Cause::Model => self.model_reason(),
            Cause::Price => format!(
                "its rates for a million tokens went {} for input and {} for output",
                both(&|span| a_million(span.rate(TokenKind::Input))),
                both(&|span| a_million(span.rate(TokenKind::Output)))
            ),
            Cause::Other if before.calls == 0 => "its earlier calls have no price".into(),
            Cause::Other if after.calls == 0 => "its later calls have no price".into(),
            Cause::Other => format!(
                "charges other than tokens went {} a call",
                both(&|span| dollars::balance(span.per_call(span.other_usd)))
            ),
            Cause::New => "its first call was".into(),
            Cause::Gone => "its last call was".into(),
        }
    }

    fn cache_reason(&self, is_rise: bool) -> String {
        let (before, after) = (&self.before.all, &self.after.all);
        let reads = |span: &Parts| span.count(TokenKind::CacheRead);
        let hourly = |span: &Parts| span.count(TokenKind::CacheWrite1h);
        if is_rise && reads(before) > 0 && self.timeline.has_stopped_reading() {
            return "its cache stopped being read".into();
        }
        if is_rise && reads(before) + reads(after) == 0 && before.written_tokens() == 0 {
            return "it paid for cache writes that were never read".into();
        }
        let shares = |tokens: &dyn Fn(&Parts) -> i64| {
            [before, after].map(|span| rough(ratio(tokens(span).into(), span.input_tokens().into())))
        };
        let uses = [
            ("cached for an hour", shares(&hourly)),
            ("written to the cache", shares(&Parts::written_tokens)),
            ("read from the cache", shares(&reads)),
        ];
        // Reads and writes often move by just as much, and then the reads say more.
        let moved = |(_, [old, new]): &(&str, [f64; 2])| ((new - old).abs() * 100.0).round() as i64;
        let (what, [old, new]) = uses.into_iter().max_by_key(moved).unwrap_or_default();
        format!("the share of its input that is {what} went from {} to {}", percent(old), percent(new))
    }

    fn model_reason(&self) -> String {
        let share = |span: &Span, model: &str| rough(ratio(span.calls_of(model), span.all.calls.into()));
        let gain = |model: &str| share(&self.after, model) - share(&self.before, model);
        let models = || self.before.by_model.keys().chain(self.after.by_model.keys()).map(String::as_str);
        let from = models().min_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap_or_default();
        let to = models().max_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap_or_default();
        format!("{} of its calls moved from {from} to {to}", percent(gain(to).min(-gain(from))))
    }
}

/// Divides what the kinds of input gained, in tokens and dollars, between a change of length and one of caching.
/// Tokens that one kind gained and another lost only moved. The rest were added, at the rates of the kinds that
/// grew, or were dropped, at the rates of those that shrank.
fn length_and_cache(added: [(Decimal, Decimal); 4]) -> (Decimal, Decimal) {
    let sum = |(tokens, usd): (Decimal, Decimal), more: &(Decimal, Decimal)| (tokens + more.0, usd + more.1);
    let (net_tokens, net_usd) = added.iter().fold(Default::default(), sum);
    let same_way =
        added.iter().filter(|(tokens, _)| (*tokens > Decimal::ZERO) == (net_tokens > Decimal::ZERO));
    let (tokens, usd) = same_way.fold(Default::default(), sum);
    let length = usd * ratio(net_tokens, tokens);
    (length, net_usd - length)
}

/// A weekday names one day only within a week.
fn when(at: Timestamp, cause: Cause, spans: Spans) -> String {
    let is_recent = spans.until.duration_since(at).as_hours() < 6 * 24;
    let day = at.strftime(if is_recent { "%A" } else { "%A %-d %B" });
    let lead = match cause {
        Cause::New | Cause::Gone | Cause::Cache | Cause::Model | Cause::Conversation => " on",
        Cause::Calls | Cause::InputLength | Cause::OutputLength | Cause::Price | Cause::Other => {
            ", starting on"
        }
    };
    format!("{lead} {day} at {}", at.strftime("%H:%M"))
}
