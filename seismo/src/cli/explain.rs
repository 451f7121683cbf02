//! `seismo explain`

use std::cmp::Reverse;

use anyhow::Result;
use jiff::SignedDuration;
use seismo_alarms::{Counts, Finding, messages};
use seismo_model::format::{count, known, minute, percent, quoted};
use seismo_pipeline::findings::{Record, row_of};
use seismo_query::explain::{Explanation, edit_in, explain, is_explainable, pick};
use seismo_query::text;
use serde_json::json;

use super::context::Context;
use super::data::Data;
use super::exit::{Status, usage};
use super::findings;
use super::originals::Originals;
use super::screen::{self, Screen};
use super::selection::{Moment, Place, Selection};

const CALLERS_SHOWN: usize = 10;
/// A prompt whose last call is this much older than the tables' last is not known to be healthy.
const QUIET_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    /// A prompt, or a caller that names none
    #[arg(required_unless_present = "finding")]
    prompt: Option<String>,
    /// Explain exactly this finding. Its id is in its message, and in `seismo findings`
    #[arg(long, value_name = "ID", conflicts_with_all = ["prompt", "at"])]
    finding: Option<String>,
    /// Explain the last page or notice that was raised by this time [default: the open page, or else the latest]
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    at: Option<Moment>,
    #[command(flatten)]
    originals: Originals,
}

pub fn run(args: &Args, context: &mut Context) -> Result<Status> {
    let chosen = Selection::from(args.place.clone());
    let (local, data) = (context.project()?, chosen.open(context)?);
    let project = data.project(local)?;
    let selection = chosen.resolve(context)?;
    let now = context.clock.now();
    let record = Record::read(&data.tables, &project, now)?;
    let is_in_environment = |finding: &&Finding| {
        let own = finding.about.environment.as_deref().unwrap_or_default();
        selection.environment.as_ref().is_none_or(|wanted| own.eq_ignore_ascii_case(wanted))
    };
    let candidates =
        || record.findings.iter().filter(is_in_environment).filter(|own| own.overlaps(selection.range));
    let mut finding = match (&args.finding, &args.prompt) {
        (Some(id), _) => Some(findings::find(&record, id, &args.place.data)?),
        (None, name) => {
            pick(candidates(), name.as_deref().unwrap_or_default(), args.at.map(|at| at.before(now)))
        }
    }
    .cloned();
    let name = args
        .prompt
        .clone()
        .or(finding.as_ref().map(|finding| finding.about.name().into()))
        .unwrap_or_default();
    let found = match &finding {
        Some(finding) if !is_explainable(finding) => None,
        finding => explain(&data.tables, &selection, &record.findings, &name, finding.as_ref())?,
    };
    let found = match (found, &finding) {
        (Some(found), _) => found,
        // It is about no one prompt, no change in the calls lies behind it, or its calls are gone.
        (None, Some(finding)) => Explanation::without_calls(finding),
        (None, None) => {
            return Err(usage(format!("{} has no live call with the prompt {name}", args.place.data)));
        }
    };
    if context.json {
        let mut all = json!(found);
        all["finding_id"] = json!(finding.as_ref().map(|finding| &finding.id));
        all["notice"] =
            json!(finding.iter().find(|own| !own.kind.is_rule()).map(|own| own.members(&own.figures)));
        all["finding"] = json!(finding.as_ref().map(row_of).transpose()?);
        finding.iter().try_for_each(|_| findings::expand_details(&mut all["finding"]))?;
        return context.out.json(&all).map(|()| Status::Done);
    }
    finding.iter_mut().for_each(|finding| name_hashes(finding, &found, args, &data, context));
    let data = context.data_words(&args.place.data);
    show(&found, finding.as_ref(), &data, &mut context.out);
    let is_other = |other: &&Finding| {
        other.is_open()
            && other.is_incident()
            && other.about.name() == name
            && finding.as_ref().is_none_or(|own| own.id != other.id)
    };
    for other in candidates().filter(is_other) {
        context.out.heading(format!(
            "Also in alarm: {}, since {} UTC.",
            other.about,
            minute(other.opened_at)
        ));
        context.out.line(format!("  {}", messages::next_commands(other, &data)[0]));
    }
    Ok(Status::Done)
}

/// Reads example calls from their logs, with the reader's own access.
fn name_hashes(finding: &mut Finding, found: &Explanation, args: &Args, data: &Data, context: &Context) {
    if found.examples.is_empty() {
        return;
    }
    let (calls, failure) = args.originals.fetch(&found.examples.iter().collect::<Vec<_>>(), data, context);
    let key = seismo_pipeline::stored_hash_key(data.store());
    for cause in failure.iter().chain(key.as_ref().err()) {
        screen::note(format!("note: some words are shown as hashes: {cause:#}"));
    }
    text::name_hashes(finding, calls.values(), key.unwrap_or_default());
}

fn outcomes(counts: Counts) -> String {
    let mut parts = vec![match counts.pass_rate() {
        Some(rate) => format!(
            "{} of {} checked answers passed ({})",
            count(counts.passed),
            count(counts.checked),
            percent(rate)
        ),
        None => "nothing was checked".into(),
    }];
    let others = [
        (counts.errors, "ended in an error"),
        (counts.blocked, "were blocked"),
        (counts.unanswered - counts.blocked, "called another tool"),
    ];
    parts.extend(
        others.iter().filter(|(calls, _)| *calls > 0).map(|(calls, what)| format!("{} {what}", count(calls))),
    );
    format!("{} calls: {}", count(counts.calls), parts.join("; "))
}

