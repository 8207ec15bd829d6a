//! What `stats()` returns.

use pyo3::prelude::*;
use pyo3::types::PyDict;

/// Where an iterator's time has gone. It prints as a table, and as HTML in a notebook.
#[pyclass(frozen, module = "penstock.dataset")]
pub struct Stats(pub penstock_pipeline::Stats);

#[pymethods]
impl Stats {
    /// A dict for each stage, with its `name`, `rows`, `seconds` and `reruns`.
    #[getter]
    fn stages<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let describe = |stage: &penstock_pipeline::StageStats| {
            let entry = PyDict::new(py);
            entry.set_item("name", &stage.name)?;
            entry.set_item("rows", stage.rows)?;
            entry.set_item("seconds", stage.time.as_secs_f64())?;
            entry.set_item("reruns", stage.reruns).map(|()| entry)
        };
        self.0.stages.iter().map(describe).collect()
    }

    /// The name of the stage that limits the rate.
    #[getter]
    fn bottleneck(&self) -> Option<&str> {
        self.0.bottleneck().map(|stage| stage.name.as_str())
    }

    /// The seconds since the first row was asked for.
    #[getter]
    fn elapsed(&self) -> f64 {
        self.0.elapsed.as_secs_f64()
    }

    /// The seconds that the consumer spent asking for rows.
    #[getter]
    fn waited(&self) -> f64 {
        self.0.waited.as_secs_f64()
    }

    /// The rows that `on_error="skip"` dropped.
    #[getter]
    fn skipped(&self) -> u64 {
        self.0.skipped
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn _repr_html_(&self) -> String {
        self.0.to_html()
    }
}
