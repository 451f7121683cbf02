//! Reads the selected calls on every core.

use std::cell::RefCell;

use anyhow::Result;
use foldhash::HashSet;
use jiff::Timestamp;
use rayon::prelude::*;
use seismo_model::{Column, Row, Selection, hour_number};
use seismo_store::Listed;
use seismo_tables::{SUMMED_BY, Summed, Tables};

/// More than one each, since files differ in size. Each piece costs a merge.
const PIECES_FOR_A_CORE: usize = 2;

/// Something that is worked out from rows, in any order and in pieces.
pub(crate) trait Gather: Clone + Send + Sync {
    /// What [`Self::add`] reads, besides `started_at`.
    fn columns(&self) -> Vec<Column>;

    /// What [`Self::wants`] reads, besides `started_at`.
    fn tested(&self) -> Vec<Column> {
        Vec::new()
    }

    /// Asked of all of a file's rows before any is added, so that its other columns are decoded for few of them.
    fn wants(&mut self, _: &Row) -> bool {
        true
    }

    fn add(&mut self, row: &Row);

    fn merge(&mut self, other: Self);
}

/// Something for which the spend rollup's sums may stand in for their calls.
pub(crate) trait GatherSums: Gather {
    /// What [`Self::add_sum`] reads, besides `started_at`.
    fn summed_columns(&self) -> Vec<Column>;

    /// After `false`, the sums of that hour are dropped, and its calls are added instead.
    fn add_sum(&mut self, row: &Row, summed: &Summed) -> bool;
}

/// Each piece begins as a copy of `empty`.
pub(crate) fn gather<G: Gather>(tables: &Tables, selection: &Selection, empty: &G) -> Result<G> {
    gather_files(tables, &tables.files(selection.range)?, selection, &|_| true, empty)
}

/// Only of the hours that are wanted, which are counted from 1970.
pub(crate) fn gather_hours<G: Gather>(
    tables: &Tables,
    selection: &Selection,
    is_wanted: impl Fn(i64) -> bool + Sync,
    empty: &G,
) -> Result<G> {
    let files = tables.files_of_hours(selection.range, &is_wanted)?;
    gather_files(tables, &files, selection, &|row| is_wanted(hour_number(row.started_at)), empty)
}

/// Reads only the calls of the hours that the rollup cannot answer for.
pub(crate) fn gather_sums<G: GatherSums>(tables: &Tables, selection: &Selection, empty: &G) -> Result<G> {
    if !selection.columns().iter().all(|column| SUMMED_BY.contains(column)) {
        return gather(tables, selection, empty);
    }
    let columns = [empty.summed_columns(), selection.columns(), vec![Column::StartedAt]].concat();
    let add_hour = |(mut done, mut all): (HashSet<i64>, G), (hour, has_calls): (Timestamp, bool)| {
        let (mut own, mut is_enough) = (empty.clone(), true);
        let add = |row: &Row, summed: &Summed| {
            is_enough = is_enough && (!selection.matches(row) || own.add_sum(row, summed));
        };
        if !has_calls || (tables.read_sums(hour, &columns, add)? && is_enough) {
            done.insert(hour_number(hour));
            all.merge(own);
        }
        anyhow::Ok((done, all))
    };
    let nothing = || (HashSet::default(), empty.clone());
    let hours = tables.summed_hours(selection.range)?;
    let pieces = hours
        .par_chunks(piece_length(hours.len()))
        .map(|piece| piece.iter().copied().try_fold(nothing(), add_hour));
    let (done, mut all) = pieces.try_reduce(nothing, |(mut done, mut all), (more_done, more)| {
        done.extend(more_done);
        all.merge(more);
        Ok((done, all))
    })?;
    all.merge(gather_hours(tables, selection, |hour| !done.contains(&hour), empty)?);
    Ok(all)
}

fn piece_length(count: usize) -> usize {
    count.div_ceil(rayon::current_num_threads() * PIECES_FOR_A_CORE).max(1)
}

fn gather_files<G: Gather>(
    tables: &Tables,
    files: &[Listed],
    selection: &Selection,
    is_in_time: &(impl Fn(&Row) -> bool + Sync),
    empty: &G,
) -> Result<G> {
    let (tested, columns) = (empty.tested(), empty.columns());
    let pieces = files.par_chunks(piece_length(files.len())).map(|piece| {
        let gathered = RefCell::new(empty.clone());
        for file in piece {
            let test = (tested.as_slice(), |row: &Row| is_in_time(row) && gathered.borrow_mut().wants(row));
            read_where(tables, &file.key, selection, test, &columns, |row| gathered.borrow_mut().add(row))?;
        }
        Ok(gathered.into_inner())
    });
    let merged = pieces.try_reduce_with(|mut all, more| {
        all.merge(more);
        Ok(all)
    });
    merged.unwrap_or_else(|| Ok(empty.clone()))
}

/// The selected calls of one file.
pub(crate) fn read(
    tables: &Tables,
    key: &str,
    selection: &Selection,
    columns: &[Column],
    visit: impl FnMut(&Row),
) -> Result<()> {
    read_where(tables, key, selection, (&[], |_: &Row| true), columns, visit)
}

fn read_where(
    tables: &Tables,
    key: &str,
    selection: &Selection,
    (tested, mut test): (&[Column], impl FnMut(&Row) -> bool),
    columns: &[Column],
    mut visit: impl FnMut(&Row),
) -> Result<()> {
    let columns = [columns, &[Column::StartedAt]].concat();
    let is_in_range = |row: &Row| selection.range.contains(row.started_at);
    let mut tested = [&selection.columns(), tested].concat();
    if tested.is_empty() {
        tables.read(key, Some(&columns), |row| {
            if is_in_range(row) && test(row) {
                visit(row);
            }
        })?;
    } else {
        tested.push(Column::StartedAt);
        let is_wanted = |row: &Row| is_in_range(row) && selection.matches(row) && test(row);
        tables.read_where(key, (&tested, is_wanted), &columns, visit)?;
    }
    Ok(())
}
