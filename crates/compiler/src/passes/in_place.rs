//! Makes in-place operators on arrays easier on the passes that follow.
//!
//! A write to a new array that nothing else has seen becomes the plain operator, which can fuse. After any other, users
//! take the array itself rather than the operator's result, so that a loop need not carry it.

use penstock_graph::{Graph, Node};
use penstock_runtime::{Def, Yields};

use super::fold::change_op;
use super::node_ids;
use crate::Types;

fn writes_unseen_array(graph: &Graph, types: &Types, node: &Node, plain: &Def) -> bool {
    let (target, inputs) = (node.inputs()[0], types.inputs(node));
    let is_new = graph.producer(target).is_some_and(|producer| {
        let is_fresh = Def::of(producer.op()).is_some_and(|def| def.yields != Yields::Alias);
        is_fresh && producer.parent() == node.parent() && graph.has_one_use(producer.id())
    });
    // With a number on the right, the shape cannot grow.
    let result = plain.result_type(&inputs).array().map(|array| (array.dtype, array.rank));
    is_new
        && inputs[1].num().is_some()
        && inputs[0].array().is_some_and(|array| array.writable && result == Some((array.dtype, array.rank)))
}

pub(super) fn simplify_writes(graph: &mut Graph, types: &mut Types) -> usize {
    let mut count = 0;
    for id in node_ids(graph) {
        let node = graph.node(id);
        let Some(plain) = Def::of(node.op()).and_then(|def| def.in_place_of) else { continue };
        if Def::of(plain).is_some_and(|plain| writes_unseen_array(graph, types, node, plain)) {
            change_op(graph, types, id, plain);
            count += 1;
        } else if types.of(node.inputs()[0]).array().is_some() && graph.use_count(id) > 0 {
            graph.replace_uses(node.result(), node.inputs()[0]);
            count += 1;
        }
    }
    count
}
