"""The ways to read named tensors together, whether they are generated or stored."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

from numpy.typing import NDArray

from tensorwell import _core, _html
from tensorwell._interop.arrow import ArrowTable
from tensorwell._lazy_tensor import LazyTensor
from tensorwell._server import AnyServer, as_server
from tensorwell._sources import batches
from tensorwell._sources.columns import select_columns
from tensorwell._sources.source import TensorSource
from tensorwell._spec import thread_count

if TYPE_CHECKING:
    import torch

_Tensor = TypeVar("_Tensor", bound=LazyTensor)
_Module = TypeVar("_Module", bound="torch.nn.Module | Mapping[str, Any]")


class TensorMapping(Mapping[str, _Tensor]):
    """An immutable mapping of names to lazy tensors."""

    __slots__ = ("_tensors",)
    _tensors: Mapping[str, _Tensor]

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The memory that all the tensors would take."""

    def read(
        self, *, threads: int | None = None, server: AnyServer | None = None
    ) -> dict[str, NDArray[Any]]:
        """Every tensor, as a new NumPy array. The keywords are those of `Tensor`."""
        _core.check_memory(self.nbytes)
        thread_count(threads)
        sources = self._sources(threads if server is None else None, None)
        arrays = batches.read(list(sources.values()), as_server(server), list(sources))
        return dict(zip(self, arrays, strict=True))

    def to_torch(
        self,
        *,
        device: torch.device | str | int | None = None,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> dict[str, torch.Tensor]:
        """Every tensor, as a new PyTorch tensor."""
        from tensorwell._interop import state_dict

        return state_dict.read(self._sources(threads, server), device)

    def fill(
        self,
        module: _Module,
        *,
        strict: bool = True,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> _Module:
        """Writes the tensors into a PyTorch module, or a `state_dict`, in place, and returns it.

        For a DTensor, only this rank's shard is made. Floats are converted to the module's dtype.
        The plan needs only one name of a tied weight. A plan that does not fit changes nothing.

        Args:
            strict: Refuse a name that only one side has.
        """
        from tensorwell._interop import state_dict

        state_dict.fill(self._sources(threads, server), module, strict)
        return module

    def to_torch_dataset(
        self,
        *,
        names: Iterable[str] | None = None,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> torch.utils.data.Dataset[dict[str, torch.Tensor]]:
        """A PyTorch dataset, whose item i is a dict with row i of each tensor.

        A `DataLoader` gets a batch with one read of each tensor.

        Args:
            names: The tensors to take, which must share their first axis. The default is all.
        """
        from tensorwell._interop.torch_dataset import RowDataset

        return RowDataset(*select_columns(self._sources(threads, server), names))

    def to_arrow(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        names: Iterable[str] | None = None,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> ArrowTable:
        """The rows `start:stop` as a lazy table, which any library that reads Arrow takes.

        Args:
            names: The tensors to take, which must share their first axis. The default is all.
        """
        for field, row in ("start", start), ("stop", stop):
            if row is not None and not isinstance(row, SupportsIndex):
                raise ValueError(
                    f"{field} is {row!r}; give a row's number, as in to_arrow(0, 100, names=['x'])"
                )
        columns, row_count = select_columns(self._sources(threads, server), names)
        return ArrowTable(columns, range(row_count)[start:stop])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str:
        sources = ((name, tensor._source) for name, tensor in self._tensors.items())
        return _html.describe_tensors(type(self).__name__, sources, len(self), self.nbytes)

    def _sources(self, threads: int | None, server: AnyServer | None) -> dict[str, TensorSource]:
        """If either argument is given, the pair replaces each tensor's own threads and server."""
        if threads is None and server is None:
            return {name: tensor._source for name, tensor in self._tensors.items()}
        shared = as_server(server)
        return {
            name: TensorSource(tensor._source.generator, threads, shared, tensor._source.stored)
            for name, tensor in self._tensors.items()
        }

    def __getitem__(self, name: str) -> _Tensor:
        if isinstance(name, int):
            raise KeyError(f"{name} is no tensor's name; for rows, use to_torch_dataset()")
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def _summary(self) -> str:
        names = ", ".join([*map(repr, list(self)[:3]), *["..."] * (len(self) > 3)])
        return f"of {len(self)} ({names}), {self.nbytes} bytes"
