//! The `math` module.

use std::f64::consts::PI;

use penstock_array::DType;

use crate::def::ops;
use crate::emit::{Binary, Builder, Native, Test, Unary, Width};
use crate::error::{ensure, error};
use crate::{Error, Num, Number, Result, Risk, Ty, Value};

/// What an infinite result from finite arguments means.
#[derive(PartialEq)]
enum Infinity {
    Overflow,
    Pole,
    Allowed,
}

fn checked(name: &str, arguments: &[Value], infinity: Infinity, formula: impl Fn(f64, f64) -> f64) -> Result<Value> {
    let (x, y) = (arguments[0].real(name)?.to_f64(), arguments[arguments.len() - 1].real(name)?.to_f64());
    let result = formula(x, y);
    let blew_up = result.is_infinite() && x.is_finite() && y.is_finite() && infinity != Infinity::Allowed;
    let undefined = result.is_nan() && !x.is_nan() && !y.is_nan();
    ensure!(!(undefined || blew_up && (infinity == Infinity::Pole || x == 0.0)), Value, "math domain error");
    ensure!(!blew_up, Overflow, "math range error");
    Ok(Value::Float(result))
}

/// Calls the formula, and leaves anything but a finite result to `eval`.
fn emit_call(b: &mut dyn Builder, inputs: &[Native], formula: extern "C" fn(f64, f64) -> f64) -> Option<Native> {
    let arguments = [b.real(&inputs[0])?, b.real(inputs.last()?)?];
    let result = b.call(formula as *const (), &arguments, Width::F64);
    let finite = b.within(result, f64::INFINITY);
    b.or_eval(finite);
    Some(Native::float(result))
}

/// Without the help of extra precision, so a last bit may differ from Python's.
fn hypot(coordinates: &[Value]) -> Result<Value> {
    coordinates.iter().try_fold(0.0, |length: f64, x| Ok(length.hypot(x.real("hypot")?.to_f64()))).map(Value::Float)
}

/// Python's ints stay as they are. NumPy's go through a float.
fn whole(name: &str, value: &Value, round: fn(f64) -> f64) -> Result<Value> {
    let number = value.real(name)?;
    let exact = matches!(number.num, Num::Bool | Num::Int);
    if exact { number } else { Number::float(round(number.to_f64())) }.to_int().map(Value::Int)
}

fn emit_whole(b: &mut dyn Builder, input: &Native, round: Unary) -> Option<Native> {
    if matches!(input.num()?, Num::Bool | Num::Int) {
        return b.index(input).map(Native::int);
    }
    let real = b.real(input)?;
    let rounded = b.unary(round, real);
    b.truncated(&Native::float(rounded)).map(Native::int)
}

fn safe_on_numbers(types: &[Ty]) -> Risk {
    if types.iter().all(|ty| ty.num().is_some()) { Risk::Safe } else { Risk::Raises }
}

fn natural(name: &str, value: &Value) -> Result<i64> {
    Some(value.index()?).filter(|n| *n >= 0).ok_or_else(|| error!(Value, "{name}() is not defined for negative values"))
}

macro_rules! math {
    (
        floats { $($doc:literal $id:ident = $name:ident $python:literal($params:literal) $infinity:ident |$x:ident, $y:tt| $formula:expr;)* }
        tests { $($test_doc:literal $test_id:ident = $test_name:ident $test_python:literal $holds:ident $test:ident $limit:expr;)* }
        $($others:tt)*
    ) => {
        ops! {
            $(#[doc = $doc]
            $id = $name($params) {
                calls: &[concat!("math.", $python)],
                eval: |_, arguments| checked($python, arguments, Infinity::$infinity, |$x, $y| $formula),
                infer: |_| Some(Ty::FLOAT),
                emit: Some(|b, inputs| {
                    extern "C" fn formula($x: f64, $y: f64) -> f64 {
                        $formula
                    }
                    emit_call(b, inputs, formula)
                }),
            })*
            $(#[doc = $test_doc]
            $test_id = $test_name("x") {
                calls: &[concat!("math.", $test_python)],
                eval: |_, arguments| Ok(Value::Bool(arguments[0].real($test_python)?.to_f64().$holds())),
                infer: |_| Some(Ty::BOOL),
                risk: safe_on_numbers,
                emit: Some(|b, inputs| {
                    let x = b.real(&inputs[0])?;
                    let size = b.unary(Unary::Abs, x);
                    let limit = $limit.map_or(size, |limit| b.float(limit));
                    Some(Native::bool(b.test(Test::$test, size, limit)))
                }),
            })*
            $($others)*
        }
    };
}

