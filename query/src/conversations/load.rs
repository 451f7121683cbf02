//! Reads the calls that may be turns of a longer conversation, and links them.
//!
//! Most calls stand alone. A first, narrow reading finds what the later turns refer to, so that those calls need not be held.

use std::num::NonZeroU64;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;
use rust_decimal::Decimal;
use seismo_alarms::turn::{self, Link, Turn, mark};
use seismo_attribution::prices::Pricer;
use seismo_model::{Column, Groups, Outcome, Row, Selection};
use seismo_tables::{Summed, Tables};

use super::cache::CacheUse;
use super::summary::{Order, Rank};
use crate::scan::{Gather, GatherSums, gather, gather_sums};

/// What is held of a call.
#[derive(Clone)]
pub(crate) struct Call {
    pub turn: Turn,
    pub request_id: Box<str>,
    pub labels: Arc<Labels>,
    pub is_selected: bool,
    pub is_error: bool,
    pub cost_usd: Option<Decimal>,
    pub tool_calls: u16,
    pub tool_errors: u16,
    pub tool_calls_hash: Option<NonZeroU64>,
    pub cache: CacheUse,
}

/// What many calls have in common.
#[derive(Default)]
pub(crate) struct Labels {
    pub caller: Option<String>,
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub regions: [Option<String>; 2],
    pub tools_hash: Option<String>,
    pub first_tool: Option<String>,
}

impl AsRef<Turn> for Call {
    fn as_ref(&self) -> &Turn {
        &self.turn
    }
}

/// Calls in order of time, and the conversations that they make.
pub(crate) struct Linked {
    pub calls: Vec<Call>,
    pub links: Vec<Link>,
    /// The place of each call's conversation's first, and its own, sorted.
    members: Vec<(u32, u32)>,
    /// Selected calls that stand alone, and were not among the first in the order that was asked for.
    pub left_out: usize,
}

impl Linked {
    /// Of the calls that stand alone, it keeps the first few in some order. With `pricer`, it can price cache misses.
    pub fn read(
        tables: &Tables,
        selection: &Selection,
        alone: (Order, usize),
        pricer: Option<&Pricer>,
    ) -> Result<Self> {
        // A conversation is taken whole if any of its calls is selected.
        let in_range = Selection { range: selection.range, ..Selection::default() };
        let is_needed = alone.1 > 0 || gather_sums(tables, &in_range, &HasLaterTurns(false))?.0;
        let sought =
            if is_needed { gather(tables, &in_range, &Sought::default())? } else { Sought::default() };
        let mut loader = Loader {
            selection,
            sought: &sought,
            alone,
            pricer,
            labels: Groups::default(),
            held: Held::default(),
            last_kept: None,
        };
        if is_needed {
            loader = gather(tables, &in_range, &loader)?;
        }
        loader.keep_first();
        let Held { mut calls, singles, left_out } = loader.held;
        drop(sought);
        calls.extend(singles.into_iter().map(|(_, call)| call));
        turn::sort(&mut calls, |a, b| a.request_id.cmp(&b.request_id));
        let links = turn::link(&calls);

        let mut sessions = std::collections::HashMap::new();
        let mut members = Vec::with_capacity(calls.len());
        for ((place, call), link) in (0..).zip(&calls).zip(&links) {
            let first =
                call.turn.session().map_or(link.first, |session| *sessions.entry(session).or_insert(place));
            members.push((first, place));
        }
        members.sort_unstable();
        Ok(Self { calls, links, members, left_out })
    }

    /// The places of each one's calls, in order of time.
    pub fn conversations(&self) -> impl Iterator<Item = Vec<usize>> {
        let each = self.members.chunk_by(|a, b| a.0 == b.0);
        each.map(|own| own.iter().map(|(_, place)| *place as usize).collect())
    }
}

#[derive(Clone)]
struct HasLaterTurns(bool);

impl Gather for HasLaterTurns {
    fn columns(&self) -> Vec<Column> {
        vec![Column::MessageCount]
    }

    fn add(&mut self, row: &Row) {
        self.0 |= row.message_count > Some(1);
    }

