import json
import threading
import traceback

import numpy as np
import pytest
import records
from PIL import Image
from rows import dicts, run_script, values, values_then_error

import penstock.dataset as ds
from penstock import DataError


def table(**columns):
    return ds.NumpySlicesDataset(columns, shuffle=False)


def test_batch_spans_a_repeat_before_it_and_not_one_after():
    assert [len(batch) for batch in values(ds.RangeDataset(4).batch(3).repeat(2))] == [3, 1, 3, 1]
    assert [len(batch) for batch in values(ds.RangeDataset(4).repeat(2).batch(3))] == [3, 3, 2]


def test_an_endless_repeat_ends_with_take_and_refuses_nothing():
    assert values(ds.RangeDataset(2).repeat().take(5)) == [0, 1, 0, 1, 0]
    for nothing in (
        ds.RangeDataset(0),
        ds.RangeDataset(3).filter(lambda _: False),
        ds.RangeDataset(3).map(lambda _: 1 / 0, on_error="skip"),
    ):
        with pytest.raises(DataError, match="endless repeat"):
            list(nothing.repeat().batch(2))


def test_the_buffer_shuffle_draws_from_the_standard_generator():
    ds.config.set_seed(0)
    assert values(ds.RangeDataset(1000).shuffle(1000).take(1)) == [2947667278772165694 % 1000]


@pytest.mark.parametrize(
    "make",
    [
        lambda d: d.batch(3),
        lambda d: d.repeat(2).skip(3).take(30),
        lambda d: d.shard(3, 2, shard_equal_rows=True),
        lambda d: d.filter(lambda x: x % 3 == 0).map(lambda x: -x),
        lambda d: d.shuffle(4) + ds.RangeDataset(100, 107),
        lambda d: ds.zip((d.map(lambda x: x + 1), ds.RangeDataset(50).rename("value", "other"))).repeat(2),
        lambda d: d.batch(2).unbatch().cache(),
    ],
)
def test_a_full_shuffle_permutes_whatever_comes_before_it(make):
    ds.config.set_seed(1)
    plain = make(ds.RangeDataset(20))
    shuffled = plain.shuffle()
    first, second = dicts(shuffled), dicts(shuffled)
    assert sorted(first, key=str) == sorted(second, key=str) == sorted(dicts(plain), key=str)
    assert first != second


def test_a_full_shuffle_needs_positions_and_holds_none():
    assert len(set(values(ds.RangeDataset(10**15).shuffle().skip(10**14).take(50)))) == 50
    with pytest.raises(ValueError, match="after a generator"):
        ds.GeneratorDataset(iter([]), "x").shuffle()


