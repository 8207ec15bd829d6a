//! A picture of a graph that needs no other program to draw.

use std::fmt::Write;

use crate::print::Labels;
use crate::{Graph, Node, Origin, RegionId, ValueId};

/// A larger graph makes a picture that nobody can read.
const MOST_NODES: usize = 400;
const LETTER: usize = 7;
const LINE: usize = 15;
const ROW: usize = 76;
const GAP: usize = 16;

/// A box, by its top left corner.
#[derive(Clone, Copy, Default)]
struct Shape {
    x: usize,
    y: usize,
    width: usize,
    height: usize,
}

struct Picture<'a> {
    graph: &'a Graph,
    labels: Labels,
    boxes: String,
    /// Where each value comes out.
    sources: Vec<Shape>,
    edges: String,
    /// How far each row is filled.
    rows: Vec<usize>,
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}

impl Graph {
    /// The graph as SVG, with data flowing down and a dashed line to each region. `None` if it is too large.
    pub fn to_svg(&self) -> Option<String> {
        if self.node_count() > MOST_NODES {
            return None;
        }
        let sources = vec![Shape::default(); self.value_bound()];
        let mut picture = Picture {
            graph: self,
            labels: Labels::new(self),
            boxes: String::new(),
            sources,
            edges: String::new(),
            rows: Vec::new(),
        };
        picture.region(Graph::ROOT, 0, None);
        let (width, height) = (picture.rows.iter().max().unwrap_or(&0) + GAP, picture.rows.len() * ROW + GAP);
        Some(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"monospace\" \
             font-size=\"11\" text-anchor=\"middle\">\n<g fill=\"none\" stroke=\"#888\">\n{}</g>\n{}</svg>\n",
            picture.edges, picture.boxes
        ))
    }
}

impl Picture<'_> {
    fn shape(&mut self, row: usize, lines: &[String], fill: &str) -> Shape {
        self.rows.resize(self.rows.len().max(row + 1), 0);
        let width = LETTER * lines.iter().map(|line| line.chars().count()).max().unwrap_or(0) + GAP;
        let shape @ Shape { x, y, height, .. } =
            Shape { x: self.rows[row] + GAP, y: row * ROW + GAP, width, height: LINE * lines.len() + 8 };
        self.rows[row] = x + width;
        _ = writeln!(
            self.boxes,
            "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"5\" fill=\"{fill}\" stroke=\"#888\"/>"
        );
        for (index, line) in lines.iter().enumerate() {
            _ = writeln!(
                self.boxes,
                "<text x=\"{}\" y=\"{}\">{}</text>",
                x + width / 2,
                y + LINE * (index + 1),
                escape(line)
            );
        }
        shape
    }

    fn edge(&mut self, from: Shape, to: Shape, share: (usize, usize), dashes: u8) {
        let (x, y, end) =
            (from.x + from.width / 2, from.y + from.height, to.x + to.width * (share.0 + 1) / (share.1 + 1));
        let (middle, top) = ((y + to.y) / 2, to.y);
        _ = writeln!(
            self.edges,
            "<path d=\"M{x} {y} C{x} {middle} {end} {middle} {end} {top}\" stroke-dasharray=\"{dashes}\"/>"
        );
    }

    fn row_after(&self, value: ValueId) -> usize {
        let leaves_from = match self.graph.origin(value) {
            Origin::Result(node, _) => self
                .graph
                .node(node)
                .regions()
                .iter()
                .flat_map(|&region| self.graph.walk(region))
                .flat_map(Node::inputs)
                .collect(),
            Origin::Input(..) => Vec::new(),
        };
        leaves_from.into_iter().chain([&value]).map(|value| self.sources[value.index()].y / ROW + 1).max().unwrap_or(0)
    }

    fn region(&mut self, region: RegionId, top: usize, owner: Option<Shape>) {
        for &input in self.graph.region_inputs(region) {
            let shape =
                self.shape(top, &[self.labels.of(input).to_string(), self.graph.ty(input).to_string()], "#e3f0e3");
            owner.into_iter().for_each(|owner| self.edge(owner, shape, (0, 1), 4));
            self.sources[input.index()] = shape;
        }
        for node in self.graph.nodes_in(region) {
            let attrs = node.attrs().iter().take(2).map(|(name, value)| format!("{name}={}", value.summary()));
            let lines: Vec<String> = [node.op().name.to_string()].into_iter().chain(attrs).collect();
            let row = node.inputs().iter().map(|&input| self.row_after(input)).fold(top, usize::max);
            let shape = self.shape(row, &lines, if node.regions().is_empty() { "#e6eefa" } else { "#fdf0d9" });
            for (position, input) in node.inputs().iter().enumerate() {
                self.edge(self.sources[input.index()], shape, (position, node.inputs().len()), 0);
            }
            owner.filter(|_| node.next().is_none()).into_iter().for_each(|owner| self.edge(owner, shape, (0, 1), 4));
            node.results().iter().for_each(|result| self.sources[result.index()] = shape);
            node.regions().iter().for_each(|&inner| self.region(inner, row + 1, Some(shape)));
        }
    }
}
