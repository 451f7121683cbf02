//! Lays a price list's rates over the table. A changed price holds from a day on, and older ones are kept.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::table::{
    ANY_REGION, DatedPrices, Offer, Offers, Price, PriceTable, Rates, STANDARD, Scope, covering, in_force,
};

#[derive(Debug, Default, serde::Serialize)]
pub struct Imported {
    pub models_added: Vec<String>,
    pub models_changed: Vec<String>,
    pub models_unchanged: usize,
    /// Entries with a rate that is not an amount of dollars.
    pub entries_rejected: Vec<String>,
    /// A sentence for each thing that the list has and the table cannot take.
    pub left_out: Vec<String>,
}

/// What a list says of one model.
#[derive(Default)]
pub struct Listing {
    pub prices: BTreeMap<Offer, Price>,
    pub end_of_life: Option<Date>,
}

impl PriceTable {
    pub fn import(&mut self, listed: BTreeMap<String, Listing>, day: Date, report: &mut Imported) {
        let mut changes = Self { as_of: day, ..Self::default() };
        for (model, listing) in listed {
            let known = self.models.get(&model);
            let offers = updated(known.unwrap_or(&Offers::new()), listing.prices, day);
            let is_same = |known: &Offers| {
                offers.iter().all(|(offer, history)| known.get(offer) == Some(history))
                    && listing.end_of_life.is_none_or(|end| self.end_of_life(&model) == Some(end))
            };
            match known {
                None => report.models_added.push(model.clone()),
                Some(known) if is_same(known) => report.models_unchanged += 1,
                Some(_) => report.models_changed.push(model.clone()),
            }
            changes.ends_of_life.extend(listing.end_of_life.map(|end| (model.clone(), end)));
            changes.models.insert(model, offers);
        }
        self.merge(changes);
    }

    /// Where an offer's long-context rates begin, which AWS's list does not say.
    pub fn long_above(&self, model: &str, offer: &Offer, day: Date) -> Option<i64> {
        let above = |scope| {
            Some(self.find(model, scope, &offer.region, STANDARD, day).ok()?.price.long.as_ref()?.above)
        };
        above(offer.scope).or_else(|| above(Scope::Regional))
    }
}

/// The histories of the listed offers, with their new prices.
fn updated(known: &Offers, listed: BTreeMap<Offer, Price>, day: Date) -> Offers {
    let past = |offer: &Offer| past_of(offer, &listed[offer], known, day);
    let current = |past: &DatedPrices| in_force(past, day).map(|(_, price)| price.clone());
    // Even a tier that keeps its price is then recorded, or it would be taken to have moved with the standard one.
    let has_new_standard = |offer: &Offer| {
        let standard = Offer { tier: STANDARD.into(), ..offer.clone() };
        listed
            .get(&standard)
            .is_some_and(|new| current(&past(&standard)).is_some_and(|old| !confirms(new, &old)))
    };
    let history = |(offer, price): (&Offer, &Price)| {
        let (mut history, mut price) = (past(offer), price.clone());
        let current = current(&history);
        // A list may leave out some rates. Those that follow input hold only while that is the same.
        if let Some(old) = current.clone() {
            let long = old.long.clone().filter(|_| price.long.is_some());
            let kept = if confirms(&price, &old) { Price { long, ..old } } else { base_of(&old) };
            price = kept.overlaid(&price);
        }
        price.long.take_if(|band| band.rates == Rates::default());
        price.keep_units_of(current.as_ref());
        // A list may have one price for an image, where AWS charges by size and quality.
        let knows_sizes =
            current.iter().flat_map(|price| price.units.keys()).any(|unit| unit.starts_with("image_"));
        if (current.as_ref() != Some(&price) || has_new_standard(offer)) && !knows_sizes {
            let is_dated = !history.is_empty() || has_new_standard(offer);
            history.insert(is_dated.then_some(day), price.into());
        }
        (offer.clone(), history)
    };
    listed.iter().map(history).collect()
}

fn confirms(new: &Price, old: &Price) -> bool {
    new.base().iter().zip(old.base()).all(|(new, old)| new.is_none() || new == old)
}

fn base_of(price: &Price) -> Price {
    Price { rates: [price.rates[0], price.rates[1], None, None, None], ..Price::default() }
}

/// A region's first rate of its own corrects one that only stood in, and so has no past, unless it is that very one.
fn past_of(offer: &Offer, listed: &Price, known: &Offers, day: Date) -> DatedPrices {
    let Some((found, history)) = covering(known, offer.scope, &offer.region, &offer.tier).next() else {
        return DatedPrices::new();
    };
    // A list gives no rate for an embedding's output.
    let charged =
        |price: &Price| price.base().iter().map(|rate| rate.unwrap_or_default()).collect::<Vec<_>>();
    let is_same = in_force(history, day).is_some_and(|(_, old)| charged(old) == charged(listed));
    // A geography's price, and the global one, are listed for all their regions. The main price is only the US's.
    let covers_it = found.region != ANY_REGION || found.scope == Scope::Global;
    if found.is_listed_for(&offer.region) || (is_same && covers_it) {
        return history.clone();
    }
    history.iter().filter(|_| is_same).map(|(from, price)| (*from, base_of(price).into())).collect()
}
