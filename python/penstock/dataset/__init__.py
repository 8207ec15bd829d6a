"""Sources and stages for input pipelines: `import penstock.dataset as ds`."""

from penstock._native.dataset import BatchInfo, Iterator, Stats
from penstock.dataset import config, transforms
from penstock.dataset.dataset import Dataset, zip
from penstock.dataset.samplers import (
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)
from penstock.dataset.schema import Schema
from penstock.dataset.sources import GeneratorDataset, NumpySlicesDataset, RangeDataset, Shuffle, TFRecordDataset

__all__ = [
    "BatchInfo",
    "Dataset",
    "DistributedSampler",
    "GeneratorDataset",
    "Iterator",
    "NumpySlicesDataset",
    "RandomSampler",
    "RangeDataset",
    "Sampler",
    "Schema",
    "SequentialSampler",
    "Shuffle",
    "Stats",
    "SubsetRandomSampler",
    "SubsetSampler",
    "TFRecordDataset",
    "WeightedRandomSampler",
    "config",
    "transforms",
    "zip",
]
