//! The cost of calls as the sum of its parts: each kind of token, and the rest.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_attribution::prices::Itemized;
use seismo_model::{MONEY_SCALE, Row, TokenKind};
use serde::Serialize;

use super::charged::{Charged, Terms};

/// Whose spend is explained.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Spender {
    pub caller: Option<String>,
    pub prompt: Option<String>,
}

impl Spender {
    pub(super) fn of(row: &Row) -> Self {
        Self { caller: row.caller.clone(), prompt: row.prompt.clone() }
    }
}

impl fmt::Display for Spender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.caller.as_deref().unwrap_or("(no caller)"))?;
        self.prompt.iter().try_for_each(|prompt| write!(f, "/{prompt}"))
    }
}

/// The kinds of token that make up a call's input.
pub const INPUT_KINDS: [TokenKind; 4] =
    [TokenKind::Input, TokenKind::CacheRead, TokenKind::CacheWrite, TokenKind::CacheWrite1h];

/// Calls that were charged at the same rates.
#[derive(Clone)]
pub struct Alike {
    pub terms: Arc<Terms>,
    is_long_context: bool,
    is_divisible: bool,
    calls: i64,
    tokens: [i64; 5],
    usd: Decimal,
    guardrail_usd: Decimal,
}

impl Alike {
    /// Equal for calls that are alike.
    pub fn key(call: &Charged) -> (u64, bool, bool) {
        (call.terms.id, call.items.is_long_context, call.is_divisible())
    }

    /// With no calls yet.
    pub fn to(call: &Charged) -> Self {
        let (_, is_long_context, is_divisible) = Self::key(call);
        let (calls, tokens, usd, guardrail_usd) = Default::default();
        Self { terms: call.terms.clone(), is_long_context, is_divisible, calls, tokens, usd, guardrail_usd }
    }

    pub fn add(&mut self, row: &Row, call: &Charged) {
        self.calls += call.summed.calls;
        self.tokens.iter_mut().zip(call.items.tokens).for_each(|(sum, tokens)| *sum += tokens);
        self.usd += call.cost;
        row.guardrail_cost_usd.into_iter().for_each(|usd| self.guardrail_usd += usd);
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.tokens.iter_mut().zip(other.tokens).for_each(|(sum, tokens)| *sum += tokens);
        self.usd += other.usd;
        self.guardrail_usd += other.guardrail_usd;
    }
}

/// The lists are by [`TokenKind`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts {
    pub calls: i64,
    pub tokens: [i64; 5],
    pub token_usd: [Decimal; 5],
    /// The sum of the calls' rates for one token, whether or not they had any of that kind.
    rates: [Decimal; 5],
    /// Guardrails, images and queries.
    pub other_usd: Decimal,
}

impl Parts {
    /// The stored cost is the truth. Today's rates only say how it divides among the kinds of token.
    pub fn of(calls: &Alike) -> Self {
        let Alike { tokens, is_long_context, .. } = *calls;
        let items = Itemized { tariff: &calls.terms.tariff, tokens, is_long_context, has_other_units: false };
        let mut parts = Self { calls: calls.calls, tokens, ..Self::default() };
        if let Some(list_usd) = items.usd().filter(|_| calls.is_divisible) {
            let paid = calls.usd - calls.guardrail_usd;
            let as_paid = |usd: Decimal| match paid == list_usd {
                true => usd,
                false => (usd * ratio(paid, list_usd)).round_dp(MONEY_SCALE),
            };
            // A model with no cache charges for such tokens as for any input.
            let rate = |kind| {
                items.usd_for(kind, calls.calls).or_else(|| items.usd_for(TokenKind::Input, calls.calls))
            };
            parts.rates = TokenKind::ALL.map(|kind| as_paid(rate(kind).unwrap_or_default()));
            parts.token_usd = TokenKind::ALL
                .map(|kind| as_paid(items.usd_for(kind, items.count(kind)).unwrap_or_default()));
            let rounding = paid - parts.usd();
            parts.token_usd.iter_mut().max().into_iter().for_each(|largest| *largest += rounding);
        }
        parts.other_usd = calls.usd - parts.usd();
        parts
    }

    pub fn usd(&self) -> Decimal {
        self.token_usd.iter().sum::<Decimal>() + self.other_usd
    }

    pub fn count(&self, kind: TokenKind) -> i64 {
        self.tokens[kind as usize]
    }

    /// Cached or not.
    pub fn input_tokens(&self) -> i64 {
        INPUT_KINDS.into_iter().map(|kind| self.count(kind)).sum()
    }

    pub fn written_tokens(&self) -> i64 {
        self.count(TokenKind::CacheWrite) + self.count(TokenKind::CacheWrite1h)
    }

    pub fn per_call(&self, amount: impl Into<Decimal>) -> Decimal {
        ratio(amount.into(), self.calls.into())
    }

    /// What a token of that kind cost, or would have.
    pub fn rate(&self, kind: TokenKind) -> Decimal {
        let paid = self.token_usd[kind as usize].checked_div(self.count(kind).into());
        paid.unwrap_or_else(|| self.per_call(self.rates[kind as usize]))
    }
}

impl AddAssign for Parts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        for kind in 0..TokenKind::ALL.len() {
            self.tokens[kind] += other.tokens[kind];
            self.token_usd[kind] += other.token_usd[kind];
            self.rates[kind] += other.rates[kind];
        }
        self.other_usd += other.other_usd;
    }
}

/// Zero where there is nothing to divide by.
pub fn ratio(part: Decimal, whole: Decimal) -> Decimal {
    part.checked_div(whole).unwrap_or_default()
}
