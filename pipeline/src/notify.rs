//! Turns the monitor's events into notifications, and puts them in the outbox.

use std::collections::BTreeSet;

use jiff::Timestamp;
use seismo_alarms::{
    Ending, Event, Figures, Firing, Mode, Notice, PlatformFinding, PlatformNotice, Rule, Series, SliceKey,
    messages,
};
use seismo_model::format::{limit, minute, quoted};
use seismo_project::Project;
use serde_json::{Value, json};

use crate::notification::{Notification, NotificationKind, incident_key};
use crate::state::State;

/// The deployment that notifications come from.
#[derive(Clone, Default)]
pub struct Sender {
    pub name: String,
    /// DATA, as the suggested commands give it.
    pub data: String,
    /// A stack's dashboard. With none, there is no stack, and so no alarms of its own.
    pub dashboard_url: Option<String>,
}

/// A notification before it has a key.
struct Draft {
    kind: NotificationKind,
    title: String,
    about: SliceKey,
    /// Tells this incident from every other.
    identity: Value,
    lines: Vec<String>,
    /// A JSON object, or null.
    figures: Value,
}

impl Draft {
    fn signed(self, sender: &Sender) -> Notification {
        let incident = incident_key(&sender.name, &self.identity);
        let mut notification = Notification::new(incident, self.kind, self.about, &self.title, &self.lines);
        notification.figures = self.figures.as_object().cloned().unwrap_or_default();
        notification
    }
}

pub(crate) fn announce(events: &[Event], state: &mut State, project: &Project, sender: &Sender) {
    let versions = state.monitor.versions().iter();
    let still_open: BTreeSet<String> = versions
        .filter_map(|version| Some(json!([version.series, version.incident.as_ref()?.opened_at])))
        .chain(state.monitor.paging_notices().map(|(notice, _)| identity_of(notice)))
        .map(|identity| incident_key(&sender.name, &identity))
        .collect();
    let mut outbox = state.outbox();
    outbox.routes.platform.clone_from(&project.platform);
    for event in events {
        let Some(draft) = draft(event, project, sender) else { continue };
        let notification = draft.signed(sender);
        let owner = match event {
            Event::Noticed(Notice { figures: Figures::Budget { team, .. }, .. }) => {
                project.budgets.get(team).map_or(&[][..], |budget| &budget.destinations)
            }
            _ => project.destinations_of(notification.about.prompt.as_deref()),
        };
        if notification.kind == NotificationKind::Recovery {
            outbox.close(&notification, owner);
        } else if still_open.contains(&notification.incident) {
            outbox.open(&notification, owner);
        } else {
            let mut copies = notification.addressed(owner, &project.platform);
            if sender.dashboard_url.is_some() && has_stack_alarm(event) {
                copies.retain(|copy| copy.destination.is_some());
            }
            outbox.add(copies);
        }
    }
    // However the monitor came to drop an incident, it must not stay open on a pager.
    for (incident, about) in outbox.unclosed() {
        if !still_open.contains(&incident) {
            let title = format!("Closed: {about}");
            let line = format!(
                "{about} has had no calls for a day, or is no longer watched, so its incident is closed. It may not have recovered."
            );
            let mut closing = Notification::new(incident, NotificationKind::Recovery, about, &title, &[line]);
            closing.figures.insert("ending".into(), "unwatched".into());
            outbox.close(&closing, &[]);
        }
    }
}

/// Whether a stack's topic hears of it from a CloudWatch alarm.
fn has_stack_alarm(event: &Event) -> bool {
    let Event::Platform(PlatformNotice { finding, .. }) = event else { return false };
    matches!(finding, PlatformFinding::SilentSource { .. } | PlatformFinding::UncheckedCaller { .. })
}

