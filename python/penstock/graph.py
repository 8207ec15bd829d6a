"""Builds, compares and rewrites graphs: those of functions and those of pipelines alike."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from penstock._native import graph as _native

Graph = _native.Graph
Node = _native.Node

__all__ = ["Comparison", "Graph", "Match", "Node", "Rule", "compare", "explain", "rewrite", "rule_names"]


class Comparison(NamedTuple):
    """The outcome of `compare`, which is true if the graphs are equal."""

    equal: bool
    reason: str | None

    def __bool__(self) -> bool:
        return self.equal


class Match(NamedTuple):
    """What one argument of a pattern matched. Whatever is unknown is `None`, as `value` is unless it is a constant."""

    op: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    value: Any


def _as_graph(function: Callable[..., Any] | Graph) -> Graph:
    if isinstance(function, Graph):
        return function
    parameters = inspect.signature(function).parameters.values()
    return _native.function_graph(function, sum(parameter.default is parameter.empty for parameter in parameters))


class Rule:
    """Replaces what `pattern` computes by what `replacement` computes from the same arguments.

    Each is a function that is one expression, or a `Graph`. `where`, if given, receives a `Match` for each argument and
    says whether to go ahead. The rule declines where the replacement would have another type.
    """

    def __init__(
        self,
        pattern: Callable[..., Any] | Graph,
        replacement: Callable[..., Any] | Graph,
        where: Callable[..., object] | None = None,
        name: str | None = None,
    ) -> None:
        self.pattern = _as_graph(pattern)
        self.replacement = _as_graph(replacement)
        self.where = where
        ends = (graph.outputs[0].op if graph.outputs else "nothing" for graph in (self.pattern, self.replacement))
        self.name = name or "_to_".join(ends).lower()
        # A rule that can never work should fail here, not at its first use.
        _rewrite(Graph.parse("Return"), self)

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"


def _spec(rule: str | Rule) -> str | tuple[str, Graph, Graph, Callable[[list[Any]], object] | None]:
    if isinstance(rule, str):
        return rule
    if not isinstance(rule, Rule):
        raise TypeError(f"a rule is a name or a Rule, not {type(rule).__name__}")
    where = rule.where
    return rule.name, rule.pattern, rule.replacement, where and (lambda facts: where(*(Match(*fact) for fact in facts)))


def _rewrite(graph: Graph, rules: str | Rule | Iterable[str | Rule]) -> tuple[Graph, str]:
    return _native.rewrite(graph, [_spec(rule) for rule in ([rules] if isinstance(rules, str | Rule) else rules)])


def rewrite(graph: Graph, rules: str | Rule | Iterable[str | Rule]) -> Graph:
    """Returns a new graph with the rules applied until none fires. A rule is one of `rule_names()` or a `Rule`."""
    return _rewrite(graph, rules)[0]


def explain(graph: Graph, rules: str | Rule | Iterable[str | Rule]) -> str:
    """Says which of the rules `rewrite` would fire, and why the others that match would decline."""
    return _rewrite(graph, rules)[1]


def rule_names() -> list[str]:
    """The names of the built-in rules."""
    return _native.rule_names()


def compare(first: Graph, second: Graph) -> Comparison:
    """Checks ops, wiring, attributes, constants and input types, but not names. `reason` is the first difference."""
    reason = _native.difference(first, second)
    return Comparison(reason is None, reason)
