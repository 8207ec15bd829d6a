//! TFRecord files. `TFRecord` yields records as they are, and `Parse` turns them into columns once their order is settled.

mod index;
mod parse;
mod reading;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use penstock_formats::example::Schema;
use penstock_formats::tfrecord::{Cursor, Reader, recognise};
use penstock_formats::{Checksum, Compression, DataError, find_files, fingerprint_files};

pub(crate) use parse::{PARSE, Parse};

use super::Selection;
use crate::error::ensure;
use crate::exec::{Context, Indexed, Lazy};
use crate::plan::{Facts, Length, Shared, Stage, Steps, choices, stage};
use crate::{Dataset, Error, Names, OnError, Result};

/// The default shuffle holds 10,000 rows, or as many as fit in 256 MiB if all are the size of the first, but at least 16.
const SHUFFLE_ROWS: std::ops::RangeInclusive<usize> = 16..=10_000;
const SHUFFLE_BYTES: usize = 256 << 20;

choices! {
    pub enum FileOrder {
        Sequential = "sequential",
        /// The files in a new order in each pass.
        Permuted = "permuted",
        /// Permuted, with up to 16 files taking turns row by row.
        Interleaved = "interleaved",
    }
}

#[derive(Clone, Default)]
pub struct TfRecordOptions {
    /// `None` takes the columns from the first record.
    pub schema: Option<Schema>,
    pub columns: Option<Names>,
    /// `Interleaved` is followed by a buffer shuffle.
    pub order: FileOrder,
    /// `None` recognises each file's by its first bytes.
    pub compression: Option<Compression>,
    pub on_error: OnError,
}

pub(crate) struct Files {
    paths: Arc<[PathBuf]>,
    compression: Option<Compression>,
    index: Mutex<Option<Arc<index::Index>>>,
}

impl Files {
    fn open(&self, file: u32, cursor: Cursor) -> Result<Reader, DataError> {
        Reader::open(&self.paths[file as usize], file, self.compression, cursor)
    }

    /// Judged by the first file. Any other that is compressed is refused when the files are indexed.
    fn are_compressed(&self) -> bool {
        self.compression
            .or_else(|| recognise(&self.paths[0]).ok())
            .is_some_and(|compression| compression != Compression::None)
    }
}

stage! {
    TF_RECORD: struct TFRecord(exactly 0) {
        files: Shared<Files>,
        order: FileOrder,
        compressed: bool,
        /// Every `num_shards`th file is read, starting from `shard_id`.
        num_shards: Option<u64>,
        shard_id: Option<u64>,
        /// The schema's `numRows`.
        limit: Option<u64>,
        on_error: OnError,
    }
}

impl Dataset {
    /// `patterns` are paths or globs. The order of `options` takes the place of the shuffle in `selection`.
    pub fn tf_records(patterns: &[PathBuf], options: TfRecordOptions, selection: &Selection) -> Result<Dataset> {
        let TfRecordOptions { schema, columns, order, compression, on_error } = options;
        let paths = find_files(patterns).map_err(Error::Value)?.into();
        let files = Shared::new("files", Arc::new(Files { paths, compression, index: Mutex::default() }));
        let (limit, compressed) = (schema.as_ref().and_then(|schema| schema.num_rows), files.are_compressed());
        let (parse, first_len) = Parse::new(&files, schema, columns, on_error)?;
        let records = TFRecord { files, order, compressed, num_shards: None, shard_id: None, limit, on_error };
        let buffer = (SHUFFLE_BYTES / first_len.max(1)).clamp(*SHUFFLE_ROWS.start(), *SHUFFLE_ROWS.end());
        selection
            .of_stream(Dataset::new(records, vec![])?, (order == FileOrder::Interleaved).then_some(buffer))?
            .then(parse)
    }
}

impl TFRecord {
    /// Uncompressed files, read in order.
    pub fn plain(paths: Arc<[PathBuf]>) -> TFRecord {
        let files = Shared::new(
            "files",
            Arc::new(Files { paths, compression: Some(Compression::None), index: Mutex::default() }),
        );
        let (order, compressed, num_shards, shard_id, limit, on_error) = Default::default();
        TFRecord { files, order, compressed, num_shards, shard_id, limit, on_error }
    }

    pub fn reads(&self, paths: &[PathBuf]) -> bool {
        *self.files.paths == *paths
    }

    /// The indexes of the files that are read.
    fn own_files(&self) -> Vec<u32> {
        (0..self.files.paths.len() as u32)
            .skip(self.shard_id.unwrap_or(0) as usize)
            .step_by(self.num_shards.unwrap_or(1).max(1) as usize)
            .collect()
    }

    pub fn dealt(&self, num_shards: u64, shard_id: u64) -> Result<TFRecord> {
        let files = self.own_files().len();
        ensure!(
            files as u64 >= num_shards,
            "{files} files cannot be dealt out to {num_shards} shards; shard by row instead"
        );
        let (outer, first) = (self.num_shards.unwrap_or(1), self.shard_id.unwrap_or(0));
        Ok(TFRecord { num_shards: Some(outer * num_shards), shard_id: Some(first + outer * shard_id), ..self.clone() })
    }
}

/// A fault in the framing counts as one row, but stands for however many came after it.
fn ending_its_file(error: Error) -> Error {
    let Error::Data(error) = error else { return error };
    DataError { message: format!("{}; all that follows in this file is lost", error.message), ..(*error).clone() }
        .into()
}

fn warn_of_limit(node: &Dataset, limit: u64) {
    node.notes().warn_once(|| {
        format!("the schema's numRows is {limit}, which hides the rest of the rows; remove it to read them all")
    });
}

impl Stage for TFRecord {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        let shuffled = self.order != FileOrder::Sequential;
        (facts.varies, facts.shuffled, facts.holes) = (shuffled, shuffled, self.on_error == OnError::Skip);
        facts.unindexable =
            self.compressed.then_some("compressed files, such as gzip").or(shuffled.then_some("a shuffle of files"));
        if self.num_shards.is_some_and(|shards| shards > 1) {
            (facts.sharded, facts.steps) = (true, Steps::Uneven("shard(by=\"file\")"));
        }
    }

    fn length(&self, _: &[Length], _: &[Dataset]) -> Length {
        Length::Unknown
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        reading::open(self, cx, node)
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        index::indexed(self, cx, node)
    }

    fn digest(&self, checksum: &mut Checksum) {
        let modified = |path: &PathBuf| path.metadata().and_then(|data| data.modified()).ok();
        self.files.paths.iter().for_each(|path| checksum.text(&format!("{:?}", modified(path))));
    }

    fn fingerprint(&self) -> Option<String> {
        Some(fingerprint_files(&self.files.paths))
    }
}
