//! `astype` between every pair of dtypes.

use penstock_array::DType;

use super::{Half, Kernel, kernel};

/// Truncates as x86-64 does, so that a value out of range gives what NumPy gives there.
macro_rules! truncate {
    ($x:expr, $int:ty) => {
        // SAFETY: the value is finite and in range.
        if $x.abs() < -(<$int>::MIN as T) { unsafe { $x.to_int_unchecked::<$int>() } } else { <$int>::MIN }
    };
}

/// Rounds to odd, which makes a second rounding to float16 give what one rounding would.
fn narrow(x: f64) -> f32 {
    let near = x as f32;
    if f64::from(near) == x || !near.is_finite() {
        return near;
    }
    f32::from_bits((near.to_bits() - u32::from(f64::from(near).abs() > x.abs())) | 1)
}

macro_rules! from_integer {
    ($from:ty, $to:expr, |$x:ident| $value:expr) => {
        from_integer!($from, $to, |$x| $value, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($from:ty, $to:expr, |$x:ident| $value:expr, $($dtype:ident $item:ty),*) => {
        match $to {
            DType::Bool => kernel!(vector, |$x: $from| -> bool { $value != 0 }),
            DType::F16 => kernel!(scalar, |$x: $from| -> Half { $value as f32 }),
            $(DType::$dtype => kernel!(vector, |$x: $from| -> $item { $value as $item }),)*
        }
    };
}

macro_rules! from_float {
    ($from:ty, $to:expr, $speed:ident) => {
        from_float!($from, $to, $speed, I8 i8 i32, I16 i16 i32, I32 i32 i32, I64 i64 i64, U8 u8 i32, U16 u16 i32, U32 u32 i64)
    };
    ($from:ty, $to:expr, $speed:ident, $($dtype:ident $item:ident $via:ident),*) => {
        match $to {
            DType::Bool => kernel!($speed, |x: $from| -> bool { x != 0.0 }),
            $(DType::$dtype => kernel!($speed, |x: $from| -> $item { truncate!(x, $via) as $item }),)*
            DType::U64 => kernel!(scalar, |x: $from| -> u64 { if x > 0.0 { x as u64 } else { truncate!(x, i64) as u64 } }),
            DType::F16 => kernel!(scalar, |x: $from| -> Half { narrow(x.into()) }),
            DType::F32 => kernel!($speed, |x: $from| -> f32 { x as f32 }),
            DType::F64 => kernel!($speed, |x: $from| -> f64 { x.into() }),
        }
    };
}

pub(crate) fn cast(from: DType, to: DType) -> &'static Kernel {
    match from {
        DType::Bool => from_integer!(bool, to, |x| u8::from(x)),
        DType::I8 => from_integer!(i8, to, |x| x),
        DType::I16 => from_integer!(i16, to, |x| x),
        DType::I32 => from_integer!(i32, to, |x| x),
        DType::I64 => from_integer!(i64, to, |x| x),
        DType::U8 => from_integer!(u8, to, |x| x),
        DType::U16 => from_integer!(u16, to, |x| x),
        DType::U32 => from_integer!(u32, to, |x| x),
        DType::U64 => from_integer!(u64, to, |x| x),
        DType::F16 => from_float!(Half, to, scalar),
        DType::F32 => from_float!(f32, to, vector),
        DType::F64 => from_float!(f64, to, vector),
    }
}
