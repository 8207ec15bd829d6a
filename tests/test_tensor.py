import pickle

import numpy as np
import pytest

import penstock
from penstock import Tensor


def test_constructor_copies_and_from_numpy_shares():
    array = np.arange(4)
    copied, shared = Tensor(array), Tensor.from_numpy(array)
    array[0] = 9
    assert (copied[0], shared[0]) == (0, 9)
    assert type(shared.asnumpy()) is np.ndarray
    assert np.shares_memory(shared.asnumpy(), array)


def test_dtypes_and_arithmetic_are_numpys():
    tensor = Tensor([1, 2], penstock.float32) * 2
    assert isinstance(tensor, Tensor)
    assert tensor.dtype == np.float32
    assert np.from_dlpack(tensor).tolist() == [2, 4]
    assert isinstance(pickle.loads(pickle.dumps(tensor)), Tensor)


def test_from_numpy_refuses_a_list():
    with pytest.raises(TypeError, match="not list"):
        Tensor.from_numpy([1])
