"""Tensors that share their first axis, as the columns of a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tensorwell._sources.source import TensorSource

_REMEDY = "give `names` to `to_arrow` or `to_torch_dataset`, and pick tensors with the same rows"


def select_columns(
    tensors: Mapping[str, TensorSource], names: Iterable[str] | None
) -> tuple[dict[str, TensorSource], int]:
    """The tensors with these names, or else all, and how many rows they have."""
    chosen = list(tensors if names is None else [names] if isinstance(names, str) else names)
    if not chosen:
        raise ValueError("names is empty; name at least one tensor, or leave it out")
    first = chosen[0]
    for name in chosen:
        if name not in tensors:
            raise ValueError(f"names has {name!r}, but no tensor is called that")
        if not tensors[name].shape:
            raise ValueError(f"tensor {name!r} is a scalar, and so has no rows; {_REMEDY}")
        rows, own_rows = tensors[first].shape[0], tensors[name].shape[0]
        if own_rows != rows:
            raise ValueError(
                f"tensor {name!r} has {own_rows} rows, and {first!r} has {rows}; {_REMEDY}"
            )
    return {name: tensors[name] for name in chosen}, rows
