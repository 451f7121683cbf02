//! Reads token rates out of AWS's Price List: an offer file, or what `aws pricing get-products` prints.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_attribution::prices::{
    Band, ImportError, Imported, Listing, Offer, Price, PriceTable, Rates, STANDARD, Scope, parse_rate,
};
use seismo_model::TokenKind;
use serde::Deserialize;

use crate::item::{Charge, Item, Meter, TokenMeter, region_of};
use crate::model_name::{models_named, provider_of};

/// The table has one rate for each kind of token, which is that of text.
const OTHER_MEDIA: [&str; 4] = ["-image-", "-video-", "-audio-", "-speech-"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OfferFile {
    products: BTreeMap<String, Product>,
    terms: Terms<BTreeMap<String, Term>>,
    /// The API gives each product with its terms, as JSON in a string.
    #[serde(rename = "PriceList")]
    price_list: Vec<String>,
}

#[derive(Deserialize)]
struct Described {
    product: Product,
    terms: Terms<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Product {
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    usagetype: String,
    servicename: String,
    model: String,
    #[serde(rename = "regionCode")]
    region: Option<String>,
}

#[derive(Default, Deserialize)]
struct Terms<T> {
    #[serde(rename = "OnDemand", default = "BTreeMap::new")]
    on_demand: BTreeMap<String, T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Dimension {
    unit: String,
    price_per_unit: BTreeMap<String, String>,
}

/// The rates that the list gives for each band and kind of token. The first of the pair is true for a rate of
/// the `bedrock-mantle` endpoint, whose calls are never logged, and so counts only where there is no other.
type Quotes = BTreeMap<(bool, TokenKind), BTreeSet<(bool, Decimal)>>;

impl OfferFile {
    /// `None` for JSON that is some other list.
    pub fn parse(text: &str) -> Result<Option<Self>, ImportError> {
        let mut file: Self = serde_json::from_str(text)?;
        for (index, text) in std::mem::take(&mut file.price_list).iter().enumerate() {
            let Described { product, terms } = serde_json::from_str(text)?;
            file.products.insert(index.to_string(), product);
            file.terms.on_demand.insert(index.to_string(), terms.on_demand);
        }
        Ok((!file.products.is_empty()).then_some(file))
    }

    pub fn listings(
        &self,
        table: &PriceTable,
        day: Date,
        report: &mut Imported,
    ) -> Result<BTreeMap<String, Listing>, ImportError> {
        let mut left_out = BTreeSet::new();
        let mut ids = BTreeMap::new();
        let mut quoted: BTreeMap<(String, Offer), Quotes> = BTreeMap::new();
        for (attributes, dimension) in self.dimensions() {
            let Some((meter, offer)) = attributes.text_tokens(&dimension.unit) else { continue };
            let in_a_million = Decimal::from(1_000_000 / meter.tokens_in_a_unit);
            let each = dimension.price_per_unit.get("USD").and_then(|each| parse_rate(each));
            let Some(rate) = each.and_then(|each| parse_rate(&(each * in_a_million).to_string())) else {
                report.entries_rejected.push(attributes.usagetype.clone());
                continue;
            };
            let models = ids
                .entry((meter.model.clone(), &attributes.model))
                .or_insert_with(|| models_of(&meter.model, &attributes.model, table));
            if models.is_empty() {
                left_out.insert(format!("the price table has no model id for {}", meter.model));
            }
            for model in models {
                let quotes = quoted.entry((model.clone(), offer.clone())).or_default();
                let rates = quotes.entry((meter.is_long_context, meter.kind)).or_default();
                rates.insert((attributes.usagetype.contains("-mantle-"), rate));
            }
        }
        if ids.is_empty() {
            return Err(ImportError::NoBedrockModels);
        }
        let mut listings: BTreeMap<String, Listing> = BTreeMap::new();
        for ((model, offer), quotes) in quoted {
            let Some([rates, long_rates]) = agreed(&quotes) else {
                left_out.insert(format!("{model} has two rates for one kind of token in {}", offer.region));
                continue;
            };
            let long = table.long_above(&model, &offer, day).map(|above| Band { above, rates: long_rates });
            let price = Price { rates, long, ..Price::default() };
            if price.long.is_none() && long_rates != Rates::default() && long_rates != rates {
                left_out.insert(format!(
                    "{model} has long-context rates, and the price table has no long_above for it"
                ));
            }
            if rates != Rates::default() {
                listings.entry(model).or_default().prices.insert(offer, price);
            }
        }
        report.left_out.extend(left_out);
        Ok(listings)
    }

    fn dimensions(&self) -> impl Iterator<Item = (&Attributes, &Dimension)> {
        self.products.iter().flat_map(|(sku, product)| {
            let terms = self.terms.on_demand.get(sku).into_iter().flat_map(BTreeMap::values);
            terms
                .flat_map(|term| term.price_dimensions.values())
                .map(|dimension| (&product.attributes, dimension))
        })
    }
}

impl Attributes {
    /// `None` for a product that is not the text tokens of a foundation model.
    fn text_tokens(&self, unit: &str) -> Option<(TokenMeter, Offer)> {
        let item = Item {
            account: None,
            region: None,
            charge: Charge::Usage,
            product_name: self.servicename.clone(),
            usage_type: self.usagetype.clone(),
            unit: unit.into(),
        };
        let Meter::Tokens(meter) = item.meter() else { return None };
        if OTHER_MEDIA.iter().any(|medium| self.usagetype.contains(medium))
            || meter.model.to_ascii_lowercase().contains("custom")
        {
            return None;
        }
        let region =
            self.region.as_deref().or(region_of(&self.usagetype)).filter(|region| is_id(region))?.to_owned();
        let scope = if meter.is_global { Scope::Global } else { Scope::Regional };
        let offer = Offer { scope, region, tier: meter.tier.into() };
        Some((meter, offer))
    }
}

fn is_id(word: &str) -> bool {
    let is_plain =
        |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-.:".contains(letter);
    word.chars().all(is_plain) && word.ends_with(|letter: char| letter.is_ascii_alphanumeric())
}

/// The id that a name most likely means, and any other id that fits the name and has the same price. A newer usage type
/// holds the id itself, so it can add a model to the table.
fn models_of(name: &str, label: &str, table: &PriceTable) -> Vec<String> {
    let known = table.models_by_offers();
    let fitting = [name, label].map(|name| models_named(name, known.iter().copied()));
    let Some(fitting) = fitting.into_iter().find(|ids| !ids.is_empty()) else {
        return Vec::from_iter(provider_of(name).filter(|_| is_id(name)).map(|_| name.to_owned()));
    };
    let rates = |id: &str| {
        table.find(id, Scope::Regional, "us-east-1", STANDARD, Date::MIN).ok().map(|found| found.price.rates)
    };
    fitting.iter().filter(|id| rates(id) == rates(fitting[0])).map(|id| (*id).to_owned()).collect()
}

/// The ordinary and the long-context rates. `None` if the list contradicts itself.
fn agreed(quotes: &Quotes) -> Option<[Rates; 2]> {
    let mut bands = [Rates::default(); 2];
    for (&(is_long, kind), rates) in quotes {
        let mut rates = rates.iter();
        let (is_mantle, rate) = rates.next()?;
        if rates.next().is_some_and(|(other, _)| other == is_mantle) {
            return None;
        }
        bands[usize::from(is_long)][kind as usize] = Some(*rate);
    }
    Some(bands)
}