fn show(found: &Explanation, finding: Option<&Finding>, data: &str, out: &mut Screen) {
    // The calls themselves say more exactly when it began.
    let finding = finding.map(|own| Finding { since: found.began_at.unwrap_or(own.since), ..own.clone() });
    let finding = finding.as_ref();
    if let Some(finding) = finding {
        let (at, state) = (minute(finding.opened_at), messages::state(finding));
        out.line(match finding.about.series().filter(|_| finding.kind.is_rule()) {
            Some(series) => format!("{series} alarmed at {at} UTC; {state}."),
            None => format!("{}. This was noticed at {at} UTC; {state}.", messages::headline(finding)),
        });
        let first = messages::details(finding, &finding.figures);
        first.iter().for_each(|line| out.line(format!("  {line}")));
        let latest = messages::details(finding, finding.latest_figures());
        for line in latest.iter().filter(|line| finding.is_open() && !first.contains(line)) {
            out.line(format!("  latest, {line}"));
        }
        // With calls to explain it, the examples are listed below.
        let is_wanted = |line: &&String| found.began_at.is_none() || !line.starts_with("seismo show");
        let commands = messages::next_commands(finding, data);
        commands.iter().skip(1).filter(is_wanted).for_each(|line| out.line(format!("  next: {line}")));
    } else {
        show_no_finding(found, out);
    }
    if let Some(began_at) = found.began_at {
        let first_call = found.about.version.as_ref().and(found.first_call_at);
        let released = first_call
            .map(|at| format!(" This version's first call was at {}.", minute(at)))
            .unwrap_or_default();
        out.heading(format!("It began at about {} UTC.{released}", minute(began_at)));
        out.line(format!("  before: {}", outcomes(found.before)));
        out.line(format!("  since:  {}", outcomes(found.during)));
        if let Some(has_changed) = found.system_prompt_changed.filter(|_| finding.and_then(edit_in).is_none())
        {
            out.line(format!("  The system prompt {}.", if has_changed { "changed" } else { "is the same" }));
        }
        if !found.slice_lines.is_empty() {
            out.heading("Where");
            found.slice_lines.iter().for_each(|line| out.line(format!("  {line}")));
        }
        found.why_no_slice.iter().for_each(|line| out.line(format!("  {line}")));
    }
    show_tables(found, out);
    show_commands(found, finding, data, out);
    finding.into_iter().for_each(|finding| show_handling(finding, out));
}

fn show_no_finding(found: &Explanation, out: &mut Screen) {
    let (name, last_call) = (found.about.name(), known(found.last_call_at, minute));
    let is_quiet = found
        .last_call_at
        .zip(found.data_until)
        .is_some_and(|(own, any)| any.duration_since(own) > QUIET_AFTER);
    match is_quiet {
        true => {
            out.line(format!("{name} has had no calls since {last_call} UTC, so nothing is known of it now."))
        }
        false => out.line(format!(
            "{name} has had no incident and no notice, up to its last call at {last_call} UTC."
        )),
    }
    out.line(format!("In the six hours to then, {} had {}.", found.about, outcomes(found.during)));
}

fn show_tables(found: &Explanation, out: &mut Screen) {
    let mut callers: Vec<_> = found.callers.iter().collect();
    callers.sort_by_key(|(_, counts)| Reverse(counts.failed() + counts.errors));
    let row = |(caller, counts): &(&String, &Counts)| {
        let figures = [counts.calls, counts.checked, counts.failed()].map(count);
        [(*caller).clone()]
            .into_iter()
            .chain(figures)
            .chain([known(counts.pass_rate(), percent), count(counts.errors)])
            .collect()
    };
    if !callers.is_empty() {
        out.line("");
        out.table(
            &["caller", "calls", "checked", "failed checks", "passed", "errors"],
            1,
            callers.iter().take(CALLERS_SHOWN).map(row),
        );
    }
    let tallies = [
        ("failed check", &found.failed_checks),
        ("missing field", &found.missing_fields),
        ("error", &found.error_codes),
    ];
    for (heading, tally) in tallies.into_iter().filter(|(_, tally)| !tally.is_empty()) {
        let mut ranked: Vec<_> = tally.iter().collect();
        ranked.sort_by_key(|(_, calls)| Reverse(**calls));
        out.line("");
        out.table(
            &[heading, "calls"],
            1,
            ranked.into_iter().map(|(name, calls)| vec![name.clone(), count(calls)]),
        );
    }
}

fn show_commands(found: &Explanation, finding: Option<&Finding>, data: &str, out: &mut Screen) {
    if !found.failing_request_ids.is_empty() {
        out.heading("The latest calls that show it");
        found
            .failing_request_ids
            .iter()
            .for_each(|id| out.line(format!("  seismo show {data} {}", quoted(id))));
    }
    let examples = found.passing_request_id.as_ref().zip(found.failing_request_ids.first());
    let pair = finding.and_then(edit_in).or(examples.filter(|_| found.system_prompt_changed == Some(true)));
    if let Some((old, new)) = pair {
        out.heading("What changed in the system prompt");
        out.line(format!("  seismo show {data} {} {}", quoted(old), quoted(new)));
    }
}

fn show_handling(finding: &Finding, out: &mut Screen) {
    out.heading(format!("The record of the finding {}", finding.id));
    messages::handling(finding).iter().for_each(|line| out.line(format!("  {line}")));
}
