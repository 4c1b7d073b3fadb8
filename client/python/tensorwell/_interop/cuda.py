"""Writes PyTorch tensors on a GPU, on the current stream of their device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import torch

from tensorwell import _core
from tensorwell._base import buffers
from tensorwell._interop import pytorch
from tensorwell._sources.source import TensorSource

_PIECE_BYTES = 8 << 20


def holds(out: torch.Tensor) -> bool:
    return out.is_cuda and buffers.is_plain(out) and not pytorch.is_traced()


def write(
    out: torch.Tensor, source: TensorSource, reader: _core.Reader, dtype: torch.dtype
) -> None:
    """Writes a window of `source`. Its values have `dtype`, and are converted if `out` has not."""
    if out.numel() == 0:
        return
    pytorch.mark_modified(out)
    if not out.is_contiguous():
        dense = pytorch.allocate(list(out.shape), out.dtype, out.device)
        write(dense, source, reader, dtype)
        moved_as = torch.uint8 if out.element_size() == 1 else out.dtype
        out.detach().view(moved_as).copy_(dense.view(moved_as))
        return

    flat = out.detach().as_strided([out.numel()], [1])
    if dtype == out.dtype:
        flat, dtype = flat.view(torch.uint8), torch.uint8  # PyTorch cannot copy every dtype.
    with torch.cuda.device_of(flat):
        stream = torch.cuda.current_stream().cuda_stream
        # PyTorch calls AMD's GPUs "cuda" too.
        may_launch = source.is_local and not torch.version.hip
        if may_launch and _core.has_cuda_kernel(source.generator, stream):
            _generate(flat, reader, dtype, stream)
            return
        if flat.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "this tensor is copied from the CPU, which a CUDA graph cannot replay; fill it "
                "before the capture"
            )
        with closing(source.chunks(reader)) as chunks:
            _copy(flat, _regroup(chunks, reader.byte_size, pinned=flat.is_cuda), dtype)


def _generate(flat: torch.Tensor, reader: _core.Reader, dtype: torch.dtype, stream: int) -> None:
    # For an index array. PyTorch reuses it only for later work on this stream.
    scratch = torch.empty(_core.cuda_scratch_bytes(reader), dtype=torch.uint8, device=flat.device)

    def fill(first: int, out: torch.Tensor) -> None:
        _core.fill_cuda(reader, first, out.data_ptr(), out.nbytes, stream, scratch.data_ptr())

    if dtype == flat.dtype:
        fill(0, flat)
        return
    step = _PIECE_BYTES // dtype.itemsize
    values = torch.empty(min(step, len(flat)), dtype=dtype, device=flat.device)
    for first in range(0, len(flat), step):
        piece = values[: len(flat) - first]
        fill(first, piece)
        flat[first : first + step].copy_(piece)


def _copy(flat: torch.Tensor, pieces: Iterable[torch.Tensor], dtype: torch.dtype) -> None:
    """Each piece travels while the next is made. PyTorch keeps its memory until it has arrived."""
    first = 0
    for piece in pieces:
        if first:
            torch.cuda.current_stream().synchronize()  # Or a busy GPU would let pieces pile up.
        values = piece.view(dtype).to(flat.dtype)  # A GPU would give NaNs other bits.
        flat[first : first + len(values)].copy_(values, non_blocking=True)
        first += len(values)


def _regroup(chunks: Iterable[memoryview], size: int, pinned: bool) -> Iterator[torch.Tensor]:
    """The same `size` bytes, in new tensors of whole elements."""
    room = np.empty(0, np.uint8)
    for chunk in chunks:
        data = np.frombuffer(chunk, np.uint8)
        while len(data):
            if not len(room):
                count = min(size, _PIECE_BYTES)
                piece = torch.empty(count, dtype=torch.uint8, device="cpu", pin_memory=pinned)
                room, size = piece.numpy(), size - count
            count = min(len(room), len(data))
            room[:count] = data[:count]
            room, data = room[count:], data[count:]
            if not len(room):
                yield piece
