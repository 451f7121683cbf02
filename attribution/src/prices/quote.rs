//! A price, and how much of it is known rather than worked out.

use std::borrow::Cow;

use rust_decimal::Decimal;

use super::charge::Assumptions;
use super::note::{Lack, Note};
use super::table::{Found, Price};

pub struct Quote<'a> {
    pub price: Cow<'a, Price>,
    /// `None` if a list or the project gives every rate.
    doubt: Option<Doubt>,
}

struct Doubt {
    /// The rates that they do give.
    stated: Price,
    notes: Vec<Note>,
}

impl<'a> Quote<'a> {
    pub(super) fn of(found: Found<'a>, region: &str, tier: &str) -> Self {
        let text = match (found.listed, &found.price) {
            (Some(_), Cow::Borrowed(_)) => return Self { price: found.price, doubt: None },
            (Some(_), Cow::Owned(_)) => format!(
                "a price with cache, long-context or unit rates from elsewhere in the price table, which lacks some {tier} rates for {region}"
            ),
            (None, _) => {
                format!("a rate from elsewhere in the price table, which has no {tier} rate for {region}")
            }
        };
        // What is free in one region, such as an embedding's output, is free in all.
        let free =
            Price { rates: found.price.rates.map(|rate| rate.filter(Decimal::is_zero)), ..Price::default() };
        let stated = found.listed.into_iter().fold(free, Price::overlaid);
        Self { price: found.price, doubt: Some(Doubt { stated, notes: vec![Lack::Rate.noted(text)] }) }
    }

    pub(super) fn stated(price: Price) -> Self {
        Self { price: Cow::Owned(price), doubt: None }
    }

    pub(super) fn changed(self, change: impl Fn(Price) -> Price) -> Self {
        Self {
            price: Cow::Owned(change(self.price.into_owned())),
            doubt: self.doubt.map(|doubt| Doubt { stated: change(doubt.stated), ..doubt }),
        }
    }

    /// With all of its rates in doubt.
    pub(super) fn doubted(self, note: Note) -> Self {
        let notes = [note].into_iter().chain(self.notes().iter().cloned()).collect();
        Self { doubt: Some(Doubt { stated: Price::default(), notes }), ..self }
    }

    /// What is assumed about any of its rates.
    pub fn notes(&self) -> &[Note] {
        self.doubt.as_ref().filter(|doubt| doubt.stated != *self.price).map_or(&[], |doubt| &doubt.notes)
    }

    /// The amount is assumed only if the stated rates alone would not give it.
    pub(super) fn charge(
        &self,
        assumed: &mut Assumptions,
        amount_at: impl Fn(&Price, &mut Assumptions) -> Result<Decimal, Note>,
    ) -> Result<Decimal, Note> {
        let place = assumed.len();
        let amount = amount_at(&self.price, assumed)?;
        if let Some(doubt) = &self.doubt
            && amount_at(&doubt.stated, &mut Vec::new()) != Ok(amount)
        {
            let new: Vec<Note> = doubt.notes.iter().filter(|note| !assumed.contains(note)).cloned().collect();
            assumed.splice(place..place, new);
        }
        Ok(amount)
    }
}
