//! Runs row-for-row work on the pool, ahead of the consumer, and delivers it in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use super::session::lock;
use super::{Demand, Flow, Positions, RowOp, Stop, Stream, Task, Visit};
use crate::Dataset;
use crate::data::Rows;
use crate::plan::Tally;

/// Long enough that waking the consumer is a small part of it.
const JOB_TIME: Duration = Duration::from_micros(1000);
const JOB_BYTES: usize = 2 << 20;
/// A job is at most this many times the last one measured, in case that was not typical.
const GROWTH: usize = 8;
const JOBS_PER_THREAD: usize = 2;
/// The most that one window holds for each thread. It always allows one job, however large.
const BYTES_PER_THREAD: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Measure {
    rows: usize,
    bytes: usize,
    time: Duration,
}

impl Measure {
    fn next_job_rows(self) -> usize {
        let by_time = JOB_TIME.as_nanos() as usize * self.rows / (self.time.as_nanos() as usize).max(1);
        let rows =
            by_time.min(JOB_BYTES * self.rows / self.bytes.max(1)).clamp(1, (GROWTH * self.rows).min(Flow::MOST_ROWS));
        // Few sizes, so that the buffers of one job suit the next.
        1 << rows.ilog2()
    }
}

struct Job {
    task: Task<(Rows, Measure)>,
    rows: usize,
}

pub struct Window {
    input: Flow,
    op: Arc<dyn RowOp>,
    node: Dataset,
    prefetch: usize,
    measure: Option<Measure>,
    demand: Demand,
    /// Rows go from `staged` through `jobs` to `ready`.
    staged: Rows,
    jobs: VecDeque<Job>,
    rows_in_jobs: usize,
    ready: Rows,
}

impl Window {
    pub fn new(input: Flow, op: Arc<dyn RowOp>, node: Dataset, prefetch: Option<usize>) -> Window {
        let prefetch = prefetch.unwrap_or(input.session().config.prefetch);
        let (demand, staged, jobs, rows_in_jobs, ready) = Default::default();
        let measure = *lock(&node.notes().measure);
        Window { input, op, node, prefetch, measure, demand, staged, jobs, rows_in_jobs, ready }
    }

    fn has_room(&self) -> bool {
        let Some(measure) = self.measure.filter(|_| !self.jobs.is_empty()) else { return self.jobs.is_empty() };
        let threads = self.input.session().threads();
        let wanted = self.prefetch.max(self.demand.per_step());
        (self.jobs.len() <= JOBS_PER_THREAD * threads || self.rows_in_jobs + self.ready.len() < wanted)
            && self.rows_in_jobs * (measure.bytes / measure.rows) < BYTES_PER_THREAD * threads
    }

    /// Starts jobs while there is room. Returns the end of the input once every row is in a job.
    fn top_up(&mut self) -> Result<Option<Stop>, Stop> {
        while self.has_room() {
            let filled = self.input.fill(&mut self.staged, self.measure.map_or(1, Measure::next_job_rows));
            let waiting = matches!(filled, Err(Stop::Pending));
            // A short job is better than an idle thread.
            if !self.staged.is_empty() && (!waiting || self.jobs.len() < self.input.session().threads()) {
                self.start_job();
            }
            match filled {
                Ok(None) => {}
                Err(Stop::Pending) => break,
                other => return other,
            }
        }
        Ok(None)
    }

    fn start_job(&mut self) {
        let (input, op) = (std::mem::take(&mut self.staged), self.op.clone());
        let (rows, first) = (input.len(), self.input.position() - input.len() as u64);
        let task = self.input.session().spawn(move || {
            let start = Instant::now();
            let output = op.apply(input, Positions::From(first))?;
            let measure = Measure { rows, bytes: output.bytes(), time: start.elapsed() };
            Ok((output, measure))
        });
        self.rows_in_jobs += rows;
        self.jobs.push_back(Job { task, rows });
    }

    fn finish_job(&mut self) -> Result<(), Stop> {
        let Some(job) = self.jobs.front() else { return Ok(()) };
        let (outcome, rows) = (job.task.poll()?, job.rows);
        self.jobs.pop_front();
        self.rows_in_jobs -= rows;
        self.ready = match outcome {
            Ok((output, measure)) => {
                self.measure = Some(measure);
                *lock(&self.node.notes().measure) = self.measure;
                output
            }
            Err(error) => Rows::faults(error, rows),
        };
        Ok(())
    }
}

impl Stream for Window {
    fn next(&mut self, _: u64, want: usize) -> Result<Rows, Stop> {
        if self.ready.is_empty() {
            _ = self.finish_job();
        }
        let end = self.top_up()?;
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
