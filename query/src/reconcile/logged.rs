//! Enters stored calls in the books.

use rust_decimal::Decimal;
use seismo_attribution::prices::{BATCH, Itemized, Pricer};
use seismo_bill::Days;
use seismo_model::{Column, MONEY_SCALE, ModelId, Row, TokenKind, day_of};

use super::calendar::Calendar;
use super::causes::{Cause, Place, Subject};
use super::usage::{Books, GUARDRAILS, Sku, Slot, Usage};

pub fn columns() -> Vec<Column> {
    [Itemized::COLUMNS, &[Column::AccountId, Column::Principal, Column::CostUsd, Column::ListCostUsd]]
        .concat()
}

pub fn add(books: &mut Books, row: &Row, pricer: &Pricer, calendar: &Calendar) {
    let day = day_of(row.started_at);
    if !calendar.includes(day) {
        return;
    }
    let days = Days { first: day, last: day };
    let place = Place { account: row.account_id.clone(), region: row.region.clone() };
    let tariff = pricer.tariff(row);
    let items = tariff.itemize(row);
    let is_batch = items.tariff.tier == BATCH;
    if !is_batch && !books.places_with_logs.contains(&place) {
        books.places_with_logs.insert(place.clone());
    }
    let list_usd = row.list_cost_usd.unwrap_or_default();
    books.logged_usd += list_usd;
    books.logged_after_discounts_usd += row.cost_usd.unwrap_or_default();

    let guardrail_usd =
        if row.list_cost_usd.is_some() { pricer.guardrail_list_usd(row) } else { Decimal::ZERO };
    let slot = Slot {
        place: place.clone(),
        model: row.model.clone(),
        is_batch,
        period: calendar.period_of(day, is_batch),
    };
    let token_usd = add_tokens(books, slot, days, row, &items);
    let rest_usd = list_usd - guardrail_usd - token_usd;

    let period = calendar.period_of(day, false);
    if !guardrail_usd.is_zero() {
        let subject = Subject { place: place.clone(), model: None, detail: Some(GUARDRAILS.into()) };
        books.add_other(Cause::OtherFeatures, subject, period, days, -guardrail_usd);
    }
    if rest_usd.is_zero() {
        return;
    }
    let subject = Subject { place, model: row.model.clone(), detail: None };
    if row.model_id.as_deref().map(ModelId::parse) == Some(ModelId::Capacity)
        || items.tariff.tier == "reserved"
    {
        books.differences.add(
            Cause::Capacity,
            &subject.with_detail("already in the calls' cost"),
            days,
            -rest_usd,
        );
    } else if items.has_other_units {
        books.add_other(Cause::OtherFeatures, subject, period, days, -rest_usd);
    } else {
        books.differences.add(
            Cause::Rate,
            &subject.with_detail("stored at other rates than this project's"),
            days,
            -rest_usd,
        );
    }
}

/// Returns what they cost at today's rates.
fn add_tokens(books: &mut Books, slot: Slot, days: Days, row: &Row, items: &Itemized) -> Decimal {
    if items.tokens == [0; 5] {
        return Decimal::ZERO;
    }
    let is_priced = row.list_cost_usd.is_some();
    let tokens = books.tokens_of(slot, days);
    let by_principal = tokens.logged_by.entry(row.principal.clone().unwrap_or_default()).or_default();
    let mut total = Decimal::ZERO;
    for kind in TokenKind::ALL.into_iter().filter(|&kind| items.count(kind) > 0) {
        let count = items.count(kind);
        let usd = items.usd_for(kind, count).filter(|_| is_priced).unwrap_or_default().round_dp(MONEY_SCALE);
        let sku = Sku {
            kind,
            scope: items.tariff.scope,
            tier: items.tariff.tier.clone(),
            is_long_context: items.is_long_context,
        };
        by_principal[sku.counter() as usize] += count;
        tokens.logged.entry((sku, is_priced)).or_default().add(Usage { tokens: count.into(), usd });
        total += usd;
    }
    total
}
