//! `seismo prices show` and `seismo prices import`

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_attribution::prices::{
    Imported, Note, Price, Pricer, Rates, STANDARD, Scope, TOKEN_KINDS, read_litellm,
};
use seismo_bill::OfferFile;
use seismo_model::format::{count, counted, exact, known};
use seismo_model::{ModelId, Routing, day_of, nearest};
use seismo_project::{MAX_FILE_BYTES, PRICES_FILE, parse_date, read_text};
use serde::Serialize;
use serde_json::value::RawValue;

use super::context::Context;
use super::exit::{Status, usage};
use super::screen::{self, Screen};

const MAX_LIST_BYTES: u64 = 64 << 20;
const NAMES_SHOWN: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Explain the rate that a call would be charged
    Show(ShowArgs),
    /// Refresh the project's price table from an offer file of AWS's Price List, or LiteLLM's model_prices_and_context_window.json
    Import(ImportArgs),
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A model id or ARN, as it is logged
    model: String,
    /// The region that the call is made from [default: the ARN's, or the routing prefix's main one]
    #[arg(long)]
    region: Option<String>,
    #[arg(long, default_value = STANDARD)]
    tier: String,
    /// The day of the call [default: today]
    #[arg(long, value_parser = date)]
    date: Option<Date>,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    file: PathBuf,
    /// The day from which changed rates hold [default: today]
    #[arg(long, value_parser = date)]
    date: Option<Date>,
}

fn date(text: &str) -> Result<Date, &'static str> {
    parse_date(text).ok_or("write the year first, like 2026-12-01")
}

pub fn run(command: &Command, context: &mut Context) -> Result<Status> {
    match command {
        Command::Show(args) => show(args, context),
        Command::Import(args) => import(args, context),
    }
}

type Amounts = BTreeMap<String, Option<Box<RawValue>>>;

/// Rates are before the discount.
#[derive(Serialize)]
struct Quote {
    model: String,
    routing: &'static str,
    region: String,
    tier: String,
    date: Date,
    table_as_of: Date,
    end_of_life: Option<Date>,
    per_million_tokens: Amounts,
    long_context_above_tokens: Option<i64>,
    long_context_per_million_tokens: Option<Amounts>,
    per_unit: Amounts,
    discount: Box<RawValue>,
    notes: Vec<String>,
}

fn show(args: &ShowArgs, context: &mut Context) -> Result<Status> {
    let pricer = context.project()?.pricer;
    let asked = args.model.trim();
    let id = pricer.mapped(asked).unwrap_or(asked);
    let id = if id.starts_with("arn:") || pricer.table().has_model(id) {
        id.to_owned()
    } else {
        id.to_lowercase()
    };
    let (model, routing, prefix) = match ModelId::parse(&id) {
        ModelId::Foundation { model, routing, prefix } => (model, routing, prefix),
        _ => (id.as_str(), Routing::Regional, None),
    };
    let arn_region =
        asked.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)).filter(|region| !region.is_empty());
    let region = args.region.as_deref().or(arn_region).unwrap_or(main_region(prefix)).to_lowercase();
    let (tier, day) = (args.tier.to_lowercase(), args.date.unwrap_or(day_of(context.clock.now())));

    let found = pricer.lookup(&[asked, model], routing.into(), &region, &tier, day).map_err(
        |Note { text: lack, .. }| {
            usage(match pricer.table().has_model(model) {
                true => lack,
                false if model.starts_with("arn:") => {
                    format!("{model} does not name its model; add it under `models` in seismo.yaml")
                }
                false => format!("{lack}; {}", suggestion(model, &pricer)),
            })
        },
    )?;
    let price = &found.price;
    let mut notes: Vec<String> = found.notes().iter().map(|note| format!("This is {}.", note.text)).collect();
    if pricer.override_for(&[asked, model], routing.into(), &region, &tier, day).is_some() {
        notes.push("An override in seismo.yaml replaces the rates that it names.".into());
    }
    notes.extend(provenance(&pricer, model, routing.into(), &region, &tier, day));
    let discount = pricer.discount(model, day);
    let amounts = |rates: &Rates| {
        TOKEN_KINDS.into_iter().map(String::from).zip(rates.map(|rate| rate.map(exact))).collect()
    };
    let quote = Quote {
        model: model.into(),
        routing: routing.into(),
        region,
        tier,
        date: day,
        table_as_of: pricer.table().as_of,
        end_of_life: pricer.table().end_of_life(model),
        per_million_tokens: amounts(&price.rates),
        long_context_above_tokens: price.long.as_ref().map(|band| band.above),
        long_context_per_million_tokens: price.long.as_ref().map(|band| amounts(&band.rates)),
        per_unit: price.units.iter().map(|(unit, rate)| (unit.clone(), Some(exact(*rate)))).collect(),
        discount: exact(discount),
        notes,
    };
    if context.json {
        context.out.json(&quote)?;
    } else {
        show_quote(&quote, price, discount, &mut context.out);
    }
    Ok(Status::Done)
}

