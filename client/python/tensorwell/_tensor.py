"""The lazy tensor."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._base import buffers
from tensorwell._base.extras import importing_extra
from tensorwell._base.index import Index, index_items
from tensorwell._server import AnyServer, as_server, import_remote
from tensorwell._spec import (
    AnyShape,
    Distribution,
    Integer,
    scheme_text,
    spell_field,
    thread_count,
)

if TYPE_CHECKING:
    import dask.array
    import torch
    from numpy.typing import DTypeLike

    from tensorwell._spec import AnyDType

_Out = TypeVar("_Out")

_CHUNK_BYTES = 8 << 20


class Counter(NamedTuple):
    """A place in an engine's output. The fields are keywords of `Tensor`."""

    stream: int
    offset: int


class Tensor:
    """A random tensor that holds only its spec. Any part costs what that part holds.

    It is immutable, picklable and safe to share between threads. Tensors are equal if their
    specs are.

    Args:
        shape: Axis sizes, or one size.
        dtype: A name such as "bfloat16", "u8" or "S16", or a NumPy, PyTorch, JAX or TensorFlow
            dtype.
        dist: Text such as "normal(0,0.02)" or "normal | tril", or a `Distribution`. The
            default is a range that suits the dtype as a model's test input.
        seed: From 0 to 2**64 - 1.
        stream: Picks one of the seed's 2**64 independent streams. The default is 0.
        name: Picks the stream by a name instead.
        offset: The first counter within the stream.
        engine: Such as "threefry2x32". The default is "philox4x32", or the profile's own.
        profile: A framework whose values to reproduce, such as "torch" or "tensorflow(seed2=7)".
        version: Of the stream's definition. The default is 1, in every release.
        threads: The most that a read in this process uses. The default is one for each CPU.
        server: Where to fetch from instead: "host:port", several of those, or a `Server`.

    Raises:
        ValueError: The message names the field, the value and the remedy.
    """

    __slots__ = ("__weakref__", "_dtype", "_generator", "_server", "_threads")

    def __init__(
        self,
        shape: AnyShape,
        dtype: AnyDType = "float32",
        dist: str | Distribution | None = None,
        *,
        seed: Integer = 0,
        stream: Integer | None = None,
        name: str | None = None,
        offset: Integer = 0,
        engine: str | None = None,
        profile: str | None = None,
        version: Integer | None = None,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> None:
        if shape is None:
            raise ValueError("shape is None; give axis sizes, or () for a scalar")
        if seed is None:
            raise ValueError("seed is None, but nothing here draws a fresh seed; give an integer")
        fields = shape, dtype, dist, seed, stream, name, offset, engine, profile, version
        generator = _core.Generator.create(spell_field, None, fields)
        self._set_up(generator, threads, server)

    @classmethod
    def from_recipe(
        cls,
        recipe: str,
        *,
        seed: Integer | None = None,
        stream: Integer | None = None,
        name: str | None = None,
        offset: Integer | None = None,
        engine: str | None = None,
        profile: str | None = None,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> Tensor:
        """Reads a line such as "int64[8,512] uniform(0,32000) seed=7". Keywords override it."""
        fields = None, None, None, seed, stream, name, offset, engine, profile, None
        generator = _core.Generator.create(spell_field, str(recipe), fields)
        return cls._of(generator, threads, server)

    @classmethod
    def _of(
        cls, generator: _core.Generator, threads: int | None = None, server: AnyServer | None = None
    ) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._set_up(generator, threads, server)
        return tensor

    def _set_up(
        self, generator: _core.Generator, threads: int | None, server: AnyServer | None
    ) -> None:
        self._generator = generator
        self._dtype = buffers.dtype_named(generator.dtype)
        self._threads = thread_count(threads)
        self._server = as_server(server)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._generator.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the arrays that it gives. NumPy has no packed dtypes, so those are uint8."""
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that the whole tensor would take."""
        return self.size * self._dtype.itemsize

    @property
    def seed(self) -> int:
        return self._generator.seed

    @property
    def stream(self) -> int:
        """The stream that was given, or that the name picks."""
        return self._generator.stream

    @property
    def name(self) -> str | None:
        return self._generator.name

    @property
    def offset(self) -> int:
        return self._generator.offset

    @property
    def recipe(self) -> str:
        """The whole spec on one line, as the command, the service and `from_recipe` read it."""
        return self._generator.recipe()

    @property
    def next_counter(self) -> Counter:
        """The first counter that this tensor does not use. One that starts there is independent."""
        return Counter(*self._generator.next_counter)

    def quantized(self, scheme: str, **options: float | str | AnyDType) -> Quantized:
        """The real quantisation of this float32 tensor, block by block.

        Args:
            scheme: "mxfp4", "mxfp8", "nvfp4", "int4", "int8" or "fp8". Options may follow in
                brackets, as in "int4(group=64)", or be keywords.
            options: `group`, and the scheme's `rounding`, `scale_dtype` or `tensor_scale`. The
                last is worked out from the distribution, where that has a bound.
        """
        parts = self._generator.quantized(scheme_text(scheme, options))
        return Quantized(*map(self._sibling, parts))

    def lengths(self) -> Tensor:
        """The int64 length of each row, for a tensor with a `pad` step."""
        return self._sibling(self._generator.lengths())

    def __getitem__(self, index: Index) -> Any:
        """Reads a NumPy index into a new array; or a scalar, where NumPy gives one.

        One item may be a list or array of integers, or a mask of bools.
        """
        array = self._read(index)
        if array.ndim == 0 and not any(item is ... for item in index_items(index)):
            return array[()]
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("copy is False, but a Tensor has no memory to share; leave it out")
        return np.asarray(self._read(...), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar Tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        raise ValueError("a Tensor has no truth value; test its elements, or compare it with None")

    def fill(self, out: _Out, index: Index = ...) -> _Out:
        """Writes the tensor, or the window `index` of it, into `out`, and returns `out`.

        `out` is a NumPy array or a PyTorch tensor with the same dtype, and with the same shape or
        flat; or a buffer of exactly as many bytes, such as a bytearray or an mmap. Contiguous CPU
        memory is written directly. An interrupted call leaves `out` partly written.

        To PyTorch this is an in-place operation under `no_grad`, as those of `nn.init` are. Of a
        DTensor, only this rank's shard is made. A CUDA tensor is written on its device's current
        stream, by a kernel where there is one.
        """
        if buffers.is_torch_tensor(out):
            self._fill_torch(out, index)
        else:
            self._fill_buffer(out, index, self._generator.open(index_items(index), resident=False))
        return out

    def digest(self, index: Index = ...) -> str:
        """The SHA-256 of the raw bytes, in hex, in constant memory. A server does not send them."""
        reader = self._generator.open(index_items(index), resident=False)
        if self._server is None:
            return reader.digest(self._threads)
        remote = import_remote()
        return str(remote.digest(self._server, remote.Part(0, self._generator, reader)))

    def to_torch(
        self, index: Index = ..., *, device: torch.device | str | int | None = None
    ) -> torch.Tensor:
        """Reads the tensor, or a window of it, into a new PyTorch tensor: by default, a CPU one."""
        import tensorwell._interop.pytorch as pytorch  # Several times quicker than `from`.

        dtype = pytorch.dtype_for(self._generator)
        on_cpu = device is None or pytorch.is_cpu(device)
        reader = self._generator.open(index_items(index), on_cpu)
        if on_cpu and self._server is None:
            return pytorch.create(reader, dtype, self._fill)
        out = pytorch.allocate(reader.shape, dtype, "cpu" if device is None else device)
        return self.fill(out, index)

    def to_dask(self, chunks: Any = "auto") -> dask.array.Array:
        """A Dask array with the same values, whatever the chunks. Its graph holds only the spec.

        Each task uses one thread, unless the tensor was given `threads`.
        """
        with importing_extra("dask"):
            from tensorwell import _dask

        return _dask.to_array(self, chunks)

    def __dask_tokenize__(self) -> object:
        return "tensorwell.Tensor", self._identity(), self._threads, repr(self._server)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        server = "" if self._server is None else f" from {','.join(self._server.addresses)}"
        return f"<tensorwell.Tensor {self._generator.recipe(elide_above=8)}{server}>"

    def __copy__(self) -> Tensor:
        return self._of(self._generator, self._threads, self._server)

    def __getstate__(self) -> dict[str, Any]:
        return {"spec": self._generator.pack(), "threads": self._threads, "server": self._server}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(_core.Generator.unpack(state["spec"]), state["threads"], state["server"])

    def _sibling(self, generator: _core.Generator) -> Tensor:
        return Tensor._of(generator, self._threads, self._server)

    def _identity(self) -> str:
        return self._generator.recipe(elide_above=0)

    def _read(self, index: Index) -> NDArray[Any]:
        reader = self._generator.open(index_items(index), resident=True)
        array = np.empty(reader.shape, self._dtype)
        self._fill(reader, array)
        return array

    def _fill_buffer(self, out: object, index: Index, reader: _core.Reader) -> None:
        array = buffers.destination(out, self._dtype, tuple(reader.shape))
        if array.flags.c_contiguous:
            self._fill(reader, array)
        else:
            array[...] = self._read(index)

    def _fill_torch(self, out: Any, index: Index, convert: bool = False) -> None:
        from tensorwell._interop import cuda, pytorch

        converts = pytorch.check_fillable(out, self._generator, convert)
        if pytorch.is_sharded(out):
            if index is not ... or tuple(out.shape) != self.shape:
                raise ValueError(f"out is a DTensor; give one of shape {self.shape}, and no index")
            pytorch.write_shard(out, lambda local, own: self._fill_torch(local, own, convert))
            return
        reader = self._generator.open(index_items(index), resident=False)
        buffers.check_shape(tuple(out.shape), tuple(reader.shape))
        if cuda.holds(out):
            dtype = pytorch.dtype_for(self._generator) if converts else out.dtype
            cuda.write(out, self, reader, dtype)
        elif converts:
            pytorch.copy(out, self.to_torch(index))
        else:
            pytorch.write(out, lambda array: self._fill_buffer(array, index, reader))

    def _fill(self, reader: _core.Reader, memory: buffers.Memory) -> None:
        if self._server is None:
            reader.fill(memory, self._threads, 0)
        else:
            remote, out = import_remote(), buffers.flat_bytes(memory)
            remote.fill(self._server, [remote.Part(0, self._generator, reader, out)])

    @property
    def _is_made_here(self) -> bool:
        return self._server is None

    def _chunks(self, reader: _core.Reader) -> Generator[memoryview, None, None]:
        """A window's bytes in order. Each chunk lasts until the next, and may be empty."""
        if self._server is not None:
            remote = import_remote()
            parts = [remote.Part(0, self._generator, reader)]
            with closing(remote.stream(self._server, parts)) as pieces:
                yield from (data for _, data in pieces)
            return
        count, step = math.prod(reader.shape), _CHUNK_BYTES // reader.item_size
        buffer = np.empty(min(step, count) * reader.item_size, np.uint8)
        for first in range(0, count, step):
            chunk = buffer[: (count - first) * reader.item_size]
            reader.fill(chunk, self._threads, first)
            yield chunk.data


@dataclasses.dataclass(frozen=True)
class Quantized:
    """A quantised tensor's parts. Each is lazy, and has a recipe of its own."""

    data: Tensor
    """One value for each element."""
    scales: Tensor
    """One for each block."""
    values: Tensor
    """The float32 that those two stand for."""
    _packed: Tensor | None = dataclasses.field(default=None, repr=False)

    @property
    def packed(self) -> Tensor:
        """The data two to a byte, the first in the low bits."""
        if self._packed is None:
            raise ValueError(
                f"data is {self.data.dtype}{list(self.data.shape)}, but only 4-bit values in rows "
                "of an even length pack; use data"
            )
        return self._packed

    @property
    def tensor_scale(self) -> float:
        """What nvfp4 multiplies every block's scale by, as a float32. It is 1 in other schemes."""
        return self.data._generator.tensor_scale
