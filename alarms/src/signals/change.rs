//! A change that has been found: whether it has been undone, and whether it keeps coming back.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::clock::{HOURS_REMEMBERED, LASTING_AFTER, hour_of};
use super::share::{Cut, Fraction, Share};
use super::tally::{Sum, Tally};
use super::vocabulary::{Forgotten, Noted, Vocabulary};
use crate::figures::Move;
use crate::finding::{Examples, Slice};
use crate::signal::Nature;

/// In nats.
const EVIDENCE_TO_CLEAR: f64 = 8.0;
/// A slide is small beside the noise of an hour.
const EVIDENCE_TO_CLEAR_A_SLIDE: f64 = 40.0;
/// For so long, other signals may still turn out to have moved with it.
const YOUNG_FOR: (SignedDuration, SignedDuration) =
    (SignedDuration::from_mins(30), SignedDuration::from_hours(3));
const YOUNG_FOR_CALLS: u32 = 200;
/// A harmless change that comes at the same time of day is reported this often, and is then a cycle.
const TIMES_REPORTED: u32 = 2;
const JITTER: SignedDuration = SignedDuration::from_hours(1);
const STRETCHES_KEPT: usize = 64;

/// What is told of a change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shift {
    /// It names the change, and stays as it is when more is found to have moved with it.
    pub found_at: Timestamp,
    pub since: Timestamp,
    pub slice: Option<Slice>,
    /// The likeliest cause first.
    pub moved: Vec<Move>,
    /// The commonest value of the first of those, before the change.
    pub usual_value: Option<String>,
    pub request_ids: Examples,
}

/// A change that has neither been undone nor accepted. Until then, its level is not news either.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub found_at: Timestamp,
    pub since: Timestamp,
    /// All the prompt's calls since, until it has lasted.
    pub after: Sum,
    /// The series that moved, by the entries of their totals.
    pub series: Vec<usize>,
    pub watched: Watched,
    /// For a change in one slice: its entry, and what was usual there.
    pub slice: Option<(usize, Sum)>,
    pub is_slide: bool,
    pub is_young: bool,
    /// It has lasted, so further changes are measured from it. A return to the old level still ends it.
    pub is_baseline: bool,
    /// The first hour of the baseline that it left.
    pub earlier_baseline_from: i64,
    pub is_accepted: bool,
    /// For a cycle: what to tell if it outlasts its earlier rounds, and when that is.
    pub untold: Option<(Timestamp, Shift)>,
}

/// The share with the most evidence.
#[derive(Clone, Serialize, Deserialize)]
pub struct Watched {
    pub total: usize,
    pub cut: Cut,
    pub before: f64,
    pub after: Fraction,
    pub recovery: f64,
}

impl Change {
    /// The entries that must keep their places while it is open.
    pub fn entries(&self) -> impl Iterator<Item = usize> {
        let value = if let Cut::Value(entry) = self.watched.cut { Some(entry) } else { None };
        value.into_iter().chain(self.slice_entry()).chain([self.watched.total])
    }

    pub fn slice_entry(&self) -> Option<usize> {
        self.slice.as_ref().map(|(entry, _)| *entry)
    }

    pub fn forget(&mut self, gone: &Forgotten) {
        self.after.forget(gone);
        self.slice.iter_mut().for_each(|(_, usual)| usual.forget(gone));
    }

