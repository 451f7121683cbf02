//! The `invocations` and `caller_hourly` tables, in any store.

mod arrow;
mod cells;
mod checksum;
mod commit;
mod erasure;
mod error;
mod file;
mod forget;
mod hash_key;
mod hourly;
mod hourly_row;
mod ids;
mod layout;
mod manifest;
mod merge;
mod offered;
mod rewrite;
mod rows;
mod scan;
mod shortcuts;
mod spill;
mod tables;

pub use commit::{Committed, Purpose};
pub use erasure::{Erasure, Erasures};
pub use error::{Damage, Error};
pub use hash_key::{hash_key, stored_hash_key};
pub use hourly_row::{HOURLY_GROUPS, HourlyRow};
pub use layout::{CALLER_HOURLY, DAMAGED, INVOCATIONS, partition_day};
pub use rewrite::{Edit, StoredRow};
pub use rows::Rows;
pub use scan::runs_of;
pub use shortcuts::RolledUp;
pub use spill::Spill;
pub use tables::Tables;
