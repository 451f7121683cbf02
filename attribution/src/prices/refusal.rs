//! Which refusals are free. Their logs count the input all the same.

use jiff::civil::{Date, date};
use seismo_model::{Row, day_of, is_refusal, units};

/// The starts of the ids of models whose documents say that a refusal before any output is not billed.
const MODELS: [&str; 3] =
    ["anthropic.claude-fable-", "anthropic.claude-opus-5", "anthropic.claude-sonnet-5-5"];
/// Such a refusal may report a few tokens. More, with no text, were spent on hidden reasoning.
const MAX_OUTPUT_TOKENS: i64 = 8;
/// From this day Anthropic says that it bills some categories. AWS's model cards still say that it does not.
const SOME_BILLED_FROM: Date = date(2026, 9, 24);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlyRefusal {
    Free,
    Disputed,
}

impl EarlyRefusal {
    /// `None` for a call that is billed like any other.
    pub fn of(row: &Row, model: Option<&str>) -> Option<Self> {
        let is_early = row.stop_reason.as_deref().is_some_and(is_refusal)
            && row.response_chars.unwrap_or(0) == 0
            && row.output_tokens.unwrap_or(0) <= MAX_OUTPUT_TOKENS
            && model.is_some_and(|model| MODELS.iter().any(|start| model.starts_with(start)));
        is_early.then(|| {
            let is_billed = row.billing_units.contains_key(units::BILLED_REFUSAL);
            if is_billed && day_of(row.started_at) >= SOME_BILLED_FROM { Self::Disputed } else { Self::Free }
        })
    }
}

/// Of a row whose model has been set.
pub fn is_free_refusal(row: &Row) -> bool {
    EarlyRefusal::of(row, row.model.as_deref()) == Some(EarlyRefusal::Free)
}
