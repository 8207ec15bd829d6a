"""TFRecord files to NumPy batches: shuffle, then batch, beside tf.data and MindSpore.

python bench/suite_records.py [bert] [clicks] [gzip] [large] [start] [memory]
"""

import hashlib
import json
import os
import sys
import time

import numpy as np
from harness import CORES, best_rate, heading, in_child, peak_megabytes, serve_child, table
from workloads import WORKLOADS


def dataset_api(ds, workload, files):
    """Penstock and MindSpore share an API."""
    schema = ds.Schema()
    for name, (dtype, shape) in workload.columns.items():
        schema.add_column(name, dtype, shape)
    options = {"shuffle": False, "compression_type": workload.compression, "num_parallel_workers": CORES}
    dataset = ds.TFRecordDataset(files, schema, **options).shuffle(workload.buffer).batch(workload.batch)
    return lambda: dataset.create_dict_iterator(num_epochs=1, output_numpy=True)


def penstock(workload, files):
    import penstock.dataset as ds

    return dataset_api(ds, workload, files)


def mindspore(workload, files):
    import mindspore.dataset as ds

    return dataset_api(ds, workload, files)


def tf_data(workload, files, parallel_reads):
    """As its performance guide advises: batch before parsing, parallel calls, and prefetch."""
    import tensorflow as tf

    features = {name: tf.io.FixedLenFeature(shape, dtype) for name, (dtype, shape) in workload.columns.items()}
    reads = tf.data.AUTOTUNE if parallel_reads else None
    dataset = tf.data.TFRecordDataset(files, workload.compression, num_parallel_reads=reads)
    dataset = dataset.shuffle(workload.buffer).batch(workload.batch)
    dataset = dataset.map(lambda batch: tf.io.parse_example(batch, features), num_parallel_calls=tf.data.AUTOTUNE)
    return dataset.prefetch(tf.data.AUTOTUNE).as_numpy_iterator


CONTENDERS = {
    "penstock": penstock,
    "tf.data": lambda *arguments: tf_data(*arguments, parallel_reads=False),
    "tf.data, parallel reads": lambda *arguments: tf_data(*arguments, parallel_reads=True),
    "mindspore": mindspore,
}


def write(name):
    WORKLOADS[name].write()


def count_rows(batches):
    return sum(len(next(iter(batch.values()))) for batch in batches)


def digest(batches):
    """Of the rows in any order."""
    rows = []
    for batch in batches:
        columns = [np.ascontiguousarray(batch[name]).reshape(len(batch[name]), -1) for name in sorted(batch)]
        rows += (hashlib.md5(row).digest() for row in np.hstack([column.view(np.uint8) for column in columns]))
    return hashlib.md5(b"".join(sorted(rows))).hexdigest()


def rate(contender, name):
    epoch = CONTENDERS[contender](WORKLOADS[name], WORKLOADS[name].files)
    return digest(epoch()), best_rate(lambda: count_rows(epoch()), least=1 if contender == "mindspore" else 3)


def memory(contender, copies):
    count_rows(CONTENDERS[contender](WORKLOADS["bert"], WORKLOADS["bert"].files * copies)())
    return peak_megabytes()


def first_batch(contender):
    next(CONTENDERS[contender](WORKLOADS["bert"], WORKLOADS["bert"].files)())
    print(json.dumps(time.time()), flush=True)
    os._exit(0)


def seconds_to_first_batch(contender):
    """From before the interpreter starts."""
    start = time.time()
    return in_child(first_batch, contender) - start


def compare_rates(name):
    results = {contender: in_child(rate, contender, name) for contender in CONTENDERS}
    if len({rows for rows, _ in results.values()}) > 1:
        sys.exit(f"the contenders give different rows on {name}: {results}")
    ours, *tensorflow, mindspores = (speed for _, speed in results.values())
    ratios = [f"{ours / peer:.1f}x" for peer in (max(tensorflow), mindspores)]
    return [name, *(f"{speed:,.0f}" for speed in (ours, max(tensorflow), mindspores)), *ratios]


def main():
    chosen = sys.argv[1:] or [*WORKLOADS, "start", "memory"]
    for name in {name if name in WORKLOADS else "bert" for name in chosen}:
        if not WORKLOADS[name].done.exists():
            print(f"writing the {name} files", flush=True)
            in_child(write, name)
    heading("TFRecord files to NumPy batches")
    if names := [name for name in chosen if name in WORKLOADS]:
        header = ["rows a second", "Penstock", "tf.data", "MindSpore", "vs tf.data", "vs MindSpore"]
        table(header, [compare_rates(name) for name in names])
    pair, rows = ["penstock", "tf.data"], []
    if "start" in chosen:
        seconds = [min(seconds_to_first_batch(contender) for _ in range(3)) for contender in pair]
        rows.append(["process start to first batch", *(f"{value:.2f} s" for value in seconds)])
    if "memory" in chosen:
        for label, copies in [("peak memory", 1), ("peak memory, ten times the data", 10)]:
            rows.append([label, *(f"{in_child(memory, contender, copies):.0f} MB" for contender in pair)])
    if rows:
        table(["bert", "Penstock", "tf.data"], rows)


if __name__ == "__main__":
    serve_child(globals())
    main()
