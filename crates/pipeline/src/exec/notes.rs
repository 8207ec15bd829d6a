//! What an iterator remembers about a stage from one pass to the next.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use penstock_formats::DataError;

use super::window::Measure;
use crate::Names;
use crate::data::{Rows, find_columns};
use crate::host::host;

#[derive(Default)]
pub struct Notes {
    /// The last job that ended in this stage.
    pub(super) measure: Mutex<Option<Measure>>,
    columns: OnceLock<Names>,
    warned: AtomicBool,
}

impl Notes {
    pub fn warn_once(&self, message: impl FnOnce() -> String) {
        if !self.warned.swap(true, Relaxed) {
            host().warn(&message());
        }
    }

    /// Puts the columns in the order of `expected`, or else of the first rows that the stage made. Rows with other
    /// columns become faults. Every stage whose columns could vary calls this, so the rest need not check.
    pub fn align(&self, stage: &str, expected: Option<&Names>, rows: Rows) -> Rows {
        let Some(first) = rows.runs().find_map(|run| run.table()) else { return rows };
        let names = self.columns.get_or_init(|| expected.unwrap_or(&first.names).clone());
        if rows.runs().filter_map(|run| run.table()).all(|table| table.names == *names) {
            return rows;
        }
        let align = |run| {
            Rows::from(run).map_tables(|table| match find_columns(stage, &table.names, names) {
                Ok(order) if order.len() == table.names.len() => Ok(table.select(names.clone(), &order)),
                _ => Err(DataError::new(format!(
                    "{stage} has rows with the columns {names:?} and rows with {:?}",
                    table.names
                ))
                .into()),
            })
        };
        rows.into_iter().flat_map(align).collect()
    }
}