/// `None` for an event of which nobody is told.
fn draft(event: &Event, project: &Project, sender: &Sender) -> Option<Draft> {
    Some(match event {
        Event::Changed { .. } => return None,
        Event::Opened { series, at, firings } => opened(series, *at, firings, project, sender)?,
        Event::Over { series, opened_at, at, ending } => over(series, *opened_at, *at, *ending),
        Event::Abandoned { series, opened_at } => abandoned(series, *opened_at),
        Event::Noticed(Notice { pages: true, .. }) | Event::NoticeOver { owner_told: false, .. } => {
            return None;
        }
        Event::Noticed(notice) | Event::NoticePaged(notice) => noticed(notice, project, sender),
        Event::NoticeOver { notice, .. } => notice_over(notice),
        Event::Platform(notice) => for_platform(notice, sender),
    })
}

impl Notification {
    /// `number` is the step's place in its prompt's history.
    pub fn about_release(
        title: String,
        (prompt, version, number): (&str, &str, usize),
        lines: Vec<String>,
        sender: &Sender,
    ) -> Self {
        let about =
            SliceKey { prompt: Some(prompt.into()), version: Some(version.into()), ..SliceKey::default() };
        let (kind, identity) = (NotificationKind::Release, json!([prompt, number]));
        Draft { kind, title, about, identity, lines, figures: Value::Null }.signed(sender)
    }

    pub fn about_watch(causes: Vec<String>, at: Timestamp, sender: &Sender) -> Self {
        let opening =
            format!("`seismo watch`, writing to {}, keeps failing, so owners may not be paged.", sender.data);
        let draft = Draft {
            kind: NotificationKind::Notice,
            title: "Notice: seismo watch is failing".into(),
            about: SliceKey::default(),
            identity: json!(["watch", at]),
            lines: [opening, String::new()].into_iter().chain(causes).collect(),
            figures: json!({"finding": "watch-failing", "at": at}),
        };
        draft.signed(sender)
    }

    pub fn trial(prompt: &str, at: Timestamp) -> Self {
        let about = SliceKey { prompt: Some(prompt.into()), ..SliceKey::default() };
        let line = format!(
            "This is a test from `seismo alarms test`, and nothing is wrong. Messages about {prompt} come here."
        );
        let (kind, title) = (NotificationKind::Test, format!("Test: {prompt}"));
        let draft =
            Draft { kind, title, about, identity: json!(at), lines: vec![line], figures: json!({"at": at}) };
        draft.signed(&Sender::default())
    }
}

fn opened(
    series: &Series,
    at: Timestamp,
    firings: &[Firing],
    project: &Project,
    sender: &Sender,
) -> Option<Draft> {
    let (settings, sidecar) = (project.alarm(series)?, project.prompts.get(&series.prompt)?);
    let (prompt, data) = (quoted(&series.prompt), &sender.data);
    let mut lines = vec![format!("{series} has been in alarm since {} UTC.", minute(at)), String::new()];
    lines.extend(messages::evidence(firings.iter(), &settings));
    lines.push(String::new());
    if firings.iter().any(|firing| matches!(firing.rule, Rule::TwoPeriod | Rule::Sequential)) {
        lines.push(format!("Floor: {}", limit(settings.floor)));
    }
    lines.extend([
        format!("Owner: {}", sidecar.owner),
        String::new(),
        "Run next:".into(),
        format!("  seismo explain {data} {prompt} --since 2d"),
        format!("  seismo alarms mute {prompt} --until 4h --reason '...' --data {data}"),
    ]);
    if sidecar.is_published(&series.version) {
        let registry = project.registry.as_ref().map_or("REGISTRY".into(), quoted);
        lines.push(format!(
            "  seismo release rollback {prompt} --from {} --registry {registry}",
            series.version
        ));
    }
    lines.extend([
        String::new(),
        format!("Dashboard: {}", sender.dashboard_url.clone().unwrap_or(format!("seismo serve {data}"))),
        "You will hear of this incident once more, when it recovers or is replaced.".into(),
    ]);
    let (kind, heading) = match settings.mode {
        Mode::Page => (NotificationKind::Page, "PAGE"),
        Mode::Notify | Mode::Off => (NotificationKind::Notice, "Notice"),
    };
    let first = firings.first()?;
    let figures = json!({
        "finding": first.rule, "at": at, "floor": settings.floor, "firings": firings,
        "calls": first.evidence.calls, "checked": first.evidence.checked, "passed": first.evidence.passed,
        "pass_rate": first.evidence.pass_rate(), "error_rate": first.evidence.error_rate(),
    });
    Some(Draft {
        kind,
        title: format!("{heading}: {series}"),
        about: series.into(),
        identity: json!([series, at]),
        lines,
        figures,
    })
}

