"""Tensors as the columns of a stream of Arrow record batches."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._base.buffers import flat_bytes
from tensorwell._base.errors import naming_tensor
from tensorwell._base.read_clock import one_read
from tensorwell._sources.columns import select_columns
from tensorwell._sources.source import TensorSource

# A batch is large enough to outweigh the Python that each of its columns takes.
_BATCH_BYTES = 16 << 20
_BATCH_BYTES_PER_COLUMN = 1 << 20
_MAX_BATCH_BYTES = 128 << 20
_MAX_ROW_ELEMENTS = 2**31 - 1
_NUMBERS = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)}


class ArrowTable:
    """Rows of tensors, for pyarrow, Polars, DuckDB or any other reader of Arrow's streams.

    It holds no values, can be read any number of times, and can be pickled for workers.
    """

    def __init__(self, columns: Mapping[str, TensorSource], rows: range) -> None:
        self._columns = dict(columns)
        self._rows = rows
        _table_schema(self._columns)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        rows = f"{self._rows.start}:{self._rows.stop}"
        return f"<tensorwell.ArrowTable of {len(self._columns)} columns, rows {rows}>"

    def __arrow_c_schema__(self) -> object:
        return _table_schema(self._columns).__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The protocol lets a producer keep its own schema, and leave any cast to the reader."""
        return _core.export_arrow_stream(_Stream(self._columns, self._rows))


def export_column(source: TensorSource) -> object:
    """A stream of one tensor's rows. Polars reads a mapping through these."""
    name = source.generator.name or f"{source.generator.dtype}{list(source.shape)}"
    columns, row_count = select_columns({name: source}, None)
    return _core.export_arrow_stream(_ColumnStream(columns, range(row_count)))


class _Stream:
    """One pass over a table. `_core.export_arrow_stream` calls it."""

    def __init__(self, columns: Mapping[str, TensorSource], rows: range) -> None:
        self._schema = _table_schema(columns)
        self._columns = columns
        self._rows = rows
        self._done = 0
        self._readers: dict[str, _core.Reader] = {}
        row_bytes = sum(math.prod(s.shape[1:]) * s.dtype.itemsize for s in columns.values())
        wanted = max(_BATCH_BYTES, _BATCH_BYTES_PER_COLUMN * len(columns))
        self._batch_rows = max(1, min(wanted, _MAX_BATCH_BYTES) // max(row_bytes, 1))

    def schema(self) -> object:
        return self._schema.__arrow_c_schema__()

    @one_read()
    def next_batch(self) -> object:
        count = min(self._batch_rows, len(self._rows) - self._done)
        if count == 0:
            return None
        batch = self._join(list(self._next_columns(count)), count)
        self._done += count
        return batch.__arrow_c_array__()[1]

    def _join(self, columns: list[Any], count: int) -> Any:
        return _nested(self._schema, count, columns)

    def _next_columns(self, count: int) -> Iterator[Any]:
        for field, (name, source) in zip(self._schema.children, self._columns.items(), strict=True):
            # One reader serves every batch, so that a sequential profile keeps its place.
            if name not in self._readers:
                self._readers[name] = source.open(slice(self._rows.start, self._rows.stop))
            values = np.empty((count, *source.shape[1:]), source.dtype)
            with naming_tensor(name):
                source.fill(self._readers[name], values, self._done * (values.size // count))
            yield _column(field, values)


class _ColumnStream(_Stream):
    """Gives the only column of a table by itself."""

    def schema(self) -> object:
        return self._schema.child(0).__arrow_c_schema__()

    def _join(self, columns: list[Any], count: int) -> Any:
        return columns[0]


def _nested(field: Any, length: int, children: list[Any]) -> Any:
    import nanoarrow

    return nanoarrow.c_array_from_buffers(
        field, length, [None], null_count=0, children=children, move=True
    )


def _column(field: Any, values: NDArray[Any]) -> Any:
    """Shares the array's memory, except that Arrow packs bools into bits."""
    import nanoarrow

    if values.ndim > 1:
        return _nested(field, len(values), [_column(field.child(0), values.reshape(-1))])
    data = np.packbits(values, bitorder="little") if values.dtype == bool else flat_bytes(values)
    return nanoarrow.c_array_from_buffers(field, len(values), [None, data], null_count=0)


def _table_schema(columns: Mapping[str, TensorSource]) -> Any:
    import nanoarrow

    fields = {name: _column_type(name, source) for name, source in columns.items()}
    return nanoarrow.c_schema(nanoarrow.struct(fields, nullable=False))


def _column_type(name: str, source: TensorSource) -> Any:
    import nanoarrow

    dtype, row_shape = source.generator.dtype, source.shape[1:]
    if "\0" in name:
        raise ValueError(f"tensor {name!r} has a NUL in its name, which Arrow cannot; rename it")
    if source.dtype.kind == "S":
        element = nanoarrow.fixed_size_binary(source.dtype.itemsize)
    elif dtype == "bool":
        element = nanoarrow.bool_()
    elif dtype in _NUMBERS:
        element = getattr(nanoarrow, dtype)()
    else:
        raise ValueError(
            f"tensor {name!r} has dtype {dtype}, which Arrow lacks; give it another, or leave it "
            "out with to_arrow(names=...)"
        )
    if not row_shape:
        return element
    if (size := math.prod(row_shape)) > _MAX_ROW_ELEMENTS:
        raise ValueError(
            f"tensor {name!r} has {size} elements in a row, and Arrow allows {_MAX_ROW_ELEMENTS}; "
            "make its rows smaller"
        )
    return nanoarrow.extension_type(
        nanoarrow.fixed_size_list(element, size),
        "arrow.fixed_shape_tensor",
        json.dumps({"shape": row_shape}),
    )
