//! Lends the state of the real global generators to compiled code for the length of a call.
//!
//! Their public `get_state` and `set_state` take tens of microseconds, so the state is read in place. Its position is
//! found once, and checked against what the public methods report.

use std::ffi::c_int;

use penstock_runtime::random::{Draws, Generators, Twister, WORDS};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};

use super::CompileError;

/// The addresses of an MT19937's words and position, inside `owner`.
struct State {
    owner: Py<PyAny>,
    words: usize,
    position: usize,
}

impl State {
    fn parts(&self) -> (*mut [u32; WORDS], *mut c_int) {
        (std::ptr::with_exposed_provenance_mut(self.words), std::ptr::with_exposed_provenance_mut(self.position))
    }

    fn load(&self, twister: &mut Twister) {
        let (words, position) = self.parts();
        // SAFETY: both lie within the owner, which this keeps alive.
        unsafe { twister.set_state(&*words, *position as usize) }
    }

    fn store(&self, twister: &mut Twister) {
        let ((words, position), state) = (self.parts(), twister.state());
        // SAFETY: as in `load`.
        unsafe { (*words, *position) = (*state.0, state.1 as c_int) }
    }

    fn checked(self, name: &str, words: &[u32], position: usize) -> PyResult<State> {
        let mut twister = Twister::default();
        self.load(&mut twister);
        if twister.state() == (words.try_into().map_err(|_| unreadable(name))?, position) {
            Ok(self)
        } else {
            Err(unreadable(name))
        }
    }
}

fn unreadable(name: &str) -> PyErr {
    CompileError::new_err(format!(
        "cannot compile draws from `{name}`, whose global generator is not the usual MT19937\nhelp: run the function as plain Python"
    ))
}

fn size_of_instance(object: &Bound<'_, PyAny>) -> PyResult<usize> {
    object.get_type().getattr("__basicsize__")?.extract()
}

struct NumPy {
    legacy: Py<PyAny>,
    state: State,
    lock: Py<PyAny>,
    /// The address of the cached Gaussian. The flag that says it is there comes one word earlier.
    gauss: usize,
}

impl NumPy {
    fn find(py: Python<'_>) -> PyResult<NumPy> {
        const MARK: f64 = 0.123_456_789_012_345_6;
        let random = py.import("numpy.random")?;
        let legacy = random.getattr("mtrand")?.getattr("_rand")?;
        let generator = legacy.getattr("_bit_generator")?;
        if !generator.get_type().is(random.getattr("MT19937")?) {
            return Err(unreadable("numpy.random"));
        }
        let (words, reported) = (
            generator.getattr("ctypes")?.getattr("state_address")?.extract()?,
            generator.getattr("state")?.get_item("state")?,
        );
        let (key, position): (Vec<u32>, usize) =
            (reported.get_item("key")?.call_method0("tolist")?.extract()?, reported.get_item("pos")?.extract()?);
        let lock = generator.getattr("lock")?.unbind();
        let state = State { owner: generator.unbind(), words, position: words + 4 * WORDS }.checked(
            "numpy.random",
            &key,
            position,
        )?;

        let probe = legacy.get_type().call1((0,))?;
        let marked: Bound<'_, PyDict> =
            probe.call_method1("get_state", (false,))?.cast_into().map_err(|_| unreadable("numpy.random"))?;
        marked.set_item("has_gauss", 1)?;
        marked.set_item("gauss", MARK)?;
        probe.call_method1("set_state", (marked,))?;
        // SAFETY: an object is at least as large as its type says, and aligned for a word.
        let fields = unsafe { std::slice::from_raw_parts(probe.as_ptr().cast::<u64>(), size_of_instance(&probe)? / 8) };
        let flag = fields
            .windows(2)
            .position(|pair| pair[0] as u32 == 1 && pair[1] == MARK.to_bits())
            .ok_or_else(|| unreadable("numpy.random"))?;
        Ok(NumPy { gauss: legacy.as_ptr().expose_provenance() + 8 * (flag + 1), legacy: legacy.unbind(), state, lock })
    }

    fn get(py: Python<'_>) -> PyResult<&'static NumPy> {
        static FOUND: PyOnceLock<NumPy> = PyOnceLock::new();
        FOUND.get_or_try_init(py, || NumPy::find(py))
    }

    fn gauss(&self) -> (*mut c_int, *mut f64) {
        (std::ptr::with_exposed_provenance_mut(self.gauss - 8), std::ptr::with_exposed_provenance_mut(self.gauss))
    }
}

fn python(py: Python<'_>) -> PyResult<&'static State> {
    static FOUND: PyOnceLock<State> = PyOnceLock::new();
    FOUND.get_or_try_init(py, || {
        let generator = py.import("random")?.getattr("_inst")?;
        let reported: Vec<u32> = generator.call_method0("getstate")?.get_item(1)?.extract()?;
        let (header, (position, words)) =
            (size_of::<ffi::PyObject>(), reported.split_last().ok_or_else(|| unreadable("random"))?);
        if size_of_instance(&generator)? < header + 4 + 4 * WORDS {
            return Err(unreadable("random"));
        }
        let start = generator.as_ptr().expose_provenance() + header;
        State { owner: generator.unbind(), words: start + 4, position: start }.checked(
            "random",
            words,
            *position as usize,
        )
    })
}

/// Copies the real states in, and locks NumPy's. If this succeeds, [`give_back`] must follow before any Python runs.
pub(crate) fn borrow(py: Python<'_>, draws: Draws, random: &mut Generators) -> PyResult<()> {
    let (numpy, python) =
        (draws.numpy.then(|| NumPy::get(py)).transpose()?, draws.python.then(|| python(py)).transpose()?);
    if let Some(numpy) = numpy {
        if !numpy.legacy.bind(py).getattr(intern!(py, "_bit_generator"))?.is(&numpy.state.owner) {
            return Err(unreadable("numpy.random"));
        }
        numpy.lock.call_method0(py, intern!(py, "acquire"))?;
        numpy.state.load(&mut random.numpy);
        let (is_cached, gauss) = numpy.gauss();
        // SAFETY: both lie within the legacy generator, which is kept alive.
        random.numpy.gauss = unsafe { (*is_cached != 0).then(|| *gauss) };
    }
    if let Some(python) = python {
        python.load(&mut random.python);
        random.python.gauss = python
            .owner
            .getattr(py, intern!(py, "gauss_next"))
            .ok()
            .and_then(|gauss| gauss.extract::<Option<f64>>(py).ok()?);
    }
    Ok(())
}

pub(crate) fn give_back(py: Python<'_>, draws: Draws, random: &mut Generators) -> PyResult<()> {
    if draws.numpy {
        let numpy = NumPy::get(py)?;
        numpy.state.store(&mut random.numpy);
        let (is_cached, gauss) = numpy.gauss();
        // SAFETY: as in `borrow`.
        unsafe { (*is_cached, *gauss) = (random.numpy.gauss.is_some().into(), random.numpy.gauss.unwrap_or(0.0)) };
        numpy.lock.call_method0(py, intern!(py, "release"))?;
    }
    if draws.python {
        python(py)?.store(&mut random.python);
        python(py)?.owner.setattr(py, intern!(py, "gauss_next"), random.python.gauss)?;
    }
    Ok(())
}
