//! Writes one epoch to TFRecord files. They get their names only when all are complete, so a failed or killed save
//! leaves nothing that looks whole.

use std::fs::{File, Permissions};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use penstock_array::{Buffer, Column, Value};
use penstock_formats::example::encode;
use penstock_formats::tfrecord::write_record;
use penstock_formats::{Compressor, Progress, progress_bar};
use tempfile::{NamedTempFile, TempPath};

use crate::data::{Names, Rows, Table};
use crate::error::ensure;
use crate::exec::{Context, Cost, Lazy, Positions};
use crate::host::{host, unlocked};
use crate::plan::{Stage, stage};
use crate::{Dataset, Epochs, Error, Result, RowIterator};

/// The most that is gathered between writes, each of which lets other threads of the host run.
const WRITE_BYTES: usize = 1 << 20;

stage! {
    /// Replaces the columns by one that holds each row as a framed record.
    ENCODE: struct Encode(exactly 1) {}
}

impl Stage for Encode {
    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        let work = |rows: Rows, _: Positions<'_>| Ok(rows.map_tables(|table| encode_table(&table)));
        Ok(cx.open_lazy(node.input())?.then(node, Cost::Compute, Arc::new(work)))
    }
}

fn encode_table(table: &Table) -> Result<Table> {
    let (mut scratch, mut example, mut framed, mut ends) = (Vec::new(), Vec::new(), Vec::new(), vec![0]);
    for row in 0..table.rows {
        encode(table.names.iter().map(String::as_str).zip(table.values(row)), &mut scratch, &mut example)?;
        write_record(&example, &mut framed);
        ends.push(framed.len());
    }
    let framed = Buffer::copy_of(&framed);
    let records = ends.windows(2).map(|span| Value::Bytes(framed.slice(span[0]..span[1]))).collect();
    Ok(Table::new(Names::from(["record".to_owned()]), vec![Column::Values(records)], table.rows))
}

impl Dataset {
    /// Returns the files. Several are named as in `train-00000-of-00004.tfrecord`, and hold the rows in order. A name
    /// that ends in `.gz` is compressed.
    pub fn save(&self, path: &Path, num_files: usize) -> Result<Vec<PathBuf>> {
        ensure!((1..100_000).contains(&num_files), "num_files must be from 1 to 99999, not {num_files}");
        ensure!(
            self.length() != crate::plan::Length::Endless,
            "an endless dataset cannot be saved; take some of its rows first"
        );
        let paths = part_names(path, num_files)?;
        let named =
            |error: io::Error| Error::from(io::Error::new(error.kind(), format!("cannot write {path:?}: {error}")));
        let known = self.known_len().ok();
        // Without a length there is no telling where to cut, so the records wait in a file that has no name.
        let mut spool = (known.is_none() && num_files > 1)
            .then(|| tempfile::tempfile_in(folder_of(path)))
            .transpose()
            .map_err(named)?;
        let mut parts = Parts::new(&paths, known.unwrap_or(0)).map_err(named)?;

        let bar = progress_bar(Progress::Rows(known));
        let mut iterator = RowIterator::new(&self.then(Encode {})?, self, Epochs::One)?.uncounted();
        iterator.session().committed.store(true, Relaxed);
        let (mut total, mut ended) = (0, false);
        while !ended {
            let (mut records, mut bytes) = (Vec::new(), 0);
            while bytes < WRITE_BYTES && !ended {
                match iterator.next_row()?.map(|row| row.value(0)) {
                    Some(Value::Bytes(record)) => {
                        bytes += record.len();
                        records.push(record);
                        bar.inc(1);
                    }
                    _ => ended = true,
                }
            }
            total += records.len() as u64;
            let write = || match &mut spool {
                Some(spool) => spool.write_all(&records.iter().map(|record| &record[..]).collect::<Vec<_>>().concat()),
                None => records.iter().try_for_each(|record| parts.next_record()?.write_all(record)),
            };
            unlocked(write).map_err(named)?;
            host().check_interrupt()?;
        }
        unlocked(|| spool.map_or(Ok(()), |spool| parts.copy_from(spool, total)).and_then(|()| parts.finish()))
            .map_err(named)?;
        Ok(paths)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A hidden file beside `path`, which is removed unless it is given that name.
pub(crate) fn partial_file(path: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".penstock-")
        .suffix(".partial")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder_of(path))
}

