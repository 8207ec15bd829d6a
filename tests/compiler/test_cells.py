import copy
import pickle

import numpy as np
import pytest

from penstock import CompileError, Model, Tensor, context
from penstock.nn import Cell


@pytest.fixture(params=[context.GRAPH_MODE, context.PYNATIVE_MODE], ids=["graph", "pynative"])
def mode(request):
    context.set_context(mode=request.param)
    yield request.param
    context.set_context(mode=context.GRAPH_MODE)


class Dense(Cell):
    def __init__(self, inputs, outputs, activation=None):
        super().__init__()
        rng = np.random.default_rng(inputs)
        self.weight = Tensor(rng.normal(size=(inputs, outputs)), np.float32)
        self.bias = np.zeros(outputs, np.float32)
        self.activation = activation

    def construct(self, x):
        y = x @ self.weight + self.bias
        return y if self.activation is None else self.activation(y)


class Network(Cell):
    def __init__(self):
        super().__init__()
        self.layers = [Dense(3, 8, np.tanh), Dense(8, 8, lambda y: np.maximum(y, 0)), Dense(8, 2)]

    def construct(self, x, depth=3):
        for index, layer in enumerate(self.layers):
            if index == depth:
                break
            x = layer(x)
        return x, x.sum()


def by_hand(network, x):
    first, second, third = (layer.weight.asnumpy() for layer in network.layers)
    return np.maximum(np.tanh(x @ first) @ second, 0) @ third + network.layers[2].bias


def test_nested_cells_take_and_give_tensors(mode):
    network, x = Network(), np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    y, total = Model(network).predict(Tensor(x))
    assert (type(y), type(total), y.dtype, total.shape) == (Tensor, Tensor, np.float32, ())
    np.testing.assert_allclose(y.asnumpy(), by_hand(network, x), rtol=1e-4)
    assert network(x, depth=1)[0].shape == (4, 8)


def test_a_cell_sees_its_weights_as_they_are_now(mode):
    network, x = Network(), np.ones((1, 3), np.float32)
    network(x)
    network.layers[2].bias += 5
    network.layers[0].weight = Tensor(np.ones((3, 8)), np.float32)
    np.testing.assert_allclose(network(x)[0], by_hand(network, x), rtol=1e-4)


def test_instances_share_code_but_not_weights():
    class Scale(Cell):
        def __init__(self, factor):
            self.factor = np.full(2, factor)

        def construct(self, x):
            return x * self.factor

    assert [Scale(factor)(1)[0] for factor in range(50)] == list(range(50))
    assert Scale._compiled.version_count == 1


def test_a_cell_that_has_run_copies_and_pickles():
    layer, x = Dense(3, 2), np.ones(3, np.float32)
    want = layer(x)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        np.testing.assert_array_equal(twin(x), want)


def test_an_argument_that_comes_back_is_a_tensor_over_the_same_memory(mode):
    class Double(Cell):
        def construct(self, x):
            x *= 2
            return x

    x = np.ones(3)
    y = Double()(x)
    assert type(y) is Tensor and np.shares_memory(x, y) and x.tolist() == [2, 2, 2]


def test_only_graph_mode_compiles(mode):
    class Chatty(Cell):
        def construct(self, x):
            print(type(x).__name__)
            return x

    if mode == context.GRAPH_MODE:
        with pytest.raises(CompileError, match="a call to `print`"):
            Chatty()(Tensor([1]))
    else:
        assert Chatty()(Tensor([1])) == 1
    assert context.get_context("mode") == mode


def test_bad_arguments():
    with pytest.raises(ValueError, match="mode must be"):
        context.set_context(mode=2)
    with pytest.raises(TypeError, match="needs a Cell"):
        Model(len)
    with pytest.raises(NotImplementedError, match="must define construct"):
        Cell()(1)
