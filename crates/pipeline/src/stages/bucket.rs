//! Batches rows of similar length together, so that little padding is needed.

use std::collections::VecDeque;
use std::sync::Arc;

use penstock_array::{Number, Padding, Value};
use penstock_formats::DataError;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::check_names;
use super::stack::{PadInfo, Stack};
use crate::data::{Batches, Body, Names, Rows, Run, find_columns};
use crate::error::ensure;
use crate::exec::{Context, Cost, Flow, Lazy, Marks, Positions, Purpose, Refill, Stop, Stream, Visit, WHOLE};
use crate::function::Caller;
use crate::plan::{Facts, Length, Shared, Stage, stage};
use crate::{Callback, Dataset, Error, OnError, Parameters, Result};

const STAGE: &str = "bucket_batch_by_length";

stage! {
    BUCKET: struct BucketBatch(exactly 1) {
        columns: Names,
        boundaries: Arc<[usize]>,
        sizes: Arc<[usize]>,
        length_function: Option<Callback>,
        pad: Shared<PadInfo>,
        pad_to_boundary: bool,
        drop_remainder: bool,
    }
}

pub struct Buckets {
    /// What the length function gets. Without one, the column whose first axis is the length.
    pub columns: Names,
    /// A length equal to a boundary belongs to the bucket above it.
    pub boundaries: Vec<usize>,
    pub sizes: Vec<usize>,
    pub length_function: Option<Callback>,
    pub pad: PadInfo,
    /// Pads free axes to one less than the bucket's upper boundary, not to the longest row.
    pub pad_to_boundary: bool,
    pub drop_remainder: bool,
}

