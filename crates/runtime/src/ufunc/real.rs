//! Float arithmetic that Rust spells differently from Python.

pub(crate) trait Real: Sized {
    /// Python's `divmod`. A zero divisor gives what NumPy gives.
    fn div_mod(self, divisor: Self) -> (Self, Self);
}

macro_rules! real {
    ($($float:ty),*) => {$(
        impl Real for $float {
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
