//! List prices by model, routing, source region, service tier and date.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_model::Routing;

pub const STANDARD: &str = "standard";
pub const BATCH: &str = "batch";
/// The row that holds guardrail rates, in place of a model.
pub const GUARDRAILS: &str = "guardrails";
/// The row that holds the rates of tools that a model runs itself.
pub(super) const TOOLS: &str = "tools";
pub(super) const LATENCY_OPTIMIZED: &str = "latency-optimized";
pub(super) const ANY_REGION: &str = "*";
pub const TOKEN_KINDS: [&str; 5] = ["input", "output", "cache_read", "cache_write", "cache_write_1h"];
/// The regions for which a list that names none gives its rates. Elsewhere those rates only stand in.
const MAIN_REGIONS: [&str; 3] = ["us-east-1", "us-east-2", "us-west-2"];
/// Partitions with price lists of their own, which no commercial rate stands in for.
const SEPARATE_PARTITIONS: [&str; 4] = ["us-gov-", "us-iso", "cn-", "eusc-"];

/// Dollars for a million tokens, in the order of [`TOKEN_KINDS`]. `None` is unlisted, not free.
pub type Rates = [Option<Decimal>; 5];

/// The rates for the whole of a call whose input, cached or not, is above a number of tokens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Band {
    pub above: i64,
    pub rates: Rates,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price {
    pub rates: Rates,
    pub long: Option<Band>,
    /// Dollars for one of whatever else is billed.
    pub units: BTreeMap<String, Decimal>,
}

impl Price {
    /// The rates for input and output, which the others follow.
    pub fn base(&self) -> &[Option<Decimal>] {
        &self.rates[..2]
    }

    fn lacks_a_rate_of(&self, other: &Self) -> bool {
        let lacks = |own: &Rates, others: &Rates| {
            own.iter().zip(others).any(|(own, other)| own.is_none() && other.is_some())
        };
        let own_long = self.long.as_ref().map(|band| band.rates).unwrap_or_default();
        lacks(&self.rates, &other.rates)
            || other.long.as_ref().is_some_and(|band| lacks(&own_long, &band.rates))
            || other.units.keys().any(|unit| !self.units.contains_key(unit))
    }

    /// Each rate that `own` has replaces this price's.
    pub(super) fn overlaid(mut self, own: &Self) -> Self {
        let overlay = |rates: &mut Rates, own: &Rates| {
            rates.iter_mut().zip(own).for_each(|(rate, own)| *rate = own.or(*rate));
        };
        overlay(&mut self.rates, &own.rates);
        if let Some(band) = &own.long {
            let long = self.long.get_or_insert(Band { above: band.above, rates: Rates::default() });
            long.above = band.above;
            overlay(&mut long.rates, &band.rates);
        }
        self.units.extend(own.units.clone());
        self
    }

    /// LiteLLM's list, and a table that was imported from it, lack some units that AWS bills.
    pub(super) fn keep_units_of(&mut self, earlier: Option<&Self>) {
        for (unit, rate) in earlier.into_iter().flat_map(|price| &price.units) {
            self.units.entry(unit.clone()).or_insert(*rate);
        }
    }

    pub(super) fn halved(&self) -> Self {
        let half = |rate: Decimal| rate / Decimal::TWO;
        let halves = |rates: Rates| rates.map(|rate| rate.map(half));
        Self {
            rates: halves(self.rates),
            long: self.long.as_ref().map(|band| Band { above: band.above, rates: halves(band.rates) }),
            units: self.units.iter().map(|(unit, rate)| (unit.clone(), half(*rate))).collect(),
        }
    }

    /// With its token rates changed as `to` differs from `from`. Cache rates follow input.
    fn scaled(&self, from: &Rates, to: &Rates) -> Self {
        let scale = |rates: &Rates| -> Rates {
            std::array::from_fn(|kind| {
                let anchor = usize::from(kind == 1);
                let scaled = || (rates[kind]? * to[anchor]?).checked_div(from[anchor]?);
                scaled().map(|rate| rate.round_dp(9).normalize()).or(rates[kind])
            })
        };
        Self {
            rates: scale(&self.rates),
            long: self.long.as_ref().map(|band| Band { above: band.above, rates: scale(&band.rates) }),
            units: self.units.clone(),
        }
    }
}

/// Geo profiles and in-region calls cost the same, so the table knows two kinds of routing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Scope {
    Global,
    Regional,
}

