"""Shuffles and batches TFRecord files, and shows how fast. With no arguments it writes some files to read."""

import sys
import time
from pathlib import Path

import numpy as np

import penstock.dataset as ds
from penstock import DataError

SECONDS = 3


def write_sentences(folder):
    """Token ids, as a language model would train on."""
    rng = np.random.default_rng(0)
    mask = np.arange(128) < rng.integers(40, 129, (100_000, 1))
    columns = {"input_ids": rng.integers(100, 30522, mask.shape) * mask, "label": rng.integers(2, size=len(mask))}
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Writing {len(mask):,} rows to {folder}\n")
    return ds.NumpySlicesDataset(columns).save(folder / "sentences.tfrecord", num_files=4)


def rows_per_second(batches):
    rows, start = 0, time.perf_counter()
    for first_column, *_ in batches.repeat():
        rows += len(first_column)
        if time.perf_counter() - start > SECONDS:
            break
    return rows / (time.perf_counter() - start)


def main(files):
    batches = ds.TFRecordDataset(files or write_sentences(Path(".data/demo"))).padded_batch(256)
    print(batches.explain())
    for name, array in next(batches.create_dict_iterator()).items():
        print(f"{name}: {array.dtype} {array.shape}")
    print(f"\n{rows_per_second(batches):,.0f} rows a second on {ds.config.get_num_parallel_workers()} threads")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (DataError, ValueError) as error:
        sys.exit(f"{error}\n\n`.venv/bin/penstock inspect FILE` shows what a file holds, and the code that loads it.")
