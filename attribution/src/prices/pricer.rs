//! Finds the model behind a call and its price, and applies a project's own rates and discounts.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_model::{CostStatus, MONEY_SCALE, ModelId, Routing, Row, day_of, units};
use twox_hash::XxHash3_64;
use wildmatch::WildMatch;

use super::charge::{self, Assumptions};
use super::note::{Lack, Note};
use super::quote::Quote;
use super::refusal::EarlyRefusal;
use super::table::{BATCH, GUARDRAILS, LATENCY_OPTIMIZED, Price, PriceTable, STANDARD, Scope, TOOLS, covers};

/// Stands in for a record that names no region.
pub(super) const DEFAULT_REGION: &str = "us-east-1";
/// One dollar more than the `cost_usd` column holds.
const MAX_COST: i64 = 1_000_000_000_000;

/// Replaces the list's rates that it names, for the calls that it matches.
#[derive(Clone, Debug, Default)]
pub struct Override {
    /// A model, or an ARN as it is logged.
    pub model: String,
    pub scope: Option<Scope>,
    /// Each a region, or the start of several and `*`. Empty for all.
    pub regions: Vec<String>,
    pub tier: Option<String>,
    pub from: Option<Date>,
    pub price: Price,
}

#[derive(Clone, Debug)]
pub struct Discount {
    pub models: WildMatch,
    pub from: Option<Date>,
    /// The share taken off, from 0 to 1.
    pub off: Decimal,
}

/// What a project adds to the price table.
#[derive(Clone, Default)]
pub struct Terms {
    /// Opaque ids, and the model id that each stands for.
    pub models: BTreeMap<String, String>,
    pub overrides: Vec<Override>,
    pub discounts: Vec<Discount>,
}

#[derive(Clone)]
pub struct Pricer {
    table: PriceTable,
    terms: Terms,
    version: String,
}

/// What a call is billed as.
struct Billed<'a> {
    model: Option<&'a str>,
    routing: Option<Routing>,
    /// Why the price table does not apply.
    obstacle: Option<(Lack, &'static str)>,
    assumption: Option<&'static str>,
}

impl Pricer {
    pub fn new(table: PriceTable) -> Self {
        Self { version: table.as_of.to_string(), table, terms: Terms::default() }
    }

    pub fn set_terms(&mut self, terms: Terms) {
        self.version = self.table.as_of.to_string();
        if !terms.overrides.is_empty() || !terms.discounts.is_empty() {
            let discounts: Vec<_> =
                terms.discounts.iter().map(|term| (term.models.to_string(), term.from, term.off)).collect();
            let fingerprint = XxHash3_64::oneshot(format!("{:?}{discounts:?}", terms.overrides).as_bytes());
            self.version = format!("{}+{:08x}", self.table.as_of, fingerprint as u32);
        }
        self.terms = terms;
    }

    pub fn table(&self) -> &PriceTable {
        &self.table
    }

    /// The model id that the project gives for an opaque one. It may name a prompt without its
    /// version, or give only the last part of an ARN.
    pub fn mapped(&self, logged: &str) -> Option<&str> {
        if self.terms.models.is_empty() {
            return None;
        }
        let is_prompt = matches!(ModelId::parse(logged), ModelId::Prompt { version: Some(_), .. });
        let unversioned = logged.rsplit_once(':').filter(|_| is_prompt).map(|(prompt, _)| prompt);
        let names = [Some(logged), unversioned, logged.rsplit_once('/').map(|(_, id)| id)];
        names.into_iter().flatten().find_map(|name| self.terms.models.get(name)).map(String::as_str)
    }

