"""The columns of TFRecord files."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from penstock._native import dataset as native
from penstock.dtype import type_name


def _plain(default: Any) -> Any:
    if isinstance(default, np.ndarray | np.generic):
        default = default.tolist()
    if isinstance(default, list | tuple):
        return [_plain(item) for item in default]
    if isinstance(default, float) and not math.isfinite(default):
        return str(default)
    return default.decode() if isinstance(default, bytes) else default


class Schema:
    """Which features to read, and the type and shape of each. It starts empty, or from a JSON file."""

    def __init__(self, schema_file: str | os.PathLike[str] | None = None) -> None:
        loaded = {} if schema_file is None else json.loads(native.load_schema(schema_file))
        self.columns: list[dict[str, Any]] = loaded.get("columns", [])
        self.num_rows: int | None = loaded.get("numRows")
        self._names = {column["name"] for column in self.columns}

    def add_column(
        self, name: str, de_type: DTypeLike, shape: Sequence[int] | None = None, default: Any = None
    ) -> None:
        """Adds a column. `[]` is a scalar, one size may be -1, and no shape is `[-1]`.

        `default` is for records that lack the feature: one value that fills the shape, or a list of them all.
        """
        if name in self._names:
            raise ValueError(f"there are two columns named {name!r}")
        column = {"name": name, "type": type_name(de_type), "shape": _plain(shape), "default": _plain(default)}
        self.columns += json.loads(native.check_schema(json.dumps({"columns": [column]})))["columns"]
        self._names.add(name)

    def to_json(self) -> str:
        """The text of a schema file."""
        rows = {"numRows": self.num_rows} if self.num_rows else {}
        return json.dumps({"columns": self.columns, **rows}, indent=2)
