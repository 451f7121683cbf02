//! Sums of the calls that started in the same five minutes and were charged alike. Both rollups are made of these.
//!
//! A sum is stored as a row with the columns of a call, so the code that reads a call can read a sum too.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use jiff::Timestamp;
use rayon::prelude::*;
use rust_decimal::Decimal;
use seismo_attribution::prices::{Itemized, billed_context, is_free_refusal};
use seismo_model::{
    CallerSource, Column, CostStatus, Groups, Routing, Row, Totals, Traffic, VerdictKind, is_cut_off, units,
};
use seismo_store::Listed;

use crate::arrow::{TableRow, table_row};
use crate::error::Error;
use crate::file;
use crate::hourly::key_of;
use crate::hourly_row::hour_of;
use crate::layout::SPEND_ROLLUP;
use crate::manifest::Hours;
use crate::tables::Tables;

/// The columns in which a sum has just what each of its calls has.
pub const SUMMED_BY: &[Column] = &[
    Column::AccountId,
    Column::Region,
    Column::Environment,
    Column::Caller,
    Column::Team,
    Column::Prompt,
    Column::PromptVersion,
    Column::Model,
    Column::ModelId,
    Column::ServiceTier,
    Column::PerformanceConfig,
    Column::Traffic,
    Column::Routing,
    Column::Verdict,
    Column::CostStatus,
    Column::CallerSource,
];
/// The other columns of a call that a sum has. [`Sum::row`] says what they hold.
const MEASURED: &[Column] = &[
    Column::StartedAt,
    Column::StopReason,
    Column::BillingUnits,
    Column::InputTokens,
    Column::OutputTokens,
    Column::CacheReadTokens,
    Column::CacheWriteTokens,
    Column::CacheWrite1hTokens,
    Column::CostUsd,
    Column::GuardrailCostUsd,
    Column::SystemChars,
    Column::MessageCount,
];
/// The calls of a sum started within one such stretch of time.
pub const SUM_SECONDS: i64 = 300;
/// No sum crosses one of these usual thresholds of a long context. With another, a reader may need the calls.
const LONG_ABOVE: [i64; 5] = [100_000, 128_000, 200_000, 256_000, 272_000];
/// Those whose presence changes how tokens are charged.
const UNITS: [&str; 2] = [units::TIER_UNCONFIRMED, units::WEB_GROUNDING];

/// What a sum knows of its calls, beyond the columns of one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summed {
    pub calls: i64,
    pub last_call_at: Timestamp,
    pub least_context: i64,
    pub most_context: i64,
}

table_row!(Summed, SummedColumns, { calls: i64, last_call_at: Timestamp, least_context: i64, most_context: i64, });

impl Summed {
    /// Makes one call a sum.
    pub fn of(row: &Row) -> Self {
        let context = billed_context(row);
        Self { calls: 1, last_call_at: row.started_at, least_context: context, most_context: context }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels {
    /// Those of `caller_hourly`, in the order of its columns.
    pub groups: [Option<String>; 8],
    details: [Option<String>; 4],
    pub kinds: Kinds,
}

#[derive(Clone, Copy, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kinds {
    pub traffic: Traffic,
    routing: Option<Routing>,
    verdict: Option<VerdictKind>,
    cost_status: CostStatus,
    caller_source: Option<CallerSource>,
    /// A model may lack a rate for one kind of token, and a call with none of them is no use of the model.
    has_tokens: [bool; 5],
    has_units: [bool; 2],
    has_cost: Option<bool>,
    is_free_refusal: bool,
    thresholds_passed: u8,
}

impl Kinds {
    fn of(row: &Row) -> Self {
        let (hourly, context) = (row.cache_write_1h_tokens.unwrap_or(0), billed_context(row));
        let short = row.cache_write_tokens.map(|writes| writes - hourly);
        Self {
            traffic: row.traffic,
            routing: row.routing,
            verdict: row.verdict,
            cost_status: row.cost_status,
            caller_source: row.caller_source,
            has_tokens: [row.input_tokens, row.output_tokens, row.cache_read_tokens, short, Some(hourly)]
                .map(|tokens| tokens > Some(0)),
            has_units: UNITS.map(|unit| row.billing_units.contains_key(unit)),
            has_cost: row.cost_usd.map(|usd| !usd.is_zero()),
            is_free_refusal: is_free_refusal(row),
            thresholds_passed: LONG_ABOVE.partition_point(|above| context > *above) as u8,
        }
    }
}

#[derive(Default)]
pub struct Sum {
    pub totals: Totals,
    guardrail_usd: Option<Decimal>,
    /// The least and the most of each.
    times: Option<(Timestamp, Timestamp)>,
    contexts: Option<(i64, i64)>,
    system_chars: Option<i64>,
    message_count: Option<i64>,
}

impl Sum {
    fn add(&mut self, row: &Row) {
        let context = billed_context(row);
        self.totals.add(row);
        self.include(&Self {
            totals: Totals::default(),
            guardrail_usd: row.guardrail_cost_usd,
            times: Some((row.started_at, row.started_at)),
            contexts: Some((context, context)),
            system_chars: row.system_chars,
            message_count: row.message_count,
        });
    }

