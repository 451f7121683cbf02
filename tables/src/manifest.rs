//! A day's record of which files of `invocations` its rollups reflect.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use seismo_store::{Store, Tag};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::Error;
use crate::file::Span;
use crate::layout::{CALLER_HOURLY, partition};

const NAME: &str = "_ledger.json";
const FORMAT: u32 = 1;

pub type Hours = BTreeSet<i8>;
pub type Tags = BTreeMap<i8, Tag>;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// Hours from this one on were still open.
    pub closed_hours: i8,
    /// Of `invocations`, by name.
    pub files: BTreeMap<String, Source>,
    /// Each file of `caller_hourly` as it was written, by hour.
    pub written: Tags,
    /// The same for the spend rollup, which lacks the hours that an earlier release rolled up.
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub summed: Tags,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub tag: Tag,
    pub hours: Hours,
    pub span: Span,
}

impl Manifest {
    /// One that is missing or damaged is empty, which only means that every hour is stale.
    pub fn read(store: &dyn Store, day: Date) -> Result<Self, Error> {
        let object = store.get(&key(day))?;
        let value = object.and_then(|object| serde_json::from_slice::<serde_json::Value>(&object.bytes).ok());
        let Some(value) = value else { return Ok(Self::default()) };
        let manifest = Self::deserialize(&value).unwrap_or_default();
        let is_sound = value["format"] == FORMAT && value["checksum"] == manifest.checksum();
        Ok(if is_sound { manifest } else { Self::default() })
    }

    pub fn write(&self, store: &dyn Store, day: Date) -> Result<(), Error> {
        let mut value = serde_json::json!(self);
        value["format"] = FORMAT.into();
        value["checksum"] = self.checksum().into();
        Ok(store.overwrite(&key(day), value.to_string().into())?)
    }

    /// Queries trust the spans to leave files out.
    fn checksum(&self) -> String {
        format!("{:016x}", XxHash3_64::oneshot(&serde_json::to_vec(self).unwrap_or_default()))
    }

    pub fn has_calls_in(&self, hour: i8) -> bool {
        self.files.values().any(|source| source.hours.contains(&hour))
    }

    /// Those that were open, or whose sources are no longer the same.
    pub fn hours_changed_in(&self, now: &Self) -> Hours {
        self.hours_unlike(now).chain(now.hours_unlike(self)).chain(self.closed_hours..24).collect()
    }

    /// The hours of the files that are here, and not the same in `other`.
    fn hours_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = i8> + 'a {
        let changed = self.files.iter().filter(|(name, source)| other.files.get(*name) != Some(source));
        changed.flat_map(|(_, source)| source.hours.iter().copied())
    }
}

fn key(day: Date) -> String {
    format!("{}/{NAME}", partition(CALLER_HOURLY, day))
}
