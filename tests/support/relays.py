"""Things that stand between a client and a real server, and misbehave as a test says."""

import contextlib
import dataclasses
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc

from support.gate import hang_up
from support.server import Server
from support.wire import HEALTH, SERVICE, Stub

METHODS = ("GenerateTensor", "GenerateTensors", "StreamDigest")


@dataclasses.dataclass
class Call:
    """A call to a Replica, with the real server's responses to it, less any heartbeats."""

    method: str
    request: Any
    responses: list[Any]
    heartbeat: Any
    context: grpc.ServicerContext

    def __post_init__(self) -> None:
        self.data_bytes = sum(len(getattr(response, "data", b"")) for response in self.responses)
        self._ended = threading.Event()
        if not self.context.add_callback(self._ended.set):
            self._ended.set()

    @property
    def header_holder(self) -> Any:
        """The message that has the first header."""
        first = self.responses[0]
        if self.method == "GenerateTensors":
            return first.pieces[0]
        return first.result if self.method == "StreamDigest" else first

    def abort(self, code: str, message: str = "as the test says") -> NoReturn:
        self.context.abort(grpc.StatusCode[code], message)

    def wait(self, seconds: float | None = None) -> bool:
        """Returns whether the client still listens."""
        return not self._ended.wait(seconds)


Script = Callable[[Call], Iterable[Any]]


def faithful(call: Call) -> Iterable[Any]:
    return call.responses


