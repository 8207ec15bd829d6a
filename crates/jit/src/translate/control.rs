//! Regions, constructs and jumps.

use cranelift_codegen::ir::InstBuilder;
use penstock_graph::{CONSTANT, Node, RETURN, RegionId, ValueId};
use penstock_runtime::control::{self, BLOCK, BREAK, CONTINUE, FUNCTION, IF, LOOP, RECUR};
use penstock_runtime::emit::{Binary, Builder, Native, Test, Width};
use penstock_runtime::{Action, Ty, Value, ops};

use super::{FUEL, Fallible, Translator, reg, value};
use crate::liveness;
use crate::site::Task;

/// A loop polls after this many iterations.
const PERIOD: i64 = 1 << 16;
/// What an iteration counts for if it has a loop inside it, which may have stopped just short of polling.
const OUTER_WEIGHT: i64 = 512;

impl<'a> Translator<'a> {
    /// Translates a region up to where control leaves it.
    pub(super) fn region(&mut self, region: RegionId) -> Fallible {
        let outer = self.ordered.len();
        for node in self.graph.nodes_in(region) {
            if !self.node(node)? {
                break;
            }
            if node.results().iter().any(|&result| *self.types.of(result) == Ty::Never) {
                self.jump(self.exit);
                break;
            }
        }
        self.ordered.truncate(outer);
        Ok(())
    }

    /// Says whether control can get to the next node.
    fn node(&mut self, node: &'a Node) -> Fallible<bool> {
        let (op, graph) = (node.op(), self.graph);
        let target = || control::target(graph, node).expect("a verified jump has a target");
        if op == &CONSTANT {
            if self.types.of(node.result()).constant().is_none() {
                let constant = node.attr("value").map(Value::from_attr).unwrap_or_default();
                self.receive(Task::Move, None, &[Native::Known(constant)], node.results());
            }
        } else if op == &IF || op == &BLOCK || op == &LOOP {
            return self.construct(node);
        } else if op == &FUNCTION || op == &RECUR {
            let function = if op == &FUNCTION { node } else { target() };
            let captured = liveness::captured(graph, self.types, function).into_iter().map(|value| self.native(value));
            let arguments: Vec<Native> = self.inputs(node).into_iter().chain(captured).collect();
            self.receive(Task::Call(function.id()), Some(node), &arguments, node.results());
        } else if op == &RETURN || (op == &BREAK && target().op() == &FUNCTION) {
            self.finish_with(Task::Return, node, &self.inputs(node));
            return Ok(false);
        } else if op == &BREAK || op == &CONTINUE {
            return self.jump_to(node, target()).map(|()| false);
        } else if let Some(action) = Action::of(node) {
            self.op(node, action)?;
        } else {
            self.finish_with(Task::Fail(node.id()), node, &self.inputs(node));
            return Ok(false);
        }
        Ok(true)
    }

    fn types_of(&self, values: &[ValueId]) -> Vec<Ty> {
        values.iter().map(|&value| self.types.of(value).clone()).collect()
    }

    fn construct(&mut self, node: &'a Node) -> Fallible<bool> {
        let end = self.new_join(self.types_of(node.results()));
        self.ends.insert(node.id(), end);
        if node.op() == &IF {
            self.branch(node)?;
        } else {
            if node.op() == &LOOP {
                self.enter_loop(node)?;
            }
            self.region(node.regions()[0])?;
        }
        let end = self.ends.remove(&node.id()).filter(|end| end.is_reached);
        Ok(end.map(|end| self.resume_at(&end)).map(|natives| self.own(node.results(), natives)).is_some())
    }

    fn branch(&mut self, node: &'a Node) -> Fallible {
        let condition = self.native(node.inputs()[0]);
        if let Some(taken) = self.types.of(node.inputs()[0]).constant().and_then(|condition| condition.truth().ok()) {
            return self.region(node.regions()[usize::from(!taken)]);
        }
        let truth = (self as &mut dyn Builder).truth(&condition).or_else(|| {
            let truth = Action::Eval(penstock_runtime::Def::of(&ops::TRUTH)?.eval);
            let truth = self.results_of(Task::Act(truth), Some(node), &[condition], vec![Ty::BOOL]);
            (self as &mut dyn Builder).truth(&truth[0])
        });
        let (truth, otherwise) = (value(truth.ok_or("a condition has no truth")?), self.new_block());
        self.leave_if(truth, false, otherwise);
        let outer = self.ordered.len();
        self.ordered.extend(self.lesser_and_greater(truth));
        self.region(node.regions()[0])?;
        self.ordered.truncate(outer);
        self.switch_to(otherwise);
        self.region(node.regions()[1])
    }