    /// Sets the model and cost columns. Reads only logged ones, so it gives the same result on a stored row.
    /// `resolved` is what Bedrock says an opaque id stands for; the project's own word on that comes first.
    /// Returns the parts of `cost_note`.
    pub fn price(&self, row: &mut Row, resolved: Option<&str>) -> Vec<Note> {
        let billed = self.resolve(row, resolved);
        let (day, region) = (day_of(row.started_at), row.region.as_deref().unwrap_or(DEFAULT_REGION));
        let mut assumed = Assumptions::new();
        let quote_for = |name| self.lookup(&[name], Scope::Regional, region, STANDARD, day);
        let guardrail = charge::guardrail_charge(row, || quote_for(GUARDRAILS), &mut assumed);
        let refusal = EarlyRefusal::of(row, billed.model);
        if refusal == Some(EarlyRefusal::Disputed) {
            assumed.push(
                Lack::Other.noted(
                    "the full charge for a refusal that Anthropic says is billed, and AWS says is not",
                ),
            );
        }
        let model = if charge::never_reached_model(row) || refusal == Some(EarlyRefusal::Free) {
            Ok((Decimal::ZERO, Some(Decimal::ZERO)))
        } else {
            self.model_quote(row, &billed, region, day, &mut assumed).and_then(|quote| {
                let tools = charge::tool_charge(row, || quote_for(TOOLS), &mut assumed)?;
                let model =
                    quote.charge(&mut assumed, |price, assumed| charge::model_charge(row, price, assumed))?;
                Ok((model + tools, charge::cache_savings(row, &quote.price)))
            })
        };
        let discounted = |amount: Decimal, model: &str| match self.discount(model, day) {
            off if off.is_zero() => amount.round_dp(MONEY_SCALE),
            off => (amount * (Decimal::ONE - off)).round_dp(MONEY_SCALE),
        };
        let storable = |amount: &Decimal| amount.abs() < MAX_COST.into();

        let guardrail_cost =
            guardrail.clone().ok().flatten().filter(storable).map(|amount| discounted(amount, GUARDRAILS));
        let savings = model.as_ref().ok().and_then(|(_, savings)| *savings).filter(storable);
        let savings = savings.map(|amount| discounted(amount, billed.model.unwrap_or_default()));
        let costs = model.and_then(|(model, _)| {
            let list = model.round_dp(MONEY_SCALE) + guardrail?.unwrap_or_default().round_dp(MONEY_SCALE);
            let net =
                discounted(model, billed.model.unwrap_or_default()) + guardrail_cost.unwrap_or_default();
            if storable(&list) {
                Ok((net, list))
            } else {
                Err(Lack::Other.noted("the cost is too large to be real"))
            }
        });
        let lacks_guardrail =
            row.billing_units.contains_key(units::GUARDRAIL_UNTRACED) && guardrail_cost.is_none();
        assumed.extend(lacks_guardrail.then(|| {
            Lack::GuardrailTrace
                .noted("no charge for the guardrail, whose units are logged only when its trace is on")
        }));
        let (status, notes) = match &costs {
            Ok(_) if assumed.is_empty() => (CostStatus::Priced, assumed),
            Ok(_) => (CostStatus::Assumed, assumed),
            Err(reason) => (CostStatus::Unpriced, vec![reason.clone()]),
        };
        (row.model, row.routing) = (billed.model.map(String::from), billed.routing);
        (row.cost_usd, row.list_cost_usd) = costs.ok().unzip();
        row.guardrail_cost_usd = guardrail_cost;
        row.cache_savings_usd = savings;
        row.cost_status = status;
        row.cost_note =
            (!notes.is_empty()).then(|| notes.iter().map(|note| &*note.text).collect::<Vec<_>>().join("; "));
        row.price_version = Some(self.version.clone());
        notes
    }

