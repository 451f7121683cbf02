//! Has the monitor decide one five-minute step after another.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use jiff::{SignedDuration, Timestamp};
use seismo_model::HashKey;

use crate::monitor::Monitor;
use crate::policy::{Event, Policy};
use crate::rules::{PERIOD_STEP, step_start};
use crate::step::{Step, Steps};
use crate::subject::Series;

/// By then every version is idle, and more silence changes nothing.
const LONGEST_GAP_DECIDED: SignedDuration = SignedDuration::from_hours(73);

/// What some steps came to.
#[derive(Debug, Default)]
pub struct Decided {
    pub events: Vec<Event>,
    /// Every version that was called, and whether any of its calls was checked.
    pub versions: BTreeMap<Series, bool>,
    /// The start of the newest step that had a call.
    pub last_call_at: Option<Timestamp>,
}

pub struct Driver<'a> {
    monitor: &'a mut Monitor,
    policy: &'a Policy<'a>,
    key: HashKey,
    /// Those that may yet get more rows, by their start.
    open: BTreeMap<Timestamp, Step>,
    /// Calls that are dated after this, and do not follow on from others, have a wrong date.
    now: Timestamp,
    decided: Decided,
}

impl<'a> Driver<'a> {
    pub fn new(monitor: &'a mut Monitor, policy: &'a Policy<'a>, key: HashKey, now: Timestamp) -> Self {
        Self { monitor, policy, key, open: BTreeMap::new(), now, decided: Decided::default() }
    }

    /// Steps may come in any order, and in parts. One that is decided already is passed over.
    pub fn add(&mut self, steps: Steps) {
        for (start, step) in steps.0 {
            if self.monitor.decided_through.is_none_or(|through| start >= through) {
                match self.open.entry(start) {
                    Entry::Vacant(place) => _ = place.insert(step),
                    Entry::Occupied(known) => known.into_mut().merge(step),
                }
            }
        }
    }

    /// Every row before `at` has been added. Decides up to the last step with calls that ends by then.
    pub fn decide_calls_before(&mut self, at: Timestamp) {
        while let Some(first) = self.open.first_entry().filter(|first| *first.key() < step_start(at)) {
            let (start, step) = first.remove_entry();
            let latest = self.monitor.decided_through.unwrap_or(self.now).max(self.now);
            if start.duration_since(latest) > SignedDuration::from_hours(1) {
                continue;
            }
            self.decide_gap_until(start);
            for (key, sample) in step.samples.sorted() {
                if let Some(series) = key.series() {
                    *self.decided.versions.entry(series).or_default() |= sample.counts.checked > 0;
                }
            }
            self.decided.last_call_at = Some(start);
            self.decide(start, &step);
        }
    }

    /// Decides the steps without calls that end by `at`.
    pub fn decide_gap_until(&mut self, at: Timestamp) {
        let Some(from) = self.monitor.decided_through else { return };
        let mut start = from;
        while start < at && start.duration_since(from) < LONGEST_GAP_DECIDED {
            self.decide(start, &Step::default());
            start += PERIOD_STEP;
        }
    }

    pub fn finish(self) -> Decided {
        self.decided
    }

    fn decide(&mut self, start: Timestamp, step: &Step) {
        self.decided.events.extend(self.monitor.advance(start + PERIOD_STEP, step, self.policy, self.key));
    }
}
