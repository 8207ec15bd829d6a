import collections

import numpy as np
import pytest
from rows import dicts, values, values_then_error

import penstock.dataset as ds
from penstock import DataError


@pytest.mark.parametrize("arguments", [(0,), (5,), (2, 9, 3), (9, 2, -2), (5, 2), (-(2**63), 2**63 - 1, 2**62)])
def test_range_counts_as_pythons_does(arguments):
    dataset = ds.RangeDataset(*arguments)
    assert values(dataset) == list(range(*arguments)) and len(dataset) == len(range(*arguments))


def test_slices_name_their_columns():
    assert dicts(ds.NumpySlicesDataset({"b": [1, 2], "a": ["x", "y"]}, shuffle=False))[1] == {"b": 2, "a": "y"}
    assert dicts(ds.NumpySlicesDataset(([1], [[2.5]]))) == [{"column_0": 1, "column_1": [2.5]}]
    assert dicts(ds.NumpySlicesDataset([[1, 2], [3]], "ragged", shuffle=False)) == [{"ragged": [1, 2]}, {"ragged": [3]}]
    with pytest.raises(ValueError, match='"a" has 2 rows, but "b" has 1'):
        ds.NumpySlicesDataset({"a": [1, 2], "b": [1]})


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8", "f2", "f4", "f8", "c8", "U3", "M8[s]"])
def test_slices_keep_any_dtype_and_layout(dtype):
    array = np.arange(60).astype(dtype).reshape(3, 4, 5).transpose(1, 0, 2)[::-1]
    [(batch,)] = ds.NumpySlicesDataset(array, shuffle=False).batch(4)
    assert batch.dtype.kind == array.dtype.kind and np.array_equal(batch, array)


def test_slices_share_the_array_and_never_write_to_it():
    array = np.zeros((4, 100))
    dataset = ds.NumpySlicesDataset(array, shuffle=False)
    array[:] = 1
    for chain in (dataset, dataset.batch(2), dataset.map(lambda x: np.add(x, 1, out=x))):
        for (row,) in chain:
            assert row.min() >= 1
            row += 1
    assert (array == 1).all()


def test_sources_of_equal_length_are_permuted_alike():
    numbers = np.arange(5000)
    pairs = ds.zip((ds.NumpySlicesDataset({"a": numbers}), ds.GeneratorDataset(numbers.tolist(), "b")))
    for _ in range(2):
        [(a, b)] = pairs.batch(5000)
        assert np.array_equal(a, b) and not np.array_equal(a, numbers) and np.array_equal(np.sort(a), numbers)


def test_source_options_are_shuffle_then_shard_then_take():
    ds.config.set_seed(4)
    short = ds.NumpySlicesDataset(np.arange(20), num_shards=3, shard_id=1, num_samples=4)
    assert values(short) == values(ds.RangeDataset(20).shuffle().shard(3, 1).take(4))
    assert sorted(values(ds.NumpySlicesDataset(np.arange(3), num_samples=10))) == [0, 1, 2]
    with pytest.raises(ValueError, match="together"):
        ds.RangeDataset(3, num_shards=2)


class Squares:
    def __init__(self):
        self.asked = []

    def __len__(self):
        return 10

    def __getitem__(self, index):
        self.asked.append(index)
        return {"n": index, "square": index**2}


def test_an_indexed_source_is_asked_only_for_its_own_rows():
    source = Squares()
    rows = dicts(ds.GeneratorDataset(source).shard(2, 1))
    assert [row["n"] for row in rows] == source.asked and len(rows) == 5
    assert all(type(index) is int for index in source.asked)
    assert ds.GeneratorDataset(source, ["square", "n"]).get_col_names() == ["square", "n"]


def test_generator_rows():
    def rows():
        buffer = np.zeros(2)
        for n in range(3):
            buffer[:] = n
            yield buffer, f"row {n}"

    dataset = ds.GeneratorDataset(rows, ["x", "name"], [np.int8, "string"]).batch(3)
    assert dicts(dataset) == dicts(dataset) == [{"x": [[0, 0], [1, 1], [2, 2]], "name": ["row 0", "row 1", "row 2"]}]
    assert dataset.output_types()[0] == np.int8
    assert ds.GeneratorDataset(rows).get_col_names() == ["column_0", "column_1"]
    with pytest.raises(DataError, match='row 0: the row has 2 values for the columns \\["x"\\]'):
        list(ds.GeneratorDataset(rows, "x"))
    with pytest.raises(DataError, match='"x" has 1.5, which does not fit int32'):
        list(ds.GeneratorDataset([1.5], "x", [np.int32]))


