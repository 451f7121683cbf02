//! Reads LiteLLM's `model_prices_and_context_window.json`, correcting its known errors.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_model::ModelId;
use serde_json::{Map, Value};

use super::csv_format::parse_rate;
use super::import::{Imported, Listing};
use super::table::{ANY_REGION, Band, GUARDRAILS, Offer, Price, Rates, STANDARD, Scope};

/// In the order of `TOKEN_KINDS`.
const RATE_FIELDS: [&str; 5] = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "cache_creation_input_token_cost_above_1hr",
];
const UNIT_FIELDS: [(&str, &str); 3] = [
    ("output_cost_per_image", "image"),
    ("input_cost_per_image", "input_image"),
    ("input_cost_per_query", "query"),
];

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("it is not a price list in JSON: {0}")]
    NotTheList(#[from] serde_json::Error),
    #[error(
        "it has no Bedrock prices; it should be an offer file of AWS's Price List, or LiteLLM's model_prices_and_context_window.json"
    )]
    NoBedrockModels,
}

/// How specifically an entry names its place. Of two entries for one place, the later variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// For Claude 4.5 onward and Nova 2, the list gives the bare id the global price, 9% too low.
    BareId,
    Profile,
    Region,
}

type Tiers = BTreeMap<String, Price>;
type Places = BTreeMap<(Scope, String), (Claim, Tiers)>;

pub fn read_litellm(list: &str, report: &mut Imported) -> Result<BTreeMap<String, Listing>, ImportError> {
    let mut listed: BTreeMap<String, (Places, Option<Date>)> = BTreeMap::new();
    for (key, entry) in serde_json::from_str::<Map<String, Value>>(list)? {
        let is_bedrock = matches!(entry["litellm_provider"].as_str(), Some("bedrock" | "bedrock_converse"));
        let (Some(entry), Some((model, scope, regions, claim))) =
            (entry.as_object().filter(|_| is_bedrock), place(&key))
        else {
            continue;
        };
        match tiers(entry) {
            None => report.entries_rejected.push(key.clone()),
            Some(tiers) if tiers.is_empty() => {}
            Some(tiers) => {
                let (places, end_of_life) = listed.entry(model.to_owned()).or_default();
                regions.into_iter().for_each(|region| add_place(places, scope, region, claim, &tiers));
                let written = entry.get("deprecation_date").filter(|day| !day.is_null());
                let ends = written.and_then(|day| day.as_str()?.parse::<Date>().ok());
                if written.is_some() && ends.is_none() {
                    report
                        .left_out
                        .push(format!("the deprecation_date of {key} is not written as YYYY-MM-DD"));
                }
                *end_of_life = end_of_life.iter().copied().chain(ends).min();
            }
        }
    }
    if listed.is_empty() {
        return Err(ImportError::NoBedrockModels);
    }
    let listing = |(model, (places, end_of_life)): (String, (Places, Option<Date>))| {
        let mut prices = BTreeMap::new();
        for ((scope, region), (_, tiers)) in places {
            prices.extend(
                tiers.into_iter().map(|(tier, price)| (Offer { scope, region: region.clone(), tier }, price)),
            );
        }
        (model, Listing { prices, end_of_life })
    };
    Ok(listed.into_iter().map(listing).collect())
}

/// Keys read `[bedrock/[REGION/]]ID`. Any other shape is a commitment, an image size or another endpoint.
fn place(key: &str) -> Option<(&str, Scope, Vec<&str>, Claim)> {
    let is_region =
        |part: &str| part.ends_with(|c: char| c.is_ascii_digit()) && part.matches('-').count() >= 2;
    let (region, id) = match *key.split('/').collect::<Vec<_>>() {
        ["bedrock", GUARDRAILS] => {
            return Some((GUARDRAILS, Scope::Regional, vec![ANY_REGION, "us-gov-*"], Claim::BareId));
        }
        [id] | ["bedrock", id] => (None, id),
        ["bedrock", region, id] if is_region(region) => (Some(region), id),
        _ => return None,
    };
    let ModelId::Foundation { model, routing, prefix } = ModelId::parse(id) else { return None };
    if !model.contains('.') || model.contains('@') {
        return None;
    }
    let (regions, claim) = match (region, prefix) {
        (Some(region), _) => (vec![region], Claim::Region),
        (None, None) => (vec![ANY_REGION], Claim::BareId),
        // The US rate is a model's main one.
        (None, Some("us")) => (vec![ANY_REGION], Claim::Profile),
        (None, Some(prefix)) => (profile_regions(prefix)?.to_vec(), Claim::Profile),
    };
    Some((model, routing.into(), regions, claim))
}

