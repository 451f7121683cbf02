//! A row of the `invocations` table, and the one list of its columns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::kinds::{CallerSource, CostStatus, Outcome, SkipReason, Traffic, VerdictKind};
use crate::model_id::Routing;
use crate::value::{Cell, Kind, Value};

/// Money is stored in picodollars.
pub const MONEY_SCALE: u32 = 12;

/// For averages and estimates. Quicker than `to_f64`, which rounds with care.
#[inline]
pub fn rough(amount: Decimal) -> f64 {
    // A number of 128 bits takes many times as long to convert.
    let digits = i64::try_from(amount.mantissa()).map_or_else(|_| amount.mantissa() as f64, |own| own as f64);
    digits / 10f64.powi(amount.scale() as i32)
}

/// Hands the list of columns to another macro. [`Row`], [`Column`] and the Parquet schema are made from it.
///
/// Users' queries depend on these names: add, but never rename.
#[macro_export]
macro_rules! invocation_columns {
    ($callback:ident $(, $argument:ident)*) => { $callback! { $($argument,)* {
        request_id: String,
        started_at: Timestamp,
        committed_at: Timestamp,
        environment: Option<String>,
        traffic: Traffic,
        account_id: Option<String>,
        region: Option<String>,
        inference_region: Option<String>,
        operation: Option<String>,
        model_id: Option<String>,
        model: Option<String>,
        routing: Option<Routing>,
        service_tier: Option<String>,
        identity_arn: Option<String>,
        principal: Option<String>,
        session_name: Option<String>,
        caller: Option<String>,
        caller_source: Option<CallerSource>,
        team: Option<String>,
        prompt: Option<String>,
        prompt_version: Option<String>,
        request_metadata: BTreeMap<String, String>,
        system_hash: Option<String>,
        input_hash: Option<String>,
        input_tokens: Option<i64>,
        output_tokens: Option<i64>,
        cache_read_tokens: Option<i64>,
        cache_write_tokens: Option<i64>,
        cache_write_1h_tokens: Option<i64>,
        cost_usd: Option<Decimal>,
        guardrail_cost_usd: Option<Decimal>,
        list_cost_usd: Option<Decimal>,
        cache_savings_usd: Option<Decimal>,
        billing_units: BTreeMap<String, i64>,
        performance_config: Option<String>,
        response_model: Option<String>,
        price_version: Option<String>,
        cost_status: CostStatus,
        cost_note: Option<String>,
        latency_ms: Option<i64>,
        first_byte_ms: Option<i64>,
        outcome: Outcome,
        error_code: Option<String>,
        stop_reason: Option<String>,
        response_chars: Option<i64>,
        verdict: Option<VerdictKind>,
        failed_checks: Option<Vec<String>>,
        skip_reason: Option<SkipReason>,
        source: String,
        missing_fields: Option<Vec<String>>,
        message_count: Option<i64>,
        tool_count: Option<i64>,
        attachment_count: Option<i64>,
        system_chars: Option<i64>,
        max_tokens: Option<i64>,
        temperature: Option<f64>,
        conversation_hash: Option<String>,
        template_hash: Option<String>,
        template_parts: Option<String>,
        refused: Option<bool>,
        language: Option<String>,
        tools_called: Option<Vec<String>>,
        answer_form: Option<String>,
        opening_hash: Option<String>,
        answer_fields: Option<String>,
        contract_hash: Option<String>,
        forgotten: bool,
        request_settings: Option<String>,
        tool_definitions: Option<String>,
        system_traits: Option<String>,
        user_chars: Option<i64>,
        user_traits: Option<String>,
        tool_results: Option<i64>,
        tool_errors: Option<i64>,
        result_chars: Option<i64>,
        result_traits: Option<String>,
        answer_traits: Option<String>,
        argument_chars: Option<i64>,
        argument_traits: Option<String>,
        abstained: Option<bool>,
        question_overlap: Option<f64>,
        unsourced_numbers: Option<i64>,
        invalid_tool_calls: Option<i64>,
        repeated_tool_calls: Option<i64>,
        possible_prompts: Option<Vec<String>>,
        messages_hash: Option<String>,
        history_hash: Option<String>,
        exchange_hash: Option<String>,
        previous_exchange_hash: Option<String>,
        tools_hash: Option<String>,
        tool_calls_hash: Option<String>,
    }}};
}

macro_rules! define_row {
    ({ $($field:ident: $kind:ty,)* }) => { pastey::paste! {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Row {
            $(pub $field: $kind,)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Column {
            $([<$field:camel>],)*
        }

        impl Column {
            pub const ALL: &[Self] = &[$(Self::[<$field:camel>],)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::[<$field:camel>] => stringify!($field),)*
                }
            }

            pub const fn kind(self) -> Kind {
                match self {
                    $(Self::[<$field:camel>] => <$kind as Cell>::KIND,)*
                }
            }
        }

        impl Row {
            pub fn get(&self, column: Column) -> Value<'_> {
                match column {
                    $(Column::[<$field:camel>] => self.$field.value(),)*
                }
            }
        }
    }};
}

invocation_columns!(define_row);

impl std::str::FromStr for Column {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        Self::ALL.iter().copied().find(|column| column.name().eq_ignore_ascii_case(name)).ok_or(())
    }
}

impl Row {
    pub fn rough_cost_usd(&self) -> Option<f64> {
        self.cost_usd.map(rough)
    }

    pub fn is_checked(&self) -> bool {
        matches!(self.verdict, Some(VerdictKind::Pass | VerdictKind::Fail))
    }
}
