"""The element types, which are NumPy's own."""

import numpy as np
from numpy.typing import DTypeLike

bool_ = np.bool_
int8 = np.int8
int16 = np.int16
int32 = np.int32
int64 = np.int64
uint8 = np.uint8
uint16 = np.uint16
uint32 = np.uint32
uint64 = np.uint64
float16 = np.float16
float32 = np.float32
float64 = np.float64
string = np.str_


def type_name(kind: DTypeLike) -> str:
    """The name that schemas use for a type."""
    if isinstance(kind, str):
        return kind
    dtype = np.dtype(kind)
    return {"U": "string", "S": "bytes"}.get(dtype.kind, dtype.name)
