"""Fast, reproducible input pipelines for machine learning."""

import logging

from penstock import dataset, dtype
from penstock._native import __version__
from penstock._native.dataset import DataError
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
from penstock.tensor import Tensor

log = logging.getLogger("penstock")

__all__ = [
    "DataError",
    "Tensor",
    "__version__",
    "bool_",
    "dataset",
    "dtype",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "log",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
