//! Random keys as a column. `Zip(input, Batch(Random, 2))` gives each row the two words that its draws come from, which
//! then go wherever the row goes.

use std::sync::Arc;

use penstock_array::{BufferMut, Column, DType, Dense};

use super::Batch;
use crate::data::{Names, Rows, Table};
use crate::exec::{Context, Lazy, Positions, RowOp};
use crate::plan::{Facts, Length, Numbering, Stage, StageId, stage};
use crate::random::{Keys, RowKey};
use crate::sources::Numbers;
use crate::{Dataset, Result};

const PREFIX: &str = "<key ";

stage! {
    /// Two words for each position in the input of the stage `keys_of`.
    RANDOM: struct Random(exactly 0) { keys_of: u64, num_shards: Option<u64>, shard_id: Option<u64> }
}

pub(super) fn is_key_column(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// The key of each row, from the column that a [`Random`] made.
pub(super) fn keys_in(column: &Column) -> impl Fn(usize) -> RowKey {
    let Column::Dense(keys) = column else { unreachable!("keys are dense") };
    |row| RowKey(bytemuck::pod_read_unaligned(&keys.data()[keys.span(row..row + 1)]))
}

impl Random {
    pub fn new(stage: StageId, numbering: Numbering) -> Random {
        let sharded = |value| (numbering != Numbering::default()).then_some(value);
        Random { keys_of: stage.0.into(), num_shards: sharded(numbering.step()), shard_id: sharded(numbering.first) }
    }

    pub fn column(&self) -> String {
        format!("{PREFIX}{}>", self.keys_of)
    }

    /// The `Random` in `arm`, if that is a `Batch(Random, 2)`.
    pub fn batched_in(arm: &Dataset) -> Option<&Random> {
        arm.stage_as::<Batch>().filter(|batch| batch.fixed_size() == Some(2))?;
        arm.input().stage_as()
    }

    fn keys(&self, cx: &Context) -> Keys {
        let numbering = Numbering::default().sharded(self.num_shards.unwrap_or(1), self.shard_id.unwrap_or(0));
        cx.keys(StageId(self.keys_of as u32), numbering)
    }

    /// The zip, computed in place: it has no stream, and nothing to save.
    pub(super) fn appended(&self, cx: &Context) -> Arc<dyn RowOp> {
        let (keys, column, names) = (self.keys(cx), self.column(), std::sync::OnceLock::<Names>::new());
        Arc::new(move |rows: Rows, positions: Positions<'_>| {
            rows.try_map_stretches(|mut table: Table, first| {
                let mut data = BufferMut::default();
                data.extend_with((0..table.rows).map(|row| keys.of(positions.of(first + row)).0));
                table.columns.push(Column::Dense(Dense::new(DType::I64, &[2], table.rows, data.freeze())));
                table.names = names.get_or_init(|| table.names.iter().chain([&column]).cloned().collect()).clone();
                Ok(table.into())
            })
        })
    }
}

impl Stage for Random {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        (facts.columns, facts.varies) = (Some([self.column()].into()), true);
    }

    fn length(&self, _: &[Length], _: &[Dataset]) -> Length {
        Length::Endless
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        let keys = self.keys(cx);
        cx.flow(node, Numbers::new(&self.column(), u64::MAX, move |index| keys.of(index / 2).0[index as usize % 2]))
    }
}
