//! Plans: the tree of stages that a user builds, its form as a graph, and the rules that rewrite it.

mod dataset;
mod explain;
mod facts;
mod field;
mod graph;
pub mod rules;
mod stage;
mod writer;

pub use dataset::Dataset;
pub(crate) use dataset::StageId;
pub(crate) use facts::{Facts, Length, Numbering, Steps, Tally};
pub use field::Shared;
pub(crate) use field::{Field, choices};
pub(crate) use graph::Notebook;
pub use graph::{OPS, PlanDialect};
pub(crate) use stage::{Build, Options, Role, Stage, stage, stage_of};
