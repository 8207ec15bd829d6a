//! TFRecord framing. A record is its length (8 bytes), a checksum of the length (4), the data, and a checksum of the
//! data (4), all little-endian. Both checksums are masked CRC-32C.
//!
//! [`Reader`] checks lengths as it finds records, and [`Loader`] checks the data when a record is used, so records that
//! are skipped or belong to another shard cost very little.

mod loader;
mod reader;

use std::path::PathBuf;

use penstock_array::Buffer;

pub use loader::Loader;
pub use reader::{Cursor, Reader, recognise};

use crate::Place;

/// Protocol buffers end at 2 GiB.
pub const LARGEST_RECORD: u64 = (1 << 31) - 1;
const HEADER: usize = 12;
const FOOTER: usize = 4;

/// Where one record is. Its bytes are in its [`Block`], or still on disk.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// An index into the source's list of files.
    pub file: u32,
    /// The length of the data.
    pub len: u32,
    pub cursor: Cursor,
    /// Where the data starts in the block, or `ON_DISK`.
    start: usize,
}

const ON_DISK: usize = usize::MAX;

impl Record {
    /// A record of an uncompressed file, to be read when it is used.
    pub fn on_disk(file: u32, cursor: Cursor, len: u32) -> Record {
        Record { file, len, cursor, start: ON_DISK }
    }

    /// The record between two neighbouring offsets of an uncompressed file.
    pub fn between(file: u32, cursor: Cursor, next_offset: u64) -> Record {
        Record::on_disk(file, cursor, (next_offset - cursor.offset) as u32 - (HEADER + FOOTER) as u32)
    }

    /// Where the record after this one starts.
    pub fn next(&self) -> Cursor {
        let size = u64::from(self.len) + (HEADER + FOOTER) as u64;
        Cursor { record: self.cursor.record + 1, offset: self.cursor.offset + size }
    }

    pub fn place(&self, paths: &[PathBuf]) -> Place {
        Place { path: paths[self.file as usize].clone(), record: self.cursor.record, offset: self.cursor.offset }
    }
}

/// Records, and the bytes of those that have been read.
#[derive(Debug)]
pub struct Block {
    data: Buffer,
    records: Vec<Record>,
}

impl Block {
    /// `records` must all be on disk.
    pub fn on_disk(records: Vec<Record>) -> Block {
        Block { data: Buffer::copy_of::<u8>(&[]), records }
    }

    /// Copies records out of other blocks, so that those can be freed.
    pub fn gather<'a>(picks: impl Iterator<Item = (&'a Block, usize)> + Clone) -> Block {
        let size: usize = picks.clone().filter_map(|(block, row)| block.bytes_of(row)).map(<[u8]>::len).sum();
        // Rounded up, so that it is often the size of a block that was read, and recycled with those.
        let mut data = penstock_array::BufferMut::with_capacity(size.next_power_of_two());
        let mut copy = |(block, row): (&Block, usize)| match block.bytes_of(row) {
            Some(bytes) => {
                data.extend_from_slice(bytes);
                Record { start: data.len() - bytes.len(), ..block.records[row] }
            }
            None => block.records[row],
        };
        let records = picks.map(&mut copy).collect();
        Block { data: data.freeze(), records }
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The memory that the block takes.
    pub fn bytes(&self) -> usize {
        self.data.len() + size_of_val(self.records.as_slice())
    }

    /// The data and its checksum, unless the record is on disk.
    #[inline]
    fn bytes_of(&self, row: usize) -> Option<&[u8]> {
        let record = &self.records[row];
        (record.start != ON_DISK).then(|| &self.data[record.start..][..record.len as usize + FOOTER])
    }
}

#[inline]
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length in a header whose checksum is right.
#[inline]
fn checked_length(header: &[u8; HEADER]) -> Option<u64> {
    let (length, expected) = header.split_first_chunk().expect("a header starts with a length");
    (checksum(length) == expected).then(|| u64::from_le_bytes(*length))
}

/// Appends `data` to `out` as one record.
pub fn write_record(data: &[u8], out: &mut Vec<u8>) {
    let length = (data.len() as u64).to_le_bytes();
    for part in [&length[..], &checksum(&length), data, &checksum(data)] {
        out.extend_from_slice(part);
    }
}
