import os
import pathlib
import shutil

import numpy as np
import pytest
import records
from rows import dicts, run_script, values

import penstock.dataset as ds
from penstock import DataError


def files_in(folder):
    return sorted(folder.glob("*.rows"))


def test_a_later_process_reads_the_cache_and_calls_nothing(tmp_path):
    script = """
        import sys
        rows = ds.RangeDataset(3).map(lambda x: print("call") or x * 2).cache(sys.argv[1], version=sys.argv[2])
        print([int(x) for (x,) in rows.repeat(2)])
    """
    rows = "[0, 2, 4, 0, 2, 4]\n"
    assert [run_script(script, tmp_path, version) for version in "112"] == [
        "call\n" * 3 + rows,
        rows,
        "call\n" * 3 + rows,
    ]


def test_a_cache_is_reused_only_while_everything_before_it_is_unchanged(tmp_path):
    path, table = records.numbered(tmp_path / "source", range(4)), np.arange(4.0)

    def run(count=4):
        dataset = ds.TFRecordDataset(path, shuffle=False).take(count).map(lambda x: table[x[0]] + np.random.rand())
        return values(dataset.cache(tmp_path / "cache")), len(files_in(tmp_path / "cache"))

    first, count = run()
    assert run() == (first, count) == (first, 1) and [int(value) for value in first] == [0, 1, 2, 3]
    assert run(3)[1] == 2
    table[0] = 50
    assert run()[0][0] >= 50 and run()[1] == 3
    ds.config.set_seed(9)
    assert run()[1] == 4
    records.numbered(path, [3, 2, 1, 0])
    assert run()[0][3] >= 50 and run()[1] == 5


def test_arrays_in_memory_are_part_of_what_must_be_unchanged(tmp_path):
    for number in (1, 2):
        assert values(ds.NumpySlicesDataset(np.full(1, number)).cache(tmp_path)) == [number]


def test_a_function_that_is_not_compiled_needs_a_version(tmp_path):
    with pytest.raises(ValueError, match="pass version="):
        ds.RangeDataset(3).map(lambda x: os.getpid()).cache(tmp_path)


def mixed_rows():
    def row(x):
        return np.arange(x, dtype=np.int16), f"row {x}", b"\0" * int(x), [["a"], ["b"]], 6 // int(x - 2)

    return ds.NumpySlicesDataset(np.arange(5)).map(row, None, list("abcde"), compile=False, on_error="skip")


def test_rows_holes_and_the_sources_shuffle_survive(tmp_path):
    ds.config.set_seed(0)
    cached, expected = mixed_rows().cache(tmp_path, version=1), sorted(dicts(mixed_rows()), key=str)
    epochs = [dicts(cached) for _ in range(4)]
    assert all(sorted(epoch, key=str) == expected for epoch in epochs) and len({str(epoch) for epoch in epochs}) > 1


def test_a_cache_resumes_part_way(tmp_path):
    cached = ds.RangeDataset(3000).cache(tmp_path).shuffle(10)
    first, second = iter(cached), iter(cached)
    [next(first) for _ in range(2500)]
    second.load_state_dict(first.state_dict())
    assert values(second) == values(first) != []


def test_a_failed_fill_leaves_nothing_and_damage_is_named(tmp_path):
    with pytest.raises(ZeroDivisionError):
        list(ds.RangeDataset(9).map(lambda x: 1 // int(x - 7)).cache(tmp_path))
    with pytest.raises(DataError, match="Python object"):
        list(ds.RangeDataset(9).map(lambda x: object()).cache(tmp_path, version=1))
    assert os.listdir(tmp_path) == []
    cached = ds.RangeDataset(9).cache(tmp_path)
    list(cached)
    [file] = files_in(tmp_path)
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 9 * 8])
    assert values(cached) == list(range(9))
    file.write_bytes(whole[:-1] + b"?")
    with pytest.raises(DataError, match="delete this file"):
        list(cached)


def stored_cache(folder):
    """The fixtures were written from this, so it must not change."""
    return mixed_rows().cache(folder, version="fixture")


@pytest.mark.parametrize("fixture", sorted((pathlib.Path(__file__).parent / "fixtures").glob("cache-*")))
def test_caches_of_every_format_still_open(fixture, tmp_path):
    ds.config.set_seed(0)
    folder = shutil.copytree(fixture, tmp_path / "cache")
    assert sorted(dicts(stored_cache(folder)), key=str) == sorted(dicts(mixed_rows()), key=str)
    assert [file.name for file in files_in(folder)] == [file.name for file in files_in(fixture)]
