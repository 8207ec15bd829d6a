//! Finds the records of one file, a block at a time.
//!
//! Large records of an uncompressed file are stepped over, not read: whoever uses one reads it then, so a shuffle of
//! them holds almost no memory. A memory map would turn a file that shrinks into SIGBUS, so none is used.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use penstock_array::BufferMut;

use super::{Block, FOOTER, HEADER, LARGEST_RECORD, Record, checked_length};
use crate::{Compression, DataError, Place};

/// Small enough to stay in a core's cache between the read and the scan.
const BLOCK_BYTES: usize = 256 << 10;
/// From this size on, a system call for each record costs less than a second trip through memory.
const LARGE_RECORD: usize = 32 << 10;
const MOST_LARGE_RECORDS: usize = 64;

/// The start of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub record: u64,
    /// In bytes after any decompression.
    pub offset: u64,
}

enum Input {
    Plain { file: File, size: u64, offset: u64 },
    Compressed { file: Arc<File>, stream: Box<dyn Read + Send> },
}

pub struct Reader {
    path: PathBuf,
    file: u32,
    input: Input,
    compression: Compression,
    cursor: Cursor,
    /// What has been read beyond the cursor.
    rest: Vec<u8>,
    /// How much to read at once. It drops after a large record, as the next one is likely to be large too.
    stride: usize,
    /// An error that waits until the records before it have been returned.
    failure: Option<io::Error>,
}

/// How a TFRecord file is compressed. A valid record header wins, because a length can look like a gzip header.
pub fn recognise(path: &Path) -> Result<Compression, DataError> {
    File::open(path).and_then(|file| recognise_file(&file)).map_err(|error| unreadable(&error).in_file(path))
}

fn recognise_file(file: &File) -> io::Result<Compression> {
    let mut start = [0; HEADER];
    file.read_at(&mut start, 0)?;
    Ok(if checked_length(&start).is_some() { Compression::None } else { Compression::recognise(&start) })
}

pub(super) fn unreadable(error: &io::Error) -> DataError {
    DataError::new(format!("cannot read the file: {error}"))
}

impl Reader {
    /// Opens `path` at `cursor`. Its records are numbered as belonging to `file`.
    pub fn open(path: &Path, file: u32, compression: Option<Compression>, cursor: Cursor) -> Result<Reader, DataError> {
        let open = || {
            let handle = File::open(path)?;
            let size = handle.metadata()?.len();
            let compression = match compression {
                _ if size == 0 => Compression::None,
                Some(compression) => compression,
                None => recognise_file(&handle)?,
            };
            if compression == Compression::None {
                return Ok((Input::Plain { file: handle, size, offset: cursor.offset }, compression));
            }
            let handle = Arc::new(handle);
            let mut stream =
                compression.decompress(BufReader::with_capacity(BLOCK_BYTES.min(size as usize), handle.clone()));
            if io::copy(&mut stream.by_ref().take(cursor.offset), &mut io::sink())? < cursor.offset {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok((Input::Compressed { file: handle, stream }, compression))
        };
        let (input, compression) = open().map_err(|error| unreadable(&error).in_file(path))?;
        Ok(Reader {
            path: path.into(),
            file,
            input,
            compression,
            cursor,
            rest: Vec::new(),
            stride: BLOCK_BYTES,
            failure: None,
        })
    }

    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// How much of the file as it is stored has been read.
    pub fn file_offset(&self) -> u64 {
        match &self.input {
            Input::Plain { offset, .. } => *offset,
            Input::Compressed { file, .. } => (&**file).stream_position().unwrap_or(0),
        }
    }

    /// The next records, or `None` at the end. The records before a fault are returned before the fault is.
    pub fn next_block(&mut self) -> Result<Option<Block>, DataError> {
        let mut data = BufferMut::with_capacity(self.rest.len() + self.next_read(self.rest.len()));
        data.extend_from_slice(&self.rest);
        let (mut records, mut used) = (Vec::new(), 0);
        let outcome = self.scan(&mut data, &mut used, &mut records);
        self.rest.clear();
        self.rest.extend_from_slice(&data[used..]);
        if records.is_empty() {
            let place = Place { path: self.path.clone(), record: self.cursor.record, offset: self.cursor.offset };
            return outcome.map(|()| None).map_err(|error| error.at(place));
        }
        Ok(Some(Block { data: data.freeze(), records }))
    }

    /// Adds records until the block is full, the file ends or a fault is met. The next call meets that fault again.
    fn scan(&mut self, data: &mut BufferMut, used: &mut usize, records: &mut Vec<Record>) -> Result<(), DataError> {
        let mut large = 0;
        loop {
            let mut needed = HEADER;
            if let Some(header) = data[*used..].first_chunk() {
                let len = self.length_in(header)?;
                needed = HEADER + len as usize + FOOTER;
                let record = Record { file: self.file, len, cursor: self.cursor, start: *used + HEADER };
                let unread = (*used + needed).saturating_sub(data.len());
                if unread == 0 {
                    *used += needed;
                    self.cursor = record.next();
                    records.push(record);
                    continue;
                }
                if unread > self.input.left() {
                    return Err(truncated(needed, (data.len() - *used).saturating_add(self.input.left())));
                }
                if needed >= LARGE_RECORD && self.input.step_over(unread) {
                    data.truncate(*used);
                    (self.cursor, self.stride) = (record.next(), 0);
                    records.push(Record::on_disk(record.file, record.cursor, len));
                    large += 1;
                    continue;
                }
            }
            if !records.is_empty() && (data.len() >= BLOCK_BYTES || large >= MOST_LARGE_RECORDS) {
                return Ok(());
            }
            let have = data.len() - *used;
            // A compressed stream may claim any length, so memory grows only as fast as data arrives.
            let wanted = (needed - have).min(BLOCK_BYTES.max(have)).max(self.next_read(data.len()));
            self.stride = (4 * self.stride).clamp(HEADER, BLOCK_BYTES);
            if self.fill(data, wanted) == 0 {
                return match &self.failure {
                    Some(error) => Err(self.explain(error)),
                    None if have == 0 => Ok(()),
                    None if have < HEADER => Err(truncated_header(have)),
                    None => Err(truncated(needed, have)),
                };
            }
        }
    }

    /// What to read into a block that has `filled` bytes, when no record asks for more.
    fn next_read(&self, filled: usize) -> usize {
        self.stride.min(self.input.left()).min(BLOCK_BYTES.saturating_sub(filled))
    }

    fn length_in(&self, header: &[u8; HEADER]) -> Result<u32, DataError> {
        match checked_length(header) {
            Some(len) if len <= LARGEST_RECORD => Ok(len as u32),
            Some(len) => Err(DataError::new(format!("the record's length is {len} bytes, past the limit of 2 GiB"))),
            None if self.cursor.offset == 0 => {
                Err(DataError::new("the checksum of the first record's length is wrong")
                    .help("this is not a TFRecord file, or its start is damaged"))
            }
            None => {
                Err(DataError::new("the checksum of the record's length is wrong, so no later record can be found"))
            }
        }
    }

    /// Appends up to `wanted` bytes, and returns how many came.
    fn fill(&mut self, data: &mut BufferMut, wanted: usize) -> usize {
        let start = data.len();
        while data.len() < start + wanted && self.failure.is_none() {
            match self.input.append(data, start + wanted - data.len()) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.failure = Some(error),
            }
        }
        data.len() - start
    }

