//! A graph that is compiled when needed, for each list of argument types that it meets.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use penstock_compiler::Types;
use penstock_graph::Graph;
use penstock_runtime::{Context, Error, ErrorKind, Result, Ty, Value};

use crate::Program;

/// After this many lists of types, one program for the types that the graph declares serves the rest.
const MOST_VERSIONS: usize = 16;

/// Any number of threads can call it at once. Only compiling takes a lock.
pub struct Function {
    graph: Arc<Graph>,
    versions: [OnceLock<(Vec<Ty>, Program)>; MOST_VERSIONS + 1],
    compiling: Mutex<()>,
}

impl Function {
    /// `graph` must pass the verifier. Arguments must have any types that it declares for its inputs.
    pub fn new(graph: Arc<Graph>) -> Function {
        Function { graph, versions: Default::default(), compiling: Mutex::new(()) }
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// A program that takes these arguments.
    pub fn program(&self, arguments: &[Value]) -> Result<&Program> {
        let (expected, given) = (self.graph.inputs().len(), arguments.len());
        if expected != given {
            return Err(Error::new(
                ErrorKind::Type,
                format!("the function takes {expected} arguments, but {given} were given"),
            ));
        }
        let find = || {
            let mut compiled = self.versions.iter().map_while(OnceLock::get);
            compiled
                .find(|(types, _)| types.iter().zip(arguments).all(|(ty, argument)| ty.admits(argument)))
                .map(|(_, program)| program)
        };
        if let Some(program) = find() {
            return Ok(program);
        }
        if !Types::declared(&self.graph).iter().zip(arguments).all(|(ty, argument)| ty.admits(argument)) {
            return Err(Error::new(ErrorKind::Type, "an argument does not have the type that the graph declares"));
        }
        let _one_at_a_time = self.compiling.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = find() {
            return Ok(program);
        }
        let free =
            self.versions.iter().position(|version| version.get().is_none()).expect("the last version takes anything");
        let types = if free < MOST_VERSIONS {
            arguments.iter().map(Ty::of_argument).collect()
        } else {
            Types::declared(&self.graph)
        };
        let mut graph = Graph::clone(&self.graph);
        self.graph.inputs().iter().zip(&types).for_each(|(&input, ty)| graph.set_type(input, ty.to_type()));
        let program = Program::compile(&graph, &types).map_err(|error| Error::new(ErrorKind::Internal, error.0))?;
        Ok(&self.versions[free].get_or_init(|| (types, program)).1)
    }

    pub fn call(&self, cx: &mut Context, arguments: &[Value]) -> Result<Value> {
        self.program(arguments)?.run(cx, arguments)
    }
}
