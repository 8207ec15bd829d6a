//! The first rows of each pass.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::data::Rows;
use crate::exec::{Context, Flow, Indexed, Lazy, Picked, Stop, Stream, Visit};
use crate::plan::{Length, Role, Stage, Tally, stage};
use crate::{Dataset, Result};

stage! { TAKE: struct Take(exactly 1) { count: Option<u64> } }

impl Dataset {
    /// `None` takes every row.
    pub fn take(&self, count: Option<u64>) -> Result<Dataset> {
        self.then(Take { count })
    }
}

impl Take {
    fn limit(&self) -> u64 {
        self.count.unwrap_or(u64::MAX)
    }
}

impl Stage for Take {
    fn role(&self) -> Role {
        Role::Order
    }

    fn is_identity(&self) -> bool {
        self.count.is_none()
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        match (lengths[0], self.count) {
            (Length::Endless, Some(count)) => Length::of(count),
            (length, _) => length.map(|tally| tally.map(|rows| rows.min(self.limit()))),
        }
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        cx.flow(node, Taking { input: cx.open(node.input())?, count: self.limit() })
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        let input = cx.index(node.input())?;
        Ok(Arc::new(Picked { rows: input.rows().min(self.limit()), input, pick: |index| index }))
    }
}

struct Taking {
    input: Flow,
    count: u64,
}

impl Stream for Taking {
    fn next(&mut self, at: u64, want: usize) -> Result<Rows, Stop> {
        match self.count.saturating_sub(at) {
            0 => Err(Stop::End(None)),
            left => self.input.next(left.min(want as u64) as usize),
        }
    }

    fn skip(&mut self, at: u64, count: u64) -> Result<u64, Stop> {
        self.input.skip_to(self.count.min(at + count));
        Ok(count)
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        self.input.locate(at.min(self.count), visit);
        None
    }

    fn tally(&self) -> Option<Tally> {
        Some(self.input.tally()?.map(|rows| rows.min(self.count)))
    }
}
