"""The array type that iterators yield."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array with MindSpore's conversions. `Tensor(data)` copies, and `from_numpy` shares."""

    __slots__ = ()

    def __new__(cls, data: ArrayLike, dtype: DTypeLike | None = None) -> "Tensor":
        return np.array(data, dtype=dtype).view(cls)

    @classmethod
    def from_numpy(cls, array: NDArray[Any]) -> "Tensor":
        """A tensor over the same memory."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy needs a NumPy array, not {type(array).__name__}")
        return array.view(cls)

    def asnumpy(self) -> NDArray[Any]:
        """A plain array over the same memory."""
        return self.view(np.ndarray)

    numpy = asnumpy
