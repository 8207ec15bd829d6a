//! All but the first rows of each pass.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::data::Rows;
use crate::exec::{Context, Flow, Indexed, Lazy, Picked, Stop, Stream, Visit};
use crate::plan::{Length, Role, Stage, Tally, stage};
use crate::{Dataset, Result};

stage! { SKIP: struct Skip(exactly 1) { count: u64 } }

impl Dataset {
    pub fn skip(&self, count: u64) -> Result<Dataset> {
        self.before_fetching(&mut |positions| positions.then(Skip { count }))
    }
}

impl Stage for Skip {
    fn role(&self) -> Role {
        Role::Order
    }

    fn is_identity(&self) -> bool {
        self.count == 0
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        lengths[0].map(|tally| tally.map(|rows| rows.saturating_sub(self.count)))
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        cx.flow(node, Skipping { input: cx.open(node.input())?, count: self.count, calls: node.facts().effects })
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        let (input, count) = (cx.index(node.input())?, self.count);
        Ok(Arc::new(Picked { rows: input.rows().saturating_sub(count), input, pick: move |index| index + count }))
    }
}

struct Skipping {
    input: Flow,
    count: u64,
    /// A user's function must be called for the skipped rows too.
    calls: bool,
}

impl Stream for Skipping {
    fn next(&mut self, _: u64, want: usize) -> Result<Rows, Stop> {
        while self.calls && self.input.position() < self.count {
            self.input.next((self.count - self.input.position()) as usize)?;
        }
        self.input.skip_to(self.count);
        self.input.next(want)
    }

    fn skip(&mut self, at: u64, count: u64) -> Result<u64, Stop> {
        self.input.skip_to(self.count.saturating_add(at + count));
        Ok(count)
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        self.input.locate(if at == 0 { 0 } else { at.saturating_add(self.count) }, visit);
        None
    }

    fn tally(&self) -> Option<Tally> {
        Some(self.input.tally()?.map(|rows| rows.saturating_sub(self.count)))
    }
}
