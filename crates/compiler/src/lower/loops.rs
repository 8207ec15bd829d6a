//! `while` and `for`. Both become a `Loop` that carries the variables which its body assigns.

use penstock_graph::{NewNode, ValueId};
use penstock_runtime::control::{BLOCK, CONTINUE, LOOP};
use penstock_runtime::{Expand, Value, ops};

use super::flow::{Merge, may_be_unbound};
use super::{Flow, Lowerer, Stop, Sym};
use crate::Refusal;
use crate::syntax::{Expr, ExprKind, LoopBody};

/// Where `break` and `continue` go.
#[derive(Clone)]
pub(super) struct Targets {
    exit: usize,
    next: Next,
}

#[derive(Clone)]
enum Next {
    /// Round the loop again, with these locals and the counter, if there is one, moved on by its step.
    Repeat { carried: Vec<usize>, counter: Option<(Sym, i64)> },
    /// Out of this construct, to the copy of the body for the next item.
    Leave(usize),
}

/// What a `for` runs over. Each has a length and an item at every position below it.
enum Source {
    Sequence(Sym),
    Range { range: Sym, start: Sym, stop: Sym, step: Sym },
    Reversed(Box<Source>),
    Enumerate(Box<Source>, Sym),
    Zip(Vec<Source>),
}