    fn resolve<'a>(&'a self, row: &'a Row, resolved: Option<&'a str>) -> Billed<'a> {
        let unknown = |lack, text| Billed {
            model: None,
            routing: None,
            obstacle: Some((lack, text)),
            assumption: None,
        };
        let foundation = |id: Option<&'a str>| {
            let ModelId::Foundation { model, routing, .. } = ModelId::parse(id?) else { return None };
            Some(Billed { model: Some(model), routing: Some(routing), obstacle: None, assumption: None })
        };
        let Some(logged) = row.model_id.as_deref() else {
            return unknown(Lack::Other, "the record has no modelId");
        };
        // A prompt may stand for a profile, which stands for a model.
        let mapped = self.mapped(logged).map(|target| self.mapped(target).unwrap_or(target)).or(resolved);
        let (mapped, answered) = (foundation(mapped), foundation(row.response_model.as_deref()));
        match ModelId::parse(logged) {
            ModelId::Capacity => Billed {
                model: mapped.and_then(|billed| billed.model),
                ..unknown(Lack::RateByCall, "provisioned and hosted models are billed by time, not by the call")
            },
            ModelId::Router => answered.or(mapped).unwrap_or(unknown(Lack::Body, "the response does not say which model the router chose")),
            ModelId::ApplicationProfile => mapped
                .or_else(|| {
                    let model = self.table.only_model_named(answered?.model?)?;
                    let assumption = Some("the regional rate of the model that the response names, as the profile is not mapped");
                    Some(Billed { model: Some(model), routing: None, obstacle: None, assumption })
                })
                .unwrap_or(unknown(Lack::Model, "the application inference profile is not mapped to a model")),
            ModelId::Prompt { .. } => mapped.unwrap_or(unknown(Lack::Model, "the managed prompt is not mapped to a model")),
            ModelId::Foundation { .. } | ModelId::OtherArn => {
                mapped.or(foundation(Some(logged))).unwrap_or(unknown(Lack::Model, "the ARN is not mapped to a model"))
            }
        }
    }

    fn model_quote(
        &self,
        row: &Row,
        billed: &Billed,
        region: &str,
        day: Date,
        assumed: &mut Assumptions,
    ) -> Result<Quote<'_>, Note> {
        let tier = &*tier_of(row);
        let logged = row.model_id.as_deref().unwrap_or_default();
        let names = [logged, billed.model.filter(|_| billed.obstacle.is_none()).unwrap_or(logged)];
        let scope = billed.routing.map_or(Scope::Regional, Scope::from);
        assumed.extend(billed.assumption.map(|text| Lack::Model.noted(text)));
        assumed.extend(
            row.region
                .is_none()
                .then(|| Lack::Other.noted(format!("the rate of {region}, as the log names no region"))),
        );
        let mut price = self.lookup(&names, scope, region, tier, day);
        // A tier that the model does not offer cannot have been served.
        if price.is_err() && row.billing_units.contains_key(units::TIER_UNCONFIRMED) {
            price = self.lookup(&names, scope, region, STANDARD, day);
        }
        price.map_err(|unlisted| match billed.obstacle {
            Some((lack, text)) => lack.noted(text),
            None if tier == "reserved" => {
                Lack::RateByCall.noted("reserved capacity is billed by the hour, not by the call")
            }
            None => unlisted,
        })
    }

    /// The list price of the last of `names`, under the project's override for any of them.
    pub fn lookup(
        &self,
        names: &[&str],
        scope: Scope,
        region: &str,
        tier: &str,
        day: Date,
    ) -> Result<Quote<'_>, Note> {
        let listed = self.table.find(names.last().unwrap_or(&""), scope, region, tier, day);
        let half = || Ok(self.lookup(names, scope, region, STANDARD, day)?.changed(|price| price.halved()));
        // A batch job mostly costs half, and is taken to cost half of a project's own standard rate too.
        let base = match listed {
            Err(_) if tier == BATCH => half().map(|half| {
                half.doubted(Lack::Rate.noted(format!(
                    "half the standard rate, as the price table has no batch rate for {region}"
                )))
            }),
            Ok(_) if tier == BATCH && self.override_for(names, scope, region, STANDARD, day).is_some() => {
                half()
            }
            Ok(found) => Ok(Quote::of(found, region, tier)),
            Err(text) => Err(Lack::Rate.noted(text)),
        };
        match (base, self.override_for(names, scope, region, tier, day)) {
            (base, None) => base,
            (Ok(base), Some(own)) => Ok(base.changed(|price| price.overlaid(&own.price))),
            (Err(_), Some(own)) => Ok(Quote::stated(own.price.clone())),
        }
    }

    pub fn override_for(
        &self,
        names: &[&str],
        scope: Scope,
        region: &str,
        tier: &str,
        day: Date,
    ) -> Option<&Override> {
        let matching = self.terms.overrides.iter().filter(|own| {
            names.contains(&own.model.as_str())
                && own.scope.is_none_or(|wanted| wanted == scope)
                && (own.regions.is_empty() || own.regions.iter().any(|pattern| covers(pattern, region)))
                && own.tier.as_deref().unwrap_or(STANDARD) == tier
        });
        latest(matching, |own| own.from, day)
    }

    /// The share taken off a model's price.
    pub fn discount(&self, model: &str, day: Date) -> Decimal {
        let matching = self.terms.discounts.iter().filter(|discount| discount.models.matches(model));
        latest(matching, |discount| discount.from, day).map_or(Decimal::ZERO, |discount| discount.off)
    }
}

pub(super) fn tier_of(row: &Row) -> Cow<'static, str> {
    match row.service_tier.as_deref().map(str::to_ascii_lowercase) {
        Some(tier) if !matches!(tier.as_str(), "default" | "auto" | STANDARD) => tier.into(),
        _ if row.performance_config.as_deref() == Some("optimized") => LATENCY_OPTIMIZED.into(),
        _ => STANDARD.into(),
    }
}

/// Of the terms that have begun by `day`, the one that began last; of equals, the first written.
fn latest<'a, T>(
    terms: impl DoubleEndedIterator<Item = &'a T>,
    from: fn(&T) -> Option<Date>,
    day: Date,
) -> Option<&'a T> {
    terms.filter(|term| from(term) <= Some(day)).rev().max_by_key(|term| from(term))
}
