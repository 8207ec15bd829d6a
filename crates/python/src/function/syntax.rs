//! Python's `ast` nodes as the compiler's syntax.

use std::sync::Arc;

use penstock_compiler::syntax::{Expr, ExprKind, Function, LoopBody, Name, Parameter, Passing, Span, Stmt, StmtKind};
use pyo3::prelude::*;

use super::Converter;

type Node<'py> = Bound<'py, PyAny>;

/// Past this the compiler gives up anyway.
const DEEPEST: usize = 500;

fn class_name(node: &Node<'_>) -> PyResult<Name> {
    Ok(node.get_type().name()?.to_str()?.into())
}

fn text(node: &Node<'_>, field: &str) -> PyResult<Name> {
    Ok(node.getattr(field)?.extract::<&str>()?.into())
}

fn list<'py>(node: &Node<'py>, field: &str) -> PyResult<Vec<Node<'py>>> {
    node.getattr(field)?.extract()
}

fn optional<'py>(node: &Node<'py>, field: &str) -> PyResult<Option<Node<'py>>> {
    node.getattr(field).map(|child| Some(child).filter(|child| !child.is_none()))
}

fn span(node: &Node<'_>) -> PyResult<Span> {
    let number = |field| node.getattr(field)?.extract::<u32>();
    let line = number("lineno")?;
    Ok(Span {
        line,
        columns: (
            number("col_offset")?,
            if number("end_lineno")? == line { number("end_col_offset")? } else { u32::MAX },
        ),
    })
}

fn description(class: &str) -> String {
    let known = match class {
        "Try" | "TryStar" => "`try`",
        "With" => "`with`",
        "Match" => "`match`",
        "Import" | "ImportFrom" => "an `import` inside a function",
        "FunctionDef" | "AsyncFunctionDef" | "Lambda" => "a function defined inside another",
        "ClassDef" => "a class defined inside a function",
        "SetComp" => "a set comprehension",
        "GeneratorExp" => "a generator expression",
        "Set" => "a set",
        _ => return format!("this syntax ({class})"),
    };
    known.to_string()
}

/// The syntax of a `def` or a `lambda`, whose code object is `code`.
pub(super) fn function(node: &Node<'_>, code: &Node<'_>) -> PyResult<Arc<Function>> {
    let (arguments, mut parameters) = (node.getattr("args")?, Vec::new());
    let groups = [
        ("posonlyargs", Passing::Position),
        ("args", Passing::Either),
        ("vararg", Passing::Rest),
        ("kwonlyargs", Passing::Keyword),
        ("kwarg", Passing::Keywords),
    ];
    for (field, passing) in groups {
        let group = if field.ends_with('s') {
            list(&arguments, field)?
        } else {
            optional(&arguments, field)?.into_iter().collect()
        };
        group.iter().try_for_each(|parameter| {
            text(parameter, "arg").map(|name| parameters.push(Parameter { name, passing }))
        })?;
    }
    let names = |field| code.getattr(field)?.extract::<Vec<String>>();
    let keeps_asserts = node.py().import("sys")?.getattr("flags")?.getattr("optimize")?.extract::<u8>()? == 0;
    let mut reader = Reader { keeps_asserts, ..Reader::default() };
    let body = penstock_compiler::with_deep_stack(|| match &*class_name(node)? {
        "Lambda" => reader
            .child(node, "body")
            .map(|value| vec![Stmt { span: value.span, kind: StmtKind::Return(Some(*value)) }]),
        _ => reader.statements(node, "body"),
    })?;
    // Python 3.12 lists the variables of comprehensions with the function's own.
    let is_own = |name: &Name| {
        !reader.hidden.iter().any(|(written, _)| written == name)
            || reader.assigned.contains(name)
            || parameters.iter().any(|parameter| parameter.name == *name)
    };
    let own = [names("co_varnames")?, names("co_cellvars")?].concat().into_iter().map(Name::from).filter(is_own);
    let locals = own.chain(reader.hidden.iter().map(|(_, local)| local.clone())).collect();
    Ok(Arc::new(Function {
        name: text(code, "co_name")?,
        file: text(code, "co_filename")?,
        span: span(node)?,
        parameters,
        locals,
        body,
    }))
}

