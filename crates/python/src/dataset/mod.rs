//! `penstock._native.dataset`: plans, their sources and their iterators.

mod arguments;
mod callbacks;
mod errors;
mod from_python;
mod plan;
mod rows;
mod sampler;
mod settings;
mod sources;
mod to_python;

use penstock_pipeline::{Error, Host};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

struct Interpreter;

impl Host for Interpreter {
    fn unlocked(&self, work: &mut (dyn FnMut() + Send)) {
        Python::attach(|py| py.detach(work));
    }

    fn check_interrupt(&self) -> Result<(), Error> {
        Python::attach(|py| py.check_signals()).map_err(errors::interruption)
    }

    fn warn(&self, message: &str) {
        Python::attach(|py| {
            let log = || {
                py.import("logging")?.call_method1("getLogger", ("penstock",))?.call_method1("warning", ("%s", message))
            };
            match log() {
                // SAFETY: the function may be called at any time. It raises the interrupt again at the next check.
                Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => unsafe {
                    pyo3::ffi::PyErr_SetInterrupt()
                },
                Err(error) => error.write_unraisable(py, None),
                Ok(_) => {}
            }
        });
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    penstock_pipeline::set_host(&Interpreter);
    errors::register(module)?;
    sources::register(module)?;
    settings::register(module)?;
    module.add_class::<callbacks::Callback>()?;
    module.add_class::<callbacks::BatchInfo>()?;
    module.add_class::<plan::Plan>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<sampler::Sampler>()
}
