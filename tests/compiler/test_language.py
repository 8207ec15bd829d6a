"""Python's syntax, run plain and compiled."""

import functools
import math
from collections import namedtuple

import numpy as np
import pytest
from agreement import check
from numpy import random as numpy_random

import penstock

CASES = []


def given(*rows):
    """Registers the function with each row of arguments."""

    def register(fn):
        CASES.extend(pytest.param(fn, row if isinstance(row, tuple) else (row,), id=fn.__name__) for row in rows)
        return fn

    return register


@given(0, 1, 5, 30)
def loop_else_and_jumps(n):
    found = -1
    for i in range(2, n):
        j = 2
        while j * j <= i:
            if i % j == 0:
                break
            j += 1
        else:
            found = i
            if i > 20:
                break
            continue
        pass
    else:
        return found, "ran out"
    return found, i


@given(0, 3)
def variables_that_may_be_unbound(n):
    for i in range(n):
        last = i
    return last


@given(0, 1, 2)
def deleted_variable(n):
    x = 1
    for _ in range(n):
        y = x
        del x
    return n and y


@given((np.arange(4, dtype=np.int8), 0), (np.arange(4, dtype=np.int8), 3))
def variables_that_change_type(x, n):
    best = None
    for _ in range(n):
        x = x[None] * 1.5
        if best is None or x.max() > best:
            best = x.max()
    return x, best


@given((np.arange(6).reshape(3, 2), (5, 6)))
def iterators(x, pair):
    total = 0
    for i, ((a, b), c) in enumerate(zip(x, reversed(pair)), start=1):  # noqa: B905
        total += i * a * b + c
    for i in range(10, 0, -len(pair)):
        total -= i
    for row in reversed(x):
        row += total
    return total


@given(((1, 2),), ((1, 2, 3),), 5, np.ones((2, 2)), ([4, 5],))
def unpacking(value):
    a, b = value
    return (b, a), [a, (b,)], (*value, 0)[::-1]


@given((1, 2), (0, 2.5), (3, 0))
def logic(a, b):
    return a and b, a or b, not a, 0 < a < b, a if a > b else None, (c := a + b) * c, a in (1, 3), (a, b) < (1, 3)


def helper(a, /, b=2, *rest, c, d=(1, 2)):
    return a, b, rest, c, d[1]


@given(1)
def arguments(x):
    return helper(x, c=3), helper(x, 5, 6, 7, d=(8, 9), c=x), helper(*(x, 4), c=0)


@given(0, 1)
def wrong_arguments(x):
    return helper(x) if x else helper(x, 1, b=2, c=3)


def passes_through(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs) + 1

    return wrapper


@passes_through
@penstock.jit
def scaled(x, factor=2):
    return x * factor


@given(3)
def decorated_helpers(x):
    return scaled(x), scaled(x, factor=0.5)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


TABLE = np.arange(10.0)


def merge_sum(x):
    half = len(x) // 2
    return x[0] * TABLE[3] if half == 0 else merge_sum(x[:half]) + merge_sum(x[half:]) + is_even(half)


@given(np.arange(13))
def recursion(x):
    return merge_sum(x), is_odd(7)


Limits = namedtuple("Limits", "low high")


class Base:
    offset = 1

    def shift(self, x):
        return x + self.offset


class Normaliser(Base):
    limits = Limits(0, 9)

    def __init__(self):
        self.__gain, self.mode, self.steps = 3, "fast", (abs, math.sqrt, self.shift)

    @property
    def gain(self):
        return self.__gain * 2

    @staticmethod
    def halve(x):
        return x / 2

    @classmethod
    def bound(cls, x):
        return min(max(x, cls.limits.low), cls.limits.high)

    def __call__(self, x):
        if self.mode == "slow":
            print("this branch is switched off, so it may hold anything", {x})
        for step in self.steps[:3]:
            x = step(x)
        return self.bound(self.halve(x) * self.gain)


@given((Normaliser(), -2.0), (Normaliser(), 100))
def objects(normaliser, x):
    return normaliser(x), normaliser.shift(x)


@given(np.ones(3), np.ones((2, 3)))
def branches_that_types_switch_off(x):
    if x.ndim > 2 or x.dtype == np.uint8 or isinstance(x, tuple):
        return sorted(x)
    return x.sum(axis=x.ndim - 1)


@given(5)
def names_go_by_their_objects(n):
    draw, size = numpy_random.randint, len
    return draw(0, n), size((n, n)), np.pi + math.e, np.newaxis, np.float32(n), float("-inf")


@given(np.arange(5.0))
def aliasing(x):
    y, view = x, x[::-1]
    x *= 3
    x = x + 0
    x += view
    view[1:] += view[:-1]
    fresh = y * 1
    fresh[0] = -1
    return x, y, view, fresh, y is view, x[1:]


@given(np.arange(3.0))
def equal_expressions_stay_distinct_objects(x):
    a, b = x + 1, x + 1
    a[0] = 9
    before = x * 2
    x[1] = 7
    total = 0
    for _ in range(3):
        ones = x * 0 + 1
        ones += total
        total = total + ones
    return a, b, before + x * 2, total


@given((np.ones(2), np.ones(3)), (np.ones(2), np.ones(2)))
def errors_keep_their_order(x, y):
    z = x + y
    first = x[5]
    return z * first


@given((np.arange(9.0), 0, 8), (np.arange(9.0), -3, 5), (np.arange(9.0), 4, 9), (np.arange(9.0), 5, 2))
def a_loop_fails_only_when_it_gets_to_the_bad_index(x, start, stop):
    total = 0
    for i in range(start, stop):
        x[i] += x[i + 1]
        if i > 0:
            total += x[i - 1]
    return total


def is_inside(x, y):
    if x < 0:
        return y < 0 and x < y
    return y > 0 and x > y


@given((-2, -1), (-1, 1), (2, 1), (1, 2))
def conditions_from_helpers(x, y):
    return 1 if is_inside(x, y) else 2


class Custom(Exception):
    pass


def failing(kind, x):
    assert kind != 0
    assert kind != 1, f"{x!r:>{kind + 9}} is {{odd}}"
    if kind == 2:
        raise Custom(x, "two")
    if kind == 3:
        raise KeyError("%d and %s" % (kind, x))  # noqa: UP031
    if kind == 4:
        raise ValueError("{} {:.1f}".format(kind, x))  # noqa: UP032
    raise StopIteration


@pytest.mark.parametrize(("fn", "args"), CASES)
def test_compiled_code_agrees_with_python(fn, args):
    if any(isinstance(arg, Normaliser) for arg in args):
        assert penstock.jit(fn)(*args) == fn(*args)
    else:
        check(fn, *args)


@pytest.mark.parametrize(
    ("kind", "error"),
    list(
        enumerate(
            [
                AssertionError(),
                AssertionError("       2.5 is {odd}"),
                Custom(2.5, "two"),
                KeyError("3 and 2.5"),
                ValueError("4 2.5"),
                StopIteration(),
            ]
        )
    ),
)
def test_exceptions_keep_their_class_and_arguments(kind, error):
    with pytest.raises(type(error)) as raised:
        penstock.jit(failing)(kind, 2.5)
    assert raised.value.args == error.args
