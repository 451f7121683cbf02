//! What the alarms made of all the stored calls, kept up to date without replaying them again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{Monitor, Policy, Replayed, Series};
use seismo_model::{Column, Groups, Period, Row, Selection, TimeRange};
use seismo_pipeline::{Until, evaluate};
use seismo_project::Project;
use seismo_store::Listed;
use seismo_tables::Tables;

use crate::causes::{Cause, cause};
use crate::scan::{Gather, gather};

/// Calls arrive late and out of order, so this much before the newest is evaluated again at each update.
const UNSETTLED: SignedDuration = SignedDuration::from_hours(3);
/// How long before a limited time the evaluation begins. It covers a budget's month.
const WARM_UP: SignedDuration = SignedDuration::from_hours(35 * 24);
/// An incident that opens this soon after the evaluation began may really be older.
const FIRST_DAYS: SignedDuration = SignedDuration::from_hours(3 * 24);
/// Long enough for all but the quietest prompt to page.
const PREVIEWED: SignedDuration = SignedDuration::from_hours(6);
/// Each costs a read of a day's calls.
const INCIDENTS_EXPLAINED: usize = 12;

#[derive(Clone, Default)]
pub struct Evaluated {
    pub replayed: Replayed,
    /// When each version was first called, which is as near as the logs come to its release.
    pub first_calls: BTreeMap<Series, Timestamp>,
    /// Of the newest incidents, by their version and the time that they opened.
    pub causes: BTreeMap<(Series, Timestamp), Cause>,
    /// For a preview, the time of the first calls that it saw.
    pub preview_since: Option<Timestamp>,
}

impl Evaluated {
    /// The incidents that the newest calls alone show to be open, which on-call cannot wait for on a long history.
    /// `None` if those are all the calls.
    pub fn preview(
        tables: &Tables,
        project: &Project,
        until: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<Option<Self>> {
        let Some((first, newest)) = tables.extent(TimeRange { since: None, until })? else { return Ok(None) };
        let since = Period::Hour.start_of(newest.min(now).checked_sub(PREVIEWED)?);
        if since <= first {
            return Ok(None);
        }
        let range = TimeRange { since: Some(since), until };
        let Self { mut replayed, causes, .. } = History::default().resume(tables, project, range, now)?;
        // Notices and releases cannot be told without the past.
        replayed.notices.clear();
        replayed.platform.clear();
        replayed.incidents.retain(|incident| incident.ended.is_none());
        Ok(Some(Self { replayed, causes, first_calls: BTreeMap::new(), preview_since: Some(since) }))
    }

    fn explain_newest(&mut self, tables: &Tables) -> Result<()> {
        let mut incidents: Vec<_> = self.replayed.incidents.iter().rev().collect();
        incidents.sort_by_key(|incident| incident.ended.is_some());
        for incident in incidents.into_iter().take(INCIDENTS_EXPLAINED) {
            if let Entry::Vacant(place) = self.causes.entry((incident.series.clone(), incident.firings[0].at))
            {
                place.insert(cause(tables, incident)?);
            }
        }
        Ok(())
    }

    /// The first call of each version that followed another. The earliest was there before the logs began.
    pub fn releases(&self) -> impl Iterator<Item = (&Series, Timestamp)> {
        let mut earliest = BTreeMap::new();
        for (series, first) in &self.first_calls {
            let known = earliest.entry((&series.environment, &series.prompt)).or_insert(*first);
            *known = (*known).min(*first);
        }
        let all = self.first_calls.iter().map(|(series, first)| (series, *first));
        all.filter(move |(series, first)| *first > earliest[&(&series.environment, &series.prompt)])
    }
}

/// A checkpoint of the evaluation, shortly before the newest call.
#[derive(Clone, Default)]
pub struct History {
    /// Where the evaluation began, if that was not at the first call.
    began: Option<Timestamp>,
    until: Option<Timestamp>,
    /// Those with calls before `until`. If they change, the checkpoint is void.
    files: Vec<Listed>,
    monitor: Monitor,
    evaluated: Evaluated,
}

impl History {
    /// Evaluates the calls in `range`, and enough before it to give each incident its true start. It takes no other
    /// filter, since an incident is the same whoever looks at it.
    pub fn update(
        &mut self,
        tables: &Tables,
        project: &Project,
        range: TimeRange,
        now: Timestamp,
    ) -> Result<Evaluated> {
        let begin =
            range.since.and_then(|since| since.checked_sub(WARM_UP).ok()).map(|at| Period::Day.start_of(at));
        let evaluated = self.resume(tables, project, TimeRange { since: begin, ..range }, now)?;
        let Some(began) = self.began else { return Ok(evaluated) };
        let may_be_older = evaluated.replayed.incidents.iter().any(|incident| {
            let is_shown = incident.ended.is_none_or(|(_, at)| Some(at) > range.since);
            is_shown && incident.firings[0].at.duration_since(began) < FIRST_DAYS
        });
        if !may_be_older {
            return Ok(evaluated);
        }
        *self = Self::default();
        self.resume(tables, project, TimeRange { since: None, ..range }, now)
    }