    fn merge(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl GatherSums for HasLaterTurns {
    fn summed_columns(&self) -> Vec<Column> {
        self.columns()
    }

    fn add_sum(&mut self, row: &Row, _: &Summed) -> bool {
        self.add(row);
        true
    }
}

/// The marks by which later turns and retries know an earlier call.
#[derive(Clone, Default)]
struct Sought {
    marks: HashSet<NonZeroU64>,
    has_later_turns: bool,
}

impl Sought {
    /// What [`Self::may_link`] reads.
    fn columns_of_links(&self) -> Vec<Column> {
        let continued = [Column::ConversationHash, Column::ExchangeHash].into_iter();
        let own = [Column::MessageCount, Column::RequestMetadata, Column::InputHash];
        continued.filter(|_| self.has_later_turns).chain(own).collect()
    }

    /// False for a call that is sure to stand alone.
    fn may_link(&self, row: &Row) -> bool {
        let continued = [&row.conversation_hash, &row.exchange_hash].into_iter();
        let hashes = continued.filter(|_| self.has_later_turns).chain([&row.input_hash]);
        row.message_count > Some(1)
            || Turn::session_of(row).is_some()
            || hashes.flatten().filter_map(|hash| mark(hash)).any(|mark| self.marks.contains(&mark))
    }
}

impl Gather for Sought {
    fn columns(&self) -> Vec<Column> {
        [self.tested(), vec![Column::ConversationHash, Column::InputHash, Column::PreviousExchangeHash]]
            .concat()
    }

    fn tested(&self) -> Vec<Column> {
        vec![Column::MessageCount, Column::Outcome, Column::Verdict]
    }

    fn wants(&mut self, row: &Row) -> bool {
        row.message_count > Some(1) || Turn::has_failed(row)
    }

    fn add(&mut self, row: &Row) {
        let is_later = row.message_count > Some(1);
        self.has_later_turns |= is_later;
        let hashes = [
            row.conversation_hash.as_ref().filter(|_| is_later),
            row.previous_exchange_hash.as_ref(),
            row.input_hash.as_ref().filter(|_| Turn::has_failed(row)),
        ];
        self.marks.extend(hashes.into_iter().flatten().filter_map(|hash| mark(hash)));
    }

    fn merge(&mut self, other: Self) {
        self.marks.extend(other.marks);
        self.has_later_turns |= other.has_later_turns;
    }
}

#[derive(Clone, Default)]
struct Held {
    calls: Vec<Call>,
    singles: Vec<(Rank, Call)>,
    left_out: usize,
}

#[derive(Clone)]
struct Loader<'a> {
    selection: &'a Selection,
    sought: &'a Sought,
    alone: (Order, usize),
    pricer: Option<&'a Pricer>,
    labels: Groups<(), Option<Arc<Labels>>>,
    held: Held,
    /// A call that stands alone and comes after this is left out.
    last_kept: Option<Rank>,
}

impl Loader<'_> {
    fn call(&mut self, row: &Row) -> Call {
        let turn = Turn::of(row);
        let model = row.model.as_ref().or(row.model_id.as_ref());
        let first_tool = row.tools_called.iter().flatten().next();
        let spelled = (
            &row.caller,
            &row.prompt,
            model,
            &row.region,
            &row.inference_region,
            &row.tools_hash,
            first_tool,
        );
        let labels = self.labels.entry(spelled, || ()).get_or_insert_with(|| {
            Arc::new(Labels {
                caller: row.caller.clone(),
                prompt: row.prompt.clone(),
                model: model.cloned(),
                regions: [row.region.clone(), row.inference_region.clone()],
                tools_hash: row.tools_hash.clone(),
                first_tool: first_tool.cloned(),
            })
        });
        Call {
            turn,
            request_id: row.request_id.as_str().into(),
            labels: labels.clone(),
            is_selected: self.selection.matches(row),
            is_error: row.outcome == Outcome::Error,
            cost_usd: row.cost_usd,
            tool_calls: row.tools_called.as_ref().map_or(0, |names| names.len() as u16),
            tool_errors: row.tool_errors.unwrap_or(0) as u16,
            tool_calls_hash: row.tool_calls_hash.as_deref().and_then(mark),
            cache: CacheUse::of(row, self.pricer.filter(|_| turn.follows)),
        }
    }

    fn keep_first(&mut self) {
        let (limit, singles) = (self.alone.1, &mut self.held.singles);
        if singles.len() > limit {
            let (_, (next, _), _) = singles
                .select_nth_unstable_by(limit, |a, b| (a.0, &a.1.request_id).cmp(&(b.0, &b.1.request_id)));
            self.last_kept = Some(*next);
            self.held.left_out += singles.len() - limit;
            singles.truncate(limit);
        }
    }
}

impl Gather for Loader<'_> {
    fn columns(&self) -> Vec<Column> {
        let own = [
            Column::RequestId,
            Column::Prompt,
            Column::Model,
            Column::ModelId,
            Column::Region,
            Column::InferenceRegion,
            Column::CostUsd,
            Column::ToolsCalled,
            Column::ToolErrors,
            Column::ToolsHash,
        ];
        [&own, Turn::COLUMNS, &CacheUse::columns(self.pricer.is_some()), &self.selection.columns()].concat()
    }

    fn tested(&self) -> Vec<Column> {
        [self.sought.columns_of_links(), vec![self.alone.0.column()], self.selection.columns()].concat()
    }

    fn wants(&mut self, row: &Row) -> bool {
        if self.sought.may_link(row) {
            return true;
        }
        let (order, limit) = self.alone;
        let is_counted = limit > 0 && self.selection.matches(row);
        let is_left_out = is_counted && self.last_kept.is_some_and(|last| order.rank_alone(row) > last);
        self.held.left_out += usize::from(is_left_out);
        is_counted && !is_left_out
    }

    fn add(&mut self, row: &Row) {
        let call = self.call(row);
        if self.sought.may_link(row) {
            self.held.calls.push(call);
        } else {
            self.held.singles.push((self.alone.0.rank_alone(row), call));
            if self.held.singles.len() > self.alone.1.saturating_mul(2).max(256) {
                self.keep_first();
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.held.calls.extend(other.held.calls);
        self.held.singles.extend(other.held.singles);
        self.held.left_out += other.held.left_out;
    }
}
