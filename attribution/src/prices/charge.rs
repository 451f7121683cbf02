//! The arithmetic of one call's bill. An error is the reason why it cannot be known.

use rust_decimal::Decimal;
use seismo_model::{Outcome, Row, units};

use super::note::{Lack, Note};
use super::quote::Quote;
use super::table::{Price, TOKEN_KINDS};

const DOCUMENTS_IN_A_QUERY: u64 = 100;

/// What had to be assumed to reach a figure.
pub type Assumptions = Vec<Note>;

/// A call that was refused before the model ran costs nothing, whatever its model.
pub fn never_reached_model(row: &Row) -> bool {
    let counts = [row.input_tokens, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens];
    row.outcome != Outcome::Ok && counts.iter().all(|count| count.unwrap_or(0) == 0)
}

pub fn model_charge(row: &Row, price: &Price, assumed: &mut Assumptions) -> Result<Decimal, Note> {
    match unit_charge(row, price, assumed)? {
        // An image to embed may come with text, which is charged as well.
        Some(charge) if price.rates[0].is_some() && row.input_tokens.is_some() => {
            Ok(charge + token_charge(row, price, assumed)?)
        }
        Some(charge) => Ok(charge),
        None => token_charge(row, price, assumed),
    }
}

/// For the tools that a model runs itself, on top of its tokens.
pub fn tool_charge<'a>(
    row: &Row,
    quote: impl FnOnce() -> Result<Quote<'a>, Note>,
    assumed: &mut Assumptions,
) -> Result<Decimal, Note> {
    match row.billing_units.get(units::WEB_GROUNDING) {
        Some(requests) => quote()?.charge(assumed, |price, _| {
            Ok(Decimal::from(*requests) * unit_rate(price, units::WEB_GROUNDING)?)
        }),
        None => Ok(Decimal::ZERO),
    }
}

fn unit_rate(price: &Price, unit: &str) -> Result<Decimal, Note> {
    price
        .units
        .get(unit)
        .copied()
        .ok_or_else(|| Lack::Rate.noted(format!("the price table has no rate for {unit}")))
}

/// What the call would have cost more with no cache. Negative for a write, until it is read.
pub fn cache_savings(row: &Row, price: &Price) -> Option<Decimal> {
    let cached = row.cache_read_tokens.unwrap_or(0) + row.cache_write_tokens.unwrap_or(0);
    if cached == 0 {
        return Some(Decimal::ZERO);
    }
    let uncached = Row {
        input_tokens: Some(row.input_tokens? + cached),
        output_tokens: row.output_tokens,
        outcome: row.outcome,
        billing_units: row.billing_units.clone(),
        ..Row::default()
    };
    let [without, with] = [&uncached, row].map(|row| token_charge(row, price, &mut Vec::new()).ok());
    Some(without? - with?)
}

/// The tokens of input that choose the band. Each pass of a call that compacted has a context of its own.
pub fn billed_context(row: &Row) -> i64 {
    let whole = [row.input_tokens, row.cache_read_tokens, row.cache_write_tokens].into_iter().flatten();
    row.billing_units.get(units::LARGEST_PASS).copied().unwrap_or_else(|| whole.sum())
}

fn token_charge(row: &Row, price: &Price, assumed: &mut Assumptions) -> Result<Decimal, Note> {
    let (reads, writes) = (row.cache_read_tokens.unwrap_or(0), row.cache_write_tokens.unwrap_or(0));
    let band = price.long.as_ref().filter(|band| billed_context(row) > band.above);
    if band.is_some() && row.billing_units.contains_key(units::LARGEST_PASS) {
        assumed.push(Lack::Other.noted("every pass at the long-context rate, which the largest reached"));
    }
    let rates = band.map_or(&price.rates, |band| &band.rates);

    // A model with one write rate has one lifetime, whatever a request asks for.
    let hourly_writes = row.cache_write_1h_tokens.filter(|_| rates[4].is_some()).unwrap_or(0);
    if writes > 0
        && row.cache_write_1h_tokens.is_none()
        && rates[3].is_some_and(|rate| !rate.is_zero())
        && rates[4].is_some()
    {
        assumed.push(
            Lack::Body.noted("cache writes at the five-minute rate, as neither body gives their lifetime"),
        );
    }
    let counts =
        [row.input_tokens, row.output_tokens, Some(reads), Some(writes - hourly_writes), Some(hourly_writes)];
    let mut millionths = Decimal::ZERO;
    for ((kind, count), rate) in TOKEN_KINDS.iter().zip(counts).zip(rates) {
        millionths += match (count, rate) {
            (Some(0), _) => Decimal::ZERO,
            (Some(count), Some(rate)) => Decimal::from(count) * rate,
            (Some(_), None) => return Err(Lack::Rate.noted(format!("the model has no {kind} rate"))),
            // Embeddings have no output to count, and a call that failed may have had none.
            (None, rate) if *rate == Some(Decimal::ZERO) || row.outcome != Outcome::Ok => Decimal::ZERO,
            (None, _) => return Err(Lack::Body.noted(format!("the log has no {kind} token count"))),
        };
    }
    Ok(millionths * Decimal::new(1, 6))
}

