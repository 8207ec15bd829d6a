//! Runs row-for-row work on the pool, ahead of the consumer, and delivers it in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;
use serde_json::Value as Json;

use super::session::lock;
use super::work::run_job;
use super::{Cost, Demand, Flow, RowOp, Stop, Stream, Task, Visit};
use crate::data::Rows;
use crate::plan::Tally;
use crate::{Dataset, Error, Result};

/// Long enough that waking the consumer, or a worker process, is a small part of it.
const JOB_TIME: Duration = Duration::from_millis(1);
const REMOTE_JOB_TIME: Duration = Duration::from_millis(8);
/// Small enough that a window's buffers are still in the processor's cache when they are used again.
const JOB_BYTES: usize = 1 << 20;
/// A job is at most this many times the last one measured, in case that was not typical.
const GROWTH: usize = 8;
const JOBS_PER_THREAD: usize = 2;
/// The most that one window holds for each thread. It always allows one job, however large.
const BYTES_PER_THREAD: usize = 61 << 20;
/// Below this for a row or a batch, running ahead gains less than it is worth to call a user's function on time.
const WORTH_CALLING_EARLY: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub struct Measure {
    rows: usize,
    bytes: usize,
    time: Duration,
}

fn measured(op: &dyn RowOp, input: Rows, first: u64) -> Result<(Rows, Measure)> {
    let (rows, start) = (input.len(), Instant::now());
    let output = run_job(op, input, first)?;
    let measure = Measure { rows, bytes: output.bytes(), time: start.elapsed() };
    Ok((output, measure))
}

struct Job {
    /// `None` if the consumer's thread is to do it.
    task: Option<Task<(Rows, Measure)>>,
    /// Kept if the consumer's thread may have to do it.
    input: Rows,
    first: u64,
    rows: usize,
}

pub struct Window {
    input: Flow,
    op: Arc<dyn RowOp>,
    node: Dataset,
    pool: Arc<ThreadPool>,
    cost: Cost,
    /// Whether pulling on the input calls a user's function.
    calls: bool,
    prefetch: usize,
    measure: Option<Measure>,
    /// What pulling one row took, if that calls a function.
    pull_time: Duration,
    demand: Demand,
    /// Rows go from `staged` through `jobs` to `ready`.
    staged: Rows,
    jobs: VecDeque<Job>,
    rows_in_jobs: usize,
    ready: Rows,
}

impl Window {
    pub fn new(
        input: Flow,
        op: Arc<dyn RowOp>,
        node: Dataset,
        cost: Cost,
        calls: bool,
        prefetch: Option<usize>,
    ) -> Window {
        let prefetch = prefetch.unwrap_or(input.session().config.prefetch);
        let pool = if let Cost::Remote(threads) = &cost { threads } else { input.session().pool() }.clone();
        let (pull_time, demand, staged, jobs, rows_in_jobs, ready) = Default::default();
        let measure = *lock(&node.notes().measure);
        Window {
            input,
            op,
            node,
            pool,
            cost,
            calls,
            prefetch,
            measure,
            pull_time,
            demand,
            staged,
            jobs,
            rows_in_jobs,
            ready,
        }
    }

    fn is_remote(&self) -> bool {
        matches!(self.cost, Cost::Remote(_))
    }

    fn job_rows(&self) -> usize {
        let Some(Measure { rows, bytes, time }) = self.measure else { return 1 };
        let time = (time + self.pull_time * rows as u32).as_nanos() as usize;
        let by_time =
            if self.is_remote() { REMOTE_JOB_TIME } else { JOB_TIME }.as_nanos() as usize * rows / time.max(1);
        let rows = by_time.min(JOB_BYTES * rows / bytes.max(1)).clamp(1, (GROWTH * rows).min(Flow::MOST_ROWS));
        // Few sizes, so that the buffers of one job suit the next.
        1 << rows.ilog2()
    }

    fn has_room(&self) -> bool {
        let threads = self.pool.current_num_threads();
        let Some(measure) = self.measure.filter(|_| !self.jobs.is_empty()) else {
            return self.jobs.len() < if self.is_remote() { threads } else { 1 };
        };
        let wanted = self.prefetch.max(self.demand.per_step());
        (self.jobs.len() <= JOBS_PER_THREAD * threads || self.rows_in_jobs + self.ready.len() < wanted)
            && self.rows_in_jobs * (measure.bytes / measure.rows) < BYTES_PER_THREAD * threads
    }

