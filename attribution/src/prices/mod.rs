//! What a call costs: the price table, a project's own rates and discounts, and the arithmetic.

mod charge;
mod csv_format;
mod import;
mod itemize;
mod litellm;
mod note;
mod pricer;
mod quote;
mod refusal;
mod table;

pub use charge::billed_context;
pub use csv_format::{LineFault, parse_rate};
pub use import::{Imported, Listing};
pub use itemize::{Itemized, Tariff};
pub use litellm::{ImportError, profile_regions, read_litellm};
pub use note::{Lack, Note};
pub use pricer::{Discount, Override, Pricer, Terms};
pub use quote::Quote;
pub use refusal::is_free_refusal;
pub use table::{
    BATCH, Band, Found, GUARDRAILS, Offer, Price, PriceTable, Rates, STANDARD, Scope, TOKEN_KINDS,
};
