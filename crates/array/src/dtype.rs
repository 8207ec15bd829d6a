//! The numeric element types, under NumPy's names.

use std::fmt;

use half::f16;

/// The family that a dtype belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
}

/// A Rust type that stores one element of a dtype. Bools are stored as `u8`.
pub trait Element: bytemuck::Pod + Send + Sync {
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $kind:ident $size:literal $(as $element:ty)?,)*) => {
        /// A numeric element type, in native byte order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum DType { $($variant),* }

        impl DType {
            /// Every dtype, in the order of its discriminant.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name),* }
            }

            #[inline]
            pub const fn kind(self) -> Kind {
                match self { $(DType::$variant => Kind::$kind),* }
            }

            /// Bytes in one element.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(DType::$variant => $size),* }
            }
        }

        $($(impl Element for $element { const DTYPE: DType = DType::$variant; })?)*
    };
}

dtypes! {
    Bool "bool" Bool 1,
    I8 "int8" Signed 1 as i8,
    I16 "int16" Signed 2 as i16,
    I32 "int32" Signed 4 as i32,
    I64 "int64" Signed 8 as i64,
    U8 "uint8" Unsigned 1 as u8,
    U16 "uint16" Unsigned 2 as u16,
    U32 "uint32" Unsigned 4 as u32,
    U64 "uint64" Unsigned 8 as u64,
    F16 "float16" Float 2 as f16,
    F32 "float32" Float 4 as f32,
    F64 "float64" Float 8 as f64,
}

impl DType {
    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    pub fn from_kind(kind: Kind, size: usize) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.kind() == kind && dtype.size() == size)
    }

    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// The narrowest dtype that NumPy gives to a mix of the two: `numpy.promote_types`.
    pub fn promote(self, other: DType) -> DType {
        let of = |kind, size| DType::from_kind(kind, size).unwrap_or(DType::F64);
        match (self.kind(), other.kind()) {
            (a, b) if a == b => of(a, self.size().max(other.size())),
            (_, Kind::Bool) => self,
            // A signed or float type holds an integer type of half its size.
            (Kind::Float, _) | (Kind::Signed, Kind::Unsigned) => of(self.kind(), self.size().max(2 * other.size())),
            _ => other.promote(self),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Evaluates `$body` with `$T` naming the [`Element`] type of `$dtype`.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@arms $dtype, $T, $body, Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16,
            U32 u32, U64 u64, F16 $crate::f16, F32 f32, F64 f64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $element:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => { type $T = $element; $body })*
        }
    };
}
