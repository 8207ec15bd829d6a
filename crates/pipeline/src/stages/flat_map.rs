//! Replaces each row by the rows of a dataset that a function makes from it.

use std::sync::Arc;

use penstock_array::Value;
use serde_json::Value as Json;

use crate::data::{Rows, Run};
use crate::exec::{Context, Flow, Lazy, Marks, Purpose, Stop, Stream, Visit, WHOLE};
use crate::function::Caller;
use crate::plan::{Facts, Length, Stage, stage};
use crate::{Callback, Dataset, Error, OnError, Result};

/// Each inner dataset is compiled anew, which takes as long as calling a short function about this many times.
const FEWEST_COMPILED_ROWS: u64 = 200;

stage! { FLAT_MAP: struct FlatMap(exactly 1) { function: Callback } }

impl Dataset {
    /// The function gets every column. It returns a [`Dataset`] as a `Value::Object`, and then any other values that
    /// must live for as long as that dataset is read.
    pub fn flat_map(&self, function: Callback) -> Result<Dataset> {
        self.then(FlatMap { function })
    }
}

impl Stage for FlatMap {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        facts.call(&self.function);
        facts.lose_positions("flat_map");
        // Nothing is known of the inner datasets.
        facts.set_arrays([]);
        (facts.columns, facts.holes, facts.shuffled, facts.batched) = (None, true, true, false);
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        lengths[0].obscured()
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        let (input, start) = (cx.open(node.input())?, cx.details(node)?.unwrap_or(0));
        let (caller, expansions) =
            (Caller::new("flat_map", &self.function, OnError::Raise, cx, node)?, Expansions::new(start, &input));
        cx.flow_from(
            node,
            start,
            Flattening { cx: cx.clone(), node: node.clone(), caller, input, expansions, held: None, inner: None },
        )
    }
}

/// Where the rows made from each input row begin. To resume, that input row is expanded again and its first rows are
/// skipped, so the saved detail is the position of the first.
pub(super) struct Expansions(Marks<u64>);

impl Expansions {
    pub fn new(start: u64, input: &Flow) -> Expansions {
        Expansions(Marks::new(start, input.position()))
    }

    /// The row just pulled from `input` begins at `at`.
    pub fn begin(&mut self, at: u64, input: &Flow) {
        self.0.push(at, input.position() - 1);
    }

    pub fn locate(&mut self, at: u64, input: &mut Flow, visit: &mut Visit) -> Option<Json> {
        let (start, row) = if at == 0 { (0, 0) } else { *self.0.find(at - 1, visit) };
        let seen = if at == WHOLE { WHOLE } else { row + u64::from(at > 0) };
        input.locate(if visit.purpose == Purpose::Carry { seen } else { row }, visit);
        visit.details(|| start)
    }
}

struct Flattening {
    cx: Context,
    node: Dataset,
    caller: Caller,
    input: Flow,
    expansions: Expansions,
    /// A row whose call was interrupted.
    held: Option<Run>,
    inner: Option<(Flow, crate::Values)>,
}

impl Flattening {
    fn expand(&self, row: &Run) -> Result<(Flow, crate::Values)> {
        let (table, position) = (row.table().expect("the row is not a fault"), self.input.position() - 1);
        let returned = self.caller.call(table.values(row.range().start), "row", position)?;
        let dataset = match returned.values.first() {
            Some(Value::Object(object)) => Arc::clone(object).downcast::<Dataset>().ok(),
            _ => None,
        };
        let dataset = dataset.ok_or_else(|| Error::Type(format!("{} must return a dataset", self.caller.label())))?;
        let cx = self.cx.frozen(self.cx.order.with_bytes(b"flat_map").with(position).0).with_saved(Default::default());
        Ok((
            cx.open(&dataset.prepared(
                self.cx.session.config.optimize,
                FEWEST_COMPILED_ROWS,
                &mut Default::default(),
            )?)?,
            returned,
        ))
    }
}

impl Stream for Flattening {
    fn next(&mut self, at: u64, want: usize) -> Result<Rows, Stop> {
        loop {
            if let Some((inner, _)) = &mut self.inner {
                match inner.next(want) {
                    Err(Stop::End(None)) => self.inner = None,
                    pulled => {
                        inner.visit(inner.position(), Purpose::Release);
                        return Ok(self.node.notes().align("flat_map", None, pulled?));
                    }
                }
            }
            if self.held.is_none() {
                self.held = self.input.next(1)?.pop_run(1);
                self.expansions.begin(at, &self.input);
            }
            let row = self.held.take().expect("a pull gives a row");
            match row.table().map(|_| self.expand(&row)) {
                Some(Ok(inner)) => self.inner = Some(inner),
                Some(Err(stop @ Error::Interrupted(_))) => {
                    self.held = Some(row);
                    return Err(stop.into());
                }
                Some(Err(error)) => return Ok(Rows::faults(error, 1)),
                None => return Ok(row.into()),
            }
        }
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        self.expansions.locate(at, &mut self.input, visit)
    }
}
