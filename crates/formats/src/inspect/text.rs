//! A report as text for a terminal. Names and values from the files are always quoted and escaped.

use std::fmt;
use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount};
use serde_json::Value as Json;

use super::{FeatureReport, FileReport, Report};

/// A Python string literal. JSON's escapes are all valid in Python.
fn literal(text: &str) -> String {
    Json::from(text).to_string()
}

pub fn loading_code(patterns: &[PathBuf], report: &Report) -> String {
    let mut lines = vec!["import penstock.dataset as ds".to_owned(), String::new(), "schema = ds.Schema()".to_owned()];
    lines.extend(report.features.iter().map(|(name, feature)| add_column(name, feature, report.rows)));
    let files: Vec<String> = patterns.iter().map(|pattern| literal(&pattern.to_string_lossy())).collect();
    let files = if let [file] = &files[..] { file.clone() } else { format!("[{}]", files.join(", ")) };
    let schema = if lines.iter().any(|line| line.starts_with("schema.add")) { ", schema" } else { "" };
    let on_error = if report.ok { "" } else { ", on_error=\"skip\"" };
    lines.push(format!("dataset = ds.TFRecordDataset({files}{schema}{on_error})"));
    lines.join("\n")
}

fn add_column(name: &str, feature: &FeatureReport, rows: u64) -> String {
    let type_name = match feature.kind {
        "mixed" => return format!("# {name:?} is left out, because its type differs between records."),
        "float" => "float32",
        "bytes" if feature.text => "string",
        other => other,
    };
    // An empty list marks a missing feature without inventing a value for it.
    let shape = match (feature.min_length, feature.max_length) {
        _ if feature.rows < rows => "[-1], default=[]".to_owned(),
        (1, 1) => "[]".to_owned(),
        (fewest, most) if fewest == most => format!("[{most}]"),
        _ => "[-1]".to_owned(),
    };
    format!("schema.add_column({}, \"{type_name}\", {shape})", literal(name))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

impl fmt::Display for FileReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: String =
            self.path.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect();
        let (format, size) = (self.format.unwrap_or("unknown format"), HumanBytes(self.bytes));
        let (compression, rows, checksums) = (self.compression, counted(self.rows, "row"), self.checksums);
        writeln!(f, "{path}: {format}, compression {compression}, {size}, {rows}, checksums {checksums}")?;
        for error in &self.errors {
            match error.record.zip(error.offset) {
                Some((record, offset)) => writeln!(f, "  record {record}, offset {offset}: {}", error.message)?,
                None => writeln!(f, "  {}", error.message)?,
            }
        }
        match self.error_count - self.errors.len() as u64 {
            0 => Ok(()),
            more => writeln!(f, "  and {}", counted(more, "more damaged record")),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.iter().try_for_each(|file| file.fmt(f))?;
        if self.files.len() > 1 {
            let damaged = self.files.iter().filter(|file| file.error_count > 0).count();
            writeln!(
                f,
                "{} in {}, {damaged} damaged",
                counted(self.rows, "row"),
                counted(self.files.len() as u64, "file")
            )?;
        }
        if self.features.is_empty() {
            return Ok(());
        }
        let name_of = |name: &str| name.escape_debug().to_string();
        let width = self.features.keys().map(|name| name_of(name).chars().count()).fold("feature".len(), usize::max);
        writeln!(f, "\n{:width$}  type   length", "feature")?;
        for (name, feature) in &self.features {
            write!(f, "{:width$}  {:5}  {}", name_of(name), feature.kind, feature.min_length)?;
            if feature.max_length > feature.min_length {
                write!(f, " to {}", feature.max_length)?;
            }
            if feature.rows < self.rows {
                write!(f, ", missing from {}", counted(self.rows - feature.rows, "row"))?;
            }
            writeln!(f)?;
        }
        for (index, row) in self.samples.iter().enumerate() {
            writeln!(f, "\nrow {index}")?;
            for (name, values) in row.as_object().into_iter().flatten() {
                let values: Vec<String> = values.as_array().into_iter().flatten().map(Json::to_string).collect();
                writeln!(f, "  {:width$}  {}", name_of(name), values.join(", "))?;
            }
        }
        writeln!(f, "\nTo load it:\n\n{}", self.code)
    }
}
