//! Where the tables' files lie in a store.

use jiff::civil::Date;

pub const INVOCATIONS: &str = "invocations";
pub const CALLER_HOURLY: &str = "caller_hourly";
/// For seismo's own queries. It is no table, and may change.
pub const SPEND_ROLLUP: &str = "spend_rollup";
/// Holds the files that a rebuild took out of `invocations`.
pub const DAMAGED: &str = "damaged";

pub fn partition(table: &str, day: Date) -> String {
    format!("{table}/day={day}")
}

/// The day of a file that lies directly in a day's folder.
pub fn partition_day(key: &str) -> Option<Date> {
    let [_, folder, _] = *key.split('/').collect::<Vec<_>>() else { return None };
    folder.strip_prefix("day=")?.parse().ok()
}

pub fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// As in Athena, names that start with `.` or `_` are hidden.
pub fn is_hidden(key: &str) -> bool {
    key.split('/').any(|name| name.starts_with(['.', '_']))
}

pub fn is_data(key: &str) -> bool {
    key.ends_with(".parquet") && !is_hidden(key)
}
