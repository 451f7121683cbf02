//! Keeps the detectors of the busiest versions and callers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::clock::HOURS_REMEMBERED;
use super::detectors::{Circumstances, Detectors};
use super::shifts::Shifts;
use super::spend::{self, Spend};
use super::traffic::{self, Traffic};
use crate::conversations::Counted;
use crate::figures::{Figures, Move};
use crate::finding::{Ending, Finding};
use crate::fleet::Activity;
use crate::kind::Kind;
use crate::sample::StepSample;
use crate::subject::SliceKey;
use crate::tracker::Report;

pub const MAX_WATCHED: usize = 1000;
const MAX_VERSIONS_OF_A_PROMPT: usize = 16;
/// With fewer in a step, handing them to other cores takes longer than it saves.
const SUBJECTS_TO_SHARE_OUT: usize = 8;
const VOLUMES_TO_SHARE_OUT: usize = 128;
const CALLS_FOR_A_HISTORY: u64 = 10;
/// A silence and a fall are one alert, since one may turn into the other.
const TRAFFIC: &str = "traffic";
const FORGET_AFTER: SignedDuration = SignedDuration::from_hours(HOURS_REMEMBERED);

/// One version's or untagged caller's calls in a step.
pub struct Called<'a> {
    pub sample: &'a StepSample,
    pub counted: Counted<'a>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Signals {
    #[serde(with = "crate::keyed")]
    trackers: BTreeMap<SliceKey, (Activity, Detectors)>,
    /// For all of a prompt's versions together.
    #[serde(with = "crate::keyed")]
    volumes: BTreeMap<SliceKey, Volume>,
    /// Findings that can no longer be followed, to be ended in the next step.
    lost: Vec<(SliceKey, String)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Volume {
    traffic: Traffic,
    spend: Spend,
}

/// One step's calls, of all versions.
#[derive(Clone, Copy, Default)]
struct Usage {
    calls: u64,
    conversations: f64,
    usd: f64,
}

/// In the order of `work`. Less than `least` of it stays on this core.
fn on_every_core<T: Send>(work: Vec<T>, least: usize, step: impl Fn(T) -> Vec<Report> + Sync) -> Vec<Report> {
    if work.len() < least {
        work.into_iter().flat_map(step).collect()
    } else {
        work.into_par_iter().flat_map_iter(&step).collect()
    }
}

impl Volume {
    fn step(&mut self, key: &SliceKey, end: Timestamp, usage: Usage, has_other_calls: bool) -> Vec<Report> {
        let Usage { calls, conversations, usd } = usage;
        let noticed = |kind, alert: String, since, figures| {
            Report::Noticed(Box::new(Finding::new(kind, key.clone(), alert, since, figures)))
        };
        let traffic =
            self.traffic.step(end, calls, conversations, has_other_calls).map(|event| match event {
                traffic::Event::Found { kind, since, figures } => {
                    noticed(kind, TRAFFIC.into(), since, figures)
                }
                traffic::Event::Recovered { alert } => {
                    Report::clear(key, alert.unwrap_or(TRAFFIC.into()), Ending::Recovered)
                }
            });
        let spend = self.spend.step(end, calls, usd).into_iter().map(|event| match event {
            spend::Event::Found { since, figures } => {
                noticed(Kind::SpendShift, format!("volume {end}"), since, figures)
            }
            spend::Event::Recovered { found_at } => {
                Report::clear(key, format!("volume {found_at}"), Ending::Recovered)
            }
        });
        traffic.into_iter().chain(spend).collect()
    }
}

