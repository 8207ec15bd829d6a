//! Calls a user's function on the members of each batch, and stacks what it returns.

use std::sync::Arc;

use penstock_array::{Column, Value, stack};

use super::{Batch, BatchInfo};
use crate::data::{Names, Rows, Run, Table};
use crate::exec::{Positions, RowOp};
use crate::function::Caller;
use crate::stages::map::Wiring;
use crate::stages::stack::{Stack, members_of};
use crate::{Error, Result};

pub struct PerBatch {
    batch: Batch,
    caller: Caller,
    stack: Stack,
    epoch: u64,
}

impl PerBatch {
    pub fn new(batch: &Batch, caller: Caller, stack: Stack, epoch: u64) -> PerBatch {
        PerBatch { batch: batch.clone(), caller, stack, epoch }
    }

    pub fn wiring(batch: &Batch, old: &Names) -> Result<Wiring> {
        Wiring::new("per_batch_map", old, batch.input_columns.as_ref().unwrap_or(old), batch.output_columns.as_ref())
    }

    fn map(&self, members: &Table, number: u64) -> Result<Table> {
        let wiring = PerBatch::wiring(&self.batch, &members.names)?;
        let list =
            |column: usize| Value::List((0..members.rows).map(|row| members.columns[column].value(row)).collect());
        let info = Value::Object(Arc::new(BatchInfo { batch: number, epoch: self.epoch }));
        let arguments = wiring.inputs.iter().map(|&column| list(column)).chain([info]);
        let results = self.caller.call(arguments, "batch", number)?.values;
        let single = |value| Column::Values(vec![value]);
        let results: Vec<Column> = results.into_iter().map(single).collect();
        let columns = wiring.connect(&self.caller.label(), &results, |column| single(list(column)))?;
        let stacked = columns.iter().zip(wiring.names().iter()).map(|(column, name)| match column.value(0) {
            Value::List(values) if values.is_empty() => {
                Err(Error::data(format!("{} returned no rows for {name:?}", self.caller.label())))
            }
            Value::List(values) => stack(&values, None).map(single).map_err(|error| {
                let same_rows = values.len() == members.rows;
                self.stack.cannot_stack(Some(members).filter(|_| same_rows), name, error)
            }),
            already_stacked => Ok(single(already_stacked)),
        });
        Ok(Table::new(wiring.names().clone(), stacked.collect::<Result<_>>()?, 1))
    }
}

impl RowOp for PerBatch {
    fn apply(&self, rows: Rows, positions: Positions<'_>) -> Result<Rows> {
        let mut mapped = Rows::default();
        for mut batches in rows.into_iter().map(Run::into_batches) {
            for size in batches.sizes {
                match members_of(batches.members.take(size))
                    .map(|members| self.map(&members, positions.of(mapped.len())))
                {
                    Ok(Ok(batch)) => mapped.append(batch.into()),
                    Ok(Err(stop)) if stop.is_transient() => return Err(stop),
                    Ok(Err(error)) => mapped.push_fault(error),
                    Err(fault) => mapped.push(fault),
                }
            }
        }
        Ok(mapped)
    }
}
