//! Python's numbers and NumPy's scalars, and NumPy 2's rules for mixing them.

use penstock_array::{DType, Kind, f16};

use crate::elementwise::cast;
use crate::error::{ensure, error};
use crate::{Error, Result, Value};

/// The type of a number. Python's own are *weak*: next to a NumPy value of their kind they take its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Num {
    Bool,
    Int,
    Float,
    NumPy(DType),
}

impl Num {
    /// The dtype of an array made from such a number.
    pub fn dtype(self) -> DType {
        match self {
            Num::Bool => DType::Bool,
            Num::Int => DType::I64,
            Num::Float => DType::F64,
            Num::NumPy(dtype) => dtype,
        }
    }

    pub fn is_python(self) -> bool {
        !matches!(self, Num::NumPy(_))
    }

    /// Whether it has `__index__`.
    pub fn is_index(self) -> bool {
        self == Num::Bool || self.dtype().is_integer()
    }

    /// `numpy.result_type`.
    pub fn common(nums: impl IntoIterator<Item = Num>) -> DType {
        let (mut strong, mut weak) = (DType::Bool, DType::Bool);
        for num in nums {
            let side = if num.is_python() { &mut weak } else { &mut strong };
            *side = if *side == DType::Bool { num.dtype() } else { side.promote(num.dtype()) };
        }
        match (strong.kind(), weak) {
            (Kind::Bool, _) | (Kind::Signed | Kind::Unsigned, DType::F64) => weak,
            _ => strong,
        }
    }
}

/// The least and greatest values of an integer dtype.
pub(crate) fn limits(dtype: DType) -> (i128, i128) {
    let bits = 8 * dtype.size();
    if dtype.kind() == Kind::Signed { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
}

/// A number in one word: an integer extended to 64 bits, or the bits of a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub num: Num,
    pub bits: u64,
}

impl Number {
    pub fn int(value: i64) -> Number {
        Number { num: Num::Int, bits: value as u64 }
    }

    pub fn float(value: f64) -> Number {
        Number { num: Num::Float, bits: value.to_bits() }
    }

    /// # Safety
    /// `element` must point to a readable element of `dtype`.
    #[inline]
    pub unsafe fn read(dtype: DType, element: *const u8) -> Number {
        // SAFETY: the caller vouches for `dtype.size()` bytes, and each arm reads that many.
        let bits = unsafe {
            match dtype {
                DType::Bool => u64::from(element.read() != 0),
                DType::I8 => element.cast::<i8>().read() as u64,
                DType::I16 => element.cast::<i16>().read_unaligned() as u64,
                DType::I32 => element.cast::<i32>().read_unaligned() as u64,
                DType::U8 => element.read().into(),
                DType::U16 | DType::F16 => element.cast::<u16>().read_unaligned().into(),
                DType::U32 | DType::F32 => element.cast::<u32>().read_unaligned().into(),
                DType::I64 | DType::U64 | DType::F64 => element.cast::<u64>().read_unaligned(),
            }
        };
        Number { num: Num::NumPy(dtype), bits }
    }

    /// The element that the low bytes of `word` hold.
    #[inline]
    pub fn from_word(dtype: DType, word: u64) -> Number {
        const { assert!(cfg!(target_endian = "little"), "an element is the low end of a word") };
        // SAFETY: no element is larger than a word.
        unsafe { Number::read(dtype, (&raw const word).cast()) }
    }

    /// # Safety
    /// `element` must point to a writable element of this number's dtype.
    #[inline]
    pub unsafe fn write(self, element: *mut u8) {
        // SAFETY: the caller vouches for as many bytes as each arm writes.
        unsafe {
            match self.num.dtype().size() {
                1 => element.write(self.bits as u8),
                2 => element.cast::<u16>().write_unaligned(self.bits as u16),
                4 => element.cast::<u32>().write_unaligned(self.bits as u32),
                _ => element.cast::<u64>().write_unaligned(self.bits),
            }
        }
    }

    #[inline]
    pub fn value(self) -> Value {
        match self.num {
            Num::Bool => Value::Bool(self.bits != 0),
            Num::Int => Value::Int(self.bits as i64),
            Num::Float => Value::Float(f64::from_bits(self.bits)),
            Num::NumPy(dtype) => Value::Scalar(dtype, self.bits),
        }
    }

    /// The value of a bool or an integer.
    pub fn integer(self) -> Option<i128> {
        match self.num.dtype().kind() {
            Kind::Float => None,
            Kind::Signed => Some((self.bits as i64).into()),
            Kind::Bool | Kind::Unsigned => Some(self.bits.into()),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self.num.dtype() {
            DType::F64 => f64::from_bits(self.bits),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F16 => f16::from_bits(self.bits as u16).into(),
            DType::U64 => self.bits as f64,
            _ => self.bits as i64 as f64,
        }
    }

    /// `int(x)`, as far as 128 bits go.
    pub(crate) fn truncate(self) -> Result<i128> {
        if let Some(integer) = self.integer() {
            return Ok(integer);
        }
        let float = self.to_f64();
        ensure!(!float.is_nan(), Value, "cannot convert float NaN to integer");
        ensure!(float.is_finite(), Overflow, "cannot convert float infinity to integer");
        Ok(float as i128)
    }

    /// `int(x)`.
    pub fn to_int(self) -> Result<i64> {
        self.truncate()?.try_into().map_err(|_| Error::int_overflow())
    }

    /// The Python number that `item()` gives.
    pub fn item(self) -> Result<Value> {
        Ok(match self.num.dtype().kind() {
            Kind::Bool => Value::Bool(self.bits != 0),
            Kind::Float => Value::Float(self.to_f64()),
            Kind::Signed | Kind::Unsigned => Value::Int(self.to_int()?),
        })
    }

    /// `astype`, which never fails.
    #[inline]
    pub fn cast(self, dtype: DType) -> Number {
        match self.num.dtype() {
            from if from == dtype => Number { num: Num::NumPy(dtype), ..self },
            from => cast(from, dtype).call(&[self.bits]),
        }
    }

    /// As an operand of a ufunc that works in `dtype`, where a Python int has to fit.
    #[inline]
    pub fn operand(self, dtype: DType) -> Result<Number> {
        match self.num {
            Num::Int if dtype.is_integer() => self.checked(dtype),
            Num::Int => Ok(Number::float(self.to_f64()).cast(dtype)),
            _ => Ok(self.cast(dtype)),
        }
    }

    /// As stored by `array[i] = x`. NumPy checks the range, except from its own scalars to an unsigned dtype.
    pub fn stored(self, dtype: DType) -> Result<Number> {
        match dtype.kind() {
            Kind::Signed => self.checked(dtype),
            Kind::Unsigned if self.num.is_python() => self.checked(dtype),
            _ => self.operand(dtype),
        }
    }

    fn checked(self, dtype: DType) -> Result<Number> {
        let (integer, (least, greatest)) = (self.truncate()?, limits(dtype));
        if integer < least || integer > greatest {
            return Err(error!(Overflow, "Python integer {integer} out of bounds for {dtype}"));
        }
        Ok(Number { num: Num::NumPy(dtype), bits: integer as u64 })
    }
}