impl Dataset {
    pub fn bucket_batch_by_length(&self, buckets: Buckets) -> Result<Dataset> {
        let Buckets { columns, boundaries, sizes, length_function, mut pad, pad_to_boundary, drop_remainder } = buckets;
        check_names("column_names", &columns)?;
        ensure!(
            length_function.is_some() || columns.len() == 1,
            "several column_names need an element_length_function"
        );
        let rising = boundaries.first().is_some_and(|first| *first > 0) && boundaries.is_sorted_by(|a, b| a < b);
        ensure!(rising, "bucket_boundaries must be positive and strictly increasing, not {boundaries:?}");
        let count = boundaries.len() + 1;
        ensure!(
            sizes.len() == count && !sizes.contains(&0),
            "bucket_batch_sizes must be {count} positive sizes, not {sizes:?}"
        );
        if pad_to_boundary && pad.is_empty() {
            pad = columns.iter().map(|name| (name.clone(), Padding::default())).collect();
        }
        let (boundaries, sizes, pad) = (boundaries.into(), sizes.into(), Shared::new("pad_info", Arc::new(pad)));
        self.then(BucketBatch { columns, boundaries, sizes, length_function, pad, pad_to_boundary, drop_remainder })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Details {
    /// The input's position.
    used: u64,
    /// For each bucket, how far back from `used` its rows are.
    waiting: Vec<Vec<u64>>,
}

impl Stage for BucketBatch {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        if let Some(function) = &self.length_function {
            facts.call(function);
        }
        facts.lose_positions(STAGE);
        facts.add_axes(1);
        (facts.holes, facts.batched) = (false, true);
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        lengths[0].obscured()
    }

    fn function(&self, inputs: &[Dataset]) -> Option<(&'static str, Option<Parameters>)> {
        Some(("length_function", Some(inputs[0].facts().parameters(Some(&self.columns)))))
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        let Details { used, waiting } = cx.details(node)?.unwrap_or_default();
        let mut buckets = vec![Bucket::default(); self.sizes.len()];
        for (bucket, waiting) in buckets.iter_mut().zip(waiting) {
            bucket.positions = waiting.iter().map(|back| used.saturating_sub(*back)).collect();
        }
        let refill = Some(Refill::new(buckets.iter().flat_map(|bucket| &bucket.positions).copied().collect(), used));
        let emitted = Marks::new(cx.position(node), Emitted { used, seen: used, bucket: 0, positions: vec![] });
        let (stage, input, calls) = (self.clone(), cx.open(node.input())?, node.facts().calls);
        let caller = self
            .length_function
            .as_ref()
            .map(|function| Caller::new(STAGE, function, OnError::Raise, cx, node))
            .transpose()?;
        let sorting = Sorting { stage, input, caller, calls, refill, buckets, used, emitted, held: VecDeque::new() };
        let before = Arc::new(|rows: Rows, _: Positions<'_>| Ok(rows));
        Ok(cx.flow(node, sorting)?.then(
            node,
            Cost::Copy,
            Arc::new(Stack { label: STAGE.into(), before, pad: Some(self.pad.arc()) }),
        ))
    }
}

#[derive(Clone, Default)]
struct Bucket {
    rows: Rows,
    positions: Vec<u64>,
}

/// A batch that has left, with the input's position after it and the end of what was looked at to make it.
struct Emitted {
    used: u64,
    seen: u64,
    bucket: usize,
    positions: Vec<u64>,
}

struct Sorting {
    stage: BucketBatch,
    input: Flow,
    caller: Option<Caller>,
    calls: bool,
    refill: Option<Refill>,
    buckets: Vec<Bucket>,
    /// The rows that have been put in a bucket, or have left alone as a fault.
    used: u64,
    held: VecDeque<Run>,
    emitted: Marks<Emitted>,
}

impl Sorting {
    fn refill(&mut self) -> Result<(), Stop> {
        if let Some(refill) = &mut self.refill {
            let mut rows = refill.poll(&mut self.input)?;
            self.buckets
                .iter_mut()
                .for_each(|bucket| bucket.rows = bucket.positions.iter().filter_map(|at| rows.remove(at)).collect());
            self.refill = None;
        }
        Ok(())
    }

    fn length_of(&self, row: &Run) -> Result<usize> {
        let (table, index) = (row.table().expect("the row is not a fault"), row.range().start);
        let columns = find_columns(STAGE, &table.names, &self.stage.columns)?;
        let Some(caller) = &self.caller else {
            let scalar =
                || DataError::new(format!("{STAGE} needs a length, but {:?} is a scalar", self.stage.columns[0]));
            return Ok(*table.columns[columns[0]]
                .shape(index)
                .first()
                .ok_or_else(|| scalar().help("pass an element_length_function"))?);
        };
        let arguments = columns.iter().map(|&column| table.columns[column].value(index));
        match caller.call(arguments, "row", self.used)?.values.first().and_then(Value::number) {
            Some(Number::Int(length @ 0..)) => Ok(length as usize),
            _ => Err(Error::data(format!("{} must return a whole number that is not negative", caller.label()))),
        }
    }

    fn bucket_of(&self, row: &Run) -> Result<usize> {
        let (length, boundaries) = (self.length_of(row)?, &self.stage.boundaries);
        let bucket = boundaries.partition_point(|boundary| *boundary <= length);
        if self.stage.pad_to_boundary && bucket == boundaries.len() {
            let error = DataError::new(format!(
                "row {} has length {length}, and no boundary lies above that to pad to",
                self.used
            ));
            return Err(error.help("add a larger boundary, or leave out pad_to_bucket_boundary").into());
        }
        Ok(bucket)
    }

    fn emit(&mut self, at: u64, bucket: usize, Bucket { rows, positions }: Bucket, seen: u64) -> Rows {
        self.emitted.push(at + 1, Emitted { used: self.used, seen, bucket, positions });
        let padded_length =
            self.stage.boundaries.get(bucket).filter(|_| self.stage.pad_to_boundary).map(|boundary| boundary - 1);
        Run::new(Body::Batches(Batches { sizes: vec![rows.len()], members: rows, first: 0, padded_length })).into()
    }

    fn leftover(&mut self, at: u64, end: Stop) -> Result<Rows, Stop> {
        let bucket = self
            .buckets
            .iter()
            .position(|bucket| !bucket.rows.is_empty())
            .filter(|_| !self.stage.drop_remainder)
            .ok_or(end)?;
        let members = std::mem::take(&mut self.buckets[bucket]);
        Ok(self.emit(at, bucket, members, WHOLE))
    }
}

impl Stream for Sorting {
    fn next(&mut self, at: u64, _: usize) -> Result<Rows, Stop> {
        self.refill()?;
        loop {
            let Some(row) = self.held.front() else {
                match self.input.next(if self.calls { 1 } else { 1024 }) {
                    Ok(rows) => self.held.extend(rows.into_singles()),
                    Err(end @ Stop::End(_)) => return self.leftover(at, end),
                    Err(stop) => return Err(stop),
                }
                continue;
            };
            let sorted = match row.fault() {
                Some(fault) => Err(fault.clone()),
                None => match self.bucket_of(row) {
                    Err(stop @ Error::Interrupted(_)) => return Err(stop.into()),
                    sorted => sorted.map_err(Into::into),
                },
            };
            let row = self.held.pop_front();
            self.used += 1;
            match sorted {
                Ok(index) => {
                    let bucket = &mut self.buckets[index];
                    bucket.rows.extend(row);
                    bucket.positions.push(self.used - 1);
                    if bucket.rows.len() == self.stage.sizes[index] {
                        let members = std::mem::take(bucket);
                        return Ok(self.emit(at, index, members, self.used));
                    }
                }
                Err(hole) if hole.skipped => self.input.session().close_hole(&hole),
                Err(fault) => {
                    return Ok(self.emit(at, 0, Bucket { rows: Rows::faults(fault, 1), positions: vec![] }, self.used));
                }
            }
        }
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        let &mut (_, Emitted { used, seen, .. }) = self.emitted.find(at, visit);
        if visit.purpose == Purpose::Carry {
            visit.settle(self.refill());
            self.input.locate(if at == WHOLE { at } else { seen }, visit);
            return None;
        }
        // What was waiting then has left since, or is waiting still.
        let later = self.emitted.after(at).map(|batch| (batch.bucket, &batch.positions));
        let mut waiting = vec![Vec::new(); self.buckets.len()];
        for (bucket, positions) in later.chain(self.buckets.iter().map(|bucket| &bucket.positions).enumerate()) {
            waiting[bucket]
                .extend(positions.iter().take_while(|position| **position < used).map(|position| used - position));
        }
        self.input.locate(used - waiting.iter().flatten().max().unwrap_or(&0), visit);
        visit.details(|| Details { used, waiting })
    }
}