impl Signals {
    /// `calls_of` gives a caller's calls in the step, tagged or not. `name` puts words to a move's hashes.
    pub fn advance(
        &mut self,
        end: Timestamp,
        called: &BTreeMap<&SliceKey, &Called>,
        circumstances: impl Fn(&SliceKey) -> Circumstances,
        calls_of: impl Fn(&String) -> u64 + Sync,
        name: impl Fn(&SliceKey, &mut Move),
    ) -> Vec<Report> {
        let rates = self.advance_volumes(end, called, calls_of);
        for (key, (activity, _)) in &mut self.trackers {
            activity.step(called.get(key).map_or(0, |called| called.sample.counts.calls));
        }
        let lost = self.lost.drain(..).map(|(key, alert)| Report::clear(&key, alert, Ending::Unwatched));
        let mut reports: Vec<Report> = lost.collect();
        called.iter().for_each(|(key, own)| self.note_calls(key, own.sample, end));
        let spending: BTreeSet<SliceKey> = rates
            .iter()
            .filter_map(|rate| match rate {
                Report::Noticed(own) if own.kind == Kind::SpendShift => Some(own.about.clone()),
                _ => None,
            })
            .collect();
        let work = self
            .trackers
            .iter_mut()
            .filter_map(|(key, (_, own))| Some((key, own, *called.get(key)?, circumstances(key))));
        let work: Vec<_> = work.collect();
        let step =
            |(key, own, called, circumstances): (&SliceKey, &mut Detectors, &Called, Circumstances)| {
                let spend_has_risen = !spending.is_empty() && spending.contains(&key.without_version());
                own.step(key, end, &called.counted, &circumstances, spend_has_risen)
            };
        reports.extend(on_every_core(work, SUBJECTS_TO_SHARE_OUT, step));

        for report in &mut reports {
            let Report::Noticed(found) = report else { continue };
            let key = found.about.subject();
            found.moved.iter_mut().for_each(|moved| name(&key, moved));
            if let Figures::Moved(moved) = &mut found.figures {
                name(&key, moved);
            }
            // A new model, or a lost cache, explains a higher spend an hour.
            let volume = self.volumes.get_mut(&key.without_version());
            if let (Kind::ModelChanged | Kind::SpendShift, Some(volume)) = (found.kind, volume) {
                volume.spend.accept_rise(found.since);
            }
        }
        // Last, so that they join their causes.
        reports.extend(rates);
        reports
    }

    /// For a finding that the tracker has ended.
    pub fn end(&mut self, finding: &Finding) {
        let key = finding.about.subject();
        self.trackers.get_mut(&key).into_iter().for_each(|(_, tracker)| tracker.end(finding));
        let Some(volume) = self.volumes.get_mut(&key.without_version()) else { return };
        if finding.alert == TRAFFIC {
            volume.traffic.accept();
        } else if finding.kind == Kind::SpendShift && finding.ending == Some(Ending::Accepted) {
            volume.spend.accept_rise(finding.since);
        }
    }

    /// For a finding that is open from before the detectors were rebuilt.
    pub fn resume(&mut self, finding: &Finding) {
        if let (Kind::Silence | Kind::VolumeShift, Figures::Rate { before, .. }) =
            (finding.kind, &finding.figures)
        {
            let volume = self.volumes.entry(finding.about.subject().without_version()).or_default();
            volume.traffic.resume(finding, *before);
        }
    }

    fn advance_volumes(
        &mut self,
        end: Timestamp,
        called: &BTreeMap<&SliceKey, &Called>,
        calls_of: impl Fn(&String) -> u64 + Sync,
    ) -> Vec<Report> {
        let mut used: BTreeMap<SliceKey, Usage> = BTreeMap::new();
        for (key, Called { sample, counted }) in called {
            let usage = used.entry(key.without_version()).or_default();
            usage.calls += sample.counts.calls;
            usage.conversations += sample.counts.calls as f64 / counted.calls_each;
            usage.usd += sample.cost_usd;
        }
        used.keys().for_each(|key| _ = self.volumes.entry(key.clone()).or_default());
        let step = |(key, volume): (&SliceKey, &mut Volume)| {
            let usage = used.get(key).copied().unwrap_or_default();
            // A caller that has begun to name its prompts has not lost its traffic.
            let has_other_calls = key.caller.as_ref().is_some_and(|caller| calls_of(caller) > usage.calls);
            volume.step(key, end, usage, has_other_calls)
        };
        on_every_core(self.volumes.iter_mut().collect(), VOLUMES_TO_SHARE_OUT, step)
    }

