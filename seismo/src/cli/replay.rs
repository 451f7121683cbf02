//! `seismo alarms replay`

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use seismo_alarms::{
    Ending, Firing, Incident, Kind, Mode, Notice, PlatformFinding, PlatformNotice, Replayed, Rule, Series,
    messages,
};
use seismo_model::format::{count, counted, minute, quoted};
use seismo_project::Project;
use serde::Serialize;

use super::context::Context;
use super::data::Data;
use super::exit::Status;
use super::screen::{self, Screen};
use super::selection::Selection;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

#[derive(Default, Serialize)]
struct Output<'a> {
    pages: Vec<Entry<'a>>,
    notices: Vec<Entry<'a>>,
    incidents: Vec<IncidentEntry<'a>>,
    platform: &'a [PlatformNotice],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Page {
        #[serde(flatten)]
        series: &'a Series,
        rule: Rule,
        at: Timestamp,
    },
    /// A rule in `notify` mode.
    Fired {
        kind: Rule,
        caller: (),
        #[serde(flatten)]
        series: &'a Series,
        at: Timestamp,
    },
    /// It has a `rule` if `page_on` makes it page.
    Notice {
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<Kind>,
        #[serde(flatten)]
        notice: &'a Notice,
    },
}

impl Entry<'_> {
    fn at(&self) -> Timestamp {
        match self {
            Self::Page { at, .. }
            | Self::Fired { at, .. }
            | Self::Notice { notice: Notice { at, .. }, .. } => *at,
        }
    }
}

#[derive(Serialize)]
struct IncidentEntry<'a> {
    #[serde(flatten)]
    series: Series,
    mode: Mode,
    opened_by: Opener<'a>,
    ended_at: Option<Timestamp>,
    ending: Option<Ending>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Opener<'a> {
    Rule(&'a Firing),
    Notice { rule: Kind, at: Timestamp },
}

pub fn run(args: &Args, context: &mut Context) -> Result<Status> {
    let (local, data) = (context.project()?, args.selection.open(context)?);
    let project = data.project(local)?;
    let replayed = replay(&args.selection, &data, &project, context)?;
    if context.json {
        context.out.json(&output(&replayed))?;
    } else {
        let data = context.data_words(&args.selection.place.data);
        show(&replayed, &project, usize::MAX, &data, &mut context.out);
    }
    Ok(Status::Done)
}

/// Says which checked versions were not judged by settings of their own.
pub fn replay(selection: &Selection, data: &Data, project: &Project, context: &Context) -> Result<Replayed> {
    let replayed =
        seismo_pipeline::replay(&data.tables, project, &selection.resolve(context)?, context.clock.now())?;
    let checked =
        || replayed.versions.iter().filter(|(_, is_checked)| **is_checked).map(|(series, _)| series);
    let is_left_out = |series: &&Series| {
        project.alarm(series).is_none() || (series.environment.is_none() && !project.pages_in(None))
    };
    match checked().filter(is_left_out).count() {
        0 => {}
        _ if project.prompts.is_empty() => {
            screen::note(
                "warning: the project has no sidecars, so default alarm settings are used; give --project to use your own",
            );
        }
        left_out => screen::note(format!(
            "note: {} left out, for want of a sidecar, or of an environment that pages",
            counted(left_out, "checked version")
        )),
    }
    if selection.place.environment.is_none() {
        warn_if_no_environment_pages(&replayed, project);
    }
    Ok(replayed)
}

/// Such a list turns paging off, which nobody would otherwise find out until they were not paged.
pub fn warn_if_no_environment_pages(replayed: &Replayed, project: &Project) {
    let Some(listed) = project.paging_environments.as_ref().filter(|listed| !listed.is_empty()) else {
        return;
    };
    let seen: BTreeSet<Option<&str>> =
        replayed.versions.keys().map(|series| series.environment.as_deref()).collect();
    if !seen.is_empty() && !seen.iter().any(|name| project.pages_in(*name)) {
        let seen = seen.into_iter().map(|name| name.unwrap_or("no environment").to_owned()).collect();
        let (headline, details) = messages::for_platform(
            &PlatformFinding::NoPagingEnvironment { listed: listed.clone(), seen },
            "",
        );
        screen::note(format!("warning: {headline}: {}", details.join(" ")));
    }
}

