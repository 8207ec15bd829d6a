//! The text form, which [`Graph::parse`] reads back.
//!
//! ```text
//! input %x: float32[2, ?]
//! %0 = Constant value=float32[](-1.0)
//! %1 = Pow %x, %0
//! Return %1
//! ```

use std::collections::HashSet;
use std::fmt::{self, Display, Write};

use penstock_array::{Array, DType, with_element};

use crate::lexer::is_word;
use crate::{Attr, Attrs, Graph, Node, RegionId, Type, ValueId};

/// A word, quoted if it would not read back as one.
pub(crate) struct Name<'a>(pub &'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_word(self.0) { f.write_str(self.0) } else { write!(f, "{:?}", self.0) }
    }
}

pub(crate) fn separated<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn elements(array: &Array) -> String {
    match array.dtype() {
        DType::Bool => separated(array.values::<u8>().iter().map(|&value| value != 0)),
        dtype => with_element!(dtype, T => separated(array.values::<T>().iter().map(|value| format!("{value:?}")))),
    }
}

impl Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Attr::None => f.write_str("none"),
            Attr::Bool(value) => write!(f, "{value}"),
            Attr::Int(value) => write!(f, "{value}"),
            Attr::Float(value) => write!(f, "{value:?}"),
            Attr::Str(text) => write!(f, "{text:?}"),
            Attr::DType(dtype) => write!(f, "{dtype}"),
            Attr::List(items) => write!(f, "[{}]", separated(items)),
            Attr::Array(array) => write!(f, "{}({})", self.ty(), elements(array)),
            Attr::Graph(graph) => {
                f.write_str("graph {\n")?;
                graph.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))?;
                f.write_str("}")
            }
            Attr::Object(object) => write!(f, "@{}", Name(object.name())),
        }
    }
}

impl Attr {
    /// One short line that tells attributes apart, for messages and pictures.
    pub fn summary(&self) -> String {
        const LONGEST: usize = 60;
        match self {
            Attr::Graph(graph) => graph.attrs.get("name").and_then(Attr::as_str).unwrap_or("graph").to_string(),
            Attr::Array(array) if array.data().len() > 8 * array.dtype().size() => format!("{}(...)", self.ty()),
            _ => {
                let text = self.to_string().replace('\n', " ");
                match text.char_indices().nth(LONGEST) {
                    Some((end, _)) => format!("{}...", &text[..end]),
                    None => text,
                }
            }
        }
    }
}

/// The `%name` of each value, by index. Values with no name of their own are numbered in the order of the text.
pub(crate) struct Labels(Vec<String>);

impl Labels {
    pub fn new(graph: &Graph) -> Labels {
        let mut labels = vec![String::from("%?"); graph.value_bound()];
        let (mut taken, mut count) = (HashSet::new(), 0);
        let defined = graph.nodes().flat_map(|node| {
            node.results().iter().chain(node.regions().iter().flat_map(|&region| graph.region_inputs(region)))
        });
        for &value in graph.inputs().iter().chain(defined) {
            labels[value.index()] = match graph.name(value).filter(|&name| taken.insert(name)) {
                Some(name) => format!("%{}", Name(name)),
                None => {
                    count += 1;
                    format!("%{}", count - 1)
                }
            };
        }
        Labels(labels)
    }

    pub fn of(&self, value: ValueId) -> &str {
        &self.0[value.index()]
    }

    /// A node as messages name it: `%3 = Pow`.
    pub fn describe(&self, node: &Node) -> String {
        match node.results() {
            [] => node.op().name.to_string(),
            results => format!("{} = {}", separated(results.iter().map(|&value| self.of(value))), node.op().name),
        }
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    labels: Labels,
}

impl Printer<'_> {
    fn definition(&self, value: ValueId, implied: &Type) -> String {
        match self.graph.ty(value) {
            ty if ty == implied => self.labels.of(value).to_string(),
            ty => format!("{}: {ty}", self.labels.of(value)),
        }
    }

    fn region(&self, out: &mut impl Write, region: RegionId, indent: &str) -> fmt::Result {
        if let inputs @ [_, ..] = self.graph.region_inputs(region) {
            let inputs = inputs.iter().map(|&input| self.definition(input, &Type::Any));
            writeln!(out, "{indent}input {}", separated(inputs))?;
        }
        for node in self.graph.nodes_in(region) {
            out.write_str(indent)?;
            if !node.results().is_empty() {
                let implied = if node.results().len() == 1 { self.graph.inferred_type(node.id()) } else { Type::Any };
                write!(out, "{} = ", separated(node.results().iter().map(|&value| self.definition(value, &implied))))?;
            }
            let inputs = node.inputs().iter().map(|&input| self.labels.of(input).to_string());
            let operands = separated(inputs.chain(assignments(node.attrs(), indent)));
            write!(out, "{}{}{operands}", Name(node.op().name), if operands.is_empty() { "" } else { " " })?;
            for &region in node.regions() {
                out.write_str(" {\n")?;
                self.region(out, region, &format!("{indent}  "))?;
                write!(out, "{indent}}}")?;
            }
            out.write_char('\n')?;
        }
        Ok(())
    }
}

fn assignments(attrs: &Attrs, indent: &str) -> impl Iterator<Item = String> {
    attrs.iter().map(move |(name, value)| format!("{}={value}", Name(name)).replace('\n', &format!("\n{indent}")))
}

impl Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.attrs.is_empty() {
            writeln!(f, "attrs {}", separated(assignments(&self.attrs, "")))?;
        }
        Printer { graph: self, labels: Labels::new(self) }.region(f, Graph::ROOT, "")
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
