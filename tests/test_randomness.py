import json
import random
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rows import run_script, values

import penstock.dataset as ds

PLACEMENTS = [{"compile": True}, *({"compile": False, "num_parallel_workers": count} for count in (1, 2, 4))]


def draw(_):
    return [np.random.random(), random.random(), np.random.randn(), random.gauss(0, 1)]


def two_epochs(dataset):
    ds.config.set_seed(5)
    return np.array(values(dataset) + values(dataset))


def test_draws_are_the_same_wherever_a_function_runs_and_never_repeat():
    first, *others = (two_epochs(ds.RangeDataset(50).map(draw, **placement).repeat(2)) for placement in PLACEMENTS)
    assert all(np.array_equal(first, other) for other in others)
    assert len(np.unique(first)) == first.size


def test_a_stream_longer_than_the_generators_state_is_the_same_compiled_and_not():
    def long(_):
        return np.random.rand(1000)[-1] + random.getrandbits(40)

    assert np.array_equal(*(two_epochs(ds.RangeDataset(5).map(long, compile=how)) for how in (True, False)))


GLOBAL_GENERATOR = np.random.default_rng(0)


class Holder:
    def __init__(self):
        self.generators = {"numpy": np.random.default_rng(0), "legacy": np.random.RandomState(0)}
        self.uniform = random.Random(0).random
        self.other = np.random.Generator(np.random.Philox(0)).random

    def __call__(self, _):
        return [*(held.random() for held in self.generators.values()), self.uniform(), self.other(), self.helper()]

    def helper(self):
        return GLOBAL_GENERATOR.random()


def test_generators_that_a_callable_holds_are_keyed_for_each_row():
    state = GLOBAL_GENERATOR.bit_generator.state
    first, *others = (two_epochs(ds.RangeDataset(30).map(Holder(), num_parallel_workers=n)) for n in (1, 2, 3))
    assert all(np.array_equal(first, other) for other in others)
    assert len(np.unique(first)) == first.size and GLOBAL_GENERATOR.bit_generator.state == state


AUGMENTATIONS = types.ModuleType("augmentations")
AUGMENTATIONS.generator = np.random.default_rng(0)


def test_generators_are_found_through_modules_and_past_large_data():
    class Annotated:
        annotations = [[{"box": [0, 1], "mask": [[n]]} for n in range(60)] for _ in range(60)]
        steps = types.SimpleNamespace(all=[Holder()])

        def __call__(self, x):
            return [AUGMENTATIONS.generator.random(), *self.steps.all[0](x)]

    drawn = two_epochs(ds.RangeDataset(8).map(Annotated(), num_parallel_workers=2))
    assert len(np.unique(drawn)) == drawn.size


def test_pipelines_on_several_threads_keep_their_own_draws():
    def run(_):
        return values(ds.RangeDataset(20).map(lambda _: time.sleep(0.0005) or np.random.rand()))

    ds.config.set_seed(0)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, range(3))) == 3 * [run(0)]


def test_a_split_fixes_its_members_and_not_their_augmentation():
    rows = ds.RangeDataset(40).filter(lambda _: np.random.rand() < 0.8).map(lambda x: x + np.random.rand())
    train, test = rows.shuffle(9).split([0.7, 0.3])
    first, second, other = (np.sort(values(part)) for part in (train, train, test))
    assert np.array_equal(first // 1, second // 1) and not np.isin(first, second).any()
    assert not np.isin(other // 1, first // 1).any()
    with pytest.raises(ValueError, match="split its indexes"):
        ds.RangeDataset(4, sampler=iter([0, 1])).split([1, 1])


def test_a_cache_that_is_used_twice_is_filled_once_for_each_use():
    calls = []
    cached = ds.RangeDataset(5).map(lambda _: calls.append(1) or np.random.rand()).cache()
    twice = cached + cached
    assert values(twice) == values(twice) and len(calls) == 10


@pytest.mark.parametrize("placement", PLACEMENTS[:3])
def test_the_users_own_streams_are_left_as_they_were(placement):
    def interleaved(rows):
        np.random.seed(1)
        random.seed(1)
        return [draw(row) for row in rows]

    assert interleaved(ds.RangeDataset(7).map(draw, **placement)) == interleaved(range(7))


def test_shards_draw_what_the_unsharded_rows_would():
    def drawn(shards, index):
        ds.config.set_seed(0)
        return values(ds.RangeDataset(12).shard(shards, index).map(draw))

    assert [drawn(3, index) for index in range(3)] == [drawn(1, 0)[index::3] for index in range(3)]


def test_an_item_that_is_sampled_twice_draws_twice():
    class Noisy:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return np.random.rand()

    assert len(set(values(ds.GeneratorDataset(Noisy(), "x", sampler=[1, 1, 1]).repeat(2)))) == 6


def test_draws_are_uniform_and_independent_between_rows_epochs_and_stages():
    count = 40_000
    rows = ds.RangeDataset(count).map(lambda _: np.random.rand()).map(lambda x: [x, np.random.rand(), random.random()])
    first, second = two_epochs(rows.batch(count))
    others = [np.roll(first[:, 0], 1), second[:, 0], first[:, 1], first[:, 2]]
    for other in others:
        counts, *_ = np.histogram2d(first[:, 0], other, bins=10, range=[[0, 1], [0, 1]])
        # The middle 99.98% of the chi-squared distribution with 99 degrees of freedom.
        assert 55 < ((counts - count / 100) ** 2 / (count / 100)).sum() < 160


def test_random_transforms_resume_in_a_new_process():
    script = """
        import json, sys
        import numpy as np
        ds.config.set_num_parallel_workers(int(sys.argv[1]))
        rows = ds.RangeDataset(500).map(lambda x: x + np.random.rand(), compile=not sys.argv[2:])
        iterator = iter(rows.shuffle(40).filter(lambda x: np.random.rand() < 0.9).batch(7))
        if sys.argv[2:]:
            iterator.load_state_dict(json.loads(sys.argv[2]))
        else:
            [next(iterator) for _ in range(20)]
            print(json.dumps(iterator.state_dict()))
        print([batch.tolist() for (batch,) in iterator])
    """
    state, rest = run_script(script, 1).splitlines()
    assert json.loads(run_script(script, 5, state)) == json.loads(rest) != []
