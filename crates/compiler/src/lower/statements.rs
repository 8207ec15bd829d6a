//! Statements, and the targets of assignments.

use penstock_graph::{Attr, NewNode, ValueId};
use penstock_runtime::control::RAISE;
use penstock_runtime::{Value, ops};

use super::expressions::binary_op;
use super::{Flow, Lowerer, Stop, Sym};
use crate::Refusal;
use crate::syntax::{Expr, ExprKind, Stmt, StmtKind};

fn shared_state(what: &str) -> Refusal {
    Refusal::new(format!("an assignment to {what}"))
        .help("compiled code does not change shared state; return the value, and assign it in the caller")
}

impl Lowerer<'_> {
    pub(super) fn statements(&mut self, statements: &[Stmt]) -> Flow<()> {
        statements.iter().try_for_each(|statement| self.nested(statement.span, |this| this.statement(&statement.kind)))
    }

    fn statement(&mut self, statement: &StmtKind) -> Flow<()> {
        match statement {
            StmtKind::Pass => Ok(()),
            StmtKind::Expr(expr) => self.expr(expr).map(drop),
            StmtKind::Assign { targets, value } => {
                let value = self.expr(value)?;
                targets.iter().try_for_each(|target| self.assign(target, &value))
            }
            StmtKind::Augment { target, operator, value } => self.augment(target, operator, value),
            StmtKind::If { test, then, otherwise } => {
                let condition = self.condition(test)?;
                self.branch(&condition, |this, taken| {
                    this.statements(if taken { then } else { otherwise }).map(|()| Sym::NONE)
                })
                .map(drop)
            }
            StmtKind::While { test, body } => self.while_loop(test, body),
            StmtKind::For { target, iterable, body } => self.for_loop(target, iterable, body),
            StmtKind::Break => Err(self.break_loop()),
            StmtKind::Continue => Err(self.continue_loop()),
            StmtKind::Return(value) => {
                let value = value.as_ref().map_or(Ok(Sym::NONE), |value| self.expr(value))?;
                let construct = self.frame().returns_to.expect("a function that returns early has a construct");
                Err(self.leave(construct, value))
            }
            StmtKind::Raise(exception) => self.raise(exception),
            StmtKind::Assert { test, message } => {
                let condition = self.condition(test)?;
                let fail = |this: &mut Self| this.raise_with("AssertionError".into(), message.as_slice());
                self.branch(
                    &condition,
                    |this, holds| if holds { Ok(Sym::NONE) } else { fail(this).map(|()| Sym::NONE) },
                )
                .map(drop)
            }
            StmtKind::Delete(targets) => targets.iter().try_for_each(|target| match &target.kind {
                ExprKind::Name(_) => self.expr(target).and_then(|_| self.assign(target, &Sym::Const(Value::Unbound))),
                ExprKind::Subscript(container, key) => {
                    let (container, key) = (self.expr(container)?, self.expr(key)?);
                    self.op(&ops::DELETE_ITEM, &[&container, &key]);
                    Ok(())
                }
                _ => Err(self.refuse(Refusal::new("`del` of anything but a variable or an item"))),
            }),
            StmtKind::Gather { into, key, value } => self.gather(into, key.as_ref(), value),
            StmtKind::Unsupported(what) => Err(self.refuse(Refusal::new(what))),
        }
    }

    pub(super) fn local(&mut self, name: &str) -> Option<usize> {
        self.frame().syntax.locals.iter().position(|local| **local == *name)
    }

    pub(super) fn assign(&mut self, target: &Expr, value: &Sym) -> Flow<()> {
        self.nested(target.span, |this| match &target.kind {
            ExprKind::Name(name) => {
                let local = this
                    .local(name)
                    .ok_or_else(|| this.refuse(shared_state(&format!("the outer variable `{name}`"))))?;
                this.frame().locals[local] = value.clone();
                Ok(())
            }
            ExprKind::Subscript(container, index) => {
                let (container, index) = (this.expr(container)?, this.expr(index)?);
                this.op(&ops::SET_ITEM, &[&container, &index, value]);
                Ok(())
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                if targets.iter().any(|target| matches!(target.kind, ExprKind::Starred(_))) {
                    return Err(this.refuse(
                        Refusal::new("an assignment with `*`").help("take the parts with indexes and slices"),
                    ));
                }
                let items = this.unpack(value, targets.len());
                targets.iter().zip(&items).try_for_each(|(target, item)| this.assign(target, item))
            }
            ExprKind::Attribute(_, name) => Err(this.refuse(shared_state(&format!("the attribute `{name}`")))),
            _ => Err(this.refuse(Refusal::new("this assignment"))),
        })
    }

    fn unpack(&mut self, value: &Sym, count: usize) -> Vec<Sym> {
        if let Some(items) = value.items().filter(|items| items.len() == count) {
            return items.to_vec();
        }
        let checked = self.op(&ops::UNPACK, &[value, &Sym::int(count as i64)]);
        (0..count as i64).map(|position| self.op(&ops::GET_ITEM, &[&checked, &Sym::int(position)])).collect()
    }

    fn augment(&mut self, target: &Expr, operator: &str, value: &Expr) -> Flow<()> {
        let op = binary_op(operator).and_then(ops::in_place);
        let op = op.ok_or_else(|| self.refuse(Refusal::new("`@=`").help("write `x = x @ y`")))?;
        if let ExprKind::Subscript(container, index) = &target.kind {
            let (container, index) = (self.expr(container)?, self.expr(index)?);
            let old = self.nested(target.span, |this| Ok(this.op(&ops::GET_ITEM, &[&container, &index])))?;
            let value = self.expr(value)?;
            let new = self.op(op, &[&old, &value]);
            self.op(&ops::SET_ITEM, &[&container, &index, &new]);
            return Ok(());
        }
        let (old, value) = (self.expr(target)?, self.expr(value)?);
        let new = self.op(op, &[&old, &value]);
        self.assign(target, &new)
    }

    fn raise(&mut self, exception: &Expr) -> Flow<()> {
        let (class, arguments) = match &exception.kind {
            ExprKind::Call { callee, arguments, keywords } if keywords.is_empty() => (&**callee, &arguments[..]),
            _ => (exception, &[][..]),
        };
        let class = if let Sym::Object(class) = self.expr(class)? { self.host.exception(class) } else { None };
        let class = class
            .ok_or_else(|| self.refuse(Refusal::new("this `raise`").help("write `raise SomeError(arguments)`")))?;
        self.raise_with(class, arguments)
    }

    /// A message that is formatted is left for Python to put together, if the exception is ever raised.
    fn raise_with(&mut self, class: Attr, arguments: &[Expr]) -> Flow<()> {
        let is_text = |expr: &Expr| matches!(expr.kind, ExprKind::Constant(Value::Str(_)));
        let mut inputs: Vec<ValueId> = Vec::new();
        let (formatter, parts): (_, Vec<&Expr>) =
            match arguments.first().filter(|_| arguments.len() == 1).map(|message| &message.kind) {
                Some(ExprKind::Formatted(template, parts)) => {
                    inputs.push(self.value(&Sym::Const(Value::str(template))));
                    (Some("format"), parts.iter().collect())
                }
                Some(ExprKind::Binary(template, operator, parts)) if is_text(template) && &**operator == "Mod" => {
                    (Some("__mod__"), vec![template, parts])
                }
                Some(ExprKind::Call { callee, arguments, keywords })
                    if let ExprKind::Attribute(template, method) = &callee.kind
                        && is_text(template)
                        && &**method == "format"
                        && keywords.is_empty() =>
                {
                    (Some("format"), [&**template].into_iter().chain(arguments).collect())
                }
                _ => (None, arguments.iter().collect()),
            };
        for part in parts {
            let part = self.expr(part)?;
            inputs.push(self.value(&part));
        }
        let raise = NewNode::new(&RAISE, &inputs).attr("class", class);
        self.insert(formatter.into_iter().fold(raise, |raise, formatter| raise.attr("formatter", formatter)));
        Err(Stop)
    }
}