    fn runs_on_demand(&self) -> bool {
        self.calls
            && !self.is_remote()
            && self.measure.is_none_or(|last| last.time < WORTH_CALLING_EARLY * last.rows as u32)
    }

    /// Starts jobs while there is room. Returns the end of the input once every row is in a job.
    fn top_up(&mut self) -> Result<Option<Stop>, Stop> {
        // A user's function may be slow, so the window then fills a little with each pull.
        for _ in 0..if self.calls { 2 } else { usize::MAX } {
            if !self.has_room() || self.runs_on_demand() {
                break;
            }
            let (start, rows) = (Instant::now(), self.job_rows());
            let filled = self.input.fill(&mut self.staged, rows);
            if self.calls {
                self.pull_time = start.elapsed() / self.staged.len().max(1) as u32;
            }
            let waiting = matches!(filled, Err(Stop::Pending));
            // A short job is better than an idle thread.
            if !self.staged.is_empty() && (!waiting || self.jobs.len() < self.pool.current_num_threads()) {
                self.start_job(true);
            }
            match filled {
                Ok(None) => {}
                Err(Stop::Pending) => break,
                other => return other,
            }
        }
        Ok(None)
    }

    fn start_job(&mut self, on_pool: bool) {
        let (input, op) = (std::mem::take(&mut self.staged), self.op.clone());
        let (rows, first) = (input.len(), self.input.position() - input.len() as u64);
        let kept = if !on_pool || matches!(self.cost, Cost::Compiled) { input.clone() } else { Rows::default() };
        let task = on_pool.then(|| self.input.session().spawn(&self.pool, move || measured(&*op, input, first)));
        self.rows_in_jobs += rows;
        self.jobs.push_back(Job { task, input: kept, first, rows });
    }

    fn finish_job(&mut self) -> Result<(), Stop> {
        let Some(job) = self.jobs.front_mut() else { return Ok(()) };
        let outcome = match job.task.as_ref().map(Task::poll).transpose()? {
            None | Some(Err(Error::NeedsConsumer)) if !job.input.is_empty() => {
                job.task = None;
                measured(&*self.op, job.input.clone(), job.first)
            }
            outcome => outcome.expect("a job has a task or its input"),
        };
        self.ready = match outcome {
            Ok((output, measure)) => {
                self.measure = Some(measure);
                *lock(&self.node.notes().measure) = self.measure;
                output
            }
            Err(stop @ Error::Interrupted(_)) => return Err(stop.into()),
            Err(error) => Rows::faults(error, job.rows),
        };
        self.rows_in_jobs -= job.rows;
        self.jobs.pop_front();
        Ok(())
    }
}

impl Stream for Window {
    fn next(&mut self, _: u64, want: usize) -> Result<Rows, Stop> {
        if self.ready.is_empty() {
            if self.jobs.is_empty() && self.runs_on_demand() {
                if self.staged.is_empty() {
                    self.staged = self.input.next(want)?;
                }
                self.start_job(false);
            }
            if let Err(stop @ Stop::Raise(_)) = self.finish_job() {
                return Err(stop);
            }
        }
        let end = self.top_up()?;
        if self.ready.is_empty() {
            // Asking marks the job as awaited, which one that has only just started is not.
            self.finish_job()?;
        }
        if self.ready.is_empty() {
            return Err(end.filter(|_| self.jobs.is_empty()).unwrap_or(Stop::Pending));
        }
        let rows = self.ready.take(want);
        self.demand.note(self.input.session(), rows.len());
        Ok(rows)
    }

    fn skip(&mut self, at: u64, count: u64) -> Result<u64, Stop> {
        if at + count < self.input.position() {
            return Ok(self.next(at, count as usize)?.len() as u64);
        }
        (self.staged, self.jobs, self.rows_in_jobs, self.ready) = Default::default();
        self.input.skip_to(at + count);
        Ok(count)
    }

    fn locate(&mut self, at: u64, visit: &mut Visit) -> Option<Json> {
        self.input.locate(at, visit);
        None
    }

    fn tally(&self) -> Option<Tally> {
        self.input.tally()
    }
}
