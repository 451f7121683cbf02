//! Runs the detectors for one version or untagged caller, and makes one notice of each cause.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::clock::LASTING_AFTER;
use super::edits::Edits;
use super::shifts::{Shift, Shifts};
use super::slices::Slices;
use crate::conversations::Counted;
use crate::notice::{Ending, Figures, Kind, Kinds, Notice};
use crate::rules::{Mode, Settings};
use crate::sample::Call;
use crate::subject::SliceKey;

/// What begins no later than this after a notice has that notice's cause.
const SAME_CAUSE_WITHIN: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracker {
    /// `None` until it has had enough calls to be worth a history, which junk in the metadata never has.
    pub shifts: Option<Shifts>,
    /// The version whose history it began with, and when.
    pub inherited: Option<(String, Timestamp)>,
    pub slices: Slices,
    edits: Edits,
    pub calls: u64,
    pub last_call: Timestamp,
    /// When each kind was last reported.
    reported: BTreeMap<Kind, Timestamp>,
    /// While errors are above their baseline: when that was found.
    pub errors_found_at: Option<Timestamp>,
}

/// What bears on a version's notices in one step.
pub struct Circumstances {
    pub settings: Option<Settings>,
    /// Whether its owner is being told of an incident.
    pub has_incident: bool,
}

impl Circumstances {
    pub fn paging_kinds(&self) -> Kinds {
        self.settings
            .filter(|settings| settings.mode == Mode::Page)
            .map(|settings| settings.page_on)
            .unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Outcome {
    pub notices: Vec<Notice>,
    /// By the time at which each was found.
    pub ended: Vec<(Timestamp, Ending)>,
}

impl Tracker {
    /// Notes a cause that was found elsewhere.
    pub fn note_reported(&mut self, kind: Kind, at: Timestamp) {
        self.reported.insert(kind, at);
    }

    pub fn step(
        &mut self,
        key: &SliceKey,
        end: Timestamp,
        counted: &Counted,
        circumstances: &Circumstances,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let notice = |kind, since, figures| {
            let caller = key.caller.clone().or_else(|| main_caller(&counted.calls));
            Notice::new(kind, SliceKey { caller, ..key.clone() }, end, since, figures)
        };
        let paging_kinds = circumstances.paging_kinds();

        let mut edit = self
            .edits
            .step(end, &counted.calls)
            .map(|(since, figures)| notice(Kind::PromptChanged, since, figures));
        let mut shift = None;
        if let Some(shifts) = self.shifts.as_mut().filter(|_| !counted.calls.is_empty()) {
            outcome.ended = shifts.add(end, &counted.calls, circumstances.has_incident);
            self.errors_found_at.take_if(|at| outcome.ended.iter().any(|(found_at, _)| found_at == at));
            // An edit's effects wait a few calls for it, so that both are one notice.
            shift = if self.edits.is_pending() { None } else { shifts.find(end) };
        }
        if let Some(shift) = shift {
            let kinds = || shift.moved.iter().map(|(signal, _)| signal.kind);
            if kinds().any(|kind| kind == Kind::ErrorShift) {
                self.errors_found_at = Some(end);
            }
            let mut found = notice(shift.moved[0].0.kind, shift.since, figures_of(&shift));
            found.pages = kinds().any(|kind| paging_kinds.has(kind));
            found.moved = shift.moved.into_iter().map(|(_, moved)| moved).collect();
            let inherited =
                self.inherited.as_ref().filter(|(_, at)| end < *at + SignedDuration::from_hours(24));
            found.compared_with = inherited.map(|(version, _)| version.clone());
            match &mut edit {
                Some(edit) => (edit.moved, edit.pages) = (found.moved, found.pages),
                None if found.pages || self.is_news(&found, circumstances) => outcome.notices.push(found),
                None => {}
            }
        }
        outcome.notices.extend(edit);

        if let Some(settings) = circumstances.settings.filter(|settings| settings.mode != Mode::Off) {
            let step = self.slices.step(end, &counted.checked, settings.floor);
            outcome.ended.extend(step.recovered.into_iter().map(|found_at| (found_at, Ending::Recovered)));
            let found = step.found.filter(|_| !circumstances.has_incident);
            outcome.notices.extend(found.map(|(since, figures)| notice(Kind::SliceFailing, since, figures)));
        }
        for notice in &mut outcome.notices {
            notice.pages |= paging_kinds.has(notice.kind);
            self.reported.insert(notice.kind, end);
        }
        outcome
    }

    /// During an incident, only a new model adds to what the owner knows.
    fn is_news(&self, notice: &Notice, circumstances: &Circumstances) -> bool {
        let has_the_cause = |(kind, at): (&Kind, &Timestamp)| {
            (notice.since <= *at + SAME_CAUSE_WITHIN)
                || (*kind == notice.kind && notice.at < *at + LASTING_AFTER)
        };
        (notice.kind == Kind::ModelChanged || !circumstances.has_incident)
            && !self.reported.iter().any(has_the_cause)
    }
}

fn figures_of(shift: &Shift) -> Figures {
    let (signal, first) = &shift.moved[0];
    match (&shift.usual_value, &first.value) {
        (Some(before), Some(after)) if signal.kind == Kind::ModelChanged && before != after => {
            Figures::Models { before: before.clone(), after: after.clone() }
        }
        _ => Figures::Moved(first.clone()),
    }
}

/// The caller of nearly all of the calls, if there is one.
fn main_caller(calls: &[&Call]) -> Option<String> {
    let mut by_caller: BTreeMap<&String, usize> = BTreeMap::new();
    calls.iter().flat_map(|call| &call.caller).for_each(|caller| *by_caller.entry(caller).or_default() += 1);
    by_caller.into_iter().find(|(_, own)| 10 * own >= 9 * calls.len()).map(|(caller, _)| caller.clone())
}
