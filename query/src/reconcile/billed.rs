//! Enters the bill's lines in the books.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use rust_decimal::Decimal;
use seismo_attribution::prices::{BATCH, Pricer, STANDARD, Scope};
use seismo_bill::{Amount, Bill, Charge, Item, Meter, Statement, Sums, TokenMeter, models_named};
use seismo_model::{Row, Selection};

use super::calendar::Calendar;
use super::causes::{Cause, Place, Subject};
use super::usage::{Books, GUARDRAILS, Sku, Slot, Tokens, Usage};

/// A rate that is so many times the known one, or so small a part of it, is in another unit than its label's.
const WRONG_UNIT: std::ops::Range<i64> = 200..5000;

/// The logged calls must be in the books already, so that a name which fits two models finds the one in use.
pub fn add(books: &mut Books, bill: &Bill, pricer: &Pricer, selection: &Selection, calendar: &Calendar) {
    let in_use: BTreeSet<(Place, String)> =
        books.tokens.keys().filter_map(|slot| Some((slot.place.clone(), slot.model.clone()?))).collect();
    let logged_ids: BTreeSet<&str> = in_use.iter().map(|(_, model)| model.as_str()).collect();
    let mut known = pricer.table().models_by_offers();
    known.extend(logged_ids.iter().filter(|id| !pricer.table().has_model(id)));
    let mut ids: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut ids_of = |name: &str| {
        ids.entry(name.to_owned()).or_insert_with(|| models_named(name, known.iter().copied())).clone()
    };

    let mut lines = Vec::new();
    for (item, sums) in bill.months.values().flat_map(Statement::charges) {
        let meter = item.meter();
        let models = match &meter {
            Meter::Tokens(meter) => ids_of(&meter.model),
            Meter::Guardrails => Vec::new(),
            Meter::OtherTokens | Meter::Capacity | Meter::Feature(_) => {
                leading_models(item.model_name(), &mut ids_of)
            }
        };
        lines.push((item, sums, meter, models));
    }
    // A name that fits one model goes first, and leaves the others to a name that fits several.
    lines.sort_by_key(|(.., models)| models.len() > 1);
    let named_alone: BTreeSet<&str> =
        lines.iter().filter(|(.., models)| models.len() == 1).map(|(.., models)| models[0]).collect();
    for (item, sums, meter, mut models) in lines {
        let place = Place { account: item.account.clone(), region: item.region.clone() };
        models.sort_by_key(|id| {
            (
                named_alone.contains(id),
                !in_use.contains(&(place.clone(), (*id).to_owned())),
                !logged_ids.contains(id),
            )
        });
        let model = match (models.first(), &meter) {
            (None, Meter::Tokens(meter)) => Some(meter.model.clone()),
            (id, _) => id.map(|id| (*id).to_owned()),
        };
        let as_call = Row {
            account_id: place.account.clone(),
            region: place.region.clone(),
            model: model.clone(),
            ..Row::default()
        };
        if !selection.matches(&as_call) {
            continue;
        }
        let subject = Subject { place, model, detail: None };
        match (item.charge, meter) {
            (Charge::Usage, Meter::Tokens(meter)) => {
                add_tokens(books, &subject, &models, &meter, sums, pricer, calendar)
            }
            (_, meter) => {
                let (cause, subject) = classify(item, meter, subject, pricer);
                for ((days, _), amount) in sums.iter().filter(|((days, _), _)| calendar.includes(days.first))
                {
                    books.billed_usd += amount.usd;
                    books.add_other(
                        cause,
                        subject.clone(),
                        calendar.period_of(days.first, false),
                        *days,
                        amount.usd,
                    );
                }
            }
        }
    }
}

/// `NovaCanvas-T2I-1024-Standard` starts with a model's name, and does not say where that ends.
fn leading_models<'a>(name: &str, ids_of: &mut impl FnMut(&str) -> Vec<&'a str>) -> Vec<&'a str> {
    let ends = name.rmatch_indices('-').map(|(end, _)| end);
    let mut fitting = [name.len()].into_iter().chain(ends).map(|end| ids_of(&name[..end]));
    fitting.find(|ids| !ids.is_empty()).unwrap_or_default()
}

