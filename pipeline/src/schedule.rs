//! Decides each closed period once, and stores the decision with the notifications that it calls for.

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{Caps, Event, Mode, Monitor, Notice, PERIOD_STEP, Policy, Replayed, Series};
use seismo_model::{Selection, TimeRange, day_of};
use seismo_project::Project;
use seismo_tables::Tables;

use crate::evaluate::{Until, count_earlier_spending, evaluate, replay};
use crate::follow::was_watched;
use crate::mutes::{self, Mutes};
use crate::notify::{self, Sender};
use crate::state::State;

/// Catching up is stored this much at a time, so that it always makes progress.
const DECIDED_AT_ONCE: SignedDuration = SignedDuration::from_hours(1);

/// Within the longest gap that the driver decides, so that one evaluation reaches the present.
const HISTORY_LEARNED: SignedDuration = SignedDuration::from_hours(72);

const STOPPED_AFTER: SignedDuration = SignedDuration::from_mins(20);

pub struct Decider<'a> {
    pub tables: &'a Tables,
    pub project: &'a Project,
    pub mutes: &'a Mutes,
    pub sender: &'a Sender,
    pub caps: Caps,
    /// The end of the newest step that has closed.
    pub closed: Timestamp,
}

impl Decider<'_> {
    pub fn catch_up(&self, has_time: impl Fn() -> bool) -> Result<State> {
        loop {
            let (state, ()) = State::update(self.tables.store(), |state| self.advance(state))?;
            match state.monitor.decided_through.unwrap_or_default() {
                through if through >= self.closed => return Ok(state),
                through if !has_time() => bail!("still catching up, at {through}"),
                _ => {}
            }
        }
    }

    /// For `watch`, until it has decided a call: learns from the recent past, and tells nobody of it.
    /// `catch_up` then pages for what is wrong still. With `has_grown`, it learns that past again, unless it has paged.
    pub fn start_from_history(&self, has_grown: bool) -> Result<()> {
        // A budget's notice is given once a month, and would be used up here.
        let policy = Policy { caps: self.caps, budgets: Default::default(), ..self.project.policy() };
        let range = TimeRange { since: Some(self.closed - HISTORY_LEARNED), until: None };
        let recent = Selection { range, ..Selection::default() };
        let learn = |state: &mut State| {
            let until = match (state.last_call_at, state.monitor.decided_through) {
                (None, _) => self.closed,
                (Some(_), Some(through)) if has_grown && !state.monitor.has_paged() => through,
                (Some(_), _) => return Ok(()),
            };
            let mut monitor = Monitor::default();
            let decided = evaluate(self.tables, &policy, &recent, &mut monitor, Until::Closed(until))?;
            if decided.last_call_at.is_some() {
                monitor.spending = std::mem::take(&mut state.monitor.spending);
                (state.monitor, state.last_call_at) = (monitor, decided.last_call_at);
                state.spending_corrected = None;
            }
            Ok(())
        };
        State::update(self.tables.store(), learn).map(drop)
    }

    /// A new stack starts from the newest step, so history that was backfilled never pages.
    fn advance(&self, state: &mut State) -> Result<()> {
        let Self { tables, project, mutes, .. } = *self;
        let policy = Policy { caps: self.caps, ..project.policy() };
        let start = *state.monitor.decided_through.get_or_insert(self.closed - PERIOD_STEP);
        let until = self.closed.min(start + DECIDED_AT_ONCE);
        self.correct_spending(state, &policy, start)?;

        let mut events = Vec::new();
        if start < until {
            let decided =
                evaluate(tables, &policy, &Selection::default(), &mut state.monitor, Until::Closed(until))?;
            state.last_call_at = decided.last_call_at.or(state.last_call_at);
            events = decided.events;
        }
        if state.monitor.decided_through == Some(self.closed) {
            let mode_of = |series: &Series| {
                let settings = project.alarm(series).filter(|_| !mutes.contains_key(&series.prompt));
                settings.map_or(Mode::Off, |settings| settings.mode)
            };
            events.extend(state.monitor.take_pages(&mode_of));
        }
        let is_muted =
            |notice: &Notice| notice.about.prompt.as_ref().is_some_and(|prompt| mutes.contains_key(prompt));
        events.retain(|event| !matches!(event, Event::Noticed(notice) if is_muted(notice)));
        notify::announce(&events, state, project, self.sender);
        Ok(())
    }

    /// Once a day, when yesterday is rolled up.
    fn correct_spending(&self, state: &mut State, policy: &Policy, at: Timestamp) -> Result<()> {
        let today = day_of(at);
        let due = Some((today, policy.budgets.keys().cloned().collect()));
        if state.spending_corrected != due && day_of(at - PERIOD_STEP * 2) == today {
            count_earlier_spending(self.tables, policy, &mut state.monitor.spending, today)?;
            state.spending_corrected = due;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct OpenIncident {
    pub series: Series,
    pub opened_at: Timestamp,
    /// False while its prompt is muted, and in `notify` mode.
    pub has_paged: bool,
}

/// From the stored decisions or, where there are none, or only those of a `watch` that has stopped, from a replay.
pub fn open_incidents(tables: &Tables, project: &Project, now: Timestamp) -> Result<Vec<OpenIncident>> {
    let monitor = State::read(tables.store())?.monitor;
    let mut open = Vec::new();
    let is_kept_up = match monitor.decided_through {
        Some(through) => now < through + STOPPED_AFTER || !was_watched(tables.store())?,
        None => false,
    };
    if is_kept_up {
        for version in monitor.versions() {
            let Some(incident) = &version.incident else { continue };
            open.push(OpenIncident {
                series: version.series.clone(),
                opened_at: incident.opened_at,
                has_paged: incident.owner_told,
            });
        }
        for (notice, has_paged) in monitor.paging_notices() {
            open.extend(notice.about.series().map(|series| OpenIncident {
                series,
                opened_at: notice.at,
                has_paged,
            }));
        }
    } else {
        let recent = Selection { range: TimeRange { since: Some(now), until: None }, ..Selection::default() };
        let Replayed { incidents, notices, .. } = replay(tables, project, &recent, now)?;
        for notice in notices.iter().filter(|notice| notice.pages && notice.ended.is_none()) {
            open.extend(notice.about.series().map(|series| OpenIncident {
                series,
                opened_at: notice.at,
                has_paged: true,
            }));
        }
        for incident in incidents.into_iter().filter(|incident| incident.ended.is_none()) {
            open.push(OpenIncident {
                opened_at: incident.firings[0].at,
                series: incident.series,
                has_paged: true,
            });
        }
    }
    let muted = mutes::in_force(tables.store(), now)?;
    for OpenIncident { series, has_paged, .. } in &mut open {
        let pages = project.alarm(series).is_some_and(|settings| settings.mode == Mode::Page);
        *has_paged &= pages && !muted.contains_key(&series.prompt);
    }
    Ok(open)
}
