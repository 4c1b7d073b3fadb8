"""Fills a PyTorch module from a plan."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import torch

from tensorwell import _batches, _torch
from tensorwell._tensor import Tensor


def fill(tensors: Mapping[str, Tensor], target: Any, strict: bool) -> None:
    """Checks everything first, so that a refusal changes nothing."""
    state = target.state_dict(keep_vars=True) if isinstance(target, torch.nn.Module) else target
    if not isinstance(state, Mapping):
        kind = type(target).__name__
        raise ValueError(f"module is of type {kind}; give a torch.nn.Module or a state_dict")
    outs = {name: out for name, out in state.items() if isinstance(out, torch.Tensor)}

    owners: dict[Hashable, str] = {}
    for name, out in outs.items():
        if name in tensors:
            _check(name, tensors[name], out)
            owner = owners.setdefault(_memory(out), name)
            if tensors[owner] != tensors[name]:
                raise ValueError(
                    f"{owner!r} and {name!r} are tied in the module, but differ in the plan; leave "
                    "one out"
                )
    if strict:
        _refuse(
            "the plan lacks", [name for name, out in outs.items() if _memory(out) not in owners]
        )
        _refuse("the module lacks", [name for name in tensors if name not in outs])
    whole = [name for name in owners.values() if not _torch.is_sharded(outs[name])]
    staged = _batches.staged(tensors[name] for name in whole)
    for name in owners.values():
        tensor = tensors[name] if _torch.is_sharded(outs[name]) else next(staged)
        tensor._fill_torch(outs[name], ..., convert=True)


def _check(name: str, tensor: Tensor, out: torch.Tensor) -> None:
    if out.is_meta:
        raise ValueError(f"{name!r} is on the meta device; call the module's to_empty first")
    if tuple(out.shape) != tensor.shape:
        raise ValueError(
            f"{name!r} has shape {tuple(out.shape)} in the module, and {tensor.shape} in the plan"
        )
    try:
        _torch.check_fillable(out, tensor._generator, convert=True)
    except ValueError as error:
        raise ValueError(f"{name!r}: {error}") from None


def _memory(out: Any) -> Hashable:
    """The same for tied weights."""
    local = out.to_local() if _torch.is_sharded(out) else out
    if local.numel() == 0 or local.data_ptr() == 0:
        return id(out)
    return local.device, local.data_ptr(), local.dtype, local.shape, local.stride()


def _refuse(problem: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        listed = ", ".join(map(repr, names[:3]))
        raise ValueError(f"{problem} {listed}{more}; pass strict=False to fill the rest")