math! {
    floats {
        " `e ** x`." MATH_EXP = MathExp "exp"("x") Overflow |x, _| x.exp();
        " `e ** x - 1`." MATH_EXPM1 = MathExpm1 "expm1"("x") Overflow |x, _| x.exp_m1();
        " The natural logarithm." MATH_LOG = MathLog "log"("x") Pole |x, _| x.ln();
        " The logarithm to base 2." MATH_LOG2 = MathLog2 "log2"("x") Pole |x, _| x.log2();
        " The logarithm to base 10." MATH_LOG10 = MathLog10 "log10"("x") Pole |x, _| x.log10();
        " `log(1 + x)`." MATH_LOG1P = MathLog1p "log1p"("x") Pole |x, _| x.ln_1p();
        " `x ** y`, on floats." MATH_POW = MathPow "pow"("x, y") Overflow |x, y| crate::ufunc::operators::power(x, y);
        " The sine." MATH_SIN = MathSin "sin"("x") Pole |x, _| x.sin();
        " The cosine." MATH_COS = MathCos "cos"("x") Pole |x, _| x.cos();
        " The tangent." MATH_TAN = MathTan "tan"("x") Pole |x, _| x.tan();
        " The inverse sine." MATH_ASIN = MathAsin "asin"("x") Pole |x, _| x.asin();
        " The inverse cosine." MATH_ACOS = MathAcos "acos"("x") Pole |x, _| x.acos();
        " The inverse tangent." MATH_ATAN = MathAtan "atan"("x") Pole |x, _| x.atan();
        " The angle of the point `(x, y)`." MATH_ATAN2 = MathAtan2 "atan2"("y, x") Pole |y, x| y.atan2(x);
        " The hyperbolic sine." MATH_SINH = MathSinh "sinh"("x") Overflow |x, _| x.sinh();
        " The hyperbolic cosine." MATH_COSH = MathCosh "cosh"("x") Overflow |x, _| x.cosh();
        " The hyperbolic tangent." MATH_TANH = MathTanh "tanh"("x") Pole |x, _| x.tanh();
        " The inverse hyperbolic sine." MATH_ASINH = MathAsinh "asinh"("x") Pole |x, _| libm::asinh(x);
        " The inverse hyperbolic cosine." MATH_ACOSH = MathAcosh "acosh"("x") Pole |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
        " The inverse hyperbolic tangent." MATH_ATANH = MathAtanh "atanh"("x") Pole |x, _| libm::atanh(x);
        " The error function." MATH_ERF = MathErf "erf"("x") Pole |x, _| libm::erf(x);
        " One minus the error function." MATH_ERFC = MathErfc "erfc"("x") Pole |x, _| libm::erfc(x);
        " The magnitude, as a float." MATH_FABS = MathFabs "fabs"("x") Pole |x, _| x.abs();
        " The remainder with the sign of `x`." MATH_FMOD = MathFmod "fmod"("x, y") Pole |x, y| x % y;
        " `x` with the sign of `y`." MATH_COPYSIGN = MathCopysign "copysign"("x, y") Pole |x, y| x.copysign(y);
        " Degrees to radians." MATH_RADIANS = MathRadians "radians"("x") Allowed |x, _| x * (PI / 180.0);
        " Radians to degrees." MATH_DEGREES = MathDegrees "degrees"("x") Allowed |x, _| x * (180.0 / PI);
    }
    tests {
        " Whether it is NaN." MATH_IS_NAN = MathIsNan "isnan" is_nan NotEqual None;
        " Whether it is infinite." MATH_IS_INF = MathIsInf "isinf" is_infinite Equal Some(f64::INFINITY);
        " Whether it is neither infinite nor NaN." MATH_IS_FINITE = MathIsFinite "isfinite" is_finite Less Some(f64::INFINITY);
    }
    /// The square root.
    MATH_SQRT = MathSqrt("x") {
        calls: &["math.sqrt"],
        eval: |_, arguments| checked("sqrt", arguments, Infinity::Pole, |x, _| x.sqrt()),
        infer: |_| Some(Ty::FLOAT),
        emit: Some(|b, inputs| {
            let (x, zero) = (b.real(&inputs[0])?, b.float(0.0));
            let negative = b.test(Test::Less, x, zero);
            let defined = b.with(Binary::Xor, negative, 1);
            b.guard(defined);
            Some(Native::float(b.unary(Unary::Sqrt, x)))
        }),
    }
    /// The length of a vector.
    MATH_HYPOT = MathHypot("*coordinates") {
        calls: &["math.hypot"],
        eval: |_, arguments| hypot(arguments[0].one_or_many()),
        infer: |_| Some(Ty::FLOAT),
        emit: Some(|b, inputs| {
            extern "C" fn formula(x: f64, y: f64) -> f64 {
                x.hypot(y)
            }
            if let Native::Tuple(point) = &inputs[0] && point.len() == 2 { emit_call(b, point, formula) } else { None }
        }),
    }
    /// Rounds down to an int.
    MATH_FLOOR = MathFloor("x") {
        calls: &["math.floor"],
        eval: |_, arguments| whole("floor", &arguments[0], f64::floor),
        infer: |_| Some(Ty::INT),
        emit: Some(|b, inputs| emit_whole(b, &inputs[0], Unary::Floor)),
    }
    /// Rounds up to an int.
    MATH_CEIL = MathCeil("x") {
        calls: &["math.ceil"],
        eval: |_, arguments| whole("ceil", &arguments[0], f64::ceil),
        infer: |_| Some(Ty::INT),
        emit: Some(|b, inputs| emit_whole(b, &inputs[0], Unary::Ceil)),
    }
    /// Rounds toward zero to an int.
    MATH_TRUNC = MathTrunc("x") {
        calls: &["math.trunc"],
        eval: |_, arguments| {
            let has_method = !arguments[0].is_numpy() || matches!(arguments[0], Value::Scalar(DType::F64, _));
            ensure!(has_method, Type, "type {} doesn't define __trunc__ method", arguments[0].type_name());
            whole("trunc", &arguments[0], f64::trunc)
        },
        infer: |_| Some(Ty::INT),
    }
    /// The greatest common divisor.
    MATH_GCD = MathGcd("*integers") {
        calls: &["math.gcd"],
        eval: |_, arguments| {
            let mut divisor = 0;
            for integer in arguments[0].one_or_many() {
                let mut other = integer.index()?.unsigned_abs();
                while other != 0 {
                    (divisor, other) = (other, divisor % other);
                }
            }
            divisor.try_into().map(Value::Int).map_err(|_| Error::int_overflow())
        },
        infer: |_| Some(Ty::INT),
    }
    /// The square root, rounded down to an int.
    MATH_ISQRT = MathIsqrt("n") {
        calls: &["math.isqrt"],
        eval: |_, arguments| Ok(Value::Int(natural("isqrt", &arguments[0])?.isqrt())),
        infer: |_| Some(Ty::INT),
    }
    /// `n!`.
    MATH_FACTORIAL = MathFactorial("n") {
        calls: &["math.factorial"],
        eval: |_, arguments| (1..=natural("factorial", &arguments[0])?).try_fold(1, i64::checked_mul).map(Value::Int).ok_or_else(Error::int_overflow),
        infer: |_| Some(Ty::INT),
    }
    /// Whether two numbers are within a tolerance.
    MATH_IS_CLOSE = MathIsClose("a, b, rel_tol=1e-9, abs_tol=0.0") {
        calls: &["math.isclose"],
        eval: |_, arguments| {
            let real = |position: usize| arguments[position].real("isclose").map(Number::to_f64);
            let (a, b, relative, absolute) = (real(0)?, real(1)?, real(2)?, real(3)?);
            ensure!(!(relative < 0.0 || absolute < 0.0), Value, "tolerances must be non-negative");
            let near = a.is_finite() && b.is_finite() && (a - b).abs() <= absolute.max(relative * a.abs().max(b.abs()));
            Ok(Value::Bool(a == b || near))
        },
        infer: |_| Some(Ty::BOOL),
    }
}
