//! What a function does to the world outside it.

use std::sync::Arc;

use penstock_graph::{CONSTANT, Effects, Graph, Location, Node, ValueId};
use penstock_runtime::control::{self, BREAK, RECUR};
use penstock_runtime::random::Draws;
use penstock_runtime::{Def, Yields};

use crate::Types;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub draws: Draws,
    /// For each input, whether the function may write it or a view of it. One that it does not can be lent read-only.
    pub writes_input: Vec<bool>,
    /// Where it may write an array that is a constant of the graph, if anywhere.
    pub writes_constant: Option<Option<Arc<Location>>>,
}

/// A set of inputs. The last bit stands for the constants, and the one before it for every input from there on.
type Sources = u64;

const CONSTANTS: Sources = 1 << 63;

fn input_bit(position: usize) -> Sources {
    1 << position.min(62)
}

impl Summary {
    pub fn of(graph: &Graph, types: &Types) -> Summary {
        // By value: what it may be, hold or view.
        let mut sources: Vec<Sources> = vec![0; graph.value_bound()];
        graph.inputs().iter().enumerate().for_each(|(position, input)| sources[input.index()] = input_bit(position));
        while graph.nodes().fold(false, |changed, node| spread(graph, types, node, &mut sources) | changed) {}

        let written = |node: &Node| match Def::of(node.op()) {
            _ if !types.touches(node).has(Effects::WRITES) || node.op() == &RECUR => 0,
            Some(_) => sources[node.inputs()[0].index()],
            None => node.inputs().iter().fold(0, |all, input| all | sources[input.index()]),
        };
        let all_written = graph.nodes().fold(0, |all, node| all | written(node));
        Summary {
            draws: Draws::of(graph),
            writes_input: (0..graph.inputs().len()).map(|position| all_written & input_bit(position) != 0).collect(),
            writes_constant: graph
                .nodes()
                .find(|node| written(node) & CONSTANTS != 0)
                .map(|node| node.location().cloned()),
        }
    }
}

/// Passes the sources of a node's inputs on, and says whether that changed anything.
fn spread(graph: &Graph, types: &Types, node: &Node, sources: &mut [Sources]) -> bool {
    let of = |values: &[ValueId]| values.iter().map(|value| sources[value.index()]).collect::<Vec<_>>();
    let pairs = |from: &[ValueId], to: &[ValueId]| to.iter().copied().zip(of(from)).collect::<Vec<_>>();
    let flows = match (Def::of(node.op()), control::target(graph, node)) {
        _ if node.op() == &CONSTANT => vec![(node.result(), CONSTANTS)],
        (Some(def), _) if def.yields != Yields::Alias => return false,
        (Some(def), _) => {
            let inputs = if def.effects.has(Effects::WRITES) && types.of(node.inputs()[0]).array().is_some() {
                &node.inputs()[..1]
            } else {
                node.inputs()
            };
            vec![(node.result(), of(inputs).into_iter().fold(0, |all, own| all | own))]
        }
        (_, Some(target)) if node.op() == &BREAK => pairs(node.inputs(), target.results()),
        (_, Some(target)) => {
            [pairs(node.inputs(), graph.region_inputs(target.regions()[0])), pairs(target.results(), node.results())]
                .concat()
        }
        _ => node.regions().iter().flat_map(|&region| pairs(node.inputs(), graph.region_inputs(region))).collect(),
    };
    flows.into_iter().filter(|(value, _)| !types.of(*value).is_immutable()).fold(false, |changed, (value, more)| {
        let known = &mut sources[value.index()];
        (std::mem::replace(known, *known | more) != *known) | changed
    })
}
