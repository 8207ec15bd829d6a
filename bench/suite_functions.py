"""Compiled functions beside NumPy, Numba, JAX and MindSpore's graph mode, and the rewriter on large graphs.

    python bench/suite_functions.py [networks] [loops] [rewrite] [--engines penstock,numba]

Each engine runs in a process of its own, gets its input in its own array type, and is checked against NumPy.
"""

import argparse
import os
import statistics
import time

import function_cases
import numpy as np
from harness import heading, in_child, serve_child, table

SHAPES = {"2x3": (2, 3), "1024x1024": (1024, 1024)}


def seconds(call, budget=0.15):
    """The least time for one call, over several rounds of enough calls to time."""
    start = time.perf_counter()
    call()
    count = max(1, min(20_000, int(budget / 7 / (time.perf_counter() - start))))
    rounds = []
    for _ in range(7):
        start = time.perf_counter()
        for _ in range(count):
            call()
        rounds.append((time.perf_counter() - start) / count)
    return min(rounds)


# Each engine gives the networks, what compiles one, and what turns a NumPy array into its own kind.
def numpy_engine():
    return function_cases.networks(float), lambda fn: fn, np.asarray


def penstock_engine():
    import penstock

    return function_cases.networks(float), penstock.jit, np.asarray


def cell_engine():
    import penstock

    def compile_cell(fn):
        return type("Network", (penstock.nn.Cell,), {"construct": staticmethod(fn)})()

    return function_cases.networks(float), compile_cell, penstock.Tensor


def numba_engine(**options):
    import numba

    cases = function_cases.networks(np.float32) | {"until_large": function_cases.numba_until_large}
    return cases, numba.njit(**options), np.asarray


def jax_engine():
    import jax

    def until_large(x):
        return jax.lax.while_loop(lambda x: abs(x).max() < 100, lambda x: x * 1.5 + 2, x)

    def compile_blocking(fn):
        compiled = jax.jit(fn)
        return lambda x: compiled(x).block_until_ready()

    return function_cases.networks(float) | {"until_large": until_large}, compile_blocking, jax.numpy.asarray


def mindspore_engine():
    import mindspore

    mindspore.set_context(mode=mindspore.GRAPH_MODE)

    def compile_blocking(fn):
        compiled = mindspore.jit(fn)
        return lambda x: compiled(x).asnumpy()

    return function_cases.networks(float), compile_blocking, mindspore.Tensor


ENGINES = {
    "penstock": penstock_engine,
    "penstock Cell": cell_engine,
    "numpy": numpy_engine,
    "numba": numba_engine,
    "numba parallel": lambda: numba_engine(parallel=True),
    "jax": jax_engine,
    "mindspore": mindspore_engine,
}
COMPILERS = ["numba", "numba parallel", "jax", "mindspore"]


def time_networks(engine):
    cases, compile_function, own_array = ENGINES[engine]()
    rng, times = np.random.default_rng(0), {}
    for name, plain in function_cases.networks(float).items():
        compiled = None
        for size, shape in SHAPES.items():
            x = rng.standard_normal(shape, np.float32)
            own = own_array(x)
            start = time.perf_counter()
            compiled = compiled or compile_function(cases[name])
            result = compiled(own)
            times.setdefault("first call", {}).setdefault(name, time.perf_counter() - start)
            np.testing.assert_allclose(np.asarray(result), plain(x), rtol=1e-4, atol=1e-4)
            times.setdefault(size, {})[name] = seconds(lambda compiled=compiled, own=own: compiled(own))
    return times


def time_loops(engine):
    if engine == "numba":
        import numba

    compile_function = numba.njit(boundscheck=True) if engine == "numba" else ENGINES[engine]()[1]
    times = {}
    for plain, args in function_cases.scalar_loops().items():
        compiled, copies = compile_function(plain), [arg.copy() for arg in args]
        np.testing.assert_equal((compiled(*args), args), (plain(*copies), tuple(copies)))
        times[plain.__name__] = seconds(lambda compiled=compiled, args=args: compiled(*args))
    return {"scalar loops, with bounds checks": times}


def duration(value):
    return f"{value * 1e6:.2f} µs" if value < 1e-4 else f"{value * 1e3:.4g} ms"


def report(results):
    for title, ours in results["penstock"].items():
        peers = [name for name in results if "penstock" not in name and (title != "first call" or name in COMPILERS)]
        columns = [name for name in results if "penstock" in name] + peers
        ratios = {
            case: min((results[peer][title][case] for peer in peers), default=own) / own for case, own in ours.items()
        }
        rows = [
            [case, *(duration(results[name][title][case]) for name in columns), f"{ratios[case]:.2f}x"] for case in ours
        ]
        heading(f"Functions: {title}")
        table(
            ["", *columns, "speed over the best peer"],
            [*rows, ["median", *[""] * len(columns), f"{statistics.median(ratios.values()):.2f}x"]],
        )


def time_rewriter():
    from penstock import graph

    times = {}
    for count in (10_000, 100_000):
        chain = graph.Graph()
        value = chain.input("x", np.float32, (8,))
        for _ in range(count):
            value = chain.add("Reciprocal", value)
        chain.output(value)
        assert len(graph.rewrite(chain, ["reciprocal_to_pow"]).find("Pow")) == count
        times[count] = seconds(lambda chain=chain: graph.rewrite(chain, ["reciprocal_to_pow"]))
    heading("Rewriting every node of a graph with reciprocal_to_pow")
    table(["nodes", "time", "ratio"], [[f"{n:,}", duration(t), f"{t / times[10_000]:.1f}"] for n, t in times.items()])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["networks", "loops", "rewrite"])
    parser.add_argument("--engines", default=",".join(ENGINES))
    options = parser.parse_args()
    engines = ["penstock", *(name for name in options.engines.split(",") if name != "penstock")]
    # These would hold NumPy's libraries to an older processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    if "networks" in options.parts:
        report({engine: in_child(time_networks, engine) for engine in engines})
    if "loops" in options.parts:
        report({engine: in_child(time_loops, engine) for engine in engines if engine in ("penstock", "numba")})
    if "rewrite" in options.parts:
        time_rewriter()


if __name__ == "__main__":
    serve_child(globals())
    main()
