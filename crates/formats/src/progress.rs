//! Progress on standard error, drawn only when that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub enum Progress {
    Bytes(u64),
    /// Rows, out of a total if it is known.
    Rows(Option<u64>),
}

/// The bar clears itself when dropped.
pub fn progress_bar(progress: Progress) -> ProgressBar {
    let (bar, template) = match progress {
        Progress::Bytes(total) => {
            (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")
        }
        Progress::Rows(Some(total)) => (ProgressBar::new(total), "{wide_bar} {human_pos}/{human_len} rows, {eta} left"),
        Progress::Rows(None) => (ProgressBar::no_length(), "{spinner} {human_pos} rows in {elapsed}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
        .with_finish(ProgressFinish::AndClear)
}