fn main_region(prefix: Option<&str>) -> &'static str {
    match prefix {
        Some("eu") => "eu-central-1",
        Some("apac" | "au") => "ap-southeast-2",
        Some("jp") => "ap-northeast-1",
        Some("in") => "ap-south-1",
        Some("ca") => "ca-central-1",
        Some("us-gov") => "us-gov-west-1",
        _ => "us-east-1",
    }
}

fn suggestion(model: &str, pricer: &Pricer) -> String {
    let containing: Vec<&str> =
        pricer.table().models().filter(|known| known.contains(model)).take(NAMES_SHOWN).collect();
    let guesses = if containing.is_empty() {
        nearest(model, pricer.table().models()).into_iter().collect()
    } else {
        containing
    };
    format!("did you mean {}?", guesses.join(" or "))
}

/// Which row of the table applies, and what else the table has for the model.
fn provenance(
    pricer: &Pricer,
    model: &str,
    scope: Scope,
    region: &str,
    tier: &str,
    day: Date,
) -> Vec<String> {
    let table = pricer.table();
    let Ok(found) = table.find(model, scope, region, tier, day) else { return Vec::new() };
    let since =
        found.from.map_or_else(|| "its earliest known rate".into(), |from| format!("in force from {from}"));
    let mut notes = vec![format!(
        "From the price table of {}: the row for region {}, {since}.",
        table.as_of, found.offer.region
    )];
    let other_scope = if scope == Scope::Global { Scope::Regional } else { Scope::Global };
    if let Ok(other) = table.find(model, other_scope, region, tier, day)
        && let [Some(input), Some(output), ..] = other.price.rates
    {
        let name =
            if scope == Scope::Global { "Geo and in-region routing list" } else { "Global routing lists" };
        notes.push(format!("{name} at ${input} for input and ${output} for output."));
    }
    let (mut regions, mut tiers, mut changes) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (offer, from, price) in table.listing(model).filter(|(offer, ..)| offer.scope == scope) {
        if offer == found.offer {
            changes.extend(from.map(|from| from.to_string()));
        } else if offer.tier != tier {
            tiers.extend(table.find(model, scope, region, &offer.tier, day).ok().map(|_| offer.tier.clone()));
        } else if from == found.from && price.base() != found.price.base() {
            regions.insert(offer.region.clone());
        }
    }
    for (lead, names) in [
        ("Other tiers (--tier)", tiers),
        ("Other rates by region (--region)", regions),
        ("Changed on (--date)", changes),
    ] {
        notes.extend(
            (!names.is_empty())
                .then(|| format!("{lead}: {}.", names.into_iter().collect::<Vec<_>>().join(", "))),
        );
    }
    notes
}

