//! Rows from a user's object that gives any row by its index.

use std::sync::Arc;

use penstock_array::{Column, ItemType, Value};

use super::{Selection, SourceColumns};
use crate::data::{Names, Rows, Table};
use crate::exec::{Context, Indexed, Lazy};
use crate::function::Caller;
use crate::plan::{Facts, Length, Shared, Stage, stage};
use crate::{Callback, Dataset, Error, Function, OnError, Result, Values};

/// As a function, it takes an index and returns that row.
pub trait Sequence: Function {
    /// Asked again at the start of each pass.
    fn rows(&self) -> Result<u64>;
}

stage! {
    GET_ITEM: struct GetItem(exactly 0) {
        source: Shared<dyn Sequence>,
        /// When the dataset was made.
        rows: u64,
        columns: Option<Names>,
        types: Option<Arc<[ItemType]>>,
        on_error: OnError,
    }
}

impl Dataset {
    /// The rows are shuffled unless `selection` says not.
    pub fn sequence(
        source: Shared<dyn Sequence>,
        columns: SourceColumns,
        on_error: OnError,
        selection: &Selection,
    ) -> Result<Dataset> {
        let SourceColumns { names, types } = columns.checked()?;
        selection.of_indexed(
            &Dataset::new(GetItem { rows: source.rows()?, source, columns: names, types, on_error }, vec![])?,
            true,
        )
    }
}

impl Stage for GetItem {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        facts.call();
        (facts.columns, facts.holes) = (self.columns.clone(), self.on_error == OnError::Skip);
    }

    fn length(&self, _: &[Length], _: &[Dataset]) -> Length {
        Length::of(self.rows)
    }

    fn open(&self, _: &Context, _: &Dataset) -> Result<Lazy> {
        Err(Error::Value("GetItem can only be read through a Fetch".into()))
    }

    fn index(&self, _: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        let (source, columns) =
            (self.source.clone(), SourceColumns { names: self.columns.clone(), types: self.types.clone() });
        let function =
            Callback::function(self.source.name(), move |index: Values| columns.conform(source.call(index)?));
        let caller = Caller { on_error: self.on_error, ..Caller::new("GeneratorDataset", &function) };
        Ok(Arc::new(Items { node: node.clone(), caller, rows: self.source.rows()? }))
    }
}

struct Items {
    node: Dataset,
    caller: Caller,
    rows: u64,
}

impl Indexed for Items {
    fn rows(&self) -> u64 {
        self.rows
    }

    fn get(&self, indexes: &[u64]) -> Result<Rows> {
        let column: Vec<Value> = indexes.iter().map(|index| Value::int((index % self.rows) as i64)).collect();
        let arguments = Table::new(Names::default(), vec![Column::Values(column)], indexes.len());
        Ok(self.node.notes().align(
            "GeneratorDataset",
            None,
            self.caller.call_each(&arguments, |row| indexes[row] % self.rows)?,
        ))
    }
}
