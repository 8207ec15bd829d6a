//! What each Python and NumPy operation means, on dynamic values and without the interpreter of either.
//!
//! An op is defined once, in [`ops`]. The [`Interpreter`], constant folding and the slow path of compiled code all call
//! its `eval`; its `emit` is the fast path, written against [`emit::Builder`].

mod context;
pub mod control;
mod def;
mod dict;
mod elementwise;
pub mod emit;
mod error;
mod interpreter;
mod memory;
mod ndarray;
mod number;
pub mod ops;
mod probe;
pub mod random;
mod release;
mod threads;
mod types;
mod ufunc;
mod value;

pub use context::{Context, Supervisor};
pub use def::{Action, Def, Expand, Expansion, OnDicts, Risk, Yields};
pub use dict::{Dict, DictView, Part};
pub use elementwise::fused;
pub use error::{Error, ErrorKind, Result};
pub use interpreter::Interpreter;
pub use ndarray::{MOST_AXES, NdArray};
pub use number::{Num, Number};
pub use release::follow_numpy;
pub use types::{ArrayTy, Ty};
pub use value::{Items, Range, Value};
