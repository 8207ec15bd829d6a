//! Rules on functions, for the driver. They read the types that the graph records.

use penstock_array::DType;
use penstock_graph::{Effects, Exactness, Graph, NodeId, Replacement, Rewriter, Rule, Skip, ValueId, require, rule};
use penstock_runtime::ops::{DIVIDE, MULTIPLY, NEGATE, POW, RECIPROCAL, SUBTRACT};
use penstock_runtime::{Def, Number, Risk, Ty, Value};

use crate::infer::only_reads;

/// These run unasked, so they are exact.
pub(crate) static DEFAULT_RULES: &[Rule] =
    &[DROP_TIMES_ONE, DROP_OVER_ONE, DROP_MINUS_ZERO, CANCEL_NEGATIONS, FOLD_ARRAYS];
pub(crate) static REQUESTED_RULES: &[Rule] = &[RECIPROCAL_TO_POW, POW_TO_RECIPROCAL];

/// How far a rule looks for a write before it assumes one.
const REACH: usize = 64;

fn float_dtype(graph: &Graph, value: ValueId) -> Option<DType> {
    graph.ty(value).dtype().filter(|dtype| dtype.is_float())
}

/// Matches a constant number with this value and sign.
fn is_number(graph: &Graph, value: ValueId, wanted: f64) -> Result<(), Skip> {
    let number = graph.constant(value).and_then(|attr| Value::from_attr(attr).number());
    number.filter(|number| number.to_f64().to_bits() == wanted.to_bits()).map(drop).ok_or(Skip::NoMatch)
}

/// Whether control gets from `first` to all of `later`, in one region, before anything can be written.
pub(crate) fn nothing_written_before(graph: &Graph, first: NodeId, mut later: Vec<NodeId>) -> bool {
    for node in std::iter::successors(graph.node(first).next(), |&node| graph.node(node).next()).take(REACH) {
        later.retain(|&other| other != node);
        if later.is_empty() || graph.effects(node).has(Effects::WRITES) {
            break;
        }
    }
    later.is_empty()
}

fn require_only_read(cx: &Rewriter<'_>) -> Result<(), Skip> {
    let result = cx.node(cx.root()).result();
    let is_number = |value: ValueId| Ty::recorded(cx, value).is_immutable();
    let reads = |user| only_reads(cx.node(user), result, |value| Ty::recorded(cx, value));
    require!(
        is_number(result) || cx.users(result).all(reads),
        "the result is a new array that is written, viewed or returned"
    );
    Ok(())
}

/// `x` in the place of the matched node, which gives a copy of it that was read at `read_at`.
fn same_as(cx: &Rewriter<'_>, x: ValueId, read_at: NodeId) -> Result<ValueId, Skip> {
    let (result, ty) = (cx.node(cx.root()).result(), Ty::recorded(cx, x));
    require!(ty.operand().is_some() && cx.ty(x) == cx.ty(result), "the result may have another type or shape");
    require_only_read(cx)?;
    require!(
        ty.is_immutable() || nothing_written_before(cx, read_at, cx.users(result).collect()),
        "the array may be written before the result is used"
    );
    Ok(x)
}

const DROP_TIMES_ONE: Rule = rule!(drop_times_one, Exact, MULTIPLY(x, y) => |cx| {
    let x = is_number(cx, y, 1.0).map(|()| x).or_else(|_| is_number(cx, x, 1.0).map(|()| y))?;
    same_as(cx, x, cx.root())
});

const DROP_OVER_ONE: Rule = rule!(drop_over_one, Exact, DIVIDE(x, one) => |cx| {
    is_number(cx, one, 1.0).and_then(|()| same_as(cx, x, cx.root()))
});

/// There is no such rule for `x + 0.0`, which turns -0.0 into 0.0.
const DROP_MINUS_ZERO: Rule = rule!(drop_minus_zero, Exact, SUBTRACT(x, zero) => |cx| {
    is_number(cx, zero, 0.0)?;
    require!(cx.ty(x).dtype() != Some(DType::Bool), "bools cannot be subtracted");
    same_as(cx, x, cx.root())
});

const CANCEL_NEGATIONS: Rule = rule!(cancel_negations, Exact, NEGATE(inner @ NEGATE(x)) => |cx| {
    require!(cx.has_one_use(inner), "the first negation has another use, which may write it");
    same_as(cx, x, inner)
});

/// Works out an elementwise op on constant arrays now.
const FOLD_ARRAYS: Rule = Rule {
    name: "fold_arrays",
    exactness: Exactness::Exact,
    root: None,
    apply: |cx, node| {
        let node = cx.node(node);
        let def = Def::of(node.op()).filter(|def| !def.effects.has(Effects::WRITES)).ok_or(Skip::NoMatch)?;
        let constants = node.inputs().iter().map(|&input| cx.constant(input).map(Value::from_attr));
        let constants: Vec<Value> = constants.collect::<Option<_>>().ok_or(Skip::NoMatch)?;
        let types: Vec<Ty> = constants.iter().map(Ty::of).collect();
        let sizes = || constants.iter().filter_map(Value::array).map(|array| array.size());
        if !def.is_elementwise(&types) && !def.is_full_reduction(&types) {
            return Err(Skip::NoMatch);
        }
        require!(
            def.risk_with(&types) == Risk::Safe || sizes().fold(1, usize::saturating_mul) <= 1 << 24,
            "the result could be large"
        );
        if cx.outputs() != node.results() {
            require_only_read(cx)?;
        }
        let folded = match def.eval_briefly(&constants) {
            Some(Value::Array(array)) => array.to_array().ok().map(Into::into),
            other => other.map(|number| number.to_attr()),
        };
        let folded: penstock_graph::Attr =
            folded.ok_or_else(|| Skip::Declined("it fails or takes long".to_string()))?;
        Ok(Replacement::from(cx.add_constant(folded)))
    },
};

/// For targets that have Pow but no Reciprocal. Inexact: `pow` may round differently from a division.
const RECIPROCAL_TO_POW: Rule = rule!(reciprocal_to_pow, Inexact, RECIPROCAL(x) => |cx| {
    let dtype = float_dtype(cx, x);
    require!(dtype.is_some(), "the input is not known to be a float, and an integer has no negative powers");
    let minus_one = cx.add_constant(dtype.map(|dtype| Number::int(-1).cast(dtype).value().to_attr()));
    Ok(cx.add(&POW, &[x, minus_one], Default::default()))
});

/// A division is several times quicker than a general power.
const POW_TO_RECIPROCAL: Rule = rule!(pow_to_reciprocal, Inexact, pow @ POW(x, exponent) => |cx| {
    is_number(cx, exponent, -1.0)?;
    require!(float_dtype(cx, x).is_some(), "the input is not known to be a float, and an integer has no negative powers");
    require!(float_dtype(cx, x) == float_dtype(cx, cx.node(pow).result()), "the exponent widens the dtype");
    Ok(cx.add(&RECIPROCAL, &[x], Default::default()))
});