impl From<Routing> for Scope {
    fn from(routing: Routing) -> Self {
        if routing == Routing::Global { Self::Global } else { Self::Regional }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    pub scope: Scope,
    /// A region, or the start of several and `*`.
    pub region: String,
    pub tier: String,
}

impl Offer {
    pub(super) fn is_listed_for(&self, region: &str) -> bool {
        self.region == region || (self.region == ANY_REGION && MAIN_REGIONS.contains(&region))
    }
}

/// Each price with the day from which it holds. The earliest also holds for every call before it.
/// The regions of one row share their price, which keeps the table small.
pub(super) type DatedPrices = BTreeMap<Option<Date>, Arc<Price>>;
pub(super) type Offers = BTreeMap<Offer, DatedPrices>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceTable {
    /// When the rates were last refreshed.
    pub as_of: Date,
    pub(super) models: BTreeMap<String, Offers>,
    /// The day on which AWS stops serving a model, where one has been announced.
    pub(super) ends_of_life: BTreeMap<String, Date>,
}

pub struct Found<'a> {
    pub offer: &'a Offer,
    pub from: Option<Date>,
    pub price: Cow<'a, Price>,
    /// The part of `price` that a list gives for the region. `None` if all of it is another region's, or is worked out from one.
    pub listed: Option<&'a Price>,
}

impl PriceTable {
    pub fn shipped() -> Self {
        Self::from_csv(include_str!("../../bedrock-prices.csv")).expect("a test reads the shipped table")
    }

    /// Where both tables price an offer from the same day, `other` wins.
    pub fn merge(&mut self, other: Self) {
        self.as_of = self.as_of.max(other.as_of);
        self.ends_of_life.extend(other.ends_of_life);
        for (model, offers) in other.models {
            let known = self.models.entry(model).or_default();
            // A region that has had just the prices of a pattern which covers it is assumed to change with it.
            let leader = |(offer, history): (&Offer, &DatedPrices)| {
                let (pattern, _) = covering(&offers, offer.scope, &offer.region, &offer.tier).next()?;
                let before = known.get(pattern).filter(|before| has_same_bases(before, history))?;
                Some((offer.clone(), pattern.clone(), before.clone()))
            };
            let unnamed = known.iter().filter(|(offer, _)| !offers.contains_key(offer));
            let followers: Vec<_> = unnamed.filter_map(leader).collect();
            for (offer, history) in offers {
                let own = known.entry(offer).or_default();
                for (from, mut price) in history {
                    Arc::make_mut(&mut price).keep_units_of(own.get(&from).map(Arc::as_ref));
                    own.insert(from, price);
                }
            }
            for (offer, pattern, before) in followers {
                let changed = known[&pattern].iter().find(|(from, price)| before.get(from) != Some(price));
                if let Some((from, own)) = changed.map(|(from, _)| *from).zip(known.get_mut(&offer)) {
                    own.split_off(&from);
                    own.insert(from, Arc::default());
                }
            }
        }
    }

    pub fn end_of_life(&self, model: &str) -> Option<Date> {
        self.ends_of_life.get(model).copied()
    }

