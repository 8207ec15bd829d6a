//! How the compiler asks about the Python objects that a function refers to.
//!
//! The host remembers each question and its answer: they are the conditions under which the graph stays valid.

use std::sync::Arc;

use penstock_graph::Attr;
use penstock_runtime::{Ty, Value};

use crate::Refusal;
use crate::syntax::Function;

/// The host's name for an object that is not data: a module, a function, a class or an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

#[derive(Clone, Debug)]
pub enum Found {
    Constant(Value),
    /// The graph's input at this position among [`Host::inputs`].
    Input(usize),
    Tuple(Vec<Found>),
    List(Vec<Found>),
    /// A function or class that [`library`](crate::library) knows, by its name there.
    Library(&'static str),
    Object(Handle),
    /// An attribute whose value comes from calling this getter on the object.
    Property(Handle),
}

/// What a call of an object runs.
pub struct Callee {
    /// The same function always has the same handle.
    pub function: Handle,
    pub syntax: Arc<Function>,
    /// What it gets before the call's own arguments.
    pub receiver: Option<Found>,
}

pub trait Host {
    /// The name and type of each input so far. An answer may add to them.
    fn inputs(&self) -> &[(String, Ty)];

    /// A name that is not local to `function`: from its closure, its globals or the built-ins.
    fn variable(&mut self, function: Handle, name: &str) -> Result<Found, Refusal>;

    fn attribute(&mut self, object: Handle, name: &str) -> Result<Found, Refusal>;

    /// The default of the parameter at `position`, if it has one.
    fn default(&mut self, function: Handle, position: usize) -> Result<Option<Found>, Refusal>;

    fn callee(&mut self, object: Handle) -> Result<Callee, Refusal>;

    /// The `class` of a `Raise` node, if the object is a class of exceptions.
    fn exception(&mut self, object: Handle) -> Option<Attr>;

    /// Whether the object is true because its class has no say in that.
    fn is_plainly_true(&self, object: Handle) -> bool;

    /// The object as a message would name it.
    fn describe(&self, object: Handle) -> String;
}
