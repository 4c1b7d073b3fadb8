"""Writes PyTorch tensors, as PyTorch's own in-place operations do."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch._C import _are_functorch_transforms_active, _get_tracing_state, _len_torch_dispatch_stack

from tensorwell import _core
from tensorwell._base import buffers

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor


def is_cpu(device: torch.device | str | int) -> bool:
    return bool(torch.device(device).type == "cpu")


def dtype_for(generator: _core.Generator) -> torch.dtype:
    """Packed integers are uint8, as PyTorch's own kernels take them."""
    return dtype_named(generator.dtype)


@functools.cache
def dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name, torch.uint8 if name.endswith("_x2") else None)
    if not isinstance(dtype, torch.dtype):
        packed = f"{name}_x2"
        remedy = f"{packed}, or NumPy" if hasattr(torch, packed) else "NumPy"
        raise ValueError(f"dtype is {name}, which PyTorch {torch.__version__} lacks; use {remedy}")
    return dtype


def check_fillable(out: Any, generator: _core.Generator, convert: bool) -> bool:
    """Returns whether the values need converting, which `convert` allows between float dtypes."""
    if is_sharded(out) and any(placement.is_partial() for placement in out.placements):
        raise ValueError("out holds partial sums; give a DTensor that is sharded or replicated")
    if generator.is_packed and out.dtype == torch.uint8:
        return False
    wanted = dtype_for(generator)
    if out.dtype == wanted:
        return False
    if convert and out.is_floating_point() and wanted.is_floating_point and not generator.is_packed:
        return True
    raise ValueError(f"out has dtype {out.dtype}; give one of the tensor's dtype, {wanted}")


def allocate(
    shape: list[int], dtype: torch.dtype, device: torch.device | str | int
) -> torch.Tensor:
    """In deterministic mode `empty` fills what it makes, which fails for the 4-bit dtypes."""
    if dtype.itemsize > 1:
        return torch.empty(size=shape, dtype=dtype, device=device)
    return torch.empty(size=shape, dtype=torch.uint8, device=device).view(dtype)


def write(out: torch.Tensor, fill: Callable[[NDArray[Any]], object]) -> None:
    """Has `fill` write the tensor's memory, or else an array to copy there."""
    if out.is_meta or out.numel() == 0:
        return
    if not is_traced() and (array := buffers.numpy_view(out)) is not None:
        buffers.destination(array, array.dtype, array.shape)  # A refusal should change nothing.
        mark_modified(out)
        fill(array)
        return
    _core.check_memory(out.numel() * out.element_size())
    array = np.empty(tuple(out.shape), buffers.numpy_dtype(out))
    fill(array)
    copy(out, torch.from_numpy(buffers.flat_bytes(array)).view(out.dtype).view(out.shape))


def copy(out: torch.Tensor, values: torch.Tensor) -> None:
    with torch.no_grad():
        out.copy_(values)


def is_traced() -> bool:
    """Whether a tracer or a transform is active. It would not see a direct write to memory."""
    return bool(
        _len_torch_dispatch_stack() or _are_functorch_transforms_active() or _get_tracing_state()
    )


def mark_modified(out: torch.Tensor) -> None:
    """Makes autograd refuse a backward pass that needs the old values. It copies nothing."""
    copy(out, out)


def is_sharded(out: torch.Tensor) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(out, module.DTensor)


def write_shard(out: DTensor, fill: Callable[[torch.Tensor, Any], object]) -> None:
    """Calls `fill(local tensor, its index in the whole)`, and communicates with no other rank."""
    if out.device_mesh.get_coordinate() is None or out.is_meta:
        return
    index = tuple(_local_indices(out, axis) for axis in range(out.ndim))
    with torch.no_grad():
        fill(out.to_local(), index)
    torch.autograd.graph.increment_version(out)


def _local_indices(out: DTensor, axis: int) -> slice | torch.Tensor:
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    mesh = out.device_mesh
    cuts = [p if getattr(p, "dim", None) == axis else Replicate() for p in out.placements]
    if all(type(cut) in (Shard, Replicate) for cut in cuts):
        own = range(out.shape[axis])
        for cut, count, place in zip(cuts, mesh.shape, mesh.get_coordinate() or (), strict=True):
            if isinstance(cut, Shard):
                size = -(-len(own) // count)
                own = own[place * size : (place + 1) * size]
        return slice(own.start, own.stop)
    # FSDP over tensor parallelism interleaves its shards, so let PyTorch shard the indices.
    numbers = torch.arange(out.shape[axis]).reshape(
        [-1 if i == axis else 1 for i in range(out.ndim)]
    )
    indices: torch.Tensor = distribute_tensor(numbers, mesh, cuts, src_data_rank=None).to_local()
    return indices.flatten().cpu()
