//! A row of `caller_hourly`, and how calls are summed into one.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use seismo_model::{Column, Totals, Traffic};

use crate::arrow::table_row;
use crate::sums::Sums;

/// Besides the hour.
pub const HOURLY_GROUPS: &[Column] = &[
    Column::AccountId,
    Column::Region,
    Column::Environment,
    Column::Traffic,
    Column::Caller,
    Column::Team,
    Column::Prompt,
    Column::PromptVersion,
    Column::Model,
];

macro_rules! hourly_row {
    ($($field:ident: $kind:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct HourlyRow {
            $(pub $field: $kind,)*
        }

        table_row!(HourlyRow, HourlyColumns, { $($field: $kind,)* });
    };
}

hourly_row! {
    hour: Timestamp,
    account_id: Option<String>,
    region: Option<String>,
    environment: Option<String>,
    traffic: Traffic,
    caller: Option<String>,
    team: Option<String>,
    prompt: Option<String>,
    prompt_version: Option<String>,
    model: Option<String>,
    calls: i64,
    errors: i64,
    input_tokens: Option<i64>,
    output_tokens: Option<i64>,
    cache_read_tokens: Option<i64>,
    cache_write_tokens: Option<i64>,
    cache_write_1h_tokens: Option<i64>,
    cost_usd: Option<Decimal>,
    unpriced_calls: i64,
    latency_calls: i64,
    latency_sum_ms: Option<i64>,
    latency_p50_ms: Option<i64>,
    latency_p95_ms: Option<i64>,
    latency_p99_ms: Option<i64>,
    checked: i64,
    passed: i64,
}

type Group<'a> = (Traffic, &'a [Option<String>; 8]);

impl HourlyRow {
    /// Those of the hour that begins at `hour`.
    pub(crate) fn all_of(sums: &Sums, hour: Timestamp) -> Vec<Self> {
        let mut groups: BTreeMap<Group, Totals> = BTreeMap::new();
        for (labels, sum) in sums.within(hour) {
            groups.entry((labels.kinds.traffic, &labels.groups)).or_default().merge(&sum.totals);
        }
        groups.into_iter().map(|(group, totals)| hourly_row(hour, group, &totals)).collect()
    }
}

pub fn hour_of(at: Timestamp) -> i8 {
    (at.as_second().rem_euclid(86_400) / 3600) as i8
}

pub fn hour_start(day: Date, hour: i8) -> Timestamp {
    let midnight = TimeZone::UTC.to_timestamp(day.into()).unwrap_or_default();
    midnight.checked_add(SignedDuration::from_hours(hour.into())).unwrap_or(midnight)
}

fn hourly_row(hour: Timestamp, (traffic, labels): Group, totals: &Totals) -> HourlyRow {
    let [account_id, region, environment, caller, team, prompt, prompt_version, model] = labels.clone();
    HourlyRow {
        hour,
        account_id,
        region,
        environment,
        traffic,
        caller,
        team,
        prompt,
        prompt_version,
        model,
        calls: totals.calls,
        errors: totals.errors,
        input_tokens: totals.input_tokens,
        output_tokens: totals.output_tokens,
        cache_read_tokens: totals.cache_read_tokens,
        cache_write_tokens: totals.cache_write_tokens,
        cache_write_1h_tokens: totals.cache_write_1h_tokens,
        cost_usd: totals.cost_usd,
        unpriced_calls: totals.unpriced_calls,
        latency_calls: totals.latency_calls,
        latency_sum_ms: totals.latency_sum_ms,
        latency_p50_ms: totals.latency_percentile(50),
        latency_p95_ms: totals.latency_percentile(95),
        latency_p99_ms: totals.latency_percentile(99),
        checked: totals.checked,
        passed: totals.passed,
    }
}
