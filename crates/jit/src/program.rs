//! A graph, compiled for one list of input types.

use std::sync::Arc;

use memmap2::Mmap;
use penstock_compiler::{Types, optimize, with_deep_stack};
use penstock_graph::{Error, Graph, Node, NodeId, Report};
use penstock_runtime::control::FUNCTION;
use penstock_runtime::{Context, ErrorKind, Interpreter, Ty, Value};

use crate::machine::MACHINE;
use crate::site::{Frame, Site};
use crate::translate::translate;

/// How many frames a context keeps after a deep recursion.
const SPARE_FRAMES: usize = 64;

struct Code {
    /// The `Function` node, or `None` for the graph itself.
    function: Option<NodeId>,
    memory: Mmap,
    /// Compiled code holds their addresses.
    _sites: Vec<Arc<Site>>,
    slots: usize,
}

pub(crate) struct Compiled {
    pub graph: Arc<Graph>,
    codes: Vec<Code>,
}

enum Engine {
    Native(Compiled),
    /// For a machine that cannot run native code.
    Interpreted(Interpreter),
}

/// Any number of threads can run it at once, each with its own [`Context`].
pub struct Program {
    engine: Engine,
    graph: Arc<Graph>,
    result: Ty,
    report: Report,
}

impl Program {
    /// Optimises and compiles a verified graph.
    pub fn compile(graph: &Graph, inputs: &[Ty]) -> Result<Program, Error> {
        assert_eq!(graph.inputs().len(), inputs.len(), "each input has a type");
        with_deep_stack(|| {
            let mut graph = graph.clone();
            let report = optimize(&mut graph, inputs)?;
            let (types, graph) = (Types::infer(&graph, inputs), Arc::new(graph));
            let compile = |function: Option<&Node>| {
                let Some(machine) = &*MACHINE else { return Ok(None) };
                let translated = translate(machine, &graph, &types, function)?;
                let (function, _sites, slots) = (function.map(Node::id), translated.sites, translated.slots);
                Ok(machine.assemble(translated.function)?.map(|memory| Code { function, memory, _sites, slots }))
            };
            let functions = graph.nodes().filter(|node| node.op() == &FUNCTION && types.is_reached(node)).map(Some);
            let codes: Result<Option<Vec<Code>>, String> = [None].into_iter().chain(functions).map(compile).collect();
            let engine = match codes.map_err(|why| Error(format!("the back end failed: {why}")))? {
                Some(codes) => Engine::Native(Compiled { graph: graph.clone(), codes }),
                None => Engine::Interpreted(Interpreter::new(graph.clone())),
            };
            Ok(Program { engine, graph, result: types.result, report })
        })
    }

    /// Gives the graph's output, or a tuple if it does not have exactly one. The arguments must have the compiled types.
    #[inline]
    pub fn run(&self, cx: &mut Context, arguments: &[Value]) -> penstock_runtime::Result<Value> {
        assert_eq!(self.graph.inputs().len(), arguments.len(), "each input has an argument");
        match &self.engine {
            Engine::Native(compiled) => compiled.call(cx, None, arguments),
            Engine::Interpreted(interpreter) => interpreter.run(cx, arguments),
        }
    }

    /// The graph after rewriting.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// What is known about the result.
    pub fn result(&self) -> &Ty {
        &self.result
    }

    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl Compiled {
    pub fn call(
        &self,
        cx: &mut Context,
        function: Option<NodeId>,
        arguments: &[Value],
    ) -> penstock_runtime::Result<Value> {
        let code =
            self.codes.iter().find(|code| code.function == function).expect("every function that runs is compiled");
        let mut slots = cx.spare_frames.pop().unwrap_or_default();
        slots.resize_with(code.slots, Value::default);
        let mut frame = Frame { cx, program: self, arguments, slots: &mut slots, outcome: None };
        // SAFETY: the memory holds a function of this signature, which checks its arguments against its types.
        unsafe { std::mem::transmute::<*const u8, extern "C" fn(&mut Frame)>(code.memory.as_ptr())(&mut frame) };
        let outcome = frame.outcome;
        slots.clear();
        if cx.spare_frames.len() < SPARE_FRAMES {
            cx.spare_frames.push(slots);
        }
        outcome.unwrap_or_else(|| {
            Err(penstock_runtime::Error::new(ErrorKind::Internal, "a fast path gave up on an operation that works"))
        })
    }
}
