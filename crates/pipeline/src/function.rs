//! Users' functions, and how the engine calls one on each row of a table.

use std::sync::Arc;

use penstock_array::Value;
use penstock_formats::DataError;
use smallvec::SmallVec;

use crate::data::{Fault, Names, RowWriter, Rows, Table};
use crate::plan::{Shared, choices};
use crate::{Error, Result};

/// The arguments or the results of one call.
#[derive(Clone, Debug, Default)]
pub struct Values {
    /// Empty if the values go by position.
    pub names: Names,
    pub values: SmallVec<[Value; 2]>,
}

impl Values {
    pub fn one(value: impl Into<Value>) -> Values {
        Values::from_iter([value.into()])
    }
}

impl FromIterator<Value> for Values {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Values {
        Values { names: Names::default(), values: values.into_iter().collect() }
    }
}

/// A function of one row. It is called on the thread that consumes the rows, in their order.
pub trait Function: Send + Sync {
    fn call(&self, arguments: Values) -> Result<Values>;
}

impl<F: Fn(Values) -> Result<Values> + Send + Sync> Function for F {
    fn call(&self, arguments: Values) -> Result<Values> {
        self(arguments)
    }
}

pub type Callback = Shared<dyn Function>;

impl Callback {
    pub fn function(name: &str, function: impl Fn(Values) -> Result<Values> + Send + Sync + 'static) -> Callback {
        Shared::new(name, Arc::new(function))
    }
}

choices! {
    /// What becomes of a row that a stage fails on.
    pub enum OnError { Raise = "raise", Skip = "skip" }
}

impl OnError {
    pub(crate) fn fault(self, error: impl Into<Error>) -> Fault {
        Fault { error: error.into(), skipped: self == OnError::Skip }
    }
}

/// A function in its place in a plan.
#[derive(Clone)]
pub(crate) struct Caller {
    pub stage: &'static str,
    pub function: Callback,
    pub on_error: OnError,
}

impl Caller {
    pub fn new(stage: &'static str, function: &Callback) -> Caller {
        Caller { stage, function: function.clone(), on_error: OnError::Raise }
    }

    /// The stage as messages name it: `map(decode)`.
    pub fn label(&self) -> String {
        format!("{}({})", self.stage, self.function.name())
    }

    /// One result, or one fault, for each row of `arguments`. `position` gives a row's place in the stage's input.
    pub fn call_each(&self, arguments: &Table, position: impl Fn(usize) -> u64) -> Result<Rows> {
        let mut results = RowWriter::default();
        for row in 0..arguments.rows {
            let values = Values { names: arguments.names.clone(), values: arguments.values(row).collect() };
            match self.function.call(values) {
                Ok(values) => results.push(values),
                Err(stop @ Error::Interrupted(_)) => return Err(stop),
                Err(error) => {
                    let origin = arguments.place(row).map(|place| format!(", from {place}")).unwrap_or_default();
                    results
                        .push_fault(self.on_error.fault(self.blame(error, &format!("row {}{origin}", position(row)))));
                }
            }
        }
        Ok(results.take(arguments.rows))
    }

    /// One call, on behalf of `what`.
    pub fn call(&self, arguments: Values, what: impl FnOnce() -> String) -> Result<Values> {
        self.function.call(arguments).map_err(|error| self.blame(error, &what()))
    }

    pub fn blame(&self, error: Error, what: &str) -> Error {
        blame(error, format!("in {}, at {what}", self.label()))
    }
}

/// Adds to an error from a user's code the place where that code was called.
pub(crate) fn blame(error: Error, place: String) -> Error {
    match error {
        Error::Function { cause, .. } => Error::Function { cause, note: Some(place) },
        Error::Data(error) => DataError { message: format!("{place}: {}", error.message), ..(*error).clone() }.into(),
        other => other,
    }
}