    /// A new version begins with the history of the prompt's busiest.
    fn note_calls(&mut self, key: &SliceKey, sample: &StepSample, end: Timestamp) {
        let calls = sample.counts.calls;
        let known = self.trackers.get(key).map(|(_, tracker)| tracker);
        let needs_history = known.is_none_or(|tracker| tracker.shifts.is_none())
            && known.map_or(0, |tracker| tracker.calls) + calls >= CALLS_FOR_A_HISTORY;
        let inherited = needs_history.then(|| {
            let siblings = self
                .trackers
                .range(key.without_version()..)
                .take_while(|(own, _)| own.without_version() == key.without_version());
            let with_history = siblings.filter_map(|(own, (activity, tracker))| {
                Some((activity.score(), own, tracker.shifts.as_ref()?))
            });
            with_history
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|(_, own, shifts)| (own.version.clone(), shifts.inherited(end)))
        });

        let (_, tracker) =
            self.trackers.entry(key.clone()).or_insert_with(|| (Activity::of(calls), Detectors::default()));
        match inherited {
            Some(Some((version, shifts))) => {
                tracker.inherited = version.map(|version| (version, end));
                tracker.shifts = Some(shifts);
            }
            Some(None) => tracker.shifts = Some(Shifts::default()),
            None => {}
        }
        tracker.calls += calls;
        tracker.last_call = end;
    }

    /// Keeps the busiest, and each prompt's busiest version before any prompt's second. Returns those that it drops.
    pub fn limit(&mut self, now: Timestamp) -> Vec<SliceKey> {
        self.trackers.retain(|_, (_, tracker)| now.duration_since(tracker.last_call) < FORGET_AFTER);
        let mut ranked = Vec::new();
        let all: Vec<_> = self.trackers.iter().map(|(key, (activity, _))| (key, activity.score())).collect();
        for versions in all.chunk_by(|(a, _), (b, _)| a.is_same_prompt(b)) {
            let mut versions = versions.to_vec();
            versions.sort_by(|a, b| b.1.total_cmp(&a.1));
            ranked.extend(versions.into_iter().enumerate());
        }
        // A junk version counts for less, the more of them its prompt has.
        let worth = |(turn, (_, score)): &(usize, (&SliceKey, f64))| score / (1 + turn) as f64;
        ranked.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        let mut dropped: Vec<SliceKey> = ranked
            .extract_if(.., |(turn, _)| *turn >= MAX_VERSIONS_OF_A_PROMPT)
            .map(|(_, (key, _))| key.clone())
            .collect();
        dropped.extend(ranked.iter().skip(MAX_WATCHED).map(|(_, (key, _))| (*key).clone()));

        // One that has had no call lately is only an old version, and is no loss.
        dropped.retain(|key| self.trackers.remove(key).is_some_and(|(_, tracker)| tracker.last_call == now));
        let trackers = &self.trackers;
        self.volumes.retain(|key, volume| {
            volume.traffic.is_low()
                || trackers.range(key..).next().is_some_and(|(own, _)| own.is_same_prompt(key))
        });
        dropped
    }

    /// The prompts and callers whose errors are above their baseline, and since when.
    pub fn erring(&self) -> impl Iterator<Item = (&SliceKey, Timestamp)> {
        self.trackers.iter().filter_map(|(key, (_, tracker))| Some((key, tracker.errors_found_at?)))
    }

    /// Returns the keys under which the caller was tracked.
    pub fn forget_caller(&mut self, name: &str) -> Vec<SliceKey> {
        let is_own = |key: &SliceKey| key.caller.as_deref() == Some(name);
        let keys = self.trackers.keys().filter(|key| is_own(key)).cloned().collect();
        self.trackers.retain(|key, _| !is_own(key));
        self.volumes.retain(|key, _| !is_own(key));
        self.lost.retain(|(key, _)| !is_own(key));
        // It may be a slice of any prompt.
        self.forget_slices();
        keys
    }

    pub fn forget_slices(&mut self) {
        for (key, (_, tracker)) in &mut self.trackers {
            self.lost.extend(tracker.forget_slices().map(|alert| (key.clone(), alert)));
        }
    }
}
