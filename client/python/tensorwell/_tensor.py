"""The generated tensor."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

from tensorwell import _core
from tensorwell._lazy_tensor import LazyTensor
from tensorwell._server import AnyServer
from tensorwell._sources.source import TensorSource
from tensorwell._spec import (
    AnyShape,
    Distribution,
    Integer,
    Operand,
    check_seed,
    scheme_text,
    spell_field,
    spell_field_for_profile,
)

if TYPE_CHECKING:
    from tensorwell._spec import AnyDType


class Counter(NamedTuple):
    """A place in an engine's output. The fields are keywords of `Tensor`."""

    stream: int
    offset: int


class Tensor(LazyTensor, Operand):
    """A random tensor that holds only its spec. Reading a part generates only that part.

    It is immutable, picklable and safe to share between threads. Tensors are equal if their
    specs are.

    Args:
        shape: Axis sizes, or one size.
        dtype: A name such as "bfloat16", "u8" or "S16", or a NumPy, PyTorch, JAX or TensorFlow
            dtype.
        dist: Text such as "normal(0,0.02)" or "normal | tril", a `Distribution`, or another
            `Tensor`, whose values are converted and broadcast. The default is a range that suits
            the dtype as a model's test input.
        seed: From 0 to 2**64 - 1.
        stream: Picks one of the seed's 2**64 independent streams. The default is 0.
        name: Picks the stream by a name instead.
        offset: The first counter within the stream.
        engine: Such as "ars7". The default is "philox4x32", or the profile's own.
        profile: A framework whose values to reproduce, such as "torch" or "tensorflow(seed2=7)".
        version: The version of the stream's definition. The default is 1, in every release.
        threads: How many threads a read in this process may use. The default is one for each CPU.
        server: Where to fetch from instead: "host:port", several of those, or a `Server`.

    Raises:
        ValueError: The message names the field, the value and the remedy.
    """

    __slots__ = ()

    def __init__(
        self,
        shape: AnyShape,
        dtype: AnyDType = "float32",
        dist: str | Distribution | Tensor | None = None,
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
        check_seed(seed)
        fields = shape, dtype, dist, seed, stream, name, offset, engine, profile, version
        spell = spell_field if profile is None else spell_field_for_profile
        generator = _core.Generator.create(spell, None, fields)
        self._source = TensorSource(generator, threads, server)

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
        return cls._of(TensorSource(generator, threads, server))

    @property
    def _generator(self) -> _core.Generator:
        return self._source.generator

    @property
    def seed(self) -> int:
        return self._source.generator.seed

    @property
    def stream(self) -> int:
        """The stream that was given, or that the name picks."""
        return self._source.generator.stream

    @property
    def name(self) -> str | None:
        return self._source.generator.name

    @property
    def offset(self) -> int:
        return self._source.generator.offset

    @property
    def next_counter(self) -> Counter:
        """The first counter that this tensor leaves unused, where another can start."""
        return Counter(*self._source.generator.next_counter)

    def quantized(self, scheme: str, **options: float | str | AnyDType) -> Quantized:
        """The real quantisation of this float32 tensor, block by block.

        Args:
            scheme: "mxfp4", "mxfp8", "nvfp4", "int4", "int8" or "fp8". Options may follow in
                brackets, as in "int4(group=64)", or be keywords.
            options: `group`, and the scheme's `rounding`, `scale_dtype` or `tensor_scale`. The
                last is worked out from the distribution, where that has a bound.
        """
        parts = self._source.generator.quantized(scheme_text(scheme, options))
        return Quantized(*map(self._with_generator, parts))

    def lengths(self) -> Tensor:
        """The int64 length of each row, for a tensor with a `pad` step."""
        return self._with_generator(self._source.generator.lengths())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        return self._source.identity() == other._source.identity()

    def __hash__(self) -> int:
        return hash(self._source.identity())

    def __repr__(self) -> str:
        server = self._source.server
        origin = "" if server is None else f" from {','.join(server.addresses)}"
        return f"<tensorwell.Tensor {self._source.generator.recipe(elide_above=8)}{origin}>"

    def _with_generator(self, generator: _core.Generator) -> Tensor:
        """Another tensor that is read with the same threads and server."""
        return Tensor._of(TensorSource(generator, self._source.threads, self._source.server))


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
        return self.data._source.generator.tensor_scale
