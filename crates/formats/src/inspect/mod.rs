//! Reads TFRecord files from end to end and reports what is in them: `penstock inspect`.

mod sample;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value as Json;

use crate::example::{Feature, ListKind, features};
use crate::tfrecord::{Cursor, Loader, Reader};
use crate::{Compression, DataError, Progress, progress_bar};

/// A file with more damaged records than this has the rest counted but not listed.
const MOST_ERRORS: usize = 10;

#[derive(Serialize)]
pub struct Report {
    /// Whether every file is intact.
    pub ok: bool,
    pub rows: u64,
    pub files: Vec<FileReport>,
    pub features: BTreeMap<String, FeatureReport>,
    pub samples: Vec<Json>,
    /// Python that loads the files.
    pub code: String,
}

#[derive(Default, Serialize)]
pub struct FileReport {
    pub path: String,
    /// `None` if not even one record could be found.
    pub format: Option<&'static str>,
    pub compression: &'static str,
    pub bytes: u64,
    /// The intact records.
    pub rows: u64,
    /// `"ok"`, or `"failed"` if a checksum is wrong or the file is cut short.
    pub checksums: &'static str,
    pub error_count: u64,
    pub errors: Vec<ErrorReport>,
}

#[derive(Serialize)]
pub struct ErrorReport {
    pub record: Option<u64>,
    pub offset: Option<u64>,
    pub message: String,
}

#[derive(Clone, Serialize)]
pub struct FeatureReport {
    /// `int64`, `float`, `bytes`, or `mixed` if records disagree.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// The rows that have this feature.
    pub rows: u64,
    /// The fewest and the most values in a row.
    pub min_length: usize,
    pub max_length: usize,
    /// Whether every value of a bytes feature is printable UTF-8.
    pub text: bool,
}

impl FeatureReport {
    fn of(feature: &Feature<'_>, kind: ListKind, may_be_text: bool) -> FeatureReport {
        let text = may_be_text
            && kind == ListKind::Bytes
            && feature.pieces.iter().all(|piece| sample::as_text(piece).is_some());
        FeatureReport { kind: kind.name(), rows: 1, min_length: feature.count(), max_length: feature.count(), text }
    }

    fn merge(&mut self, other: &FeatureReport) {
        self.kind = if self.kind == other.kind { self.kind } else { "mixed" };
        self.rows += other.rows;
        self.min_length = self.min_length.min(other.min_length);
        self.max_length = self.max_length.max(other.max_length);
        self.text &= other.text;
    }
}

#[derive(Default)]
struct Findings {
    file: FileReport,
    features: BTreeMap<String, FeatureReport>,
    samples: Vec<Json>,
}

/// Inspects `paths`, which the user named as `patterns`, and keeps the first `samples` rows.
pub fn inspect(patterns: &[PathBuf], paths: &[PathBuf], samples: usize) -> Report {
    let bar = progress_bar(Progress::Bytes(paths.iter().map(|path| size_of_file(path)).sum()));
    let findings: Vec<Findings> = paths.par_iter().map(|path| inspect_file(path, samples, &bar)).collect();
    let mut report =
        Report { ok: true, rows: 0, files: vec![], features: BTreeMap::new(), samples: vec![], code: String::new() };
    for found in findings {
        report.ok &= found.file.error_count == 0;
        report.rows += found.file.rows;
        report.files.push(found.file);
        report.samples.extend(found.samples.into_iter().take(samples - report.samples.len()));
        for (name, feature) in found.features {
            report.features.entry(name).and_modify(|known| known.merge(&feature)).or_insert(feature);
        }
    }
    report.code = text::loading_code(patterns, &report);
    report
}

fn size_of_file(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn inspect_file(path: &PathBuf, samples: usize, bar: &ProgressBar) -> Findings {
    let file = FileReport {
        path: path.display().to_string(),
        compression: Compression::None.name(),
        bytes: size_of_file(path),
        checksums: "ok",
        ..FileReport::default()
    };
    let mut found = Findings { file, ..Findings::default() };
    match found.read(path, samples, bar) {
        Ok(()) => found.file.format = Some("TFRecord"),
        Err(error) => found.damaged(error),
    }
    found
}

impl Findings {
    fn read(&mut self, path: &PathBuf, samples: usize, bar: &ProgressBar) -> Result<(), DataError> {
        let paths = std::slice::from_ref(path);
        let (mut reader, mut loader) = (Reader::open(path, 0, None, Cursor::default())?, Loader::new(paths));
        self.file.compression = reader.compression().name();
        let mut shown = 0;
        while let Some(block) = reader.next_block()? {
            self.file.format = Some("TFRecord");
            for (row, record) in block.records().iter().enumerate() {
                match loader.load(&block, row).map(|data| self.add(data, samples)) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => self.note(error.at(record.place(paths))),
                    Err(error) => self.damaged(error.at(record.place(paths))),
                }
            }
            let read = reader.file_offset();
            bar.inc(read.saturating_sub(std::mem::replace(&mut shown, read)));
        }
        Ok(())
    }

    fn add(&mut self, example: &[u8], samples: usize) -> Result<(), DataError> {
        let row = features(example)?;
        for (name, feature) in &row {
            let Some(kind) = feature.kind else { continue };
            match self.features.get_mut(*name) {
                Some(known) => known.merge(&FeatureReport::of(feature, kind, known.text)),
                None => _ = self.features.insert((*name).into(), FeatureReport::of(feature, kind, true)),
            }
        }
        if self.samples.len() < samples {
            self.samples.push(row.iter().map(|(name, feature)| (*name, sample::values(feature))).collect());
        }
        self.file.rows += 1;
        Ok(())
    }

    fn damaged(&mut self, error: DataError) {
        self.file.checksums = "failed";
        self.note(error);
    }

    fn note(&mut self, error: DataError) {
        self.file.error_count += 1;
        if self.file.errors.len() < MOST_ERRORS {
            let message = error.help.iter().fold(error.message, |message, help| format!("{message}: {help}"));
            self.file.errors.push(ErrorReport { record: error.record, offset: error.offset, message });
        }
    }
}