    /// Those that are sold in the most ways come first. Of two ids for one name, that is the usual one.
    pub fn models_by_offers(&self) -> Vec<&str> {
        let mut models: Vec<&str> = self.models().collect();
        models.sort_by_key(|model| std::cmp::Reverse(self.models[*model].len()));
        models
    }

    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.models.keys().map(String::as_str)
    }

    pub fn has_model(&self, model: &str) -> bool {
        self.models.contains_key(model)
    }

    /// Every price of a model, with the day from which it holds.
    pub fn listing(&self, model: &str) -> impl Iterator<Item = (&Offer, Option<Date>, &Price)> {
        let offers = self.models.get(model).into_iter().flatten();
        offers.flat_map(|(offer, history)| history.iter().map(move |(from, price)| (offer, *from, &**price)))
    }

    /// The error says what the table lacks. A relative's rate never stands in for a model's own.
    pub fn find(
        &self,
        model: &str,
        scope: Scope,
        region: &str,
        tier: &str,
        day: Date,
    ) -> Result<Found<'_>, String> {
        let offers = self.models.get(model).ok_or_else(|| format!("{model} is not in the price table"))?;
        let all_priced = |region: &str, tier: &str, day: Date| {
            let each = covering(offers, scope, region, tier);
            each.filter_map(move |(offer, history)| {
                in_force(history, day).map(|(from, price)| (offer, *from, price))
            })
        };
        let priced = |region: &str, tier: &str, day: Date| all_priced(region, tier, day).next();
        let standards: Vec<_> = all_priced(region, STANDARD, day).collect();
        let standard = standards.first().copied();
        let found = if tier == STANDARD { standard } else { priced(region, tier, day) };
        let Some((offer, from, price)) = found else {
            return Err(match standard {
                Some(_) => format!("{model} has no rate for the {tier} tier"),
                None => format!("{model} has no {} rate in {region}", <&str>::from(scope)),
            });
        };
        let listed = offer.is_listed_for(region).then_some(price);
        let mut found = Found { offer, from, price: Cow::Borrowed(price), listed };
        // A tier moves with the standard rate, where that has since changed, or is the region's own.
        if tier != STANDARD
            && let Some((_, _, here)) = standard
            && let Some((_, _, there)) = priced(&offer.region, STANDARD, from.unwrap_or(Date::MIN))
            && here.base() != there.base()
        {
            (found.price, found.listed) = (Cow::Owned(price.scaled(&there.rates, &here.rates)), None);
        }
        // Lists leave out a cache rate in one region, and a whole band in another. The dimensions multiply, so those follow
        // from the standard prices that cover the region, and then from the model's main price, or else its earlier ones.
        let main = main_price(offers, day);
        let earlier = main.is_none().then(|| offers[offer].range(..from).rev().map(|(_, price)| &**price));
        for fuller in
            standards.iter().map(|(.., price)| *price).chain(main).chain(earlier.into_iter().flatten())
        {
            if found.price.lacks_a_rate_of(fuller) {
                found.price =
                    Cow::Owned(fuller.scaled(&fuller.rates, &found.price.rates).overlaid(&found.price));
            }
        }
        Ok(found)
    }

    /// The one model that a response's `model` field names: `claude-3-7-sonnet-20250219` lacks only
    /// the provider and the version.
    pub(super) fn only_model_named(&self, name: &str) -> Option<&str> {
        if let Some((model, _)) = self.models.get_key_value(name) {
            return Some(model);
        }
        let is_version = |suffix: &str| {
            let number = suffix
                .strip_prefix("-v")
                .or_else(|| suffix.strip_prefix('-').filter(|rest| rest.contains(':')));
            number.is_some_and(|number| number.len() <= 3 && number.starts_with(|c: char| c.is_ascii_digit()))
        };
        let mut named = self.models().filter(|model| {
            let suffix = model.split_once('.').and_then(|(_, rest)| rest.strip_prefix(name));
            suffix.is_some_and(|suffix| suffix.is_empty() || is_version(suffix))
        });
        named.next().filter(|_| named.next().is_none())
    }
}

/// The offer for that very region, and then those for the patterns that cover it, longest first.
pub(super) fn covering<'a>(
    offers: &'a Offers,
    scope: Scope,
    region: &str,
    tier: &str,
) -> impl Iterator<Item = (&'a Offer, &'a DatedPrices)> + use<'a> {
    let fits = |offer: &Offer| offer.scope == scope && offer.tier == tier && covers(&offer.region, region);
    let mut fitting: Vec<_> = offers.iter().filter(|(offer, _)| fits(offer)).collect();
    fitting.sort_by_key(|(offer, _)| (offer.region != region, Reverse(offer.region.len())));
    fitting.into_iter()
}

fn main_price(offers: &Offers, day: Date) -> Option<&Price> {
    [Scope::Regional, Scope::Global].into_iter().find_map(|scope| {
        let history = offers.get(&Offer { scope, region: ANY_REGION.into(), tier: STANDARD.into() })?;
        Some(in_force(history, day)?.1)
    })
}

fn has_same_bases(one: &DatedPrices, other: &DatedPrices) -> bool {
    one.keys().eq(other.keys())
        && one.values().zip(other.values()).all(|(one, other)| one.base() == other.base())
}

/// `None` while the price is blank, which leaves the region to the pattern that covers it.
pub(super) fn in_force(history: &DatedPrices, day: Date) -> Option<(&Option<Date>, &Price)> {
    let (from, price) = history.range(..=Some(day)).next_back().or_else(|| history.first_key_value())?;
    (**price != Price::default()).then_some((from, price))
}

pub(super) fn covers(pattern: &str, region: &str) -> bool {
    let Some(start) = pattern.strip_suffix('*') else { return pattern == region };
    let same_partition =
        SEPARATE_PARTITIONS.iter().all(|other| region.starts_with(other) == start.starts_with(other));
    region.starts_with(start) && same_partition
}
