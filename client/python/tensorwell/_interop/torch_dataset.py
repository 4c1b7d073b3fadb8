"""Tensors' rows as the items of a PyTorch dataset."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from tensorwell._base.errors import naming_tensor
from tensorwell._base.read_clock import one_read
from tensorwell._interop import pytorch, torch_tensors
from tensorwell._sources.source import TensorSource

_FOUR_BIT = ("int4", "uint4")


class _FourBitItem(dict[str, Any]):
    """An item with 4-bit integers, which PyTorch's own collation fails on in a loader's worker."""


def _collate_as_bytes(items: Sequence[_FourBitItem], *, collate_fn_map: Any) -> dict[str, Any]:
    batch = {}
    for name, first in items[0].items():
        values = [item[name] for item in items]
        if str(getattr(first, "dtype", "")).removeprefix("torch.") in _FOUR_BIT:
            batch[name] = torch.stack([v.view(torch.uint8) for v in values]).view(first.dtype)
        else:
            batch[name] = collate(values, collate_fn_map=collate_fn_map)
    return batch


default_collate_fn_map[_FourBitItem] = _collate_as_bytes


class RowDataset(torch.utils.data.Dataset[dict[str, torch.Tensor]]):  # type: ignore[misc]
    """Item i is a dict with row i of each column. A slice or a list gives those rows together."""

    def __init__(self, columns: Mapping[str, TensorSource], row_count: int) -> None:
        for name, source in columns.items():
            with naming_tensor(name):
                pytorch.dtype_for(source.generator)
        self._columns = dict(columns)
        self._row_count = row_count
        has_four_bit = any(source.generator.dtype in _FOUR_BIT for source in columns.values())
        self._item: type[dict[str, Any]] = _FourBitItem if has_four_bit else dict

    def __len__(self) -> int:
        return self._row_count

    @one_read()
    def __getitem__(self, rows: Any) -> dict[str, torch.Tensor]:
        return self._item(
            (name, torch_tensors.read(_for_this_process(source), (rows,)))
            for name, source in self._columns.items()
        )

    def __getitems__(self, rows: Sequence[int]) -> list[dict[str, torch.Tensor]]:
        """The items as views of one batch. Any `collate_fn` takes them, the default too."""
        batch = self[list(map(operator.index, rows))]
        items = zip(*(values.unbind() for values in batch.values()), strict=True)
        return [self._item(zip(batch, item, strict=True)) for item in items]


def _for_this_process(source: TensorSource) -> TensorSource:
    """A loader's workers share the CPUs, so by default each uses one thread."""
    if source.threads or torch.utils.data.get_worker_info() is None:
        return source
    return TensorSource(source.generator, 1, source.server, source.stored)
