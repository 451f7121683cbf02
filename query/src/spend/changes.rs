//! Splits the change in one caller's and prompt's spend into causes that sum to it exactly.
//!
//! The later span is reached from the earlier in steps: first the number of calls, then each model's share of
//! them, then the length of a call, and last the rates. A cause is what its step adds.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rust_decimal::Decimal;
use seismo_model::Row;
use seismo_model::format::{count, money, percent};
use serde::Serialize;

use super::onset::{Figure, Timeline};
use super::parts::{Parts, Spender, ratio, rough};
use super::spans::Spans;
use crate::dollars;

/// Division leaves noise below this, which is no cause.
const DECIMAL_PLACES: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
}

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub spender: Spender,
    pub cause: Cause,
    #[serde(serialize_with = "dollars::number")]
    pub usd: Decimal,
    /// When it happened, if it did at one moment.
    pub at: Option<Timestamp>,
    pub reason: String,
}

/// The calls of one span.
#[derive(Clone, Default)]
struct Span {
    all: Parts,
    by_model: BTreeMap<String, Parts>,
    unpriced_calls: u64,
}

impl Span {
    fn merge(&mut self, other: Self) {
        self.all += other.all;
        self.unpriced_calls += other.unpriced_calls;
        for (model, parts) in other.by_model {
            *self.by_model.entry(model).or_default() += parts;
        }
    }
}

#[derive(Clone, Default)]
pub struct History {
    before: Span,
    after: Span,
    timeline: Timeline,
}

impl History {
    fn span(&mut self, is_after: bool) -> &mut Span {
        if is_after { &mut self.after } else { &mut self.before }
    }

    pub fn add_unpriced(&mut self, is_after: bool) {
        self.span(is_after).unpriced_calls += 1;
    }

    pub fn add(&mut self, row: &Row, parts: Parts, is_after: bool) {
        self.timeline.add(row.started_at, &parts);
        let span = self.span(is_after);
        span.all += parts;
        *span
            .by_model
            .entry(row.model.clone().or_else(|| row.model_id.clone()).unwrap_or_default())
            .or_default() += parts;
    }

    pub fn merge(&mut self, other: Self) {
        self.before.merge(other.before);
        self.after.merge(other.after);
        self.timeline.merge(other.timeline);
    }

