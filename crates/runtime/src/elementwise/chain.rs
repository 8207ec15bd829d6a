//! Runs of simple float arithmetic, kept in vector registers from the first step to the last.
//!
//! Step by step, every result goes through the cache, which takes one store a cycle. Here a stretch of elements is loaded
//! once, and a small interpreter applies each step to all of it. The arithmetic, and so every bit, is the same.

use std::ops::{Add, Div, Mul, Sub};

use penstock_array::DType;

use super::Lane;
use super::kernel::LEVEL;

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

trait Float: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {}

impl Float for f32 {}
impl Float for f64 {}

/// `V` is a vector of `N` floats, and `K` of them are in registers at a time.
#[inline(always)]
unsafe fn run<T: Float, V: Copy, const N: usize, const K: usize>(
    bytes: usize,
    first: Lane,
    links: &[(Link, Lane)],
    out: *mut u8,
) {
    #[inline(always)]
    fn zip<T: Float, V: Copy, const N: usize>(x: V, y: V, formula: impl Fn(T, T) -> T) -> V {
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
    for offset in (0..bytes).step_by(K * size_of::<V>()) {
        let mut values: [V; K] = std::array::from_fn(|index| load(first.start.wrapping_add(offset), index));
        for (link, lane) in links {
            macro_rules! apply {
                ($formula:expr) => {
                    if lane.stride == 0 {
                        let other = load(lane.start, 0);
                        values = std::array::from_fn(|index| zip::<T, V, N>(values[index], other, $formula));
                    } else {
                        let start = lane.start.wrapping_add(offset);
                        values =
                            std::array::from_fn(|index| zip::<T, V, N>(values[index], load(start, index), $formula));
                    }
                };
            }
            #[allow(clippy::eq_op)]
            match (link.op, link.swapped) {
                (Simple::Multiply, _) => apply!(|x, y| x * y),
                (Simple::Add, _) => apply!(|x, y| x + y),
                (Simple::Subtract, false) => apply!(|x, y| x - y),
                (Simple::Subtract, true) => apply!(|x, y| y - x),
                (Simple::Divide, false) => apply!(|x, y| x / y),
                (Simple::Divide, true) => apply!(|x, y| y / x),
                (Simple::Maximum, _) => apply!(|x, y| if x > y || x != x { x } else { y }),
                (Simple::Minimum, _) => apply!(|x, y| if x < y || x != x { x } else { y }),
                (Simple::Square, _) => {
                    values = std::array::from_fn(|index| zip::<T, V, N>(values[index], values[index], |x, y| x * y))
                }
            }
        }
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: as above.
            unsafe { out.add(offset).cast::<V>().add(index).write_unaligned(value) };
        }
    }
}

pub(super) type Chain = unsafe fn(usize, Lane, &[(Link, Lane)], *mut u8);

/// The loop for a dtype on this processor, if there is one.
///
/// It takes a multiple of [`STRETCH`] bytes, a dense first operand, and lanes as [`Kernel::run`](super::Kernel::run) does.
#[cfg(target_arch = "x86_64")]
pub(super) fn chain(dtype: DType) -> Option<Chain> {
    use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
    macro_rules! with {
        ($features:literal, $($parameters:tt)*) => {{
            #[target_feature(enable = $features)]
            unsafe fn this(bytes: usize, first: Lane, links: &[(Link, Lane)], out: *mut u8) {
                // SAFETY: the contract is the same.
                unsafe { run::<$($parameters)*>(bytes, first, links, out) }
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
