//! Decides traffic five minutes at a time, live or in a replay.
//!
//! The whole of it is one serialisable value, so a decision is stored before anything is published.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use seismo_model::HashKey;
use serde::{Deserialize, Serialize};

use crate::budget::Spending;
use crate::conversations::Conversations;
use crate::fleet::Fleet;
use crate::metrics::{Metric, Point, label};
use crate::notice::{Move, Notice};
use crate::platform::{Platform, PlatformFinding, PlatformNotice};
use crate::policy::{Event, Policy};
use crate::rules::Mode;
use crate::signals::{Called, Circumstances, MAX_WATCHED, Signals};
use crate::step::{Step, UNKNOWN};
use crate::subject::{Series, SliceKey};
use crate::versions::{Version, VersionStep, Versions};

const CONVERSATIONS_KEPT_FOR: SignedDuration = SignedDuration::from_hours(14 * 24);
const MAX_PROMPTS_WITH_CONVERSATIONS: usize = 2000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Monitor {
    /// The end of the newest step that is decided.
    pub decided_through: Option<Timestamp>,
    /// The points of that step alone.
    pub points: Vec<Point>,
    pub fleet: Fleet,
    pub spending: Spending,
    #[serde(flatten)]
    rules: Versions,
    #[serde(with = "crate::keyed")]
    conversations: BTreeMap<SliceKey, Conversations>,
    signals: Signals,
    platform: Platform,
}

impl Monitor {
    pub fn versions(&self) -> &[Version] {
        &self.rules.versions
    }

    /// The notices that are paging, and whether each one's owner has been told.
    pub fn paging_notices(&self) -> impl Iterator<Item = (&Notice, bool)> {
        self.signals.paging()
    }

    /// Whether any owner has been told of trouble that is not over.
    pub fn has_paged(&self) -> bool {
        let incidents = self.versions().iter().filter_map(|version| version.incident.as_ref());
        incidents
            .map(|incident| incident.owner_told)
            .chain(self.paging_notices().map(|(_, told)| told))
            .any(|told| told)
    }

    /// Drops every metadata value, and every hash of a request. What they showed is soon learned again.
    pub fn forget_slices(&mut self) {
        self.signals.forget_slices();
        self.conversations.clear();
    }

    /// Drops all that is kept under a caller's or a team's name.
    pub fn forget_name(&mut self, name: &str) {
        self.fleet.forget_caller(name);
        self.spending.forget_team(name);
        for key in self.signals.forget_caller(name) {
            self.platform.forget(&key.without_version().to_string());
        }
        let published = label(name);
        self.points.retain(|point| point.dimensions.iter().all(|(_, value)| *value != published));
    }

    /// Decides the step that ends at `end`. `key` is that of the rows' hashes.
    pub(crate) fn advance(
        &mut self,
        end: Timestamp,
        step: &Step,
        policy: &Policy,
        key: HashKey,
    ) -> Vec<Event> {
        let called = self.count_conversations(end, step);
        let by_series = called.iter().filter_map(|(key, called)| {
            Some((
                key.series()?,
                VersionStep { calls: called.sample.counts.calls, counts: called.counted.counts },
            ))
        });
        let (mut events, version_points) = self.rules.advance(end, &by_series.collect(), policy);

        let pages = |key: &SliceKey| Policy::pages_in(policy.paging_environments, key.environment.as_deref());
        let watched: BTreeMap<&SliceKey, &Called> =
            called.iter().filter(|(key, _)| pages(key)).map(|(key, called)| (*key, called)).collect();
        events.extend(self.advance_signals(end, step, &watched, policy, key));
        events.extend(
            self.spending.advance(end, &step.spent.sorted(), &policy.budgets).into_iter().map(Event::Noticed),
        );

        let mut findings = self.advance_fleet(step, policy);
        self.points.extend(version_points);
        let open = self.versions().iter().filter(|version| version.incident.is_some()).count()
            + self.paging_notices().count();
        self.points.push(Point::overall(Metric::OpenIncidents, open as f64));

        watched.iter().for_each(|(key, called)| {
            self.platform.note_call(&key.without_version().to_string(), &called.sample.place, end)
        });
        findings.extend(self.platform.shared_failure(&self.failing(), end));
        let left_out = self.signals.limit(end).iter().map(SliceKey::to_string).collect();
        findings.extend(self.platform.unwatched(left_out, MAX_WATCHED, end));
        if let Some(listed) = policy.paging_environments.filter(|listed| !listed.is_empty()) {
            let seen: BTreeSet<&str> =
                called.keys().map(|key| key.environment.as_deref().unwrap_or(UNKNOWN)).collect();
            findings.extend(self.platform.paging_environments(listed, seen, !watched.is_empty()));
        }
        events
            .extend(findings.into_iter().map(|finding| Event::Platform(PlatformNotice { at: end, finding })));
        self.decided_through = Some(end);
        events
    }

