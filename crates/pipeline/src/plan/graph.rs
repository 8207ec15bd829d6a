//! A plan as a graph, and a graph as a plan.

use std::collections::HashMap;

use penstock_graph::{Attr, Attrs, Dialect, Graph, Op, Report, ValueId};

use super::field::Handle;
use super::{Dataset, StageId, rules, stage_of};
use crate::sources::{self, Fetch, Sample};
use crate::{Error, Result, stages};

/// The attribute that holds a [`StageId`].
pub(super) const STAGE: &str = "stage";

pub static OPS: &[&Op] = &[
    &sources::FETCH,
    &sources::GENERATOR,
    &sources::GET_ITEM,
    &sources::PARSE,
    &sources::RANGE,
    &sources::SAMPLE,
    &sources::SLICES,
    &sources::TF_RECORD,
    &stages::BATCH,
    &stages::BUCKET,
    &stages::CACHE,
    &stages::CONCAT,
    &stages::FILTER,
    &stages::FLAT_MAP,
    &stages::FREEZE,
    &stages::MAP,
    &stages::MAP_ROWS,
    &stages::PART,
    &stages::PREFETCH,
    &stages::PROJECT,
    &stages::RENAME,
    &stages::REPEAT,
    &stages::SHARD,
    &stages::SHUFFLE,
    &stages::SKIP,
    &stages::TAKE,
    &stages::UNBATCH,
    &stages::ZIP,
];

/// Reads plans back from text. The functions and data that the text names are taken from other graphs.
#[derive(Default)]
pub struct PlanDialect {
    objects: HashMap<String, Attr>,
}

impl PlanDialect {
    pub fn with_objects_of(mut self, graph: &Graph) -> PlanDialect {
        for (_, attr) in graph.nodes().flat_map(|node| node.attrs().iter()) {
            if let Attr::Object(object) = attr {
                self.objects.insert(object.name().into(), attr.clone());
            }
        }
        self
    }
}

impl Dialect for PlanDialect {
    fn op(&self, name: &str) -> Option<&'static Op> {
        OPS.op(name)
    }

    fn object(&self, name: &str) -> Option<Attr> {
        self.objects.get(name).cloned()
    }
}

#[derive(Default)]
struct Writer {
    graph: Graph,
    /// The name of each object by its address, and how many objects have asked for each name.
    names: HashMap<usize, String>,
    namesakes: HashMap<String, usize>,
    /// The data that enclosing `Fetch` stages read, which the `Sample` of their positions refers to as well.
    fetched: Vec<(usize, ValueId)>,
}

impl Writer {
    /// A dataset that is used twice is written twice, because each use runs on its own.
    fn write(&mut self, dataset: &Dataset) -> ValueId {
        let inputs: Vec<ValueId> = if let (Some(Fetch { .. }), [positions, data]) =
            (dataset.stage_as(), dataset.inputs())
        {
            let written = self.write(data);
            self.fetched.push((data.address(), written));
            let positions = self.write(positions);
            self.fetched.pop();
            vec![positions, written]
        } else if let Some(Sample { .. }) = dataset.stage_as()
            && let Some(&(_, written)) = self.fetched.iter().rfind(|(address, _)| *address == dataset.input().address())
        {
            vec![written]
        } else {
            dataset.inputs().iter().map(|input| self.write(input)).collect()
        };
        let mut attrs = Attrs::new();
        for (name, attr) in dataset.stage().attrs().iter() {
            attrs.set(name.to_owned(), attr.as_object().map_or_else(|| attr.clone(), |handle| self.rename(&handle)));
        }
        let id = self.graph.node_count() as i64;
        self.graph.add(dataset.stage().op(), &inputs, attrs.with(STAGE, id))
    }

    fn rename(&mut self, handle: &Handle) -> Attr {
        let mut unique = handle.clone();
        let name = self.names.entry(handle.address).or_insert_with(|| {
            let count = self.namesakes.entry(handle.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count == 1 { handle.name.clone() } else { format!("{}.{count}", handle.name) }
        });
        unique.name.clone_from(name);
        Attr::object(unique)
    }
}

impl Dataset {
    /// The plan as it was written.
    pub fn graph(&self) -> Graph {
        let mut writer = Writer::default();
        let output = writer.write(self);
        writer.graph.set_outputs(&[output]);
        writer.graph
    }

    /// The plan after the rules have run, and what they did.
    pub fn optimized_graph(&self) -> Result<(Graph, Report)> {
        let mut graph = self.graph();
        let report = rules::optimize(&mut graph)?;
        Ok((graph, report))
    }

    pub fn from_graph(graph: &Graph) -> Result<Dataset> {
        match graph.outputs() {
            [output] => Dataset::from_value(graph, *output, &mut HashMap::new()),
            outputs => Err(Error::Value(format!("a plan has one output, not {}", outputs.len()))),
        }
    }

    /// A private copy of the plan for one iterator to run, with its stages numbered.
    pub(crate) fn prepared(&self, optimize: bool) -> Result<Dataset> {
        Dataset::from_graph(&if optimize { self.optimized_graph()?.0 } else { self.graph() })
    }

    pub(super) fn from_value(graph: &Graph, value: ValueId, built: &mut HashMap<ValueId, Dataset>) -> Result<Dataset> {
        if let Some(dataset) = built.get(&value) {
            return Ok(dataset.clone());
        }
        let node = graph.producer(value).ok_or_else(|| Error::Value("a plan has no inputs".into()))?;
        let inputs =
            node.inputs().iter().map(|&input| Dataset::from_value(graph, input, built)).collect::<Result<_>>()?;
        let id = node.attr(STAGE).and_then(Attr::as_int).unwrap_or(node.id().index() as i64);
        let dataset = Dataset::numbered(stage_of(node).map_err(Error::Value)?, inputs, StageId(id as u32))?;
        built.insert(value, dataset.clone());
        Ok(dataset)
    }
}
