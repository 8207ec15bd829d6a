//! Checks that a graph is well formed.

use crate::print::Labels;
use crate::{Attr, Effects, Error, Graph, Node, RegionId, ValueId};

impl Graph {
    /// Checks that values are defined before they are used, that a jump ends each region, and each op's own rules.
    pub fn verify(&self) -> Result<(), Error> {
        self.verify_region(Graph::ROOT, &mut vec![false; self.value_bound()])
    }

    /// Whether a jump ends `region`.
    pub fn is_closed(&self, region: RegionId) -> bool {
        self.last(region).is_some_and(|last| last.op().effects.has(Effects::JUMPS))
    }

    /// Checks one node against its op's arity and rules.
    pub fn verify_node(&self, node: &Node) -> Result<(), String> {
        let op = node.op();
        if !op.inputs.allows(node.inputs().len()) {
            return Err(format!("it takes {}, not {}", op.inputs, node.inputs().len()));
        }
        if op.effects.has(Effects::JUMPS) && (node.next().is_some() || !node.results().is_empty()) {
            return Err("a jump must end its region and have no result".to_string());
        }
        if op.infer.is_some() && node.results().len() != 1 {
            return Err(format!("it has one result, not {}", node.results().len()));
        }
        op.verify.map_or(Ok(()), |verify| verify(self, node))
    }

    fn verify_region(&self, region: RegionId, visible: &mut [bool]) -> Result<(), Error> {
        let fault = |node, why: &str| Error(format!("`{}`: {why}", Labels::new(self).describe(node)));
        let show = |visible: &mut [bool], values: &[ValueId], shown| {
            values.iter().for_each(|value| visible[value.index()] = shown);
        };
        show(visible, self.region_inputs(region), true);
        for node in self.nodes_in(region) {
            if let Some(position) = node.inputs().iter().position(|input| !visible[input.index()]) {
                return Err(fault(node, &format!("input {position} is not defined before it")));
            }
            self.verify_node(node).map_err(|why| fault(node, &why))?;
            for (name, attr) in node.attrs().iter() {
                if let Attr::Graph(inner) = attr {
                    inner.verify().map_err(|why| fault(node, &format!("in `{name}`: {why}")))?;
                }
            }
            node.regions().iter().try_for_each(|&inner| self.verify_region(inner, visible))?;
            show(visible, node.results(), true);
        }
        if !self.is_closed(region) {
            return Err(match self.owner(region) {
                Some(owner) => fault(owner, "a region does not end with a jump"),
                None => Error("the graph has no outputs: it must end with `Return`".to_string()),
            });
        }
        show(visible, self.region_inputs(region), false);
        self.nodes_in(region).for_each(|node| show(visible, node.results(), false));
        Ok(())
    }
}
