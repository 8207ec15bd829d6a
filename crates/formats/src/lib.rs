//! File formats: bytes to columns, and columns back to bytes.

mod compression;
mod error;
pub mod example;
mod files;
pub mod inspect;
mod progress;
pub mod tfrecord;

pub use compression::{Compression, Compressor};
pub use error::{DataError, Place};
pub use files::{Checksum, find_files, fingerprint_files};
pub use progress::{Progress, progress_bar};
