//! Verifies records and parses them as Examples.

use std::path::PathBuf;
use std::sync::Arc;

use penstock_array::ItemType;
use penstock_formats::DataError;
use penstock_formats::example::{ColumnSpec, Layout, ListKind, Parser, Schema, features};
use penstock_formats::tfrecord::{Block, Cursor, Loader, Record};

use super::Files;
use crate::data::{Body, Names, Origins, Rows, Run, Table};
use crate::exec::{Context, Cost, Indexed, Lazy, Positions, RowOp};
use crate::host::host;
use crate::plan::{Facts, Role, Shared, Stage, stage};
use crate::random::Key;
use crate::stages::check_names;
use crate::{ArrayType, Dataset, Error, OnError, Result};

stage! { PARSE: struct Parse(exactly 1) { schema: Shared<Source>, columns: Names, on_error: OnError } }

pub(crate) struct Source {
    schema: Schema,
    paths: Arc<[PathBuf]>,
    /// Why no record can be given columns, if that is so.
    unusable: Option<DataError>,
}

/// Calls `look` on the first record that it accepts. Damage is left for the pass to report, in its place.
fn first_record<T>(files: &Files, look: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let mut loader = Loader::new(&files.paths);
    (0..files.paths.len() as u32).find_map(|file| {
        let block = files.open(file, Cursor::default()).ok()?.next_block().ok()??;
        (0..block.records().len()).find_map(|row| look(loader.load(&block, row).ok()?))
    })
}

fn infer(example: &[u8], wanted: Option<&Names>) -> Option<Schema> {
    let features = features(example).ok()?;
    let used =
        features.iter().filter(|(name, _)| wanted.is_none_or(|wanted| wanted.iter().any(|other| other == *name)));
    for (name, feature) in used.clone() {
        match feature.kind {
            Some(ListKind::Bytes) if feature.count() > 1 => {
                host().warn(&format!("the values of {name:?} are joined into one uint8 array; give it the type \"bytes\" or \"string\" in a schema to keep them apart"));
            }
            None => host().warn(&format!(
                "{name:?} is left out, as it has no type in the first record; a schema can give it one"
            )),
            _ => {}
        }
    }
    Some(Schema {
        columns: used.filter_map(|(name, feature)| ColumnSpec::infer(name, feature)).collect(),
        num_rows: None,
    })
}

impl Parse {
    /// Also returns the size of the first record.
    pub(super) fn new(
        files: &Files,
        schema: Option<Schema>,
        columns: Option<Names>,
        on_error: OnError,
    ) -> Result<(Parse, usize)> {
        columns.iter().try_for_each(|columns| check_names("columns_list", columns))?;
        let given = schema.is_some();
        let first = first_record(files, |example| {
            Some((schema.clone().or_else(|| infer(example, columns.as_ref()))?, example.len()))
        });
        let (schema, first_len) = first.unwrap_or_else(|| (schema.unwrap_or_default(), 0));
        let columns = columns.unwrap_or_else(|| schema.columns.iter().map(|column| column.name.clone()).collect());
        let unusable = match schema.select(&columns) {
            Err(name) if given => {
                return Err(Error::Value(format!("columns_list has {name:?}, which is not in the schema")));
            }
            Ok(none) if given && none.is_empty() => return Err(Error::Value("the schema has no columns".into())),
            Err(name) => Some(DataError::new("the first record does not have this feature").in_feature(&name)),
            Ok(none) => {
                none.is_empty().then(|| DataError::new("the first record has no features to take the columns from"))
            }
        };
        let source = Source { schema, paths: files.paths.clone(), unusable };
        Ok((Parse { schema: Shared::new("schema", Arc::new(source)), columns, on_error }, first_len))
    }

    fn work(&self) -> Arc<dyn RowOp> {
        let layout = Layout::new(self.schema.schema.select(&self.columns).unwrap_or_default());
        Arc::new(Parsing { stage: self.clone(), layout })
    }
}