    /// Takes a step's calls, and returns whether it has been undone.
    pub fn step(&mut self, end: Timestamp, calls: &[Noted], tally: &Tally, vocabulary: &Vocabulary) -> bool {
        let age = end.duration_since(self.found_at);
        if age < LASTING_AFTER {
            self.after.merge(tally);
        }
        self.is_young &= age <= YOUNG_FOR.0 || (age <= YOUNG_FOR.1 && self.after.calls() < YOUNG_FOR_CALLS);

        let Some(series) = vocabulary.series().iter().find(|series| series.total == self.watched.total)
        else {
            return true;
        };
        let share = Share { series, cut: self.watched.cut };
        let seen = match self.slice_entry() {
            None => share.of(tally),
            Some(slice) => {
                let own = calls.iter().filter(|call| call.slices.contains(&slice));
                let known: Vec<bool> = own.filter_map(|call| share.has(&call.entries)).collect();
                Fraction { hits: known.iter().filter(|has| **has).count() as f64, all: known.len() as f64 }
            }
        };
        let needed = if self.is_slide { EVIDENCE_TO_CLEAR_A_SLIDE } else { EVIDENCE_TO_CLEAR };
        self.watched.step(seen, self.is_young) >= needed
    }
}

impl Watched {
    /// A CUSUM for the old level against the new.
    fn step(&mut self, seen: Fraction, learns: bool) -> f64 {
        if seen.all > 0.0 {
            let [before, after] = [self.before, self.after.share()].map(|share| share.clamp(0.005, 0.995));
            // The first estimate of a change tends to be too large, so the new level is taken to be nearer the old.
            let after = before + 0.7 * (after - before);
            let evidence = seen.evidence_against(after) - seen.evidence_against(before);
            self.recovery = (self.recovery + evidence.min(EVIDENCE_TO_CLEAR / 2.0)).max(0.0);
            if learns && self.recovery < EVIDENCE_TO_CLEAR / 2.0 {
                self.after.add(seen);
            }
        }
        self.recovery
    }
}

/// When the changes of the last eight days went on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stretches(Vec<Stretch>);

#[derive(Clone, Serialize, Deserialize)]
struct Stretch {
    found_at: Timestamp,
    since: Timestamp,
    until: Timestamp,
    slice: Option<usize>,
    series: Vec<usize>,
    /// How many times it has come at this time of day, with this one.
    times: u32,
}

impl Stretches {
    /// Notes a new change. If it is a cycle, returns the time by which it should be over.
    pub fn add(&mut self, change: &Change, shift: &Shift) -> Option<Timestamp> {
        let is_earlier_round = |old: &&Stretch| {
            let is_days_after = |then: Timestamp, now: Timestamp| {
                let gap = (now.duration_since(then) + JITTER).as_secs();
                gap >= 86_400 && gap % 86_400 <= 2 * JITTER.as_secs()
            };
            // In quiet hours, either time may be far from the true start.
            [change.since, change.found_at]
                .into_iter()
                .any(|now| is_days_after(old.since, now) || is_days_after(old.found_at, now))
                && old.slice == change.slice_entry()
                && old.series.contains(&change.series[0])
        };
        let earlier = self.0.iter().filter(is_earlier_round);
        let times = 1 + earlier.clone().map(|old| old.times).max().unwrap_or(0);
        let longest = earlier.map(|old| old.until.duration_since(old.since)).max();
        let is_harmless = shift.moved[0].signal().is_some_and(|signal| signal.nature != Nature::Harm);
        let Change { found_at, since, .. } = *change;
        let (slice, series) = (change.slice_entry(), change.series.clone());
        self.0.retain(|old| hour_of(old.since) >= hour_of(since) - HOURS_REMEMBERED);
        self.0.drain(..self.0.len().saturating_sub(STRETCHES_KEPT - 1));
        self.0.push(Stretch { found_at, since, until: found_at, slice, series, times });
        longest.filter(|_| is_harmless && times > TIMES_REPORTED).map(|longest| found_at + longest + JITTER)
    }

    pub fn extend(&mut self, change: &Change, until: Timestamp) {
        if let Some(own) = self.0.iter_mut().rfind(|own| own.found_at == change.found_at) {
            own.until = until;
            own.series.clone_from(&change.series);
        }
    }

    /// Whether a change went on in that hour, and had not yet become the baseline.
    pub fn covers(&self, hour: i64) -> bool {
        self.0.iter().any(|own| {
            (hour_of(own.since)..=hour_of(own.until.min(own.since + LASTING_AFTER))).contains(&hour)
        })
    }
}
