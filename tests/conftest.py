import pytest

import penstock.dataset as ds


@pytest.fixture(autouse=True)
def default_config(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    monkeypatch.delenv("RANK", raising=False)
    ds.config.set_seed(None)
    ds.config.set_num_parallel_workers(2)
    ds.config.set_prefetch_size(4)
    ds.config.set_optimize(True)
