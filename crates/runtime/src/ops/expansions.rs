//! Library functions that are written in terms of ops.

use penstock_array::DType;
use penstock_graph::{Op, ValueId};

use super::*;
use crate::{Expand, Expansion, Value};

type Built = Result<ValueId, &'static str>;

/// `nodes!(e, ADD(x, NEGATE({ Value::Int(1) })))` adds the ops from the inside out. Braces hold a constant.
macro_rules! nodes {
    ($e:ident, $op:ident($($input:tt $(($($inner:tt)*))?),*)) => {{
        let inputs = [$(nodes!($e, $input $(($($inner)*))?)),*];
        $e.add(&$op, &inputs)
    }};
    ($e:ident, { $constant:expr }) => { $e.constant($constant) };
    ($e:ident, None) => { $e.constant(Value::None) };
    ($e:ident, $int:literal) => { $e.constant(Value::Int($int)) };
    ($e:ident, $value:expr) => { $value };
}

fn is_none(e: &dyn Expand, value: ValueId) -> bool {
    e.known(value).is_some_and(|value| value.is_none())
}

/// `min` and `max`: the first argument that no later one `beats`.
fn extreme(e: &mut dyn Expand, arguments: ValueId, beats: &'static Op, of_iterable: &'static Op) -> Built {
    let arguments = e.items(arguments).ok_or("this call with `*`")?;
    let (&first, rest) = arguments.split_first().ok_or("this call with no arguments")?;
    let pick = |best, &item: &ValueId| {
        let wins = e.add(beats, &[item, best]);
        nodes!(e, SELECT(wins, item, best))
    };
    Ok(if rest.is_empty() { e.add(of_iterable, &[first]) } else { rest.iter().fold(first, pick) })
}

/// The start, stop and step that one to three arguments give.
fn bounds(e: &mut dyn Expand, arguments: ValueId, start: Value, step: Value) -> Result<[ValueId; 3], &'static str> {
    match e.items(arguments).as_deref() {
        Some(&[stop]) => Ok([e.constant(start), stop, e.constant(step)]),
        Some(&[start, stop]) => Ok([start, stop, e.constant(step)]),
        Some(&[start, stop, step]) => Ok([start, stop, step]),
        _ => Err("this call, which needs one to three arguments"),
    }
}

/// `copying` if the flag is true, and a conversion that may not copy if it is false or `None`.
fn maybe_copy(e: &mut dyn Expand, &[a, dtype, copy]: &[ValueId; 3], copying: &'static Op) -> Built {
    match e.known(copy) {
        Some(Value::Bool(true)) => Ok(e.add(copying, &[a, dtype])),
        Some(Value::None) => Ok(nodes!(e, AS_ARRAY(a, dtype))),
        Some(Value::Bool(false)) if copying == &AS_TYPE => Ok(nodes!(e, AS_ARRAY(a, dtype))),
        _ => Err("this value of `copy`"),
    }
}

fn variance(e: &mut dyn Expand, &[a, axis, dtype, ddof, keep]: &[ValueId; 5]) -> ValueId {
    let a = nodes!(e, AS_ARRAY(a, None));
    let total = nodes!(e, SUM(SQUARE(SUBTRACT(a, MEAN(a, axis, dtype, { Value::Bool(true) }))), axis, dtype, keep));
    let count = nodes!(e, SUBTRACT(SIZE(a, axis), TO_FLOAT(ddof)));
    nodes!(e, DIVIDE(total, SELECT(LESS(count, 0), { Value::Float(0.0) }, count)))
}

/// `loc + scale * standard(size)`, as `numpy.random` draws it.
fn scaled(e: &mut dyn Expand, standard: &'static Op, loc: ValueId, scale: ValueId, size: ValueId) -> ValueId {
    let draws = nodes!(e, DRAW_SHAPE(loc, scale, size));
    let draws = e.add(standard, &[draws]);
    nodes!(e, ADD(loc, MULTIPLY(scale, draws)))
}

macro_rules! expansions {
    ($($calls:expr, $params:literal, |$e:ident, $inputs:pat_param| $build:expr;)*) => {
        pub static EXPANSIONS: &[Expansion] = &[$(Expansion {
            calls: &$calls,
            params: $params,
            build: |$e, inputs| {
                let $inputs = inputs.first_chunk().expect("there is an input for each parameter");
                $build
            },
        }),*];
    };
}

