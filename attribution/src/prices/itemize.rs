//! Splits a stored call's charge by kind of token, at today's rates before discounts.

use std::hash::Hash;

use rust_decimal::Decimal;
use seismo_model::{Column, ModelId, Routing, Row, TokenKind, day_of, units};

use super::charge::billed_context;
use super::pricer::{DEFAULT_REGION, Pricer, tier_of};
use super::refusal::is_free_refusal;
use super::table::{GUARDRAILS, Price, Rates, STANDARD, Scope};

/// How the calls of one model, routing, region, tier and day are charged.
pub struct Tariff {
    price: Option<Price>,
    pub scope: Scope,
    pub tier: String,
    is_capacity: bool,
}

#[derive(Clone, Copy)]
pub struct Itemized<'a> {
    pub tariff: &'a Tariff,
    /// By [`TokenKind`]. All zero where the call is not billed by the token.
    pub tokens: [i64; 5],
    pub is_long_context: bool,
    /// Whether images, queries or hours are billed, in place of the tokens or beside them.
    pub has_other_units: bool,
}

impl Itemized<'_> {
    /// The columns that [`Pricer::tariff`] and [`Tariff::itemize`] read.
    pub const COLUMNS: &'static [Column] = &[
        Column::Region,
        Column::ModelId,
        Column::Model,
        Column::Routing,
        Column::ServiceTier,
        Column::PerformanceConfig,
        Column::BillingUnits,
        Column::StopReason,
        Column::ResponseChars,
        Column::InputTokens,
        Column::OutputTokens,
        Column::CacheReadTokens,
        Column::CacheWriteTokens,
        Column::CacheWrite1hTokens,
        Column::GuardrailCostUsd,
    ];

    pub fn count(&self, kind: TokenKind) -> i64 {
        self.tokens[kind as usize]
    }

    /// All input, cached or not.
    pub fn context(&self) -> i64 {
        self.tokens.iter().sum::<i64>() - self.count(TokenKind::Output)
    }

    /// What so many tokens of one kind cost.
    pub fn usd_for(&self, kind: TokenKind, count: i64) -> Option<Decimal> {
        match count {
            0 => Some(Decimal::ZERO),
            _ => Some(self.tariff.rates(self.is_long_context)[kind as usize]? * Decimal::new(count, 6)),
        }
    }

    /// What all of the call's tokens cost.
    pub fn usd(&self) -> Option<Decimal> {
        TokenKind::ALL.into_iter().map(|kind| self.usd_for(kind, self.count(kind))).sum()
    }
}

impl Tariff {
    /// Calls with equal labels have one tariff.
    pub fn labels_of(row: &Row) -> impl Hash {
        let texts = [&row.model_id, &row.model, &row.region, &row.service_tier, &row.performance_config];
        let day = row.started_at.as_second().div_euclid(86_400);
        (texts, row.routing, day, row.billing_units.contains_key(units::TIER_UNCONFIRMED))
    }

    /// All `None` if the model has no price.
    pub fn rates(&self, is_long_context: bool) -> &Rates {
        let Some(price) = &self.price else { return &[None; 5] };
        price.long.as_ref().filter(|_| is_long_context).map_or(&price.rates, |band| &band.rates)
    }

    pub fn is_long(&self, context: i64) -> bool {
        self.price.as_ref().and_then(|price| price.long.as_ref()).is_some_and(|band| context > band.above)
    }

    pub fn itemize(&self, row: &Row) -> Itemized<'_> {
        self.itemize_at(row, billed_context(row))
    }

    /// The row may be the sum of several calls, if `context` puts it in the band of each.
    pub fn itemize_at(&self, row: &Row, context: i64) -> Itemized<'_> {
        let price = self.price.as_ref();
        let has_other_units = self.is_capacity
            || row.billing_units.contains_key(units::WEB_GROUNDING)
            || price.is_some_and(|price| !price.units.is_empty());
        let input = row.input_tokens.unwrap_or(0);
        let reads = row.cache_read_tokens.unwrap_or(0);
        let writes = row.cache_write_tokens.unwrap_or(0);
        let is_long_context = self.is_long(context);
        let has_rate = |kind: TokenKind| self.rates(is_long_context)[kind as usize].is_some();
        // A model with one write rate has one lifetime, whatever a request asks for.
        let has_hourly_cache = price.is_none() || has_rate(TokenKind::CacheWrite1h);
        let hourly = row.cache_write_1h_tokens.filter(|_| has_hourly_cache).unwrap_or(0);
        let tokens =
            if is_free_refusal(row) || self.is_capacity || (has_other_units && !has_rate(TokenKind::Input)) {
                [0; 5]
            } else {
                [input, row.output_tokens.unwrap_or(0), reads, writes - hourly, hourly]
            };
        Itemized { tariff: self, tokens, is_long_context, has_other_units }
    }
}

impl Pricer {
    pub fn tariff(&self, row: &Row) -> Tariff {
        self.tariff_if_routed(row, row.routing.unwrap_or(Routing::Regional))
    }

    pub fn tariff_if_routed(&self, row: &Row, routing: Routing) -> Tariff {
        let logged = row.model_id.as_deref().unwrap_or_default();
        let mut tier = tier_of(row).into_owned();
        let is_capacity = ModelId::parse(logged) == ModelId::Capacity || tier == "reserved";
        let scope = Scope::from(routing);
        let names = [logged, row.model.as_deref().unwrap_or(logged)];
        let region = row.region.as_deref().unwrap_or(DEFAULT_REGION);
        let lookup = |tier: &str| self.lookup(&names, scope, region, tier, day_of(row.started_at)).ok();
        let mut price = lookup(&tier);
        if price.is_none() && row.billing_units.contains_key(units::TIER_UNCONFIRMED) {
            tier = STANDARD.to_owned();
            price = lookup(&tier);
        }
        Tariff { price: price.map(|quote| quote.price.into_owned()), scope, tier, is_capacity }
    }

    /// The guardrail's part of `list_cost_usd`. Only its part of `cost_usd` is stored.
    pub fn guardrail_list_usd(&self, row: &Row) -> Decimal {
        let Some(paid) = row.guardrail_cost_usd else { return Decimal::ZERO };
        let share_paid = Decimal::ONE - self.discount(GUARDRAILS, day_of(row.started_at));
        paid.checked_div(share_paid).unwrap_or(paid).round_dp(seismo_model::MONEY_SCALE)
    }
}
