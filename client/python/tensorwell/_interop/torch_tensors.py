"""Reads a window into a PyTorch tensor, which may be on a CPU or a GPU, or sharded."""

from __future__ import annotations

import functools
from typing import Any

import torch

from tensorwell._base import buffers
from tensorwell._base.index import Index
from tensorwell._interop import cuda, pytorch
from tensorwell._sources.source import TensorSource

_CPU = torch.device("cpu")


def read(
    source: TensorSource, index: Index = ..., device: torch.device | str | int | None = None
) -> torch.Tensor:
    """Returns a new tensor, which is on the CPU unless `device` is given."""
    dtype = pytorch.dtype_named(source.generator.dtype)
    on_cpu = device is None or pytorch.is_cpu(device)
    reader = source.open(index, on_cpu)
    out = pytorch.allocate(reader.shape, dtype, _CPU if device is None else device)
    if on_cpu and source.server is None and type(out) is torch.Tensor and not pytorch.is_traced():
        # Nothing else holds it, so it needs no checks.
        reader.fill_new(out.data_ptr(), source.threads)
    else:
        fill(source, out, index)
    return out


def fill(source: TensorSource, out: Any, index: Index = ..., convert: bool = False) -> None:
    """Writes `out` in place. With `convert`, it may have another float dtype than the source."""
    converts = pytorch.check_fillable(out, source.generator, convert)
    if pytorch.is_sharded(out):
        if index is not ... or tuple(out.shape) != source.shape:
            raise ValueError(f"out is a DTensor; give one of shape {source.shape}, and no index")
        pytorch.write_shard(out, lambda local, own: fill(source, local, own, convert))
        return
    reader = source.open(index)
    buffers.check_shape(tuple(out.shape), tuple(reader.shape))
    if cuda.holds(out):
        dtype = pytorch.dtype_for(source.generator) if converts else out.dtype
        cuda.write(out, source, reader, dtype)
    elif converts:
        pytorch.copy(out, read(source, index))
    else:
        pytorch.write(out, functools.partial(source.fill_buffer, reader))