class Replica(contextlib.ExitStack):
    """A gRPC server whose first `times` calls get the responses that `script` gives.

    It always passes health checks.
    """

    def __init__(
        self,
        stub: Stub,
        script: Script = faithful,
        times: float = float("inf"),
        listen: str = "127.0.0.1:0",
    ):
        super().__init__()
        self.calls: list[Call] = []
        self._stub, self._script, self._times = stub, script, times
        streaming, unary = grpc.unary_stream_rpc_method_handler, grpc.unary_unary_rpc_method_handler
        handlers: dict[str, Any] = {name: streaming(self._handler(name)) for name in METHODS}
        handlers["GetServerInfo"] = unary(lambda *_: stub.info().SerializeToString())
        serving = stub.wire.message("grpc.health.v1.HealthCheckResponse", status="SERVING")
        health: dict[str, Any] = {"Check": unary(lambda *_: serving.SerializeToString())}
        server = grpc.server(
            ThreadPoolExecutor(16),
            [
                grpc.method_handlers_generic_handler(SERVICE, handlers),
                grpc.method_handlers_generic_handler(HEALTH, health),
            ],
            options=[("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)],
        )
        self.port = server.add_insecure_port(listen)
        self.address = f"{listen.rpartition(':')[0]}:{self.port}"
        server.start()
        self.callback(lambda: server.stop(0).wait())

    def _handler(self, method: str) -> Callable[[bytes, grpc.ServicerContext], Iterable[bytes]]:
        wire = self._stub.wire
        heartbeat = wire.message(f"{method}Response")
        if method.startswith("Generate"):
            heartbeat.heartbeat = True

        def handle(payload: bytes, context: grpc.ServicerContext) -> Iterable[bytes]:
            request = type(wire.message(f"{method}Request")).FromString(payload)
            try:
                answers = list(self._stub.call(f"{SERVICE}.{method}", payload))
            except grpc.RpcError as error:
                context.abort(error.code(), error.details() or "")
            if method == "StreamDigest":
                answers = answers[-1:]
            responses = [a for a in answers if not getattr(a, "heartbeat", False)]
            call = Call(method, request, responses, heartbeat, context)
            self.calls.append(call)
            for response in (self._script if len(self.calls) <= self._times else faithful)(call):
                yield response if isinstance(response, bytes) else response.SerializeToString()

        return handle


class _Listener(contextlib.ExitStack):
    """Serves each connection on a thread."""

    def __init__(self, server: Server):
        super().__init__()
        self._server = server
        listener = self._keep(socket.create_server(("127.0.0.1", 0)))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        _spawn(self._accept, listener)

    def _keep(self, end: socket.socket) -> socket.socket:
        self.enter_context(end)
        self.callback(hang_up, end)
        return end

    def _accept(self, listener: socket.socket) -> None:
        while True:
            _spawn(self._serve, self._keep(listener.accept()[0]))

    def _serve(self, client: socket.socket) -> None:
        raise NotImplementedError

    def _relay(self, client: socket.socket, limit: float = float("inf")) -> None:
        """Returns when the server hangs up, or `limit` of its bytes have passed."""
        upstream = self._keep(socket.create_connection(("127.0.0.1", self._server.port)))
        _spawn(_pump, client, upstream, float("inf"))
        _pump(upstream, client, limit)


class BrokenLink(_Listener):
    """Its first connection passes `after` bytes of the server's, and is then cut, or goes dead."""

    def __init__(self, server: Server, after: int, cut: bool):
        self.connections = 0
        self._after, self._cut = after, cut
        super().__init__(server)

    def _serve(self, client: socket.socket) -> None:
        self.connections += 1
        is_first = self.connections == 1
        self._relay(client, self._after if is_first else float("inf"))
        if self._cut or not is_first:
            hang_up(client)


class HttpProxy(_Listener):
    """Answers over HTTP/2 with an error page, as a proxy does.

    After `times` requests that have a body, it hangs up and leads new connections to the server.
    Unless it `ends_page`, the client must end each call: an end can make grpcio lose the status.
    """

    _DATA, _HEADERS, _SETTINGS, _PING = 0, 1, 4, 6
    _END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
    _PREFACE_BYTES, _MESSAGE_PREFIX_BYTES = 24, 5

    def __init__(
        self, server: Server, status: int, times: float = float("inf"), ends_page: bool = False
    ):
        self.requests: list[bytes] = []
        self._status, self._times = status, times
        self._page_flags = self._END_STREAM if ends_page else 0
        super().__init__(server)

    def _serve(self, client: socket.socket) -> None:
        if len(self.requests) >= self._times:
            self._relay(client)
        else:
            self._refuse(client)
        hang_up(client)

    def _refuse(self, client: socket.socket) -> None:
        def send(kind: int, flags: int, stream: bytes, payload: bytes = b"") -> None:
            client.sendall(
                len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream + payload
            )

        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fields = {":status": str(self._status), "content-type": "text/html"}
        # HPACK's plainest form: a zero, and then a name and a value, each after its length.
        head = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in fields.items()).encode()
        bodies: dict[bytes, bytes] = {}
        with client.makefile("rb") as incoming:
            incoming.read(self._PREFACE_BYTES)
            send(self._SETTINGS, 0, bytes(4))
            while len(self.requests) < self._times and len(frame := incoming.read(9)) == 9:
                kind, flags, stream = frame[3], frame[4], frame[5:]
                payload = incoming.read(int.from_bytes(frame[:3], "big"))
                if kind in (self._SETTINGS, self._PING) and not flags & self._ACK:
                    send(kind, self._ACK, stream, payload if kind == self._PING else b"")
                if kind != self._DATA:
                    continue
                bodies[stream] = bodies.get(stream, b"") + payload
                if flags & self._END_STREAM:
                    if body := bodies.pop(stream)[self._MESSAGE_PREFIX_BYTES :]:
                        self.requests.append(body)
                    send(self._HEADERS, self._END_HEADERS, stream, head)
                    send(self._DATA, self._page_flags, stream, b"<html>An error page</html>")


def _spawn(function: Callable[..., object], *arguments: object) -> None:
    def run() -> None:
        with contextlib.suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def _pump(source: socket.socket, sink: socket.socket, limit: float) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while limit > 0 and (data := source.recv(int(min(limit, 1 << 16)))):
        sink.sendall(data)
        limit -= len(data)
    if limit > 0:
        hang_up(sink)
