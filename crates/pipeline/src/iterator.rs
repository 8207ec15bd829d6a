//! Runs a plan, epoch after epoch, and counts the epochs on the dataset that is looped over.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use crate::data::{Names, Row, Rows};
use crate::exec::{Context, Flow, Process, Purpose, Session, Stop, lock};
use crate::host::host;
use crate::plan::{Length, Notebook, Steps};
use crate::state::{Saved, State};
use crate::{Dataset, Error, Result, Stats, config};

/// Stages are told to forget what lies behind the consumer once in this many pulls.
const PULLS_PER_RELEASE: u64 = 16;
/// Recycled memory that outlives the last iterator, so that the next loop need not fault it in again.
const IDLE_BYTES_KEPT: usize = 64 << 20;

static LIVE_ITERATORS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(crate) struct EpochCount {
    /// The epoch that the next iterator starts at.
    next: u64,
    /// How often the count has been set, which a live iterator notices.
    sets: u64,
    seedings: u64,
    /// For when the config has none.
    drawn_seed: Option<u64>,
}

/// How many epochs an iterator gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Epochs {
    /// One, and then it stays ended.
    One,
    /// Asking for another after these is an error.
    Limited(u64),
    Unlimited,
}

impl Dataset {
    fn epoch_count(&self) -> MutexGuard<'_, EpochCount> {
        let (mut count, seedings) = (lock(self.epochs()), config::get().seedings);
        if count.seedings != seedings {
            *count = EpochCount { seedings, sets: count.sets, ..EpochCount::default() };
        }
        count
    }

    /// Makes the next loop, or the next epoch of a live iterator, this epoch.
    pub fn set_epoch(&self, epoch: u64) {
        let mut count = self.epoch_count();
        (count.next, count.sets) = (epoch, count.sets + 1);
    }

    /// The next epoch.
    pub fn iter(&self) -> Result<RowIterator> {
        RowIterator::new(self, self, Epochs::One)
    }

    /// Gives only `columns`, if there are any.
    pub fn iter_epochs(&self, epochs: Epochs, columns: Option<Names>) -> Result<RowIterator> {
        RowIterator::new(&columns.map_or(Ok(self.clone()), |columns| self.project(columns))?, self, epochs)
    }

    /// Why shards may take different numbers of steps, if they may.
    pub(crate) fn uneven_steps(&self) -> Option<String> {
        let Steps::Uneven(stage) = self.facts().steps else { return None };
        (self.length() != Length::Endless).then(|| {
            format!(
                "the shards may take different numbers of steps, because {stage} makes their lengths differ; \
                     shard by row after it, or use repeat() and take a fixed number of steps"
            )
        })
    }
}

/// As an [`Iterator`], it gives `None` at the end of each epoch. A row's fault does not end the epoch.
pub struct RowIterator {
    /// The dataset whose epochs this counts, unless it only peeks.
    counted: Option<Dataset>,
    source: Dataset,
    notebook: Notebook,
    waited: Duration,
    started: Option<Instant>,
    seed_is_drawn: bool,
    description: OnceLock<Vec<String>>,
    session: Arc<Session>,
    process: Process,
    epochs: Epochs,
    epochs_done: u64,
    seed: u64,
    sets: u64,
    pass: Pass,
}

/// One epoch.
#[derive(Default)]
struct Pass {
    epoch: u64,
    /// Where it starts from, until `flow` is opened.
    saved: Saved,
    flow: Option<Flow>,
    plan: Option<Plan>,
    ready: Rows,
    pulls: u64,
    yielded: u64,
    /// It was restored part way, and may turn out to have no rows left.
    resumed: bool,
}

/// The copy of a plan that one epoch runs. Its worker processes end with it, even in the middle of a job.
struct Plan(Dataset);

impl Drop for Plan {
    fn drop(&mut self) {
        self.0.walk(&mut |node| node.functions().iter().for_each(|function| function.stop_workers()));
    }
}

impl Pass {
    fn delivered(&self, flow: &Flow) -> u64 {
        flow.position() - self.ready.len() as u64
    }
}

