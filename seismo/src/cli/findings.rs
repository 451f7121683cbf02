//! `seismo findings`, and `findings accept`

use anyhow::Result;
use clap::ValueEnum;
use seismo_alarms::{Acceptance, Finding, messages};
use seismo_model::format::{count, counted, known, minute, quoted};
use seismo_model::{Condition, Selection};
use seismo_pipeline::findings::{Record, accept, row_of};
use seismo_query::names::check_fields;
use seismo_query::review::{TeamReview, by_team};
use seismo_query::subjects::about_calls;
use seismo_tables::FindingRow;
use serde_json::{Value, json};

use super::context::Context;
use super::data::Data;
use super::exit::{Status, usage};
use super::listing::label;
use super::screen::{self, Screen};
use super::selection::Period;

/// As much of an id as the list shows. Any start of an id that fits one finding stands for it.
const ID_SHOWN: usize = 8;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The folder or s3://BUCKET/PREFIX that holds the tables
    #[arg(value_name = "DATA", required = true)]
    data: Option<String>,
    /// Only those that have not ended
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    period: Period,
    /// Only those about this prompt
    #[arg(long, value_name = "NAME")]
    prompt: Option<String>,
    /// Only those about this environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Only those of this team
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Only those about calls for which this holds, such as tenant=acme. It may be repeated
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    conditions: Vec<Condition>,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say that a change was meant. This ends its finding, and the new level becomes the baseline
    Accept(AcceptArgs),
}

#[derive(clap::Args)]
struct AcceptArgs {
    /// The folder or s3://BUCKET/PREFIX that holds the tables
    #[arg(value_name = "DATA")]
    data: String,
    /// The finding's id, or the start of it
    id: String,
    /// Kept with the finding, and sent to whoever was paged
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: String,
    #[command(flatten)]
    author: Author,
}

#[derive(clap::Args)]
pub struct Author {
    /// Whom the record names [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Author {
    pub fn name(&self) -> Option<String> {
        self.by
            .clone()
            .or_else(|| ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| std::env::var(name).ok()))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

pub fn run(args: &Args, context: &mut Context) -> Result<Status> {
    if let Some(Command::Accept(args)) = &args.command {
        return run_accept(args, context);
    }
    let (place, now) = (args.data.as_deref().unwrap_or_default(), context.clock.now());
    let (range, data) = (args.period.range(now)?, Data::open(place, context)?);
    let record = Record::read(&data.tables, &data.project_noting(context.project()?, &drop)?, now)?;
    let is_selected = |finding: &&Finding| {
        let is_in = |wanted: &String| {
            finding.about.environment.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(wanted))
        };
        finding.overlaps(range)
            && (finding.is_open() || !args.open)
            && (args.prompt.is_none() || args.prompt.as_deref() == Some(finding.about.name()))
            && (args.team.is_none() || args.team == finding.team)
            && args.environment.as_ref().is_none_or(is_in)
    };
    let selection = Selection { range, conditions: args.conditions.clone(), ..Selection::default() };
    check_fields(&data.tables, &selection, &[])?;
    let findings =
        about_calls(&data.tables, &selection, record.findings.iter().filter(is_selected).collect())?;
    let rows = || findings.iter().map(|finding| Ok(json!(row_of(finding)?))).collect::<Result<Vec<Value>>>();
    if findings.is_empty() {
        let named = [("prompt", &args.prompt), ("environment", &args.environment), ("team", &args.team)];
        let named =
            named.iter().filter_map(|(field, value)| format!("{field}={}", value.as_ref()?).parse().ok());
        let selection = Selection { conditions: named.chain(args.conditions.clone()).collect(), ..selection };
        // Calls without findings are good news. No calls at all may be a mistyped name.
        let is_narrowed = !selection.columns().is_empty() || range.since.or(range.until).is_some();
        if is_narrowed && !seismo_query::names::has_match(&data.tables, &selection)? {
            super::selection::warn_of_no_match(&data, &selection)?;
        }
    }
    match if context.json { Format::Json } else { args.format } {
        Format::Json => {
            let mut rows = rows()?;
            rows.iter_mut().try_for_each(expand_details)?;
            context.out.json(&json!({"findings": rows, "teams": by_team(&findings), "decided_through": record.decided_through}))?;
        }
        Format::Csv => {
            let cells = |row: &Value| {
                FindingRow::COLUMNS
                    .iter()
                    .map(|name| row[name].as_str().unwrap_or_default().to_owned())
                    .collect()
            };
            let heading = FindingRow::COLUMNS.iter().map(ToString::to_string).collect();
            context.out.csv([heading].into_iter().chain(rows()?.iter().map(cells)))?;
        }
        Format::Table => {
            let data = context.data_words(place);
            show(&findings, &record, &data, &mut context.out);
        }
    }
    Ok(Status::Done)
}

