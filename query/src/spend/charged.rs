//! What one call, or a sum of like ones, was charged for each token. Millions of calls are read, so their rates are
//! looked up once, and estimates use floats.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::FixedState;
use rust_decimal::Decimal;
use seismo_attribution::prices::{BATCH, Itemized, Pricer, Tariff};
use seismo_model::{Groups, Routing, Row, TokenKind, rough};
use seismo_tables::Summed;

use super::cache_limits::Limits;

/// Dollars for one token, by [`TokenKind`].
type RoughRates = [Option<f64>; 5];

/// What the calls with one tariff have in common.
pub struct Terms {
    /// The same on every core.
    pub id: u64,
    pub model: String,
    pub tariff: Tariff,
    /// For an ordinary context, and for a long one.
    rates: [RoughRates; 2],
    /// `None` where no cache can be used.
    pub cache_limits: Option<Limits>,
    /// Those of a `global.` profile, if the calls could have used one and did not.
    global: Option<Box<Self>>,
}

#[derive(Clone)]
pub struct KnownTerms<'a> {
    pricer: &'a Pricer,
    known: Groups<(), Option<Arc<Terms>>>,
}

pub struct Charged<'a> {
    pub terms: &'a Arc<Terms>,
    pub items: Itemized<'a>,
    pub cost: Decimal,
    pub summed: Summed,
    /// Its tokens' cost at today's rates. `None` unless those say how its cost divides.
    list_usd: Option<f64>,
    /// Its stored cost, without any guardrail's, over `list_usd`.
    share_paid: f64,
}

impl Terms {
    fn of(row: &Row, tariff: Tariff) -> Self {
        let each_token = |rate: Option<Decimal>| rate.map(|rate| rough(rate) / 1e6);
        Self {
            id: hash_of(Tariff::labels_of(row)),
            model: row.model.clone().or_else(|| row.model_id.clone()).unwrap_or_default(),
            rates: [false, true].map(|is_long| tariff.rates(is_long).map(each_token)),
            cache_limits: row.model.as_deref().and_then(Limits::of).filter(|_| tariff.tier != BATCH),
            tariff,
            global: None,
        }
    }

    fn list_usd(&self, items: &Itemized) -> Option<f64> {
        let used = items.tokens.iter().zip(&self.rates[usize::from(items.is_long_context)]);
        used.filter(|(tokens, _)| **tokens != 0).map(|(tokens, rate)| Some(*tokens as f64 * (*rate)?)).sum()
    }
}

impl<'a> KnownTerms<'a> {
    pub fn new(pricer: &'a Pricer) -> Self {
        Self { pricer, known: Groups::default() }
    }

    /// `cost` is the row's.
    pub fn charged(&mut self, row: &Row, summed: Summed, cost: Decimal) -> Charged<'_> {
        let terms = &*self.known.entry(Tariff::labels_of(row), || ()).get_or_insert_with(|| {
            let could_be_global = matches!(row.routing, Some(Routing::Geo | Routing::Regional));
            let global = || Terms::of(row, self.pricer.tariff_if_routed(row, Routing::Global)).into();
            Arc::new(Terms {
                global: could_be_global.then(global),
                ..Terms::of(row, self.pricer.tariff(row))
            })
        });
        let items = terms.tariff.itemize_at(row, summed.most_context);
        let list_usd = terms.list_usd(&items).filter(|usd| *usd > 0.0 && !items.has_other_units);
        let paid = rough(cost) - row.guardrail_cost_usd.map_or(0.0, rough);
        Charged { terms, items, cost, summed, list_usd, share_paid: list_usd.map_or(0.0, |usd| paid / usd) }
    }
}

impl Charged<'_> {
    /// Whether its cost can be divided among the kinds of token.
    pub fn is_divisible(&self) -> bool {
        self.list_usd.is_some()
    }

    /// Whether only some of its calls have a long context, so that their sum cannot be itemized.
    pub fn crosses_a_band(&self) -> bool {
        let Summed { least_context, most_context, .. } = self.summed;
        let mut all_terms = [&**self.terms].into_iter().chain(self.terms.global.as_deref());
        all_terms.any(|terms| terms.tariff.is_long(least_context) != terms.tariff.is_long(most_context))
    }

    /// A throttled call is free, and counting it would make the others look shorter.
    pub fn is_empty(&self) -> bool {
        self.cost.is_zero() && self.items.tokens == [0; 5]
    }

    /// Dollars for one token, as paid.
    pub fn rate(&self, kind: TokenKind) -> Option<f64> {
        Some(self.terms.rates[usize::from(self.items.is_long_context)][kind as usize]? * self.share_paid)
    }

    /// `None` unless a `global.` profile would have cost less.
    pub fn saved_if_global(&self, row: &Row) -> Option<f64> {
        let global = self.terms.global.as_ref()?;
        let saved =
            self.list_usd? - global.list_usd(&global.tariff.itemize_at(row, self.summed.most_context))?;
        (saved > 0.0).then_some(saved * self.share_paid)
    }
}

pub fn hash_of(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
