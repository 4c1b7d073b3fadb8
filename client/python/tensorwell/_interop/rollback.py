"""Undoes a failed load of PyTorch layers."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from tensorwell._interop import pytorch


@contextlib.contextmanager
def restored_on_error(roots: Iterable[torch.nn.Module]) -> Iterator[None]:
    """If the block raises, restores the attributes and tensors of these layers and their children.

    Their state dicts would not do, since a hook may round or leave out what it saves.
    """
    layers = {id(layer): layer for root in roots for layer in root.modules()}
    attributes = [vars(layer) for layer in layers.values()]
    # Among these are a layer's tables of parameters, buffers and children.
    containers = attributes + [
        value for held in attributes for value in held.values() if isinstance(value, dict | list)
    ]
    tensors = {
        id(value): value
        for layer in layers.values()
        for held in (vars(layer), layer._parameters, layer._buffers)
        for value in held.values()
        if isinstance(value, torch.Tensor)
    }
    undo_steps = [*map(_save_contents, containers), *map(_save_values, tensors.values())]
    try:
        yield
    except BaseException:
        for undo in undo_steps:
            undo()
        raise


def _save_contents(container: Any) -> Callable[[], None]:
    kept = copy.copy(container)

    def undo() -> None:
        container.clear()
        (container.update if isinstance(container, dict) else container.extend)(kept)

    return undo


def _save_values(whole: Any) -> Callable[[], None]:
    tensor = whole._local_tensor if pytorch.is_sharded(whole) else whole
    kind, memory = type(tensor), tensor.data
    kept = memory if memory.is_meta else memory.to("cpu", copy=True)

    def undo() -> None:
        # A loader may resize a tensor or give it other memory, and a lazy one changes its class.
        tensor.__class__, tensor.data = kind, memory
        # An expanded tensor cannot be written, so the loader has not changed it either.
        if memory.layout != torch.strided or 0 not in memory.stride():
            memory.copy_(kept)

    return undo
