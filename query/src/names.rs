//! Tells a slip in a name or a value from a question whose answer is nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use seismo_model::{Column, Condition, Field, Kind, Operator, Row, Selection, TimeRange, nearest};
use seismo_tables::{HOURLY_GROUPS, Tables};
use serde::Serialize;

use crate::cube::Cube;
use crate::scan::{self, Gather, gather};

/// Callers choose the keys and values, so there may be any number.
const MAX_CANDIDATES: usize = 2000;
const FILES_SAMPLED: usize = 3;
const VALUES_OFFERED: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("{name} is neither a column nor a metadata key of any stored call; did you mean {nearest}?")]
pub struct UnknownField {
    name: String,
    nearest: String,
}

/// Fails with [`UnknownField`] if `selection` or `others` names a metadata key that no stored call has.
pub fn check_fields(tables: &Tables, selection: &Selection, others: &[Field]) -> Result<()> {
    let mut wanted = BTreeSet::new();
    for field in selection.conditions.iter().map(|condition| &condition.field).chain(others) {
        if let Field::Metadata(key) = field {
            wanted.insert(key.as_str());
        }
    }
    let (mut seen, mut has_calls) = (BTreeSet::new(), false);
    // A real key is nearly always in the first file that is tried.
    for range in [selection.range, TimeRange::default()] {
        if wanted.is_empty() {
            break;
        }
        for file in tables.files(range)?.iter().rev() {
            has_calls = true;
            tables.read(&file.key, Some(&[Column::RequestMetadata]), |row| {
                wanted.retain(|key| !row.request_metadata.contains_key(*key));
                row.request_metadata.keys().for_each(|key| remember(&mut seen, key));
            })?;
            if wanted.is_empty() {
                return Ok(());
            }
        }
    }
    let Some(name) = wanted.first().filter(|_| has_calls) else { return Ok(()) };
    let known = names_with(seen);
    let nearest = nearest(name, known.iter().map(String::as_str)).unwrap_or_default();
    Err(UnknownField { name: name.to_string(), nearest: nearest.to_owned() }.into())
}

/// The error for a field that the caller has looked for itself, and not found.
pub fn unknown_field(tables: &Tables, field: &Field) -> anyhow::Error {
    let name = field.short_name();
    // Damage elsewhere costs only the suggestion's quality.
    let known = field_names(tables).unwrap_or_else(|_| names_with(BTreeSet::new()));
    let nearest = nearest(&name, known.iter().map(String::as_str)).unwrap_or_default().to_owned();
    UnknownField { name, nearest }.into()
}

/// Names to offer: the metadata keys of the newest calls, and then the columns.
pub fn field_names(tables: &Tables) -> Result<Vec<String>> {
    let mut keys = BTreeSet::new();
    for file in tables.files(TimeRange::default())?.iter().rev().take(FILES_SAMPLED) {
        // A damaged file is reported by whatever needs its calls. These are only suggestions.
        _ = tables.read(&file.key, Some(&[Column::RequestMetadata]), |row| {
            row.request_metadata.keys().for_each(|key| remember(&mut keys, key))
        });
    }
    // A key such as `caller` is what fills the column of that name.
    keys.retain(|key| matches!(Field::named(key), Field::Metadata(_)));
    Ok(names_with(keys))
}

fn names_with(keys: BTreeSet<String>) -> Vec<String> {
    keys.into_iter().map(Field::Metadata).chain(Field::built_in()).map(|field| field.short_name()).collect()
}

fn remember(seen: &mut BTreeSet<String>, text: &str) {
    if seen.len() < MAX_CANDIDATES && !seen.contains(text) {
        seen.insert(text.to_owned());
    }
}

