"""`penstock.graph`: building, printing, running, comparing and rewriting."""

import xml.etree.ElementTree

import numpy as np
import pytest

from penstock import float32, graph, jit

IMAGE = (1, 227, 227, 3)


def one_op(op, *constants, dtype=float32):
    g = graph.Graph()
    g.output(g.add(op, g.input("x", dtype, IMAGE), *(g.constant(value, dtype) for value in constants)))
    return g


def test_reciprocal_becomes_a_power_of_minus_one():
    original = one_op("Reciprocal")
    lowered = graph.rewrite(original, ["reciprocal_to_pow"])
    assert graph.compare(lowered, one_op("Pow", -1.0)) == (True, None)
    assert [node.op for node in lowered.find("Pow")[0].inputs] == ["Input", "Constant"]
    assert lowered.find("Pow")[0].shape == IMAGE
    assert original.find("Reciprocal") and not lowered.find("Reciprocal")
    x = np.random.default_rng(0).standard_normal(IMAGE, np.float32)
    np.testing.assert_allclose(lowered.run(x), 1 / x, rtol=1e-6)


def test_another_exponent_compares_unequal_and_the_reason_names_the_constant():
    comparison = graph.compare(graph.rewrite(one_op("Reciprocal"), ["reciprocal_to_pow"]), one_op("Pow", 0.0))
    assert not comparison and not comparison.equal
    assert comparison.reason == (
        "`%0 = Constant` has value float32[](-1.0) in the first graph and float32[](0.0) in the second"
    )


def test_the_inverse_rule_restores_the_graph_and_both_together_loop():
    assert graph.compare(graph.rewrite(one_op("Pow", -1.0), "pow_to_reciprocal"), one_op("Reciprocal"))
    with pytest.raises(ValueError, match="`pow_to_reciprocal` and `reciprocal_to_pow` loop"):
        graph.rewrite(one_op("Reciprocal"), ["reciprocal_to_pow", "pow_to_reciprocal"])


def test_explain_says_why_a_rule_declined():
    assert "not known to be a float" in graph.explain(one_op("Reciprocal", dtype=np.int32), "reciprocal_to_pow")
    assert graph.explain(one_op("Reciprocal"), "reciprocal_to_pow") == "reciprocal_to_pow fired\n"


def test_building_and_running():
    g = graph.Graph()
    x, y = g.input("x", float32, ("n", 3)), g.input("y", float32, (3,))
    scaled = g.add("Multiply", g.add("Add", x, y), 2)
    g.output(scaled, g.add("Sum", scaled, axis=1))
    assert (scaled.dtype, scaled.shape, x.name, g.outputs[0]) == (np.float32, ("n", 3), "x", scaled)
    assert g.find("Constant")[0].attrs == {"value": 2}
    doubled, sums = g.run(np.ones((2, 3), np.float32), [0, 1, 2])
    assert (doubled.tolist(), sums.tolist(), sums.dtype) == ([[2, 4, 6]] * 2, [12, 12], np.float32)
    with pytest.raises(TypeError, match=r"`x` is float32\[n, 3\], but it was given float64\[2, 3\]"):
        g.run(np.ones((2, 3)), [0, 1, 2])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda g, x: g.add("Frobnicate", x), "no op named `Frobnicate`"),
        (lambda g, x: g.add("Pow", x), "takes 2 inputs, not 1"),
        (lambda g, x: g.add("Sum", x, axes=1), "with `axes`"),
        (lambda g, x: graph.Graph().add("Abs", x), "belongs to another graph"),
        (lambda g, x: g.input("x"), "already has an input"),
        (lambda g, x: g.run(1), "has no outputs"),
        (lambda g, x: graph.Graph.parse("%0 = Abs %1"), "line 1, column 10: this value is not defined"),
        (lambda g, x: graph.Graph.parse("Break to=0"), "names no fitting construct"),
        (lambda g, x: graph.rewrite(one_op("Abs"), ["tidy"]), "no rule named `tidy`; the rules are fold_constants"),
        (lambda g, x: graph.Rule(lambda x: x, lambda x: -x), "must apply an operation"),
        (lambda g, x: graph.Rule(lambda x, y: x + y, lambda x: x), "takes 2 arguments"),
        (lambda g, x: graph.Rule(lambda x: x if x else -x, lambda x: x), "no branches"),
    ],
)
def test_mistakes_are_named(action, message):
    g = graph.Graph()
    with pytest.raises(ValueError, match=message):
        action(g, g.input("x"))


