//! What a function does to the world outside it.

use std::sync::Arc;

use penstock_graph::{CONSTANT, Effects, Graph, Location, Node, ValueId};
use penstock_runtime::control::{self, BREAK, RECUR};
use penstock_runtime::random::Draws;
use penstock_runtime::{Def, OnDicts, Ty, Value, Yields, ops};

use crate::Types;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub draws: Draws,
    /// For each input, whether the function may write an array that it is, views or holds. If not, those can be lent
    /// read-only. Adding, replacing or removing an entry of a dict writes no array.
    pub writes_input: Vec<bool>,
    /// Where it may write an array or a dict that is a constant of the graph, if anywhere.
    pub writes_constant: Option<Option<Arc<Location>>>,
}

/// A set of inputs. The last two bits are below, and the one before them stands for every input from there on.
type Sources = u64;

const CONSTANTS: Sources = 1 << 63;
/// Any dict, wherever it was made.
const DICTS: Sources = 1 << 62;

fn input_bit(position: usize) -> Sources {
    1 << position.min(61)
}

/// Where a value comes from.
#[derive(Clone, Copy, Default, PartialEq)]
struct Reach {
    /// What a write to the value itself may change.
    own: Sources,
    /// That, and what it may hold.
    all: Sources,
}

impl Reach {
    fn of(sources: Sources) -> Reach {
        Reach { own: sources, all: sources }
    }

    fn outside(source: Sources, ty: &Ty) -> Reach {
        Reach::of(if may_hold_dict(ty) { source | DICTS } else { source })
    }
}

fn may_hold_dict(ty: &Ty) -> bool {
    ty.members().iter().any(|ty| ty.may_be_dict() || ty.parts().is_some_and(|parts| parts.iter().any(may_hold_dict)))
}

struct Analysis<'a> {
    graph: &'a Graph,
    types: &'a Types,
    /// By value.
    reach: Vec<Reach>,
    /// What has been stored in some dict, and so may come out of any.
    stored: Sources,
}

impl Summary {
    pub fn of(graph: &Graph, types: &Types) -> Summary {
        Summary::with_inputs(graph, types, Reach::outside)
    }

    /// For a caller that passes no dict. It is sharper, since `x.copy()` then shares nothing with an `x` of unknown type.
    pub fn without_dict_inputs(graph: &Graph, types: &Types) -> Summary {
        Summary::with_inputs(graph, types, |source, _| Reach::of(source))
    }

    fn with_inputs(graph: &Graph, types: &Types, reach: fn(Sources, &Ty) -> Reach) -> Summary {
        let mut analysis = Analysis { graph, types, reach: vec![Reach::default(); graph.value_bound()], stored: 0 };
        for (position, &input) in graph.inputs().iter().enumerate() {
            analysis.reach[input.index()] = reach(input_bit(position), types.of(input));
        }
        while graph.nodes().fold(false, |changed, node| analysis.spread(node) | changed) {}

        let of_arrays = graph.nodes().filter(|node| !changes_only_entries(types, node));
        let all_written = of_arrays.fold(0, |all, node| all | analysis.written(node));
        Summary {
            draws: Draws::of(graph),
            writes_input: (0..graph.inputs().len()).map(|position| all_written & input_bit(position) != 0).collect(),
            writes_constant: graph
                .nodes()
                .find(|node| analysis.written(node) & CONSTANTS != 0)
                .map(|node| node.location().cloned()),
        }
    }
}

/// No array takes a string as an index.
fn changes_only_entries(types: &Types, node: &Node) -> bool {
    ops::is_for_dicts(node.op())
        || (node.op() == &ops::SET_ITEM && matches!(types.of(node.inputs()[1]), Ty::Known(Value::Str(_))))
}

impl Analysis<'_> {
    fn written(&self, node: &Node) -> Sources {
        match Def::of(node.op()) {
            _ if !self.types.touches(node).has(Effects::WRITES) || node.op() == &RECUR => 0,
            Some(_) => self.reach[node.inputs()[0].index()].own,
            None => self.within(node.inputs()),
        }
    }

    /// Everything that can be got out of the values.
    fn within(&self, values: &[ValueId]) -> Sources {
        let all = values.iter().fold(0, |all, value| all | self.reach[value.index()].all);
        if all & DICTS == 0 { all } else { all | self.stored }
    }

    /// Whether the node may join or repeat sequences whose items came out of a dict.
    fn may_join_entries(&self, node: &Node) -> bool {
        [&ops::ADD, &ops::MULTIPLY].contains(&node.op())
            && node.inputs().iter().all(|&input| self.types.of(input).array().is_none())
            && self.within(node.inputs()) & DICTS != 0
    }

    fn result(&self, def: &Def, node: &Node) -> Reach {
        let inputs = node.inputs();
        match def.on_dicts {
            OnDicts::Gathers if self.types.of(node.result()).may_be_dict() => {
                let is_dict = ops::is_for_dicts(node.op()) || self.reach[inputs[0].index()].own & DICTS != 0;
                if is_dict { Reach { own: DICTS, all: DICTS | self.within(inputs) } } else { Reach::default() }
            }
            _ if self.may_join_entries(node) => Reach { own: 0, all: self.within(inputs) },
            _ if def.yields != Yields::Alias => Reach::default(),
            _ if [&ops::BOUND, &ops::RECEIVER].contains(&node.op()) => self.reach[inputs[0].index()],
            _ if def.effects.has(Effects::WRITES) && self.types.of(inputs[0]).array().is_some() => {
                self.reach[inputs[0].index()]
            }
            _ if def.in_place_of.is_some() => {
                Reach { own: self.reach[inputs[0].index()].own, all: self.within(inputs) }
            }
            _ => Reach::of(self.within(inputs)),
        }
    }

    /// Passes the sources of a node's inputs on, and says whether that changed anything.
    fn spread(&mut self, node: &Node) -> bool {
        let (graph, types, stored) = (self.graph, self.types, self.stored);
        if Def::of(node.op()).is_some_and(|def| def.on_dicts == OnDicts::Stores)
            && types.of(node.inputs()[0]).may_be_dict()
            && self.reach[node.inputs()[0].index()].own & DICTS != 0
        {
            // The last input is the value. A key is immutable, whatever it came out of.
            self.stored |= self.within(&node.inputs()[node.inputs().len() - 1..]);
        }
        let pairs = |from: &[ValueId], to: &[ValueId]| {
            to.iter().copied().zip(from.iter().map(|value| self.reach[value.index()])).collect::<Vec<_>>()
        };
        let flows = match (Def::of(node.op()), control::target(graph, node)) {
            _ if node.op() == &CONSTANT => vec![(node.result(), Reach::outside(CONSTANTS, types.of(node.result())))],
            (Some(def), _) => vec![(node.result(), self.result(def, node))],
            (_, Some(target)) if node.op() == &BREAK => pairs(node.inputs(), target.results()),
            (_, Some(target)) => [
                pairs(node.inputs(), graph.region_inputs(target.regions()[0])),
                pairs(target.results(), node.results()),
            ]
            .concat(),
            _ => node.regions().iter().flat_map(|&region| pairs(node.inputs(), graph.region_inputs(region))).collect(),
        };
        let flows = flows.into_iter().filter(|(value, _)| !types.of(*value).is_immutable());
        flows.fold(self.stored != stored, |changed, (value, more)| {
            let known = &mut self.reach[value.index()];
            let joined = Reach { own: known.own | more.own, all: known.all | more.all };
            (std::mem::replace(known, joined) != joined) | changed
        })
    }
}
