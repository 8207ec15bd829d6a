//! Evenly spaced integers.

use std::sync::Arc;

use penstock_array::{BufferMut, Column, DType, Dense};

use super::Selection;
use crate::data::{Names, Rows, Table};
use crate::error::ensure;
use crate::exec::{Context, Indexed, Lazy, Stop, Stream};
use crate::plan::{Facts, Length, Stage, stage};
use crate::{ArrayType, Dataset, Result};

stage! { RANGE: struct Range(exactly 0) { start: i64, stop: i64, step: i64 } }

impl Dataset {
    /// One int64 column, `value`, as Python's `range` counts.
    pub fn range(start: i64, stop: i64, step: i64) -> Result<Dataset> {
        ensure!(step != 0, "step cannot be 0");
        Dataset::new(Range { start, stop, step }, vec![])
    }

    pub fn range_with(start: i64, stop: i64, step: i64, selection: &Selection) -> Result<Dataset> {
        selection.of_indexed(&Dataset::range(start, stop, step)?, false)
    }
}

impl Range {
    fn numbers(&self) -> Numbers<impl Fn(u64) -> u64 + use<>> {
        let Range { start, stop, step } = *self;
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let rows = (span.max(0) as u64).div_ceil(step.unsigned_abs().max(1));
        Numbers::new("value", rows, move |index| index.wrapping_mul(step as u64).wrapping_add(start as u64))
    }
}

impl Stage for Range {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        facts.columns = Some(self.numbers().names);
        facts.set_arrays([("value".into(), ArrayType { dtype: DType::I64, rank: 0 })]);
    }

    fn length(&self, _: &[Length], _: &[Dataset]) -> Length {
        Length::of(self.numbers().rows)
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        cx.flow(node, self.numbers())
    }

    fn index(&self, _: &Context, _: &Dataset) -> Result<Arc<dyn Indexed>> {
        Ok(Arc::new(self.numbers()))
    }
}

/// One int64 column whose value is a function of the position.
pub(crate) struct Numbers<F> {
    names: Names,
    rows: u64,
    value: F,
}

impl<F: Fn(u64) -> u64> Numbers<F> {
    pub fn new(name: &str, rows: u64, value: F) -> Numbers<F> {
        Numbers { names: Names::from([name.to_owned()]), rows, value }
    }

    fn table(&self, positions: impl ExactSizeIterator<Item = u64>) -> Rows {
        let (rows, mut data) = (positions.len(), BufferMut::default());
        data.extend_with(positions.map(&self.value));
        Table::new(self.names.clone(), vec![Column::Dense(Dense::new(DType::I64, &[], rows, data.freeze()))], rows)
            .into()
    }
}

impl<F: Fn(u64) -> u64 + Send> Stream for Numbers<F> {
    fn next(&mut self, at: u64, want: usize) -> Result<Rows, Stop> {
        match self.rows.saturating_sub(at).min(want as u64) as usize {
            0 => Err(Stop::End(None)),
            rows => Ok(self.table((0..rows).map(|row| at + row as u64))),
        }
    }

    fn skip(&mut self, at: u64, count: u64) -> Result<u64, Stop> {
        Some(self.rows.saturating_sub(at).min(count)).filter(|count| *count > 0).ok_or(Stop::End(None))
    }
}

impl<F: Fn(u64) -> u64 + Send + Sync> Indexed for Numbers<F> {
    fn rows(&self) -> u64 {
        self.rows
    }

    fn get(&self, indexes: &[u64]) -> Result<Rows> {
        Ok(self.table(indexes.iter().map(|index| index % self.rows)))
    }
}
