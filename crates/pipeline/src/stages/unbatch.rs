//! Splits each row along its first axis.

use penstock_array::{Column, format_shape};
use serde_json::Value as Json;

use super::flat_map::Expansions;
use crate::data::{Rows, Run, Table};
use crate::exec::{Context, Flow, Lazy, Stop, Stream, Visit};
use crate::plan::{Facts, Length, Stage, stage};
use crate::{Dataset, Error, Result};

stage! { UNBATCH: struct Unbatch(exactly 1) {} }

impl Dataset {
    pub fn unbatch(&self) -> Result<Dataset> {
        self.then(Unbatch {})
    }
}

impl Stage for Unbatch {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        facts.lose_positions("unbatch");
        facts.batched = false;
        facts.add_axes(-1);
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        lengths[0].obscured()
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        let (input, start) = (cx.open(node.input())?, cx.details(node)?.unwrap_or(0));
        cx.flow_from(
            node,
            start,
            Splitting { expansions: Expansions::new(start, &input), input, held: Rows::default() },
        )
    }
}

fn split(row: Run) -> Result<Rows> {
    let Some(table) = row.table() else { return Ok(row.into()) };
    let mut columns: Vec<Column> = Vec::new();
    for (name, value) in table.names.iter().zip(table.values(row.range().start)) {
        let column = Column::from_slices(&value)
            .ok_or_else(|| Error::data(format!("unbatch cannot split {name:?}, which is a scalar")))?;
        if let Some(first) = columns.first().filter(|first| first.rows() != column.rows()) {
            let (first, rows, shape) = (&table.names[0], first.rows(), format_shape(value.shape()));
            return Err(Error::data(format!(
                "unbatch needs equal first axes, but {first:?} has {rows} rows and {name:?} has shape {shape}"
            )));
        }
        columns.push(column);
    }
    let rows = columns.first().map_or(0, Column::rows);
    Ok(Table::new(table.names.clone(), columns, rows).into())
}

struct Splitting {
    input: Flow,
    expansions: Expansions,
    held: Rows,
}

impl Stream for Splitting {
    fn next(&mut self, at: u64, want: usize) -> Result<Rows, Stop> {
        while self.held.is_empty() {
            let row = self.input.next(1)?.pop_run(1).expect("a pull gives a row");
            self.expansions.begin(at, &self.input);
            self.held = split(row).unwrap_or_else(|error| Rows::faults(error, 1));
        }
        Ok(self.held.take(want))
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        self.expansions.locate(at, &mut self.input, visit)
    }
}
