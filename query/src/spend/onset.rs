//! Finds the moment at which a figure stepped from one level to another, if it did.

use std::collections::BTreeMap;

use jiff::Timestamp;
use seismo_model::{Row, TokenKind, rough};
use seismo_tables::SUM_SECONDS;

use super::charged::Charged;
use super::parts::INPUT_KINDS;

/// A step must account for this much of the figure's variation, or the figure drifted and has no one moment.
const MIN_SHARE_EXPLAINED: f64 = 0.5;

#[derive(Clone, Copy)]
pub enum Figure {
    InputTokens,
    OutputTokens,
    SharePaidForInput,
    InputRate,
    Other,
}

const FIGURES: usize = 5;

#[derive(Clone, Copy)]
struct Bucket {
    first_call: Timestamp,
    last_call: Timestamp,
    calls: f32,
    sums: [f32; FIGURES],
    /// What the input would have cost with no cache.
    uncached_usd: f32,
}

impl Bucket {
    fn value_of(&self, figure: Figure) -> f32 {
        let sum = self.sums[figure as usize];
        match figure {
            Figure::SharePaidForInput if self.uncached_usd > 0.0 => sum / self.uncached_usd,
            Figure::SharePaidForInput => 1.0,
            Figure::InputTokens | Figure::OutputTokens | Figure::InputRate | Figure::Other => {
                sum / self.calls
            }
        }
    }
}

/// One caller's and prompt's calls, five minutes at a time.
#[derive(Clone, Default)]
pub struct Timeline {
    buckets: BTreeMap<i64, Bucket>,
    last_read: Option<Timestamp>,
}

/// A figure's mean at one time, and how much it counts.
struct Point {
    at: Timestamp,
    value: f64,
    weight: f64,
}

impl Timeline {
    pub fn add(&mut self, row: &Row, call: &Charged) {
        let (last_call, calls, items) = (call.summed.last_call_at, call.summed.calls as f64, &call.items);
        if items.count(TokenKind::CacheRead) > 0 {
            self.last_read = self.last_read.max(Some(last_call));
        }
        let rate = |kind| call.rate(kind).unwrap_or_default();
        let paid_for_input: f64 = INPUT_KINDS.map(|kind| items.count(kind) as f64 * rate(kind)).iter().sum();
        let uncached_usd = (items.context() as f64 * rate(TokenKind::Input)) as f32;
        let other_usd = if call.is_divisible() { row.guardrail_cost_usd } else { Some(call.cost) };
        let mut sums = [0.0; FIGURES];
        let mut set = |figure: Figure, value: f64| sums[figure as usize] = value as f32;
        set(Figure::InputTokens, items.context() as f64);
        set(Figure::OutputTokens, items.count(TokenKind::Output) as f64);
        set(Figure::SharePaidForInput, paid_for_input);
        set(Figure::InputRate, rate(TokenKind::Input) * calls);
        set(Figure::Other, other_usd.map_or(0.0, rough));
        self.add_bucket(Bucket {
            first_call: row.started_at,
            last_call,
            calls: calls as f32,
            sums,
            uncached_usd,
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.last_read = self.last_read.max(other.last_read);
        other.buckets.into_values().for_each(|bucket| self.add_bucket(bucket));
    }

    fn add_bucket(&mut self, more: Bucket) {
        let join = |bucket: &mut Bucket| {
            bucket.first_call = bucket.first_call.min(more.first_call);
            bucket.last_call = bucket.last_call.max(more.last_call);
            bucket.calls += more.calls;
            bucket.uncached_usd += more.uncached_usd;
            bucket.sums.iter_mut().zip(more.sums).for_each(|(sum, value)| *sum += value);
        };
        let index = more.first_call.as_second().div_euclid(SUM_SECONDS);
        // Calls come roughly in order of time.
        match self.buckets.last_entry().filter(|last| *last.key() == index) {
            Some(last) => join(last.into_mut()),
            None => _ = self.buckets.entry(index).and_modify(join).or_insert(more),
        }
    }

    pub fn first_call(&self) -> Option<Timestamp> {
        self.buckets.values().next().map(|bucket| bucket.first_call)
    }

    pub fn last_call(&self) -> Option<Timestamp> {
        self.buckets.values().next_back().map(|bucket| bucket.last_call)
    }

    /// Whether the cache was read once, and not in the last few buckets.
    pub fn has_stopped_reading(&self) -> bool {
        self.last_read
            .is_some_and(|read| self.buckets.values().rev().take(5).all(|bucket| bucket.last_call > read))
    }

    pub fn step_in(&self, figure: Figure, is_rise: bool) -> Option<Timestamp> {
        let point = |bucket: &Bucket| Point {
            at: bucket.first_call,
            value: bucket.value_of(figure).into(),
            weight: bucket.calls.into(),
        };
        step(&self.buckets.values().map(point).collect::<Vec<_>>(), is_rise)
    }

    /// By the time between calls, since a quiet five minutes has no bucket.
    pub fn step_in_calls(&self, is_rise: bool) -> Option<Timestamp> {
        let point = |((index, bucket), next): ((&i64, &Bucket), &i64)| {
            let weight = (next - index) as f64;
            Point { at: bucket.first_call, value: f64::from(bucket.calls) / weight, weight }
        };
        step(&self.buckets.iter().zip(self.buckets.keys().skip(1)).map(point).collect::<Vec<_>>(), is_rise)
    }
}

/// The cut that best divides the points into two levels, by least squares.
fn step(points: &[Point], is_rise: bool) -> Option<Timestamp> {
    let weight: f64 = points.iter().map(|point| point.weight).sum();
    let mean = points.iter().map(|point| point.weight * point.value).sum::<f64>() / weight;
    let variation: f64 = points.iter().map(|point| point.weight * (point.value - mean).powi(2)).sum();
    let mut best: Option<(f64, Timestamp)> = None;
    let (mut weight_before, mut excess_before) = (0.0, 0.0);
    for (point, next) in points.iter().zip(points.iter().skip(1)) {
        weight_before += point.weight;
        excess_before += point.weight * (point.value - mean);
        let explained = excess_before.powi(2) * weight / (weight_before * (weight - weight_before));
        if (excess_before < 0.0) == is_rise && best.is_none_or(|(most, _)| explained > most) {
            best = Some((explained, next.at));
        }
    }
    // Below this, the variation is only that of adding floats.
    let is_real = variation > weight * (mean * 1e-4).powi(2);
    best.filter(|(explained, _)| is_real && *explained >= MIN_SHARE_EXPLAINED * variation).map(|(_, at)| at)
}
