"""Cells: objects whose `construct` method is compiled, and which may hold arrays and other cells."""

from __future__ import annotations

import threading
from typing import Any, ClassVar

import numpy as np

from penstock import context
from penstock._native import function as _native
from penstock.tensor import Tensor


class _Running(threading.local):
    # Whether this thread is inside a cell that runs as plain Python, where an inner cell must give plain values too.
    plain = False


_running = _Running()


def _tensors(result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(map(_tensors, result))
    return np.asarray(result).view(Tensor) if isinstance(result, np.ndarray | np.generic | int | float) else result


def _arrays(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_arrays, value))
    return value.view(np.ndarray) if isinstance(value, Tensor) else value


class Cell:
    """Subclass it and define `construct`. Calling the cell takes Tensors, arrays or scalars, and returns Tensors.

    The call is compiled in `GRAPH_MODE` and plain Python in `PYNATIVE_MODE`. `construct` itself is always plain Python.
    """

    _compiled: ClassVar[_native.Jit] = _native.Jit(None)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Instances share compiled code, and hold none of it, so they copy and pickle like any object.
        cls._compiled = _native.Jit(None)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Cell must define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if context._mode == context.GRAPH_MODE:
            return self._compiled.call_as(self.construct, args, kwargs)
        if _running.plain:
            return self.construct(*args, **kwargs)
        _running.plain = True
        try:
            return _tensors(self.construct(*_arrays(args), **{name: _arrays(value) for name, value in kwargs.items()}))
        finally:
            _running.plain = False

    __call__._compiles_as = "construct"  # type: ignore[attr-defined]


class Model:
    """Runs a cell."""

    def __init__(self, network: Cell) -> None:
        if not isinstance(network, Cell):
            raise TypeError(f"Model needs a Cell, not {type(network).__name__}")
        self.network = network

    def predict(self, *args: Any) -> Any:
        """Returns the cell's output for these inputs, as Tensors."""
        return self.network(*args)
