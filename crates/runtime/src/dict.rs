//! Python's `dict`, and its views.
//!
//! A dict keeps its entries in the order of insertion. No lock is held while another is taken.

use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use indexmap::map::raw_entry_v1::RawEntryMut;

use crate::error::{ensure, error};
use crate::memory::Ref;
use crate::{Error, ErrorKind, Number, Result, Value};

/// The integer that a number equals, if there is one.
fn whole(number: Number) -> Option<i128> {
    let float = number.to_f64();
    number.integer().or_else(|| (float.fract() == 0.0 && float.abs() < 1e20).then_some(float as i128))
}

fn hash(key: &Value) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    match (key, key.number()) {
        (Value::Str(text), _) => text.bytes().fold(1, |state, byte| mix(state, byte.into())),
        (Value::Tuple(items), _) => items.iter().fold(2, |state, item| mix(state, hash(item))),
        (_, Some(number)) => mix(3, whole(number).map_or(number.to_f64().to_bits(), |whole| whole as u64)),
        _ => 0,
    }
}

/// Numbers of any two types are one key if they are equal.
fn is_same_key(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Tuple(a), Value::Tuple(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_same_key(a, b))
        }
        _ if let (Some(a), Some(b)) = (a.number(), b.number()) => whole(a) == whole(b) && a.to_f64() == b.to_f64(),
        _ => a.is_same(b),
    }
}

#[derive(Clone, Default)]
struct Table {
    /// The hashes come from [`hash`], so the map has no hasher.
    entries: IndexMap<Value, Value, ()>,
    /// How often a key has come or gone.
    generation: u64,
    is_written: bool,
}

impl Table {
    fn entry(&mut self, key: &Value) -> (RawEntryMut<'_, Value, Value, ()>, u64) {
        let hash = hash(key);
        (self.entries.raw_entry_mut_v1().from_hash(hash, |known| is_same_key(known, key)), hash)
    }

    fn insert(&mut self, key: Value, value: Value) {
        match self.entry(&key) {
            (RawEntryMut::Occupied(mut entry), _) => _ = entry.insert(value),
            (RawEntryMut::Vacant(entry), hash) => {
                entry.insert_hashed_nocheck(hash, key, value);
                self.generation += 1;
            }
        }
    }

    fn of(entries: impl IntoIterator<Item = (Value, Value)>) -> Table {
        let entries = entries.into_iter();
        let mut table =
            Table { entries: IndexMap::with_capacity_and_hasher(entries.size_hint().0, ()), ..Table::default() };
        entries.for_each(|(key, value)| table.insert(key, value));
        table
    }
}

enum State {
    Open(Mutex<Table>),
    /// Threads read it without a lock.
    Frozen(Table),
}

/// A clone is the same dict.
#[derive(Clone)]
pub struct Dict(Ref<State>);

impl Dict {
    pub fn new(entries: impl IntoIterator<Item = (Value, Value)>) -> Dict {
        Dict(Ref::new(State::Open(Table::of(entries).into())))
    }

    /// A dict that refuses every change.
    pub fn frozen(entries: impl IntoIterator<Item = (Value, Value)>) -> Dict {
        Dict(Ref::new(State::Frozen(Table::of(entries))))
    }

    /// Fails unless the value can be a key.
    pub fn check_key(key: &Value) -> Result<()> {
        match key {
            Value::Str(_) | Value::None => Ok(()),
            Value::Tuple(items) => items.iter().try_for_each(Dict::check_key),
            Value::Array(_) | Value::List(_) | Value::Dict(_) => {
                Err(error!(Type, "unhashable type: '{}'", key.type_name()))
            }
            // Python finds a NaN by its identity, which a value does not have.
            _ if key.number().is_some_and(|number| !number.to_f64().is_nan()) => Ok(()),
            _ => Err(error!(Unsupported, "{key:?} as the key of a dict")),
        }
    }

    fn read<T>(&self, read: impl FnOnce(&Table) -> T) -> T {
        match &*self.0 {
            State::Open(table) => read(&table.lock().unwrap_or_else(PoisonError::into_inner)),
            State::Frozen(table) => read(table),
        }
    }