    fn explain(&self, error: &io::Error) -> DataError {
        let name = self.compression.name();
        match error.kind() {
            _ if self.compression == Compression::None => unreadable(error),
            io::ErrorKind::UnexpectedEof => {
                DataError::new(format!("the file is truncated: its {name} stream ends early"))
            }
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                DataError::new(format!("the file is damaged, or is not {name}: {error}"))
            }
            _ => unreadable(error),
        }
    }
}

fn truncated(needed: usize, have: usize) -> DataError {
    DataError::new(format!("the file is truncated: the record needs {needed} bytes and {have} are left"))
}

fn truncated_header(have: usize) -> DataError {
    DataError::new(format!("the file is truncated: a record's header needs {HEADER} bytes and {have} are left"))
}

impl Input {
    /// The most bytes that may still come.
    fn left(&self) -> usize {
        match self {
            Input::Plain { size, offset, .. } => size.saturating_sub(*offset) as usize,
            Input::Compressed { .. } => usize::MAX,
        }
    }

    /// Appends what one read gives, which is at most `most` bytes.
    fn append(&mut self, data: &mut BufferMut, most: usize) -> io::Result<usize> {
        match self {
            // Not `read_at`, which would need the buffer zeroed first.
            // SAFETY: the call writes at most `most` bytes into the room reserved for them, and says how many.
            Input::Plain { file, offset, .. } => unsafe {
                let count = libc::pread(
                    file.as_raw_fd(),
                    data.spare(most).as_mut_ptr().cast(),
                    most.min(1 << 30),
                    *offset as libc::off_t,
                );
                let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
                data.advance(count);
                *offset += count as u64;
                Ok(count)
            },
            Input::Compressed { stream, .. } => {
                let start = data.len();
                data.extend_repeated(&[0], most.min(BLOCK_BYTES));
                let count = stream.read(&mut data[start..]);
                data.truncate(start + count.as_ref().unwrap_or(&0));
                count
            }
        }
    }

    /// Moves on by `bytes` if that is possible without reading them.
    fn step_over(&mut self, bytes: usize) -> bool {
        let Input::Plain { file, offset, .. } = self else { return false };
        will_need(file, *offset, bytes + HEADER);
        *offset += bytes as u64;
        true
    }
}

/// Keeps the disk reading in order, although the records will be asked for later and out of order.
#[cfg(target_os = "linux")]
fn will_need(file: &File, offset: u64, bytes: usize) {
    // SAFETY: the call only gives advice about an open file.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), offset as i64, bytes as i64, libc::POSIX_FADV_WILLNEED) };
}

#[cfg(not(target_os = "linux"))]
fn will_need(_: &File, _: u64, _: usize) {}
