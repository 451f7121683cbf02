//! The decisions so far, and the messages that they call for, in one object: so they change together or not at all.

use anyhow::Result;
use jiff::Timestamp;
use seismo_alarms::Monitor;
use seismo_store::{Store, document};
use serde::{Deserialize, Serialize};

use crate::notification::Notification;
use crate::outbox::{Outbox, Routes};

const KEY: &str = "state/alarms.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub monitor: Monitor,
    pub outbox: Vec<Notification>,
    routes: Routes,
    /// When the newest call that has been decided started, to within five minutes.
    pub last_call_at: Option<Timestamp>,
    /// The day on which budgets were last set against the tables, and for which teams.
    pub(super) spending_corrected: Option<(jiff::civil::Date, Vec<String>)>,
}

impl State {
    pub fn outbox(&mut self) -> Outbox<'_> {
        Outbox { waiting: &mut self.outbox, routes: &mut self.routes }
    }

    pub fn read(store: &dyn Store) -> Result<Self> {
        Ok(document::read(store, KEY)?.unwrap_or_default())
    }

    pub fn update<R>(store: &dyn Store, change: impl FnMut(&mut Self) -> Result<R>) -> Result<(Self, R)> {
        document::update(store, KEY, change)
    }
}
