//! Helper threads for large arrays.
//!
//! A pass over an array often takes less time than waking a thread, so helpers spin for a moment between jobs, and the
//! caller never waits for one that has not started.

use std::cell::Cell;
use std::hint::spin_loop;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

const SPIN: Duration = Duration::from_micros(200);

pub(crate) static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

struct Job<'a> {
    /// Takes the thread's number, which is 0 for the job's owner.
    work: &'a (dyn Fn(usize) + Sync),
    helpers: usize,
}

#[derive(Default)]
struct Pool {
    /// Threads do not survive a `fork`, so each process starts its own.
    process: u32,
    helpers: OnceLock<Vec<Thread>>,
    busy: AtomicBool,
    job: AtomicPtr<Job<'static>>,
    generation: AtomicUsize,
    /// How many helpers may be looking at the job.
    inside: AtomicUsize,
}

fn pool() -> &'static Pool {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());
    loop {
        let current = POOL.load(SeqCst);
        // SAFETY: pools are leaked.
        if let Some(pool) = unsafe { current.as_ref() }.filter(|pool| pool.process == std::process::id()) {
            return pool;
        }
        let fresh = Box::into_raw(Box::new(Pool { process: std::process::id(), ..Pool::default() }));
        _ = POOL.compare_exchange(current, fresh, SeqCst, SeqCst);
    }
}

impl Pool {
    fn help(&self, rank: usize) {
        let mut seen = 0;
        loop {
            let idle_since = Instant::now();
            while self.generation.load(SeqCst) == seen {
                if idle_since.elapsed() < SPIN { spin_loop() } else { thread::park() }
            }
            seen = self.generation.load(SeqCst);
            self.inside.fetch_add(1, SeqCst);
            // SAFETY: the owner of a job withdraws it and then waits for `inside` to be zero.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() }.filter(|job| rank < job.helpers) {
                // Half a job cannot be undone or reported, and its owner would wait for ever.
                if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (job.work)(rank + 1))).is_err() {
                    std::process::abort();
                }
            }
            self.inside.fetch_sub(1, SeqCst);
        }
    }
}

/// Withdraws the job, even if its owner panics.
struct Posted(&'static Pool);

impl Drop for Posted {
    fn drop(&mut self) {
        self.0.job.store(ptr::null_mut(), SeqCst);
        while self.0.inside.load(SeqCst) > 0 {
            thread::yield_now();
        }
        self.0.busy.store(false, SeqCst);
    }
}

/// A thread's view of a job's tasks: first its own share, and then what is left of the others'.
///
/// Successive jobs give a thread the same share and run it in opposite directions, so that each pass over an array starts
/// with the part that the last one left in that core's cache.
pub(crate) struct Tasks<'a> {
    shares: &'a [Share],
    count: usize,
    backwards: bool,
    own: usize,
    finished: usize,
}

/// How many tasks of a share have been taken.
#[derive(Default)]
#[repr(align(64))]
struct Share(AtomicUsize);

impl Iterator for Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while self.finished < self.shares.len() {
            let share = (self.own + self.finished) % self.shares.len();
            let [start, end] = [share, share + 1].map(|share| share * self.count / self.shares.len());
            let taken = self.shares[share].0.fetch_add(1, SeqCst);
            if taken < end - start {
                return Some(if self.backwards { end - 1 - taken } else { start + taken });
            }
            self.finished += 1;
        }
        None
    }
}

/// Calls `work` here and on up to `threads - 1` helpers. The calls share out `count` tasks.
pub(crate) fn share(threads: usize, count: usize, work: &(dyn Fn(Tasks<'_>) + Sync)) {
    thread_local!(static BACKWARDS: Cell<bool> = const { Cell::new(true) });
    let shares: SmallVec<[Share; 4]> = (0..threads.min(count).max(1)).map(|_| Share::default()).collect();
    let backwards = count > 1 && !BACKWARDS.replace(!BACKWARDS.get());
    let work = |own| work(Tasks { shares: &shares, count, backwards, own, finished: 0 });
    let job = Job { work: &work, helpers: shares.len() - 1 };
    let pool = (job.helpers > 0).then(pool).filter(|pool| !pool.busy.swap(true, SeqCst));
    let _posted = pool.map(|pool| {
        let posted = Posted(pool);
        pool.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        pool.generation.fetch_add(1, SeqCst);
        let spawn = |rank| thread::Builder::new().name("penstock-array".into()).spawn(move || pool.help(rank)).ok();
        let helpers =
            pool.helpers.get_or_init(|| (0..*CORES - 1).filter_map(spawn).map(|h| h.thread().clone()).collect());
        helpers.iter().take(job.helpers).for_each(Thread::unpark);
        posted
    });
    work(0);
}
