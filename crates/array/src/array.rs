//! A dense, row-major array that nobody writes: a constant in a graph, or one row's value in a column.

use smallvec::SmallVec;

use crate::{Buffer, DType, Element};

pub type Shape = SmallVec<[usize; 4]>;

/// Writes a shape as Python does: `()`, `(3,)`, `(2, 3)`.
pub fn format_shape<T: ToString>(shape: &[T]) -> String {
    let sizes: Vec<String> = shape.iter().map(T::to_string).collect();
    format!("({}{})", sizes.join(", "), if sizes.len() == 1 { "," } else { "" })
}

/// Two arrays are equal when their dtypes, shapes and bits are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    dtype: DType,
    shape: Shape,
    data: Buffer,
}

impl Array {
    /// `data` must hold exactly the shape's elements, aligned for the dtype.
    pub fn new(dtype: DType, shape: &[usize], data: Buffer) -> Array {
        assert_eq!(shape.iter().product::<usize>() * dtype.size(), data.len(), "an array's data fills its shape");
        Array { dtype, shape: Shape::from_slice(shape), data }
    }

    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Array {
        Array::new(T::DTYPE, shape, Buffer::copy_of(values))
    }

    pub fn scalar<T: Element>(value: T) -> Array {
        Array::from_slice(&[], &[value])
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn data(&self) -> &Buffer {
        &self.data
    }

    pub fn into_data(self) -> Buffer {
        self.data
    }

    /// The elements in row-major order. `T` must be the dtype's element type.
    pub fn values<T: Element>(&self) -> &[T] {
        assert_eq!(size_of::<T>(), self.dtype.size(), "the element type matches the dtype");
        bytemuck::cast_slice(&self.data)
    }
}