/// `None` if the call is billed by the token alone.
fn unit_charge(row: &Row, price: &Price, assumed: &mut Assumptions) -> Result<Option<Decimal>, Note> {
    let logged = |name: &str| row.billing_units.get(name).copied();
    let (count, rate) = if price.units.keys().any(|unit| unit == "image" || unit.starts_with("image_")) {
        let images = logged(units::IMAGES).unwrap_or_else(|| {
            assumed.push(Lack::Body.noted("one image, as neither body gives their number"));
            1
        });
        (images, image_rate(row, price, assumed)?)
    } else if let Some(rate) = price.units.get("video_second") {
        (
            logged(units::VIDEO_SECONDS)
                .ok_or_else(|| Lack::Body.noted("the log has no length for the video"))?,
            *rate,
        )
    } else if let Some(images) = logged(units::DOCUMENT_IMAGES) {
        (images, unit_rate(price, "document_image")?)
    } else if let Some((images, rate)) = logged(units::INPUT_IMAGES).zip(price.units.get("input_image")) {
        (images, *rate)
    } else if let Some(rate) = price.units.get("query") {
        let documents = logged(units::RERANK_DOCUMENTS).unwrap_or_else(|| {
            assumed.push(Lack::Body.noted("one query, as the request does not give its size"));
            1
        });
        (documents.unsigned_abs().div_ceil(DOCUMENTS_IN_A_QUERY).max(1) as i64, *rate)
    } else {
        return Ok(None);
    };
    Ok(Some(Decimal::from(count) * rate))
}

/// One rate named `image`, or several named like `image_1024_premium` for sides up to that many pixels.
fn image_rate(row: &Row, price: &Price, assumed: &mut Assumptions) -> Result<Decimal, Note> {
    if let Some(rate) = price.units.get("image") {
        return Ok(*rate);
    }
    let (side, premium) =
        (row.billing_units.get(units::IMAGE_SIDE), row.billing_units.get(units::IMAGE_PREMIUM));
    if side.is_none() || premium.is_none() {
        assumed.push(Lack::Body.noted("the default size or quality of image, as the log does not give both"));
    }
    let quality = if premium == Some(&1) { "_premium" } else { "_standard" };
    let sizes = price.units.iter().filter_map(|(unit, rate)| {
        Some((unit.strip_prefix("image_")?.strip_suffix(quality)?.parse::<i64>().ok()?, *rate))
    });
    let fitting = sizes.filter(|(limit, _)| limit >= side.unwrap_or(&1024));
    fitting
        .min()
        .map(|(_, rate)| rate)
        .ok_or_else(|| Lack::Rate.noted("the model has no rate for an image of this size"))
}

/// `None` if the log lists no guardrail units, unless the project has a rate for each call without them.
pub fn guardrail_charge<'a>(
    row: &Row,
    quote: impl FnOnce() -> Result<Quote<'a>, Note>,
    assumed: &mut Assumptions,
) -> Result<Option<Decimal>, Note> {
    let used = || row.billing_units.iter().filter(|(name, _)| name.ends_with(units::GUARDRAIL_SUFFIX));
    if used().next().is_none() {
        let is_untraced = row.billing_units.contains_key(units::GUARDRAIL_UNTRACED);
        return Ok(is_untraced
            .then(quote)
            .and_then(|quote| quote.ok()?.price.units.get(units::GUARDRAIL_UNTRACED).copied()));
    }
    let amount_at = |price: &Price, _: &mut Assumptions| {
        let charges = used().filter(|(_, count)| **count > 0).map(|(name, count)| {
            let rate = price.units.get(name).ok_or_else(|| {
                Lack::Rate.noted(format!("the price table has no rate for the guardrail's {name}"))
            })?;
            Ok(Decimal::from(*count).saturating_mul(*rate))
        });
        charges.sum()
    };
    quote()?.charge(assumed, amount_at).map(Some)
}
