//! Settings for the whole process. An iterator reads them when it is made.

use std::sync::{LazyLock, Mutex};

use crate::Result;
use crate::error::ensure;
use crate::exec::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub seed: Option<u64>,
    pub threads: usize,
    /// The rows, or batches, that are kept ready where memory allows.
    pub prefetch: usize,
    pub optimize: bool,
    /// How often the seed has been set. Each time, every dataset goes back to epoch 0.
    pub(crate) seedings: u64,
}

static CONFIG: LazyLock<Mutex<Config>> =
    LazyLock::new(|| Mutex::new(Config { seed: None, threads: cores(), prefetch: 4, optimize: true, seedings: 0 }));

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

pub fn get() -> Config {
    *lock(&CONFIG)
}

pub fn set_seed(seed: Option<u64>) {
    let mut config = lock(&CONFIG);
    (config.seed, config.seedings) = (seed, config.seedings + 1);
}

pub fn set_threads(threads: usize) -> Result<()> {
    ensure!(threads > 0, "the number of workers must be positive, not 0");
    lock(&CONFIG).threads = threads;
    Ok(())
}

pub fn set_prefetch(rows: usize) -> Result<()> {
    ensure!(rows > 0, "the prefetch size must be positive, not 0");
    lock(&CONFIG).prefetch = rows;
    Ok(())
}

pub fn set_optimize(optimize: bool) {
    lock(&CONFIG).optimize = optimize;
}
