//! The incidents and notices that bear on the selected calls.
//!
//! They come from all of history, so narrowing the time never moves an incident's start, and an open incident
//! that the filters leave out is still counted.

use std::cmp::Reverse;

use jiff::Timestamp;
use seismo_alarms::{Figures, Incident, Mode, Notice, PlatformNotice, UNVERSIONED, messages};
use seismo_model::format::{minute, quoted};
use seismo_model::{Column, Row};
use serde::Serialize;

use super::scope::Scope;
use crate::cube::Part;
use crate::explain::Explained;
use crate::history::Evaluated;

/// What a finding can be about. The cube must have these fields.
pub const SUBJECT: [Column; 5] =
    [Column::Environment, Column::Prompt, Column::PromptVersion, Column::Caller, Column::Team];
const OPEN_LISTED: usize = 500;
const OTHERS_LISTED: usize = 60;

#[derive(Serialize)]
pub struct Findings {
    /// Those that are open, and then the others; each newest first.
    pub listed: Vec<Finding>,
    pub left_out: usize,
    /// Open incidents that the time or the filters hide.
    pub open_elsewhere: usize,
    /// Whether any answer has been checked against a contract.
    pub is_watching: bool,
    /// While the history is being evaluated: only the calls since then have been.
    pub preview_since: Option<Timestamp>,
}

#[derive(Default, Serialize)]
pub struct Finding {
    pub kind: String,
    pub pages: bool,
    pub is_open: bool,
    pub title: String,
    pub environment: Option<String>,
    pub prompt: Option<String>,
    pub version: Option<String>,
    pub caller: Option<String>,
    pub team: Option<String>,
    pub owner: Option<String>,
    /// When the trouble began, and when it was detected.
    pub since: Timestamp,
    pub at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// For one that can end.
    pub state: Option<String>,
    pub lines: Vec<String>,
    pub command: Option<String>,
    #[serde(skip)]
    pub(super) notice: Option<Notice>,
}

/// Of one prompt, or of all. `None` until the alarms have been evaluated.
pub fn findings(scope: &Scope, calls: &Part, prompt: Option<&str>) -> Option<Findings> {
    let evaluated = scope.evaluated?;
    let replayed = &evaluated.replayed;
    let is_own = |own: Option<&String>| prompt.is_none() || prompt == own.map(String::as_str);
    let incidents = replayed.incidents.iter().filter(|incident| is_own(Some(&incident.series.prompt)));
    let notices = replayed.notices.iter().filter(|notice| is_own(notice.about.prompt.as_ref()));
    let platform = replayed.platform.iter().filter(|_| is_own(None));
    let all = incidents
        .map(|incident| of_incident(incident, evaluated, scope))
        .chain(notices.map(|notice| of_notice(notice, scope)))
        .chain(platform.map(|notice| of_platform(notice, scope)));

    let (mut open, mut others, mut open_elsewhere) = (Vec::new(), Vec::new(), 0);
    for mut finding in all {
        if !finding.is_in_time(scope) || !finding.is_selected(scope, calls) {
            open_elsewhere += usize::from(finding.is_open);
            continue;
        }
        finding.owner = finding.owner.take().or_else(|| finding.team_in(calls));
        if finding.is_open { open.push(finding) } else { others.push(finding) }
    }
    open.sort_by_key(|finding| Reverse((finding.pages, finding.at)));
    others.sort_by_key(|finding| Reverse(finding.at));
    let left_out = open.len().saturating_sub(OPEN_LISTED) + others.len().saturating_sub(OTHERS_LISTED);
    let listed = open.into_iter().take(OPEN_LISTED).chain(others.into_iter().take(OTHERS_LISTED)).collect();
    let is_watching =
        replayed.versions.iter().any(|(series, is_checked)| *is_checked && is_own(Some(&series.prompt)));
    Some(Findings { listed, left_out, open_elsewhere, is_watching, preview_since: evaluated.preview_since })
}