def test_map_wires_its_columns():
    rows = table(a=[1], b=[2], c=[3])
    assert list(dicts(rows.map(lambda a: -a))[0].items()) == [("a", -1), ("b", 2), ("c", 3)]
    swapped = rows.map(lambda c, a: (c * 10, a * 10), ["c", "a"], ["x", "y"])
    assert list(dicts(swapped)[0].items()) == [("y", 10), ("b", 2), ("x", 30)]
    widened = rows.map([lambda b: (b, [b, b]), lambda b, pair: (b, pair * 2)], "b", ["x", "y"])
    assert list(dicts(widened)[0].items()) == [("x", 2), ("y", [4, 4]), ("a", 1), ("c", 3)]
    assert widened.get_col_names() == ["x", "y", "a", "c"]
    assert dicts(rows.map_rows(lambda row: {"sum": row["a"] + row["c"]})) == [{"sum": 4}]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: d.map(lambda x: x, "nope"), r'map needs the column "nope", but the columns are \["a", "b"\]'),
        (lambda d: d.map(lambda x: x, "a", "b"), 'would overwrite the column "b"'),
        (lambda d: d.map(lambda x: (x, x)), r'returned 2 values for the columns \["a"\]'),
        (lambda d: d.map(lambda x: None), r"in map\(lambda\), at row 0: the function returned None"),
        (lambda d: d.filter(lambda a, b: None), "returned None"),
        (lambda d: d.map_rows(lambda row: 1), "must return a dict"),
        (lambda d: d.project("nope"), 'project needs the column "nope"'),
        (lambda d: d.rename("a", "b"), 'two columns named "b"'),
        (lambda d: d.zip(d), 'zip has two columns named "a"'),
        (lambda d: d + d.project("a"), "concat has rows with the columns"),
        (lambda d: d.unbatch(), 'cannot split "a", which is a scalar'),
        (lambda d: d.map(lambda a: a / 1 if a > 1 else a).batch(2), '"a": row 0 is int64, row 1 is float64'),
        (lambda d: d.batch(1).padded_batch(1, pad_info={"a": ([2], 0.5)}), "pad value 0.5 does not fit int64"),
        (lambda d: d.batch(lambda info: 0), "positive whole number"),
    ],
)
def test_columns_that_do_not_suit_a_stage_are_a_data_error(make, message):
    with pytest.raises(DataError, match=message):
        list(make(table(a=[1, 2], b=[3, 4])))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda d: d.batch(0), ValueError),
        (lambda d: d.batch(2.0), TypeError),
        (lambda d: d.batch(True), TypeError),
        (lambda d: d.shuffle(1), ValueError),
        (lambda d: d.repeat(0), ValueError),
        (lambda d: d.take(-2), ValueError),
        (lambda d: d.skip(-1), ValueError),
        (lambda d: d.skip(2**80), ValueError),
        (lambda d: d.map(3), TypeError),
        (lambda d: d.map([]), ValueError),
        (lambda d: d.map(abs, on_error="ignore"), ValueError),
        (lambda d: d.map(abs, num_parallel_workers=0), ValueError),
        (lambda d: d.project(["a", "a"]), ValueError),
        (lambda d: d.rename(["a"], ["b", "c"]), ValueError),
        (lambda d: d.shard(2, 2), ValueError),
        (lambda d: d.shard(2), ValueError),
        (lambda d: d.shard(2, 0, by="file"), ValueError),
        (lambda d: d.split([2, 2]), ValueError),
        (lambda d: d.split([0.5, 0.4]), ValueError),
        (lambda d: d.repeat().cache(), ValueError),
        (lambda d: d.apply(lambda _: 1), TypeError),
        (lambda d: d + 1, TypeError),
        (lambda d: d.bucket_batch_by_length("value", [3, 3], [1, 1, 1]), ValueError),
        (lambda d: d.create_dict_iterator(num_epochs=0), ValueError),
    ],
)
def test_bad_arguments_are_refused_at_the_call(call, error):
    with pytest.raises(error):
        call(ds.RangeDataset(5))


def test_functions_get_and_may_return_python_values():
    marker, seen = object(), []

    def look(*columns):
        seen.extend(columns)
        return columns

    names = ["number", "text", "data", "nothing", "thing", "pixels"]
    made = ds.RangeDataset(1).map(lambda _: (7, "é", b"\0", None, marker, Image.new("RGB", (3, 2))), None, names)
    [row] = made.map(look, names)
    assert [type(value) for value in seen] == [np.ndarray, str, bytes, type(None), object, np.ndarray]
    assert seen[0].shape == () and seen[0].flags.writeable and seen[5].shape == (2, 3, 3)
    assert row[1].item() == "é" and row[2].item() == b"\0" and row[3] is None and row[4] is marker
    assert values(table(x=np.ones((1, 2, 3), np.uint8)).map([Image.fromarray, lambda image: image.width])) == [3]


def test_functions_run_in_row_order_on_this_thread_and_only_when_needed():
    calls = []

    def noting(name):
        return lambda x: calls.append((name, int(x), threading.get_ident())) or x

    list(ds.RangeDataset(100).map(noting("f")).map(noting("g")).skip(1).batch(2).take(1))
    assert calls == [(name, row, threading.get_ident()) for row in range(3) for name in "fg"]


def test_an_exception_in_a_map_keeps_its_type_and_traceback_and_names_the_row(tmp_path):
    def refuse_five(x):
        if x == 5:
            raise ValueError("five")
        return x

    path = records.numbered(tmp_path / "a", range(10))
    seen, error = values_then_error(ds.TFRecordDataset(path, shuffle=False).map(refuse_five), ValueError, "five")
    assert seen == [[n] for n in range(5)]
    assert error.__notes__ == [f"in map(refuse_five), at row 5, from {path}, record 5, offset 170"]
    assert "refuse_five" in [entry.name for entry in traceback.extract_tb(error.__traceback__)]


