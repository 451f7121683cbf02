//! Reads the selected calls on every core.

use std::cell::RefCell;

use anyhow::Result;
use rayon::prelude::*;
use seismo_model::{Column, Row, Selection};
use seismo_tables::Tables;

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

/// Each piece begins as a copy of `empty`.
pub(crate) fn gather<G: Gather>(tables: &Tables, selection: &Selection, empty: &G) -> Result<G> {
    let files = tables.files(selection.range)?;
    let (tested, columns) = (empty.tested(), empty.columns());
    let piece_length = files.len().div_ceil(rayon::current_num_threads() * PIECES_FOR_A_CORE).max(1);
    let pieces = files.par_chunks(piece_length).map(|piece| {
        let gathered = RefCell::new(empty.clone());
        for file in piece {
            let test = (tested.as_slice(), |row: &Row| gathered.borrow_mut().wants(row));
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
            if is_in_range(row) {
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
