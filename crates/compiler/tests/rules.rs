//! The rules and passes, as text cases. Each graph also runs before and after, on the same arguments.

use std::sync::Arc;

use penstock_array::DType;
use penstock_compiler::{Functions, Types, optimize, transform_named};
use penstock_graph::{Error, Graph, Report, cases};
use penstock_runtime::{Context, Interpreter, NdArray, Number, Ty, Value};

fn argument(ty: &Ty) -> Value {
    let element = |position: usize| Ok(Number::float(position as f64 * 1.5 - 2.0));
    match ty {
        Ty::Array(array) => NdArray::from_fn(array.dtype, &vec![4; array.rank], element).unwrap().into(),
        _ => Number { num: ty.num().unwrap(), ..Number::int(3).cast(ty.num().map_or(DType::I64, |num| num.dtype())) }
            .value(),
    }
}

/// The result or the class of the error, and the arguments afterwards.
fn behaviour(graph: &Graph) -> String {
    let arguments: Vec<Value> = Types::declared(graph).iter().map(argument).collect();
    let result = Interpreter::new(Arc::new(graph.clone())).run(&mut Context::default(), &arguments);
    format!("{:?} with {arguments:?}", result.map_err(|error| error.class_name().to_string()))
}

#[test]
fn text_cases_hold() {
    let transform = |name: &str, graph: &mut Graph| -> Result<Report, Error> {
        match transform_named(name) {
            Some(transform) => transform.apply(graph),
            None => optimize(graph, &Types::declared(graph)),
        }
    };
    let same = |before: &Graph, after: &Graph| match (behaviour(before), behaviour(after)) {
        (before, after) if before == after => Ok(()),
        (before, after) => Err(format!("{before} became {after}")),
    };
    cases::run(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"), &Functions, &transform, &same);
}
