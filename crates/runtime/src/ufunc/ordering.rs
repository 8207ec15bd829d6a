//! How Python's own values compare.

use std::cmp::Ordering;

use super::operators::Pair::{Floats, Ints};
use super::operators::{exact_ints, regs};
use crate::emit::{Builder, Native, Test};
use crate::{Num, Result, Value};

/// How two Python numbers are ordered, exactly.
fn order(x: &Value, y: &Value) -> Option<Option<Ordering>> {
    let (x, y) = (x.number()?, y.number()?);
    Some(match x.to_f64().partial_cmp(&y.to_f64()) {
        // An int may have been rounded to a float that it does not equal.
        Some(Ordering::Equal) if let (Ok(a), Ok(b)) = (x.truncate(), y.truncate()) => Some(a.cmp(&b)),
        order => order,
    })
}

pub(crate) fn compare(operands: &[Value], test: Test, holds: fn(Ordering) -> bool) -> Result<Option<Value>> {
    let equality = matches!(test, Test::Equal | Test::NotEqual);
    let order = match operands {
        [x, y] if let Some(order) = order(x, y) => order,
        [Value::Str(x), Value::Str(y)] => Some(x.cmp(y)),
        [Value::Tuple(x), Value::Tuple(y)] | [Value::List(x), Value::List(y)] => {
            for (x, y) in x
                .iter()
                .zip(y.iter())
                .filter(|_| !equality || x.len() == y.len() || matches!(operands[0], Value::Tuple(_)))
            {
                if !crate::ops::compare::equal(x, y)? {
                    let cx = &mut crate::Context::default();
                    let unequal = || Ok(Value::Bool(test == Test::NotEqual));
                    return if equality {
                        unequal()
                    } else {
                        crate::ops::compare::by(test).eval(cx, &[x.clone(), y.clone()])
                    }
                    .map(Some);
                }
            }
            Some(x.len().cmp(&y.len()))
        }
        [Value::DType(dtype), other @ Value::Str(_)] | [other @ Value::Str(_), Value::DType(dtype)] if equality => {
            (other.dtype_argument()? == Some(*dtype)).then_some(Ordering::Equal)
        }
        [Value::Range(_), Value::Range(_)] | [Value::Slice(_), Value::Slice(_)] | [Value::DType(_), Value::None] => {
            return Ok(None);
        }
        [x, y] if x.is_dict_or_view() && y.is_dict_or_view() => return Ok(None),
        [x, y] if equality => x.is_same(y).then_some(Ordering::Equal),
        _ => return Ok(None),
    };
    Ok(Some(Value::Bool(order.map_or(test == Test::NotEqual, holds))))
}

pub(crate) fn emit_comparison(b: &mut dyn Builder, inputs: &[Native], test: Test) -> Option<Native> {
    if inputs.iter().any(|input| input.num() == Some(Num::Float)) {
        exact_ints(b, inputs)?;
    }
    let (Ints(x, y) | Floats(x, y)) = regs(b, inputs)?;
    Some(Native::bool(b.test(test, x, y)))
}
