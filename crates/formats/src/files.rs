//! Finds the files that a source names, and tells one set of them from another.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crc_fast::{CrcAlgorithm, Digest};

/// Expands paths and glob patterns to absolute paths in sorted order. Each must name at least one file.
///
/// As in a shell, a wildcard does not match a leading dot, which keeps out `._x` files and unfinished saves.
pub fn find_files(patterns: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    if patterns.is_empty() {
        return Err("the list of files is empty".into());
    }
    let mut files = Vec::new();
    for pattern in patterns {
        let found = if pattern.is_file() { vec![pattern.clone()] } else { expand(pattern)? };
        if found.is_empty() {
            return Err(match pattern.is_dir() {
                true => {
                    format!("{pattern:?} is a folder; name its files with a pattern such as {:?}", pattern.join("*"))
                }
                false => format!("no file matches {pattern:?}"),
            });
        }
        for path in found {
            files.push(std::path::absolute(&path).map_err(|error| format!("{path:?}: {error}"))?);
        }
    }
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}

fn expand(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| format!("no file matches {pattern:?}, which is not a valid pattern: {}", error.msg))?;
    let paths: Vec<PathBuf> = matches.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

/// Tells whether something has changed by accident. It is no defence against a change made to match.
pub struct Checksum(Digest);

impl Default for Checksum {
    fn default() -> Checksum {
        Checksum(Digest::new(CrcAlgorithm::Crc64Nvme))
    }
}

impl Checksum {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    pub fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    pub fn finish(&self) -> String {
        format!("{:016x}", self.0.finalize())
    }
}

/// Describes files by their names, their sizes and a sample of their bytes, but not their folder or dates, so that a
/// copy on another machine has the same fingerprint.
pub fn fingerprint_files(paths: &[PathBuf]) -> String {
    const SAMPLED_FILES: usize = 64;
    const SAMPLE_BYTES: usize = 4096;
    let mut checksum = Checksum::default();
    let mut total = 0;
    for (index, path) in paths.iter().enumerate() {
        let size = path.metadata().map_or(0, |metadata| metadata.len());
        total += size;
        checksum.bytes(path.file_name().unwrap_or_default().as_encoded_bytes());
        checksum.bytes(&size.to_le_bytes());
        if index % paths.len().div_ceil(SAMPLED_FILES) == 0
            && let Ok(file) = File::open(path)
        {
            let mut sample = [0; SAMPLE_BYTES];
            for offset in [0, size.saturating_sub(SAMPLE_BYTES as u64)] {
                let count = file.read_at(&mut sample, offset).unwrap_or(0);
                checksum.bytes(&sample[..count]);
            }
        }
    }
    let first = paths.first().and_then(|path| path.file_name()).unwrap_or_default();
    let files = if paths.len() == 1 { format!("{first:?}") } else { format!("{} files from {first:?}", paths.len()) };
    format!("{files}, {total} bytes, checksum {}", checksum.finish())
}
