//! `ds.config`.

use penstock_pipeline::config;
use pyo3::prelude::*;

use super::arguments::{Any, count, optional};
use super::errors::raise;

/// The seed, the threads, the prefetch size and whether plans are rewritten.
#[pyfunction]
fn get_config() -> (Option<u64>, usize, usize, bool) {
    let config = config::get();
    (config.seed, config.threads, config.prefetch, config.optimize)
}

#[pyfunction]
fn set_seed(seed: Any<'_, '_>) -> PyResult<()> {
    optional(count, "seed", seed).map(config::set_seed)
}

#[pyfunction]
fn set_threads(num: Any<'_, '_>) -> PyResult<()> {
    config::set_threads(count("num", num)?).map_err(raise)
}

#[pyfunction]
fn set_prefetch(size: Any<'_, '_>) -> PyResult<()> {
    config::set_prefetch(count("size", size)?).map_err(raise)
}

#[pyfunction]
fn set_optimize(enabled: bool) {
    config::set_optimize(enabled);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(get_config, module)?)?;
    module.add_function(wrap_pyfunction!(set_seed, module)?)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_prefetch, module)?)?;
    module.add_function(wrap_pyfunction!(set_optimize, module)?)
}