    /// All but its totals.
    fn include(&mut self, other: &Self) {
        fn widest<T: Ord>(own: Option<(T, T)>, other: Option<(T, T)>) -> Option<(T, T)> {
            own.into_iter().chain(other).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        }
        self.guardrail_usd = self.guardrail_usd.into_iter().chain(other.guardrail_usd).reduce(|a, b| a + b);
        self.times = widest(self.times, other.times);
        self.contexts = widest(self.contexts, other.contexts);
        self.system_chars = self.system_chars.max(other.system_chars);
        self.message_count = self.message_count.max(other.message_count);
    }

    /// It starts with its first call, has the tokens that are billed, and has the longest system prompt and history.
    fn row(&self, Labels { groups, details, kinds }: &Labels) -> (Row, Summed) {
        let [account_id, region, environment, caller, team, prompt, prompt_version, model] = groups.clone();
        let [model_id, service_tier, performance_config, stop_reason] = details.clone();
        let (started_at, last_call_at) = self.times.unwrap_or_default();
        let (least_context, most_context) = self.contexts.unwrap_or_default();
        let billed = |tokens: Option<i64>| tokens.filter(|_| !kinds.is_free_refusal);
        let units = UNITS.into_iter().zip(kinds.has_units).filter(|(_, is_there)| *is_there);
        let row = Row {
            started_at,
            account_id,
            region,
            environment,
            caller,
            team,
            prompt,
            prompt_version,
            model,
            model_id,
            service_tier,
            performance_config,
            stop_reason,
            traffic: kinds.traffic,
            routing: kinds.routing,
            verdict: kinds.verdict,
            cost_status: kinds.cost_status,
            caller_source: kinds.caller_source,
            billing_units: units.map(|(unit, _)| (unit.to_owned(), 1)).collect(),
            input_tokens: billed(self.totals.input_tokens),
            output_tokens: billed(self.totals.output_tokens),
            cache_read_tokens: billed(self.totals.cache_read_tokens),
            cache_write_tokens: billed(self.totals.cache_write_tokens),
            cache_write_1h_tokens: billed(self.totals.cache_write_1h_tokens),
            cost_usd: self.totals.cost_usd,
            guardrail_cost_usd: self.guardrail_usd,
            system_chars: self.system_chars,
            message_count: self.message_count,
            ..Row::default()
        };
        (row, Summed { calls: self.totals.calls, last_call_at, least_context, most_context })
    }
}

/// By the second at which their five minutes begin.
type Steps = BTreeMap<i64, Sum>;

pub struct Sums(BTreeMap<Labels, Steps>);

impl Sums {
    /// Those of the hour that begins at `hour`.
    pub fn within(&self, hour: Timestamp) -> impl Iterator<Item = (&Labels, &Sum)> {
        let seconds = hour.as_second()..hour.as_second() + 3600;
        self.0
            .iter()
            .flat_map(move |(labels, steps)| steps.range(seconds.clone()).map(move |(_, sum)| (labels, sum)))
    }

