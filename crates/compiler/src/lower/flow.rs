//! Constructs, and the merging of variables where paths meet.
//!
//! A path that leaves a construct is only noted at first. Once all are known, whatever differs among them becomes a
//! result of the construct, and each path gets its `Break`.

use std::sync::Arc;

use penstock_graph::{Graph, Location, NewNode, NodeId, Op, Origin, RegionId, Type, ValueId};
use penstock_runtime::control::{BREAK, IF, UNREACHABLE};
use penstock_runtime::{Value, ops};

use super::{Flow, Lowerer, Stop, Sym};
use crate::Refusal;

struct Path {
    region: RegionId,
    location: Option<Arc<Location>>,
    /// The locals, if the construct merges them, and then the construct's own value.
    syms: Vec<Sym>,
    carried: Vec<ValueId>,
}

pub(super) struct Construct {
    pub node: NodeId,
    pub label: i64,
    outer: RegionId,
    /// Values with a lower index were defined before it.
    watermark: usize,
    merges_locals: bool,
    paths: Vec<Path>,
}

#[derive(PartialEq)]
pub(super) enum Merge {
    Locals,
    /// The locals end with the construct.
    ValueOnly,
}

impl Lowerer<'_> {
    /// Starts a construct, and gives its position among those that are open.
    pub(super) fn open(&mut self, op: &'static Op, inputs: &[ValueId], merge: Merge) -> usize {
        let (label, watermark) = (self.labels, self.graph.value_bound());
        self.labels += 1;
        let node = self.insert(NewNode::new(op, inputs).attr("label", label).results(vec![]));
        let merges_locals = merge == Merge::Locals;
        self.constructs.push(Construct {
            node,
            label,
            outer: self.region,
            watermark,
            merges_locals,
            paths: Vec::new(),
        });
        self.constructs.len() - 1
    }

    /// Moves into a new region of a construct, and gives that region's inputs.
    pub(super) fn enter(&mut self, construct: usize, inputs: usize) -> Vec<ValueId> {
        self.region = self.graph.add_region(self.constructs[construct].node);
        (0..inputs).map(|_| self.graph.add_input(self.region, Type::Any)).collect()
    }

    /// Ends the current path by leaving a construct with `value`.
    pub(super) fn leave(&mut self, construct: usize, value: Sym) -> Stop {
        let mut syms = if self.constructs[construct].merges_locals { self.frame().locals.clone() } else { Vec::new() };
        syms.push(value);
        let path = Path { region: self.region, location: self.location.clone(), syms, carried: Vec::new() };
        self.constructs[construct].paths.push(path);
        Stop
    }

    /// Ends the innermost construct, and gives the value that it was left with.
    pub(super) fn close(&mut self) -> Flow<Sym> {
        let mut construct = self.constructs.pop().expect("a construct is open");
        let (mut paths, location) = (std::mem::take(&mut construct.paths), self.location.clone());
        let mut merged = Vec::new();
        for position in 0..paths.first().map_or(0, |path| path.syms.len()) {
            let syms: Vec<Sym> = paths.iter().map(|path| path.syms[position].clone()).collect();
            merged.push(self.merge(&construct, &mut paths, &syms));
        }
        for path in &paths {
            (self.region, self.location) = (path.region, path.location.clone());
            self.insert(NewNode::new(&BREAK, &path.carried).attr("to", construct.label));
        }
        (self.region, self.location) = (construct.outer, location);
        let Some(value) = merged.pop() else {
            self.insert(NewNode::new(&UNREACHABLE, &[]));
            return Err(Stop);
        };
        if construct.merges_locals {
            self.frame().locals = merged;
        }
        Ok(value)
    }

    /// What stands for `syms`, one from each path, after the construct.
    fn merge(&mut self, construct: &Construct, paths: &mut [Path], syms: &[Sym]) -> Sym {
        let first = &syms[0];
        if syms.iter().all(|sym| sym.is_same(first)) && self.outlives(first, construct) {
            return first.clone();
        }
        let alike = |sym: &Sym| {
            std::mem::discriminant(sym) == std::mem::discriminant(first)
                && sym.items().map(<[Sym]>::len) == first.items().map(<[Sym]>::len)
        };
        if let Some(items) = first.items().filter(|_| syms.iter().all(alike)) {
            let at = |position: usize| {
                syms.iter().filter_map(|sym| Some(sym.items()?[position].clone())).collect::<Vec<_>>()
            };
            return first
                .with_items((0..items.len()).map(|position| self.merge(construct, paths, &at(position))).collect());
        }
        for (path, sym) in paths.iter_mut().zip(syms) {
            (self.region, self.location) = (path.region, path.location.clone());
            path.carried.push(self.value(sym));
        }
        let result = self.graph.add_result(construct.node, Type::Any);
        if syms.iter().any(may_be_unbound) { Sym::Maybe(result) } else { Sym::Value(result) }
    }

    fn outlives(&self, sym: &Sym, construct: &Construct) -> bool {
        match sym {
            Sym::Value(value) | Sym::Maybe(value) | Sym::Method(value, ..) => {
                value.index() < construct.watermark
                    || matches!(self.graph.origin(*value), Origin::Input(Graph::ROOT, _))
            }
            Sym::Keywords(keywords) => keywords.iter().all(|(_, value)| self.outlives(value, construct)),
            _ => sym.items().unwrap_or(&[]).iter().all(|item| self.outlives(item, construct)),
        }
    }

    /// `bool(sym)`.
    pub(super) fn truth(&mut self, sym: &Sym) -> Flow<Sym> {
        match sym {
            Sym::Tuple(items) | Sym::List(items) => Ok(Sym::Const(Value::Bool(!items.is_empty()))),
            Sym::Library(_) | Sym::Method(..) => Ok(Sym::Const(Value::Bool(true))),
            Sym::Object(object) if self.host.is_plainly_true(*object) => Ok(Sym::Const(Value::Bool(true))),
            Sym::Object(_) => Err(self.refuse(Refusal::new(format!("the truth of {}", self.describe(sym))))),
            _ => Ok(self.op(&ops::TRUTH, &[sym])),
        }
    }

    /// Lowers `arm(true)` and `arm(false)` as the two arms of an `If`, or just one if the bool `condition` is constant.
    pub(super) fn branch(&mut self, condition: &Sym, mut arm: impl FnMut(&mut Self, bool) -> Flow<Sym>) -> Flow<Sym> {
        if let Sym::Const(Value::Bool(condition)) = condition {
            return arm(self, *condition);
        }
        let (condition, locals) = (self.value(condition), self.frame().locals.clone());
        let construct = self.open(&IF, &[condition], Merge::Locals);
        for taken in [true, false] {
            self.frame().locals.clone_from(&locals);
            self.enter(construct, 0);
            _ = arm(self, taken).map(|value| self.leave(construct, value));
        }
        self.close()
    }
}

pub(super) fn may_be_unbound(sym: &Sym) -> bool {
    matches!(sym, Sym::Maybe(_) | Sym::Const(Value::Unbound))
}