fn classify(item: &Item, meter: Meter, subject: Subject, pricer: &Pricer) -> (Cause, Subject) {
    let is_billed_by_unit =
        |model: &String| pricer.table().listing(model).any(|(_, _, price)| !price.units.is_empty());
    match (item.charge, meter) {
        (Charge::Discount | Charge::NetDifference, _) => (Cause::Discounts, subject),
        (Charge::Credit, _) => (Cause::Credits, subject),
        (Charge::Tax, _) => (Cause::Tax, subject),
        (Charge::Unknown, _) => (Cause::Unexplained, subject.with_detail("a line of an unknown type")),
        (Charge::Usage | Charge::Fee, Meter::Capacity) => (Cause::Capacity, subject),
        (Charge::Usage | Charge::Fee, Meter::Guardrails) => {
            (Cause::OtherFeatures, subject.with_detail(GUARDRAILS))
        }
        // Images and queries, which the logged calls are set against.
        (Charge::Usage, Meter::Feature(_)) if subject.model.as_ref().is_some_and(is_billed_by_unit) => {
            (Cause::OtherFeatures, subject)
        }
        (Charge::Usage | Charge::Fee, Meter::Feature(name)) => {
            (Cause::OtherFeatures, subject.with_detail(&name))
        }
        (Charge::Usage | Charge::Fee, Meter::Tokens(_) | Meter::OtherTokens) => {
            (Cause::Unexplained, subject.with_detail(&item.usage_type))
        }
    }
}

/// Where several `models` share the line, each is billed for what it logged, and the subject's for the rest.
fn add_tokens(
    books: &mut Books,
    subject: &Subject,
    models: &[&str],
    meter: &TokenMeter,
    sums: &Sums,
    pricer: &Pricer,
    calendar: &Calendar,
) {
    let scope = if meter.is_global { Scope::Global } else { Scope::Regional };
    let sku =
        Sku { kind: meter.kind, scope, tier: meter.tier.to_owned(), is_long_context: meter.is_long_context };
    let is_batch = meter.tier == BATCH;
    for ((days, principal), amount) in sums.iter().filter(|((days, _), _)| calendar.includes(days.first)) {
        books.billed_usd += amount.usd;
        let count = count(amount, meter, known_rate(subject, &sku, days.first, pricer));
        let period = calendar.period_of(days.first, is_batch);
        let slot = |model| Slot { place: subject.place.clone(), model, is_batch, period };
        let mut rest = Usage { tokens: count, usd: amount.usd };
        let enter = |tokens: &mut Tokens, usage: Usage| {
            tokens.billed.entry(sku.clone()).or_default().add(usage);
            *tokens.billed_to.entry((sku.counter(), principal.clone())).or_default() += usage.tokens;
        };
        for model in models.iter().filter(|_| models.len() > 1) {
            let Some(tokens) = books.tokens.get_mut(&slot(Some((*model).to_owned()))) else { continue };
            let share = tokens.not_yet_billed(&sku).min(rest.tokens);
            if share > Decimal::ZERO {
                enter(tokens, Usage { tokens: share, usd: rest.take(share) });
            }
        }
        enter(books.tokens_of(slot(subject.model.clone()), *days), rest);
    }
}

fn known_rate(subject: &Subject, sku: &Sku, day: Date, pricer: &Pricer) -> Option<Decimal> {
    let names = [subject.model.as_deref()?];
    let price = pricer.lookup(&names, sku.scope, subject.place.region.as_deref()?, STANDARD, day).ok()?.price;
    price.rates[sku.kind as usize].filter(|rate| !rate.is_zero())
}

/// Some thousands have been labelled as millions, so the label is checked against the known rate.
fn count(amount: &Amount, meter: &TokenMeter, known_rate: Option<Decimal>) -> Decimal {
    let labelled = amount.quantity * Decimal::from(meter.tokens_in_a_unit);
    let expected_usd = known_rate.and_then(|rate| rate.checked_mul(labelled / Decimal::from(1_000_000)));
    let is_far_above = |a: Decimal, b: Decimal| {
        a.checked_div(b)
            .is_some_and(|times| times >= WRONG_UNIT.start.into() && times < WRONG_UNIT.end.into())
    };
    let count = match expected_usd {
        Some(expected) if is_far_above(amount.usd, expected) => labelled * Decimal::ONE_THOUSAND,
        Some(expected) if is_far_above(expected, amount.usd) => labelled / Decimal::ONE_THOUSAND,
        Some(_) | None => labelled,
    };
    count.round()
}