def test_stop_iteration_in_a_function_is_an_error():
    with pytest.raises(RuntimeError, match="StopIteration") as caught:
        list(ds.RangeDataset(3).map(lambda _: next(iter([]))))
    assert isinstance(caught.value.__cause__, StopIteration)


def test_a_skipped_row_keeps_zips_aligned_and_shards_in_step():
    holed = ds.RangeDataset(8).map(lambda x: 1 / 0 if x == 2 else x, on_error="skip")
    pairs = dicts(ds.zip((holed, ds.RangeDataset(8).rename("value", "other"))))
    assert pairs == [{"value": n, "other": n} for n in range(8) if n != 2]
    assert values(holed.batch(4)) == [[0, 1, 3, 4], [5, 6, 7]]
    assert values(holed.shard(2, 0).batch(2)) == [[0], [4, 6]]
    assert holed.get_dataset_size() == 7


def test_rows_that_cannot_be_stacked_name_their_origin(tmp_path):
    path = records.write(tmp_path / "a", [records.example(ids=[0] * size) for size in (2, 2, 2, 1)])
    seen, error = values_then_error(ds.TFRecordDataset(path, shuffle=False).batch(2), DataError)
    assert len(seen) == 1
    assert str(error) == (
        'batch(2) cannot stack "ids": row 0 has shape (2,), row 1 has (1,)\n'
        f"help: row 1 came from {path}, record 3, offset 99; padded_batch pads rows to one shape"
    )


def test_batch_size_and_contents_can_come_from_functions():
    growing = ds.RangeDataset(7).batch(lambda info: info.get_batch_num() + info.get_epoch_num() + 1)
    assert [len(batch) for batch in values(growing.repeat(2))] == [1, 2, 3, 1, 2, 3, 2]

    def centre(xs, info):
        return [x - min(xs) for x in xs], [info.get_batch_num()] * len(xs)

    mapped = table(x=[5, 7, 9], y=[1, 2, 3]).batch(2, False, centre, "x", ["x", "number"])
    assert dicts(mapped) == [{"x": [0, 2], "number": [0, 0], "y": [1, 2]}, {"x": [0], "number": [1], "y": [3]}]


def test_padding_fills_and_cuts():
    rows = table(ids=[[1], [], [2, 3, 4]], grid=[[[1]], [[2, 3]], [[4], [5]]], words=[["a"], ["b", "c"], ["d"]])
    assert dicts(rows.padded_batch(3)) == [
        {
            "ids": [[1, 0, 0], [0, 0, 0], [2, 3, 4]],
            "grid": [[[1, 0], [0, 0]], [[2, 3], [0, 0]], [[4, 0], [5, 0]]],
            "words": [["a", ""], ["b", "c"], ["d", ""]],
        }
    ]
    [batch] = dicts(rows.padded_batch(3, pad_info={"ids": ([2], -1), "grid": ([1, None], 9), "words": (None, "_")}))
    assert batch["ids"] == [[1, -1], [-1, -1], [2, 3]]
    assert batch["grid"] == [[[1, 9]], [[2, 3]], [[4, 9]]]
    assert batch["words"][0] == ["a", "_"]
    with pytest.raises(DataError, match="larger than"):
        list(rows.padded_batch(3, pad_info={"ids": ([2**60], 0)}))


def test_buckets_take_boundaries_upward_and_leftovers_in_order():
    rows = table(ids=[[size] * size for size in (4, 1, 2, 3, 1, 1)])
    assert values(rows.bucket_batch_by_length("ids", [2, 4], [2, 2, 2])) == [
        [[2, 2, 0], [3, 3, 3]],
        [[1], [1]],
        [[1]],
        [[4, 4, 4, 4]],
    ]
    padded = rows.bucket_batch_by_length("ids", [3, 6], [2, 2, 2], None, {"ids": ([None], -1)}, True, True)
    assert [np.shape(batch) for batch in values(padded)] == [(2, 2), (2, 5), (2, 2)]
    with pytest.raises(DataError, match="no boundary lies above"):
        list(rows.bucket_batch_by_length("ids", [2], [9, 9], pad_to_bucket_boundary=True))


def test_rename_is_simultaneous_and_concat_goes_by_name():
    swapped = table(a=[1], b=[2]).rename(["a", "b"], ["b", "a"])
    assert list(dicts(swapped)[0].items()) == [("b", 1), ("a", 2)]
    assert values(table(a=[1], b=[2]) + swapped) == [1, 2]