    /// The constant that each way round a loop adds to its input at `position`, if there is one.
    fn step_of(&self, looped: &Node, position: usize) -> Option<i64> {
        let (graph, input) = (self.graph, self.graph.region_inputs(looped.regions()[0])[position]);
        let repeats = graph.walk(looped.regions()[0]).filter(|node| {
            node.op() == &CONTINUE && control::target(graph, node).is_some_and(|to| to.id() == looped.id())
        });
        let mut steps = repeats.map(|jump| {
            let next = graph
                .producer(jump.inputs()[position])
                .filter(|next| next.op() == &ops::STEP || next.op() == &ops::ADD)?;
            let Ty::Known(Value::Int(step)) = self.types.of(next.inputs()[1]) else { return None };
            (next.inputs()[0] == input && *self.types.of(input) == Ty::INT).then_some(*step)
        });
        steps.next()?.filter(|&first| steps.all(|step| step == Some(first)))
    }

    fn enter_loop(&mut self, node: &Node) -> Fallible {
        let (inputs, initial) = (self.graph.region_inputs(node.regions()[0]), self.inputs(node));
        let mut top = self.new_join(self.types_of(inputs));
        self.go_to(&mut top, &initial, self.released_by(node))?;
        let natives = self.resume_at(&top);
        for (position, (first, native)) in initial.iter().zip(&natives).enumerate() {
            let starts_natural = match first {
                Native::Number(_, first) => self.naturals.contains(&value(*first)),
                _ => matches!(first, Native::Known(Value::Int(0..))),
            };
            if let (Native::Number(_, counter), true) =
                (native, starts_natural && self.step_of(node, position).is_some_and(|step| step > 0))
            {
                self.naturals.insert(value(*counter));
            }
        }
        self.own(inputs, natives);
        self.tops.insert(node.id(), top);
        Ok(())
    }

    fn jump_to(&mut self, jump: &Node, target: &Node) -> Fallible {
        let (natives, released) = (self.inputs(jump), self.released_by(jump));
        if jump.op() == &CONTINUE {
            self.poll_now_and_then(target, &natives);
            return self.go_to(&mut self.tops[&target.id()].clone(), &natives, released);
        }
        let mut end = self.ends.remove(&target.id()).expect("a construct is translated before its jumps");
        self.go_to(&mut end, &natives, released)?;
        self.ends.insert(target.id(), end);
        Ok(())
    }

    pub(super) fn refuel(&mut self) {
        let fuel = self.constant(Width::Int, PERIOD as u64);
        self.store_word(FUEL, value(fuel));
    }

    /// An innermost loop that counts in ones polls by its counter, which costs it one test. Others burn fuel.
    fn poll_now_and_then(&mut self, looped: &Node, next: &[Native]) {
        let is_outer = self.graph.walk(looped.regions()[0]).any(|node| node.op() == &LOOP);
        let counter = next.iter().enumerate().find_map(|(position, native)| match native {
            Native::Number(_, counter)
                if !is_outer && self.step_of(looped, position).is_some_and(|step| step.unsigned_abs() == 1) =>
            {
                let current = self.native(self.graph.region_inputs(looped.regions()[0])[position]);
                Some((
                    *counter,
                    matches!(current, Native::Number(_, current) if self.naturals.contains(&value(current))),
                ))
            }
            _ => None,
        });
        let fuel = counter.is_none().then(|| reg(self.load_word(FUEL, Width::Int)));
        let b: &mut dyn Builder = self;
        let (goes_on, left) = match (counter, fuel) {
            // Short loops often pass through zero, which should not be what makes them poll.
            (Some((counter, is_natural)), _) => {
                let shifted = if is_natural { counter } else { b.with(Binary::Add, counter, PERIOD / 2) };
                (b.with(Binary::And, shifted, PERIOD - 1), None)
            }
            (None, fuel) => {
                let left = b.with(
                    Binary::Subtract,
                    fuel.expect("there is fuel if there is no counter"),
                    if is_outer { OUTER_WEIGHT } else { 1 },
                );
                (b.test_with(Test::Greater, left, 0), Some(left))
            }
        };
        left.into_iter().for_each(|left| self.store_word(FUEL, value(left)));
        let poll = self.new_block();
        self.leave_if(value(goes_on), false, poll);
        let next = self.new_block();
        self.jump(next);
        self.in_cold(poll, |this| {
            this.call_site(Task::Poll, Some(looped), &[], Vec::new(), Vec::new());
            this.refuel();
            this.cursor().ins().jump(next, &[]);
        });
        self.switch_to(next);
    }
}
