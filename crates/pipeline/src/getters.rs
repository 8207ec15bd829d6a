//! Questions about a dataset. None of them changes its epoch count.

use crate::data::{Names, Row, Run};
use crate::host::host;
use crate::iterator::until_ready;
use crate::plan::Length;
use crate::stages::{Batch, Repeat};
use crate::{Dataset, Epochs, Error, Result, RowIterator};

impl Dataset {
    /// The rows in one epoch, if that is known without reading any.
    pub fn known_len(&self) -> Result<u64> {
        match self.length() {
            Length::Known(rows) if !self.may_skip() => Ok(rows.own),
            Length::Endless => Err(Error::Type("an endless dataset has no len()".into())),
            _ => Err(Error::Type(
                "this dataset has no len(), as only reading it would tell; get_dataset_size() counts its rows".into(),
            )),
        }
    }

    /// After a shard, a batch comes out short and the count of batches stays.
    fn may_skip(&self) -> bool {
        self.facts().holes && !self.facts().batched
    }

    /// The rows in one epoch, counted if need be. An endless repeat counts as one pass.
    pub fn count(&self) -> Result<u64> {
        let finite = self.without_endless_repeats()?;
        if finite.may_skip() {
            self.count_by_running(&finite, |run| !run.is_hole())
        } else {
            self.positions_in(&finite)
        }
    }

    /// The rows in one pass, holes included.
    pub(crate) fn count_positions(&self) -> Result<u64> {
        self.positions_in(self)
    }

    fn positions_in(&self, part: &Dataset) -> Result<u64> {
        self.measure(part)?
            .tally()
            .map(|rows| rows.own)
            .ok_or_else(|| Error::Type("an endless dataset cannot be counted".into()))
    }

    /// Runs only the part of the plan that has to run: files are scanned but not parsed, and later maps are not called.
    fn measure(&self, part: &Dataset) -> Result<Length> {
        if part.length() != Length::Unknown {
            return Ok(part.length());
        }
        // The input of a take or a zip may be an endless generator.
        let may_stop_early =
            part.facts().effects && [&crate::stages::TAKE, &crate::stages::ZIP].contains(&part.stage().op());
        // A split's input has the rows that its draws give with the split's seed.
        let fixes_draws = part.stage().op() == &crate::stages::FREEZE && part.input().facts().draws;
        if part.follows_its_inputs() && !may_stop_early && !fixes_draws && part.stage().op() != &crate::sources::FETCH {
            let lengths: Vec<Length> = part.inputs().iter().map(|input| self.measure(input)).collect::<Result<_>>()?;
            return Ok(part.stage().length(&lengths, part.inputs()));
        }
        let counted = if part.is_row_for_row() { part.input() } else { part };
        Ok(Length::of(self.count_by_running(counted, |_| true)?))
    }

    fn count_by_running(&self, part: &Dataset, counts: impl Fn(&Run) -> bool) -> Result<u64> {
        let (mut iterator, mut count) = (RowIterator::new(part, self, Epochs::One)?.uncounted(), 0);
        while let Some(rows) = until_ready(|| iterator.poll_rows())? {
            host().check_interrupt()?;
            if let Some(fault) = rows.runs().filter_map(Run::fault).find(|fault| !fault.skipped) {
                return Err(fault.error.clone());
            }
            count += rows.runs().filter(|run| counts(run)).map(|run| run.rows() as u64).sum::<u64>();
        }
        Ok(count)
    }

    fn without_endless_repeats(&self) -> Result<Dataset> {
        match self.stage_as() {
            _ if self.length() != Length::Endless => Ok(self.clone()),
            Some(Repeat { count: None }) => self.input().without_endless_repeats(),
            _ => self.with_inputs(self.inputs().iter().map(Dataset::without_endless_repeats).collect::<Result<_>>()?),
        }
    }

    /// The row that the next loop would start with.
    pub fn first_row(&self) -> Result<Option<Row>> {
        self.iter()?.uncounted().next_row()
    }

    /// Runs one row if a function decides the names.
    pub fn column_names(&self) -> Result<Names> {
        match &self.facts().columns {
            Some(names) => Ok(names.clone()),
            None => Ok(self.first_row()?.map(|row| row.names().clone()).unwrap_or_default()),
        }
    }

    /// The size of the last batch stage: 1 if there is none, and `None` if it varies.
    pub fn batch_size(&self) -> Option<usize> {
        match self.stage_as::<Batch>() {
            _ if !self.facts().batched => Some(1),
            Some(batch) => batch.fixed_size(),
            None if self.stage().op() == &crate::stages::BUCKET => None,
            None => self.rows_input()?.batch_size(),
        }
    }

    /// The count of the last repeat: 1 if there is none, and `None` if it is endless.
    pub fn repeat_count(&self) -> Option<u64> {
        match self.stage_as() {
            Some(Repeat { count }) => *count,
            None => self.rows_input().map_or(Some(1), Dataset::repeat_count),
        }
    }

    /// The input that the rows come from.
    fn rows_input(&self) -> Option<&Dataset> {
        self.inputs().get(usize::from(self.stage().op() == &crate::sources::FETCH))
    }
}
