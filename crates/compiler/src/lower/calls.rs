//! Calls of Python functions. Each is inlined, unless it is a call of a function that it is already inside.

use std::rc::Rc;

use penstock_graph::{NewNode, Type, ValueId};
use penstock_runtime::Value;
use penstock_runtime::control::{BLOCK, BREAK, FUNCTION, RAISE, RECUR};

use super::flow::Merge;
use super::{Flow, Frame, Lowerer, Stop, Sym};
use crate::syntax::{Expr, Name, Passing, Stmt, StmtKind};
use crate::{Callee, Handle, Refusal};

#[derive(Default)]
pub(super) struct Arguments {
    pub positional: Vec<Sym>,
    /// All the positional arguments as one tuple, when their number is not known here.
    pub starred: Option<Sym>,
    pub keywords: Vec<(Name, Sym)>,
}

impl Arguments {
    pub fn of(positional: Vec<Sym>) -> Arguments {
        Arguments { positional, ..Arguments::default() }
    }

    pub fn take_keyword(&mut self, name: &str) -> Option<Sym> {
        let position = self.keywords.iter().position(|(keyword, _)| **keyword == *name)?;
        Some(self.keywords.remove(position).1)
    }
}

/// A call that is in progress.
pub(super) struct Activation {
    function: Handle,
    /// The arguments that are not data. A call with the same ones is a recursive call.
    fixed: Vec<Option<Sym>>,
    /// That of its `Function` node, if it has one.
    label: Option<i64>,
}

fn has_return(statements: &[Stmt]) -> bool {
    statements.iter().any(|statement| match &statement.kind {
        StmtKind::Return(_) => true,
        StmtKind::If { then, otherwise, .. } => has_return(then) || has_return(otherwise),
        StmtKind::While { body, .. } | StmtKind::For { body, .. } => {
            has_return(&body.statements) || has_return(&body.otherwise)
        }
        _ => false,
    })
}

