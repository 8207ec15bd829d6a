//! A dataset is a stage and its inputs. It never changes, so it can stand in any number of pipelines.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::{Facts, Length, Role, Stage};
use crate::error::ensure;
use crate::exec::Notes;
use crate::iterator::EpochCount;
use crate::{Callback, Result};

/// Stages call their inputs recursively, so the depth is bounded by the stack.
const MOST_DEPTH: usize = 1000;
const MOST_STAGES: usize = 1_000_000;

/// A stage's place in the plan as it was written, counted inputs first. No rewrite changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct StageId(pub u32);

impl StageId {
    /// Of a stage that a rule added, which saves nothing.
    pub const ADDED: StageId = StageId(u32::MAX);
}

#[derive(Clone)]
pub struct Dataset(Arc<Node>);

struct Node {
    stage: Arc<dyn Stage>,
    inputs: Vec<Dataset>,
    facts: Facts,
    length: Length,
    depth: usize,
    stages: usize,
    /// Only in the copy of a plan that one iterator runs.
    id: StageId,
    notes: Arc<Notes>,
    epochs: Mutex<EpochCount>,
}

impl Dataset {
    pub(crate) fn new(stage: impl Stage, inputs: Vec<Dataset>) -> Result<Dataset> {
        Dataset::numbered(Arc::new(stage), inputs, StageId::default())
    }

    pub(crate) fn numbered(stage: Arc<dyn Stage>, inputs: Vec<Dataset>, id: StageId) -> Result<Dataset> {
        Dataset::noted(stage, inputs, id, Arc::default())
    }

    pub(crate) fn noted(
        stage: Arc<dyn Stage>,
        inputs: Vec<Dataset>,
        id: StageId,
        notes: Arc<Notes>,
    ) -> Result<Dataset> {
        let depth = 1 + inputs.iter().map(|input| input.0.depth).max().unwrap_or(0);
        let stages = 1 + inputs.iter().map(|input| input.0.stages).sum::<usize>();
        ensure!(depth <= MOST_DEPTH, "a pipeline may be at most {MOST_DEPTH} stages deep");
        ensure!(stages <= MOST_STAGES, "a pipeline may have at most {MOST_STAGES} stages");
        let mut facts = Facts::of_inputs(&inputs);
        stage.derive(&mut facts, &inputs);
        let length = stage.length(&inputs.iter().map(Dataset::length).collect::<Vec<_>>(), &inputs);
        let epochs = Mutex::default();
        Ok(Dataset(Arc::new(Node { stage, inputs, facts, length, depth, stages, id, notes, epochs })))
    }

    /// Fails now if the last stage's function has to compile and does not.
    pub(crate) fn checking_compilation(self, function: &Callback) -> Result<Dataset> {
        if function.must_compile() {
            function.for_epoch(self.stage().function(self.inputs()).and_then(|(_, parameters)| parameters).as_ref())?;
        }
        Ok(self)
    }

    pub(crate) fn functions(&self) -> Vec<Callback> {
        self.stage().functions()
    }

    /// Calls `visit` on this stage and every one before it.
    pub(crate) fn walk(&self, visit: &mut dyn FnMut(&Dataset)) {
        self.inputs().iter().for_each(|input| input.walk(visit));
        visit(self);
    }

    /// Adds a stage whose only input is this dataset.
    pub(crate) fn then(&self, stage: impl Stage) -> Result<Dataset> {
        Dataset::new(stage, vec![self.clone()])
    }

    /// The same stage on other inputs.
    pub(crate) fn with_inputs(&self, inputs: Vec<Dataset>) -> Result<Dataset> {
        Dataset::numbered(self.0.stage.clone(), inputs, StageId::default())
    }

    pub(crate) fn with_first_input(&self, first: Dataset) -> Result<Dataset> {
        self.with_inputs([first].into_iter().chain(self.inputs()[1..].iter().cloned()).collect())
    }

    /// Applies `change` to what lies beneath the last run of stages that `passes`, and then those stages again.
    pub(crate) fn beneath(
        &self,
        passes: &dyn Fn(&Dataset) -> bool,
        change: &mut dyn FnMut(&Dataset) -> Result<Dataset>,
    ) -> Result<Dataset> {
        if passes(self) { self.with_first_input(self.input().beneath(passes, change)?) } else { change(self) }
    }

    pub(crate) fn is_row_for_row(&self) -> bool {
        self.stage().role() == Role::RowForRow || self.stage().is_identity()
    }

    /// Whether its inputs' lengths decide its own, whatever is in the rows.
    pub(crate) fn follows_its_inputs(&self) -> bool {
        self.stage().length(&vec![Length::of(1); self.inputs().len()], self.inputs()) != Length::Unknown
    }

    pub(crate) fn stage(&self) -> &dyn Stage {
        &*self.0.stage
    }

    pub(crate) fn stage_as<T: Stage>(&self) -> Option<&T> {
        (self.stage() as &dyn Any).downcast_ref()
    }

    pub(crate) fn inputs(&self) -> &[Dataset] {
        &self.0.inputs
    }

    pub(crate) fn input(&self) -> &Dataset {
        &self.0.inputs[0]
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.0.facts
    }

    pub(crate) fn length(&self) -> Length {
        self.0.length
    }

    pub(crate) fn id(&self) -> StageId {
        self.0.id
    }

    pub(crate) fn notes(&self) -> &Arc<Notes> {
        &self.0.notes
    }

    pub(crate) fn epochs(&self) -> &Mutex<EpochCount> {
        &self.0.epochs
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}