/// The regions from which a profile is called, since it is the calling region that sets the price.
pub fn profile_regions(prefix: &str) -> Option<&'static [&'static str]> {
    Some(match prefix {
        "global" => &[ANY_REGION],
        "us" => &["us-*"],
        "us-gov" => &["us-gov-*"],
        "eu" => &["eu-*"],
        "apac" => &["ap-*"],
        "ca" => &["ca-*"],
        "jp" => &["ap-northeast-1", "ap-northeast-3"],
        "au" => &["ap-southeast-2", "ap-southeast-4"],
        "in" => &["ap-south-1", "ap-south-2"],
        _ => return None,
    })
}

fn add_place(places: &mut Places, scope: Scope, region: &str, claim: Claim, tiers: &Tiers) {
    let held = places.entry((scope, region.to_owned())).or_insert((claim, tiers.clone()));
    let mut other = (claim, tiers.clone());
    if other.0 > held.0 {
        std::mem::swap(held, &mut other);
    }
    // A bare id that is a tenth cheaper than the US profile shows the global price.
    let input =
        |tiers: &Tiers| tiers.get(STANDARD).and_then(|price| price.rates[0]).filter(|rate| !rate.is_zero());
    if other.0 == Claim::BareId
        && input(&other.1).is_some_and(|bare| input(&held.1) == Some(bare * Decimal::new(11, 1)))
    {
        add_place(places, Scope::Global, ANY_REGION, Claim::BareId, &other.1);
    }
}

/// `None` if a rate is not an amount of dollars.
fn tiers(entry: &Map<String, Value>) -> Option<Tiers> {
    // A JSON number prints as the shortest decimal that reads back the same, which is what the list wrote.
    let amount = |value: Option<&Value>, times: u32| match value {
        None | Some(Value::Null) => Some(None),
        Some(value) => {
            let each = parse_rate(value.to_string().trim_matches('"'))?;
            parse_rate(&(each * Decimal::from(times)).to_string()).map(Some)
        }
    };
    let rates = |suffix: &str| {
        let mut rates = Rates::default();
        for (rate, field) in rates.iter_mut().zip(RATE_FIELDS) {
            *rate = amount(entry.get(&format!("{field}{suffix}")), 1_000_000)?;
        }
        Some(rates)
    };
    let suffixes = || entry.keys().filter_map(|field| field.strip_prefix("input_cost_per_token_"));
    let thousands = suffixes()
        .find_map(|suffix| suffix.strip_prefix("above_")?.strip_suffix("k_tokens")?.parse::<u32>().ok());
    // Batch rates are taken from AWS's own list, which gives them by region.
    let other_tiers = suffixes().filter(|suffix| !suffix.contains('_') && *suffix != "batches");

    let mut units = BTreeMap::new();
    let guardrail_units =
        entry.get("guardrail_cost_per_unit").and_then(Value::as_object).into_iter().flatten();
    for (unit, value) in guardrail_units {
        units.extend(amount(Some(value), 1)?.map(|rate| (unit.clone(), rate)));
    }
    for (field, unit) in UNIT_FIELDS {
        units.extend(
            amount(entry.get(field), 1)?.filter(|rate| !rate.is_zero()).map(|rate| (unit.to_owned(), rate)),
        );
    }

    let mut tiers = Tiers::new();
    for tier in [STANDARD].into_iter().chain(other_tiers) {
        let suffix = if tier == STANDARD { String::new() } else { format!("_{tier}") };
        let mut price = Price { rates: rates(&suffix)?, long: None, units: units.clone() };
        if let Some(thousands) = thousands {
            price.long = Some(Band {
                above: i64::from(thousands) * 1000,
                rates: rates(&format!("_above_{thousands}k_tokens{suffix}"))?,
            });
        }
        if price != Price::default() {
            tiers.insert(tier.to_owned(), price);
        }
    }
    Some(tiers)
}
