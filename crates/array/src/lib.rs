//! The data that every other crate moves: dtypes, aligned buffers, arrays and columns of rows.

mod array;
mod buffer;
mod dtype;
mod pool;

pub use array::{Array, Shape, format_shape};
pub use buffer::{Buffer, BufferMut};
pub use dtype::{DType, Element, Kind};
pub use half::f16;
pub use pool::release_idle_memory;