    pub fn changes(&self, spender: &Spender, spans: Spans) -> Vec<Change> {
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
            }
        };
        amounts.into_iter().filter(|(_, usd)| !usd.is_zero()).map(change).collect()
    }

    fn amounts(&self) -> BTreeMap<Cause, Decimal> {
        let (before, after) = (&self.before.all, &self.after.all);
        if before.calls == 0 || after.calls == 0 {
            let (cause, empty) =
                if before.calls == 0 { (Cause::New, &self.before) } else { (Cause::Gone, &self.after) };
            let cause = if empty.unpriced_calls > 0 { Cause::Other } else { cause };
            return [(cause, after.usd() - before.usd())].into();
        }
        let mut amounts = BTreeMap::new();
        let mut add = |cause: Cause, usd: Decimal| *amounts.entry(cause).or_default() += usd;
        let usd_a_call = before.per_call(before.usd());
        add(Cause::Calls, Decimal::from(after.calls - before.calls) * usd_a_call);
        for (model, now) in &self.after.by_model {
            // A model that is new is measured against the calls that it took over, at its own rates.
            let earlier = self.before.by_model.get(model);
            let then = earlier.unwrap_or(before);
            let input_rate = earlier.and_then(Parts::input_rate).or(now.input_rate()).unwrap_or_default();
            let output_rate = earlier.and_then(Parts::output_rate).or(now.output_rate()).unwrap_or_default();
            let at_old_mean = |amount: Decimal| then.per_call(amount) * Decimal::from(now.calls);

            let input =
                (Decimal::from(now.input_tokens) - at_old_mean(then.input_tokens.into())) * input_rate;
            let output =
                (Decimal::from(now.output_tokens) - at_old_mean(then.output_tokens.into())) * output_rate;
            let cache = at_old_mean(then.cache_saved_usd) - now.cache_saved_usd;
            let other = now.other_usd - at_old_mean(then.other_usd);
            let at_old_rates =
                Decimal::from(now.input_tokens) * input_rate + Decimal::from(now.output_tokens) * output_rate;
            let price = now.input_usd + now.output_usd - at_old_rates;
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

    fn onset(&self, cause: Cause, is_rise: bool) -> Option<Timestamp> {
        match cause {
            Cause::Calls => self.timeline.step_in_calls(is_rise),
            Cause::InputLength => self.timeline.step_in(Figure::InputTokens, is_rise),
            Cause::OutputLength => self.timeline.step_in(Figure::OutputTokens, is_rise),
            Cause::Cache => self.timeline.step_in(Figure::CacheSaved, !is_rise),
            Cause::Model | Cause::Price => self.timeline.step_in(Figure::InputRate, is_rise),
            Cause::Other => self.timeline.step_in(Figure::Other, is_rise),
            Cause::New => self.timeline.first_call(),
            Cause::Gone => self.timeline.last_call(),
        }
    }

    fn reason(&self, cause: Cause, is_rise: bool) -> String {
        let (before, after) = (&self.before.all, &self.after.all);
        let both =
            |figure: &dyn Fn(&Parts) -> String| format!("from {} to {}", figure(before), figure(after));
        let a_million = |rate: Option<Decimal>| money(rate.unwrap_or_default() * Decimal::from(1_000_000));
        match cause {
            Cause::Calls => format!("its calls went {}", both(&|span| count(span.calls))),
            Cause::InputLength => format!(
                "its input went {} tokens a call",
                both(&|span| count(span.per_call(span.input_tokens).round()))
            ),
            Cause::OutputLength => format!(
                "its answers went {} tokens a call",
                both(&|span| count(span.per_call(span.output_tokens).round()))
            ),
            Cause::Cache if is_rise && before.read_tokens > 0 && self.timeline.has_stopped_reading() => {
                "its cache stopped being read".into()
            }
            Cause::Cache if before.read_tokens == 0 && after.read_tokens == 0 && is_rise => {
                "it paid for cache writes that were never read".into()
            }
            Cause::Cache => {
                let [old, new] = [before, after].map(|span| span.per_call(span.cache_saved_usd));
                let direction = if new < old { "less" } else { "more" };
                format!("its cache saves {} a call {direction} than before", money((new - old).abs()))
            }
            Cause::Model => self.model_reason(),
            Cause::Price => format!(
                "its rates for a million tokens went {} for input and {} for output",
                both(&|span| a_million(span.input_rate())),
                both(&|span| a_million(span.output_rate()))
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

    fn model_reason(&self) -> String {
        let share = |span: &Span, model: &str| {
            rough(ratio(
                span.by_model.get(model).map_or(0, |parts| parts.calls).into(),
                span.all.calls.into(),
            ))
        };
        let gain = |model: &str| share(&self.after, model) - share(&self.before, model);
        let models = || self.before.by_model.keys().chain(self.after.by_model.keys()).map(String::as_str);
        let from = models().min_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap_or_default();
        let to = models().max_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap_or_default();
        format!("{} of its calls moved from {from} to {to}", percent(gain(to).min(-gain(from))))
    }
}

/// A weekday names one day only within a week.
fn when(at: Timestamp, cause: Cause, spans: Spans) -> String {
    let is_recent = spans.until.duration_since(at).as_hours() < 6 * 24;
    let day = at.strftime(if is_recent { "%A" } else { "%A %-d %B" });
    let lead = match cause {
        Cause::New | Cause::Gone | Cause::Cache | Cause::Model => " on",
        Cause::Calls | Cause::InputLength | Cause::OutputLength | Cause::Price | Cause::Other => {
            ", starting on"
        }
    };
    format!("{lead} {day} at {}", at.strftime("%H:%M"))
}