impl Source {
    fn holds_objects(&self) -> bool {
        match self {
            Source::Sequence(sequence) => !sequence.is_data(),
            Source::Range { .. } => false,
            Source::Reversed(inner) | Source::Enumerate(inner, _) => inner.holds_objects(),
            Source::Zip(sources) => sources.iter().any(Source::holds_objects),
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn while_loop(&mut self, test: &Expr, body: &LoopBody) -> Flow<()> {
        self.repeat(body, None, None, |this, _| this.condition(test), |_, _| Ok(()))
    }

    pub(super) fn for_loop(&mut self, target: &Expr, iterable: &Expr, body: &LoopBody) -> Flow<()> {
        let source = self.source(iterable)?;
        if let Source::Range { start, stop, step: Sym::Const(Value::Int(step)), .. } = &source {
            let ahead = if *step > 0 { &ops::LESS } else { &ops::GREATER };
            let test = |this: &mut Self, counter: &Sym| Ok(this.op(ahead, &[counter, stop]));
            return self.repeat(body, None, Some((start, *step)), test, |this, counter| this.assign(target, counter));
        }
        let len = self.length(&source);
        let take = |this: &mut Self, position: &Sym| {
            let item = this.item_at(&source, position);
            this.assign(target, &item)
        };
        match len {
            Sym::Const(Value::Int(len)) if source.holds_objects() => self.unrolled(body, len, take),
            _ => self.repeat(
                body,
                Some(&source),
                Some((&Sym::int(0), 1)),
                |this, position| Ok(this.op(&ops::LESS, &[position, &len])),
                take,
            ),
        }
    }

    /// A loop with an optional counter, given by its start and step. `test` and `begin` receive the counter.
    fn repeat(
        &mut self,
        body: &LoopBody,
        source: Option<&Source>,
        counter: Option<(&Sym, i64)>,
        test: impl FnOnce(&mut Self, &Sym) -> Flow<Sym>,
        begin: impl Fn(&mut Self, &Sym) -> Flow<()>,
    ) -> Flow<()> {
        let mut carried: Vec<usize> = body.assigned.iter().filter_map(|name| self.local(name)).collect();
        carried.sort_unstable();
        carried.dedup();
        let initial = self.carry(&carried, counter.map(|(start, _)| start.clone()));
        let exit = self.open(&LOOP, &initial, Merge::Locals);
        let inputs = self.enter(exit, initial.len());
        for (&local, &input) in carried.iter().zip(&inputs) {
            let checks = may_be_unbound(&self.frame().locals[local]) || body.deletes;
            self.frame().locals[local] = if checks { Sym::Maybe(input) } else { Sym::Value(input) };
        }
        let current = inputs.get(carried.len()).map_or(Sym::NONE, |&input| Sym::Value(input));
        let targets =
            Targets { exit, next: Next::Repeat { carried, counter: counter.map(|(_, step)| (current.clone(), step)) } };
        _ = test(self, &current).and_then(|goes_on| {
            self.branch(&goes_on, |this, goes_on| {
                Err(if goes_on {
                    this.iteration(body, targets.clone(), |this| begin(this, &current))
                } else {
                    source.into_iter().for_each(|source| this.check_unchanged(source));
                    this.finish(body, exit)
                })
            })
        });
        self.close().map(drop)
    }

    /// A copy of the body for each position, for items that compiled code cannot hold.
    fn unrolled(&mut self, body: &LoopBody, len: i64, begin: impl Fn(&mut Self, &Sym) -> Flow<()>) -> Flow<()> {
        let exit = self.open(&BLOCK, &[], Merge::Locals);
        self.enter(exit, 0);
        let all = (0..len).try_for_each(|position| {
            let next = self.open(&BLOCK, &[], Merge::Locals);
            self.enter(next, 0);
            self.iteration(body, Targets { exit, next: Next::Leave(next) }, |this| begin(this, &Sym::int(position)));
            self.close().map(drop)
        });
        _ = all.map(|()| self.finish(body, exit));
        self.close().map(drop)
    }

    fn iteration(&mut self, body: &LoopBody, targets: Targets, begin: impl FnOnce(&mut Self) -> Flow<()>) -> Stop {
        self.frame().loops.push(targets);
        _ = begin(self).and_then(|()| self.statements(&body.statements)).map(|()| self.continue_loop());
        self.frame().loops.pop();
        Stop
    }

    /// What happens when a loop runs out.
    fn finish(&mut self, body: &LoopBody, exit: usize) -> Stop {
        self.statements(&body.otherwise).map_or(Stop, |()| self.leave(exit, Sym::NONE))
    }

    fn carry(&mut self, locals: &[usize], counter: Option<Sym>) -> Vec<ValueId> {
        let syms: Vec<Sym> = locals.iter().map(|&local| self.frame().locals[local].clone()).chain(counter).collect();
        syms.iter().map(|sym| self.value(sym)).collect()
    }

    fn targets(&mut self) -> Targets {
        self.frame().loops.last().cloned().expect("Python allows `break` and `continue` only in a loop")
    }

    pub(super) fn break_loop(&mut self) -> Stop {
        let exit = self.targets().exit;
        self.leave(exit, Sym::NONE)
    }

    pub(super) fn continue_loop(&mut self) -> Stop {
        match self.targets() {
            Targets { next: Next::Leave(next), .. } => self.leave(next, Sym::NONE),
            Targets { exit, next: Next::Repeat { carried, counter } } => {
                // A counter that is short of its end can take a step of one.
                let counter = counter.map(|(counter, step)| {
                    self.op(if step.unsigned_abs() == 1 { &ops::STEP } else { &ops::ADD }, &[&counter, &Sym::int(step)])
                });
                let inputs = self.carry(&carried, counter);
                self.insert(NewNode::new(&CONTINUE, &inputs).attr("to", self.constructs[exit].label));
                Stop
            }
        }
    }

    fn source(&mut self, iterable: &Expr) -> Flow<Source> {
        let ExprKind::Call { callee, arguments, keywords } = &iterable.kind else {
            return self.expr(iterable).map(|sequence| self.plain_source(sequence));
        };
        self.nested(iterable.span, |this| match (this.expr(callee)?, &arguments[..], &keywords[..]) {
            (Sym::Library("builtins.reversed"), [inner], []) => match this.source(inner)? {
                inner @ (Source::Sequence(_) | Source::Range { .. }) => Ok(Source::Reversed(Box::new(inner))),
                _ => Err(this.refuse(Refusal::new("`reversed` of an iterator"))),
            },
            (Sym::Library("builtins.zip"), [_, ..], []) => {
                arguments.iter().map(|inner| this.source(inner)).collect::<Flow<_>>().map(Source::Zip)
            }
            (Sym::Library("builtins.enumerate"), [inner, rest @ ..], _)
                if rest.len() + keywords.len() <= 1 && keywords.iter().all(|(keyword, _)| &**keyword == "start") =>
            {
                let inner = this.source(inner)?;
                let start = rest
                    .first()
                    .or(keywords.first().map(|(_, start)| start))
                    .map_or(Ok(Sym::int(0)), |start| this.expr(start))?;
                Ok(Source::Enumerate(Box::new(inner), this.op(&ops::TO_INDEX, &[&start])))
            }
            (callee, ..) => {
                this.call_with_syntax(&callee, arguments, keywords).map(|sequence| this.plain_source(sequence))
            }
        })
    }

    fn plain_source(&mut self, sequence: Sym) -> Source {
        let made = if let Sym::Value(value) = sequence { self.graph.producer(value) } else { None };
        let Some(&[start, stop, step]) = made.filter(|node| node.op() == &ops::MAKE_RANGE).map(|node| node.inputs())
        else {
            return Source::Sequence(self.iterable(&sequence.frozen()));
        };
        let [start, stop, step] = [start, stop, step].map(|part| {
            let part = self.known(part).map_or(Sym::Value(part), Sym::Const);
            self.op(&ops::TO_INDEX, &[&part])
        });
        Source::Range { range: sequence, start, stop, step }
    }

    /// What has the items of `sequence` at positions.
    fn iterable(&mut self, sequence: &Sym) -> Sym {
        match sequence {
            Sym::Value(_) | Sym::Const(Value::Dict(_)) => self.op(&ops::ITERABLE, &[sequence]),
            _ => sequence.clone(),
        }
    }

    /// Notices a change that the last iteration made to the keys of a dict.
    fn check_unchanged(&mut self, source: &Source) {
        match source {
            Source::Sequence(sequence) => _ = self.iterable(sequence),
            Source::Range { .. } => {}
            Source::Reversed(inner) | Source::Enumerate(inner, _) => self.check_unchanged(inner),
            Source::Zip(sources) => sources.iter().for_each(|source| self.check_unchanged(source)),
        }
    }

    fn length(&mut self, source: &Source) -> Sym {
        match source {
            Source::Sequence(sequence) if let Some(items) = sequence.items() => Sym::int(items.len() as i64),
            Source::Sequence(sequence) | Source::Range { range: sequence, .. } => self.op(&ops::LEN, &[sequence]),
            Source::Reversed(inner) | Source::Enumerate(inner, _) => self.length(inner),
            Source::Zip(sources) => {
                let first = self.length(&sources[0]);
                sources[1..].iter().fold(first, |least, source| {
                    let len = self.length(source);
                    let shorter = self.op(&ops::LESS, &[&len, &least]);
                    self.op(&ops::SELECT, &[&shorter, &len, &least])
                })
            }
        }
    }

    fn item_at(&mut self, source: &Source, position: &Sym) -> Sym {
        match source {
            Source::Sequence(sequence) => self.item(sequence, position),
            Source::Range { start, step, .. } => {
                let offset = self.op(&ops::MULTIPLY, &[position, step]);
                self.op(&ops::STEP, &[start, &offset])
            }
            Source::Reversed(inner) => {
                let len = self.length(inner);
                let last = self.op(&ops::STEP, &[&len, &Sym::int(-1)]);
                let position = self.op(&ops::SUBTRACT, &[&last, position]);
                self.item_at(inner, &position)
            }
            Source::Enumerate(inner, start) => {
                let number = if matches!(start, Sym::Const(Value::Int(0))) {
                    position.clone()
                } else {
                    self.op(&ops::ADD, &[start, position])
                };
                Sym::Tuple([number, self.item_at(inner, position)].into())
            }
            Source::Zip(sources) => Sym::Tuple(sources.iter().map(|source| self.item_at(source, position)).collect()),
        }
    }
}