fn show_quote(quote: &Quote, price: &Price, discount: Decimal, out: &mut Screen) {
    let Quote { model, routing, region, tier, date, .. } = quote;
    out.line(format!("{model}: {routing} routing from {region}, {tier} tier, on {date}"));
    let dollars = |rate: Option<Decimal>| known(rate, |rate| format!("${}", rate.normalize()));
    if price.rates != Rates::default() {
        let band_heading =
            price.long.as_ref().map(|band| format!("above {} input tokens", count(band.above)));
        let headings: Vec<&str> =
            ["tokens", "a million"].into_iter().chain(band_heading.as_deref()).collect();
        let rows = TOKEN_KINDS.iter().enumerate().map(|(index, kind)| {
            let long = price.long.iter().map(|band| dollars(band.rates[index]));
            [(*kind).to_owned(), dollars(price.rates[index])].into_iter().chain(long).collect()
        });
        out.line("");
        out.table(&headings, 1, rows);
    }
    if !price.units.is_empty() {
        out.line("");
        out.table(
            &["unit", "each"],
            1,
            price.units.iter().map(|(unit, rate)| vec![unit.clone(), dollars(Some(*rate))]),
        );
    }
    out.line("");
    if !discount.is_zero() {
        out.line(format!(
            "The discount in seismo.yaml then takes off {}%.",
            (discount * Decimal::ONE_HUNDRED).normalize()
        ));
    }
    quote
        .end_of_life
        .iter()
        .for_each(|day| out.line(format!("The model's end of life on Bedrock is {day}.")));
    quote.notes.iter().for_each(|note| out.line(note));
}

fn import(args: &ImportArgs, context: &mut Context) -> Result<Status> {
    let mut table = context.project()?.pricer.table().clone();
    let unusable =
        |cause: &dyn std::fmt::Display| usage(format!("cannot import {}: {cause}", args.file.display()));
    let list = read_text(&args.file, MAX_LIST_BYTES).map_err(|cause| unusable(&cause))?;
    let day = args.date.unwrap_or(day_of(context.clock.now()));
    let mut report = Imported::default();
    let listed = OfferFile::parse(&list).and_then(|offers| match offers {
        Some(offers) => offers.listings(&table, day, &mut report),
        None => read_litellm(&list, &mut report),
    });
    table.import(listed.map_err(|cause| unusable(&cause))?, day, &mut report);
    let csv = table.to_csv();
    if csv.len() as u64 > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(unusable(&format!("it would take {PRICES_FILE} past the limit of {limit} MiB")));
    }

    let (path, draft) =
        (context.project_folder.join(PRICES_FILE), context.project_folder.join(format!(".{PRICES_FILE}")));
    let written = fs::write(&draft, csv).and_then(|()| fs::rename(&draft, &path));
    written.with_context(|| format!("cannot write {}", path.display()))?;

    for entry in &report.entries_rejected {
        screen::note(format!(
            "rejected: {}: {entry} has a rate that is not an amount of dollars",
            args.file.display()
        ));
    }
    report.left_out.iter().for_each(|what| screen::note(format!("note: left out, since {what}")));
    if context.json {
        context.out.json(&report)?;
    } else {
        let out = &mut context.out;
        let (added, changed) = (&report.models_added, &report.models_changed);
        out.line(format!(
            "Wrote {}: {} added, {} changed, {} unchanged.",
            path.display(),
            counted(added.len(), "model"),
            changed.len(),
            report.models_unchanged
        ));
        for (verb, models) in [("added", added), ("changed", changed)] {
            models.iter().take(NAMES_SHOWN).for_each(|model| out.line(format!("  {verb} {model}")));
        }
        if !added.is_empty() || !changed.is_empty() {
            out.line(format!("Changed rates hold from {day}. Review the file, then run `seismo reprice` to update stored calls."));
        }
    }
    Ok(if report.entries_rejected.is_empty() { Status::Done } else { Status::SomeRejected })
}