fn output(replayed: &Replayed) -> Output<'_> {
    let mut output = Output { platform: &replayed.platform, ..Output::default() };
    for Incident { series, settings, firings, ended } in &replayed.incidents {
        for &Firing { rule, at, .. } in firings {
            match settings.mode {
                Mode::Page => output.pages.push(Entry::Page { series, rule, at }),
                Mode::Notify | Mode::Off => {
                    output.notices.push(Entry::Fired { kind: rule, caller: (), series, at })
                }
            }
        }
        let (ending, ended_at) = ended.unzip();
        let opened_by = Opener::Rule(&firings[0]);
        output.incidents.push(IncidentEntry {
            series: series.clone(),
            mode: settings.mode,
            opened_by,
            ended_at,
            ending,
        });
    }
    for notice in &replayed.notices {
        let Some(series) = notice.about.series().filter(|_| notice.pages) else {
            output.notices.push(Entry::Notice { rule: None, notice });
            continue;
        };
        output.pages.push(Entry::Notice { rule: Some(notice.kind), notice });
        let (ending, ended_at) = notice.ended.unzip();
        let opened_by = Opener::Notice { rule: notice.kind, at: notice.at };
        output.incidents.push(IncidentEntry { series, mode: Mode::Page, opened_by, ended_at, ending });
    }
    output.pages.sort_by_key(Entry::at);
    output.notices.sort_by_key(Entry::at);
    output.incidents.sort_by_key(|incident| match incident.opened_by {
        Opener::Rule(&Firing { at, .. }) | Opener::Notice { at, .. } => at,
    });
    output
}

/// Shows the `latest` incidents, and as many notices. `data` is DATA as the next command should give it.
pub fn show(replayed: &Replayed, project: &Project, latest: usize, data: &str, out: &mut Screen) {
    let Replayed { incidents, notices, platform, versions } = replayed;
    let policy = project.replay_policy();
    let has_alarm = |series| (policy.settings)(series).is_some_and(|settings| settings.mode != Mode::Off);
    let watched = versions
        .iter()
        .filter(|(series, is_checked)| has_alarm(series) && (**is_checked || !project.prompts.is_empty()))
        .count();
    let paging = notices.iter().filter(|notice| notice.pages).count();
    out.heading(format!(
        "Alarms: {} and {}, with {} watched",
        counted(incidents.len() + paging, "incident"),
        counted(notices.len() - paging, "notice"),
        counted(watched, "version")
    ));
    let hidden = [incidents.len(), notices.len()].map(|all| all.saturating_sub(latest));
    for incident in &incidents[hidden[0]..] {
        let (kind, series) =
            (if incident.settings.mode == Mode::Page { "PAGE" } else { "notice" }, &incident.series);
        out.line(format!(
            "  {kind}  {} UTC  {series}; {}",
            minute(incident.firings[0].at),
            messages::incident_state(incident)
        ));
        messages::incident_evidence(incident).iter().for_each(|line| out.line(format!("    {line}")));
        if let Some(prompt) = project.prompts.get(&series.prompt) {
            out.line(format!("    owner: {}", prompt.owner));
        }
        out.line(format!("    next: seismo explain {data} {}", quoted(&series.prompt)));
    }
    for notice in &notices[hidden[1]..] {
        let (kind, state) = if notice.pages {
            ("PAGE", format!("; {}", messages::state(notice.ended)))
        } else {
            ("notice", String::new())
        };
        out.line(format!("  {kind}  {} UTC  {}{state}", minute(notice.at), messages::headline(notice)));
        messages::details(notice).iter().for_each(|line| out.line(format!("    {line}")));
        out.line(format!("    next: {}", messages::next_command(notice, data)));
    }
    for notice in &platform[platform.len().saturating_sub(latest)..] {
        let (headline, details) = messages::for_platform(&notice.finding, data);
        out.line(format!("  platform  {} UTC  {headline}", minute(notice.at)));
        details.iter().for_each(|line| out.line(format!("    {line}")));
    }
    if hidden != [0, 0] {
        out.line(format!("  `seismo alarms replay` lists {} more", count(hidden[0] + hidden[1])));
    }
}
