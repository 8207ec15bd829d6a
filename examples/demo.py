"""Masks tokens with a plain Python loop over TFRecord files, and shows how fast, compiled and not.

With no arguments it writes some files to read. Given your own, it masks their first list of integers.
"""

import sys
import time
from pathlib import Path

import numpy as np

import penstock.dataset as ds
from penstock import DataError

SECONDS = 2
MASK = 103


def mask_tokens(ids):
    masked = ids.copy()
    for i in range(len(ids)):
        if ids[i] == 0:
            break
        if np.random.random() < 0.15:
            masked[i] = MASK
    return masked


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
    rows = ds.TFRecordDataset(files or write_sentences(Path(".data/demo")))
    tokens = [name for name, dtype in zip(rows.get_col_names(), rows.output_types(), strict=False) if dtype == np.int64]
    pipelines = {"reading alone": rows.padded_batch(256)}
    if tokens:
        pipelines["masking in Python"] = rows.map(mask_tokens, tokens[0], compile=False).padded_batch(256)
        pipelines["masking compiled"] = rows.map(mask_tokens, tokens[0]).padded_batch(256)
    *_, fullest = pipelines.values()
    print(fullest.explain())
    print(f"Rows a second, on {ds.config.get_num_parallel_workers()} threads:")
    for name, batches in pipelines.items():
        print(f"  {name:20}{rows_per_second(batches):>12,.0f}", flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (DataError, ValueError) as error:
        sys.exit(f"{error}\n\n`.venv/bin/penstock inspect FILE` shows what a file holds, and the code that loads it.")
