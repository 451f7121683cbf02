//! Turns the rates that the bill shows into entries for `prices.overrides`.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_attribution::prices::{Price, Pricer, Rates, STANDARD, Scope};
use seismo_model::TokenKind;

use super::usage::{Sku, Slot, Usage};

const SIGNIFICANT_DIGITS: u32 = 6;

/// Equal but for the bill's rounding: within a millionth of a dollar, or one part in ten thousand.
pub fn is_same_charge(billed_usd: Decimal, logged_usd: Decimal) -> bool {
    (billed_usd - logged_usd).abs() <= Decimal::new(1, 6).max(logged_usd.abs() * Decimal::new(1, 4))
}

/// What one override can be narrowed to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    model: String,
    region: String,
    scope: Scope,
    tier: String,
}

/// A kind of token, and whether it is in the long-context band.
type Rate = (bool, TokenKind);

/// The billed usage of offers that were also logged, by day.
#[derive(Default)]
pub struct BilledRates(BTreeMap<Offer, BTreeMap<(Date, Rate), Usage>>);

/// Rates that hold from a day on.
struct Step {
    from: Date,
    rates: BTreeMap<Rate, Decimal>,
}

impl BilledRates {
    /// An override cannot tell accounts apart, so the largest user's rate counts.
    pub fn note(&mut self, slot: &Slot, sku: &Sku, billed: Usage) {
        let (Some(model), Some(region)) = (slot.model.clone(), slot.place.region.clone()) else { return };
        let offer = Offer { model, region, scope: sku.scope, tier: sku.tier.clone() };
        let largest = self
            .0
            .entry(offer)
            .or_default()
            .entry((slot.period, (sku.is_long_context, sku.kind)))
            .or_default();
        if billed.tokens > largest.tokens {
            *largest = billed;
        }
    }

    pub fn overrides(&self, pricer: &Pricer) -> Vec<String> {
        let mut entries = Vec::new();
        for (offer, usage) in &self.0 {
            entries.extend(offer.steps(usage, pricer).iter().map(|step| offer.entry(step, pricer)));
        }
        entries
    }
}

impl Offer {
    fn price(&self, day: Date, pricer: &Pricer) -> Option<Price> {
        let found = pricer.lookup(&[&self.model], self.scope, &self.region, &self.tier, day);
        found.ok().map(|quote| quote.price.into_owned())
    }

    /// A new step begins where the bill contradicts a rate that it showed earlier.
    fn steps(&self, usage: &BTreeMap<(Date, Rate), Usage>, pricer: &Pricer) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        let mut last_seen: BTreeMap<Rate, Date> = BTreeMap::new();
        for (&(day, rate), billed) in usage.iter().filter(|(_, billed)| billed.tokens > Decimal::ZERO) {
            let millions = billed.tokens / Decimal::from(1_000_000);
            let adopted = steps.last().and_then(|step| step.rates.get(&rate).copied());
            let current =
                adopted.or_else(|| *rates_of(&self.price(day, pricer)?, rate.0)?.get(rate.1 as usize)?);
            let seen_before = last_seen.insert(rate, day);
            if current
                .and_then(|current| current.checked_mul(millions))
                .is_some_and(|usd| is_same_charge(billed.usd, usd))
            {
                continue;
            }
            let Some(shown) = (billed.usd / millions)
                .round_sf(SIGNIFICANT_DIGITS)
                .filter(|shown| !shown.is_sign_negative())
            else {
                continue;
            };
            match steps.last_mut() {
                Some(step) if seen_before < Some(step.from) => drop(step.rates.insert(rate, shown)),
                earlier => {
                    let mut rates = earlier.map(|step| step.rates.clone()).unwrap_or_default();
                    rates.insert(rate, shown);
                    steps.push(Step { from: day, rates });
                }
            }
        }
        steps
    }

    fn entry(&self, step: &Step, pricer: &Pricer) -> String {
        // Only one override applies to a call, so this one carries over the rates of any that it supersedes.
        let superseded = pricer.override_for(&[&self.model], self.scope, &self.region, &self.tier, step.from);
        let words = |is_long: bool| -> Vec<String> {
            let kept = superseded.and_then(|old| rates_of(&old.price, is_long)).unwrap_or_default();
            let rate_of = |kind: TokenKind| step.rates.get(&(is_long, kind)).copied().or(kept[kind as usize]);
            // A model that the table lacks needs an output rate, which an embedding model has no line for.
            let is_needed =
                |kind| !is_long && kind == TokenKind::Output && !pricer.table().has_model(&self.model);
            let rates = TokenKind::ALL
                .map(|kind| Some((kind, rate_of(kind).or(is_needed(kind).then_some(Decimal::ZERO))?)));
            rates
                .into_iter()
                .flatten()
                .map(|(kind, rate)| format!("{}: {}", <&str>::from(kind), rate.normalize()))
                .collect()
        };
        // JSON's strings are YAML's too.
        let mut parts = vec![
            format!("model: {}", serde_json::Value::from(self.model.as_str())),
            format!("routing: {}", <&str>::from(self.scope)),
            format!("region: {}", serde_json::Value::from(self.region.as_str())),
        ];
        parts.extend((self.tier != STANDARD).then(|| format!("tier: {}", self.tier)));
        parts.push(format!("from: {}", step.from));
        parts.extend(words(false));
        let long = words(true);
        if let Some(band) =
            self.price(step.from, pricer).and_then(|price| price.long).filter(|_| !long.is_empty())
        {
            parts.push(format!("long_context: {{above: {}, {}}}", band.above, long.join(", ")));
        }
        format!("{{{}}}", parts.join(", "))
    }
}

fn rates_of(price: &Price, is_long: bool) -> Option<Rates> {
    if is_long { price.long.as_ref().map(|band| band.rates) } else { Some(price.rates) }
}
