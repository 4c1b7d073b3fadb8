"""A stock grpcio client, built from the .proto files and from none of the product's code."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import grpc
import xxhash
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from support.programs import PROJECT_ROOT, tool
from support.server import PATIENCE_SECONDS

SERVICE = "tensorwell.v1.TensorService"
HEALTH = "grpc.health.v1.Health"


class Wire:
    """The protocol's message classes, and a way to make stubs."""

    def __init__(self, scratch: Path):
        root = PROJECT_ROOT / "proto"
        output = scratch / "descriptors.pb"
        options = [f"-I{root}", "--include_imports", f"--descriptor_set_out={output}"]
        subprocess.run([tool("protoc"), *options, *sorted(root.rglob("*.proto"))], check=True)
        self.pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file:
            self.pool.Add(file)

    def message(self, type_name: str, /, **fields: Any) -> Any:
        """A message, from its fields in JSON form. A short name is in tensorwell.v1."""
        full_name = type_name if "." in type_name else f"tensorwell.v1.{type_name}"
        kind = message_factory.GetMessageClass(self.pool.FindMessageTypeByName(full_name))
        return json_format.ParseDict(fields, kind())

    def connect(
        self,
        address: str,
        credentials: grpc.ChannelCredentials | None = None,
        token: str | None = None,
        options: Sequence[tuple[str, Any]] = (),
    ) -> "Stub":
        """A stub on a connection of its own. Use it in a `with` statement."""
        options = [*options, ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        if credentials is None:
            return Stub(self, grpc.insecure_channel(address, options), token)
        return Stub(self, grpc.secure_channel(address, credentials, options), token)


class Stub:
    """Keyword arguments are the request's fields, in JSON form."""

    def __init__(self, wire: Wire, channel: grpc.Channel, token: str | None):
        self.wire = wire
        self.channel = channel
        self.metadata = None if token is None else (("authorization", f"Bearer {token}"),)

    def __enter__(self) -> "Stub":
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    def call(
        self,
        method_name: str,
        request: Any = None,
        *,
        timeout: float = PATIENCE_SECONDS,
        background: bool = False,
        **fields: Any,
    ) -> Any:
        """Calls a method by its full name. `request` may be a message, or raw bytes."""
        method = self.wire.pool.FindMethodByName(method_name)
        if request is None:
            request = self.wire.message(method.input_type.full_name, **fields)
        kind = self.channel.unary_stream if method.server_streaming else self.channel.unary_unary
        function: Any = kind(
            f"/{method.containing_service.full_name}/{method.name}",
            response_deserializer=message_factory.GetMessageClass(method.output_type).FromString,
        )
        payload = request if isinstance(request, bytes) else request.SerializeToString()
        invoke = function.future if background else function
        return invoke(payload, timeout=timeout, metadata=self.metadata)

    def generate(self, request: Any = None, **fields: Any) -> Any:
        return self.call(f"{SERVICE}.GenerateTensor", request, **fields)

    def fetch(self, request: Any = None, **fields: Any) -> bytes:
        return read_stream(self.generate(request, **fields))

    def generate_batch(self, request: Any = None, **fields: Any) -> Any:
        return self.call(f"{SERVICE}.GenerateTensors", request, **fields)

    def fetch_batch(self, request: Any = None, **fields: Any) -> list[bytes]:
        return read_batch(self.generate_batch(request, **fields))

    def stream_digest(self, request: Any = None, **fields: Any) -> Any:
        return self.call(f"{SERVICE}.StreamDigest", request, **fields)

    def digest(self, request: Any = None, **fields: Any) -> Any:
        return self.call(f"{SERVICE}.DigestTensor", request, **fields)

    def info(self) -> Any:
        return self.call(f"{SERVICE}.GetServerInfo")

    def health(self, service: str = "") -> str:
        response = self.call(f"{HEALTH}.Check", service=service)
        return str(response.ServingStatus.Name(response.status))


def read_stream(responses: Any) -> bytes:
    """The data of a whole stream, after checking its header, offsets and checksums."""
    chunks: list[bytes] = []
    offset = None
    for response in responses:
        assert response.HasField("header") == (offset is None)
        assert offset in (None, response.byte_offset)
        chunks.append(response.data)
        assert response.checksum == xxhash.xxh3_64_intdigest(chunks[-1])
        offset = response.byte_offset + len(chunks[-1])
    assert chunks, "a stream has at least one response"
    return b"".join(chunks)


def read_batch(responses: Any) -> list[bytes]:
    """The data of each item of a batch, after checking the headers, offsets and checksums."""
    items: list[bytearray] = []
    offset = 0
    for response in responses:
        data = response.data
        assert response.checksum == xxhash.xxh3_64_intdigest(data)
        assert response.pieces
        taken = 0
        for piece in response.pieces:
            if piece.HasField("header"):
                items.append(bytearray())
            else:
                assert piece.byte_offset == offset
            assert piece.index == len(items) - 1
            items[-1] += data[taken : taken + piece.byte_count]
            taken += piece.byte_count
            offset = piece.byte_offset + piece.byte_count
        assert taken == len(data)
    return [bytes(item) for item in items]


def refusal(action: Callable[[], object]) -> tuple[str, str]:
    """The status code's name, and the message, of a call that must fail."""
    try:
        action()
    except grpc.RpcError as error:
        return error.code().name, str(error.details())
    raise AssertionError("the call succeeded")