#[derive(Default)]
struct Reader {
    /// Every name that has been assigned so far, in order.
    assigned: Vec<Name>,
    /// The variables of every comprehension so far: the name as written, and a local that no source can name.
    hidden: Vec<(Name, Name)>,
    /// Those of the comprehensions that are being read, innermost last.
    in_scope: Vec<(Name, Name)>,
    deletions: usize,
    depth: usize,
    keeps_asserts: bool,
}

impl Reader {
    fn statements(&mut self, node: &Node<'_>, field: &str) -> PyResult<Vec<Stmt>> {
        self.depth += 1;
        let statements = list(node, field)?
            .iter()
            .map(|statement| Ok(Stmt { kind: self.statement(statement)?, span: span(statement)? }))
            .collect();
        self.depth -= 1;
        statements
    }

    /// `first` is how many names had been assigned before the loop.
    fn loop_body(&mut self, node: &Node<'_>, first: usize) -> PyResult<LoopBody> {
        let deletions = self.deletions;
        let statements = self.statements(node, "body")?;
        let (assigned, deletes) = (self.assigned[first..].to_vec(), self.deletions > deletions);
        Ok(LoopBody { statements, assigned, deletes, otherwise: self.statements(node, "orelse")? })
    }

    fn statement(&mut self, node: &Node<'_>) -> PyResult<StmtKind> {
        let first = self.assigned.len();
        Ok(match &*class_name(node)? {
            _ if self.depth > DEEPEST => StmtKind::Unsupported("code that nests this deeply".to_string()),
            // An assignment to such a name is refused where it happens.
            "Pass" | "Global" | "Nonlocal" => StmtKind::Pass,
            "Expr" => StmtKind::Expr(*self.child(node, "value")?),
            "Assign" => {
                StmtKind::Assign { targets: self.children(node, "targets")?, value: *self.child(node, "value")? }
            }
            "AnnAssign" => match self.optional_child(node, "value")? {
                Some(value) => StmtKind::Assign { targets: vec![*self.child(node, "target")?], value: *value },
                None => StmtKind::Pass,
            },
            "AugAssign" => StmtKind::Augment {
                target: *self.child(node, "target")?,
                operator: class_name(&node.getattr("op")?)?,
                value: *self.child(node, "value")?,
            },
            "If" => StmtKind::If {
                test: *self.child(node, "test")?,
                then: self.statements(node, "body")?,
                otherwise: self.statements(node, "orelse")?,
            },
            "While" => StmtKind::While { test: *self.child(node, "test")?, body: self.loop_body(node, first)? },
            "For" => StmtKind::For {
                iterable: *self.child(node, "iter")?,
                target: *self.child(node, "target")?,
                body: self.loop_body(node, first)?,
            },
            "Break" => StmtKind::Break,
            "Continue" => StmtKind::Continue,
            "Return" => StmtKind::Return(self.optional_child(node, "value")?.map(|value| *value)),
            "Raise" => match (self.optional_child(node, "exc")?, optional(node, "cause")?) {
                (Some(exception), None) => StmtKind::Raise(*exception),
                _ => StmtKind::Unsupported("`raise` with no exception, or with `from`".to_string()),
            },
            "Assert" if !self.keeps_asserts => StmtKind::Pass,
            "Assert" => StmtKind::Assert {
                test: *self.child(node, "test")?,
                message: self.optional_child(node, "msg")?.map(|message| *message),
            },
            "Delete" => {
                self.deletions += 1;
                StmtKind::Delete(self.children(node, "targets")?)
            }
            other => StmtKind::Unsupported(description(other)),
        })
    }

