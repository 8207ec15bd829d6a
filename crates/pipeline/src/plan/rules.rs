//! Rewrites of plans. None changes the rows, their order, or the row at which an error appears.

use std::collections::HashMap;
use std::sync::Arc;

use penstock_graph::{
    Exactness, Graph, NodeId, Replacement, Report, Rewrite, Rewriter, Rule, Skip, ValueId, require, rule,
};

use super::graph::STAGE;
use super::{Dataset, Role, Stage, stage_of};
use crate::data::find_columns;
use crate::sources::{FETCH, PARSE, Parse, SLICES, Slices};
use crate::stages::{BATCH, Batch, PROJECT, Project, REPEAT};
use crate::{OnError, Result};

pub const RULES: &[Rule] = &[DROP_IDENTITY, DECODE_LAST, PROJECT_BEFORE_BATCH, PRUNE_FEATURES, PRUNE_SLICES];

pub fn optimize(graph: &mut Graph) -> Result<Report> {
    Ok(penstock_graph::rewrite(graph, &RULES.iter().map(|rule| rule as &dyn Rewrite).collect::<Vec<_>>())?)
}

/// Removes `take(-1)`, `skip(0)`, `repeat(1)` and the like.
const DROP_IDENTITY: Rule = Rule {
    name: "drop_identity",
    exactness: Exactness::Exact,
    root: None,
    apply: |cx, node| match stage_at(cx, node)?.is_identity() {
        true => Ok(cx.match_input(node, 0)?.into()),
        false => Err(Skip::NoMatch),
    },
};

/// Moves a stage that only decides order ahead of one that decodes. It then moves references, not rows, and the rows
/// that it leaves out are never decoded.
const DECODE_LAST: Rule = Rule { name: "decode_last", exactness: Exactness::Exact, root: None, apply: decode_last };

fn decode_last(cx: &mut Rewriter<'_>, order: NodeId) -> Result<Replacement, Skip> {
    if stage_at(cx, order)?.role() != Role::Order {
        return Err(Skip::NoMatch);
    }
    let decoded = cx.match_input(order, 0)?;
    let decode = cx.producer(decoded).ok_or(Skip::NoMatch)?.id();
    cx.watch(decode);
    let stage = stage_at(cx, decode)?;
    if stage.role() != Role::RowForRow {
        return Err(Skip::NoMatch);
    }
    // What the stage itself does shows in its facts when its first input does nothing.
    let mut inputs = cx.node(decode).inputs().to_vec();
    let own = inputs[1..].iter().map(|&input| Dataset::from_value(cx, input, &mut HashMap::new()));
    let alone = [Dataset::range(0, 0, 1)].into_iter().chain(own).collect::<Result<_>>();
    let alone = alone.and_then(|inputs| Dataset::numbered(stage, inputs, Default::default())).map_err(failed)?;
    let (facts, first, second) = (alone.facts(), cx.node(decode).op().name, cx.node(order).op().name);
    require!(!facts.calls, "{second} stays after {first}, whose function may have side effects");
    if cx.node(order).op() == &REPEAT {
        require!(!facts.holes, "Repeat has to see whether {first} skips every row");
        require!(!facts.varies, "what {first} reads changes with each pass of Repeat");
    }
    require!(cx.has_one_use(decode), "{first} also feeds another stage");
    inputs[0] = cx.add_like(order, &inputs[..1]);
    Ok(cx.add_like(decode, &inputs).into())
}

/// Columns that are dropped after a batch need not be stacked.
const PROJECT_BEFORE_BATCH: Rule = rule!(project_before_batch, Exact, project @ PROJECT(batch @ BATCH(input)) => |cx| {
    let options = Batch::build(cx.node(batch).attrs()).map_err(Skip::Failed)?;
    require!(options.per_batch_map.is_none(), "the batch's function may need the other columns");
    require!(options.pad.is_none_or(|pad| pad.is_empty()), "the batch pads columns by name");
    let projected = cx.add_like(project, &[input]);
    Ok(cx.add_like(batch, &[projected]))
});

/// Features that are dropped need not be parsed.
const PRUNE_FEATURES: Rule = rule!(prune_features, Exact, project @ PROJECT(parse @ PARSE(records)) => |cx| {
    let options = Parse::build(cx.node(parse).attrs()).map_err(Skip::Failed)?;
    require!(options.on_error == OnError::Raise, "a fault in any feature skips the row");
    let columns = projected(cx, project, &options.columns)?;
    Ok(add_changed(cx, parse, &Parse { columns, ..options }, &[records]))
});

/// Arrays that are dropped need not be copied.
const PRUNE_SLICES: Rule = rule!(prune_slices, Exact, project @ PROJECT(fetch @ FETCH(positions, slices @ SLICES())) => |cx| {
    let options = Slices::build(cx.node(slices).attrs()).map_err(Skip::Failed)?;
    let columns = projected(cx, project, &options.columns)?;
    let pruned = add_changed(cx, slices, &Slices { columns, ..options }, &[]);
    Ok(cx.add_like(fetch, &[positions, pruned]))
});

/// The columns that `project` keeps, if they are all among `present`.
fn projected(cx: &Rewriter<'_>, project: NodeId, present: &[String]) -> Result<crate::Names, Skip> {
    let Project { columns } = Project::build(cx.node(project).attrs()).map_err(Skip::Failed)?;
    require!(find_columns("project", present, &columns).is_ok(), "Project names a column that is not there");
    Ok(columns)
}

/// Adds a stage that takes over the identity of `old`.
fn add_changed(cx: &mut Rewriter<'_>, old: NodeId, stage: &dyn Stage, inputs: &[ValueId]) -> ValueId {
    let id = cx.node(old).attr(STAGE).cloned();
    let attrs = id.into_iter().fold(stage.attrs(), |attrs, id| attrs.with(STAGE, id));
    // Objects keep the names that they have in this graph.
    let named = cx.node(old).attrs().iter().filter(|(name, attr)| attrs.get(name) == Some(attr));
    let attrs = named.fold(attrs.clone(), |attrs, (name, attr)| attrs.with(name.to_owned(), attr.clone()));
    cx.add(stage.op(), inputs, attrs)
}

fn stage_at(cx: &Rewriter<'_>, node: NodeId) -> Result<Arc<dyn Stage>, Skip> {
    stage_of(cx.node(node)).map_err(|_| Skip::NoMatch)
}

fn failed(error: crate::Error) -> Skip {
    Skip::Failed(error.to_string())
}