impl RowIterator {
    /// Runs `source` with the seed and the epoch that `owner` is at.
    pub(crate) fn new(source: &Dataset, owner: &Dataset, epochs: Epochs) -> Result<RowIterator> {
        let config = config::get();
        let session = Session::new(config)?;
        let mut count = owner.epoch_count();
        // 53 bits survive any JSON library.
        let draw = || owner.seed_of_cache().unwrap_or_else(|| RandomState::new().hash_one(std::process::id()) >> 11);
        let seed = config
            .seed
            .or(owner.facts().sharded.then_some(0))
            .unwrap_or_else(|| *count.drawn_seed.get_or_insert_with(draw));
        let (counted, source, pass) =
            (Some(owner.clone()), source.clone(), Pass { epoch: count.next, ..Pass::default() });
        LIVE_ITERATORS.fetch_add(1, Relaxed);
        let (description, notebook, waited, started) = Default::default();
        let seed_is_drawn = config.seed.is_none();
        Ok(RowIterator {
            counted,
            source,
            notebook,
            waited,
            started,
            seed_is_drawn,
            description,
            session,
            process: Process::current(),
            epochs,
            epochs_done: 0,
            seed,
            sets: count.sets,
            pass,
        })
    }

    /// Keeps the epoch count as it is.
    pub(crate) fn uncounted(mut self) -> RowIterator {
        self.counted = None;
        self
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// Whether each row is a batch.
    pub fn is_batched(&self) -> bool {
        self.source.facts().batched
    }

    /// Over every epoch so far.
    pub fn stats(&self) -> Stats {
        let stages = self.notebook.values().filter_map(|notes| notes.stats()).collect();
        let elapsed = self.started.map(|start| start.elapsed()).unwrap_or_default();
        Stats { stages, elapsed, waited: self.waited, skipped: self.session.skipped.load(Relaxed) }
    }

    /// Between epochs, follows any `set_epoch` on the dataset.
    fn follow_set_epoch(&mut self) {
        if let Some(count) = self.counted.as_ref().map(Dataset::epoch_count).filter(|count| count.sets != self.sets) {
            (self.sets, self.pass) = (count.sets, Pass { epoch: count.next, ..Pass::default() });
        }
    }

    fn open(&mut self) -> Result<()> {
        self.follow_set_epoch();
        if let Some(warning) = self.source.uneven_steps().filter(|_| self.counted.is_some() && self.epochs_done == 0) {
            host().warn(&warning);
        }
        let plan = Plan(self.source.prepared(self.session.config.optimize, 0, &mut self.notebook)?);
        let mut cx = Context::new(&self.session, self.seed, self.pass.epoch, self.pass.saved.clone());
        cx.seed_is_drawn = self.seed_is_drawn;
        (self.pass.flow, self.pass.plan) = (Some(cx.open(&plan.0)?), Some(plan));
        Ok(())
    }

    /// The next rows of this epoch as they are, holes and faults included, or `None` at its end.
    pub(crate) fn poll_rows(&mut self) -> Result<Poll<Option<Rows>>> {
        let start = Instant::now();
        self.started.get_or_insert(start);
        let rows = self.pull();
        self.waited += start.elapsed();
        rows
    }

    fn pull(&mut self) -> Result<Poll<Option<Rows>>> {
        if self.pass.flow.is_none() {
            self.open()?;
        }
        let flow = self.pass.flow.as_mut().expect("the pass was opened");
        // A user's function is not called before its row is asked for. Otherwise the first rows come soonest in
        // small pulls, and the rest cost least in large ones.
        let want = if self.pass.plan.as_ref().is_some_and(|plan| plan.0.facts().calls) {
            1
        } else {
            1 << self.pass.pulls.min(10)
        };
        let rows = match self.session.poll_or_wait(|| flow.next(want)) {
            Ok(rows) => rows,
            Err(Stop::Pending) => return Ok(Poll::Pending),
            Err(Stop::End(None)) => return Ok(Poll::Ready(None)),
            Err(Stop::End(Some(error)) | Stop::Raise(error)) => return Err(error),
        };
        self.session.end_step();
        self.pass.pulls += 1;
        if self.pass.pulls.is_multiple_of(PULLS_PER_RELEASE) {
            flow.visit(flow.position() - rows.len() as u64, Purpose::Release);
        }
        Ok(Poll::Ready(Some(rows)))
    }

    fn count_epoch(&self) {
        let Some(dataset) = &self.counted else { return };
        self.session.committed.store(true, Relaxed);
        let mut count = dataset.epoch_count();
        if count.sets == self.sets && count.seedings == self.session.config.seedings {
            count.next = count.next.max(self.pass.epoch + 1);
        }
    }

    fn end_epoch(&mut self) -> Result<()> {
        let saved = match self.pass.flow.as_mut().map(|flow| self.session.block_on(|| flow.carry())) {
            Some(Err(Stop::Raise(error))) => return Err(error),
            carried => carried.and_then(Result::ok).unwrap_or_default(),
        };
        self.count_epoch();
        self.pass = Pass { epoch: self.pass.epoch + 1, saved, ..Pass::default() };
        Ok(())
    }

    /// The next row, or `None` at the end of an epoch.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        until_ready(|| self.poll_row())
    }

