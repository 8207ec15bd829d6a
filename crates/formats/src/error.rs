//! A fault in the user's data, with the place where it is.

use std::fmt;
use std::path::{Path, PathBuf};

/// One record of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub path: PathBuf,
    /// Counted from 0.
    pub record: u64,
    /// Where the record starts, in bytes after any decompression.
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataError {
    pub message: String,
    pub path: Option<PathBuf>,
    pub record: Option<u64>,
    pub offset: Option<u64>,
    pub feature: Option<String>,
    /// What to do about it.
    pub help: Option<String>,
}

impl DataError {
    pub fn new(message: impl Into<String>) -> DataError {
        DataError { message: message.into(), ..DataError::default() }
    }

    pub fn in_file(self, path: &Path) -> DataError {
        DataError { path: Some(path.to_owned()), ..self }
    }

    pub fn at(self, place: Place) -> DataError {
        DataError { path: Some(place.path), record: Some(place.record), offset: Some(place.offset), ..self }
    }

    pub fn in_feature(self, feature: &str) -> DataError {
        DataError { feature: Some(feature.to_owned()), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> DataError {
        DataError { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, record {}, offset {}", self.path.display(), self.record, self.offset)
    }
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            self.path.as_ref().map(|path| path.display().to_string()),
            self.record.map(|record| format!("record {record}")),
            self.offset.map(|offset| format!("offset {offset}")),
            self.feature.as_ref().map(|feature| format!("feature {feature:?}")),
        ];
        let place: Vec<String> = place.into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for DataError {}