def test_dict_rows_may_change_their_order_but_not_their_keys():
    dataset = ds.GeneratorDataset(lambda: iter([{"a": 1, "b": 2}, {"b": 4, "a": 3}, {"a": 5}]))
    seen, _ = values_then_error(dataset, DataError, "rows with the columns")
    assert seen == [1, 3]


def test_a_generators_exception_comes_after_its_rows():
    def rows():
        yield from range(3)
        raise KeyError("gone")

    seen, error = values_then_error(ds.GeneratorDataset(rows, "x").batch(2), KeyError)
    assert seen == [[0, 1], [2]] and error.__notes__ == ["in GeneratorDataset(rows), at row 3"]


def test_a_one_shot_iterator_survives_a_peek_but_not_a_pass():
    dataset = ds.GeneratorDataset((n for n in range(5)), "x").batch(2)
    assert dataset.output_shapes() == [[2]] and next(iter(dataset))[0].tolist() == [0, 1]
    assert values(dataset) == [[0, 1], [2, 3], [4]]
    with pytest.raises(DataError, match="already been used"):
        list(dataset)
    with pytest.raises(DataError, match="already been used"):
        list(ds.GeneratorDataset(iter([1, 2, 3]), "x").repeat(2))


def test_an_iterator_that_restarts_itself_gives_every_epoch():
    class Countdown:
        def __iter__(self):
            self.left = 2
            return self

        def __next__(self):
            self.left -= 1
            if self.left < 0:
                raise StopIteration
            return self.left

    assert values(ds.GeneratorDataset(Countdown(), "x").repeat(2)) == [1, 0, 1, 0]


def sampled(sampler, rows=10):
    return ds.NumpySlicesDataset(np.arange(rows), sampler=sampler)


def test_samplers_in_order():
    class Backwards(ds.Sampler):
        def __iter__(self):
            return reversed(range(3))

    assert values(sampled(ds.SequentialSampler(7))) == [7, 8, 9]
    assert values(sampled(ds.SequentialSampler(1, 2))) == [1, 2]
    assert values(sampled(ds.SubsetSampler([4, 4, 1]))) == values(sampled(np.array([4, 4, 1]))) == [4, 4, 1]
    assert values(sampled(Backwards()).repeat(2)) == [2, 1, 0, 2, 1, 0]
    assert values(sampled(ds.DistributedSampler(4, 1, shuffle=False))) == [1, 5, 9]


def test_random_samplers():
    ds.config.set_seed(0)
    assert sorted(values(sampled(ds.RandomSampler()))) == list(range(10))
    assert len(set(values(sampled(ds.RandomSampler(num_samples=4))))) == 4
    subset = sampled(ds.SubsetRandomSampler(range(2, 9)))
    assert values(subset) != values(subset) and sorted(values(subset)) == list(range(2, 9))
    shards = [values(sampled(ds.DistributedSampler(3, n))) for n in range(3)]
    assert sorted(sum(shards, [])) == list(range(10))
    counts = collections.Counter(values(sampled(ds.RandomSampler(True, 10_000))))
    assert all(880 < counts[n] < 1120 for n in range(10))


def test_weighted_sampler_follows_its_weights():
    ds.config.set_seed(0)
    counts = collections.Counter(values(sampled(ds.WeightedRandomSampler([0, 1, 0, 3], 8000))))
    assert set(counts) == {1, 3} and 1850 < counts[1] < 2150
    passes = values(sampled(ds.WeightedRandomSampler([0, 1, 0, 3], replacement=False)).batch(2).repeat(2000))
    assert all(sorted(pair) == [1, 3] for pair in passes) and 420 < passes.count([1, 3]) < 580


def test_bad_samplers_are_refused():
    with pytest.raises(ValueError, match="index 10, but the dataset has 10 rows"):
        sampled([10])
    with pytest.raises(DataError, match="index -1, but the dataset has 10 rows"):
        list(sampled(iter([-1])))
    with pytest.raises(ValueError, match="weights"):
        ds.WeightedRandomSampler([0, float("nan")])
    with pytest.raises(ValueError, match="__getitem__"):
        ds.GeneratorDataset(iter([]), "x", sampler=[0])