fn show(findings: &[&Finding], record: &Record, data: &str, out: &mut Screen) {
    let through = record.decided_through.map(|at| format!(" Calls are decided up to {} UTC.", minute(at)));
    if findings.is_empty() {
        return out.line(through.map_or("No call has been decided yet.".into(), |through| {
            format!("No finding matches.{through}")
        }));
    }
    let row = |finding: &&Finding| {
        let told = match (finding.notified_at(), finding.handling.mutes.is_empty()) {
            (None, false) => "muted".into(),
            (at, _) => known(at, |at| at.strftime("%H:%M").to_string()),
        };
        let id = finding.id.chars().take(ID_SHOWN).collect();
        let team = known(finding.team.as_ref(), String::clone);
        vec![
            id,
            minute(finding.opened_at),
            label(finding).into(),
            told,
            team,
            messages::headline(finding),
            messages::state(finding),
        ]
    };
    out.table(
        &["id", "opened (UTC)", "type", "told", "team", "finding", "state"],
        7,
        findings.iter().map(row),
    );
    let minutes = |median: Option<f64>| known(median, |minutes| count(minutes.round()));
    let row = |review: TeamReview| {
        let counts = [review.pages, review.notices, review.open].map(count);
        [review.team.unwrap_or_else(|| "(no team)".into())]
            .into_iter()
            .chain(counts)
            .chain([review.minutes_to_detect, review.minutes_to_recover].map(minutes))
            .collect()
    };
    out.heading("By team, with the median minutes");
    out.table(
        &["team", "pages", "notices", "open", "to detect", "to recover"],
        1,
        by_team(findings).into_iter().map(row),
    );
    out.heading(format!("{}.{}", counted(findings.len(), "finding"), through.unwrap_or_default()));
    out.line(format!("To see why one opened, and who was told: seismo explain {data} --finding ID"));
}

/// The table holds `details` as text, and JSON output as an object.
pub fn expand_details(row: &mut Value) -> Result<()> {
    row["details"] = serde_json::from_str(row["details"].as_str().unwrap_or_default())?;
    Ok(())
}

pub fn find<'a>(record: &'a Record, id: &str, data: &str) -> Result<&'a Finding> {
    record.find(id).ok_or_else(|| {
        usage(format!("no one finding has the id {id}; `seismo findings {}` lists them", quoted(data)))
    })
}

fn run_accept(args: &AcceptArgs, context: &mut Context) -> Result<Status> {
    let (data, now) = (Data::open(&args.data, context)?, context.clock.now());
    let project = data.project_noting(context.project()?, &drop)?;
    let record = Record::read(&data.tables, &project, now)?;
    let finding = find(&record, &args.id, &args.data)?;
    let acceptance = Acceptance { at: now, by: args.author.name(), reason: args.reason.clone() };
    let Some(accepted) = accept(&data.tables, &project, &finding.id, &acceptance)? else {
        return Err(usage(format!("that finding is not open: {}", messages::state(finding))));
    };
    if accepted.kind.is_rule() {
        screen::note(
            "note: this version now pages only if it gets worse; to allow this level for every version, change `alarm` in the sidecar",
        );
    }
    if context.json {
        context.out.json(
            &json!({"finding_id": accepted.id, "ended_at": accepted.ended_at, "ending": accepted.ending}),
        )?;
    } else {
        context.out.line(format!("Accepted: {}.", messages::headline(&accepted)));
    }
    Ok(Status::Done)
}
