//! Writes a made-up bill for the demo's calls, as a CUR 2.0 export.
//!
//! It differs from the logs as real ones do. Someone's laptop calls Opus through an endpoint that is never logged,
//! a region has logging off, Haiku is billed below its list price, and the last day has not arrived.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_attribution::prices::{Itemized, Pricer, Scope};
use seismo_model::{Column, Row, TimeRange, TokenKind, day_of};
use seismo_tables::Tables;

pub const BILL: &str = "bill.csv.gz";

const HEADINGS: [&str; 12] = [
    "bill_invoice_id",
    "line_item_usage_start_date",
    "line_item_usage_end_date",
    "line_item_usage_account_id",
    "line_item_iam_principal",
    "line_item_line_item_type",
    "line_item_product_code",
    "product",
    "line_item_usage_type",
    "line_item_usage_amount",
    "pricing_unit",
    "line_item_unblended_cost",
];
const ACCOUNT: &str = "111122223333";
/// What the profile that seismo.yaml does not map really stands for, and its rates for a million tokens.
const BEHIND_THE_PROFILE: (&str, [&str; 2]) = ("anthropic.claude-sonnet-4-6", ["3.3", "16.5"]);

/// Each day's lines that no logged call is behind: role, line type, usage type, thousands of tokens or units, and dollars.
#[rustfmt::skip]
const NEVER_LOGGED: [(&str, &str, &str, &str, &str); 8] = [
    ("developer-laptop", "Usage", "USE1-anthropic.claude-opus-5-5-mantle-input-tokens-global-standard", "2100", "8.4"),
    ("developer-laptop", "Usage", "USE1-anthropic.claude-opus-5-5-mantle-output-tokens-global-standard", "160", "3.2"),
    ("eu-helpdesk", "Usage", "EU-NovaPro-input-tokens", "5200", "4.784"),
    ("nightly-tagger", "Usage", "USE1-Claude4.6Sonnet-input-tokens-cross-region-global-batch", "1900", "2.85"),
    ("", "Usage", "USE1-NovaMicro-Customization-Storage", "0.03", "0.0585"),
    ("", "Usage", "USE1-Guardrail-ContentPolicyUnitsConsumed", "4100", "0.615"),
    ("", "Credit", "", "0", "-5"),
    ("", "Tax", "", "0", "3.75"),
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    day: Date,
    account: String,
    role: String,
    usage_type: String,
}

pub fn write(path: &Path, tables: &Tables, pricer: &Pricer) -> Result<()> {
    let mut usage: BTreeMap<Item, (Decimal, Decimal)> = BTreeMap::new();
    let columns = [Itemized::COLUMNS, &[Column::AccountId, Column::Principal, Column::ListCostUsd]].concat();
    tables.scan(TimeRange::default(), &columns, |row| {
        for (usage_type, quantity, usd) in charges(row, pricer) {
            let account = row.account_id.clone().unwrap_or_default();
            let role = row.principal.clone().unwrap_or_default();
            let sum =
                usage.entry(Item { day: day_of(row.started_at), account, role, usage_type }).or_default();
            *sum = (sum.0 + quantity, sum.1 + usd);
        }
    })?;
    let mut days: BTreeSet<Date> = usage.keys().map(|item| item.day).collect();
    days.pop_last();

    let mut csv = csv::Writer::from_writer(GzEncoder::new(File::create(path)?, Compression::default()));
    csv.write_record(HEADINGS)?;
    let mut line = |item: &Item, line_type: &str, quantity: &str, usd: &str| -> Result<()> {
        let Item { day, account, role, usage_type } = item;
        let (start, end) = (format!("{day}T00:00:00Z"), format!("{}T00:00:00Z", day.tomorrow()?));
        let arn = if role.is_empty() {
            String::new()
        } else {
            format!("arn:aws:sts::{account}:assumed-role/{role}/session")
        };
        let unit = if usage_type.contains("token") { "1K tokens" } else { "Units" };
        let product = r#"{"product_name":"Amazon Bedrock"}"#;
        Ok(csv.write_record([
            "",
            &start,
            &end,
            account,
            &arn,
            line_type,
            "AmazonBedrock",
            product,
            usage_type,
            quantity,
            unit,
            usd,
        ])?)
    };
    for (item, (quantity, usd)) in usage.iter().filter(|(item, _)| days.contains(&item.day)) {
        line(item, "Usage", &quantity.normalize().to_string(), &usd.normalize().to_string())?;
    }
    for day in days {
        for (role, line_type, usage_type, quantity, usd) in NEVER_LOGGED {
            let item =
                Item { day, account: ACCOUNT.into(), role: role.into(), usage_type: usage_type.into() };
            line(&item, line_type, quantity, usd)?;
        }
    }
    csv.into_inner()?.finish()?;
    Ok(())
}

/// The usage type, quantity and dollars of each line that a call adds to.
fn charges(row: &Row, pricer: &Pricer) -> Vec<(String, Decimal, Decimal)> {
    let tariff = pricer.tariff(row);
    let items = tariff.itemize(row);
    let model = row.model.as_deref().unwrap_or(BEHIND_THE_PROFILE.0);
    if model.contains("canvas") {
        return vec![(
            "USE1-NovaCanvas-T2I-1024-Standard".into(),
            Decimal::ONE,
            row.list_cost_usd.unwrap_or_default(),
        )];
    }
    let share_of_list = if model.contains("haiku") { Decimal::new(9, 1) } else { Decimal::ONE };
    let routing = if items.tariff.scope == Scope::Global { "-global" } else { "" };
    let band = if items.is_long_context { "-long-ctx" } else { "" };
    let charge = |kind: TokenKind| {
        let counter = match kind {
            TokenKind::Input => "input-tokens",
            TokenKind::Output => "output-tokens",
            TokenKind::CacheRead => "cache-read-tokens",
            TokenKind::CacheWrite => "cache-write-tokens",
            TokenKind::CacheWrite1h => "cache-write-tokens-1h",
        };
        let count = Some(items.count(kind)).filter(|count| *count > 0)?;
        let rate = tariff.rates(items.is_long_context)[kind as usize]
            .or_else(|| BEHIND_THE_PROFILE.1.get(kind as usize)?.parse().ok())?;
        let usage_type = format!("USE1-{model}-mantle-{counter}{band}{routing}-{}", items.tariff.tier);
        Some((usage_type, Decimal::new(count, 3), rate * Decimal::new(count, 6) * share_of_list))
    };
    TokenKind::ALL.into_iter().filter_map(charge).collect()
}
