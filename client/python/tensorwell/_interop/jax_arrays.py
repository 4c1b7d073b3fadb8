"""Reads a tensor into a JAX array."""

from __future__ import annotations

import jax

from tensorwell._base.read_clock import one_read
from tensorwell._sources.source import TensorSource


@one_read()
def read(source: TensorSource, sharding: jax.sharding.Sharding | jax.Device | None) -> jax.Array:
    _check_dtype(source)
    if sharding is None or isinstance(sharding, jax.Device):
        return jax.device_put(source.read(...), sharding)
    if isinstance(sharding, jax.sharding.PartitionSpec):
        sharding = jax.sharding.NamedSharding(jax.sharding.get_mesh(), sharding)
    if not isinstance(sharding, jax.sharding.Sharding):
        kind = type(sharding).__name__
        raise ValueError(f"sharding is of type {kind}; give a jax.sharding.Sharding or a device")
    sharding.shard_shape(source.shape)  # Refuses a shape that it cannot divide.

    # Replicas share one read, and each shard leaves for its devices before the next is made.
    windows: dict[str, tuple[tuple[slice, ...], list[jax.Device]]] = {}
    for device, index in sharding.addressable_devices_indices_map(source.shape).items():
        windows.setdefault(str(index), (index or (), []))[1].append(device)
    shards = []
    for index, devices in windows.values():
        values = source.read(index)
        for device in devices:
            place = jax.sharding.SingleDeviceSharding(device, memory_kind=sharding.memory_kind)
            shards.append(jax.device_put(values, place))
    return jax.make_array_from_single_device_arrays(
        source.shape, sharding, shards, dtype=source.dtype
    )


def _check_dtype(source: TensorSource) -> None:
    if source.dtype.kind == "S":
        raise ValueError(f"dtype is {source.generator.dtype}, which JAX lacks; use NumPy")
    if (narrowed := jax.dtypes.canonicalize_dtype(source.dtype)) != source.dtype:
        raise ValueError(
            f"dtype is {source.dtype}, which JAX would change to {narrowed}; use a tensor of "
            f'{narrowed}, or call jax.config.update("jax_enable_x64", True)'
        )
