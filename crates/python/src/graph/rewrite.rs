//! Rewriting from Python, with our rules by name and with the user's own.

use std::cell::RefCell;

use penstock_compiler::{Guard, PatternRule, Transform, transform_named, transform_names};
use penstock_graph::{Graph, Report, Rewrite};
use penstock_runtime::Ty;
use pyo3::prelude::*;

use super::{PyGraph, node, value_error};
use crate::function::{Argument, snapshot};

#[derive(FromPyObject)]
pub(super) enum RuleSpec<'py> {
    Named(String),
    /// A name, a pattern, a replacement, and what takes the [facts](node::facts) about each match.
    Own(String, PyRef<'py, PyGraph>, PyRef<'py, PyGraph>, Option<Bound<'py, PyAny>>),
}

/// The graph of a function of `arity` arguments of any type.
#[pyfunction]
pub(super) fn function_graph(function: &Bound<'_, PyAny>, arity: usize) -> PyResult<PyGraph> {
    snapshot(function, &(0..arity).map(|_| (None, Argument::Input(Ty::Any))).collect::<Vec<_>>()).map(PyGraph::from)
}

#[pyfunction]
pub(super) fn rule_names() -> Vec<&'static str> {
    transform_names().collect()
}

/// The rewritten graph, and a line for each rule that fired or declined.
///
/// Neighbouring rules go through the driver together. A pass over the whole graph runs where it stands in the list.
#[pyfunction]
pub(super) fn rewrite(
    py: Python<'_>,
    graph: &Bound<'_, PyGraph>,
    rules: Vec<RuleSpec<'_>>,
) -> PyResult<(PyGraph, String)> {
    let mut graph = Graph::clone(&*graph.try_borrow()?.verified()?);
    let (mut report, raised) = (Report::default(), RefCell::new(None));
    let named = |name: &str| {
        transform_named(name).ok_or_else(|| {
            value_error(format!("there is no rule named `{name}`; the rules are {}", rule_names().join(", ")))
        })
    };
    let is_pass =
        |rule: &RuleSpec<'_>| matches!(rule, RuleSpec::Named(name) if matches!(named(name), Ok(Transform::Pass(..))));
    for group in rules.chunk_by(|a, b| !is_pass(a) && !is_pass(b)) {
        let (mut own, mut ours) = (Vec::new(), Vec::new());
        for rule in group {
            match rule {
                RuleSpec::Named(name) => ours.push(Some(named(name)?)),
                RuleSpec::Own(name, pattern, replacement, condition) => {
                    let guard = condition.as_ref().map(|condition| -> Guard<'_> {
                        Box::new(|graph, matched| {
                            let facts = matched
                                .iter()
                                .map(|&value| node::facts(py, graph, value))
                                .collect::<PyResult<Vec<_>>>();
                            let holds = facts.and_then(|facts| condition.call1((facts,))?.is_truthy());
                            holds.map_err(|error| raised.borrow_mut().insert(error).to_string())
                        })
                    });
                    own.push(
                        PatternRule::new(name, &*pattern.verified()?, &*replacement.verified()?, guard, &graph)
                            .map_err(value_error)?,
                    );
                    ours.push(None);
                }
            }
        }
        let mut own = own.iter();
        let driven = ours.iter().filter_map(|transform| match transform {
            Some(Transform::Rule(rule)) => Some(*rule),
            Some(Transform::Pass(..)) => None,
            None => own.next().map(|rule| rule as &dyn Rewrite),
        });
        let outcome = match ours[0] {
            Some(pass @ Transform::Pass(..)) => pass.apply(&mut graph),
            _ => penstock_graph::rewrite(&mut graph, &driven.collect::<Vec<_>>()),
        };
        report.merge(outcome.map_err(|error| raised.take().unwrap_or_else(|| value_error(error)))?);
    }
    Ok((graph.into(), report.to_string()))
}
