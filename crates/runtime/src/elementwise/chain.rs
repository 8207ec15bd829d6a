//! Runs of simple float arithmetic, kept in vector registers from the first step to the last.
//!
//! Step by step, every result goes through the cache, which takes one store a cycle. Here a stretch of elements is loaded
//! once, and a small interpreter applies each step to all of it. The arithmetic, and so every bit, is the same.

use penstock_array::DType;

use super::Lane;
use super::kernel::LEVEL;
use crate::ufunc::real::Real;

/// What a kernel does, where that is simple enough for a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Simple {
    Add,
    Subtract,
    Multiply,
    Divide,
    Maximum,
    Minimum,
    Square,
    Abs,
}

/// One step of a chain, on the running value and a register.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub op: Simple,
    /// Whether the running value is the second operand.
    pub swapped: bool,
    pub other: u16,
}

/// The longest chain.
pub(super) const LINKS: usize = 32;
/// A chain takes a multiple of this many bytes of each operand.
pub(super) const STRETCH: usize = 1024;

/// `V` is a vector of `N` floats, and `K` of them are in registers at a time.
#[inline(always)]
unsafe fn run<T: Real, V: Copy, const N: usize, const K: usize>(
    bytes: usize,
    first: Lane,
    links: &[(Link, Lane)],
    out: *mut u8,
    period: usize,
) {
    #[inline(always)]
    fn zip<T: Real, V: Copy, const N: usize>(x: V, y: V, formula: impl Fn(T, T) -> T) -> V {
        const { assert!(size_of::<V>() == N * size_of::<T>()) };
        // SAFETY: a vector is an array of floats.
        unsafe {
            let (mut x, y): ([T; N], [T; N]) = (std::mem::transmute_copy(&x), std::mem::transmute_copy(&y));
            for lane in 0..N {
                x[lane] = formula(x[lane], y[lane]);
            }
            std::mem::transmute_copy(&x)
        }
    }

    // SAFETY: the caller vouches for `bytes` of each dense lane, and for a vector's worth of each that has no stride.
    let load = |start: *mut u8, index: usize| unsafe { start.cast::<V>().add(index).read_unaligned() };
    // An array of vectors would live on the stack, so each has a variable of its own.
    macro_rules! in_registers {
        ($($value:ident $index:literal)*) => {
            for offset in (0..bytes).step_by(K * size_of::<V>()) {
                $(let mut $value = load(first.start.wrapping_add(offset), $index % K);)*
                let place = |start: *mut u8| start.wrapping_add(if start == out { offset & (period - 1) } else { offset });
                for (link, lane) in links {
                    macro_rules! apply {
                        ($formula:expr) => {
                            if lane.stride == 0 {
                                let other = load(lane.start, 0);
                                $($value = zip::<T, V, N>($value, other, $formula);)*
                            } else {
                                $($value = zip::<T, V, N>($value, load(place(lane.start), $index % K), $formula);)*
                            }
                        };
                    }
                    match (link.op, link.swapped) {
                        (Simple::Multiply, _) => apply!(|x, y| x * y),
                        (Simple::Add, _) => apply!(|x, y| x + y),
                        (Simple::Subtract, false) => apply!(|x, y| x - y),
                        (Simple::Subtract, true) => apply!(|x, y| y - x),
                        (Simple::Divide, false) => apply!(|x, y| x / y),
                        (Simple::Divide, true) => apply!(|x, y| y / x),
                        (Simple::Maximum, false) => apply!(T::greater),
                        (Simple::Maximum, true) => apply!(|x, y| y.greater(x)),
                        (Simple::Minimum, false) => apply!(T::lesser),
                        (Simple::Minimum, true) => apply!(|x, y| y.lesser(x)),
                        (Simple::Square, _) => { $($value = zip::<T, V, N>($value, $value, |x, y| x * y);)* }
                        (Simple::Abs, _) => { $($value = zip::<T, V, N>($value, $value, |x, _| x.magnitude());)* }
                    }
                }
                $(if $index < K {
                    // SAFETY: as above.
                    unsafe { place(out).cast::<V>().add($index).write_unaligned($value) };
                })*
            }
        };
    }
    in_registers!(a 0 b 1 c 2 d 3 e 4 f 5 g 6 h 7 i 8 j 9 k 10 l 11 m 12 n 13 o 14 p 15);
}

pub(super) type Chain = unsafe fn(usize, Lane, &[(Link, Lane)], *mut u8, usize);

/// The loop for a dtype on this processor, if there is one.
///
/// It takes a multiple of [`STRETCH`] bytes, a dense first operand, and lanes as [`Kernel::run`](super::Kernel::run) does.
/// The output starts again after the last argument's bytes, a power of two, and so does an operand that is the output.
#[cfg(target_arch = "x86_64")]
pub(super) fn chain(dtype: DType) -> Option<Chain> {
    use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
    macro_rules! with {
        ($features:literal, $($parameters:tt)*) => {{
            #[target_feature(enable = $features)]
            unsafe fn this(bytes: usize, first: Lane, links: &[(Link, Lane)], out: *mut u8, period: usize) {
                // SAFETY: the contract is the same.
                unsafe { run::<$($parameters)*>(bytes, first, links, out, period) }
            }
            Some(this as Chain)
        }};
    }
    match (dtype, *LEVEL) {
        (DType::F32, 1) => with!("avx2", f32, __m256, 8, 8),
        (DType::F64, 1) => with!("avx2", f64, __m256d, 4, 8),
        (DType::F32, 2) => with!("avx512f,avx512dq,avx512vl", f32, __m512, 16, 16),
        (DType::F64, 2) => with!("avx512f,avx512dq,avx512vl", f64, __m512d, 8, 16),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn chain(dtype: DType) -> Option<Chain> {
    match (dtype, *LEVEL) {
        (DType::F32, _) => Some(run::<f32, [f32; 4], 4, 16>),
        (DType::F64, _) => Some(run::<f64, [f64; 2], 2, 16>),
        _ => None,
    }
}