expansions! {
    ["builtins.min"], "*args", |e, &[arguments]| extreme(e, arguments, &LESS, &MIN_ITEM);
    ["builtins.max"], "*args", |e, &[arguments]| extreme(e, arguments, &GREATER, &MAX_ITEM);
    ["builtins.range"], "*args", |e, &[arguments]| bounds(e, arguments, Value::Int(0), Value::Int(1)).map(|parts| e.add(&MAKE_RANGE, &parts));
    ["builtins.slice"], "*args", |e, &[arguments]| bounds(e, arguments, Value::None, Value::None).map(|parts| e.add(&MAKE_SLICE, &parts));
    ["builtins.divmod"], "x, y", |e, &[x, y]| Ok(nodes!(e, MAKE_TUPLE(FLOOR_DIVIDE(x, y), REMAINDER(x, y))));
    ["math.log"], "x, base=None", |e, &[x, base]| {
        Ok(if is_none(e, base) { nodes!(e, MATH_LOG(x)) } else { nodes!(e, DIVIDE(MATH_LOG(x), MATH_LOG(base))) })
    };

    ["numpy.array"], "object, dtype=None, copy=True", |e, inputs| maybe_copy(e, inputs, &ARRAY);
    [".astype()"], "a, dtype, order=!, casting=!, subok=!, copy=True", |e, inputs| maybe_copy(e, inputs, &AS_TYPE);
    ["numpy.copy"], "a", |e, &[a]| Ok(nodes!(e, ARRAY(a, None)));
    ["numpy.ones"], "shape, dtype=None", |e, &[shape, dtype]| Ok(nodes!(e, FULL(shape, { Value::Float(1.0) }, dtype)));
    ["numpy.zeros_like", "numpy.empty_like"], "a|prototype, dtype=None", |e, &[a, dtype]| Ok(nodes!(e, FULL_LIKE(a, 0, dtype)));
    ["numpy.ones_like"], "a, dtype=None", |e, &[a, dtype]| Ok(nodes!(e, FULL_LIKE(a, 1, dtype)));
    ["numpy.identity"], "n, dtype=None", |e, &[n, dtype]| Ok(nodes!(e, EYE(n, None, 0, dtype)));
    ["numpy.outer"], "a, b", |e, &[a, b]| Ok(nodes!(e, MULTIPLY(EXPAND_DIMS(RAVEL(a), 1), RAVEL(b))));
    ["numpy.var", ".var()"], "a, axis=None, dtype=None, out=!, ddof=0, keepdims=False", |e, inputs| Ok(variance(e, inputs));
    ["numpy.std", ".std()"], "a, axis=None, dtype=None, out=!, ddof=0, keepdims=False", |e, inputs| {
        let variance = variance(e, inputs);
        Ok(nodes!(e, SQRT(variance)))
    };
    ["numpy.count_nonzero"], "a, axis=None, keepdims=False", |e, &[a, axis, keep]| {
        Ok(nodes!(e, SUM(AS_ARRAY(a, { Value::DType(DType::Bool) }), axis, None, keep)))
    };
    ["numpy.linalg.norm"], "x, ord=!, axis=None, keepdims=False", |e, &[x, axis, keep]| {
        Ok(nodes!(e, SQRT(SUM(SQUARE(MULTIPLY(AS_ARRAY(x, None), { Value::Float(1.0) })), axis, None, keep))))
    };

    ["numpy.random.rand"], "*dims", |e, &[dims]| Ok(nodes!(e, UNIFORM(SELECT(TRUTH(dims), dims, None))));
    ["numpy.random.randn"], "*dims", |e, &[dims]| Ok(nodes!(e, NORMAL(SELECT(TRUTH(dims), dims, None))));
    ["numpy.random.uniform"], "low=0.0, high=1.0, size=None", |e, &[low, high, size]| {
        let low = nodes!(e, PARAMETER(low, None));
        let span = nodes!(e, PARAMETER(SUBTRACT(PARAMETER(high, None), low), { Value::str("range") }));
        Ok(scaled(e, &UNIFORM, low, span, size))
    };
    ["numpy.random.normal"], "loc=0.0, scale=1.0, size=None", |e, &[loc, scale, size]| {
        let (loc, scale) = (nodes!(e, PARAMETER(loc, None)), nodes!(e, PARAMETER(scale, { Value::str("scale") })));
        Ok(scaled(e, &NORMAL, loc, scale, size))
    };
    ["random.uniform"], "a, b", |e, &[a, b]| Ok(nodes!(e, ADD(a, MULTIPLY(SUBTRACT(b, a), PY_RANDOM()))));
    ["random.gauss"], "mu=0.0, sigma=1.0", |e, &[mu, sigma]| Ok(nodes!(e, ADD(mu, MULTIPLY(PY_GAUSS(), sigma))));
    ["random.normalvariate"], "mu=0.0, sigma=1.0", |e, &[mu, sigma]| Ok(nodes!(e, ADD(mu, MULTIPLY(PY_NORMAL(), sigma))));
    ["random.randint"], "a, b", |e, &[a, b]| Ok(nodes!(e, PY_RANDRANGE(a, ADD(b, 1), 1)));
    ["random.choice"], "seq", |e, &[seq]| Ok(nodes!(e, GET_ITEM(seq, PY_POSITION(LEN(seq)))));
}
