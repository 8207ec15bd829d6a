//! A chain of elementwise ops as one node, which may end in an in-place operator or a reduction.

use std::sync::Arc;

use penstock_graph::{Attr, Attrs, CONSTANT, Effects, Graph, NewNode, Node, Op, Place, Type, ValueId};
use smallvec::SmallVec;

use super::{Plan, Term};
use crate::ops::reduce::Total;
use crate::{Context, Def, Interpreter, Result, Ty, Value};

/// Means what its `body` graph means. Where the shapes allow, that takes one pass and no arrays in between.
pub static FUSED: Op = Op {
    effects: Effects::READS.and(Effects::WRITES).and(Effects::RAISES),
    verify: Some(|_, node| match body(node) {
        Some(body)
            if (body.inputs().len(), body.outputs().len(), node.results().len()) == (node.inputs().len(), 1, 1) =>
        {
            Ok(())
        }
        _ => Err("it needs one result, and a `body` with the same inputs and one output".to_string()),
    }),
    ..Op::new("Fused")
};

pub fn body(node: &Node) -> Option<&Arc<Graph>> {
    node.attr("body").and_then(Attr::as_graph)
}

enum Ending {
    Fresh,
    /// Into this argument.
    InPlace(usize),
    Reduce(Total),
}

pub struct Fused {
    inputs: Vec<Ty>,
    plan: Option<(Plan, Ending)>,
    stepwise: Interpreter,
}

impl Fused {
    pub(crate) fn new(body: Arc<Graph>) -> Fused {
        let inputs = body.inputs().iter().map(|&input| Ty::recorded(&body, input)).collect();
        Fused { inputs, plan: plan(&body), stepwise: Interpreter::new(body) }
    }

    pub(crate) fn of_one(op: &'static Op, inputs: &[Ty]) -> Fused {
        let mut body = Graph::new();
        let operand = |ty: &Ty| {
            let input = body.add_input(Graph::ROOT, ty.to_type());
            ty.constant()
                .map_or(input, |constant| body.add(&CONSTANT, &[], Attrs::new().with("value", constant.to_attr())))
        };
        let operands: SmallVec<[ValueId; 4]> = inputs.iter().map(operand).collect();
        let node = body.insert(Place::End(Graph::ROOT), NewNode::new(op, &operands).results(vec![Type::Any]));
        body.set_outputs(&[body.node(node).result()]);
        Fused::new(Arc::new(body))
    }

    pub(crate) fn run(&self, cx: &mut Context, arguments: &[Value]) -> Result<Value> {
        let typed = self.inputs.iter().zip(arguments).all(|(ty, argument)| ty.admits(argument));
        let Some((plan, ending)) = self.plan.as_ref().filter(|(plan, _)| typed && plan.suits(arguments)) else {
            return self.stepwise.run(cx, arguments);
        };
        let result = match ending {
            Ending::Fresh => plan.run(cx, arguments).map(|array| array.or_scalar()),
            Ending::Reduce(total) => total.of(cx, plan, arguments),
            Ending::InPlace(target) => match arguments[*target].array().filter(|out| out.is_writable()) {
                Some(out) => plan.run_into(cx, arguments, out).map(|()| out.clone().into()),
                None => return self.stepwise.run(cx, arguments),
            },
        };
        // A plan fails before it writes anything. One by one, the ops say which of them is at fault, or find a way.
        match result {
            Err(error) if !matches!(error.kind(), crate::ErrorKind::Interrupted) => self.stepwise.run(cx, arguments),
            result => result,
        }
    }
}

fn plan(body: &Graph) -> Option<(Plan, Ending)> {
    let mut plan = Plan::default();
    let mut known: Vec<(Ty, Option<Term>)> = vec![(Ty::Any, None); body.value_bound()];
    for (index, &input) in body.inputs().iter().enumerate() {
        let ty = Ty::recorded(body, input);
        let term =
            ty.array().map(|array| Term::Array(index, array.dtype)).or(ty.num().map(|num| Term::Number(index, num)));
        known[input.index()] = (ty, term);
    }
    for node in body.nodes_in(Graph::ROOT) {
        let &[result] = node.results() else { return None };
        if let Some(constant) = body.constant(result).map(Value::from_attr) {
            known[result.index()] = (Ty::of(&constant), constant.number().map(Term::Constant));
            continue;
        }
        let def = Def::of(node.op())?;
        let types: SmallVec<[Ty; 4]> = node.inputs().iter().map(|input| known[input.index()].0.clone()).collect();
        let terms: SmallVec<[Term; 4]> = node.inputs().iter().map_while(|input| known[input.index()].1).collect();
        let is_last = body.outputs() == [result] && node.next().is_some_and(|next| body.node(next).next().is_none());
        if let Some(total) = def.reduction.filter(|_| is_last).and_then(|reduction| reduction.of_everything(&types)) {
            return Some((plan.finish(*terms.first()?, total.dtype())?, Ending::Reduce(total)));
        }
        let kernel = (def.kernel)(&types).filter(|kernel| def.is_elementwise(&types) && terms.len() >= kernel.arity)?;
        let term = plan.apply(kernel, &terms)?;
        match (def.in_place_of, terms[0]) {
            (None, _) if is_last => return Some((plan.finish(term, kernel.output)?, Ending::Fresh)),
            (None, _) => known[result.index()] = (def.result_type(&types), Some(term)),
            (Some(_), Term::Array(target, dtype)) if is_last => {
                return Some((plan.finish(term, dtype)?, Ending::InPlace(target)));
            }
            _ => return None,
        }
    }
    None
}
