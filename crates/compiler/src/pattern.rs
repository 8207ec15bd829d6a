//! A rule that users write as two functions: what to look for, and what to put in its place.

use penstock_graph::{
    CONSTANT, Effects, Exactness, Graph, NewNode, Node, NodeId, Op, RETURN, Replacement, Rewrite, Rewriter, Skip,
    ValueId, require,
};
use penstock_runtime::{Value, ops};

use crate::rules::nothing_written_before;

/// Given the graph and what each input of the pattern matched, says whether to go ahead. An error stops the rewrite.
pub type Guard<'a> = Box<dyn Fn(&Graph, &[ValueId]) -> Result<bool, String> + 'a>;

pub struct PatternRule<'a> {
    name: String,
    pattern: Graph,
    replacement: Graph,
    guard: Option<Guard<'a>>,
    /// Whether the graph to be rewritten writes anything.
    has_writes: bool,
}

/// A function of arrays as plain wiring, without the checks that its arguments are arrays.
fn wiring(role: &str, function: &Graph) -> Result<Graph, String> {
    let mut graph = function.clone();
    let checks = graph.nodes().filter(|node| [&ops::RECEIVER, &ops::OPERAND].contains(&node.op())).map(Node::id);
    for check in checks.collect::<Vec<_>>() {
        graph.replace_uses(graph.node(check).result(), graph.node(check).inputs()[0]);
        graph.remove(check);
    }
    graph.remove_dead_nodes();
    let acts = |node: &&Node| {
        node.op() != &RETURN
            && (node.results().len() != 1
                || graph.effects(node.id()).has(Effects::WRITES | Effects::DRAWS | Effects::JUMPS))
    };
    let culprit = graph.nodes().find(acts).map(Node::op);
    match culprit {
        Some(op) => {
            Err(format!("a {role} must be one expression with no branches, writes or draws, but it has a {}", op.name))
        }
        None if graph.outputs().len() != 1 => Err(format!("a {role} must have one output")),
        None => Ok(graph),
    }
}

/// Numbers match by value, so that `2` finds a float32 two.
fn same_constant(wanted: &penstock_graph::Attr, found: &penstock_graph::Attr) -> bool {
    let number = |attr| Value::from_attr(attr).number().map(|number| (number.integer(), number.to_f64().to_bits()));
    let alike =
        |((a, x), (b, y)): ((Option<i128>, u64), (Option<i128>, u64))| x == y && a.zip(b).is_none_or(|(a, b)| a == b);
    wanted == found || number(wanted).zip(number(found)).is_some_and(alike)
}

impl<'a> PatternRule<'a> {
    /// A rule for use on `subject`. The two functions take the same inputs.
    pub fn new(
        name: &str,
        pattern: &Graph,
        replacement: &Graph,
        guard: Option<Guard<'a>>,
        subject: &Graph,
    ) -> Result<Self, String> {
        let (pattern, replacement) = (wiring("pattern", pattern)?, wiring("replacement", replacement)?);
        let counts = (pattern.inputs().len(), replacement.inputs().len());
        if counts.0 != counts.1 {
            return Err(format!("the pattern takes {} arguments, and the replacement takes {}", counts.0, counts.1));
        }
        if pattern.producer(pattern.outputs()[0]).is_none_or(|root| root.op() == &CONSTANT) {
            return Err("a pattern must apply an operation to its arguments".to_string());
        }
        if let Some(position) = pattern.inputs().iter().position(|&input| pattern.users(input).len() == 0) {
            return Err(format!("the pattern does not use its argument {position}"));
        }
        let has_writes = subject.region_effects(Graph::ROOT).has(Effects::WRITES);
        Ok(PatternRule { name: name.to_string(), pattern, replacement, guard, has_writes })
    }

    /// What each value of the pattern matched, by index.
    fn find(&self, cx: &mut Rewriter<'_>, root: &Node) -> Option<Vec<Option<ValueId>>> {
        let mut matched = vec![None; self.pattern.value_bound()];
        let mut pending =
            vec![(self.pattern.outputs()[0], *root.results().first().filter(|_| root.results().len() == 1)?)];
        while let Some((wanted, found)) = pending.pop() {
            if let Some(constant) = self.pattern.constant(wanted) {
                same_constant(constant, cx.constant(found)?).then_some(())?;
            } else if let Some(earlier) = matched[wanted.index()].replace(found) {
                (earlier == found).then_some(())?;
            } else if let Some(wanted) = self.pattern.producer(wanted) {
                let found = cx.match_op(found, wanted.op()).ok()?;
                let found = cx.node(found);
                let alike = wanted.attrs().iter().all(|(name, attr)| found.attr(name) == Some(attr));
                (alike && found.inputs().len() == wanted.inputs().len()).then_some(())?;
                pending.extend(wanted.inputs().iter().copied().zip(found.inputs().iter().copied()));
            }
        }
        Some(matched)
    }
}

impl Rewrite for PatternRule<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn exactness(&self) -> Exactness {
        Exactness::Inexact
    }

    fn root(&self) -> Option<&'static Op> {
        self.pattern.producer(self.pattern.outputs()[0]).map(Node::op)
    }

    fn apply(&self, cx: &mut Rewriter<'_>, root: NodeId) -> Result<Replacement, Skip> {
        let node = cx.node(root).clone();
        let matched = self.find(cx, &node).ok_or(Skip::NoMatch)?;
        let arguments: Vec<ValueId> = self.pattern.inputs().iter().filter_map(|input| matched[input.index()]).collect();
        let mut inner = self.pattern.nodes().filter_map(|node| cx.producer(matched[node.results().first()?.index()]?));
        let undisturbed = !self.has_writes
            || inner.all(|inner| inner.id() == root || nothing_written_before(cx, inner.id(), vec![root]));
        drop(inner);
        require!(undisturbed, "an array may be written between the nodes that match");
        require!(
            self.guard.as_ref().map_or(Ok(true), |guard| guard(cx, &arguments)).map_err(Skip::Failed)?,
            "`where` is false"
        );

        let mut copies = vec![None; self.replacement.value_bound()];
        self.replacement
            .inputs()
            .iter()
            .zip(&arguments)
            .for_each(|(input, &argument)| copies[input.index()] = Some(argument));
        let copy_of = |copies: &[Option<ValueId>], value: &ValueId| copies[value.index()].expect("inputs come first");
        for node in self.replacement.nodes().filter(|node| node.op() != &RETURN) {
            let inputs: Vec<ValueId> = node.inputs().iter().map(|input| copy_of(&copies, input)).collect();
            let copy = cx.insert(NewNode::new(node.op(), &inputs).attrs(node.attrs().clone()));
            copies[node.result().index()] = Some(cx.node(copy).result());
        }
        let output = copy_of(&copies, &self.replacement.outputs()[0]);
        let (old, new) = (cx.ty(node.result()), cx.ty(output));
        require!(old.agrees_with(new), "the replacement gives {new} where the pattern gives {old}");
        require!(
            !(self.has_writes && arguments.contains(&output)),
            "the replacement is its own argument, and the graph writes arrays"
        );
        Ok(output.into())
    }
}
