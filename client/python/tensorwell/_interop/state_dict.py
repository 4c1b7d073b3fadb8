"""Makes a state dict from a plan, or fills a module as `load_state_dict` would.

PyTorch's own loader only copies into parameters and buffers, so those are written in place. A layer
with loading code of its own may do anything, so `load_state_dict` gives it whole tensors.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import torch

from tensorwell import _core
from tensorwell._base.read_clock import one_read
from tensorwell._interop import pytorch, torch_tensors
from tensorwell._interop.rollback import restored_on_error
from tensorwell._sources import batches
from tensorwell._sources.source import TensorSource

# These wrap whole models, and their hooks leave values alone: FSDP's reshard, and those of
# activation checkpointing hide the name of the wrapper's child.
_HARMLESS_HOOKS = (
    "torch.distributed.fsdp._fully_shard.",
    "torch.distributed._composable.fsdp.",
    "torch.distributed.algorithms._checkpoint.",
)
_HIDDEN_CHILD = "_checkpoint_wrapped_module"


@one_read()
def read(
    tensors: Mapping[str, TensorSource], device: torch.device | str | int | None = None
) -> dict[str, torch.Tensor]:
    """Returns a new state dict, which is on the CPU unless `device` is given."""
    if device is None:
        _core.check_memory(sum(source.nbytes for source in tensors.values()))
    sources = tensors.values() if str(device) == "meta" else batches.prefetched(tensors.values())
    return {n: torch_tensors.read(s, ..., device) for n, s in zip(tensors, sources, strict=True)}


@one_read()
def fill(tensors: Mapping[str, TensorSource], target: Any, strict: bool) -> None:
    """Writes in place only after everything that may refuse, so that a refusal changes nothing."""
    if isinstance(target, torch.nn.Module):
        _fill_module(tensors, target, strict)
    elif isinstance(target, Mapping):
        outs = {name: out for name, out in target.items() if isinstance(out, torch.Tensor)}
        _write(_check(tensors, outs, _with_ties(tensors, outs), strict), outs)
    else:
        kind = type(target).__name__
        raise ValueError(f"module is of type {kind}; give a torch.nn.Module or a state_dict")


def _fill_module(
    tensors: Mapping[str, TensorSource], module: torch.nn.Module, strict: bool
) -> None:
    saved = module.state_dict(keep_vars=True)  # This comes first, since it makes FSDP reshard.
    layers = list(_layers(module))
    own = {p + leaf: out for p, layer in layers for leaf, out in _own_tensors(layer)}
    custom: dict[str, Any] = {}
    for prefix, layer in layers:
        if _has_custom_loading(layer, is_root=layer is module):
            custom.setdefault(prefix, layer)

    def is_custom(name: str) -> bool:
        ends = [0, *(i + 1 for i, letter in enumerate(name) if letter == ".")] if custom else []
        return any(name[:end] in custom for end in ends)

    plain = {name: out for name, out in own.items() if not is_custom(name)}
    # What a hook has saved may be a copy, which would hide a tie.
    saved = {name: own.get(name, out) for name, out in saved.items() if is_custom(name)}
    outs = plain | {name: out for name, out in saved.items() if isinstance(out, torch.Tensor)}
    covered = _with_ties(tensors, outs)
    direct = _check({n: t for n, t in tensors.items() if not is_custom(n)}, plain, covered, strict)
    if custom:
        # A weight that is tied to a custom layer's is loaded with that layer, in PyTorch's order.
        custom_memory = {memory_of(out) for name, out in own.items() if is_custom(name)}
        direct = {
            name: t for name, t in direct.items() if memory_of(plain[name]) not in custom_memory
        }
        loaded = {
            name: tensor
            for name, tensor in {**tensors, **(covered if strict else {})}.items()
            if is_custom(name) or (name in plain and memory_of(plain[name]) in custom_memory)
        }
        # The other weights are given their own values, so that PyTorch does not find them missing.
        state = {name: out for name, out in plain.items() if name in covered}
        if strict:  # No plan can hold extra state that is not a tensor.
            state |= {
                n: v for n, v in saved.items() if n.endswith("_extra_state") and n not in outs
            }
        _load(module, state | _make(loaded, outs), list(custom.values()), strict)
    _write(direct, plain)


def _layers(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each layer, with the prefix that its names have in a state dict."""
    yield prefix, module
    for name, child in module._modules.items():
        if child is not None:
            yield from _layers(child, prefix if name == _HIDDEN_CHILD else f"{prefix}{name}.")


def _own_tensors(layer: Any) -> Iterator[tuple[str, torch.Tensor]]:
    for leaf, tensor in (*layer._parameters.items(), *layer._buffers.items()):
        if tensor is not None and leaf not in layer._non_persistent_buffers_set:
            yield leaf, tensor