impl Lowerer<'_> {
    pub(super) fn call_with_syntax(
        &mut self,
        callee: &Sym,
        positional: &[Expr],
        keywords: &[(Name, Expr)],
    ) -> Flow<Sym> {
        // What cannot be called is the better thing to report, whatever its arguments are.
        if let Sym::Object(object) = callee {
            let callable = self.host.callee(*object);
            self.answer(callable)?;
        }
        let mut arguments = match self.display(positional)? {
            Sym::Tuple(items) => Arguments::of(items.to_vec()),
            starred => Arguments { starred: Some(starred), ..Arguments::default() },
        };
        for (keyword, value) in keywords {
            match (&**keyword, self.expr(value)?) {
                ("**", Sym::Keywords(keywords)) => arguments.keywords.extend_from_slice(&keywords),
                ("**", _) => {
                    return Err(
                        self.refuse(Refusal::new("`**` in a call").help("pass the keyword arguments one by one"))
                    );
                }
                (_, value) => arguments.keywords.push((keyword.clone(), value)),
            }
        }
        self.call(callee, arguments)
    }

    pub(super) fn call(&mut self, callee: &Sym, mut arguments: Arguments) -> Flow<Sym> {
        match callee {
            Sym::Library(name) => self.call_library(name, arguments),
            Sym::Method(receiver, name, entry) => {
                arguments.positional.insert(0, Sym::Value(*receiver));
                self.call_entry(name, *entry, arguments)
            }
            Sym::Object(object) => {
                let callee = self.host.callee(*object);
                let callee = self.answer(callee)?;
                if let Some(receiver) = &callee.receiver {
                    arguments.positional.insert(0, self.found(receiver)?);
                }
                if self.frames.is_empty() {
                    self.graph.attrs.set("name", &*callee.syntax.name);
                }
                let bound = self.bind(&callee, arguments)?;
                self.call_function(&callee, bound)
            }
            _ => Err(self.refuse(Refusal::new(format!("a call to {}", self.describe(callee))))),
        }
    }

    fn type_error(&mut self, message: String) -> Stop {
        let message = self.value(&Sym::Const(Value::str(&message)));
        self.insert(NewNode::new(&RAISE, &[message]).attr("class", "TypeError"));
        Stop
    }

    /// The argument for each parameter.
    fn bind(&mut self, callee: &Callee, mut arguments: Arguments) -> Flow<Vec<Sym>> {
        let (name, parameters) = (&callee.syntax.name, &callee.syntax.parameters);
        if arguments.starred.is_some() {
            return Err(self.refuse(
                Refusal::new("a call with `*` and a number of arguments that may vary").help("pass them one by one"),
            ));
        }
        let (mut positional, mut bound) = (std::mem::take(&mut arguments.positional).into_iter(), Vec::new());
        let given = positional.len();
        for (position, parameter) in parameters.iter().enumerate() {
            let argument = match parameter.passing {
                Passing::Position => positional.next(),
                Passing::Either => positional.next().or_else(|| arguments.take_keyword(&parameter.name)),
                Passing::Rest => Some(Sym::Tuple(positional.by_ref().collect::<Rc<_>>())),
                Passing::Keyword => arguments.take_keyword(&parameter.name),
                Passing::Keywords => Some(Sym::Keywords(std::mem::take(&mut arguments.keywords).into())),
            };
            let default = if argument.is_none() { self.host.default(callee.function, position) } else { Ok(None) };
            let default = self.answer(default)?.map(|default| self.found(&default)).transpose()?;
            bound.push(
                argument.or(default).ok_or_else(|| {
                    self.type_error(format!("{name}() missing required argument: '{}'", parameter.name))
                })?,
            );
        }
        match arguments.keywords.first() {
            _ if positional.len() > 0 => Err(self.type_error(format!(
                "{name}() takes {} positional arguments but {given} were given",
                given - positional.len()
            ))),
            Some((keyword, _)) => {
                Err(self.type_error(format!("{name}() got an unexpected or repeated keyword argument '{keyword}'")))
            }
            None => Ok(bound),
        }
    }

    fn call_function(&mut self, callee: &Callee, mut arguments: Vec<Sym>) -> Flow<Sym> {
        let fixed: Vec<Option<Sym>> =
            arguments.iter().map(|argument| Some(argument.clone()).filter(|sym| !sym.is_data())).collect();
        let same = |(a, b): (&Option<Sym>, &Option<Sym>)| {
            a.as_ref().zip(b.as_ref()).map_or(a.is_none() && b.is_none(), |(a, b)| a.is_same(b))
        };
        let outer = self
            .activations
            .iter()
            .find(|outer| outer.function == callee.function && outer.fixed.iter().zip(&fixed).all(same));
        let (outer, is_recursive) = (outer.map(|outer| outer.label), self.recursive.contains(&callee.function));
        if !is_recursive {
            if outer.is_some() {
                self.recursive.push(callee.function);
                return Err(Stop);
            }
            return self.inline(callee, arguments, Activation { function: callee.function, fixed, label: None });
        }
        let inputs: Vec<ValueId> = arguments.iter().filter(|sym| sym.is_data()).map(|sym| self.value(sym)).collect();
        if let Some(label) = outer {
            return Ok(Sym::Value(self.push(NewNode::new(&RECUR, &inputs).attr("to", label.ok_or(Stop)?))));
        }
        let (construct, region) = (self.open(&FUNCTION, &inputs, Merge::ValueOnly), self.region);
        let (node, label) = (self.constructs[construct].node, self.constructs[construct].label);
        for (argument, input) in
            arguments.iter_mut().filter(|sym| sym.is_data()).zip(self.enter(construct, inputs.len()))
        {
            *argument = Sym::Value(input);
        }
        if let Ok(result) =
            self.inline(callee, arguments, Activation { function: callee.function, fixed, label: Some(label) })
        {
            let result = self.value(&result);
            self.insert(NewNode::new(&BREAK, &[result]).attr("to", label));
        }
        self.constructs.pop();
        self.region = region;
        Ok(Sym::Value(self.graph.add_result(node, Type::Any)))
    }

    fn inline(&mut self, callee: &Callee, arguments: Vec<Sym>, activation: Activation) -> Flow<Sym> {
        let syntax = &callee.syntax;
        let locals = vec![Sym::Const(Value::Unbound); syntax.locals.len()];
        self.frames.push(Frame {
            function: callee.function,
            syntax: syntax.clone(),
            locals,
            returns_to: None,
            loops: Vec::new(),
        });
        self.activations.push(activation);
        for (parameter, argument) in syntax.parameters.iter().zip(arguments) {
            let local = self.local(&parameter.name).expect("a parameter is a local");
            self.frame().locals[local] = argument;
        }
        let (body, last) = match syntax.body.split_last() {
            Some((Stmt { kind: StmtKind::Return(value), .. }, body)) => (body, value.as_ref()),
            _ => (&syntax.body[..], None),
        };
        let run =
            |this: &mut Self| this.statements(body).and_then(|()| last.map_or(Ok(Sym::NONE), |value| this.expr(value)));
        let result = self.nested(syntax.span, |this| {
            if !has_return(body) {
                return run(this);
            }
            let construct = this.open(&BLOCK, &[], Merge::ValueOnly);
            this.frame().returns_to = Some(construct);
            this.enter(construct, 0);
            _ = run(this).map(|value| this.leave(construct, value));
            this.close()
        });
        self.activations.pop();
        self.frames.pop();
        // What cannot be returned is reported at the function that returns it.
        if self.frames.is_empty() {
            self.location = Some(syntax.locate(last.map_or(syntax.span, |value| value.span)));
        }
        result
    }
}
