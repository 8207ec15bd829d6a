//! Float arithmetic that Rust spells differently from Python and NumPy.

use std::ops::{Add, Div, Mul, Sub};

pub(crate) trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn magnitude(self) -> Self;

    /// NaN if either is, and the second of two zeros.
    fn greater(self, other: Self) -> Self;

    fn lesser(self, other: Self) -> Self;

    /// Python's `divmod`. A zero divisor gives what NumPy gives.
    fn div_mod(self, divisor: Self) -> (Self, Self);
}

macro_rules! real {
    ($($float:ty),*) => {$(
        impl Real for $float {
            #[inline(always)]
            fn magnitude(self) -> $float {
                self.abs()
            }

            #[inline(always)]
            fn greater(self, other: $float) -> $float {
                if self > other || self.is_nan() { self } else { other }
            }

            #[inline(always)]
            fn lesser(self, other: $float) -> $float {
                if self < other || self.is_nan() { self } else { other }
            }

            fn div_mod(self, divisor: $float) -> ($float, $float) {
                let remainder = self % divisor;
                if divisor == 0.0 {
                    return (self / divisor, remainder);
                }
                let borrows = remainder != 0.0 && (remainder < 0.0) != (divisor < 0.0);
                let quotient = (self - remainder) / divisor - if borrows { 1.0 } else { 0.0 };
                // The quotient is whole but for rounding, which may have left it just short.
                let whole = quotient.floor() + if quotient - quotient.floor() > 0.5 { 1.0 } else { 0.0 };
                (
                    if quotient == 0.0 { quotient.copysign(self / divisor) } else { whole },
                    if borrows { remainder + divisor } else { remainder.copysign(divisor) },
                )
            }
        }
    )*};
}

real!(f32, f64);