    fn count_conversations<'a>(
        &mut self,
        end: Timestamp,
        step: &'a Step,
    ) -> BTreeMap<&'a SliceKey, Called<'a>> {
        let mut called = BTreeMap::new();
        for (key, sample) in step.samples.sorted() {
            let counted = self.conversations.entry(key.without_version()).or_default().count(sample, end);
            called.insert(key, Called { sample, counted });
        }
        self.conversations.retain(|_, known| end.duration_since(known.last_call) < CONVERSATIONS_KEPT_FOR);
        if self.conversations.len() > MAX_PROMPTS_WITH_CONVERSATIONS {
            // Those that can page come first, so that junk in the metadata cannot push them out.
            let can_page: BTreeSet<&str> =
                self.rules.versions.iter().map(|version| version.series.prompt.as_str()).collect();
            let mut ranked: Vec<_> = std::mem::take(&mut self.conversations).into_iter().collect();
            ranked.sort_by_key(|(key, known)| {
                std::cmp::Reverse((can_page.contains(key.name()), known.last_call))
            });
            self.conversations = ranked.into_iter().take(MAX_PROMPTS_WITH_CONVERSATIONS).collect();
        }
        called
    }

    fn advance_signals(
        &mut self,
        end: Timestamp,
        step: &Step,
        called: &BTreeMap<&SliceKey, &Called>,
        policy: &Policy,
        hash_key: HashKey,
    ) -> Vec<Event> {
        let in_incident: Vec<&Series> = self
            .rules
            .versions
            .iter()
            .filter(|version| version.incident.is_some())
            .map(|version| &version.series)
            .collect();
        let circumstances = |key: &SliceKey| {
            let series = key.series();
            let settings = series.as_ref().and_then(&policy.settings);
            let is_told = settings.is_some_and(|settings| settings.mode != Mode::Off);
            Circumstances {
                settings,
                has_incident: is_told && series.is_some_and(|series| in_incident.contains(&&series)),
            }
        };
        let name = |key: &SliceKey, moved: &mut Move| {
            let fields = key.series().map(|series| (policy.field_names)(&series)).unwrap_or_default();
            moved.name_hashes(|hash| {
                fields.iter().find(|field| hash_key.short_of_text(field) == hash).cloned()
            });
        };
        let callers = step.callers.sorted();
        self.signals.advance(end, called, circumstances, |caller| callers.contains_key(caller), name)
    }

    /// Returns the sources that have just gone silent, and the callers that have just stopped being checked.
    fn advance_fleet(&mut self, step: &Step, policy: &Policy) -> Vec<PlatformFinding> {
        let findings = |fleet: &Fleet| {
            let silent = fleet
                .silent_sources()
                .into_iter()
                .map(|source| PlatformFinding::SilentSource { source: source.into() });
            let unchecked = fleet
                .unchecked_callers()
                .into_iter()
                .map(|caller| PlatformFinding::UncheckedCaller { caller: caller.into() });
            silent.chain(unchecked).collect::<Vec<_>>()
        };
        let before = findings(&self.fleet);
        self.points = self.fleet.advance(step, policy.caps.callers);
        findings(&self.fleet).into_iter().filter(|finding| !before.contains(finding)).collect()
    }

    /// The prompts and callers that are in an incident or have more errors than usual, and since when.
    fn failing(&self) -> BTreeMap<String, Timestamp> {
        let incidents = self.versions().iter().filter_map(|version| {
            Some((SliceKey::from(&version.series), version.incident.as_ref()?.opened_at))
        });
        let erring = self.signals.erring().map(|(key, since)| (key.clone(), since));
        incidents.chain(erring).map(|(key, since)| (key.without_version().to_string(), since)).collect()
    }

    /// For the end of a replay: decides each long period that has calls, as if it went on in silence.
    pub(crate) fn close_unfinished(&mut self, policy: &Policy) -> Vec<Event> {
        self.rules.close_unfinished(self.decided_through.unwrap_or_default(), policy)
    }

    /// What is wrong now, and has not been told to its owner. Call it only when the newest step is decided: then
    /// trouble that came and went during an outage pages nobody. `mode_of` gives `Off` for a muted prompt.
    pub fn take_pages(&mut self, mode_of: &dyn Fn(&Series) -> Mode) -> Vec<Event> {
        let mut events = self.rules.take_pages(mode_of);
        let is_muted = |key: &SliceKey| key.series().is_none_or(|series| mode_of(&series) == Mode::Off);
        events.extend(self.signals.take_pages(is_muted));
        events
    }
}
