//! One number of any dtype, and the rule for whether it fits another.

use std::fmt;

use crate::{Array, BufferMut, DType, Kind, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    /// Appends the number as `dtype`, or returns false if it does not fit. A float type may round, but not overflow.
    #[must_use]
    pub fn write(self, dtype: DType, out: &mut BufferMut) -> bool {
        if dtype.is_float() {
            let value = self.as_f64();
            let fits = |rounded: f64| rounded.is_finite() == value.is_finite();
            match dtype {
                DType::F16 if fits(f16::from_f64(value).to_f64()) => out.push(f16::from_f64(value)),
                DType::F32 if fits(f64::from(value as f32)) => out.push(value as f32),
                DType::F64 => out.push(value),
                _ => return false,
            }
            return true;
        }
        let value = match self {
            Number::Int(value) => value,
            Number::Float(value) if value.fract() == 0.0 => value as i128,
            Number::Float(_) => return false,
        };
        let fits = dtype.integer_range().contains(&value);
        if fits {
            out.extend_from_slice(&value.to_le_bytes()[..dtype.size()]);
        }
        fits
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    fn read(dtype: DType, bytes: &[u8]) -> Number {
        match dtype {
            DType::F16 => Number::Float(bytemuck::pod_read_unaligned::<f16>(bytes).to_f64()),
            DType::F32 => Number::Float(bytemuck::pod_read_unaligned::<f32>(bytes).into()),
            DType::F64 => Number::Float(bytemuck::pod_read_unaligned(bytes)),
            _ => {
                let negative = dtype.kind() == Kind::Signed && bytes[bytes.len() - 1] >= 0x80;
                let mut wide = [if negative { 0xff } else { 0 }; 16];
                wide[..bytes.len()].copy_from_slice(bytes);
                Number::Int(i128::from_le_bytes(wide))
            }
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Int(value) => write!(f, "{value}"),
            Number::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl DType {
    /// The values of an integer or bool dtype.
    pub fn integer_range(self) -> std::ops::RangeInclusive<i128> {
        let count = 1 << (8 * self.size());
        match self.kind() {
            Kind::Bool => 0..=1,
            Kind::Unsigned => 0..=count - 1,
            Kind::Signed | Kind::Float => -count / 2..=count / 2 - 1,
        }
    }
}

impl Array {
    /// The elements, whatever their dtype. For options and messages: it is too slow for bulk data.
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> {
        self.data().chunks_exact(self.dtype().size()).map(|bytes| Number::read(self.dtype(), bytes))
    }

    /// The same values as `dtype`, or the first that does not fit.
    pub fn convert(&self, dtype: DType) -> Result<Array, Number> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        let mut data = BufferMut::with_capacity(self.numbers().len() * dtype.size());
        match self.numbers().find(|number| !number.write(dtype, &mut data)) {
            Some(misfit) => Err(misfit),
            None => Ok(Array::new(dtype, self.shape(), data.freeze())),
        }
    }
}