fn part_names(path: &Path, count: usize) -> Result<Vec<PathBuf>> {
    let name = path.file_name().and_then(|name| name.to_str()).filter(|_| !path.is_dir());
    let name = name.ok_or_else(|| Error::Value(format!("save needs the name of a file, not {path:?}")))?;
    let uncompressed = name.strip_suffix(".gz").unwrap_or(name);
    let (stem, suffix) = name.split_at(uncompressed.rfind('.').filter(|dot| *dot > 0).unwrap_or(uncompressed.len()));
    let other_format = [".parquet", ".mindrecord", ".csv", ".json", ".npy", ".npz"]
        .iter()
        .any(|other| suffix.to_lowercase().starts_with(other));
    ensure!(!other_format, "save writes TFRecord files, so the name cannot end in {suffix:?}; use \".tfrecord\"");
    let part = |index| path.with_file_name(format!("{stem}-{index:05}-of-{count:05}{suffix}"));
    // A pattern for the new parts would match those of an earlier save into another number of files.
    let is_stale = |other: &String| {
        let numbers =
            other.strip_prefix(stem).and_then(|rest| rest.strip_prefix('-')?.strip_suffix(suffix)?.split_once("-of-"));
        numbers.is_some_and(|(index, total)| {
            index.parse::<usize>().is_ok() && total.parse().is_ok_and(|total: usize| total != count)
        })
    };
    let names = std::fs::read_dir(folder_of(path))
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    if let Some(stale) = names.filter(is_stale).min() {
        return Err(Error::Value(format!(
            "{stale:?} is from a save into another number of files; remove those, or choose another name"
        )));
    }
    Ok(if count == 1 { vec![path.to_owned()] } else { (0..count).map(part).collect() })
}

/// Files under hidden names, which are removed if this is dropped before it has finished.
struct Parts<'a> {
    paths: &'a [PathBuf],
    total: u64,
    written: u64,
    current: Compressor<BufWriter<NamedTempFile>>,
    complete: Vec<TempPath>,
}

impl<'a> Parts<'a> {
    fn new(paths: &'a [PathBuf], total: u64) -> io::Result<Parts<'a>> {
        Ok(Parts { paths, total, written: 0, current: Parts::create(&paths[0])?, complete: Vec::new() })
    }

    fn create(path: &Path) -> io::Result<Compressor<BufWriter<NamedTempFile>>> {
        let file = partial_file(path)?;
        Ok(Compressor::new(
            BufWriter::with_capacity(WRITE_BYTES, file),
            path.extension().is_some_and(|suffix| suffix == "gz"),
        ))
    }

    fn close(file: Compressor<BufWriter<NamedTempFile>>) -> io::Result<TempPath> {
        let file = file.finish()?.into_inner()?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path())
    }

    fn next_part(&mut self) -> io::Result<()> {
        let next = Parts::create(&self.paths[self.complete.len() + 1])?;
        self.complete.push(Parts::close(std::mem::replace(&mut self.current, next))?);
        Ok(())
    }

    /// Where the next record goes.
    fn next_record(&mut self) -> io::Result<&mut dyn Write> {
        let count = self.paths.len() as u64;
        let end_of = |parts: u64| (u128::from(self.total) * u128::from(parts)).div_ceil(count.into()) as u64;
        let part =
            (self.complete.len() as u64..count - 1).find(|part| self.written < end_of(part + 1)).unwrap_or(count - 1);
        (self.complete.len() as u64..part).try_for_each(|_| self.next_part())?;
        self.written += 1;
        Ok(self.current.writer())
    }

    fn copy_from(&mut self, mut spool: File, total: u64) -> io::Result<()> {
        spool.rewind()?;
        let (mut spool, mut length) = (BufReader::with_capacity(WRITE_BYTES, spool), [0; 8]);
        self.total = total;
        (0..total).try_for_each(|_| {
            spool.read_exact(&mut length)?;
            // After the length come its checksum, the data and the data's checksum.
            let mut record = length.chain(spool.by_ref().take(u64::from_le_bytes(length) + 8));
            io::copy(&mut record, self.next_record()?).map(drop)
        })
    }

    fn finish(mut self) -> io::Result<()> {
        (self.complete.len() + 1..self.paths.len()).try_for_each(|_| self.next_part())?;
        self.complete.push(Parts::close(self.current)?);
        self.complete.into_iter().zip(self.paths).try_for_each(|(file, path)| Ok(file.persist(path)?))
    }
}
