//! A function's syntax, the same for every version of Python. What does not compile is kept as a description.

use std::sync::Arc;

use penstock_graph::Location;
use penstock_runtime::Value;

pub type Name = Arc<str>;

/// Where a piece of syntax starts, and where it ends if that is on the same line.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub line: u32,
    pub columns: (u32, u32),
}

pub struct Function {
    pub name: Arc<str>,
    pub file: Arc<str>,
    pub span: Span,
    pub parameters: Vec<Parameter>,
    /// Every local variable, parameters included.
    pub locals: Vec<Name>,
    pub body: Vec<Stmt>,
}

impl Function {
    pub fn locate(&self, span: Span) -> Arc<Location> {
        Arc::new(Location {
            file: self.file.clone(),
            function: self.name.clone(),
            line: span.line,
            columns: span.columns,
        })
    }
}

pub struct Parameter {
    pub name: Name,
    pub passing: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Position,
    Either,
    /// `*args`.
    Rest,
    Keyword,
    /// `**kwargs`.
    Keywords,
}

pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

pub enum StmtKind {
    Pass,
    Expr(Expr),
    Assign {
        targets: Vec<Expr>,
        value: Expr,
    },
    Augment {
        target: Expr,
        operator: Name,
        value: Expr,
    },
    If {
        test: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    While {
        test: Expr,
        body: LoopBody,
    },
    For {
        target: Expr,
        iterable: Expr,
        body: LoopBody,
    },
    Break,
    Continue,
    Return(Option<Expr>),
    Raise(Expr),
    Assert {
        test: Expr,
        message: Option<Expr>,
    },
    Delete(Vec<Expr>),
    /// One result of a comprehension, which has a key if that makes a dict.
    Gather {
        into: Name,
        key: Option<Expr>,
        value: Expr,
    },
    Unsupported(String),
}

pub struct LoopBody {
    pub statements: Vec<Stmt>,
    /// The loop's `else`.
    pub otherwise: Vec<Stmt>,
    /// Whether an iteration may delete a variable.
    pub deletes: bool,
    /// The variables that an iteration may assign or delete.
    pub assigned: Vec<Name>,
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

/// Operators go by the names of their classes in Python's `ast`: `Add`, `USub`, `NotIn`.
pub enum ExprKind {
    Constant(Value),
    Name(Name),
    Attribute(Box<Expr>, Name),
    Subscript(Box<Expr>, Box<Expr>),
    Slice([Option<Box<Expr>>; 3]),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    /// `**other` has no key.
    Dict(Vec<(Option<Expr>, Expr)>),
    /// `body` is its loops and conditions, which gather into the local `into`. Its variables have names of their own.
    Comprehension {
        into: Name,
        body: Box<Stmt>,
        is_dict: bool,
    },
    Starred(Box<Expr>),
    Unary(Name, Box<Expr>),
    Binary(Box<Expr>, Name, Box<Expr>),
    /// `and` or `or`.
    Logical(Name, Vec<Expr>),
    Compare(Box<Expr>, Vec<(Name, Expr)>),
    Conditional {
        test: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    /// The keyword of `**mapping` is `**`.
    Call {
        callee: Box<Expr>,
        arguments: Vec<Expr>,
        keywords: Vec<(Name, Expr)>,
    },
    /// `name := value`.
    Named(Box<Expr>, Box<Expr>),
    /// An f-string, as a template for `str.format` and its arguments.
    Formatted(String, Vec<Expr>),
    Unsupported(String),
}
