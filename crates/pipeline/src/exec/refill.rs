//! Makes again the rows that a stage was holding when its state was saved. The state has only their positions.

use std::collections::BTreeMap;

use super::{Flow, Stop};
use crate::Error;
use crate::data::Run;

pub struct Refill {
    /// Last first.
    wanted: Vec<u64>,
    found: BTreeMap<u64, Run>,
    /// Where the input goes on afterwards.
    then: u64,
}

impl Refill {
    pub fn new(mut wanted: Vec<u64>, then: u64) -> Refill {
        wanted.sort_unstable_by(|a, b| b.cmp(a));
        Refill { wanted, found: BTreeMap::new(), then }
    }

    /// The rows by position, once they have all been read.
    pub fn poll(&mut self, input: &mut Flow) -> Result<BTreeMap<u64, Run>, Stop> {
        while let Some(&first) = self.wanted.last() {
            input.skip_to(first);
            let neighbours = self.wanted.iter().rev().zip(first..).take_while(|(wanted, next)| *wanted == next).count();
            let rows = input.next(neighbours).map_err(|stop| match stop {
                Stop::End(None) => Stop::Raise(Error::data("the data has fewer rows than when the state was saved")),
                Stop::End(Some(error)) => Stop::Raise(error),
                stop => stop,
            })?;
            self.wanted.truncate(self.wanted.len() - rows.len());
            self.found.extend((first..).zip(rows.compacted().into_singles()));
        }
        input.skip_to(self.then);
        Ok(std::mem::take(&mut self.found))
    }
}