fn of_incident(incident: &Incident, evaluated: &Evaluated, scope: &Scope) -> Finding {
    let (series, first) = (&incident.series, &incident.firings[0]);
    let pages = incident.settings.mode == Mode::Page;
    let evidence_from = Explained::Incident(incident.clone()).evidence_from();
    let first_call = evaluated.first_calls.get(series).copied().unwrap_or(evidence_from);
    let cause = evaluated.causes.get(&(series.clone(), first.at)).cloned().unwrap_or_default();
    let mut lines = messages::incident_evidence(incident);
    if evaluated.releases().any(|(released, _)| released == series) {
        lines.push(format!("version {} was first called at {}", series.version, minute(first_call)));
    }
    lines.extend(cause.lines);
    Finding {
        kind: if pages { "page" } else { "alarm" }.into(),
        pages,
        is_open: incident.ended.is_none(),
        title: series.to_string(),
        environment: series.environment.clone(),
        prompt: Some(series.prompt.clone()),
        version: Some(series.version.clone()).filter(|version| version != UNVERSIONED),
        owner: scope.owner_of(&series.prompt),
        since: cause.began_at.unwrap_or(evidence_from.max(first_call)),
        at: first.at,
        ended_at: incident.ended.map(|(_, at)| at),
        state: Some(messages::incident_state(incident)),
        lines,
        command: Some(format!("seismo explain {} {}", scope.data, quoted(&series.prompt))),
        ..Finding::default()
    }
}

fn of_notice(notice: &Notice, scope: &Scope) -> Finding {
    let about = &notice.about;
    let team = if let Figures::Budget { team, .. } = &notice.figures { Some(team.clone()) } else { None };
    Finding {
        kind: notice.kind().to_string(),
        pages: notice.pages,
        is_open: notice.pages && notice.ended.is_none(),
        title: messages::headline(notice),
        environment: about.environment.clone(),
        prompt: about.prompt.clone(),
        version: about.version.clone().filter(|version| version != UNVERSIONED),
        caller: about.caller.clone(),
        owner: about.prompt.as_ref().and_then(|prompt| scope.owner_of(prompt)).or(team.clone()),
        team,
        since: notice.since,
        at: notice.at,
        ended_at: notice.ended.map(|(_, at)| at),
        state: notice.pages.then(|| messages::state(notice.ended)),
        lines: messages::details(notice),
        command: Some(messages::next_command(notice, scope.data)),
        notice: Some(notice.clone()),
    }
}

fn of_platform(notice: &PlatformNotice, scope: &Scope) -> Finding {
    let (title, lines) = messages::for_platform(&notice.finding, scope.data);
    Finding { kind: "platform".into(), title, lines, since: notice.at, at: notice.at, ..Finding::default() }
}

impl Finding {
    fn is_in_time(&self, scope: &Scope) -> bool {
        let range = scope.selection.range;
        let last = if self.is_open { Timestamp::MAX } else { self.ended_at.unwrap_or(self.at) };
        range.since.is_none_or(|since| last > since) && range.until.is_none_or(|until| self.since < until)
    }

    /// By its own labels if they settle it, since a prompt that has gone silent has no calls to go by.
    fn is_selected(&self, scope: &Scope, calls: &Part) -> bool {
        let subject = self.subject();
        let is_named = |column: &Column| !subject.get(*column).is_missing() && SUBJECT.contains(column);
        if scope.selection.columns().iter().all(is_named) {
            return scope.selection.matches(&subject);
        }
        SUBJECT.iter().any(is_named) && !self.own_calls(calls).is_empty()
    }

    /// With no sidecar to name an owner, the team that makes the calls is the nearest to one.
    fn team_in(&self, calls: &Part) -> Option<String> {
        self.prompt.as_ref().or(self.caller.as_ref())?;
        let teams = self.own_calls(calls).split_by(Column::Team);
        teams.iter().max_by_key(|(_, calls)| calls.sums().calls)?.0.map(String::from)
    }

    fn own_calls<'a>(&self, calls: &Part<'a>) -> Part<'a> {
        let subject = self.subject();
        let mut own = calls.clone();
        for column in SUBJECT.into_iter().filter(|column| !subject.get(*column).is_missing()) {
            let wanted = subject.get(column).to_string();
            own = own.having(column, |label| label == Some(wanted.as_str()));
        }
        own
    }

    fn subject(&self) -> Row {
        Row {
            environment: self.environment.clone(),
            prompt: self.prompt.clone(),
            prompt_version: self.version.clone(),
            caller: self.caller.clone(),
            team: self.team.clone(),
            ..Row::default()
        }
    }
}
