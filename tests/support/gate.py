"""Holds a transfer at a chosen byte, so that a test can act in midstream without a race."""

import contextlib
import socket
import threading

from support.server import PATIENCE_SECONDS, Server, wait_until


class Gate(contextlib.ExitStack):
    """Relays servers over loopback. It passes `after` bytes of theirs, and the rest once opened."""

    def __init__(self, after: int):
        super().__init__()
        self._left = after
        self._last_sender: Server | None = None
        self._lock = threading.Lock()
        self._opened = threading.Event()
        self.callback(self.open)

    def before(self, server: Server, source: str = "127.0.0.1") -> str:
        """An address that leads through the gate to the server's, which sees the host `source`."""
        listener = self._keep(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=self._accept, args=(listener, server, source), daemon=True).start()
        return f"127.0.0.1:{listener.getsockname()[1]}"

    def wait_until_shut(self) -> Server:
        """Returns the server that sent the last byte to pass."""
        return wait_until(lambda: self._last_sender, "the transfer reaches the gate")

    def open(self) -> None:
        self._opened.set()

    def _keep(self, end: socket.socket) -> socket.socket:
        self.enter_context(end)
        self.callback(hang_up, end)  # Wakes the thread that waits on it.
        return end

    def _accept(self, listener: socket.socket, server: Server, source: str) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self._keep(listener.accept()[0])
                try:
                    address = "127.0.0.1", server.port
                    upstream = self._keep(socket.create_connection(address, None, (source, 0)))
                except OSError:
                    hang_up(client)
                    continue
                for ends in ((client, upstream, None), (upstream, client, server)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket, sender: Server | None) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                passing = len(data) if sender is None else self._admit(len(data), sender)
                sink.sendall(data[:passing])
                if passing < len(data):
                    self._opened.wait(2 * PATIENCE_SECONDS)
                    sink.sendall(data[passing:])
        hang_up(sink)

    def _admit(self, count: int, sender: Server) -> int:
        with self._lock:
            count = min(count, self._left)
            self._left -= count
            if count and not self._left:
                self._last_sender = sender
            return count


def hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