    fn write<T>(&self, key: &Value, write: impl FnOnce(&mut Table) -> T) -> Result<T> {
        Dict::check_key(key)?;
        let State::Open(table) = &*self.0 else {
            return Err(error!(Unsupported, "a change to a dict that is shared between calls"));
        };
        let mut table = table.lock().unwrap_or_else(PoisonError::into_inner);
        table.is_written = true;
        Ok(write(&mut table))
    }

    /// What tells this dict from every other that is alive.
    pub fn address(&self) -> usize {
        std::ptr::from_ref::<State>(&self.0).addr()
    }

    pub fn is_frozen(&self) -> bool {
        matches!(*self.0, State::Frozen(_))
    }

    /// Whether it may differ from what it was made with.
    pub fn is_written(&self) -> bool {
        self.read(|table| table.is_written)
    }

    pub(crate) fn count(&self) -> usize {
        self.read(|table| table.entries.len())
    }

    pub fn entries(&self) -> Vec<(Value, Value)> {
        self.read(|table| table.entries.iter().map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    pub(crate) fn copy(&self) -> Dict {
        Dict(Ref::new(State::Open(self.read(Table::clone).into())))
    }

    pub fn get(&self, key: &Value) -> Result<Option<Value>> {
        Dict::check_key(key)?;
        Ok(self.read(|table| {
            let found = table.entries.raw_entry_v1().from_hash(hash(key), |known| is_same_key(known, key));
            found.map(|(_, value)| value.clone())
        }))
    }

    pub(crate) fn insert(&self, key: &Value, value: &Value) -> Result<()> {
        self.write(key, |table| table.insert(key.clone(), value.clone()))
    }

    pub(crate) fn remove(&self, key: &Value) -> Result<Option<Value>> {
        self.write(key, |table| {
            let (RawEntryMut::Occupied(entry), _) = table.entry(key) else { return None };
            let value = entry.shift_remove();
            table.generation += 1;
            Some(value)
        })
    }
}

pub(crate) fn key_error(key: &Value) -> Error {
    let kind = ErrorKind::Raised { class: Value::str("KeyError"), formatter: None, arguments: vec![key.clone()] };
    Error::new(kind, format!("{key:?}"))
}

/// What a view shows of each entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Keys,
    Values,
    Items,
}

impl Part {
    /// The method that gives such a view.
    pub fn name(self) -> &'static str {
        match self {
            Part::Keys => "keys",
            Part::Values => "values",
            Part::Items => "items",
        }
    }
}

/// It shows the dict as it is when it is read.
pub struct DictView {
    pub dict: Dict,
    pub part: Part,
    /// In the view that a loop reads by position, the dict's generation when the loop began.
    began: Option<u64>,
}

impl DictView {
    pub(crate) fn of(dict: &Dict, part: Part) -> Value {
        Value::DictView(Ref::new(DictView { dict: dict.clone(), part, began: None }))
    }

    /// A view that has an item at each position, for as long as no key comes or goes.
    pub(crate) fn for_loop(dict: &Dict, part: Part) -> Value {
        let began = Some(dict.read(|table| table.generation));
        Value::DictView(Ref::new(DictView { dict: dict.clone(), part, began }))
    }

    pub(crate) fn is_for_loop(&self) -> bool {
        self.began.is_some()
    }

    /// Fails if a key has come or gone since the loop began.
    pub(crate) fn check(&self) -> Result<()> {
        let generation = self.dict.read(|table| table.generation);
        ensure!(self.began == Some(generation), Unsupported, "a change to the keys of a dict in a loop over it");
        Ok(())
    }

    pub(crate) fn at(&self, position: usize) -> Option<Value> {
        self.dict.read(|table| {
            table.entries.get_index(position).map(|(key, value)| match self.part {
                Part::Keys => key.clone(),
                Part::Values => value.clone(),
                Part::Items => Value::tuple([key.clone(), value.clone()]),
            })
        })
    }
}
