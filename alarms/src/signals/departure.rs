//! A share that has left what is usual for it, on any time scale and in any slice.

use jiff::Timestamp;

use super::share::{Cut, Fraction, Share};
use super::tally::Sum;
use super::vocabulary::lower_edge;
use crate::figures::Move;
use crate::parts::Reader;
use crate::signal::Id;

/// In nats. Once one share has passed its threshold, any with this much is taken to have moved with it.
pub const MOVED_TOO: f64 = 5.0;
const LEAST_CALLS_CHANGED: f64 = 5.0;
/// More than one conversation that is stuck can supply.
const LEAST_TURNS_CHANGED: f64 = 9.0;
/// The sentences of pasted documents come in short runs by chance.
const LEAST_CALLS_OF_A_SENTENCE: f64 = 12.0;

#[derive(Clone, Copy)]
pub struct Departure<'a> {
    pub share: Share<'a>,
    /// In nats.
    pub evidence: f64,
    pub since: Timestamp,
    /// The usual share.
    pub before: f64,
    pub seen: Fraction,
    /// For a number whose mean has moved enough to matter: before, and after.
    pub means: Option<(f64, f64)>,
}

impl Departure<'_> {
    pub fn rises(&self) -> bool {
        self.seen.share() > self.before
    }

    /// Whether enough calls have changed, and enough of them, to be worth a message.
    pub fn is_large(&self, least_points: f64) -> bool {
        let (signal, after) = (self.share.series.signal, self.seen.share());
        let least_calls = if signal.is_of_a_turn { LEAST_TURNS_CHANGED } else { LEAST_CALLS_CHANGED };
        let points = (after - self.before).abs();
        points >= least_points.max(signal.least_points)
            && points * self.seen.all >= least_calls
            && match signal.id {
                // A template's sentences are in nearly every call. Those that users type come and go.
                Id::Of(_, Reader::NewSentence) => {
                    self.before < 0.05 && self.seen.hits >= LEAST_CALLS_OF_A_SENTENCE
                }
                Id::Of(_, Reader::LostSentence) => self.before > 0.8,
                Id::Calls => after < self.before / 5.0,
                _ => true,
            }
    }

    /// `None` for a number whose mean has hardly moved: one that hardly varies crosses the edge of a bin at the
    /// slightest move. `least_change` stands in for the signal's own.
    pub fn with_means(self, usual: &Sum, stretch: &Sum, least_change: Option<f64>) -> Option<Self> {
        let Some(own) = self.share.series.signal.least_change() else { return Some(self) };
        let (before, after) = (self.share.mean(usual), self.share.mean(stretch));
        let is_higher = self.rises() != matches!(self.share.cut, Cut::FarBelowBin(_));
        let change = if is_higher { after - before } else { before - after };
        let means = (change > least_change.unwrap_or(own) * before.abs()).then_some((before, after));
        (means.is_some() || self.share.is_far()).then_some(Self { means, ..self })
    }

    /// Among many values, one moves a little by chance.
    pub fn has_moved_too(&self) -> bool {
        self.evidence >= MOVED_TOO + (self.share.series.values.len().max(1) as f64).ln()
    }

    pub fn to_move(self) -> Move {
        let series = self.share.series;
        let value = match self.share.cut {
            Cut::Value(_) if series.signal.id == Id::Calls => None,
            Cut::Value(entry) => series.value(entry),
            _ => Some(series.field.as_str()).filter(|field| !field.is_empty()),
        };
        let (before, after) = self.means.unwrap_or((self.before, self.seen.share()));
        let moved = Move::of(series.signal.id, value, before, after);
        match (self.means, self.share.cut) {
            (None, Cut::FarFromBin(bin)) => Move { at_least: Some(lower_edge(bin)), ..moved },
            (None, Cut::FarBelowBin(bin)) => Move { below: Some(lower_edge(bin)), ..moved },
            _ => moved,
        }
    }
}

pub fn strongest<'a, 'b>(departures: &'b [Departure<'a>]) -> Option<&'b Departure<'a>> {
    departures.iter().max_by(|a, b| a.evidence.total_cmp(&b.evidence))
}

/// One for each series that moved, the likeliest cause first.
pub fn most_telling(mut departures: Vec<Departure<'_>>) -> Vec<Departure<'_>> {
    departures.retain(Departure::has_moved_too);
    // A mean says more than a tail, and a value that has risen more than the ones that made room for it.
    let order = |own: &Departure| {
        let series = own.share.series;
        let is_second =
            if own.share.is_far() { own.means.is_none() } else { own.means.is_none() && !own.rises() };
        (series.signal.rank, series.total, is_second)
    };
    departures.sort_by(|a, b| order(a).cmp(&order(b)).then(b.evidence.total_cmp(&a.evidence)));
    departures.dedup_by_key(|departure| departure.share.series.total);
    departures.sort_by_cached_key(|departure| departure.to_move().rank_as_cause());
    departures
}
