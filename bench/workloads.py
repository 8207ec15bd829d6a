"""The TFRecord files that the benchmarks read. TensorFlow writes them, once."""

from dataclasses import dataclass

import numpy as np
from harness import DATA


def bert_row(rng):
    def ids(count):
        return np.exp(rng.uniform(np.log(100), np.log(30522), count)).astype(np.int64)

    real = rng.integers(40, 129)
    mask, masked = np.arange(128) < real, np.arange(20) < min(20, round(0.15 * real))
    return {
        "input_ids": ids(128) * mask,
        "input_mask": mask.astype(np.int64),
        "segment_ids": (mask & (np.arange(128) >= rng.integers(1, real))).astype(np.int64),
        "masked_lm_positions": np.sort(rng.choice(real, 20, replace=False)) * masked,
        "masked_lm_ids": ids(20) * masked,
        "masked_lm_weights": masked.astype(np.float32),
        "next_sentence_labels": rng.integers(2, size=1),
    }


def clicks_row(rng):
    floats, ints = rng.lognormal(size=13).astype(np.float32), rng.integers(2**24, size=27)
    return {f"dense_{i}": value for i, value in enumerate(floats)} | {f"sparse_{i}": v for i, v in enumerate(ints)}


def large_row(rng):
    return {"features": rng.random(25_000, np.float32), "label": rng.integers(1000)}


@dataclass(frozen=True)
class Workload:
    name: str
    make_row: object
    rows_per_file: int = 25_000
    compression: str = ""
    buffer: int = 10_000
    batch: int = 256
    file_count: int = 4

    @property
    def files(self):
        return [str(DATA / f"{self.name}-{index}.tfrecord") for index in range(self.file_count)]

    @property
    def columns(self):
        """The dtype and the shape of each, by name."""
        row = self.make_row(np.random.default_rng(0))
        return {name: (row[name].dtype.name, list(row[name].shape)) for name in sorted(row)}

    def write(self):
        import tensorflow as tf

        DATA.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(1)
        for path in self.files:
            with tf.io.TFRecordWriter(path, self.compression) as writer:
                for _ in range(self.rows_per_file):
                    example = tf.train.Example()
                    for name, value in self.make_row(rng).items():
                        feature = example.features.feature[name]
                        values = feature.float_list if value.dtype.kind == "f" else feature.int64_list
                        values.value.extend(value.ravel().tolist())
                    writer.write(example.SerializeToString())
        self.done.touch()

    @property
    def done(self):
        return DATA / f"{self.name}.done"


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("bert", bert_row),
        Workload("clicks", clicks_row),
        Workload("gzip", bert_row, compression="GZIP"),
        Workload("large", large_row, rows_per_file=2_000, buffer=1_000, batch=64),
    ]
}