fn over(series: &Series, opened_at: Timestamp, at: Timestamp, ending: Ending) -> Draft {
    let (heading, how) = match ending {
        Ending::Recovered => ("Recovered", "recovered"),
        Ending::Replaced => ("Replaced", "had given way to other versions"),
        Ending::Idle => ("Idle", "had had no calls for a day"),
        Ending::Lasted => ("Over", "was taken as the new baseline"),
    };
    let line =
        format!("{series} {how} at {} UTC. It had been in alarm since {}.", minute(at), minute(opened_at));
    Draft {
        kind: NotificationKind::Recovery,
        title: format!("{heading}: {series}"),
        about: series.into(),
        identity: json!([series, opened_at]),
        lines: vec![line],
        figures: json!({"at": at, "opened_at": opened_at, "ending": ending}),
    }
}

fn abandoned(series: &Series, opened_at: Timestamp) -> Draft {
    Draft {
        kind: NotificationKind::Notice,
        title: format!("No longer watched: {series}"),
        about: series.into(),
        identity: json!([series, opened_at, "abandoned"]),
        lines: vec![
            format!("{series} had been in alarm since {} UTC, and has not recovered.", minute(opened_at)),
            "Its sidecar has been removed from the project, so it is no longer checked, and pages nobody."
                .into(),
            "If that was a mistake, put the sidecar back, and run `seismo sync` for a stack.".into(),
        ],
        figures: json!({"finding": "no-longer-watched", "opened_at": opened_at}),
    }
}

fn noticed(notice: &Notice, project: &Project, sender: &Sender) -> Draft {
    let headline = messages::headline(notice);
    let mut lines = vec![headline.clone(), String::new()];
    lines.extend(messages::details(notice));
    let sidecar = notice.about.prompt.as_ref().and_then(|prompt| project.prompts.get(prompt));
    lines.extend(sidecar.map(|sidecar| format!("Owner: {}", sidecar.owner)));
    lines.extend([String::new(), format!("Run next: {}", messages::next_command(notice, &sender.data))]);
    let (kind, heading) =
        if notice.pages { (NotificationKind::Page, "PAGE") } else { (NotificationKind::Notice, "Notice") };
    Draft {
        kind,
        title: format!("{heading}: {headline}"),
        about: notice.about.clone(),
        identity: identity_of(notice),
        lines,
        figures: figures_of(json!(notice)),
    }
}

/// A finding as `alarms replay --json` gives it. Its `kind` is renamed, since a notification has its own.
fn figures_of(mut finding: Value) -> Value {
    finding["finding"] = finding["kind"].take();
    finding
}

fn identity_of(notice: &Notice) -> Value {
    let team = if let Figures::Budget { team, .. } = &notice.figures { Some(team) } else { None };
    json!([notice.kind, notice.about, team, notice.at])
}

fn notice_over(notice: &Notice) -> Draft {
    let (headline, state) = (messages::headline(notice), messages::state(notice.ended));
    let (ending, at) = notice.ended.unzip();
    Draft {
        kind: NotificationKind::Recovery,
        title: format!("Over: {} of {}", notice.kind, notice.about),
        about: notice.about.clone(),
        identity: identity_of(notice),
        lines: vec![format!("The page of {} UTC, \"{headline}\", is over: {state}.", minute(notice.at))],
        figures: json!({"at": at, "opened_at": notice.at, "ending": ending}),
    }
}

fn for_platform(notice: &PlatformNotice, sender: &Sender) -> Draft {
    let (headline, details) = messages::for_platform(&notice.finding, &sender.data);
    Draft {
        kind: NotificationKind::Notice,
        title: format!("Notice: {headline}"),
        about: SliceKey::default(),
        identity: json!(notice),
        lines: [headline, String::new()].into_iter().chain(details).collect(),
        figures: figures_of(json!(notice)),
    }
}
