"""The service's messages: making requests, and checking responses."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np
import xxhash
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._remote._failures import Failure, Kind

Bytes = NDArray[np.uint8]

# A recipe names a parameter tensor of more values than this by its hash.
_ELIDE_ABOVE = 256
_HASH = re.compile(r"sha256:([0-9a-f]{64})")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
# Below this size, copying a response costs less than finding its data.
_SMALL_RESPONSE_BYTES = 32 << 10


def _load_messages() -> dict[str, Any]:
    """The private pool cannot clash with another library's messages."""
    data = resources.files("tensorwell").joinpath("tensor_service.binpb").read_bytes()
    files = descriptor_pb2.FileDescriptorSet.FromString(data).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    classes: dict[str, Any] = message_factory.GetMessageClassesForFiles(
        [file.name for file in files], pool
    )
    return classes


# Every class is made now and kept: some releases of Protobuf crash if one is made on demand.
_MESSAGES = _load_messages()


def _message(name: str) -> Any:
    return _MESSAGES[f"tensorwell.v1.{name}"]


class Part:
    """What is still to come of one tensor: bytes `next` to `end` of a window.

    Args:
        index: Its place among the tensors of a read.
        reader: The window. The default is the whole tensor.
        out: Where the whole window goes, if anywhere.
    """

    __slots__ = ("end", "generator", "index", "next", "out", "reader", "recipe", "slice")

    def __init__(
        self,
        index: int,
        generator: _core.Generator,
        reader: _core.Reader | None = None,
        out: Bytes | None = None,
    ) -> None:
        self.index = index
        self.generator = generator
        self.recipe = generator.recipe(_ELIDE_ABOVE)
        self.reader = generator.open((), False) if reader is None else reader
        self.slice = None if reader is None else reader.slice
        self.out = out
        self.next = 0
        self.end = self.reader.byte_size

    def narrow(self, first: int, count: int | None) -> Part:
        """To `count` elements from `first`, or to all from there."""
        self.next = first * self.reader.item_size
        if count is not None:
            self.end = self.next + count * self.reader.item_size
        return self

    def work(self, begin: int, end: int) -> int:
        size = self.reader.item_size
        return self.reader.work(begin // size, (end - begin) // size)

    def write(self, request: Any) -> None:
        """Sets the fields that every kind of request has."""
        request.recipe = self.recipe
        if self.slice:
            request.slice = self.slice
        if self.end - self.next != self.reader.byte_size:
            request.range.first = self.next // self.reader.item_size
            request.range.count = (self.end - self.next) // self.reader.item_size

    def check_header(self, header: Any) -> None:
        """Of either kind."""
        if not header.recipe:
            raise Failure(Kind.DAMAGE, "the first response has no header")
        if header.recipe != self.recipe and not self.generator.has_recipe(header.recipe):
            raise _disagreement("spec", header.recipe, self.recipe)
        size = self.reader.byte_size
        if header.byte_size != size:
            raise _disagreement("byte size", header.byte_size, size)
        if size and header.shape != self.reader.shape:
            raise _disagreement("shape", header.shape, self.reader.shape)

    def check_window(self, window: Any) -> None:
        ours = self.generator.resolve_slice(self.slice or "...")
        if len(ours) != len(window.axes) or not all(map(_is_same_axis, ours, window.axes)):
            raise _disagreement("window", "another", self.reader.slice)

    def check_slice(self, text: str) -> None:
        if text == (self.slice or ""):
            return
        resolve = self.generator.resolve_slice
        try:
            if resolve(text or "...") == resolve(self.slice or "..."):
                return
        except ValueError:
            pass
        raise _disagreement("window", text, self.reader.slice)

    def check_place(self, byte_offset: int, count: int, is_first: bool) -> None:
        """Only a piece with a header may be empty, or a stream could go on for ever."""
        fits = count <= self.end - self.next and count % self.reader.item_size == 0
        if byte_offset != self.next or not fits or not (count or is_first):
            raise Failure(Kind.DAMAGE, f"the chunk at byte {self.next} is out of place")


# Checked bytes of a part, and where in its window they start.
Piece = tuple[Part, int, Bytes]


def _is_same_axis(ours: tuple[Any, ...], theirs: Any) -> bool:
    indices = theirs.indices
    fields = theirs.start, theirs.count, theirs.step, theirs.drop, theirs.new_axis, theirs.leading
    if fields != ours[:6] or indices.shape != ours[6]:
        return False
    if indices.sha256:
        return bool(indices.sha256 == hashlib.sha256(ours[7]).hexdigest())
    return bool(indices.values == memoryview(ours[7]).cast("q").tolist())


def _disagreement(what: str, theirs: object, ours: object) -> Failure:
    return Failure(
        Kind.REFUSED,
        f"it resolves the {what} to {theirs!s:.300}, but this client to {ours!s:.300}; replicas "
        "that disagree would mix two tensors, so run the same release on it, or leave it out",
    )


class Requests:
    """Makes the requests of one read. It copies each large parameter tensor from the core once."""

    def __init__(self, parts: Sequence[Part], chunk_bytes: int, heartbeat_seconds: float) -> None:
        self._chunk_bytes = chunk_bytes
        self._heartbeat_seconds = heartbeat_seconds
        self._parameters: dict[str, tuple[list[int], bytes]] = {}
        for part in parts:
            if any(name not in self._parameters for name in _HASH.findall(part.recipe)):
                for name, shape, values in part.generator.pack()[1]:
                    self._parameters.setdefault(name, (shape, values))
        self.parameter_bytes = sum(len(values) for _, values in self._parameters.values())

    def count_fitting(self, parts: Sequence[Part], limit: int) -> int:
        """How many leading parts add at most `limit` bytes of parameters to the first one's."""
        if self.parameter_bytes <= limit:
            return len(parts)
        names = self._names(parts[:1])
        for count, part in enumerate(parts):
            for name in self._names([part]) - names:
                names.add(name)
                limit -= len(self._parameters[name][1])
            if limit < 0:
                return count
        return len(parts)

    def generate(self, parts: Sequence[Part]) -> bytes:
        """For GenerateTensor if there is one part, and otherwise for GenerateTensors."""
        if len(parts) == 1:
            request = _message("GenerateTensorRequest")()
            parts[0].write(request)
        else:
            request = _message("GenerateTensorsRequest")()
            add = request.tensors.add
            for part in parts:
                part.write(add())
        request.chunk_bytes = self._chunk_bytes
        request.heartbeat_seconds = self._heartbeat_seconds
        self._attach(parts, request)
        return bytes(request.SerializeToString())

    def digest(self, part: Part, streaming: bool) -> bytes:
        request = _message("StreamDigestRequest")(heartbeat_seconds=self._heartbeat_seconds)
        part.write(request.digest)
        self._attach([part], request.digest)
        return bytes((request if streaming else request.digest).SerializeToString())

    def _names(self, parts: Sequence[Part]) -> set[str]:
        # A tensor's own name may look like a hash.
        return {n for part in parts for n in _HASH.findall(part.recipe) if n in self._parameters}

    def _attach(self, parts: Sequence[Part], request: Any) -> None:
        for name in sorted(self._names(parts)) if self._parameters else ():
            shape, values = self._parameters[name]
            request.parameter_tensors.add(shape=shape, raw_values=values)


class Receiver:
    """Checks the responses to `Requests.generate(parts)`, and moves the parts on."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._is_batch = len(parts) > 1
        self._kind = _message(f"GenerateTensor{'s' * self._is_batch}Response")
        self._data_field = self._kind.DESCRIPTOR.fields_by_name["data"].number
        self._needs_header = True
        self.finished_count = 0

    def read(self, payload: bytes, pieces: list[Piece]) -> bool:
        """False for a heartbeat. What it has added to `pieces` is good, even if it then raises."""
        response, data = _parse_around(self._kind, self._data_field, payload)
        if response.heartbeat:
            return False
        if xxhash.xxh3_64_intdigest(data.data) != response.checksum:
            start = self._parts[self.finished_count].next
            raise Failure(Kind.DAMAGE, f"the chunk at byte {start} fails its checksum")
        if not self._is_batch:
            pieces.append(self._take(response, data))
            return True
        counts = [piece.byte_count for piece in response.pieces]
        if not counts or sum(counts) != len(data):
            raise Failure(Kind.DAMAGE, "a response's pieces do not add up to its data")
        start = 0
        for piece, count in zip(response.pieces, counts, strict=True):
            if not piece.index == self.finished_count < len(self._parts):
                raise Failure(Kind.DAMAGE, f"a piece of tensor {piece.index} is out of place")
            pieces.append(self._take(piece, data[start : start + count]))
            start += count
        return True

    def _take(self, piece: Any, data: Bytes) -> Piece:
        part = self._parts[self.finished_count]
        if self._needs_header:
            header = piece.header
            part.check_header(header)
            if self._is_batch:
                part.check_slice(header.slice)
            else:
                part.check_window(header.window)
        start = part.next
        part.check_place(piece.byte_offset, len(data), self._needs_header)
        part.next += len(data)
        self._needs_header = part.next == part.end
        self.finished_count += self._needs_header
        return part, start, data


def read_digest(payload: bytes, part: Part, streaming: bool) -> str | int:
    """The digest; or from a heartbeat, how many bytes are hashed."""
    if streaming:
        response = _parse(_message("StreamDigestResponse"), payload)
        if not response.HasField("result"):
            return min(int(response.bytes_done), part.end)
        result = response.result
    else:
        result = _parse(_message("DigestTensorResponse"), payload)
    part.check_header(result.header)
    part.check_window(result.header.window)
    hashed = result.header.range
    if (hashed.first, hashed.count) != (0, part.end // part.reader.item_size):
        raise Failure(Kind.DAMAGE, "a digest is of another range")
    if not _DIGEST.fullmatch(result.sha256):
        raise _malformed()
    return str(result.sha256)


def _malformed() -> Failure:
    return Failure(Kind.DAMAGE, "a response is malformed")


def _parse(kind: Any, payload: bytes) -> Any:
    try:
        return kind.FromString(payload)
    except DecodeError:
        raise _malformed() from None


def _parse_around(kind: Any, field: int, payload: bytes) -> tuple[Any, Bytes]:
    """A message and its `data`, which is left where it lies: Protobuf would copy it twice."""
    if len(payload) < _SMALL_RESPONSE_BYTES:
        message = _parse(kind, payload)
        return message, np.frombuffer(message.data, np.uint8)
    position = 0
    while position < len(payload):
        start = position
        tag, position = _read_varint(payload, position)
        if tag & 7 in (_FIXED64, _FIXED32):
            position += 8 if tag & 7 == _FIXED64 else 4
            continue
        value, position = _read_varint(payload, position)
        if tag & 7 == _VARINT:
            continue
        if tag & 7 != _DELIMITED or position + value > len(payload):
            raise _malformed()
        if tag >> 3 == field:
            message = _parse(kind, payload[:start] + payload[position + value :])
            # Of a repeated field, the last counts.
            data = message.data or memoryview(payload)[position : position + value]
            return message, np.frombuffer(data, np.uint8)
        position += value
    return _parse(kind, payload), np.empty(0, np.uint8)


def _read_varint(payload: bytes, position: int) -> tuple[int, int]:
    """Also gives the position after it."""
    value = 0
    for index, byte in enumerate(payload[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise _malformed()
