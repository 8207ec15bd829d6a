//! A stage's notes on where it stood at the positions that the consumer may still ask about.

use std::collections::VecDeque;

use super::{Purpose, Visit};

/// Never empty, and in order of position.
pub struct Marks<T>(VecDeque<(u64, T)>);

impl<T> Marks<T> {
    pub fn new(position: u64, mark: T) -> Marks<T> {
        Marks(VecDeque::from([(position, mark)]))
    }

    #[inline]
    pub fn push(&mut self, position: u64, mark: T) {
        self.0.push_back((position, mark));
    }

    pub fn last(&mut self) -> &mut (u64, T) {
        self.0.back_mut().expect("there is always a mark")
    }

    pub fn latest(&self) -> &T {
        &self.0.back().expect("there is always a mark").1
    }

    /// The last mark at or before `at`. A release drops the ones before it.
    pub fn find(&mut self, at: u64, visit: &Visit) -> &mut (u64, T) {
        let mut index = self.0.partition_point(|(position, _)| *position <= at).saturating_sub(1);
        if visit.purpose == Purpose::Release {
            self.0.drain(..std::mem::take(&mut index));
        }
        &mut self.0[index]
    }

    /// The marks that come after `at`.
    pub fn after(&self, at: u64) -> impl Iterator<Item = &T> {
        self.0.range(self.0.partition_point(|(position, _)| *position <= at)..).map(|(_, mark)| mark)
    }
}