def tangled(x, n):
    if n > 9:
        raise ValueError(f'{n} is "too" large')
    for i in range(n):
        if i == 2:
            continue
        last = x[..., i:] * 2 + 1
    return last if n < 4 else tangled(x, n - 1)


@pytest.mark.parametrize("optimized", [False, True])
def test_text_reads_back_and_runs(optimized):
    x = np.arange(6.0)
    g = jit(tangled).graph(x, 5, optimized=optimized)
    again = graph.Graph.parse(str(g))
    assert graph.compare(again, g) and str(again) == str(g)
    assert bool(g.find("Fused")) == optimized
    np.testing.assert_array_equal(again.run(x, 5), tangled(x, 5))


def test_pictures_keep_text_as_text():
    g = graph.Graph()
    g.output(g.add("Abs", g.input('<b>"&', float32, (2,))))
    texts = [text.text for text in xml.etree.ElementTree.fromstring(g._repr_svg_()).findall("{*}text")]
    assert '%"<b>\\"&"' in texts and "Abs" in texts
    assert r"%\"<b>\\\"&amp;\": float32[2]" in g.to_dot()
    assert xml.etree.ElementTree.fromstring(jit(tangled).graph(np.ones(3), 2)._repr_svg_()).findall("{*}rect")


MAGNITUDE = graph.Rule(pattern=lambda x: np.sqrt(x * x), replacement=lambda x: np.abs(x))


def graph_of(fn, *args):
    return jit(fn).graph(*(args or [np.ones(3)]))


def test_a_users_rule_rewrites_every_match():
    before = graph_of(lambda a: np.sqrt(np.multiply(a, a)) + np.sqrt((t := a + 1) * t))
    assert graph.compare(graph.rewrite(before, [MAGNITUDE]), graph_of(lambda a: np.abs(a) + np.abs(a + 1)))


def test_a_users_rule_needs_its_arguments_and_constants_to_match():
    different = graph_of(lambda a, b: np.sqrt(a * b), np.ones(3), np.ones(3))
    assert graph.compare(graph.rewrite(different, [MAGNITUDE]), different)
    double = graph.Rule(lambda x: x * 2, lambda x: x + x)
    assert graph.rewrite(one_op("Multiply", 2.0), double).find("Add")
    assert not graph.rewrite(one_op("Multiply", 3.0), double).find("Add")


def test_a_users_rule_declines_to_change_a_type_or_cross_a_write():
    def overwrites(a):
        square = a * a
        a[0] = 5
        return np.sqrt(square)

    assert "gives int64[?] where the pattern gives float64[?]" in graph.explain(
        graph_of(lambda a: np.sqrt(a * a), np.arange(3)), MAGNITUDE
    )
    assert "may be written" in graph.explain(graph_of(overwrites), MAGNITUDE)


def test_where_sees_what_matched():
    rule = graph.Rule(
        lambda x, c: x / c, lambda x, c: x * (1 / c), where=lambda x, c: c.value == 4 and x.shape == IMAGE
    )
    assert graph.compare(graph.rewrite(one_op("Divide", 4.0), [rule, "fold_constants"]), one_op("Multiply", 0.25))
    assert "`where` is false" in graph.explain(one_op("Divide", 3.0), rule)
    with pytest.raises(ZeroDivisionError):
        graph.rewrite(one_op("Abs"), graph.Rule(lambda x: abs(x), lambda x: -x, where=lambda x: 1 / 0))


def test_a_users_rule_that_loops_is_named():
    with pytest.raises(ValueError, match="the rule `swap` loops"):
        graph.rewrite(one_op("Add", 1.0), graph.Rule(lambda x, y: x + y, lambda x, y: y + x, name="swap"))
