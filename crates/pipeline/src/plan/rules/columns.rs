//! Rules that avoid making columns which are dropped later.

use penstock_graph::{Attr, NodeId, Rewriter, Rule, Skip, require, rule};

use super::{add_with, options};
use crate::data::find_columns;
use crate::plan::Field;
use crate::sources::{FETCH, PARSE, Parse, SLICES, Slices};
use crate::stages::{BATCH, Batch, MAP, Map, PROJECT, Project};
use crate::{Names, OnError};

pub const PROJECT_BEFORE_BATCH: Rule = rule!(project_before_batch, Exact, project @ PROJECT(batch @ BATCH(input)) => |cx| {
    let Batch { per_batch_map, pad, .. } = options(cx, batch, Batch::build)?;
    require!(per_batch_map.is_none(), "the batch's function may need the other columns");
    require!(pad.is_none_or(|pad| pad.is_empty()), "the batch pads columns by name");
    let projected = cx.add_like(project, &[input]);
    Ok(cx.add_like(batch, &[projected]))
});

pub const DROP_UNUSED_MAP: Rule = rule!(drop_unused_map, Exact, project @ PROJECT(map @ MAP(input)) => |cx| {
    let (stage, kept) = (options(cx, map, Map::build)?, options(cx, project, Project::build)?.columns);
    if stage.touches().is_none_or(|touched| touched.iter().any(|name| kept.contains(name))) {
        return Err(Skip::NoMatch);
    }
    require!(stage.function.code().is_some(), "the results of {} are unused, but it may have side effects", stage.function.name());
    require!(stage.on_error == OnError::Raise, "the results of {} are unused, but it decides which rows are skipped", stage.function.name());
    require!(stage.function.code().is_some_and(|code| !code.checks()), "the results of {} are unused, but it checks its rows", stage.function.name());
    Ok(cx.add_like(project, &[input]))
});

pub const PRUNE_FEATURES: Rule = rule!(prune_features, Exact, project @ PROJECT(parse @ PARSE(records)) => |cx| {
    let Parse { columns, on_error, .. } = options(cx, parse, Parse::build)?;
    require!(on_error == OnError::Raise, "a fault in any feature skips the row");
    let kept = projected(cx, project, &columns)?;
    Ok(add_with(cx, parse, &[records], "columns", kept))
});

pub const PRUNE_SLICES: Rule = rule!(prune_slices, Exact, project @ PROJECT(fetch @ FETCH(positions, slices @ SLICES())) => |cx| {
    let kept = projected(cx, project, &options(cx, slices, Slices::build)?.columns)?;
    let pruned = add_with(cx, slices, &[], "columns", kept);
    Ok(cx.add_like(fetch, &[positions, pruned]))
});

/// The columns that `project` keeps, if they are all among `present`.
fn projected(cx: &Rewriter<'_>, project: NodeId, present: &Names) -> Result<Attr, Skip> {
    let kept = options(cx, project, Project::build)?.columns;
    require!(find_columns("project", present, &kept).is_ok(), "Project names a column that is not there");
    Ok(kept.to_attr())
}