def test_many_datasets_can_be_added_and_a_plan_cannot_be_too_deep():
    assert values(sum((ds.RangeDataset(n, n + 1) for n in range(1, 1500)), ds.RangeDataset(1))) == list(range(1500))
    dataset = ds.RangeDataset(3)
    for _ in range(999):
        dataset = dataset.take(2)
    assert values(dataset) == [0, 1]
    with pytest.raises(ValueError, match="at most 1000 stages deep"):
        dataset.take(1)


@pytest.mark.parametrize("source", ["slices", "files", "generator"])
def test_parts_of_a_split_keep_their_members(source, tmp_path):
    dataset = {
        "slices": lambda: ds.NumpySlicesDataset(np.arange(10)),
        "files": lambda: ds.TFRecordDataset(records.numbered(tmp_path / "a", range(10))).map(lambda x: x[0]),
        "generator": lambda: ds.GeneratorDataset(lambda: iter(range(10)), "x").shuffle(5),
    }[source]()
    train, test = dataset.split([8, 2])
    orders = [values(train) for _ in range(5)]
    assert len({frozenset(order) for order in orders}) == 1 < len({tuple(order) for order in orders})
    assert all(sorted(orders[0] + values(test)) == list(range(10)) for _ in range(5))
    assert (len(train), len(test)) == (8, 2)
    ds.config.set_seed(123)
    assert set(values(train)) == set(orders[0])


def test_splits_agree_between_processes_and_can_keep_order():
    script = "print(sorted(int(x) for (x,) in ds.NumpySlicesDataset(list(range(99))).split([0.9, 0.1])[1]))"
    assert run_script(script) == run_script(script)
    parts = ds.RangeDataset(10).split([0.25, 0.25, 0.5], randomize=False)
    assert [values(part) for part in parts] == [[0, 1, 2], [3, 4], [5, 6, 7, 8, 9]]


def test_unseeded_shards_in_separate_processes_see_each_row_once_in_equal_steps():
    script = """
        import os, sys
        os.environ.update(WORLD_SIZE="4", RANK=sys.argv[1])
        print([batch.tolist() for (batch,) in ds.NumpySlicesDataset(list(range(10))).shard().batch(2)])
    """
    shards = [json.loads(run_script(script, rank)) for rank in range(4)]
    assert all(len(batches) == 2 and all(batches) for batches in shards)
    assert sorted(n for batches in shards for batch in batches for n in batch) == list(range(10))


@pytest.mark.parametrize("between", [lambda d: d.repeat(5), lambda d: d + d, lambda d: d.cache().take(3)])
def test_steps_stay_equal_across_stages_between_shard_and_batch(between):
    shards = [between(ds.RangeDataset(9).shard(4, index)) for index in range(4)]
    batches = [values(shard.batch(2)) for shard in shards]
    assert len({len(steps) for steps in batches} | {len(shards[0].batch(2))}) == 1
    assert [sum(steps, []) for steps in batches] == [values(shard) for shard in shards]


def test_a_filter_after_a_shard_says_that_steps_may_differ(caplog):
    filtered = ds.RangeDataset(9).shard(2, 0).filter(lambda x: x > 2)
    list(filtered.repeat().batch(2).take(3))
    assert not caplog.messages
    list(filtered.batch(2))
    assert "because filter makes their lengths differ" in caplog.text


def test_a_cache_calls_upstream_once_and_cannot_be_written_through():
    calls = []
    cached = ds.NumpySlicesDataset(np.arange(30)).map(lambda x: calls.append(x) or np.full(100, x)).cache()
    orders = []
    for dataset in (cached, cached, cached.batch(7).unbatch(), cached.map(lambda x: np.add(x, 0, out=x))):
        rows = [row for (row,) in dataset]
        orders.append([int(row[0]) for row in rows])
        for row in rows:
            row += 1000
    assert len(calls) == 30
    assert all(sorted(order) == list(range(30)) for order in orders) and orders[0] != orders[1]


def test_a_cache_freezes_an_explicit_shuffle_and_keeps_no_partial_pass():
    cached = ds.RangeDataset(50).shuffle(50).cache()
    start = values(cached.take(3))
    assert len(start) == 3 and len(first := values(cached)) == 50 and values(cached) == first