impl Stage for Parse {
    fn role(&self) -> Role {
        Role::RowForRow
    }

    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        facts.columns = Some(self.columns.clone()).filter(|_| self.schema.unusable.is_none());
        facts.set_arrays(self.schema.schema.columns.iter().filter_map(|column| match column.item_type {
            ItemType::Number(dtype) => Some((column.name.clone(), ArrayType { dtype, rank: column.shape.len() })),
            _ => None,
        }));
        facts.holes |= self.on_error == OnError::Skip;
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        Ok(cx.open_lazy(node.input())?.then(node, Cost::Compute, self.work()))
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        Ok(cx.index(node.input())?.then(node, self.work()))
    }

    fn fingerprint(&self) -> Option<String> {
        Some(format!(
            "schema checksum {:016x}",
            Key(0).with_bytes(self.schema.schema.to_json().to_string().as_bytes()).0
        ))
    }
}

struct Parsing {
    stage: Parse,
    layout: Layout,
}

impl Parsing {
    /// Parses the good records, and returns the index and the error of each other one, in order.
    fn parse(&self, records: &[(&Block, usize)], parser: &mut Parser<'_>) -> Vec<(usize, DataError)> {
        let (mut loader, mut failures) = (Loader::new(&self.stage.schema.paths), Vec::new());
        let mut tile = Vec::with_capacity(Parser::TILE);
        let mut done = 0;
        while done < records.len() {
            tile.clear();
            tile.extend(
                records[done..].iter().take(Parser::TILE).map_while(|&(block, row)| Loader::in_memory(block, row)),
            );
            // The next tile arrives from memory while this one is parsed.
            records[done + tile.len()..].iter().take(tile.len()).for_each(|&(block, row)| Loader::prefetch(block, row));
            let mut failed = |index, error| failures.push((done + index, error));
            if tile.is_empty() {
                match loader.load(records[done].0, records[done].1) {
                    Ok(data) => parser.extend(&[data], &mut failed),
                    Err(error) => failed(0, error),
                }
            } else {
                parser.extend(&tile, &mut failed);
            }
            done += tile.len().max(1);
        }
        failures
    }
}

impl RowOp for Parsing {
    fn apply(&self, rows: Rows, _: Positions<'_>) -> Result<Rows> {
        let Source { paths, unusable, .. } = &*self.stage.schema;
        let mut records = Vec::with_capacity(rows.len());
        for (run, block) in rows.runs().filter_map(|run| Some((run, run.records()?))) {
            records.extend(run.range().map(|row| (block, row)));
        }
        let record = |index: usize| -> &Record { &records[index].0.records()[records[index].1] };
        // First, because it brings every record's entry into the cache in one tight loop.
        let mut places: Vec<_> = (0..records.len()).map(|index| (record(index).file, record(index).cursor)).collect();
        let mut parser = Parser::new(&self.layout, records.len());
        let mut failures = self.parse(&records, &mut parser).into_iter().peekable();
        if failures.len() > 0 {
            let (mut failed, mut index) = (failures.clone().map(|(index, _)| index).peekable(), 0..);
            places.retain(|_| failed.next_if_eq(&index.next().unwrap_or(0)).is_none());
        }
        let origins = Some(Origins { paths: paths.clone(), places });
        let table = Table { names: self.stage.columns.clone(), rows: parser.rows(), columns: parser.finish(), origins };
        if table.rows == rows.len() && unusable.is_none() {
            return Ok(table.into());
        }

        // Faults, old and new, go back in their places.
        let (mut good, mut parsed, mut index) = (Rows::from(Run::new(Body::Table(table))), Rows::default(), 0);
        for run in rows.runs() {
            if run.records().is_none() {
                parsed.push(run.clone());
                continue;
            }
            index += run.rows();
            for index in index - run.rows()..index {
                match (failures.next_if(|(failed, _)| *failed == index), unusable) {
                    (Some((_, error)), _) => {
                        parsed.push_fault(self.stage.on_error.fault(error.at(record(index).place(paths))))
                    }
                    (None, Some(error)) => parsed.push_fault(error.clone().at(record(index).place(paths))),
                    (None, None) => good.move_to(1, &mut parsed),
                }
            }
        }
        Ok(parsed)
    }
}