def _has_custom_loading(layer: Any, is_root: bool) -> bool:
    """Whether loading it runs code other than a plain copy into each of its tensors."""
    methods = ["_load_from_state_dict", "set_extra_state", *["load_state_dict"] * is_root]
    hooks = (
        *layer._load_state_dict_pre_hooks.values(),
        *layer._load_state_dict_post_hooks.values(),
    )
    return (
        any(
            getattr(getattr(layer, name), "__func__", None) is not getattr(torch.nn.Module, name)
            for name in methods
        )
        or any(not str(getattr(h, "__module__", "")).startswith(_HARMLESS_HOOKS) for h in hooks)
        or not all(is_dense(tensor) for _, tensor in _own_tensors(layer))
    )


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether it, or its shard, is an array of plain numbers, whose shape is known."""
    return not (
        torch.nn.parameter.is_lazy(tensor)
        or tensor.is_quantized
        or tensor.layout != torch.strided
        or (hasattr(tensor, "__tensor_flatten__") and not pytorch.is_sharded(tensor))
    )


def _with_ties(
    tensors: Mapping[str, TensorSource], outs: Mapping[str, torch.Tensor]
) -> dict[str, TensorSource]:
    """Finds the plan's tensor for each of `outs`, under its own name or a tied one."""
    owners: dict[Hashable, str] = {}
    for name, out in outs.items():
        if name in tensors:
            if out.is_meta:
                raise ValueError(
                    f"{name!r} is on the meta device; call the module's to_empty first"
                )
            owner = owners.setdefault(memory_of(out), name)
            if owner != name and tensors[owner].identity() != tensors[name].identity():
                raise ValueError(
                    f"{owner!r} and {name!r} are tied in the module, but differ in the plan; leave "
                    "one out"
                )
    found = {name: owners.get(memory_of(out)) for name, out in outs.items()}
    return {name: tensors[owner] for name, owner in found.items() if owner is not None}


def _check(
    tensors: Mapping[str, TensorSource],
    outs: Mapping[str, torch.Tensor],
    covered: Mapping[str, TensorSource],
    strict: bool,
) -> dict[str, TensorSource]:
    """The tensors to write into `outs`, with one name for those that are tied."""
    owners: dict[Hashable, str] = {}
    for name, out in outs.items():
        if name in tensors:
            _check_fit(name, tensors[name], out)
            owners.setdefault(memory_of(out), name)
    if strict:
        _refuse("the plan lacks", [name for name in outs if name not in covered])
        _refuse("the module lacks", [name for name in tensors if name not in outs])
    return {name: tensors[name] for name in owners.values()}


def _check_fit(name: str, tensor: TensorSource, out: torch.Tensor) -> None:
    if tuple(out.shape) != tensor.shape:
        raise ValueError(
            f"{name!r} has shape {tuple(out.shape)} in the module, and {tensor.shape} in the plan"
        )
    try:
        pytorch.check_fillable(out, tensor.generator, convert=True)
    except ValueError as error:
        raise ValueError(f"{name!r}: {error}") from None


def _write(tensors: Mapping[str, TensorSource], outs: Mapping[str, torch.Tensor]) -> None:
    fetched = batches.prefetched(
        t for name, t in tensors.items() if not pytorch.is_sharded(outs[name])
    )
    for name, tensor in tensors.items():
        source = tensor if pytorch.is_sharded(outs[name]) else next(fetched)
        torch_tensors.fill(source, outs[name], convert=True)


def _make(tensors: Mapping[str, TensorSource], outs: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    """New tensors in the plan's dtypes, each sharded like the one of its name in `outs`."""
    shards = {}
    for name, tensor in tensors.items():
        if name in outs and pytorch.is_sharded(outs[name]):
            shards[name] = torch.empty_like(outs[name], dtype=pytorch.dtype_for(tensor.generator))
            _check_fit(name, tensor, shards[name])
    whole = {name: tensor for name, tensor in tensors.items() if name not in shards}
    _write({name: tensors[name] for name in shards}, shards)
    return shards | read(whole)


def _load(module: Any, state: dict[str, Any], custom: list[Any], strict: bool) -> None:
    try:
        with restored_on_error(custom):
            # A class may override it with one that takes nothing else.
            module.load_state_dict(state, **({} if strict else {"strict": False}))
    except (RuntimeError, LookupError, AssertionError, TypeError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise ValueError(f"the module's own loading code refuses the plan: {cause}") from error


def memory_of(out: Any) -> Hashable:
    """A key that is equal for tied weights."""
    local = out.to_local() if pytorch.is_sharded(out) else out
    has_memory = is_dense(local) and local.untyped_storage().device.type != "meta"
    if not has_memory or local.numel() == 0 or local.data_ptr() == 0:
        return id(out)
    return local.device, local.data_ptr(), local.dtype, local.shape, local.stride()


def _refuse(problem: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        listed = ", ".join(map(repr, names[:3]))
        raise ValueError(f"{problem} {listed}{more}; pass strict=False to fill the rest")
