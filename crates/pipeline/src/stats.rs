//! Where an iterator's time has gone.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct StageStats {
    /// As in `Map(mask)`.
    pub name: String,
    /// Includes rows that were made ahead of the consumer.
    pub rows: u64,
    /// Its own work, added up over threads and processes.
    pub time: Duration,
    /// How many threads or processes share that work.
    pub parallelism: usize,
    /// Rows that failed in compiled code and ran again in Python.
    pub reruns: u64,
}

#[derive(Clone, Debug)]
pub struct Stats {
    /// In the order in which they were written.
    pub stages: Vec<StageStats>,
    /// Since the first row was asked for.
    pub elapsed: Duration,
    /// The part of that which the consumer spent asking for rows.
    pub waited: Duration,
    /// The rows that `on_error="skip"` dropped.
    pub skipped: u64,
}

const HEADER: [&str; 4] = ["stage", "rows", "seconds", "run again in Python"];

impl Stats {
    /// The stage that limits the rate.
    pub fn bottleneck(&self) -> Option<&StageStats> {
        self.stages
            .iter()
            .filter(|stage| !stage.time.is_zero())
            .max_by_key(|stage| stage.time / stage.parallelism as u32)
    }

    fn cells(&self) -> impl Iterator<Item = [String; 4]> {
        let cells = |stage: &StageStats| {
            [
                stage.name.clone(),
                stage.rows.to_string(),
                format!("{:.3}", stage.time.as_secs_f64()),
                stage.reruns.to_string(),
            ]
        };
        [HEADER.map(String::from)].into_iter().chain(self.stages.iter().map(cells))
    }

    fn summary(&self) -> String {
        let (waited, elapsed) = (self.waited.as_secs_f64(), self.elapsed.as_secs_f64());
        let mut text = format!("The consumer waited {waited:.3} s of {elapsed:.3} s.");
        if let Some(stage) = self.bottleneck() {
            let keeps_up = if waited < elapsed / 10.0 { ", but the pipeline keeps up with the consumer" } else { "" };
            text += &format!(" The bottleneck is {}{keeps_up}.", stage.name);
        }
        if self.skipped > 0 {
            text += &format!(" Rows skipped: {}.", self.skipped);
        }
        text
    }

    pub fn to_html(&self) -> String {
        let row = |(index, cells): (usize, [String; 4])| {
            let tag = if index == 0 { "th" } else { "td" };
            format!(
                "<tr>{}</tr>",
                cells.map(|cell| format!("<{tag}>{}</{tag}>", html_escape::encode_text(&cell))).concat()
            )
        };
        let rows: String = self.cells().enumerate().map(row).collect();
        format!("<table>{rows}</table><p>{}</p>", html_escape::encode_text(&self.summary()))
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.cells().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        let [a, b, c, d] = [0, 1, 2, 3].map(width);
        self.cells().try_for_each(|[name, rows, time, reruns]| {
            writeln!(f, "{name:a$}  {rows:>b$}  {time:>c$}  {reruns:>d$}")
        })?;
        f.write_str(&self.summary())
    }
}