    /// The hour's file of the spend rollup.
    pub fn batch(&self, hour: Timestamp) -> Result<RecordBatch, ArrowError> {
        let (mut rows, mut counts) = (Row::columns(0), Summed::columns(0));
        for (row, summed) in self.within(hour).map(|(labels, sum)| sum.row(labels)) {
            row.append_to(&mut rows);
            summed.append_to(&mut counts);
        }
        let (rows, counts) = (Row::finish(rows), Summed::finish(counts));
        let of_calls =
            SUMMED_BY.iter().chain(MEASURED).map(|column| (column.name(), rows[column.name()].clone(), true));
        let own = counts.schema_ref().fields().iter().zip(counts.columns());
        RecordBatch::try_from_iter_with_nullable(
            of_calls.chain(own.map(|(field, column)| (field.name().as_str(), column.clone(), true))),
        )
    }
}

impl Tables {
    /// Sums these hours of the files.
    pub(crate) fn sum_up(&self, sources: &[&Listed], hours: &Hours) -> Result<Sums, Error> {
        let of_each = sources.par_iter().map(|source| self.sum_file(source, hours));
        let groups = of_each.try_reduce(Groups::default, |mut all, more| {
            all.merge(more, |steps, more| {
                for (second, sum) in more {
                    let own = steps.entry(second).or_default();
                    own.totals.merge(&sum.totals);
                    own.include(&sum);
                }
            });
            Ok(all)
        })?;
        Ok(Sums(groups.into_iter().collect()))
    }

    fn sum_file(&self, file: &Listed, hours: &Hours) -> Result<Groups<Labels, Steps>, Error> {
        let mut all: Groups<Labels, Steps> = Groups::default();
        self.read(
            &file.key,
            Some(&[SUMMED_BY, MEASURED, Itemized::COLUMNS, Totals::COLUMNS].concat()),
            |row| {
                if !hours.contains(&hour_of(row.started_at)) {
                    return;
                }
                let Row {
                    account_id, region, environment, caller, team, prompt, prompt_version, model, ..
                } = row;
                let groups = [account_id, region, environment, caller, team, prompt, prompt_version, model];
                let cut_off = row.stop_reason.as_ref().filter(|reason| is_cut_off(reason));
                let details = [
                    row.model_id.as_ref(),
                    row.service_tier.as_ref(),
                    row.performance_config.as_ref(),
                    cut_off,
                ];
                let kinds = Kinds::of(row);
                let labels = || Labels {
                    groups: groups.map(Option::clone),
                    details: details.map(|text| text.cloned()),
                    kinds,
                };
                let second = row.started_at.as_second().div_euclid(SUM_SECONDS) * SUM_SECONDS;
                all.entry((groups, details, kinds), labels).entry(second).or_default().add(row);
            },
        )?;
        Ok(all)
    }

    /// Hands over the sums of one of the [`Self::summed_hours`], with only `columns` read. After `false`, the hour's file is
    /// gone or damaged, and what was handed over must be dropped.
    pub fn read_sums(
        &self,
        hour: Timestamp,
        columns: &[Column],
        mut visit: impl FnMut(&Row, &Summed),
    ) -> Result<bool, Error> {
        let Some(object) = self.store.get(&key_of(SPEND_ROLLUP, hour))? else { return Ok(false) };
        let is_wanted = |name: &str| name.parse().ok().is_none_or(|column| columns.contains(&column));
        let visit_batch = |batch: Result<RecordBatch, _>| {
            let (batch, mut counts) = (batch?, Vec::new());
            Summed::for_each(&batch, &mut |summed| counts.push(*summed))?;
            let mut counts = counts.iter();
            Ok(Row::for_each(&batch, &mut |row| {
                counts.next().into_iter().for_each(|summed| visit(row, summed))
            })?)
        };
        Ok(file::named_batches(object.bytes, &is_wanted)
            .and_then(|mut batches| batches.try_for_each(visit_batch))
            .is_ok())
    }
}
