"""Plain Python functions in a pipeline, beside each peer's own way to run them.

python bench/suite_maps.py [masking] [scalars] [pillow]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import CORES, best_rate, heading, in_child, serve_child, table
from PIL import Image

BATCH = 256


def token_rows(count):
    rng = np.random.default_rng(0)
    ids = np.exp(rng.uniform(np.log(100), np.log(30522), (count, 128))).astype(np.int64)
    return ids * (np.arange(128) < rng.integers(40, 129, (count, 1)))


def mask_tokens(ids):
    masked, labels = ids.copy(), np.full(len(ids), -100)
    count = 0
    for i in range(len(ids)):
        if ids[i] == 0 or count == 20:
            break
        if np.random.random() < 0.15:
            masked[i], labels[i] = 103, ids[i]
            count += 1
    return masked, labels


def shrink(pixels):
    return np.asarray(Image.fromarray(pixels).resize((64, 64), Image.Resampling.BILINEAR))


def pictures():
    return np.random.default_rng(0).integers(256, size=(8192, 160, 160, 3), dtype=np.uint8)


def data_loader(array, function):
    from torch.utils.data import DataLoader

    class Rows:
        def __len__(self):
            return len(array)

        def __getitem__(self, index):
            return function(array[index])

    loader = DataLoader(Rows(), BATCH, num_workers=CORES, persistent_workers=True)
    return lambda: ([np.asarray(c) for c in (batch if isinstance(batch, list) else [batch])] for batch in loader)


def masking_penstock():
    import penstock.dataset as ds

    rows = ds.NumpySlicesDataset({"ids": token_rows(100_000)}, shuffle=False)
    dataset = rows.map(mask_tokens, "ids", ["ids", "labels"]).batch(BATCH)
    return lambda: dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)


def masking_data_loader():
    return data_loader(token_rows(100_000), mask_tokens)


def masking_numba():
    """The function rewritten by hand for a whole batch, on a pool of threads."""
    import numba

    @numba.njit(nogil=True)
    def mask_batch(ids):
        masked, labels = ids.copy(), np.full(ids.shape, -100)
        for row in range(len(ids)):
            count = 0
            for i in range(ids.shape[1]):
                if ids[row, i] == 0 or count == 20:
                    break
                if np.random.random() < 0.15:
                    masked[row, i], labels[row, i] = 103, ids[row, i]
                    count += 1
        return masked, labels

    ids, pool = token_rows(100_000), ThreadPoolExecutor(CORES)
    return lambda: pool.map(mask_batch, (ids[start : start + BATCH] for start in range(0, len(ids), BATCH)))


def scalars_penstock():
    import penstock.dataset as ds

    dataset = ds.RangeDataset(5_000_000).map(lambda x: x * 3 + 1).filter(lambda x: x % 5 != 0).batch(BATCH)
    return lambda: dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)


def scalars_tf_data(parallel):
    import tensorflow as tf

    dataset = tf.data.Dataset.range(100_000).map(lambda x: x * 3 + 1, tf.data.AUTOTUNE if parallel else None)
    dataset = dataset.filter(lambda x: x % 5 != 0).batch(BATCH).prefetch(tf.data.AUTOTUNE)
    return lambda: ([batch] for batch in dataset.as_numpy_iterator())


def pillow_penstock():
    import penstock.dataset as ds

    dataset = ds.NumpySlicesDataset(pictures(), shuffle=False).map(shrink, num_parallel_workers=CORES).batch(BATCH)
    return lambda: dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)


CONTENDERS = {
    "masking": {"Penstock": masking_penstock, "DataLoader": masking_data_loader, "Numba by hand": masking_numba},
    "scalars": {
        "Penstock": scalars_penstock,
        "tf.data": lambda: scalars_tf_data(parallel=False),
        "tf.data, parallel map": lambda: scalars_tf_data(parallel=True),
    },
    "pillow": {"Penstock": pillow_penstock, "DataLoader": lambda: data_loader(pictures(), shrink)},
}


def signature(workload, batches):
    """What every contender must agree on. Their draws differ, so masking compares the tokens and the rate."""
    first, *rest = (np.concatenate(column) for column in zip(*(next(batches) for _ in range(8)), strict=True))
    if workload != "masking":
        return [int((first.astype(np.int64).ravel() * np.arange(first.size)).sum())]
    return [int(np.where(rest[0] >= 0, rest[0], first).sum()), round((rest[0] >= 0).sum() / (first > 0).sum(), 2)]


def measure(workload, contender):
    epoch = CONTENDERS[workload][contender]()
    return signature(workload, iter(epoch())), best_rate(lambda: sum(len(batch[0]) for batch in epoch()))


def main():
    heading("Python functions in a pipeline")
    rows = []
    for workload in [name for name in sys.argv[1:] or CONTENDERS if name in CONTENDERS]:
        results = {contender: in_child(measure, workload, contender) for contender in CONTENDERS[workload]}
        expected, ours = results.pop("Penstock")
        for peer, (found, rate) in results.items():
            if found[0] != expected[0] or not np.allclose(found[1:], expected[1:], atol=0.011):
                sys.exit(f"{peer} gives other rows on {workload}: {found}, not {expected}")
            rows.append([workload, peer, f"{ours:,.0f}", f"{rate:,.0f}", f"{ours / rate:.2f}x"])
    table(["rows a second", "peer", "Penstock", "the peer", "ratio"], rows)


if __name__ == "__main__":
    serve_child(globals())
    main()
