//! Keeps the rows that a predicate accepts. Faults and holes are kept too, since the predicate cannot judge them.

use std::sync::Arc;

use penstock_array::{Column, DType, format_shape};
use serde_json::Value as Json;

use super::map::arguments;
use crate::data::{Body, Names, Rows, Run, Table};
use crate::exec::{Context, Cost, Flow, Lazy, Marks, Positions, Stop, Stream, Visit, WHOLE};
use crate::function::Caller;
use crate::plan::{Facts, Length, Stage, stage};
use crate::{Callback, Dataset, Error, MapOptions, OnError, Result};

stage! { FILTER: struct Filter(exactly 1) { predicate: Callback, input_columns: Option<Names>, on_error: OnError } }

impl Dataset {
    /// The predicate gets every column unless `options` names some, and returns one bool.
    pub fn filter(&self, predicate: Callback, options: MapOptions) -> Result<Dataset> {
        let MapOptions { input_columns, on_error, .. } = options.checked()?;
        self.then(Filter { predicate, input_columns, on_error })
    }
}

impl Stage for Filter {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        facts.call();
        facts.lose_positions("filter");
        facts.holes |= self.on_error == OnError::Skip;
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        lengths[0].obscured()
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        let (caller, columns) =
            (Caller { on_error: self.on_error, ..Caller::new("filter", &self.predicate) }, self.input_columns.clone());
        let mark = move |rows: Rows, positions: Positions<'_>| {
            rows.try_map_stretches(|table, first| {
                match arguments("filter", &table, columns.as_ref().unwrap_or(&table.names)) {
                    Ok((arguments, _)) => {
                        Ok(mark(&caller, table, caller.call_each(&arguments, |row| positions.of(first + row))?))
                    }
                    Err(error) => Ok(Rows::faults(error, table.rows)),
                }
            })
        };
        keep_marked(cx, node, cx.open_lazy(node.input())?.then(node, Cost::Call, Arc::new(mark)))
    }
}

fn mark(caller: &Caller, table: Table, verdicts: Rows) -> Rows {
    let (mut rows, mut marked) = (Rows::from(table), Rows::default());
    for run in verdicts {
        let Some(verdicts) = run.table() else {
            rows.pop_run(1);
            marked.push(run);
            continue;
        };
        let verdicts: Vec<Result<bool>> = run.range().map(|row| verdict(caller, &verdicts.columns, row)).collect();
        for alike in verdicts.chunk_by(|a, b| matches!((a, b), (Ok(a), Ok(b)) if a == b)) {
            let judged = rows.pop_run(alike.len());
            match &alike[0] {
                Ok(true) => marked.extend(judged),
                Ok(false) => marked.push_dropped(alike.len()),
                Err(error) => marked.push_fault(error.clone()),
            }
        }
    }
    marked
}

fn verdict(caller: &Caller, results: &[Column], row: usize) -> Result<bool> {
    let found = match results {
        [Column::Dense(dense)] if dense.dtype() == DType::Bool && dense.span(0..1).len() == 1 => {
            return Ok(dense.data()[row] != 0);
        }
        [column] => match column.value(row) {
            value if let Some(number) = value.number() => return Ok(number.as_f64() != 0.0),
            value => format!("{} of shape {}", value.item_type(), format_shape(value.shape())),
        },
        _ => format!("{} values", results.len()),
    };
    Err(Error::data(format!("{} must return one bool, not {found}", caller.label())))
}

/// The stream of `node`: the rows of `marked` that are not marked as dropped.
pub(super) fn keep_marked(cx: &Context, node: &Dataset, marked: Lazy) -> Result<Lazy> {
    let input = marked.force();
    let marks = Marks::new(cx.position(node), Stretch { before: input.position(), start: input.position() });
    cx.flow(node, Keeping { input, marks, held: Rows::default() })
}

/// Kept rows that were neighbours in the input.
struct Stretch {
    /// The input's position after the kept row before them, and at the first of them.
    before: u64,
    start: u64,
}

struct Keeping {
    input: Flow,
    marks: Marks<Stretch>,
    held: Rows,
}

impl Stream for Keeping {
    fn next(&mut self, at: u64, want: usize) -> Result<Rows, Stop> {
        while self.held.is_empty() {
            let rows = self.input.next(want)?;
            let (mut position, total) = (self.input.position() - rows.len() as u64, rows.len());
            for run in rows {
                position += run.rows() as u64;
                if !matches!(run.chunk.body, Body::Dropped) {
                    self.keep(at + self.held.len() as u64, position - run.rows() as u64, run);
                }
            }
            if self.held.len() * 2 < total {
                self.held = std::mem::take(&mut self.held).compacted();
            }
        }
        Ok(std::mem::take(&mut self.held))
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        let input_at = match self.marks.find(at, visit) {
            _ if at == WHOLE => WHOLE,
            (first, stretch) if *first == at => stretch.before,
            (first, stretch) => stretch.start + (at - *first),
        };
        self.input.locate(input_at, visit);
        None
    }
}

impl Keeping {
    fn keep(&mut self, at: u64, start: u64, run: Run) {
        let (first, stretch) = self.marks.last();
        let before = stretch.start + (at - *first);
        if before != start {
            self.marks.push(at, Stretch { before, start });
        }
        self.held.push(run);
    }
}
