"""Fast, reproducible input pipelines for machine learning."""

import logging

from penstock import context, dataset, dtype, graph, nn
from penstock._jit import jit
from penstock._native import __version__
from penstock._native.dataset import DataError
from penstock._native.function import CompileError
from penstock.dtype import (
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from penstock.nn import Model
from penstock.tensor import Tensor

log = logging.getLogger("penstock")

__all__ = [
    "CompileError",
    "DataError",
    "Model",
    "Tensor",
    "__version__",
    "bool_",
    "context",
    "dataset",
    "dtype",
    "float16",
    "float32",
    "float64",
    "graph",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "log",
    "nn",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
