//! The nouns that every crate shares: the row and its columns, time, money, and how figures are written.

mod field;
pub mod format;
mod groups;
mod hash_key;
mod kinds;
mod latencies;
mod model_id;
mod names;
mod panics;
mod quota;
mod row;
mod selection;
pub mod spreadsheet;
mod time;
mod tokens;
mod totals;
pub mod units;
mod value;

pub use field::{Field, Period};
pub use groups::Groups;
pub use hash_key::HashKey;
pub use kinds::{
    CallerSource, CostStatus, Outcome, SkipReason, Traffic, VerdictKind, is_cut_off, is_malformed, is_refusal,
};
pub use model_id::{ModelId, Routing};
pub use names::{nearest, same_key};
pub use panics::catch_quietly;
pub use quota::{Quota, QuotaTerms};
pub use row::{Column, MONEY_SCALE, Row, rough};
pub use selection::{Condition, Operator, Selection};
pub use time::{Clock, SystemClock, TimeRange, ago, day_of, hour_number, minute_of};
pub use tokens::TokenKind;
pub use totals::Totals;
pub use value::{Kind, Value};
