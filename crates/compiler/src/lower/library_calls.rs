//! Calls of the functions and methods in the [`library`].

use penstock_graph::ValueId;
use penstock_runtime::{Def, Value, ops};

use super::calls::Arguments;
use super::{Flow, Lowerer, Sym};
use crate::Refusal;
use crate::library::{self, Entry, Meaning, Param};

/// The names of the classes in the second argument of `isinstance`.
fn class_names(classes: &Sym) -> Option<Vec<Value>> {
    match classes {
        Sym::Library(name) => library::is_class(name).then(|| vec![Value::str(name)]),
        Sym::Tuple(items) => items.iter().map(class_names).collect::<Option<Vec<_>>>().map(|names| names.concat()),
        _ => None,
    }
}

/// The argument for each of `params`, or what is wrong with the call.
fn bind(params: &'static str, mut arguments: Arguments) -> Result<Vec<Sym>, String> {
    let (mut positional, mut bound) = (std::mem::take(&mut arguments.positional).into_iter(), Vec::new());
    for param in library::params(params) {
        let mut take =
            |names: &str| positional.next().or_else(|| names.split('|').find_map(|name| arguments.take_keyword(name)));
        match param {
            Param::Plain(names, default) => {
                let argument = take(names).or(default.map(Sym::Const));
                bound.push(argument.ok_or_else(|| format!("without `{}`", names.split('|').next().unwrap_or(names)))?);
            }
            Param::Unsupported(name) if !matches!(take(name), None | Some(Sym::Const(Value::None))) => {
                return Err(format!("with `{name}`"));
            }
            Param::Unsupported(_) => {}
            Param::OneOrTuple if positional.len() <= 1 && arguments.starred.is_none() => {
                bound.push(positional.next().unwrap_or(Sym::NONE))
            }
            Param::Tuple | Param::OneOrTuple => {
                bound.push(arguments.starred.take().unwrap_or(Sym::Tuple(positional.by_ref().collect())))
            }
        }
    }
    match arguments.keywords.first() {
        _ if arguments.starred.is_some() => Err("with `*`".to_string()),
        _ if positional.len() > 0 => Err("with this many arguments".to_string()),
        Some((keyword, _)) => Err(format!("with `{keyword}`")),
        None => Ok(bound),
    }
}

impl Lowerer<'_> {
    pub(super) fn call_library(&mut self, name: &'static str, arguments: Arguments) -> Flow<Sym> {
        let short = name.trim_start_matches("builtins.");
        let plain = if arguments.keywords.is_empty() { &arguments.positional[..] } else { &[] };
        match (name, plain, library::function(name)) {
            ("builtins.len", [sequence], _) if let Some(items) = sequence.items() => Ok(Sym::int(items.len() as i64)),
            ("builtins.isinstance", [value, classes], _) if let Some(names) = class_names(classes) => {
                Ok(self.op(&ops::IS_INSTANCE, &[value, &Sym::Const(Value::tuple(names))]))
            }
            ("builtins.dict", ..) => {
                let dict = self.op(&ops::MAKE_DICT, &[]);
                self.update_dict(&dict, arguments).map(|()| dict)
            }
            (.., Some(entry)) => self.call_entry(short, entry, arguments),
            (_, [value], _) if library::dtype(name).is_some() => {
                Ok(self.op(&ops::CONSTRUCT, &[value, &Sym::Library(name)]))
            }
            ("builtins.enumerate" | "builtins.zip" | "builtins.reversed", ..) => Err(self.refuse(
                Refusal::new(format!("this call to `{short}`")).help("use it directly after the `in` of a `for` loop"),
            )),
            _ => Err(self.refuse(Refusal::new(format!("this call to `{short}`")))),
        }
    }

    pub(super) fn call_entry(&mut self, name: &str, entry: Entry, mut arguments: Arguments) -> Flow<Sym> {
        let op = if let Meaning::Op(op) = entry.meaning { Some(op) } else { None };
        if op == Some(&ops::DICT_UPDATE) {
            let dict = arguments.positional.remove(0);
            return self.update_dict(&dict, arguments).map(|()| Sym::NONE);
        }
        // Python's own `abs` and `pow` are operators, and take none of a ufunc's keywords.
        let ufunc = op.filter(|op| Def::of(op).is_some_and(|def| def.is_ufunc) && !matches!(name, "abs" | "pow"));
        let (mut out, mut dtype) = (None, None);
        if let Some(op) = ufunc {
            let extra = arguments.positional.len() == op.inputs.least + 1;
            let given = |sym: &Sym| !matches!(sym, Sym::Const(Value::None));
            out = if extra { arguments.positional.pop() } else { arguments.take_keyword("out") }.filter(given);
            dtype = arguments.take_keyword("dtype").filter(given);
        }
        let mut bound = bind(entry.params, arguments).map_err(|problem| {
            let shown: Vec<_> = entry.params.split(", ").filter(|param| !param.ends_with('!')).collect();
            let help = format!(
                "the form that compiles is `{name}({})`",
                shown.join(", ").replace('+', "*").replace('|', " or ")
            );
            self.refuse(Refusal::new(format!("a call to `{name}` {problem}")).help(help))
        })?;
        if let Some(dtype) = dtype {
            bound.iter_mut().for_each(|operand| *operand = self.op(&ops::AS_ARRAY, &[operand, &dtype]));
        }
        if ufunc.is_some_and(ops::is_operator) {
            for position in 0..bound.len() {
                let other = if bound.len() == 1 { &Sym::NONE } else { &bound[1 - position] };
                bound[position] = self.op(&ops::OPERAND, &[&bound[position], other]);
            }
        }
        let result = match entry.meaning {
            Meaning::Op(op) => self.op(op, &bound.iter().collect::<Vec<_>>()),
            Meaning::Expansion(expansion) => {
                let inputs: Vec<ValueId> = bound.iter().map(|argument| self.value(argument)).collect();
                Sym::Value((expansion.build)(self, &inputs).map_err(|what| self.refuse(Refusal::new(what)))?)
            }
        };
        Ok(out.map_or(result.clone(), |out| self.op(&ops::STORE_OUT, &[&out, &result])))
    }
}
