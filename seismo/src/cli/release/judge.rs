//! `seismo release judge`

use anyhow::Result;
use seismo_alarms::Judgement;
use seismo_model::format::minute;
use seismo_model::{Condition, Selection};
use seismo_query::names::check_fields;
use seismo_release::history::Action;
use seismo_release::judge::Judged;
use seismo_release::schedule::{copy_contracts, judge_each};
use serde_json::json;

use super::opened::Opened;
use super::status;
use crate::cli::context::Context;
use crate::cli::data::Data;
use crate::cli::exit::Status;
use crate::cli::{cloud, screen};

#[derive(clap::Args)]
pub struct Args {
    /// The folder or s3://BUCKET/PREFIX that holds the tables
    #[arg(value_name = "DATA")]
    data: String,
    /// The default is every prompt in the registry
    prompt: Option<String>,
    /// Say how each stands and what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: weigh only the calls for which this holds, such as tenant=acme. It may be repeated
    #[arg(long = "where", value_name = "COLUMN=VALUE", requires = "dry_run")]
    conditions: Vec<Condition>,
}

pub fn run(args: &Args, context: &mut Context) -> Result<Status> {
    let opened = Opened::with(context.project()?, context)?.or_synced(&args.data, context)?;
    args.prompt.iter().try_for_each(|prompt| opened.must_know(prompt))?;
    let (Opened { registry, project: local, .. }, data) = (opened, Data::open(&args.data, context)?);
    let only = Selection { conditions: args.conditions.clone(), ..Selection::default() };
    check_fields(&data.tables, &only, &[])?;
    if !args.dry_run {
        copy_contracts(&registry, &data.tables)?;
    }
    let project = data.project(local)?;
    let prompts = args.prompt.clone().map_or_else(|| registry.prompts(), |prompt| Ok(vec![prompt]))?;
    let outcomes = judge_each(
        &prompts,
        &registry,
        &data.tables,
        &project,
        &cloud::connect,
        context.clock.now(),
        args.dry_run.then_some(&only),
    );
    let mut all = Vec::new();
    for (prompt, outcome) in prompts.iter().zip(outcomes) {
        match outcome {
            Ok(judged) => all.push(judged),
            Err(cause) => screen::note(format!("error: {prompt}: {cause:#}")),
        }
    }
    if !only.conditions.is_empty() {
        screen::note("note: only the calls that meet --where were weighed; a real run weighs them all");
    }
    for Judged { prompt, warnings, .. } in &all {
        warnings.iter().for_each(|drift| screen::note(format!("warning: {prompt}: {drift}")));
    }
    if context.json {
        let shown = all.iter().map(|Judged { prompt, canary, steps, .. }| {
            json!({"prompt": prompt, "canary": canary, "steps": steps.iter().map(status::event_json).collect::<Vec<_>>()})
        });
        context.out.json(&json!({"prompts": shown.collect::<Vec<_>>()}))?;
    } else {
        let lines: Vec<String> = all.iter().flat_map(|judged| describe(judged, args.dry_run)).collect();
        lines.iter().for_each(|line| context.out.line(line));
        if lines.is_empty() && all.len() == prompts.len() {
            context.out.line("No canary is running, and nothing is to be rolled back.");
        }
    }
    let mut steps = all.iter().flat_map(|judged| &judged.steps);
    let is_open = |judged: &Judged| {
        judged.steps.is_empty() && judged.canary.as_ref().is_some_and(|own| !own.canary.passed)
    };
    Ok(match steps.any(|step| matches!(step.action, Action::Abort { .. } | Action::Rollback { .. })) {
        _ if all.len() < prompts.len() => Status::Failed,
        true => Status::Regression,
        false if all.iter().any(is_open) => Status::Undecided,
        false => Status::Done,
    })
}

fn describe(Judged { prompt, canary, steps, .. }: &Judged, dry_run: bool) -> Vec<String> {
    let waiting = canary.as_ref().filter(|_| steps.is_empty()).map(|standing| {
        let state = match standing.verdict {
            _ if standing.canary.passed => "has passed, and waits to be promoted".into(),
            Judgement::NoWorse => format!("soaks until {} UTC", minute(standing.soaked_at)),
            Judgement::Worse | Judgement::Undecided | Judgement::NotMeasured => {
                format!("is {}", standing.verdict)
            }
        };
        format!("{prompt}: the canary of version {} {state}: {}.", standing.canary.version, standing.why)
    });
    let mood = if dry_run { "without --dry-run, would have " } else { "" };
    steps.iter().map(|step| format!("{prompt}: {mood}{step}.")).chain(waiting).collect()
}