    /// As [`Self::next_row`], but it waits for only a few milliseconds.
    pub fn poll_row(&mut self) -> Result<Poll<Option<Row>>> {
        self.process.check()?;
        match self.epochs {
            Epochs::One if self.epochs_done == 1 => return Ok(Poll::Ready(None)),
            Epochs::Limited(epochs) if self.epochs_done == epochs => {
                return Err(Error::Usage(format!(
                    "this iterator was made with num_epochs={epochs}, and has no epoch left"
                )));
            }
            _ => {}
        }
        loop {
            let Some(row) = self.pass.ready.pop_run(1) else {
                let Poll::Ready(pulled) = self.poll_rows()? else { return Ok(Poll::Pending) };
                match pulled {
                    Some(rows) => self.pass.ready = rows,
                    // A state saved after an epoch's last row goes on with the next epoch, not with an empty one.
                    None if self.pass.resumed => self.end_epoch()?,
                    None => {
                        self.end_epoch()?;
                        self.epochs_done += 1;
                        return Ok(Poll::Ready(None));
                    }
                }
                continue;
            };
            if let Some(hole) = row.fault().filter(|fault| fault.skipped) {
                self.session.close_hole(hole);
                continue;
            }
            (self.pass.yielded, self.pass.resumed) = (self.pass.yielded + 1, false);
            if self.pass.yielded == 2 {
                self.count_epoch();
            }
            return row.fault().map_or(Ok(()), |fault| Err(fault.error.clone())).map(|()| Poll::Ready(Some(Row(row))));
        }
    }

    fn description(&self) -> &[String] {
        self.description.get_or_init(|| self.source.describe())
    }

    /// The position after the last row that was delivered.
    pub fn state(&mut self) -> Result<Json> {
        self.process.check()?;
        if self.pass.flow.is_none() {
            self.follow_set_epoch();
        }
        let at = self.pass.flow.as_ref().map(|flow| self.pass.delivered(flow));
        let stages = self
            .pass
            .flow
            .as_mut()
            .zip(at)
            .map_or_else(|| self.pass.saved.clone(), |(flow, at)| flow.visit(at, Purpose::Resume));
        let started = self.pass.resumed || self.pass.yielded > 0;
        Ok(State {
            plan: self.description().to_vec(),
            seed: self.seed,
            seed_is_drawn: self.seed_is_drawn,
            epoch: self.pass.epoch,
            started,
            stages,
        }
        .to_json())
    }

    /// Goes on from `state`, with its seed, and sets the dataset's epoch count to its epoch.
    pub fn restore(&mut self, state: Json) -> Result<()> {
        self.process.check()?;
        let State { seed, seed_is_drawn, epoch, started, stages, .. } = State::from_json(state, self.description())?;
        if let Some(dataset) = &self.counted {
            dataset.set_epoch(epoch);
            let mut count = dataset.epoch_count();
            (self.sets, count.drawn_seed) = (count.sets, Some(seed));
        }
        (self.seed, self.seed_is_drawn, self.epochs_done) = (seed, seed_is_drawn, 0);
        self.pass = Pass { epoch, saved: stages, resumed: started, ..Pass::default() };
        Ok(())
    }
}

pub(crate) fn until_ready<T>(mut poll: impl FnMut() -> Result<Poll<T>>) -> Result<T> {
    loop {
        match poll()? {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => host().check_interrupt()?,
        }
    }
}

impl Iterator for RowIterator {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.next_row().transpose()
    }
}

impl Drop for RowIterator {
    fn drop(&mut self) {
        if !self.process.is_current() {
            // Threads that this process does not have may have held its locks.
            std::mem::forget((std::mem::take(&mut self.pass), self.session.clone()));
        } else if LIVE_ITERATORS.fetch_sub(1, Relaxed) == 1 {
            self.pass = Pass::default();
            penstock_array::release_idle_memory(IDLE_BYTES_KEPT);
        }
    }
}
