//! The offset of every record, for reading uncompressed files in any order. It takes 8 bytes a row.

use std::sync::Arc;
use std::time::SystemTime;

use penstock_formats::tfrecord::{Block, Cursor, Record};
use penstock_formats::{Compression, DataError};

use super::{Files, TFRecord, ending_its_file, warn_of_limit};
use crate::data::{Body, Rows, Run};
use crate::exec::{Context, Indexed, Stop, lock, running_totals};
use crate::{Dataset, Error, OnError, Result};

pub struct Index {
    /// The files that were indexed, with their sizes and dates, which show whether that must be done again.
    stamps: Vec<(u32, Option<(u64, SystemTime)>)>,
    files: Vec<FileIndex>,
    ends: Vec<u64>,
}

struct FileIndex {
    /// One more than there are records.
    offsets: Vec<u64>,
    /// What stopped the scan. It counts as one more row, so that it is met in its turn.
    fault: Option<Error>,
}

fn scan(files: &Files, file: u32) -> Result<FileIndex> {
    let mut reader = files.open(file, Cursor::default())?;
    if reader.compression() != Compression::None {
        let error = DataError::new(format!("a {} file cannot be read by position", reader.compression().name()));
        return Err(error.in_file(&files.paths[file as usize]).help("give shuffle a buffer_size").into());
    }
    let mut offsets = vec![0];
    loop {
        match reader.next_block() {
            Ok(Some(block)) => offsets.extend(block.records().iter().map(|record| record.next().offset)),
            end => return Ok(FileIndex { offsets, fault: end.err().map(|error| ending_its_file(error.into())) }),
        }
    }
}

fn build(source: &TFRecord, cx: &Context) -> Result<Arc<Index>> {
    let stamp = |file: u32| {
        source.files.paths[file as usize].metadata().and_then(|data| Ok((data.len(), data.modified()?))).ok()
    };
    let stamps: Vec<_> = source.own_files().into_iter().map(|file| (file, stamp(file))).collect();
    if let Some(index) = lock(&source.files.index).clone().filter(|index| index.stamps == stamps) {
        return Ok(index);
    }
    let spawn = |&(file, _): &(u32, _)| {
        let files = source.files.clone();
        cx.session.spawn(cx.session.pool(), move || scan(&files, file))
    };
    let mut files = Vec::new();
    for task in stamps.iter().map(spawn).collect::<Vec<_>>() {
        match cx.session.block_on(|| task.poll()) {
            Ok(scanned) => files.push(scanned?),
            Err(Stop::Raise(error)) => return Err(error),
            Err(_) => unreachable!("waiting for a task ends only in its result or an interruption"),
        }
    }
    let ends = running_totals(files.iter().map(|file| file.offsets.len() as u64 - u64::from(file.fault.is_none())));
    Ok(lock(&source.files.index).insert(Arc::new(Index { stamps, files, ends })).clone())
}

pub fn indexed(source: &TFRecord, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
    let index = build(source, cx)?;
    let total = index.ends.last().copied().unwrap_or(0);
    let rows = total.min(source.limit.unwrap_or(total));
    if rows < total {
        warn_of_limit(node, rows);
    }
    Ok(Arc::new(Records { index, rows, on_error: source.on_error }))
}

struct Records {
    index: Arc<Index>,
    rows: u64,
    on_error: OnError,
}

impl Indexed for Records {
    fn rows(&self) -> u64 {
        self.rows
    }

    fn get(&self, indexes: &[u64]) -> Result<Rows> {
        let (mut rows, mut records) = (Rows::default(), Vec::with_capacity(indexes.len()));
        let block = |records: &mut Vec<Record>| Run::new(Body::Records(Block::on_disk(std::mem::take(records))));
        for index in indexes.iter().map(|index| index % self.rows) {
            let place = self.index.ends.partition_point(|end| *end <= index);
            let (FileIndex { offsets, fault }, file) = (&self.index.files[place], self.index.stamps[place].0);
            let record = index - place.checked_sub(1).map_or(0, |before| self.index.ends[before]);
            if let [offset, next, ..] = offsets[record as usize..] {
                records.push(Record::between(file, Cursor { record, offset }, next));
            } else {
                rows.push(block(&mut records));
                rows.push_fault(self.on_error.fault(fault.clone().expect("only a fault lies past the last record")));
            }
        }
        rows.push(block(&mut records));
        Ok(rows)
    }
}