    fn expr(&mut self, node: &Node<'_>) -> PyResult<Expr> {
        self.depth += 1;
        let kind = self.expr_kind(node);
        self.depth -= 1;
        Ok(Expr { kind: kind?, span: span(node)? })
    }

    fn child(&mut self, node: &Node<'_>, field: &str) -> PyResult<Box<Expr>> {
        self.expr(&node.getattr(field)?).map(Box::new)
    }

    fn optional_child(&mut self, node: &Node<'_>, field: &str) -> PyResult<Option<Box<Expr>>> {
        optional(node, field)?.map(|child| self.expr(&child).map(Box::new)).transpose()
    }

    fn children(&mut self, node: &Node<'_>, field: &str) -> PyResult<Vec<Expr>> {
        list(node, field)?.iter().map(|child| self.expr(child)).collect()
    }

    fn expr_kind(&mut self, node: &Node<'_>) -> PyResult<ExprKind> {
        let operator = || class_name(&node.getattr("op")?);
        Ok(match &*class_name(node)? {
            _ if self.depth > DEEPEST => ExprKind::Unsupported("code that nests this deeply".to_string()),
            "Constant" => {
                let constant = node.getattr("value")?;
                match Converter::new(node.py()).value(&constant) {
                    Ok(Some(value)) => ExprKind::Constant(value),
                    Ok(None) => ExprKind::Unsupported(format!("a constant of type `{}`", class_name(&constant)?)),
                    Err(_) => ExprKind::Unsupported("an int that needs more than 64 bits".to_string()),
                }
            }
            "Name" => {
                let name = text(node, "id")?;
                let hidden = self.in_scope.iter().rfind(|(written, _)| *written == name);
                let name = hidden.map_or(name, |(_, local)| local.clone());
                self.assigned.extend((&*class_name(&node.getattr("ctx")?)? != "Load").then(|| name.clone()));
                ExprKind::Name(name)
            }
            "Attribute" => ExprKind::Attribute(self.child(node, "value")?, text(node, "attr")?),
            "Subscript" => ExprKind::Subscript(self.child(node, "value")?, self.child(node, "slice")?),
            "Slice" => ExprKind::Slice([
                self.optional_child(node, "lower")?,
                self.optional_child(node, "upper")?,
                self.optional_child(node, "step")?,
            ]),
            "Tuple" => ExprKind::Tuple(self.children(node, "elts")?),
            "List" => ExprKind::List(self.children(node, "elts")?),
            "Dict" => {
                let entry = |(key, value): (Node<'_>, Node<'_>)| {
                    Ok(((!key.is_none()).then(|| self.expr(&key)).transpose()?, self.expr(&value)?))
                };
                ExprKind::Dict(
                    list(node, "keys")?.into_iter().zip(list(node, "values")?).map(entry).collect::<PyResult<_>>()?,
                )
            }
            "ListComp" => self.comprehension(node, None, "elt")?,
            "DictComp" => self.comprehension(node, Some("key"), "value")?,
            "Starred" => ExprKind::Starred(self.child(node, "value")?),
            "UnaryOp" => ExprKind::Unary(operator()?, self.child(node, "operand")?),
            "BinOp" => ExprKind::Binary(self.child(node, "left")?, operator()?, self.child(node, "right")?),
            "BoolOp" => ExprKind::Logical(operator()?, self.children(node, "values")?),
            "Compare" => {
                let operators = list(node, "ops")?.iter().map(class_name).collect::<PyResult<Vec<_>>>()?;
                ExprKind::Compare(
                    self.child(node, "left")?,
                    operators.into_iter().zip(self.children(node, "comparators")?).collect(),
                )
            }
            "IfExp" => ExprKind::Conditional {
                test: self.child(node, "test")?,
                then: self.child(node, "body")?,
                otherwise: self.child(node, "orelse")?,
            },
            "Call" => {
                let mut keyword = |keyword: &Node<'_>| {
                    Ok((
                        optional(keyword, "arg")?.map_or(Ok("**".into()), |_| text(keyword, "arg"))?,
                        *self.child(keyword, "value")?,
                    ))
                };
                let keywords = list(node, "keywords")?.iter().map(&mut keyword).collect::<PyResult<_>>()?;
                ExprKind::Call { callee: self.child(node, "func")?, arguments: self.children(node, "args")?, keywords }
            }
            "NamedExpr" => ExprKind::Named(self.child(node, "target")?, self.child(node, "value")?),
            "JoinedStr" => {
                let (mut template, mut parts) = (String::new(), Vec::new());
                self.formatted(node, &mut template, &mut parts)?;
                ExprKind::Formatted(template, parts)
            }
            other => ExprKind::Unsupported(description(other)),
        })
    }

    fn hide(&mut self, name: Name) -> (Name, Name) {
        let local = format!("{name}.{}", self.hidden.len()).into();
        self.hidden.push((name, local));
        self.hidden[self.hidden.len() - 1].clone()
    }

    /// `key` and `value` are the fields that hold each result.
    fn comprehension(&mut self, node: &Node<'_>, key: Option<&str>, value: &str) -> PyResult<ExprKind> {
        let (clauses, span, outer) = (list(node, "generators")?, span(node)?, self.in_scope.len());
        // The first iterable belongs to the scope outside.
        let mut first_iterable = Some(self.child(&clauses[0], "iter")?);
        for clause in &clauses {
            for part in node.py().import("ast")?.call_method1("walk", (clause.getattr("target")?,))?.try_iter()? {
                let part = part?;
                if &*class_name(&part)? == "Name" && &*class_name(&part.getattr("ctx")?)? == "Store" {
                    let variable = self.hide(text(&part, "id")?);
                    self.in_scope.push(variable);
                }
            }
        }
        let mut loops = Vec::new();
        for clause in &clauses {
            let iterable = first_iterable.take().map_or_else(|| self.child(clause, "iter"), Ok)?;
            loops.push((*iterable, self.assigned.len(), *self.child(clause, "target")?, self.children(clause, "ifs")?));
        }
        let (into, is_dict) = (self.hide("".into()).1, key.is_some());
        let key = key.map(|key| self.child(node, key)).transpose()?.map(|key| *key);
        let mut kind = StmtKind::Gather { into: into.clone(), key, value: *self.child(node, value)? };
        self.in_scope.truncate(outer);
        for (iterable, first, target, tests) in loops.into_iter().rev() {
            for test in tests.into_iter().rev() {
                kind = StmtKind::If { test, then: vec![Stmt { kind, span }], otherwise: Vec::new() };
            }
            let (statements, assigned) = (vec![Stmt { kind, span }], self.assigned[first..].to_vec());
            let body = LoopBody { statements, assigned, deletes: false, otherwise: Vec::new() };
            kind = StmtKind::For { target, iterable, body };
        }
        Ok(ExprKind::Comprehension { into, body: Box::new(Stmt { kind, span }), is_dict })
    }

    fn formatted(&mut self, node: &Node<'_>, template: &mut String, parts: &mut Vec<Expr>) -> PyResult<()> {
        for piece in list(node, "values")? {
            if &*class_name(&piece)? == "Constant" {
                template.push_str(&text(&piece, "value")?.replace('{', "{{").replace('}', "}}"));
                continue;
            }
            parts.push(*self.child(&piece, "value")?);
            template.push('{');
            template.extend(
                u8::try_from(piece.getattr("conversion")?.extract::<i32>()?)
                    .into_iter()
                    .flat_map(|letter| ['!', letter.into()]),
            );
            if let Some(spec) = optional(&piece, "format_spec")? {
                template.push(':');
                self.formatted(&spec, template, parts)?;
            }
            template.push('}');
        }
        Ok(())
    }
}
