"""Compiles plain Python and NumPy to native code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from penstock import _source as _source  # The native side uses it, and the first call should not wait for it.
from penstock._native import function as _native

_native.follow_numpy(int(np.__version__.split(".")[1]))


def jit(fn: Callable[..., Any]) -> _native.Jit:
    """Returns `fn`, compiled at the first call for each kind of argument.

    `fn` is a function, a lambda, a bound method or a callable object. The result gives what `fn` would give, and sees
    globals and attributes as they are at each call. A call raises `CompileError` if `fn` does not compile.
    """
    if not callable(fn):
        raise TypeError(f"jit needs something callable, not {type(fn).__name__}")
    if isinstance(fn, _native.Jit):
        return fn
    compiled = _native.Jit(fn)
    names = ("__module__", "__name__", "__qualname__", "__doc__")
    vars(compiled).update({name: getattr(fn, name) for name in names if hasattr(fn, name)}, __wrapped__=fn)
    return compiled


def reduce(compiled: _native.Jit) -> str | tuple[object, ...]:
    """How pickle saves it: by name where it has replaced its function, as a decorator does."""
    name: str = vars(compiled).get("__qualname__", "")
    found: object = sys.modules.get(vars(compiled).get("__module__", ""))
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is compiled else (jit, (compiled.function,))