    /// From the checkpoint if it still holds, and else from the start of `range`.
    fn resume(
        &mut self,
        tables: &Tables,
        project: &Project,
        range: TimeRange,
        now: Timestamp,
    ) -> Result<Evaluated> {
        let until = range.until;
        let policy = project.replay_policy();
        let files_before = |until: Timestamp| tables.files(TimeRange { since: None, until: Some(until) });
        // Taken, so that an error leaves no checkpoint that is half advanced.
        let mut checkpoint = std::mem::take(self);
        if let Some(until) = checkpoint.until
            && files_before(until)? != checkpoint.files
        {
            checkpoint = Self::default();
        }
        if let Some(begin) = range.since.filter(|_| checkpoint.until.is_none()) {
            checkpoint = Self {
                began: Some(begin),
                until: Some(begin),
                files: files_before(begin)?,
                ..Self::default()
            };
        }
        if let Some((_, newest)) = tables.extent(TimeRange { since: None, until })? {
            let settled = Period::Hour.start_of(newest.min(now).checked_sub(UNSETTLED)?);
            if checkpoint.until < Some(settled) {
                checkpoint.files = files_before(settled)?;
                checkpoint.advance(tables, &policy, Some(settled), now)?;
            }
        }
        self.clone_from(&checkpoint);
        checkpoint.advance(tables, &policy, until, now)?;
        checkpoint.evaluated.replayed.finish(checkpoint.monitor, &policy);
        checkpoint.evaluated.explain_newest(tables)?;
        self.evaluated.causes.clone_from(&checkpoint.evaluated.causes);
        Ok(checkpoint.evaluated)
    }

    fn advance(
        &mut self,
        tables: &Tables,
        policy: &Policy,
        until: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<()> {
        let selection = Selection { range: TimeRange { since: self.until, until }, ..Selection::default() };
        let decided = evaluate(tables, policy, &selection, &mut self.monitor, Until::LastCall { now })?;
        self.evaluated.replayed.record(decided, policy);
        for (series, first) in gather(tables, &selection, &FirstCalls::default())?.0 {
            self.evaluated.first_calls.entry(series).or_insert(first.unwrap_or(now));
        }
        self.until = until;
        Ok(())
    }
}

#[derive(Clone, Default)]
struct FirstCalls(Groups<Series, Option<Timestamp>>);

impl Gather for FirstCalls {
    fn columns(&self) -> Vec<Column> {
        vec![Column::Environment, Column::Traffic, Column::Prompt, Column::PromptVersion]
    }

    fn add(&mut self, row: &Row) {
        if let Some(labels) = Series::labels_of(row) {
            keep_earlier(self.0.entry(labels, || labels.into()), Some(row.started_at));
        }
    }

    fn merge(&mut self, other: Self) {
        self.0.merge(other.0, keep_earlier);
    }
}

fn keep_earlier(first: &mut Option<Timestamp>, other: Option<Timestamp>) {
    *first = first.iter().copied().chain(other).min();
}
