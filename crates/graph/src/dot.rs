//! Graphviz output.

use std::fmt::Write;

use crate::print::Labels;
use crate::{Graph, Origin, RegionId};

/// `text` as the inside of a quoted DOT string, in which it stays plain text.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n")
}

impl Graph {
    /// The graph in the DOT language, with a cluster for each region.
    pub fn to_dot(&self) -> String {
        let mut out = String::from("digraph {\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n");
        self.dot_region(&mut out, &Labels::new(self), Graph::ROOT).expect("a string takes any text");
        for node in self.nodes() {
            for &input in node.inputs() {
                let source = match self.origin(input) {
                    Origin::Result(producer, _) => format!("n{}", producer.index()),
                    Origin::Input(..) => format!("v{}", input.index()),
                };
                out += &format!("  {source} -> n{};\n", node.id().index());
            }
        }
        out + "}\n"
    }

    fn dot_region(&self, out: &mut String, labels: &Labels, region: RegionId) -> std::fmt::Result {
        for &input in self.region_inputs(region) {
            let label = escape(&format!("{}: {}", labels.of(input), self.ty(input)));
            writeln!(out, "  v{} [label=\"{label}\", shape=ellipse];", input.index())?;
        }
        for node in self.nodes_in(region) {
            let attrs = node.attrs().iter().map(|(name, value)| format!("\n{name}={}", value.summary()));
            let label = escape(&(node.op().name.to_string() + &attrs.collect::<String>()));
            writeln!(out, "  n{} [label=\"{label}\"];", node.id().index())?;
            for (position, &inner) in node.regions().iter().enumerate() {
                let title = escape(&format!("{} {position}", labels.describe(node)));
                writeln!(out, "  subgraph cluster_{} {{\n  label=\"{title}\";", inner.index())?;
                self.dot_region(out, labels, inner)?;
                writeln!(out, "  }}")?;
            }
        }
        Ok(())
    }
}