/// Values to offer, commonest first: from the rollup if it has the field, and otherwise from the newest calls.
pub fn common_values(tables: &Tables, selection: &Selection, field: &Field) -> Result<Vec<String>> {
    let mut counts: BTreeMap<String, i64> = BTreeMap::new();
    if HOURLY_GROUPS.contains(&field.column()) {
        let cube = Cube::of_sums(tables, selection, std::slice::from_ref(field), None)?;
        let parts = cube.whole().split_by(field.column());
        counts.extend(
            parts.into_iter().filter_map(|(label, calls)| Some((label?.to_owned(), calls.sums().calls))),
        );
    } else if !matches!(field.kind(), Kind::Number | Kind::Time) {
        for file in tables.files(selection.range)?.iter().rev().take(FILES_SAMPLED) {
            scan::read(tables, &file.key, selection, &[field.column()], |row| {
                field.label(row).into_iter().for_each(|label| *counts.entry(label).or_default() += 1);
            })?;
        }
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_key(|(_, calls)| Reverse(*calls));
    Ok(ranked
        .into_iter()
        .map(|(value, _)| value)
        .filter(|value| !value.is_empty())
        .take(VALUES_OFFERED)
        .collect())
}

/// Stops at the first file that has one.
pub fn has_match(tables: &Tables, selection: &Selection) -> Result<bool> {
    let look = |key: &str| {
        let mut has_one = false;
        scan::read(tables, key, selection, &[], |_| has_one = true)?;
        Ok(has_one)
    };
    let files = tables.files(selection.range)?;
    let outcomes = files.par_iter().rev().map(|file| look(&file.key));
    outcomes.find_any(|outcome: &Result<bool>| !matches!(outcome, Ok(false))).unwrap_or(Ok(false))
}

/// The likeliest reason that no call is selected.
#[derive(Default, Serialize, JsonSchema)]
pub struct NoMatch {
    pub reason: String,
    /// The condition that holds for no call, and the same with the nearest value that a call has.
    pub condition: Option<String>,
    pub nearest: Option<String>,
}

/// For a selection that no call matches. `None` if there are no calls at all.
pub fn why_nothing_matches(tables: &Tables, selection: &Selection) -> Result<Option<NoMatch>> {
    let because = |reason: &str| NoMatch { reason: reason.to_owned(), ..NoMatch::default() };
    let trial = |condition: &Condition| Trial {
        condition: condition.clone(),
        has_held: false,
        values: BTreeSet::new(),
    };
    let empty = Trials { has_calls: false, each: selection.conditions.iter().map(trial).collect() };
    let trials = gather(tables, &Selection { range: selection.range, ..Selection::default() }, &empty)?;
    if !trials.has_calls {
        let is_limited = selection.range.since.is_some() || selection.range.until.is_some();
        let reason = "no call is in that time; `seismo report --by day` lists the days that have calls";
        return Ok(is_limited.then(|| because(reason)));
    }
    Ok(Some(match trials.each.iter().find(|trial| !trial.has_held) {
        Some(Trial { condition, values, .. }) => {
            let value = nearest(&condition.value, values.iter().map(String::as_str));
            let advice = value.map(|value| format!("; the nearest value is {value}")).unwrap_or_default();
            NoMatch {
                reason: format!("no call has {condition}{advice}"),
                condition: Some(condition.to_string()),
                nearest: value
                    .map(|value| Condition { value: value.to_owned(), ..condition.clone() }.to_string()),
            }
        }
        None if trials.each.is_empty() => because(
            "no call has that environment or prompt; `seismo report --by environment,prompt` lists those there are",
        ),
        None => because("no call meets all of those conditions at once"),
    }))
}

#[derive(Clone)]
struct Trials {
    has_calls: bool,
    each: Vec<Trial>,
}

/// One condition, tried alone.
#[derive(Clone)]
struct Trial {
    condition: Condition,
    has_held: bool,
    values: BTreeSet<String>,
}

impl Gather for Trials {
    fn columns(&self) -> Vec<Column> {
        self.each.iter().map(|trial| trial.condition.field.column()).collect()
    }

    fn add(&mut self, row: &Row) {
        self.has_calls = true;
        for Trial { condition, has_held, values } in self.each.iter_mut().filter(|trial| !trial.has_held) {
            *has_held = condition.holds(row);
            let is_a_name = matches!(condition.field.kind(), Kind::Text | Kind::Word | Kind::Several);
            if is_a_name && condition.operator == Operator::Equal && values.len() < MAX_CANDIDATES {
                values.extend(condition.field.label(row));
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.has_calls |= other.has_calls;
        for (own, more) in self.each.iter_mut().zip(other.each) {
            own.has_held |= more.has_held;
            own.values.extend(more.values);
        }
    }
}
