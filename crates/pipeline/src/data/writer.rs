//! Gathers rows that arrive one at a time into tables.

use penstock_array::{Column, Value};

use super::{Fault, Names, Rows, Table};
use crate::Values;

#[derive(Default)]
pub struct RowWriter {
    finished: Rows,
    names: Names,
    columns: Vec<Vec<Value>>,
    rows: usize,
}

impl RowWriter {
    pub fn len(&self) -> usize {
        self.finished.len() + self.rows
    }

    pub fn push(&mut self, row: Values) {
        if row.values.len() != self.columns.len() || row.names != self.names {
            self.flush();
            self.columns.resize(row.values.len(), Vec::new());
            self.names = row.names;
        }
        self.columns.iter_mut().zip(row.values).for_each(|(column, value)| column.push(value));
        self.rows += 1;
    }

    pub fn append(&mut self, rows: Rows) {
        self.flush();
        self.finished.append(rows);
    }

    pub fn push_fault(&mut self, fault: impl Into<Fault>) {
        self.flush();
        self.finished.push_fault(fault);
    }

    /// Removes the first `count` rows, or all if there are fewer.
    pub fn take(&mut self, count: usize) -> Rows {
        self.flush();
        self.finished.take(count)
    }

    fn flush(&mut self) {
        if self.rows > 0 {
            let columns = self.columns.iter_mut().map(|values| Column::from(std::mem::take(values))).collect();
            self.finished.append(Table::new(self.names.clone(), columns, std::mem::take(&mut self.rows)).into());
        }
    }
}
