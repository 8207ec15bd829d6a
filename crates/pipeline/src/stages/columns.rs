//! Renames columns, or keeps some of them.

use std::sync::{Arc, OnceLock};

use super::check_names;
use crate::data::{Names, Rows, find_columns, repeated_name};
use crate::error::ensure;
use crate::exec::{Context, Cost, Indexed, Lazy, Positions, RowOp};
use crate::plan::{Facts, Options, Role, Stage, stage};
use crate::{Dataset, Error, Result};

stage! { RENAME: struct Rename(exactly 1) { input_columns: Names, output_columns: Names } }

stage! { PROJECT: struct Project(exactly 1) { columns: Names } }

impl Dataset {
    /// Renames all at once, so two columns can swap names. Each keeps its position.
    pub fn rename(&self, input_columns: Names, output_columns: Names) -> Result<Dataset> {
        check_names("input_columns", &input_columns)?;
        check_names("output_columns", &output_columns)?;
        let (old, new) = (input_columns.len(), output_columns.len());
        ensure!(old == new, "rename needs a new name for each old one, but has {new} for {old}");
        self.then(Rename { input_columns, output_columns })
    }

    pub fn project(&self, columns: Names) -> Result<Dataset> {
        check_names("columns", &columns)?;
        self.then(Project { columns })
    }
}

trait Selects: Options + Clone {
    /// The new names, and the index among `old` of the column that each stands for.
    fn select(&self, old: &Names) -> Result<(Names, Vec<usize>)>;

    fn work(&self) -> Arc<dyn RowOp> {
        // Every row of a stream has the same columns.
        let (stage, selection) = (self.clone(), OnceLock::new());
        Arc::new(move |rows: Rows, _: Positions<'_>| {
            Ok(rows.map_tables(|table| match selection.get_or_init(|| stage.select(&table.names)) {
                Ok((names, indexes)) => Ok(table.select(names.clone(), indexes)),
                Err(error) => Err(Error::clone(error)),
            }))
        })
    }
}

impl Selects for Rename {
    fn select(&self, old: &Names) -> Result<(Names, Vec<usize>)> {
        let mut names = old.to_vec();
        for (index, name) in
            find_columns("rename", old, &self.input_columns)?.into_iter().zip(self.output_columns.iter())
        {
            names[index].clone_from(name);
        }
        match repeated_name(&names) {
            Some(name) => Err(Error::data(format!("rename would make two columns named {name:?}"))),
            None => Ok((names.into(), (0..old.len()).collect())),
        }
    }
}

impl Selects for Project {
    fn select(&self, old: &Names) -> Result<(Names, Vec<usize>)> {
        Ok((self.columns.clone(), find_columns("project", old, &self.columns)?))
    }
}

impl<S: Selects> Stage for S {
    fn role(&self) -> Role {
        Role::RowForRow
    }

    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        let (old, arrays) = (facts.columns.take().unwrap_or_default(), std::mem::take(&mut facts.arrays));
        if let Ok((names, indexes)) = self.select(&old) {
            facts.set_arrays(
                names.iter().zip(indexes).filter_map(|(name, index)| Some((name.clone(), *arrays.get(&old[index])?))),
            );
            facts.columns = Some(names);
        }
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        Ok(cx.open_lazy(node.input())?.then(node, Cost::Free, self.work()))
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        Ok(cx.index(node.input())?.then(node, self.work()))
    }
}
